/* The file work of one round of compaction, in steps of bounded size. Safe on job threads.
 *
 * A round reads sealed segments and writes only .cleaned files. It notes the keys of the dirty
 * range, and then rewrites the log from its front, one group of neighboring segments at a time. */
#ifndef REPL_LOG_CLEANER_ROUND_H
#define REPL_LOG_CLEANER_ROUND_H

#include "log/cleaner/rules.h"
#include "log/log.h"
#include "log/segment.h"

/* A step ends at the first batch boundary after it has read or decompressed this much. */
#define REPL__CLEAN_STEP_BYTES ((uint64_t)4 << 20)

typedef enum repl__clean_phase {
    REPL__CLEAN_NOTING,
    REPL__CLEAN_COPYING,
    REPL__CLEAN_INSTALLING, /* A group's files are durable, and wait for the swap. */
    REPL__CLEAN_DONE
} repl__clean_phase;

typedef struct repl__clean_round {
    /* Filled in before the first step. */
    repl__dir dir;
    repl__clean_rules rules;
    repl__segment_info *inputs; /* From the log's first segment. */
    size_t input_count, input_capacity;
    size_t current; /* The input being read; at first the one that holds rules.dirty_offset. */
    uint64_t most_group_bytes;
    uint64_t room_bytes; /* For all files of a group; set before its first step. */
    repl__indexer indexer;
    /* Results. */
    repl__clean_phase phase;
    size_t group_first, group_end; /* The inputs that the .cleaned files replace. */
    bool has_files;                /* Some .cleaned files may exist. */
    /* Private. */
    uint64_t position;
    int64_t next_offset;
    repl__buffer window, large_batch, abort_entries, unwritten;
    size_t abort_entries_passed;
    repl__fd output;
    uint64_t written_bytes;
    bool changed;
    char output_path[REPL__PATH_BYTES];
} repl__clean_round;

void repl__clean_round_init(repl__clean_round *round, const repl__env *env, const char *path);
void repl__clean_round_release(repl__clean_round *round);

/* For the first two phases. */
int repl__clean_round_step(repl__clean_round *round, repl_error *err);
/* Moves on to the next group, once this one is installed. */
void repl__clean_round_pass_group(repl__clean_round *round);
/* Removes the files of a group for which no swap has begun. */
int repl__clean_round_discard(repl__clean_round *round, repl_error *err);

#endif

/* Reading a journal that a crash left, and bringing a log's files up to it. Safe on job threads. */
#ifndef REPL_LOG_JOURNAL_REPLAY_H
#define REPL_LOG_JOURNAL_REPLAY_H

#include "log/journal/format.h"

typedef struct repl__journal_found {
    repl__journal_entry entry;
    uint32_t crc; /* Of its bytes. */
    uint32_t file;
    uint64_t at;        /* Where in that file its bytes are. */
    int64_t generation; /* Of its round. */
} repl__journal_found;

/* What the reading of one file has seen. A generation of 0 is none. */
typedef struct repl__journal_file_scan {
    uint64_t length, position;
    int64_t generation; /* Of the round at its start. */
    /* A hole is a run of blocks that begin no round. */
    bool in_hole;
    uint64_t hole_start;
    /* The greatest generation that follows a hole, and the last hole that it follows. */
    int64_t generation_after_hole;
    uint64_t hole_position;
} repl__journal_file_scan;

/* Where every entry is. Zeroed, with data_dir set, it is ready for its first step. Once it is
 * complete nothing changes it, so any number of jobs may use it. */
typedef struct repl__journal_index {
    const char *data_dir;
    bool exists, complete;
    uint64_t bytes_total, bytes_done;
    /* Private. */
    bool sized;
    repl__journal_file_scan files[REPL__JOURNAL_FILES];
    repl__journal_found *found;
    size_t count, capacity;
} repl__journal_index;

/* The first step finds the files' lengths, and each later one reads about 8 MiB. */
int repl__journal_index_step(repl__journal_index *index, const repl__env *env, repl_error *err);
/* All the steps. */
int repl__journal_index_read(repl__journal_index *index, const repl__env *env, repl_error *err);
/* REPL_ECORRUPT if a round that was synced cannot be read. The other rounds can still be used. */
int repl__journal_index_check(const repl__journal_index *index, repl_error *err);
/* Whether such a round may have had the last entry with this token. The loss of any other entry
 * shows in the segment, as a fault below what the last one made durable. */
bool repl__journal_index_doubts(const repl__journal_index *index, uint64_t token);
/* The entries with this token for the last segment that it names, in the order of their positions.
 */
const repl__journal_found *repl__journal_index_find(const repl__journal_index *index,
                                                    uint64_t token, size_t *count);
void repl__journal_index_release(repl__journal_index *index, const repl__env *env);

typedef struct repl__journal_replay {
    bool dry_run;  /* Only count. */
    bool rewrites; /* An fsync failed, so bytes that read back right may not be on the disk. */
    /* Results. */
    int64_t synced_offset;   /* The journal made the log durable up to here, or -1. */
    uint64_t restored_bytes; /* Of entries that the segment did not have intact. */
    bool is_foreign;         /* The segment has other batches in their place, and is left alone. */
    /* With restored_bytes: the first of those entries, and the offset at which it begins. */
    repl__journal_entry first_restored;
    int64_t first_restored_offset;
} repl__journal_replay;

/* Writes the entries with this token that the log lacks, and syncs their segment. */
int repl__journal_replay_log(const repl__journal_index *index, const repl__dir *dir, uint64_t token,
                             repl__journal_replay *replay, repl_error *err);

#endif

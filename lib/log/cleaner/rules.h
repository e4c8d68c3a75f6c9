/* What compaction does with each batch, apart from any file. The first pass notes the newest offset
 * of each key in the dirty range; the second filters every batch from the log's front. Both take
 * whole batches with sound CRCs, in offset order. Safe on job threads. */
#ifndef REPL_LOG_CLEANER_RULES_H
#define REPL_LOG_CLEANER_RULES_H

#include "log/cleaner/offset_map.h"
#include "log/producers.h"
#include "record/aborted.h"
#include "record/codec.h"

typedef struct repl__clean_rules {
    /* Filled in before the first pass. */
    const repl_allocator *mem;
    uint64_t hash_seed;
    int64_t now_ms;
    int64_t horizon_ms;        /* When tombstones and markers that are stamped now may go. */
    int64_t dirty_offset;      /* Where the first pass begins. */
    repl__producers producers; /* Each keeps its last batch, if only as an empty one. */
    repl__aborted dirty_aborts, all_aborts; /* One for each pass. */
    repl__key_map keys;
    repl__codecs codecs;
    int levels[REPL_CODEC_ZSTD + 1];
    /* Results of the first pass. */
    int64_t mapped_offset; /* Batches below it are compacted. */
    bool map_is_full;
    uint64_t work_bytes; /* Both passes add what they decompress. */
    /* Private. */
    repl__table open_txns;
    repl__buffer verdicts;
    int32_t leader_epoch;
} repl__clean_rules;

void repl__clean_rules_release(repl__clean_rules *rules);

/* The first pass. It ends early once map_is_full is set. */
int repl__clean_note(repl__clean_rules *rules, const uint8_t *batch, repl_error *err);
void repl__clean_end_noting(repl__clean_rules *rules);

typedef struct repl__clean_result {
    bool changed;
    bool keeps_abort; /* It is an abort marker whose entry in the index is still needed. */
} repl__clean_result;

/* The second pass. Appends to out the batch, what is left of it, or nothing. */
int repl__clean_filter(repl__clean_rules *rules, const uint8_t *batch, repl__buffer *out,
                       repl__clean_result *result, repl_error *err);

#endif

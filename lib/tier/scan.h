/* Walks the batches of a remote segment through the cache, one block at a time. */
#ifndef REPL_TIER_SCAN_H
#define REPL_TIER_SCAN_H

#include "tier/state.h"

typedef struct repl__remote_scan {
    repl_tier_log *remote;
    repl__remote_segment *segment;
    uint64_t position;      /* Of the next batch. */
    int64_t least_offset;   /* That the next batch may have. */
    int64_t indexed_offset; /* After a find: the offset that the index has for the position. */
    uint32_t blocks_ahead;  /* How far to read ahead. */
    repl__lane lane;
    bool reads_once; /* The cache is not to keep the blocks that it has passed. */
    /* Private. */
    repl__hold hold;
    const uint8_t *block;
    uint64_t block_position, block_length;
    repl__buffer joined; /* The start of a batch that crosses blocks. */
} repl__remote_scan;

repl__remote_scan repl__remote_scan_on(repl_tier_log *remote, repl__task *waiter);
void repl__remote_scan_release(repl__remote_scan *scan);
void repl__remote_scan_seek(repl__remote_scan *scan, repl__remote_segment *segment,
                            uint64_t position);
/* Seeks to where the segment's offset index says that offset is, or a little before. */
int repl__remote_scan_find(repl__remote_scan *scan, repl__remote_segment *segment, int64_t offset,
                           repl__hold *index_hold, repl_error *err);
/* How many entries of an index have a key below `key`, which lies at key_at in each and rises. */
size_t repl__index_entries_below(const repl__cursor *index, size_t entry_bytes, size_t key_at,
                                 int64_t key);
/* Lets the cache have its block back. */
void repl__remote_scan_pause(repl__remote_scan *scan);

/* Lends the next batch, checked, until the next call. REPL_EEND after the last. After
 * REPL_ECORRUPT, the same bytes are downloaded again if they are asked for. */
int repl__remote_scan_next(repl__remote_scan *scan, const uint8_t **batch, repl_error *err);

#endif

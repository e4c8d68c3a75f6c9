/* A transaction that loses its marker takes the outcome of its producer's next one, which can
 * commit records that were aborted. So a repair notes which transactions are open at each hole, and
 * ends them there. */
#ifndef REPL_INSPECT_LOST_MARKERS_H
#define REPL_INSPECT_LOST_MARKERS_H

#include "base/buffer.h"

struct repl__verified_log;

typedef struct repl__batch_place {
    size_t segment;
    uint64_t position;
    int64_t offset;
} repl__batch_place;

/* A transaction that was open where offsets are missing. */
typedef struct repl__open_txn {
    int64_t hole_offset;
    int64_t producer_id, first_offset, timestamp;
    int32_t coordinator_epoch, leader_epoch;
    int16_t producer_epoch;
    bool still_open;         /* No later marker or hole has been met. */
    bool aborted;            /* By the plan. */
    repl__batch_place quiet; /* The last place before it where no transaction was open. */
} repl__open_txn;

typedef struct repl__lost_markers {
    repl__open_txn *txns;
    size_t count, capacity;
    size_t still_open_count;
    repl__batch_place quiet;
    /* The plan: new markers end to end. Edits name those that replace bad bytes, and each run of
     * those from gaps_at on becomes a segment. */
    repl__buffer batches;
    size_t gaps_at;
} repl__lost_markers;

/* Call it for each good batch, before the log's producers take it in. */
void repl__markers_see_batch(struct repl__verified_log *log, size_t segment, uint64_t position,
                             const uint8_t *header);
/* Offsets are missing from this one on. It empties the log's producers. */
int repl__markers_see_hole(struct repl__verified_log *log, int64_t offset, repl_error *err);
/* Adds to the plan, once all of the log's losses are in it. */
int repl__markers_plan(struct repl__verified_log *log, repl_error *err);

#endif

/* The read_committed filter: which batches belong to aborted transactions. */
#ifndef REPL_RECORD_ABORTED_H
#define REPL_RECORD_ABORTED_H

#include "base/table.h"
#include "record/batch.h"

/* Private. */
typedef struct repl__aborted {
    const repl_allocator *mem;
    uint64_t hash_seed;
    struct repl__aborted_txn *txns;
    size_t count, capacity, started;
    bool sorted;
    repl__table active;
} repl__aborted;

repl__aborted repl__aborted_on(const repl_allocator *mem, uint64_t hash_seed);
void repl__aborted_release(repl__aborted *aborted);
/* Starts over and keeps the memory. */
void repl__aborted_clear(repl__aborted *aborted);

/* Before the first batch, add in any order those whose marker does not lie below that batch.
 * 0 or REPL_ENOMEM. */
int repl__aborted_add(repl__aborted *aborted, int64_t producer_id, int64_t first_offset);
/* Give it every whole batch in offset order, control batches too. Sets whether this one holds
 * aborted data. REPL_ECORRUPT for a bad marker, or REPL_ENOMEM. */
int repl__aborted_check(repl__aborted *aborted, const uint8_t *batch, bool *is_aborted,
                        repl_error *err);

#endif

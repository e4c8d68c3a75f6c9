/* A transaction becomes active when the batches reach its first offset, and ends at its
 * producer's next abort marker. The array is fixed by then, so the table can link its items. */
#include "record/aborted.h"

#include "record/control.h"

typedef struct repl__aborted_txn {
    repl__table_node node;
    int64_t producer_id;
    int64_t first_offset;
} aborted_txn;

repl__aborted repl__aborted_on(const repl_allocator *mem, uint64_t hash_seed)
{
    return (repl__aborted){.mem = mem, .hash_seed = hash_seed};
}

void repl__aborted_release(repl__aborted *aborted)
{
    repl__table_release(&aborted->active, aborted->mem);
    repl__free(aborted->mem, aborted->txns);
    *aborted = repl__aborted_on(aborted->mem, aborted->hash_seed);
}

void repl__aborted_clear(repl__aborted *aborted)
{
    if (aborted->active.count) {
        REPL__TABLE_EACH (node, &aborted->active)
            repl__table_remove(&aborted->active, node);
    }
    aborted->count = aborted->started = 0;
    aborted->sorted = false;
}

int repl__aborted_add(repl__aborted *aborted, int64_t producer_id, int64_t first_offset)
{
    int rc = repl__grow(aborted->mem, &aborted->txns, &aborted->capacity, aborted->count + 1,
                        sizeof *aborted->txns);
    if (!rc)
        aborted->txns[aborted->count++] =
            (aborted_txn){.producer_id = producer_id, .first_offset = first_offset};
    return rc;
}

static int compare_first_offsets(const void *left, const void *right)
{
    int64_t a = ((const aborted_txn *)left)->first_offset;
    int64_t b = ((const aborted_txn *)right)->first_offset;
    return (a > b) - (a < b);
}

static uint64_t hash_of(const repl__aborted *aborted, int64_t producer_id)
{
    return repl__hash_number(aborted->hash_seed, (uint64_t)producer_id);
}

static repl__table_node *find_active(const repl__aborted *aborted, int64_t producer_id)
{
    repl__table_node *node = repl__table_find(&aborted->active, hash_of(aborted, producer_id));
    while (node && REPL__OWNER(node, aborted_txn, node)->producer_id != producer_id)
        node = repl__table_find_next(node);
    return node;
}

static int start_through(repl__aborted *aborted, int64_t offset, repl_error *err)
{
    if (!aborted->sorted)
        repl__sort(aborted->txns, aborted->count, sizeof *aborted->txns, compare_first_offsets);
    aborted->sorted = true;
    for (; aborted->started < aborted->count; aborted->started++) {
        aborted_txn *txn = &aborted->txns[aborted->started];
        if (txn->first_offset > offset)
            break;
        if (!find_active(aborted, txn->producer_id) &&
            repl__table_insert(&aborted->active, aborted->mem, &txn->node,
                               hash_of(aborted, txn->producer_id)))
            return repl__fail_memory(err);
    }
    return 0;
}

int repl__aborted_check(repl__aborted *aborted, const uint8_t *batch, bool *is_aborted,
                        repl_error *err)
{
    *is_aborted = false;
    if (!aborted->count || !repl__batch_is_transactional(batch))
        return 0;
    int rc = start_through(aborted, repl__batch_last_offset(batch), err);
    repl__table_node *node = rc ? NULL : find_active(aborted, repl__batch_producer_id(batch));
    if (!node)
        return rc;
    if (!repl__batch_is_control(batch)) {
        *is_aborted = true;
        return 0;
    }
    int type;
    rc = repl__marker_read(batch, &type, NULL, err);
    if (!rc && type == REPL__CONTROL_ABORT)
        repl__table_remove(&aborted->active, node);
    return rc;
}

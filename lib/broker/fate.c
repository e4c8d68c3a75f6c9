#include "broker/fate.h"

#include "log/epochs.h"
#include "record/batch.h"

static repl__fate compare(const repl__stored_batch *batch, const uint8_t *committed)
{
    /* Compaction has left a gap there. */
    if (repl__batch_base_offset(committed) > batch->last_offset)
        return REPL__FATE_UNKNOWABLE;
    bool is_same = repl__batch_leader_epoch(committed) == batch->leader_epoch &&
                   repl__batch_last_offset(committed) == batch->last_offset;
    return is_same ? REPL__FATE_COMMITTED : REPL__FATE_REPLACED;
}

/* The list of epochs is not enough: it takes a gap for a part of the epoch before it. */
static repl__fate look_up(repl_log *log, const repl__stored_batch *batch, const repl_allocator *mem)
{
    const repl__log_query query = {batch->first_offset, REPL_READ_UNCOMMITTED, 1, true, false};
    repl__log_range range;
    repl__buffer bytes = repl__buffer_on(mem);
    int rc = repl__log_locate(log, &query, &range, NULL);
    range.length = REPL__MIN(range.length, (uint64_t)REPL__BATCH_HEADER_BYTES);
    if (!rc)
        rc = repl__log_copy(log, &range, &bytes, NULL);
    repl__fate fate = rc && rc != REPL_EAGAIN ? REPL__FATE_UNKNOWABLE : REPL__FATE_OPEN;
    if (!rc && bytes.length)
        fate = compare(batch, bytes.data);
    repl__buffer_release(&bytes);
    return fate;
}

repl__fate repl__fate_of(repl_log *log, const repl__stored_batch *batch, const repl_allocator *mem)
{
    int rc = repl_log_status(log, NULL);
    if (rc)
        return rc == REPL_EAGAIN ? REPL__FATE_OPEN : REPL__FATE_UNKNOWABLE;
    int64_t watermark = repl__log_offsets_of(log)->watermark;
    /* Epochs only rise along a log, so none can follow a later one that is committed. */
    int64_t committed = REPL__MIN(batch->first_offset, watermark - 1);
    if (repl__epochs_at(repl__log_epochs(log), committed) > batch->leader_epoch)
        return REPL__FATE_REPLACED;
    return watermark > batch->first_offset ? look_up(log, batch, mem) : REPL__FATE_OPEN;
}

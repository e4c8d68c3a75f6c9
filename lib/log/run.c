#include "log/run.h"

#include "record/batch.h"

/* Index entries wait in memory until they fill this. */
#define PENDING_INDEX_BYTES 2048
/* What writing the hints, which may create their file, counts towards a turn. */
#define HINT_WORK 100

repl__batch_run repl__batch_run_after(const repl_log *log)
{
    return (repl__batch_run){.next_offset = log->offsets.end,
                             .max_timestamp = -1,
                             .last_epoch = repl__epochs_newest(&log->epochs),
                             .most_epoch = -1};
}

void repl__batch_run_add(repl__batch_run *run, const uint8_t *batch)
{
    int32_t epoch = repl__batch_leader_epoch(batch);
    if (repl__batch_is_v2(batch))
        run->irregular |= repl__batch_base_offset(batch) != run->next_offset || epoch < 0 ||
                          epoch < run->last_epoch;
    if (repl__batch_producer_id(batch) >= 0) {
        run->producer_batches++;
        run->markers += repl__batch_is_control(batch);
    }
    run->count++;
    run->length += repl__batch_size(batch);
    run->epoch_changes += epoch != run->last_epoch;
    run->last_epoch = epoch;
    run->most_epoch = REPL__MAX(run->most_epoch, epoch);
    run->next_offset = repl__batch_next_offset(batch);
    run->max_timestamp = REPL__MAX(run->max_timestamp, repl__batch_max_timestamp(batch));
}

static bool reserve(repl__buffer *buffer, size_t bytes)
{
    if (bytes <= buffer->capacity - buffer->length || repl__buffer_reserve(buffer, bytes))
        return true;
    buffer->failed = false;
    return false;
}

static int reserve_entries(repl_log *log, const repl__batch_run *run, repl_error *err)
{
    repl__indexer *indexer = &log->active.indexer;
    repl__buffer *pending = indexer->pending;
    if (pending[REPL__OFFSET_INDEX].length + pending[REPL__ABORT_INDEX].length >=
        PENDING_INDEX_BYTES) {
        int rc = repl__log_flush_indexes(log, err);
        if (rc)
            return rc;
    }
    indexer->interval_bytes = (uint32_t)repl__log_option(log, REPL__INDEX_INTERVAL_BYTES);
    size_t entries = 0;
    if (log->active.tip.position - indexer->state.indexed_position + run->length >
        indexer->interval_bytes)
        entries = REPL__MIN(run->count, run->length / (indexer->interval_bytes + 1) + 1);
    bool fits = reserve(&pending[REPL__OFFSET_INDEX], entries * REPL__OFFSET_ENTRY_BYTES) &&
                reserve(&pending[REPL__TIME_INDEX], entries * REPL__TIME_ENTRY_BYTES) &&
                reserve(&pending[REPL__ABORT_INDEX], run->markers * REPL__ABORT_ENTRY_BYTES);
    return fits ? 0 : repl__fail_memory(err);
}

/* Recovery takes a new epoch or a skipped offset in unsynced data for garbling, unless told. */
static int announce(repl_log *log, const repl__batch_run *run, repl_error *err)
{
    int32_t most_epoch = REPL__MAX(log->active.most_epoch, run->most_epoch);
    bool irregular = log->active.irregular || run->irregular;
    if (most_epoch == log->active.most_epoch && irregular == log->active.irregular)
        return 0;
    repl__turn_spend(log->engine, HINT_WORK);
    int rc = repl__hints_write_tail(&log->dir, most_epoch, irregular, err);
    if (rc)
        return rc;
    log->active.most_epoch = most_epoch;
    log->active.irregular = irregular;
    return 0;
}

static int prepare(repl_log *log, const repl__batch_run *run, int64_t now_ms, repl_error *err)
{
    int rc = repl__budget_admit(log, run->length + run->markers * REPL__ABORT_ENTRY_BYTES, err);
    if (!rc)
        rc = announce(log, run, err);
    if (!rc)
        rc = repl__log_roll_for(log, run->data, run->next_offset - 1, run->max_timestamp,
                                run->length, now_ms, err);
    if (!rc)
        rc = reserve_entries(log, run, err);
    if (!rc && run->producer_batches)
        rc = repl__producers_reserve(&log->producers, run->data, run->length, err);
    if (!rc && run->epoch_changes &&
        repl__epochs_reserve(&log->epochs, &log->engine->env.mem, run->epoch_changes))
        rc = repl__fail_memory(err);
    return rc;
}

static int write_run(repl_log *log, const repl__batch_run *run, repl_error *err)
{
    repl__segment *active = repl__log_active(log);
    int rc = repl__log_file(log, active, 0, err);
    if (!rc)
        rc = repl__file_pin_to_write(active->file, &log->wake, err);
    if (rc)
        return rc;
    const repl__fd *fd = &active->file->fd;
    /* Making room in the descriptor cache may have failed a sync of this log. */
    rc = repl__log_usable(log, err);
    if (!rc)
        rc = repl__fd_write(fd, active->size, run->data, run->length, err);
    repl_error cause;
    cause.size = sizeof cause;
    if (rc && repl__fd_truncate(fd, active->size, &cause))
        repl__log_fail(log, &cause);
    repl__file_unpin(active->file);
    return rc;
}

static void apply(repl_log *log, const repl__batch_run *run, int64_t now_ms)
{
    if (!log->active.tip.position)
        log->active.first_timestamp = REPL__MAX(repl__batch_max_timestamp(run->data), -1);
    const uint8_t *end = run->data + run->length;
    for (const uint8_t *batch = run->data; batch < end; batch += log->active.tip.batch_bytes) {
        if (run->epoch_changes && !repl__batch_is_v2(batch))
            repl__epochs_clear(&log->epochs);
        else if (run->epoch_changes)
            (void)repl__epochs_assign(&log->epochs, &log->engine->env.mem,
                                      repl__batch_leader_epoch(batch),
                                      repl__batch_base_offset(batch));
        repl__abort aborted;
        if (run->producer_batches && repl__producers_apply(&log->producers, batch, &aborted))
            repl__indexer_add_abort(&log->active.indexer, &aborted);
        repl__indexer_add(&log->active.indexer, batch, log->active.tip.position);
        repl__anchor_pass(&log->active.tip, batch);
    }
    repl__segment *active = repl__log_active(log);
    active->size = log->active.tip.position;
    active->max_timestamp = log->active.indexer.state.max_timestamp;
    active->modified_ms = now_ms;
    log->total_bytes += run->length;
    log->sync.unrecorded_bytes += run->length;
    log->offsets.end = run->next_offset;
    log->sync.dirty |= REPL__DIRTY_STATE;
}

int repl__log_store_run(repl_log *log, const repl__batch_run *run, int64_t now_ms, repl_error *err)
{
    repl_error cause;
    cause.size = sizeof cause;
    int rc = prepare(log, run, now_ms, &cause);
    if (!rc)
        rc = write_run(log, run, &cause);
    if (rc) {
        if (rc == REPL_EIO || rc == REPL_ENOTFOUND)
            repl__log_fail(log, &cause);
        if (rc == REPL_ENOSPC) {
            repl__budget_reclaim(log);
            (void)repl__journal_give_room(log);
        }
        return repl__error_copy(err, &cause);
    }
    apply(log, run, now_ms);
    repl__log_fill_reserve(log);
    if (log->offsets.end - log->offsets.durable >= repl__log_option(log, REPL__FLUSH_MESSAGES))
        repl__journal_sync(log);
    repl__log_sync_later(log);
    if (!log->retention.timer.armed)
        repl__log_arm_upkeep(log);
    repl__log_publish(log, REPL__LOG_END);
    return 0;
}

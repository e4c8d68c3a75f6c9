/* The offsets that bound a log, and its leader epochs. */
#include <inttypes.h>

#include "base/kafka_errors.h"
#include "log/read_only/read_only.h"
#include "log/state.h"

const repl__log_offsets *repl__log_offsets_of(const repl_log *log)
{
    return &log->offsets;
}

const struct repl__epochs *repl__log_epochs(const repl_log *log)
{
    return &log->epochs;
}

int64_t repl__log_first_base(const repl_log *log)
{
    return log->segments.count ? log->segments.items[0].base_offset : -1;
}

bool repl__log_watermark_is_controlled(const repl_log *log)
{
    return log->controls_watermark;
}

static int64_t first_unstable(repl_log *log)
{
    repl__producers *producers = &log->producers;
    if (!producers->oldest_open && !producers->ended_count)
        return -1;
    /* Until something is appended, a replica layer may yet take control and lower the watermark. */
    if (!log->controls_watermark && !(log->sync.dirty & REPL__DIRTY_STATE))
        return producers->oldest_open ? producers->oldest_open->txn_first_offset : -1;
    repl__producers_settle(producers, log->offsets.watermark);
    return repl__producers_first_unstable(producers);
}

void repl__log_publish(repl_log *log, uint32_t changes)
{
    repl__log_offsets *offsets = &log->offsets;
    int64_t watermark = log->controls_watermark ? offsets->watermark : offsets->end;
    watermark = REPL__MIN(REPL__MAX(watermark, offsets->local_start), offsets->end);
    if (watermark != offsets->watermark)
        changes |= REPL__LOG_WATERMARK;
    offsets->watermark = watermark;

    int64_t unstable = first_unstable(log);
    int64_t stable = unstable < 0 ? watermark : REPL__MIN(unstable, watermark);
    stable = REPL__MAX(stable, offsets->start);
    if (stable != offsets->stable)
        changes |= REPL__LOG_STABLE;
    offsets->stable = stable;

    repl__log_cap_tier_marks(log);
    repl__budget_update(log);
    repl__log_notify(log, changes);
}

void repl__log_raise_durable(repl_log *log, int64_t offset)
{
    repl__log_offsets *offsets = &log->offsets;
    offsets->durable = REPL__MAX(offsets->durable, REPL__MIN(offset, offsets->end));
}

uint32_t repl__log_move_start(repl_log *log, int64_t offset, bool local_only)
{
    repl__log_offsets *offsets = &log->offsets;
    if (offset <= (local_only ? offsets->local_start : offsets->start))
        return 0;
    offsets->local_start = REPL__MAX(offsets->local_start, offset);
    if (!local_only) {
        offsets->start = offset;
        log->retention.start_is_inferred = false;

        repl__log_sync_later(log);
    }
    return REPL__LOG_START;
}

void repl__log_raise_start(repl_log *log, int64_t offset)
{
    if (log->phase != REPL__PHASE_OPEN)
        return;
    offset = REPL__MIN(offset, log->offsets.watermark);
    uint32_t changes = repl__log_move_start(log, offset, false);
    if (!changes)
        return;
    repl__log_announce_start(log);
    repl__log_publish(log, changes);
}

void repl__log_control_watermark(repl_log *log)
{
    if (log->controls_watermark)
        return;
    log->controls_watermark = true;
    log->offsets.watermark = log->saved_watermark;
    if (repl__log_is_loaded(log))
        repl__log_publish(log, REPL__LOG_WATERMARK);
}

int repl_log_set_watermark(repl_log *log, int64_t offset, repl_error *err)
{
    int rc = repl__log_enter_for(log, REPL__ACCESS_OWN, err);
    if (rc)
        return rc;
    /* A swap or reload must not hold commits back. */
    if (log->phase != REPL__PHASE_OPEN)
        return repl__log_leave(log, repl__log_usable(log, err), err);
    repl__log_offsets *offsets = &log->offsets;
    int64_t before = offsets->watermark;
    log->controls_watermark = true;
    offsets->watermark = REPL__MIN(REPL__MAX(offset, offsets->local_start), offsets->end);
    if (offsets->watermark != before)
        repl__log_publish(log, REPL__LOG_WATERMARK);
    return repl__log_leave(log, 0, err);
}

int repl_log_describe(const repl_log *log, repl_log_info *info, repl_error *err)
{
    if (!log || !info)
        return repl__fail(err, REPL_EINVAL, "the log or info is NULL");
    int rc = repl__log_refresh(log, err);
    if (rc)
        return rc;
    if (!repl__log_is_loaded(log))
        return repl__log_usable(log, err);
    const repl__log_offsets *offsets = &log->offsets;
    const repl_log_info local = {.size = sizeof local,
                                 .leader_epoch = repl__epochs_newest(&log->epochs),
                                 .start_offset = offsets->start,
                                 .local_start_offset = offsets->local_start,
                                 .stable_offset = offsets->stable,
                                 .high_watermark = offsets->watermark,
                                 .durable_offset = offsets->durable,
                                 .end_offset = offsets->end,
                                 .length_bytes = log->total_bytes,
                                 .segment_count = log->segments.count};
    return repl__struct_out(info, &local, sizeof local, err);
}

static int set_epoch(repl_log *log, int32_t epoch, repl_error *err)
{
    int rc = repl__log_usable(log, err);
    if (rc)
        return rc;
    if (epoch < 0)
        return repl__fail(err, REPL_EINVAL, "a leader epoch cannot be negative");
    if (epoch < repl__epochs_newest(&log->epochs))
        return repl__reject(err, KAFKA_FENCED_LEADER_EPOCH,
                            "leader epoch %" PRId32 " is older than %" PRId32 ", which %s holds",
                            epoch, repl__epochs_newest(&log->epochs), log->dir.path);
    if (repl__epochs_assign(&log->epochs, &log->engine->env.mem, epoch, log->offsets.end))
        return repl__fail_memory(err);
    if (log->epochs.changed)
        repl__log_sync_later(log);
    return 0;
}

int repl_log_set_epoch(repl_log *log, int32_t leader_epoch, repl_error *err)
{
    int rc = repl__log_enter_for(log, REPL__ACCESS_OWN, err);
    return rc ? rc : repl__log_leave(log, set_epoch(log, leader_epoch, err), err);
}

int repl_log_find_epoch(const repl_log *log, int32_t leader_epoch, int32_t *found_epoch,
                        int64_t *end_offset, repl_error *err)
{
    if (!log || !found_epoch || !end_offset)
        return repl__fail(err, REPL_EINVAL, "the log or a place for the result is NULL");
    int rc = repl__log_refresh(log, err);
    if (!rc)
        rc = repl__log_usable(log, err);
    if (!rc)
        *end_offset =
            repl__epochs_end_offset(&log->epochs, leader_epoch, log->offsets.end, found_epoch);
    return rc;
}

bool repl__log_start_is_inferred(const repl_log *log)
{
    return log->retention.start_is_inferred;
}

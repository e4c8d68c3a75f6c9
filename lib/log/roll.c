/* Closing the active segment and beginning the next. It only touches the page cache; the sync that
 * it starts seals the old segment. */
#include "log/producer_snapshot.h"
#include "log/state.h"

void repl__log_activate(repl_log *log)
{
    log->active.first_timestamp = INT64_MIN;
    log->active.opened_ms = repl__wall_ms(log->engine);
    log->active.jitter = repl__random(log->engine);
    log->retention.has_reserved = false;
}

int repl__log_flush_indexes(repl_log *log, repl_error *err)
{
    repl__segment *active = repl__log_active(log);
    uint8_t parts = active->parts;
    int rc = repl__segment_flush(&log->dir, active, &log->active.indexer, err);
    if (active->parts != parts)
        log->sync.dirty |= REPL__DIRTY_DIR;
    return rc;
}

static int write_snapshot(repl_log *log, repl__segment *segment, repl_error *err)
{
    repl__buffer snapshot = repl__buffer_on(&log->engine->env.mem);
    repl__producer_snapshot_format(&log->producers, false, &snapshot);
    int rc = snapshot.failed
                 ? repl__fail_memory(err)
                 : repl__part_write(&log->dir, segment->base_offset, REPL__PART_SNAPSHOT,
                                    REPL_OPEN_TRUNCATE, 0, &snapshot, err);
    repl__buffer_release(&snapshot);
    segment->parts |= REPL__PART_BIT(REPL__PART_SNAPSHOT);
    segment->unsynced_parts |= REPL__PART_BIT(REPL__PART_SNAPSHOT);
    return rc;
}

/* The .log comes last: without it the other files are strays, which a load removes. */
static int create_files(repl_log *log, repl__segment *segment, bool needs_snapshot, repl_error *err)
{
    log->sync.dirty |= REPL__DIRTY_DIR;
    if (log->sync.end_snapshot == segment->base_offset)
        log->sync.end_snapshot = -1;
    int rc = write_snapshot(log, segment, err);
    /* The next resume record has the producers too. */
    if (rc == REPL_ENOSPC && !needs_snapshot) {
        rc = repl__parts_remove(&log->dir, segment->base_offset, segment->parts, err);
        segment->parts = segment->unsynced_parts = 0;
    }
    if (!rc)
        rc = repl__segment_create_indexes(&log->dir, segment, err);
    if (!rc)
        rc = repl__log_file(log, segment, REPL_OPEN_CREATE | REPL_OPEN_TRUNCATE, err);
    if (!rc)
        rc = repl__file_pin(segment->file, err);
    if (rc) {
        repl__file_release(segment->file);
        (void)repl__parts_remove(&log->dir, segment->base_offset, segment->parts, NULL);
        return rc;
    }
    repl__file_unpin(segment->file);
    segment->parts |= REPL__PART_BIT(REPL__PART_LOG);
    return 0;
}

/* Recovery can tell a lost end of a segment from a gap only if a record says who was writing. */
static int wait_for_record(repl_log *log, repl_error *err)
{
    bool has_failed = log->sync.failed && !log->working;
    if (has_failed && log->sync.roll_has_waited) {
        log->sync.roll_has_waited = false;
        return repl__log_fault(log, err);
    }
    log->sync.roll_has_waited = true;
    repl__log_want_sync(log, REPL__SYNC_ROLL);
    return repl__fail(err, REPL_EAGAIN, "%s is being synced before its first roll", log->dir.path);
}

static int begin_segment(repl_log *log, int64_t base_offset, bool keeps_old, repl_error *err)
{
    repl__segments *segments = &log->segments;
    repl__buffer *times = &log->active.indexer.pending[REPL__TIME_INDEX];
    if (repl__grow(&log->engine->env.mem, &segments->items, &segments->capacity,
                   segments->count + 1, sizeof *segments->items) ||
        !repl__buffer_reserve(times, REPL__TIME_ENTRY_BYTES)) {
        times->failed = false;
        return repl__fail_memory(err);
    }
    repl__indexer_finish(&log->active.indexer);
    log->sync.dirty |= REPL__DIRTY_STATE;
    repl__segment segment = {
        .base_offset = base_offset, .max_timestamp = -1, .ordered_to = UINT32_MAX, .checked = true};
    int rc = keeps_old ? repl__log_flush_indexes(log, err) : 0;
    if (!rc)
        rc = create_files(log, &segment, keeps_old, err);
    if (rc)
        return rc;
    repl__log_activate(log);
    segment.modified_ms = log->active.opened_ms;
    log->disk.closed_index_bytes += repl__segment_index_bytes(repl__log_active(log));
    if (repl__log_active(log)->entries[REPL__ABORT_INDEX])
        log->sync.dirty |= REPL__DIRTY_ABORT_COUNTS;
    log->sync.dirty |= REPL__DIRTY_SEGMENT_LIST;
    segments->items[segments->count++] = segment;
    repl__indexer_restart(&log->active.indexer, base_offset);
    log->active.tip = repl__anchor_at_base(base_offset);
    log->offsets.end = base_offset;
    repl__log_want_background_sync(log, REPL__SYNC_DATA);
    return 0;
}

static int roll(repl_log *log, int64_t base_offset, repl_error *err)
{
    return log->sync.may_roll ? begin_segment(log, base_offset, true, err)
                              : wait_for_record(log, err);
}

int repl__log_roll_to_delete(repl_log *log, repl_error *err)
{
    return begin_segment(log, log->offsets.end, false, err);
}

int repl__log_roll(repl_log *log, repl_error *err)
{
    int rc = repl__log_usable(log, err);
    return rc || !log->active.tip.position ? rc : roll(log, log->offsets.end, err);
}

static int read_first_timestamp(repl_log *log, repl_error *err)
{
    repl__view view;
    uint8_t header[REPL__BATCH_HEADER_BYTES];
    int rc = repl__log_open_view(log, log->segments.count - 1, &view, err);
    if (rc)
        return rc;
    rc = repl__view_header(&view, 0, header, err);
    if (!rc)
        log->active.first_timestamp = REPL__MAX(repl__batch_max_timestamp(header), -1);
    return repl__log_close_view(log, &view, rc, err);
}

/* Age goes by record times, so that copying old data does not roll at every append. */
static bool is_too_old(const repl_log *log, int64_t max_timestamp, int64_t now_ms)
{
    int64_t limit_ms = repl__log_option(log, REPL__SEGMENT_MS);
    int64_t jitter_ms = REPL__MIN(repl__log_option(log, REPL__SEGMENT_JITTER_MS), limit_ms);
    if (repl__log_option(log, REPL__CLEANUP_POLICY) & REPL__POLICY_COMPACT)
        limit_ms = REPL__MIN(limit_ms, repl__log_option(log, REPL__MAX_COMPACTION_LAG_MS));
    if (jitter_ms)
        limit_ms -= (int64_t)(log->active.jitter % (uint64_t)jitter_ms);
    if (log->active.first_timestamp < 0)
        return now_ms - log->active.opened_ms > limit_ms;
    return max_timestamp >= 0 && max_timestamp - log->active.first_timestamp > limit_ms;
}

static uint64_t index_bytes(const repl_log *log, repl__index_kind kind, size_t entry_bytes)
{
    return repl__log_active(log)->entries[kind] * entry_bytes +
           log->active.indexer.pending[kind].length;
}

static bool is_full(const repl_log *log, size_t length)
{
    uint64_t most_index_bytes = (uint64_t)repl__log_option(log, REPL__SEGMENT_INDEX_BYTES);
    /* The time index keeps one slot for its closing entry. */
    return log->active.tip.position + (uint64_t)length > repl__budget_segment_bytes(log) ||
           index_bytes(log, REPL__OFFSET_INDEX, REPL__OFFSET_ENTRY_BYTES) +
                   REPL__OFFSET_ENTRY_BYTES >
               most_index_bytes ||
           index_bytes(log, REPL__TIME_INDEX, REPL__TIME_ENTRY_BYTES) + 2 * REPL__TIME_ENTRY_BYTES >
               most_index_bytes;
}

int repl__log_roll_for(repl_log *log, const uint8_t *first_batch, int64_t last_offset,
                       int64_t max_timestamp, size_t length, int64_t now_ms, repl_error *err)
{
    int64_t end = log->offsets.end;
    if (last_offset - end > INT32_MAX)
        return roll(log,
                    repl__batch_is_v2(first_batch) ? repl__batch_base_offset(first_batch)
                                                   : last_offset - INT32_MAX,
                    err);
    if (!log->active.tip.position)
        return 0;
    int rc = log->active.first_timestamp == INT64_MIN ? read_first_timestamp(log, err) : 0;
    if (rc)
        return rc;
    bool is_due = last_offset - log->active.tip.base_offset > INT32_MAX || is_full(log, length) ||
                  is_too_old(log, max_timestamp, now_ms);
    return is_due ? roll(log, end, err) : 0;
}

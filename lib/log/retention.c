/* Deleting a log's oldest segments, and the timers of its upkeep. */
#include <inttypes.h>

#include "log/cleaner/cleaner.h"
#include "log/segment_list.h"
#include "log/state.h"

#define SEGMENTS_PER_JOB 32
#define USE_TOTAL_LIMIT (-2)
/* A time no further ahead than this passes for a clock that is a little off. */
#define CLOCK_SKEW_MS 3600000

typedef struct deletion {
    repl_job job;
    repl_log *log;
    repl__dir dir;
    int64_t start_mark, old_start_mark;
    bool marks_tiered;
    size_t count;
    int64_t bases[SEGMENTS_PER_JOB];
} deletion;

/* An empty file needs no room, and is enough to tell a load that the start has not moved. */
static int mark_tiered(const repl__dir *dir, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl__fd fd = {0};
    int rc = repl__path(path, dir->path, err, REPL__TIERED_FILE);
    if (!rc)
        rc = repl__fd_open(&fd, dir->env, path, REPL_OPEN_WRITE | REPL_OPEN_CREATE, err);
    repl__fd_close(&fd);
    return rc ? rc : repl__dir_sync(dir, err);
}

static int put_marks(const deletion *work, repl_error *err)
{
    int rc = work->marks_tiered ? mark_tiered(&work->dir, err) : 0;
    return rc ? rc : repl__start_mark_put(&work->dir, work->start_mark, work->old_start_mark, err);
}

/* Some file systems need a free block even for a name. Indexes can be rebuilt, so they give it. */
static int record_decision(const deletion *work, repl_error *err)
{
    const uint8_t indexes =
        REPL__PART_BIT(REPL__PART_INDEX) | REPL__PART_BIT(REPL__PART_TIME_INDEX);
    int rc = put_marks(work, err);
    for (size_t i = 0; i < work->count && rc == REPL_ENOSPC; i++) {
        rc = repl__parts_remove(&work->dir, work->bases[i], indexes, err);
        if (!rc)
            rc = put_marks(work, err);
    }
    return rc;
}

/* Each .log is durably gone before the next one goes, so a power cut leaves no hole. */
static int run_deletion(repl_job *job)
{
    const deletion *work = REPL__OWNER(job, deletion, job);
    const repl__dir *dir = &work->dir;
    const uint8_t log_part = REPL__PART_BIT(REPL__PART_LOG);
    int rc = record_decision(work, &job->error);
    for (size_t i = 0; i < work->count && !rc; i++) {
        rc = repl__parts_remove(dir, work->bases[i], log_part, &job->error);
        if (!rc)
            rc = repl__dir_sync(dir, &job->error);
        if (!rc)
            rc = repl__parts_remove(dir, work->bases[i], (uint8_t)~log_part, &job->error);
    }
    return rc;
}

static void finish_deletion(repl_job *job, int code)
{
    deletion *work = REPL__OWNER(job, deletion, job);
    repl_log *log = work->log;
    repl__log_job_ended(log);
    if (code)
        repl__log_fail(log, &job->error);
    repl__buffer_drop(&log->retention.doomed, work->count * sizeof *work->bases);
    repl__free(&log->engine->env.mem, work);
    if (log->retention.doomed.length && !code)
        return;
    repl__buffer_release(&log->retention.doomed);
    repl__budget_freed(log);
    /* A sync that found the disk full may work now. */
    if (log->sync.failed)
        repl__log_want_sync(log, REPL__SYNC_DATA);
}

void repl__log_start_deletion(repl_log *log)
{
    deletion *work = repl__alloc(&log->engine->env.mem, sizeof *work);
    if (!work) {
        repl_error error = REPL__ERROR_INIT;
        (void)repl__fail_memory(&error);
        repl__log_fail(log, &error);
        return;
    }
    work->log = log;
    work->dir = log->dir;
    work->marks_tiered = log->retention.tiered && !log->retention.tiered_is_durable;
    work->old_start_mark = log->retention.start_mark;
    work->start_mark = log->retention.start_mark = repl__log_first_base(log);
    work->count = REPL__MIN(log->retention.doomed.length / sizeof *work->bases, SEGMENTS_PER_JOB);
    memcpy(work->bases, log->retention.doomed.data, work->count * sizeof *work->bases);
    log->retention.deleted_last = true;
    repl__log_submit(log, &work->job, run_deletion, finish_deletion);
}

int repl__log_doom(repl_log *log, size_t count)
{
    repl__segments *segments = &log->segments;
    if (!repl__buffer_reserve(&log->retention.doomed, count * sizeof(int64_t))) {
        log->retention.doomed.failed = false;
        return REPL_ENOMEM;
    }
    uint64_t footprint = repl__budget_footprint(log);
    for (size_t i = 0; i < count; i++) {
        const repl__segment *segment = &segments->items[i];
        repl__put(&log->retention.doomed, &segment->base_offset, sizeof segment->base_offset);
        log->total_bytes -= segment->size;
        repl__file_release(segment->file);
    }
    segments->count -= count;
    memmove(segments->items, segments->items + count, segments->count * sizeof *segments->items);
    repl__budget_count_indexes(log);
    repl__budget_freeing(log, footprint - repl__budget_footprint(log));
    repl__log_pump(log);
    repl__log_publish(log,
                      repl__log_move_start(log, repl__log_first_base(log), log->retention.tiered));
    return 0;
}

bool repl__log_may_delete(const repl_log *log, size_t index)
{
    int64_t end = repl__log_segment_end(log, index);
    bool is_empty_active = index + 1 == log->segments.count && !log->active.tip.position;
    if (is_empty_active || end > log->offsets.watermark)
        return false;
    if (!log->retention.tiered)
        return true;
    /* Offsets below the start may not be in the tier, so a crash must not lower it again. */
    if (log->offsets.durable_start < REPL__MIN(log->offsets.start, end))
        return false;
    return end <= log->offsets.start ||
           (end <= log->retention.deletion_limit &&
            (log->retention.tiered_is_durable || repl__log_sync_lacks_room(log)));
}

static int64_t limit_of(const repl_log *log, repl__setting_id total, repl__setting_id local)
{
    int64_t limit = log->retention.tiered ? repl__log_option(log, local) : USE_TOTAL_LIMIT;
    return limit == USE_TOTAL_LIMIT ? repl__log_option(log, total) : limit;
}

/* Retention stops at the first segment that it keeps, so one wrong clock can hold up a whole log.
 * Segments that have not been checked yet are found when retention reaches them. */
static void warn_of_future(repl_log *log)
{
    if (log->retention.tiered || repl__log_option(log, REPL__RETENTION_MS) < 0 ||
        !(repl__log_option(log, REPL__CLEANUP_POLICY) & REPL__POLICY_DELETE))
        return;
    int64_t now_ms = repl__wall_ms(log->engine);
    for (size_t i = 0; i < log->segments.count; i++) {
        const repl__segment *segment = &log->segments.items[i];
        if (!segment->checked || segment->max_timestamp <= now_ms + CLOCK_SKEW_MS)
            continue;
        if (segment->max_timestamp != log->retention.warned_ms)
            repl__say(log->engine, REPL_LEVEL_WARNING,
                      "%s/%020" PRId64 ".log has a timestamp %" PRId64
                      " hours in the future (%" PRId64
                      "), which holds back retention.ms for it and every later segment",
                      log->dir.path, segment->base_offset,
                      (segment->max_timestamp - now_ms) / CLOCK_SKEW_MS, segment->max_timestamp);
        log->retention.warned_ms = segment->max_timestamp;
        return;
    }
}

/* bytes is what the log holds from this segment on. */
static int is_expired(repl_log *log, size_t index, uint64_t bytes, bool *expired, repl_error *err)
{
    const repl__segment *segment = &log->segments.items[index];
    *expired = repl__log_segment_end(log, index) <= log->offsets.start;
    if (*expired || !(repl__log_option(log, REPL__CLEANUP_POLICY) & REPL__POLICY_DELETE))
        return 0;
    int64_t most_bytes = limit_of(log, REPL__RETENTION_BYTES, REPL__LOCAL_RETENTION_BYTES);
    int64_t most_ms = limit_of(log, REPL__RETENTION_MS, REPL__LOCAL_RETENTION_MS);
    *expired = most_bytes >= 0 && bytes - segment->size >= (uint64_t)most_bytes;
    if (*expired || most_ms < 0)
        return 0;
    int rc = repl__log_check_segment(log, index, err);
    int64_t now_ms = repl__wall_ms(log->engine);
    int64_t newest_ms = segment->max_timestamp;
    /* The tier has the records, so a time in the future need not hold up the local copy. */
    if (newest_ms < 0 || (log->retention.tiered && newest_ms > now_ms))
        newest_ms = segment->modified_ms;
    *expired = !rc && now_ms - newest_ms > most_ms;
    return rc;
}

/* Readies an expired segment for deletion. On a full disk it can be neither closed in order nor
 * sealed, and need not be, unless a tier is to copy it. */
static int let_go(repl_log *log, size_t index, repl_error *err)
{
    bool may_skip = !log->retention.tiered && !log->working;
    bool skips = may_skip && log->sync.failed && log->fault_code == REPL_ENOSPC;
    if (index + 1 == log->segments.count) {
        int rc = skips ? REPL_ENOSPC : repl__log_roll(log, err);
        while (rc == REPL_ENOSPC && repl__log_spend_reserve(log))
            rc = repl__log_roll(log, err);
        if (rc)
            return rc == REPL_ENOSPC && may_skip ? repl__log_roll_to_delete(log, err) : rc;
    }
    return skips || log->segments.items[index].base_offset < log->sync.unsealed_base ? 0
                                                                                     : REPL_EAGAIN;
}

/* Counts the segments that can go now. REPL_EAGAIN if more will after a roll, sync or reload. */
static int count_expired(repl_log *log, size_t *count, repl_error *err)
{
    *count = 0;
    if (log->retention.tiered && log->offsets.durable_start < log->offsets.start) {
        repl__log_want_background_sync(log, REPL__SYNC_DATA);
        return REPL_EAGAIN;
    }
    for (uint64_t bytes = log->total_bytes;; ++*count) {
        const repl__segment *segment = &log->segments.items[*count];
        bool is_active = segment == repl__log_active(log);
        /* A tiered log's active segment must be closed before the tier can take it. */
        bool rolls_for_tier = is_active && log->retention.tiered && segment->size;
        if (!repl__log_may_delete(log, *count) && !rolls_for_tier)
            return 0;
        bool expired;
        int rc = is_expired(log, *count, bytes, &expired, err);
        if (rc || !expired || (rc = let_go(log, *count, err)))
            return rc;
        bytes -= log->segments.items[*count].size;
    }
}

int64_t repl__log_expired_end(repl_log *log)
{
    size_t count = 0;
    bool expired = false;
    for (uint64_t bytes = log->total_bytes; count + 1 < log->segments.count &&
                                            !is_expired(log, count, bytes, &expired, NULL) &&
                                            expired;)
        bytes -= log->segments.items[count++].size;
    return count ? log->segments.items[count].base_offset : 0;
}

void repl__log_retain(repl_log *log)
{
    repl_error error = REPL__ERROR_INIT;
    size_t count;
    int rc = count_expired(log, &count, &error);
    log->retention.wanted = false;
    log->retention.waits = rc == REPL_EAGAIN;
    if (count && repl__log_doom(log, count))
        rc = repl__fail_memory(&error);
    if (log->retention.tiered && repl__log_is_ready(log) &&
        repl__log_expired_end(log) > log->retention.deletion_limit)
        repl__log_notify(log, REPL__LOG_AT_LIMIT);
    warn_of_future(log);
    if (rc && rc != REPL_EAGAIN)
        repl__say(log->engine, REPL_LEVEL_WARNING, "retention of %s is put off: %s", log->dir.path,
                  error.message);
}

static void want_retention(repl_log *log)
{
    log->retention.wanted = true;
    repl__log_pump(log);
}

void repl__log_arm_upkeep(repl_log *log)
{
    repl_engine *engine = log->engine;
    bool holds_anything = log->total_bytes || log->segments.count > 1 || log->producers.count;
    if (!holds_anything || repl__log_is_offline(log) || repl__log_is_closing(log))
        return;
    /* The settings may have changed. */
    log->disk.budget->next_reclaim_ms = INT64_MIN;
    warn_of_future(log);
    if (!log->retention.timer.armed)
        repl__timer_start(engine, &log->retention.timer,
                          repl__setting(engine, REPL__RETENTION_CHECK_MS));
    if (!log->compaction.timer.armed &&
        repl__log_option(log, REPL__CLEANUP_POLICY) & REPL__POLICY_COMPACT)
        repl__timer_start(engine, &log->compaction.timer,
                          REPL__MAX(repl__log_setting(log, REPL__CLEANER_BACKOFF_MS), 1));
}

static void keep_up(repl_log *log)
{
    repl__producers_expire(&log->producers, repl__wall_ms(log->engine),
                           repl__log_setting(log, REPL__PRODUCER_EXPIRATION_MS));
    want_retention(log);
}

static bool may_clean(const repl_log *log)
{
    return repl__log_is_ready(log) &&
           repl__log_option(log, REPL__CLEANUP_POLICY) & REPL__POLICY_COMPACT;
}

void repl__log_upkeep_due(repl__timer *timer)
{
    repl_log *log = REPL__OWNER(timer, repl_log, retention.timer);
    keep_up(log);
    repl__record_io_release(log);
    repl__log_arm_upkeep(log);
}

void repl__log_cleaner_due(repl__timer *timer)
{
    repl_log *log = REPL__OWNER(timer, repl_log, compaction.timer);
    if (may_clean(log))
        repl__clean_check(log);
    repl__log_arm_upkeep(log);
}

/* Gives the round's failure, if it has run. */
static int clean_now(repl_log *log, repl_error *err)
{
    if (!may_clean(log))
        return 0;
    if (repl__clean_check(log))
        return repl__fail_memory(err);
    repl__settle(log->engine);
    if (repl__log_is_offline(log))
        return repl__log_fault(log, err);
    int rc = repl_log_compaction_status(log, NULL);
    return rc == REPL_EAGAIN ? 0 : repl_log_compaction_status(log, err);
}

int repl_log_maintain(repl_log *log, repl_error *err)
{
    int rc = repl__log_enter_for(log, REPL__ACCESS_SYNC, err);
    if (rc)
        return rc;
    rc = repl__log_usable(log, err);
    if (!rc) {
        keep_up(log);
        repl__settle(log->engine);
        rc = clean_now(log, err);
    }
    return repl__log_leave(log, rc, err);
}

static int delete_before(repl_log *log, int64_t offset, repl_error *err)
{
    int rc = repl__log_usable(log, err);
    if (rc)
        return rc;
    if (offset < 0 || offset > log->offsets.watermark)
        return repl__fail_at(err, REPL_ERANGE, log->dir.path, -1, offset,
                             "the start must lie between 0 and the high watermark, %" PRId64,
                             log->offsets.watermark);
    repl__log_decide_start(log, offset);
    want_retention(log);
    return 0;
}

int repl_log_delete_before(repl_log *log, int64_t offset, repl_error *err)
{
    int rc = repl__log_enter_for(log, REPL__ACCESS_LEAD, err);
    return rc ? rc : repl__log_leave_synced(log, delete_before(log, offset, err), err);
}

void repl__log_set_deletion_limit(repl_log *log, int64_t offset)
{
    log->retention.deletion_limit = offset;
    want_retention(log);
}

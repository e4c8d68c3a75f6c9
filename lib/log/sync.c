/* Making a log durable. One sync runs at a time, and vouches only for what the log held when its
 * job was made. The order is: segments, small files, the directory, and last what relies on those.
 */
#include "base/table.h"
#include "log/abort_counts.h"
#include "log/producer_snapshot.h"
#include "log/reserve_file.h"
#include "log/segment_list.h"
#include "log/state.h"

/* A restart after a kill rereads about this much synced data at most. */
#define RECORD_EVERY_BYTES (4 << 20)
/* A record that holds many producers is written less often. */
#define RECORD_COST_RATIO 8
#define TRICKLE_BYTES (256 << 10)
#define RETRY_MS 1000

typedef struct sync_item {
    int64_t base_offset;
    repl__file *file; /* Pinned, or NULL if it is synced. */
    repl__fd fd;
    uint64_t writes;
    uint8_t parts;
} sync_item;

typedef struct sync_job {
    repl_job job;
    repl_log *log;
    repl__dir dir;
    repl__anchor tip;
    repl__resume resume; /* The new record if `record` has bytes, else the old one. */
    int64_t start_offset;
    int64_t old_snapshot;
    uint64_t unrecorded_bytes;
    uint64_t old_token, new_token; /* For the journal: to remove and to create, or 0. */
    uint32_t dirty;
    repl__tier_marks tier_marks;
    bool tiered, first_record;
    bool cannot_retry; /* An fsync failed. */
    repl__buffer epochs, topic_id, cursors, abort_counts, segment_list, snapshot, record;
    size_t count;
    sync_item items[];
} sync_job;

static int sync_segments(sync_job *sync, repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; i < sync->count && !rc; i++) {
        const sync_item *item = &sync->items[i];
        if (item->file)
            rc = repl__dir_sync_log(&sync->dir, &item->fd, err);
        if (!rc)
            rc = repl__parts_sync(&sync->dir, item->base_offset, item->parts, err);
    }
    sync->cannot_retry = rc != 0;
    return rc;
}

static int write_snapshot(const sync_job *sync, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int64_t offset = sync->tip.next_offset;
    int rc = repl__segment_path(path, sync->dir.path, offset, REPL__PART_SNAPSHOT, REPL__STAGE_LIVE,
                                err);
    if (!rc)
        rc = repl__dir_put(&sync->dir, repl__path_name(path), &sync->snapshot, err);
    if (!rc && sync->old_snapshot >= 0)
        rc = repl__part_remove(&sync->dir, sync->old_snapshot, REPL__PART_SNAPSHOT,
                               REPL__STAGE_LIVE, err);
    return rc;
}

static int write_small_files(const sync_job *sync, repl_error *err)
{
    const repl__dir *dir = &sync->dir;
    int rc = sync->old_token ? repl__journal_token_remove(dir, sync->old_token, err) : 0;
    if (!rc && sync->new_token)
        rc = repl__journal_token_create(dir, sync->new_token, err);
    if (!rc && sync->epochs.length)
        rc = repl__dir_put(dir, REPL__EPOCHS_FILE, &sync->epochs, err);
    if (!rc && sync->topic_id.length)
        rc = repl__dir_put(dir, REPL__PARTITION_METADATA_FILE, &sync->topic_id, err);
    if (!rc && sync->dirty & REPL__DIRTY_TIERED)
        rc = sync->tiered ? repl__tier_marks_put(dir, &sync->tier_marks, err)
                          : repl__dir_remove(dir, REPL__TIERED_FILE, err);
    if (!rc && sync->dirty & REPL__DIRTY_TIERED && !sync->tiered)
        rc = repl__dir_remove(dir, REPL__RESERVE_FILE, err);
    if (!rc && sync->dirty & REPL__DIRTY_ABORT_COUNTS)
        rc = repl__abort_counts_put(dir, &sync->abort_counts, err);
    if (!rc && sync->snapshot.length)
        rc = write_snapshot(sync, err);
    if (!rc && (sync->first_record || sync->dirty & REPL__DIRTY_NAME))
        rc = repl__dir_sync_parent(dir, err);
    bool dir_changed = sync->old_token || sync->new_token || sync->epochs.length ||
                       sync->snapshot.length ||
                       sync->dirty & (REPL__DIRTY_DIR | REPL__DIRTY_TOPIC_ID | REPL__DIRTY_TIERED |
                                      REPL__DIRTY_ABORT_COUNTS);
    return rc || !dir_changed ? rc : repl__dir_sync(dir, err);
}

static int run_sync(repl_job *job)
{
    sync_job *sync = REPL__OWNER(job, sync_job, job);
    const repl__dir *dir = &sync->dir;
    repl_error *err = &job->error;
    int rc = sync_segments(sync, err);
    if (!rc)
        rc = write_small_files(sync, err);
    bool lists = sync->dirty & REPL__DIRTY_SEGMENT_LIST;
    if (!rc && lists)
        rc = repl__segment_list_put(dir, &sync->segment_list, err);
    if (!rc && sync->record.length)
        rc = repl__dir_put(dir, REPL__RESUME_FILE, &sync->record, err);
    if (!rc && sync->cursors.length)
        rc = repl__dir_put(dir, REPL__CURSORS_FILE, &sync->cursors, err);
    if (!rc && (lists || sync->record.length || sync->cursors.length))
        rc = repl__dir_sync(dir, err);
    if (!rc && repl__anchor_before(&sync->resume.synced, &sync->tip) && sync->resume.sequence) {
        rc = repl__hints_write_synced(dir, sync->resume.sequence, &sync->tip, err);
        rc = rc == REPL_ENOSPC ? 0 : rc;
    }
    return rc;
}

static void free_sync(sync_job *sync)
{
    for (size_t i = 0; i < sync->count; i++) {
        if (sync->items[i].file)
            repl__file_unpin(sync->items[i].file);
    }
    repl__buffer_release(&sync->epochs);
    repl__buffer_release(&sync->topic_id);
    repl__buffer_release(&sync->cursors);
    repl__buffer_release(&sync->abort_counts);
    repl__buffer_release(&sync->segment_list);
    repl__buffer_release(&sync->snapshot);
    repl__buffer_release(&sync->record);
    repl__free(&sync->dir.env->mem, sync);
}

/* A full disk or a lack of memory leaves the log in service, so that room can be made. */
static void note_failure(repl_log *log, const repl_error *cause, bool cannot_retry)
{
    bool may_pass =
        cause->code == REPL_ENOSPC || cause->code == REPL_ENOMEM || cause->code == REPL_ECANCELED;
    if (cannot_retry || !may_pass || repl__log_is_offline(log)) {
        repl__log_fail(log, cause);
        return;
    }
    if (!log->sync.failed)
        repl__say(log->engine, REPL_LEVEL_WARNING, "%s was not synced: %s", log->dir.path,
                  cause->message);
    log->sync.failed = true;
    repl__log_keep_fault(log, cause);
    if (!repl__log_is_closing(log))
        repl__timer_start(log->engine, &log->sync.timer, RETRY_MS);
    if (cause->code == REPL_ENOSPC) {
        log->retention.wanted |= log->retention.waits && !log->retention.tiered;
        repl__budget_reclaim(log);
        bool holds_up_tier = log->sync.unsealed_base != log->active.tip.base_offset ||
                             log->offsets.durable_start < log->offsets.start ||
                             log->retention.waits;
        if (holds_up_tier && repl__log_spend_reserve(log))
            repl__log_want_sync(log, REPL__SYNC_DATA);
    }
    repl__budget_wake(log);
    repl__task_post(log->engine, &log->wake);
}

static void take_back(repl_log *log, const sync_job *sync)
{
    log->sync.dirty |= sync->dirty;
    log->epochs.changed |= sync->epochs.length > 0;
    for (size_t i = 0; i < sync->count; i++) {
        repl__segment *segment = repl__segments_find(&log->segments, sync->items[i].base_offset);
        segment->unsynced_parts |= sync->items[i].parts;
    }
    /* The new record may be on disk, so no hint may extend the old one. */
    if (sync->record.length) {
        log->sync.resume.sequence = sync->resume.sequence;
        log->sync.record_failed = true;
    }
}

static void note_success(repl_log *log, const sync_job *sync)
{
    uint32_t changes = REPL__LOG_DURABLE;
    for (size_t i = 0; i < sync->count; i++) {
        if (sync->items[i].file)
            repl__file_mark_synced(sync->items[i].file, sync->items[i].writes);
    }
    if (sync->record.length) {
        log->sync.resume = sync->resume;
        log->sync.record_failed = false;
        log->sync.record_bytes = sync->record.length;
        log->sync.unrecorded_bytes -= sync->unrecorded_bytes;
        if (!log->sync.may_roll)
            repl__task_post(log->engine, &log->wake);
        log->sync.may_roll = sync->resume.flags & REPL__RESUME_OPEN;
        log->offsets.durable_start = sync->start_offset;
        /* Not sooner: a crash may bring back records that the start had passed. A load repeats
         * the cut, so the file can wait. */
        bool epochs_changed = log->epochs.changed;
        repl__epochs_cut_front(&log->epochs, REPL__MIN(sync->start_offset, log->offsets.start));
        log->epochs.changed = epochs_changed;
    }
    if (sync->dirty & REPL__DIRTY_TIERED && !(log->sync.dirty & REPL__DIRTY_TIERED)) {
        log->retention.tiered_is_durable = sync->tiered;
        log->retention.wanted |= log->retention.deletion_limit > 0;
    }
    if (log->sync.unsealed_base != sync->tip.base_offset)
        changes |= REPL__LOG_ROLLED;
    log->sync.unsealed_base = sync->tip.base_offset;
    log->sync.anchor = sync->tip;
    log->offsets.flushed = REPL__MIN(sync->tip.next_offset, log->offsets.end);
    repl__log_raise_durable(log, sync->tip.next_offset);
    if (sync->old_token || sync->new_token)
        repl__journal_set_token(log, sync->new_token);
    repl__journal_note_flushed(log);
    log->sync.failed = false;
    log->retention.wanted |= log->retention.waits;
    repl__budget_wake(log);
    repl__log_notify(log, changes);
}

static void finish_sync(repl_job *job, int code)
{
    sync_job *sync = REPL__OWNER(job, sync_job, job);
    repl_log *log = sync->log;
    repl__log_job_ended(log);
    log->sync.job_has_files = false;
    if (code) {
        take_back(log, sync);
        note_failure(log, &job->error, sync->cannot_retry);
    } else if (!repl__log_is_offline(log)) {
        note_success(log, sync);
    }
    free_sync(sync);
}

static uint32_t wanted_flags(const repl_log *log, repl__sync_level level)
{
    uint32_t tiered = log->retention.tiered ? REPL__RESUME_TIERED : 0;
    if (level == REPL__SYNC_CLOSE)
        return tiered;
    return tiered | REPL__RESUME_OPEN | (log->active.irregular ? REPL__RESUME_IRREGULAR : 0);
}

static bool has_unsynced_data(const repl_log *log)
{
    return repl__anchor_before(&log->sync.anchor, &log->active.tip);
}

/* During a cut the offsets already describe the log after it, which only the cut may record. */
static int64_t start_to_record(const repl_log *log)
{
    return log->barrier && log->barrier->cuts ? log->barrier->old_start : log->offsets.start;
}

static bool is_record_outdated(const repl_log *log)
{
    return log->sync.record_failed || log->sync.unsealed_base != log->active.tip.base_offset ||
           start_to_record(log) != log->offsets.durable_start ||
           log->sync.dirty & REPL__DIRTY_TIERED;
}

static bool needs_record(const repl_log *log, repl__sync_level level)
{
    if (is_record_outdated(log))
        return true;
    if (level >= REPL__SYNC_STATE && log->sync.dirty & REPL__DIRTY_STATE)
        return true;
    if (level == REPL__SYNC_CLOSE)
        return log->sync.resume.flags != wanted_flags(log, level);
    if (level == REPL__SYNC_ROLL && !log->sync.may_roll)
        return true;
    uint64_t due_bytes = REPL__MAX(RECORD_EVERY_BYTES, RECORD_COST_RATIO * log->sync.record_bytes);
    return has_unsynced_data(log) && (log->sync.resume.flags != wanted_flags(log, level) ||
                                      log->sync.unrecorded_bytes >= due_bytes);
}

/* Kafka trusts a cleanly closed log to have its producers in a snapshot at the end. */
static bool needs_snapshot(const repl_log *log, repl__sync_level level)
{
    if (level != REPL__SYNC_CLOSE || log->sync.end_snapshot == log->offsets.end)
        return false;
    if (log->active.tip.position)
        return true;
    return !repl__segment_has(repl__log_active(log), REPL__PART_SNAPSHOT) &&
           (log->producers.count || log->segments.count > 1);
}

/* The journal's entries must be void before any byte that they cover is cut or compacted. */
static bool drops_token(const repl_log *log, repl__sync_level level)
{
    return log->journal.token &&
           (!log->journal.token_is_durable || log->barrier || level == REPL__SYNC_CLOSE ||
            log->sync.unsealed_base != log->active.tip.base_offset);
}

static bool has_unsynced_files(const repl_log *log)
{
    return log->epochs.changed || log->sync.dirty & ~(uint32_t)REPL__DIRTY_STATE;
}

bool repl__log_needs_only_data(const repl_log *log)
{
    const repl__log_sync_state *sync = &log->sync;
    return repl__log_is_ready(log) && !sync->failed && !sync->job_has_files &&
           !has_unsynced_files(log) && !is_record_outdated(log) &&
           sync->resume.flags == wanted_flags(log, REPL__SYNC_DATA);
}

static bool needs_job(const repl_log *log, repl__sync_level level)
{
    if (has_unsynced_data(log) || has_unsynced_files(log) || drops_token(log, level) ||
        needs_record(log, level) || needs_snapshot(log, level))
        return true;
    return level == REPL__SYNC_CLOSE && repl__log_active(log)->unsynced_parts;
}

static void format_record(repl_log *log, repl__sync_level level, sync_job *sync)
{
    repl__resume *resume = &sync->resume;
    sync->first_record = !resume->sequence || log->sync.record_failed;
    resume->sequence++;
    resume->flags = wanted_flags(log, level);
    resume->topic_id = log->topic_id;
    resume->start_offset = sync->start_offset;
    resume->synced = resume->resumed = log->active.tip;
    resume->has_state = true;
    resume->index_state = log->active.indexer.state;
    memcpy(resume->entries, repl__log_active(log)->entries, sizeof resume->entries);
    repl__resume_format(resume, &log->producers, &sync->record);
}

static bool format_files(repl_log *log, repl__sync_level level, bool with_record, sync_job *sync)
{
    if (log->epochs.changed)
        repl__epochs_format(&log->epochs, &sync->epochs);
    if (log->sync.dirty & REPL__DIRTY_TOPIC_ID)
        repl__partition_metadata_format(&log->topic_id, &sync->topic_id);
    if (log->sync.dirty & REPL__DIRTY_CURSORS) {
        repl__seal_begin(&sync->cursors);
        repl__put(&sync->cursors, log->read.cursors.data, log->read.cursors.length);
        repl__seal_end(&sync->cursors);
    }
    if (log->sync.dirty & REPL__DIRTY_ABORT_COUNTS)
        repl__abort_counts_format(&log->segments, &sync->abort_counts);
    if (log->sync.dirty & REPL__DIRTY_SEGMENT_LIST)
        repl__segment_list_format(&log->segments, log->compaction.first_dirty_offset,
                                  &sync->segment_list);
    if (needs_snapshot(log, level)) {
        repl__producer_snapshot_format(&log->producers, false, &sync->snapshot);
        if (!repl__segments_find(&log->segments, log->sync.end_snapshot))
            sync->old_snapshot = log->sync.end_snapshot;
    }
    if (with_record)
        format_record(log, level, sync);
    return !(sync->epochs.failed || sync->topic_id.failed || sync->cursors.failed ||
             sync->abort_counts.failed || sync->segment_list.failed || sync->snapshot.failed ||
             sync->record.failed);
}

/* From here on the job answers for the changes. A failure gives them back. */
static void hand_over(repl_log *log, size_t first, bool with_indexes, sync_job *sync)
{
    for (size_t i = first; i < log->segments.count; i++) {
        repl__segment *segment = &log->segments.items[i];
        sync_item *item = &sync->items[sync->count++];
        *item = (sync_item){.base_offset = segment->base_offset};
        if (with_indexes) {
            item->parts = segment->unsynced_parts;
            segment->unsynced_parts = 0;
        }
        /* An unsynced file is open, so pinning it cannot fail. */
        repl__file *file = segment->file;
        if (file && repl__file_unsynced(file) && !repl__file_pin(file, NULL)) {
            item->file = file;
            item->fd = file->fd;
            item->writes = file->writes;
        }
    }
    log->sync.job_has_files = has_unsynced_files(log);
    uint32_t kept = sync->record.length ? 0 : log->sync.dirty & REPL__DIRTY_STATE;
    sync->dirty = log->sync.dirty & ~kept;
    log->sync.dirty = kept;
    log->epochs.changed = false;
}

/* A log gets a token once someone waits for its syncs, and a new one at each roll. */
static void plan_token(repl_log *log, repl__sync_level level, sync_job *sync)
{
    if (drops_token(log, level)) {
        sync->old_token = log->journal.token;
        log->journal.token_is_durable = false;
    }
    if ((log->sync.is_awaited || sync->old_token) && repl__log_is_ready(log) &&
        repl__journal_wants_token(log))
        sync->new_token = repl__random(log->engine) | 1;
}

static int submit_sync(repl_log *log, repl__sync_level level, repl_error *err)
{
    const repl_allocator *mem = &log->engine->env.mem;
    bool with_record = needs_record(log, level);
    bool with_indexes = with_record || level == REPL__SYNC_CLOSE;
    int rc = with_indexes ? repl__log_flush_indexes(log, err) : 0;
    if (rc)
        return rc;
    size_t first = repl__segments_at(&log->segments, log->sync.unsealed_base);
    sync_job *sync =
        repl__alloc(mem, sizeof *sync + (log->segments.count - first) * sizeof(sync_item));
    if (!sync)
        return repl__fail_memory(err);
    *sync = (sync_job){.log = log,
                       .dir = log->dir,
                       .tip = log->active.tip,
                       .resume = log->sync.resume,
                       .start_offset = start_to_record(log),
                       .old_snapshot = -1,
                       .unrecorded_bytes = log->sync.unrecorded_bytes,
                       .tier_marks = log->retention.marks,
                       .tiered = log->retention.tiered};
    sync->epochs = sync->topic_id = sync->cursors = sync->abort_counts = sync->segment_list =
        sync->snapshot = sync->record = repl__buffer_on(mem);
    if (!format_files(log, level, with_record, sync)) {
        free_sync(sync);
        return repl__fail_memory(err);
    }
    plan_token(log, level, sync);
    hand_over(log, first, with_indexes, sync);
    repl__log_submit(log, &sync->job, run_sync, finish_sync);
    return 0;
}

/* Gives the time index its last entry, which Kafka takes for the segment's greatest time. */
static int finish_indexes(repl_log *log, repl_error *err)
{
    repl__buffer *entries = &log->active.indexer.pending[REPL__TIME_INDEX];
    if (log->active.indexer.state.max_timestamp <= log->active.indexer.state.indexed_timestamp)
        return 0;
    if (!repl__buffer_reserve(entries, REPL__TIME_ENTRY_BYTES))
        return repl__fail_memory(err);
    repl__indexer_finish(&log->active.indexer);
    log->sync.dirty |= REPL__DIRTY_STATE;
    return 0;
}

void repl__log_start_sync(repl_log *log)
{
    repl__sync_level level = log->sync.wanted;
    log->sync.wanted = REPL__SYNC_NONE;
    log->retention.deleted_last = false;
    repl__log_pump(log);
    repl_error error = REPL__ERROR_INIT;
    int rc = level == REPL__SYNC_CLOSE ? finish_indexes(log, &error) : 0;
    if (!rc && !needs_job(log, level)) {
        log->sync.failed = false;
        repl__journal_note_flushed(log);
        repl__log_notify(log, REPL__LOG_DURABLE);
    } else if (rc || submit_sync(log, level, &error)) {
        note_failure(log, &error, false);
    }
    log->sync.is_awaited = false;
    if (level == REPL__SYNC_STATE && log->working)
        repl__indexer_release(&log->active.indexer);
}

void repl__log_want_background_sync(repl_log *log, repl__sync_level level)
{
    log->sync.wanted = REPL__MAX(log->sync.wanted, level);
    if (!log->working)
        repl__log_pump(log);
}

void repl__log_want_sync(repl_log *log, repl__sync_level level)
{
    log->sync.is_awaited = true;
    repl__log_hasten(log);
    repl__log_want_background_sync(log, level);
}

bool repl__log_sync_start(repl_log *log)
{
    if (log->phase != REPL__PHASE_OPEN || log->sync.failed ||
        log->offsets.durable_start >= log->offsets.start)
        return false;
    repl__log_want_background_sync(log, REPL__SYNC_DATA);
    return true;
}

/* Logs that changed together must not all be synced together. A log keeps its place in the last
 * half of the interval. */
static int64_t spread_interval_ms(const repl_log *log)
{
    int64_t interval_ms = repl__setting(log->engine, REPL__SYNC_INTERVAL_MS);
    if (interval_ms < 0 || interval_ms == INT64_MAX)
        return INT64_MAX;
    uint64_t place = repl__hash_bytes(log->engine->hash_seed, log->dir.path, strlen(log->dir.path));
    return interval_ms - (int64_t)(place % (uint64_t)(interval_ms / 2 + 1));
}

void repl__log_sync_later(repl_log *log)
{
    int64_t delay_ms = repl__log_option(log, REPL__FLUSH_MS);
    if ((log->sync.timer.armed && delay_ms == INT64_MAX) || repl__log_is_closing(log) ||
        repl__log_is_offline(log))
        return;
    delay_ms = REPL__MIN(delay_ms, spread_interval_ms(log));
    if (delay_ms == INT64_MAX ||
        (log->sync.timer.armed && log->sync.timer.due_ms - repl__now_ms(log->engine) <= delay_ms))
        return;
    repl__timer_start(log->engine, &log->sync.timer, delay_ms);
}

void repl__log_sync_due(repl__timer *timer)
{
    repl_log *log = REPL__OWNER(timer, repl_log, sync.timer);
    int64_t interval_ms = repl__setting(log->engine, REPL__SYNC_INTERVAL_MS);
    /* A record costs several syncs. It waits for a pause if flush.ms is short, or if the log is one
     * of many that share the journal and a restart would have little to read. */
    bool is_trickle = log->journal.token && log->sync.unrecorded_bytes < TRICKLE_BYTES;
    if (has_unsynced_data(log) && interval_ms >= 0 &&
        (is_trickle || repl__log_option(log, REPL__FLUSH_MS) < interval_ms)) {
        repl__log_want_background_sync(log, REPL__SYNC_DATA);
        repl__timer_start(log->engine, timer, spread_interval_ms(log));
        return;
    }
    repl__log_want_background_sync(log, REPL__SYNC_STATE);
    repl__record_io_release(log);
}

int repl__log_leave_synced(repl_log *log, int rc, repl_error *err)
{
    if (rc)
        return repl__log_leave(log, rc, err);
    repl__journal_sync(log);
    repl__settle(log->engine);
    if (repl__log_is_offline(log) || (log->sync.failed && !log->sync.wanted && !log->working))
        rc = repl__log_fault(log, err);
    return repl__log_leave(log, rc, err);
}

int repl_log_sync(repl_log *log, repl_error *err)
{
    int rc = repl__log_enter_for(log, REPL__ACCESS_SYNC, err);
    if (rc)
        return rc;
    rc = repl__log_usable(log, err);
    return repl__log_leave_synced(log, rc == REPL_EAGAIN ? 0 : rc, err);
}

/* A log's life: opening, the pump that orders its jobs, faults and closing. */
#include "log/cleaner/cleaner.h"
#include "log/read_only/read_only.h"
#include "log/recovery/load.h"
#include "log/state.h"

#define ROOM_RETRY_MS 1000

/* Where a close that ends inside its call leaves the result. */
typedef struct repl__close_report {
    repl_error *err;
    int code;
    bool done;
} repl__close_report;

void repl__log_watch(repl_log *log, repl__log_watcher *watcher)
{
    repl__list_append(&log->watchers, &watcher->link);
}

void repl__log_unwatch(repl__log_watcher *watcher)
{
    repl__unlink(&watcher->link);
}

void repl__log_notify(repl_log *log, uint32_t changes)
{
    if (changes & REPL__LOG_READY && !repl__log_is_closing(log))
        repl__event_raise(log->engine, &log->ready_event, REPL_EVENT_LOG_READY, log);
    if (changes & REPL__LOG_DURABLE && !repl__log_is_closing(log))
        repl__event_raise(log->engine, &log->durable_event, REPL_EVENT_LOG_DURABLE, log);
    if (changes & REPL__LOG_OFFLINE && !repl__log_is_closing(log))
        repl__event_raise(log->engine, &log->offline_event, REPL_EVENT_LOG_OFFLINE, log);
    REPL__LIST_EACH (link, &log->watchers) {
        repl__log_watcher *watcher = REPL__OWNER(link, repl__log_watcher, link);
        if (watcher->mask & changes)
            watcher->changed(watcher, log, watcher->mask & changes);
    }
}

static void stop_timers(repl_log *log)
{
    repl__timer_stop(log->engine, &log->room_timer);
    repl__timer_stop(log->engine, &log->sync.timer);
    repl__timer_stop(log->engine, &log->retention.timer);
    repl__timer_stop(log->engine, &log->compaction.timer);
}

void repl__log_keep_fault(repl_log *log, const repl_error *cause)
{
    log->fault_code = cause->code;
    if (!log->fault)
        log->fault = repl__alloc(&log->engine->env.mem, sizeof *log->fault);
    if (log->fault)
        *log->fault = *cause;
}

static const char *fault_text(const repl_log *log)
{
    return log->fault ? log->fault->message : repl_strerror(log->fault_code);
}

int repl__log_fault(const repl_log *log, repl_error *err)
{
    if (log->fault)
        return repl__error_copy(err, log->fault);
    return repl__fail(err, log->fault_code, "%s: %s", log->dir.path, fault_text(log));
}

int repl__log_fail(repl_log *log, const repl_error *cause)
{
    if (repl__log_is_offline(log))
        return cause->code;
    log->phase = repl__log_is_closing(log) ? REPL__PHASE_CLOSING_OFFLINE : REPL__PHASE_OFFLINE;
    repl__log_keep_fault(log, cause);
    stop_timers(log);
    if (!log->retry || cause->code != REPL_ENOSPC)
        repl__say(log->engine, REPL_LEVEL_ERROR, "%s is offline: %s", log->dir.path,
                  cause->message);
    repl__log_notify(log, REPL__LOG_OFFLINE);
    repl__budget_wake(log);
    repl__log_pump(log);
    return cause->code;
}

int repl__log_usable(const repl_log *log, repl_error *err)
{
    if (repl__log_is_ready(log))
        return 0;
    if (repl__log_is_closing(log))
        return repl__fail(err, REPL_EMISUSE, "%s is closed", log->dir.path);
    if (repl__log_is_offline(log))
        return repl__fail(err, REPL_EOFFLINE, "the log is offline: %s", fault_text(log));
    return repl__fail(err, REPL_EAGAIN, "%s is %s", log->dir.path,
                      repl__log_is_loaded(log) ? "being changed" : "loading");
}

int repl_log_status(const repl_log *log, repl_error *err)
{
    if (!log)
        return repl__fail(err, REPL_EINVAL, "the log is NULL");
    return repl__log_is_offline(log) ? repl__log_fault(log, err) : repl__log_usable(log, err);
}

bool repl__log_sync_lacks_room(const repl_log *log)
{
    return log->sync.failed && log->fault_code == REPL_ENOSPC;
}

void repl__log_hold(repl_log *log)
{
    log->holds++;
}

void repl__log_release(repl_log *log)
{
    if (--log->holds == 0 && repl__log_is_closing(log))
        repl__log_pump(log);
}

int repl__log_enter(repl_log *log, repl_error *err)
{
    if (!log)
        return repl__fail(err, REPL_EINVAL, "the log is NULL");
    int rc = repl__enter(log->engine, err);
    if (!rc)
        repl__log_hold(log);
    return rc;
}

int repl__log_leave(repl_log *log, int rc, repl_error *err)
{
    repl_engine *engine = log->engine;
    bool was_offline = repl__log_is_offline(log);
    repl__settle(engine);
    repl__log_assert(log);
    if (!rc && repl__log_is_offline(log) && !was_offline)
        rc = repl__log_fault(log, err);
    repl__log_release(log);
    return repl__leave(engine, rc);
}

bool repl__log_retries(repl_log *log, int rc)
{
    return rc == REPL_EAGAIN && !log->engine->host_jobs && repl__settle(log->engine);
}

static void file_sync_failed(void *owner, const repl_error *cause)
{
    repl_log *log = owner;
    repl__dir_note_failed_sync(&log->dir);
    repl__log_fail(log, cause);
}

int repl__log_file(repl_log *log, repl__segment *segment, uint32_t flags, repl_error *err)
{
    if (segment->file)
        return 0;
    if (log->read_only)
        return repl__read_only_file(log, segment, err);
    char path[REPL__PATH_BYTES];
    int rc = repl__segment_path(path, log->dir.path, segment->base_offset, REPL__PART_LOG,
                                REPL__STAGE_LIVE, err);
    if (rc)
        return rc;
    segment->file = repl__file_new(log->engine, path, REPL_OPEN_WRITE | flags);
    if (!segment->file)
        return repl__fail_memory(err);
    segment->file->sync_failed = file_sync_failed;
    segment->file->owner = log;
    return 0;
}

const repl__indexer *repl__log_indexer(const repl_log *log, size_t index)
{
    if (log->read_only)
        return repl__read_only_indexer(log, index);
    return index + 1 == log->segments.count ? &log->active.indexer : NULL;
}

void repl__log_pump(repl_log *log)
{
    repl__task_post(log->engine, &log->pump);
}

static repl__job_class class_of_next_job(const repl_log *log)
{
    if (log->barrier || log->sync.is_awaited || repl__log_is_closing(log))
        return REPL__JOB_URGENT;
    /* A store's recovery limits its own jobs, but its new logs come a whole topic at a time. */
    if (log->load)
        return log->owned && !log->load->options.stepwise && !repl__log_is_loaded(log)
                   ? REPL__JOB_BULK
                   : REPL__JOB_URGENT;
    /* flush.ms is a promise, and under a disk cap appends wait for deletions. */
    bool is_pressing = repl__log_option(log, REPL__FLUSH_MS) != INT64_MAX ||
                       repl__setting(log->engine, REPL__DISK_MAX_BYTES) >= 0;
    return is_pressing ? REPL__JOB_BULK : REPL__JOB_BACKGROUND;
}

void repl__log_submit(repl_log *log, repl_job *job, int (*run)(repl_job *),
                      void (*finish)(repl_job *, int))
{
    log->working = job;
    repl__job_submit_as(log->engine, job, class_of_next_job(log), log->dir.path, run, finish);
}

void repl__log_hasten(repl_log *log)
{
    if (log->working)
        repl__job_hasten(log->engine, log->working);
}

void repl__log_job_ended(repl_log *log)
{
    log->working = NULL;
    repl__log_pump(log);
}

static void end_wait_for_room(repl__timer *timer)
{
    repl__log_pump(REPL__OWNER(timer, repl_log, room_timer));
}

bool repl__log_waits_for_room(repl_log *log, int code)
{
    if (code != REPL_ENOSPC || !log->cuts_wait_for_room || log->phase != REPL__PHASE_OPEN)
        return false;
    if (!log->room_timer.fire)
        repl__say(log->engine, REPL_LEVEL_WARNING, "%s waits for room on the disk", log->dir.path);
    log->room_timer.fire = end_wait_for_room;
    repl__timer_start(log->engine, &log->room_timer, ROOM_RETRY_MS);
    return true;
}

void repl__log_start_barrier(repl_log *log, repl__barrier *barrier)
{
    barrier->log = log;
    log->room_timer.fire = NULL;
    log->barrier = barrier;
    repl__log_hasten(log);
    repl__log_pump(log);
}

void repl__log_free_barrier(repl__barrier *barrier, int code)
{
    (void)code;
    repl__free(&barrier->log->engine->env.mem, barrier);
}

static void end_barrier(repl_log *log, int code, const repl_error *cause)
{
    repl__barrier *barrier = log->barrier;
    repl_error error = REPL__ERROR_INIT;
    if (cause)
        repl__log_fail(log, cause);
    if (!code && barrier->reloads && repl__log_begin_reload(log, barrier->suspect_base, &error))
        code = repl__log_fail(log, &error);
    log->barrier = NULL;
    repl__log_forget_reads(log);
    barrier->finish(barrier, code);
    repl__log_pump(log);
    if (repl__log_is_ready(log))
        repl__log_publish(log, REPL__LOG_READY);
}

static void finish_barrier_job(repl_job *job, int code)
{
    repl_log *log = REPL__OWNER(job, repl__barrier, job)->log;
    repl__log_job_ended(log);
    if (code != REPL_EAGAIN &&
        !(log->barrier->waits_for_room && repl__log_waits_for_room(log, code)))
        end_barrier(log, code, code ? &job->error : NULL);
}

static void pump_barrier(repl_log *log)
{
    repl__barrier *barrier = log->barrier;
    if (!barrier->synced && !barrier->skips_sync) {
        barrier->synced = true;
        repl__log_want_sync(log, REPL__SYNC_DATA);
        repl__log_start_sync(log);
        return;
    }
    if (log->sync.failed && barrier->waits_for_room &&
        repl__log_waits_for_room(log, log->fault_code)) {
        barrier->synced = false;
        return;
    }
    repl_error error = REPL__ERROR_INIT;
    if (log->sync.failed && !barrier->skips_sync)
        repl__log_fault(log, &error);
    else if (!barrier->prepared && barrier->prepare &&
             barrier->prepare(barrier, &error) == REPL_EAGAIN)
        return;
    barrier->prepared = true;
    if (error.code || !barrier->run)
        end_barrier(log, error.code, error.code ? &error : NULL);
    else
        repl__log_submit(log, &barrier->job, barrier->run, finish_barrier_job);
}

int repl__log_close_result(const repl_log *log, repl_error *err)
{
    if (log->read_only)
        return 0;
    if (repl__log_is_offline(log) || log->sync.failed)
        return repl__log_fault(log, err);
    if (log->phase == REPL__PHASE_DISCARDING || !repl__log_is_loaded(log))
        return repl__fail(err, REPL_ECANCELED, "%s was closed unfinished", log->dir.path);
    return 0;
}

static void free_log(repl_log *log)
{
    const repl_allocator *mem = &log->engine->env.mem;
    stop_timers(log);
    repl__task_cancel(&log->pump);
    repl__task_cancel(&log->wake);
    repl__task_cancel(&log->farewell);
    while (repl__list_pop(&log->watchers))
        continue;
    repl__journal_leave(log, false);
    repl__budget_leave(log);
    repl__log_drop_load(log);
    repl__log_drop_retry(log);
    repl__read_only_release(log);
    repl__log_drop_segments(log);
    repl__record_io_release(log);
    repl__epochs_release(&log->epochs, mem);
    repl__producers_release(&log->producers);
    repl__indexer_release(&log->active.indexer);
    repl__buffer_release(&log->read.cursors);
    repl__buffer_release(&log->retention.doomed);
    repl__overrides_release(&log->overrides, mem);
    repl__log_unlock(log);
    repl__free(mem, log->fault);
    repl__free(mem, (char *)log->dir.path);
    repl__handle_free(log->engine, log);
}

static void end_close(repl_log *log)
{
    if (log->holds)
        return;
    repl__close_report *report = log->close_report;
    if (report) {
        report->code = repl__log_close_result(log, report->err);
        report->done = true;
    }
    repl__log_notify(log, REPL__LOG_CLOSED);
    free_log(log);
}

static void pump_closing(repl_log *log)
{
    if (log->phase == REPL__PHASE_LAST_SYNC || !repl__log_is_loaded(log)) {
        end_close(log);
        return;
    }
    log->phase = REPL__PHASE_LAST_SYNC;
    repl__log_want_sync(log, REPL__SYNC_CLOSE);
    repl__log_start_sync(log);
}

static void pump_stopped(repl_log *log)
{
    repl__clean_abort(log);
    if (log->barrier)
        end_barrier(log, REPL_ECANCELED, NULL);
    repl__log_drop_load(log);
    /* Unsynced files would keep their descriptors. */
    for (size_t i = 0; i < log->segments.count; i++) {
        repl__file_release(log->segments.items[i].file);
        log->segments.items[i].file = NULL;
    }
    if (repl__log_is_closing(log))
        end_close(log);
}

static void run_pump(repl__task *task)
{
    repl_log *log = REPL__OWNER(task, repl_log, pump);
    repl__log_assert(log);
    if (log->retention.wanted && repl__log_is_ready(log))
        repl__log_retain(log);
    if (log->working || (log->room_timer.armed && log->phase == REPL__PHASE_OPEN))
        return;
    if (repl__log_awaits_lock(log))
        return;
    /* The round reads the active segment. */
    log->journal.pump_waits = log->journal.in_round;
    if (log->journal.pump_waits)
        return;
    /* Deletions and syncs take turns, so that neither starves the other. */
    bool syncs_next = log->sync.wanted && log->retention.deleted_last && !log->barrier &&
                      !repl__log_is_closing(log);
    if (repl__log_is_offline(log) || log->phase == REPL__PHASE_DISCARDING)
        pump_stopped(log);
    else if (log->load)
        repl__log_pump_load(log);
    else if (log->retention.doomed.length && !syncs_next)
        repl__log_start_deletion(log);
    else if (log->barrier)
        pump_barrier(log);
    else if (repl__log_is_closing(log))
        pump_closing(log);
    else if (log->sync.wanted)
        repl__log_start_sync(log);
}

static void run_wake(repl__task *task)
{
    repl_log *log = REPL__OWNER(task, repl_log, wake);
    if (repl__log_is_ready(log))
        repl__log_notify(log, REPL__LOG_READY);
}

/* A host that frees the engine may never close the log. */
static void run_farewell(repl__task *task)
{
    repl_log *log = REPL__OWNER(task, repl_log, farewell);
    if (log->phase == REPL__PHASE_OPEN)
        repl__log_want_sync(log, REPL__SYNC_DATA);
}

int repl__log_new(repl_engine *engine, const char *path, const repl__log_options *options,
                  repl_log **out, repl_error *err)
{
    const repl_allocator *mem = &engine->env.mem;
    *out = NULL;
    repl_log *log = repl__handle_new(engine, sizeof *log);
    if (!log)
        return repl__fail_memory(err);
    *log = (repl_log){.engine = engine,
                      .dir = {&engine->env, repl__path_keep(&engine->env, path)},
                      .producers = repl__producers_on(mem, engine->hash_seed),
                      .active.indexer = repl__indexer_on(mem, 0, 0),
                      .sync.timer.fire = repl__log_sync_due,
                      .read.cursors = repl__buffer_on(mem),
                      .retention.timer.fire = repl__log_upkeep_due,
                      .compaction.timer.fire = repl__log_cleaner_due,
                      .retention.doomed = repl__buffer_on(mem),
                      .compaction.first_dirty_offset = options->first_dirty_offset,
                      .pump.run = run_pump,
                      .wake.run = run_wake,
                      .farewell.run = run_farewell,
                      .journal.journal = options->journal,
                      .saved_watermark = options->watermark,
                      .owned = options->owned};
    repl__list_init(&log->watchers);
    repl__list_append(&engine->farewells, &log->farewell.link);
    repl__budget_join(log, options->budget);
    int rc = log->dir.path ? repl__log_begin_load(log, options, err) : repl__fail_memory(err);
    if (rc)
        free_log(log);
    else
        *out = log;
    return rc;
}

void repl__log_close(repl_log *log, bool discard)
{
    bool was_closing = repl__log_is_closing(log);
    if (discard)
        repl__journal_leave(log, true);
    if (repl__log_is_offline(log))
        log->phase = REPL__PHASE_CLOSING_OFFLINE;
    else if (discard || log->read_only)
        log->phase = REPL__PHASE_DISCARDING;
    else if (!was_closing)
        log->phase = REPL__PHASE_CLOSING;
    repl__log_hasten(log);
    repl__log_pump(log);
    if (was_closing)
        return;
    stop_timers(log);
    repl__event_cancel(&log->ready_event);
    repl__event_cancel(&log->durable_event);
    repl__event_cancel(&log->offline_event);
    repl__clean_abort(log);
    repl__log_notify(log, REPL__LOG_CLOSING);
}

int repl_log_close(repl_log *log, repl_error *err)
{
    if (!log)
        return 0;
    if (log->owned || repl__log_is_closing(log))
        return repl__fail(err, REPL_EMISUSE, "%s is %s", log->dir.path,
                          log->owned ? "closed by its store" : "closed already");
    repl_engine *engine = log->engine;
    int rc = repl__enter(engine, err);
    if (rc)
        return rc;
    repl__close_report report = {.err = err};
    log->close_report = &report;
    repl__log_close(log, false);
    repl__settle(engine);
    if (!report.done)
        log->close_report = NULL;
    return repl__leave(engine, report.code);
}

int repl_log_set(repl_log *log, const char *name, const char *value, repl_error *err)
{
    if (!name)
        return repl__fail(err, REPL_EINVAL, "the setting's name is NULL");
    int rc = repl__log_enter(log, err);
    if (rc)
        return rc;
    rc = repl__overrides_set(&log->overrides, &log->engine->env.mem, name, value, err);
    if (!log->read_only)
        repl__log_arm_upkeep(log);
    return repl__log_leave(log, rc, err);
}

void repl__log_replace_settings(repl_log *log, repl__overrides *overrides)
{
    repl__overrides_release(&log->overrides, &log->engine->env.mem);
    log->overrides = *overrides;
    *overrides = (repl__overrides){0};
    repl__log_arm_upkeep(log);
}

int64_t repl__log_setting(const repl_log *log, repl__setting_id id)
{
    return id < REPL__TOPIC_SETTING_COUNT
               ? repl__log_option(log, id)
               : repl__node_setting(log->engine, log->overrides.node, id);
}

const char *repl__log_path(const repl_log *log)
{
    return log->dir.path;
}

const repl_uuid *repl__log_topic_id(const repl_log *log)
{
    return &log->topic_id;
}

void repl__log_set_topic_id(repl_log *log, const repl_uuid *id)
{
    log->topic_id = *id;
    log->sync.dirty |= REPL__DIRTY_TOPIC_ID;
    repl__log_want_sync(log, REPL__SYNC_DATA);
}

const struct repl__producers *repl__log_producers(const repl_log *log)
{
    return &log->producers;
}

int64_t repl__log_first_dirty_offset(const repl_log *log)
{
    return log->compaction.first_dirty_offset;
}

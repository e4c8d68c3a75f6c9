/* A store's life from open to close. The clean marker is removed before any log is touched, and is
 * written last, only if every log closed in order. */
#include "store/state.h"

void repl__store_notify(repl_store *store)
{
    if (store->watcher)
        repl__task_post(store->engine, store->watcher);
    else if (store->engine->host_jobs && !store->free_wanted)
        repl__event_raise(store->engine, &store->ready, REPL_EVENT_STORE_READY, store);
}

static void want_stop(repl_store *store)
{
    store->stop_wanted = true;
    repl__task_post(store->engine, &store->advance);
}

void repl__store_fail_open(repl_store *store, const repl_error *cause)
{
    if (!store->open_fault.code)
        repl__error_copy(&store->open_fault, cause);
    want_stop(store);
}

void repl__store_submit(repl_store *store, repl_job *job, int (*run)(repl_job *),
                        void (*finish)(repl_job *, int))
{
    store->running_jobs++;
    repl__job_submit(store->engine, job, run, finish);
}

void repl__store_job_ended(repl_store *store)
{
    store->running_jobs--;
    repl__task_post(store->engine, &store->advance);
}

static void free_store(repl_store *store)
{
    const repl_allocator *mem = repl__store_mem(store);
    repl__task_cancel(&store->advance);
    repl__event_cancel(&store->ready);
    for (size_t i = 0; i < store->entry_count; i++)
        repl__free(mem, store->entries[i]);
    repl__free(mem, store->entries);
    repl__journal_index_release(&store->old_journal.index, &store->engine->env);
    repl__free(mem, store->path);
    repl__handle_free(store->engine, store);
}

static bool was_left_alone(const repl_store *store)
{
    return !store->survey.lock.path || store->health.fault.code ||
           (repl__store_recovers_only(store) && store->survey.clean);
}

static void note_stop_fault(repl_store *store, const repl_error *cause)
{
    store->unfit = true;
    if (!store->stop_fault.code)
        repl__error_copy(&store->stop_fault, cause);
}

static int write_marker(repl_job *job)
{
    const repl__store_marking *marking = REPL__OWNER(job, repl__store_marking, job);
    const repl__dir dir = {.env = job->env, .path = marking->path};
    int rc = repl__dir_remove(&dir, REPL__WATERMARK_FILE, &job->error);
    return rc ? rc
              : repl__marker_file_write(job->env, marking->path, marking->broker_epoch,
                                        &job->error);
}

static void marker_written(repl_job *job, int code)
{
    repl_store *store = REPL__OWNER(job, repl_store, marking.job);
    if (code)
        note_stop_fault(store, &job->error);
    repl__store_job_ended(store);
}

static void begin_closing(repl_store *store)
{
    store->stage = REPL__STORE_CLOSING;
    if (!store->opened) {
        store->unfit = true;
        if (!store->open_fault.code)
            repl__error_set(&store->open_fault, REPL_ECANCELED, "%s was stopped before it opened",
                            store->path);
    }
    repl__timer_stop(store->engine, &store->health.timer);
    repl__store_recovery_release(store);
    (void)repl__store_retry_removals(store, NULL);
    for (size_t i = 0; i < store->entry_count; i++) {
        if (store->entries[i]->log)
            repl__log_close(store->entries[i]->log, false);
    }
}

static void begin_flushing(repl_store *store)
{
    store->stage = REPL__STORE_FLUSHING;
    repl_error cause = REPL__ERROR_INIT;
    if (repl__store_drop_removals(store, &cause))
        note_stop_fault(store, &cause);
    if (repl__journal_close_result(&store->journal, &cause))
        note_stop_fault(store, &cause);
    store->checkpoints.code = 0;
    store->checkpoints.wanted = was_left_alone(store) ? 0 : REPL__ALL_OFFSET_FILES;
    repl__store_checkpoints_advance(store);
}

static void begin_marking(repl_store *store)
{
    store->stage = REPL__STORE_MARKING;
    repl__store_watermarks_release(store);
    if (store->checkpoints.code)
        note_stop_fault(store, &store->checkpoints.job.error);
    if (!store->unfit && !was_left_alone(store))
        repl__store_submit(store, &store->marking.job, write_marker, marker_written);
}

static void end_stopping(repl_store *store)
{
    store->stage = REPL__STORE_STOPPED;
    repl__store_checkpoints_release(store);
    repl__store_drop_purges(store);
    repl__unlink(&store->claim.link);
    repl__dir_lock_release(&store->survey.lock, &store->engine->env, was_left_alone(store));
    if (store->free_wanted && store->stop_fault.code)
        repl__say(store->engine, REPL_LEVEL_ERROR, "%s", store->stop_fault.message);
    repl__store_notify(store);
}

static void advance_opening(repl_store *store)
{
    if (store->stage == REPL__STORE_SURVEYING) {
        repl_error cause = REPL__ERROR_INIT;
        store->stage = REPL__STORE_RECOVERING;
        if (!store->lent)
            repl__claim_add(store->engine, &store->claim, store->path, true);
        if (repl__store_recovery_start(store, &cause))
            repl__store_fail_open(store, &cause);
    }
    if (store->stage == REPL__STORE_RECOVERING && repl__store_recovery_advance(store)) {
        store->stage = REPL__STORE_SAVING;
        repl__store_recovery_report(store, REPL_PHASE_SAVING);
        repl__store_retire_journal(store);
        repl__store_watermarks_restore(store);
        store->checkpoints.wanted = was_left_alone(store) ? 0 : REPL__ALL_OFFSET_FILES;
        repl__store_checkpoints_advance(store);
    }
    /* A failed checkpoint does not fail the open: a full disk has to be opened to be emptied. */
    if (store->stage == REPL__STORE_SAVING && !store->checkpoints.writing &&
        !store->old_journal.working && !store->stop_wanted) {
        store->stage = REPL__STORE_OPEN;
        store->opened = true;
        repl__store_watermarks_write(store);
        repl__store_recovery_report(store, REPL_PHASE_DONE);
        repl__store_recovery_release(store);
        repl__store_notify(store);
    }
}

static void advance_stopping(repl_store *store)
{
    if (store->stage < REPL__STORE_CLOSING)
        begin_closing(store);
    if (store->stage == REPL__STORE_CLOSING && !store->open_logs && !store->running_jobs &&
        repl__journal_close(&store->journal))
        begin_flushing(store);
    if (store->stage == REPL__STORE_FLUSHING && !store->running_jobs)
        begin_marking(store);
    if (store->stage == REPL__STORE_MARKING && !store->running_jobs)
        end_stopping(store);
    if (store->stage == REPL__STORE_STOPPED && store->free_wanted)
        free_store(store);
}

static void advance(repl__task *task)
{
    repl_store *store = REPL__OWNER(task, repl_store, advance);
    if (store->surveying)
        return;
    if (store->stop_wanted)
        advance_stopping(store);
    else if (store->stage < REPL__STORE_OPEN)
        advance_opening(store);
    else
        repl__store_checkpoints_advance(store);
}

static int start(repl_engine *engine, const char *path, const repl_store_options *given,
                 repl_store **out, repl_error *err)
{
    repl_store_options options;
    int rc =
        repl__struct_in(&options, sizeof options, given, sizeof options, "repl_store_options", err);
    if (rc)
        return rc;
    if (options.flags & ~(uint32_t)(REPL_STORE_CREATE | REPL_STORE_RECOVER_ONLY))
        return repl__fail(err, REPL_EINVAL, "unknown flags in repl_store_options");
    repl_store *store = repl__handle_new(engine, sizeof *store);
    if (!store)
        return repl__fail_memory(err);
    store->engine = engine;
    store->path = repl__path_keep(&engine->env, path);
    if (!store->path) {
        free_store(store);
        return repl__fail_memory(err);
    }
    store->options = options;
    store->open_fault = store->stop_fault = REPL__ERROR_INIT;
    store->advance.run = advance;
    store->marking.path = store->producer_ids.path = store->path;
    store->marking.broker_epoch = -1;
    store->recovery.began_ms = repl__now_ms(engine);
    repl__list_init(&store->failed_removals);
    repl__list_init(&store->waiting_purges);
    repl__disk_budget_init(&store->budget);
    repl__journal_init(&store->journal, engine, store->path, &store->budget, &store->advance);
    repl__store_checkpoints_init(store);
    repl__store_watermarks_init(store);
    repl__store_survey_start(store);
    *out = store;
    return 0;
}

int repl_store_open(repl_engine *engine, const char *path, const repl_store_options *options,
                    repl_store **out, repl_error *err)
{
    if (out)
        *out = NULL;
    if (!engine || !path || !path[0] || !out)
        return repl__fail(err, REPL_EINVAL, "a store needs an engine, a path and a place to go");
    int rc = repl__enter(engine, err);
    if (rc)
        return rc;
    repl_store *store = NULL;
    rc = start(engine, path, options, &store, err);
    if (!rc) {
        repl__settle(engine);
        if (store->stage == REPL__STORE_STOPPED) {
            rc = repl__error_copy(err, &store->open_fault);
            free_store(store);
        } else {
            *out = store;
        }
    }
    return repl__leave(engine, rc);
}

int repl_store_status(const repl_store *store, repl_error *err)
{
    if (!store)
        return repl__fail(err, REPL_EINVAL, "the store is NULL");
    if (!store->opened && store->stage == REPL__STORE_STOPPED)
        return repl__error_copy(err, &store->open_fault);
    if (!store->opened)
        return repl__fail(err, REPL_EAGAIN, "%s is still being opened", store->path);
    if (store->stop_wanted)
        return repl__fail(err, REPL_EMISUSE, "%s has been stopped", store->path);
    return 0;
}

int repl__store_check_writable(const repl_store *store, repl_error *err)
{
    int rc = repl_store_status(store, err);
    if (!rc && repl__store_recovers_only(store))
        return repl__fail(err, REPL_EMISUSE, "%s was opened only to recover it", store->path);
    return rc;
}

int repl__store_check_owner(const repl_store *store, repl_error *err)
{
    if (!store->lent || !repl__called_by_host(store->engine))
        return 0;
    return repl__fail(err, REPL_EMISUSE, "%s is lent by a node, which alone may change or close it",
                      store->path);
}

static int stop(repl_store *store, repl_error *err)
{
    int rc = repl__store_check_owner(store, err);
    if (rc)
        return rc;
    if (!store->stop_wanted)
        want_stop(store);
    repl__settle(store->engine);
    if (store->stage != REPL__STORE_STOPPED)
        return repl__fail(err, REPL_EAGAIN, "%s is still being stopped", store->path);
    return store->stop_fault.code ? repl__error_copy(err, &store->stop_fault) : 0;
}

int repl_store_stop(repl_store *store, repl_error *err)
{
    if (!store)
        return repl__fail(err, REPL_EINVAL, "the store is NULL");
    int rc = repl__enter(store->engine, err);
    return rc ? rc : repl__leave(store->engine, stop(store, err));
}

int repl_store_close(repl_store *store, repl_error *err)
{
    if (!store)
        return 0;
    repl_engine *engine = store->engine;
    int rc = repl__enter(engine, err);
    if (rc)
        return rc;
    if ((rc = repl__store_check_owner(store, err)))
        return repl__leave(engine, rc);
    store->watcher = NULL;
    rc = stop(store, err);
    repl__event_cancel(&store->ready);
    store->free_wanted = true;
    if (store->stage == REPL__STORE_STOPPED)
        free_store(store);
    return repl__leave(engine, rc == REPL_EAGAIN ? 0 : rc);
}

void repl__store_watch(repl_store *store, repl__task *task)
{
    store->watcher = task;
}

void repl__store_use_settings(repl_store *store, const repl__node_settings *settings)
{
    store->settings = settings;
}

void repl__store_control_watermarks(repl_store *store)
{
    store->controls_watermarks = true;
}

void repl__store_lend(repl_store *store)
{
    store->lent = true;
}

const char *repl__store_path(const repl_store *store)
{
    return store->path;
}

int64_t repl__store_previous_broker_epoch(const repl_store *store)
{
    /* With a log offline, the marker's claim that no record is missing does not hold. */
    return store->opened && !store->recovery.progress.logs_offline ? store->survey.broker_epoch
                                                                   : -1;
}

void repl__store_set_broker_epoch(repl_store *store, int64_t broker_epoch)
{
    if (store->stage < REPL__STORE_MARKING)
        store->marking.broker_epoch = broker_epoch;
}

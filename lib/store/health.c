/* Tells a failed disk from one damaged partition, by trying the directory itself. Only a store
 * whose node has other directories to go on with does that. */
#include <errno.h>

#include "log/state.h"
#include "store/state.h"

#define PROBE_FILE "repl.probe"

/* An unmounted disk leaves a directory that takes writes, but has no meta.properties. */
static int run_probe(repl_job *job)
{
    const repl__store_health *health = REPL__OWNER(job, repl__store_health, job);
    repl_identity found;
    char path[REPL__PATH_BYTES];
    int rc = repl__identity_read(job->env, health->path, &found, &job->error);
    if (!rc && !repl__uuid_equal(&found.directory_id, &health->directory_id))
        return repl__fail(&job->error, REPL_ENOTFOUND,
                          "its " REPL__IDENTITY_FILE " is gone or is another's");
    if (rc || (rc = repl__path(path, health->path, &job->error, PROBE_FILE)) ||
        (rc = repl__fs_write_file(job->env, path, "", 0, &job->error)) ||
        (rc = repl__fs_remove(job->env, path, &job->error)))
        return rc;
    return repl__fs_sync_dir(job->env, health->path, &job->error);
}

bool repl__blames_disk(const repl_error *fault)
{
    return (fault->code == REPL_EIO && fault->os_errno != EMFILE && fault->os_errno != ENFILE) ||
           fault->code == REPL_ENOTFOUND || fault->code == REPL_ECORRUPT;
}

static void take_offline(repl_store *store, const repl_error *cause)
{
    repl_error *fault = &store->health.fault;
    *fault = *cause;
    fault->code = REPL_EIO;
    repl__error_prefix(fault, "the directory %s has failed", store->path);
    store->unfit = true;
    repl__store_notify(store);
    for (size_t i = 0; i < store->entry_count; i++)
        (void)repl__log_fail(store->entries[i]->log, fault);
}

static void finish_probe(repl_job *job, int code)
{
    repl_store *store = REPL__OWNER(job, repl_store, health.job);
    store->health.is_busy = false;
    if (!store->stop_wanted && code && repl__blames_disk(&job->error))
        take_offline(store, &job->error);
    else if (!store->stop_wanted && !store->health.timer.armed)
        repl__timer_start(store->engine, &store->health.timer,
                          repl__setting(store->engine, REPL__WATERMARK_CHECKPOINT_MS));
    repl__store_job_ended(store);
}

static void probe_due(repl__timer *timer)
{
    repl_store *store = REPL__OWNER(timer, repl_store, health.timer);
    if (store->health.is_busy || store->health.fault.code || store->stop_wanted)
        return;
    store->health.is_busy = true;
    repl__store_submit(store, &store->health.job, run_probe, finish_probe);
}

void repl__store_probe(repl_store *store)
{
    if (store->health.timer.fire && !store->stop_wanted)
        repl__timer_start(store->engine, &store->health.timer, 0);
}

void repl__store_watch_health(repl_store *store)
{
    store->health.path = store->path;
    store->health.directory_id = store->survey.identity.directory_id;
    store->health.timer.fire = probe_due;
    repl__store_probe(store);
}

int repl__store_failure(const repl_store *store, repl_error *err)
{
    return store->health.fault.code ? repl__error_copy(err, &store->health.fault) : 0;
}

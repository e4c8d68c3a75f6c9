/* The journal that a crash left: it is read before the logs load, and removed once each has taken
 * what it needs. Only then does the store begin a journal of its own. */
#include "store/state.h"

static int run_step(repl_job *job)
{
    repl__store_old_journal *old = REPL__OWNER(job, repl__store_old_journal, job);
    return repl__journal_index_step(&old->index, job->env, &job->error);
}

static void finish_step(repl_job *job, int code)
{
    repl_store *store = REPL__OWNER(job, repl_store, old_journal.job);
    const repl__journal_index *index = &store->old_journal.index;
    repl_error cause = REPL__ERROR_INIT;
    store->old_journal.working = false;
    repl__store_job_ended(store);
    if (code) {
        repl__store_fail_open(store, &job->error);
        return;
    }
    store->recovery.progress.journal_bytes_total = index->bytes_total;
    store->recovery.progress.journal_bytes_done = index->bytes_done;
    repl__store_recovery_report(store, REPL_PHASE_LISTING);
    if (index->complete && repl__journal_index_check(index, &cause))
        repl__say(store->engine, REPL_LEVEL_ERROR,
                  "%s; a partition whose last records may have been there stays offline",
                  cause.message);
}

bool repl__store_read_journal(repl_store *store)
{
    repl__store_old_journal *old = &store->old_journal;
    if (old->working)
        return false;
    if (!old->exists || !store->entry_count)
        old->index.complete = true;
    if (old->index.complete)
        return true;
    old->index.data_dir = store->path;
    old->working = true;
    repl__store_submit(store, &old->job, run_step, finish_step);
    return false;
}

static void keep(repl_store *store, const char *why)
{
    store->budget.used_bytes += store->old_journal.index.bytes_total;
    repl__say(
        store->engine, REPL_LEVEL_WARNING,
        "%s keeps its old journal, so until the next start each log syncs its own segments: %s",
        store->path, why);
}

static int run_removal(repl_job *job)
{
    const repl__store_old_journal *old = REPL__OWNER(job, repl__store_old_journal, job);
    return repl__journal_remove(job->env, old->index.data_dir, &job->error);
}

static void finish_removal(repl_job *job, int code)
{
    repl_store *store = REPL__OWNER(job, repl_store, old_journal.job);
    store->old_journal.working = false;
    repl__store_job_ended(store);
    if (code)
        keep(store, job->error.message);
    else
        repl__journal_start(&store->journal);
}

void repl__store_retire_journal(repl_store *store)
{
    repl__store_old_journal *old = &store->old_journal;
    if (!old->exists) {
        repl__journal_start(&store->journal);
        return;
    }
    for (size_t i = 0; i < store->entry_count; i++) {
        if (!repl__log_progress_of(store->entries[i]->log)->journal_is_replayed) {
            keep(store, "a partition that is offline may need it");
            return;
        }
    }
    repl__journal_index_release(&old->index, &store->engine->env);
    old->index.data_dir = store->path;
    old->working = true;
    repl__store_submit(store, &old->job, run_removal, finish_removal);
}

/* Removing a partition: close its log, rename its directory durably, and then delete that. A crash
 * leaves the partition whole, or a "-delete" directory that the next open deletes. That directory
 * records the decision, so it stays until the checkpoints no longer list the partition. */
#include "log/kept.h"
#include "store/state.h"

typedef struct repl__store_removal {
    repl_job job;
    repl__link link;
    repl_store *store;
    const char *dir;
    bool keep_files;
    char old_name[REPL__NAME_BYTES];
    char new_name[REPL__NAME_BYTES];
} removal;

static removal *removal_new(repl_store *store)
{
    removal *work = repl__calloc(repl__store_mem(store), 1, sizeof *work);
    if (work) {
        work->store = store;
        work->dir = store->path;
    }
    return work;
}

static int run_purge(repl_job *job)
{
    const removal *work = REPL__OWNER(job, removal, job);
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, work->dir, &job->error, "%s", work->new_name);
    bool moved = false;
    if (!rc)
        rc = repl__rescue_kept_files(&(repl__dir){job->env, work->dir}, work->new_name, &moved,
                                     &job->error);
    if (!rc && moved)
        repl__job_say(job, REPL_LEVEL_WARNING,
                      "the kept files of %s have moved to %s/repl.removed.*; delete them yourself",
                      work->new_name, work->dir);
    return rc ? rc : repl__fs_remove_tree(job->env, path, &job->error);
}

/* A deleted topic may bring thousands of these at once. */
static void submit(removal *work, repl__job_class job_class, int (*run)(repl_job *),
                   void (*finish)(repl_job *, int))
{
    work->store->running_jobs++;
    repl__job_submit_as(work->store->engine, &work->job, job_class, work->dir, run, finish);
}

static void finish_purge(repl_job *job, int code)
{
    removal *work = REPL__OWNER(job, removal, job);
    repl_store *store = work->store;
    if (code)
        repl__say(store->engine, REPL_LEVEL_WARNING, "%s/%s stays until the next start: %s",
                  store->path, work->new_name, job->error.message);
    repl__free(repl__store_mem(store), work);
    if (store->checkpoints.stale)
        repl__store_checkpoints_request(store, REPL__ALL_OFFSET_FILES);
    repl__store_job_ended(store);
}

void repl__store_purge(repl_store *store, const char *dir_name)
{
    size_t bytes = strlen(dir_name) + 1;
    removal *work = bytes <= REPL__NAME_BYTES ? removal_new(store) : NULL;
    if (!work)
        return;
    memcpy(work->new_name, dir_name, bytes);
    repl__list_append(&store->waiting_purges, &work->link);
}

void repl__store_resume_purges(repl_store *store)
{
    const repl__store_checkpoints *checkpoints = &store->checkpoints;
    /* On a full disk it is the purge that makes room for the checkpoints. */
    if ((checkpoints->stale || checkpoints->writing_stale) && checkpoints->code != REPL_ENOSPC)
        return;
    for (repl__link *link; (link = repl__list_pop(&store->waiting_purges));)
        submit(REPL__OWNER(link, removal, link), REPL__JOB_BACKGROUND, run_purge, finish_purge);
}

void repl__store_drop_purges(repl_store *store)
{
    for (repl__link *link; (link = repl__list_pop(&store->waiting_purges));)
        repl__free(repl__store_mem(store), REPL__OWNER(link, removal, link));
}

static int run_rename(repl_job *job)
{
    const removal *work = REPL__OWNER(job, removal, job);
    char old_path[REPL__PATH_BYTES];
    char new_path[REPL__PATH_BYTES];
    int rc = repl__path(old_path, work->dir, &job->error, "%s", work->old_name);
    if (!rc)
        rc = repl__path(new_path, work->dir, &job->error, "%s", work->new_name);
    if (!rc)
        rc = repl__fs_rename(job->env, old_path, new_path, &job->error);
    if (rc && rc != REPL_ENOTFOUND)
        return rc;
    return repl__fs_sync_dir(job->env, work->dir, &job->error);
}

static void finish_rename(repl_job *job, int code)
{
    removal *work = REPL__OWNER(job, removal, job);
    repl_store *store = work->store;
    if (code) {
        repl__say(store->engine, REPL_LEVEL_ERROR, "%s", job->error.message);
        repl__list_append(&store->failed_removals, &work->link);
    } else {
        store->pending_removals--;
        if (work->keep_files)
            repl__free(repl__store_mem(store), work);
        else
            repl__list_append(&store->waiting_purges, &work->link);
        repl__store_resume_purges(store);
    }
    repl__store_notify(store);
    repl__store_job_ended(store);
}

void repl__store_removal_resume(removal *work)
{
    repl_store *store = work->store;
    if (!store->health.fault.code) {
        submit(work, REPL__JOB_BULK, run_rename, finish_rename);
        return;
    }
    /* If the disk ever comes back, the folder is a stray there. */
    store->pending_removals--;
    repl__free(repl__store_mem(store), work);
}

bool repl__store_is_renaming(const repl_store *store)
{
    return store->pending_removals && repl__list_empty(&store->failed_removals);
}

static int first_failure(const repl_store *store, repl_error *err)
{
    if (repl__list_empty(&store->failed_removals))
        return 0;
    return repl__error_copy(err,
                            &REPL__OWNER(store->failed_removals.prev, removal, link)->job.error);
}

int repl__store_retry_removals(repl_store *store, repl_error *err)
{
    int rc = first_failure(store, err);
    for (repl__link *link; (link = repl__list_pop(&store->failed_removals));)
        repl__store_removal_resume(REPL__OWNER(link, removal, link));
    return rc;
}

int repl__store_drop_removals(repl_store *store, repl_error *err)
{
    int rc = first_failure(store, err);
    for (repl__link *link; (link = repl__list_pop(&store->failed_removals));)
        repl__free(repl__store_mem(store), REPL__OWNER(link, removal, link));
    return rc;
}

static int start_removal(repl_store *store, const char *topic, int32_t partition, uint32_t flags,
                         repl_error *err)
{
    repl_log *log;
    int rc = repl__store_check_owner(store, err);
    if (!rc)
        rc = repl__store_check_writable(store, err);
    if (!rc)
        rc = repl_store_get(store, topic, partition, &log, err);
    if (rc)
        return rc;
    removal *work = removal_new(store);
    if (!work)
        return repl__fail_memory(err);
    size_t index;
    repl__store_entry *entry = repl__store_find(store, repl__span_of(topic), partition, &index);
    work->keep_files = flags & REPL_REMOVE_KEEP_FILES;
    repl__partition_name name = {entry->topic, partition, REPL__PARTITION_LIVE};
    repl__partition_name_format(work->old_name, &name, NULL);
    repl_uuid unique;
    repl__random_uuid(store->engine, &unique);
    name.use = work->keep_files ? REPL__PARTITION_STRAY : REPL__PARTITION_DELETE;
    repl__partition_name_format(work->new_name, &name, &unique);

    store->entry_count--;
    store->served_count--;
    memmove(store->entries + index, store->entries + index + 1,
            (store->entry_count - index) * sizeof *store->entries);
    for (int file = 0; file < REPL__OFFSET_FILE_COUNT; file++) {
        if (entry->offsets[file] >= 0) {
            store->checkpoints.changed |= 1U << file;
            store->checkpoints.stale = true;
        }
    }
    repl__store_watermark_forget(entry);
    if (store->checkpoints.stale)
        repl__store_checkpoints_request(store, REPL__ALL_OFFSET_FILES);
    store->pending_removals++;
    entry->removal = work;
    repl__log_close(log, !work->keep_files);
    repl__settle(store->engine);
    return first_failure(store, err);
}

int repl_store_remove(repl_store *store, const char *topic, int32_t partition, uint32_t flags,
                      repl_error *err)
{
    if (!store || flags & ~(uint32_t)REPL_REMOVE_KEEP_FILES)
        return repl__fail(err, REPL_EINVAL, "the store is NULL, or a flag is unknown");
    int rc = repl__enter(store->engine, err);
    return rc ? rc : repl__leave(store->engine, start_removal(store, topic, partition, flags, err));
}

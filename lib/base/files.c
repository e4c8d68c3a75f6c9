/* An open file is in the unsynced list while it has unsynced writes and no sync job of the cache's,
 * in the idle list while it is synced and unpinned, and otherwise in neither. Unsynced files may
 * take half of the limit and lent ones a quarter, so a reader always finds a descriptor. */
#include "base/engine.h"

#define FALLBACK_LIMIT 128
#define LEAST_LIMIT 8
#define MOST_EVICTIONS 8
#define FIRST_OPEN_FLAGS (REPL_OPEN_CREATE | REPL_OPEN_TRUNCATE | REPL_OPEN_EXCLUSIVE)

typedef struct eviction {
    repl_job job;
    repl__file *file;
    repl__fd fd;
    char *path; /* The owner may rename the file meanwhile. */
    uint64_t writes;
} eviction;

void repl__file_cache_init(repl_engine *engine)
{
    repl__file_cache *cache = &engine->files;
    const repl_fs *fs = &engine->env.fs;
    repl__list_init(&cache->idle);
    repl__list_init(&cache->unsynced);
    repl__list_init(&cache->waiters);
    cache->system_limit = fs->open_limit ? fs->open_limit(fs->user) : 0;
}

static size_t limit_of(const repl_engine *engine)
{
    size_t limit = (size_t)repl__setting(engine, REPL__MAX_OPEN_FILES);
    if (!limit)
        limit = engine->files.system_limit ? engine->files.system_limit / 2 : FALLBACK_LIMIT;
    return REPL__MAX(limit, LEAST_LIMIT);
}

static void close_descriptor(repl__file *file)
{
    repl__unlink(&file->link);
    if (file->fd.env)
        file->engine->files.open_count--;
    repl__fd_close(&file->fd);
}

static void close_idle_down_to(repl__file_cache *cache, size_t count)
{
    while (cache->open_count > count && !repl__list_empty(&cache->idle))
        close_descriptor(REPL__OWNER(cache->idle.next, repl__file, link));
}

/* Puts a file that may have lost its last pin or its last unsynced write where it belongs. */
static void put_away(repl__file *file)
{
    if (file->pins || repl__file_unsynced(file))
        return;
    if (file->released) {
        const repl_allocator *mem = &file->engine->env.mem;
        close_descriptor(file);
        repl__free(mem, file->path);
        repl__free(mem, file);
    } else if (file->fd.env) {
        repl__list_append(&file->engine->files.idle, &file->link);
    }
}

/* A free place wakes one waiter: waking all for each would cost the square of their number. */
static bool wake_waiter(repl_engine *engine)
{
    repl__link *link = repl__list_pop(&engine->files.waiters);
    if (link)
        repl__task_post(engine, REPL__OWNER(link, repl__task, link));
    return link != NULL;
}

static void raise_synced(repl__file *file, uint64_t writes)
{
    if (writes <= file->synced_writes)
        return;
    file->synced_writes = writes;
    if (repl__file_unsynced(file))
        return;
    repl__unlink(&file->link);
    file->engine->files.unsynced_count--;
    wake_waiter(file->engine);
}

repl__file *repl__file_new(repl_engine *engine, const char *path, uint32_t flags)
{
    repl__file *file = repl__calloc(&engine->env.mem, 1, sizeof *file);
    if (!file)
        return NULL;
    file->engine = engine;
    file->flags = flags;
    if (repl__file_set_path(file, path)) {
        repl__free(&engine->env.mem, file);
        return NULL;
    }
    return file;
}

void repl__file_release(repl__file *file)
{
    if (!file)
        return;
    file->released = true;
    file->sync_failed = NULL;
    raise_synced(file, file->writes);
    put_away(file);
}

int repl__file_set_path(repl__file *file, const char *path)
{
    const repl_allocator *mem = &file->engine->env.mem;
    char *copy = repl__strdup(mem, path);
    if (!copy)
        return REPL_ENOMEM;
    repl__free(mem, file->path);
    file->path = copy;
    file->fd.path = copy;
    return 0;
}

int repl__file_pin(repl__file *file, repl_error *err)
{
    repl_engine *engine = file->engine;
    if (!file->fd.env) {
        close_idle_down_to(&engine->files, limit_of(engine) - 1);
        int rc = repl__fd_open(&file->fd, &engine->env, file->path, file->flags, err);
        if (rc)
            return rc;
        file->flags &= ~(uint32_t)FIRST_OPEN_FLAGS;
        engine->files.open_count++;
    }
    if (!repl__file_unsynced(file))
        repl__unlink(&file->link);
    file->pins++;
    return 0;
}

void repl__file_unpin(repl__file *file)
{
    file->pins--;
    put_away(file);
}

void repl__file_mark_synced(repl__file *file, uint64_t writes)
{
    raise_synced(file, writes);
    if (!file->released)
        put_away(file);
}

/* After a failed sync the kernel may have dropped the pages, so a second one would prove nothing.
 */
static void conclude_sync(repl__file *file, uint64_t writes, int code, const repl_error *cause)
{
    if (code && code != REPL_ECANCELED) {
        file->sync_has_failed = true;
        raise_synced(file, file->writes);
        if (file->sync_failed)
            file->sync_failed(file->owner, cause);
    } else if (!code) {
        raise_synced(file, writes);
    }
    if (repl__file_unsynced(file))
        repl__list_append(&file->engine->files.unsynced, &file->link);
    repl__file_unpin(file);
}

static int run_eviction(repl_job *job)
{
    return repl__fd_sync(&REPL__OWNER(job, eviction, job)->fd, &job->error);
}

static int start_eviction(repl__file *file, repl_error *err);

static bool may_evict(const repl_engine *engine)
{
    return !repl__list_empty(&engine->files.unsynced) &&
           engine->files.evicting_count < REPL__MIN(MOST_EVICTIONS, limit_of(engine) / 4);
}

static repl__file *oldest_unsynced(const repl__file_cache *cache)
{
    return REPL__OWNER(cache->unsynced.next, repl__file, link);
}

/* A waiter that was woken may never write, so the others cannot count on it to start the next
 * eviction. While any waits, an eviction is under way. */
static void serve_waiters(repl_engine *engine, bool was_canceled)
{
    repl__file_cache *cache = &engine->files;
    while (!was_canceled && !repl__list_empty(&cache->waiters) && may_evict(engine) &&
           !start_eviction(oldest_unsynced(cache), NULL))
        continue;
    while (!cache->evicting_count && wake_waiter(engine))
        continue;
}

static void finish_eviction(repl_job *job, int code)
{
    eviction *work = REPL__OWNER(job, eviction, job);
    repl_engine *engine = work->file->engine;
    engine->files.evicting_count--;
    work->file->evicting = false;
    conclude_sync(work->file, work->writes, code, &job->error);
    serve_waiters(engine, code == REPL_ECANCELED);
    repl__free(&engine->env.mem, work->path);
    repl__free(&engine->env.mem, work);
}

static int start_eviction(repl__file *file, repl_error *err)
{
    repl_engine *engine = file->engine;
    eviction *work = repl__calloc(&engine->env.mem, 1, sizeof *work);
    char *path = repl__strdup(&engine->env.mem, file->path);
    if (!work || !path) {
        repl__free(&engine->env.mem, work);
        repl__free(&engine->env.mem, path);
        return repl__fail_memory(err);
    }
    *work = (eviction){.file = file, .fd = file->fd, .path = path, .writes = file->writes};
    work->fd.path = path;
    repl__unlink(&file->link);
    file->pins++;
    file->evicting = true;
    engine->files.evicting_count++;
    repl__job_submit_as(engine, &work->job, REPL__JOB_BULK, path, run_eviction, finish_eviction);
    return 0;
}

static void sync_now(repl__file *file)
{
    repl_error cause = REPL__ERROR_INIT;
    file->pins++;
    conclude_sync(file, file->writes, repl__fd_sync(&file->fd, &cause), &cause);
}

static int make_room_to_write(repl_engine *engine, repl__task *waiter, repl_error *err)
{
    repl__file_cache *cache = &engine->files;
    size_t most = limit_of(engine) / 2;
    while (cache->unsynced_count >= most && may_evict(engine)) {
        repl__file *oldest = oldest_unsynced(cache);
        if (!engine->host_jobs)
            sync_now(oldest);
        else if (start_eviction(oldest, err))
            return REPL_ENOMEM;
    }
    if (cache->unsynced_count < most)
        return 0;
    if (waiter && !repl__linked(&waiter->link))
        repl__list_append(&cache->waiters, &waiter->link);
    return repl__fail(err, REPL_EAGAIN, "too many files have unsynced writes; syncs are under way");
}

int repl__file_pin_to_write(repl__file *file, repl__task *waiter, repl_error *err)
{
    repl__file_cache *cache = &file->engine->files;
    if (file->sync_has_failed)
        return repl__fail_at(err, REPL_EIO, file->path, -1, -1, "an earlier sync of it failed");
    bool was_unsynced = repl__file_unsynced(file);
    int rc = was_unsynced ? 0 : make_room_to_write(file->engine, waiter, err);
    if (!rc)
        rc = repl__file_pin(file, err);
    if (rc)
        return rc;
    file->writes++;
    cache->unsynced_count += !was_unsynced;
    if (!file->evicting)
        repl__list_append(&cache->unsynced, &file->link);
    return 0;
}

int repl__file_lend(repl__file *file, repl_error *err)
{
    repl__file_cache *cache = &file->engine->files;
    if (!file->loans && cache->lent_count >= limit_of(file->engine) / 4)
        return repl__fail(err, REPL_ELIMIT, "too many files are held open for transfers");
    int rc = repl__file_pin(file, err);
    if (!rc && file->loans++ == 0)
        cache->lent_count++;
    return rc;
}

void repl__file_return(repl__file *file)
{
    if (--file->loans == 0)
        file->engine->files.lent_count--;
    repl__file_unpin(file);
}

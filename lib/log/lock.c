#include "log/lock.h"

#include <errno.h>

#include "base/memory.h"
#include "base/posix.h"
#include "log/data_dir.h"

static int try_lock(const repl__fd *fd, repl_error *err)
{
    int error = fd->env->fs.lock_file(fd->env->fs.user, fd->handle);
    if (error == EAGAIN)
        return REPL_ELOCKED;
    return error ? repl__fail_os(err, error, "lock", fd->path) : 0;
}

static int refuse_broker(const char *dir, repl_error *err)
{
    return repl__fail(err, REPL_ELOCKED,
                      "%s is locked by a running broker or another program; stop that first", dir);
}

static int refuse_writer(const char *dir, repl_error *err)
{
    return repl__fail(err, REPL_ELOCKED,
                      "%s is locked: it is open for writing, in this program or another", dir);
}

/* Takes a shared lock where the hooks have one. Leaves fd closed if the file is out of reach, since
 * the caller's lock file may be missing or another user's. */
static int share_lock(repl__fd *fd, const repl__env *env, const char *path, bool create,
                      repl_error *err)
{
    repl_error cause = REPL__ERROR_INIT;
    int rc = repl__fd_open(fd, env, path, 0, &cause);
    if (rc == REPL_ENOTFOUND && create)
        rc = repl__fd_open(fd, env, path, REPL_OPEN_CREATE, &cause);
    if (!rc)
        rc = try_lock(fd, &cause);
    if (rc && cause.os_errno == EBADF) {
        repl__fd_close(fd);
        rc = repl__fd_open(fd, env, path, REPL_OPEN_WRITE, &cause);
        if (!rc)
            rc = try_lock(fd, &cause);
    }
    fd->path = NULL;
    if (!rc)
        return 0;
    repl__fd_close(fd);
    if (rc == REPL_ELOCKED)
        return rc;
    int error = cause.os_errno;
    bool is_out_of_reach = error == ENOENT || error == ENOTDIR || error == EISDIR ||
                           error == EACCES || error == EPERM || error == EROFS;
    return is_out_of_reach ? 0 : repl__error_copy(err, &cause);
}

static bool is_linked_partition(const repl__env *env, const char *dir, const repl__dir_entry *entry)
{
    char real_parent[REPL__PATH_BYTES];
    repl__partition_name name;
    return repl__posix_paths(&env->fs) &&
           repl__entry_role_of(entry, &name) == REPL__ENTRY_PARTITION &&
           !repl__path(real_parent, dir, NULL, "%s/..", entry->name) &&
           !repl__path_same(env, dir, real_parent);
}

static int exclude_lone_log(repl__dir_lock *lock, const repl__env *env, const char *dir,
                            const repl__dir_entry *entry, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl__fd fd = {0};
    bool holds = is_linked_partition(env, dir, entry);
    if (holds &&
        repl__grow(&env->mem, &lock->links, &lock->link_capacity, lock->link_count + 1, sizeof fd))
        return repl__fail_memory(err);
    int rc = repl__path(path, dir, err, "%s/" REPL__LOG_LOCK_FILE, entry->name);
    if (!rc)
        rc = share_lock(&fd, env, path, holds, err);
    if (holds)
        lock->links[lock->link_count++] = fd;
    else
        repl__fd_close(&fd);
    if (rc != REPL_ELOCKED)
        return rc;
    repl__path_parent(path, path);
    return refuse_writer(path, err);
}

static int exclude_lone_logs(repl__dir_lock *lock, const repl__env *env, const char *dir,
                             repl_error *err)
{
    repl__listing listing;
    int rc = repl__fs_list(env, dir, &listing, err);
    for (size_t i = 0; !rc && i < listing.count; i++) {
        if (listing.entries[i].kind == REPL_FILE_DIRECTORY)
            rc = exclude_lone_log(lock, env, dir, &listing.entries[i], err);
    }
    repl__listing_release(env, &listing);
    return rc;
}

static int open_and_lock(repl__dir_lock *lock, const repl__env *env, const char *dir,
                         repl_error *err)
{
    repl_file_info info = {.size = sizeof info};
    bool was_missing = repl__fs_stat(env, lock->path, &info, NULL) == REPL_ENOTFOUND;
    int rc = repl__fd_open(&lock->fd, env, lock->path, REPL_OPEN_WRITE | REPL_OPEN_CREATE, err);
    if (rc)
        return rc;
    rc = try_lock(&lock->fd, err);
    /* An owner that is just leaving removes the file, and a lock on that one excludes nobody. */
    if (!rc)
        rc = repl__fs_stat(env, lock->path, &info, err);
    if (rc == REPL_ELOCKED || rc == REPL_ENOTFOUND)
        return refuse_broker(dir, err);
    lock->created = was_missing;
    return rc ? rc : exclude_lone_logs(lock, env, dir, err);
}

int repl__dir_lock_take(repl__dir_lock *lock, const repl__env *env, const char *dir,
                        repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, dir, err, REPL__DATA_DIR_LOCK_FILE);
    if (rc)
        return rc;
    *lock = (repl__dir_lock){.path = repl__strdup(&env->mem, path)};
    rc = lock->path ? open_and_lock(lock, env, dir, err) : repl__fail_memory(err);
    if (rc)
        repl__dir_lock_release(lock, env, false);
    return rc;
}

void repl__dir_lock_release(repl__dir_lock *lock, const repl__env *env, bool leave_no_trace)
{
    if (lock->created && leave_no_trace)
        (void)repl__fs_remove(env, lock->path, NULL);
    repl__fd_close(&lock->fd);
    for (size_t i = 0; i < lock->link_count; i++)
        repl__fd_close(&lock->links[i]);
    repl__free(&env->mem, lock->links);
    repl__free(&env->mem, lock->path);
    *lock = (repl__dir_lock){0};
}

/* A host's own hook may know no shared lock. Holding on would then keep other lone logs out of the
 * parent, so its lock is only tried. */
static int lock_parent(repl__fd *fd, const repl__env *env, const char *parent, bool create,
                       repl_error *err)
{
    char path[REPL__PATH_BYTES];
    bool holds = repl__posix_locks(&env->fs);
    repl__fd_close(fd);
    int rc = repl__path(path, parent, err, REPL__DATA_DIR_LOCK_FILE);
    if (!rc)
        rc = share_lock(fd, env, path, create && holds, err);
    if (!holds)
        repl__fd_close(fd);
    return rc == REPL_ELOCKED ? refuse_broker(parent, err) : rc;
}

static int lock_parents(repl__log_lock *lock, const repl__env *env, const char *dir, bool create,
                        repl_error *err)
{
    char parent[REPL__PATH_BYTES];
    char real_parent[REPL__PATH_BYTES];
    repl__path_parent(parent, dir);
    int rc = lock_parent(&lock->parents[0], env, parent, create, err);
    if (rc || !repl__posix_paths(&env->fs) || (rc = repl__path(real_parent, dir, err, "..")) ||
        repl__path_same(env, parent, real_parent))
        return rc;
    return lock_parent(&lock->parents[1], env, real_parent, create, err);
}

static int lock_own(repl__log_lock *lock, const repl__env *env, const char *dir, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, dir, err, REPL__LOG_LOCK_FILE);
    if (!rc)
        rc = repl__fd_open(&lock->own, env, path, REPL_OPEN_WRITE | REPL_OPEN_CREATE, err);
    if (!rc)
        rc = try_lock(&lock->own, err);
    lock->own.path = NULL;
    return rc == REPL_ELOCKED ? refuse_writer(dir, err) : rc;
}

/* The parent is tried first, so that nothing is made inside a running broker's directory, and again
 * last, for a store that started in between and found no repl.lock held. Kafka loads only what is
 * named as a partition, so no other log leaves a .lock in its parent. */
int repl__log_lock_take(repl__log_lock *lock, const repl__env *env, const char *dir, uint32_t flags,
                        repl_error *err)
{
    repl__partition_name name;
    bool is_partition = repl__partition_name_parse(repl__path_name(dir), &name);
    bool has_parent = flags & REPL__LOCK_HAS_PARENT;
    int rc = has_parent ? 0 : lock_parents(lock, env, dir, false, err);
    if (!rc && flags & REPL__LOCK_CREATE)
        rc = repl__fs_make_dirs(env, dir, err);
    if (!rc)
        rc = lock_own(lock, env, dir, err);
    if (!rc && !has_parent)
        rc = lock_parents(lock, env, dir, is_partition, err);
    if (rc)
        repl__log_lock_release(lock);
    return rc;
}

void repl__log_lock_release(repl__log_lock *lock)
{
    for (size_t i = 0; i < REPL__COUNT(lock->parents); i++)
        repl__fd_close(&lock->parents[i]);
    repl__fd_close(&lock->own);
}

void repl__claim_add(repl_engine *engine, repl__claim *claim, const char *path, bool is_store)
{
    claim->path = path;
    claim->is_store = is_store;
    repl__list_append(&engine->claims, &claim->link);
}

static bool is_claimed(const repl__link *claims, const repl__env *env, const char *path,
                       bool by_store)
{
    REPL__LIST_EACH (link, claims) {
        const repl__claim *claim = REPL__OWNER(link, repl__claim, link);
        if (claim->is_store == by_store && repl__path_same(env, claim->path, path))
            return true;
    }
    return false;
}

bool repl__claims_shelter(const repl__link *claims, const repl__env *env, const char *dir)
{
    char parent[REPL__PATH_BYTES];
    repl__partition_name name;
    const repl__dir_entry entry = {(char *)repl__path_name(dir), REPL_FILE_DIRECTORY};
    repl__path_parent(parent, dir);
    bool is_dots = strcmp(entry.name, ".") == 0 || strcmp(entry.name, "..") == 0;
    return !is_dots && repl__entry_role_of(&entry, &name) != REPL__ENTRY_PARTITION &&
           is_claimed(claims, env, parent, true);
}

int repl__claims_lock(const repl__link *claims, const repl__env *env, const char *dir,
                      repl__log_lock *lock, repl_error *err)
{
    if (is_claimed(claims, env, dir, false))
        return 0;
    uint32_t flags = repl__claims_shelter(claims, env, dir) ? REPL__LOCK_HAS_PARENT : 0;
    return repl__log_lock_take(lock, env, dir, flags, err);
}

int repl__claims_copy(repl__link *copy, const repl_engine *engine)
{
    repl__list_init(copy);
    REPL__LIST_EACH (link, &engine->claims) {
        const repl__claim *claim = REPL__OWNER(link, repl__claim, link);
        size_t path_bytes = strlen(claim->path) + 1;
        repl__claim *item = repl__calloc(&engine->env.mem, 1, sizeof *item + path_bytes);
        if (!item)
            return REPL_ENOMEM;
        item->path = memcpy(item + 1, claim->path, path_bytes);
        item->is_store = claim->is_store;
        repl__list_append(copy, &item->link);
    }
    return 0;
}

void repl__claims_release(repl__link *copy, const repl_allocator *mem)
{
    for (repl__link *link; (link = repl__list_pop(copy));)
        repl__free(mem, REPL__OWNER(link, repl__claim, link));
}

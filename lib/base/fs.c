#include "base/fs.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/posix.h"
#include "base/text.h"

#define TREE_DEPTH_MOST 16

static int checked(int os_errno, const char *action, const char *path, repl_error *err)
{
    return os_errno ? repl__fail_os(err, os_errno, action, path) : 0;
}

int repl__path(char *path, const char *dir, repl_error *err, const char *name_format, ...)
{
    size_t length = strlen(dir);
    int name_length = -1;
    if (length + 1 < REPL__PATH_BYTES) {
        memmove(path, dir, length + 1);
        if (length && path[length - 1] != '/')
            path[length++] = '/';
        va_list args;
        va_start(args, name_format);
        name_length = vsnprintf(path + length, REPL__PATH_BYTES - length, name_format, args);
        va_end(args);
    }
    if (name_length < 0 || length + (size_t)name_length >= REPL__PATH_BYTES)
        return repl__fail_at(err, REPL_ELIMIT, dir, -1, -1, "a path in it would exceed %d bytes",
                             REPL__PATH_BYTES - 1);
    return 0;
}

static size_t without_slashes(const char *path, size_t length)
{
    while (length > 1 && path[length - 1] == '/')
        length--;
    return length;
}

char *repl__path_copy(const repl_allocator *mem, const char *path)
{
    return repl__strndup(mem, path, without_slashes(path, strlen(path)));
}

char *repl__path_keep(const repl__env *env, const char *path)
{
    char absolute[REPL__PATH_BYTES];
    const char *rest = path;
    while (rest[0] == '.' && (rest[1] == '/' || !rest[1]))
        rest += 1 + strspn(rest + 1, "/");
    bool resolved = path[0] && path[0] != '/' && repl__posix_paths(&env->fs) &&
                    repl__posix_working_dir(absolute, sizeof absolute) &&
                    !repl__path(absolute, absolute, NULL, "%s", rest);
    return repl__path_copy(&env->mem, resolved ? absolute : path);
}

bool repl__path_same(const repl__env *env, const char *path, const char *other_path)
{
    return strcmp(path, other_path) == 0 ||
           (repl__posix_paths(&env->fs) && repl__posix_same_file(path, other_path));
}

const char *repl__path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

void repl__path_parent(char *parent, const char *path)
{
    size_t length = without_slashes(path, REPL__MIN(strlen(path), REPL__PATH_BYTES - 1));
    while (length && path[length - 1] != '/')
        length--;
    length = without_slashes(path, length);
    memmove(parent, path, length);
    if (!length)
        parent[length++] = '.';
    parent[length] = '\0';
}

int repl__fd_open(repl__fd *fd, const repl__env *env, const char *path, uint32_t flags,
                  repl_error *err)
{
    int64_t handle = -1;
    int error = env->fs.open_file(env->fs.user, path, flags, &handle);
    *fd = error ? (repl__fd){0} : (repl__fd){env, path, handle};
    return checked(error, flags & REPL_OPEN_CREATE ? "create" : "open", path, err);
}

void repl__fd_close(repl__fd *fd)
{
    /* Whatever must last has been synced, so a failure to close has nothing to add. */
    if (fd->env)
        (void)fd->env->fs.close_file(fd->env->fs.user, fd->handle);
    *fd = (repl__fd){0};
}

static int fail_transfer(const repl__fd *fd, int os_errno, const char *action, uint64_t position,
                         repl_error *err)
{
    int code = repl__fail_os(err, os_errno, action, fd->path);
    if (repl__error_is_wanted(err))
        err->position = (int64_t)position;
    return code;
}

int repl__fd_read_some(const repl__fd *fd, uint64_t position, void *data, size_t length,
                       size_t *done, repl_error *err)
{
    const repl_fs *fs = &fd->env->fs;
    for (*done = 0; *done < length;) {
        size_t count = 0;
        int error = fs->read_at(fs->user, fd->handle, position + *done, (uint8_t *)data + *done,
                                length - *done, &count);
        if (error)
            return fail_transfer(fd, error, "read", position + *done, err);
        if (!count)
            break;
        *done += count;
    }
    return 0;
}

int repl__fd_read(const repl__fd *fd, uint64_t position, void *data, size_t length, repl_error *err)
{
    size_t done = 0;
    int rc = repl__fd_read_some(fd, position, data, length, &done, err);
    if (!rc && done < length)
        return repl__fail_at(err, REPL_ECORRUPT, fd->path, (int64_t)(position + done), -1,
                             "the file ends %zu bytes too soon", length - done);
    return rc;
}

int repl__fd_write(const repl__fd *fd, uint64_t position, const void *data, size_t length,
                   repl_error *err)
{
    const repl_fs *fs = &fd->env->fs;
    for (size_t done = 0; done < length;) {
        size_t count = 0;
        int error = fs->write_at(fs->user, fd->handle, position + done,
                                 (const uint8_t *)data + done, length - done, &count);
        if (error || !count)
            return fail_transfer(fd, error ? error : ENOSPC, "write", position + done, err);
        done += count;
    }
    return 0;
}

int repl__fd_length(const repl__fd *fd, uint64_t *length, repl_error *err)
{
    const repl_fs *fs = &fd->env->fs;
    return checked(fs->file_length(fs->user, fd->handle, length), "measure", fd->path, err);
}

int repl__fd_truncate(const repl__fd *fd, uint64_t length, repl_error *err)
{
    const repl_fs *fs = &fd->env->fs;
    return checked(fs->truncate_file(fs->user, fd->handle, length), "truncate", fd->path, err);
}

int repl__fd_sync(const repl__fd *fd, repl_error *err)
{
    const repl_fs *fs = &fd->env->fs;
    return checked(fs->sync_file(fs->user, fd->handle), "sync", fd->path, err);
}

int repl__fs_stat(const repl__env *env, const char *path, repl_file_info *info, repl_error *err)
{
    *info = (repl_file_info){.size = sizeof *info};
    return checked(env->fs.stat_path(env->fs.user, path, info), "access", path, err);
}

int repl__fs_rename(const repl__env *env, const char *old_path, const char *new_path,
                    repl_error *err)
{
    return checked(env->fs.rename_path(env->fs.user, old_path, new_path), "rename", old_path, err);
}

int repl__fs_set_modified(const repl__env *env, const char *path, int64_t modified_ms,
                          repl_error *err)
{
    return checked(env->fs.set_modified(env->fs.user, path, modified_ms), "set the time of", path,
                   err);
}

int repl__fs_remove(const repl__env *env, const char *path, repl_error *err)
{
    int error = env->fs.remove_path(env->fs.user, path);
    return checked(error == ENOENT ? 0 : error, "remove", path, err);
}

/* path is a buffer of REPL__PATH_BYTES, which is extended and restored. Removing first and listing
 * only what refuses means that a symbolic link is never followed. */
static int remove_tree(const repl__env *env, char *path, int depth, repl_error *err)
{
    int error = env->fs.remove_path(env->fs.user, path);
    if ((error != ENOTEMPTY && error != EEXIST) || depth == TREE_DEPTH_MOST)
        return checked(error == ENOENT ? 0 : error, "remove", path, err);

    repl__listing listing;
    size_t length = strlen(path);
    int rc = repl__fs_list(env, path, &listing, err);
    for (size_t i = 0; !rc && i < listing.count; i++) {
        rc = repl__path(path, path, err, "%s", listing.entries[i].name);
        if (!rc)
            rc = remove_tree(env, path, depth + 1, err);
        path[length] = '\0';
    }
    repl__listing_release(env, &listing);
    return rc ? rc : repl__fs_remove(env, path, err);
}

int repl__fs_remove_tree(const repl__env *env, const char *path, repl_error *err)
{
    char walked[REPL__PATH_BYTES];
    int rc = repl__path(walked, "", err, "%s", path);
    return rc ? rc : remove_tree(env, walked, 0, err);
}

static int refuse_entry(void *context, const char *name, uint32_t kind)
{
    (void)context;
    (void)name;
    (void)kind;
    return ENOTEMPTY;
}

/* Whoever made an empty directory may have failed or died before syncing its name. Only a failing
 * disk is an error: one that someone else made may lie where we cannot read or sync. */
static int sync_name_if_empty(const repl__env *env, const char *path, repl_error *err)
{
    char parent[REPL__PATH_BYTES];
    repl__path_parent(parent, path);
    int error = env->fs.list_dir(env->fs.user, path, refuse_entry, NULL);
    if (!error)
        error = env->fs.sync_dir(env->fs.user, parent);
    bool disk_fails = error == EIO || error == ENOSPC;
    return disk_fails ? repl__fail_os(err, error, "sync the name of", path) : 0;
}

int repl__fs_make_dir(const repl__env *env, const char *path, repl_error *err)
{
    char parent[REPL__PATH_BYTES];
    repl__path_parent(parent, path);
    int error = env->fs.make_dir(env->fs.user, path);
    if (error == EEXIST) {
        repl_file_info info;
        int rc = repl__fs_stat(env, path, &info, err);
        if (rc || info.kind == REPL_FILE_DIRECTORY)
            return rc ? rc : sync_name_if_empty(env, path, err);
        error = ENOTDIR;
    }
    if (error)
        return repl__fail_os(err, error, "create the directory", path);
    return repl__fs_sync_dir(env, parent, err);
}

static int make_dir(const repl__env *env, const char *path, repl_error *err)
{
    char parent[REPL__PATH_BYTES];
    repl__path_parent(parent, path);
    int rc = sync_name_if_empty(env, parent, err);
    return rc ? rc : repl__fs_make_dir(env, path, err);
}

int repl__fs_make_dirs(const repl__env *env, const char *path, repl_error *err)
{
    int rc = make_dir(env, path, err);
    if (rc != REPL_ENOTFOUND || !path[0])
        return rc;
    char prefix[REPL__PATH_BYTES];
    rc = repl__path(prefix, "", err, "%s", path);
    for (char *slash = rc ? NULL : strchr(prefix + 1, '/'); slash && !rc;
         slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        rc = make_dir(env, prefix, err);
        *slash = '/';
    }
    return rc ? rc : make_dir(env, path, err);
}

int repl__fs_make_unsynced_dir(const repl__env *env, const char *path, repl_error *err)
{
    return checked(env->fs.make_dir(env->fs.user, path), "create the directory", path, err);
}

int repl__fs_sync_dir(const repl__env *env, const char *path, repl_error *err)
{
    return checked(env->fs.sync_dir(env->fs.user, path), "sync the directory", path, err);
}

int repl__fs_sync_path(const repl__env *env, const char *path, repl_error *err)
{
    repl__fd fd;
    int rc = repl__fd_open(&fd, env, path, 0, err);
    if (!rc)
        rc = repl__fd_sync(&fd, err);
    repl__fd_close(&fd);
    return rc;
}

static int read_whole(const repl__fd *fd, size_t most_bytes, repl__buffer *content, repl_error *err)
{
    uint64_t length = 0;
    int rc = repl__fd_length(fd, &length, err);
    if (rc)
        return rc;
    if (length > most_bytes)
        return repl__fail_at(err, REPL_ELIMIT, fd->path, -1, -1,
                             "it has %llu bytes, and the limit for such a file is %zu",
                             (unsigned long long)length, most_bytes);
    if (!repl__buffer_reserve(content, (size_t)length))
        return repl__fail_memory(err);
    return repl__fd_read_some(fd, 0, content->data, (size_t)length, &content->length, err);
}

int repl__fs_read_file(const repl__env *env, const char *path, size_t most_bytes,
                       repl__buffer *content, repl_error *err)
{
    repl__buffer_clear(content);
    repl__fd fd;
    int rc = repl__fd_open(&fd, env, path, 0, err);
    if (!rc)
        rc = read_whole(&fd, most_bytes, content, err);
    repl__fd_close(&fd);
    return rc;
}

int repl__fs_read_text(const repl__env *env, const char *path, size_t most_bytes,
                       repl__buffer *content, repl_error *err)
{
    int rc = repl__fs_read_file(env, path, most_bytes, content, err);
    if (rc)
        return rc;
    rc = repl__text_normalize(content, err);
    if (rc)
        repl__error_locate(err, path, -1, -1);
    return rc;
}

int repl__fs_write_file(const repl__env *env, const char *path, const void *data, size_t length,
                        repl_error *err)
{
    repl__fd fd;
    int rc =
        repl__fd_open(&fd, env, path, REPL_OPEN_WRITE | REPL_OPEN_CREATE | REPL_OPEN_TRUNCATE, err);
    if (!rc)
        rc = repl__fd_write(&fd, 0, data, length, err);
    if (!rc)
        rc = repl__fd_sync(&fd, err);
    repl__fd_close(&fd);
    return rc;
}

int repl__fs_replace_file(const repl__env *env, const char *path, const void *data, size_t length,
                          repl_error *err)
{
    char other[REPL__PATH_BYTES];
    int rc = repl__path(other, "", err, "%s.tmp", path);
    if (rc)
        return rc;
    rc = repl__fs_write_file(env, other, data, length, err);
    if (!rc)
        rc = repl__fs_rename(env, other, path, err);
    if (rc) {
        (void)repl__fs_remove(env, other, NULL);
        return rc;
    }
    repl__path_parent(other, path);
    return repl__fs_sync_dir(env, other, err);
}

typedef struct lister {
    const repl_allocator *mem;
    repl__listing *listing;
} lister;

static int add_entry(void *context, const char *name, uint32_t kind)
{
    const lister *state = context;
    repl__listing *listing = state->listing;
    if (repl__grow(state->mem, &listing->entries, &listing->capacity,
                   REPL__MAX(listing->count + 1, 8), sizeof *listing->entries))
        return ENOMEM;
    char *copy = repl__strdup(state->mem, name);
    if (!copy)
        return ENOMEM;
    listing->entries[listing->count++] = (repl__dir_entry){copy, kind};
    return 0;
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const repl__dir_entry *)a)->name, ((const repl__dir_entry *)b)->name);
}

int repl__fs_list(const repl__env *env, const char *path, repl__listing *listing, repl_error *err)
{
    *listing = (repl__listing){0};
    lister state = {&env->mem, listing};
    int error = env->fs.list_dir(env->fs.user, path, add_entry, &state);
    if (error)
        repl__listing_release(env, listing);
    repl__sort(listing->entries, listing->count, sizeof *listing->entries, compare_entries);
    return checked(error, "list", path, err);
}

void repl__listing_release(const repl__env *env, repl__listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        repl__free(&env->mem, listing->entries[i].name);
    repl__free(&env->mem, listing->entries);
    *listing = (repl__listing){0};
}

#include "log/sealed_file.h"

#include "base/crc.h"

#define VERSION 1
#define MOST_FILE_BYTES ((size_t)INT32_MAX)

void repl__seal(uint8_t *data, size_t length)
{
    repl__store_i16(data, VERSION);
    repl__store_u32(data + 2, repl__crc32c(0, data + REPL__SEAL_BYTES, length - REPL__SEAL_BYTES));
}

bool repl__unseal(const uint8_t *data, size_t length, repl__cursor *body)
{
    if (length < REPL__SEAL_BYTES || repl__load_i16(data) != VERSION)
        return false;
    *body = repl__cursor_over(data + REPL__SEAL_BYTES, length - REPL__SEAL_BYTES);
    return repl__load_u32(data + 2) == repl__crc32c(0, body->at, repl__cursor_left(body));
}

void repl__seal_begin(repl__buffer *out)
{
    repl__buffer_clear(out);
    repl__buffer_extend(out, REPL__SEAL_BYTES);
}

void repl__seal_end(repl__buffer *out)
{
    if (!out->failed)
        repl__seal(out->data, out->length);
}

int repl__dir_read_sealed(const repl__dir *dir, const char *name, repl__buffer *content,
                          repl__cursor *body, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, dir->path, err, "%s", name);
    if (!rc)
        rc = repl__fs_read_file(dir->env, path, MOST_FILE_BYTES, content, err);
    if (!rc && !repl__unseal(content->data, content->length, body))
        return repl__fail_at(err, REPL_ECORRUPT, path, -1, -1, "its version or CRC is wrong");
    return rc;
}

int repl__dir_put(const repl__dir *dir, const char *name, const repl__buffer *content,
                  repl_error *err)
{
    if (content->failed)
        return repl__fail_memory(err);
    char path[REPL__PATH_BYTES];
    char temporary[REPL__PATH_BYTES];
    int rc = repl__path(path, dir->path, err, "%s", name);
    if (!rc)
        rc = repl__path(temporary, dir->path, err, "%s.tmp", name);
    if (rc)
        return rc;
    rc = repl__fs_write_file(dir->env, temporary, content->data, content->length, err);
    if (!rc)
        rc = repl__fs_rename(dir->env, temporary, path, err);
    if (rc)
        (void)repl__fs_remove(dir->env, temporary, NULL);
    return rc;
}

int repl__dir_remove(const repl__dir *dir, const char *name, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, dir->path, err, "%s", name);
    return rc ? rc : repl__fs_remove(dir->env, path, err);
}

int repl__dir_sync(const repl__dir *dir, repl_error *err)
{
    return repl__fs_sync_dir(dir->env, dir->path, err);
}

int repl__dir_sync_parent(const repl__dir *dir, repl_error *err)
{
    char parent[REPL__PATH_BYTES];
    repl__path_parent(parent, dir->path);
    return repl__fs_sync_dir(dir->env, parent, err);
}

void repl__dir_note_failed_sync(const repl__dir *dir)
{
    char path[REPL__PATH_BYTES];
    repl__fd fd;
    if (!repl__path(path, dir->path, NULL, REPL__SYNC_FAILED_FILE) &&
        !repl__fd_open(&fd, dir->env, path, REPL_OPEN_WRITE | REPL_OPEN_CREATE, NULL))
        repl__fd_close(&fd);
}

int repl__dir_sync_log(const repl__dir *dir, const repl__fd *fd, repl_error *err)
{
    int rc = repl__fd_sync(fd, err);
    if (rc)
        repl__dir_note_failed_sync(dir);
    return rc;
}

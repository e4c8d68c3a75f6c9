#include "log/reserve_file.h"

#define STEP_BYTES (16 << 10)

static int open_file(const repl__dir *dir, uint32_t flags, char *path, repl__fd *fd,
                     uint64_t *length, repl_error *err)
{
    int rc = repl__path(path, dir->path, err, REPL__RESERVE_FILE);
    if (!rc)
        rc = repl__fd_open(fd, dir->env, path, REPL_OPEN_WRITE | flags, err);
    return rc ? rc : repl__fd_length(fd, length, err);
}

/* Zeros would take no room on a file system that compresses. */
int repl__reserve_file_grow(const repl__dir *dir, uint64_t bytes, uint64_t seed, repl_error *err)
{
    uint64_t *noise = repl__alloc(&dir->env->mem, STEP_BYTES);
    if (!noise)
        return repl__fail_memory(err);
    char path[REPL__PATH_BYTES];
    repl__fd fd = {0};
    uint64_t length = 0;
    int rc = open_file(dir, REPL_OPEN_CREATE, path, &fd, &length, err);
    for (; !rc && length < bytes; length += STEP_BYTES) {
        for (size_t i = 0; i < STEP_BYTES / sizeof *noise; i++)
            noise[i] = seed = seed * 6364136223846793005U + 1;
        rc = repl__fd_write(&fd, length, noise, STEP_BYTES, err);
    }
    repl__fd_close(&fd);
    repl__free(&dir->env->mem, noise);
    return rc;
}

bool repl__reserve_file_shrink(const repl__dir *dir, uint64_t bytes)
{
    char path[REPL__PATH_BYTES];
    repl__fd fd = {0};
    uint64_t length = 0;
    bool freed = !open_file(dir, 0, path, &fd, &length, NULL) && length &&
                 !repl__fd_truncate(&fd, length - REPL__MIN(length, bytes), NULL);
    repl__fd_close(&fd);
    return freed;
}

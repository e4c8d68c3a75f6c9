#include "log/segment_copy.h"

#include "log/kept.h"
#include "log/sealed_file.h"

#define STEP_BYTES (16 << 20)
#define WINDOW_BYTES (256 << 10)

static int copy_some(const repl__dir *dir, repl__segment_copy *copy, const repl__fd *source,
                     const repl__fd *target, repl_error *err)
{
    uint8_t *window = repl__alloc(&dir->env->mem, WINDOW_BYTES);
    if (!window)
        return repl__fail_memory(err);
    uint64_t stop = REPL__MIN(copy->to - copy->from, (uint64_t)copy->copied_bytes + STEP_BYTES);
    int rc = 0;
    while (copy->copied_bytes < stop && !rc) {
        size_t length = (size_t)REPL__MIN(stop - copy->copied_bytes, WINDOW_BYTES);
        rc = repl__fd_read(source, copy->from + copy->copied_bytes, window, length, err);
        if (!rc)
            rc = repl__fd_write(target, copy->copied_bytes, window, length, err);
        copy->copied_bytes += (uint32_t)length;
    }
    repl__free(&dir->env->mem, window);
    return rc ? rc : repl__fd_sync(target, err);
}

/* The next load removes a BASE.log.tmp that a crash has left. */
int repl__segment_copy_step(const repl__dir *dir, repl__segment_copy *copy, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    char temporary[REPL__PATH_BYTES];
    int rc = repl__segment_path(path, dir->path, copy->base_offset, REPL__PART_LOG,
                                REPL__STAGE_LIVE, err);
    if (rc || (rc = repl__path(temporary, dir->path, err, "%s.tmp", repl__path_name(path))))
        return rc;
    repl__fd source = {0};
    repl__fd target = {0};
    uint32_t flags = copy->copied_bytes ? 0 : REPL_OPEN_CREATE | REPL_OPEN_TRUNCATE;
    rc = repl__fd_open(&source, dir->env, path, 0, err);
    if (!rc)
        rc = repl__fd_open(&target, dir->env, temporary, REPL_OPEN_WRITE | flags, err);
    if (!rc)
        rc = copy_some(dir, copy, &source, &target, err);
    repl__fd_close(&source);
    repl__fd_close(&target);
    if (!rc && copy->copied_bytes < copy->to - copy->from)
        return REPL_EAGAIN;
    copy->copied_bytes = 0;
    if (!rc && copy->kept_offset >= 0)
        rc = repl__keep_file(dir, temporary, copy->kept_offset, err);
    else if (!rc && !(rc = repl__fs_rename(dir->env, temporary, path, err)))
        rc = repl__dir_sync(dir, err);
    if (rc)
        (void)repl__fs_remove(dir->env, temporary, NULL);
    return rc;
}

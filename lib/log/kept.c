#include "log/kept.h"

#include <inttypes.h>

#include "log/state.h"

void repl__log_guard_cuts(repl_log *log, bool copies, int64_t first_uncommitted)
{
    log->keep_below = copies ? first_uncommitted : 0;
    log->cuts_wait_for_room = copies;
}

bool repl__log_would_keep(const repl_log *log, int64_t offset)
{
    const repl__log_offsets *offsets = &log->offsets;
    return log->controls_watermark && offset < offsets->end &&
           offsets->local_start < offsets->end &&
           offset < REPL__MAX(offsets->watermark, log->keep_below);
}

int repl__keep_file(const repl__dir *dir, const char *path, int64_t first_offset, repl_error *err)
{
    char kept[REPL__PATH_BYTES];
    int rc = 0;
    for (unsigned number = 1; !rc; number++) {
        repl_file_info info = {.size = sizeof info};
        rc = repl__path(kept, dir->path, err, REPL__CUT_PREFIX "%020" PRId64 ".%u", first_offset,
                        number);
        if (!rc)
            rc = repl__fs_stat(dir->env, kept, &info, err);
    }
    if (rc == REPL_ENOTFOUND)
        rc = repl__fs_rename(dir->env, path, kept, err);
    return rc ? rc : repl__dir_sync(dir, err);
}

int repl__keep_segment(const repl__dir *dir, int64_t base_offset, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl_file_info info = {.size = sizeof info};
    int rc =
        repl__segment_path(path, dir->path, base_offset, REPL__PART_LOG, REPL__STAGE_LIVE, err);
    if (!rc)
        rc = repl__fs_stat(dir->env, path, &info, err);
    if (rc || !info.length_bytes)
        return rc == REPL_ENOTFOUND ? 0 : rc;
    return repl__keep_file(dir, path, base_offset, err);
}

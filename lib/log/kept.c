#include "log/kept.h"

#include <inttypes.h>

#include "log/recovery/evidence.h"
#include "log/segment_copy.h"
#include "log/state.h"

/* So much of the end of a directory's name, which is unique, fits into a kept file's. */
#define MOST_DIR_NAME_BYTES 180

typedef struct keeping {
    repl__barrier barrier;
    repl__dir dir;
    size_t count, done;
    repl__segment_copy copies[];
} keeping;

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

static int copy_next(repl_job *job)
{
    keeping *work = REPL__OWNER(job, keeping, barrier.job);
    if (work->done == work->count)
        return 0;
    int rc = repl__segment_copy_step(&work->dir, &work->copies[work->done], &job->error);
    work->done += !rc;
    return rc ? rc : REPL_EAGAIN;
}

int repl__log_keep_before(repl_log *log, int64_t offset, repl_error *err)
{
    int rc = repl__log_usable(log, err);
    if (rc)
        return rc;
    size_t most = repl__segments_at(&log->segments, offset - 1) + 1;
    keeping *work = repl__alloc(&log->engine->env.mem, sizeof *work + most * sizeof *work->copies);
    if (!work)
        return repl__fail_memory(err);
    *work = (keeping){
        .barrier = {.run = copy_next, .finish = repl__log_free_barrier, .waits_for_room = true},
        .dir = log->dir};
    for (size_t i = repl__segments_at(&log->segments, log->offsets.local_start); i < most; i++) {
        const repl__segment *segment = &log->segments.items[i];
        if (segment->size)
            work->copies[work->count++] = (repl__segment_copy){.base_offset = segment->base_offset,
                                                               .to = segment->size,
                                                               .kept_offset = segment->base_offset};
    }
    repl__log_start_barrier(log, &work->barrier);
    return 0;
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

static int rescue_file(const repl__dir *data_dir, const char *dir_name, const char *name,
                       bool *moved, repl_error *err)
{
    char from[REPL__PATH_BYTES];
    char to[REPL__PATH_BYTES];
    size_t length = strlen(dir_name);
    repl_file_info info = {.size = sizeof info};
    int rc = repl__path(from, data_dir->path, err, "%s/%s", dir_name, name);
    if (!rc)
        rc = repl__fs_stat(data_dir->env, from, &info, err);
    if (rc || info.kind == REPL_FILE_DIRECTORY || !info.length_bytes)
        return rc;
    rc = repl__path(to, data_dir->path, err, REPL__KEPT_PREFIX "%s.%s",
                    dir_name + length - REPL__MIN(length, MOST_DIR_NAME_BYTES),
                    name + strlen(REPL__KEPT_PREFIX));
    *moved = true;
    return rc ? rc : repl__fs_rename(data_dir->env, from, to, err);
}

int repl__rescue_kept_files(const repl__dir *data_dir, const char *dir_name, bool *moved,
                            repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl__listing listing = {0};
    *moved = false;
    int rc = repl__path(path, data_dir->path, err, "%s", dir_name);
    if (!rc)
        rc = repl__fs_list(data_dir->env, path, &listing, err);
    for (size_t i = 0; i < listing.count && !rc; i++) {
        const char *name = listing.entries[i].name;
        if (repl__starts_with(name, REPL__KEPT_PREFIX))
            rc = rescue_file(data_dir, dir_name, name, moved, err);
    }
    repl__listing_release(data_dir->env, &listing);
    if (!rc && *moved)
        rc = repl__dir_sync(data_dir, err);
    return rc == REPL_ENOTFOUND && !*moved ? 0 : rc;
}

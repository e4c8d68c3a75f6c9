/* With host jobs, a job fetches cold bytes into the page cache first, so that one lagging reader
 * does not stall the owner thread. The job makes the same file calls as the read will, and throws
 * the results away: an error is met again by that read. */
#include "log/state.h"

#define LEAST_BYTES (1 << 20)
#define MOST_BYTES (8 << 20)
#define WINDOW_BYTES (128 << 10)

typedef struct read_ahead {
    repl_job job;
    repl_log *log;
    repl__dir dir;
    repl__segment segment; /* A copy, whose file is lent. */
    repl__fd fd;
    repl__inspection inspection;
    int64_t offset;
    uint64_t length;
    uint8_t window[WINDOW_BYTES];
} read_ahead;

static int run_read_ahead(repl_job *job)
{
    read_ahead *work = REPL__OWNER(job, read_ahead, job);
    repl_error *err = &job->error;
    const repl__view view = {work->dir, &work->segment, &work->fd, NULL};
    repl__anchor place = {0};
    int rc = 0;
    if (!work->segment.checked)
        rc = repl__segment_inspect(&work->dir, &work->segment, &work->fd, &work->inspection, err);
    if (!rc)
        rc = repl__view_seek(&view, work->offset, &place, err);
    size_t done = 1;
    for (uint64_t at = 0; at < work->length && done && !rc; at += done)
        rc = repl__fd_read_some(&work->fd, place.position + at, work->window, sizeof work->window,
                                &done, err);
    return rc;
}

static void finish_read_ahead(repl_job *job, int code)
{
    (void)code;
    read_ahead *work = REPL__OWNER(job, read_ahead, job);
    repl_log *log = work->log;
    log->read.warmed_offsets[log->read.warmed_count++ % REPL__WARMED_OFFSETS] = work->offset;
    log->read.ahead = false;
    repl__file_return(work->segment.file);
    repl__free(&log->engine->env.mem, work);
    repl__task_post(log->engine, &log->wake);
    repl__log_release(log);
}

/* Such a read goes ahead whatever the cache says, so that none waits for ever. */
static bool was_warmed(const repl_log *log, int64_t offset)
{
    for (size_t i = 0; i < REPL__MIN(log->read.warmed_count, REPL__WARMED_OFFSETS); i++) {
        if (log->read.warmed_offsets[i] == offset)
            return true;
    }
    return false;
}

static bool is_cold(const repl_fs *fs, const repl__segment *segment, uint64_t position,
                    uint64_t length)
{
    int64_t file = segment->file->fd.handle;
    return !fs->is_cached(fs->user, file, position) ||
           !fs->is_cached(fs->user, file, position + length - 1) ||
           (!segment->checked && !fs->is_cached(fs->user, file, segment->size - 1));
}

static bool start(repl_log *log, size_t index, int64_t offset, uint64_t length)
{
    read_ahead *work = repl__alloc(&log->engine->env.mem, sizeof *work);
    if (!work)
        return false;
    work->log = log;
    work->dir = log->dir;
    work->segment = log->segments.items[index];
    work->fd = work->segment.file->fd;
    work->inspection = repl__log_inspection(log, index);
    work->offset = offset;
    work->length = REPL__MIN(REPL__MAX(2 * length, LEAST_BYTES), MOST_BYTES);
    log->read.ahead = true;
    repl__log_hold(log);
    repl__job_submit(log->engine, &work->job, run_read_ahead, finish_read_ahead);
    return true;
}

int repl__log_read_ahead(repl_log *log, size_t index, const repl__log_query *query,
                         uint32_t position, repl_error *err)
{
    const repl_fs *fs = &log->engine->env.fs;
    repl__segment *segment = &log->segments.items[index];
    if (!log->engine->host_jobs || !fs->is_cached || position >= segment->size)
        return 0;
    uint64_t bytes_left = segment->size - position;
    bool is_fresh = segment == repl__log_active(log) &&
                    bytes_left <= REPL__MIN(log->sync.unrecorded_bytes, LEAST_BYTES);
    /* Any trouble here just leaves the read to block. */
    if (is_fresh || was_warmed(log, query->offset) || repl__log_file(log, segment, 0, NULL) ||
        repl__file_lend(segment->file, NULL))
        return 0;
    uint64_t length = REPL__MIN(REPL__MAX(query->most_bytes, 1U), bytes_left);
    bool waits = is_cold(fs, segment, position, length);
    if (!waits || log->read.ahead || !start(log, index, query->offset, length))
        repl__file_return(segment->file);
    if (waits && log->read.ahead)
        return repl__fail(err, REPL_EAGAIN, "%s is being read ahead", segment->file->path);
    return 0;
}

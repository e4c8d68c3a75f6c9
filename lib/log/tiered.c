#include "log/tiered.h"

#include <inttypes.h>

#include "log/state.h"

int repl__tier_marks_read(const repl__dir *dir, repl__tier_marks *marks, repl_error *err)
{
    repl__buffer content = repl__buffer_on(&dir->env->mem);
    repl__cursor body = repl__cursor_over(NULL, 0);
    int rc = repl__dir_read_sealed(dir, REPL__TIERED_FILE, &content, &body, err);
    marks->decided_start = repl__take_i64(&body);
    marks->announced_start = repl__take_i64(&body);
    marks->tier_seen = repl__take_i8(&body) != 0;
    if (rc || body.failed)
        *marks = (repl__tier_marks){0};
    repl__buffer_release(&content);
    return rc == REPL_ECORRUPT ? 0 : rc;
}

int repl__tier_marks_put(const repl__dir *dir, const repl__tier_marks *marks, repl_error *err)
{
    repl__buffer content = repl__buffer_on(&dir->env->mem);
    repl__seal_begin(&content);
    repl__put_i64(&content, marks->decided_start);
    repl__put_i64(&content, marks->announced_start);
    repl__put_i8(&content, marks->tier_seen ? 1 : 0);
    repl__seal_end(&content);
    int rc = repl__dir_put(dir, REPL__TIERED_FILE, &content, err);
    repl__buffer_release(&content);
    return rc;
}

void repl__log_set_tiered(repl_log *log, bool tiered)
{
    if (log->retention.tiered == tiered && repl__log_is_loaded(log))
        return;
    log->retention.tiered = tiered;
    log->retention.tiered_is_durable = false;
    log->retention.deletion_limit = 0;
    log->sync.dirty |= REPL__DIRTY_TIERED;
    repl__log_want_background_sync(log, REPL__SYNC_DATA);
    if (!tiered)
        repl__log_raise_start(log, log->offsets.local_start);
}

bool repl__log_is_tiered(const repl_log *log)
{
    return log->retention.tiered;
}

const repl__tier_marks *repl__log_tier_marks(const repl_log *log)
{
    return &log->retention.marks;
}

static void marks_changed(repl_log *log)
{
    if (!log->retention.tiered || log->phase != REPL__PHASE_OPEN)
        return;
    log->sync.dirty |= REPL__DIRTY_TIERED;
    repl__log_sync_later(log);
}

void repl__log_note_tier_seen(repl_log *log)
{
    if (log->retention.marks.tier_seen || log->phase != REPL__PHASE_OPEN)
        return;
    log->retention.marks.tier_seen = true;
    marks_changed(log);
    repl__log_want_background_sync(log, REPL__SYNC_DATA);
}

void repl__log_announce_start(repl_log *log)
{
    log->retention.marks.announced_start = log->offsets.start;
    marks_changed(log);
}

void repl__log_decide_start(repl_log *log, int64_t offset)
{
    repl__tier_marks *marks = &log->retention.marks;
    repl__log_raise_start(log, offset);
    offset = REPL__MIN(offset, log->offsets.start);
    if (offset == log->offsets.start)
        log->retention.start_is_inferred = false;
    if (offset <= marks->decided_start)
        return;
    marks->decided_start = offset;
    marks->announced_start = REPL__MAX(marks->announced_start, offset);
    marks_changed(log);
}

void repl__log_cap_tier_marks(repl_log *log)
{
    repl__tier_marks *marks = &log->retention.marks;
    if (marks->announced_start <= log->offsets.start)
        return;
    marks->announced_start = log->offsets.start;
    marks->decided_start = REPL__MIN(marks->decided_start, log->offsets.start);
    marks_changed(log);
}

/* A crash may bring the higher start back, and the tier then lowers it again. */
void repl__log_lower_start(repl_log *log, int64_t offset, repl__epochs *epochs)
{
    repl__epochs_release(&log->epochs, &log->engine->env.mem);
    log->epochs = *epochs;
    log->epochs.changed = true;
    *epochs = (repl__epochs){0};
    log->offsets.start = offset;
    log->retention.start_is_inferred = false;
    repl__log_want_sync(log, REPL__SYNC_DATA);
    repl__log_publish(log, REPL__LOG_START);
}

void repl__log_set_remote(repl_log *log, repl__log_remote *remote)
{
    log->read.remote = remote;
}

void repl__log_wake(repl_log *log)
{
    repl__task_post(log->engine, &log->wake);
}

bool repl__log_is_remote(const repl_log *log, int64_t offset)
{
    return offset >= log->offsets.start && offset < log->offsets.local_start;
}

int repl__log_need_remote(const repl_log *log, repl_error *err)
{
    if (log->read.remote)
        return 0;
    return repl__fail_at(err, REPL_ENOTFOUND, log->dir.path, -1, -1,
                         "offsets %" PRId64 " to %" PRId64
                         " are in a tier, and no tier is attached to this log",
                         log->offsets.start, log->offsets.local_start - 1);
}

int repl__log_read_remote(repl_log *log, const repl__log_query *query, repl__log_abort_fn visit,
                          void *context, repl__remote_batches *batches, repl_error *err)
{
    int64_t bound = 0;
    int rc = repl__log_bound(log, query->isolation, &bound, err);
    if (rc || (rc = repl__log_need_remote(log, err)))
        return rc;
    rc = log->read.remote->read(log->read.remote, query->offset, bound, query->most_bytes, visit,
                                context, batches, err);
    if (!rc && !batches->length && batches->next_offset < log->offsets.local_start)
        return repl__fail(err, REPL_EEND, "there is nothing more to read yet");
    return rc;
}

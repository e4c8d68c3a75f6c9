/* Cutting a log's end. The resume record is lowered durably first, so that whatever a crash leaves
 * above it is scanned; the load that follows syncs the cut, and rebuilds indexes, epochs and
 * producers. Records that are to be kept reach their kept files before they leave the log. */
#include <inttypes.h>

#include "log/cleaner/cleaner.h"
#include "log/kept.h"
#include "log/segment_copy.h"
#include "log/segment_list.h"
#include "log/state.h"

/* A step that fails may be begun again. */
typedef enum truncation_step {
    KEEP_TAIL,
    LOWER_RECORD,
    REMOVE_LATER_SEGMENTS,
    CUT_SEGMENT,
    DONE
} truncation_step;

typedef struct truncation {
    repl__barrier barrier;
    repl__dir dir;
    repl__anchor cut;
    repl__resume resume;
    /* Bytes that may still be on their way to a peer must not change, so those that stay move to a
     * new file. */
    bool replaces_file;
    bool keeps;
    truncation_step step;
    repl__segment_copy head, tail; /* The two parts of the segment that is cut. */
    uint32_t promised_bytes;
    size_t later_count;
    int64_t later_bases[];
} truncation;

/* The old record's state is kept if it lies below the cut, which saves most of the scan. */
static int lower_record(truncation *work, repl_error *err)
{
    repl__resume *resume = &work->resume;
    repl__buffer old = repl__buffer_on(&work->dir.env->mem);
    repl__buffer content = old;
    repl__cursor snapshot = repl__cursor_over(NULL, 0);
    int rc = 0;
    if (resume->has_state) {
        repl__resume stored;
        rc = repl__dir_read_sealed(&work->dir, REPL__RESUME_FILE, &old, &snapshot, err);
        resume->has_state =
            !rc && repl__resume_take(&snapshot, &stored) && stored.sequence + 1 == resume->sequence;
    }
    repl__seal_begin(&content);
    repl__resume_put(resume, &content);
    if (resume->has_state)
        repl__put(&content, snapshot.at, repl__cursor_left(&snapshot));
    repl__seal_end(&content);
    if (!rc && work->later_count)
        rc = repl__dir_remove(&work->dir, REPL__SEGMENT_LIST_FILE, err);
    if (!rc)
        rc = repl__dir_put(&work->dir, REPL__RESUME_FILE, &content, err);
    repl__buffer_release(&old);
    repl__buffer_release(&content);
    return rc ? rc : repl__dir_sync(&work->dir, err);
}

static int remove_later_segments(const truncation *work, repl_error *err)
{
    int rc = 0;
    for (size_t i = work->later_count; i-- > 0 && !rc;)
        rc = work->keeps ? repl__keep_segment(&work->dir, work->later_bases[i], err)
                         : repl__part_remove(&work->dir, work->later_bases[i], REPL__PART_LOG,
                                             REPL__STAGE_LIVE, err);
    return rc || !work->later_count ? rc : repl__dir_sync(&work->dir, err);
}

static int keep_tail(truncation *work, repl_error *err)
{
    return work->tail.from < work->tail.to ? repl__segment_copy_step(&work->dir, &work->tail, err)
                                           : 0;
}

static int cut_segment(truncation *work, repl_error *err)
{
    if (work->replaces_file)
        return repl__segment_copy_step(&work->dir, &work->head, err);
    char path[REPL__PATH_BYTES];
    repl__fd fd = {0};
    int rc = repl__part_open(&work->dir, work->cut.base_offset, REPL__PART_LOG, REPL_OPEN_WRITE,
                             &fd, path, err);
    if (!rc)
        rc = repl__fd_truncate(&fd, work->cut.position, err);
    repl__fd_close(&fd);
    return rc;
}

static int run_truncation(repl_job *job)
{
    truncation *work = REPL__OWNER(job, truncation, barrier.job);
    for (; work->step != DONE; work->step++) {
        int rc = 0;
        if (work->step == KEEP_TAIL)
            rc = keep_tail(work, &job->error);
        else if (work->step == LOWER_RECORD)
            rc = lower_record(work, &job->error);
        else if (work->step == REMOVE_LATER_SEGMENTS)
            rc = remove_later_segments(work, &job->error);
        else
            rc = cut_segment(work, &job->error);
        if (rc)
            return rc;
    }
    return 0;
}

repl__resume repl__log_lowered_record(const repl_log *log, const repl__anchor *cut)
{
    int64_t old_start = log->barrier->old_start;
    repl__resume resume = log->sync.resume;
    resume.sequence++;
    resume.flags = REPL__RESUME_OPEN | (log->active.irregular ? REPL__RESUME_IRREGULAR : 0);
    resume.flags |= log->retention.tiered ? REPL__RESUME_TIERED : 0;
    resume.topic_id = log->topic_id;
    resume.start_offset = log->offsets.start;
    resume.retracted_end = REPL__MAX(resume.retracted_end, log->barrier->old_end);
    if (log->offsets.start < old_start)
        resume.retracted_start = REPL__MAX(resume.retracted_start, old_start);
    resume.synced = *cut;
    resume.has_state = resume.has_state && resume.resumed.base_offset == cut->base_offset &&
                       resume.resumed.position <= cut->position;
    return resume;
}

static int prepare_truncation(repl__barrier *barrier, repl_error *err)
{
    (void)err;
    truncation *work = REPL__OWNER(barrier, truncation, barrier);
    repl_log *log = barrier->log;
    if (work->replaces_file && !repl__budget_begin_cut(log, work->cut.position))
        return REPL_EAGAIN;
    work->promised_bytes = work->replaces_file ? work->cut.position : 0;
    work->resume = repl__log_lowered_record(log, &work->cut);
    work->resume.flags |= REPL__RESUME_CUTTING;
    for (size_t i = repl__segments_at(&log->segments, work->cut.base_offset);
         work->replaces_file && i < log->segments.count; i++)
        log->segments.items[i].shared_bytes = 0;
    return 0;
}

static void finish_truncation(repl__barrier *barrier, int code)
{
    repl__budget_end_cut(barrier->log, REPL__OWNER(barrier, truncation, barrier)->promised_bytes);
    repl__log_free_barrier(barrier, code);
}

void repl__log_begin_cut(repl_log *log, repl__barrier *barrier, int64_t start, int64_t local_start,
                         int64_t end)
{
    repl__log_offsets *offsets = &log->offsets;
    repl__clean_abort(log);
    barrier->reloads = barrier->cuts = barrier->waits_for_room = true;
    barrier->old_start = offsets->start;
    barrier->old_end = offsets->end;
    barrier->suspect_base = -1;
    repl__log_start_barrier(log, barrier);
    uint32_t changes = REPL__LOG_TRUNCATED | REPL__LOG_END;
    if (start != offsets->start || local_start != offsets->local_start)
        changes |= REPL__LOG_START;
    offsets->start = start;
    offsets->local_start = local_start;
    offsets->end = end;
    offsets->durable = REPL__MIN(offsets->durable, end);
    offsets->flushed = REPL__MIN(offsets->flushed, end);
    log->retention.deletion_limit = 0;
    repl__cursors_lower(log, end);
    repl__log_publish(log, changes);
}

static int start_truncation(repl_log *log, size_t index, const repl__anchor *cut, repl_error *err)
{
    size_t later_count = log->segments.count - index - 1;
    truncation *work =
        repl__alloc(&log->engine->env.mem, sizeof *work + later_count * sizeof(int64_t));
    if (!work)
        return repl__fail_memory(err);
    const repl__log_offsets *offsets = &log->offsets;
    bool keeps = repl__log_would_keep(log, cut->next_offset);
    *work = (truncation){
        .barrier = {.prepare = prepare_truncation,
                    .run = run_truncation,
                    .finish = finish_truncation},
        .dir = log->dir,
        .cut = *cut,
        .replaces_file = log->segments.items[index].shared_bytes > cut->position,
        .keeps = keeps,
        .step = keeps ? KEEP_TAIL : LOWER_RECORD,
        .head = {.base_offset = cut->base_offset, .to = cut->position, .kept_offset = -1},
        .tail = {.base_offset = cut->base_offset,
                 .from = cut->position,
                 .to = log->segments.items[index].size,
                 .kept_offset = cut->next_offset},
        .later_count = later_count};
    for (size_t i = 0; i < later_count; i++)
        work->later_bases[i] = log->segments.items[index + 1 + i].base_offset;
    int64_t end = cut->next_offset;
    log->compaction.first_dirty_offset =
        REPL__MIN(log->compaction.first_dirty_offset, cut->base_offset);
    repl__log_begin_cut(log, &work->barrier, REPL__MIN(offsets->start, end),
                        REPL__MIN(offsets->local_start, end), end);
    return 0;
}

int repl__log_guard_tier(const repl_log *log, int64_t offset, repl_error *err)
{
    if (!log->retention.tiered || log->controls_watermark || offset >= log->active.tip.base_offset)
        return 0;
    return repl__fail_at(err, REPL_EINVAL, log->dir.path, -1, offset,
                         "the tier may hold this offset already, so it cannot be written again");
}

static int truncate_at(repl_log *log, int64_t offset, repl_error *err)
{
    int rc = repl__log_usable(log, err);
    if (rc)
        return rc;
    if (offset >= log->offsets.end) {
        repl__epochs_cut_end(&log->epochs, log->offsets.end);
        if (log->epochs.changed)
            repl__log_sync_later(log);
        return 0;
    }
    rc = repl__log_guard_tier(log, offset, err);
    if (rc)
        return rc;
    if (offset < repl__log_first_base(log)) {
        const repl__log_reset_plan plan = {.offset = offset, .start_offset = offset};
        return repl__log_reset(log, &plan, err);
    }
    size_t index = repl__segments_at(&log->segments, offset);
    repl__view view;
    repl__anchor cut;
    rc = repl__log_open_view(log, index, &view, err);
    if (!rc)
        rc = repl__log_close_view(log, &view, repl__view_seek(&view, offset, &cut, err), err);
    return rc ? rc : start_truncation(log, index, &cut, err);
}

int repl_log_truncate(repl_log *log, int64_t offset, repl_error *err)
{
    if (offset < 0)
        return repl__fail(err, REPL_EINVAL, "cannot truncate to offset %" PRId64, offset);
    int rc = repl__log_enter_for(log, REPL__ACCESS_OWN, err);
    if (rc)
        return rc;
    do
        rc = truncate_at(log, offset, err);
    while (repl__log_retries(log, rc));
    return repl__log_leave(log, rc, err);
}

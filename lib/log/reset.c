/* Beginning a log again. All that the new log needs is first made durable in one intent file; the
 * load that finds such a file carries it out, so a crash leaves the old log or the new. */
#include <inttypes.h>

#include "log/checkpoint.h"
#include "log/kept.h"
#include "log/producer_snapshot.h"
#include "log/recovery/load.h"
#include "log/state.h"

/* Among the flags of the intent's resume record: the old segments become kept files. */
#define INTENT_KEEPS 0x10000U
/* And: nobody decided the new start. */
#define INTENT_INFERRED 0x20000U

typedef struct reset {
    repl__barrier barrier;
    repl__dir dir;
    repl__resume resume;
    uint32_t intent_flags;
    size_t epochs_length, snapshot_length;
    uint8_t files[]; /* The epochs, then the snapshot. */
} reset;

static int write_intent(repl_job *job)
{
    const reset *work = REPL__OWNER(job, reset, barrier.job);
    repl__buffer intent = repl__buffer_on(&job->env->mem);
    repl__seal_begin(&intent);
    repl__resume_put(&work->resume, &intent);
    repl__put_i32(&intent, (int32_t)work->epochs_length);
    repl__put(&intent, work->files, work->epochs_length + work->snapshot_length);
    repl__seal_end(&intent);
    int rc = repl__dir_put(&work->dir, REPL__RESET_FILE, &intent, &job->error);
    repl__buffer_release(&intent);
    return rc;
}

static int keep_segments(const repl__dir *dir, const repl__listing *listing, repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; i < listing->count && !rc; i++) {
        repl__segment_name name;
        if (repl__segment_name_parse(listing->entries[i].name, &name) &&
            name.part == REPL__PART_LOG)
            rc = repl__keep_segment(dir, name.base_offset, err);
    }
    return rc;
}

static int remove_segments(const repl__dir *dir, const repl__listing *listing, repl_error *err)
{
    int rc = 0;
    for (size_t i = listing->count; i-- > 0 && !rc;) {
        const repl__dir_entry *entry = &listing->entries[i];
        repl__segment_name name;
        bool describes_segments = strcmp(entry->name, REPL__SEGMENT_LIST_FILE) == 0 ||
                                  repl__start_mark_parse(entry->name) >= 0 ||
                                  repl__inferred_mark_parse(entry->name) >= 0;
        if (entry->kind != REPL_FILE_DIRECTORY &&
            (describes_segments || repl__segment_name_parse(entry->name, &name)))
            rc = repl__dir_remove(dir, entry->name, err);
    }
    return rc;
}

static int put_bytes(const repl__dir *dir, const char *name, const uint8_t *data, size_t length,
                     repl_error *err)
{
    const repl__buffer content = {.data = (uint8_t *)data, .length = length};
    return repl__dir_put(dir, name, &content, err);
}

static int create_files(const repl__dir *dir, const repl__resume *resume, const uint8_t *epochs,
                        size_t epochs_length, const repl__cursor *snapshot, repl_error *err)
{
    int64_t offset = resume->synced.base_offset;
    char path[REPL__PATH_BYTES];
    repl__buffer record = repl__buffer_on(&dir->env->mem);
    int rc = repl__part_write(dir, offset, REPL__PART_LOG, 0, 0, &record, err);
    if (!rc)
        rc = put_bytes(dir, REPL__EPOCHS_FILE, epochs, epochs_length, err);
    if (!rc)
        rc =
            repl__segment_path(path, dir->path, offset, REPL__PART_SNAPSHOT, REPL__STAGE_LIVE, err);
    if (!rc && repl__cursor_left(snapshot))
        rc = put_bytes(dir, repl__path_name(path), snapshot->at, repl__cursor_left(snapshot), err);
    repl__resume_format(resume, NULL, &record);
    if (!rc)
        rc = repl__dir_put(dir, REPL__RESUME_FILE, &record, err);
    repl__buffer_release(&record);
    return rc ? rc : repl__dir_sync(dir, err);
}

int repl__reset_finish(const repl__dir *dir, const repl__listing *listing, repl_error *err)
{
    repl__buffer intent = repl__buffer_on(&dir->env->mem);
    repl__cursor in = repl__cursor_over(NULL, 0);
    repl__resume resume;
    int rc = repl__dir_read_sealed(dir, REPL__RESET_FILE, &intent, &in, err);
    bool is_sound = repl__resume_take(&in, &resume) && !resume.has_state;
    size_t epochs_length = (uint32_t)repl__take_i32(&in);
    const uint8_t *epochs = repl__take(&in, epochs_length);
    if (!rc && (!is_sound || in.failed))
        rc = repl__fail_at(err, REPL_ECORRUPT, dir->path, -1, -1, REPL__RESET_FILE " is malformed");
    if (!rc)
        rc = repl__dir_sync(dir, err);
    if (!rc && resume.flags & INTENT_KEEPS)
        rc = keep_segments(dir, listing, err);
    if (!rc)
        rc = remove_segments(dir, listing, err);
    if (!rc && resume.flags & INTENT_INFERRED)
        rc = repl__inferred_mark_put(dir, resume.start_offset, -1, err);
    resume.flags &= ~(INTENT_KEEPS | INTENT_INFERRED);
    if (!rc)
        rc = create_files(dir, &resume, epochs, epochs_length, &in, err);
    repl__buffer_release(&intent);
    if (!rc)
        rc = repl__dir_remove(dir, REPL__RESET_FILE, err);
    return rc ? rc : repl__dir_sync(dir, err);
}

static int prepare_reset(repl__barrier *barrier, repl_error *err)
{
    (void)err;
    reset *work = REPL__OWNER(barrier, reset, barrier);
    repl_log *log = barrier->log;
    const repl__anchor cut = repl__anchor_at_base(log->offsets.end);
    work->resume = repl__log_lowered_record(log, &cut);
    work->resume.has_state = false;
    work->resume.flags |= work->intent_flags;
    return 0;
}

static int check_plan(const repl_log *log, const repl__log_reset_plan *plan, repl_error *err)
{
    if (plan->start_offset < 0 || plan->start_offset > plan->offset || plan->offset == INT64_MAX ||
        plan->epochs_length > REPL__CHECKPOINT_MOST_BYTES ||
        plan->snapshot_length > REPL__SNAPSHOT_MOST_BYTES)
        return repl__fail(err, REPL_EINVAL, "cannot begin again at offset %" PRId64, plan->offset);
    const repl_allocator *mem = &log->engine->env.mem;
    repl__epochs epochs = {0};
    repl__producers producers = repl__producers_on(mem, log->engine->hash_seed);
    int rc = 0;
    if (plan->epochs_length)
        rc = repl__epochs_parse(&epochs, mem,
                                (repl__span){(const char *)plan->epochs, plan->epochs_length}, err);
    if (!rc && plan->snapshot)
        rc = repl__producer_snapshot_parse(&producers, plan->snapshot, plan->snapshot_length, err);
    repl__epochs_release(&epochs, mem);
    repl__producers_release(&producers);
    return rc;
}

int repl__log_reset(repl_log *log, const repl__log_reset_plan *plan, repl_error *err)
{
    int rc = repl__log_usable(log, err);
    if (!rc)
        rc = check_plan(log, plan, err);
    if (rc)
        return rc;
    reset *work = repl__alloc(&log->engine->env.mem,
                              sizeof *work + plan->epochs_length + plan->snapshot_length);
    if (!work)
        return repl__fail_memory(err);
    bool keeps = plan->keeps || repl__log_would_keep(log, plan->offset);
    *work = (reset){.barrier = {.prepare = prepare_reset,
                                .run = write_intent,
                                .finish = repl__log_free_barrier},
                    .dir = log->dir,
                    .intent_flags = (keeps ? INTENT_KEEPS : 0) |
                                    (plan->start_is_inferred ? INTENT_INFERRED : 0),
                    .epochs_length = plan->epochs_length,
                    .snapshot_length = plan->snapshot_length};
    if (plan->epochs_length)
        memcpy(work->files, plan->epochs, plan->epochs_length);
    if (plan->snapshot)
        memcpy(work->files + plan->epochs_length, plan->snapshot, plan->snapshot_length);
    if (plan->start_offset < plan->offset)
        repl__log_set_tiered(log, true);
    log->compaction.first_dirty_offset = -1;
    repl__log_begin_cut(log, &work->barrier, plan->start_offset, plan->offset, plan->offset);
    return 0;
}

int repl_log_reset(repl_log *log, int64_t offset, repl_error *err)
{
    int rc = repl__log_enter_for(log, REPL__ACCESS_OWN, err);
    if (rc)
        return rc;
    const repl__log_reset_plan plan = {.offset = offset, .start_offset = offset};
    rc = repl__log_guard_tier(log, offset, err);
    if (!rc)
        rc = repl__log_reset(log, &plan, err);
    /* A replica layer resets a log for lack of records, which gives none of the tier's up. */
    if (!rc && log->retention.tiered && !log->controls_watermark)
        repl__log_decide_start(log, offset);
    return repl__log_leave(log, rc, err);
}

/* Beginning a log again. All that the new log needs is first made durable in one intent file; the
 * load that finds such a file carries it out, so a crash leaves the old log or the new. */
#include <inttypes.h>

#include "log/checkpoint.h"
#include "log/kept.h"
#include "log/producer_snapshot.h"
#include "log/recovery/load.h"
#include "log/state.h"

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
                    .intent_flags = (keeps ? REPL__INTENT_KEEPS : 0) |
                                    (plan->start_is_inferred ? REPL__INTENT_INFERRED : 0),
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

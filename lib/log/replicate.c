/* Appending as a follower: the batches are stored as they came. */
#include <inttypes.h>

#include "log/run.h"
#include "record/batch.h"

/* An empty log whose leader's start lies inside a batch must begin at that batch's base. */
static int begin_below_end(repl_log *log, const uint8_t *batch, repl_error *err)
{
    int64_t base_offset = repl__batch_base_offset(batch);
    if (log->offsets.start != log->offsets.end || repl__batch_last_offset(batch) < log->offsets.end)
        return repl__fail_at(err, REPL_ERANGE, log->dir.path, -1, base_offset,
                             "the batch begins below the log's end, which is %" PRId64,
                             log->offsets.end);
    const repl__log_reset_plan plan = {.offset = base_offset, .start_offset = base_offset};
    int rc = repl__log_reset(log, &plan, err);
    return rc ? rc : repl__log_usable(log, err);
}

int repl__log_replicate(repl_log *log, const uint8_t *data, size_t length, int32_t most_epoch,
                        repl_error *err)
{
    int rc = repl__log_usable(log, err);
    if (rc)
        return rc;
    repl__batch_run run = repl__batch_run_after(log);
    run.data = data;
    int64_t least_base = log->offsets.end;
    while (run.length < length) {
        const uint8_t *batch = data + run.length;
        size_t size;
        repl__batch_state state = repl__batch_check(batch, length - run.length, &size);
        if (state == REPL__BATCH_PARTIAL)
            break;
        if (state != REPL__BATCH_GOOD)
            return repl__fail_at(err, REPL_ECORRUPT, log->dir.path, -1, run.next_offset,
                                 "cannot store what was received: %s",
                                 repl__batch_state_text(state));
        if (repl__batch_leader_epoch(batch) > most_epoch)
            break;
        int64_t base_offset = repl__batch_base_offset(batch);
        if (base_offset < run.next_offset && !run.count)
            return begin_below_end(log, batch, err);
        if (base_offset < run.next_offset)
            return repl__fail_at(err, REPL_ECORRUPT, log->dir.path, -1, base_offset,
                                 "the offsets of the batches received do not rise");
        /* One write goes to one segment, whose size and offsets have 31 bits. */
        bool overflows = repl__batch_last_offset(batch) - least_base > INT32_MAX;
        if (run.count && (overflows || run.length + size > INT32_MAX))
            break;
        if (overflows)
            least_base = base_offset;
        repl__batch_run_add(&run, batch);
    }
    return run.count ? repl__log_store_run(log, &run, repl__wall_ms(log->engine), err) : 0;
}

int repl_log_replicate(repl_log *log, const void *batches, size_t length, repl_error *err)
{
    if (!batches && length)
        return repl__fail(err, REPL_EINVAL, "the batches are NULL");
    int rc = repl__log_enter_for(log, REPL__ACCESS_OWN, err);
    if (rc)
        return rc;
    do
        rc = repl__log_replicate(log, batches, length, INT32_MAX, err);
    while (repl__log_retries(log, rc));
    return repl__log_leave(log, rc, err);
}

#include "quorum/reserve.h"

#include "log/reserve_file.h"

#define STEP_BYTES ((uint64_t)32 << 10)
#define LEAST_BYTES (8 * STEP_BYTES)
/* A stop and a start each change every partition once or twice, at about 50 bytes a change. */
#define BYTES_PER_PARTITION 512
/* Room that was just freed must go to the log, and not back into this file. */
#define REFILL_DELAY_MS 60000

static int run_fill(repl_job *job)
{
    const repl__reserve *reserve = REPL__OWNER(job, repl__reserve, job);
    const repl__dir dir = {job->env, reserve->folder};
    return repl__reserve_file_grow(&dir, reserve->wanted_bytes, reserve->seed, &job->error);
}

static void finish_fill(repl_job *job, int code)
{
    repl__reserve *reserve = REPL__OWNER(job, repl__reserve, job);
    reserve->is_filling = false;
    if (code)
        reserve->next_fill_ms = repl__now_ms(reserve->engine) + REFILL_DELAY_MS;
    else
        reserve->held_bytes = reserve->wanted_bytes;
    repl__task_post(reserve->engine, reserve->idle);
}

void repl__reserve_fill(repl__reserve *reserve, uint64_t partition_count)
{
    uint64_t wanted_bytes =
        LEAST_BYTES + partition_count * BYTES_PER_PARTITION / STEP_BYTES * STEP_BYTES;
    if (reserve->is_filling || wanted_bytes <= reserve->held_bytes ||
        (reserve->next_fill_ms && repl__now_ms(reserve->engine) < reserve->next_fill_ms))
        return;
    reserve->is_filling = true;
    reserve->wanted_bytes = wanted_bytes;
    reserve->seed = repl__random(reserve->engine);
    repl__job_submit_as(reserve->engine, &reserve->job, REPL__JOB_BACKGROUND, NULL, run_fill,
                        finish_fill);
}

/* On the owner thread, so that no append of a client's can take the room before the log does. */
bool repl__reserve_spend(repl__reserve *reserve, uint64_t bytes)
{
    reserve->next_fill_ms = repl__now_ms(reserve->engine) + REFILL_DELAY_MS;
    if (reserve->is_filling)
        return false;
    const repl__dir dir = {&reserve->engine->env, reserve->folder};
    reserve->held_bytes = 0;
    return repl__reserve_file_shrink(&dir, bytes + STEP_BYTES);
}

#include "quorum/reserve.h"

#define STEP_BYTES ((uint64_t)32 << 10)
#define LEAST_BYTES (8 * STEP_BYTES)
/* A stop and a start each change every partition once or twice, at about 50 bytes a change. */
#define BYTES_PER_PARTITION 512
/* Room that was just freed must go to the log, and not back into this file. */
#define REFILL_DELAY_MS 60000

static int open_file(const repl__reserve *reserve, uint32_t flags, char *path, repl__fd *fd,
                     uint64_t *length, repl_error *err)
{
    int rc = repl__path(path, reserve->folder, err, REPL__RESERVE_FILE);
    if (!rc)
        rc = repl__fd_open(fd, &reserve->engine->env, path, REPL_OPEN_WRITE | flags, err);
    return rc ? rc : repl__fd_length(fd, length, err);
}

/* Noise, since zeros take no room on a file system that compresses. Nothing ever reads it. */
static int run_fill(repl_job *job)
{
    repl__reserve *reserve = REPL__OWNER(job, repl__reserve, job);
    uint64_t *noise = repl__alloc(&job->env->mem, STEP_BYTES);
    if (!noise)
        return repl__fail_memory(&job->error);
    char path[REPL__PATH_BYTES];
    repl__fd fd = {0};
    uint64_t length = 0;
    int rc = open_file(reserve, REPL_OPEN_CREATE, path, &fd, &length, &job->error);
    for (; !rc && length < reserve->wanted_bytes; length += STEP_BYTES) {
        for (size_t i = 0; i < STEP_BYTES / sizeof *noise; i++)
            noise[i] = reserve->seed = reserve->seed * 6364136223846793005U + 1;
        rc = repl__fd_write(&fd, length, noise, STEP_BYTES, &job->error);
    }
    repl__fd_close(&fd);
    repl__free(&job->env->mem, noise);
    return rc;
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
    char path[REPL__PATH_BYTES];
    repl__fd fd = {0};
    uint64_t length = 0;
    int rc = open_file(reserve, 0, path, &fd, &length, NULL);
    reserve->held_bytes = length - REPL__MIN(length, bytes + STEP_BYTES);
    if (!rc && length)
        rc = repl__fd_truncate(&fd, reserve->held_bytes, NULL);
    repl__fd_close(&fd);
    return !rc && length;
}

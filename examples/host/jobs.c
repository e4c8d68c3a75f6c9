#include "jobs.h"

#include <stdio.h>
#include <stdlib.h>

/* A second job for each thread keeps it busy while the loop is. */
#define JOBS_PER_THREAD ((size_t)2)

typedef struct job_slot {
    repl__pool_item item;
    repl__job_runner *runner;
    repl_job *job;
    struct job_slot *next_free;
} job_slot;

static void run_job(repl__pool_item *item)
{
    repl_job_run(((job_slot *)item)->job);
}

static void finish_job(repl__pool_item *item)
{
    job_slot *slot = (job_slot *)item;
    repl__job_runner *runner = slot->runner;
    repl_engine_finish_job(runner->engine, slot->job, NULL);
    slot->next_free = runner->free_slots;
    runner->free_slots = slot;
    runner->running--;
}

int repl__job_runner_resize(repl__job_runner *runner, repl_error *err)
{
    size_t threads = (size_t)repl__host_number(runner->engine, "num.io.threads");
    char text[24];
    (void)snprintf(text, sizeof text, "%zu", threads);
    repl__pool_set_limit(runner->workers, threads);
    runner->most_running = JOBS_PER_THREAD * threads;
    return repl_engine_set(runner->engine, "repl.job.threads", text, err);
}

int repl__job_runner_open(repl__job_runner *runner, repl_engine *engine, const repl__bell *bell,
                          repl_error *err)
{
    runner->engine = engine;
    runner->slots = malloc(JOBS_PER_THREAD * POOL_MOST_THREADS * sizeof *runner->slots);
    runner->workers = repl__pool_new(1, bell);
    return runner->slots && runner->workers ? repl__job_runner_resize(runner, err)
                                            : host_fail_memory(err);
}

void repl__job_runner_start(repl__job_runner *runner)
{
    while (runner->running < runner->most_running) {
        repl_job *job = repl_engine_take_job(runner->engine);
        if (!job)
            return;
        job_slot *slot = runner->free_slots;
        if (slot)
            runner->free_slots = slot->next_free;
        else
            slot = &runner->slots[runner->used_slots++];
        *slot = (job_slot){{.run = run_job, .finish = finish_job}, runner, job, NULL};
        runner->running++;
        repl__pool_submit(runner->workers, &slot->item);
    }
}

void repl__job_runner_close(repl__job_runner *runner)
{
    if (runner->workers) {
        /* With its threads ended, the pool runs each job as it is submitted. */
        repl__pool_finish(runner->workers);
        do {
            repl__pool_deliver(runner->workers);
            repl__job_runner_start(runner);
        } while (runner->running > 0);
    }
    repl__pool_free(runner->workers);
    free(runner->slots);
}

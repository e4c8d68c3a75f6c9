/* Runs the engine's jobs on a pool of num.io.threads threads. */
#ifndef HOST_JOBS_H
#define HOST_JOBS_H

#include "pool.h"

typedef struct repl__job_runner {
    repl_engine *engine;
    repl__pool *workers;
    struct job_slot *free_slots;
    size_t running, most_running;
    struct job_slot *slots; /* Enough for any number of threads; touched only when used. */
    size_t used_slots;
} repl__job_runner;

int repl__job_runner_open(repl__job_runner *runner, repl_engine *engine, const repl__bell *bell,
                          repl_error *err);
/* Reads the number of threads again, and tells the engine. */
int repl__job_runner_resize(repl__job_runner *runner, repl_error *err);
/* Takes the jobs that are ready. Deliver the pool's items when its bell rings. */
void repl__job_runner_start(repl__job_runner *runner);
/* Runs and finishes every job that is left. */
void repl__job_runner_close(repl__job_runner *runner);

#endif

/* Host services under a test's control: an in-memory disk, a virtual clock, a counting allocator
 * and the messages that the engine sent. */
#ifndef TEST_SUPPORT_WORLD_H
#define TEST_SUPPORT_WORLD_H

#include <stdbool.h>

#include "support/memfs.h"

#define WORLD_MOST_JOBS 8

typedef struct world_job {
    repl_job *job;
    int64_t due_ms;
    bool ran;
} world_job;

typedef struct world {
    repl_engine *engine;
    memfs *disk;
    int64_t now_ms;  /* Monotonic. */
    int64_t wall_ms; /* Moves with now_ms in world_advance. */
    uint64_t random_state;
    uint64_t allocations; /* Calls of resize so far. */
    size_t live_blocks, live_bytes, peak_bytes;
    uint64_t fail_allocation; /* Fail the call that makes allocations reach this; 0 for none. */
    bool keep_failing;        /* And all after it. */
    char messages[8192];      /* The latest ones, a line each. */
    int64_t job_delay_ms;     /* A job waits up to this long to run, and again to finish. */
    bool paused;              /* No job runs. */
    struct world_block *blocks;
    world_job jobs[WORLD_MOST_JOBS];
    size_t job_count;
} world;

/* env_flags are REPL_ENV_*. */
world *world_new(uint64_t seed, uint32_t env_flags);
/* Frees the engine, and fails the test if memory or open files are left. */
void world_free(world *w);
/* Frees the engine in the same way and makes a new one on the same disk. */
void world_restart(world *w, uint32_t env_flags);
/* Drops the engine and all its memory and handles without running any library code, as SIGKILL
 * does, and makes a new one. Call memfs_power_cut next for a power cut. */
void world_kill(world *w, uint32_t env_flags);

/* Runs host jobs until none is due, in a seeded order. Returns how many it finished. */
size_t world_run_jobs(world *w);
/* Moves the clocks, ticking at each deadline on the way and running jobs. */
void world_advance(world *w, int64_t ms);
/* A number below bound. */
uint64_t world_random(world *w, uint64_t bound);

#endif

#include "support/world.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/random.h"
#include "support/test.h"

#define MOST_TICKS_AT_ONE_TIME 100000

/* Blocks are chained so that world_kill can free them without the library's help. */
typedef struct world_block {
    alignas(max_align_t) struct world_block *next;
    struct world_block *prev;
    size_t bytes;
} world_block;

static void chain(world *w, world_block *block)
{
    block->prev = NULL;
    block->next = w->blocks;
    if (w->blocks)
        w->blocks->prev = block;
    w->blocks = block;
    w->live_blocks++;
    w->live_bytes += block->bytes;
    if (w->live_bytes > w->peak_bytes)
        w->peak_bytes = w->live_bytes;
}

static void release(void *user, void *ptr)
{
    world *w = user;
    world_block *block = (world_block *)ptr - 1;
    *(block->prev ? &block->prev->next : &w->blocks) = block->next;
    if (block->next)
        block->next->prev = block->prev;
    w->live_blocks--;
    w->live_bytes -= block->bytes;
    free(block);
}

/* Always moves the block, so that a stale pointer into it shows. */
static void *resize(void *user, void *ptr, size_t bytes)
{
    world *w = user;
    w->allocations++;
    if (w->fail_allocation && (w->allocations == w->fail_allocation ||
                               (w->keep_failing && w->allocations > w->fail_allocation)))
        return NULL;
    world_block *block = malloc(sizeof *block + bytes);
    if (!block)
        return NULL;
    block->bytes = bytes;
    if (ptr) {
        size_t old_bytes = ((world_block *)ptr - 1)->bytes;
        memcpy(block + 1, ptr, old_bytes < bytes ? old_bytes : bytes);
        release(w, ptr);
    }
    chain(w, block);
    return block + 1;
}

static int64_t monotonic_ms(void *user)
{
    return ((world *)user)->now_ms;
}

static int64_t wall_ms(void *user)
{
    return ((world *)user)->wall_ms;
}

static void keep_message(void *user, int32_t level, const char *text)
{
    world *w = user;
    size_t length = strlen(w->messages);
    if (getenv("TEST_VERBOSE"))
        fprintf(stderr, "[%lld ms, level %d] %s\n", (long long)w->now_ms, level, text);
    if (length > sizeof w->messages / 2) {
        size_t kept = sizeof w->messages / 4;
        memmove(w->messages, w->messages + length - kept, kept + 1);
        length = kept;
    }
    snprintf(w->messages + length, sizeof w->messages - length, "%s\n", text);
}

static void start_engine(world *w, uint32_t env_flags)
{
    repl_allocator allocator = {sizeof allocator, 0, w, resize, release};
    repl_env env = {
        .size = sizeof env,
        .flags = env_flags,
        .random_seed = random_next(&w->random_state) | 1,
        .allocator = &allocator,
        .fs = memfs_hooks(w->disk),
        .user = w,
        .monotonic_ms = monotonic_ms,
        .wall_ms = wall_ms,
        .message = keep_message,
    };
    w->fail_allocation = 0;
    OK(repl_engine_new(&env, &w->engine, ERR));
}

static void stop_engine(world *w)
{
    repl_engine_free(w->engine);
    if (w->live_blocks)
        ck_abort_msg("%zu blocks leaked, the last of %zu bytes", w->live_blocks, w->blocks->bytes);
    if (memfs_count(w->disk)->open_files)
        ck_abort_msg("%zu files left open", memfs_count(w->disk)->open_files);
}

world *world_new(uint64_t seed, uint32_t env_flags)
{
    world *w = calloc(1, sizeof *w);
    if (!w)
        abort();
    w->random_state = seed;
    w->now_ms = 1000000;
    w->wall_ms = 1700000000000;
    w->disk = memfs_new(random_next(&w->random_state));
    memfs_set_clock(w->disk, &w->wall_ms);
    start_engine(w, env_flags);
    return w;
}

void world_free(world *w)
{
    stop_engine(w);
    memfs_free(w->disk);
    free(w);
}

void world_restart(world *w, uint32_t env_flags)
{
    stop_engine(w);
    start_engine(w, env_flags);
}

void world_kill(world *w, uint32_t env_flags)
{
    for (world_block *block = w->blocks, *next = NULL; block; block = next) {
        next = block->next;
        free(block);
    }
    w->blocks = NULL;
    w->job_count = 0;
    w->live_blocks = w->live_bytes = 0;
    memfs_drop_handles(w->disk);
    start_engine(w, env_flags);
}

static int64_t job_due_ms(world *w)
{
    return w->now_ms + (int64_t)world_random(w, (uint64_t)w->job_delay_ms + 1);
}

static world_job *pick_due_job(world *w)
{
    for (repl_job *job; w->job_count < WORLD_MOST_JOBS && (job = repl_engine_take_job(w->engine));)
        w->jobs[w->job_count++] = (world_job){job, job_due_ms(w), false};
    size_t first = w->job_count ? (size_t)world_random(w, w->job_count) : 0;
    for (size_t i = 0; i < w->job_count; i++) {
        world_job *held = &w->jobs[(first + i) % w->job_count];
        if (held->due_ms <= w->now_ms)
            return held;
    }
    return NULL;
}

size_t world_run_jobs(world *w)
{
    size_t finished = 0;
    for (world_job *held; !w->paused && (held = pick_due_job(w));) {
        repl_job *job = held->job;
        if (held->ran) {
            *held = w->jobs[--w->job_count];
            OK(repl_engine_finish_job(w->engine, job, ERR));
            finished++;
        } else {
            repl_job_run(job);
            *held = (world_job){job, job_due_ms(w), true};
        }
    }
    return finished;
}

void world_advance(world *w, int64_t ms)
{
    for (int ticks = 0;; ticks++) {
        world_run_jobs(w);
        int64_t timeout_ms = repl_engine_timeout_ms(w->engine);
        bool due = timeout_ms >= 0 && timeout_ms <= ms;
        int64_t step_ms = due ? timeout_ms : ms;
        w->now_ms += step_ms;
        w->wall_ms += step_ms;
        ms -= step_ms;
        if (!due)
            return;
        if (step_ms)
            ticks = 0;
        if (ticks == MOST_TICKS_AT_ONE_TIME)
            ck_abort_msg("the engine never sleeps");
        OK(repl_engine_tick(w->engine, ERR));
    }
}

uint64_t world_random(world *w, uint64_t bound)
{
    return random_below(&w->random_state, bound);
}

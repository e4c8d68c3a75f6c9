/* One life of a store, rerun with a fault at each allocation and at each file call. */
#include <errno.h>

#include "fixture.h"

enum {
    OLD_RECORDS = 14,
    NEW_RECORDS = 3
};

static world *crashed_world(uint64_t seed, uint32_t mode)
{
    world *w = world_new(seed, 0);
    write_clean_log(w, OLD_RECORDS - 2);
    repl_store *store = open_store(w, 0);
    append_records(w, add_log(w, store, "doomed", 0), 2);
    repl_log *log = add_log(w, store, "t", 0);
    append_records(w, log, 2);
    OK(repl_log_sync(log, ERR));
    append_records(w, log, 1);
    world_kill(w, mode);
    return w;
}

static void use_store(world *w, repl_store *store, int64_t *durable)
{
    (void)repl_store_format(store, NULL, NULL);
    (void)repl_store_remove(store, "doomed", 0, 0, NULL);
    world_run_jobs(w);
    repl_log *log;
    if (repl_store_add(store, "new", 0, NULL, &log, NULL))
        return;
    for (int i = 0; i < NEW_RECORDS; i++) {
        world_run_jobs(w);
        (void)try_append(log, NULL);
    }
    (void)repl_log_sync(log, NULL);
    world_run_jobs(w);
    repl_log_info info = {.size = sizeof info};
    if (repl_log_describe(log, &info, NULL) == 0)
        *durable = info.durable_offset;
    world_advance(w, 120000); /* Every checkpoint falls due. */
}

/* Returns how many records of the new log were reported durable. */
static int64_t live(world *w)
{
    int64_t durable = 0;
    repl_store *store;
    if (repl_store_open(w->engine, DATA, NULL, &store, NULL))
        return 0;
    world_run_jobs(w);
    if (repl_store_status(store, NULL) == 0)
        use_store(w, store, &durable);
    (void)repl_store_close(store, NULL);
    world_run_jobs(w);
    return durable;
}

static void check_afterwards(world *w, int64_t durable)
{
    repl_verify_summary summary = {.size = sizeof summary};
    if (memfs_exists(w->disk, MARKER)) {
        OK(repl_verify(w->engine, DATA, NULL, &summary, ERR));
        ck_assert_uint_eq(summary.damaged + summary.notes, 0);
    }
    repl_store *store = open_store(w, 0);
    ck_assert_int_ge(count_records(w, add_log(w, store, "t", 0)), OLD_RECORDS);
    ck_assert_int_ge(count_records(w, add_log(w, store, "new", 0)), durable);
    close_store(w, store);
    OK(repl_verify(w->engine, DATA, NULL, &summary, ERR));
    ck_assert_uint_eq(summary.damaged + summary.notes, 0);
    world_free(w);
}

TEST_LOOP(any_allocation_may_fail, 4)
{
    bool reached = true;
    for (uint64_t nth = 1; reached; nth++) {
        world *w = crashed_world(nth, _i & 1 ? REPL_ENV_HOST_JOBS : 0);
        w->fail_allocation = w->allocations + nth;
        w->keep_failing = _i & 2;
        int64_t durable = live(w);
        reached = w->allocations >= w->fail_allocation;
        ck_assert(reached || durable == NEW_RECORDS);
        w->fail_allocation = 0;
        w->keep_failing = false;
        world_restart(w, 0);
        check_afterwards(w, durable);
    }
}

TEST_LOOP(any_file_call_may_fail, 2)
{
    bool reached = true;
    for (uint64_t nth = 1; reached; nth++) {
        world *w = crashed_world(nth, nth % 2 ? REPL_ENV_HOST_JOBS : 0);
        memfs_fail(w->disk, nth, _i ? MEMFS_SHORT_WRITE : EIO, _i);
        int64_t durable = live(w);
        reached = memfs_count(w->disk)->faults > 0;
        memfs_fail(w->disk, 0, 0, false);
        world_restart(w, 0);
        check_afterwards(w, durable);
    }
}

TEST_LOOP(power_may_go_at_any_file_call, 2)
{
    bool reached = true;
    for (uint64_t nth = 1; reached; nth++) {
        world *w = crashed_world(nth, nth % 2 ? REPL_ENV_HOST_JOBS : 0);
        uint64_t calls = memfs_count(w->disk)->calls;
        memfs_stop_at(w->disk, nth);
        int64_t durable = live(w);
        reached = memfs_count(w->disk)->calls - calls >= nth;
        world_kill(w, 0);
        memfs_power_cut(w->disk, _i ? MEMFS_LOSE_SOME : MEMFS_LOSE_ALL);
        check_afterwards(w, durable);
    }
}

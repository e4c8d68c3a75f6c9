/* One life of a store, rerun with a fault at each allocation and at each file call. */
#include "fixture.h"
#include "support/sweep.h"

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

/* Passes on the result of a call, which only the injected fault may fail. With no sweep of file
 * calls, that is an allocation. */
static int checked(const sweep *run, int rc)
{
    if (rc && run)
        SWEEP_CHECK(run, sweep_caused(run, rc));
    else if (rc)
        FAILS(rc, rc == REPL_EOFFLINE ? rc : REPL_ENOMEM, "memory");
    return rc;
}

static void use_store(world *w, const sweep *run, repl_store *store, int64_t *durable)
{
    checked(run, repl_store_format(store, NULL, ERR));
    checked(run, repl_store_remove(store, "doomed", 0, 0, ERR));
    world_run_jobs(w);
    repl_log *log;
    if (checked(run, repl_store_add(store, "new", 0, NULL, &log, ERR)))
        return;
    for (int i = 0; i < NEW_RECORDS; i++) {
        world_run_jobs(w);
        checked(run, try_append(log, ERR));
    }
    checked(run, repl_log_sync(log, ERR));
    world_run_jobs(w);
    repl_log_info info = {.size = sizeof info};
    if (checked(run, repl_log_describe(log, &info, ERR)) == 0)
        *durable = info.durable_offset;
    if (checked(run, repl_log_status(log, ERR)) == 0 && info.durable_offset < info.end_offset)
        ck_assert_ptr_nonnull(strstr(w->messages, "new-0 was not synced"));
    world_advance(w, 120000); /* Every checkpoint falls due. */
}

/* Returns how many records of the new log were reported durable. */
static int64_t live(world *w, const sweep *run)
{
    int64_t durable = 0;
    repl_store *store;
    if (checked(run, repl_store_open(w->engine, DATA, NULL, &store, ERR)))
        return 0;
    world_run_jobs(w);
    if (checked(run, repl_store_status(store, ERR)) == 0)
        use_store(w, run, store, &durable);
    checked(run, repl_store_close(store, ERR));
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
        int64_t durable = live(w, NULL);
        reached = w->allocations >= w->fail_allocation;
        ck_assert(reached || durable == NEW_RECORDS);
        w->fail_allocation = 0;
        w->keep_failing = false;
        world_restart(w, 0);
        check_afterwards(w, durable);
    }
}

TEST_LOOP(any_file_call_may_fail, SWEEP_FAILURES)
{
    for (sweep run = {.kind = _i}; sweep_next(&run);) {
        world *w =
            crashed_world(run.nth, (run.nth + (uint64_t)_i / 2) % 2 ? REPL_ENV_HOST_JOBS : 0);
        sweep_arm(&run, w);
        int64_t durable = live(w, &run);
        sweep_mend(&run);
        SWEEP_CHECK(&run, run.fired || durable == NEW_RECORDS);
        world_restart(w, 0);
        check_afterwards(w, durable);
    }
}

TEST_LOOP(power_may_go_at_any_file_call, 2)
{
    for (sweep run = {.kind = SWEEP_STOP}; sweep_next(&run);) {
        world *w = crashed_world(run.nth, run.nth % 2 ? REPL_ENV_HOST_JOBS : 0);
        sweep_arm(&run, w);
        int64_t durable = live(w, &run);
        sweep_mend(&run);
        world_kill(w, 0);
        memfs_power_cut(w->disk, _i ? MEMFS_LOSE_SOME : MEMFS_LOSE_ALL);
        check_afterwards(w, durable);
    }
}

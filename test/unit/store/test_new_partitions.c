/* A node's new partition, whose name is made durable only when something relies on it. */
#include "base/engine.h"
#include "fixture.h"
#include "store/store.h"
#include "support/sweep.h"

/* With so many others, a new one is not listed in the checkpoints at once. */
#define OTHERS 16
#define NEW_START 100
#define SEEDS 8

enum {
    IS_LISTED,
    IS_WRITTEN,
    IS_RESET_AND_WRITTEN,
    LIVES
};

/* A call is the node's own if it is made inside another. */
#define AS_NODE(w, call) (repl__enter((w)->engine, NULL), repl__leave((w)->engine, call))

static repl_store *open_with_others(world *w)
{
    repl_store *store = open_store(w, REPL_STORE_CREATE);
    for (int32_t i = 0; i < OTHERS; i++)
        add_log(w, store, "other", i);
    close_store(w, store);
    store = open_store(w, 0);
    repl__store_lend(store);
    return store;
}

/* Returns the offset that was reported as durable. */
static int64_t live(world *w, repl_store *store, int life)
{
    repl_log *log = NULL;
    if (AS_NODE(w, repl_store_add(store, "t", 0, NULL, &log, NULL)))
        return 0;
    if (life == IS_LISTED) {
        world_advance(w, 1000);
        return 0;
    }
    if (life == IS_RESET_AND_WRITTEN && AS_NODE(w, repl_log_reset(log, NEW_START, NULL)))
        return 0;
    if (AS_NODE(w, try_append(log, NULL)) || repl_log_sync(log, NULL))
        return 0;
    return describe(log).durable_offset;
}

static void expect_whole(world *w, const sweep *run, int64_t durable)
{
    repl_store *store = open_store(w, 0);
    repl_log *log = NULL;
    SWEEP_CHECK(run, !repl_store_add(store, "t", 0, NULL, &log, ERR));
    SWEEP_CHECK(run, !repl_log_status(log, ERR));
    SWEEP_CHECK(run, describe(log).end_offset >= durable);
    close_store(w, store);
}

TEST_LOOP(a_power_cut_takes_no_folder_that_is_listed_or_has_durable_records, LIVES *SEEDS)
{
    int life = _i % LIVES;
    for (sweep run = {.kind = SWEEP_STOP}; sweep_next(&run);) {
        world *w = world_new((uint64_t)_i, 0);
        repl_store *store = open_with_others(w);
        sweep_arm(&run, w);
        int64_t durable = live(w, store, life);
        sweep_mend(&run);
        SWEEP_CHECK(&run, run.fired || life == IS_LISTED || durable > 0);
        world_kill(w, 0);
        memfs_power_cut(w->disk, _i < LIVES ? MEMFS_LOSE_ALL : MEMFS_LOSE_SOME);
        expect_whole(w, &run, durable);
        world_free(w);
    }
}

TEST_LOOP(a_folder_that_a_kill_left_is_durable_before_its_records_are, LIVES)
{
    for (sweep run = {.kind = SWEEP_STOP}; sweep_next(&run);) {
        world *w = world_new(1, 0);
        repl_store *store = open_with_others(w);
        sweep_arm(&run, w);
        live(w, store, _i);
        sweep_mend(&run);
        world_kill(w, 0);
        store = open_store(w, 0);
        repl__store_lend(store);
        int64_t durable = live(w, store, IS_RESET_AND_WRITTEN);
        SWEEP_CHECK(&run, durable > NEW_START);
        world_kill(w, 0);
        memfs_power_cut(w->disk, MEMFS_LOSE_ALL);
        expect_whole(w, &run, durable);
        world_free(w);
    }
}

TEST_LOOP(a_creation_that_failed_and_was_repeated_outlasts_a_power_cut, SWEEP_FAILURES)
{
    for (sweep run = {.kind = _i}; sweep_next(&run);) {
        world *w = world_new(1, 0);
        repl_store *store = open_with_others(w);
        sweep_arm(&run, w);
        live(w, store, IS_LISTED);
        sweep_mend(&run);
        world_advance(w, 3000);
        world_kill(w, 0);
        memfs_power_cut(w->disk, MEMFS_LOSE_ALL);
        expect_whole(w, &run, 0);
        world_free(w);
    }
}

TEST(a_folder_that_a_kill_left_is_made_durable_as_a_lone_log_too)
{
    world *w = world_new(1, 0);
    repl_store *store = open_with_others(w);
    repl_log *log = NULL;
    OK(AS_NODE(w, repl_store_add(store, "t", 0, NULL, &log, ERR)));
    world_kill(w, 0);
    OK(repl_log_open(w->engine, DATA "/t-0", 0, &log, ERR));
    OK(repl_log_reset(log, NEW_START, ERR));
    append_records(w, log, 1);
    OK(repl_log_sync(log, ERR));
    ck_assert_int_eq(memfs_durable_length(w->disk, segment_file(NEW_START, ".log")), BATCH_BYTES);
    OK(repl_log_close(log, ERR));
    world_free(w);
}

TEST(a_new_partition_takes_two_syncs)
{
    world *w = world_new(1, 0);
    repl_store *store = open_with_others(w);
    const memfs_counts before = *memfs_count(w->disk);
    repl_log *log = NULL;
    OK(AS_NODE(w, repl_store_add(store, "t", 0, NULL, &log, ERR)));
    OK(repl_log_status(log, ERR));
    ck_assert_uint_eq(memfs_count(w->disk)->file_syncs, before.file_syncs + 1);
    ck_assert_uint_eq(memfs_count(w->disk)->dir_syncs, before.dir_syncs + 1);
    world_kill(w, 0);
    world_free(w);
}

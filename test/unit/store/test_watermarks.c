/* A node's watermarks between two checkpoints. No time passes here, so none is written by timer. */
#include "fixture.h"

#include <errno.h>

#include "base/engine.h"
#include "store/store.h"

#define NOTES DATA "/repl.watermarks"
#define MANY 1000

static world *w;
static repl_store *store;
static const repl_uuid topic_id = {{1, 2, 3}};

static void open_as_node(void)
{
    const repl_store_options options = {.size = sizeof options, .flags = REPL_STORE_CREATE};
    OK(repl__enter(w->engine, ERR));
    OK(repl_store_open(w->engine, DATA, &options, &store, ERR));
    repl__store_control_watermarks(store);
    repl__leave(w->engine, 0);
    world_run_jobs(w);
}

static repl_log *log_of(int32_t partition)
{
    repl_log *log = NULL;
    while (repl_store_add(store, "t", partition, &topic_id, &log, ERR) == REPL_EAGAIN)
        ck_assert(world_run_jobs(w));
    world_run_jobs(w);
    OK(repl_log_status(log, ERR));
    return log;
}

static void write_synced(int32_t epoch, int count)
{
    OK(repl_log_set_epoch(log_of(0), epoch, ERR));
    append_records(w, log_of(0), count);
    OK(repl_log_sync(log_of(0), ERR));
    world_run_jobs(w);
}

static void commit(int64_t offset)
{
    OK(repl_log_set_watermark(log_of(0), offset, ERR));
}

/* t-0 has ten records of epoch 1, and eight are committed. */
static void start(void)
{
    w = world_new(1, REPL_ENV_HOST_JOBS);
    open_as_node();
    write_synced(1, 10);
    commit(8);
}

static void kill_process(void)
{
    world_kill(w, REPL_ENV_HOST_JOBS);
}

static void finish(void)
{
    close_store(w, store);
    ck_assert(!memfs_exists(w->disk, NOTES));
    world_free(w);
}

static int64_t watermark_after_kill(void)
{
    kill_process();
    open_as_node();
    return describe(log_of(0)).high_watermark;
}

/* Makes the file durable as it stands, as the kernel may at any time. */
static void write_back(void)
{
    OK(repl__fs_sync_path(&w->engine->env, NOTES, ERR));
    OK(repl__fs_sync_dir(&w->engine->env, DATA, ERR));
}

static int64_t watermark_after_power_cut(void)
{
    kill_process();
    memfs_power_cut(w->disk, MEMFS_LOSE_ALL);
    open_as_node();
    return describe(log_of(0)).high_watermark;
}

TEST(a_watermark_survives_kill_after_kill)
{
    start();
    ck_assert_int_eq(watermark_after_kill(), 8);
    ck_assert_int_eq(watermark_after_kill(), 8);
    commit(9);
    ck_assert_int_eq(watermark_after_kill(), 9);
    ck_assert_int_eq(watermark_after_power_cut(), 9);
    finish();
}

TEST(all_the_watermarks_of_a_turn_cost_one_write)
{
    static repl_log *logs[MANY];
    start();
    for (int32_t i = 1; i < MANY; i++) {
        logs[i] = log_of(i);
        append_records(w, logs[i], 2);
    }
    memfs_counts before = *memfs_count(w->disk);
    OK(repl__enter(w->engine, ERR));
    for (int32_t i = 1; i < MANY; i++)
        OK(repl_log_set_watermark(logs[i], 1 + i % 2, ERR));
    repl__leave(w->engine, 0);
    ck_assert_uint_eq(memfs_count(w->disk)->calls - before.calls, 1);
    ck_assert_int_eq(watermark_after_kill(), 8);
    for (int32_t i = 1; i < MANY; i++)
        ck_assert_int_eq(describe(log_of(i)).high_watermark, 1 + i % 2);
    finish();
}

TEST(the_file_is_bounded_and_keeps_idle_partitions)
{
    start();
    repl_log *busy = log_of(1);
    append_records(w, busy, 2);
    for (int i = 0; i < 20000; i++)
        OK(repl_log_set_watermark(busy, 1 + i % 2, ERR));
    ck_assert_uint_lt(length_of(w, NOTES), 257 << 10);
    ck_assert_int_eq(watermark_after_kill(), 8);
    ck_assert_int_eq(describe(log_of(1)).high_watermark, 2);
    finish();
}

TEST_LOOP(a_torn_or_garbled_block_leaves_the_one_before, 2)
{
    start();
    commit(10);
    kill_process();
    size_t length = 0;
    memfs_bytes(w->disk, NOTES, &length)[length - 6] ^= (uint8_t)_i;
    shorten(w, NOTES, length - !_i);
    ck_assert_int_eq(watermark_after_kill(), 8);
    finish();
}

TEST_LOOP(records_written_after_a_cut_are_not_taken_for_committed, 2)
{
    start();
    write_back();
    OK(repl_log_truncate(log_of(0), 3, ERR));
    write_synced(1, 10);
    ck_assert_int_eq(_i ? watermark_after_power_cut() : watermark_after_kill(), 3);
    finish();
}

TEST(a_cut_overrules_a_checkpoint_that_is_late)
{
    start();
    world_advance(w, 5000);
    memfs_fail_only(w->disk, NULL, "replication-offset", 1, EIO, true);
    OK(repl_log_truncate(log_of(0), 3, ERR));
    write_synced(2, 10);
    ck_assert_str_eq(text_of(w, WATERMARKS), "0\n1\nt 0 8\n");
    ck_assert_int_eq(watermark_after_kill(), 3);
    finish();
}

TEST(a_reset_that_a_kill_undoes_commits_nothing)
{
    start();
    OK(repl_log_reset(log_of(0), 100, ERR));
    ck_assert_int_eq(watermark_after_kill(), 8);
    finish();
}

TEST_LOOP(a_partition_that_is_made_again_under_the_same_id_starts_uncommitted, 2)
{
    start();
    write_back();
    OK(repl_store_remove(store, "t", 0, 0, ERR));
    write_synced(1, 10);
    ck_assert_int_eq(_i ? watermark_after_power_cut() : watermark_after_kill(), 0);
    finish();
}

TEST(a_note_past_the_log_s_end_does_not_cover_what_is_written_there_next)
{
    start();
    append_records(w, log_of(0), 5);
    commit(15);
    write_back();
    ck_assert_int_eq(watermark_after_power_cut(), 10);
    write_synced(1, 10);
    ck_assert_int_eq(watermark_after_power_cut(), 10);
    finish();
}

/* It knows nothing of the file, as Kafka does not. It stops cleanly, or writes in a new epoch. */
TEST_LOOP(another_program_s_records_are_not_taken_for_committed, 2)
{
    static uint8_t notes[256];
    start();
    kill_process();
    size_t length = length_of(w, NOTES);
    memcpy(notes, memfs_bytes(w->disk, NOTES, &length), length);
    memfs_remove(w->disk, NOTES);
    open_as_node();
    OK(repl_log_truncate(log_of(0), 3, ERR));
    write_synced(1 + _i, 10);
    if (!_i)
        close_store(w, store);
    kill_process();
    memfs_put(w->disk, NOTES, notes, length);
    ck_assert_int_eq(watermark_after_kill(), 0);
    ck_assert_int_eq(watermark_after_kill(), 0);
    finish();
}

TEST(recovering_a_directory_hands_the_watermarks_to_kafka)
{
    start();
    kill_process();
    store = open_store(w, REPL_STORE_RECOVER_ONLY);
    ck_assert_str_eq(text_of(w, WATERMARKS), "0\n1\nt 0 8\n");
    finish();
}

TEST(a_failed_write_is_reported_and_made_up_for)
{
    start();
    append_records(w, log_of(1), 1);
    memfs_fail_only(w->disk, "write_at", "repl.watermarks", 1, MEMFS_SHORT_WRITE, false);
    commit(10);
    ck_assert_ptr_nonnull(strstr(w->messages, "a kill would put the high watermarks back"));
    OK(repl_log_set_watermark(log_of(1), 1, ERR));
    ck_assert_int_eq(watermark_after_kill(), 10);
    finish();
}

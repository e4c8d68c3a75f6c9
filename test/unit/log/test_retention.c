#include <errno.h>

#include "fixture.h"
#include "log/tiered.h"

TEST_LOOP(expired_segments_go_once_the_watermark_passes_them, BOTH_MODES)
{
    fixture f;
    fixture_open(&f, _i, SETTINGS(SMALL_SEGMENTS));
    append_many(&f, 12);
    world_advance(f.w, 600000);
    expect_records(&f, 0, 12);
    OK(repl_log_set(f.log, "retention.ms", "1000", ERR));
    OK(repl_log_set_watermark(f.log, 9, ERR));
    world_advance(f.w, 300000);
    expect_records(&f, 5, 12);
    OK(repl_log_set_watermark(f.log, 12, ERR));
    maintain(&f);
    reopen(&f);
    expect_records(&f, 12, 12);
    ck_assert_int_eq(length_of(&f, path_of(10, ".log")), -1);
    fixture_end(&f);
}

TEST_LOOP(retention_by_size_leaves_at_least_the_limit, BOTH_MODES)
{
    fixture f;
    fixture_open(&f, _i, SETTINGS(SMALL_SEGMENTS, "retention.bytes", "700"));
    append_many(&f, 17);
    maintain(&f);
    expect_records(&f, 10, 17);
    FAILS(repl_log_delete_before(f.log, 18, ERR), REPL_ERANGE, "high watermark");
    delete_before(&f, 16);
    cut_power(&f, MEMFS_LOSE_ALL);
    OK(try_open(&f));
    expect_records(&f, 16, 17);
    fixture_end(&f);
}

TEST(a_tiered_log_deletes_nothing_until_told)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS, "local.retention.bytes", "1"));
    repl__log_set_tiered(f.log, true);
    append_many(&f, 12);
    reopen(&f);
    maintain(&f);
    expect_records(&f, 0, 12);
    repl__log_set_deletion_limit(f.log, 7);
    maintain(&f);
    reopen(&f);
    expect_records(&f, 5, 12);
    ck_assert_int_eq(describe(&f).start_offset, 0);
    FAILS(repl_log_truncate(f.log, 6, ERR), REPL_EINVAL, "tier");
    fixture_end(&f);
}

TEST_LOOP(the_cap_refuses_until_records_are_deleted, BOTH_MODES)
{
    fixture f;
    fixture_open(&f, _i, SETTINGS("repl.disk.max.bytes", "20000"));
    int rc;
    while (!(rc = try_append(&f, (batch_spec){0}, NULL)))
        ck_assert_uint_le(memfs_total_bytes(f.w->disk), 20000);
    FAILS(rc, REPL_ENOSPC, "repl.disk.max.bytes");
    ck_assert_int_gt(describe(&f).end_offset, 150);
    OK(repl_log_delete_before(f.log, describe(&f).end_offset, ERR));
    append_many(&f, 150);
    fixture_end(&f);
}

TEST_LOOP(the_cap_can_drop_the_oldest_records, BOTH_MODES)
{
    fixture f;
    fixture_open(&f, _i,
                 SETTINGS("repl.disk.max.bytes", "20000", "repl.disk.full.policy", "drop-oldest"));
    for (int i = 0; i < 600; i++) {
        append_many(&f, 1);
        ck_assert_uint_le(memfs_total_bytes(f.w->disk), 20000);
    }
    int64_t start = describe(&f).start_offset;
    ck_assert(start > 400 && start < 470);
    FAILS(try_append(&f, (batch_spec){.value_bytes = 19000}, NULL), REPL_ENOSPC, "");
    expect_records(&f, start, 600);
    fixture_end(&f);
}

TEST(cursors_are_durable_and_stay_inside_the_log)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    append_many(&f, 9);
    OK(repl_log_set_cursor(f.log, "a", 3, ERR));
    OK(repl_log_set_cursor(f.log, "b", 8, ERR));
    FAILS(repl_log_set_cursor(f.log, "b", 10, ERR), REPL_ERANGE, "");
    FAILS(repl_log_set_cursor(f.log, "", 1, ERR), REPL_EINVAL, "name");
    OK(repl_log_remove_cursor(f.log, "a", ERR));
    truncate_log(&f, 6);
    cut_power(&f, MEMFS_LOSE_ALL);
    OK(try_open(&f));
    int64_t a;
    int64_t b;
    OK(repl_log_get_cursor(f.log, "a", &a, ERR));
    OK(repl_log_get_cursor(f.log, "b", &b, ERR));
    ck_assert(a == 0 && b == 6);
    fixture_end(&f);
}

TEST_LOOP(a_cut_does_not_change_bytes_that_a_peer_is_being_sent, BOTH_MODES)
{
    fixture f;
    fixture_open(&f, _i, NULL);
    append_many(&f, 6);
    const repl__log_query query = {.most_bytes = 1000};
    repl__log_range range;
    OK(repl__log_locate(f.log, &query, &range, ERR));
    OK(repl__file_lend(range.file, ERR));
    OK(repl_log_truncate(f.log, 2, ERR));
    FAILS(repl_log_status(f.log, ERR), _i ? REPL_EAGAIN : 0, "");
    append(&f, (batch_spec){.tag = 77});
    uint8_t sent[6 * BATCH_BYTES];
    OK(repl__fd_read(&range.file->fd, 0, sent, sizeof sent, ERR));
    ck_assert_int_eq(repl__batch_max_timestamp(sent + 2 * BATCH_BYTES), T0 + 20);
    repl__file_return(range.file);
    ck_assert_str_eq(tags_from(&f, 0, 0), "0 1 77");
    fixture_end(&f);
}

TEST(truncating_to_a_segments_base_leaves_it_ready_for_appends)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS));
    append_many(&f, 12);
    truncate_log(&f, 5);
    append_many(&f, 2);
    ck_assert_uint_eq(describe(&f).segment_count, 2);
    expect_records(&f, 0, 7);
    fixture_end(&f);
}

TEST_LOOP(many_segments_work_with_few_descriptors, BOTH_MODES)
{
    fixture f;
    fixture_open(&f, _i, SETTINGS("segment.bytes", "128", "repl.max.open.files", "8"));
    append_many(&f, 300);
    reopen(&f);
    ck_assert_uint_eq(describe(&f).segment_count, 300);
    expect_records(&f, 0, 300);
    ck_assert_uint_le(memfs_count(f.w->disk)->most_open_files, 12);
    fixture_end(&f);
}

TEST(setting_a_cursor_again_syncs_what_an_earlier_process_left_unsynced)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    append_many(&f, 3);
    reopen(&f);
    memfs_fail_only(f.w->disk, "sync_dir", NULL, 1, EIO, true);
    FAILS(repl_log_set_cursor(f.log, "a", 2, ERR), REPL_EIO, DIR);
    kill_process(&f);
    OK(try_open(&f));
    OK(repl_log_set_cursor(f.log, "a", 2, ERR));
    cut_power(&f, MEMFS_LOSE_ALL);
    OK(try_open(&f));
    int64_t offset;
    OK(repl_log_get_cursor(f.log, "a", &offset, ERR));
    ck_assert_int_eq(offset, 2);
    fixture_end(&f);
}

TEST(a_cut_whose_sync_was_interrupted_is_synced_by_the_next_load)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    append_many(&f, 6);
    sync_log(&f);
    memfs_fail_only(f.w->disk, "sync_file", ".log", 1, EIO, true);
    FAILS(repl_log_truncate(f.log, 2, ERR), REPL_EIO, ".log");
    kill_process(&f);
    OK(try_open(&f));
    cut_power(&f, MEMFS_LOSE_ALL);
    OK(try_open(&f));
    expect_records(&f, 0, 2);
    fixture_end(&f);
}

TEST(the_cap_counts_the_indexes_of_aborted_transactions)
{
    fixture f;
    fixture_open(&f, 0,
                 SETTINGS("repl.disk.max.bytes", "100000", "repl.disk.full.policy", "drop-oldest"));
    for (int32_t i = 0; i < 1500; i++) {
        append(&f, (batch_spec){.producer_id = 1, .sequence = i, .transactional = true});
        end_transaction(&f, 1, 0);
        ck_assert_uint_le(memfs_total_bytes(f.w->disk), 100000);
        if (i == 700)
            reopen(&f);
    }
    ck_assert_uint_gt(memfs_total_bytes(f.w->disk), 75000);
    fixture_end(&f);
}

TEST_LOOP(the_cap_counts_indexes_as_they_were_written, 2)
{
    const char *intervals[] = {"0", "100000"};
    fixture f;
    fixture_open(&f, 0,
                 SETTINGS("repl.disk.max.bytes", "100000", "index.interval.bytes", intervals[_i]));
    append_many(&f, 700);
    OK(repl_engine_set(f.w->engine, "index.interval.bytes", intervals[!_i], ERR));
    reopen(&f);
    while (!try_append(&f, (batch_spec){0}, NULL))
        continue;
    sync_log(&f);
    ck_assert_uint_le(memfs_total_bytes(f.w->disk), 100000);
    ck_assert_uint_gt(memfs_total_bytes(f.w->disk), 95000);
    fixture_end(&f);
}

static void lend_everything(repl_log *log)
{
    repl__log_query query = {.most_bytes = SIZE_MAX / 2};
    repl__log_range range;
    for (; query.offset < log->offsets.end; query.offset = range.next_offset)
        OK(repl__log_locate(log, &query, &range, ERR));
}

/* The disk is no larger than the cap, so a copy that passed it would take the log offline. */
TEST_LOOP(a_replica_that_has_filled_the_cap_is_truncated_within_it, BOTH_MODES)
{
    fixture f;
    fixture_open(&f, _i, SETTINGS("repl.disk.max.bytes", "200000"));
    memfs_set_capacity(f.w->disk, 200000);
    OK(repl_log_set_watermark(f.log, 0, ERR));
    int rc;
    while (!(rc = try_append(&f, (batch_spec){0}, NULL)))
        continue;
    FAILS(rc, REPL_ENOSPC, "repl.disk.max.bytes");
    int64_t end = describe(&f).end_offset;
    OK(repl_log_set_watermark(f.log, end, ERR));
    lend_everything(f.log);
    uint64_t written = memfs_count(f.w->disk)->bytes_written;
    truncate_log(&f, end - 1);
    ck_assert_uint_gt(memfs_count(f.w->disk)->bytes_written - written, 15000);
    ck_assert_int_eq(describe(&f).end_offset, end - 1);
    fixture_end(&f);
}

TEST(truncations_that_copy_take_turns_under_the_cap)
{
    fixture f;
    fixture_begin(&f, 1, REPL_ENV_HOST_JOBS, SETTINGS("repl.disk.max.bytes", "200000"));
    repl__disk_budget budget;
    repl__disk_budget_init(&budget);
    repl__log_options options = REPL__LOG_OPTIONS_INIT;
    options.create = true;
    options.budget = &budget;
    repl_log *logs[2];
    for (int i = 0; i < 2; i++) {
        OK(repl__enter(f.w->engine, ERR));
        OK(repl__leave(f.w->engine,
                       repl__log_new(f.w->engine, i ? DIR : "/data/u-0", &options, &f.log, ERR)));
        logs[i] = f.log;
        append(&f, (batch_spec){0});
        append_many(&f, 199);
        sync_log(&f);
        lend_everything(f.log);
    }
    OK(repl_engine_set(f.w->engine, "repl.disk.max.bytes", "70000", ERR));
    for (int i = 0; i < 2; i++)
        OK(repl_log_truncate(logs[i], 199, ERR));
    repl_job *job = repl_engine_take_job(f.w->engine);
    ck_assert_ptr_null(repl_engine_take_job(f.w->engine));
    repl_job_run(job);
    OK(repl_engine_finish_job(f.w->engine, job, ERR));
    world_run_jobs(f.w);
    expect_records(&f, 0, 199);
    close_log(&f);
    f.log = logs[0];
    expect_records(&f, 0, 199);
    fixture_end(&f);
}

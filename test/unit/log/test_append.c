#include <errno.h>

#include "fixture.h"
#include "support/legacy_messages.h"

#define REJECTS(call, kafka)                                                                       \
    do {                                                                                           \
        FAILS(call, REPL_EREJECTED, "");                                                           \
        ck_assert_int_eq(test_error.kafka_code, kafka);                                            \
    } while (0)

TEST_LOOP(segments_roll_by_size_and_are_found_again, BOTH_MODES)
{
    fixture f;
    fixture_open(&f, _i, SETTINGS(SMALL_SEGMENTS));
    append_many(&f, 23);
    ck_assert_uint_eq(describe(&f).segment_count, 5);
    expect_records(&f, 0, 23);
    reopen(&f);
    expect_records(&f, 0, 23);
    ck_assert_int_eq(length_of(&f, path_of(5, ".log")), 5 * BATCH_BYTES);
    ck_assert_int_eq(length_of(&f, path_of(5, ".index")), 2 * REPL__OFFSET_ENTRY_BYTES);
    ck_assert_int_eq(repl__load_i32(bytes_of(&f, path_of(5, ".index"))), 2);
    ck_assert_int_eq(repl__load_i32(bytes_of(&f, path_of(5, ".index")) + 4), 2 * BATCH_BYTES);
    ck_assert_int_eq(offset_at_time(&f, T0 + 71), 8);
    ck_assert_int_eq(offset_at_time(&f, REPL_TIME_GREATEST), 22);
    ck_assert_int_eq(offset_at_time(&f, T0 + 221), -1);
    fixture_end(&f);
}

TEST(one_bad_batch_refuses_the_whole_call)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS("segment.bytes", "500", "max.message.bytes", "300"));
    put_batch(&f, (batch_spec){0});
    put_batch(&f, (batch_spec){0});
    f.batch.data[f.batch.length - 2] ^= 1;
    REJECTS(send_as_leader(&f, NULL), 2);
    REJECTS(try_append(&f, (batch_spec){.value_bytes = 400}, NULL), 10);
    REJECTS(try_append(&f, (batch_spec){.timestamp = T0 + 3600001}, NULL), 32);
    for (int i = 0; i < 6; i++)
        put_batch(&f, (batch_spec){0});
    REJECTS(send_as_leader(&f, NULL), 18);
    ck_assert_int_eq(length_of(&f, path_of(0, ".log")), 0);
    fixture_end(&f);
}

TEST(the_topic_decides_the_codec_and_the_time)
{
    fixture f;
    fixture_open(&f, 0,
                 SETTINGS("compression.type", "gzip", "message.timestamp.type", "LogAppendTime"));
    repl_append_info info = {.size = sizeof info};
    OK(try_append(&f, (batch_spec){.timestamp = 5, .codec = REPL_CODEC_LZ4, .tag = 7}, &info));
    ck_assert_int_eq(info.append_time_ms, T0);
    ck_assert_int_eq(repl__batch_codec(bytes_of(&f, path_of(0, ".log"))), REPL_CODEC_GZIP);
    ck_assert_int_eq(offset_at_time(&f, T0), 0);
    ck_assert_str_eq(tags_from(&f, 0, REPL_READ_UNCOMMITTED), "7");
    fixture_end(&f);
}

TEST(copying_old_data_does_not_roll_at_each_append)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS("segment.ms", "1000"));
    for (int i = 0; i < 5; i++)
        replicate(&f, (batch_spec){.base_offset = i, .timestamp = 1000 + 250 * i});
    reopen(&f);
    ck_assert_uint_eq(describe(&f).segment_count, 1);
    replicate(&f, (batch_spec){.base_offset = 5, .timestamp = 2001});
    ck_assert_uint_eq(describe(&f).segment_count, 2);
    fixture_end(&f);
}

TEST(a_retry_is_a_duplicate_across_a_wrap_and_a_kill)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    const batch_spec wrapping = {.producer_id = 9, .sequence = INT32_MAX, .count = 2};
    append(&f, wrapping);
    append(&f, (batch_spec){.producer_id = 9, .sequence = 1});
    reopen(&f);
    append(&f, (batch_spec){.producer_id = 9, .sequence = 2});
    kill_process(&f);
    OK(try_open(&f));
    repl_append_info info = {.size = sizeof info};
    OK(try_append(&f, wrapping, &info));
    ck_assert(info.flags == REPL_APPEND_DUPLICATE && info.first_offset == 0 &&
              info.last_offset == 1);
    REJECTS(try_append(&f, (batch_spec){.producer_id = 9, .sequence = 9}, NULL), 45);
    put_batch(&f, (batch_spec){.producer_id = 9, .sequence = 2});
    put_batch(&f, (batch_spec){.producer_id = 9, .sequence = 3});
    REJECTS(send_as_leader(&f, NULL), 46);
    ck_assert_int_eq(describe(&f).end_offset, 4);
    world_advance(f.w, 25 * 3600 * 1000);
    append(&f, (batch_spec){.producer_id = 9, .sequence = 99});
    fixture_end(&f);
}

TEST(a_write_that_finds_the_disk_full_leaves_no_trace)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    append(&f, (batch_spec){.producer_id = 9});
    const batch_spec next = {.producer_id = 9, .sequence = 1};
    memfs_fail_only(f.w->disk, "write_at", ".log", 1, MEMFS_SHORT_WRITE, false);
    FAILS(try_append(&f, next, NULL), REPL_ENOSPC, ".log");
    ck_assert_int_eq(length_of(&f, path_of(0, ".log")), BATCH_BYTES);
    ck_assert_int_eq(append(&f, next), 1);
    ck_assert_int_eq(describe(&f).end_offset, 2);
    fixture_end(&f);
}

TEST(a_transaction_is_unstable_until_its_marker_is_committed)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    append(&f, (batch_spec){.tag = 1});
    append(&f, (batch_spec){.tag = 2, .producer_id = 9, .transactional = true});
    append(&f, (batch_spec){.tag = 3});
    OK(repl_log_set_watermark(f.log, 3, ERR));
    end_transaction(&f, 9, 0);
    ck_assert_int_eq(describe(&f).stable_offset, 1);
    OK(repl_log_set_watermark(f.log, 4, ERR));
    ck_assert_str_eq(tags_from(&f, 0, REPL_READ_COMMITTED), "1 3");
    ck_assert_str_eq(tags_from(&f, 0, REPL_READ_UNCOMMITTED), "1 2 3");
    ck_assert_str_eq(tags_from(&f, 0, REPL_READ_DURABLE), "");
    truncate_log(&f, 3);
    ck_assert_int_eq(describe(&f).stable_offset, 1);
    truncate_log(&f, 1);
    append(&f, (batch_spec){.tag = 4});
    OK(repl_log_set_watermark(f.log, 2, ERR));
    ck_assert_str_eq(tags_from(&f, 0, REPL_READ_COMMITTED), "1 4");
    fixture_end(&f);
}

TEST_LOOP(a_follower_keeps_gaps_and_drops_a_partial_batch, BOTH_MODES)
{
    fixture f;
    fixture_open(&f, _i, NULL);
    append_many(&f, 1);
    sync_log(&f);
    put_batch(&f, (batch_spec){.base_offset = 5, .tag = 5, .epoch = 2});
    put_batch(&f, (batch_spec){.base_offset = 6, .tag = 6, .epoch = 2});
    f.batch.length--;
    OK(send_as_follower(&f));
    replicate(&f, (batch_spec){.base_offset = 5000000000, .tag = 7, .epoch = 2});
    put_batch(&f, (batch_spec){.base_offset = 3});
    FAILS(send_as_follower(&f), REPL_ERANGE, "below the log's end");
    kill_process(&f);
    OK(try_open(&f));
    ck_assert_str_eq(tags_from(&f, 0, REPL_READ_APPENDED), "0 5 7");
    fixture_end(&f);
}

TEST_LOOP(an_empty_follower_restarts_at_the_base_of_a_straddling_batch, BOTH_MODES)
{
    fixture f;
    fixture_open(&f, _i, NULL);
    OK(repl_log_set_watermark(f.log, 0, ERR));
    OK(repl_log_reset(f.log, 12, ERR));
    world_run_jobs(f.w);
    ck_assert_int_eq(describe(&f).high_watermark, 12);
    replicate(&f, (batch_spec){.base_offset = 10, .count = 5});
    ck_assert(describe(&f).start_offset == 10 && describe(&f).end_offset == 15);
    fixture_end(&f);
}

TEST(old_formats_are_replicated_recovered_and_read)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    repl__buffer inner = repl__buffer_on(f.batch.mem);
    legacy_put(&f.batch, (legacy_message){0, 0, 0, -1, NULL, "zero"});
    legacy_put(&inner, (legacy_message){1, 0, 0, T0, NULL, "one"});
    legacy_put(&inner, (legacy_message){1, 0, 1, T0 + 1, NULL, "two"});
    legacy_wrap(&f.batch, (legacy_message){1, REPL_CODEC_GZIP, 2, T0 + 1, NULL, NULL}, &inner);
    repl__buffer_release(&inner);
    OK(send_as_follower(&f));
    ck_assert_int_eq(append(&f, (batch_spec){0}), 3);
    kill_process(&f);
    OK(try_open(&f));
    int64_t offset = 1;
    repl_record record;
    OK(try_read(&f, &offset, REPL_READ_COMMITTED, &record));
    ck_assert_mem_eq(record.value, "one", 3);
    ck_assert_int_eq(offset_at_time(&f, T0 + 1), 2);
    fixture_end(&f);
}

TEST(a_read_gives_whole_batches_within_the_buffer)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    append_many(&f, 300);
    static uint8_t data[20050];
    size_t length;
    int64_t offset = 7;
    FAILS(repl_log_read(f.log, &offset, 0, data, 99, &length, ERR), REPL_ELIMIT, "100 bytes");
    OK(repl_log_read(f.log, &offset, 0, data, sizeof data, &length, ERR));
    ck_assert(length == 20000 && offset == 207 && repl__batch_base_offset(data) == 7);
    OK(repl_log_read(f.log, &offset, 0, data, sizeof data, &length, ERR));
    FAILS(repl_log_read(f.log, &offset, 0, data, sizeof data, &length, ERR), REPL_EEND, "");
    offset++;
    FAILS(repl_log_read(f.log, &offset, 0, data, sizeof data, &length, ERR), REPL_ERANGE, "300");
    fixture_end(&f);
}

TEST(steady_appends_allocate_nothing_and_an_idle_log_is_small)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    const repl_record record = {
        .size = sizeof record, .value = (const uint8_t[900]){0}, .value_length = 900};
    uint64_t allocations = 0;
    for (int i = 0; i < 6000; i++) {
        allocations = i == 2000 ? f.w->allocations : allocations;
        OK(repl_log_append_record(f.log, &record, NULL, ERR));
    }
    ck_assert_uint_eq(f.w->allocations, allocations);
    world_advance(f.w, 31000);
    ck_assert_int_eq(describe(&f).durable_offset, 6000);
    size_t idle_bytes = f.w->live_bytes;
    close_log(&f);
    ck_assert_uint_le(idle_bytes - f.w->live_bytes, 4096);
    fixture_end(&f);
}

TEST(a_sync_vouches_only_for_what_it_saw_and_later_calls_share_the_next)
{
    fixture f;
    fixture_open(&f, REPL_ENV_HOST_JOBS, NULL);
    append_many(&f, 2);
    OK(repl_log_sync(f.log, ERR));
    repl_job *job = repl_engine_take_job(f.w->engine);
    for (int i = 0; i < 10; i++) {
        append_many(&f, 1);
        OK(repl_log_sync(f.log, ERR));
    }
    ck_assert_ptr_null(repl_engine_take_job(f.w->engine));
    repl_job_run(job);
    OK(repl_engine_finish_job(f.w->engine, job, ERR));
    ck_assert_int_eq(describe(&f).durable_offset, 2);
    uint64_t syncs = memfs_count(f.w->disk)->file_syncs;
    ck_assert_uint_eq(world_run_jobs(f.w), 1);
    ck_assert_uint_eq(memfs_count(f.w->disk)->file_syncs, syncs + 1);
    ck_assert_int_eq(describe(&f).durable_offset, 12);
    fixture_end(&f);
}

TEST(a_failed_fsync_takes_the_log_offline_and_its_bytes_are_written_again)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    append_many(&f, 3);
    memfs_fail_only(f.w->disk, "sync_file", ".log", 1, EIO, false);
    FAILS(repl_log_sync(f.log, ERR), REPL_EIO, ".log");
    FAILS(try_append(&f, (batch_spec){0}, NULL), REPL_EOFFLINE, ".log");
    ck_assert_int_eq(describe(&f).durable_offset, 0);
    FAILS(repl_log_close(f.log, ERR), REPL_EIO, ".log");
    uint64_t written = memfs_count(f.w->disk)->bytes_written;
    memfs_fail_only(f.w->disk, "write_at", ".log", 1, EIO, false);
    FAILS(try_open(&f), REPL_EIO, ".log");
    OK(try_open(&f));
    ck_assert_uint_ge(memfs_count(f.w->disk)->bytes_written - written, 3 * BATCH_BYTES);
    fixture_end(&f);
}

TEST_LOOP(a_failed_write_of_the_abort_index_reuses_no_offset_and_exposes_no_record, 2)
{
    const int code = _i ? REPL_EIO : REPL_ENOSPC;
    fixture f;
    fixture_open(&f, 0, NULL);
    append(&f, (batch_spec){.tag = 1, .producer_id = 9, .transactional = true});
    memfs_fail_only(f.w->disk, "write_at", ".txnindex", 1, _i ? EIO : MEMFS_SHORT_WRITE, true);
    end_transaction(&f, 9, 0);
    FAILS(repl_log_sync(f.log, ERR), code, ".txnindex");
    ck_assert_int_eq(describe(&f).end_offset, 2);
    if (code == REPL_ENOSPC)
        ck_assert_str_eq(tags_from(&f, 0, REPL_READ_COMMITTED), "");
    kill_process(&f);
    OK(try_open(&f));
    ck_assert_int_eq(append(&f, (batch_spec){.tag = 2}), 2);
    ck_assert_str_eq(tags_from(&f, 0, REPL_READ_COMMITTED), "2");
    ck_assert_int_eq(length_of(&f, path_of(0, ".txnindex")), REPL__ABORT_ENTRY_BYTES);
    fixture_end(&f);
}

TEST(a_fault_keeps_its_code_when_there_is_no_memory_for_its_text)
{
    fixture f;
    fixture_open(&f, REPL_ENV_HOST_JOBS, NULL);
    append_many(&f, 1);
    memfs_fail_only(f.w->disk, "sync_file", ".log", 1, EIO, false);
    OK(repl_log_sync(f.log, ERR));
    f.w->fail_allocation = f.w->allocations + 1;
    f.w->keep_failing = true;
    world_run_jobs(f.w);
    f.w->fail_allocation = 0;
    FAILS(repl_log_status(f.log, ERR), REPL_EIO, DIR);
    FAILS(try_append(&f, (batch_spec){0}, NULL), REPL_EOFFLINE, repl_strerror(REPL_EIO));
    fixture_end(&f);
}

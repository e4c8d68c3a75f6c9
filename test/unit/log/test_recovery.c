#include <errno.h>

#include "fixture.h"

static repl__log_options kafka_options(bool clean, int64_t recovery_point)
{
    repl__log_options options = REPL__LOG_OPTIONS_INIT;
    options.clean = clean;
    options.recovery_point = recovery_point;
    return options;
}

/* Twelve records in three segments, as Kafka would leave them. */
static void write_like_kafka(fixture *f)
{
    fixture_open(f, 0, SETTINGS(SMALL_SEGMENTS));
    f->settings = NULL;
    append_many(f, 12);
    close_log(f);
    remove_private_files(f);
}

/* Once librepl has listed the segments, a load leaves their indexes for their first use. */
static void write_like_kafka_and_list(fixture *f)
{
    write_like_kafka(f);
    OK(try_open_with(f, kafka_options(true, 12)));
    close_log(f);
}

TEST_LOOP(any_garbled_byte_above_the_last_sync_is_cut, BATCH_BYTES)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    append_many(&f, 2);
    sync_log(&f);
    append_many(&f, 2);
    kill_process(&f);
    bytes_of(&f, path_of(0, ".log"))[3 * BATCH_BYTES + _i] ^= 0x10;
    OK(try_open(&f));
    expect_records(&f, 0, 3);
    expect_message(&f, "torn tail");
    fixture_end(&f);
}

TEST(damage_below_the_last_sync_cuts_nothing)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    for (int i = 0; i < 2; i++) {
        append_many(&f, 3);
        sync_log(&f);
    }
    kill_process(&f);
    bytes_of(&f, path_of(0, ".log"))[4 * BATCH_BYTES + 80] ^= 1;
    FAILS(try_open(&f), REPL_ECORRUPT, "damage to synced data");
    ck_assert(test_error.offset == 4 && test_error.position == 4 * BATCH_BYTES);
    ck_assert_int_eq(length_of(&f, path_of(0, ".log")), 6 * BATCH_BYTES);
    fixture_end(&f);
}

TEST(kafkas_recovery_point_divides_damage_from_a_torn_tail)
{
    fixture f;
    write_like_kafka(&f);
    bytes_of(&f, path_of(5, ".log"))[2 * BATCH_BYTES + 80] ^= 1;
    FAILS(try_open_with(&f, kafka_options(false, -1)), REPL_ECORRUPT, "offset 7");
    FAILS(try_open_with(&f, kafka_options(false, 8)), REPL_ECORRUPT, "offset 7");
    OK(try_open_with(&f, kafka_options(false, 5)));
    expect_records(&f, 0, 7);
    ck_assert_int_eq(length_of(&f, path_of(10, ".log")), -1);
    fixture_end(&f);
}

TEST(a_restart_reads_little_of_what_was_synced)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    for (int i = 0; i < 21; i++) {
        append(&f, (batch_spec){.value_bytes = 1000000});
        sync_log(&f);
    }
    kill_process(&f);
    memfs_counts *counts = memfs_count(f.w->disk);
    memfs_counts before = *counts;
    OK(try_open(&f));
    ck_assert_uint_lt(counts->bytes_read - before.bytes_read, 5 << 20);
    ck_assert_uint_eq(counts->file_syncs + counts->dir_syncs, before.file_syncs + before.dir_syncs);
    close_log(&f);
    before = *counts;
    OK(try_open(&f));
    ck_assert_int_eq(describe(&f).durable_offset, 21);
    close_log(&f);
    ck_assert_uint_lt(counts->bytes_read - before.bytes_read, 1000);
    ck_assert_uint_eq(counts->file_syncs + counts->dir_syncs, before.file_syncs + before.dir_syncs);
    fixture_end(&f);
}

static void take_step(fixture *f)
{
    OK(repl__enter(f->w->engine, ERR));
    repl__log_load_step(f->log);
    OK(repl__leave(f->w->engine, 0));
}

TEST(a_recovery_goes_in_bounded_steps_and_keeps_its_work_when_killed)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    for (int i = 0; i < 20; i++)
        append(&f, (batch_spec){.value_bytes = 1000000});
    uint64_t total = describe(&f).length_bytes;
    kill_process(&f);
    repl__log_options options = REPL__LOG_OPTIONS_INIT;
    options.stepwise = true;
    OK(repl__log_new(f.w->engine, DIR, &options, &f.log, ERR));
    const repl__log_progress *progress = repl__log_progress_of(f.log);
    take_step(&f);
    ck_assert(progress->bytes_total == total && progress->bytes_done == 0);
    take_step(&f);
    ck_assert(progress->bytes_done > 0 && progress->bytes_done < 10000000);
    world_advance(f.w, 1000);
    take_step(&f);
    uint64_t done = progress->bytes_done;
    kill_process(&f);
    OK(try_open(&f));
    ck_assert_uint_eq(repl__log_progress_of(f.log)->bytes_total, total - done);
    ck_assert_int_eq(describe(&f).end_offset, 20);
    fixture_end(&f);
}

TEST(preallocated_files_are_trimmed)
{
    fixture f;
    write_like_kafka(&f);
    for (int64_t base = 5; base <= 10; base += 5) {
        resize_file(&f, path_of(base, ".log"), 4096);
        resize_file(&f, path_of(base, ".index"), 800);
        resize_file(&f, path_of(base, ".timeindex"), 1200);
    }
    OK(try_open_with(&f, kafka_options(false, 5)));
    expect_records(&f, 0, 12);
    ck_assert_uint_eq(repl__log_progress_of(f.log)->bytes_cut, 0);
    close_log(&f);
    ck_assert_int_eq(length_of(&f, path_of(5, ".log")), 5 * BATCH_BYTES);
    ck_assert_int_eq(length_of(&f, path_of(10, ".index")), 0);
    ck_assert_int_eq(length_of(&f, path_of(10, ".timeindex")), REPL__TIME_ENTRY_BYTES);
    ck_assert_int_eq(repl__load_i64(bytes_of(&f, path_of(10, ".timeindex"))), T0 + 110);
    ck_assert_int_gt(length_of(&f, path_of(12, ".snapshot")), 0);
    fixture_end(&f);
}

TEST(a_padded_time_index_does_not_make_retention_delete_its_segment)
{
    fixture f;
    write_like_kafka_and_list(&f);
    resize_file(&f, path_of(0, ".timeindex"), 1200);
    OK(try_open_with(&f, kafka_options(true, 12)));
    ck_assert_uint_eq(repl__log_progress_of(f.log)->bytes_total, 0);
    OK(repl_log_set(f.log, "retention.ms", "100000", ERR));
    maintain(&f);
    expect_records(&f, 0, 12);
    ck_assert_int_eq(length_of(&f, path_of(0, ".timeindex")), 2 * REPL__TIME_ENTRY_BYTES);
    fixture_end(&f);
}

TEST(a_wrong_index_entry_is_rebuilt_when_a_read_meets_it)
{
    fixture f;
    write_like_kafka_and_list(&f);
    bytes_of(&f, path_of(5, ".index"))[7] ^= 3;
    OK(try_open_with(&f, kafka_options(true, 12)));
    expect_records(&f, 0, 12);
    expect_message(&f, "rebuilding");
    fixture_end(&f);
}

TEST(all_but_the_log_files_can_be_rebuilt)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS));
    append(&f, (batch_spec){.producer_id = 9, .transactional = true, .tag = 99});
    append_many(&f, 5);
    OK(repl_log_set_epoch(f.log, 3, ERR));
    end_transaction(&f, 9, 0);
    append_many(&f, 5);
    close_log(&f);
    remove_private_files(&f);
    const char *suffixes[] = {".index", ".timeindex", ".txnindex", ".snapshot"};
    for (size_t i = 0; i < 13 * REPL__COUNT(suffixes); i++) {
        const char *path = path_of((int64_t)i / 4, suffixes[i % 4]);
        if (memfs_exists(f.w->disk, path))
            memfs_remove(f.w->disk, path);
    }
    memfs_put(f.w->disk, DIR "/" REPL__EPOCHS_FILE, "junk", 4);
    OK(try_open_with(&f, kafka_options(true, 12)));
    ck_assert_str_eq(tags_from(&f, 0, REPL_READ_COMMITTED), "1 2 3 4 5 7 8 9 10 11");
    close_log(&f);
    expect_text(&f, DIR "/" REPL__EPOCHS_FILE, "0\n2\n0 0\n3 6\n");
    fixture_end(&f);
}

TEST_LOOP(a_swap_is_finished_only_if_all_its_files_are_ready, 2)
{
    fixture f;
    write_like_kafka(&f);
    memfs_put(f.w->disk, path_of(0, ".log.swap"), bytes_of(&f, path_of(5, ".log")) + 400, 100);
    memfs_put(f.w->disk, path_of(0, ".index.swap"), "", 0);
    memfs_put(f.w->disk, path_of(0, _i ? ".timeindex.cleaned" : ".timeindex.swap"), "", 0);
    memfs_put(f.w->disk, path_of(3, ".log.deleted"), "x", 1);
    OK(try_open_with(&f, kafka_options(true, 12)));
    ck_assert_str_eq(tags_from(&f, 0, 0), _i ? "0 1 2 3 4 5 6 7 8 9 10 11" : "9 10 11");
    ck_assert_int_eq(length_of(&f, path_of(0, ".log.swap")), -1);
    ck_assert_int_eq(length_of(&f, path_of(3, ".log.deleted")), -1);
    fixture_end(&f);
}

TEST(a_record_that_kafka_has_outdated_is_dropped_and_a_high_start_wipes_nothing)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    append_many(&f, 4);
    close_log(&f);
    resize_file(&f, path_of(0, ".log"), 2 * BATCH_BYTES);
    repl__log_options options = kafka_options(false, 0);
    options.start_offset = 50;
    OK(try_open_with(&f, options));
    expect_records(&f, 0, 2);
    expect_message(&f, "past the end");
    fixture_end(&f);
}

TEST(a_recovery_point_from_before_a_truncation_is_not_believed)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    append_many(&f, 9);
    truncate_log(&f, 2);
    append_many(&f, 3);
    kill_process(&f);
    resize_file(&f, path_of(0, ".log"), 4 * BATCH_BYTES + 9);
    OK(try_open_with(&f, kafka_options(false, 9)));
    expect_records(&f, 0, 4);
    fixture_end(&f);
}

TEST(an_epoch_with_no_records_survives_a_restart_but_not_a_truncation)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    append_many(&f, 2);
    OK(repl_log_set_epoch(f.log, 4, ERR));
    sync_log(&f);
    cut_power(&f, MEMFS_LOSE_ALL);
    OK(try_open(&f));
    FAILS(repl_log_set_epoch(f.log, 3, ERR), REPL_EREJECTED, "older than 4");
    int32_t epoch;
    int64_t end;
    OK(repl_log_find_epoch(f.log, 2, &epoch, &end, ERR));
    ck_assert(epoch == 0 && end == 2);
    truncate_log(&f, 2);
    ck_assert_int_eq(describe(&f).leader_epoch, 0);
    fixture_end(&f);
}

TEST(a_failure_while_closing_is_returned)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    append_many(&f, 2);
    memfs_fail_only(f.w->disk, "write_at", ".timeindex", 1, ENOSPC, false);
    FAILS(repl_log_close(f.log, ERR), REPL_ENOSPC, ".timeindex");
    f.log = NULL;
    fixture_end(&f);
}

/* Two aborted records in each of a closed segment and the active one. */
static void write_aborts(fixture *f)
{
    fixture_open(f, 0, SETTINGS("segment.bytes", "500"));
    for (int32_t i = 0; i < 4; i++) {
        if (i % 2 == 0)
            append_many(f, 1);
        append(f, (batch_spec){.producer_id = 9, .sequence = i, .transactional = true, .tag = 99});
        end_transaction(f, 9, 0);
    }
    f->settings = NULL;
    ck_assert_uint_eq(describe(f).segment_count, 2);
}

TEST_LOOP(a_lost_or_shortened_abort_index_is_rebuilt, 8)
{
    const int64_t base = _i & 1 ? 5 : 0;
    const bool clean = _i & 2;
    fixture f;
    write_aborts(&f);
    sync_log(&f);
    if (clean)
        close_log(&f);
    cut_power(&f, MEMFS_LOSE_ALL);
    if (_i & 4)
        resize_file(&f, path_of(base, ".txnindex"), REPL__ABORT_ENTRY_BYTES);
    else if (length_of(&f, path_of(base, ".txnindex")) >= 0)
        memfs_remove(f.w->disk, path_of(base, ".txnindex"));
    OK(try_open_with(&f, kafka_options(clean, 10)));
    ck_assert_str_eq(tags_from(&f, 0, REPL_READ_COMMITTED), "0 5");
    reopen(&f);
    ck_assert_int_eq(length_of(&f, path_of(base, ".txnindex")), 2 * REPL__ABORT_ENTRY_BYTES);
    ck_assert_uint_eq(repl__log_progress_of(f.log)->bytes_total, 0);
    fixture_end(&f);
}

TEST(abort_indexes_that_kafka_wrote_are_guarded_once_they_have_been_seen)
{
    fixture f;
    write_aborts(&f);
    close_log(&f);
    remove_private_files(&f);
    OK(try_open_with(&f, kafka_options(true, 10)));
    close_log(&f);
    memfs_remove(f.w->disk, path_of(0, ".txnindex"));
    OK(try_open_with(&f, kafka_options(true, 10)));
    ck_assert_str_eq(tags_from(&f, 0, REPL_READ_COMMITTED), "0 5");
    fixture_end(&f);
}

TEST(a_replay_rebuilds_an_abort_index_that_it_finds_missing)
{
    fixture f;
    write_aborts(&f);
    close_log(&f);
    remove_private_files(&f);
    memfs_remove(f.w->disk, path_of(0, ".txnindex"));
    memfs_remove(f.w->disk, path_of(5, ".snapshot"));
    OK(try_open_with(&f, kafka_options(false, 5)));
    ck_assert_str_eq(tags_from(&f, 0, REPL_READ_COMMITTED), "0 5");
    fixture_end(&f);
}

TEST(a_clean_open_writes_nothing_after_the_start_has_passed_an_epoch)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    append_many(&f, 2);
    OK(repl_log_set_epoch(f.log, 4, ERR));
    append_many(&f, 2);
    delete_before(&f, 3);
    close_log(&f);
    uint64_t written = memfs_count(f.w->disk)->bytes_written;
    OK(try_open(&f));
    ck_assert_uint_eq(repl__log_epochs(f.log)->count, 1);
    close_log(&f);
    ck_assert_uint_eq(memfs_count(f.w->disk)->bytes_written, written);
    fixture_end(&f);
}

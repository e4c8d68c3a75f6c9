/* A read-only log beside a writer, and on what a writer has left. */
#include <errno.h>
#include <stdio.h>

#include "base/fs.h"
#include "fixture.h"

/* The same world, seen through a read-only handle. */
static fixture reader_of(const fixture *f)
{
    fixture r = {.w = f->w};
    OK(repl_log_open_read_only(f->w->engine, DIR, &r.log, ERR));
    return r;
}

static int64_t next_tag(fixture *r, int64_t *offset)
{
    repl_record record = {.size = sizeof record};
    OK(repl_log_read_record(r->log, offset, REPL_READ_APPENDED, &record, ERR));
    return repl__load_i64(record.value);
}

static void expect_no_record(fixture *r, int64_t offset, int code, const char *text)
{
    repl_record record = {.size = sizeof record};
    FAILS(repl_log_read_record(r->log, &offset, REPL_READ_APPENDED, &record, ERR), code, text);
}

/* Covers every name and byte in the directory. */
static uint64_t fingerprint(const fixture *f)
{
    const repl__env *env = &f->w->engine->env;
    repl__listing listing;
    uint64_t sum = 0;
    OK(repl__fs_list(env, DIR, &listing, ERR));
    for (size_t i = 0; i < listing.count; i++) {
        char path[REPL__PATH_BYTES];
        size_t length;
        OK(repl__path(path, DIR, ERR, "%s", listing.entries[i].name));
        const uint8_t *bytes = memfs_bytes(f->w->disk, path, &length);
        for (const char *at = path; *at; at++)
            sum = sum * 31 + (uint8_t)*at;
        for (size_t at = 0; at < length; at++)
            sum = sum * 31 + bytes[at] + 1;
    }
    repl__listing_release(env, &listing);
    return sum + memfs_count(f->w->disk)->bytes_written + memfs_count(f->w->disk)->file_syncs;
}

TEST_LOOP(a_reader_follows_appends_and_rolls_and_changes_nothing, BOTH_MODES)
{
    fixture f;
    fixture_open(&f, _i, SETTINGS(SMALL_SEGMENTS));
    fixture r = reader_of(&f);
    int64_t offset = 0;
    for (int64_t i = 0; i < 23; i++) {
        append_many(&f, 1);
        world_run_jobs(f.w);
        uint64_t before = fingerprint(&f);
        ck_assert_int_eq(next_tag(&r, &offset), i);
        expect_no_record(&r, offset, REPL_EEND, "");
        ck_assert_uint_eq(fingerprint(&f), before);
    }
    ck_assert_int_eq(describe(&r).durable_offset, describe(&f).durable_offset);
    ck_assert_int_lt(describe(&r).durable_offset, 23);
    sync_log(&f);
    uint64_t before = fingerprint(&f);
    repl_log_info ours = describe(&r);
    repl_log_info theirs = describe(&f);
    ck_assert_mem_eq(&ours, &theirs, sizeof ours);
    expect_records(&r, 0, 23);
    ck_assert_int_eq(offset_at_time(&r, T0 + 115), 12);
    close_log(&r);
    ck_assert_uint_eq(fingerprint(&f), before);
    fixture_end(&f);
}

TEST(a_reader_refuses_every_change)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS));
    append_many(&f, 12);
    repl_log *log = reader_of(&f).log;
    uint64_t before = fingerprint(&f);
    const repl_record record = {.size = sizeof record};
    put_batch(&f, (batch_spec){.base_offset = 12});
    const int results[] = {repl_log_append_record(log, &record, NULL, ERR),
                           repl_log_append(log, f.batch.data, f.batch.length, NULL, ERR),
                           repl_log_append_marker(log, 1, 0, 0, 0, NULL, ERR),
                           repl_log_replicate(log, f.batch.data, f.batch.length, ERR),
                           repl_log_sync(log, ERR),
                           repl_log_set_epoch(log, 3, ERR),
                           repl_log_set_watermark(log, 3, ERR),
                           repl_log_truncate(log, 3, ERR),
                           repl_log_reset(log, 3, ERR),
                           repl_log_delete_before(log, 7, ERR),
                           repl_log_maintain(log, ERR),
                           repl_log_set_cursor(log, "c", 3, ERR),
                           repl_log_remove_cursor(log, "c", ERR)};
    for (size_t i = 0; i < REPL__COUNT(results); i++)
        FAILS(results[i], REPL_EMISUSE, "open only for reading");
    ck_assert_uint_eq(fingerprint(&f), before);
    close_log(&f);
    before = fingerprint(&f);
    OK(repl_log_set(log, "retention.ms", "1", ERR));
    world_advance(f.w, 3600000);
    OK(repl_log_close(log, ERR));
    ck_assert_uint_eq(fingerprint(&f), before);
    FAILS(repl_log_open_read_only(f.w->engine, "/data/u-0", &log, ERR), REPL_ENOTFOUND, "u-0");
    fixture_end(&f);
}

TEST(a_reader_sees_retention_cursors_and_a_reset)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS));
    append_many(&f, 20);
    fixture r = reader_of(&f);
    int64_t offset = 0;
    ck_assert_int_eq(next_tag(&r, &offset), 0);
    OK(repl_log_set_cursor(f.log, "c", 3, ERR));
    delete_before(&f, 12);
    expect_no_record(&r, offset, REPL_ERANGE, "runs from 12 to 20");
    expect_records(&r, 12, 20);
    int64_t lost;
    OK(repl_log_get_cursor_loss(r.log, "c", &lost, ERR));
    ck_assert_int_eq(lost, 9);
    OK(repl_log_reset(f.log, 100, ERR));
    append_many(&f, 7);
    expect_records(&r, 100, 107);
    close_log(&r);
    fixture_end(&f);
}

TEST_LOOP(a_reader_is_told_if_a_truncation_took_what_it_has_read, 3)
{
    const int64_t cut = (int64_t[]){3, 7, 8}[_i];
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS));
    append_many(&f, 10);
    fixture r = reader_of(&f);
    int64_t offset = 0;
    while (offset < 8)
        next_tag(&r, &offset);
    truncate_log(&f, cut);
    for (int64_t i = cut; i < 12; i++)
        append(&f, (batch_spec){.tag = 100 + i});
    if (cut < 8)
        expect_no_record(&r, offset, REPL_ERANGE, "has truncated the log");
    ck_assert_int_eq(next_tag(&r, &offset), 108);
    close_log(&r);
    fixture_end(&f);
}

static void append_keyed(fixture *f, int64_t tag, uint8_t key)
{
    uint8_t value[32] = {0};
    repl__store_i64(value, tag);
    const repl_record record = {.size = sizeof record,
                                .key = &key,
                                .key_length = 1,
                                .value = value,
                                .value_length = sizeof value};
    OK(repl_log_append_record(f->log, &record, NULL, ERR));
}

static void expect_same_records(fixture *f, fixture *r, uint32_t isolation)
{
    char expected[4096];
    int64_t start = describe(f).start_offset;
    (void)snprintf(expected, sizeof expected, "%s", tags_from(f, start, isolation));
    ck_assert_str_eq(tags_from(r, start, isolation), expected);
}

TEST(a_reader_goes_on_through_a_compaction)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS, "cleanup.policy", "compact"));
    for (int i = 0; i < 30; i++)
        append_keyed(&f, i, (uint8_t)(i % 3));
    fixture r = reader_of(&f);
    int64_t offset = 0;
    ck_assert_int_eq(next_tag(&r, &offset), 0);
    maintain(&f);
    ck_assert_int_eq(next_tag(&r, &offset), 25);
    expect_same_records(&f, &r, REPL_READ_APPENDED);
    close_log(&r);
    fixture_end(&f);
}

/* Whatever a crash leaves of a compaction, a truncation or a reset, the reader sees what the
 * recovery after it will. */
TEST_LOOP(a_reader_sees_a_crashed_log_as_its_recovery_will, 3)
{
    for (uint64_t nth = 1, stopped = 1; stopped; nth++) {
        fixture f;
        fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS, "cleanup.policy", "compact"));
        for (int i = 0; i < 18; i++)
            append_keyed(&f, i, (uint8_t)(i % 5 ? i % 2 : i));
        memfs_stop_at(f.w->disk, nth);
        if (_i == 0)
            (void)repl_log_maintain(f.log, NULL);
        else
            (void)(_i == 1 ? repl_log_truncate(f.log, 6, NULL) : repl_log_reset(f.log, 40, NULL));
        stopped = memfs_count(f.w->disk)->faults;
        if (nth % 2)
            kill_process(&f);
        else
            cut_power(&f, MEMFS_LOSE_SOME);
        uint64_t before = fingerprint(&f);
        fixture r = reader_of(&f);
        char seen[4096];
        (void)snprintf(seen, sizeof seen, "%s",
                       tags_from(&r, describe(&r).start_offset, REPL_READ_APPENDED));
        ck_assert_uint_eq(fingerprint(&f), before);
        OK(try_open(&f));
        ck_assert_str_eq(tags_from(&f, describe(&f).start_offset, REPL_READ_APPENDED), seen);
        expect_same_records(&f, &r, REPL_READ_APPENDED);
        close_log(&r);
        fixture_end(&f);
    }
}

static void write_transactions(fixture *f)
{
    for (int i = 0; i < 7; i++)
        append(f, (batch_spec){.tag = i, .producer_id = 1, .sequence = i, .transactional = true});
    append(f, (batch_spec){.tag = 7});
    end_transaction(f, 1, 0);
    for (int i = 9; i < 16; i++)
        append(f, (batch_spec){.tag = i});
    append(f, (batch_spec){.tag = 16, .producer_id = 2, .transactional = true});
}

TEST_LOOP(a_reader_skips_aborted_records_whichever_files_are_missing, 5)
{
    const char *const endings[] = {".none", ".index", ".timeindex", ".txnindex", ".snapshot"};
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS));
    write_transactions(&f);
    close_log(&f);
    for (int64_t base = 0; base <= 17; base++)
        memfs_remove(f.w->disk, path_of(base, endings[_i]));
    fixture r = reader_of(&f);
    ck_assert_str_eq(tags_from(&r, 0, REPL_READ_COMMITTED), "7 9 10 11 12 13 14 15");
    ck_assert_int_eq(describe(&r).stable_offset, 16);
    OK(try_open(&f));
    end_transaction(&f, 2, REPL_MARKER_COMMIT);
    ck_assert_str_eq(tags_from(&r, 15, REPL_READ_COMMITTED), "15 16");
    close_log(&r);
    fixture_end(&f);
}

TEST(a_reader_needs_no_right_index)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS));
    append_many(&f, 23);
    close_log(&f);
    for (int64_t base = 0; base <= 20; base += 5)
        resize_file(&f, path_of(base, ".index"), 80);
    fixture r = reader_of(&f);
    ck_assert_int_eq(offset_at_time(&r, T0 + 175), 18);
    expect_records(&r, 0, 23);
    close_log(&r);
    fixture_end(&f);
}

TEST(a_reader_takes_a_segment_whose_offsets_outgrow_its_index)
{
    const int64_t far = (int64_t)1 << 32;
    fixture f;
    fixture_begin(&f, 1, 0, SETTINGS(SMALL_SEGMENTS));
    for (int i = 0; i < 8; i++)
        put_batch(&f, (batch_spec){.base_offset = i < 3 ? i : far + i, .tag = i});
    memfs_put(f.w->disk, path_of(0, ".log"), f.batch.data, f.batch.length);
    fixture r = reader_of(&f);
    ck_assert_str_eq(tags_from(&r, 0, REPL_READ_APPENDED), "0 1 2 3 4 5 6 7");
    ck_assert_str_eq(tags_from(&r, far + 6, REPL_READ_APPENDED), "6 7");
    close_log(&r);
    fixture_end(&f);
}

TEST(a_reader_stops_at_a_torn_tail_and_reports_damage)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS));
    append_many(&f, 12);
    sync_log(&f);
    append_many(&f, 2);
    kill_process(&f);
    resize_file(&f, path_of(10, ".log"), 350);
    fixture r = reader_of(&f);
    expect_records(&r, 0, 13);
    close_log(&r);
    bytes_of(&f, path_of(10, ".log"))[90] ^= 1;
    r = reader_of(&f);
    expect_no_record(&r, 10, REPL_ECORRUPT, "offset 10");
    ck_assert_str_eq(tags_from(&r, 11, REPL_READ_APPENDED), "11 12");
    memfs_remove(f.w->disk, path_of(5, ".log"));
    expect_no_record(&r, 4, REPL_ECORRUPT, "offset 5: the offsets from there to 9 are missing");
    close_log(&r);
    fixture_end(&f);
}

TEST(in_a_brokers_directory_only_checkpointed_records_count_as_committed)
{
    const char watermarks[] = "0\n1\nt 0 4\n";
    const char starts[] = "0\n1\nt 0 2\n";
    fixture f;
    fixture_open(&f, 0, NULL);
    append_many(&f, 6);
    memfs_put(f.w->disk, "/data/replication-offset-checkpoint", watermarks, strlen(watermarks));
    memfs_put(f.w->disk, "/data/log-start-offset-checkpoint", starts, strlen(starts));
    fixture r = reader_of(&f);
    ck_assert_str_eq(tags_from(&r, 2, REPL_READ_UNCOMMITTED), "2 3 4 5");
    memfs_put(f.w->disk, "/data/meta.properties", "", 0);
    ck_assert_str_eq(tags_from(&r, 2, REPL_READ_UNCOMMITTED), "2 3");
    ck_assert_str_eq(tags_from(&r, 2, REPL_READ_APPENDED), "2 3 4 5");
    expect_no_record(&r, 1, REPL_ERANGE, "runs from 2");
    close_log(&r);
    fixture_end(&f);
}

TEST_LOOP(a_reader_survives_each_failed_allocation_and_file_call, 2)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS));
    write_transactions(&f);
    close_log(&f);
    memfs_remove(f.w->disk, path_of(5, ".index"));
    for (uint64_t nth = 1, fired = 1; fired; nth++) {
        uint64_t faults = memfs_count(f.w->disk)->faults;
        f.w->fail_allocation = _i ? 0 : f.w->allocations + nth;
        memfs_fail(f.w->disk, _i ? nth : 0, EIO, true);
        fixture r = {.w = f.w};
        repl_record record = {.size = sizeof record};
        int64_t offset = 0;
        int rc = repl_log_open_read_only(f.w->engine, DIR, &r.log, ERR);
        if (!rc)
            rc = repl_log_read_record(r.log, &offset, REPL_READ_COMMITTED, &record, ERR);
        fired =
            _i ? memfs_count(f.w->disk)->faults > faults : f.w->allocations >= f.w->fail_allocation;
        f.w->fail_allocation = 0;
        memfs_fail(f.w->disk, 0, 0, false);
        ck_assert_int_eq(rc, !fired ? 0 : _i ? REPL_EIO : REPL_ENOMEM);
        if (r.log)
            ck_assert_str_eq(tags_from(&r, 0, REPL_READ_COMMITTED), "7 9 10 11 12 13 14 15");
        close_log(&r);
    }
    fixture_end(&f);
}

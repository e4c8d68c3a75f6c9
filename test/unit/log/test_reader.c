/* repl_log_reader, and the window that it shares with repl_log_read_record. */
#include <librepl/log_reader.h>

#include "fixture.h"
#include "support/sweep.h"

static fixture f;

static repl_log_reader *reader_on(repl_log *log, int64_t offset, uint32_t isolation)
{
    repl_log_reader *reader = NULL;
    OK(repl_log_reader_new(log, offset, isolation, &reader, ERR));
    return reader;
}

static repl_log_reader *reader_at(int64_t offset)
{
    return reader_on(f.log, offset, REPL_READ_APPENDED);
}

static int try_next(repl_log_reader *reader, repl_record *record)
{
    int rc;
    *record = (repl_record){.size = sizeof *record};
    RETRY(rc, &f, repl_log_reader_next(reader, record, ERR));
    return rc;
}

static int64_t next_tag(repl_log_reader *reader)
{
    repl_record record;
    OK(try_next(reader, &record));
    return repl__load_i64(record.value);
}

static void expect_failure(repl_log_reader *reader, int code, const char *text)
{
    repl_record record;
    FAILS(try_next(reader, &record), code, text);
}

static bool was_woken(const repl_log_reader *reader)
{
    bool woken = false;
    repl_event event = {.size = sizeof event};
    while (!repl_engine_next_event(f.w->engine, &event))
        woken |= event.kind == REPL_EVENT_LOG_READABLE && event.subject == reader;
    return woken;
}

static void finish(repl_log_reader *reader)
{
    repl_log_reader_free(reader);
    fixture_end(&f);
}

TEST_LOOP(readers_keep_their_own_positions_and_bytes_across_rolls, BOTH_MODES)
{
    fixture_open(&f, _i, SETTINGS(SMALL_SEGMENTS));
    append_many(&f, 12);
    repl_log_reader *first = reader_at(REPL_OFFSET_EARLIEST);
    repl_log_reader *second = reader_at(7);
    repl_log_reader *last = reader_at(REPL_OFFSET_LATEST);
    for (int64_t i = 0; i < 20; i++) {
        repl_record held;
        OK(try_next(first, &held));
        append_many(&f, 1);
        ck_assert_int_eq(next_tag(second), 7 + i);
        ck_assert_int_eq(next_tag(last), 12 + i);
        expect_failure(last, REPL_EEND, "nothing more");
        ck_assert(held.offset == i && repl__load_i64(held.value) == i);
        ck_assert_int_eq(repl_log_reader_position(first), i + 1);
    }
    repl_log_reader_free(second);
    repl_log_reader_free(last);
    finish(first);
}

/* Batches from a fraction of a window to several, under indexes of one page and of many. */
TEST_LOOP(every_offset_is_found_by_a_seek_and_by_reading_on, 3)
{
    static const char *const intervals[] = {"0", "4096", "1000000"};
    static const size_t sizes[] = {8, 8, 8, 8, 8, 8, 100, 700, 1490, 1510, 30000};
    fixture_open(&f, 0,
                 SETTINGS("index.interval.bytes", intervals[_i], "segment.bytes", "3000000"));
    const int64_t end = 2400;
    for (int64_t offset = 0; offset < end; offset += 3) {
        size_t choices = REPL__COUNT(sizes) - (offset % 5 != 0);
        append(&f, (batch_spec){.count = 3,
                                .tag = offset,
                                .value_bytes = sizes[world_random(f.w, choices)]});
    }
    repl_log_reader *reader = reader_at(0);
    repl_record record;
    for (int64_t offset = 0; offset < end; offset++) {
        OK(try_next(reader, &record));
        ck_assert_int_eq(record.offset, offset);
    }
    for (int i = 0; i < 600; i++) {
        int64_t offset = i ? (int64_t)world_random(f.w, (uint64_t)end) : end - 1;
        OK(repl_log_reader_seek(reader, offset, ERR));
        OK(try_next(reader, &record));
        ck_assert(record.offset == offset && repl__load_i64(record.value) / 3 == offset / 3);
    }
    finish(reader);
}

TEST(a_gap_is_passed_within_a_segment_and_between_two)
{
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS));
    for (int64_t offset = 0; offset < 120; offset += 10)
        replicate(&f, (batch_spec){.base_offset = offset, .tag = offset});
    repl_log_reader *reader = reader_at(0);
    for (int64_t offset = 0; offset <= 110; offset++) {
        OK(repl_log_reader_seek(reader, offset, ERR));
        ck_assert_int_eq(next_tag(reader), (offset + 9) / 10 * 10);
    }
    finish(reader);
}

TEST_LOOP(a_cut_below_the_position_is_reported_until_a_seek, BOTH_MODES)
{
    fixture_open(&f, _i, NULL);
    append_many(&f, 6);
    repl_log_reader *behind = reader_at(1);
    repl_log_reader *ahead = reader_at(3);
    ck_assert(next_tag(behind) == 1 && next_tag(ahead) == 3 && was_woken(ahead));
    truncate_log(&f, 2);
    ck_assert(was_woken(ahead));
    for (int i = 0; i < 4; i++)
        append(&f, (batch_spec){.tag = 102 + i});
    ck_assert_int_eq(next_tag(behind), 102);
    expect_failure(ahead, REPL_ERANGE, "truncated");
    expect_failure(ahead, REPL_ERANGE, "truncated");
    OK(repl_log_reader_seek(ahead, 4, ERR));
    ck_assert_int_eq(next_tag(ahead), 104);
    repl_log_reader_free(behind);
    finish(ahead);
}

TEST_LOOP(deleted_records_are_neither_given_from_the_buffer_nor_passed_in_silence, BOTH_MODES)
{
    fixture_open(&f, _i, SETTINGS(SMALL_SEGMENTS));
    append_many(&f, 12);
    repl_log_reader *reader = reader_at(REPL_OFFSET_EARLIEST);
    delete_before(&f, 5);
    ck_assert_int_eq(repl_log_reader_position(reader), 5);
    ck_assert_int_eq(next_tag(reader), 5);
    delete_before(&f, 8);
    expect_failure(reader, REPL_ERANGE, "runs from 8 to 12");
    OK(repl_log_reader_seek(reader, REPL_OFFSET_EARLIEST, ERR));
    ck_assert_int_eq(next_tag(reader), 8);
    finish(reader);
}

TEST(a_committed_reader_is_woken_only_for_what_it_may_read)
{
    fixture_open(&f, 0, NULL);
    OK(repl_log_set_watermark(f.log, 0, ERR));
    repl_log_reader *reader = reader_on(f.log, 0, REPL_READ_COMMITTED);
    append(&f, (batch_spec){.tag = 1, .producer_id = 5, .transactional = true});
    append(&f, (batch_spec){.tag = 2});
    OK(repl_log_set_watermark(f.log, 2, ERR));
    ck_assert(!was_woken(reader));
    expect_failure(reader, REPL_EEND, "");
    end_transaction(&f, 5, 0);
    append(&f, (batch_spec){.tag = 3});
    append(&f, (batch_spec){.tag = 4});
    OK(repl_log_set_watermark(f.log, 5, ERR));
    ck_assert(was_woken(reader));
    ck_assert_int_eq(next_tag(reader), 2);
    OK(repl_log_set_watermark(f.log, 4, ERR));
    ck_assert_int_eq(next_tag(reader), 3);
    expect_failure(reader, REPL_EEND, "");
    finish(reader);
}

TEST_LOOP(a_reader_outlives_its_log, BOTH_MODES)
{
    fixture_open(&f, _i, NULL);
    append_many(&f, 3);
    repl_log_reader *reader = reader_at(0);
    repl_record record;
    OK(try_next(reader, &record));
    ck_assert(was_woken(reader));
    close_log(&f);
    ck_assert(was_woken(reader) && repl__load_i64(record.value) == 0);
    expect_failure(reader, REPL_EMISUSE, "closed");
    FAILS(repl_log_reader_seek(reader, 0, ERR), REPL_EMISUSE, "closed");
    ck_assert_int_eq(repl_log_reader_position(reader), 1);
    finish(reader);
}

TEST(each_reader_of_a_read_only_log_learns_that_its_records_were_replaced)
{
    fixture_open(&f, 0, NULL);
    append_many(&f, 4);
    repl_log *view = NULL;
    OK(repl_log_open_read_only(f.w->engine, DIR, &view, ERR));
    repl_log_reader *readers[] = {reader_on(view, REPL_OFFSET_EARLIEST, REPL_READ_APPENDED),
                                  reader_on(view, 0, REPL_READ_APPENDED)};
    for (int64_t i = 0; i < 8; i++)
        ck_assert_int_eq(next_tag(readers[i % 2]), i / 2);
    truncate_log(&f, 2);
    for (int i = 0; i < 4; i++)
        append(&f, (batch_spec){.tag = 102 + i});
    for (int i = 0; i < 4; i++)
        expect_failure(readers[i % 2], REPL_ERANGE, "truncated");
    OK(repl_log_reader_seek(readers[0], 2, ERR));
    ck_assert_int_eq(next_tag(readers[0]), 102);
    OK(repl_log_close(view, ERR));
    repl_log_reader_free(readers[1]);
    finish(readers[0]);
}

TEST(a_take_tells_nulls_from_empty_fields_and_keeps_headers)
{
    fixture_open(&f, 0, NULL);
    const uint8_t *text = (const uint8_t *)"abcdef";
    const repl_header headers[] = {{text, 1, NULL, 0}, {text + 1, 2, text + 3, 3}};
    const repl_record records[] = {
        {sizeof *records, .timestamp = T0, .key = text, .key_length = 2},
        {sizeof *records, .timestamp = T0 + 1, .key = text, .value = text + 2, .value_length = 4,
         .headers = headers, .header_count = 2},
        {sizeof *records, .timestamp = T0 + 2, .value = text, .value_length = 1}};
    for (size_t i = 0; i < REPL__COUNT(records); i++)
        OK(repl_log_append_record(f.log, &records[i], NULL, ERR));
    repl_log_reader *reader = reader_at(0);
    repl_record_columns got = {.size = sizeof got};
    OK(repl_log_reader_take(reader, 2, &got, ERR));
    ck_assert(got.count == 2 && got.offsets[1] == 1 && got.timestamps[1] == T0 + 1);
    ck_assert(!memcmp(got.key_lengths, (int32_t[]){2, 0}, 8));
    ck_assert(!memcmp(got.value_lengths, (int32_t[]){-1, 4}, 8));
    ck_assert(!memcmp(got.header_counts, (uint32_t[]){0, 2}, 8));
    ck_assert(!memcmp(got.header_lengths, (int32_t[]){1, -1, 2, 3}, 16));
    ck_assert(got.header_count == 2 && got.keys_length == 2 && !memcmp(got.keys, "ab", 2));
    ck_assert(got.values_length == 4 && !memcmp(got.values, "cdef", 4));
    ck_assert(got.headers_length == 6 && !memcmp(got.headers, "abcdef", 6));
    OK(repl_log_reader_take(reader, 2, &got, ERR));
    ck_assert(got.count == 1 && got.key_lengths[0] == -1 && got.keys && !got.keys_length);
    FAILS(repl_log_reader_take(reader, 2, &got, ERR), REPL_EEND, "");
    FAILS(repl_log_reader_take(reader, 0, &got, ERR), REPL_EINVAL, "at least one");
    finish(reader);
}

TEST(a_take_gives_what_precedes_a_damaged_batch)
{
    fixture_open(&f, 0, NULL);
    append_many(&f, 4);
    bytes_of(&f, path_of(0, ".log"))[3 * BATCH_BYTES - 1] ^= 1;
    repl_log_reader *reader = reader_at(0);
    repl_record_columns got = {.size = sizeof got};
    OK(repl_log_reader_take(reader, 10, &got, ERR));
    ck_assert_uint_eq(got.count, 2);
    FAILS(repl_log_reader_take(reader, 10, &got, ERR), REPL_ECORRUPT, "CRC");
    ck_assert_int_eq(test_error.offset, 2);
    finish(reader);
}

/* Takes all from offset 8 on, in order. Returns how many calls failed, each with that code. */
static int take_all(repl_log_reader *reader, int code)
{
    int failures = 0;
    for (int64_t next = 8; next < 30;) {
        repl_record_columns got = {.size = sizeof got};
        int rc = repl_log_reader_take(reader, 2, &got, ERR);
        ck_assert(!rc || (rc == code && ++failures == 1));
        for (uint32_t i = 0; !rc && i < got.count; i++)
            ck_assert_int_eq(got.offsets[i], next++);
    }
    return failures;
}

static repl_log_reader *reader_of_reopened_log(void)
{
    static const char *const settings[] = {SMALL_SEGMENTS, NULL};
    fixture_open(&f, 0, settings);
    append_many(&f, 30);
    reopen(&f);
    return reader_at(8);
}

TEST(a_failed_file_call_loses_no_record)
{
    for (sweep run = {.kind = SWEEP_EIO_ONCE}; sweep_next(&run);) {
        repl_log_reader *reader = reader_of_reopened_log();
        sweep_arm(&run, f.w);
        int failures = take_all(reader, REPL_EIO);
        sweep_mend(&run);
        SWEEP_CHECK(&run, run.fired || !failures);
        finish(reader);
    }
}

TEST(a_failed_allocation_loses_no_record)
{
    uint64_t nth = 0;
    for (bool fired = true; fired;) {
        repl_log_reader *reader = reader_of_reopened_log();
        f.w->fail_allocation = f.w->allocations + ++nth;
        fired = take_all(reader, REPL_ENOMEM);
        f.w->fail_allocation = 0;
        finish(reader);
    }
    ck_assert_uint_gt(nth, 10);
}

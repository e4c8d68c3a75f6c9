/* A log that is opened alone and has lost files, and segments whose offsets overflow. */
#include <librepl/verify.h>

#include "fixture.h"
#include "log/segment_list.h"

#define FAR ((int64_t)INT32_MAX + 10)

static repl_verify_summary inspect(fixture *f, uint32_t flags)
{
    const repl_verify_options options = {.size = sizeof options, .flags = flags};
    repl_verify_summary summary = {.size = sizeof summary};
    OK((flags ? repl_repair : repl_verify)(f->w->engine, DIR, &options, &summary, ERR));
    return summary;
}

TEST_LOOP(a_log_alone_refuses_to_open_without_a_segment, 6)
{
    const int64_t base = _i / 2 * 5;
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS));
    append_many(&f, 12);
    sync_log(&f);
    if (_i & 1)
        close_log(&f);
    kill_process(&f);
    memfs_remove(f.w->disk, path_of(base, ".log"));
    for (int run = 0; run < 2; run++) {
        FAILS(try_open(&f), REPL_ECORRUPT, "are missing");
        ck_assert_int_eq(test_error.offset, base);
    }
    ck_assert_int_ge(length_of(&f, path_of(base, ".index")), 0);
    ck_assert_uint_eq(inspect(&f, REPL_REPAIR_APPLY).damaged, 1);
    OK(try_open(&f));
    ck_assert(describe(&f).start_offset == 0 && describe(&f).end_offset == 12);
    const char *const left[] = {"5 6 7 8 9 10 11", "0 1 2 3 4 10 11", "0 1 2 3 4 5 6 7 8 9"};
    ck_assert_str_eq(tags_from(&f, 0, 0), left[_i / 2]);
    fixture_end(&f);
}

/* These records have no keys, so the cleaner leaves the first segments empty. */
TEST_LOOP(a_compacted_log_misses_a_segment_too, 2)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS));
    append_many(&f, 17);
    OK(repl_log_set(f.log, "cleanup.policy", "compact", ERR));
    maintain(&f);
    ck_assert_int_eq(length_of(&f, path_of(0, ".log")), 0);
    if (_i)
        close_log(&f);
    kill_process(&f);
    ck_assert_uint_eq(inspect(&f, 0).damaged, 0);
    memfs_remove(f.w->disk, path_of(10, ".log"));
    memfs_remove(f.w->disk, path_of(10, ".index"));
    FAILS(try_open(&f), REPL_ECORRUPT, "their segment is gone");
    ck_assert_uint_eq(inspect(&f, REPL_REPAIR_APPLY).damaged, 1);
    OK(try_open(&f));
    ck_assert_str_eq(tags_from(&f, 0, 0), "15 16");
    fixture_end(&f);
}

TEST(a_tail_that_only_the_hints_knew_of_is_missed)
{
    fixture f;
    fixture_open(&f, 0, NULL);
    for (int i = 0; i < 2; i++) {
        append_many(&f, 3);
        sync_log(&f);
    }
    kill_process(&f);
    resize_file(&f, path_of(0, ".log"), 4 * BATCH_BYTES);
    for (int run = 0; run < 2; run++)
        FAILS(try_open(&f), REPL_ECORRUPT, "offsets 4 to 5 are missing");
    fixture_end(&f);
}

TEST(a_segment_that_goes_while_the_log_is_open_is_missed_by_a_reload)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS));
    append_many(&f, 17);
    memfs_remove(f.w->disk, path_of(5, ".log"));
    FAILS(repl_log_truncate(f.log, 12, ERR), REPL_ECORRUPT, "offsets 5 to 9 are missing");
    kill_process(&f);
    FAILS(try_open(&f), REPL_ECORRUPT, "offsets 5 to 9 are missing");
    fixture_end(&f);
}

TEST(a_tiered_log_misses_local_segments_and_a_repair_leaves_them_to_the_tier)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS, "local.retention.bytes", "1"));
    repl__log_set_tiered(f.log, true);
    append_many(&f, 17);
    repl__log_set_deletion_limit(f.log, 5);
    maintain(&f);
    reopen(&f);
    close_log(&f);
    memfs_remove(f.w->disk, path_of(5, ".log"));
    FAILS(try_open(&f), REPL_ECORRUPT, "offsets 5 to 9 are missing");
    inspect(&f, REPL_REPAIR_APPLY);
    OK(try_open(&f));
    ck_assert_int_eq(describe(&f).start_offset, 0);
    expect_records(&f, 10, 17);
    fixture_end(&f);
}

TEST(a_segment_that_is_put_back_hides_no_tiered_records_after_it)
{
    fixture f;
    uint8_t first[5 * BATCH_BYTES];
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS, "local.retention.bytes", "1"));
    repl__log_set_tiered(f.log, true);
    append_many(&f, 17);
    sync_log(&f);
    memcpy(first, bytes_of(&f, path_of(0, ".log")), sizeof first);
    repl__log_set_deletion_limit(f.log, 10);
    maintain(&f);
    close_log(&f);
    memfs_put(f.w->disk, path_of(0, ".log"), first, sizeof first);
    FAILS(try_open(&f), REPL_ECORRUPT, "offsets 5 to 9 are missing: they moved to the tier");
    ck_assert_uint_eq(inspect(&f, 0).damaged, 1);
    memfs_remove(f.w->disk, path_of(0, ".log"));
    OK(try_open(&f));
    ck_assert_int_eq(describe(&f).start_offset, 0);
    expect_records(&f, 10, 17);
    fixture_end(&f);
}

TEST_LOOP(a_tiered_log_keeps_its_start_without_one_of_its_own_files, 4)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS, "local.retention.bytes", "1"));
    repl__log_set_tiered(f.log, true);
    append_many(&f, 17);
    sync_log(&f);
    repl__log_set_deletion_limit(f.log, 10);
    maintain(&f);
    if (_i & 1)
        close_log(&f);
    kill_process(&f);
    memfs_remove(f.w->disk, _i & 2 ? DIR "/" REPL__TIERED_FILE : DIR "/" REPL__RESUME_FILE);
    OK(try_open(&f));
    reopen(&f);
    ck_assert(repl__log_is_tiered(f.log));
    ck_assert_int_eq(describe(&f).start_offset, 0);
    expect_records(&f, 10, 17);
    fixture_end(&f);
}

TEST(release_1_0_may_have_crashed_before_it_recorded_a_deletion)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS));
    append_many(&f, 12);
    kill_process(&f);
    memfs_remove(f.w->disk, DIR "/" REPL__SEGMENT_LIST_FILE);
    memfs_remove(f.w->disk, path_of(0, ".log"));
    OK(try_open(&f));
    reopen(&f);
    expect_records(&f, 5, 12);
    fixture_end(&f);
}

static void put_segment(fixture *f, int64_t base_offset, const int64_t *offsets, size_t count)
{
    for (size_t i = 0; i < count; i++)
        put_batch(f, (batch_spec){.base_offset = offsets[i], .tag = (int64_t)i});
    memfs_put(f->w->disk, path_of(base_offset, ".log"), f->batch.data, f->batch.length);
    repl__buffer_clear(&f->batch);
}

static const int64_t overflows[][4] = {{0, 1, FAR, FAR + 1},
                                       {0, 1, 2, FAR},
                                       {FAR, FAR + 1, FAR + 2, FAR + 3},
                                       {0, INT32_MAX, FAR, 2 * FAR + 5}};

static void write_overflow(fixture *f, uint64_t seed, int form, bool is_last)
{
    fixture_begin(f, seed, 0, NULL);
    put_segment(f, 0, overflows[form], 4);
    const int64_t next = overflows[form][3] + 1;
    if (!is_last)
        put_segment(f, next, &next, 1);
}

static void expect_split(fixture *f, int form, bool is_last)
{
    ck_assert_str_eq(tags_from(f, 0, 0), is_last ? "0 1 2 3" : "0 1 2 3 0");
    for (int i = 0; i < 4; i++) {
        int64_t offset = overflows[form][i];
        repl_record record;
        OK(try_read(f, &offset, 0, &record));
        ck_assert_int_eq(record.offset, overflows[form][i]);
    }
    close_log(f);
    const repl_verify_summary summary = inspect(f, 0);
    ck_assert(!summary.damaged && !summary.notes);
}

TEST_LOOP(a_segment_whose_offsets_overflow_is_split, 4 * 2 * 3)
{
    const int form = _i % 4;
    const bool is_last = _i / 4 % 2;
    const int way = _i / 8;
    fixture f;
    write_overflow(&f, 1, form, is_last);
    ck_assert_uint_eq(inspect(&f, 0).damaged, 0);
    repl__log_options options = REPL__LOG_OPTIONS_INIT;
    options.clean = way == 1;
    options.recovery_point = way == 1 ? overflows[form][3] + 1 : 0;
    if (way == 2)
        ck_assert_uint_gt(inspect(&f, REPL_REPAIR_APPLY).remedies, 0);
    OK(try_open_with(&f, options));
    expect_message(&f, "splitting it");
    reopen(&f);
    expect_split(&f, form, is_last);
    fixture_end(&f);
}

TEST_LOOP(a_split_that_the_power_cuts_short_loses_nothing, 4)
{
    const int form = _i & 1 ? 3 : 0;
    const bool is_last = _i & 2;
    bool reached = true;
    for (uint64_t nth = 1; reached; nth++) {
        fixture f;
        write_overflow(&f, nth, form, is_last);
        uint64_t before = memfs_count(f.w->disk)->calls;
        memfs_stop_at(f.w->disk, nth);
        (void)try_open(&f);
        reached = memfs_count(f.w->disk)->calls - before >= nth;
        cut_power(&f, MEMFS_LOSE_SOME);
        OK(try_open(&f));
        expect_split(&f, form, is_last);
        fixture_end(&f);
    }
}

TEST(one_wrong_offset_is_not_taken_for_an_overflow)
{
    fixture f;
    fixture_begin(&f, 1, 0, NULL);
    put_segment(&f, 0, (int64_t[]){0, FAR, 2}, 3);
    repl__log_options options = REPL__LOG_OPTIONS_INIT;
    options.recovery_point = 3;
    FAILS(try_open_with(&f, options), REPL_ECORRUPT, "too high");
    put_segment(&f, 0, (int64_t[]){0, 1, FAR}, 3);
    FAILS(try_open_with(&f, options), REPL_ECORRUPT, "too high");
    fixture_end(&f);
}

TEST(a_repair_leaves_a_lone_file_whose_offsets_overflow_whole)
{
    fixture f;
    write_overflow(&f, 1, 0, true);
    const char *path = "/tmp/00000000000000000000.log";
    memfs_put(f.w->disk, path, bytes_of(&f, path_of(0, ".log")), 4 * BATCH_BYTES);
    const repl_verify_options options = {.size = sizeof options, .flags = REPL_REPAIR_APPLY};
    repl_verify_summary summary = {.size = sizeof summary};
    OK(repl_repair(f.w->engine, path, &options, &summary, ERR));
    ck_assert(summary.records == 4 && summary.notes == 1 && !summary.damaged);
    ck_assert_int_eq(length_of(&f, path), 4 * BATCH_BYTES);
    fixture_end(&f);
}

/* What retention and a load do when there is no room, and when a clock was wrong. */
#include "fixture.h"
#include "log/tiered.h"

#define DAY_MS INT64_C(86400000)

static void fill_disk(fixture *f)
{
    memfs_set_capacity(f->w->disk, memfs_total_bytes(f->w->disk));
}

enum {
    KEPT_OPEN,
    REOPENED,
    KILLED,
    KILLED_WHILE_FULL,
    STOPS
};

/* The disk is full to the last byte, so not even a resume record fits. */
TEST_LOOP(a_full_log_opens_and_frees_its_expired_active_segment, 2 * BOTH_MODES * STOPS)
{
    const int stop = _i % STOPS;
    fixture f;
    fixture_open(&f, _i / STOPS % BOTH_MODES,
                 _i < BOTH_MODES * STOPS ? SETTINGS("index.interval.bytes", "150")
                                         : SETTINGS(SMALL_SEGMENTS));
    append(&f, (batch_spec){.producer_id = 7});
    append_many(&f, 22);
    if (stop == REOPENED)
        close_log(&f);
    if (stop == KILLED_WHILE_FULL)
        fill_disk(&f);
    if (stop >= KILLED)
        kill_process(&f);
    fill_disk(&f);
    if (stop != KEPT_OPEN)
        OK(try_open(&f));
    ck_assert_int_eq(describe(&f).end_offset, 23);
    OK(repl_log_set(f.log, "retention.ms", "1000", ERR));
    world_advance(f.w, 300000);
    ck_assert_int_eq(describe(&f).start_offset, 23);
    ck_assert_int_eq(length_of(&f, path_of(0, ".log")), -1);
    append(&f, (batch_spec){.producer_id = 7, .sequence = 1, .tag = 23});
    sync_log(&f);
    cut_power(&f, MEMFS_LOSE_ALL);
    OK(try_open(&f));
    expect_records(&f, 23, 24);
    fixture_end(&f);
}

TEST_LOOP(a_full_log_that_is_given_a_tier_frees_what_the_tier_has_and_keeps_its_start, BOTH_MODES)
{
    fixture f;
    fixture_open(&f, _i, SETTINGS(SMALL_SEGMENTS));
    append_many(&f, 22);
    reopen(&f);
    fill_disk(&f);
    const int64_t copied_end = f.log->segments.items[1].base_offset;
    OK(repl_log_set(f.log, "local.retention.bytes", "0", ERR));
    repl__log_set_tiered(f.log, true);
    repl__log_set_deletion_limit(f.log, copied_end);
    world_advance(f.w, 2000);
    ck_assert_int_eq(length_of(&f, path_of(0, ".log")), -1);
    cut_power(&f, MEMFS_LOSE_ALL);
    OK(try_open(&f));
    ck_assert_int_eq(describe(&f).start_offset, 0);
    ck_assert_int_eq(describe(&f).local_start_offset, copied_end);
    fixture_end(&f);
}

TEST_LOOP(a_full_tiered_log_closes_its_expired_active_segment_for_the_tier, 3 * BOTH_MODES)
{
    fixture f;
    fixture_open(&f, _i % BOTH_MODES, NULL);
    repl__log_set_tiered(f.log, true);
    while (f.log->active.tip.position < 300000)
        append_many(&f, 100);
    const int64_t end = describe(&f).end_offset;
    if (_i / BOTH_MODES == 1)
        reopen(&f);
    /* Here the roll finds room, and the sync that seals the segment does not. */
    if (_i / BOTH_MODES == 2) {
        sync_log(&f);
        OK(repl__log_roll(f.log, ERR));
    }
    fill_disk(&f);
    OK(repl_log_set(f.log, "local.retention.ms", "1000", ERR));
    world_advance(f.w, 300000);
    repl__segment_info first;
    OK(repl__log_segment(f.log, 0, &first, ERR));
    ck_assert(first.sealed && first.next_offset == end);
    repl__log_set_deletion_limit(f.log, end);
    world_advance(f.w, 1000);
    ck_assert_int_eq(describe(&f).local_start_offset, end);
    append_many(&f, 1000);
    fixture_end(&f);
}

TEST(a_log_that_was_loaded_on_a_full_disk_keeps_its_indexes_and_heals)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS("index.interval.bytes", "150"));
    append(&f, (batch_spec){.producer_id = 9, .transactional = true, .tag = 99});
    end_transaction(&f, 9, 0);
    append_many(&f, 6);
    kill_process(&f);
    fill_disk(&f);
    OK(try_open(&f));
    ck_assert_str_eq(tags_from(&f, 0, REPL_READ_COMMITTED), "2 3 4 5 6 7");
    FAILS(repl_log_sync(f.log, ERR), REPL_ENOSPC, DIR);
    memfs_set_capacity(f.w->disk, 0);
    world_advance(f.w, 1000);
    ck_assert(!f.log->sync.failed);
    cut_power(&f, MEMFS_LOSE_ALL);
    OK(try_open(&f));
    ck_assert_uint_eq(repl__log_progress_of(f.log)->bytes_total, 0);
    ck_assert_str_eq(tags_from(&f, 0, REPL_READ_COMMITTED), "2 3 4 5 6 7");
    fixture_end(&f);
}

TEST_LOOP(at_the_cap_a_lower_retention_applies_to_the_next_append, 2 * BOTH_MODES)
{
    fixture f;
    fixture_open(&f, _i % BOTH_MODES, SETTINGS("repl.disk.max.bytes", "20000"));
    while (!try_append(&f, (batch_spec){.timestamp = T0 - DAY_MS}, NULL))
        continue;
    reopen(&f);
    const int64_t end = describe(&f).end_offset;
    FAILS(try_append(&f, (batch_spec){0}, NULL), REPL_ENOSPC, "repl.disk.max.bytes");
    OK(repl_log_set(f.log, _i < BOTH_MODES ? "retention.ms" : "retention.bytes", "5000", ERR));
    append_many(&f, 50);
    ck_assert_int_eq(describe(&f).start_offset, _i < BOTH_MODES ? end : end / 25 * 25 - 50);
    fixture_end(&f);
}

TEST_LOOP(a_segment_that_holds_back_retention_is_named_once, 3)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS));
    for (int i = 0; i < 12; i++)
        replicate(&f, (batch_spec){.base_offset = i,
                                   .timestamp = T0 + (i == 5 * _i ? 400 : -9) * DAY_MS});
    reopen(&f);
    maintain(&f);
    ck_assert_ptr_null(strstr(f.w->messages, "future"));
    OK(repl_log_set(f.log, "retention.ms", "86400000", ERR));
    maintain(&f);
    maintain(&f);
    ck_assert_int_eq(describe(&f).start_offset, 5 * _i);
    expect_message(&f, path_of(5 * _i, ".log has a timestamp 9600 hours in the future"));
    ck_assert_ptr_null(strstr(strstr(f.w->messages, "future") + 1, "future"));
    fixture_end(&f);
}

/* Tail objects, and the restore that reads them. */
#include <stdio.h>

#include "base/engine.h"
#include "record/batch.h"
#include "site.h"
#include "support/sweep.h"

#define TAIL_MS 7000
#define TAILS "librepl/tails/"

static bucket store;

static void upload_tails(site *s, int32_t epoch)
{
    site_set(s, "repl.tier.tail.enable", "true");
    site_set(s, "local.retention.bytes", "-1");
    site_lead(s, epoch);
}

static site *leader_new(void)
{
    site *s = site_new(&store, 1, 0);
    upload_tails(s, 0);
    return s;
}

static void write_intervals(site *s, int count)
{
    for (int i = 0; i < count; i++) {
        site_write(s, s->epoch, 1);
        OK(repl_log_sync(s->log, ERR));
        world_advance(s->w, TAIL_MS);
    }
}

static void finish(site *s)
{
    site_free(s);
    bucket_clear(&store);
}

/* Returns the run's failure, or else that of partition t-0. */
static int restore_with(site *s, const char *directory, int64_t until_ms, repl_tier_log_info *info)
{
    char path[64];
    (void)snprintf(path, sizeof path, "%s", directory ? directory : "");
    repl_restore_options options = {
        .size = sizeof options, .directory = directory ? path : NULL, .until_ms = until_ms};
    repl_restore *restore = NULL;
    repl_tier_partition name = {.size = sizeof name};
    *info = (repl_tier_log_info){.size = sizeof *info};
    int rc = repl_restore_open(s->tier, &options, &restore, ERR);
    path[0] = '\0'; /* The restore has its own copy. */
    for (int i = 0; restore && i < 1000 && (rc = repl_restore_run(restore, ERR)) == REPL_EAGAIN;
         i++)
        world_advance(s->w, 1000);
    if (restore) {
        int failure = repl_restore_partition_at(restore, 0, &name, info, rc ? NULL : ERR);
        rc = rc ? rc : failure;
    }
    repl_restore_close(restore);
    return rc;
}

/* Each record says its epoch and offset. Returns the end. */
static int64_t check_restored(site *s, int64_t start)
{
    repl_log *log = NULL;
    repl_record record = {.size = sizeof record};
    OK(repl_log_open_read_only(s->w->engine, "/restored/t-0", &log, ERR));
    int64_t offset = start;
    for (int64_t next = start;
         !repl_log_read_record(log, &offset, REPL_READ_COMMITTED, &record, ERR); next++) {
        char expected[64];
        (void)snprintf(expected, sizeof expected, "epoch %d offset %lld",
                       repl__epochs_at(repl__log_epochs(log), next), (long long)next);
        if (record.offset != next || strcmp((const char *)record.value, expected) != 0)
            ck_abort_msg("offset %lld has \"%s\"", (long long)next, (const char *)record.value);
    }
    ck_assert_int_eq(test_error.code == REPL_ECORRUPT, 0);
    OK(repl_log_close(log, ERR));
    return offset;
}

/* On a machine of its own, from the bucket alone. */
static int64_t restored_end(int64_t start, int64_t until_ms)
{
    site *s = site_new(&store, 99, 0);
    repl_tier_log_info info;
    test_error.code = 0;
    int rc = restore_with(s, "/restored", until_ms, &info);
    int64_t end = 0;
    if (rc != REPL_ENOTFOUND) {
        OK(rc);
        test_error.code = 0;
        end = check_restored(s, start);
        ck_assert_int_eq(info.end_offset, end);
        ck_assert_int_eq(info.start_offset, start);
    }
    site_free(s);
    return end;
}

TEST(a_leader_uploads_tails_only_if_asked_to)
{
    site *s = site_new(&store, 1, 0);
    site_lead(s, 0);
    write_intervals(s, 3);
    ck_assert_uint_eq(bucket_count(&store, TAILS), 0);
    upload_tails(s, 0);
    world_advance(s->w, TAIL_MS);
    ck_assert_int_eq(restored_end(0, 0), 3);
    finish(s);
}

TEST(a_busy_hour_costs_one_upload_an_interval_and_an_idle_one_nothing)
{
    site *s = leader_new();
    write_intervals(s, 100);
    size_t before = s->user.requests;
    write_intervals(s, 3600000 / TAIL_MS);
    ck_assert_uint_le(s->user.requests - before, 1800);
    ck_assert_uint_le(bucket_count(&store, TAILS), 34);
    ck_assert_int_eq(repl__tier_uploaded_offset(s->remote), offsets(s)->end);
    world_advance(s->w, TAIL_MS);
    before = s->user.requests;
    world_advance(s->w, 3600000);
    ck_assert_uint_eq(s->user.requests, before);
    ck_assert_int_eq(restored_end(0, 0), offsets(s)->end);
    finish(s);
}

TEST(a_year_with_no_segment_keeps_few_tails)
{
    site *s = leader_new();
    site_set(s, "segment.ms", "9223372036854775807");
    site_set(s, "retention.ms", "-1");
    site_set(s, "remote.log.manager.task.interval.ms", "86400000");
    site_set(s, "log.retention.check.interval.ms", "86400000");
    for (int day = 0; day < 365; day++) {
        write_intervals(s, 1);
        world_advance(s->w, 86400000);
        ck_assert_uint_le(bucket_count(&store, TAILS), 33);
    }
    ck_assert_uint_eq(bucket_count(&store, "-commit-"), 0);
    ck_assert_int_eq(restored_end(0, 0), 365);
    finish(s);
}

TEST(tails_go_once_segments_cover_them)
{
    site *s = leader_new();
    write_intervals(s, 5);
    ck_assert_uint_eq(bucket_count(&store, TAILS), 5);
    site_roll(s);
    write_intervals(s, 1);
    ck_assert_uint_eq(bucket_count(&store, TAILS), 1);
    ck_assert_int_eq(restored_end(0, 0), 6);
    finish(s);
}

TEST(too_many_tails_close_their_segment)
{
    site *s = leader_new();
    site_set(s, "repl.tier.tail.max.objects", "1");
    write_intervals(s, 2);
    site_wait(s);
    ck_assert_uint_eq(bucket_count(&store, "-commit-"), 1);
    ck_assert_uint_eq(bucket_count(&store, TAILS), 0);
    finish(s);
}

TEST(a_former_leaders_tails_go_once_its_successor_has_copied_them)
{
    site *s = leader_new();
    write_intervals(s, 2);
    site_follow(s);
    site *next = site_new(&store, 2, 0);
    site_lead(next, 1);
    site_segment(next, 0, 2);
    site_free(next);
    world_advance(s->w, 1300000);
    ck_assert_uint_eq(bucket_count(&store, TAILS), 0);
    finish(s);
}

TEST(the_history_of_the_newest_epoch_is_restored)
{
    site *s = leader_new();
    write_intervals(s, 6);
    site_follow(s);
    site *next = site_new(&store, 2, 0);
    OK(repl_engine_set(next->w->engine, "node.id", "2", ERR));
    site_write(next, 0, 3);
    upload_tails(next, 1);
    next->epoch = 1;
    write_intervals(next, 2);
    site_free(next);
    ck_assert_int_eq(restored_end(0, 0), 5);
    finish(s);
}

TEST(deleted_records_and_topics_leave_the_tails)
{
    site *s = leader_new();
    write_intervals(s, 4);
    OK(repl_log_delete_before(s->log, 2, ERR));
    write_intervals(s, 1);
    ck_assert_uint_eq(bucket_count(&store, TAILS), 3);
    ck_assert_int_eq(restored_end(2, 0), 5);
    site_follow(s);
    OK(repl_tier_purge(s->tier, "t", &site_topic_id, ERR));
    site_wait(s);
    ck_assert_uint_eq(bucket_count(&store, TAILS), 0);
    finish(s);
}

TEST(a_store_that_refuses_deletes_still_gets_everything)
{
    site *s = leader_new();
    site_set(s, "repl.tier.tail.max.objects", "64");
    client_fail(&s->user, REMOVES, "", FAULT_FATAL, FOR_EVER);
    write_intervals(s, 30);
    site_roll(s);
    write_intervals(s, 30);
    ck_assert_uint_le(bucket_count(&store, TAILS), 61);
    ck_assert_int_eq(restored_end(0, 0), 60);
    client_mend(&s->user);
    write_intervals(s, 100);
    ck_assert_uint_le(bucket_count(&store, TAILS), 6);
    ck_assert_int_eq(restored_end(0, 0), 160);
    finish(s);
}

TEST(an_outage_shows_as_age_and_errors_and_is_made_good)
{
    site *s = leader_new();
    write_intervals(s, 1);
    client_fail(&s->user, ALL_VERBS, "", FAULT_FATAL, FOR_EVER);
    write_intervals(s, 10);
    repl__tier_freshness freshness;
    repl__tier_get_freshness(s->tier, &freshness);
    ck_assert_int_eq(freshness.age_ms, 10 * TAIL_MS);
    ck_assert_uint_gt(freshness.errors, 0);
    client_mend(&s->user);
    world_advance(s->w, TAIL_MS);
    repl__tier_get_freshness(s->tier, &freshness);
    ck_assert_int_eq(freshness.age_ms, 0);
    ck_assert_int_eq(restored_end(0, 0), 11);
    finish(s);
}

TEST_LOOP(a_lost_or_damaged_tail_is_reported_and_its_writer_replaces_it, 3)
{
    site *s = leader_new();
    site_set(s, "repl.tier.tail.max.objects", "64");
    write_intervals(s, 3);
    bucket_object *first = bucket_find(&store, TAILS);
    char key[BUCKET_KEY_BYTES];
    memcpy(key, first->key, sizeof key);
    if (_i == 0)
        bucket_remove(&store, key);
    else
        first->data[_i == 1 ? 100 : first->length - 1] ^= 1;
    site *other = site_new(&store, 2, 0);
    repl_tier_log_info info;
    ck_assert_int_eq(restore_with(other, NULL, 0, &info), REPL_ECORRUPT);
    ck_assert(info.hole_offset == 0 && info.end_offset == 3);
    site_crash(s, MEMFS_LOSE_ALL);
    upload_tails(s, 0);
    site_set(s, "repl.tier.tail.max.objects", "64");
    write_intervals(s, 4);
    bucket_remove(&store, key);
    ck_assert_int_eq(restored_end(0, 0), 7);
    site_free(other);
    finish(s);
}

TEST(a_restore_ends_at_the_time_and_a_later_one_goes_on)
{
    site *s = leader_new();
    write_intervals(s, 2);
    site_roll(s);
    int64_t early_ms = s->w->wall_ms - TAIL_MS - 1;
    write_intervals(s, 3);
    ck_assert_int_eq(restored_end(0, early_ms), 1);
    ck_assert_int_eq(restored_end(0, s->w->wall_ms - TAIL_MS - 1), 4);
    OK(site_produce(s, 7, 0, REPL_BATCH_TRANSACTIONAL, NULL));
    world_advance(s->w, TAIL_MS);
    site *other = site_new(&store, 2, 0);
    repl_tier_log_info info;
    OK(restore_with(other, "/restored", 0, &info));
    ck_assert_int_eq(check_restored(other, 0), 7);
    FAILS(restore_with(other, "/restored", early_ms, &info), REPL_EEXIST, "past that time");
    site_end_transaction(s, 7, REPL_MARKER_COMMIT);
    world_advance(s->w, TAIL_MS);
    OK(restore_with(other, "/restored", 0, &info));
    repl_log *log = NULL;
    repl_record record = {.size = sizeof record};
    OK(repl_log_open(other->w->engine, "/restored/t-0", 0, &log, ERR));
    OK(repl_log_read_record(log, &(int64_t){5}, REPL_READ_COMMITTED, &record, ERR));
    ck_assert_int_eq(record.offset, 5);
    OK(repl_log_close(log, ERR));
    site_free(other);
    finish(s);
}

/* It uploads, merges, copies a segment, and expires one. Returns what it knew to be uploaded. */
static int64_t live_a_while(site *s)
{
    int64_t uploaded = 0;
    site_set(s, "repl.tier.tail.max.objects", "32");
    for (int i = 0; i < 9 && !s->user.dead; i++) {
        site_write(s, 0, 1);
        OK(repl_log_sync(s->log, ERR));
        if (i == 4 || i == 6)
            site_roll(s);
        if (i == 7)
            ck_assert(!repl_log_delete_before(s->log, 5, ERR) || s->user.dead);
        world_advance(s->w, TAIL_MS);
        uploaded = REPL__MAX(uploaded, repl__tier_uploaded_offset(s->remote));
    }
    return uploaded;
}

static void expect_restorable(int64_t uploaded)
{
    site *s = site_new(&store, 99, 0);
    repl_tier_log_info info;
    int rc = restore_with(s, "/restored", 0, &info);
    if (uploaded || rc != REPL_ENOTFOUND) {
        OK(rc);
        ck_assert(info.start_offset == 0 || info.start_offset == 5);
        test_error.code = 0;
        ck_assert_int_ge(check_restored(s, info.start_offset), uploaded);
    }
    site_free(s);
}

TEST_LOOP(a_fault_at_any_store_call_loses_nothing_that_was_uploaded, 4)
{
    static const fault faults[] = {FAULT_CRASH, FAULT_CRASH_AFTER, FAULT_FATAL, FAULT_LOST_REPLY};
    for (size_t nth = 1, matched = 1; matched >= nth - 1; nth++) {
        site *s = site_new(&store, nth, 0);
        client_fail(&s->user, ALL_VERBS, "", faults[_i], 1);
        s->user.rule.first = nth;
        upload_tails(s, 0);
        int64_t uploaded = live_a_while(s);
        matched = s->user.matched;
        ck_assert(matched >= nth || nth > 30);
        expect_restorable(uploaded);
        site_crash(s, MEMFS_LOSE_SOME);
        upload_tails(s, 0);
        site_wait(s);
        expect_restorable(offsets(s)->end);
        finish(s);
    }
}

static void fill_bucket(void)
{
    site *s = leader_new();
    write_intervals(s, 2);
    site_roll(s);
    write_intervals(s, 2);
    OK(site_produce(s, 7, 0, REPL_BATCH_TRANSACTIONAL, NULL));
    world_advance(s->w, TAIL_MS);
    site_free(s);
}

static void expect_restore_finishes(site *s)
{
    repl_tier_log_info info;
    OK(restore_with(s, "/restored", 0, &info));
    test_error.code = 0;
    ck_assert_int_eq(check_restored(s, 0), 6);
    ck_assert(!memfs_exists(s->w->disk, "/restored/repl.restoring-1"));
    site_free(s);
}

TEST_LOOP(a_restore_that_fails_at_any_file_call_is_finished_by_the_next, 2)
{
    fill_bucket();
    for (sweep run = {.kind = _i ? SWEEP_STOP : SWEEP_EIO_ONCE}; sweep_next(&run);) {
        site *s = site_new(&store, run.nth, 0);
        repl_tier_log_info info;
        sweep_arm(&run, s->w);
        (void)restore_with(s, "/restored", 0, &info);
        if (_i)
            memfs_power_cut(s->w->disk, sweep_loss(&run));
        sweep_mend(&run);
        if (_i)
            site_crash(s, MEMFS_LOSE_ALL);
        expect_restore_finishes(s);
    }
    bucket_clear(&store);
}

TEST_LOOP(a_restore_that_fails_at_any_store_call_is_finished_by_the_next, 3)
{
    static const fault faults[] = {FAULT_FATAL, FAULT_SHORT, FAULT_THROTTLE};
    fill_bucket();
    for (size_t nth = 1, matched = 1; matched >= nth - 1; nth++) {
        site *s = site_new(&store, nth, 0);
        repl_tier_log_info info;
        client_fail(&s->user, ALL_VERBS, "", faults[_i], 1);
        s->user.rule.first = nth;
        if (!restore_with(s, "/restored", 0, &info))
            ck_assert_int_eq(info.end_offset, 5);
        matched = s->user.matched;
        client_mend(&s->user);
        expect_restore_finishes(s);
    }
    bucket_clear(&store);
}

/* The tier is a directory on the leader's own disk, so its calls are file calls. */
TEST_LOOP(a_fault_at_any_file_call_of_a_copy_or_an_expiry_loses_nothing, 2)
{
    for (sweep run = {.kind = _i ? SWEEP_STOP : SWEEP_EIO_ONCE}; sweep_next(&run);) {
        site *s = site_new(NULL, run.nth, 0);
        site_set(s, "retention.bytes", "600");
        for (int i = 0; i < 2; i++)
            site_segment(s, 0, 3);
        site_write(s, 0, 1);
        OK(repl_log_sync(s->log, ERR));
        sweep_arm(&run, s->w);
        site_set(s, "repl.tier.tail.enable", "true");
        site_lead(s, 0);
        world_advance(s->w, TAIL_MS);
        int64_t uploaded = repl__tier_uploaded_offset(s->remote);
        sweep_mend(&run);
        site_crash(s, sweep_loss(&run));
        repl_tier_log_info info;
        int rc = restore_with(s, NULL, 0, &info);
        SWEEP_CHECK(&run, !rc || (rc == REPL_ENOTFOUND && uploaded <= 0));
        SWEEP_CHECK(&run, info.start_offset <= 3 && info.end_offset >= uploaded);
        site_set(s, "retention.bytes", "600");
        upload_tails(s, 0);
        site_wait(s);
        SWEEP_CHECK(&run, !restore_with(s, NULL, 0, &info));
        SWEEP_CHECK(&run, info.start_offset == 3 && info.end_offset == 7);
        site_free(s);
    }
}

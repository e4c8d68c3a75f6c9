#include "site.h"

static bucket store;

static void finish(site *s)
{
    expect_commits_have_data(&store);
    site_expect_whole(s);
    site_free(s);
    bucket_clear(&store);
}

/* Two leaders of one lineage, which rolled at 10, 20, 30 and at 5, 35. */
static site *with_overlaps(void)
{
    site *old = site_new(&store, 1, 0);
    site *s = site_new(&store, 2, 0);
    site_lead(old, 0);
    site_lead(s, 1);
    site_segment(old, 0, 10);
    site_segment(old, 0, 10);
    site_segment(old, 0, 10);
    site_segment(s, 0, 5);
    site_write(s, 0, 25);
    site_segment(s, 1, 5);
    site_free(old);
    site_lead(s, 2);
    return s;
}

TEST(size_retention_deletes_whole_segments_that_fit_in_the_excess)
{
    site *s = site_with_segments(&store, 0, 5);
    site_set(s, "retention.bytes", "3500");
    ck_assert_int_eq(offsets(s)->start, 20);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 3);
    ck_assert_uint_eq(bucket_count(&store, "-commit-"), 3);
    ck_assert_uint_eq(bucket_count(&store, "-floor-"), 1);
    ck_assert_uint_eq(bucket_count(&store, "-floor-00000000000000000020-"), 1);
    finish(s);
}

TEST(time_retention_stops_at_the_first_segment_that_stays)
{
    site *s = site_with_segments(&store, 0, 0);
    static const int64_t ages_ms[] = {900000, 100, 900000};
    for (size_t i = 0; i < 3; i++) {
        s->timestamp = s->w->wall_ms - ages_ms[i];
        site_segment(s, 0, 10);
    }
    site_set(s, "retention.ms", "500000");
    ck_assert_int_eq(offsets(s)->start, 10);
    world_advance(s->w, 600000);
    ck_assert_int_eq(offsets(s)->start, 30);
    ck_assert_uint_eq(store.count, 2);
    finish(s);
}

TEST(a_retention_longer_than_the_calendar_expires_nothing_by_time)
{
    site *s = site_with_segments(&store, 0, 3);
    site_set(s, "retention.ms", "9223372036854775807");
    ck_assert_int_eq(offsets(s)->start, 0);
    site_set(s, "retention.bytes", "3400");
    ck_assert_int_eq(offsets(s)->start, 10);
    finish(s);
}

TEST(an_offset_past_one_of_two_overlapping_segments_is_found_in_the_other)
{
    site *s = with_overlaps();
    repl__tier_records records;
    OK(site_read(s, 32, 1, &records));
    ck_assert_int_eq(records.next_offset, 33);
    ck_assert_uint_eq(bucket_count(&store, "-commit-"), 5);
    finish(s);
}

TEST(a_segment_stays_valid_when_the_start_passes_its_first_epoch)
{
    site *s = with_overlaps();
    OK(repl_log_delete_before(s->log, 31, ERR));
    site_wait(s);
    ck_assert_uint_eq(bucket_count(&store, "-commit-"), 1);
    site_expect_whole(s);
    site_set(s, "retention.ms", "1000");
    ck_assert_uint_eq(bucket_count(&store, "-commit-"), 0);
    finish(s);
}

TEST(overlapping_segments_expire_to_the_greatest_end)
{
    site *s = with_overlaps();
    site_set(s, "retention.ms", "1000");
    site_wait(s);
    ck_assert_int_eq(offsets(s)->start, 35);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 0);
    finish(s);
}

TEST(a_segment_with_three_epochs_counts_once)
{
    site *s = site_new(&store, 1, 0);
    site_write(s, 0, 3);
    site_write(s, 1, 3);
    site_segment(s, 2, 4);
    site_segment(s, 2, 10);
    site_set(s, "retention.bytes", "3400");
    site_lead(s, 2);
    ck_assert_int_eq(offsets(s)->start, 0);
    site_set(s, "retention.bytes", "1700");
    ck_assert_int_eq(offsets(s)->start, 10);
    finish(s);
}

TEST(failed_uploads_evict_no_good_data)
{
    site *s = site_with_segments(&store, 0, 2);
    site_set(s, "retention.bytes", "5100");
    client_fail(&s->user, PUTS | REMOVES, ".rsm-manifest", FAULT_FATAL, FOR_EVER);
    site_segment(s, 0, 10);
    site_wait(s);
    ck_assert_uint_gt(bucket_count(&store, "-intent-"), 2);
    ck_assert_int_eq(offsets(s)->start, 0);
    finish(s);
}

TEST(a_new_leader_expires_nothing_until_it_has_listed_and_counts_no_byte_twice)
{
    site_free(site_with_segments(&store, 0, 3));
    site *s = site_new(&store, 2, 0);
    site_set(s, "local.retention.bytes", "-1");
    site_set(s, "retention.bytes", "5100");
    for (int i = 0; i < 3; i++)
        site_segment(s, 0, 10);
    client_fail(&s->user, LISTS, "", FAULT_HOLD, 1);
    site_lead(s, 1);
    ck_assert_uint_eq(s->user.writes, 0);
    ck_assert_uint_eq(client_release(&s->user), 1);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->start, 0);
    ck_assert_uint_eq(bucket_count(&store, "-commit-"), 3);
    finish(s);
}

TEST(the_start_moves_first_and_a_successor_finishes_the_deleting)
{
    site *old = site_with_segments(&store, 0, 4);
    site *s = site_new(&store, 2, 0);
    for (int i = 0; i < 4; i++)
        site_segment(s, 0, 10);
    site_wait(s);
    client_fail(&old->user, REMOVES, "-commit-", FAULT_FATAL, FOR_EVER);
    site_set(old, "retention.bytes", "3400");
    ck_assert_int_eq(offsets(old)->start, 20);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 3);
    site_free(old);

    ck_assert_int_eq(offsets(s)->start, 0);
    site_lead(s, 1);
    ck_assert_int_eq(offsets(s)->start, 20);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 2);
    ck_assert_uint_eq(bucket_count(&store, "-commit-"), 2);
    finish(s);
}

TEST(no_floor_means_no_deletion)
{
    site *s = site_with_segments(&store, 0, 3);
    client_fail(&s->user, PUTS, "-floor-", FAULT_LOST_REQUEST, FOR_EVER);
    site_set(s, "retention.bytes", "0");
    site_wait(s);
    ck_assert_int_eq(offsets(s)->start, 0);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 3);
    finish(s);
}

TEST_LOOP(a_start_below_the_local_log_survives_a_restart, 2)
{
    site *s = site_with_segments(&store, 0, 4);
    site_set(s, "retention.bytes", "5100");
    if (_i) {
        site_crash(s, MEMFS_LOSE_ALL);
    } else {
        site_close(s);
        site_open(s);
    }
    site_lead(s, 1);
    ck_assert_int_eq(offsets(s)->start, 10);
    ck_assert_int_eq(offsets(s)->local_start, 40);
    site_segment(s, 1, 10);
    ck_assert_int_eq(offsets(s)->local_start, 50);
    finish(s);
}

TEST(a_deposed_leader_that_keeps_running_cannot_harm_the_tier)
{
    site *zombie = site_with_segments(&store, 0, 2);
    site *s = site_new(&store, 2, 0);
    site_segment(s, 0, 20);
    site_lead(s, 1);
    site_segment(s, 1, 10);
    for (int i = 0; i < 5; i++)
        site_segment(zombie, 0, 10);
    client_fail(&zombie->user, REMOVES, ".log", FAULT_NONE, 0);
    site_set(zombie, "retention.bytes", "0");
    site_wait(zombie);
    ck_assert_uint_eq(zombie->user.matched, 0);
    FAILS(repl_tier_log_status(zombie->remote, ERR), REPL_ELOCKED, "a leader with epoch 1");
    site_free(zombie);

    site_lead(s, 2);
    site_segment(s, 2, 50);
    ck_assert_int_eq(offsets(s)->start, 0);
    ck_assert_int_eq(offsets(s)->local_start, 80);
    finish(s);
}

TEST(a_floor_of_another_lineage_spares_what_the_new_leader_has)
{
    site *old = site_with_segments(&store, 0, 6);
    site_set(old, "retention.bytes", "1700");
    ck_assert_int_eq(offsets(old)->start, 50);
    site_free(old);
    site *s = site_new(&store, 2, 0);
    site_segment(s, 0, 10);
    site_lead(s, 1);
    for (int i = 0; i < 6; i++)
        site_segment(s, 1, 10);
    site_lead(s, 2);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->start, 0);
    ck_assert_int_eq(offsets(s)->local_start, 70);
    finish(s);
}

TEST(a_segment_of_a_lost_lineage_goes_when_it_is_past_retention)
{
    site_free(site_with_segments(&store, 0, 2));
    site *s = site_new(&store, 2, 0);
    site_set(s, "local.retention.bytes", "-1");
    site_write(s, 0, 5);
    world_advance(s->w, 1000000);
    site_lead(s, 1);
    site_segment(s, 1, 30);
    ck_assert_uint_eq(bucket_count(&store, "-commit-"), 3);
    site_set(s, "retention.ms", "500000");
    ck_assert_uint_eq(bucket_count(&store, "-commit-00000000000000000010-"), 0);
    ck_assert_int_eq(offsets(s)->start, 0);
    finish(s);
}

TEST(a_slow_leader_s_upload_is_aborted_before_its_data_is_swept)
{
    site *slow = site_with_segments(&store, 0, 0);
    client_fail(&slow->user, PUTS, "-commit-", FAULT_HOLD, 1);
    site_segment(slow, 0, 10);
    site *s = site_new(&store, 2, 0);
    site_set(s, "local.retention.bytes", "-1");
    site_write(s, 0, 10);
    site_lead(s, 1);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 0);
    ck_assert_uint_eq(bucket_find(&store, "-commit-")->length, 0);

    client_release(&slow->user);
    ck_assert_int_eq(offsets(slow)->local_start, 0);
    FAILS(repl_tier_log_status(slow->remote, ERR), REPL_ECANCELED, "another leader");
    site_free(slow);
    site_roll(s);
    site_set(s, "retention.bytes", "0");
    ck_assert_uint_eq(bucket_count(&store, "-commit-"), 0);
    finish(s);
}

TEST(a_failed_upload_that_a_successor_aborted_is_cleaned_up_once)
{
    site *slow = site_with_segments(&store, 0, 1);
    client_fail(&slow->user, PUTS | REMOVES, ".rsm-manifest", FAULT_FATAL, 2);
    site_segment(slow, 0, 10);
    site *s = site_new(&store, 2, 0);
    site_write(s, 0, 10);
    site_lead(s, 0);
    site_free(s);
    site_lead(slow, 1);
    site_wait(slow);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 2);
    finish(slow);
}

TEST(without_put_if_absent_an_orphan_waits_for_the_floor)
{
    site *slow = site_with_segments(&store, 0, 0);
    client_fail(&slow->user, PUTS, ".indexes", FAULT_CRASH, 1);
    site_segment(slow, 0, 10);
    slow->lacks_if_absent = true;
    site_crash(slow, MEMFS_LOSE_ALL);
    site_lead(slow, 1);
    site_wait(slow);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 2);
    site_set(slow, "retention.bytes", "0");
    ck_assert_uint_eq(store.count, 2);
    finish(slow);
}

TEST(a_put_that_lands_after_its_upload_was_swept_goes_below_the_floor)
{
    site *s = site_with_segments(&store, 0, 0);
    site_set(s, "repl.tier.request.attempts", "1");
    client_fail(&s->user, PUTS, ".log", FAULT_HOLD, 1);
    site_segment(s, 0, 10);
    site_wait(s);
    client_release(&s->user);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 2);
    site_segment(s, 0, 10);
    site_set(s, "retention.bytes", "1700");
    world_advance(s->w, 3700000);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 1);
    finish(s);
}

TEST(with_copying_off_total_retention_also_takes_segments_never_copied)
{
    site *s = site_with_segments(&store, 0, 2);
    site_set(s, "remote.log.copy.disable", "true");
    site_segment(s, 0, 10);
    site_segment(s, 0, 10);
    site_wait(s);
    ck_assert_int_eq(site_tiered(s), 19);
    site_expect_whole(s);
    site_set(s, "retention.bytes", "1700");
    ck_assert_int_eq(offsets(s)->start, 30);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 0);
    finish(s);
}

TEST(turning_tiering_off_deletes_remote_data_only_if_asked)
{
    site *s = site_with_segments(&store, 0, 2);
    site_write(s, 0, 0);
    site_set(s, "local.retention.bytes", "-2");
    site_set(s, "remote.storage.enable", "false");
    site_segment(s, 0, 10);
    site_wait(s);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 2);
    site_expect_whole(s);

    site_set(s, "remote.log.delete.on.disable", "true");
    ck_assert_uint_eq(store.count, 1);
    ck_assert_int_eq(offsets(s)->start, 20);
    ck_assert(!repl__log_is_tiered(s->log));

    site_set(s, "remote.storage.enable", "true");
    ck_assert_int_eq(site_tiered(s), 29);
    finish(s);
}

TEST(a_purge_removes_one_topic_and_outlasts_failures)
{
    site *s = site_with_segments(&store, 0, 3);
    bucket_put(&store, "u-AQIDBAUGBwgJCgsMDQ4PEA/0/00000000000000000000-AQIDBAUGBwgJCgsMDQ4PEA.log",
               "x", 1);
    repl_tier_log_close(s->remote);
    s->remote = NULL;
    client_fail(&s->user, REMOVES, ".log", FAULT_FATAL, 2);
    FAILS(repl_tier_purge(s->tier, "t", &site_topic_id, ERR), REPL_EIO, "injected fault");
    expect_commits_have_data(&store);
    site_wait(s);
    ck_assert_uint_eq(store.count, 2);
    OK(repl_tier_purge(s->tier, "t", &site_topic_id, ERR));
    FAILS(repl_tier_purge(s->tier, "../t", &site_topic_id, ERR), REPL_EINVAL, "topic's name");
    site_free(s);
    bucket_clear(&store);
}

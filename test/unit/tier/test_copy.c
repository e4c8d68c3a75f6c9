#include "site.h"

static bucket store;

static void finish(site *s)
{
    expect_commits_have_data(&store);
    site_free(s);
    bucket_clear(&store);
}

TEST_LOOP(closed_segments_move_to_the_tier_and_stay_readable, 4)
{
    site *s = site_with_segments(_i & 1 ? &store : NULL, _i & 2 ? REPL_ENV_HOST_JOBS : 0, 5);
    ck_assert_int_eq(site_tiered(s), 49);
    ck_assert_int_eq(offsets(s)->start, 0);
    ck_assert_int_eq(offsets(s)->local_start, 50);
    site_expect_whole(s);
    finish(s);
}

TEST(a_segment_is_three_data_objects_and_one_commit)
{
    site *s = site_with_segments(&store, 0, 1);
    ck_assert_str_eq((char *)bucket_find(&store, "librepl/owner")->data,
                     "version: 1\nowner: cluster-a\n");
    ck_assert_uint_eq(bucket_count(&store, "t--wIDBAUGBwgJCgsMDQ4PEA/0/00000000000000000000-"), 3);
    ck_assert_uint_eq(bucket_find(&store, ".log")->length, (size_t)10 * BATCH_BYTES);
    ck_assert_uint_eq(bucket_count(&store, "librepl/catalog/t--wIDBAUGBwgJCgsMDQ4PEA/0/0000000000-"
                                           "commit-00000000000000000000-00000000000000000009-"),
                      1);
    ck_assert_uint_eq(bucket_count(&store, "-intent-"), 0);
    finish(s);
}

TEST(an_open_transaction_holds_back_its_segment)
{
    site *s = site_with_segments(&store, 0, 1);
    OK(site_produce(s, 7, 0, REPL_BATCH_TRANSACTIONAL, NULL));
    site_segment(s, 0, 9);
    site_wait(s);
    ck_assert_int_eq(site_tiered(s), 9);
    site_end_transaction(s, 7, REPL_MARKER_COMMIT);
    ck_assert_int_ge(site_tiered(s), 19);
    finish(s);
}

TEST(an_idle_active_segment_is_rolled_copied_and_deleted)
{
    site *s = site_with_segments(&store, 0, 0);
    site_set(s, "local.retention.bytes", "-1");
    site_set(s, "local.retention.ms", "60000");
    site_write(s, 0, 5);
    world_advance(s->w, 1000000);
    ck_assert_int_eq(offsets(s)->local_start, 5);
    site_expect_whole(s);
    finish(s);
}

TEST(a_segment_dated_in_the_future_leaves_the_disk_by_its_file_time)
{
    site *s = site_with_segments(&store, 0, 0);
    site_set(s, "local.retention.bytes", "-1");
    site_set(s, "local.retention.ms", "60000");
    s->timestamp = s->w->wall_ms + 1000000000;
    site_segment(s, 0, 5);
    OK(memfs_hooks(s->w->disk)
           ->set_modified(memfs_hooks(s->w->disk)->user, "/data/t-0/00000000000000000000.log",
                          s->w->wall_ms));
    world_advance(s->w, 1000000);
    ck_assert_int_eq(offsets(s)->local_start, 5);
    finish(s);
}

TEST(a_new_leader_resumes_where_the_tier_ends)
{
    site *old = site_with_segments(&store, 0, 3);
    site *s = site_new(&store, 2, 0);
    site_segment(s, 0, 25);
    site_segment(s, 0, 10);
    site_free(old);
    site_lead(s, 1);
    ck_assert_uint_eq(bucket_count(&store, "-commit-"), 4);
    ck_assert_uint_eq(bucket_count(&store, "0000000001-commit-00000000000000000025-"), 1);
    ck_assert_int_eq(offsets(s)->local_start, 35);
    site_expect_whole(s);
    finish(s);
}

TEST(a_log_that_moves_to_another_directory_goes_on_copying_and_deleting)
{
    site *s = site_with_segments(&store, 0, 0);
    site_set(s, "local.retention.bytes", "3000");
    for (int i = 0; i < 4; i++)
        site_segment(s, 0, 10);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->local_start, 20);
    site_close(s);
    const repl_fs *disk = memfs_hooks(s->w->disk);
    memfs_put(s->w->disk, "/other/meta.properties", "", 0);
    OK(disk->rename_path(disk->user, s->log_path, "/other/t-0"));
    s->log_path = "/other/t-0";
    site_open(s);
    site_lead(s, 0);
    site_wait(s);
    ck_assert_int_eq(site_tiered(s), 39);
    ck_assert_int_eq(offsets(s)->local_start, 40);
    site_segment(s, 0, 10);
    ck_assert_int_eq(offsets(s)->start, 0);
    ck_assert_int_eq(offsets(s)->local_start, 50);
    ck_assert_uint_eq(bucket_count(&store, "-commit-"), 5);
    site_expect_whole(s);
    finish(s);
}

TEST(after_an_unclean_election_the_lost_records_do_not_count_as_tiered)
{
    site_free(site_with_segments(&store, 0, 3));
    site *s = site_new(&store, 2, 0);
    site_segment(s, 0, 15);
    site_segment(s, 1, 20);
    ck_assert_int_eq(site_tiered(s), 9);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->local_start, 0);
    site_lead(s, 1);
    ck_assert_int_eq(site_tiered(s), 34);
    site_expect_whole(s);
    finish(s);
}

TEST(a_follower_deletes_only_up_to_the_first_gap)
{
    site *leader = site_with_segments(&store, 0, 4);
    bucket_remove(&store, "-commit-00000000000000000020-");
    site *s = site_new(&store, 2, 0);
    for (int i = 0; i < 4; i++)
        site_segment(s, 0, 10);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->local_start, 20);
    ck_assert_uint_eq(s->user.writes, 0);
    site_free(leader);
    finish(s);
}

TEST(a_follower_lists_only_while_its_retention_waits)
{
    site *leader = site_with_segments(&store, 0, 1);
    site *s = site_new(&store, 2, 0);
    s->timestamp = leader->w->wall_ms;
    site_set(s, "local.retention.bytes", "100000");
    site_segment(s, 0, 10);
    site_wait(s);
    ck_assert_uint_eq(s->user.requests, 0);
    site_set(s, "local.retention.bytes", "0");
    site_wait(s);
    ck_assert_int_eq(offsets(s)->local_start, 10);
    site_segment(leader, 0, 10);
    site_segment(s, 0, 10);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->local_start, 20);
    size_t requests = s->user.requests + leader->user.requests;
    site_wait(s);
    site_wait(leader);
    ck_assert_uint_eq(s->user.requests + leader->user.requests, requests);
    site_free(leader);
    finish(s);
}

static const char *const upload_keys[] = {"-intent-", ".log", ".indexes", ".rsm-manifest",
                                          "-commit-"};

TEST_LOOP(nothing_local_goes_while_a_put_fails, 15)
{
    static const fault faults[] = {FAULT_FATAL, FAULT_THROTTLE, FAULT_LOST_REQUEST};
    site *s = site_with_segments(&store, 0, 1);
    client_fail(&s->user, PUTS, upload_keys[_i % 5], faults[_i / 5], FOR_EVER);
    site_segment(s, 0, 10);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->local_start, 10);
    ck_assert_int_ne(repl_tier_log_status(s->remote, ERR), 0);
    ck_assert_ptr_nonnull(strstr(test_error.message, "injected fault"));
    ck_assert_ptr_nonnull(strstr(s->w->messages, "t-0: copying to the tier is stalled"));
    ck_assert_uint_lt(s->user.matched, 80);

    client_mend(&s->user);
    site_wait(s);
    OK(repl_tier_log_status(s->remote, ERR));
    ck_assert_int_eq(offsets(s)->local_start, 20);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 2);
    ck_assert_uint_eq(bucket_count(&store, "-intent-"), 0);
    site_expect_whole(s);
    finish(s);
}

TEST(a_commit_with_an_unknown_outcome_is_repeated_and_keeps_its_data)
{
    site *s = site_with_segments(&store, 0, 0);
    client_fail(&s->user, PUTS, "-commit-", FAULT_LOST_REPLY, 9);
    site_segment(s, 0, 10);
    site_wait(s);
    ck_assert_uint_eq(s->user.matched, 10);
    ck_assert_uint_eq(bucket_count(&store, "-commit-"), 1);
    ck_assert_int_eq(offsets(s)->local_start, 10);
    finish(s);
}

TEST(a_failed_upload_whose_clean_up_fails_is_removed_later)
{
    site *s = site_with_segments(&store, 0, 1);
    client_fail(&s->user, PUTS | REMOVES, ".rsm-manifest", FAULT_FATAL, 3);
    site_segment(s, 0, 10);
    ck_assert_uint_eq(bucket_count(&store, "-intent-"), 1);
    site_wait(s);
    ck_assert_uint_eq(bucket_count(&store, "-intent-"), 0);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 2);
    finish(s);
}

TEST(a_request_that_hangs_is_canceled_and_sent_again)
{
    site *s = site_with_segments(&store, 0, 0);
    client_fail(&s->user, PUTS, ".log", FAULT_HOLD, 1);
    site_segment(s, 0, 10);
    world_advance(s->w, 29000);
    ck_assert_int_eq(offsets(s)->local_start, 0);
    world_advance(s->w, 2000);
    ck_assert_uint_eq(s->user.cancels, 1);
    ck_assert_int_eq(offsets(s)->local_start, 10);
    /* The first attempt can still read its file, which the log has deleted. */
    bucket_remove(&store, ".log");
    ck_assert_uint_eq(client_release(&s->user), 1);
    site_expect_whole(s);
    finish(s);
}

TEST(truncation_abandons_the_upload_and_the_tiered_offset)
{
    site *s = site_with_segments(&store, 0, 0);
    site_set(s, "local.retention.bytes", "-1");
    site_segment(s, 0, 10);
    site_segment(s, 0, 10);
    client_fail(&s->user, PUTS, ".log", FAULT_HOLD, 1);
    site_segment(s, 0, 10);
    site_truncate(s, 15);
    client_release(&s->user);
    ck_assert_int_eq(site_tiered(s), 9);
    site_write(s, 1, 10);
    OK(repl_log_set_watermark(s->log, 25, ERR));
    site_set(s, "local.retention.bytes", "0");
    site_lead(s, 1);
    site_roll(s);
    ck_assert_int_eq(offsets(s)->local_start, 25);
    site_expect_whole(s);
    finish(s);
}

TEST_LOOP(a_missing_or_damaged_snapshot_is_made_again, 2)
{
    site *s = site_new(&store, 1, 0);
    for (int i = 0; i < 3; i++) {
        OK(site_produce(s, 7 + i, 0, 0, NULL));
        site_segment(s, 0, 9);
    }
    size_t length = 0;
    memfs_remove(s->w->disk, "/data/t-0/00000000000000000020.snapshot");
    memfs_bytes(s->w->disk, "/data/t-0/00000000000000000030.snapshot", &length)[20] ^= 1;
    if (_i)
        memfs_remove(s->w->disk, "/data/t-0/00000000000000000010.snapshot");
    site_lead(s, 0);
    ck_assert_int_eq(site_tiered(s), 29);

    site *follower = site_new(&store, 2, 0);
    repl__tier_plan plan;
    OK(site_prepare(follower, 29, &plan));
    OK(site_apply(follower, 0));
    for (int i = 0; i < 3; i++) {
        repl_append_info info = {.size = sizeof info};
        OK(site_produce(follower, 7 + i, 0, 0, &info));
        ck_assert_int_eq(info.first_offset, (int64_t)10 * i);
    }
    site_free(follower);
    finish(s);
}

TEST(the_copy_quota_spaces_uploads)
{
    site *s = site_with_segments(&store, 0, 0);
    site_set(s, "remote.log.manager.copy.max.bytes.per.second", "100");
    for (int i = 0; i < 3; i++)
        site_segment(s, 0, 10);
    ck_assert_int_eq(site_tiered(s), 9);
    world_advance(s->w, 12000);
    ck_assert_int_eq(site_tiered(s), 19);
    world_advance(s->w, 12000);
    ck_assert_int_eq(site_tiered(s), 29);
    finish(s);
}

TEST(copy_lag_waits_for_age_or_for_newer_bytes)
{
    site *s = site_with_segments(&store, 0, 0);
    site_set(s, "remote.copy.lag.ms", "100000");
    site_set(s, "remote.copy.lag.bytes", "3000");
    site_segment(s, 0, 10);
    site_segment(s, 0, 10);
    ck_assert_int_eq(site_tiered(s), -1);
    site_segment(s, 0, 10);
    ck_assert_int_eq(site_tiered(s), 9);
    site_wait(s);
    ck_assert_int_eq(site_tiered(s), 29);
    finish(s);
}

TEST(a_compacted_or_disabled_topic_is_left_alone)
{
    static const char *const settings[][2] = {{"cleanup.policy", "compact,delete"},
                                              {"remote.storage.enable", "false"}};
    for (size_t i = 0; i < 2; i++) {
        site *s = site_new(&store, 1, 0);
        site_segment(s, 0, 10);
        site_set(s, settings[i][0], settings[i][1]);
        site_lead(s, 0);
        site_wait(s);
        ck_assert(!repl__tier_enabled(s->remote));
        ck_assert_uint_eq(s->user.writes, 0);
        ck_assert_int_eq(offsets(s)->local_start, 0);
        finish(s);
    }
}

TEST(another_owner_s_prefix_is_neither_written_nor_trusted)
{
    site_free(site_with_segments(&store, 0, 2));
    site *s = site_new(&store, 2, 0);
    site_close(s);
    s->owner = "cluster-b";
    site_open(s);
    site_segment(s, 0, 10);
    site_lead(s, 1);
    site_wait(s);
    FAILS(repl_tier_check(s->tier, ERR), REPL_ELOCKED, "belongs to cluster-a, not to cluster-b");
    FAILS(repl_tier_log_status(s->remote, ERR), REPL_ELOCKED, "librepl/owner");
    FAILS(repl_tier_purge(s->tier, "t", &site_topic_id, ERR), REPL_ELOCKED, "cluster-a");
    ck_assert_uint_eq(s->user.writes, 0);
    ck_assert_int_eq(offsets(s)->local_start, 0);

    bucket_remove(&store, "librepl/owner");
    site_wait(s);
    ck_assert_ptr_nonnull(strstr((char *)bucket_find(&store, "librepl/owner")->data, "cluster-b"));
    ck_assert_int_eq(offsets(s)->local_start, 10);
    finish(s);
}

TEST(a_layout_from_the_future_is_refused)
{
    bucket_put(&store, "librepl/owner", "version: 2\n", 11);
    site *s = site_with_segments(&store, 0, 1);
    FAILS(repl_tier_log_status(s->remote, ERR), REPL_EUNSUPPORTED, "newer than this library");
    ck_assert_uint_eq(store.count, 1);
    finish(s);
}

TEST(an_empty_bucket_in_place_of_the_right_one_stalls_and_loses_nothing)
{
    bucket wrong = {0};
    site *s = site_with_segments(&store, 0, 2);
    site_close(s);
    s->user.store = &wrong;
    site_open(s);
    site_lead(s, 1);
    site_segment(s, 1, 10);
    site_wait(s);
    FAILS(repl_tier_log_status(s->remote, ERR), REPL_ECORRUPT, "lacks offsets 0 to 19");
    repl__tier_records records;
    FAILS(site_read(s, 0, 1000, &records), REPL_ECORRUPT, "is it the right bucket");
    ck_assert_uint_eq(wrong.count, 0);
    ck_assert_int_eq(offsets(s)->start, 0);
    ck_assert_int_eq(offsets(s)->local_start, 20);

    site_close(s);
    s->user.store = &store;
    site_open(s);
    site_lead(s, 2);
    ck_assert_int_eq(offsets(s)->local_start, 30);
    site_expect_whole(s);
    finish(s);
}

TEST_LOOP(a_listing_that_fails_never_reads_as_empty, 3)
{
    static const fault faults[] = {FAULT_FATAL, FAULT_NOT_FOUND, FAULT_THROTTLE};
    site *s = site_with_segments(&store, 0, 2);
    site_follow(s);
    site_segment(s, 0, 10);
    client_fail(&s->user, LISTS, "", faults[_i], FOR_EVER);
    size_t writes = s->user.writes;
    site_lead(s, 1);
    site_wait(s);
    ck_assert_int_ne(repl_tier_log_status(s->remote, ERR), 0);
    ck_assert_uint_eq(s->user.writes, writes);
    site_expect_whole(s);
    client_mend(&s->user);
    site_wait(s);
    ck_assert_uint_eq(bucket_count(&store, "-commit-"), 3);
    finish(s);
}

/* Logs and tiers that have lost something, or have been put back from a copy. */
#include "base/engine.h"
#include "site.h"

static bucket store;

static void finish(site *s)
{
    site_free(s);
    bucket_clear(&store);
}

static void expect_said(const site *s, const char *text)
{
    ck_assert_msg(strstr(s->w->messages, text), "\"%s\" is not in: %s", text, s->w->messages);
}

/* As a replica is begun again when its leader no longer has its first records on disk. */
static site *site_begun_at(int64_t offset)
{
    site *s = site_new(&store, 2, 0);
    OK(repl_log_set_watermark(s->log, 0, ERR));
    OK(repl_log_reset(s->log, offset, ERR));
    site_settle(s);
    return s;
}

static void commit_all(site *s)
{
    OK(repl_log_set_watermark(s->log, offsets(s)->end, ERR));
    site_settle(s);
}

static uint8_t *local_bytes(const site *s, const char *path)
{
    size_t length = 0;
    return memfs_bytes(s->w->disk, path, &length);
}

TEST_LOOP(a_leader_that_began_late_takes_in_what_the_tier_holds, 3)
{
    static const int64_t begins[] = {40, 30, 35};
    site *old = site_with_segments(&store, 0, 2);
    site_segment(old, 1, 20);
    site_free(old);
    site *s = site_begun_at(begins[_i]);
    site_write(s, 1, (int)(45 - begins[_i]));
    commit_all(s);
    site_lead(s, 2);
    site_wait(s);
    OK(repl_tier_log_status(s->remote, ERR));
    ck_assert_int_eq(offsets(s)->start, 0);
    ck_assert_uint_ge(bucket_count(&store, "-commit-"), 3);
    site_expect_whole(s);
    site_crash(s, MEMFS_LOSE_ALL);
    ck_assert_int_eq(offsets(s)->start, 0);
    site_expect_whole(s);
    finish(s);
}

TEST(a_mirror_that_began_late_takes_it_in_with_its_first_record)
{
    site_free(site_with_segments(&store, 0, 3));
    site *s = site_begun_at(25);
    site_lead(s, -1);
    site_wait(s);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 3);
    s->timestamp = s->w->wall_ms - (int64_t)4 * INTERVAL_MS;
    site_write(s, 0, 1);
    ck_assert_int_eq(offsets(s)->start, 0);
    site_write(s, 0, 10);
    commit_all(s);
    site_wait(s);
    OK(repl_tier_log_status(s->remote, ERR));
    site_expect_whole(s);
    finish(s);
}

TEST(segments_that_do_not_reach_the_log_s_start_stay_restorable)
{
    site_free(site_with_segments(&store, 0, 3));
    site *s = site_begun_at(50);
    site_segment(s, 1, 10);
    commit_all(s);
    site_lead(s, 1);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->start, 50);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 4);
    repl_tier_log *remote = site_browse(s);
    repl_tier_log_info info = {.size = sizeof info};
    OK(repl_tier_log_describe(remote, &info, ERR));
    ck_assert(info.start_offset == 0 && info.hole_offset == 30 && info.end_offset == 60);
    repl_tier_log_close(remote);

    OK(repl_log_delete_before(s->log, 50, ERR));
    site_wait(s);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 1);
    finish(s);
}

TEST(a_start_that_a_leader_announced_is_kept_and_deletes_nothing)
{
    site_free(site_with_segments(&store, 0, 3));
    site *s = site_new(&store, 2, 0);
    site_segment(s, 0, 20);
    site_segment(s, 0, 10);
    OK(repl__enter(s->w->engine, ERR));
    repl__log_raise_start(s->log, 20);
    repl__leave(s->w->engine, 0);
    site_close(s);
    site_open(s);
    site_lead(s, 1);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->start, 20);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 3);
    finish(s);
}

TEST(deleted_records_leave_the_tier_even_after_a_restart)
{
    site *s = site_with_segments(&store, 0, 3);
    client_fail(&s->user, ALL_VERBS, "", FAULT_FATAL, FOR_EVER);
    OK(repl_log_delete_before(s->log, 20, ERR));
    site_crash(s, MEMFS_LOSE_ALL);
    site_lead(s, 1);
    ck_assert_int_eq(offsets(s)->start, 20);
    ck_assert_uint_eq(bucket_count(&store, ".log"), 1);
    finish(s);
}

/* It has the first ten records of site_with_segments, and writes other ones after them. */
static site *site_from_a_copy(void)
{
    site *s = site_new(&store, 2, 0);
    site_segment(s, 0, 10);
    s->timestamp = s->w->wall_ms + 1;
    return s;
}

TEST_LOOP(a_leader_that_reuses_an_epoch_keeps_and_serves_its_own_records, 4)
{
    site_free(site_with_segments(&store, 0, 3));
    size_t objects = store.count;
    site *s = site_from_a_copy();
    if (_i & 1)
        site_lead(s, 0);
    site_segment(s, 0, _i & 2 ? 5 : 25);
    site_lead(s, 0);
    site_wait(s);
    FAILS(repl_tier_log_status(s->remote, ERR), REPL_EEXIST, "other records than the log");
    expect_said(s, "put back from an older copy");
    ck_assert_int_le(offsets(s)->local_start, 10);
    ck_assert_uint_eq(store.count, objects);
    ck_assert_int_eq(site_find_time(s, s->timestamp), 10);

    bucket_remove(&store, "-commit-00000000000000000010-");
    bucket_remove(&store, "-commit-00000000000000000020-");
    site_wait(s);
    OK(repl_tier_log_status(s->remote, ERR));
    ck_assert_int_eq(offsets(s)->local_start, offsets(s)->end);
    ck_assert_int_eq(site_find_time(s, s->timestamp), 10);
    finish(s);
}

TEST(a_follower_keeps_its_records_when_the_tier_has_other_ones)
{
    site_free(site_with_segments(&store, 0, 2));
    site *s = site_from_a_copy();
    site_segment(s, 0, 10);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->local_start, 10);
    FAILS(repl_tier_log_status(s->remote, ERR), REPL_EEXIST, "offsets 10 to 19");
    finish(s);
}

TEST_LOOP(the_floor_of_another_history_takes_no_record, 2)
{
    site *old = site_with_segments(&store, 0, 3);
    site_set(old, "retention.bytes", "0");
    site_free(old);
    site *s = site_from_a_copy();
    site_segment(s, 0, 15);
    site_segment(s, 0, 15);
    site_lead(s, _i);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->start, 0);
    ck_assert_int_eq(repl_tier_log_status(s->remote, ERR), _i ? 0 : REPL_EEXIST);
    ck_assert_int_eq(offsets(s)->local_start, _i ? 40 : 0);
    site_expect_whole(s);
    finish(s);
}

TEST_LOOP(a_leader_that_is_behind_the_tier_expires_nothing, 2)
{
    site *successor = site_with_segments(&store, 0, 2);
    site_lead(successor, 1);
    site_segment(successor, 1, 10);
    site_free(successor);
    site *s = site_new(&store, 2, 0);
    site_segment(s, 0, 20);
    site_lead(s, 1 + _i);
    site_set(s, "retention.ms", "1");
    site_wait(s);
    FAILS(repl_tier_log_status(s->remote, ERR), REPL_ELOCKED, "that this log lacks");
    ck_assert_uint_eq(bucket_count(&store, ".log"), 3);
    finish(s);
}

TEST(a_deposed_leader_takes_back_a_floor_that_landed_after_its_successor_s)
{
    site *zombie = site_with_segments(&store, 0, 3);
    site *s = site_new(&store, 2, 0);
    site_segment(s, 0, 30);
    client_fail(&zombie->user, PUTS, "-floor-", FAULT_HOLD, 1);
    site_set(zombie, "retention.bytes", "0");
    site_lead(s, 1);
    ck_assert_uint_eq(client_release(&zombie->user), 1);
    site_wait(zombie);
    FAILS(repl_tier_log_status(zombie->remote, ERR), REPL_ELOCKED, "a leader with epoch 1");
    ck_assert_uint_eq(bucket_count(&store, ".log"), 3);
    site_free(zombie);
    site_lead(s, 2);
    ck_assert_int_eq(offsets(s)->start, 0);
    site_expect_whole(s);
    finish(s);
}

TEST(records_that_are_not_committed_push_nothing_out_of_the_tier)
{
    site *s = site_with_segments(&store, 0, 3);
    commit_all(s);
    site_set(s, "retention.bytes", "5100");
    site_segment(s, 0, 20);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->start, 0);
    commit_all(s);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->start, 20);
    finish(s);
}

/* In a record, the base offset, the length and the leader epoch of the third batch. */
TEST_LOOP(a_flipped_byte_is_reported_and_not_copied, 4)
{
    static const size_t positions[] = {100, 7, 10, 15};
    site *s = site_new(&store, 1, 0);
    site_segment(s, 0, 10);
    site_segment(s, 0, 10);
    uint8_t *byte = local_bytes(s, "/data/t-0/00000000000000000010.log") + (size_t)2 * BATCH_BYTES +
                    positions[_i];
    *byte ^= 1;
    site_lead(s, 0);
    site_wait(s);
    FAILS(repl_tier_log_status(s->remote, ERR), REPL_ECORRUPT, "00000000000000000010.log");
    expect_said(s, "copying to the tier is stalled");
    ck_assert_uint_eq(bucket_count(&store, ".log"), 1);
    ck_assert_int_eq(offsets(s)->local_start, 10);
    *byte ^= 1;
    site_wait(s);
    ck_assert_int_eq(offsets(s)->local_start, 20);
    finish(s);
}

#define DAMAGES 6

/* To the segment at offset 0. */
static void damage_tier(int kind)
{
    bucket_object *log = bucket_find(&store, ".log");
    if (kind == 0)
        log->data[500] ^= 1;
    else if (kind == 1)
        log->length -= BATCH_BYTES;
    else if (kind == 2)
        log->data[BATCH_BYTES + 7] ^= 4;
    else if (kind == 3)
        bucket_remove(&store, ".log");
    else
        bucket_find(&store, kind == 4 ? ".indexes" : "-commit-")->data[9] ^= 1;
}

static site *leader_that_keeps_its_segment(void)
{
    site *s = site_with_segments(&store, 0, 0);
    site_set(s, "local.retention.bytes", "-1");
    site_segment(s, 0, 10);
    return s;
}

TEST_LOOP(a_follower_keeps_its_copy_of_a_segment_that_is_damaged_in_the_tier, DAMAGES)
{
    site_free(leader_that_keeps_its_segment());
    damage_tier(_i);
    site *s = site_new(&store, 2, 0);
    site_segment(s, 0, 10);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->local_start, 0);
    FAILS(repl_tier_log_status(s->remote, ERR), REPL_ECORRUPT, "the local copy is kept");
    expect_said(s, "offsets 0 to 9 is damaged");
    finish(s);
}

TEST_LOOP(a_leader_copies_a_damaged_segment_again_and_readers_find_the_good_one, DAMAGES)
{
    site *s = leader_that_keeps_its_segment();
    damage_tier(_i);
    site_set(s, "local.retention.bytes", "0");
    site_wait(s);
    OK(repl_tier_log_status(s->remote, ERR));
    ck_assert_uint_eq(bucket_count(&store, "-commit-"), 2);
    ck_assert_int_eq(offsets(s)->local_start, 10);
    site_close(s);
    site_open(s);
    site_expect_whole(s);
    finish(s);
}

TEST(a_follower_keeps_records_that_the_tier_s_copy_skips)
{
    site *leader = site_new(&store, 1, 0);
    site *s = site_new(&store, 2, 0);
    site_segment(s, 0, 10);
    const uint8_t *batches = local_bytes(s, "/data/t-0/00000000000000000000.log");
    OK(repl_log_replicate(leader->log, batches, (size_t)4 * BATCH_BYTES, ERR));
    OK(repl_log_replicate(leader->log, batches + (size_t)9 * BATCH_BYTES, BATCH_BYTES, ERR));
    site_roll(leader);
    site_lead(leader, 0);
    site_free(leader);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->local_start, 0);
    expect_said(s, "it lacks records that the log has");
    finish(s);
}

/* The poor copy lacks some records in its middle, its end, or all of them. */
TEST_LOOP(a_segment_with_gaps_hides_no_other_segment_s_records, 3)
{
    site *s = site_new(&store, 1, 0);
    site_write(s, 0, 21);
    site *poor = site_new(&store, 2, 0);
    const uint8_t *batches = local_bytes(s, "/data/t-0/00000000000000000000.log");
    if (_i < 2)
        OK(repl_log_replicate(poor->log, batches, (size_t)4 * BATCH_BYTES, ERR));
    if (_i < 1)
        OK(repl_log_replicate(poor->log, batches + (size_t)19 * BATCH_BYTES, BATCH_BYTES, ERR));
    size_t length = 0;
    site_close(poor);
    memfs_put(poor->w->disk, "/data/t-0/00000000000000000020.log",
              batches + (size_t)20 * BATCH_BYTES, BATCH_BYTES);
    memfs_put(poor->w->disk, "/data/t-0/repl.removed.0-19.1", "", 0);
    site_open(poor);
    site_free(s);

    s = site_with_segments(&store, 0, 1);
    site_segment(s, 0, 5);
    site_lead(poor, 1);
    ck_assert_uint_eq(bucket_count(&store, "-00000000000000000019-"), 1);
    site_free(poor);
    repl_tier_log *remote = site_browse(s);
    const uint8_t *data = NULL;
    size_t records = 0;
    for (int64_t offset = 0; !repl_tier_log_read(remote, &offset, 0, 10000, &data, &length, ERR);)
        records += length / BATCH_BYTES;
    ck_assert_uint_eq(records, _i ? 16 : 17);
    repl_tier_log_close(remote);
    finish(s);
}

static void rename_path(const site *s, const char *from, const char *to)
{
    const repl_fs *fs = memfs_hooks(s->w->disk);
    ck_assert_int_eq(fs->rename_path(fs->user, from, to), 0);
}

/* Swaps the site's store with an empty one, or back. */
static void swap_store(site *s, bucket *empty, bool back)
{
    if (s->user.store) {
        s->user.store = back ? &store : empty;
    } else if (back) {
        ck_assert(!memfs_exists(s->w->disk, TIER_DIRECTORY "/librepl"));
        rename_path(s, TIER_DIRECTORY, "/bare");
        rename_path(s, "/mounted", TIER_DIRECTORY);
    } else {
        rename_path(s, TIER_DIRECTORY, "/mounted");
        memfs_put(s->w->disk, TIER_DIRECTORY "/README", "", 0);
    }
}

/* A directory or a bucket; while it runs or at its start; as a leader or a follower. */
TEST_LOOP(an_empty_stand_in_for_the_tier_gets_nothing_and_costs_nothing, 8)
{
    bucket empty = {0};
    site *s = site_with_segments(_i & 1 ? &store : NULL, 0, 0);
    site_set(s, "local.retention.bytes", "-1");
    site_segment(s, 0, 10);
    swap_store(s, &empty, false);
    if (_i & 2) {
        site_close(s);
        site_open(s);
        site_lead(s, 0);
    }
    if (_i & 4)
        site_follow(s);
    site_set(s, "local.retention.bytes", "0");
    site_segment(s, 0, 10);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->local_start, 0);
    ck_assert_uint_eq(empty.count, 0);
    if (!(_i & 4))
        expect_said(s, "is it mounted");

    swap_store(s, &empty, true);
    site_lead(s, 0);
    site_wait(s);
    OK(repl_tier_log_status(s->remote, ERR));
    ck_assert_int_eq(offsets(s)->local_start, 20);
    site_expect_whole(s);
    finish(s);
}

TEST(an_operator_can_say_that_an_empty_tier_is_the_right_one)
{
    site *s = leader_that_keeps_its_segment();
    bucket_clear(&store);
    site_close(s);
    site_open(s);
    site_lead(s, 1);
    FAILS(repl_tier_log_status(s->remote, ERR), REPL_ECORRUPT, "create an object \"librepl/new\"");
    bucket_put(&store, "librepl/new", "", 0);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->local_start, 10);
    site_expect_whole(s);
    finish(s);
}

TEST(a_purge_that_is_cut_short_at_any_request_is_finished_after_the_restart)
{
    for (size_t nth = 1;; nth++) {
        site *s = site_with_segments(&store, 0, 2);
        repl_tier_log_close(s->remote);
        s->remote = NULL;
        client_fail(&s->user, PUTS | REMOVES, "", FAULT_CRASH_AFTER, 1);
        s->user.rule.first = nth;
        int rc = repl_tier_purge(s->tier, "t", &site_topic_id, ERR);
        if (rc) {
            site_crash(s, MEMFS_LOSE_ALL);
            OK(repl_tier_check(s->tier, ERR));
        }
        ck_assert_uint_eq(store.count, 1);
        finish(s);
        if (!rc) {
            ck_assert_uint_gt(nth, 10);
            return;
        }
    }
}

static void keep_purge_notes(site *s)
{
    OK(repl__enter(s->w->engine, ERR));
    OK(repl__leave(s->w->engine, repl__tier_resume_purges(s->tier, "/data", ERR)));
}

TEST(a_node_finishes_a_purge_that_never_reached_the_store)
{
    const char *note = "/data/repl.purge.-wIDBAUGBwgJCgsMDQ4PEA";
    site *s = site_with_segments(&store, 0, 2);
    keep_purge_notes(s);
    site_follow(s);
    client_fail(&s->user, ALL_VERBS, "", FAULT_FATAL, FOR_EVER);
    FAILS(repl_tier_purge(s->tier, "t", &site_topic_id, ERR), REPL_EIO, "injected fault");
    site_crash(s, MEMFS_LOSE_ALL);
    ck_assert(memfs_exists(s->w->disk, note));
    keep_purge_notes(s);
    ck_assert_uint_eq(store.count, 1);
    ck_assert(!memfs_exists(s->w->disk, note));
    finish(s);
}

TEST(the_deletion_that_turning_tiering_off_asks_for_outlasts_a_restart)
{
    site *s = site_with_segments(&store, 0, 2);
    client_fail(&s->user, REMOVES, ".log", FAULT_FATAL, FOR_EVER);
    for (int run = 0; run < 2; run++) {
        site_set(s, "remote.storage.enable", "false");
        site_set(s, "remote.log.delete.on.disable", "true");
        ck_assert_uint_eq(bucket_count(&store, ".log"), 2);
        if (!run)
            site_crash(s, MEMFS_LOSE_ALL);
    }
    site_lead(s, 1);
    ck_assert_uint_eq(store.count, 1);
    finish(s);
}

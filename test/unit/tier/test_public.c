/* The public calls, as a host with no node makes them. */
#include <errno.h>
#include <stdio.h>

#include "record/batch.h"
#include "site.h"

static bucket store;

static void finish(site *s)
{
    site_free(s);
    bucket_clear(&store);
}

static size_t count_events(site *s, uint32_t kind, const void *subject)
{
    size_t count = 0;
    repl_event event = {.size = sizeof event};
    while (repl_engine_next_event(s->w->engine, &event) == 0)
        count += event.kind == kind && event.subject == subject;
    return count;
}

TEST_LOOP(a_bare_log_is_tiered_and_gets_an_id, 2)
{
    site *s = site_new(&store, 1, _i ? REPL_ENV_HOST_JOBS : 0);
    site_set(s, "remote.storage.enable", "false");
    site_set(s, "segment.bytes", "200");
    repl_log *log = NULL;
    repl_tier_log *remote = NULL;
    repl_tier_log *again = NULL;
    OK(repl_log_open(s->w->engine, "/spool", REPL_LOG_CREATE, &log, ERR));
    OK(repl_tier_log_attach(s->tier, log, &remote, ERR));
    FAILS(repl_tier_log_attach(s->tier, log, &again, ERR), REPL_EEXIST, "attached already");
    repl_record record = {.size = sizeof record, .value = (const uint8_t *)"v", .value_length = 1};
    for (int i = 0; i < 9; i++)
        while (repl_log_append_record(log, &record, NULL, ERR) == REPL_EAGAIN)
            ck_assert_uint_gt(world_run_jobs(s->w), 0);
    site_settle(s);

    client_fail(&s->user, LISTS, "", FAULT_HOLD, 1);
    count_events(s, 0, NULL);
    ck_assert_int_eq(repl_tier_log_maintain(remote, ERR), REPL_EAGAIN);
    client_release(&s->user);
    site_settle(s);
    ck_assert_uint_eq(count_events(s, REPL_EVENT_TIER_LOG_READY, remote), 1);
    OK(repl_tier_log_maintain(remote, ERR));
    site_settle(s);
    repl_tier_log_info info = {.size = sizeof info};
    OK(repl_tier_log_describe(remote, &info, ERR));
    ck_assert_int_ge(info.end_offset, 8);
    ck_assert_uint_eq(bucket_count(&store, "spool-"), 4 * info.segment_count + 1);
    FAILS(repl_log_truncate(log, 0, ERR), REPL_EINVAL, "tier");

    client_fail(&s->user, LISTS, "", FAULT_FATAL, 1);
    if (_i)
        ck_assert_int_eq(repl_tier_log_maintain(remote, ERR), REPL_EAGAIN);
    FAILS(repl_tier_log_maintain(remote, ERR), REPL_EIO, "injected fault");
    ck_assert_uint_eq(count_events(s, REPL_EVENT_TIER_LOG_FAULT, remote), 1);
    OK(repl_log_close(log, ERR));
    site_settle(s);
    FAILS(repl_tier_log_maintain(remote, ERR), REPL_EMISUSE, "is closed");
    repl_tier_log_close(remote);
    finish(s);
}

TEST(segments_and_their_indexes_are_found_from_the_store_alone)
{
    site *s = site_with_segments(&store, 0, 1);
    site_write(s, 0, 4);
    site_segment(s, 3, 6);
    size_t count = 0;
    repl_tier_partition name = {.size = sizeof name};
    OK(repl_tier_scan(s->tier, &count, ERR));
    ck_assert_uint_eq(count, 1);
    OK(repl_tier_partition_at(s->tier, 0, &name, ERR));
    ck_assert_mem_eq(&name.topic_id, &site_topic_id, sizeof site_topic_id);
    ck_assert_int_eq(repl_tier_partition_at(s->tier, 1, &name, ERR), REPL_EEND);

    repl_tier_log *remote = site_browse(s);
    repl_tier_segment segment = {.size = sizeof segment};
    OK(repl_tier_log_segment_at(remote, 0, &segment, ERR));
    ck_assert_int_eq(segment.end_offset, 10);
    ck_assert_int_eq(repl_tier_log_segment_at(remote, 2, &segment, ERR), REPL_EEND);
    FAILS(repl_tier_log_find_segment(remote, 0, 14, &segment, ERR), REPL_ENOTFOUND, "epoch 0");
    OK(repl_tier_log_find_segment(remote, 3, 14, &segment, ERR));
    ck_assert_int_eq(segment.start_offset, 10);
    ck_assert_uint_eq(segment.flags, REPL_TIER_SEGMENT_IN_USE);
    const uint8_t *data = NULL;
    size_t length = 0;
    OK(repl_tier_log_get_index(remote, &segment.id, REPL_TIER_INDEX_EPOCHS, &data, &length, ERR));
    ck_assert_uint_eq(length, 13);
    ck_assert_mem_eq(data, "0\n2\n0 0\n3 14\n", length);
    OK(repl_tier_log_get_index(remote, &segment.id, REPL_TIER_INDEX_ABORTS, &data, &length, ERR));
    ck_assert_uint_eq(length, 0);
    FAILS(repl_tier_log_get_index(remote, &site_topic_id, 0, &data, &length, ERR), REPL_ENOTFOUND,
          "no segment");
    int64_t offset = -1;
    OK(repl_tier_log_find_time(remote, 0, &offset, NULL, ERR));
    ck_assert_int_eq(offset, 0);

    site_segment(s, 3, 10);
    OK(repl_tier_log_maintain(remote, ERR));
    OK(repl_tier_log_segment_at(remote, 2, &segment, ERR));
    repl_tier_log_close(remote);
    finish(s);
}

TEST(a_committed_read_leaves_out_aborted_batches)
{
    site *s = site_with_segments(&store, 0, 0);
    OK(site_produce(s, 7, 0, REPL_BATCH_TRANSACTIONAL, NULL));
    site_segment(s, 0, 1);
    site_end_transaction(s, 7, 0);
    OK(site_produce(s, 7, 1, REPL_BATCH_TRANSACTIONAL, NULL));
    site_end_transaction(s, 7, REPL_MARKER_COMMIT);
    site_roll(s);
    repl_tier_log *remote = site_browse(s);
    char seen[10] = "";
    const uint8_t *data = NULL;
    size_t length = 0;
    int64_t offset = 0;
    int rc;
    while (!(
        rc = repl_tier_log_read(remote, &offset, REPL_TIER_COMMITTED, 10000, &data, &length, ERR)))
        for (size_t at = 0; at < length; at += repl__batch_size(data + at))
            seen[strlen(seen)] = (char)('0' + repl__batch_base_offset(data + at));
    ck_assert_int_eq(rc, REPL_EEND);
    ck_assert_str_eq(seen, "1234");
    repl_tier_log_close(remote);
    finish(s);
}

static int restore_into(site *target)
{
    repl_tier_log *remote = site_browse(target);
    int rc;
    while ((rc = repl_tier_log_restore(remote, target->log, ERR)) == REPL_EAGAIN)
        for (int pauses = 0;
             !world_run_jobs(target->w) && !count_events(target, REPL_EVENT_TIER_LOG_READY, remote);
             pauses++) {
            ck_assert_int_lt(pauses, 30);
            world_advance(target->w, 1000); /* A short download is tried again after a pause. */
        }
    repl_tier_log_close(remote);
    site_settle(target);
    return rc;
}

TEST_LOOP(a_restore_follows_the_winning_lineage_from_the_floor_and_can_be_resumed, 2)
{
    site_free(site_with_segments(&store, 0, 4));
    site *leader = site_new(&store, 2, 0);
    site_segment(leader, 0, 25);
    site_segment(leader, 1, 10);
    OK(repl_log_delete_before(leader->log, 13, ERR));
    site_lead(leader, 1);
    site *s = site_new(&store, 3, _i ? REPL_ENV_HOST_JOBS : 0);
    site_set(s, "remote.storage.enable", "false");
    site_set(s, "remote.log.delete.on.disable", "true");
    client_fail(&s->user, GETS, "/00000000000000000025-", FAULT_FATAL, FOR_EVER);
    s->user.rule.first = 2;
    FAILS(restore_into(s), REPL_EIO, "injected fault");
    ck_assert_int_gt(offsets(s)->end, 13);
    client_mend(&s->user);
    OK(restore_into(s));
    ck_assert_int_eq(offsets(s)->start, 13);
    ck_assert_int_eq(offsets(s)->end, 35);
    site_expect_whole(s);

    site_truncate(s, 30);
    site_write(s, 5, 1);
    FAILS(restore_into(s), REPL_EEXIST, "history differs");
    site_free(leader);
    finish(s);
}

TEST_LOOP(a_restore_goes_past_a_hole_and_reports_it, 2)
{
    site_free(site_with_segments(&store, 0, 3));
    bucket_remove(&store, _i ? "-commit-00000000000000000010-" : "-commit-00000000000000000000-");
    site *s = site_new(&store, 2, 0);
    FAILS(restore_into(s), REPL_ECORRUPT, _i ? "lacks offsets 10 to 19" : "lacks offsets 0 to 9");
    ck_assert_int_eq(offsets(s)->end, 30);
    FAILS(restore_into(s), REPL_ECORRUPT, "an earlier restore");
    finish(s);
}

TEST(a_restore_reports_a_lost_first_segment_even_if_the_floor_went_with_it)
{
    site_free(site_with_segments(&store, 0, 3));
    bucket_remove(&store, "-commit-00000000000000000000-");
    bucket_remove(&store, "-floor-");
    site *s = site_new(&store, 2, 0);
    FAILS(restore_into(s), REPL_ECORRUPT, "lacks offsets 0 to 9");
    ck_assert_int_eq(offsets(s)->end, 30);
    finish(s);
}

/* The offsets of the records that a committed reader gets, as a letter each. */
static const char *restored_offsets(site *s)
{
    static char seen[32];
    memset(seen, 0, sizeof seen);
    repl_record record = {.size = sizeof record};
    for (int64_t offset = 0;
         !repl_log_read_record(s->log, &offset, REPL_READ_COMMITTED, &record, ERR);)
        seen[strlen(seen)] = (char)('a' + record.offset);
    return seen;
}

TEST_LOOP(a_restore_reports_a_bad_batch_and_keeps_all_the_others, 7)
{
    /* A record, the offset (twice), the length (twice), the epoch and the magic. */
    static const size_t flips[][2] = {{100, 1}, {7, 4}, {7, 2}, {11, 2}, {8, 64}, {14, 1}, {16, 4}};
    site_free(site_with_segments(&store, 0, 2));
    bucket_find(&store, ".log")->data[(size_t)3 * BATCH_BYTES + flips[_i][0]] ^=
        (uint8_t)flips[_i][1];
    site *s = site_new(&store, 2, 0);
    FAILS(restore_into(s), REPL_ECORRUPT, "offsets 3 to 3 are lost");
    ck_assert_str_eq(restored_offsets(s), "abcefghijklmnopqrst");
    finish(s);
}

TEST_LOOP(a_restore_reports_a_missing_or_short_object_and_keeps_the_rest, 5)
{
    static const char *const outcomes[][2] = {
        {"cut short", "abcdklmnopqrst"},
        {"offsets 0 to 9 are lost", "klmnopqrst"},
        {".indexes", "abcdefghijklmnopqrst"},
        {"its commit is missing", "abcdefghij"},
        {"its commit is missing or empty", "abcdefghij"},
    };
    site_free(site_with_segments(&store, 0, 2));
    if (_i == 0)
        bucket_find(&store, ".log")->length = (size_t)4 * BATCH_BYTES + 80;
    else if (_i == 1)
        bucket_find(&store, ".log")->key[0] = 's';
    else if (_i == 2)
        bucket_remove(&store, ".indexes");
    else if (_i == 3)
        bucket_remove(&store, "-commit-00000000000000000010-");
    else
        bucket_find(&store, "-commit-00000000000000000010-")->length = 0;
    site *s = site_new(&store, 2, 0);
    FAILS(restore_into(s), REPL_ECORRUPT, outcomes[_i][0]);
    ck_assert_str_eq(restored_offsets(s), outcomes[_i][1]);
    finish(s);
}

/* The marker at offset 2 is damaged, or the commit of its segment is gone. */
TEST_LOOP(a_lost_abort_marker_does_not_commit_its_transaction, 2)
{
    site *s = site_new(&store, 1, 0);
    OK(site_produce(s, 7, 0, REPL_BATCH_TRANSACTIONAL, NULL));
    site_segment(s, 0, 1);
    site_end_transaction(s, 7, 0);
    site_roll(s);
    OK(site_produce(s, 7, 1, REPL_BATCH_TRANSACTIONAL, NULL));
    site_end_transaction(s, 7, REPL_MARKER_COMMIT);
    site_roll(s);
    site_lead(s, 0);
    site_free(s);
    if (_i)
        bucket_remove(&store, "-commit-00000000000000000002-");
    else
        (bucket_find(&store, "/0/00000000000000000002-") + 1)->data[70] ^= 1;
    s = site_new(&store, 2, 0);
    FAILS(restore_into(s), REPL_ECORRUPT, "offsets 2 to 2");
    ck_assert_str_eq(restored_offsets(s), "bd");
    finish(s);
}

TEST(a_damaged_commit_of_the_last_segment_is_reported)
{
    site *s = site_with_segments(&store, 0, 1);
    site_write(s, 0, 5);
    site_segment(s, 1, 5);
    site_free(s);
    bucket_find(&store, "-commit-00000000000000000010-")->data[30] ^= 1;
    s = site_new(&store, 2, 0);
    FAILS(restore_into(s), REPL_ECORRUPT, "commit's CRC");
    ck_assert_int_eq(offsets(s)->end, 10);
    finish(s);
}

TEST(options_are_checked)
{
    world *w = world_new(1, 0);
    repl_tier *tier = NULL;
    repl_tier_hooks hooks = {.size = sizeof hooks};
    repl_tier_options options = {.size = sizeof options};
    FAILS(repl_tier_open(w->engine, &options, &tier, ERR), REPL_EINVAL, "hooks or a directory");
    options.hooks = &hooks;
    FAILS(repl_tier_open(w->engine, &options, &tier, ERR), REPL_EINVAL, "required hook");
    options = (repl_tier_options){.size = sizeof options, .directory = "/t", .owner = "a\nb"};
    FAILS(repl_tier_open(w->engine, &options, &tier, ERR), REPL_EINVAL, "owner");
    options.owner = NULL;
    OK(repl_tier_open(w->engine, &options, &tier, ERR));
    FAILS(repl_tier_check(tier, ERR), REPL_EIO, "/t");
    repl_log *log = NULL;
    repl_tier_log *remote = NULL;
    OK(repl_log_open(w->engine, "/log", REPL_LOG_CREATE, &log, ERR));
    FAILS(repl_tier_log_attach(tier, log, &remote, ERR), REPL_EINVAL, "needs an owner");
    repl_tier_partition name = {.size = sizeof name, .topic = "a/b", .topic_id = site_topic_id};
    FAILS(repl_tier_log_open(tier, &name, &remote, ERR), REPL_EINVAL, "topic's name");
    OK(repl_log_close(log, ERR));
    repl_tier_close(tier);
    world_free(w);
}

TEST(a_directory_that_vanishes_is_a_fault_and_is_not_made_again)
{
    site *s = site_with_segments(NULL, 0, 1);
    const repl_fs *fs = memfs_hooks(s->w->disk);
    ck_assert_int_eq(fs->rename_path(fs->user, TIER_DIRECTORY, "/elsewhere"), 0);
    site_segment(s, 0, 10);
    repl__tier_records records;
    FAILS(site_read(s, 0, 1000, &records), REPL_EIO, TIER_DIRECTORY);
    ck_assert(!memfs_exists(s->w->disk, TIER_DIRECTORY));
    ck_assert_int_eq(offsets(s)->local_start, 10);
    ck_assert_int_eq(fs->rename_path(fs->user, "/elsewhere", TIER_DIRECTORY), 0);
    memfs_fail_only(s->w->disk, "write_at", TIER_DIRECTORY, 1, ENOSPC, true);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->local_start, 10);
    memfs_fail(s->w->disk, 0, 0, false);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->local_start, 20);
    site_expect_whole(s);
    OK(repl_tier_purge(s->tier, "t", &site_topic_id, ERR));
    ck_assert(!memfs_exists(s->w->disk, TIER_DIRECTORY "/librepl/catalog"));
    finish(s);
}

TEST(a_directory_is_listed_in_pages)
{
    site *s = site_new(NULL, 1, 0);
    for (int i = 0; i < 10200; i++) {
        char path[200];
        snprintf(path, sizeof path,
                 TIER_DIRECTORY "/t-%d-AQIDBAUGBwgJCgsMDQ4PEA/%020d-AQIDBAUGBwgJCgsMDQ4PEA.log",
                 i / 60, i);
        memfs_put(s->w->disk, path, "", 0);
    }
    size_t count = 0;
    OK(repl_tier_scan(s->tier, &count, ERR));
    ck_assert_uint_eq(count, 170);
    finish(s);
}

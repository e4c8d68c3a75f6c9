/* A standalone leader that has lost records, and the follower or mirror that still has them. */
#include <stdio.h>

#include "rig.h"

#define BACKUP "/backup"
#define KEPT DIR "/t-0/repl.removed.cut.%020d.1"
#define OLDER_METADATA "it lacks metadata that this node has"
#define HOUR_MS INT64_C(3600000)
#define YEAR_2027_MS INT64_C(1798761600000)

/* A data directory is two levels deep. */
static void copy_files(site *s, const char *from, const char *to, const char *folder)
{
    const repl__env *env = &s->w->engine->env;
    char path[REPL__PATH_BYTES];
    repl__listing listing = {0};
    OK(repl__path(path, from, ERR, "%s", folder));
    OK(repl__fs_list(env, path, &listing, ERR));
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.entries[i].name;
        if (listing.entries[i].kind == REPL_FILE_DIRECTORY)
            continue;
        size_t length = 0;
        OK(repl__path(path, from, ERR, "%s%s", folder, name));
        const uint8_t *bytes = memfs_bytes(s->w->disk, path, &length);
        OK(repl__path(path, to, ERR, "%s%s", folder, name));
        memfs_put(s->w->disk, path, bytes, length);
    }
    repl__listing_release(env, &listing);
}

static void copy_while_stopped(site *s, const char *from, const char *to)
{
    site_stop(s);
    OK(repl__fs_remove_tree(&s->w->engine->env, to, ERR));
    copy_files(s, from, to, "");
    copy_files(s, from, to, "t-0/");
    copy_files(s, from, to, "__cluster_metadata-0/");
}

/* Without the checkpoints, the leader cannot tell that the folder is an old one. */
static void put_back_partition(site *s)
{
    site_stop(s);
    OK(repl__fs_remove_tree(&s->w->engine->env, DIR "/t-0", ERR));
    copy_files(s, BACKUP, DIR, "t-0/");
    memfs_remove(s->w->disk, DIR "/recovery-point-offset-checkpoint");
    memfs_remove(s->w->disk, DIR "/replication-offset-checkpoint");
}

static void lead(site *s)
{
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
}

/* Batches of one record, whose time tells them from those of another call. */
static void write_batches(site *s, int count)
{
    guest *g = guest_new(s);
    net_advance(s->rig->n, 10);
    for (int i = 0; i < count; i++) {
        repl_record record = {.size = sizeof record, .timestamp = s->w->wall_ms};
        repl__record_set batch = {0};
        OK(repl_builder_add(s->rig->builder, &record, ERR));
        OK(repl_builder_finish(s->rig->builder, &batch.data, &batch.length, ERR));
        guest_send_produce(g, "t", 1, batch);
        ck_assert_int_eq(guest_produced(g)->error, 0);
    }
}

static void start_copying(site *s, uint32_t mode, site *leader)
{
    OK(site_start(s, mode, leader));
    if (mode == REPL_NODE_MIRROR)
        OK(repl_node_add_topic(s->node, "t", 0, ERR));
    rig_converge(s->rig);
}

static bool has_kept_file(site *s, int first_offset)
{
    char path[REPL__PATH_BYTES];
    (void)snprintf(path, sizeof path, KEPT, first_offset);
    return memfs_exists(s->w->disk, path);
}

/* The copy holds ten records. The leader is stopped, and put back to when it had two: all of it, or
 * only the partition. */
static site *lose_eight(site *leader, uint32_t mode, bool keeps_metadata)
{
    site *copy = site_new(leader->rig, 2);
    write_batches(leader, 2);
    copy_while_stopped(leader, DIR, BACKUP);
    lead(leader);
    write_batches(leader, 8);
    start_copying(copy, mode, leader);
    ck_assert_int_eq(site_partition(copy, "t").end_offset, 10);
    if (keeps_metadata)
        put_back_partition(leader);
    else
        copy_while_stopped(leader, BACKUP, DIR);
    return copy;
}

/* The leader ends before the copy, one short of it, level with it or past it. It uses the lost
 * epoch again, or a later one. The copy runs throughout, or is restarted. */
TEST_LOOP(a_restored_leader_is_refused_and_the_copy_stays_whole, 64)
{
    static const int rewritten[] = {0, 7, 8, 12};
    uint32_t mode = _i & 4 ? REPL_NODE_MIRROR : REPL_NODE_FOLLOW;
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    site *copy = lose_eight(leader, mode, _i & 32);
    if (_i & 8)
        site_stop(copy);
    net_hold(r->n, copy->w, true);
    lead(leader);
    if (_i & 16) {
        site_stop(leader);
        lead(leader);
    }
    write_batches(leader, rewritten[_i % 4]);
    net_hold(r->n, copy->w, false);
    if (_i & 8)
        start_copying(copy, mode, leader);
    rig_converge(r);
    site_expect_message(copy, "Nothing was cut");
    ck_assert_uint_eq(site_partition(copy, "t").role, REPL_ROLE_FAILED);
    ck_assert_int_eq(site_partition(copy, "t").end_offset, 10);
    ck_assert_uint_eq(site_stats(copy).truncations, 0);
    ck_assert_uint_eq(site_stats(leader).isr_expands, 0);
    rig_free(r);
}

/* Its watermark stands below the follower's end, so any fetch there would admit the follower. */
TEST(comparing_commits_nothing_at_a_leader_that_waits_for_the_follower)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    site *follower = lose_eight(leader, REPL_NODE_FOLLOW, true);
    site_stop(follower);
    site_set(leader, "min.insync.replicas", "2");
    lead(leader);
    write_batches(leader, 12);
    start_copying(follower, REPL_NODE_FOLLOW, leader);
    site_expect_message(follower, "it lacks offsets 2 to 9");
    ck_assert_uint_eq(site_stats(leader).isr_expands, 0);
    ck_assert_int_eq(site_partition(leader, "t").high_watermark, 0);
    rig_free(r);
}

TEST_LOOP(a_follower_that_accepts_the_loss_keeps_what_it_cuts, 4)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    site *follower = lose_eight(leader, REPL_NODE_FOLLOW, _i & 2);
    site_stop(follower);
    lead(leader);
    write_batches(leader, _i & 1 ? 12 : 0);
    site_set(follower, "repl.follow.accept.loss", "true");
    start_copying(follower, REPL_NODE_FOLLOW, leader);
    expect_same_log(leader, follower, "t");
    ck_assert(has_kept_file(follower, 2));
    site_expect_message(follower, "kept in repl.removed.cut.");
    ck_assert_uint_eq(site_partition(leader, "t").isr_count, 2);
    rig_free(r);
}

TEST(what_a_power_cut_took_from_the_leader_is_cut_and_kept_unasked)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    site *follower = site_new(r, 2);
    ck_assert_int_eq(guest_produce(guest_new(leader), "t", 2), 0);
    start_copying(follower, REPL_NODE_FOLLOW, leader);
    leader->w->paused = true;
    write_batches(leader, 3);
    ck_assert_int_eq(site_partition(follower, "t").end_offset, 5);
    site_cut_power(leader);
    lead(leader);
    rig_converge(r);
    ck_assert_int_eq(site_partition(follower, "t").end_offset, 2);
    ck_assert(has_kept_file(follower, 2));
    ck_assert_uint_eq(site_partition(leader, "t").isr_count, 2);
    rig_free(r);
}

TEST(a_crash_does_not_explain_the_loss_of_two_runs)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    site *follower = site_new(r, 2);
    copy_while_stopped(leader, DIR, BACKUP);
    for (int run = 0; run < 2; run++) {
        site_stop(leader);
        lead(leader);
        write_batches(leader, 3);
    }
    start_copying(follower, REPL_NODE_FOLLOW, leader);
    copy_while_stopped(leader, BACKUP, DIR);
    memfs_remove(leader->w->disk, DIR "/.kafka_cleanshutdown");
    leader->w->wall_ms = YEAR_2027_MS;
    lead(leader);
    rig_converge(r);
    site_expect_message(follower, OLDER_METADATA);
    ck_assert_int_eq(site_partition(follower, "t").end_offset, 6);
    rig_free(r);
}

TEST(a_leader_that_has_gone_back_an_epoch_is_refused_also_after_a_restart)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    site *follower = site_new(r, 2);
    write_batches(leader, 2);
    copy_while_stopped(leader, DIR, BACKUP);
    lead(leader);
    site_stop(leader);
    lead(leader);
    write_batches(leader, 3);
    start_copying(follower, REPL_NODE_FOLLOW, leader);
    copy_while_stopped(leader, BACKUP, DIR);
    lead(leader);
    rig_converge(r);
    site_expect_message(follower, OLDER_METADATA);
    site_cut_power_losing(follower, MEMFS_LOSE_SOME);
    start_copying(follower, REPL_NODE_FOLLOW, leader);
    site_stop(follower);
    start_copying(follower, REPL_NODE_FOLLOW, leader);
    ck_assert_uint_eq(site_partition(follower, "t").role, REPL_ROLE_FAILED);
    ck_assert_int_eq(site_partition(follower, "t").end_offset, 5);
    rig_free(r);
}

TEST(a_leader_that_is_restored_hours_later_takes_a_new_epoch)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    leader->w->wall_ms = YEAR_2027_MS;
    copy_while_stopped(leader, DIR, BACKUP);
    lead(leader);
    int32_t lost_epoch = site_partition(leader, "t").leader_epoch;
    copy_while_stopped(leader, BACKUP, DIR);
    leader->w->wall_ms += 2 * HOUR_MS;
    lead(leader);
    ck_assert_int_gt(site_partition(leader, "t").leader_epoch, lost_epoch);
    /* A clock that is far out must not use the epochs up. */
    site_stop(leader);
    leader->w->wall_ms += 1000000 * HOUR_MS;
    lead(leader);
    ck_assert_int_lt(site_partition(leader, "t").leader_epoch, 2 * lost_epoch);
    rig_free(r);
}

/* After a power cut of the leader, the follower has to cut as well. */
TEST_LOOP(a_full_follower_outlasts_a_restart_of_its_leader, 4)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    site *follower = site_new(r, 2);
    ck_assert_int_eq(guest_produce(guest_new(leader), "t", 2), 0);
    start_copying(follower, REPL_NODE_FOLLOW, leader);
    leader->w->paused = _i & 1;
    write_batches(leader, 3);
    if (_i & 2)
        memfs_fail_only(follower->w->disk, "write_at", NULL, 1, MEMFS_SHORT_WRITE, true);
    else
        memfs_set_capacity(follower->w->disk, memfs_total_bytes(follower->w->disk));
    if (_i & 1)
        site_cut_power(leader);
    else
        site_stop(leader);
    lead(leader);
    write_batches(leader, 4);
    rig_converge(r);
    uint32_t state = 0;
    OK(repl_node_status(follower->node, &state, ERR));
    ck_assert_uint_eq(state, REPL_NODE_RUNNING);
    memfs_set_capacity(follower->w->disk, 0);
    memfs_fail(follower->w->disk, 0, 0, false);
    rig_converge(r);
    expect_same_log(leader, follower, "t");
    ck_assert(has_kept_file(follower, 2) == (_i & 1));
    rig_free(r);
}

TEST_LOOP(a_partition_that_appears_while_the_disk_is_full_comes_online_later, 2)
{
    uint32_t mode = _i ? REPL_NODE_MIRROR : REPL_NODE_FOLLOW;
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    site *copy = site_new(r, 2);
    start_copying(copy, mode, leader);
    memfs_fail_only(copy->w->disk, "write_at", "/later-0/", 1, MEMFS_SHORT_WRITE, true);
    if (mode == REPL_NODE_FOLLOW)
        memfs_set_capacity(copy->w->disk, memfs_total_bytes(copy->w->disk));
    OK(repl_node_add_topic(leader->node, "later", 1, ERR));
    if (mode == REPL_NODE_MIRROR)
        OK(repl_node_add_topic(copy->node, "later", 0, ERR));
    rig_converge(r);
    guest *g = guest_new(leader);
    guest_send_produce(g, "later", ACKS_ALL, rig_batch(r, 3));
    /* A follower starts in the ISR of an empty partition, and must lag to leave it. */
    if (mode == REPL_NODE_FOLLOW)
        net_advance(r->n, 30000);
    ck_assert_int_eq(guest_produced(g)->error, 0);
    ck_assert_uint_eq(site_partition(copy, "later").role, REPL_ROLE_FAILED);
    memfs_set_capacity(copy->w->disk, 0);
    memfs_fail(copy->w->disk, 0, 0, false);
    rig_converge(r);
    expect_same_log(leader, copy, "later");
    rig_free(r);
}

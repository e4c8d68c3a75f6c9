#include <errno.h>

#include "cluster.h"
#include "record/build.h"

static int64_t watermark_of(int32_t id)
{
    return site_offsets(sites[id], 0)->watermark;
}

/* The site leads with no follower and writes. */
static void write_alone(int32_t id, int32_t epoch, int batches)
{
    const char alone[] = {(char)('0' + id), '\0'};
    cluster_elect(0, epoch, alone);
    site_append(sites[id], 0, batches);
}

TEST_LOOP(followers_copy_every_partition_over_one_session, 2)
{
    cluster_start(_i, NULL);
    net_set_piece_bytes(cluster, 37);
    for (int32_t i = 0; i < SITE_PARTITIONS; i++) {
        cluster_elect(i, 1, "123");
        site_append(sites[1], i, 10 + i);
    }
    cluster_settle();
    ck_assert_uint_eq(net_open_pipes(cluster), 2);
    ck_assert_int_eq(watermark_of(2), 10);
    site_append(sites[1], 1, 1);
    net_run(cluster);
    for (int32_t i = 0; i < SITE_PARTITIONS; i++) {
        expect_same_log(sites[1], sites[2], i);
        expect_same_log(sites[1], sites[3], i);
    }
    ck_assert_uint_eq(site_counters(sites[2]).full_fetch_rounds, 1);
    ck_assert_int_eq(site_counters(sites[2]).max_lag, 0);
    cluster_stop();
}

TEST(steady_rounds_allocate_nothing_on_either_side)
{
    cluster_start(0, NULL);
    cluster_elect(0, 1, "12");
    cluster_settle();
    site_judge(sites[1], 0, KAFKA_NONE);
    uint64_t allocations = 0;
    for (int round = 0; round < 12; round++) {
        if (round == 6)
            allocations = sites[1]->w->allocations + sites[2]->w->allocations;
        pending write;
        site_produce(sites[1], 0, (batch_spec){.records = 1}, -1, &write);
        net_run(cluster);
        ck_assert(write.done);
        net_advance(cluster, 1000);
    }
    ck_assert_uint_eq(sites[1]->w->allocations + sites[2]->w->allocations, allocations);
    cluster_stop();
}

TEST_LOOP(an_old_leader_cuts_its_tail_and_then_learns_the_watermark, 2)
{
    cluster_start(_i, NULL);
    cluster_elect(0, 1, "12");
    site_append(sites[1], 0, 3);
    cluster_settle();
    net_hold(cluster, sites[2]->w, true);
    site_append(sites[1], 0, 4);
    cluster_elect(0, 2, "21");
    net_hold(cluster, sites[2]->w, false);
    cluster_settle();
    ck_assert_int_eq(end_of(1, 0), 3);
    ck_assert_int_eq(watermark_of(1), 3);
    site_append(sites[2], 0, 2);
    cluster_settle();
    expect_same_log(sites[1], sites[2], 0);
    ck_assert_uint_eq(site_counters(sites[1]).truncations, 1);
    cluster_stop();
}

TEST_LOOP(an_epoch_that_the_follower_never_had_takes_two_cuts, 2)
{
    cluster_start(_i, NULL);
    cluster_elect(0, 1, "12");
    site_append(sites[1], 0, 2);
    cluster_settle();
    write_alone(2, 2, 5);
    site_append(sites[1], 0, 2);
    write_alone(1, 3, 1);
    write_alone(2, 4, 1);
    cluster_elect(0, 5, "21");
    cluster_settle();
    expect_same_log(sites[1], sites[2], 0);
    ck_assert_uint_eq(site_counters(sites[1]).truncations, 2);
    cluster_stop();
}

TEST(a_diverging_reply_does_not_move_the_watermark)
{
    cluster_start(0, NULL);
    site_lead(sites[1], 0, 1, "13", "13");
    site_append(sites[1], 0, 3);
    write_alone(2, 2, 6);
    cluster_elect(0, 3, "21");
    while (!site_counters(sites[1]).fetch_rounds)
        ck_assert(net_step(cluster));
    ck_assert_int_eq(watermark_of(1), 0);
    cluster_settle();
    expect_same_log(sites[1], sites[2], 0);
    ck_assert_int_eq(watermark_of(1), 6);
    cluster_stop();
}

TEST(a_reply_with_no_records_leaves_the_last_fetched_epoch_as_it_was)
{
    cluster_start(0, NULL);
    repl__fetch_request_partition listed = {0};
    sites[1]->last_listed = &listed;
    cluster_elect(0, 1, "12");
    site_append(sites[1], 0, 3);
    for (int32_t epoch = 1; epoch <= 2; epoch++) {
        /* Replies bring the watermark, and then the answer to the new epoch, with no record. */
        cluster_elect(0, epoch, "12");
        cluster_settle();
        ck_assert_int_eq(watermark_of(2), 3);
        ck_assert(listed.fetch_offset == 3 && listed.current_leader_epoch == epoch);
        ck_assert_int_eq(listed.last_fetched_epoch, 1);
    }
    site_append(sites[1], 0, 1);
    cluster_settle();
    ck_assert_int_eq(listed.last_fetched_epoch, 2);
    cluster_stop();
}

TEST(an_unclean_election_cuts_below_the_watermark_with_a_warning)
{
    cluster_start(0, NULL);
    write_alone(1, 1, 3);
    cluster_elect(0, 2, "21");
    cluster_settle();
    ck_assert_int_eq(end_of(1, 0), 0);
    expect_message(1, "below the high watermark");
    cluster_stop();
}

TEST(a_leader_that_wrote_nothing_follows_with_no_cut)
{
    cluster_start(0, NULL);
    cluster_elect(0, 1, "12");
    site_append(sites[1], 0, 3);
    cluster_settle();
    write_alone(2, 2, 0);
    site_append(sites[1], 0, 1);
    cluster_elect(0, 3, "12");
    cluster_settle();
    expect_same_log(sites[1], sites[2], 0);
    ck_assert_uint_eq(site_counters(sites[2]).truncations, 0);
    cluster_stop();
}

TEST(with_no_epochs_a_follower_first_cuts_to_its_watermark)
{
    cluster_start(0, NULL);
    write_alone(1, 1, 3);
    uint8_t storage[BATCH_BYTES];
    repl__buffer batch = {.data = storage, .capacity = sizeof storage};
    repl__build build = repl__build_on(&batch);
    repl__build_add(&build, 1, NULL, 0, "stray", 5);
    OK(repl__build_finish(&build, NULL, ERR));
    OK(repl_log_replicate(sites[2]->logs[0], batch.data, batch.length, ERR));
    cluster_elect(0, 1, "12");
    cluster_settle();
    expect_same_log(sites[1], sites[2], 0);
    cluster_stop();
}

TEST(a_replica_elected_during_a_cut_leads_from_where_that_ends)
{
    cluster_start(1, NULL);
    write_alone(1, 1, 5);
    site_copy(sites[1], 0, REPL__ROLE_FOLLOWER, -1, 2);
    OK(repl_log_truncate(sites[1]->logs[0], 2, ERR));
    ck_assert_int_eq(repl_log_status(sites[1]->logs[0], NULL), REPL_EAGAIN);
    write_alone(1, 3, 1);
    int32_t epoch;
    int64_t end;
    ck_assert_int_eq(repl__replica_epoch_end(sites[1]->replicas[0], 3, 1, &epoch, &end),
                     KAFKA_NONE);
    ck_assert_int_eq(end, 2);
    ck_assert_int_eq(watermark_of(1), 3);
    cluster_stop();
}

TEST(a_reply_from_before_a_role_change_is_not_used)
{
    cluster_start(0, NULL);
    cluster_elect(0, 1, "12");
    cluster_elect(1, 1, "12");
    cluster_settle();
    net_hold(cluster, sites[2]->w, true);
    site_append(sites[1], 0, 1);
    site_copy(sites[2], 0, REPL__ROLE_FOLLOWER, 1, 2);
    net_hold(cluster, sites[2]->w, false);
    cluster_settle();
    ck_assert_int_eq(end_of(2, 0), 0);
    ck_assert_int_gt(sites[2]->doubts, 0);
    site_lead(sites[1], 0, 2, "12", "1");
    cluster_settle();
    expect_same_log(sites[1], sites[2], 0);
    net_hold(cluster, sites[2]->w, true);
    site_append(sites[1], 0, 1);
    site_enter(sites[2]);
    repl__replica_free(sites[2]->replicas[0]);
    site_leave(sites[2]);
    net_hold(cluster, sites[2]->w, false);
    cluster_settle();
    ck_assert_int_eq(end_of(2, 0), 1);
    cluster_stop();
}

TEST_LOOP(a_new_follower_starts_inside_a_batch_and_may_lead_at_once, 2)
{
    cluster_start(_i, NULL);
    cluster_elect(0, 1, "1");
    pending p;
    site_produce(sites[1], 0, (batch_spec){.records = 4}, 1, &p);
    site_produce(sites[1], 0, (batch_spec){.records = 4}, 1, &p);
    ck_assert_int_eq(site_delete_records(sites[1], 0, 6, &p), KAFKA_NONE);
    cluster_elect(0, 1, "12");
    cluster_settle();
    expect_same_log(sites[1], sites[2], 0);
    site_lead(sites[2], 0, 2, "12", "12");
    ck_assert_int_eq(site_offsets(sites[2], 0)->start, 6);
    ck_assert_int_eq(watermark_of(2), 8);
    cluster_stop();
}

TEST_LOOP(a_follower_left_behind_the_start_begins_again_there, 2)
{
    cluster_start(_i, NULL);
    cluster_elect(0, 1, "12");
    site_append(sites[1], 0, 2);
    cluster_settle();
    site_copy(sites[2], 0, REPL__ROLE_NONE, -1, 1);
    write_alone(1, 2, 5);
    pending deletion;
    ck_assert_int_eq(site_delete_records(sites[1], 0, 7, &deletion), KAFKA_NONE);
    cluster_elect(0, 3, "12");
    cluster_settle();
    ck_assert_int_eq(site_offsets(sites[2], 0)->start, 7);
    ck_assert_int_eq(watermark_of(2), 7);
    expect_message(2, "discarding");
    site_append(sites[1], 0, 2);
    net_run(cluster);
    site_delete_records(sites[1], 0, 8, &deletion);
    cluster_settle();
    ck_assert(deletion.done && !deletion.op.kafka_code);
    ck_assert_int_eq(site_offsets(sites[2], 0)->start, 8);
    expect_same_log(sites[1], sites[2], 0);
    cluster_stop();
}

TEST_LOOP(a_transaction_that_diverged_below_the_leaders_start_does_not_stay_open, 8)
{
    cluster_start(_i & 1, NULL);
    cluster_elect(0, 1, "12");
    site_append(sites[1], 0, 2);
    cluster_settle();
    site_copy(sites[1], 0, REPL__ROLE_NONE, -1, 2);
    site_lead(sites[2], 0, 2, "12", "12");
    pending p;
    site_produce(sites[2], 0, (batch_spec){.records = 2, .producer_id = 7, .transactional = true},
                 1, &p);
    /* The follower ends at the leader's start, or is cut back to it. */
    site_append(sites[2], 0, _i & 2 ? 3 : 0);
    write_alone(1, 3, _i & 4 ? 2 : 4);
    ck_assert_int_eq(site_delete_records(sites[1], 0, 4, &p), KAFKA_NONE);
    cluster_elect(0, 4, "12");
    cluster_settle();
    site_append(sites[1], 0, 1);
    cluster_settle();
    expect_same_log(sites[1], sites[2], 0);
    ck_assert_int_eq(site_offsets(sites[2], 0)->stable, site_offsets(sites[1], 0)->end);
    cluster_stop();
}

TEST(an_empty_follower_beyond_the_leaders_end_goes_back)
{
    cluster_start(0, NULL);
    OK(repl_log_reset(sites[2]->logs[0], 50, ERR));
    cluster_elect(0, 1, "12");
    cluster_settle();
    site_append(sites[1], 0, 3);
    cluster_settle();
    expect_same_log(sites[1], sites[2], 0);
    ck_assert_int_eq(site_offsets(sites[2], 0)->start, 0);
    cluster_stop();
}

TEST(records_of_an_epoch_above_the_leaders_stop_the_follower_uncut)
{
    cluster_start(0, NULL);
    write_alone(2, 9, 3);
    cluster_elect(0, 4, "12");
    cluster_settle();
    ck_assert_int_eq(sites[2]->stops, 1);
    ck_assert_int_eq(end_of(2, 0), 3);
    expect_message(2, "epoch 9");
    cluster_elect(0, 10, "12");
    cluster_settle();
    ck_assert_ptr_null(repl__replica_fault(sites[2]->replicas[0]));
    expect_same_log(sites[1], sites[2], 0);
    cluster_stop();
}

TEST_LOOP(refused_corrupt_and_failed_partitions_stall_no_other, 2)
{
    cluster_start(_i, NULL);
    cluster_elect(0, 1, "12");
    cluster_elect(1, 1, "12");
    site_copy(sites[2], 2, REPL__ROLE_FOLLOWER, 1, 1);
    site_append(sites[1], 1, 1);
    size_t length;
    uint8_t *segment = memfs_bytes(sites[1]->w->disk, "/t-1/00000000000000000000.log", &length);
    segment[length - 2] ^= 1;
    cluster_settle();
    uint64_t rounds = site_counters(sites[2]).fetch_rounds;
    net_advance(cluster, 10000);
    ck_assert_uint_lt(site_counters(sites[2]).fetch_rounds - rounds, 60);
    expect_message(2, "NOT_LEADER_OR_FOLLOWER");
    expect_message(2, "CRC");
    site_append(sites[1], 0, 1);
    net_run(cluster);
    ck_assert_int_eq(end_of(2, 0), 1);
    segment[length - 2] ^= 1;
    cluster_settle();
    expect_same_log(sites[1], sites[2], 1);
    memfs_fail_only(sites[2]->w->disk, "sync_file", "t-1/", 1, EIO, true);
    (void)repl_log_sync(sites[2]->logs[1], NULL);
    site_append(sites[1], 0, 1);
    cluster_settle();
    ck_assert_int_eq(sites[2]->stops, 1);
    expect_same_log(sites[1], sites[2], 0);
    cluster_stop();
}

TEST(a_full_disk_pauses_copying_until_there_is_room)
{
    cluster_start(0, NULL);
    cluster_elect(0, 1, "12");
    site_append(sites[1], 0, 1);
    cluster_settle();
    memfs_set_capacity(sites[2]->w->disk, memfs_total_bytes(sites[2]->w->disk) + 10);
    site_append(sites[1], 0, 3);
    cluster_settle();
    ck_assert_int_eq(end_of(2, 0), 1);
    memfs_set_capacity(sites[2]->w->disk, 0);
    cluster_settle();
    expect_same_log(sites[1], sites[2], 0);
    cluster_stop();
}

TEST(a_lost_or_silent_leader_is_dialed_again)
{
    cluster_start(0, NULL);
    cluster_elect(0, 1, "12");
    cluster_settle();
    net_cut(cluster, sites[1]->w);
    site_append(sites[1], 0, 1);
    cluster_settle();
    expect_same_log(sites[1], sites[2], 0);
    int doubts = sites[2]->doubts;
    net_hold(cluster, sites[1]->w, true);
    net_advance(cluster, 31000);
    ck_assert_int_gt(sites[2]->doubts, doubts);
    net_hold(cluster, sites[1]->w, false);
    site_append(sites[1], 0, 1);
    cluster_settle();
    expect_same_log(sites[1], sites[2], 0);
    ck_assert_uint_eq(site_counters(sites[2]).full_fetch_rounds, 3);
    cluster_stop();
}

TEST(a_throttled_follower_that_is_behind_waits_for_its_rate)
{
    cluster_start(0, NULL);
    site_set(sites[2], "follower.replication.throttled.rate", "100");
    site_set(sites[2], "replica.fetch.max.bytes", "500");
    site_lead(sites[1], 0, 1, "12", "1");
    site_append(sites[1], 0, 60);
    repl__assignment throttled = {
        .role = REPL__ROLE_FOLLOWER, .leader_id = 1, .leader_epoch = 1, .follower_throttled = true};
    OK(site_assign(sites[2], 0, throttled, "", ""));
    net_advance(cluster, 10000);
    ck_assert_int_gt(end_of(2, 0), 0);
    ck_assert_int_le(end_of(2, 0), 25);
    net_advance(cluster, 90000);
    expect_same_log(sites[1], sites[2], 0);
    cluster_stop();
}

TEST(a_raised_rate_takes_effect_within_a_second)
{
    cluster_start(0, NULL);
    site_set(sites[2], "follower.replication.throttled.rate", "1");
    site_set(sites[2], "replica.fetch.max.bytes", "500");
    site_lead(sites[1], 0, 1, "12", "1");
    site_append(sites[1], 0, 60);
    repl__assignment throttled = {
        .role = REPL__ROLE_FOLLOWER, .leader_id = 1, .leader_epoch = 1, .follower_throttled = true};
    OK(site_assign(sites[2], 0, throttled, "", ""));
    net_advance(cluster, 1500);
    ck_assert_int_lt(end_of(2, 0), 60);
    site_set(sites[2], "follower.replication.throttled.rate", "1000000");
    net_advance(cluster, 1000);
    expect_same_log(sites[1], sites[2], 0);
    cluster_stop();
}

/* Odd runs fail the leader's allocations, and the last two go on failing for a while. */
TEST_LOOP(replication_outlasts_any_failed_allocation, 4)
{
    bool reached = true;
    for (uint64_t nth = 1; reached; nth++) {
        cluster_start(0, NULL);
        write_alone(2, 1, 2);
        write_alone(1, 2, 5);
        pending deletion;
        site_delete_records(sites[1], 0, 1, &deletion);
        cluster_elect(0, 3, "12");
        world *w = sites[2 - _i % 2]->w;
        w->fail_allocation = w->allocations + nth;
        w->keep_failing = _i >= 2;
        cluster_settle();
        reached = w->allocations >= w->fail_allocation;
        w->fail_allocation = 0;
        cluster_settle();
        if (!repl__replica_fault(sites[2]->replicas[0]))
            expect_same_log(sites[1], sites[2], 0);
        else
            ck_assert_int_ne(repl_log_status(sites[2]->logs[0], NULL), 0);
        cluster_stop();
    }
}

TEST_LOOP(replicas_converge_after_random_elections_and_crashes, 10)
{
    static const char *const orders[] = {"123", "231", "312"};
    cluster_start(_i % 2, NULL);
    world *dice = sites[1]->w;
    dice->random_state = (uint64_t)_i;
    for (int32_t epoch = 1; epoch <= 25; epoch++) {
        const char *order = orders[world_random(dice, 3)];
        world *apart = sites[1 + world_random(dice, 3)]->w;
        if (!world_random(dice, 4))
            cluster_crash(1 + (int32_t)world_random(dice, 3));
        cluster_elect(0, epoch, order);
        net_hold(cluster, apart, true);
        for (uint64_t writes = world_random(dice, 4); writes; writes--) {
            site_append(sites[order[0] - '0'], 0, 1 + (int)world_random(dice, 3));
            for (uint64_t steps = world_random(dice, 12); steps; steps--)
                net_step(cluster);
            net_advance(cluster, (int64_t)world_random(dice, 2) * 300);
        }
        net_hold(cluster, apart, false);
    }
    cluster_settle();
    expect_same_log(sites[1], sites[2], 0);
    expect_same_log(sites[1], sites[3], 0);
    ck_assert_int_eq(watermark_of(2), end_of(1, 0));
    cluster_stop();
}

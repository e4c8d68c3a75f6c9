/* Committed means durable. A paused world runs no job, so none of its syncs finishes. */
#include <errno.h>

#include "rig.h"

#define PARTITIONS 20

static rig *r;
static site *leader, *follower;

static void start_pair(void)
{
    r = rig_new();
    leader = site_leading(r, 1);
    follower = site_new(r, 2);
    /* So that a follower which is held back keeps its session. */
    site_set(leader, "broker.session.timeout.ms", "60000");
    site_set(follower, "broker.session.timeout.ms", "60000");
    OK(site_start(follower, REPL_NODE_FOLLOW, leader));
    rig_converge(r);
    ck_assert_int_eq(guest_produce(guest_new(leader), "t", 1), 0);
    ck_assert_uint_eq(site_partition(leader, "t").isr_count, 2);
}

static int64_t watermark_of(const site *s)
{
    return site_partition(s, "t").high_watermark;
}

static void write_unacknowledged(int16_t acks, int records)
{
    guest_send_produce(guest_new(leader), "t", acks, rig_batch(r, records));
    net_run(r->n);
}

static uint64_t fetches_served(void)
{
    repl_node_stats stats = site_stats(leader);
    return stats.full_fetches + stats.incremental_fetches;
}

/* By five batches, each of which fills a fetch. It stays held. */
static void leave_follower_behind(void)
{
    start_pair();
    site_set(leader, "replica.lag.time.max.ms", "1000");
    site_set(follower, "replica.fetch.max.bytes", "100");
    net_hold(r->n, follower->w, true);
    for (int i = 0; i < 5; i++)
        write_unacknowledged(1, 1);
    rig_converge(r);
    ck_assert_uint_eq(site_partition(leader, "t").isr_count, 1);
}

static void resume(site *s)
{
    s->w->paused = false;
    net_run(r->n);
}

TEST_LOOP(the_watermark_waits_for_the_sync_of_each_in_sync_replica, 6)
{
    start_pair();
    site *slow = _i % 2 ? leader : follower;
    slow->w->paused = true;
    write_unacknowledged((int16_t)(_i / 2 - 1), 3);
    net_advance(r->n, 2000);
    ck_assert_int_eq(site_partition(follower, "t").end_offset, 4);
    ck_assert_int_eq(watermark_of(leader), 1);
    ck_assert_uint_eq(guest_fetch(guest_new(leader), "t", 1, -1).records.length, 0);
    resume(slow);
    ck_assert_int_eq(watermark_of(leader), 4);
    rig_free(r);
}

/* No time passes between the write and the cut, so no timed sync can help. */
TEST_LOOP(what_a_consumer_saw_outlasts_a_power_cut_of_both_nodes, 6)
{
    start_pair();
    write_unacknowledged((int16_t)(_i / 2 - 1), 3);
    ck_assert_int_eq(guest_fetch(guest_new(leader), "t", 1, -1).high_watermark, 4);
    site_cut_power(leader);
    site_cut_power(follower);
    site *survivor = _i % 2 ? leader : follower;
    survivor->options.flags = REPL_NODE_TAKE_OVER;
    OK(site_start(survivor, REPL_NODE_STANDALONE, NULL));
    if (survivor == leader)
        rig_converge(r); /* It waits for its follower first. */
    ck_assert_int_eq(guest_fetch(guest_new(survivor), "t", 1, -1).high_watermark, 4);
    rig_free(r);
}

TEST(the_weaker_rule_waits_for_no_sync)
{
    start_pair();
    site_set(leader, "repl.commit.sync", "false");
    site_set(follower, "repl.commit.sync", "false");
    ck_assert_int_eq(guest_produce(guest_new(leader), "t", 3), 0);
    ck_assert_int_eq(watermark_of(leader), 4);
    ck_assert_int_eq(site_partition(leader, "t").durable_offset, 1);
    ck_assert_int_eq(site_partition(follower, "t").durable_offset, 1);
    rig_free(r);
}

TEST(a_follower_catches_up_without_syncs_but_joins_only_after_one)
{
    leave_follower_behind();
    follower->w->paused = true;
    net_hold(r->n, follower->w, false);
    rig_converge(r);
    /* The answer that was on its way had the old watermark, so that record is synced first. */
    ck_assert_int_eq(site_partition(follower, "t").end_offset, 2);
    follower->w->paused = false;
    world_run_jobs(follower->w);
    follower->w->paused = true;
    rig_converge(r);
    repl_node_partition copy = site_partition(follower, "t");
    ck_assert(copy.end_offset == 6 && copy.durable_offset == 2);
    ck_assert_uint_eq(site_partition(leader, "t").isr_count, 1);
    resume(follower);
    ck_assert_uint_eq(site_partition(leader, "t").isr_count, 2);
    rig_free(r);
}

TEST(a_partition_whose_sync_hangs_holds_up_the_others_only_briefly)
{
    start_pair();
    OK(repl_node_add_topic(leader->node, "other", 1, ERR));
    rig_converge(r);
    follower->w->paused = true;
    write_unacknowledged(1, 1);
    repl_job *hung = repl_engine_take_job(follower->w->engine);
    resume(follower);
    guest *g = guest_new(leader);
    guest_send_produce(g, "other", ACKS_ALL, rig_batch(r, 1));
    net_advance(r->n, 100);
    const repl__produce_response_partition *answer = guest_produced(g);
    ck_assert(answer && !answer->error);
    ck_assert_int_eq(watermark_of(leader), 1);
    repl_job_run(hung);
    OK(repl_engine_finish_job(follower->w->engine, hung, ERR));
    net_advance(r->n, 10);
    ck_assert_int_eq(watermark_of(leader), 2);
    rig_free(r);
}

TEST(a_follower_syncs_once_for_all_the_partitions_of_a_response)
{
    start_pair();
    OK(repl_node_add_topic(leader->node, "many", PARTITIONS, ERR));
    rig_converge(r);
    repl__produce_request_partition parts[PARTITIONS];
    repl__produce_request_topic topic = {.name = repl__span_of("many"),
                                         .partitions = {parts, PARTITIONS}};
    repl__produce_request request = {.acks = ACKS_ALL, .timeout_ms = 1000, .topics = {&topic, 1}};
    guest *g = guest_new(leader);
    uint64_t syncs_before = 0;
    for (int round = 0; round < 3; round++) {
        syncs_before = memfs_count(follower->w->disk)->file_syncs;
        repl__record_set batch = rig_batch(r, 1);
        for (int32_t i = 0; i < PARTITIONS; i++)
            parts[i] = (repl__produce_request_partition){.index = i, .records = batch};
        repl__produce_response response;
        guest_call(g, &repl__produce_api, PRODUCE_VERSION, &request, &response);
    }
    ck_assert_int_eq(site_partition(follower, "many").durable_offset, 3);
    ck_assert_uint_eq(memfs_count(follower->w->disk)->file_syncs - syncs_before, 1);
    rig_free(r);
}

TEST(a_mirror_serves_only_what_it_has_synced)
{
    start_pair();
    site *mirror = site_new(r, 3);
    OK(site_start(mirror, REPL_NODE_MIRROR, leader));
    OK(repl_node_add_topic(mirror->node, "t", 0, ERR));
    rig_converge(r);
    mirror->w->paused = true;
    write_unacknowledged(1, 2);
    write_unacknowledged(1, 1);
    ck_assert_int_eq(site_partition(mirror, "t").end_offset, 4);
    ck_assert_int_eq(guest_fetch(guest_new(mirror), "t", 1, -1).high_watermark, 1);
    resume(mirror);
    ck_assert_int_eq(guest_fetch(guest_new(mirror), "t", 1, -1).high_watermark, 4);
    rig_free(r);
}

TEST(a_follower_hears_of_a_commit_within_5_ms_and_then_idles)
{
    start_pair();
    rig_converge(r);
    ck_assert_int_eq(guest_produce(guest_new(leader), "t", 3), 0);
    net_advance(r->n, 4);
    ck_assert_int_eq(watermark_of(follower), 4);
    uint64_t rounds = fetches_served();
    net_advance(r->n, 5000);
    ck_assert_uint_eq(fetches_served() - rounds, 10);
    rig_free(r);
}

TEST(under_load_news_of_a_commit_costs_no_round_of_its_own)
{
    start_pair();
    guest *g = guest_new(leader);
    uint64_t rounds = fetches_served();
    for (int i = 0; i < 50; i++) {
        ck_assert_int_eq(guest_produce(g, "t", 1), 0);
        net_advance(r->n, 1);
    }
    ck_assert_uint_eq(fetches_served() - rounds, 50);
    rig_free(r);
}

TEST(a_follower_that_gets_no_session_hears_of_commits_and_does_not_spin)
{
    r = rig_new();
    leader = site_leading(r, 1);
    site_set(leader, "max.incremental.fetch.session.cache.slots", "0");
    follower = site_new(r, 2);
    OK(site_start(follower, REPL_NODE_FOLLOW, leader));
    rig_converge(r);
    ck_assert_int_eq(guest_produce(guest_new(leader), "t", 3), 0);
    ck_assert_int_eq(watermark_of(follower), 3);
    uint64_t rounds = fetches_served();
    net_advance(r->n, 5000);
    ck_assert_uint_eq(fetches_served() - rounds, 10);
    rig_free(r);
}

/* Neither returns to an ISR that could commit anything. */
TEST_LOOP(a_reported_watermark_survives_a_kill_of_both_nodes, 2)
{
    start_pair();
    ck_assert_int_eq(guest_produce(guest_new(leader), "t", 199), 0);
    net_advance(r->n, 5);
    site_kill(leader);
    site_kill(follower);
    site *survivor = _i ? follower : leader;
    survivor->options.flags = REPL_NODE_TAKE_OVER;
    site_set(survivor, "min.insync.replicas", "2");
    OK(site_start(survivor, REPL_NODE_STANDALONE, NULL));
    repl__fetch_response_partition read = guest_fetch(guest_new(survivor), "t", 1, -1);
    ck_assert(read.high_watermark == 200 && read.records.length > 0);
    rig_free(r);
}

/* Then nothing happens, the connection is lost, the disk is full for a while, or the node stops. */
TEST_LOOP(a_follower_that_is_behind_asks_for_more_before_it_stores, 4)
{
    leave_follower_behind();
    uint64_t fetches = fetches_served();
    net_hold(r->n, follower->w, false);
    while (repl_engine_timeout_ms(follower->w->engine) != 0)
        ck_assert(net_step(r->n));
    follower->w->paused = true;
    net_run(r->n);
    follower->w->paused = false;
    ck_assert_uint_eq(fetches_served() - fetches, 2);
    ck_assert_int_eq(site_partition(follower, "t").end_offset, 2);
    if (_i == 1)
        net_cut(r->n, follower->w);
    if (_i == 2)
        memfs_fail_only(follower->w->disk, "write_at", ".log", 1, ENOSPC, false);
    if (_i == 3) {
        site_stop(follower);
        OK(site_start(follower, REPL_NODE_FOLLOW, leader));
    }
    net_advance(r->n, _i ? 5000 : 1);
    expect_same_log(leader, follower, "t");
    if (_i == 0)
        ck_assert_uint_eq(fetches_served() - fetches, 5);
    ck_assert_uint_eq(site_partition(leader, "t").isr_count, 2);
    rig_free(r);
}

TEST(a_follower_that_has_no_room_to_sync_still_hears_of_the_leader_s_start)
{
    r = rig_new();
    leader = site_leading(r, 1);
    guest *g = guest_new(leader);
    ck_assert_int_eq(guest_produce(g, "t", 2) | guest_produce(g, "t", 2), 0);
    follower = site_new(r, 2);
    memfs_fail_only(follower->w->disk, "write_at", "leader-epoch", 1, ENOSPC, true);
    OK(site_start(follower, REPL_NODE_FOLLOW, leader));
    rig_converge(r);
    repl_log *log = NULL;
    OK(repl_store_get(repl_node_store(leader->node), "t", 0, &log, ERR));
    OK(repl_log_delete_before(log, 2, ERR));
    net_advance(r->n, 6000);
    repl_node_partition copy = site_partition(follower, "t");
    ck_assert(copy.start_offset == 2 && copy.end_offset == 4 && copy.durable_offset == 0);
    ck_assert_uint_eq(site_partition(leader, "t").isr_count, 1);
    memfs_fail(follower->w->disk, 0, 0, false);
    rig_converge(r);
    ck_assert_uint_eq(site_partition(leader, "t").isr_count, 2);
    rig_free(r);
}

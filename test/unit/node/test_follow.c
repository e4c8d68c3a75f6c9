#include "rig.h"

#include <stdio.h>

#include "node/node.h"
#include "protocol/describe_cluster.h"

/* A start at this time takes epochs far above those of a node whose clock is left alone. */
#define YEAR_2027_MS INT64_C(1798761600000)

static site *follower_of(site *leader, int32_t id)
{
    site *s = site_new(leader->rig, id);
    OK(site_start(s, REPL_NODE_FOLLOW, leader));
    rig_converge(leader->rig);
    return s;
}

static void produce_at(site *s, int records)
{
    guest *g = guest_new(s);
    ck_assert_int_eq(guest_produce(g, "t", records), 0);
}

TEST(followers_join_the_isr_and_pick_up_new_topics)
{
    rig *r = rig_new();
    site *leader = site_leading(r, -1);
    produce_at(leader, 3);
    site *first = follower_of(leader, -1);
    site *second = follower_of(leader, -1);
    ck_assert_uint_eq(site_partition(leader, "t").isr_count, 3);
    OK(repl_node_add_topic(leader->node, "later", 2, ERR));
    rig_converge(r);
    ck_assert_int_eq(guest_produce(guest_new(leader), "later", 2), 0);
    expect_same_log(leader, first, "t");
    expect_same_log(leader, second, "later");
    ck_assert_uint_eq(site_stats(leader).sessions, 2);
    rig_free(r);
}

TEST(a_follower_sends_producers_to_the_leader)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    guest *g = guest_new(follower_of(leader, 2));
    guest_send_produce(g, "t", 1, rig_batch(r, 1));
    repl__produce_response response;
    ck_assert(guest_receive(g, &repl__produce_api, PRODUCE_VERSION, &response));
    const repl__produce_response_partition *answer = response.topics.items->partitions.items;
    ck_assert_int_eq(answer->error, KAFKA_NOT_LEADER_OR_FOLLOWER);
    ck_assert_int_eq(response.endpoints.items->port, leader->options.port);
    ck_assert_int_eq(guest_metadata(g, "t").topics.items->partitions.items->leader_id, 1);
    rig_free(r);
}

TEST(replies_wait_behind_an_unacknowledged_produce_until_the_isr_shrinks)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    site_stop(follower_of(leader, 2));
    guest *g = guest_new(leader);
    guest_send_produce(g, "t", ACKS_ALL, rig_batch(r, 1));
    guest_send_produce(g, "t", 1, rig_batch(r, 1));
    guest_send(g, &repl__metadata_api, 13, &(repl__metadata_request){0});
    guest_send_produce(g, "t", 1, rig_batch(r, 1));
    ck_assert_ptr_null(guest_produced(g));
    ck_assert_int_eq(site_partition(leader, "t").end_offset, 2);
    net_advance(r->n, 50000);
    ck_assert_int_eq(guest_produced(g)->base_offset, 0);
    ck_assert_int_eq(guest_produced(g)->base_offset, 1);
    repl__metadata_response cluster;
    ck_assert(guest_receive(g, &repl__metadata_api, 13, &cluster));
    ck_assert_uint_eq(cluster.topics.items->partitions.items->isr.count, 1);
    ck_assert_int_eq(guest_produced(g)->base_offset, 2);
    rig_free(r);
}

TEST(a_leader_counts_and_logs_each_move_of_its_follower_once)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    site *follower = follower_of(leader, 2);
    site_expect_message(leader, "t-0: replica 2 has joined the ISR");
    ck_assert_uint_eq(site_stats(leader).isr_expands, 1);
    ck_assert_uint_eq(site_stats(leader).isr_shrinks, 0);
    site_stop(follower);
    net_advance(r->n, 50000);
    site_expect_message(leader, "t-0: replica 2 has left the ISR");
    ck_assert_uint_eq(site_stats(leader).isr_expands, 1);
    ck_assert_uint_eq(site_stats(leader).isr_shrinks, 1);
    rig_free(r);
}

TEST(a_leader_does_not_know_the_lag_of_a_follower_that_it_has_not_heard)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    site *follower = follower_of(leader, 2);
    ck_assert_int_eq(site_partition(leader, "t").lag, 0);
    site_stop(follower);
    site_stop(leader);
    OK(site_start(leader, REPL_NODE_STANDALONE, NULL));
    rig_converge(r);
    ck_assert_int_eq(guest_produce(guest_new(leader), "t", 3), 0);
    ck_assert_int_eq(site_partition(leader, "t").lag, -1);
    rig_free(r);
}

TEST(waiting_produces_are_bounded_and_time_out)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    site_set(leader, "repl.connections.max.in.flight", "5");
    site_set(leader, "replica.lag.time.max.ms", "1000000");
    site_set(leader, "broker.session.timeout.ms", "1000000");
    site_stop(follower_of(leader, 2));
    guest *g = guest_new(leader);
    for (int i = 0; i < 20; i++)
        guest_send_produce(g, "t", ACKS_ALL, rig_batch(r, 1));
    ck_assert_ptr_null(guest_produced(g));
    ck_assert_int_eq(site_partition(leader, "t").end_offset, 5);
    net_advance(r->n, PRODUCE_TIMEOUT_MS + 1);
    ck_assert_int_eq(guest_produced(g)->error, KAFKA_REQUEST_TIMED_OUT);
    ck_assert_int_eq(site_partition(leader, "t").end_offset, 10);
    rig_free(r);
}

TEST(min_isr_holds_before_any_follower_has_been_seen)
{
    rig *r = rig_new();
    site *leader = site_new(r, 1);
    site_set(leader, "min.insync.replicas", "2");
    OK(site_start(leader, REPL_NODE_STANDALONE, NULL));
    OK(repl_node_add_topic(leader->node, "t", 1, ERR));
    guest *g = guest_new(leader);
    ck_assert_int_eq(guest_produce(g, "t", 1), KAFKA_NOT_ENOUGH_REPLICAS);
    follower_of(leader, 2);
    ck_assert_int_eq(guest_produce(g, "t", 1), 0);
    rig_free(r);
}

/* With restarts, the old leader writes under epochs that its successor has not heard of. */
TEST_LOOP(the_old_leader_rejoins_and_cuts_what_only_it_had, 4)
{
    rig *r = rig_new();
    site *old = site_leading(r, 2);
    site *promoted = follower_of(old, 1);
    produce_at(old, 3);
    site_stop(promoted);
    for (int restart = 0; restart < _i; restart++) {
        old->w->wall_ms = YEAR_2027_MS;
        site_stop(old);
        OK(site_start(old, REPL_NODE_STANDALONE, NULL));
    }
    guest *g = guest_new(old);
    guest_send_produce(g, "t", 1, rig_batch(r, 2));
    ck_assert_int_eq(guest_produced(g)->base_offset, 3);
    site_stop(old);
    promoted->options.flags = REPL_NODE_TAKE_OVER;
    OK(site_start(promoted, REPL_NODE_STANDALONE, NULL));
    produce_at(promoted, 1);
    produce_at(promoted, 4);
    OK(site_start(old, REPL_NODE_FOLLOW, promoted));
    rig_converge(r);
    expect_same_log(promoted, old, "t");
    ck_assert_uint_eq(site_partition(promoted, "t").isr_count, 2);
    rig_free(r);
}

TEST(a_rejoining_node_sheds_later_epochs_that_hold_no_record)
{
    rig *r = rig_new();
    site *old = site_leading(r, 2);
    site *promoted = follower_of(old, 1);
    produce_at(old, 3);
    site_stop(promoted);
    for (int restart = 0; restart < 3; restart++) {
        old->w->wall_ms = YEAR_2027_MS;
        site_stop(old);
        OK(site_start(old, REPL_NODE_STANDALONE, NULL));
    }
    site_stop(old);
    promoted->options.flags = REPL_NODE_TAKE_OVER;
    OK(site_start(promoted, REPL_NODE_STANDALONE, NULL));
    produce_at(promoted, 4);
    OK(site_start(old, REPL_NODE_FOLLOW, promoted));
    rig_converge(r);
    expect_same_log(promoted, old, "t");
    rig_free(r);
}

TEST(a_follower_finds_the_new_leader_past_nodes_that_do_not_lead)
{
    rig *r = rig_new();
    site *old = site_leading(r, 1);
    site *promoted = follower_of(old, 2);
    site *third = site_new(r, 3);
    site all = {0};
    (void)snprintf(all.address, sizeof all.address, "%s,%s,%s", third->address, old->address,
                   promoted->address);
    OK(site_start(third, REPL_NODE_FOLLOW, &all));
    rig_converge(r);
    ck_assert_uint_eq(site_partition(old, "t").isr_count, 3);
    site_stop(old);
    rig_converge(r);
    site_stop(promoted);
    OK(site_start(promoted, REPL_NODE_STANDALONE, NULL));
    rig_converge(r);
    produce_at(promoted, 2);
    rig_converge(r);
    expect_same_log(promoted, third, "t");
    rig_free(r);
}

TEST(a_promotion_passes_the_epoch_that_was_followed_even_with_no_record)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 2);
    site *follower = follower_of(leader, 1);
    site_stop(leader);
    OK(site_start(leader, REPL_NODE_STANDALONE, NULL));
    rig_converge(r);
    int64_t unused_id = guest_producer_id(guest_new(leader));
    site_cut_power(follower);
    follower->options.flags = REPL_NODE_TAKE_OVER;
    OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_gt(site_partition(follower, "t").leader_epoch,
                     site_partition(leader, "t").leader_epoch);
    ck_assert_int_ne(guest_producer_id(guest_new(follower)), unused_id);
    rig_free(r);
}

TEST(a_follower_holds_after_a_power_cut_what_it_reported_durable)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    site *follower = site_new(r, 2);
    guest *g = guest_new(leader);
    int64_t reported = 0;
    for (int round = 0; round < 20; round++) {
        site_set(follower, "repl.sync.interval.ms", "300");
        site_set(follower, "segment.bytes", "500");
        net_hold(r->n, leader->w, true);
        OK(site_start(follower, REPL_NODE_FOLLOW, leader));
        if (round > 0)
            ck_assert_int_ge(site_partition(follower, "t").end_offset, reported);
        net_hold(r->n, leader->w, false);
        net_advance(r->n, 1200);
        for (uint64_t i = world_random(leader->w, 12); i > 0; i--) {
            guest_send_produce(g, "t", 1, rig_batch(r, 2));
            net_advance(r->n, 70);
        }
        reported = site_partition(follower, "t").durable_offset;
        site_cut_power(follower);
    }
    ck_assert_int_gt(reported, 100);
    OK(site_start(follower, REPL_NODE_FOLLOW, leader));
    rig_converge(r);
    expect_same_log(leader, follower, "t");
    rig_free(r);
}

TEST(another_cluster_or_the_same_node_id_is_not_followed)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    site *stranger = site_leading(r, 2);
    produce_at(stranger, 3);
    site_stop(stranger);
    FAILS(site_start(stranger, REPL_NODE_FOLLOW, leader), REPL_EEXIST, "belongs to cluster");
    site_stop(stranger);
    OK(site_start(stranger, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_eq(site_partition(stranger, "t").end_offset, 3);
    FAILS(site_start(site_new(r, 1), REPL_NODE_FOLLOW, leader), REPL_EINVAL, "also has node.id 1");
    rig_free(r);
}

/* A leader of release 1.0 serves neither of these. */
TEST(a_follower_waits_for_an_old_leader_to_be_upgraded)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    produce_at(leader, 3);
    leader->node->listener.guest = (repl__api_route){0};
    leader->node->listener.routes[repl__describe_cluster_api.key] = (repl__api_route){0};
    site *follower = follower_of(leader, 2);
    site_expect_message(follower, "upgrade the leader first");
    site_stop(leader);
    OK(site_start(leader, REPL_NODE_STANDALONE, NULL));
    rig_converge(r);
    expect_same_log(leader, follower, "t");
    rig_free(r);
}

TEST(a_leader_tells_of_a_follower_that_must_be_upgraded)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    guest *g = guest_new(leader);
    repl__request_header header = {repl__metadata_api.key, 13, 0, repl__span_of("librepl")};
    OK(repl__request_write(&repl__metadata_api, &header, &(repl__metadata_request){0},
                           repl_conn_output(g->conn), ERR));
    repl__conn_flush(g->conn);
    repl__metadata_response answer;
    ck_assert(guest_receive(g, &repl__metadata_api, 13, &answer));
    ck_assert_int_eq(answer.error, KAFKA_UNSUPPORTED_VERSION);
    site_expect_message(leader, "runs release 1.0");
    rig_free(r);
}

TEST(a_leader_that_comes_back_empty_costs_the_follower_nothing)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    site *follower = follower_of(leader, 2);
    produce_at(leader, 3);
    site_stop(leader);
    OK(repl__fs_remove_tree(&leader->w->engine->env, DIR, ERR));
    OK(site_start(leader, REPL_NODE_STANDALONE, NULL));
    OK(repl_node_add_topic(leader->node, "t", 1, ERR));
    rig_converge(r);
    ck_assert_int_eq(site_partition(follower, "t").end_offset, 3);
    site_expect_message(follower, "cannot follow cluster");
    rig_free(r);
}

/* Fails one allocation of either node, each in turn. A node may stop, but not crash or leak, and a
 * restart mends it. */
TEST_LOOP(any_one_allocation_may_fail, 2)
{
    for (uint64_t nth = 1, was_reached = 1; was_reached; nth++) {
        rig *r = rig_new();
        site *leader = site_new(r, 1);
        site *follower = site_new(r, 2);
        world *w = _i ? follower->w : leader->w;
        w->fail_allocation = w->allocations + nth;
        if (!site_start(leader, REPL_NODE_STANDALONE, NULL))
            repl_node_add_topic(leader->node, "t", 1, NULL);
        site_start(follower, REPL_NODE_FOLLOW, leader);
        guest_produce(guest_new(leader), "t", 2);
        net_advance(r->n, 1500);
        was_reached = w->allocations >= w->fail_allocation;
        w->fail_allocation = 0;
        site_stop(follower);
        site_stop(leader);
        OK(site_start(leader, REPL_NODE_STANDALONE, NULL));
        OK(repl_node_add_topic(leader->node, "t", 1, ERR));
        rig_converge(r);
        produce_at(leader, 1);
        OK(site_start(follower, REPL_NODE_FOLLOW, leader));
        net_advance(r->n, 1500);
        expect_same_log(leader, follower, "t");
        rig_free(r);
    }
}

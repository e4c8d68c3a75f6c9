/* Nodes join a cluster and leave it, and its partitions follow them. */
#include "cluster.h"

#include <stdlib.h>

#include "node/node.h"

#define PARTITIONS 12

typedef struct share {
    int replicas, leaderships;
} share;

static share share_of(const site *viewer, int32_t id)
{
    share found = {0};
    for (int32_t i = 0; i < PARTITIONS; i++) {
        repl_meta_partition state = placement_of(viewer, "t", i);
        ck_assert_uint_eq(state.isr_count, state.replica_count);
        found.leaderships += state.leader == id;
        for (uint32_t j = 0; j < state.replica_count; j++)
            found.replicas += state.replicas[j] == id;
    }
    return found;
}

static void expect_even(const site *viewer, int32_t node_count)
{
    for (int32_t id = 1; id <= node_count; id++) {
        share has = share_of(viewer, id);
        ck_assert_int_eq(has.replicas, PARTITIONS * REPL__MIN(node_count, 3) / node_count);
        ck_assert_int_le(abs(has.leaderships - PARTITIONS / node_count), 1);
    }
}

static size_t broker_count(const site *viewer)
{
    return repl_meta_image_count(repl_node_image(viewer->node), REPL_META_REGISTER_BROKER);
}

TEST(each_new_node_gets_its_share_of_up_to_three_replicas)
{
    site *s = cluster_open(1, PARTITIONS);
    OK(produce_at(s, 2));
    for (int32_t id = 2; id <= 4; id++) {
        OK(member_start(site_new(cluster.r, id)));
        cluster_pass(SETTLE_MS);
        expect_even(s, id);
    }
    ck_assert_int_eq(site_partition(cluster_leader(), "t").high_watermark, 2);
    cluster_close();
}

TEST(a_factor_that_was_chosen_below_the_number_of_nodes_stays)
{
    site *s = cluster_open(2, 0);
    OK(MANAGE(s, REPL_ADMIN_CREATE, .topic = "one", .replication_factor = 1));
    OK(MANAGE(s, REPL_ADMIN_CREATE, .topic = "three", .replication_factor = 3));
    FAILS(MANAGE(s, REPL_ADMIN_CREATE, .topic = "four", .replication_factor = 4), REPL_EREJECTED,
          "only 2 broker");
    OK(member_start(site_new(cluster.r, 3)));
    cluster_pass(SETTLE_MS);
    ck_assert_uint_eq(placement_of(s, "one", 0).replica_count, 1);
    ck_assert_uint_eq(placement_of(s, "three", 0).isr_count, 3);
    cluster_close();
}

/* From four nodes, and from three, where no node is left to take its replicas. */
TEST_LOOP(a_cordoned_node_is_emptied_and_leaves_when_it_stops, 2)
{
    size_t count = _i ? 3 : 4;
    site *s = cluster_open(count, PARTITIONS);
    OK(produce_at(cluster_leader(), 2));
    member_stop(s);
    site_set(s, "cordoned.log.dirs", "*");
    OK(member_start(s));
    cluster_pass(SETTLE_MS);
    site_expect_message(s, "holds no partition");
    ck_assert_int_eq(share_of(s, 1).replicas, 0);
    ck_assert_int_eq(share_of(s, 2).replicas, PARTITIONS);
    member_stop(s);
    cluster_pass(SETTLE_MS);
    ck_assert_uint_eq(broker_count(&s[1]), count - 1);
    size_t requests = store_requests();
    cluster_pass(60000);
    ck_assert_uint_eq(store_requests(), requests);
    ck_assert_int_eq(site_partition(cluster_leader(), "t").high_watermark, 2);
    cluster_close();
}

TEST(an_emptied_node_stops_in_order_although_the_answer_that_let_it_go_is_lost)
{
    site *s = cluster_open(3, PARTITIONS);
    member_stop(&s[2]);
    site_set(&s[2], "cordoned.log.dirs", "*");
    OK(member_start(&s[2]));
    cluster_pass(SETTLE_MS);
    cluster.is_cut[0][2] = cluster.is_cut[1][2] = true;
    OK(repl_node_stop(s[2].node, ERR));
    cluster_pass(200);
    ck_assert_uint_eq(broker_count(s), 2);
    net_cut(cluster.r->n, s[2].w);
    cut_off(&s[2], false);
    member_stop(&s[2]);
    cluster_close();
}

TEST(a_dead_node_is_removed_by_an_empty_one_in_its_name)
{
    site *s = cluster_open(4, PARTITIONS);
    member_kill(&s[3]);
    member_wipe(&s[3]);
    cluster_pass(SETTLE_MS);
    site_set(&s[3], "cordoned.log.dirs", "*");
    OK(member_start(&s[3]));
    cluster_pass(SETTLE_MS);
    member_stop(&s[3]);
    ck_assert_uint_eq(broker_count(s), 3);
    ck_assert_int_eq(share_of(s, 2).replicas, PARTITIONS);
    cluster_close();
}

TEST_LOOP(a_standalone_directory_becomes_the_first_node_and_its_follower_the_second, 2)
{
    cluster_open(0, 0);
    site *leader = site_leading(cluster.r, 1);
    site *follower = site_new(cluster.r, 2);
    OK(site_start(follower, REPL_NODE_FOLLOW, leader));
    rig_converge(cluster.r);
    OK(MANAGE(leader, REPL_ADMIN_SET_TOPIC, .topic = "t",
              .settings = SETTINGS("segment.ms=77777")));
    OK(produce_at(leader, 3));
    (_i ? site_cut_power : site_stop)(leader);
    site_stop(follower);
    FAILS(member_start(follower), REPL_ECORRUPT, "the store is empty");
    OK(member_start(leader));
    cluster_pass(SETTLE_MS);
    OK(produce_at(leader, 1));
    OK(member_start(follower));
    cluster_pass(SETTLE_MS);
    member_kill(leader);
    cluster_pass(SETTLE_MS);
    ck_assert_ptr_eq(cluster_leader(), follower);
    ck_assert_int_eq(site_partition(follower, "t").high_watermark, 4);
    ck_assert_str_eq(managed_setting(follower, "t", "segment.ms"), "77777");
    FAILS(site_start(leader, REPL_NODE_STANDALONE, NULL), REPL_EEXIST, "belongs to a cluster");
    cluster_close();
}

TEST(a_follower_that_still_runs_as_one_cannot_join)
{
    cluster_open(0, 0);
    site *leader = site_leading(cluster.r, 1);
    site *follower = site_new(cluster.r, 2);
    OK(site_start(follower, REPL_NODE_FOLLOW, leader));
    rig_converge(cluster.r);
    site_stop(leader);
    OK(member_start(leader));
    cluster_pass(SETTLE_MS);
    ck_assert_uint_eq(placement_of(leader, "t", 0).isr_count, 1);
    OK(produce_at(leader, 1));
    cluster_close();
}

/* The first start is cut short at each request to the store in turn. */
TEST_LOOP(a_directory_with_no_metadata_log_begins_a_cluster_whenever_it_crashes, 24)
{
    cluster_open(0, 0);
    site *s = site_new(cluster.r, 1);
    repl_store *store = NULL;
    repl_log *log = NULL;
    world_restart(s->w, 0);
    OK(repl_store_open(s->w->engine, DIR, s->options.store, &store, ERR));
    site_set(s, "node.id", "1");
    OK(repl_store_format(store, NULL, ERR));
    OK(repl_store_add(store, "t", 0, NULL, &log, ERR));
    repl__record_set batch = rig_batch(cluster.r, 2);
    OK(repl_log_append(log, batch.data, batch.length, NULL, ERR));
    OK(repl_store_close(store, ERR));
    world_restart(s->w, s->env_flags);
    client_fail(member_client(s), ALL_VERBS, "", FAULT_HOLD, FOR_EVER);
    OK(member_start(s));
    for (int i = 0; i < _i; i++) {
        (void)client_release(member_client(s));
        cluster_pass(1);
    }
    member_kill(s);
    OK(member_start(site_new(cluster.r, 2)));
    int rc = member_start(s);
    cluster_pass(SETTLE_MS);
    if (_i < 2) {
        FAILS(rc, REPL_EEXIST, "the store belongs to cluster");
    } else {
        OK(produce_at(cluster_leader(), 1));
        ck_assert_int_eq(site_partition(s, "t").high_watermark, 3);
    }
    cluster_close();
}

TEST(nothing_expires_until_someone_asks)
{
    site *s = cluster_open(1, 1);
    ck_assert_str_eq(managed_setting(s, "t", "retention.ms"), "-1");
    OK(produce_at(s, 1));
    s->w->wall_ms += INT64_C(30) * 24 * 3600 * 1000;
    cluster_pass(600000);
    ck_assert_int_eq(site_partition(s, "t").start_offset, 0);
    cluster_close();
}

/* The second node comes while the first is at each of its requests to the store in turn. */
TEST_LOOP(nodes_that_start_together_form_one_cluster, 12)
{
    site *s = cluster_open(0, 0);
    client_fail(member_client(site_new(cluster.r, 1)), ALL_VERBS, "", FAULT_HOLD, FOR_EVER);
    OK(member_start(s));
    for (int i = 0; i < _i; i++) {
        (void)client_release(member_client(s));
        cluster_pass(1);
    }
    OK(member_start(site_new(cluster.r, 2)));
    client_mend(member_client(s));
    (void)client_release(member_client(s));
    cluster_pass(SETTLE_MS);
    ck_assert_ptr_nonnull(cluster_controller());
    ck_assert(site_stats(s).state == REPL_NODE_RUNNING &&
              site_stats(&s[1]).state == REPL_NODE_RUNNING);
    ck_assert_uint_eq(broker_count(s), 2);
    cluster_close();
}

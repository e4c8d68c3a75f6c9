/* A directory leaves a cluster to lead alone, and is given a store again. */
#include "cluster.h"

#include <errno.h>
#include <stdio.h>

#include "node/node.h"

#define REFUSAL "has led alone"

static void lead_alone(site *s)
{
    s->options.flags = REPL_NODE_TAKE_OVER;
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    s->options.flags = 0;
}

static void write_entries(site *s, int count)
{
    for (int i = 0; i < count; i++) {
        char setting[64];
        (void)snprintf(setting, sizeof setting, "log.roll.ms=%d", 1000000 + i);
        OK(MANAGE(s, REPL_ADMIN_SET_CLUSTER, .settings = SETTINGS(setting)));
    }
}

/* The cluster's log is shorter than the directory's, longer, or has a snapshot past its end. */
TEST_LOOP(a_directory_that_has_led_alone_is_told_so_and_loses_nothing, 6)
{
    static const int entry_counts[] = {0, 50, 300};
    site *s = cluster_open(0, 0);
    if (_i % 2)
        site_stop(site_leading(cluster.r, 1));
    else
        site_new(cluster.r, 1);
    OK(member_start(s));
    OK(member_start(site_new(cluster.r, 2)));
    OK(repl_node_add_topic(s->node, "t", 1, ERR));
    cluster_pass(SETTLE_MS);
    OK(produce_at(cluster_leader(), 1));
    member_stop(s);
    lead_alone(s);
    OK(produce_at(s, 2));
    OK(MANAGE(s, REPL_ADMIN_SET_TOPIC, .topic = "t", .settings = SETTINGS("segment.ms=77777")));
    write_entries(s, 20);
    site_stop(s);
    cluster_pass(SETTLE_MS);
    OK(produce_at(&s[1], 4));
    write_entries(&s[1], entry_counts[_i / 2]);
    FAILS(member_start(s), REPL_EEXIST, REFUSAL);
    s->options.flags = REPL_NODE_TAKE_OVER;
    FAILS(member_start(s), REPL_EEXIST, REFUSAL);
    site_stop(s);
    repl_tier_close(s->options.cluster);
    s->options.cluster = NULL;
    lead_alone(s);
    ck_assert_int_eq(site_partition(s, "t").high_watermark, 3);
    ck_assert_str_eq(managed_setting(s, "t", "segment.ms"), "77777");
    site_stop(s);
    member_wipe(s);
    OK(member_start(s));
    cluster_pass(SETTLE_MS);
    ck_assert_int_eq(site_partition(s, "t").high_watermark, 5);
    cluster_close();
}

/* The store is down, so nothing sends the other node elsewhere. */
TEST(a_controller_that_is_taken_over_on_its_port_is_not_followed)
{
    site *s = cluster_open(2, 1);
    ck_assert_ptr_eq(cluster_controller(), s);
    client_fail(member_client(&s[1]), ALL_VERBS, "", FAULT_FATAL, FOR_EVER);
    member_stop(s);
    lead_alone(s);
    OK(MANAGE(s, REPL_ADMIN_DELETE, .topic = "t"));
    cluster_pass(SETTLE_MS);
    ck_assert(memfs_exists(s[1].w->disk, DIR "/t-0"));
    client_mend(member_client(&s[1]));
    cluster_pass(SETTLE_MS);
    ck_assert_ptr_eq(cluster_leader(), &s[1]);
    ck_assert(s[1].node->controller.log->leads);
    cluster_close();
}

TEST(a_directory_that_has_led_alone_begins_a_cluster_on_an_empty_store)
{
    site *s = cluster_open(2, 1);
    OK(produce_at(cluster_leader(), 1));
    member_stop(&s[1]);
    member_stop(s);
    lead_alone(s);
    OK(produce_at(s, 2));
    site_stop(s);
    bucket_clear(&cluster.store);
    OK(member_start(s));
    OK(member_start(&s[1]));
    cluster_pass(SETTLE_MS);
    ck_assert_int_eq(site_partition(&s[1], "t").high_watermark, 3);
    cluster_close();
}

/* Its first start is cut short at each request to the store, or as it writes repl.node. Another
 * node then goes on with whatever the store has, to beyond a snapshot. */
TEST_LOOP(a_first_node_whose_start_was_cut_short_is_let_in, 20)
{
    cluster_open(0, 0);
    site *s = site_leading(cluster.r, 1);
    OK(produce_at(s, 2));
    site_stop(s);
    client_fail(member_client(s), ALL_VERBS, "", FAULT_HOLD, FOR_EVER);
    memfs_fail_only(s->w->disk, NULL, REPL__NODE_FILE ".", 1, EIO, true);
    OK(member_start(s));
    for (int i = 0; i < _i; i++) {
        (void)client_release(member_client(s));
        cluster_pass(1);
    }
    member_kill(s);
    if (bucket_count(&cluster.store, ".floor")) {
        OK(member_start(site_new(cluster.r, 2)));
        cluster_pass(SETTLE_MS);
        if (cluster_controller())
            write_entries(&s[1], 300);
    } else {
        /* The snapshot is put again with another time, which the bucket takes for a fault. */
        bucket_clear(&cluster.store);
    }
    OK(member_start(s));
    cluster_pass(SETTLE_MS);
    OK(produce_at(cluster_leader(), 1));
    ck_assert_int_eq(site_partition(s, "t").high_watermark, 3);
    cluster_close();
}

/* A directory that came from Kafka has the cluster's log in __cluster_metadata-1. */
TEST_LOOP(a_take_over_keeps_every_setting_that_the_cluster_gave, 2)
{
    cluster_open(0, 0);
    site *s = site_new(cluster.r, 1);
    if (_i) {
        OK(combined_start(s));
        site_stop(s);
        lead_alone(s);
        site_stop(s);
    }
    OK(member_start(s));
    cluster_pass(SETTLE_MS);
    OK(MANAGE(s, REPL_ADMIN_CREATE, .topic = "t", .settings = SETTINGS("retention.ms=77777777")));
    member_stop(s);
    lead_alone(s);
    ck_assert_str_eq(managed_setting(s, "t", "retention.ms"), "77777777");
    cluster_close();
}

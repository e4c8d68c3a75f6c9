/* What a host may do with the store and the logs that a node lends it. */
#include "rig.h"

static const repl_record one_record = {.size = sizeof one_record};

static repl_log *lent_log(const site *s)
{
    repl_log *log;
    OK(repl_store_get(repl_node_store(s->node), "t", 0, &log, ERR));
    return log;
}

static site *copy_of(site *leader, uint32_t mode)
{
    site *s = site_new(leader->rig, 2);
    OK(site_start(s, mode, leader));
    if (mode == REPL_NODE_MIRROR)
        OK(repl_node_add_topic(s->node, "t", 0, ERR));
    rig_converge(leader->rig);
    return s;
}

static void expect_no_rewriting(site *s)
{
    repl_log *log = lent_log(s);
    repl__record_set batch = rig_batch(s->rig, 1);
    FAILS(repl_log_replicate(log, batch.data, batch.length, ERR), REPL_EMISUSE, "lent by a node");
    FAILS(repl_log_truncate(log, 0, ERR), REPL_EMISUSE, "lent by a node");
    FAILS(repl_log_reset(log, 0, ERR), REPL_EMISUSE, "lent by a node");
    FAILS(repl_log_set_epoch(log, 99, ERR), REPL_EMISUSE, "lent by a node");
    FAILS(repl_log_set_watermark(log, 0, ERR), REPL_EMISUSE, "lent by a node");
    FAILS(repl_log_close(log, ERR), REPL_EMISUSE, "closed by its store");

    const repl_tier_options options = {
        .size = sizeof options, .flags = REPL_TIER_CREATE, .directory = "/tier", .owner = "host"};
    const repl_tier_partition name = {.size = sizeof name, .topic_id = {{1}}, .topic = "t"};
    repl_tier *tier;
    repl_tier_log *remote;
    OK(repl_tier_open(s->w->engine, &options, &tier, ERR));
    FAILS(repl_tier_log_attach(tier, log, &remote, ERR), REPL_EMISUSE, "lent by a node");
    OK(repl_tier_log_open(tier, &name, &remote, ERR));
    FAILS(repl_tier_log_restore(remote, log, ERR), REPL_EMISUSE, "lent by a node");
    repl_tier_log_close(remote);
    repl_tier_close(tier);
}

TEST_LOOP(only_the_leaders_log_takes_writes, 2)
{
    rig *r = rig_new();
    site *leader = site_leading(r, 1);
    ck_assert_int_eq(guest_produce(guest_new(leader), "t", 3), 0);
    site *copy = copy_of(leader, _i ? REPL_NODE_MIRROR : REPL_NODE_FOLLOW);
    repl_log *log = lent_log(copy);
    repl__record_set batch = rig_batch(r, 1);
    FAILS(repl_log_append_record(log, &one_record, NULL, ERR), REPL_EREJECTED, "does not lead");
    ck_assert_int_eq(test_error.kafka_code, KAFKA_NOT_LEADER_OR_FOLLOWER);
    FAILS(repl_log_append(log, batch.data, batch.length, NULL, ERR), REPL_EREJECTED, "not lead");
    FAILS(repl_log_append_marker(log, 1, 0, 0, 0, NULL, ERR), REPL_EREJECTED, "does not lead");
    FAILS(repl_log_delete_before(log, 1, ERR), REPL_EREJECTED, "does not lead");
    OK(repl_log_set_cursor(log, "mine", 2, ERR));
    OK(repl_log_sync(log, ERR));
    expect_no_rewriting(copy);
    expect_no_rewriting(leader);

    OK(repl_log_append_record(lent_log(leader), &one_record, NULL, ERR));
    rig_converge(r);
    ck_assert_int_eq(site_partition(copy, "t").end_offset, 4);
    expect_same_log(leader, copy, "t");
    rig_free(r);
}

TEST(a_leaders_log_stops_taking_writes_when_the_node_is_deposed)
{
    rig *r = rig_new();
    site *s = site_new(r, 1);
    s->options.cluster_id = "cluster";
    OK(site_start(s, REPL_NODE_HOSTED, NULL));
    const int32_t replicas[] = {1, 2};
    repl_assignment assignment = {.size = sizeof assignment,
                                  .topic_id = {{1}},
                                  .leader = 1,
                                  .replica_count = 2,
                                  .isr_count = 2,
                                  .topic = "t",
                                  .replicas = replicas,
                                  .isr = replicas};
    OK(repl_node_assign(s->node, &assignment, ERR));
    rig_converge(r);
    repl_log *log = lent_log(s);
    OK(repl_log_append_record(log, &one_record, NULL, ERR));
    assignment.leader = 2;
    assignment.leader_epoch = assignment.partition_epoch = 1;
    OK(repl_node_assign(s->node, &assignment, ERR));
    FAILS(repl_log_append_record(log, &one_record, NULL, ERR), REPL_EREJECTED, "does not lead");
    rig_free(r);
}

TEST(a_nodes_store_and_a_connections_output_cannot_be_taken_from_them)
{
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    repl_store *store = repl_node_store(s->node);
    repl_log *log;
    FAILS(repl_store_close(store, ERR), REPL_EMISUSE, "lent by a node");
    FAILS(repl_store_stop(store, ERR), REPL_EMISUSE, "lent by a node");
    FAILS(repl_store_remove(store, "t", 0, 0, ERR), REPL_EMISUSE, "lent by a node");
    FAILS(repl_store_add(store, "u", 0, NULL, &log, ERR), REPL_EMISUSE, "lent by a node");
    FAILS(repl_store_format(store, NULL, ERR), REPL_EMISUSE, "lent by a node");
    OK(repl_store_add(store, "t", 0, NULL, &log, ERR));
    FAILS(repl_log_close(log, ERR), REPL_EMISUSE, "closed by its store");
    guest *g = guest_new(s);
    repl_output_free(repl_conn_output(g->conn));
    ck_assert_int_eq(guest_produce(g, "t", 1), 0);
    rig_free(r);
}

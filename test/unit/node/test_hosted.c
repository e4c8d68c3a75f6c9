#include "rig.h"

static const int32_t both[] = {1, 2};
static const char *const racks[] = {"east", "west", NULL};

static repl_assignment led_by(int32_t leader, int32_t epoch, uint32_t isr_count)
{
    return (repl_assignment){
        .size = sizeof(repl_assignment),
        .topic = "t",
        .topic_id = {{7, 7, 7}},
        .leader = leader,
        .leader_epoch = epoch,
        .partition_epoch = epoch * 10,
        .replicas = both,
        .replica_count = 2,
        .isr = both,
        .isr_count = isr_count,
    };
}

static rig *hosted_nodes(size_t count)
{
    rig *r = rig_new();
    for (size_t i = 0; i < count; i++) {
        site *s = site_new(r, (int32_t)i + 1);
        s->options.cluster_id = "ours";
        OK(site_start(s, REPL_NODE_HOSTED, NULL));
    }
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < count; j++)
            OK(repl_node_set_broker(r->sites[i].node, (int32_t)j + 1, "here",
                                    r->sites[j].options.port, racks[j], ERR));
    return r;
}

static void assign_all(rig *r, repl_assignment assignment)
{
    for (size_t i = 0; i < r->site_count; i++)
        OK(repl_node_assign(r->sites[i].node, &assignment, ERR));
    rig_converge(r);
}

static void count_proposal_events(void *context, world *w, const repl_event *event)
{
    (void)w;
    *(int *)context += event->kind == REPL_EVENT_NODE_PROPOSAL;
}

TEST(the_isr_grows_only_when_the_host_commits_a_proposal)
{
    rig *r = hosted_nodes(2);
    site *leader = &r->sites[0];
    int events = 0;
    net_on_event(r->n, count_proposal_events, &events);
    assign_all(r, led_by(1, 1, 1));
    ck_assert_int_eq(events, 1);
    repl_assignment proposal = {.size = sizeof proposal};
    OK(repl_node_next_proposal(leader->node, &proposal, ERR));
    ck_assert(proposal.isr_count == 2 && proposal.partition_epoch == 10);
    OK(repl_node_refuse(leader->node, &proposal, ERR));
    rig_converge(r);
    ck_assert_uint_eq(site_partition(leader, "t").isr_count, 1);

    OK(repl_node_next_proposal(leader->node, &proposal, ERR));
    proposal.partition_epoch++;
    OK(repl_node_assign(leader->node, &proposal, ERR));
    rig_converge(r);
    ck_assert_uint_eq(site_partition(leader, "t").isr_count, 2);
    ck_assert_int_eq(repl_node_next_proposal(leader->node, &proposal, ERR), REPL_EEND);
    rig_free(r);
}

TEST(leadership_moves_and_every_node_directs_clients)
{
    rig *r = hosted_nodes(3);
    assign_all(r, led_by(1, 1, 2));
    guest *first = guest_new(&r->sites[0]);
    ck_assert_int_eq(guest_produce(first, "t", 2), 0);
    assign_all(r, led_by(2, 2, 2));
    assign_all(r, led_by(1, 1, 2));
    ck_assert_int_eq(guest_produce(first, "t", 1), KAFKA_NOT_LEADER_OR_FOLLOWER);
    ck_assert_int_eq(guest_produce(guest_new(&r->sites[1]), "t", 1), 0);
    expect_same_log(&r->sites[0], &r->sites[1], "t");
    guest *outsider = guest_new(&r->sites[2]);
    ck_assert_uint_eq(site_stats(&r->sites[2]).partitions, 0);
    ck_assert_int_eq(guest_fetch(outsider, "t", 0, -1).error, KAFKA_NOT_LEADER_OR_FOLLOWER);
    ck_assert_int_eq(guest_metadata(outsider, "t").topics.items->partitions.items->leader_id, 2);
    rig_free(r);
}

/* The port of broker 2 that a client of this listener is told, or -1. */
static int32_t port_of_second(site *s, const char *listener)
{
    s->listener = listener;
    repl__metadata_response response = guest_metadata(guest_new(s), NULL);
    for (size_t i = 0; i < response.brokers.count; i++)
        if (response.brokers.items[i].node_id == 2)
            return response.brokers.items[i].port;
    return -1;
}

TEST(clients_of_each_listener_get_the_addresses_that_the_host_gave_for_it)
{
    rig *r = rig_new();
    site *s = site_new(r, 1);
    site_set(s, "listeners", "PLAINTEXT://here:1,OUTSIDE://here:2");
    site_set(s, "listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,OUTSIDE:PLAINTEXT");
    s->options.cluster_id = "ours";
    s->options.flags = REPL_NODE_LISTENERS;
    OK(site_start(s, REPL_NODE_HOSTED, NULL));
    OK(repl_node_set_broker(s->node, 2, "inside", 21, NULL, ERR));
    ck_assert_int_eq(port_of_second(s, "OUTSIDE"), -1);
    OK(repl_node_set_endpoint(s->node, 2, "OUTSIDE", "outside", 22, ERR));
    ck_assert_int_eq(port_of_second(s, "OUTSIDE"), 22);
    ck_assert_int_eq(port_of_second(s, "PLAINTEXT"), 21);
    OK(repl_node_set_endpoint(s->node, 2, "OUTSIDE", NULL, 0, ERR));
    ck_assert_int_eq(port_of_second(s, "OUTSIDE"), -1);
    FAILS(repl_node_set_endpoint(s->node, 2, "PLAINTEXT", "x", 1, ERR), REPL_EINVAL, "set_broker");
    FAILS(repl_node_set_endpoint(s->node, 2, "OTHER", "x", 1, ERR), REPL_EINVAL, "no listener");
    rig_free(r);
}

static int32_t replica_for_rack(guest *g, const char *rack)
{
    repl__fetch_request_partition partition;
    repl__codec_init(&repl__fetch_request_partition_layout, &partition);
    repl__fetch_request_topic entry = {.name = repl__span_of("t"), .partitions = {&partition, 1}};
    repl__fetch_request request;
    repl__codec_init(repl__fetch_api.request, &request);
    request.rack = repl__span_of(rack);
    request.topics.items = &entry;
    request.topics.count = 1;
    repl__fetch_response response = {0};
    guest_call(g, &repl__fetch_api, 12, &request, &response);
    return response.topics.items->partitions.items->preferred_replica;
}

TEST(a_consumer_is_sent_to_the_replica_in_the_rack_that_the_host_named)
{
    rig *r = hosted_nodes(2);
    site_set(&r->sites[0], "replica.selector.class", "RackAwareReplicaSelector");
    assign_all(r, led_by(1, 1, 2));
    guest *g = guest_new(&r->sites[0]);
    ck_assert_int_eq(guest_produce(g, "t", 1), 0);
    rig_converge(r);
    ck_assert_int_eq(replica_for_rack(g, "east"), -1);
    ck_assert_int_eq(replica_for_rack(g, "west"), 2);
    ck_assert_uint_gt(guest_fetch(guest_new(&r->sites[1]), "t", 0, -1).records.length, 0);
    rig_free(r);
}

TEST_LOOP(a_malformed_list_of_throttled_replicas_is_refused, 4)
{
    static const char *const lists[] = {"0-1", "0:1, events", "0:", "0:1:2"};
    const char *name = _i % 2 ? "leader.replication.throttled.replicas"
                              : "follower.replication.throttled.replicas";
    rig *r = rig_new();
    site *s = site_new(r, 1);
    site_set(s, name, lists[_i]);
    FAILS(site_start(s, REPL_NODE_HOSTED, NULL), REPL_EINVAL, name);
    rig_free(r);
}

TEST_LOOP(a_flag_or_a_setting_throttles_a_follower_that_is_behind, 4)
{
    static const struct {
        const char *rate;
        uint32_t flags;
        const char *list_name, *list;
    } ways[] = {
        {"leader.replication.throttled.rate", REPL_ASSIGN_THROTTLE_LEADER, NULL, NULL},
        {"follower.replication.throttled.rate", REPL_ASSIGN_THROTTLE_FOLLOWER, NULL, NULL},
        {"leader.replication.throttled.rate", 0, "leader.replication.throttled.replicas", "*"},
        {"follower.replication.throttled.rate", 0, "follower.replication.throttled.replicas",
         "1:1, 0:2"},
    };
    rig *r = hosted_nodes(2);
    for (size_t i = 0; i < r->site_count; i++) {
        site_set(&r->sites[i], "replica.fetch.max.bytes", "1");
        site_set(&r->sites[i], ways[_i].rate, "1");
        if (ways[_i].list)
            site_set(&r->sites[i], ways[_i].list_name, ways[_i].list);
    }
    repl_assignment assignment = led_by(1, 1, 1);
    assignment.flags = ways[_i].flags;
    OK(repl_node_assign(r->sites[0].node, &assignment, ERR));
    rig_converge(r);
    guest *g = guest_new(&r->sites[0]);
    for (int i = 0; i < 5; i++)
        ck_assert_int_eq(guest_produce(g, "t", 1), 0);
    assign_all(r, assignment);
    ck_assert_int_eq(site_partition(&r->sites[1], "t").end_offset, 1);
    net_advance(r->n, 60000);
    expect_same_log(&r->sites[0], &r->sites[1], "t");
    repl_assignment proposal = {.size = sizeof proposal};
    OK(repl_node_next_proposal(r->sites[0].node, &proposal, ERR));
    ck_assert_uint_eq(proposal.flags, assignment.flags);
    rig_free(r);
}

TEST(deleting_a_topic_answers_its_waiting_produce_and_frees_its_name)
{
    rig *r = hosted_nodes(1);
    site *s = &r->sites[0];
    assign_all(r, led_by(1, 1, 2));
    guest *g = guest_new(s);
    guest_send_produce(g, "t", ACKS_ALL, rig_batch(r, 2));
    ck_assert_ptr_null(guest_produced(g));
    repl_assignment recreated = led_by(1, 0, 1);
    recreated.topic_id.bytes[0]++;
    FAILS(repl_node_assign(s->node, &recreated, ERR), REPL_EEXIST, "clashes");
    OK(repl_node_delete_topic(s->node, "t", ERR));
    OK(repl_node_assign(s->node, &recreated, ERR));
    ck_assert_int_eq(guest_produced(g)->error, KAFKA_NOT_LEADER_OR_FOLLOWER);
    ck_assert_int_eq(guest_produce(g, "t", 1), 0);
    ck_assert_int_eq(site_partition(s, "t").end_offset, 1);
    rig_free(r);
}

TEST(flawed_assignments_and_wrong_modes_are_refused)
{
    rig *r = hosted_nodes(1);
    site *s = &r->sites[0];
    repl_assignment flawed = led_by(2, 1, 1);
    FAILS(repl_node_assign(s->node, &flawed, ERR), REPL_EINVAL, "leader is not in the ISR");
    flawed = led_by(1, 1, 1);
    flawed.topic = "../t";
    FAILS(repl_node_assign(s->node, &flawed, ERR), REPL_EINVAL, "not a topic name");
    flawed.topic = "t";
    flawed.partition = -1;
    FAILS(repl_node_assign(s->node, &flawed, ERR), REPL_EINVAL, "numbered from 0");
    FAILS(repl_node_add_topic(s->node, "t", 1, ERR), REPL_EMISUSE, "");
    FAILS(repl_node_assign(site_leading(r, 2)->node, &flawed, ERR), REPL_EMISUSE, "HOSTED");
    site_stop(s);
    s->options.cluster_id = "theirs";
    FAILS(site_start(s, REPL_NODE_HOSTED, NULL), REPL_EEXIST, "belongs to cluster ours");
    FAILS(site_start(s, REPL_NODE_STANDALONE, NULL), REPL_EEXIST, "belongs to a");
    rig_free(r);
}

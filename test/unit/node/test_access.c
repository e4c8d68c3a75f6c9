#include "rig.h"

#include "protocol/delete_records.h"
#include "protocol/list_offsets.h"

typedef struct policy {
    uint32_t refused_operation;
    const char *refused_topic; /* NULL for any. */
    repl_node *node;
    int reentry_result;
} policy;

static int authorize(void *user, repl_conn *conn, uint32_t operation, const char *topic)
{
    policy *rules = user;
    ck_assert_str_eq(repl_conn_host(conn), "there");
    rules->reentry_result = repl_node_add_topic(rules->node, "sneaked", 1, NULL);
    if (operation != rules->refused_operation)
        return 1;
    return rules->refused_topic && strcmp(topic, rules->refused_topic) != 0;
}

static site *guarded_site(rig *r, policy *rules)
{
    site *s = site_new(r, 1);
    s->options.authorize = authorize;
    s->options.user = rules;
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    rules->node = s->node;
    OK(repl_node_add_topic(s->node, "open", 1, ERR));
    OK(repl_node_add_topic(s->node, "secret", 1, ERR));
    net_run(r->n);
    return s;
}

static repl__list_offsets_response_partition list_end(guest *g, const char *name,
                                                      int32_t replica_id)
{
    repl__list_offsets_request_partition part = {0, -1, REPL__QUERY_LATEST};
    repl__list_offsets_request_topic topic = {repl__span_of(name), {&part, 1}};
    repl__list_offsets_request request = {.replica_id = replica_id, .topics = {&topic, 1}};
    repl__list_offsets_response response;
    guest_call(g, &repl__list_offsets_api, 11, &request, &response);
    return *response.topics.items->partitions.items;
}

static int try_operation(guest *g, uint32_t operation, const char *name)
{
    if (operation == REPL_ACCESS_DESCRIBE)
        return list_end(g, name, -1).error;
    if (operation == REPL_ACCESS_READ)
        return guest_fetch(g, name, 0, -1).error;
    if (operation == REPL_ACCESS_WRITE)
        return guest_produce(g, name, 1);
    repl__delete_records_request_partition part = {0, 0};
    repl__delete_records_request_topic topic = {repl__span_of(name), {&part, 1}};
    repl__delete_records_request request = {{&topic, 1}, 1000};
    repl__delete_records_response response;
    guest_call(g, &repl__delete_records_api, 2, &request, &response);
    return response.topics.items->partitions.items->error;
}

TEST_LOOP(a_refusal_covers_one_operation_on_one_topic, 4)
{
    rig *r = rig_new();
    policy rules = {.refused_operation = REPL_ACCESS_DESCRIBE + (uint32_t)_i,
                    .refused_topic = "secret"};
    site *s = guarded_site(r, &rules);
    guest *g = guest_new(s);
    for (uint32_t operation = REPL_ACCESS_DESCRIBE; operation <= REPL_ACCESS_DELETE; operation++) {
        ck_assert_int_eq(try_operation(g, operation, "open"), 0);
        ck_assert_int_eq(try_operation(g, operation, "secret"),
                         operation == rules.refused_operation ? KAFKA_TOPIC_AUTHORIZATION_FAILED
                                                              : 0);
    }
    ck_assert_uint_ge(site_stats(s).denials, 1);
    ck_assert_int_eq(rules.reentry_result, REPL_EMISUSE);
    rig_free(r);
}

TEST_LOOP(a_refusal_does_not_tell_whether_the_topic_exists, 4)
{
    rig *r = rig_new();
    uint32_t operation = REPL_ACCESS_DESCRIBE + (uint32_t)_i;
    policy rules = {.refused_operation = operation, .refused_topic = "missing"};
    guest *g = guest_new(guarded_site(r, &rules));
    ck_assert_int_eq(try_operation(g, operation, "missing"), KAFKA_TOPIC_AUTHORIZATION_FAILED);
    ck_assert_int_eq(try_operation(g, operation, "absent"), KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    rig_free(r);
}

TEST(metadata_hides_topics_that_may_not_be_described)
{
    rig *r = rig_new();
    policy rules = {.refused_operation = REPL_ACCESS_DESCRIBE, .refused_topic = "secret"};
    guest *g = guest_new(guarded_site(r, &rules));
    repl__metadata_response all = guest_metadata(g, NULL);
    ck_assert_uint_eq(all.topics.count, 1);
    ck_assert(repl__span_is(all.topics.items->name, "open"));
    rules.refused_topic = NULL;
    /* The answer does not tell whether the topic exists. */
    ck_assert_int_eq(guest_metadata(g, "secret").topics.items->error,
                     KAFKA_TOPIC_AUTHORIZATION_FAILED);
    ck_assert_int_eq(guest_metadata(g, "missing").topics.items->error,
                     KAFKA_TOPIC_AUTHORIZATION_FAILED);
    rig_free(r);
}

TEST(a_connection_or_a_producer_id_can_be_refused)
{
    rig *r = rig_new();
    policy rules = {.refused_operation = REPL_ACCESS_CONNECT};
    site *s = guarded_site(r, &rules);
    ck_assert_ptr_null(guest_new(s)->conn);
    ck_assert_uint_eq(site_stats(s).connections, 0);
    rules.refused_operation = REPL_ACCESS_IDEMPOTENT;
    ck_assert_int_eq(guest_producer_id(guest_new(s)), -KAFKA_CLUSTER_AUTHORIZATION_FAILED);
    rig_free(r);
}

TEST_LOOP(only_a_marked_and_allowed_peer_may_act_as_a_replica, 3)
{
    bool is_marked = _i != 0;
    bool is_allowed = _i != 1;
    rig *r = rig_new();
    policy rules = {.refused_operation = is_allowed ? 0 : REPL_ACCESS_REPLICATE};
    site *s = guarded_site(r, &rules);
    s->accept_flags = is_marked ? REPL_ACCEPT_PEER : 0;
    guest *g = guest_new(s);
    ck_assert_int_eq(guest_produce(g, "open", 1), 0);
    bool is_replica = is_marked && is_allowed;
    /* Even a peer gets records only once it has registered. */
    repl__fetch_response_partition fetched = guest_fetch(g, "open", 0, 2);
    ck_assert_int_eq(fetched.error, is_replica ? KAFKA_NOT_LEADER_OR_FOLLOWER
                                               : KAFKA_CLUSTER_AUTHORIZATION_FAILED);
    ck_assert_uint_eq(fetched.records.length, 0);
    site *follower = site_new(r, 2);
    OK(site_start(follower, REPL_NODE_FOLLOW, s));
    rig_converge(r);
    ck_assert_uint_eq(site_stats(follower).replicated_in_bytes > 0, is_replica);
    ck_assert_uint_eq(site_partition(s, "open").replica_count, is_replica ? 2 : 1);
    rig_free(r);
}

/* kafka-python's consumer gives replica id 0. */
TEST_LOOP(a_replica_id_shows_more_offsets_only_to_a_peer, 2)
{
    rig *r = rig_new();
    policy rules = {.refused_operation = REPL_ACCESS_DESCRIBE, .refused_topic = "secret"};
    site *s = guarded_site(r, &rules);
    site *follower = site_new(r, 2);
    OK(site_start(follower, REPL_NODE_FOLLOW, s));
    rig_converge(r);
    s->accept_flags = _i ? REPL_ACCEPT_PEER : 0;
    guest *g = guest_new(s);
    ck_assert_int_eq(guest_produce(g, "open", 1), 0);
    net_hold(r->n, follower->w, true);
    guest_send_produce(g, "open", 1, rig_batch(r, 2));
    ck_assert_ptr_nonnull(guest_produced(g));
    ck_assert_int_eq(list_end(g, "open", 0).offset, _i ? 3 : 1);
    ck_assert_int_eq(list_end(g, "secret", 0).error, _i ? 0 : KAFKA_TOPIC_AUTHORIZATION_FAILED);
    rig_free(r);
}

TEST(a_topic_name_cannot_leave_the_directory)
{
    static const char *const names[] = {"../x", "a/b", "..", "", "/abs", "__cluster_metadata"};
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    for (size_t i = 0; i < REPL__COUNT(names); i++)
        FAILS(repl_node_add_topic(s->node, names[i], 1, ERR), REPL_EINVAL, "topic name");
    ck_assert_uint_eq(site_stats(s).partitions, 1);
    rig_free(r);
}

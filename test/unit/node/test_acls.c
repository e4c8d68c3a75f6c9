/* ACLs on a running node. Kafka itself judges each request's answers, in test/interop. */
#include "kraft.h"
#include "managed.h"
#include "node/node.h"
#include "protocol/acls.h"
#include "protocol/create_topics.h"
#include "server/authorizer.h"

#define STANDARD "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
#define CLIENT "User:ANONYMOUS"
#define REFUSED KAFKA_TOPIC_AUTHORIZATION_FAILED

static repl__acl_binding allow(repl__acl_operation operation, repl__resource_type type,
                               const char *name)
{
    return (repl__acl_binding){(int8_t)type,          repl__span_of(name), REPL__PATTERN_PREFIXED,
                               repl__span_of(CLIENT), repl__span_of("*"),  (int8_t)operation,
                               REPL__ACL_ALLOW};
}

static int create_acl(guest *g, repl__acl_binding acl)
{
    repl__acl_binding twice[] = {acl, acl};
    repl__create_acls_response response;
    guest_call(g, &repl__create_acls_api, 3, &(repl__create_acls_request){{twice, 2}}, &response);
    return response.results.items->error;
}

/* The client is a super user for as long as that takes. */
static void grant(site *s, guest *g, repl__acl_binding acl)
{
    site_set(s, "super.users", " User:other ;" CLIENT);
    ck_assert_int_eq(create_acl(g, acl), 0);
    site_set(s, "super.users", "User:other");
}

static int produce_in_transaction(guest *g)
{
    repl__produce_request_partition part = {.records = rig_batch(g->rig, 1)};
    repl__produce_request_topic topic = {.name = repl__span_of("t"), .partitions = {&part, 1}};
    guest_send(g, &repl__produce_api, PRODUCE_VERSION,
               &(repl__produce_request){
                   .transactional_id = repl__span_of("x"), .acks = 1, .topics = {&topic, 1}});
    return guest_produced(g)->error;
}

static site *guarded_site(rig *r, bool is_standalone)
{
    site *s = site_new(r, 1);
    s->accept_flags = 0;
    site_set(s, "authorizer.class.name", STANDARD);
    OK(is_standalone ? site_start(s, REPL_NODE_STANDALONE, NULL) : combined_start(s));
    OK(MANAGE(s, REPL_ADMIN_CREATE, .topic = "t"));
    return s;
}

TEST_LOOP(each_topic_of_a_request_is_judged_for_the_client_and_not_its_broker, 2)
{
    rig *r = rig_new();
    site *s = guarded_site(r, _i);
    guest *g = guest_new(s);
    ck_assert_int_eq(guest_produce(g, "t", 1), REFUSED);
    site_expect_message(s, "the ACLs refuse User:ANONYMOUS at 0.0.0.0 Write on topic t");
    ck_assert_int_eq(guest_producer_id(g), -KAFKA_CLUSTER_AUTHORIZATION_FAILED);
    ck_assert_uint_eq(guest_metadata(g, NULL).topics.count, 0);
    ck_assert_int_eq(create_acl(g, allow(REPL__ACL_ALL, REPL__RESOURCE_TOPIC, "t")),
                     KAFKA_CLUSTER_AUTHORIZATION_FAILED);

    grant(s, g, allow(REPL__ACL_WRITE, REPL__RESOURCE_TOPIC, "t"));
    grant(s, g, allow(REPL__ACL_WRITE, REPL__RESOURCE_TOPIC, "t"));
    ck_assert_uint_eq(
        repl_meta_image_count(repl_node_image(s->node), REPL_META_ACCESS_CONTROL_ENTRY), 1);
    ck_assert_int_eq(guest_produce(g, "t", 1), 0);
    ck_assert_int_ge(guest_producer_id(g), 0);
    ck_assert_int_eq(guest_fetch(g, "t", 0, -1).error, REFUSED);
    ck_assert_int_eq(produce_in_transaction(g), KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED);
    ck_assert_int_eq(guest_use(g, "t2").error, REFUSED);
    ck_assert_int_eq(combined_delete(g, "t"), REFUSED);

    grant(s, g, allow(REPL__ACL_CREATE, REPL__RESOURCE_TOPIC, "t"));
    repl__creatable_topic topics[] = {{repl__span_of("t3"), 1, 1, {0}, {0}},
                                      {repl__span_of("u"), 1, 1, {0}, {0}}};
    repl__create_topics_response made;
    guest_call(g, &repl__create_topics_api, 7,
               &(repl__create_topics_request){.topics = {topics, 2}}, &made);
    ck_assert(!made.topics.items[0].error && made.topics.items[1].error == REFUSED);
    ck_assert_int_eq(guest_use(g, "t2").error, 0);
    rig_free(r);
}

TEST(a_resource_with_no_acl_is_open_only_on_request)
{
    rig *r = rig_new();
    site *s = guarded_site(r, true);
    guest *g = guest_new(s);
    site_set(s, "allow.everyone.if.no.acl.found", "true");
    ck_assert_int_eq(guest_produce(g, "t", 1), 0);
    grant(s, g, allow(REPL__ACL_READ, REPL__RESOURCE_TOPIC, "t"));
    ck_assert_int_eq(guest_produce(g, "t", 1), REFUSED);
    repl__acl_filter all = {REPL__ACL_ANY, {0},           REPL__ACL_ANY, {0},
                            {0},           REPL__ACL_ANY, REPL__ACL_ANY};
    repl__acl_filter filters[] = {all, all};
    repl__delete_acls_response gone;
    guest_call(g, &repl__delete_acls_api, 3, &(repl__delete_acls_request){{filters, 2}}, &gone);
    ck_assert(gone.results.items[0].acls.count == 1 && gone.results.items[1].acls.count == 1);
    ck_assert_int_eq(guest_produce(g, "t", 1), 0);
    rig_free(r);
}

TEST_LOOP(a_follower_needs_cluster_action_and_then_enforces_the_same_acls, 2)
{
    rig *r = rig_new();
    site *leader = guarded_site(r, true);
    guest *g = guest_new(leader);
    ck_assert_int_eq(guest_fetch(g, "t", 0, 2).error, KAFKA_CLUSTER_AUTHORIZATION_FAILED);
    repl__acl_binding acl =
        allow(REPL__ACL_CLUSTER_ACTION, REPL__RESOURCE_CLUSTER, "kafka-cluster");
    grant(leader, g, acl);
    grant(leader, g, allow(REPL__ACL_WRITE, REPL__RESOURCE_TOPIC, "t"));
    ck_assert_int_eq(guest_produce(g, "t", 3), 0);
    site *follower = site_new(r, 2);
    site_set(follower, "authorizer.class.name", _i ? "" : STANDARD);
    site_start(follower, REPL_NODE_FOLLOW, leader);
    rig_converge(r);
    uint32_t state = 0;
    if (_i) {
        FAILS(repl_node_status(follower->node, &state, ERR), REPL_EUNSUPPORTED,
              "has no authorizer");
    } else {
        expect_same_log(leader, follower, "t");
        ck_assert_int_eq(guest_fetch(guest_new(follower), "t", 0, -1).error, REFUSED);
    }
    rig_free(r);
}

TEST(acls_are_not_served_without_their_authorizer)
{
    rig *r = rig_new();
    site *s = guarded_site(r, true);
    grant(s, guest_new(s), allow(REPL__ACL_READ, REPL__RESOURCE_TOPIC, "t"));
    site_stop(s);
    site_set(s, "authorizer.class.name", "com.example.Ranger");
    FAILS(site_start(s, REPL_NODE_STANDALONE, NULL), REPL_EUNSUPPORTED, "com.example.Ranger");
    site_set(s, "authorizer.class.name", STANDARD);
    site_set(s, "super.users", "User:a;admin");
    FAILS(site_start(s, REPL_NODE_STANDALONE, NULL), REPL_EINVAL, "\"admin\" is not a principal");
    site_set(s, "authorizer.class.name", NULL);
    FAILS(site_start(s, REPL_NODE_STANDALONE, NULL), REPL_EUNSUPPORTED, "the cluster has ACLs");
    site_stop(s);
    site_set(s, "repl.ignore.acls", "true");
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    guest *g = guest_new(s);
    ck_assert_int_eq(guest_produce(g, "t", 1), 0);
    ck_assert_int_eq(create_acl(g, allow(REPL__ACL_ALL, REPL__RESOURCE_TOPIC, "t")),
                     KAFKA_SECURITY_DISABLED);
    rig_free(r);
}

#define CLUSTER                                                                                    \
    "FEATURE_LEVEL name=metadata.version feature_level=33; TOPIC name=t topic_id=#1; "             \
    "PARTITION@0 topic_id=#1 partition_id=0 replicas=[1,2] isr=[1] leader=1"

TEST(a_grant_to_a_network_lets_nobody_in_until_the_cluster_knows_networks)
{
    kraft k;
    kraft_prepare(&k, CLUSTER "; FEATURE_LEVEL name=metadata.version feature_level=21; "
                              "ACCESS_CONTROL_ENTRY id=#70 resource_type=2 resource_name=t "
                              "pattern_type=3 principal='User:* host='10.0.0.0/8 operation=2 "
                              "permission_type=3");
    site_set(k.broker, "authorizer.class.name", STANDARD);
    OK(kraft_start(&k));
    repl__request_context client = {
        .listener = &k.broker->node->listener,
        .principal = {.kind = repl__span_of("User"), .name = repl__span_of("a")},
        .address = repl__ip_parse(repl__span_of("10.1.2.3"))};
    ck_assert_int_eq(repl__authorize_topic(&client, REPL__ACL_READ, repl__span_of("t")), REFUSED);
    kraft_commit(&k, "FEATURE_LEVEL name=metadata.version feature_level=32");
    ck_assert_int_eq(repl__authorize_topic(&client, REPL__ACL_READ, repl__span_of("t")), 0);
    kraft_finish(&k);
}

TEST(a_cluster_that_gains_acls_stops_being_served)
{
    kraft k;
    kraft_prepare(&k, CLUSTER);
    OK(kraft_start(&k));
    guest *g = guest_new(k.broker);
    kraft_commit(&k, "ACCESS_CONTROL_ENTRY id=#70 resource_type=2 resource_name=t pattern_type=3");
    uint32_t state = 0;
    FAILS(repl_node_status(k.broker->node, &state, ERR), REPL_EUNSUPPORTED, "repl.ignore.acls");
    ck_assert_ptr_null(g->conn);
    kraft_finish(&k);
}

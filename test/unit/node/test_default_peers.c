/* Who is a peer of a broker when its host names none. */
#include "base/engine.h"
#include "kraft.h"

#define REGISTER(id, host)                                                                         \
    "REGISTER_BROKER broker_id=" #id " fenced=0 end_points.0.name=PLAINTEXT "                      \
    "end_points.0.port=9001 end_points.0.host=" host ";"
#define CLUSTER                                                                                    \
    "FEATURE_LEVEL name=metadata.version feature_level=33;" REGISTER(1, "10.0.0.1")                \
        REGISTER(2, "10.0.0.2") REGISTER(                                                          \
            3, "third") "TOPIC name=t topic_id=#1;"                                                \
                        "PARTITION@0 topic_id=#1 partition_id=0 replicas=[1,2,3] isr=[1] leader=1"

static kraft k;
static const char *client_host;
static uint8_t third_address;

static size_t look_up(void *user, const char *name, uint8_t *addresses, size_t most)
{
    (void)user;
    ck_assert(most && !strcmp(name, "third"));
    memcpy(addresses, (uint8_t[16]){[10] = 0xff, 0xff, 10, 0, 0, third_address}, 16);
    return 1;
}

static int accept_from(void *context, repl_conn **out)
{
    (void)context;
    return repl_node_accept(k.broker->node, client_host, 7, 0, NULL, out, NULL);
}

static bool may_follow_from(const char *host)
{
    client_host = host;
    net_listen(k.r->n, k.broker->w, k.broker->options.port, accept_from, NULL);
    return guest_fetch(guest_new(k.broker), "t", 0, 2).error != KAFKA_CLUSTER_AUTHORIZATION_FAILED;
}

TEST(a_peer_comes_from_where_another_broker_is_registered)
{
    kraft_prepare(&k, CLUSTER);
    third_address = 3;
    k.broker->w->engine->host.look_up = look_up;
    OK(kraft_start(&k));
    ck_assert(may_follow_from("::ffff:10.0.0.2") && may_follow_from("10.0.0.3"));
    ck_assert(!may_follow_from("10.0.0.1") && !may_follow_from("10.0.0.4"));
    third_address = 4;
    net_advance(k.r->n, 5000);
    ck_assert(!may_follow_from("10.0.0.4"));
    ck_assert(may_follow_from("10.0.0.4"));
    kraft_commit(&k, "UNREGISTER_BROKER broker_id=2");
    ck_assert(!may_follow_from("10.0.0.2"));
    kraft_finish(&k);
}

TEST_LOOP(a_list_of_peers_or_an_authorizer_replaces_that_rule, 2)
{
    kraft_prepare(&k, CLUSTER);
    if (_i)
        site_set(k.broker, "repl.peers", "10.0.0.9");
    else
        site_set(k.broker, "authorizer.class.name",
                 "org.apache.kafka.metadata.authorizer.StandardAuthorizer");
    OK(kraft_start(&k));
    ck_assert(!may_follow_from("10.0.0.2"));
    kraft_finish(&k);
}

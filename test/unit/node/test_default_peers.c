/* Who is a peer of a broker or a controller when its host names none. */
#include <librepl/admin.h>
#include <stdio.h>

#include "base/engine.h"
#include "combined.h"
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
    return repl_node_accept_on(k.broker->node, "PLAINTEXT", NULL, client_host, 7, 0, NULL, out,
                               NULL);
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

#define CONTROLLER_PORT 9093

static int accept_at_controller(void *context, repl_conn **out)
{
    const site *s = context;
    return s->node ? repl_node_accept_on(s->node, "CONTROLLER", NULL, client_host, 7, 0, NULL, out,
                                         NULL)
                   : 1;
}

static site *start_controller(rig *r, const char *host)
{
    site *s = site_new(r, 1);
    s->options.host = host;
    (void)snprintf(s->address, sizeof s->address, "%s:%d", host, s->options.port);
    s->w->engine->host.look_up = look_up;
    OK(combined_start(s));
    net_listen(r->n, s->w, CONTROLLER_PORT, accept_at_controller, s);
    return s;
}

static site *start_broker(rig *r, const char *advertised, const char *from)
{
    site *s = site_new(r, 2);
    client_host = from;
    s->options.host = advertised;
    s->options.cluster_id = "ours";
    site_set(s, "process.roles", "broker");
    site_set(s, "controller.listener.names", "controller");
    site_set(s, "controller.quorum.voters", "1@here:9093");
    OK(site_start(s, REPL_NODE_BROKER, NULL));
    net_advance(r->n, 5000);
    return s;
}

static void close_both(rig *r)
{
    site_kill(&r->sites[1]);
    site_kill(&r->sites[0]);
    rig_free(r);
}

TEST_LOOP(a_new_broker_joins_from_the_machine_of_its_controller, 4)
{
    static const char *const hosts[][2] = {{"10.0.0.1", "127.0.0.1"},
                                           {"10.0.0.1", "::1"},
                                           {"10.0.0.1", "10.0.0.1"},
                                           {"third", "10.0.0.3"}};
    rig *r = rig_new();
    third_address = 3;
    k.broker = start_controller(r, hosts[_i][0]);
    k.r = r;
    ck_assert_uint_eq(combined_state(start_broker(r, "10.0.0.2", hosts[_i][1])), REPL_NODE_RUNNING);
    ck_assert_int_eq(combined_create(guest_new(k.broker), "t", NULL, NULL), 0);
    ck_assert(!may_follow_from(hosts[_i][1]) && may_follow_from("10.0.0.2"));
    close_both(r);
}

TEST(a_new_broker_elsewhere_and_its_controller_both_name_the_setting)
{
    rig *r = rig_new();
    site *controller = start_controller(r, "10.0.0.1");
    site *s = start_broker(r, "10.0.0.2", "10.0.0.2");
    uint32_t state = 0;
    site_expect_message(controller, "does not take 10.0.0.2 as a peer");
    site_expect_message(controller, "repl.peers");
    site_expect_message(s, "see repl.peers");
    net_advance(r->n, 60000);
    FAILS(repl_node_status(s->node, &state, ERR), REPL_ETIMEDOUT, "see repl.peers");
    close_both(r);
}

TEST(a_broker_runs_on_until_its_controller_has_looked_up_its_new_address)
{
    rig *r = rig_new();
    third_address = 3;
    site *controller = start_controller(r, "10.0.0.1");
    site *s = start_broker(r, "third", "127.0.0.1");
    third_address = 4;
    client_host = "10.0.0.4";
    net_cut(r->n, s->w);
    net_advance(r->n, 5000);
    site_expect_message(controller, "does not take 10.0.0.4 as a peer");
    ck_assert_int_eq(combined_create(guest_new(controller), "t", NULL, NULL), 0);
    ck_assert_uint_eq(combined_state(s), REPL_NODE_RUNNING);
    repl_meta_topic topic = {.size = sizeof topic};
    net_advance(r->n, 5000);
    ck_assert_int_eq(repl_meta_image_topic(repl_node_image(s->node), "t", &topic), 0);
    close_both(r);
}

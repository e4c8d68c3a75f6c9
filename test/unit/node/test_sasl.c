/* SASL between nodes, and against clients that break its rules. */
#include <stdio.h>

#include "kraft.h"
#include "managed.h"
#include "net/sasl/scram.h"
#include "protocol/api_versions.h"
#include "protocol/client_quotas.h"
#include "protocol/sasl.h"
#include "protocol/scram_credentials.h"
#include "support/toy_crypto.h"

#define LOGIN "org.apache.kafka.common.security.plain.PlainLoginModule required "
#define TOKEN(text) ((repl__bytes){(const uint8_t *)(text), sizeof(text) - 1})
#define ODD_NAME "a=b,c"

static const char *const mechanisms[] = {"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"};

static site *sasl_site(rig *r, int32_t id)
{
    site *s = site_new(r, id);
    toy_crypto_install(s->w);
    char listener[100];
    (void)snprintf(listener, sizeof listener, "SASL_PLAINTEXT://%s", s->address);
    site_set(s, "listeners", listener);
    s->options.flags = REPL_NODE_LISTENERS;
    site_set(s, "sasl.enabled.mechanisms", "PLAIN, SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER,");
    site_set(s, "listener.name.sasl_plaintext.plain.sasl.jaas.config",
             LOGIN "username=ann password=hunter2 user_ann=hunter2 user_bob=b \"user_" ODD_NAME
                   "\"=hunter2;");
    return s;
}

static int handshake(guest *g, int16_t version, const char *mechanism)
{
    repl__sasl_handshake_response response;
    guest_call(g, &repl__sasl_handshake_api, version,
               &(repl__sasl_handshake_request){repl__span_of(mechanism)}, &response);
    return response.error;
}

static repl__sasl_authenticate_response log_in(guest *g, const char *mechanism, repl__bytes token)
{
    repl__sasl_authenticate_response response;
    ck_assert_int_eq(handshake(g, 1, mechanism), 0);
    guest_send(g, &repl__sasl_authenticate_api, 2, &(repl__sasl_authenticate_request){token});
    if (guest_receive(g, &repl__sasl_authenticate_api, 2, &response)) {
        ck_assert_int_eq(response.error, 0);
        return response;
    }
    net_advance(g->rig->n, 100);
    ck_assert(guest_receive(g, &repl__sasl_authenticate_api, 2, &response));
    return response;
}

static guest *guest_as_ann(site *s)
{
    guest *g = guest_new(s);
    ck_assert_int_eq(log_in(g, "PLAIN", TOKEN("\0ann\0hunter2")).error, 0);
    return g;
}

static site *sasl_leader(rig *r)
{
    site *s = sasl_site(r, 1);
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    OK(MANAGE(s, REPL_ADMIN_CREATE, .topic = "t"));
    guest *g = guest_as_ann(s);
    for (int8_t hash = REPL_HASH_SHA256; hash <= REPL_HASH_SHA512; hash++) {
        uint8_t salted[REPL__SCRAM_MOST_KEY_BYTES];
        s->w->engine->crypto.pbkdf2(NULL, (uint32_t)hash, "hunter2", 7, "salt", 4, 4096, salted);
        repl__credential_upsertion user = {repl__span_of(ODD_NAME),
                                           hash,
                                           4096,
                                           TOKEN("salt"),
                                           {salted, repl__scram_key_bytes((uint32_t)hash)}};
        repl__alter_credentials_response response;
        guest_call(g, &repl__alter_credentials_api, 0,
                   &(repl__alter_credentials_request){.upsertions = {&user, 1}}, &response);
        ck_assert_int_eq(response.users.items->error, 0);
    }
    ck_assert_int_eq(guest_produce(g, "t", 3), 0);
    return s;
}

static site *mirror_of(site *source, const char *mechanism, const char *password)
{
    char jaas[200];
    (void)snprintf(jaas, sizeof jaas, LOGIN "username='" ODD_NAME "' password=%s;", password);
    site *s = site_new(source->rig, 5);
    toy_crypto_install(s->w);
    site_set(s, "security.protocol", "SASL_PLAINTEXT");
    site_set(s, "sasl.mechanism", mechanism);
    site_set(s, "sasl.jaas.config", jaas);
    OK(site_start(s, REPL_NODE_MIRROR, source));
    OK(repl_node_add_topic(s->node, "t", 0, ERR));
    rig_converge(source->rig);
    return s;
}

TEST_LOOP(a_mirror_logs_in_with_each_mechanism_and_again_before_its_session_ends, 4)
{
    rig *r = rig_new();
    site *leader = sasl_leader(r);
    site_set(leader, "connections.max.reauth.ms", _i == 3 ? "0" : "5000");
    site *mirror = mirror_of(leader, mechanisms[_i], "hunter2");
    expect_same_log(leader, mirror, "t");
    net_advance(r->n, 30000);
    ck_assert_int_eq(guest_produce(guest_as_ann(leader), "t", 2), 0);
    rig_converge(r);
    expect_same_log(leader, mirror, "t");
    ck_assert_ptr_null(strstr(mirror->w->messages, "closed"));
    ck_assert_ptr_null(strstr(leader->w->messages, "refused"));
    rig_free(r);
}

TEST_LOOP(a_wrong_password_is_named_on_both_sides_and_shown_on_neither, 3)
{
    rig *r = rig_new();
    site *leader = sasl_leader(r);
    site *mirror = mirror_of(leader, mechanisms[_i], "hunter3");
    site_expect_message(mirror, "wrong user name or password");
    site_expect_message(leader, "refused a login as " ODD_NAME " from there: wrong password");
    ck_assert(!strstr(leader->w->messages, "hunter") && !strstr(mirror->w->messages, "hunter"));
    ck_assert(!memfs_exists(mirror->w->disk, DIR "/t-0"));
    rig_free(r);
}

TEST(a_follower_logs_in_as_a_peer)
{
    rig *r = rig_new();
    site *leader = sasl_leader(r);
    site *follower = sasl_site(r, 2);
    site_set(follower, "sasl.mechanism.inter.broker.protocol", "PLAIN");
    OK(site_start(follower, REPL_NODE_FOLLOW, leader));
    rig_converge(r);
    expect_same_log(leader, follower, "t");
    rig_free(r);
}

static void expect_hang_up_on_metadata(guest *g)
{
    guest_send(g, &repl__metadata_api, 1, &(repl__metadata_request){0});
    net_run(g->rig->n);
    ck_assert(!g->conn && !g->frames.length);
}

TEST(nothing_is_served_before_a_login_nor_after_a_refused_one)
{
    rig *r = rig_new();
    site *s = sasl_leader(r);
    expect_hang_up_on_metadata(guest_new(s));
    guest *g = guest_new(s);
    ck_assert_int_eq(handshake(g, 1, "GSSAPI"), KAFKA_UNSUPPORTED_SASL_MECHANISM);
    site_expect_message(s, "GSSAPI is not in sasl.enabled.mechanisms");
    expect_hang_up_on_metadata(g);
    ck_assert_int_eq(handshake(g = guest_new(s), 1, "PLAIN"), 0);
    expect_hang_up_on_metadata(g);
    ck_assert_int_eq(log_in(g = guest_new(s), "SCRAM-SHA-256", TOKEN("n,,n=a=3Db=2Cc,r=x")).error,
                     0);
    expect_hang_up_on_metadata(g);
    const repl__bytes wrong[] = {TOKEN("\0ann\0hunter"), TOKEN("\0ann\0"),
                                 TOKEN("bob\0ann\0hunter2"), TOKEN("\0hunter2\0ann"), TOKEN("")};
    for (size_t i = 0; i < REPL__COUNT(wrong); i++) {
        ck_assert_int_eq(log_in(g = guest_new(s), "PLAIN", wrong[i]).error,
                         KAFKA_SASL_AUTHENTICATION_FAILED);
        expect_hang_up_on_metadata(g);
    }
    ck_assert_int_eq(
        log_in(g = guest_new(s), "OAUTHBEARER", TOKEN("n,,\001auth=Bearer bad\001\001")).error,
        KAFKA_SASL_AUTHENTICATION_FAILED);
    expect_hang_up_on_metadata(g);
    ck_assert_ptr_null(strstr(s->w->messages, "hunter"));
    rig_free(r);
}

TEST(a_stranger_gets_little_memory_and_little_time)
{
    rig *r = rig_new();
    site *s = sasl_leader(r);
    guest *known = guest_as_ann(s);
    guest *silent = guest_new(s);
    guest *large = guest_new(s);
    guest *chatty = guest_new(s);
    guest_send_bytes(large, "\0\0\x80\1", 4);
    for (int i = 0; i < 4; i++)
        guest_send(chatty, &repl__api_versions_api, 0, &(repl__api_versions_request){0});
    net_advance(r->n, 9999);
    ck_assert(silent->conn && !large->conn && !chatty->conn);
    net_advance(r->n, 1);
    ck_assert_ptr_null(silent->conn);
    ck_assert_uint_gt(rig_batch(r, 5000).length, 32768);
    ck_assert_int_eq(guest_produce(known, "t", 5000), 0);
    rig_free(r);
}

TEST(a_session_ends_unless_the_same_user_logs_in_again)
{
    rig *r = rig_new();
    site *s = sasl_leader(r);
    site_set(s, "listener.name.sasl_plaintext.plain.connections.max.reauth.ms", "1000");
    guest *renewed = guest_as_ann(s);
    guest *lapsed = guest_as_ann(s);
    guest *changed = guest_as_ann(s);
    guest *bearer = guest_new(s);
    ck_assert_int_eq(log_in(bearer, "OAUTHBEARER", TOKEN("n,,\001auth=Bearer good:x\001\001"))
                         .session_lifetime_ms,
                     TOY_TOKEN_MS);
    net_advance(r->n, TOY_TOKEN_MS);
    ck_assert_int_eq(log_in(renewed, "PLAIN", TOKEN("\0ann\0hunter2")).session_lifetime_ms, 1000);
    ck_assert_int_eq(guest_produce(renewed, "t", 1), 0);
    ck_assert_int_eq(log_in(changed, "PLAIN", TOKEN("\0bob\0b")).error,
                     KAFKA_SASL_AUTHENTICATION_FAILED);
    expect_hang_up_on_metadata(changed);
    expect_hang_up_on_metadata(lapsed);
    expect_hang_up_on_metadata(bearer);
    rig_free(r);
}

TEST(a_request_that_a_quota_held_back_is_not_late_for_its_session)
{
    rig *r = rig_new();
    site *s = sasl_leader(r);
    site_set(s, "connections.max.reauth.ms", "1000");
    guest *g = guest_as_ann(s);
    repl__entity_part ann = {repl__span_of("user"), repl__span_of("ann")};
    repl__quota_change rate = {repl__span_of("producer_byte_rate"),
                               (double)(int)(rig_batch(r, 200).length / 15), false};
    repl__quota_alteration entry = {{&ann, 1}, {&rate, 1}};
    repl__alter_quotas_response response;
    guest_call(g, &repl__alter_quotas_api, 1, &(repl__alter_quotas_request){.entries = {&entry, 1}},
               &response);
    ck_assert_int_eq(guest_produce(g, "t", 200), 0);
    guest_send_produce(g, "t", 1, rig_batch(r, 1));
    net_advance(r->n, 2000);
    ck_assert_ptr_null(guest_produced(g));
    net_advance(r->n, 58000);
    ck_assert_int_eq(guest_produced(g)->error, 0);
    expect_hang_up_on_metadata(g);
    rig_free(r);
}

TEST(after_the_first_handshake_version_tokens_come_bare)
{
    rig *r = rig_new();
    guest *g = guest_new(sasl_leader(r));
    ck_assert_int_eq(handshake(g, 0, "PLAIN"), 0);
    guest_send_bytes(g, "\0\0\0\6\0bob\0b", 10);
    net_run(r->n);
    ck_assert_uint_eq(g->frames.length, REPL__FRAME_PREFIX_BYTES);
    repl__buffer_clear(&g->frames);
    ck_assert_int_eq(guest_produce(g, "t", 1), 0);
    rig_free(r);
}

TEST(describe_configs_shows_no_password)
{
    rig *r = rig_new();
    site *s = sasl_leader(r);
    guest *g = guest_as_ann(s);
    site_set(s, "sasl.jaas.config", LOGIN "password=hunter2;");
    repl__describe_configs_entry entry =
        *guest_describe(g, REPL_META_RESOURCE_BROKER, "1", "sasl.jaas.config").entries.items;
    ck_assert(entry.is_sensitive && !entry.value.data && !entry.synonyms.items->value.data);
    rig_free(r);
}

TEST(a_setting_that_the_cluster_stores_for_the_broker_is_not_ignored_nor_shown)
{
    kraft k;
    kraft_prepare(&k,
                  "FEATURE_LEVEL name=metadata.version feature_level=33; CONFIG resource_type=4 "
                  "resource_name='1 name=ssl.key.password value=hunter2");
    FAILS(kraft_start(&k), REPL_EUNSUPPORTED, "the cluster stores ssl.key.password");
    site_stop(k.broker);
    site_set(k.broker, "ssl.key.password", "hunter2");
    OK(kraft_start(&k));
    kraft_commit(&k, "CONFIG resource_type=4 resource_name=' name=sasl.jaas.config value=hunter2;"
                     "CONFIG resource_type=4 resource_name='1 name=sasl.jaas.config value=hunter2");
    site_expect_message(k.broker, "the cluster stores sasl.jaas.config");
    ck_assert_ptr_null(strstr(k.broker->w->messages, "hunter"));
    repl__describe_configs_entry entry =
        *guest_describe(guest_new(k.broker), REPL_META_RESOURCE_BROKER, "", "sasl.jaas.config")
             .entries.items;
    ck_assert(entry.is_sensitive && !entry.value.data);
    kraft_finish(&k);
}

static const struct {
    const char *broker, *name, *value;
    bool stops;
} stored_cases[] = {
    {"1", "listeners", "SSL://:9093", true},
    {"1", "listener.security.protocol.map", "PLAINTEXT:SSL", true},
    {"", "max.connections.per.ip.overrides", "10.0.0.1:10,::1:0", true},
    {"1", "max.connections.per.ip", "0", true},
    {"", "max.connections.per.ip.overrides", "10.0.0.0:10", false},
    {"2", "listeners", "SSL://:9093", false},
    {"1", "sasl.enabled.mechanisms", "GSSAPI", true},
    {"1", "sasl.kerberos.min.time.before.relogin", "58000", false},
};

TEST_LOOP(a_stored_setting_that_keeps_clients_out_stops_the_start, REPL__COUNT(stored_cases))
{
    char script[256];
    (void)snprintf(script, sizeof script,
                   "FEATURE_LEVEL name=metadata.version feature_level=33; CONFIG resource_type=4 "
                   "resource_name='%s name=%s value='%s",
                   stored_cases[_i].broker, stored_cases[_i].name, stored_cases[_i].value);
    kraft k;
    kraft_prepare(&k, script);
    if (stored_cases[_i].stops)
        FAILS(kraft_start(&k), REPL_EUNSUPPORTED, stored_cases[_i].name);
    else
        OK(kraft_start(&k));
    kraft_finish(&k);
}

TEST(plain_takes_no_users_from_a_setting_that_kafka_ignores)
{
    rig *r = rig_new();
    site *s = sasl_site(r, 1);
    site_set(s, "listener.name.sasl_plaintext.plain.sasl.jaas.config", NULL);
    site_set(s, "listener.name.sasl_plaintext.sasl.jaas.config", LOGIN "user_old=a;");
    site_set(s, "sasl.jaas.config", LOGIN "user_old=a;");
    FAILS(site_start(s, REPL_NODE_STANDALONE, NULL), REPL_EINVAL, "PLAIN needs user_NAME");
    rig_free(r);
}

static const char *const unusable[][3] = {
    {"sasl.enabled.mechanisms", "PLAIN,GSSAPI", "GSSAPI is not supported"},
    {"sasl.enabled.mechanisms", "", "SASL needs a mechanism"},
    {"listener.name.sasl_plaintext.plain.sasl.jaas.config", LOGIN ";", "PLAIN needs user_NAME"},
    {"sasl.jaas.config", LOGIN "pasword=x;", "the options are"},
    {"sasl.mechanism.inter.broker.protocol", "SCRAM-SHA-256", "needs a username and a password"},
    {"security.protocol", "SASL_SSL", "sasl.mechanism: SASL needs a mechanism"},
    {NULL, NULL, "repl_crypto"},
};

TEST_LOOP(settings_that_cannot_work_stop_the_start, REPL__COUNT(unusable))
{
    rig *r = rig_new();
    site *s = sasl_site(r, 1);
    if (unusable[_i][0])
        site_set(s, unusable[_i][0], unusable[_i][1]);
    else
        s->w->engine->crypto = (repl_crypto){0};
    ck_assert_int_ne(site_start(s, REPL_NODE_STANDALONE, NULL), 0);
    ck_assert_msg(strstr(test_error.message, unusable[_i][2]), "%s", test_error.message);
    rig_free(r);
}

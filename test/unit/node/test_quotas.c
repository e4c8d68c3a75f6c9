/* Quotas on produced and fetched bytes. Every guest is user ANONYMOUS with client id "guest". */
#include "managed.h"
#include "protocol/client_quotas.h"
#include "protocol/fetch.h"
#include "server/quotas.h"

#define DEFAULT "" /* As a name. */

static int set_quota(guest *g, const char *user, const char *client_id, const char *key,
                     double value)
{
    const char *types[] = {"user", "client-id"};
    const char *names[] = {user, client_id};
    repl__entity_part parts[2];
    repl__quota_change change = {repl__span_of(key), value, value == 0};
    repl__quota_alteration entry = {{parts, 0}, {&change, 1}};
    for (size_t i = 0; i < 2; i++)
        if (names[i])
            parts[entry.entity.count++] = (repl__entity_part){
                repl__span_of(types[i]), names[i][0] ? repl__span_of(names[i]) : (repl__span){0}};
    repl__alter_quotas_response response;
    guest_call(g, &repl__alter_quotas_api, 1, &(repl__alter_quotas_request){.entries = {&entry, 1}},
               &response);
    return response.entries.items->error;
}

static repl__quota quota_of(const site *s, const char *user, const char *client_id)
{
    return repl__quota_find(&(repl__quotas){.engine = s->w->engine}, repl_node_image(s->node),
                            REPL__PRODUCE_QUOTA, repl__span_of(user), repl__span_of(client_id));
}

TEST(the_most_specific_quota_applies_and_is_shared_by_what_it_leaves_out)
{
    static const char *const rising[][2] = {{NULL, DEFAULT},    {NULL, "c"},    {DEFAULT, NULL},
                                            {DEFAULT, DEFAULT}, {DEFAULT, "c"}, {"u", NULL},
                                            {"u", DEFAULT},     {"u", "c"}};
    rig *r = rig_new();
    site *s = managed_site(r);
    guest *g = guest_new(s);
    for (size_t i = 0; i < REPL__COUNT(rising); i++) {
        ck_assert_int_eq(
            set_quota(g, rising[i][0], rising[i][1], REPL__PRODUCE_QUOTA, (double)i + 1), 0);
        repl__quota own = quota_of(s, "u", "c");
        ck_assert_uint_eq((size_t)own.bytes_per_second, i + 1);
        ck_assert_int_eq(quota_of(s, "v", "c").sharers == own.sharers, !rising[i][0]);
        ck_assert_int_eq(quota_of(s, "u", "d").sharers == own.sharers, !rising[i][1]);
    }
    ck_assert_int_eq(set_quota(g, "u", "c", REPL__PRODUCE_QUOTA, 0), 0);
    ck_assert_int_eq((int)quota_of(s, "u", "c").bytes_per_second, 7);
    ck_assert_int_eq(set_quota(g, "u", NULL, REPL__PRODUCE_QUOTA, 0.5), KAFKA_INVALID_REQUEST);
    ck_assert_int_eq(set_quota(g, "u", NULL, "connection_creation_rate", 1), KAFKA_INVALID_REQUEST);
    rig_free(r);
}

TEST(a_producer_that_ignores_its_throttle_is_held_to_its_quota)
{
    rig *r = rig_new();
    site *s = managed_site(r);
    guest *g = guest_new(s);
    size_t batch_bytes = rig_batch(r, 200).length;
    ck_assert_int_eq(set_quota(g, NULL, "guest", REPL__PRODUCE_QUOTA, 2.0 * (double)batch_bytes),
                     0);
    for (int i = 0; i < 200; i++)
        guest_send_produce(g, "t", 1, rig_batch(r, 200));
    repl__produce_response response = {0};
    int stored = 0;
    while (guest_receive(g, &repl__produce_api, PRODUCE_VERSION, &response))
        stored++;
    /* The first ten seconds' worth go at once. */
    ck_assert(stored >= 19 && stored <= 21 && response.throttle_ms > 0);
    net_advance(r->n, 44000);
    while (guest_receive(g, &repl__produce_api, PRODUCE_VERSION, &response))
        stored++;
    ck_assert_int_ge(stored, 80);
    ck_assert_int_le(stored, 112);
    rig_free(r);
}

static repl__fetch_response fetch_all(guest *g)
{
    repl__fetch_request_partition part = {
        .current_leader_epoch = -1, .last_fetched_epoch = -1, .max_bytes = INT32_MAX};
    repl__fetch_request_topic topic = {.name = repl__span_of("t"), .partitions = {&part, 1}};
    repl__fetch_response response;
    guest_call(
        g, &repl__fetch_api, 11,
        &(repl__fetch_request){
            .replica_id = -1, .max_bytes = INT32_MAX, .session_epoch = -1, .topics = {&topic, 1}},
        &response);
    return response;
}

TEST(a_consumer_over_its_quota_gets_nothing_on_any_connection_but_a_follower_does)
{
    rig *r = rig_new();
    site *s = managed_site(r);
    guest *g = guest_new(s);
    size_t batch_bytes = rig_batch(r, 200).length;
    for (int i = 0; i < 30; i++)
        ck_assert_int_eq(guest_produce(g, "t", 200), 0);
    ck_assert_int_eq(set_quota(g, DEFAULT, NULL, REPL__FETCH_QUOTA, (double)batch_bytes), 0);
    for (int i = 0; i < 2; i++)
        ck_assert_uint_eq(fetch_all(g).topics.items->partitions.items->records.length,
                          10 * batch_bytes);
    repl__fetch_response refused = fetch_all(guest_new(s));
    ck_assert(refused.throttle_ms == 10000 && !refused.topics.count);
    ck_assert_int_eq(guest_fetch(guest_new(s), "t", 0, 2).error, KAFKA_NOT_LEADER_OR_FOLLOWER);
    net_advance(r->n, 11000);
    ck_assert_uint_eq(fetch_all(g).topics.count, 1);
    rig_free(r);
}

/* Clients that manage a lone node. Kafka itself judges the plain answers, in test/interop. */
#include <stdio.h>

#include "controller/decider.h"
#include "log/log.h"
#include "managed.h"
#include "protocol/create_topics.h"
#include "protocol/delete_records.h"
#include "protocol/list_config_resources.h"

#define TOPIC REPL_META_RESOURCE_TOPIC
#define BROKER REPL_META_RESOURCE_BROKER
#define NAME_BYTES 8

TEST(a_topic_is_created_on_first_use_and_has_its_leader_at_once)
{
    rig *r = rig_new();
    site *s = managed_site(r);
    guest *g = guest_new(s);
    site_set(s, "num.partitions", "3");
    ck_assert_int_eq(guest_metadata(g, "u").topics.items->error, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    repl__metadata_topic made = guest_use(g, "u");
    ck_assert(!made.error && made.partitions.count == 3 && made.partitions.items[2].leader_id == 1);
    ck_assert_int_eq(guest_produce(g, "u", 1), 0);
    int64_t before = managed_offset(s);
    ck_assert_int_eq(guest_use(g, "a b").error, KAFKA_INVALID_TOPIC_EXCEPTION);
    ck_assert_int_eq(guest_use(g, "__consumer_offsets").error, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    ck_assert_int_eq(guest_use(g, "__cluster_metadata").error, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    site_set(s, "auto.create.topics.enable", "false");
    ck_assert_int_eq(guest_use(g, "v").error, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    ck_assert_int_eq(managed_offset(s), before);
    rig_free(r);
}

TEST(metadata_waits_only_briefly_for_a_creation)
{
    rig *r = rig_new();
    site *s = managed_site(r);
    guest *g = guest_new(s);
    repl__metadata_request_topic twice[] = {{.name = repl__span_of("u")},
                                            {.name = repl__span_of("u")}};
    repl__metadata_response response;
    s->w->paused = true;
    guest_send(g, &repl__metadata_api, 1, &(repl__metadata_request){.topics = {twice, 2}});
    ck_assert(!guest_receive(g, &repl__metadata_api, 1, &response));
    net_advance(r->n, 500);
    ck_assert(guest_receive(g, &repl__metadata_api, 1, &response));
    ck_assert_int_eq(response.topics.items->error, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    s->w->paused = false;
    net_run(r->n);
    ck_assert_int_eq(guest_metadata(g, "u").topics.items->error, 0);
    rig_free(r);
}

/* Leaves topic "u" committed, and the disk stuck before its log is made. */
static void create_without_log(site *s, guest *creator)
{
    s->w->paused = true;
    ck_assert_int_eq(combined_create(creator, "u", NULL, NULL), NO_ANSWER);
    for (int64_t before = managed_offset(s); managed_offset(s) == before;) {
        repl_job *job = s->w->job_count ? s->w->jobs[--s->w->job_count].job
                                        : repl_engine_take_job(s->w->engine);
        repl_job_run(job);
        OK(repl_engine_finish_job(s->w->engine, job, ERR));
    }
}

TEST_LOOP(a_produce_that_comes_before_the_log_waits_for_it, 2)
{
    rig *r = rig_new();
    site *s = managed_site(r);
    guest *creator = guest_new(s);
    guest *g = guest_new(s);
    create_without_log(s, creator);
    repl__metadata_partition listed = *guest_metadata(g, "u").topics.items->partitions.items;
    ck_assert(!listed.error && listed.leader_id == 1);
    guest_send_produce(g, "u", ACKS_ALL, rig_batch(r, 2));
    guest_send_produce(g, "u", ACKS_ALL, rig_batch(r, 1));
    ck_assert_ptr_null(guest_produced(g));
    ck_assert_int_eq(combined_created(creator), NO_ANSWER);
    if (_i)
        site_stop(s);
    s->w->paused = false;
    for (int64_t offset = 0; !_i && offset <= 2; offset += 2) {
        const repl__produce_response_partition *answer = guest_produced(g);
        ck_assert(answer && !answer->error && answer->base_offset == offset);
    }
    ck_assert_int_eq(combined_created(creator), _i ? NO_ANSWER : 0);
    rig_free(r);
}

/* The log is made, the wait ends first, or the node stops. */
TEST_LOOP(a_fetch_that_comes_before_the_log_waits_for_it, 3)
{
    rig *r = rig_new();
    site *s = managed_site(r);
    guest *g = guest_new(s);
    create_without_log(s, guest_new(s));
    repl__fetch_request_partition partition;
    repl__codec_init(&repl__fetch_request_partition_layout, &partition);
    partition.max_bytes = 1000;
    repl__fetch_request_topic topic = {.name = repl__span_of("u"), .partitions = {&partition, 1}};
    repl__fetch_request request;
    repl__codec_init(repl__fetch_api.request, &request);
    request.max_wait_ms = 1000;
    request.min_bytes = 1;
    request.max_bytes = 1000;
    request.topics.items = &topic;
    request.topics.count = 1;
    repl__fetch_response response;
    guest_send(g, &repl__fetch_api, 12, &request);
    ck_assert(!guest_receive(g, &repl__fetch_api, 12, &response));
    if (_i == 2) {
        site_stop(s);
    } else if (_i == 1) {
        net_advance(r->n, 1000);
    } else {
        s->w->paused = false;
        ck_assert_int_eq(guest_produce(guest_new(s), "u", 2), 0);
    }
    ck_assert_int_eq(guest_receive(g, &repl__fetch_api, 12, &response), _i < 2);
    if (_i < 2) {
        const repl__fetch_response_partition *answer = response.topics.items->partitions.items;
        ck_assert_int_eq(answer->error, _i ? KAFKA_NOT_LEADER_OR_FOLLOWER : 0);
        ck_assert_int_eq(answer->high_watermark, _i ? -1 : 2);
    }
    s->w->paused = false;
    rig_free(r);
}

TEST(a_topic_that_is_made_again_starts_empty)
{
    rig *r = rig_new();
    guest *g = guest_new(managed_site(r));
    ck_assert_int_eq(guest_produce(g, "t", 3), 0);
    ck_assert_int_eq(guest_alter(g, TOPIC, "t", "max.message.bytes", "1"), 0);
    ck_assert_int_eq(combined_delete(g, "t"), 0);
    ck_assert_int_eq(combined_create(g, "t", NULL, NULL), 0);
    ck_assert_int_eq(guest_produce(g, "t", 1), 0);
    ck_assert_int_eq(guest_fetch(g, "t", 0, -1).high_watermark, 1);
    rig_free(r);
}

TEST(altered_settings_take_effect_and_survive_a_power_cut)
{
    rig *r = rig_new();
    site *s = managed_site(r);
    guest *g = guest_new(s);
    ck_assert_int_eq(guest_alter(g, BROKER, "", "message.max.bytes", "10"), 0);
    ck_assert_int_eq(guest_produce(g, "t", 1), KAFKA_MESSAGE_TOO_LARGE);
    ck_assert_int_eq(guest_alter(g, BROKER, "1", "message.max.bytes", "100"), 0);
    ck_assert_int_eq(guest_produce(g, "t", 1), 0);
    ck_assert_int_eq(guest_alter(g, TOPIC, "t", "max.message.bytes", "20"), 0);
    ck_assert_int_eq(guest_alter(g, BROKER, "1", "producer.id.expiration.ms", "1234"), 0);
    site_cut_power(s);
    site_set(s, "message.max.bytes", "5000");
    OK(combined_start(s));
    g = guest_new(s);
    ck_assert_int_eq(guest_produce(g, "t", 1), KAFKA_MESSAGE_TOO_LARGE);
    repl_log *log = NULL;
    OK(repl_store_get(repl_node_store(s->node), "t", 0, &log, ERR));
    ck_assert_int_eq(repl__log_setting(log, REPL__PRODUCER_EXPIRATION_MS), 1234);
    repl__describe_configs_entry entry =
        *guest_describe(g, TOPIC, "t", "max.message.bytes").entries.items;
    static const char *const values[] = {"20", "100", "10", "5000", "1048588"};
    ck_assert_uint_eq(entry.synonyms.count, 5);
    for (int i = 0; i < 5; i++)
        ck_assert(entry.synonyms.items[i].source == i + 1 &&
                  repl__span_is(entry.synonyms.items[i].value, values[i]));
    rig_free(r);
}

#define RELOGIN "sasl.kerberos.min.time.before.relogin"

/* librdkafka's suite takes it as its example of a broker's setting. */
TEST(a_number_that_only_kerberos_reads_is_stored_for_java_brokers)
{
    rig *r = rig_new();
    guest *g = guest_new(managed_site(r));
    ck_assert_int_eq(guest_alter(g, BROKER, "1", RELOGIN, "58000"), 0);
    ck_assert(repl__span_is(guest_describe(g, BROKER, "1", RELOGIN).entries.items->value, "58000"));
    rig_free(r);
}

TEST(a_broker_refuses_what_it_would_not_act_on_and_hides_what_may_be_secret)
{
    rig *r = rig_new();
    site *s = managed_site(r);
    guest *g = guest_new(s);
    int64_t before = managed_offset(s);
    static const char *const refused[][2] = {{"retention.ms", "1"},
                                             {"log.retention.hours", "1"},
                                             {"log.retention.ms", "soon"},
                                             {"max.connections", "5"},
                                             {"repl.peers", "::1"},
                                             {"sasl.enabled.mechanisms", "PLAIN"},
                                             {RELOGIN, "soon"},
                                             {"log.cleaner.backoff.ms", "-1"},
                                             {"follower.fetch.last.tiered.offset.enable", "maybe"}};
    for (size_t i = 0; i < 2 * REPL__COUNT(refused); i++)
        ck_assert_int_eq(
            guest_alter(g, BROKER, i % 2 ? "1" : "", refused[i / 2][0], refused[i / 2][1]),
            KAFKA_INVALID_REQUEST);
    ck_assert_int_eq(managed_offset(s), before);
    site_set(s, "repl.tier.url", "s3://key:secret@bucket");
    site_set(s, "ssl.key.password", "secret");
    ck_assert_int_eq(guest_alter(g, BROKER, "1", "plugin.password", "secret"), 0);
    ck_assert_int_eq(guest_alter(g, BROKER, "", "plugin.password", "secret"), 0);
    for (int i = 0; i < 2; i++) {
        ck_assert_uint_gt(guest_describe(g, BROKER, i ? "1" : "", NULL).entries.count, i ? 100 : 0);
        for (size_t at = 0; at + 6 <= g->frame.length; at++)
            ck_assert(memcmp(g->frame.data + at, "secret", 6) != 0);
    }
    ck_assert_uint_eq(guest_describe(g, BROKER, "1", "plugin.password").entries.count, 1);
    rig_free(r);
}

/* As a host does that was written before clients could manage topics. */
static int allow_data_only(void *user, repl_conn *conn, uint32_t operation, const char *topic)
{
    (void)conn;
    ck_assert(operation <= REPL_ACCESS_ADMINISTER &&
              (operation != REPL_ACCESS_ADMINISTER || !topic));
    return operation != REPL_ACCESS_ADMINISTER || *(const bool *)user;
}

TEST(only_an_administrator_changes_anything)
{
    rig *r = rig_new();
    site *s = site_new(r, 1);
    bool is_administrator = false;
    s->options.authorize = allow_data_only;
    s->options.user = &is_administrator;
    OK(combined_start(s));
    OK(MANAGE(s, REPL_ADMIN_CREATE, .topic = "t"));
    guest *g = guest_new(s);
    int64_t before = managed_offset(s);
    ck_assert_int_eq(guest_use(g, "u").error, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    ck_assert_int_eq(guest_use(g, "t").authorized_operations, 0x558);
    ck_assert_uint_eq(site_stats(s).denials, 0);
    ck_assert_int_eq(combined_create(g, "u", NULL, NULL), KAFKA_TOPIC_AUTHORIZATION_FAILED);
    ck_assert_int_eq(combined_delete(g, "t"), KAFKA_TOPIC_AUTHORIZATION_FAILED);
    ck_assert_int_eq(guest_alter(g, TOPIC, "t", "retention.ms", "1"),
                     KAFKA_TOPIC_AUTHORIZATION_FAILED);
    ck_assert_int_eq(guest_alter(g, BROKER, "", "log.retention.ms", "1"),
                     KAFKA_CLUSTER_AUTHORIZATION_FAILED);
    ck_assert_int_eq(guest_describe(g, BROKER, "1", NULL).error,
                     KAFKA_CLUSTER_AUTHORIZATION_FAILED);
    ck_assert_int_eq(guest_describe(g, TOPIC, "t", NULL).error, 0);
    repl__list_resources_response listed;
    guest_call(g, &repl__list_config_resources_api, 1, &(repl__list_resources_request){0}, &listed);
    ck_assert_int_eq(listed.error, KAFKA_CLUSTER_AUTHORIZATION_FAILED);
    ck_assert_int_eq(managed_offset(s), before);
    is_administrator = true;
    ck_assert_int_eq(guest_use(g, "u").authorized_operations, 0xdf8);
    ck_assert_int_eq(combined_delete(g, "u"), 0);
    rig_free(r);
}

TEST(a_mirror_creates_nothing_on_first_use)
{
    rig *r = rig_new();
    site *source = site_leading(r, 1);
    site *mirror = site_new(r, 2);
    OK(site_start(mirror, REPL_NODE_MIRROR, source));
    ck_assert_int_eq(guest_use(guest_new(mirror), "u").error, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    rig_converge(r);
    ck_assert_uint_eq(site_stats(mirror).partitions + site_stats(source).partitions, 1);
    rig_free(r);
}

/* test/system sends a million. This is one more than any request may have. */
TEST(too_many_topics_are_refused_whole)
{
    enum {
        COUNT = REPL__MOST_BATCH_RECORDS + 1
    };
    static char names[COUNT][NAME_BYTES];
    static repl__creatable_topic topics[COUNT];
    static repl__metadata_request_topic asked[COUNT];
    for (int i = 0; i < COUNT; i++) {
        (void)snprintf(names[i], NAME_BYTES, "n%d", i);
        asked[i].name = repl__span_of(names[i]);
        topics[i] =
            (repl__creatable_topic){asked[i].name, .partition_count = 1, .replication_factor = 1};
    }
    rig *r = rig_new();
    site *s = managed_site(r);
    guest *g = guest_new(s);
    int64_t before = managed_offset(s);
    repl__create_topics_response created;
    guest_call(g, &repl__create_topics_api, 7,
               &(repl__create_topics_request){.topics = {topics, COUNT}}, &created);
    ck_assert_int_eq(created.topics.items[COUNT - 1].error, KAFKA_POLICY_VIOLATION);
    repl__metadata_response listed;
    guest_call(g, &repl__metadata_api, 1, &(repl__metadata_request){.topics = {asked, COUNT}},
               &listed);
    ck_assert_int_eq(listed.topics.items[COUNT - 1].error, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    ck_assert_int_eq(managed_offset(s), before);
    rig_free(r);
}

TEST(a_long_description_takes_several_turns)
{
    enum {
        COUNT = 300
    };
    repl__describe_configs_resource asked[COUNT];
    for (int i = 0; i < COUNT; i++)
        asked[i] = (repl__describe_configs_resource){.kind = TOPIC, .name = repl__span_of("t")};
    rig *r = rig_new();
    guest *g = guest_new(managed_site(r));
    repl__describe_configs_response response;
    guest_call(g, &repl__describe_configs_api, 4,
               &(repl__describe_configs_request){.resources = {asked, COUNT}}, &response);
    for (int i = 0; i < COUNT; i++)
        ck_assert(!response.results.items[i].error &&
                  response.results.items[i].entries.count == 37);
    rig_free(r);
}

TEST(a_timeout_of_zero_leaves_time_for_the_nodes_own_sync)
{
    rig *r = rig_new();
    site *s = managed_site(r);
    guest *g = guest_new(s);
    repl__produce_request_partition batch = {.records = rig_batch(r, 3)};
    repl__produce_request_topic topic = {.name = repl__span_of("t"), .partitions = {&batch, 1}};
    s->w->paused = true;
    guest_send(g, &repl__produce_api, PRODUCE_VERSION,
               &(repl__produce_request){.acks = ACKS_ALL, .topics = {&topic, 1}});
    net_advance(r->n, 1000);
    ck_assert_ptr_null(guest_produced(g));
    s->w->paused = false;
    const repl__produce_response_partition *answer = guest_produced(g);
    ck_assert(answer && !answer->error);
    s->w->paused = true;
    repl__delete_records_request_partition cut = {.offset = 2};
    repl__delete_records_request_topic entry = {topic.name, {&cut, 1}};
    repl__delete_records_response response;
    guest_send(g, &repl__delete_records_api, 2,
               &(repl__delete_records_request){.topics = {&entry, 1}});
    net_advance(r->n, 1000);
    s->w->paused = false;
    ck_assert(guest_receive(g, &repl__delete_records_api, 2, &response));
    ck_assert_int_eq(response.topics.items->partitions.items->error, 0);
    ck_assert_int_eq(response.topics.items->partitions.items->low_watermark, 2);
    rig_free(r);
}

/* The second batch is large enough to be recompressed in a job. */
TEST_LOOP(produce_lists_every_record_that_is_at_fault, 2)
{
    static const uint8_t value[16384];
    rig *r = rig_new();
    site *s = managed_site(r);
    OK(MANAGE(s, REPL_ADMIN_SET_TOPIC, .topic = "t",
              .settings = SETTINGS("cleanup.policy=compact", "compression.type=gzip")));
    for (int i = 0; i < 5; i++) {
        repl_record record = {.size = sizeof record,
                              .timestamp = i == 3 ? INT64_MAX / 2 : 0,
                              .key = i == 1 ? NULL : value,
                              .key_length = i != 1,
                              .value = value,
                              .value_length = _i ? sizeof value : 1};
        OK(repl_builder_add(r->builder, &record, ERR));
    }
    guest *g = guest_new(s);
    guest_send_produce(g, "t", ACKS_ALL, rig_batch(r, 0));
    const repl__produce_response_partition *answer = guest_produced(g);
    ck_assert_int_eq(answer->error, KAFKA_INVALID_TIMESTAMP);
    ck_assert_uint_eq(answer->record_errors.count, 2);
    ck_assert(answer->record_errors.items[0].record_index == 1 &&
              answer->record_errors.items[1].record_index == 3);
    rig_free(r);
}

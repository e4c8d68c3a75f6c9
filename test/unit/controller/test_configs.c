/* Settings. test/interop compares the table and its verdicts with Kafka's. */
#include "controller/config_defs.h"
#include "meta/image.h"
#include "support/rig.h"

#define TOPIC REPL_META_RESOURCE_TOPIC
#define BROKER REPL_META_RESOURCE_BROKER
#define MIN_ISR "min.insync.replicas"

static rig *cluster_with_topic(const char *settings)
{
    rig *r = rig_cluster(RIG_NEWEST, true, 3);
    r->decider.policy.has_remote_storage = true;
    EQ(rig_create(r, "t", "1,2,3", settings), 0);
    return r;
}

static const char *value_of(const rig *r, const char *name)
{
    const char *value = repl_meta_image_config(r->tip.image, TOPIC, "t", name);
    return value ? value : "unset";
}

TEST(a_topic_setting_is_checked_for_name_type_range_and_consistency)
{
    static const char *const refused[] = {
        "no.such=1",
        "log.retention.ms=1",
        "repl.max.decompressed.batch.bytes=100000",
        "segment.bytes=1048575",
        "segment.bytes=2147483648",
        "retention.ms=1h",
        "retention.ms=",
        "retention.ms=9223372036854775808",
        "preallocate=yes",
        "compression.type=GZIP",
        "compression.gzip.level=0",
        "cleanup.policy=compact,",
        "min.cleanable.dirty.ratio=1.0000001",
        "leader.replication.throttled.replicas=*,1:2",
        "min.compaction.lag.ms=2 max.compaction.lag.ms=1",
        "remote.storage.enable=true cleanup.policy=compact",
        "remote.storage.enable=true retention.ms=5 local.retention.ms=6",
        "remote.storage.enable=true retention.bytes=5 local.retention.bytes=-1",
        "remote.storage.enable=true local.retention.ms=6 remote.copy.lag.ms=7",
        "remote.storage.enable=true remote.log.copy.disable=true local.retention.ms=6"};
    rig *r = cluster_with_topic("remote.storage.enable=true retention.ms=6 local.retention.ms=5");
    for (size_t i = 0; i < REPL__COUNT(refused); i++) {
        ck_assert_msg(rig_create(r, "u", "1", refused[i]) == KAFKA_INVALID_CONFIG, "%s",
                      refused[i]);
        WROTE(r, "");
    }
    repl__creatable_topic topic = rig_topic(r, "u", "1", "retention.ms=1");
    topic.configs.items[0].value = (repl__span){0};
    EQ(rig_create_topic(r, topic).error, KAFKA_INVALID_CONFIG);
    r->decider.policy.has_remote_storage = false;
    EQ(rig_create(r, "u", "1", "remote.storage.enable=true"), KAFKA_INVALID_CONFIG);
    EQ(rig_create(r, "u", "1", "preallocate=True file.delete.delay.ms=+0 cleanup.policy="), 0);
    rig_free(r);
}

TEST(a_resource_is_judged_as_it_would_be_afterwards)
{
    rig *r = cluster_with_topic("remote.storage.enable=true retention.ms=6 local.retention.ms=5");
    EQ(rig_set(r, "t", "retention.ms", "4"), KAFKA_INVALID_CONFIG);
    EQ(rig_set(r, "t", "remote.storage.enable", NULL), KAFKA_INVALID_CONFIG);
    repl__alterable_config configs[] = {{{"retention.ms", 12}, 0, {"4", 1}},
                                        {{"local.retention.ms", 18}, 0, {"3", 1}}};
    repl__alterable_resource resources[] = {{TOPIC, {"t", 1}, {configs, 2}},
                                            {TOPIC, {"u", 1}, {configs, 2}}};
    for (int is_real = 0; is_real < 2; is_real++) {
        repl__alter_configs_response reply;
        rig_run(r, &repl__incremental_alter_configs_operation,
                &(repl__alter_configs_request){{resources, 2}, !is_real}, &reply);
        EQ(reply.resources.items[0].error, 0);
        EQ(reply.resources.items[1].error, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
        WROTE(r, is_real ? "CONFIG*2" : "");
    }
    EQ(rig_set(r, "t", "remote.log.delete.on.disable", "true"), 0);
    EQ(rig_set(r, "t", "remote.storage.enable", "false"), 0);
    rig_free(r);
}

TEST(lists_are_edited_from_their_default_and_get_no_repeats)
{
    static const struct {
        int operation;
        const char *given, *result;
    } steps[] = {{REPL__CONFIG_APPEND, "compact", "delete,compact"},
                 {REPL__CONFIG_APPEND, "compact, delete", "delete,compact"},
                 {REPL__CONFIG_SUBTRACT, "delete,other", "compact"},
                 {REPL__CONFIG_SUBTRACT, "compact", ""},
                 {REPL__CONFIG_APPEND, "compact,compact,delete", "compact,delete"},
                 {REPL__CONFIG_DELETE, "ignored", "unset"}};
    rig *r = cluster_with_topic("");
    for (size_t i = 0; i < REPL__COUNT(steps); i++) {
        EQ(rig_alter(r, TOPIC, "t", steps[i].operation, "cleanup.policy", steps[i].given), 0);
        ck_assert_str_eq(value_of(r, "cleanup.policy"), steps[i].result);
    }
    EQ(rig_alter(r, TOPIC, "t", REPL__CONFIG_APPEND, "cleanup.policy", "x"), KAFKA_INVALID_CONFIG);
    EQ(rig_alter(r, TOPIC, "t", REPL__CONFIG_APPEND, "retention.ms", "1"), KAFKA_INVALID_CONFIG);
    EQ(rig_alter(r, TOPIC, "t", REPL__CONFIG_APPEND, "cleanup.policy", NULL),
       KAFKA_INVALID_REQUEST);
    EQ(rig_alter(r, TOPIC, "t", -1, "cleanup.policy", "delete"), KAFKA_INVALID_REQUEST);
    rig_free(r);
}

TEST(a_list_cannot_grow_past_what_a_record_holds)
{
    rig *r = cluster_with_topic("");
    for (int round = 0; round < 2; round++) {
        repl__buffer text = repl__buffer_on(r->log.mem);
        for (int i = 0; i < 3000; i++)
            repl__put_format(&text, "%d:%d,", i, round);
        EQ(rig_alter(r, TOPIC, "t", REPL__CONFIG_APPEND, "leader.replication.throttled.replicas",
                     (const char *)text.data),
           round ? KAFKA_INVALID_CONFIG : 0);
        repl__buffer_release(&text);
    }
    rig_free(r);
}

TEST(alter_configs_replaces_the_whole_set)
{
    rig *r = cluster_with_topic("retention.ms=1 segment.ms=2 flush.ms=3");
    repl__alterable_config configs[] = {{{"segment.ms", 10}, 0, {"2", 1}},
                                        {{"flush.ms", 8}, 0, {"4", 1}},
                                        {{"flush.ms", 8}, 0, {"5", 1}}};
    repl__alterable_resource resources[] = {{TOPIC, {"t", 1}, {configs, 3}},
                                            {TOPIC, {"t", 1}, {configs, 2}}};
    const repl__alter_configs_request requests[] = {{.resources = {resources, 1}},
                                                    {.resources = {resources, 2}},
                                                    {.resources = {resources + 1, 1}}};
    for (size_t i = 0; i < 3; i++) {
        repl__alter_configs_response reply;
        rig_run(r, &repl__alter_configs_operation, &requests[i], &reply);
        EQ(reply.resources.items[0].error, i < 2 ? KAFKA_INVALID_REQUEST : 0);
        WROTE(r, i < 2 ? "" : "CONFIG*2");
    }
    ck_assert_str_eq(value_of(r, "retention.ms"), "unset");
    ck_assert_str_eq(value_of(r, "flush.ms"), "4");
    rig_free(r);
}

TEST(an_unchanged_value_is_written_again_only_for_a_broker)
{
    rig *r = cluster_with_topic("retention.ms=1");
    EQ(rig_set(r, "t", "retention.ms", "1"), 0);
    WROTE(r, "");
    for (int i = 0; i < 2; i++) {
        EQ(rig_alter(r, BROKER, "2", REPL__CONFIG_SET, "ssl.keystore.location", "/keys"), 0);
        WROTE(r, "CONFIG");
    }
    rig_free(r);
}

TEST(each_kind_of_resource_has_its_own_names)
{
    static const struct {
        int kind;
        const char *resource, *name, *value;
        int error;
    } cases[] = {
        {TOPIC, "", "retention.ms", "1", 42},
        {TOPIC, "a b", "retention.ms", "1", 17},
        {BROKER, "x", "a", "1", 42},
        {BROKER, "-1", "a", "1", 42},
        {BROKER, "01", "a", "1", 42},
        {BROKER, "", "log.retention.ms", "soon", 40},
        {BROKER, "", "log.retention.ms", "5", 0},
        {REPL_META_RESOURCE_GROUP, "", "consumer.session.timeout.ms", "50000", 42},
        {REPL_META_RESOURCE_GROUP, "g", "consumer.session.timeout.ms", "50000", 0},
        {REPL_META_RESOURCE_GROUP, "g", "retention.ms", "1", 40},
        {REPL_META_RESOURCE_GROUP, "g", "share.auto.offset.reset", "by_duration:PT1.5S", 0},
        {REPL_META_RESOURCE_GROUP, "g", "share.auto.offset.reset", "by_duration:P1DT", 40},
        {REPL_META_RESOURCE_CLIENT_METRICS, "m", "interval.ms", "99", 40},
        {REPL_META_RESOURCE_CLIENT_METRICS, "m", "match", "client_id=a.*", 0},
        {REPL_META_RESOURCE_CLIENT_METRICS, "m", "match", "name=a", 40},
        {REPL_META_RESOURCE_BROKER_LOGGER, "1", "root", "INFO", 42},
        {3, "x", "a", "1", 35}};
    rig *r = cluster_with_topic("");
    for (size_t i = 0; i < REPL__COUNT(cases); i++) {
        int error = rig_alter(r, cases[i].kind, cases[i].resource, REPL__CONFIG_SET, cases[i].name,
                              cases[i].value);
        ck_assert_msg(error == cases[i].error, "case %zu got %d", i, error);
        WROTE(r, error ? "" : "CONFIG");
    }
    rig_free(r);
}

static void expect_chain(rig *r, const char *expected)
{
    repl__config_scope scope = {r->w->engine, NULL, &r->tip.image->state.entries, RIG_NODE_ID};
    repl__config_chain chain;
    repl__topic_config_chain(&scope, repl__span_of("t"),
                             repl__config_def_named(TOPIC, repl__span_of("retention.ms")), &chain);
    repl__buffer text = repl__buffer_on(r->log.mem);
    for (size_t i = 0; i < chain.count; i++)
        repl__put_format(&text, "%d:%.*s ", chain.values[i].source,
                         (int)chain.values[i].value.length, chain.values[i].value.data);
    ck_assert_str_eq((const char *)text.data, expected);
    repl__buffer_release(&text);
}

TEST(a_value_comes_from_the_topic_this_node_the_cluster_the_start_or_the_default)
{
    rig *r = cluster_with_topic("");
    EQ(rig_alter(r, BROKER, "2", REPL__CONFIG_SET, "log.retention.ms", "99"), 0);
    expect_chain(r, "5:604800000 ");
    OK(repl_engine_set(r->w->engine, "log.retention.minutes", "1", ERR));
    EQ(rig_alter(r, BROKER, "", REPL__CONFIG_SET, "log.retention.ms", "30"), 0);
    EQ(rig_alter(r, BROKER, "1", REPL__CONFIG_SET, "log.retention.ms", "20"), 0);
    EQ(rig_set(r, "t", "retention.ms", "10"), 0);
    expect_chain(r, "1:10 2:20 3:30 4:60000 5:604800000 ");

    repl__created_topic created = rig_create_topic(r, rig_topic(r, "u", "", "segment.ms=7"));
    int found = 0;
    for (size_t i = 0; i < created.configs.count; i++) {
        const repl__created_config *config = &created.configs.items[i];
        ck_assert(!repl__span_is(config->name, "internal.segment.bytes"));
        found += repl__span_is(config->name, "retention.ms") &&
                 repl__span_is(config->value, "20") && config->source == REPL__SOURCE_BROKER;
        found += repl__span_is(config->name, "segment.ms") && repl__span_is(config->value, "7") &&
                 config->source == REPL__SOURCE_TOPIC;
    }
    EQ(found, 2);
    rig_free(r);
}

TEST_LOOP(a_new_minimum_isr_clears_the_elr_in_the_same_batch, 2)
{
    rig *r = cluster_with_topic("");
    EQ(rig_alter(r, BROKER, "", REPL__CONFIG_SET, MIN_ISR, "3"), 0);
    EQ(rig_set_isr(r, "t", 0, "1"), 0);
    STATE(r, "t", 0, "1,2,3 isr 1 leader 1 elr 2,3");
    EQ(rig_alter(r, _i ? TOPIC : BROKER, _i ? "t" : "", REPL__CONFIG_SET, MIN_ISR, "1"), 0);
    WROTE(r, "CONFIG CLEAR_ELR");
    EQ(r->batch_count, 1);
    STATE(r, "t", 0, "1,2,3 isr 1 leader 1");
    rig_free(r);
}

TEST(a_leaderless_partition_keeps_its_eligible_replicas_under_a_new_minimum)
{
    rig *r = cluster_with_topic(MIN_ISR "=2");
    for (int id = 3; id > 0; id--)
        rig_fence(r, id);
    EQ(rig_set(r, "t", MIN_ISR, "1"), 0);
    STATE(r, "t", 0, "1,2,3 leader -1 elr 2,1 last 1");
    rig_unfence(r, 2);
    STATE(r, "t", 0, "1,2,3 isr 2 leader 2");
    rig_free(r);
}

TEST_LOOP(with_elr_every_broker_has_the_clusters_minimum_isr, 2)
{
    rig *r = rig_cluster(RIG_NEWEST, _i, 1);
    int error = _i ? KAFKA_INVALID_CONFIG : 0;
    EQ(rig_alter(r, BROKER, "1", REPL__CONFIG_SET, MIN_ISR, "2"), error);
    EQ(rig_alter(r, BROKER, "", REPL__CONFIG_DELETE, MIN_ISR, NULL), error);
    rig_free(r);
}

/* The requests with which a client looks around a lone node. */
#include <stdio.h>

#include "controller/config_defs.h"
#include "managed.h"
#include "node/node.h"
#include "protocol/describe_producers.h"
#include "protocol/describe_topic_partitions.h"
#include "protocol/list_config_resources.h"

static char summary[256];

#define SUMMARIZE(...)                                                                             \
    (void)snprintf(summary + strlen(summary), sizeof summary - strlen(summary), __VA_ARGS__)
#define SPAN(text) (int)(text).length, (text).data

/* Gives each topic as its name and then its error or its partitions, and ">" with the cursor. */
static const char *page(guest *g, repl__topic_partitions_request request)
{
    repl__topic_partitions_response response;
    guest_call(g, &repl__describe_topic_partitions_api, 0, &request, &response);
    summary[0] = '\0';
    for (size_t i = 0; i < response.topics.count; i++) {
        const repl__described_topic *topic = &response.topics.items[i];
        SUMMARIZE(topic->error ? " %.*s!%d" : " %.*s", SPAN(topic->name), topic->error);
        for (size_t j = 0; j < topic->partitions.count; j++)
            SUMMARIZE("%d", topic->partitions.items[j].index);
    }
    if (response.next_cursor.items)
        SUMMARIZE(" >%.*s%d", SPAN(response.next_cursor.items->topic),
                  response.next_cursor.items->index);
    return summary;
}

TEST(partitions_come_a_page_at_a_time_in_order_of_name)
{
    rig *r = rig_new();
    site *s = managed_site(r);
    OK(MANAGE(s, REPL_ADMIN_CREATE, .topic = "a", .partitions = 3));
    guest *g = guest_new(s);
    repl__topic_partitions_request request = {.partition_limit = 2};
    ck_assert_str_eq(page(g, request), " a01 >a2");
    request.partition_limit = 3;
    ck_assert_str_eq(page(g, request), " a012 >t0");
    repl__partition_cursor cursor = {repl__span_of("a"), 2};
    request.cursor.items = &cursor;
    request.cursor.count = 1;
    ck_assert_str_eq(page(g, request), " a2 t0");
    repl__named_topic names[] = {{{"t", 1}}, {{"b", 1}}, {{"t", 1}}, {{"a", 1}}};
    request.topics.items = names;
    request.topics.count = 4;
    cursor.index = 7;
    ck_assert_str_eq(page(g, request), " a b!3 t0");
    request.topics.count = 3;
    ck_assert_str_eq(page(g, request), " b!42 t!42");
    site_set(s, "max.request.partition.size.limit", "1");
    ck_assert_str_eq(page(g, (repl__topic_partitions_request){.partition_limit = 9}), " a0 >a1");
    rig_free(r);
}

TEST(a_partition_describes_its_producers)
{
    rig *r = rig_new();
    guest *g = guest_new(managed_site(r));
    for (int32_t sequence = 0; sequence < 21; sequence += 3) {
        OK(repl_builder_set_producer(r->builder, 77, 5, sequence, 0, ERR));
        ck_assert_int_eq(guest_produce(g, "t", 3), 0);
    }
    repl__producers_request_topic topic = {repl__span_of("t"), {(int32_t[]){0, 1}, 2}};
    repl__producers_response response;
    guest_call(g, &repl__describe_producers_api, 0, &(repl__producers_request){{&topic, 1}},
               &response);
    const repl__producers_response_partition *answers = response.topics.items->partitions.items;
    ck_assert_uint_eq(answers[0].producers.count, 1);
    repl__active_producer producer = answers[0].producers.items[0];
    ck_assert(producer.id == 77 && producer.epoch == 5 && producer.txn_first_offset == -1);
    ck_assert_int_eq(producer.last_sequence, 20);
    ck_assert_int_eq(answers[1].error, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    rig_free(r);
}

static const char *resources(guest *g, int16_t version, int8_t kind)
{
    repl__list_resources_response response;
    guest_call(g, &repl__list_config_resources_api, version,
               &(repl__list_resources_request){{&kind, kind != 0}}, &response);
    summary[0] = '\0';
    SUMMARIZE("%d", response.error);
    for (size_t i = 0; i < response.resources.count; i++)
        SUMMARIZE(" %d:%.*s", response.resources.items[i].kind,
                  SPAN(response.resources.items[i].name));
    return summary;
}

TEST(a_group_is_described_with_the_settings_of_its_node)
{
    static const char name[] = "consumer.session.timeout.ms";
    rig *r = rig_new();
    site *s = site_new(r, 1);
    site_set(s, "group.consumer.session.timeout.ms", "50000");
    OK(combined_start(s));
    guest *g = guest_new(s);
    const repl__describe_configs_entry *entry =
        guest_describe(g, REPL_META_RESOURCE_GROUP, "g", name).entries.items;
    ck_assert(repl__span_is(entry->value, "50000") && entry->source == REPL__SOURCE_STATIC);
    ck_assert_int_eq(guest_alter(g, REPL_META_RESOURCE_GROUP, "g", name, "55000"), 0);
    entry = guest_describe(g, REPL_META_RESOURCE_GROUP, "g", name).entries.items;
    ck_assert(repl__span_is(entry->value, "55000") && entry->source == REPL__SOURCE_GROUP);
    ck_assert_uint_eq(entry->synonyms.count, 3);
    ck_assert(repl__span_is(entry->synonyms.items[1].name, "group.consumer.session.timeout.ms"));
    ck_assert(repl__span_is(entry->synonyms.items[2].value, "45000"));
    rig_free(r);
}

TEST(each_resource_with_settings_is_listed_once_and_described)
{
    rig *r = rig_new();
    guest *g = guest_new(managed_site(r));
    ck_assert_int_eq(guest_alter(g, REPL_META_RESOURCE_CLIENT_METRICS, "m", "interval.ms", "500"),
                     0);
    ck_assert_int_eq(guest_alter(g, REPL_META_RESOURCE_CLIENT_METRICS, "m", "metrics", "*"), 0);
    ck_assert_int_eq(
        guest_alter(g, REPL_META_RESOURCE_GROUP, "m", "consumer.session.timeout.ms", "50000"), 0);
    ck_assert_str_eq(resources(g, 1, 0), "0 16:m 32:m 8:1 4:1 2:t");
    ck_assert_str_eq(resources(g, 1, REPL_META_RESOURCE_TOPIC), "0 2:t");
    ck_assert_str_eq(resources(g, 0, 0), "0 16:m");
    ck_assert_str_eq(resources(g, 1, 6), "35");
    repl__describe_configs_result described =
        guest_describe(g, REPL_META_RESOURCE_CLIENT_METRICS, "m", NULL);
    ck_assert(described.entries.count == 3 && repl__span_is(described.entries.items->value, "500"));
    ck_assert_int_eq(guest_describe(g, REPL_META_RESOURCE_BROKER, "2", NULL).error,
                     KAFKA_INVALID_REQUEST);
    rig_free(r);
}

TEST(a_standalone_clusters_own_retention_default_is_not_shown)
{
    rig *r = rig_new();
    site *s = managed_site(r);
    ck_assert_str_eq(managed_setting(s, "t", "retention.ms"), "604800000");
    ck_assert_str_eq(managed_setting(s, "t", "cleanup.policy"), "delete");
    OK(MANAGE(s, REPL_ADMIN_SET_CLUSTER, .settings = SETTINGS("log.retention.ms=-01")));
    s->node->broker.is_standalone = true;
    guest *g = guest_new(s);
    repl__describe_configs_entry entry =
        *guest_describe(g, REPL_META_RESOURCE_TOPIC, "t", "retention.ms").entries.items;
    ck_assert(entry.source == REPL__SOURCE_DEFAULT && repl__span_is(entry.value, "-1"));
    ck_assert_uint_eq(
        guest_describe(g, REPL_META_RESOURCE_BROKER, "", "log.retention.ms").entries.count, 0);
    rig_free(r);
}

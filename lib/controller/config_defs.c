#include "controller/config_defs.h"

#include <librepl/meta_image.h>
#include <stdio.h>

#include "base/kafka_errors.h"

#define REPLICA_LIST "* or a list of PARTITION:BROKER"
#define SHOWN_BYTES 100

static bool take_prefix(repl__span *text, const char *prefix)
{
    size_t length = strlen(prefix);
    if (text->length < length || memcmp(text->data, prefix, length) != 0)
        return false;
    *text = (repl__span){text->data + length, text->length - length};
    return true;
}

static bool take_digits(repl__span *text)
{
    size_t count = 0;
    while (count < text->length && text->data[count] >= '0' && text->data[count] <= '9')
        count++;
    *text = (repl__span){text->data + count, text->length - count};
    return count > 0;
}

static bool is_not_zero(repl__span value)
{
    int64_t number = 0;
    return repl__parse_i64(value, &number) && number;
}

static bool is_ratio(repl__span value)
{
    char text[SHOWN_BYTES];
    repl__setting_id id;
    int64_t millionths = 0;
    if (value.length >= sizeof text || memchr(value.data, 0, value.length))
        return false;
    memcpy(text, value.data, value.length);
    text[value.length] = '\0';
    if (repl__settings_parse("min.cleanable.dirty.ratio", text, &id, &millionths, NULL))
        return false;
    /* Digits past the millionths were dropped, but Java would see that they lead above 1. */
    const char *rest = text + strspn(text, "0.");
    if (millionths == REPL__RATIO_ONE)
        rest += 1 + strspn(rest + 1, "0.");
    return millionths < REPL__RATIO_ONE || !*rest || *rest == 'e' || *rest == 'E';
}

static bool is_replica_list(repl__span value)
{
    repl__span item;
    if (repl__span_is(value, "*"))
        return true;
    while (repl__next_item(&value, &item))
        if (!take_digits(&item) || !take_prefix(&item, ":") || !take_digits(&item) || item.length)
            return false;
    return true;
}

/* Takes one part of an ISO 8601 duration, if it has that unit. */
static bool take_amount(repl__span *text, const char *unit)
{
    repl__span rest = *text;
    if (!take_digits(&rest) || text->length - rest.length > 9 ||
        (*unit == 'S' && take_prefix(&rest, ".") && !take_digits(&rest)) ||
        !take_prefix(&rest, unit))
        return false;
    *text = rest;
    return true;
}

static bool is_reset_rule(repl__span value)
{
    if (!take_prefix(&value, "by_duration:P"))
        return repl__span_is(value, "latest") || repl__span_is(value, "earliest");
    bool has_amount = take_amount(&value, "D");
    if (take_prefix(&value, "T")) {
        has_amount = take_amount(&value, "H");
        has_amount |= take_amount(&value, "M");
        has_amount |= take_amount(&value, "S");
    }
    return has_amount && !value.length;
}

static bool is_choice(const char *choices, repl__span value)
{
    repl__span rest = repl__span_of(choices);
    repl__span choice;
    while (repl__next_item(&rest, &choice))
        if (!repl__span_order(choice, value))
            return true;
    return false;
}

/* The patterns are Java's regular expressions, and are not compiled here. */
static bool is_match_list(repl__span value)
{
    repl__span item;
    while (repl__next_item(&value, &item)) {
        const char *equals = memchr(item.data, '=', item.length);
        if (!equals ||
            !is_choice("client_id,client_instance_id,client_software_name,client_software_version,"
                       "client_source_address,client_source_port",
                       repl__span_trim((repl__span){item.data, (size_t)(equals - item.data)})))
            return false;
    }
    return true;
}

#define DEF(own_name, inherited_name, kind, initial)                                               \
    .name = (own_name), .broker_name = (inherited_name), .type = REPL__CONFIG_##kind,              \
    .default_value = (initial)
#define RANGE(low, high) .least = (low), .most = (high)

static const repl__config_def topic_defs[] = {
    {DEF("cleanup.policy", "log.cleanup.policy", LIST, "delete"), .choices = "compact,delete"},
    {DEF("compression.gzip.level", "compression.gzip.level", INT, "-1"), RANGE(-1, 9),
     .accepts = is_not_zero, .choices = "-1, or 1 to 9"},
    {DEF("compression.lz4.level", "compression.lz4.level", INT, "9"), RANGE(1, 17)},
    {DEF("compression.type", "compression.type", STRING, "producer"),
     .choices = "uncompressed,zstd,lz4,snappy,gzip,producer"},
    {DEF("compression.zstd.level", "compression.zstd.level", INT, "3"), RANGE(-131072, 22)},
    {DEF("delete.retention.ms", "log.cleaner.delete.retention.ms", LONG, "86400000"),
     RANGE(0, INT64_MAX)},
    {DEF("errors.deadletterqueue.group.enable", NULL, BOOLEAN, "false")},
    {DEF("file.delete.delay.ms", "log.segment.delete.delay.ms", LONG, "60000"),
     RANGE(0, INT64_MAX)},
    {DEF("flush.messages", "log.flush.interval.messages", LONG, "9223372036854775807"),
     RANGE(1, INT64_MAX)},
    {DEF("flush.ms", "log.flush.interval.ms", LONG, "9223372036854775807"), RANGE(0, INT64_MAX)},
    {DEF("follower.replication.throttled.replicas", NULL, LIST, ""), .accepts = is_replica_list,
     .choices = REPLICA_LIST},
    {DEF("index.interval.bytes", "log.index.interval.bytes", INT, "4096"), RANGE(0, INT32_MAX)},
    {DEF("leader.replication.throttled.replicas", NULL, LIST, ""), .accepts = is_replica_list,
     .choices = REPLICA_LIST},
    {DEF("local.retention.bytes", "log.local.retention.bytes", LONG, "-2"), RANGE(-2, INT64_MAX)},
    {DEF("local.retention.ms", "log.local.retention.ms", LONG, "-2"), RANGE(-2, INT64_MAX)},
    {DEF("max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", LONG, "9223372036854775807"),
     RANGE(1, INT64_MAX)},
    {DEF("max.decompressed.message.bytes", "max.decompressed.message.bytes", INT, "2147483639"),
     RANGE(1, 2147483639)},
    {DEF("max.message.bytes", "message.max.bytes", INT, "1048588"), RANGE(0, INT32_MAX)},
    {DEF("message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", LONG, "3600000"),
     RANGE(0, INT64_MAX)},
    {DEF("message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", LONG,
         "9223372036854775807"),
     RANGE(0, INT64_MAX)},
    {DEF("message.timestamp.type", "log.message.timestamp.type", STRING, "CreateTime"),
     .choices = "CreateTime,LogAppendTime"},
    {DEF("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", DOUBLE, "0.5"),
     .accepts = is_ratio, .choices = "a number from 0 to 1"},
    {DEF("min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", LONG, "0"),
     RANGE(0, INT64_MAX)},
    {DEF("min.insync.replicas", "min.insync.replicas", INT, "1"), RANGE(1, INT32_MAX)},
    {DEF("preallocate", "log.preallocate", BOOLEAN, "false")},
    {DEF("remote.copy.lag.bytes", "log.remote.copy.lag.bytes", LONG, "-1"), RANGE(-1, INT64_MAX)},
    {DEF("remote.copy.lag.ms", "log.remote.copy.lag.ms", LONG, "0"), RANGE(-1, INT64_MAX)},
    {DEF("remote.log.copy.disable", NULL, BOOLEAN, "false")},
    {DEF("remote.log.delete.on.disable", NULL, BOOLEAN, "false")},
    {DEF("remote.storage.enable", NULL, BOOLEAN, "false")},
    {DEF("retention.bytes", "log.retention.bytes", LONG, "-1"), RANGE(INT64_MIN, INT64_MAX)},
    {DEF("retention.ms", "log.retention.ms", LONG, "604800000"), RANGE(-1, INT64_MAX)},
    {DEF("segment.bytes", "log.segment.bytes", INT, "1073741824"), RANGE(1048576, INT32_MAX)},
    {DEF("segment.index.bytes", "log.index.size.max.bytes", INT, "10485760"), RANGE(4, INT32_MAX)},
    {DEF("segment.jitter.ms", "log.roll.jitter.ms", LONG, "0"), RANGE(0, INT64_MAX)},
    {DEF("segment.ms", "log.roll.ms", LONG, "604800000"), RANGE(1, INT64_MAX)},
    {DEF("unclean.leader.election.enable", "unclean.leader.election.enable", BOOLEAN, "false")},
    {DEF("internal.segment.bytes", NULL, INT, NULL), RANGE(INT32_MIN, INT32_MAX),
     .is_internal = true},
};

static const repl__config_def group_defs[] = {
    {DEF("consumer.assignment.interval.ms", "group.consumer.assignment.interval.ms", INT, "1000"),
     RANGE(0, INT32_MAX)},
    {DEF("consumer.heartbeat.interval.ms", "group.consumer.heartbeat.interval.ms", INT, "5000"),
     RANGE(1, INT32_MAX)},
    {DEF("consumer.session.timeout.ms", "group.consumer.session.timeout.ms", INT, "45000"),
     RANGE(1, INT32_MAX)},
    {DEF("errors.deadletterqueue.copy.record.enable", NULL, BOOLEAN, "false")},
    {DEF("errors.deadletterqueue.topic.name", NULL, STRING, "")},
    {DEF("share.assignment.interval.ms", NULL, INT, "1000"), RANGE(0, INT32_MAX)},
    {DEF("share.auto.offset.reset", NULL, STRING, "latest"), .accepts = is_reset_rule,
     .choices = "latest, earliest or by_duration:PnDTnHnMnS"},
    {DEF("share.delivery.count.limit", NULL, INT, "5"), RANGE(2, INT32_MAX)},
    {DEF("share.heartbeat.interval.ms", NULL, INT, "5000"), RANGE(1, INT32_MAX)},
    {DEF("share.isolation.level", NULL, STRING, "read_uncommitted"),
     .choices = "read_committed,read_uncommitted"},
    {DEF("share.partition.max.record.locks", NULL, INT, "2000"), RANGE(100, INT32_MAX)},
    {DEF("share.record.lock.duration.ms", NULL, INT, "30000"), RANGE(1000, INT32_MAX)},
    {DEF("share.renew.acknowledge.enable", NULL, BOOLEAN, "true")},
    {DEF("share.session.timeout.ms", NULL, INT, "45000"), RANGE(1, INT32_MAX)},
    {DEF("streams.assignment.interval.ms", NULL, INT, "1000"), RANGE(0, INT32_MAX)},
    {DEF("streams.assignor.name", NULL, STRING, NULL)},
    {DEF("streams.heartbeat.interval.ms", NULL, INT, "5000"), RANGE(1, INT32_MAX)},
    {DEF("streams.initial.rebalance.delay.ms", NULL, INT, "3000"), RANGE(0, INT32_MAX)},
    {DEF("streams.num.standby.replicas", NULL, INT, "0"), RANGE(0, INT32_MAX)},
    {DEF("streams.rack.aware.assignment.tags", NULL, LIST, "")},
    {DEF("streams.session.timeout.ms", NULL, INT, "45000"), RANGE(1, INT32_MAX)},
    {DEF("consumer.assignor.offload.enable", NULL, BOOLEAN, "true"), .is_internal = true},
    {DEF("share.assignor.offload.enable", NULL, BOOLEAN, "true"), .is_internal = true},
    {DEF("streams.acceptable.recovery.lag", NULL, LONG, "10000"), RANGE(0, INT64_MAX),
     .is_internal = true},
    {DEF("streams.assignor.offload.enable", NULL, BOOLEAN, "true"), .is_internal = true},
    {DEF("streams.num.warmup.replicas", NULL, INT, "2"), RANGE(0, INT32_MAX), .is_internal = true},
    {DEF("streams.task.offset.interval.ms", NULL, INT, "60000"), RANGE(1, INT32_MAX),
     .is_internal = true},
};

static const repl__config_def client_metrics_defs[] = {
    {DEF("interval.ms", NULL, INT, "300000"), RANGE(100, 3600000)},
    {DEF("match", NULL, LIST, ""), .accepts = is_match_list,
     .choices = "a list such as client_id=PATTERN"},
    {DEF("metrics", NULL, LIST, "")},
};

const repl__config_def *repl__config_defs(int resource_type, size_t *count)
{
    switch (resource_type) {
    case REPL_META_RESOURCE_TOPIC:
        *count = REPL__COUNT(topic_defs);
        return topic_defs;
    case REPL_META_RESOURCE_GROUP:
        *count = REPL__COUNT(group_defs);
        return group_defs;
    case REPL_META_RESOURCE_CLIENT_METRICS:
        *count = REPL__COUNT(client_metrics_defs);
        return client_metrics_defs;
    default:
        *count = 0;
        return NULL;
    }
}

const repl__config_def *repl__config_def_named(int resource_type, repl__span name)
{
    bool is_broker = resource_type == REPL_META_RESOURCE_BROKER;
    size_t count = 0;
    const repl__config_def *defs =
        repl__config_defs(is_broker ? REPL_META_RESOURCE_TOPIC : resource_type, &count);
    for (size_t i = 0; i < count; i++) {
        const char *known = is_broker ? defs[i].broker_name : defs[i].name;
        if (known && repl__span_is(name, known))
            return &defs[i];
    }
    return NULL;
}

static bool is_word_in_any_case(repl__span value, const char *lower)
{
    size_t same = 0;
    while (same < value.length && lower[same] && (value.data[same] | ('a' - 'A')) == lower[same])
        same++;
    return same == value.length && !lower[same];
}

bool repl__config_number(const repl__config_def *def, repl__span value, int64_t *number)
{
    value = repl__span_trim(value);
    if (def->type != REPL__CONFIG_BOOLEAN)
        return repl__parse_i64(value, number);
    *number = is_word_in_any_case(value, "true");
    return *number || is_word_in_any_case(value, "false");
}

/* Kafka takes nothing between two commas as an item, which no choice is. */
static bool is_list_of(const char *choices, repl__span value)
{
    size_t missing = value.length > 0;
    for (size_t i = 0; i < value.length; i++)
        missing += value.data[i] == ',';
    repl__span item;
    while (repl__next_item(&value, &item))
        missing -= is_choice(choices, item);
    return !missing;
}

static bool is_legal(const repl__config_def *def, repl__span value)
{
    int64_t number = 0;
    bool is_whole = def->type == REPL__CONFIG_INT || def->type == REPL__CONFIG_LONG;
    if (def->type == REPL__CONFIG_BOOLEAN)
        return repl__config_number(def, value, &number);
    if (is_whole &&
        (!repl__config_number(def, value, &number) || number < def->least || number > def->most))
        return false;
    if (def->accepts)
        return def->accepts(value);
    if (!def->choices)
        return true;
    return (def->type == REPL__CONFIG_LIST ? is_list_of : is_choice)(def->choices, value);
}

static int check_value(const repl__config_def *def, repl__span name, repl__span value,
                       repl_error *err)
{
    if (is_legal(def, repl__span_trim(value)))
        return 0;
    char rule[2 * SHOWN_BYTES];
    if (def->accepts || def->type == REPL__CONFIG_BOOLEAN)
        snprintf(rule, sizeof rule, "%s", def->accepts ? def->choices : "true or false");
    else if (def->choices)
        snprintf(rule, sizeof rule, "%s of: %s", def->type == REPL__CONFIG_LIST ? "a list" : "one",
                 def->choices);
    else
        snprintf(rule, sizeof rule, "a whole number from %lld to %lld", (long long)def->least,
                 (long long)def->most);
    return repl__reject(
        err, KAFKA_INVALID_CONFIG, "Invalid value %.*s for configuration %.*s: it must be %s",
        (int)REPL__MIN(value.length, SHOWN_BYTES), value.data, (int)name.length, name.data, rule);
}

int repl__config_check(int resource_type, repl__span name, repl__span value, repl_error *err)
{
    const repl__config_def *def = repl__config_def_named(resource_type, name);
    int name_bytes = (int)REPL__MIN(name.length, SHOWN_BYTES);
    if (!def && (resource_type != REPL_META_RESOURCE_BROKER || !name.length))
        return repl__reject(err, KAFKA_INVALID_CONFIG, "Unknown %sconfig name: %.*s",
                            resource_type == REPL_META_RESOURCE_TOPIC ? "topic " : "", name_bytes,
                            name.data ? name.data : "");
    if (value.length > INT16_MAX)
        return repl__reject(err, KAFKA_INVALID_CONFIG, "the value of %.*s is over %d bytes long",
                            name_bytes, name.data, INT16_MAX);
    return def ? check_value(def, name, value, err) : 0;
}

int repl__config_check_value(const repl__config_def *def, repl__span value, repl_error *err)
{
    return check_value(def, repl__span_of(def->name), value, err);
}

repl__span repl__config_value_of(const repl__entries *entries, int resource_type,
                                 repl__span resource, repl__span name)
{
    repl__config_record wanted = {(int8_t)resource_type, resource, name, {0}};
    const repl_meta_record *entry = repl__entries_find(entries, REPL__CONFIGS, &wanted);
    return entry ? ((const repl__config_record *)entry->body)->value : (repl__span){0};
}

static void add_value(repl__config_chain *chain, const char *name, repl__span value, int source)
{
    if (value.data || source == REPL__SOURCE_DEFAULT)
        chain->values[chain->count++] = (struct repl__config_value){name, value, (int8_t)source};
}

/* Adds what this node was started with, and returns the default. */
static const char *add_static(const repl__config_scope *scope, const repl__config_def *def,
                              const char *shown_name, repl__config_chain *chain)
{
    for (int i = 0; i < REPL__TOPIC_SETTING_COUNT; i++) {
        repl__setting_id id = (repl__setting_id)i;
        if (strcmp(repl__setting_row_of(id)->name, def->name) != 0)
            continue;
        /* In Kafka only a topic's own setting makes it tiered. */
        if (id == REPL__REMOTE_STORAGE_ENABLE && !scope->is_standalone)
            break;
        /* A node's own cleanup.policy only keeps its logs whole until they have their topics'. */
        const repl__node_settings *node = id == REPL__CLEANUP_POLICY ? NULL : scope->settings;
        int64_t numbers[REPL__TOPIC_SETTING_COUNT];
        numbers[id] = repl__node_setting(scope->engine, node, id);
        repl__overrides only = {.mask = (uint64_t)1 << id, .numbers = numbers};
        bool is_set = repl__setting_was_set(scope->engine, id) || (node && node->is_set[id]);
        if (is_set && !repl__settings_format(&scope->engine->settings, &only, def->name,
                                             chain->static_text, sizeof chain->static_text, NULL))
            add_value(chain, shown_name, repl__span_of(chain->static_text), REPL__SOURCE_STATIC);
        if (id != REPL__RETENTION_MS || scope->is_standalone)
            return repl__setting_default(repl__setting_row_of(id));
    }
    return def->default_value;
}

void repl__topic_config_chain(const repl__config_scope *scope, repl__span topic,
                              const repl__config_def *def, repl__config_chain *chain)
{
    const char *shown_name = def->broker_name ? def->broker_name : def->name;
    chain->count = 0;
    if (topic.data)
        add_value(chain, def->name,
                  repl__config_value_of(scope->entries, REPL_META_RESOURCE_TOPIC, topic,
                                        repl__span_of(def->name)),
                  REPL__SOURCE_TOPIC);
    char node[16];
    snprintf(node, sizeof node, "%d", scope->node_id);
    const char *const brokers[] = {node, ""};
    for (int i = 0; def->broker_name && i < 2; i++) {
        repl__span value =
            repl__config_value_of(scope->entries, REPL_META_RESOURCE_BROKER,
                                  repl__span_of(brokers[i]), repl__span_of(shown_name));
        if (brokers[i][0] || !repl__is_unasked_default(scope, value))
            add_value(chain, shown_name, value, REPL__SOURCE_BROKER + i);
    }
    const char *initial = add_static(scope, def, shown_name, chain);
    add_value(chain, shown_name, initial ? repl__span_of(initial) : (repl__span){0},
              REPL__SOURCE_DEFAULT);
}

int64_t repl__topic_config_number(const repl__config_scope *scope, repl__span topic,
                                  const char *name)
{
    const repl__config_def *def =
        repl__config_def_named(REPL_META_RESOURCE_TOPIC, repl__span_of(name));
    repl__config_chain chain;
    repl__topic_config_chain(scope, topic, def, &chain);
    int64_t number = 0;
    for (size_t i = 0; i < chain.count; i++)
        if (repl__config_number(def, chain.values[i].value, &number))
            break;
    return number;
}

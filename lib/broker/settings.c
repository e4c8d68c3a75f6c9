/* A topic's settings under a controller. From weakest to strongest: Kafka's defaults (except in a
 * standalone cluster), the engine's settings, the cluster's dynamic defaults, this broker's, and
 * the topic's own. */
#include "broker/image.h"

#include <stdio.h>

#include "broker/partition.h"
#include "controller/config_defs.h"

#define KAFKA_RETENTION_MS "604800000"
#define NO_LIMIT "9223372036854775807"
#define LEVEL_OF_KAFKA_4 22

typedef struct id_text {
    char text[16];
} id_text;

static id_text own_id(const repl__broker *broker)
{
    id_text id;
    (void)snprintf(id.text, sizeof id.text, "%d", broker->id);
    return id;
}

/* Sets *is_sound to false if a value cannot be used. */
static int add_resource(const repl__broker *broker, int32_t kind, const char *resource,
                        repl__overrides *settings, bool *is_sound, repl_error *err)
{
    const char *name = NULL;
    const char *value = NULL;
    for (size_t i = 0; !repl_meta_image_config_at(broker->image, kind, resource, i, &name, &value);
         i++) {
        if (repl__broker_has_own_defaults(broker) && !strcmp(value, REPL__UNASKED_RETENTION) &&
            !resource[0])
            continue;
        repl_error problem = REPL__ERROR_INIT;
        /* Kafka stores any name for a broker, and ignores a topic's there, such as retention.ms. */
        bool applies =
            kind != REPL_META_RESOURCE_BROKER || repl__config_def_named(kind, repl__span_of(name));
        int rc = applies ? repl__overrides_set(settings, broker->mem, name, value, &problem) : 0;
        if (rc == REPL_ENOMEM)
            return repl__error_copy(err, &problem);
        if (rc && rc != REPL_ENOTFOUND) {
            repl__say(broker->engine, REPL_LEVEL_WARNING,
                      "the settings of \"%s\": %s; nothing that they cover expires", resource,
                      problem.message);
            *is_sound = false;
        }
    }
    return 0;
}

bool repl__broker_is_among_kafka_3(const repl__broker *broker)
{
    return !repl__broker_has_own_defaults(broker) &&
           repl_meta_image_feature(broker->image, "metadata.version") < LEVEL_OF_KAFKA_4;
}

/* This broker's own, else the cluster's, else NULL. */
static const char *dynamic_value(const repl__broker *broker, repl__setting_id id)
{
    const char *name = repl__setting_row_of(id)->name;
    const char *value =
        repl_meta_image_config(broker->image, REPL_META_RESOURCE_BROKER, own_id(broker).text, name);
    return value ? value
                 : repl_meta_image_config(broker->image, REPL_META_RESOURCE_BROKER, "", name);
}

/* Kafka 3 has one limit for both directions, which holds for each that has none of its own. */
static int add_timestamp_difference(const repl__broker *broker, const char *topic,
                                    repl__overrides *settings, repl_error *err)
{
    static const char *const limits[] = {"message.timestamp.before.max.ms",
                                         "message.timestamp.after.max.ms"};
    const char *given = repl_meta_image_config(broker->image, REPL_META_RESOURCE_TOPIC, topic,
                                               "message.timestamp.difference.max.ms");
    if (!given)
        given = dynamic_value(broker, REPL__TIMESTAMP_DIFFERENCE_MAX_MS);
    int64_t most_ms = 0;
    if (!given || !repl__parse_i64(repl__span_trim(repl__span_of(given)), &most_ms) || most_ms < 0)
        most_ms = repl__setting(broker->engine, REPL__TIMESTAMP_DIFFERENCE_MAX_MS);
    int rc = 0;
    for (size_t i = 0; !rc && i < REPL__COUNT(limits); i++) {
        char text[sizeof NO_LIMIT];
        rc = repl__settings_format(&broker->engine->settings, settings, limits[i], text,
                                   sizeof text, err);
        if (rc || strcmp(text, NO_LIMIT) != 0)
            continue;
        (void)snprintf(text, sizeof text, "%lld", (long long)most_ms);
        rc = repl__overrides_set(settings, broker->mem, limits[i], text, err);
    }
    return rc;
}

int repl__broker_topic_settings(const repl__broker *broker, const char *topic,
                                repl__overrides *settings, repl_error *err)
{
    const repl_allocator *mem = broker->mem;
    bool is_sound = true;
    *settings = (repl__overrides){.node = &broker->settings};
    /* The node's cleanup.policy is empty, so that a log deletes nothing before its topic's settings
     * are known. The topic's default must therefore come from the engine. */
    char policy[32];
    int rc = repl_engine_get(broker->engine, "cleanup.policy", policy, sizeof policy, err);
    if (!rc)
        rc = repl__overrides_set(settings, mem, "cleanup.policy", policy, err);
    if (!rc && !repl__broker_has_own_defaults(broker))
        rc = repl__overrides_set(settings, mem, "remote.storage.enable", "false", err);
    if (!rc && !repl__broker_has_own_defaults(broker) &&
        !repl__setting_was_set(broker->engine, REPL__RETENTION_MS))
        rc = repl__overrides_set(settings, mem, "retention.ms", KAFKA_RETENTION_MS, err);
    if (!rc && repl__broker_is_among_kafka_3(broker) &&
        !repl__setting_was_set(broker->engine, REPL__TIMESTAMP_AFTER_MAX_MS))
        rc = repl__overrides_set(settings, mem, "message.timestamp.after.max.ms", NO_LIMIT, err);
    if (!rc)
        rc = add_resource(broker, REPL_META_RESOURCE_BROKER, "", settings, &is_sound, err);
    if (!rc)
        rc = add_resource(broker, REPL_META_RESOURCE_BROKER, own_id(broker).text, settings,
                          &is_sound, err);
    /* A directory that was taken over may have come without these topics' settings. */
    if (!rc && repl__name_is_internal(repl__span_of(topic)) &&
        !(rc = repl__overrides_set(settings, mem, "cleanup.policy", "compact", err)))
        rc = repl__overrides_set(settings, mem, "remote.storage.enable", "false", err);
    if (!rc)
        rc = add_resource(broker, REPL_META_RESOURCE_TOPIC, topic, settings, &is_sound, err);
    if (!rc && repl__broker_is_among_kafka_3(broker))
        rc = add_timestamp_difference(broker, topic, settings, err);
    /* Kafka's way to ask for segments below its minimum. */
    const char *small = repl_meta_image_config(broker->image, REPL_META_RESOURCE_TOPIC, topic,
                                               "internal.segment.bytes");
    if (!rc && small)
        repl__overrides_set(settings, mem, "segment.bytes", small, NULL);
    if (!rc && !is_sound)
        rc = repl__overrides_set(settings, mem, "cleanup.policy", "", err);
    return rc;
}

int repl__partition_configure(repl__partition *partition, repl_error *err)
{
    const repl__broker *broker = partition->topic->broker;
    repl__overrides settings;
    int rc = repl__broker_topic_settings(broker, partition->topic->name, &settings, err);
    if (!rc && broker->hooks->configuring)
        rc = broker->hooks->configuring(partition, &settings, err);
    if (!rc)
        repl__log_replace_settings(partition->log, &settings);
    repl__overrides_release(&settings, broker->mem);
    return rc;
}

/* Each of these is read with repl__node_setting wherever it is used. */
static const repl__setting_id dynamic_settings[] = {
    REPL__LEADER_THROTTLED_RATE,
    REPL__FOLLOWER_THROTTLED_RATE,
    REPL__CLEANER_BACKOFF_MS,
    REPL__CLEANER_MAP_BYTES,
    REPL__PRODUCER_EXPIRATION_MS,
    REPL__FOLLOWER_FROM_LAST_TIERED,
    REPL__REMOTE_LIST_OFFSETS_TIMEOUT_MS,
};

bool repl__broker_setting_is_dynamic(repl__setting_id id)
{
    for (size_t i = 0; i < REPL__COUNT(dynamic_settings); i++)
        if (dynamic_settings[i] == id)
            return true;
    return id == REPL__CORDONED_LOG_DIRS || id == REPL__TIMESTAMP_DIFFERENCE_MAX_MS;
}

void repl__broker_apply_dynamic(repl__broker *broker)
{
    for (size_t i = 0; i < REPL__COUNT(dynamic_settings); i++) {
        const char *value = dynamic_value(broker, dynamic_settings[i]);
        /* One that does not parse changes nothing. */
        (void)repl__node_settings_parse(&broker->settings, dynamic_settings[i], value, NULL);
    }
}

bool repl__partition_is_throttled(const repl__partition *partition, const char *list_name)
{
    const repl__broker *broker = partition->topic->broker;
    const char *list = repl_meta_image_config(broker->image, REPL_META_RESOURCE_TOPIC,
                                              partition->topic->name, list_name);
    return repl__partition_is_listed(partition, list);
}

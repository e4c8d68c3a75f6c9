/* A topic's settings under a controller. From weakest to strongest: Kafka's defaults, the engine's
 * settings, the cluster's dynamic defaults, this broker's, and the topic's own. */
#include "broker/kraft.h"

#include <stdio.h>

#include "broker/partition.h"

#define KAFKA_RETENTION_MS "604800000"

typedef struct id_text {
    char text[16];
} id_text;

static id_text own_id(const repl__kraft *self)
{
    id_text id;
    (void)snprintf(id.text, sizeof id.text, "%d", self->base.node->id);
    return id;
}

/* Sets *is_sound to false if a value cannot be used. */
static int add_resource(const repl__kraft *self, int32_t kind, const char *resource,
                        repl__overrides *settings, bool *is_sound, repl_error *err)
{
    repl_node *node = self->base.node;
    const char *name = NULL;
    const char *value = NULL;
    for (size_t i = 0; !repl_meta_image_config_at(self->image, kind, resource, i, &name, &value);
         i++) {
        repl_error problem = REPL__ERROR_INIT;
        int rc = repl__overrides_set(settings, node->mem, name, value, &problem);
        if (rc == REPL_ENOMEM)
            return repl__error_copy(err, &problem);
        if (rc && rc != REPL_ENOTFOUND) {
            repl__say(node->engine, REPL_LEVEL_WARNING,
                      "the settings of \"%s\": %s; nothing that they cover expires", resource,
                      problem.message);
            *is_sound = false;
        }
    }
    return 0;
}

int repl__kraft_topic_settings(const repl__kraft *self, const char *topic,
                               repl__overrides *settings, repl_error *err)
{
    const repl_node *node = self->base.node;
    const repl_allocator *mem = node->mem;
    bool is_sound = true;
    *settings = (repl__overrides){0};
    int rc = repl__overrides_set(settings, mem, "cleanup.policy", node->cleanup_policy, err);
    if (!rc)
        rc = repl__overrides_set(settings, mem, "remote.storage.enable", "false", err);
    if (!rc && !repl__setting_was_set(node->engine, REPL__RETENTION_MS))
        rc = repl__overrides_set(settings, mem, "retention.ms", KAFKA_RETENTION_MS, err);
    if (!rc)
        rc = add_resource(self, REPL_META_RESOURCE_BROKER, "", settings, &is_sound, err);
    if (!rc)
        rc = add_resource(self, REPL_META_RESOURCE_BROKER, own_id(self).text, settings, &is_sound,
                          err);
    if (!rc)
        rc = add_resource(self, REPL_META_RESOURCE_TOPIC, topic, settings, &is_sound, err);
    /* Kafka's way to ask for segments below its minimum. */
    const char *small = repl_meta_image_config(self->image, REPL_META_RESOURCE_TOPIC, topic,
                                               "internal.segment.bytes");
    if (!rc && small)
        repl__overrides_set(settings, mem, "segment.bytes", small, NULL);
    if (!rc && !is_sound)
        rc = repl__overrides_set(settings, mem, "cleanup.policy", "", err);
    return rc;
}

int repl__kraft_configure(repl__mode *base, repl__partition *partition, repl_error *err)
{
    const repl__kraft *self = REPL__OWNER(base, repl__kraft, base);
    repl__overrides settings;
    int rc = repl__kraft_topic_settings(self, partition->topic->name, &settings, err);
    if (!rc)
        repl__log_replace_settings(partition->log, &settings);
    repl__overrides_release(&settings, base->node->mem);
    return rc;
}

static const char *const rate_names[] = {"leader.replication.throttled.rate",
                                         "follower.replication.throttled.rate"};

void repl__kraft_save_rates(repl__kraft *self)
{
    for (size_t i = 0; i < REPL__COUNT(rate_names); i++)
        repl_engine_get(self->base.node->engine, rate_names[i], self->own_rates[i],
                        sizeof self->own_rates[i], NULL);
}

void repl__kraft_restore_rates(const repl__kraft *self)
{
    for (size_t i = 0; i < REPL__COUNT(rate_names); i++)
        repl_engine_set(self->base.node->engine, rate_names[i], self->own_rates[i], NULL);
}

void repl__kraft_apply_rates(const repl__kraft *self)
{
    for (size_t i = 0; i < REPL__COUNT(rate_names); i++) {
        const char *rate = repl_meta_image_config(self->image, REPL_META_RESOURCE_BROKER,
                                                  own_id(self).text, rate_names[i]);
        if (!rate)
            rate =
                repl_meta_image_config(self->image, REPL_META_RESOURCE_BROKER, "", rate_names[i]);
        /* One that does not parse changes nothing. */
        repl_engine_set(self->base.node->engine, rate_names[i], rate ? rate : self->own_rates[i],
                        NULL);
    }
}

bool repl__kraft_is_throttled(const repl__kraft *self, const repl__partition *partition,
                              const char *list_name)
{
    const char *list = repl_meta_image_config(self->image, REPL_META_RESOURCE_TOPIC,
                                              partition->topic->name, list_name);
    return repl__partition_is_listed(partition, list);
}

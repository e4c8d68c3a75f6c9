/* DescribeConfigs, answered from the image. */
#include "broker/api/handlers.h"
#include "broker/image.h"

#include "protocol/describe_configs.h"

#define SOURCE_TOPIC 1
#define SOURCE_DEFAULT 5
#define VALUE_BYTES 64

static void add_entry(const repl__describe_configs_resource *asked, const char *name,
                      repl__span value, int8_t source, repl__describe_configs_result *result)
{
    bool is_wanted = asked->keys.count == 0;
    for (size_t i = 0; i < asked->keys.count; i++)
        is_wanted |= repl__span_is(asked->keys.items[i], name);
    if (is_wanted)
        result->entries.items[result->entries.count++] = (repl__describe_configs_entry){
            .name = repl__span_of(name), .value = value, .source = source};
}

/* The values in force here of the settings that the topic leaves alone. */
static int add_defaults(repl__request *request, const char *topic,
                        const repl__describe_configs_resource *asked,
                        repl__describe_configs_result *result, repl_error *err)
{
    const repl__broker *broker = repl__broker_of(request);
    repl__overrides settings;
    int rc = repl__broker_topic_settings(broker, topic, &settings, err);
    for (int id = 0; !rc && id < REPL__TOPIC_SETTING_COUNT; id++) {
        const char *name = repl__setting_row_of((repl__setting_id)id)->name;
        if (!strncmp(name, "repl.", strlen("repl.")) ||
            repl_meta_image_config(broker->image, REPL_META_RESOURCE_TOPIC, topic, name))
            continue;
        char value[VALUE_BYTES];
        rc = repl__settings_format(&broker->engine->settings, &settings, name, value, sizeof value,
                                   err);
        if (!rc)
            add_entry(asked, name, repl__request_keep(request, repl__span_of(value)),
                      SOURCE_DEFAULT, result);
    }
    repl__overrides_release(&settings, broker->mem);
    return !rc && request->arena.failed ? repl__request_too_large(request, err) : rc;
}

static int describe_topic(repl__request *request, const char *topic,
                          const repl__describe_configs_resource *asked,
                          repl__describe_configs_result *result, repl_error *err)
{
    const repl_meta_image *image = repl__broker_of(request)->image;
    const char *name = NULL;
    const char *value = NULL;
    size_t own_count = 0;
    while (!repl_meta_image_config_at(image, asked->kind, topic, own_count, &name, &value))
        own_count++;
    if (!REPL__ARRAY_ALLOC(&request->arena, result->entries, own_count + REPL__TOPIC_SETTING_COUNT))
        return repl__request_too_large(request, err);
    result->entries.count = 0;
    for (size_t i = 0; !repl_meta_image_config_at(image, asked->kind, topic, i, &name, &value); i++)
        add_entry(asked, name, repl__span_of(value), SOURCE_TOPIC, result);
    return add_defaults(request, topic, asked, result, err);
}

static int serve_describe_configs(repl__request *request, repl_error *err)
{
    const repl__describe_configs_request *body = request->body;
    repl__describe_configs_response *reply = request->reply;
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->results, body->resources.count))
        return repl__request_too_large(request, err);
    int rc = 0;
    for (size_t i = 0; !rc && i < body->resources.count; i++) {
        const repl__describe_configs_resource *asked = &body->resources.items[i];
        repl__describe_configs_result *result = &reply->results.items[i];
        result->kind = asked->kind;
        result->name = asked->name;
        if (asked->kind != REPL_META_RESOURCE_TOPIC) {
            result->error = KAFKA_INVALID_REQUEST;
            result->message = repl__span_of("a librepl broker describes only topics' settings");
            continue;
        }
        const repl__topic *topic = repl__topic_named(repl__broker_of(request), asked->name);
        result->error =
            repl__authorize_topic(request->context, REPL__ACL_DESCRIBE_CONFIGS, asked->name);
        if (!result->error && !topic)
            result->error = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
        else if (!result->error)
            rc = describe_topic(request, topic->name, asked, result, err);
    }
    return rc;
}

const repl__handler repl__describe_configs_handler = {
    .api = &repl__describe_configs_api,
    .start = serve_describe_configs,
};

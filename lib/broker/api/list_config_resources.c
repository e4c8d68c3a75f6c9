/* ListConfigResources, answered from the image. */
#include "protocol/list_config_resources.h"
#include "broker/api/handlers.h"

#include <stdio.h>

#include "meta/image.h"

/* Each kind's number is a bit of its own. */
#define ALL_KINDS                                                                                  \
    (REPL_META_RESOURCE_TOPIC | REPL_META_RESOURCE_BROKER | REPL_META_RESOURCE_BROKER_LOGGER |     \
     REPL_META_RESOURCE_CLIENT_METRICS | REPL_META_RESOURCE_GROUP)

/* 0 if it names a kind that there is not. */
static int wanted_kinds(const repl__request *request)
{
    const repl__list_resources_request *asked = request->body;
    if (request->version == 0)
        return REPL_META_RESOURCE_CLIENT_METRICS;
    int kinds = asked->kinds.count ? 0 : ALL_KINDS;
    for (size_t i = 0; i < asked->kinds.count; i++) {
        int kind = (uint8_t)asked->kinds.items[i];
        if (!(kind & ALL_KINDS) || kind & (kind - 1))
            return 0;
        kinds |= kind;
    }
    return kinds;
}

static void list(repl__list_resources_response *reply, int kinds, int kind, repl__span name)
{
    if (kinds & kind)
        reply->resources.items[reply->resources.count++] =
            (repl__listed_resource){name, (int8_t)kind};
}

/* A group or a subscription exists by having a setting. */
static void list_configured(const repl_meta_image *image, int kinds,
                            repl__list_resources_response *reply)
{
    const repl__config_record *previous = NULL;
    const repl_meta_record *entry;
    for (size_t i = 0; (entry = repl_meta_image_entry_at(image, REPL_META_CONFIG, i)); i++) {
        const repl__config_record *config = entry->body;
        int kind = (uint8_t)config->resource_type;
        if ((kind == REPL_META_RESOURCE_GROUP || kind == REPL_META_RESOURCE_CLIENT_METRICS) &&
            (!previous || previous->resource_type != config->resource_type ||
             repl__span_order(previous->resource_name, config->resource_name)))
            list(reply, kinds, kind, config->resource_name);
        previous = config;
    }
}

static int serve_list(repl__request *request, repl_error *err)
{
    const repl__broker *broker = repl__broker_of(request);
    const repl__metadata_cache *cache = &broker->metadata_cache;
    repl__list_resources_response *reply = request->reply;
    int kinds = wanted_kinds(request);
    if (!repl__authorize_cluster(request->context, REPL__ACL_DESCRIBE_CONFIGS))
        reply->error = KAFKA_CLUSTER_AUTHORIZATION_FAILED;
    else if (!kinds)
        reply->error = KAFKA_UNSUPPORTED_VERSION;
    if (reply->error)
        return 0;
    size_t most = cache->by_name.count + 2 * cache->broker_count +
                  repl_meta_image_count(broker->image, REPL_META_CONFIG);
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->resources, most))
        return repl__request_too_large(request, err);
    reply->resources.count = 0;
    list_configured(broker->image, kinds, reply);
    for (size_t i = 0; i < cache->broker_count; i++) {
        char id[16];
        (void)snprintf(id, sizeof id, "%d", cache->brokers[i].id);
        repl__span name = repl__request_keep(request, repl__span_of(id));
        list(reply, kinds, REPL_META_RESOURCE_BROKER_LOGGER, name);
        list(reply, kinds, REPL_META_RESOURCE_BROKER, name);
    }
    REPL__LIST_EACH (link, &cache->topics)
        list(reply, kinds, REPL_META_RESOURCE_TOPIC,
             repl__span_of(REPL__OWNER(link, repl__topic, link)->name));
    return request->arena.failed ? repl__request_too_large(request, err) : 0;
}

const repl__handler repl__list_config_resources_handler = {
    .api = &repl__list_config_resources_api,
    .start = serve_list,
};

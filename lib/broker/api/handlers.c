/* The table of handlers, and ApiVersions, which lists it. */
#include "broker/api/handlers.h"

#include "broker/kraft.h"
#include "protocol/api_versions.h"
#include "protocol/fetch.h"
#include "protocol/produce.h"

#define KEY_LIMIT 128
#define ZERO_LEVELS_SINCE 4

static int serve_api_versions(repl__request *request, repl_error *err);

static const repl__handler api_versions_handler = {
    .api = &repl__api_versions_api,
    .start = serve_api_versions,
};

static const repl__handler *const usual_handlers[] = {
    &repl__produce_handler,          &repl__metadata_handler,         &repl__list_offsets_handler,
    &api_versions_handler,           &repl__init_producer_id_handler, &repl__epoch_end_handler,
    &repl__find_coordinator_handler, &repl__delete_records_handler,   NULL,
};

static const repl__handler *find_in(const repl__handler *const *handlers, int16_t key)
{
    for (; handlers && *handlers; handlers++)
        if ((*handlers)->api->key == key)
            return *handlers;
    return NULL;
}

const repl__handler *repl__handler_for(const repl_node *node, int16_t key)
{
    const repl__handler *own = find_in(node->mode->handlers, key);
    if (!own && repl__kraft_of(node))
        own = repl__forward_handler(key);
    return own ? own : find_in(usual_handlers, key);
}

static repl__api_range range_of(const repl__api *api)
{
    /* librdkafka compresses only for a server that lists Produce version 0. */
    int16_t min_version = (int16_t)(api == &repl__produce_api ? 0 : api->min_version);
    return (repl__api_range){api->key, min_version, api->max_version};
}

int repl__refuse_api_versions(int32_t correlation_id, repl_output *out, repl_error *err)
{
    repl__api_range range = range_of(&repl__api_versions_api);
    repl__api_versions_response reply = {.error = KAFKA_UNSUPPORTED_VERSION, .apis = {&range, 1}};
    return repl__response_write(&repl__api_versions_api, 0, correlation_id, &reply, out, err);
}

/* From version 5 a client may say whom it expects to have reached. */
static int16_t check_expectation(const repl_node *node, const repl__api_versions_request *asked)
{
    if ((asked->cluster_id.data != NULL) != (asked->node_id != -1))
        return KAFKA_INVALID_REQUEST;
    if (!asked->cluster_id.data)
        return KAFKA_NONE;
    bool is_this_node =
        asked->node_id == node->id && repl__span_is(asked->cluster_id, node->cluster_id);
    return is_this_node ? KAFKA_NONE : KAFKA_REBOOTSTRAP_REQUIRED;
}

/* A Java producer picks its transaction protocol by these. */
static int list_features(repl__request *request, const repl__kraft *kraft, repl_error *err)
{
    repl__api_versions_response *reply = request->reply;
    repl__supported_feature *supported =
        repl__arena_alloc(&request->arena, REPL__FEATURE_COUNT, sizeof *supported);
    repl__finalized_feature *finalized =
        repl__arena_alloc(&request->arena, REPL__FEATURE_COUNT, sizeof *finalized);
    if (!supported || !finalized)
        return repl__request_too_large(request, err);
    reply->supported_features.items = supported;
    reply->finalized_features.items = finalized;
    for (size_t i = 0; i < REPL__FEATURE_COUNT; i++) {
        const repl__feature *feature = &repl__broker_lifecycle_features[i];
        repl__span name = repl__span_of(feature->name);
        int16_t level = (int16_t)repl_meta_image_feature(kraft->image, feature->name);
        if (feature->min_level || request->version >= ZERO_LEVELS_SINCE)
            supported[reply->supported_features.count++] =
                (repl__supported_feature){name, feature->min_level, feature->max_level};
        if (level)
            finalized[reply->finalized_features.count++] =
                (repl__finalized_feature){name, level, level};
    }
    repl_meta_provenance provenance = {.size = sizeof provenance};
    (void)repl_meta_image_provenance(kraft->image, &provenance);
    reply->finalized_features_epoch = provenance.offset;
    return 0;
}

static int serve_api_versions(repl__request *request, repl_error *err)
{
    const repl__kraft *kraft = repl__kraft_of(request->node);
    repl__api_versions_response *reply = request->reply;
    reply->error = check_expectation(request->node, request->body);
    if (reply->error)
        return 0;
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->apis, KEY_LIMIT))
        return repl__request_too_large(request, err);
    reply->apis.count = 0;
    for (int16_t key = 0; key < KEY_LIMIT; key++) {
        const repl__handler *handler = repl__handler_for(request->node, key);
        repl__api_range range = range_of(handler ? handler->api : &repl__fetch_api);
        bool is_served = handler || key == repl__fetch_api.key;
        if (kraft && handler && handler->opaque)
            is_served = repl__broker_lifecycle_controller_versions(
                kraft->lifecycle, key, &range.min_version, &range.max_version);
        if (is_served)
            reply->apis.items[reply->apis.count++] = range;
    }
    return kraft ? list_features(request, kraft, err) : 0;
}

#include "quorum/api_versions.h"

#include "quorum/broker_lifecycle.h"
#include "server/server.h"

#define ZERO_LEVELS_SINCE 4

/* From version 5 a client may say whom it expects to have reached. */
static int16_t check_expectation(int32_t node_id, const char *cluster_id,
                                 const repl__api_versions_request *asked)
{
    if ((asked->cluster_id.data != NULL) != (asked->node_id != -1))
        return KAFKA_INVALID_REQUEST;
    if (!asked->cluster_id.data)
        return KAFKA_NONE;
    bool is_this_node = asked->node_id == node_id && repl__span_is(asked->cluster_id, cluster_id);
    return is_this_node ? KAFKA_NONE : KAFKA_REBOOTSTRAP_REQUIRED;
}

/* A Java producer picks its transaction protocol by these. */
static int list_features(repl__request *request, const repl_meta_image *image, repl_error *err)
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
        const repl__feature *feature = &repl__broker_features[i];
        repl__span name = repl__span_of(feature->name);
        int16_t level = (int16_t)repl_meta_image_feature(image, feature->name);
        if (feature->min_level || request->version >= ZERO_LEVELS_SINCE)
            supported[reply->supported_features.count++] =
                (repl__supported_feature){name, feature->min_level, feature->max_level};
        if (level)
            finalized[reply->finalized_features.count++] =
                (repl__finalized_feature){name, level, level};
    }
    repl_meta_provenance provenance = {.size = sizeof provenance};
    (void)repl_meta_image_provenance(image, &provenance);
    reply->finalized_features_epoch = provenance.offset;
    return 0;
}

int repl__api_versions_answer(repl__request *request, int32_t node_id, const char *cluster_id,
                              const repl_meta_image *image, repl_error *err)
{
    repl__api_versions_response *reply = request->reply;
    reply->error = check_expectation(node_id, cluster_id, request->body);
    if (reply->error)
        return 0;
    if (!repl__listener_list_apis(request->context->listener, &request->arena, reply))
        return repl__request_too_large(request, err);
    return image ? list_features(request, image, err) : 0;
}

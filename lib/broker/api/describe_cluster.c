/* DescribeCluster, answered from the image. */
#include "protocol/describe_cluster.h"
#include "broker/api/handlers.h"

#define ENDPOINT_OF_BROKERS 1
#define ENDPOINT_OF_CONTROLLERS 2

static int serve_describe_cluster(repl__request *request, repl_error *err)
{
    const repl__broker *broker = repl__broker_of(request);
    const repl__describe_cluster_request *asked = request->body;
    repl__describe_cluster_response *reply = request->reply;
    if (asked->endpoint_type != ENDPOINT_OF_BROKERS) {
        reply->error = asked->endpoint_type == ENDPOINT_OF_CONTROLLERS
                           ? KAFKA_MISMATCHED_ENDPOINT_TYPE
                           : KAFKA_UNSUPPORTED_ENDPOINT_TYPE;
        reply->message = repl__span_of("this is a broker's endpoint");
        return 0;
    }
    reply->cluster_id = repl__span_of(repl__broker_of(request)->cluster_id);
    reply->controller_id = repl__broker_of(request)->metadata_cache.controller_id;
    if (asked->include_operations)
        reply->authorized_operations = repl__cluster_operations(request->context);
    size_t count = repl_meta_image_count(broker->image, REPL_META_REGISTER_BROKER);
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->brokers, count))
        return repl__request_too_large(request, err);
    reply->brokers.count = 0;
    repl_meta_broker other = {.size = sizeof other};
    for (size_t i = 0; !repl_meta_image_broker_at(broker->image, i, &other); i++) {
        const char *host = NULL;
        int32_t port = 0;
        if ((other.fenced && !asked->include_fenced) ||
            repl_meta_image_endpoint(broker->image, other.id, request->context->listener->name,
                                     &host, &port))
            continue;
        reply->brokers.items[reply->brokers.count++] = (repl__describe_cluster_broker){
            .id = other.id,
            .host = repl__span_of(host),
            .port = port,
            .rack = other.rack ? repl__span_of(other.rack) : (repl__span){0},
            .is_fenced = other.fenced,
        };
    }
    return 0;
}

const repl__handler repl__describe_cluster_handler = {
    .api = &repl__describe_cluster_api,
    .start = serve_describe_cluster,
};

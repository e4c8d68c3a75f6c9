/* DescribeCluster, answered from the image. */
#include "protocol/describe_cluster.h"
#include "broker/kraft.h"

#define ENDPOINT_OF_BROKERS 1
#define ENDPOINT_OF_CONTROLLERS 2

static int serve_describe_cluster(repl__request *request, repl_error *err)
{
    const repl__kraft *self = repl__kraft_of(request->node);
    const repl__describe_cluster_request *asked = request->body;
    repl__describe_cluster_response *reply = request->reply;
    if (asked->endpoint_type != ENDPOINT_OF_BROKERS) {
        reply->error = asked->endpoint_type == ENDPOINT_OF_CONTROLLERS
                           ? KAFKA_MISMATCHED_ENDPOINT_TYPE
                           : KAFKA_UNSUPPORTED_ENDPOINT_TYPE;
        reply->message = repl__span_of("this is a broker's endpoint");
        return 0;
    }
    reply->cluster_id = repl__span_of(request->node->cluster_id);
    reply->controller_id = request->node->metadata_cache.controller_id;
    size_t count = repl_meta_image_count(self->image, REPL_META_REGISTER_BROKER);
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->brokers, count))
        return repl__request_too_large(request, err);
    reply->brokers.count = 0;
    repl_meta_broker broker = {.size = sizeof broker};
    for (size_t i = 0; !repl_meta_image_broker_at(self->image, i, &broker); i++) {
        const char *host = NULL;
        int32_t port = 0;
        if ((broker.fenced && !asked->include_fenced) ||
            repl_meta_image_endpoint(self->image, broker.id, self->listener, &host, &port))
            continue;
        reply->brokers.items[reply->brokers.count++] = (repl__describe_cluster_broker){
            .id = broker.id,
            .host = repl__span_of(host),
            .port = port,
            .rack = broker.rack ? repl__span_of(broker.rack) : (repl__span){0},
            .is_fenced = broker.fenced,
        };
    }
    return 0;
}

const repl__handler repl__describe_cluster_handler = {
    .api = &repl__describe_cluster_api,
    .start = serve_describe_cluster,
};

#include "server/authorizer.h"

#include "base/kafka_errors.h"
#include "server/server.h"

static repl__authorizer *authorizer_for(const repl__request_context *context)
{
    return context->is_local ? NULL : context->listener->server->authorizer;
}

static bool count(const repl__request_context *context, bool is_allowed)
{
    context->listener->server->denials += !is_allowed;
    return is_allowed;
}

bool repl__authorize_connection(const repl__request_context *context)
{
    repl__authorizer *authorizer = authorizer_for(context);
    return !authorizer || count(context, authorizer->admits(authorizer, context));
}

bool repl__authorize(const repl__request_context *context, const repl__action *action)
{
    repl__authorizer *authorizer = authorizer_for(context);
    return !authorizer || count(context, authorizer->allows(authorizer, context, action));
}

bool repl__authorize_cluster(const repl__request_context *context, repl__acl_operation operation)
{
    repl__action action = {operation, REPL__RESOURCE_CLUSTER, repl__span_of("kafka-cluster")};
    return repl__authorize(context, &action);
}

int16_t repl__authorize_topic(const repl__request_context *context, repl__acl_operation operation,
                              repl__span name)
{
    if (!authorizer_for(context))
        return KAFKA_NONE;
    if (!repl__topic_name_valid(name))
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    repl__action action = {operation, REPL__RESOURCE_TOPIC, name};
    return repl__authorize(context, &action) ? KAFKA_NONE : KAFKA_TOPIC_AUTHORIZATION_FAILED;
}

bool repl__authorize_peer(const repl__request_context *context)
{
    return context->is_peer && repl__authorize_cluster(context, REPL__ACL_CLUSTER_ACTION);
}

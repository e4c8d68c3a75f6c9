#include "server/authorizer.h"

#include "base/kafka_errors.h"
#include "server/server.h"

#define COMMON_OPERATIONS                                                                          \
    (1 << REPL__ACL_CREATE | 1 << REPL__ACL_ALTER | 1 << REPL__ACL_DESCRIBE |                      \
     1 << REPL__ACL_DESCRIBE_CONFIGS | 1 << REPL__ACL_ALTER_CONFIGS)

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

bool repl__permits(const repl__request_context *context, const repl__action *action)
{
    repl__authorizer *authorizer = authorizer_for(context);
    return !authorizer || authorizer->allows(authorizer, context, action);
}

bool repl__authorize(const repl__request_context *context, const repl__action *action)
{
    return count(context, repl__permits(context, action));
}

static repl__action on_cluster(repl__acl_operation operation)
{
    return (repl__action){operation, REPL__RESOURCE_CLUSTER, repl__span_of("kafka-cluster")};
}

bool repl__authorize_cluster(const repl__request_context *context, repl__acl_operation operation)
{
    repl__action action = on_cluster(operation);
    return repl__authorize(context, &action);
}

static int32_t permitted(const repl__request_context *context, repl__action action, int32_t bits)
{
    for (int operation = REPL__ACL_READ; operation <= REPL__ACL_IDEMPOTENT_WRITE; operation++) {
        action.operation = (repl__acl_operation)operation;
        if (bits & 1 << operation && !repl__permits(context, &action))
            bits &= ~(1 << operation);
    }
    return bits;
}

int32_t repl__topic_operations(const repl__request_context *context, repl__span name)
{
    return permitted(context, (repl__action){REPL__ACL_READ, REPL__RESOURCE_TOPIC, name},
                     COMMON_OPERATIONS | 1 << REPL__ACL_READ | 1 << REPL__ACL_WRITE |
                         1 << REPL__ACL_DELETE);
}

int32_t repl__group_operations(const repl__request_context *context, repl__span name)
{
    return permitted(context, (repl__action){REPL__ACL_READ, REPL__RESOURCE_GROUP, name},
                     1 << REPL__ACL_READ | 1 << REPL__ACL_DESCRIBE | 1 << REPL__ACL_DELETE |
                         1 << REPL__ACL_DESCRIBE_CONFIGS | 1 << REPL__ACL_ALTER_CONFIGS);
}

/* An authorizer is asked about CLUSTER_ACTION only for a peer. */
int32_t repl__cluster_operations(const repl__request_context *context)
{
    bool may_be_broker = context->is_peer || !authorizer_for(context);
    return permitted(context, on_cluster(REPL__ACL_DESCRIBE),
                     COMMON_OPERATIONS | 1 << REPL__ACL_IDEMPOTENT_WRITE |
                         may_be_broker << REPL__ACL_CLUSTER_ACTION);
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

int16_t repl__authorize_group(const repl__request_context *context, repl__acl_operation operation,
                              repl__span name)
{
    repl__action action = {operation, REPL__RESOURCE_GROUP, name};
    return repl__authorize(context, &action) ? KAFKA_NONE : KAFKA_GROUP_AUTHORIZATION_FAILED;
}

int16_t repl__authorize_transactional_id(const repl__request_context *context,
                                         repl__acl_operation operation, repl__span name)
{
    repl__action action = {operation, REPL__RESOURCE_TRANSACTIONAL_ID, name};
    return repl__authorize(context, &action) ? KAFKA_NONE
                                             : KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
}

bool repl__authorize_peer(const repl__request_context *context)
{
    return context->is_peer && repl__authorize_cluster(context, REPL__ACL_CLUSTER_ACTION);
}

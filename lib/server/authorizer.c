#include "server/authorizer.h"

#include "base/kafka_errors.h"
#include "server/security.h"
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

bool repl__server_enforces_acls(const repl__server *server)
{
    return server->security && server->security->enforces_acls;
}

bool repl__authorize_connection(const repl__request_context *context)
{
    repl__authorizer *authorizer = authorizer_for(context);
    return !authorizer || count(context, authorizer->admits(authorizer, context));
}

bool repl__is_under_acls(const repl__request_context *context)
{
    return repl__server_enforces_acls(context->listener->server) &&
           (!context->is_local || context->is_forwarded);
}

static bool passes_acls(const repl__request_context *context, const repl__action *action)
{
    return !repl__is_under_acls(context) ||
           repl__security_allows(context->listener->server->security, context, action);
}

static bool passes_authorizer(const repl__request_context *context, const repl__action *action)
{
    repl__authorizer *authorizer = authorizer_for(context);
    if (!authorizer)
        return true;
    return (action->resource_type != REPL__RESOURCE_TOPIC ||
            repl__topic_name_valid(action->resource_name)) &&
           authorizer->allows(authorizer, context, action);
}

static void report(const repl__request_context *context, const repl__action *action)
{
    /* By Kafka's numbers, as kafka-acls.sh writes them. */
    static const char *const operations[] = {[REPL__ACL_READ] = "Read",
                                             "Write",
                                             "Create",
                                             "Delete",
                                             "Alter",
                                             "Describe",
                                             "ClusterAction",
                                             "DescribeConfigs",
                                             "AlterConfigs",
                                             "IdempotentWrite",
                                             "CreateTokens",
                                             "DescribeTokens",
                                             "TwoPhaseCommit"};
    static const char *const resources[] = {[REPL__RESOURCE_TOPIC] = "topic",
                                            "group",
                                            "cluster",
                                            "transactional id",
                                            "delegation token",
                                            "user"};
    repl__server *server = context->listener->server;
    const repl__principal *who = &context->principal;
    char address[REPL__IP_TEXT_BYTES];
    if (!repl__security_may_report(server->security))
        return;
    repl__ip_format(&context->address, address);
    repl__say(server->engine, REPL_LEVEL_INFO, "the ACLs refuse %.*s:%.*s at %s %s on %s %.*s",
              REPL__QUOTED(who->kind), REPL__QUOTED(who->name), address,
              operations[action->operation], resources[action->resource_type],
              REPL__QUOTED(action->resource_name));
}

bool repl__permits(const repl__request_context *context, const repl__action *action)
{
    return passes_acls(context, action) && passes_authorizer(context, action);
}

bool repl__authorize(const repl__request_context *context, const repl__action *action)
{
    if (passes_acls(context, action))
        return count(context, passes_authorizer(context, action));
    report(context, action);
    return count(context, false);
}

static repl__action on_cluster(repl__acl_operation operation)
{
    return (repl__action){operation, REPL__RESOURCE_CLUSTER, repl__span_of(REPL__CLUSTER_RESOURCE)};
}

bool repl__authorize_cluster(const repl__request_context *context, repl__acl_operation operation)
{
    repl__action action = on_cluster(operation);
    return repl__authorize(context, &action);
}

bool repl__authorize_idempotence(const repl__request_context *context)
{
    repl__action action = on_cluster(REPL__ACL_IDEMPOTENT_WRITE);
    if (repl__is_under_acls(context) &&
        repl__security_may_write_any_topic(context->listener->server->security, context))
        return count(context, passes_authorizer(context, &action));
    return repl__authorize(context, &action);
}

bool repl__authorize_forwarding(const repl__request_context *context, repl__acl_operation operation)
{
    repl__action action = on_cluster(operation);
    return count(context, passes_authorizer(context, &action));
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
    repl__action describe = on_cluster(REPL__ACL_DESCRIBE);
    if (!passes_acls(context, &describe))
        return 0;
    return permitted(context, describe,
                     COMMON_OPERATIONS | 1 << REPL__ACL_IDEMPOTENT_WRITE |
                         may_be_broker << REPL__ACL_CLUSTER_ACTION);
}

int16_t repl__authorize_topic(const repl__request_context *context, repl__acl_operation operation,
                              repl__span name)
{
    if (!authorizer_for(context) && !repl__is_under_acls(context))
        return KAFKA_NONE;
    repl__action action = {operation, REPL__RESOURCE_TOPIC, name};
    if (!repl__topic_name_valid(name) && passes_acls(context, &action))
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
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

static bool is_found_as_peer(const repl__request_context *context, repl__security *security)
{
    const repl__listener *listener = context->listener;
    if (!security->finds_peers || context->is_forwarded ||
        (listener->twin && !listener->is_controller))
        return false;
    repl__action action = on_cluster(REPL__ACL_CLUSTER_ACTION);
    if (security->enforces_acls)
        return repl__permits(context, &action);
    return security->takes_any_peer ||
           (security->brokers && security->brokers->is_broker(security->brokers, &context->address,
                                                              listener->is_controller));
}

/* The reply has only a code, so this is all that the operator of a Java broker has to go by. */
static void report_stranger(const repl__request_context *context, repl__security *security)
{
    repl__action action = on_cluster(REPL__ACL_CLUSTER_ACTION);
    char address[REPL__IP_TEXT_BYTES];
    if (!passes_acls(context, &action)) {
        report(context, &action);
    } else if (repl__security_may_report(security)) {
        repl__ip_format(&context->address, address);
        repl__say(security->engine, REPL_LEVEL_WARNING,
                  "the controller does not take %s as a peer; if it is a broker of this cluster, "
                  "list it and the other brokers in repl.peers",
                  address);
    }
}

bool repl__authorize_peer(const repl__request_context *context)
{
    if (context->is_peer)
        return repl__authorize_cluster(context, REPL__ACL_CLUSTER_ACTION);
    repl__security *security = context->listener->server->security;
    if (!security)
        return false;
    if (is_found_as_peer(context, security))
        return true;
    /* On a broker's listener every Fetch comes here, and a client has not been refused anything. */
    if (context->listener->is_controller && !context->is_forwarded)
        report_stranger(context, security);
    return false;
}

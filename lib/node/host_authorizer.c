#include "node/host_authorizer.h"

#define TOPIC_NAME_BYTES 256

/* The callback's operations are coarser than Kafka's. What has no row here is refused. */
static const struct {
    repl__resource_type resource_type;
    repl__acl_operation operation;
    uint32_t access;
} accesses[] = {
    {REPL__RESOURCE_TOPIC, REPL__ACL_READ, REPL_ACCESS_READ},
    {REPL__RESOURCE_TOPIC, REPL__ACL_WRITE, REPL_ACCESS_WRITE},
    {REPL__RESOURCE_TOPIC, REPL__ACL_DELETE, REPL_ACCESS_DELETE},
    {REPL__RESOURCE_TOPIC, REPL__ACL_DESCRIBE, REPL_ACCESS_DESCRIBE},
    {REPL__RESOURCE_TOPIC, REPL__ACL_DESCRIBE_CONFIGS, REPL_ACCESS_DESCRIBE},
    {REPL__RESOURCE_CLUSTER, REPL__ACL_CLUSTER_ACTION, REPL_ACCESS_REPLICATE},
    {REPL__RESOURCE_CLUSTER, REPL__ACL_IDEMPOTENT_WRITE, REPL_ACCESS_IDEMPOTENT},
    {REPL__RESOURCE_CLUSTER, REPL__ACL_DESCRIBE, REPL_ACCESS_ADMINISTER},
    {REPL__RESOURCE_CLUSTER, REPL__ACL_ALTER, REPL_ACCESS_ADMINISTER},
    {REPL__RESOURCE_CLUSTER, REPL__ACL_CREATE, REPL_ACCESS_ADMINISTER},
    {REPL__RESOURCE_CLUSTER, REPL__ACL_DELETE, REPL_ACCESS_ADMINISTER},
    {REPL__RESOURCE_CLUSTER, REPL__ACL_DESCRIBE_CONFIGS, REPL_ACCESS_ADMINISTER},
    {REPL__RESOURCE_CLUSTER, REPL__ACL_ALTER_CONFIGS, REPL_ACCESS_ADMINISTER},
    {REPL__RESOURCE_TOPIC, REPL__ACL_CREATE, REPL_ACCESS_ADMINISTER},
    {REPL__RESOURCE_TOPIC, REPL__ACL_ALTER, REPL_ACCESS_ADMINISTER},
    {REPL__RESOURCE_TOPIC, REPL__ACL_ALTER_CONFIGS, REPL_ACCESS_ADMINISTER},
    {REPL__RESOURCE_GROUP, REPL__ACL_DESCRIBE_CONFIGS, REPL_ACCESS_ADMINISTER},
    {REPL__RESOURCE_GROUP, REPL__ACL_ALTER_CONFIGS, REPL_ACCESS_ADMINISTER},
    {REPL__RESOURCE_GROUP, REPL__ACL_DELETE, REPL_ACCESS_ADMINISTER},
    {REPL__RESOURCE_TRANSACTIONAL_ID, REPL__ACL_WRITE, REPL_ACCESS_IDEMPOTENT},
    {REPL__RESOURCE_TRANSACTIONAL_ID, REPL__ACL_DESCRIBE, REPL_ACCESS_IDEMPOTENT},
};

static bool ask_host(repl__authorizer *base, const repl__request_context *context, uint32_t access,
                     const char *topic)
{
    const repl__host_authorizer *self = REPL__OWNER(base, repl__host_authorizer, base);
    repl_engine *engine = context->listener->server->engine;
    repl__callback_begin(engine);
    bool is_allowed = self->authorize(self->user, context->conn, access, topic) != 0;
    repl__callback_end(engine);
    return is_allowed;
}

static bool admits(repl__authorizer *base, const repl__request_context *context)
{
    return ask_host(base, context, REPL_ACCESS_CONNECT, NULL);
}

static bool allows(repl__authorizer *base, const repl__request_context *context,
                   const repl__action *action)
{
    if (context->reaches_controller && action->operation != REPL__ACL_CLUSTER_ACTION)
        return ask_host(base, context, REPL_ACCESS_ADMINISTER, NULL);
    /* The callback has no word for a group. It is asked about each topic that the group uses. */
    if (action->resource_type == REPL__RESOURCE_GROUP &&
        (action->operation == REPL__ACL_READ || action->operation == REPL__ACL_DESCRIBE))
        return true;
    char topic[TOPIC_NAME_BYTES];
    bool has_topic = action->resource_type == REPL__RESOURCE_TOPIC;
    if (has_topic) {
        memcpy(topic, action->resource_name.data, action->resource_name.length);
        topic[action->resource_name.length] = '\0';
    }
    for (size_t i = 0; i < REPL__COUNT(accesses); i++)
        if (accesses[i].resource_type == action->resource_type &&
            accesses[i].operation == action->operation)
            return ask_host(base, context, accesses[i].access,
                            has_topic && accesses[i].access != REPL_ACCESS_ADMINISTER ? topic
                                                                                      : NULL);
    return false;
}

void repl__host_authorizer_install(repl__host_authorizer *self, repl__server *server,
                                   repl_authorize_fn authorize, void *user)
{
    *self = (repl__host_authorizer){{admits, allows}, authorize, user};
    if (authorize)
        server->authorizer = &self->base;
}

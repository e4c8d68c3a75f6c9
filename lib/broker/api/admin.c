/* The requests that a controller decides and librepl can read. The controller holds each item to
 * the ACLs, for the client's principal. A host's callback is asked here, for the whole request. */
#include "broker/admin.h"
#include "broker/api/handlers.h"
#include "controller/security.h"
#include "protocol/acls.h"
#include "protocol/client_quotas.h"
#include "protocol/create_partitions.h"
#include "protocol/delete_topics.h"
#include "protocol/elect_leaders.h"
#include "protocol/reassignments.h"
#include "protocol/registration.h"
#include "protocol/scram_credentials.h"
#include "protocol/update_features.h"

/* Then the client hears of its success all the same, and a Produce waits for its own log. */
#define PATIENCE_MS 2000

typedef struct admin_handler {
    repl__handler handler;
    const repl__operation *operation;
    repl__acl_operation access; /* On the cluster. */
    int16_t refusal;
} admin_handler;

typedef struct served_call {
    repl__admin_call call;
    repl__request_wait wait;
    repl_error failure; /* There is no reply, so the connection closes. */
} served_call;

static void on_done(repl__admin_call *call, const repl_error *failure)
{
    served_call *self = REPL__OWNER(call, served_call, call);
    if (failure)
        repl__error_copy(&self->failure, failure);
    repl__wait_end(&self->wait);
}

static void on_cancel(repl__request_wait *wait)
{
    served_call *self = REPL__OWNER(wait, served_call, wait);
    repl__admin_cancel(&self->call);
    if (!self->call.is_answered)
        (void)repl__call_refuse(&self->call.call, KAFKA_REQUEST_TIMED_OUT,
                                "no controller answered in time", &self->failure);
}

static int refuse_client(const admin_handler *kind, const repl__controller_call *call,
                         repl_error *err)
{
    int rc = repl__call_refuse(call, kind->refusal, "not authorized", err);
    repl__alter_configs_response *reply = call->reply;
    bool is_about_resources = kind->handler.api->response == repl__alter_configs_api.response;
    for (size_t i = 0; !rc && is_about_resources && i < reply->resources.count; i++) {
        repl__altered_resource *result = &reply->resources.items[i];
        if (result->kind == REPL_META_RESOURCE_TOPIC)
            result->error = KAFKA_TOPIC_AUTHORIZATION_FAILED;
        else if (result->kind == REPL_META_RESOURCE_GROUP)
            result->error = KAFKA_GROUP_AUTHORIZATION_FAILED;
    }
    return rc;
}

static int start_call(repl__request *request, repl_error *err)
{
    repl__broker *broker = repl__broker_of(request);
    const admin_handler *kind = (const admin_handler *)request->handler;
    repl__controller_call call = {kind->operation, request->body,    request->reply,
                                  &request->arena, request->version, request->context};
    if (!repl__authorize_forwarding(request->context, kind->access))
        return refuse_client(kind, &call, err);
    served_call *self = request->state = repl__arena_alloc(&request->arena, 1, sizeof *self);
    if (!self)
        return repl__request_too_large(request, err);
    *self = (served_call){.call = {.call = call,
                                   .client_id = repl__request_client_id(request),
                                   .patience_ms = PATIENCE_MS,
                                   .done = on_done},
                          .wait.cancel = on_cancel,
                          .failure = REPL__ERROR_INIT};
    bool is_complete = false;
    int rc = repl__admin_start(broker, &self->call, &is_complete, err);
    if (!rc && !is_complete)
        repl__wait_begin(request, &self->wait, true);
    return rc;
}

static int finish_call(repl__request *request, repl_error *err)
{
    const served_call *self = request->state;
    return self && self->failure.code ? repl__error_copy(err, &self->failure) : 0;
}

/* The versions that work are those that both this broker and its controller know. */
static bool advertise(void *service, repl__api_range *range)
{
    const repl__broker *broker = service;
    int16_t least = 0;
    int16_t most = 0;
    if (!broker->lifecycle ||
        !repl__controller_versions(broker->lifecycle, range->key, &least, &most))
        return false;
    range->min_version = REPL__MAX(range->min_version, least);
    range->max_version = REPL__MIN(range->max_version, most);
    return range->min_version <= range->max_version;
}

#define ADMIN(name, needed, resource)                                                              \
    {                                                                                              \
        {.api = &repl__##name##_api,                                                               \
         .start = start_call,                                                                      \
         .finish = finish_call,                                                                    \
         .advertise = advertise},                                                                  \
            &repl__##name##_operation, REPL__ACL_##needed, KAFKA_##resource##_AUTHORIZATION_FAILED \
    }

static const admin_handler handlers[] = {
    ADMIN(create_topics, CREATE, TOPIC),
    ADMIN(delete_topics, DELETE, TOPIC),
    ADMIN(create_partitions, ALTER, TOPIC),
    ADMIN(alter_configs, ALTER_CONFIGS, CLUSTER),
    ADMIN(incremental_alter_configs, ALTER_CONFIGS, CLUSTER),
    ADMIN(elect_leaders, ALTER, CLUSTER),
    ADMIN(reassign, ALTER, CLUSTER),
    ADMIN(list_reassignments, DESCRIBE, CLUSTER),
    ADMIN(update_features, ALTER, CLUSTER),
    ADMIN(unregister_broker, ALTER, CLUSTER),
    ADMIN(unregister_controller, ALTER, CLUSTER),
    ADMIN(create_acls, ALTER, CLUSTER),
    ADMIN(delete_acls, ALTER, CLUSTER),
    ADMIN(alter_quotas, ALTER_CONFIGS, CLUSTER),
    ADMIN(alter_credentials, ALTER, CLUSTER),
};

void repl__broker_add_admin(repl__broker *broker, repl__listener *listener)
{
    for (size_t i = 0; i < REPL__COUNT(handlers); i++)
        repl__listener_add(listener, &handlers[i].handler, broker);
}

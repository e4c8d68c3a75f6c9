/* FindCoordinator. The first one creates the coordinator's topic. Kafka then answers that there is
 * no coordinator and lets the client ask again; this waits a moment, so that it seldom has to.
 *
 * A node with no coordinator serves it too, because librdkafka uses lz4 only with a server that
 * lists it. */
#include "protocol/find_coordinator.h"
#include "broker/admin.h"
#include "broker/api/handlers.h"
#include "broker/coordinators.h"
#include "broker/endpoints.h"
#include "broker/partition.h"

#define KEY_LIST_SINCE 4
#define MOST_WAIT_MS 1000

typedef struct search {
    repl__request *request;
    repl__request_wait wait;
    repl__task opened;
    repl__admin_call call;
    repl__creatable_topic topic;
    repl__create_topics_request create;
    repl__create_topics_response created;
    repl__span refusal; /* Why the topic could not be created. */
} search;

static const repl__span *keys_of(const repl__request *request, size_t *count)
{
    const repl__find_coordinator_request *asked = request->body;
    *count = request->version < KEY_LIST_SINCE ? 1 : asked->keys.count;
    return request->version < KEY_LIST_SINCE ? &asked->key : asked->keys.items;
}

static int key_type_of(const repl__request *request)
{
    return ((const repl__find_coordinator_request *)request->body)->key_type;
}

static int16_t authorize(const repl__request *request, repl__span key)
{
    switch (key_type_of(request)) {
    case REPL__COORDINATOR_GROUP:
        return repl__authorize_group(request->context, REPL__ACL_DESCRIBE, key);
    case REPL__COORDINATOR_TRANSACTION:
        return repl__authorize_transactional_id(request->context, REPL__ACL_DESCRIBE, key);
    case REPL__COORDINATOR_SHARE:
        return repl__authorize_peer(request->context) ? KAFKA_NONE
                                                      : KAFKA_CLUSTER_AUTHORIZATION_FAILED;
    default:
        return KAFKA_INVALID_REQUEST;
    }
}

static const char *why_none(const repl__broker *broker, int key_type)
{
    if (key_type == REPL__COORDINATOR_SHARE)
        return "librepl has no share groups";
    return broker->image ? "this server is a read-only mirror, and has no transactions"
                         : "this server has no controller, and so no groups or transactions";
}

static void find(const search *self, repl__find_coordinator_result *result)
{
    const repl__broker *broker = repl__broker_of(self->request);
    int key_type = key_type_of(self->request);
    const repl__broker_metadata *host = repl__coordinator_of(broker, key_type, result->key);
    bool may_be_here = repl__broker_coordinates(broker, key_type);
    bool is_found = host && (may_be_here || host->id != broker->id);
    repl__broker_endpoint at;
    if (is_found &&
        repl__broker_endpoint_on(broker, self->request->context->listener, host->id, &at)) {
        result->node_id = host->id;
        result->host = repl__request_keep(self->request, at.host);
        result->port = at.port;
    } else if (is_found || may_be_here) {
        result->error = KAFKA_COORDINATOR_NOT_AVAILABLE;
        result->message = self->refusal;
    } else {
        result->error = KAFKA_POLICY_VIOLATION;
        result->message = repl__span_of(why_none(broker, key_type));
    }
}

static int answer(repl__request *request, repl_error *err)
{
    repl__find_coordinator_response *reply = request->reply;
    for (size_t i = 0; i < reply->results.count; i++)
        if (!reply->results.items[i].error)
            find(request->state, &reply->results.items[i]);
    if (request->version < KEY_LIST_SINCE) {
        const repl__find_coordinator_result *only = reply->results.items;
        reply->error = only->error;
        reply->message = only->message;
        reply->node_id = only->node_id;
        reply->host = only->host;
        reply->port = only->port;
    }
    return request->arena.failed ? repl__request_too_large(request, err) : 0;
}

/* The client's next request would be told to wait, and it would take its time over that. */
static void await_log(repl__task *task)
{
    search *self = REPL__OWNER(task, search, opened);
    repl__broker *broker = repl__broker_of(self->request);
    size_t count = 0;
    repl__partition *partition = repl__coordinator_partition(broker, key_type_of(self->request),
                                                             *keys_of(self->request, &count));
    if (repl__partition_is_opening(partition) && partition->assignment.role == REPL__ROLE_LEADER) {
        if (partition->log)
            repl__log_hasten(partition->log);
        repl__list_append(&partition->waiters, &task->link);
    } else if (!partition && self->call.is_answered && !self->refusal.data) {
        repl__list_append(&broker->image_waiters, &task->link);
    } else {
        repl__wait_end(&self->wait);
    }
}

static void on_created(repl__admin_call *call, const repl_error *failure)
{
    search *self = REPL__OWNER(call, search, call);
    repl__broker *broker = repl__broker_of(self->request);
    const repl__created_topic *result = self->created.topics.items;
    if (!failure && self->created.topics.count && result->error &&
        result->error != KAFKA_TOPIC_ALREADY_EXISTS) {
        self->refusal = repl__request_keep(self->request, result->message);
        if (broker->coordinator_topic_refusal != result->error && self->refusal.data)
            repl__say(broker->engine, REPL_LEVEL_WARNING, "cannot create %s yet: %.*s",
                      self->topic.name.data, (int)self->refusal.length, self->refusal.data);
        broker->coordinator_topic_refusal = result->error;
    }
    await_log(&self->opened);
}

static void on_cancel(repl__request_wait *wait)
{
    search *self = REPL__OWNER(wait, search, wait);
    repl__admin_cancel(&self->call);
    repl__task_cancel(&self->opened);
}

/* The node asks in its own name, since a client needs no right to create this topic. */
static int create_topic(search *self, repl_error *err)
{
    repl__request *request = self->request;
    repl__broker *broker = repl__broker_of(request);
    if (!repl__describe_coordinator_topic(broker, key_type_of(request), &request->arena,
                                          &self->topic))
        return repl__request_too_large(request, err);
    self->create = (repl__create_topics_request){
        .topics = {&self->topic, 1},
        .timeout_ms = (int32_t)repl__setting(broker->engine, REPL__REQUEST_TIMEOUT_MS)};
    self->call = (repl__admin_call){
        .call = {&repl__create_topics_operation, &self->create, &self->created, &request->arena,
                 repl__admin_version(broker, &repl__create_topics_api), NULL},
        .done = on_created};
    bool is_complete = false;
    int rc = repl__admin_start(broker, &self->call, &is_complete, err);
    if (is_complete)
        repl__wait_end(&self->wait);
    return rc;
}

static int serve_find_coordinator(repl__request *request, repl_error *err)
{
    const repl__broker *broker = repl__broker_of(request);
    repl__find_coordinator_response *reply = request->reply;
    size_t count = 0;
    const repl__span *keys = keys_of(request, &count);
    search *self = request->state = repl__arena_alloc(&request->arena, 1, sizeof *self);
    if (!self || !REPL__ARRAY_ALLOC(&request->arena, reply->results, count))
        return repl__request_too_large(request, err);
    *self = (search){.request = request, .wait.cancel = on_cancel, .opened.run = await_log};
    bool is_any_allowed = false;
    for (size_t i = 0; i < count; i++) {
        reply->results.items[i] = (repl__find_coordinator_result){
            .key = keys[i], .node_id = -1, .port = -1, .error = authorize(request, keys[i])};
        is_any_allowed |= !reply->results.items[i].error;
    }
    if (!is_any_allowed || !repl__broker_coordinates(broker, key_type_of(request)) ||
        !broker->image)
        return 0;
    request->timeout_ms = MOST_WAIT_MS;
    repl__wait_begin(request, &self->wait, true);
    if (!repl__coordinator_partition(broker, key_type_of(request), keys[0]))
        return create_topic(self, err);
    await_log(&self->opened);
    return 0;
}

const repl__handler repl__find_coordinator_handler = {
    .api = &repl__find_coordinator_api,
    .start = serve_find_coordinator,
    .finish = answer,
};

#include "coordinator/group/requests.h"

#include <librepl/conn.h>
#include <stdio.h>

#include "protocol/copy.h"

typedef struct walk {
    repl__request_wait wait;
    repl__task task;
    repl__request *request;
    size_t next, count;
    bool (*step)(repl__request *request, size_t index);
} walk;

int repl__group_request_finish(repl__request *request, repl_error *err)
{
    return request->arena.failed ? repl__request_too_large(request, err) : 0;
}

static int16_t find_groups(const repl__request *request, repl__span group_id, repl__groups **groups)
{
    repl__shard *shard = NULL;
    int16_t code = repl__shard_for(request->service, group_id, &shard);
    if (!code)
        *groups = shard->state;
    return code;
}

int16_t repl__groups_for(const repl__request *request, repl__acl_operation operation,
                         repl__span group_id, repl__groups **groups)
{
    int16_t code = repl__authorize_group(request->context, operation, group_id);
    return code ? code : find_groups(request, group_id, groups);
}

int16_t repl__groups_for_named(const repl__request *request, repl__acl_operation operation,
                               repl__span group_id, repl__groups **groups)
{
    int16_t code = repl__authorize_group(request->context, operation, group_id);
    if (!code && !group_id.length)
        code = KAFKA_INVALID_GROUP_ID;
    return code ? code : find_groups(request, group_id, groups);
}

const repl__broker *repl__request_broker(const repl__request *request)
{
    return ((const repl__coordinator *)request->service)->broker;
}

bool repl__may_describe_topic(const repl__request *request, repl__span name)
{
    return repl__topic_name_valid(name) &&
           repl__permits(request->context,
                         &(repl__action){REPL__ACL_DESCRIBE, REPL__RESOURCE_TOPIC, name});
}

repl__span repl__request_client_host(repl__request *request)
{
    char text[sizeof(repl__address) + 1];
    const char *host = repl_conn_host(request->context->conn);
    (void)snprintf(text, sizeof text, "/%s", host ? host : "");
    return repl__request_keep(request, repl__span_of(text));
}

int16_t repl__write_refusal(const repl__groups *groups, int16_t kafka_code)
{
    if (kafka_code != KAFKA_MESSAGE_TOO_LARGE)
        return kafka_code;
    repl__groups_warn(groups, "max.message.bytes of __consumer_offsets");
    return KAFKA_UNKNOWN_SERVER_ERROR;
}

void repl__reply_keep(repl__request *request)
{
    (void)repl__codec_keep(&request->arena, request->handler->api->response, request->reply);
}

void repl__reply_hold(repl__request *request, const repl__groups *groups, repl__refuse_fn *refuse,
                      void *part)
{
    if (repl__reply_at_commit(request, groups->shard, refuse, part, NULL))
        request->arena.failed = true;
}

static void go_on(repl__task *task)
{
    walk *self = REPL__OWNER(task, walk, task);
    repl_engine *engine = repl__request_broker(self->request)->engine;
    do {
        self->next += self->step(self->request, self->next);
        repl__turn_spend(engine, 1);
    } while (self->next < self->count && !self->request->arena.failed &&
             !repl__turn_is_spent(engine));
    if (self->next == self->count || self->request->arena.failed) {
        repl__wait_end(&self->wait);
        return;
    }
    repl__wait_begin(self->request, &self->wait, true);
    repl__task_yield(engine, task);
}

/* There is no timeout, so the connection has closed. */
static void stop_walking(repl__request_wait *wait)
{
    repl__task_cancel(&REPL__OWNER(wait, walk, wait)->task);
}

void repl__request_each(repl__request *request, size_t count,
                        bool (*step)(repl__request *request, size_t index))
{
    walk *self = count ? repl__arena_alloc(&request->arena, 1, sizeof *self) : NULL;
    if (!self)
        return;
    *self = (walk){.wait.cancel = stop_walking,
                   .task.run = go_on,
                   .request = request,
                   .count = count,
                   .step = step};
    request->timeout_ms = REPL__NO_TIMEOUT;
    go_on(&self->task);
}

static void abandon(repl__request_wait *wait)
{
    *REPL__OWNER(wait, repl__parked, wait)->slot = NULL;
}

void repl__park(repl__request *request, repl__parked **slot)
{
    *slot = repl__arena_alloc(&request->arena, 1, sizeof **slot);
    if (!*slot)
        return;
    **slot = (repl__parked){.wait.cancel = abandon, .request = request, .slot = slot};
    request->timeout_ms = REPL__NO_TIMEOUT;
    repl__wait_begin(request, &(*slot)->wait, false);
}

repl__request *repl__unpark(repl__parked **slot)
{
    repl__parked *parked = *slot;
    if (!parked)
        return NULL;
    *slot = NULL;
    repl__wait_end(&parked->wait);
    return parked->request;
}

void repl__join_refuse(repl__request *request, void *part, int16_t kafka_code)
{
    (void)part;
    repl__join_group_response *reply = request ? request->reply : NULL;
    if (reply)
        *reply = (repl__join_group_response){
            .error = kafka_code, .generation = -1, .member_id = reply->member_id};
}

void repl__sync_refuse(repl__request *request, void *part, int16_t kafka_code)
{
    (void)part;
    if (request)
        *(repl__sync_group_response *)request->reply =
            (repl__sync_group_response){.error = kafka_code};
}

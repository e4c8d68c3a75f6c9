/* InitProducerId, for idempotent producers. Transactional ones belong to a coordinator. */
#include "protocol/init_producer_id.h"
#include "broker/api/handlers.h"
#include "broker/producer_ids.h"

typedef struct id_wait {
    repl__request_wait wait;
    repl__producer_id_wait id;
    repl__request *request;
} id_wait;

static void fill_reply(repl__request *request, int64_t id)
{
    repl__init_producer_id_response *reply = request->reply;
    /* Clients retry this error, which also suits a wait that times out. */
    reply->error = id < 0 ? KAFKA_COORDINATOR_LOAD_IN_PROGRESS : KAFKA_NONE;
    if (id >= 0) {
        reply->producer_id = id;
        reply->producer_epoch = 0;
    }
}

static void on_id(repl__producer_id_wait *wait)
{
    id_wait *self = REPL__OWNER(wait, id_wait, id);
    fill_reply(self->request, wait->id);
    repl__wait_end(&self->wait);
}

static void on_cancel(repl__request_wait *wait)
{
    repl__unlink(&REPL__OWNER(wait, id_wait, wait)->id.link);
}

static int16_t check_request(repl__request *request)
{
    const repl__init_producer_id_request *asked = request->body;
    if (asked->transactional_id.data)
        return KAFKA_NOT_COORDINATOR;
    if (!repl__broker_of(request)->hooks->next_producer_id ||
        !repl__authorize_idempotence(request->context))
        return KAFKA_CLUSTER_AUTHORIZATION_FAILED;
    if ((asked->producer_id == -1) != (asked->producer_epoch == -1))
        return KAFKA_INVALID_REQUEST;
    return KAFKA_NONE;
}

static int serve_init_producer_id(repl__request *request, repl_error *err)
{
    repl__init_producer_id_response *reply = request->reply;
    reply->error = check_request(request);
    if (reply->error)
        return 0;
    id_wait *self = repl__arena_alloc(&request->arena, 1, sizeof *self);
    if (!self)
        return repl__request_too_large(request, err);
    *self = (id_wait){.wait.cancel = on_cancel, .id.done = on_id, .request = request};
    if (!repl__broker_take_producer_id(repl__broker_of(request), &self->id))
        repl__wait_begin(request, &self->wait, false);
    fill_reply(request, self->id.id);
    return 0;
}

const repl__handler repl__init_producer_id_handler = {
    .api = &repl__init_producer_id_api,
    .start = serve_init_producer_id,
};

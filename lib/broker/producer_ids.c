#include "broker/producer_ids.h"

#include "broker/api/handlers.h"
#include "protocol/init_producer_id.h"
#include "server/server_conn.h"
#include "store/store.h"

typedef struct id_wait {
    repl__wait wait;
    repl__link link;
    repl__request *request;
} id_wait;

int repl__next_own_producer_id(repl__mode *mode, int64_t *id, repl_error *err)
{
    repl_node *node = mode->node;
    for (;;) {
        int rc = repl__store_next_producer_id(node->store, node->least_producer_id, id, err);
        if (rc)
            return rc;
        if (*id > INT64_MAX - (int64_t)2 * REPL__NODE_STRIDE)
            return repl__fail(err, REPL_ELIMIT, "the producer ids are used up");
        node->least_producer_id = repl__own_number_above(*id, node->id);
        if (repl__number_belongs_to(*id, node->id))
            return 0;
    }
}

/* False if the request has to wait. */
static bool try_answer(repl__request *request)
{
    repl__mode *mode = request->node->mode;
    repl__init_producer_id_response *reply = request->reply;
    repl_error err = REPL__ERROR_INIT;
    int64_t id = -1;
    int rc = mode->ops->next_producer_id(mode, &id, &err);
    /* Clients retry this error, which also suits a wait that times out. */
    reply->error = rc ? KAFKA_COORDINATOR_LOAD_IN_PROGRESS : KAFKA_NONE;
    if (!rc) {
        reply->producer_id = id;
        reply->producer_epoch = 0;
    } else if (rc != REPL_EAGAIN) {
        repl__say(request->node->engine, REPL_LEVEL_ERROR, "no producer id: %s", err.message);
    }
    return rc != REPL_EAGAIN;
}

void repl__broker_wake_producers(repl_node *node)
{
    REPL__LIST_EACH (link, &node->producer_id_waits) {
        id_wait *waiting = REPL__OWNER(link, id_wait, link);
        if (!try_answer(waiting->request))
            return;
        repl__unlink(link);
        repl__wait_end(&waiting->wait);
    }
}

static void on_cancel(repl__wait *wait)
{
    repl__unlink(&REPL__OWNER(wait, id_wait, wait)->link);
}

static int16_t check_request(repl__request *request)
{
    const repl__init_producer_id_request *asked = request->body;
    if (asked->transactional_id.data)
        return KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
    if (!request->node->mode->ops->next_producer_id ||
        !repl__server_conn_may(request->server_conn, REPL_ACCESS_IDEMPOTENT, NULL))
        return KAFKA_CLUSTER_AUTHORIZATION_FAILED;
    if ((asked->producer_id == -1) != (asked->producer_epoch == -1))
        return KAFKA_INVALID_REQUEST;
    return KAFKA_NONE;
}

static int serve_init_producer_id(repl__request *request, repl_error *err)
{
    repl__init_producer_id_response *reply = request->reply;
    reply->error = check_request(request);
    if (reply->error || try_answer(request))
        return 0;
    id_wait *waiting = repl__arena_alloc(&request->arena, 1, sizeof *waiting);
    if (!waiting)
        return repl__request_too_large(request, err);
    waiting->wait.cancel = on_cancel;
    waiting->request = request;
    repl__list_append(&request->node->producer_id_waits, &waiting->link);
    repl__wait_begin(request, &waiting->wait, false);
    return 0;
}

const repl__handler repl__init_producer_id_handler = {
    .api = &repl__init_producer_id_api,
    .start = serve_init_producer_id,
};

#include "broker/producer_ids.h"

#include "store/store.h"

/* Hosted nodes cannot agree on ids, so each keeps to those that leave its own when divided by
 * this. */
#define STRIDE 4096

int repl__next_own_producer_id(repl__broker *broker, int64_t *id, repl_error *err)
{
    int64_t remainder = broker->id % STRIDE;
    for (;;) {
        int rc = repl__store_next_producer_id(broker->store, broker->next_producer_id, id, err);
        if (rc)
            return rc;
        if (*id > INT64_MAX - (int64_t)2 * STRIDE)
            return repl__fail(err, REPL_ELIMIT, "the producer ids are used up");
        broker->next_producer_id = (*id / STRIDE + 1) * STRIDE + remainder;
        if (*id >= STRIDE && *id % STRIDE == remainder)
            return 0;
    }
}

/* After a refusal the requests that wait time out, and their retries ask again. */
static void take_block(void *user, int16_t kafka_code, int64_t first_id, int32_t count)
{
    repl__broker *broker = user;
    if (kafka_code) {
        repl__say(broker->engine, REPL_LEVEL_WARNING, "the controller gave no producer ids: %s",
                  repl__kafka_error_name(kafka_code));
        return;
    }
    broker->next_producer_id = first_id;
    broker->producer_id_end = first_id + count;
    repl__broker_wake_producers(broker);
}

int repl__next_cluster_producer_id(repl__broker *broker, int64_t *id, repl_error *err)
{
    if (broker->next_producer_id == broker->producer_id_end) {
        if (broker->lifecycle)
            repl__controller_allocate_producer_ids(broker->lifecycle, take_block);
        return repl__fail(err, REPL_EAGAIN, "waiting for the controller");
    }
    *id = broker->next_producer_id++;
    return 0;
}

static bool try_take(repl__broker *broker, repl__producer_id_wait *wait)
{
    repl_error err = REPL__ERROR_INIT;
    int rc = broker->hooks->next_producer_id(broker, &wait->id, &err);
    if (rc)
        wait->id = -1;
    if (rc && rc != REPL_EAGAIN)
        repl__say(broker->engine, REPL_LEVEL_ERROR, "no producer id: %s", err.message);
    return rc != REPL_EAGAIN;
}

bool repl__broker_take_producer_id(repl__broker *broker, repl__producer_id_wait *wait)
{
    if (try_take(broker, wait))
        return true;
    repl__list_append(&broker->producer_id_waits, &wait->link);
    return false;
}

void repl__broker_wake_producers(repl__broker *broker)
{
    REPL__LIST_EACH (link, &broker->producer_id_waits) {
        repl__producer_id_wait *wait = REPL__OWNER(link, repl__producer_id_wait, link);
        if (!try_take(broker, wait))
            return;
        repl__unlink(link);
        wait->done(wait);
    }
}

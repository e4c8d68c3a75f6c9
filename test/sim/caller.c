#include "sim/caller.h"

#include "base/engine.h"
#include "protocol/find_coordinator.h"

#define TIMEOUT_MS 1500

static int write_find(repl__call *call, repl_output *out, repl_error *err)
{
    const caller *c = REPL__OWNER(call, caller, call);
    repl__find_coordinator_request request = {
        .key = repl__span_of(c->key_type == REPL__COORDINATOR_GROUP ? GROUP : c->name),
        .key_type = c->key_type};
    return repl__call_encode(call, &request, out, err);
}

static int16_t read_find(repl__call *call, const void *response)
{
    caller *c = REPL__OWNER(call, caller, call);
    const repl__find_coordinator_response *found = response;
    if (!found->error)
        c->coordinators[c->key_type] = &c->sim->nodes[found->node_id];
    return found->error;
}

static const exchange find = {&repl__find_coordinator_api, 3, write_find, read_find};

bool is_retriable(int16_t error)
{
    switch (error) {
    case NO_ANSWER:
    case KAFKA_REQUEST_TIMED_OUT:
    case KAFKA_COORDINATOR_LOAD_IN_PROGRESS:
    case KAFKA_COORDINATOR_NOT_AVAILABLE:
    case KAFKA_NOT_COORDINATOR:
    case KAFKA_CONCURRENT_TRANSACTIONS:
    case KAFKA_UNSTABLE_OFFSET_COMMIT:
    case KAFKA_UNKNOWN_TOPIC_OR_PARTITION:
    case KAFKA_NOT_LEADER_OR_FOLLOWER:
    case KAFKA_NOT_ENOUGH_REPLICAS:
    case KAFKA_NOT_ENOUGH_REPLICAS_AFTER_APPEND:
    case KAFKA_KAFKA_STORAGE_ERROR:
        return true;
    default:
        return false;
    }
}

static void on_response(repl__call *call, const void *response, const repl_error *failure)
{
    (void)failure;
    caller *c = REPL__OWNER(call, caller, call);
    int16_t error = NO_ANSWER;
    if (response)
        error = c->exchange->read(call, response);
    sim_trace(c->sim, "%s, %s at node %d: %s", c->name, call->api->name, c->asked,
              repl__kafka_error_name(error));
    if (error == KAFKA_UNKNOWN_SERVER_ERROR || error == KAFKA_INVALID_REQUEST)
        sim_fail(c->sim, "requests get proper answers", "%s of %s: %s", call->api->name, c->name,
                 repl__kafka_error_name(error));
    if (c->key_type >= 0 && (error == NO_ANSWER || error == KAFKA_NOT_COORDINATOR ||
                             error == KAFKA_COORDINATOR_NOT_AVAILABLE))
        c->coordinators[c->key_type] = NULL;
    if (c->exchange != &find)
        c->done(c, error);
}

static void submit(caller *c, int32_t node_id, const exchange *e)
{
    repl_engine *engine = c->sim->clients->engine;
    repl__address address = {.host = "node", .port = FIRST_PORT + node_id};
    if (!c->clients[node_id])
        OK(repl__client_new(engine, &address, &c->clients[node_id], ERR));
    c->asked = node_id;
    c->exchange = e;
    c->call = (repl__call){.api = e->api,
                           .max_version = e->version,
                           .timeout_ms = TIMEOUT_MS,
                           .write = e->write,
                           .done = on_response};
    OK(repl__enter(engine, ERR));
    repl__client_submit(c->clients[node_id], &c->call);
    repl__leave(engine, 0);
}

void caller_ask(caller *c, int32_t node_id, const exchange *e)
{
    c->key_type = -1;
    submit(c, node_id, e);
}

void caller_ask_coordinator(caller *c, int8_t key_type, const exchange *e)
{
    c->key_type = key_type;
    if (c->coordinators[key_type])
        submit(c, c->coordinators[key_type]->id, e);
    else
        submit(c, (int32_t)sim_random(c->sim, (uint64_t)c->sim->member_count), &find);
}

void caller_close(caller *c)
{
    for (int i = 0; i < MOST_NODES; i++)
        repl__client_free(c->clients[i]);
}

bool partition_seen_by(const node *n, const char *topic, int32_t index, repl_meta_partition *out)
{
    const repl_meta_image *image = n->handle ? repl_node_image(n->handle) : NULL;
    repl_meta_topic found = {.size = sizeof found};
    *out = (repl_meta_partition){.size = sizeof *out};
    return image && !repl_meta_image_topic(image, topic, &found) &&
           !repl_meta_image_partition(image, &found.id, index, out);
}

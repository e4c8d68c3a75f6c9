/* Asks any node for producer ids, and must never get one twice. */
#include <string.h>

#include "base/engine.h"
#include "net/client.h"
#include "protocol/init_producer_id.h"
#include "sim/sim.h"

#define MOST_IDS 256

static struct {
    sim *sim;
    repl__client *client;
    repl__call call;
    int64_t ids[MOST_IDS];
    size_t count;
} all;

static int write_request(repl__call *call, repl_output *out, repl_error *err)
{
    repl__init_producer_id_request request = {.producer_id = -1, .producer_epoch = -1};
    return repl__call_encode(call, &request, out, err);
}

static void on_response(repl__call *call, const void *response, const repl_error *failure)
{
    (void)call;
    (void)failure;
    const repl__init_producer_id_response *answer = response;
    if (!answer || answer->error)
        return;
    sim_count(PATH_PRODUCER_ID);
    /* A node that was behind cannot know which ids an earlier promotion skipped to. */
    for (size_t i = 0; i < all.count && history_holds(all.sim, 0); i++)
        if (all.ids[i] == answer->producer_id)
            sim_fail(all.sim, "producer ids are unique", "%lld was handed out twice",
                     (long long)answer->producer_id);
    all.ids[all.count++] = answer->producer_id;
}

static void open_client(sim *s)
{
    memset(&all, 0, sizeof all);
    all.sim = s;
    all.call = (repl__call){
        .api = &repl__init_producer_id_api, .write = write_request, .done = on_response};
    OK(repl__client_new(s->clients->engine, &(repl__address){.host = "node", .port = FIRST_PORT},
                        &all.client, ERR));
}

static void step(sim *s)
{
    if (s->calm || all.count == MOST_IDS || repl__call_pending(&all.call) || !sim_one_in(s, 30))
        return;
    int32_t port = FIRST_PORT + (int32_t)sim_random(s, (uint64_t)s->member_count);
    OK(repl__enter(s->clients->engine, ERR));
    repl__client_move(all.client, &(repl__address){.host = "node", .port = port});
    repl__client_submit(all.client, &all.call);
    repl__leave(s->clients->engine, 0);
}

static void close_client(sim *s)
{
    (void)s;
    repl__client_free(all.client);
}

const workload producer_ids_workload = {
    .needs = HAS_CONTROLLER, .open = open_client, .step = step, .close = close_client};

#include "kraft.h"

#include "protocol/assign_directories.h"
#include "protocol/registration.h"
#include "record/batch.h"

#define CONTROLLER_ID 100
#define CONTROLLER_PORT 1

static void serve_metadata_log(const kraft *k, puppet_request *request)
{
    const repl__fetch_request *asked = request->body;
    int64_t offset = asked->topics.items->partitions.items->fetch_offset;
    if (offset >= k->end.next_offset)
        return;
    size_t skipped = 0;
    while (skipped < k->batches.length &&
           repl__batch_base_offset(k->batches.data + skipped) < offset)
        skipped += repl__batch_size(k->batches.data + skipped);
    repl__fetch_response_partition answer;
    repl__codec_init(&repl__fetch_response_partition_layout, &answer);
    answer.high_watermark = k->end.next_offset;
    answer.leader = (repl__leader_and_epoch){CONTROLLER_ID, 0};
    answer.records.data = k->batches.data + skipped;
    answer.records.length = k->batches.length - skipped;
    repl__fetch_response_topic topic = {.partitions = {&answer, 1}};
    puppet_answer(request, &(repl__fetch_response){.topics = {&topic, 1}});
}

static void control(void *context, puppet_request *request)
{
    const kraft *k = context;
    if (request->api == &repl__fetch_api) {
        serve_metadata_log(k, request);
    } else if (request->api == &repl__describe_quorum_api) {
        puppet_answer(request, &(repl__quorum_response){0});
    } else if (request->api == &repl__registration_api) {
        puppet_answer(request, &(repl__registration_response){.error = k->registration_error});
    } else if (request->api == &repl__assign_directories_api && !k->holds_assignments) {
        puppet_answer(request, &(repl__assign_directories_response){0});
    } else if (request->api == &repl__heartbeat_api) {
        const repl__heartbeat_request *beat = request->body;
        puppet_answer(request, &(repl__heartbeat_response){
                                   .is_fenced = beat->want_fence,
                                   .should_shut_down = beat->want_shut_down && k->may_shut_down,
                               });
    }
}

void kraft_prepare(kraft *k, const char *script)
{
    *k = (kraft){.r = rig_new()};
    k->batches = repl__buffer_on(&k->r->clients->engine->env.mem);
    script_batches(k->r->clients->engine, &k->end, script, &k->batches);
    k->controller = puppet_new(k->r->n, k->r->clients, CONTROLLER_PORT);
    k->controller->on_request = control;
    k->controller->context = k;
    k->broker = site_new(k->r, 1);
    k->broker->options.cluster_id = "MkU3OEVBNTcwNTJENDM2Qg";
    site_set(k->broker, "controller.quorum.voters", "100@controller:1");
    site_set(k->broker, "controller.quorum.request.timeout.ms", "3600000");
}

int kraft_start(kraft *k)
{
    /* As a registration does, this gives the broker's first fetch something to return. */
    kraft_commit(k, "NO_OP");
    int rc = site_start(k->broker, REPL_NODE_BROKER, NULL);
    if (rc)
        return rc;
    net_advance(k->r->n, 1000);
    uint32_t state = 0;
    return repl_node_status(k->broker->node, &state, ERR);
}

void kraft_commit(kraft *k, const char *script)
{
    script_batches(k->r->clients->engine, &k->end, script, &k->batches);
    puppet_request *parked = puppet_waiting(k->controller, &repl__fetch_api);
    if (parked)
        serve_metadata_log(k, parked);
    net_run(k->r->n);
}

void kraft_finish(kraft *k)
{
    puppet_free(k->controller);
    repl__buffer_release(&k->batches);
    rig_free(k->r);
}

#include "controller/producer_ids.h"

#include "controller/brokers.h"
#include "protocol/controller.h"

#define BLOCK_IDS 1000
/* Kafka's controller cannot replay a record that leaves no room for a block after it. */
#define MOST_NEXT_ID (INT64_MAX - BLOCK_IDS)

static int64_t next_id_of(const repl__decision *decision)
{
    const repl_meta_record *entry =
        repl__map_at(&decision->state.entries.sections[REPL__PRODUCER_IDS], 0);
    return entry ? ((const repl__producer_ids_record *)entry->body)->next_producer_id : 0;
}

int repl__skip_producer_ids(repl__decision *decision, int64_t next_id)
{
    if (next_id > MOST_NEXT_ID)
        return repl__refuse(decision, KAFKA_INVALID_REQUEST, "producer id %lld leaves no more",
                            (long long)next_id);
    if (next_id > next_id_of(decision))
        repl__emit(decision, REPL_META_PRODUCER_IDS, 0,
                   &(repl__producer_ids_record){REPL__NO_BROKER, -1, next_id});
    return 0;
}

static int allocate(repl__decision *decision, const void *body, void *reply)
{
    const repl__allocate_ids_request *request = body;
    repl__allocate_ids_response *response = reply;
    int rc = repl__check_broker_epoch(decision, request->broker_id, request->broker_epoch);
    if (rc)
        return rc;
    response->first_id = next_id_of(decision);
    response->count = BLOCK_IDS;
    if (response->first_id > MOST_NEXT_ID - BLOCK_IDS)
        return repl__refuse(decision, KAFKA_UNKNOWN_SERVER_ERROR, "no producer ids are left");
    repl__producer_ids_record record = {request->broker_id, request->broker_epoch,
                                        response->first_id + BLOCK_IDS};
    repl__emit(decision, REPL_META_PRODUCER_IDS, 0, &record);
    return 0;
}

const repl__operation repl__allocate_ids_operation = {
    .api = &repl__allocate_ids_api, .cluster_access = REPL__ACL_CLUSTER_ACTION, .decide = allocate};

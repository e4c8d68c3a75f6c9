/* OffsetForLeaderEpoch: where an epoch ends, so that a reader can tell that its log was cut. */
#include "broker/api/handlers.h"
#include "broker/partition.h"
#include "protocol/epoch_end.h"

static int find_epoch_ends(repl__request *request, const repl__epoch_end_request_topic *asked,
                           repl__epoch_end_response_topic *answers, repl_error *err)
{
    const repl__epoch_end_request *body = request->body;
    answers->name = asked->name;
    if (!REPL__ARRAY_ALLOC(&request->arena, answers->partitions, asked->partitions.count))
        return repl__request_too_large(request, err);
    const repl__topic *topic = repl__topic_named(repl__broker_of(request), asked->name);
    bool is_broker =
        repl__is_under_acls(request->context) && repl__authorize_peer(request->context);
    int16_t refusal = KAFKA_NONE;
    if (!is_broker)
        refusal = repl__authorize_offsets(request, body->replica_id, asked->name);
    for (size_t i = 0; i < asked->partitions.count; i++) {
        const repl__epoch_end_request_partition *part = &asked->partitions.items[i];
        const repl__partition *partition = repl__partition_of(topic, part->index);
        repl__epoch_end_response_partition *answer = &answers->partitions.items[i];
        *answer = (repl__epoch_end_response_partition){
            .error = refusal, .index = part->index, .leader_epoch = -1, .end_offset = -1};
        if (!answer->error)
            answer->error = repl__partition_error(partition);
        if (!answer->error)
            answer->error = repl__replica_epoch_end(partition->replica, part->current_leader_epoch,
                                                    part->leader_epoch, &answer->leader_epoch,
                                                    &answer->end_offset);
    }
    return 0;
}

static int serve_epoch_end(repl__request *request, repl_error *err)
{
    const repl__epoch_end_request *body = request->body;
    repl__epoch_end_response *reply = request->reply;
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->topics, body->topics.count))
        return repl__request_too_large(request, err);
    int rc = 0;
    for (size_t i = 0; !rc && i < body->topics.count; i++)
        rc = find_epoch_ends(request, &body->topics.items[i], &reply->topics.items[i], err);
    return rc;
}

const repl__handler repl__epoch_end_handler = {
    .api = &repl__epoch_end_api,
    .start = serve_epoch_end,
};

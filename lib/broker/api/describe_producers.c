/* DescribeProducers: what a partition's log remembers of its producers. Any replica answers. */
#include "protocol/describe_producers.h"
#include "broker/api/handlers.h"
#include "broker/partition.h"
#include "log/producers.h"

static bool list_producers(repl__arena *arena, const repl__producers *producers,
                           repl__producers_response_partition *answer)
{
    if (!REPL__ARRAY_ALLOC(arena, answer->producers, producers->table.count))
        return false;
    answer->producers.count = 0;
    REPL__TABLE_EACH (node, &producers->table) {
        const repl__producer *producer = REPL__OWNER(node, repl__producer, node);
        if (!producer->known)
            continue;
        answer->producers.items[answer->producers.count++] = (repl__active_producer){
            .id = producer->id,
            .epoch = producer->epoch,
            .last_sequence = producer->batch_count
                                 ? producer->batches[producer->batch_count - 1].last_sequence
                                 : -1,
            .last_timestamp = producer->last_timestamp,
            .coordinator_epoch = producer->coordinator_epoch,
            .txn_first_offset = producer->txn_first_offset};
    }
    return true;
}

static int16_t error_of(const repl__partition *partition)
{
    int16_t error = repl__partition_error(partition);
    int rc = error ? 0 : repl_log_status(partition->log, NULL);
    if (!rc)
        return error;
    /* A busy log's producers may be with a job. */
    return rc == REPL_EAGAIN ? KAFKA_NOT_LEADER_OR_FOLLOWER : KAFKA_KAFKA_STORAGE_ERROR;
}

static bool describe_topic(repl__request *request, const repl__producers_request_topic *asked,
                           repl__producers_response_topic *answers)
{
    const repl__topic *topic = repl__topic_named(repl__broker_of(request), asked->name);
    int16_t refusal = KAFKA_INVALID_TOPIC_EXCEPTION;
    if (repl__topic_name_valid(asked->name))
        refusal = repl__authorize_topic(request->context, REPL__ACL_READ, asked->name);
    answers->name = asked->name;
    bool fits = REPL__ARRAY_ALLOC(&request->arena, answers->partitions, asked->partitions.count);
    for (size_t i = 0; fits && i < asked->partitions.count; i++) {
        repl__producers_response_partition *answer = &answers->partitions.items[i];
        answer->index = asked->partitions.items[i];
        const repl__partition *partition = repl__partition_of(topic, answer->index);
        answer->error = refusal;
        if (!refusal)
            answer->error = error_of(partition);
        fits = answer->error ||
               list_producers(&request->arena, repl__log_producers(partition->log), answer);
    }
    return fits;
}

static int serve_describe_producers(repl__request *request, repl_error *err)
{
    const repl__producers_request *asked = request->body;
    repl__producers_response *reply = request->reply;
    bool fits = REPL__ANSWERS_ALLOC(request, reply->topics, asked->topics.count);
    for (size_t i = 0; fits && i < asked->topics.count; i++)
        fits = describe_topic(request, &asked->topics.items[i], &reply->topics.items[i]);
    return fits ? 0 : repl__request_too_large(request, err);
}

const repl__handler repl__describe_producers_handler = {
    .api = &repl__describe_producers_api,
    .start = serve_describe_producers,
};

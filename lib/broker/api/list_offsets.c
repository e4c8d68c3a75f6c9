/* ListOffsets: a partition's start, its end, or the first offset at a time. */
#include "protocol/list_offsets.h"
#include "broker/api/handlers.h"
#include "broker/api/request_op.h"
#include "broker/partition.h"

#define READ_COMMITTED 1
#define CONSUMER_ID (-1)

static bool attempt_lookup(repl__partition_op *op, repl__replica *replica)
{
    const repl__request_op *request_op = op->user;
    const repl__request *request = request_op->request;
    const repl__list_offsets_request *body = request->body;
    const repl__list_offsets_request_partition *asked = request_op->asked;
    bool is_trusted = body->replica_id != CONSUMER_ID && repl__authorize_peer(request->context);
    repl__offset_query query = {
        .version = request->version,
        .replica_id = is_trusted ? body->replica_id : CONSUMER_ID,
        .leader_epoch = asked->current_leader_epoch,
        .timestamp = asked->timestamp,
        .read_committed = body->isolation_level == READ_COMMITTED,
    };
    return repl__replica_list_offset(replica, &query, &op->result);
}

static void report_lookup(void *user, const repl__replica_op *result)
{
    repl__list_offsets_response_partition *answer = user;
    answer->error = result->kafka_code;
    if (answer->error)
        return;
    answer->offset = result->offset;
    answer->timestamp = result->timestamp;
    answer->leader_epoch = result->leader_epoch;
}

static const repl__partition_op_kind lookup_kind = {attempt_lookup, NULL};

static void mark_repeats(const repl__request *request,
                         const repl__list_offsets_request_topic *asked)
{
    const repl__topic *topic = repl__topic_named(repl__broker_of(request), asked->name);
    for (size_t i = 0; i < asked->partitions.count; i++) {
        repl__partition *partition = repl__partition_of(topic, asked->partitions.items[i].index);
        if (!partition)
            continue;
        partition->named_twice = partition->request_serial == request->serial;
        partition->request_serial = request->serial;
    }
}

static int list_topic(repl__request *request, const repl__list_offsets_request_topic *asked,
                      repl__list_offsets_response_topic *answers, repl_error *err)
{
    const repl__list_offsets_request *body = request->body;
    answers->name = asked->name;
    if (!REPL__ARRAY_ALLOC(&request->arena, answers->partitions, asked->partitions.count))
        return repl__request_too_large(request, err);
    const repl__topic *topic = repl__topic_named(repl__broker_of(request), asked->name);
    int16_t refusal = repl__authorize_offsets(request, body->replica_id, asked->name);
    int rc = 0;
    for (size_t i = 0; !rc && i < asked->partitions.count; i++) {
        const repl__list_offsets_request_partition *part = &asked->partitions.items[i];
        const repl__partition *partition = repl__partition_of(topic, part->index);
        repl__list_offsets_response_partition *answer = &answers->partitions.items[i];
        *answer = (repl__list_offsets_response_partition){
            .index = part->index, .timestamp = -1, .offset = -1, .leader_epoch = -1};
        if (refusal)
            answer->error = refusal;
        else if (!partition)
            answer->error = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
        else if (partition->named_twice)
            answer->error = KAFKA_INVALID_REQUEST;
        else
            rc = repl__request_op_run(request, &lookup_kind, partition, part, answer, report_lookup,
                                      err);
    }
    return rc;
}

static int serve_list_offsets(repl__request *request, repl_error *err)
{
    const repl__list_offsets_request *body = request->body;
    repl__list_offsets_response *reply = request->reply;
    request->timeout_ms = body->timeout_ms;
    if (request->timeout_ms <= 0)
        request->timeout_ms = repl__node_setting(repl__broker_of(request)->engine,
                                                 &repl__broker_of(request)->settings,
                                                 REPL__REMOTE_LIST_OFFSETS_TIMEOUT_MS);
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->topics, body->topics.count))
        return repl__request_too_large(request, err);
    for (size_t i = 0; i < body->topics.count; i++)
        mark_repeats(request, &body->topics.items[i]);
    int rc = 0;
    for (size_t i = 0; !rc && i < body->topics.count; i++)
        rc = list_topic(request, &body->topics.items[i], &reply->topics.items[i], err);
    return rc;
}

const repl__handler repl__list_offsets_handler = {
    .api = &repl__list_offsets_api,
    .start = serve_list_offsets,
};

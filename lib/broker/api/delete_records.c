/* DeleteRecords: moves the start of logs. */
#include "protocol/delete_records.h"
#include "broker/api/handlers.h"
#include "broker/api/request_op.h"
#include "broker/partition.h"

static bool attempt_delete(repl__partition_op *op, repl__replica *replica)
{
    const repl__request_op *request_op = op->user;
    const repl__delete_records_request_partition *asked = request_op->asked;
    return repl__replica_delete_records(replica, asked->offset, &op->result);
}

static void report_delete(void *user, const repl__replica_op *result)
{
    repl__delete_records_response_partition *answer = user;
    answer->error = result->kafka_code;
    answer->low_watermark = answer->error ? -1 : result->offset;
}

static const repl__partition_op_kind delete_kind = {attempt_delete, NULL};

static int delete_in_topic(repl__request *request, const repl__delete_records_request_topic *asked,
                           repl__delete_records_response_topic *answers, repl_error *err)
{
    const repl__delete_records_request *body = request->body;
    answers->name = asked->name;
    if (!REPL__ARRAY_ALLOC(&request->arena, answers->partitions, asked->partitions.count))
        return repl__request_too_large(request, err);
    const repl__topic *topic = repl__topic_named(repl__broker_of(request), asked->name);
    int16_t refusal = repl__authorize_topic(request->context, REPL__ACL_DELETE, asked->name);
    int rc = 0;
    for (size_t i = 0; !rc && i < asked->partitions.count; i++) {
        const repl__delete_records_request_partition *part = &asked->partitions.items[i];
        const repl__partition *partition = repl__partition_of(topic, part->index);
        repl__delete_records_response_partition *answer = &answers->partitions.items[i];
        answer->index = part->index;
        answer->low_watermark = -1;
        if (refusal)
            answer->error = refusal;
        else if (!partition)
            answer->error = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
        else if (repl__topic_is_internal(topic))
            answer->error = KAFKA_INVALID_TOPIC_EXCEPTION;
        else if (partition->assignment.role == REPL__ROLE_MIRROR)
            answer->error = KAFKA_POLICY_VIOLATION;
        if (answer->error)
            continue;
        repl__request_allow_for_sync(request, partition, body->timeout_ms);
        rc = repl__request_op_run(request, &delete_kind, partition, part, answer, report_delete,
                                  err);
    }
    return rc;
}

static int serve_delete_records(repl__request *request, repl_error *err)
{
    const repl__delete_records_request *body = request->body;
    repl__delete_records_response *reply = request->reply;
    request->timeout_ms = body->timeout_ms;
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->topics, body->topics.count))
        return repl__request_too_large(request, err);
    int rc = 0;
    for (size_t i = 0; !rc && i < body->topics.count; i++)
        rc = delete_in_topic(request, &body->topics.items[i], &reply->topics.items[i], err);
    return rc;
}

const repl__handler repl__delete_records_handler = {
    .api = &repl__delete_records_api,
    .start = serve_delete_records,
};

/* Produce. The log validates the records; this checks what depends on the request. */
#include "protocol/produce.h"
#include "broker/api/handlers.h"
#include "broker/api/request_op.h"
#include "broker/append.h"
#include "broker/coordinators.h"
#include "broker/endpoints.h"
#include "broker/partition.h"
#include "record/batch.h"
#include "server/security.h"
#include "server/server_conn.h"

#define STORAGE_ERROR_SINCE 4
#define ZSTD_SINCE 7
#define LEADER_HINTS_SINCE 10
#define LEADER_ADDS_PARTITIONS_SINCE 12
#define TOPIC_IDS_SINCE 13
/* A small compressed batch can have many bad records, and a request many batches. */
#define MOST_EXPLAINED_BYTES ((size_t)4 << 20)

static repl__batch_target target_of(const repl__request *request, repl__span name,
                                    const repl_uuid *id, int32_t index)
{
    if (request->version >= TOPIC_IDS_SINCE)
        return (repl__batch_target){{(const uint8_t *)id, sizeof *id}, index};
    return (repl__batch_target){{(const uint8_t *)name.data, name.length}, index};
}

static void report_append(void *user, const repl__replica_op *result)
{
    repl__produce_response_partition *answer = user;
    answer->error = result->kafka_code;
    answer->log_start_offset = result->log_start_offset;
    if (!answer->error) {
        answer->base_offset = result->offset;
        answer->append_time_ms = result->timestamp;
    }
}

/* Clients fail these records with their own cause, and the batch's others for their company. */
static void list_record_errors(repl__arena *arena, const repl__buffer *faults,
                               repl__produce_response_partition *answer)
{
    size_t count = faults->length / sizeof(repl__record_fault);
    if (!count || arena->total_used > MOST_EXPLAINED_BYTES ||
        !REPL__ARRAY_ALLOC(arena, answer->record_errors, count))
        return;
    for (size_t i = 0; i < count; i++) {
        repl__record_fault fault;
        memcpy(&fault, faults->data + i * sizeof fault, sizeof fault);
        answer->record_errors.items[i] =
            (repl__produce_record_error){fault.index, repl__span_of(fault.cause)};
    }
}

static void report_refusal(repl__append *append, const char *reason)
{
    const repl__request_op *request_op = append->op.user;
    repl__produce_response_partition *answer = request_op->answer;
    answer->message = repl__request_keep(request_op->request, repl__span_of(reason));
    list_record_errors(&request_op->request->arena, &append->op.offload.faults, answer);
}

static int start_append(repl__request *request, repl__partition *partition,
                        const repl__produce_request_partition *asked,
                        repl__produce_response_partition *answer, repl_error *err)
{
    const repl__produce_request *body = request->body;
    repl__append *append =
        repl__request_op_new(request, sizeof *append, asked, answer, report_append);
    if (!append)
        return repl__request_too_large(request, err);
    if (body->acks == REPL__ACKS_ALL)
        repl__request_allow_for_sync(request, partition, body->timeout_ms);
    append->batch = (repl__bytes){asked->records.data, asked->records.length};
    append->acks = body->acks;
    append->transactional_id = body->transactional_id;
    append->verify_only = request->version < LEADER_ADDS_PARTITIONS_SINCE;
    append->refused = report_refusal;
    /* A request may name a partition twice, and then its batches keep their order. */
    append->op.follows = partition->request_serial == request->serial;
    partition->request_serial = request->serial;
    repl__request_op_await(&append->op, repl__partition_append(partition, append));
    return 0;
}

static int16_t refuse(repl__produce_response_partition *answer, int16_t error, const char *why)
{
    answer->message = repl__span_of(why);
    return error;
}

static int16_t check_batch(const repl__request *request, const repl__record_set *records,
                           repl__produce_response_partition *answer)
{
    const repl__produce_request *body = request->body;
    const char *why = NULL;
    int16_t error = repl__append_check_batch((repl__bytes){records->data, records->length},
                                             body->transactional_id.data != NULL, &why);
    if (error)
        return refuse(answer, error, why);
    if (repl__batch_codec(records->data) == REPL_CODEC_ZSTD && request->version < ZSTD_SINCE)
        return refuse(answer, KAFKA_UNSUPPORTED_COMPRESSION_TYPE, "zstd needs Produce version 7");
    /* No coordinator would ever end it, and read_committed consumers would wait for good. */
    if (body->transactional_id.data &&
        !repl__broker_coordinates(repl__broker_of(request), REPL__COORDINATOR_TRANSACTION))
        return refuse(answer, KAFKA_POLICY_VIOLATION, "this server has no transaction coordinator");
    return KAFKA_NONE;
}

static int16_t check_partition(const repl__partition *partition,
                               repl__produce_response_partition *answer)
{
    if (!partition)
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    const char *why = NULL;
    int16_t error = repl__append_check_partition(partition, &why);
    return error ? refuse(answer, error, why) : KAFKA_NONE;
}

static const repl__topic *find_topic(const repl__request *request, repl__span name,
                                     const repl_uuid *id)
{
    return request->version >= TOPIC_IDS_SINCE ? repl__topic_with_id(repl__broker_of(request), id)
                                               : repl__topic_named(repl__broker_of(request), name);
}

static int16_t check_topic(repl__request *request, const repl__topic *topic, repl__span name)
{
    const repl__produce_request *body = request->body;
    if (body->acks < REPL__ACKS_ALL || body->acks > 1)
        return KAFKA_INVALID_REQUIRED_ACKS;
    if (body->transactional_id.data &&
        repl__authorize_transactional_id(request->context, REPL__ACL_WRITE, body->transactional_id))
        return KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
    if (request->version >= TOPIC_IDS_SINCE && !topic)
        return KAFKA_UNKNOWN_TOPIC_ID;
    return repl__authorize_topic(request->context, REPL__ACL_WRITE,
                                 topic ? repl__span_of(topic->name) : name);
}

/* A batch that is turned away now may come again, so this notes it whatever its answer is. */
static int keep_order(repl__request *request, const repl__produce_request_topic *topic,
                      const repl__produce_request_partition *part, const repl__partition *partition,
                      repl__produce_response_partition *answer, repl_error *err)
{
    const uint8_t *batch = part->records.data;
    size_t size = 0;
    if (answer->error == KAFKA_TOPIC_AUTHORIZATION_FAILED ||
        answer->error == KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED || !part->records.length ||
        repl__batch_frame(batch, part->records.length, &size) != REPL__BATCH_GOOD ||
        !repl__batch_is_v2(batch) ||
        !repl__is_first_of_producer(partition ? partition->replica : NULL, batch))
        return 0;
    int rc =
        repl__sequence_guard_admit(&repl__broker_of(request)->sequence_guard,
                                   target_of(request, topic->name, &topic->id, part->index), batch);
    if (rc == REPL_ENOMEM)
        return repl__fail_memory(err);
    /* A node that cannot lead must say so, or the producer would not look for the leader. */
    bool leads = partition && (partition->replica || repl__partition_is_opening(partition)) &&
                 partition->assignment.role == REPL__ROLE_LEADER;
    if (rc && !answer->error && leads)
        answer->error = refuse(answer, KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER,
                               "an earlier batch of this producer has not been stored");
    return 0;
}

static int produce_topic(repl__request *request, const repl__produce_request_topic *asked,
                         repl__produce_response_topic *answers, repl_error *err)
{
    answers->name = repl__request_keep(request, asked->name);
    answers->id = asked->id;
    if (!answers->name.data ||
        !REPL__ARRAY_ALLOC(&request->arena, answers->partitions, asked->partitions.count))
        return repl__request_too_large(request, err);
    const repl__topic *topic = find_topic(request, asked->name, &asked->id);
    int16_t topic_error = check_topic(request, topic, asked->name);
    int rc = 0;
    for (size_t i = 0; !rc && i < asked->partitions.count; i++) {
        const repl__produce_request_partition *part = &asked->partitions.items[i];
        repl__partition *partition = repl__partition_of(topic, part->index);
        repl__produce_response_partition *answer = &answers->partitions.items[i];
        *answer = (repl__produce_response_partition){
            .index = part->index,
            .error = topic_error,
            .base_offset = -1,
            .append_time_ms = -1,
            .log_start_offset = -1,
            .current_leader = {-1, -1},
        };
        if (!answer->error)
            answer->error = check_partition(partition, answer);
        if (!answer->error)
            answer->error = check_batch(request, &part->records, answer);
        rc = keep_order(request, asked, part, partition, answer, err);
        if (!rc && !answer->error)
            rc = start_append(request, partition, part, answer, err);
    }
    return rc;
}

static int start_produce(repl__request *request, repl_error *err)
{
    const repl__produce_request *body = request->body;
    repl__produce_response *reply = request->reply;
    request->silent = body->acks == 0;
    if (body->acks == REPL__ACKS_ALL)
        request->timeout_ms = body->timeout_ms;
    /* Nobody would hear of a timeout and send the records again. */
    if (request->silent)
        request->timeout_ms = REPL__NO_TIMEOUT;
    repl__quota quota = repl__request_quota(request, REPL__PRODUCE_QUOTA);
    reply->throttle_ms =
        repl__quota_spend(&request->server->security->quotas, quota, request->frame.length);
    repl__request_throttle(request, reply->throttle_ms);
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->topics, body->topics.count))
        return repl__request_too_large(request, err);
    int rc = 0;
    for (size_t i = 0; !rc && i < body->topics.count; i++)
        rc = produce_topic(request, &body->topics.items[i], &reply->topics.items[i], err);
    return rc;
}

static bool add_endpoint(repl__request *request, const repl__broker_endpoint *other)
{
    repl__produce_response *reply = request->reply;
    for (size_t i = 0; i < reply->endpoints.count; i++)
        if (reply->endpoints.items[i].node_id == other->node_id)
            return true;
    if (!reply->endpoints.items)
        reply->endpoints.items = repl__arena_alloc(
            &request->arena, repl__broker_of(request)->metadata_cache.broker_count,
            sizeof(repl__broker_endpoint));
    if (reply->endpoints.items)
        reply->endpoints.items[reply->endpoints.count++] = *other;
    return reply->endpoints.items != NULL;
}

static void hint_at_leader(repl__request *request, const repl__produce_response_topic *answers,
                           repl__produce_response_partition *answer)
{
    const repl__topic *topic = find_topic(request, answers->name, &answers->id);
    const repl__partition *partition = repl__partition_of(topic, answer->index);
    int32_t leader_epoch = -1;
    int32_t leader_id = partition ? repl__partition_server(partition, &leader_epoch) : -1;
    repl__broker_endpoint leader;
    if (repl__broker_endpoint_on(repl__broker_of(request), request->context->listener, leader_id,
                                 &leader) &&
        add_endpoint(request, &leader))
        answer->current_leader = (repl__leader_and_epoch){leader_id, leader_epoch};
}

static int finish_produce(repl__request *request, repl_error *err)
{
    repl__produce_response *reply = request->reply;
    for (size_t t = 0; t < reply->topics.count; t++) {
        const repl__produce_response_topic *answers = &reply->topics.items[t];
        for (size_t p = 0; p < answers->partitions.count; p++) {
            repl__produce_response_partition *answer = &answers->partitions.items[p];
            /* Closing is the only way to tell a producer that expects no reply. */
            if (answer->error && request->silent)
                return repl__reject(err, answer->error, "a produce with acks=0 failed with %s",
                                    repl__kafka_error_name(answer->error));
            if (answer->error == KAFKA_NOT_LEADER_OR_FOLLOWER &&
                request->version >= LEADER_HINTS_SINCE)
                hint_at_leader(request, answers, answer);
            if (answer->error == KAFKA_KAFKA_STORAGE_ERROR &&
                request->version < STORAGE_ERROR_SINCE)
                answer->error = KAFKA_NOT_LEADER_OR_FOLLOWER;
        }
    }
    return 0;
}

/* librdkafka compresses only for a server that lists version 0. */
static bool advertise(void *service, repl__api_range *range)
{
    (void)service;
    range->min_version = 0;
    return true;
}

const repl__handler repl__produce_handler = {
    .api = &repl__produce_api,
    .start = start_produce,
    .finish = finish_produce,
    .advertise = advertise,
    .pipelined = true,
    .drops_frame = true,
};

#include "broker/append.h"

#include "broker/add_partitions_to_txn.h"
#include "log/producers.h"
#include "record/batch.h"

bool repl__is_first_of_producer(const repl__replica *replica, const uint8_t *batch)
{
    int64_t id = repl__batch_producer_id(batch);
    return id >= 0 &&
           !(replica && repl__producers_find(repl__log_producers(repl__replica_log(replica)), id));
}

static int16_t turn_away(int16_t kafka_code, const char *reason, const char **why)
{
    *why = reason;
    return kafka_code;
}

int16_t repl__append_check_batch(repl__bytes batch, bool has_transactional_id, const char **why)
{
    size_t size = 0;
    if (batch.length == 0)
        return turn_away(KAFKA_INVALID_RECORD, "there is no batch", why);
    if (repl__batch_frame(batch.data, batch.length, &size) != REPL__BATCH_GOOD)
        return turn_away(KAFKA_CORRUPT_MESSAGE, "the batch is cut short or malformed", why);
    if (!repl__batch_is_v2(batch.data) || size != batch.length)
        return turn_away(KAFKA_INVALID_RECORD, "send exactly one batch, with magic 2", why);
    if (repl__batch_is_transactional(batch.data) && !has_transactional_id)
        return turn_away(KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
                         "a transactional batch needs a transactional id", why);
    return KAFKA_NONE;
}

int16_t repl__append_check_partition(const repl__partition *partition, const char **why)
{
    if (repl__topic_is_internal(partition->topic))
        return turn_away(KAFKA_INVALID_TOPIC_EXCEPTION, "the topic is internal", why);
    if (partition->assignment.role == REPL__ROLE_MIRROR)
        return turn_away(KAFKA_POLICY_VIOLATION, "this server is a read-only mirror", why);
    return KAFKA_NONE;
}

/* A client can make up producer ids, and each is remembered until it expires. */
static bool has_too_many_producers(const repl__partition_op *op, const repl__replica *replica,
                                   const uint8_t *batch)
{
    size_t most = (size_t)repl__setting(op->broker->engine, REPL__MAX_PRODUCERS);
    if (repl__log_producers(repl__replica_log(replica))->count < most ||
        !repl__is_first_of_producer(replica, batch))
        return false;
    /* A node that does not lead must say so instead. */
    const repl__topic *topic = repl__topic_with_id(op->broker, &op->topic_id);
    return repl__partition_of(topic, op->index)->assignment.role == REPL__ROLE_LEADER;
}

/* The guard knows the partition as the request named it: by the topic's name or by its id. */
static void stop_guarding(const repl__partition_op *op, const uint8_t *batch)
{
    const repl__topic *topic = repl__topic_with_id(op->broker, &op->topic_id);
    repl__bytes names[] = {{(const uint8_t *)topic->name, strlen(topic->name)},
                           {(const uint8_t *)&topic->id, sizeof topic->id}};
    for (size_t i = 0; i < REPL__COUNT(names); i++)
        repl__sequence_guard_forget(&op->broker->sequence_guard,
                                    (repl__batch_target){names[i], op->index}, batch);
}

static bool has_expanded_enough(const repl__partition_op *op, const uint8_t *batch)
{
    int64_t most = repl__setting(op->broker->engine, REPL__MAX_DECOMPRESSED_REQUEST_BYTES);
    return op->queue && op->queue->expanded_bytes >= (uint64_t)most &&
           repl__batch_codec(batch) != REPL_CODEC_NONE;
}

static bool refuse(repl__append *append, int16_t kafka_code, const char *reason)
{
    append->op.result.kafka_code = kafka_code;
    if (append->refused)
        append->refused(append, reason);
    return true;
}

static bool attempt_batch(repl__partition_op *op, repl__replica *replica)
{
    repl__append *append = REPL__OWNER(op, repl__append, op);
    repl__bytes batch = append->batch;
    if (has_expanded_enough(op, batch.data))
        return refuse(
            append, KAFKA_MESSAGE_TOO_LARGE,
            "the request's earlier batches have reached repl.max.decompressed.request.bytes");
    if (has_too_many_producers(op, replica, batch.data))
        return refuse(append, KAFKA_POLICY_VIOLATION,
                      "the partition has reached repl.partition.max.producers");
    if (repl__batch_is_transactional(batch.data) && !repl__add_partition_to_txn(append, replica))
        return !op->result.again;
    repl_error cause;
    cause.size = sizeof cause;
    cause.code = 0;
    bool is_first = repl__is_first_of_producer(replica, batch.data);
    bool is_complete =
        repl__replica_produce(replica, batch.data, batch.length, append->acks, &op->result, &cause);
    if (is_first && op->result.offset >= 0)
        stop_guarding(op, batch.data);
    /* Other messages name the server's files, and are none of the client's business. */
    bool is_about_records = cause.code && cause.code != REPL_EAGAIN &&
                            op->result.kafka_code != KAFKA_KAFKA_STORAGE_ERROR;
    if (is_complete && op->result.kafka_code && is_about_records && append->refused)
        append->refused(append, cause.message);
    if (!op->result.again) {
        if (op->queue)
            op->queue->expanded_bytes += op->offload.expanded_bytes;
        repl__offload_end(&op->offload);
    }
    return is_complete;
}

static void release_batch(repl__partition_op *op)
{
    repl__txn_addition_end(REPL__OWNER(op, repl__append, op));
}

bool repl__partition_append(const repl__partition *partition, repl__append *append)
{
    static const repl__partition_op_kind kind = {attempt_batch, release_batch};
    return repl__partition_op_start(&append->op, &kind, partition);
}

static bool attempt_marker(repl__partition_op *op, repl__replica *replica)
{
    const repl__txn_marker *marker = &REPL__OWNER(op, repl__marker_append, op)->marker;
    const repl__partition *partition = repl__replica_user(replica);
    repl__marker_watcher *watcher = partition->marker_watcher;
    if (watcher && !watcher->admits(watcher)) {
        op->result.kafka_code = KAFKA_NOT_LEADER_OR_FOLLOWER;
        return true;
    }
    repl__txn_addition_note_marker(op->broker, marker->producer_id);
    bool is_complete = repl__replica_write_marker(replica, marker, &op->result);
    if (watcher && op->result.offset >= 0)
        watcher->appended(watcher, marker);
    return is_complete;
}

bool repl__partition_append_marker(const repl__partition *partition, repl__marker_append *append)
{
    static const repl__partition_op_kind kind = {attempt_marker, NULL};
    return repl__partition_op_start(&append->op, &kind, partition);
}

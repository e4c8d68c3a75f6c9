/* Writes at a leader, and the operations that wait on a replica. */
#include "log/producers.h"
#include "replica/state.h"

#define ACKS_ALL (-1)
#define BUMPED_EPOCHS_SINCE_TRANSACTION_VERSION 2

static void run_done(repl__task *task)
{
    repl__replica_op *op = REPL__OWNER(task, repl__replica_op, task);
    op->done(op);
}

void repl__op_begin(repl__replica_op *op)
{
    repl__replica_op_cancel(op);
    op->again = false;
    op->offset = op->timestamp = op->log_start_offset = -1;
    op->leader_epoch = -1;
    op->task.run = run_done;
}

bool repl__op_complete(repl__replica_op *op, int16_t kafka_code)
{
    op->kafka_code = kafka_code;
    return true;
}

bool repl__op_wait(repl__replica *replica, repl__replica_op *op, int kind)
{
    op->kafka_code = KAFKA_REQUEST_TIMED_OUT;
    op->kind = kind;
    repl__link *before = kind == REPL__OP_ACKS ? &replica->acks : &replica->waits;
    /* Only a producer's retry waits for less than those ahead of it. */
    while (kind == REPL__OP_ACKS && before->prev != &replica->acks &&
           REPL__OWNER(before->prev, repl__replica_op, link)->target > op->target)
        before = before->prev;
    repl__list_append(before, &op->link);
    return false;
}

void repl__replica_op_cancel(repl__replica_op *op)
{
    repl__unlink(&op->link);
    repl__task_cancel(&op->task);
}

static void finish(repl__replica *replica, repl__replica_op *op, int16_t kafka_code)
{
    op->kafka_code = kafka_code;
    repl__unlink(&op->link);
    repl__task_post(repl__replica_engine(replica), &op->task);
}

void repl__ops_fail(repl__replica *replica, int16_t kafka_code)
{
    REPL__LIST_EACH (link, &replica->acks)
        finish(replica, REPL__OWNER(link, repl__replica_op, link), kafka_code);
    REPL__LIST_EACH (link, &replica->waits) {
        repl__replica_op *op = REPL__OWNER(link, repl__replica_op, link);
        op->again = false;
        finish(replica, op, kafka_code);
    }
}

int64_t repl__replica_committed_end(const repl__replica *replica)
{
    return REPL__MIN(replica->offsets->watermark, repl__replica_vouched_end(replica));
}

static bool is_acknowledged(const repl__replica *replica, int64_t next_offset)
{
    return repl__replica_committed_end(replica) >= next_offset;
}

static int16_t acknowledgement(const repl__replica *replica)
{
    return repl__leader_isr_count(replica, true) < repl__leader_min_isr(replica)
               ? KAFKA_NOT_ENOUGH_REPLICAS_AFTER_APPEND
               : KAFKA_NONE;
}

static bool deletion_is_done(const repl__replica *replica, repl__replica_op *op)
{
    op->offset = repl__leader_low_watermark(replica);
    return op->offset >= op->target;
}

static bool wait_is_over(repl__replica *replica, repl__replica_op *op)
{
    if (op->kind == REPL__OP_LOOKUP)
        return repl__offsets_look_up(replica, op);
    if (op->kind == REPL__OP_DELETE)
        return deletion_is_done(replica, op) && repl__op_complete(op, KAFKA_NONE);
    return replica->log_was_ready;
}

void repl__ops_review(repl__replica *replica)
{
    if (replica->offline)
        repl__ops_fail(replica, KAFKA_KAFKA_STORAGE_ERROR);
    REPL__LIST_EACH (link, &replica->acks) {
        repl__replica_op *op = REPL__OWNER(link, repl__replica_op, link);
        if (!is_acknowledged(replica, op->target))
            break;
        finish(replica, op, acknowledgement(replica));
    }
    REPL__LIST_EACH (link, &replica->waits) {
        repl__replica_op *op = REPL__OWNER(link, repl__replica_op, link);
        if (wait_is_over(replica, op))
            finish(replica, op, op->kafka_code);
    }
}

static int16_t write_refusal(const repl__replica *replica)
{
    if (replica->role == REPL__ROLE_MIRROR)
        return KAFKA_POLICY_VIOLATION;
    return repl__replica_refusal(replica, -1, false);
}

static int16_t append_refusal(const repl__replica *replica, int16_t acks)
{
    int16_t refusal = write_refusal(replica);
    if (!refusal && acks == ACKS_ALL &&
        repl__leader_isr_count(replica, false) < repl__leader_min_isr(replica))
        return KAFKA_NOT_ENOUGH_REPLICAS;
    return refusal;
}

static int16_t wire_error_of(int rc, const repl_error *cause)
{
    if (cause->kafka_code)
        return (int16_t)cause->kafka_code;
    switch (rc) {
    case REPL_ECORRUPT:
        return KAFKA_CORRUPT_MESSAGE;
    case REPL_ELIMIT:
        return KAFKA_MESSAGE_TOO_LARGE;
    case REPL_EUNSUPPORTED:
        return KAFKA_UNSUPPORTED_COMPRESSION_TYPE;
    case REPL_EINVAL:
        return KAFKA_INVALID_RECORD;
    case REPL_ERANGE:
        return KAFKA_OFFSET_OUT_OF_RANGE;
    default:
        return KAFKA_KAFKA_STORAGE_ERROR;
    }
}

static int16_t report_failure(repl__replica *replica, int rc, const repl_error *cause)
{
    int16_t kafka_code = wire_error_of(rc, cause);
    /* The client is not told the cause, and a log that stays in service says nothing. */
    if (kafka_code == KAFKA_KAFKA_STORAGE_ERROR && repl__replica_may_complain(replica))
        repl__replica_say(replica, REPL_LEVEL_ERROR, "cannot write: %s", cause->message);
    return kafka_code;
}

static bool write_failed(repl__replica *replica, repl__replica_op *op, int rc,
                         const repl_error *cause)
{
    if (rc != REPL_EAGAIN)
        return repl__op_complete(op, report_failure(replica, rc, cause));
    replica->log_was_ready = false;
    op->again = true;
    return repl__op_wait(replica, op, REPL__OP_AGAIN);
}

static bool await_acks(repl__replica *replica, repl__replica_op *op, int16_t acks,
                       int64_t next_offset)
{
    repl__leader_raise_watermark(replica);
    if (acks != ACKS_ALL)
        return repl__op_complete(op, KAFKA_NONE);
    if (is_acknowledged(replica, next_offset))
        return repl__op_complete(op, acknowledgement(replica));
    op->target = next_offset;
    return repl__op_wait(replica, op, REPL__OP_ACKS);
}

bool repl__replica_produce(repl__replica *replica, const void *batches, size_t length, int16_t acks,
                           repl__replica_op *op, repl_error *err)
{
    repl__op_begin(op);
    int16_t refusal = append_refusal(replica, acks);
    if (refusal == KAFKA_POLICY_VIOLATION)
        repl__error_set_kafka(err, refusal, "%s-%d is a mirror, which takes no writes",
                              replica->topic, replica->index);
    if (refusal)
        return repl__op_complete(op, refusal);
    repl_error cause = REPL__ERROR_INIT;
    repl_append_info info = {.size = sizeof info};
    int rc = repl__log_produce(replica->log, batches, length, op->offload, &info, &cause);
    op->log_start_offset = replica->offsets->start;
    if (rc) {
        repl__error_copy(err, &cause);
        return write_failed(replica, op, rc, &cause);
    }
    replica->set->counters.produced_bytes += info.flags & REPL_APPEND_DUPLICATE ? 0 : length;
    op->offset = info.first_offset;
    op->timestamp = info.append_time_ms;
    return await_acks(replica, op, acks, info.last_offset + 1);
}

int16_t repl__replica_append_own(repl__replica *replica, const uint8_t *batch, bool *is_busy)
{
    *is_busy = false;
    int16_t refusal = append_refusal(replica, ACKS_ALL);
    if (refusal)
        return refusal;
    repl_error cause = REPL__ERROR_INIT;
    repl_append_info info;
    int rc = repl__log_append(replica->log, batch, repl__batch_size(batch),
                              REPL__PRODUCERS_COORDINATOR, &info, &cause);
    *is_busy = rc == REPL_EAGAIN;
    if (rc && !*is_busy)
        return report_failure(replica, rc, &cause);
    repl__leader_raise_watermark(replica);
    return KAFKA_NONE;
}

bool repl__replica_write_marker(repl__replica *replica, const repl__txn_marker *marker,
                                repl__replica_op *op)
{
    repl__op_begin(op);
    int16_t refusal = append_refusal(replica, ACKS_ALL);
    if (refusal)
        return repl__op_complete(op, refusal);
    uint32_t flags = marker->commit ? REPL_MARKER_COMMIT : 0;
    if (marker->transaction_version >= BUMPED_EPOCHS_SINCE_TRANSACTION_VERSION)
        flags |= REPL_MARKER_BUMPED_EPOCH;
    repl_error cause = REPL__ERROR_INIT;
    int rc = repl_log_append_marker(replica->log, marker->producer_id, marker->producer_epoch,
                                    marker->coordinator_epoch, flags, &op->offset, &cause);
    if (rc)
        return write_failed(replica, op, rc, &cause);
    return await_acks(replica, op, ACKS_ALL, replica->offsets->end);
}

bool repl__replica_delete_records(repl__replica *replica, int64_t offset, repl__replica_op *op)
{
    repl__op_begin(op);
    int16_t refusal = write_refusal(replica);
    if (refusal)
        return repl__op_complete(op, refusal);
    if (repl__log_setting(replica->log, REPL__CLEANUP_POLICY) == REPL__POLICY_COMPACT)
        return repl__op_complete(op, KAFKA_POLICY_VIOLATION);
    op->target = offset == -1 ? replica->offsets->watermark : offset;
    if (op->target < 0 || op->target > replica->offsets->watermark)
        return repl__op_complete(op, KAFKA_OFFSET_OUT_OF_RANGE);
    repl_error cause = REPL__ERROR_INIT;
    int rc = repl_log_delete_before(replica->log, op->target, &cause);
    if (rc)
        return write_failed(replica, op, rc, &cause);
    if (deletion_is_done(replica, op))
        return repl__op_complete(op, KAFKA_NONE);
    return repl__op_wait(replica, op, REPL__OP_DELETE);
}

#include "broker/partition_op.h"

#include "broker/partition.h"

/* What one attempt counts towards a turn, beside its bytes. It may have to open a file. */
#define ATTEMPT_WORK 32

static bool may_start(const repl__partition_op *op)
{
    return !op->queue->heavy && !(op->follows && op->queue->stalled_count);
}

/* The operation whose turn it is, or NULL. */
static repl__partition_op *next_in(const repl__op_queue *queue)
{
    if (!repl__list_empty(&queue->retries))
        return queue->heavy ? NULL : REPL__OWNER(queue->retries.next, repl__partition_op, link);
    if (repl__list_empty(&queue->fresh))
        return NULL;
    repl__partition_op *op = REPL__OWNER(queue->fresh.next, repl__partition_op, link);
    return may_start(op) ? op : NULL;
}

/* Keeps the drain task posted while some operation may start, and only then. */
static void review_queue(repl__op_queue *queue)
{
    if (!next_in(queue))
        repl__task_cancel(&queue->drain);
    else if (!repl__linked(&queue->drain.link))
        repl__task_post(queue->engine, &queue->drain);
}

static void tell_queue(repl__partition_op *op, bool is_stalled)
{
    repl__op_queue *queue = op->queue;
    if (!queue)
        return;
    queue->stalled_count += (size_t)is_stalled - (size_t)op->is_stalled;
    op->is_stalled = is_stalled;
    if (op->offload.work && !queue->heavy)
        queue->heavy = op;
    else if (!op->offload.work && queue->heavy == op)
        queue->heavy = NULL;
    review_queue(queue);
}

static void release(repl__partition_op *op)
{
    repl__unlink(&op->link);
    repl__task_cancel(&op->opened);
    repl__offload_end(&op->offload);
    tell_queue(op, false);
    if (op->kind->release)
        op->kind->release(op);
}

static void on_result(repl__replica_op *result);

static void clear_result(repl__partition_op *op, int16_t kafka_code)
{
    op->result = (repl__replica_op){
        .done = on_result,
        .offload = &op->offload,
        .kafka_code = kafka_code,
        .offset = -1,
        .timestamp = -1,
        .log_start_offset = -1,
        .leader_epoch = -1,
    };
}

static void on_opened(repl__task *task)
{
    on_result(&REPL__OWNER(task, repl__partition_op, opened)->result);
}

/* Metadata names the leader of a new partition before its log is made, so clients come early. */
static void wait_for_log(repl__partition_op *op, const repl__partition *partition)
{
    clear_result(op, KAFKA_REQUEST_TIMED_OUT);
    op->result.again = true;
    op->opened.run = on_opened;
    repl__list_append(&repl__partition_of(partition->topic, op->index)->waiters, &op->opened.link);
}

static bool attempt(repl__partition_op *op, const repl__partition *partition)
{
    repl__turn_spend(op->broker->engine, ATTEMPT_WORK);
    repl__unlink(&op->link);
    repl__task_cancel(&op->offload.resume);
    repl__replica_op_cancel(&op->result);
    clear_result(op, repl__partition_error(partition));
    if (repl__partition_is_opening(partition) && partition->assignment.role == REPL__ROLE_LEADER)
        wait_for_log(op, partition);
    else if (op->result.kafka_code || op->kind->attempt(op, partition->replica))
        return true;
    tell_queue(op, op->result.again);
    return false;
}

static void complete(repl__partition_op *op)
{
    release(op);
    op->done(op);
}

/* The partition is looked up again, as it may have been deleted meanwhile. */
static void attempt_later(repl__partition_op *op)
{
    if (attempt(op, repl__partition_of(repl__topic_with_id(op->broker, &op->topic_id), op->index)))
        complete(op);
    else if (!op->result.again && op->applied)
        op->applied(op);
}

static void on_resume(repl__task *task)
{
    attempt_later(REPL__OWNER(task, repl__partition_op, offload.resume));
}

static void on_result(repl__replica_op *result)
{
    repl__partition_op *op = REPL__OWNER(result, repl__partition_op, result);
    repl__op_queue *queue = op->queue;
    if (result->again && repl__offload_is_busy(&op->offload))
        return;
    if (!result->again) {
        complete(op);
    } else if (!queue || queue->heavy == op) {
        attempt_later(op);
    } else {
        repl__list_append(&queue->retries, &op->link);
        review_queue(queue);
    }
}

/* One operation at a time, as its done function may free the queue. */
static void drain(repl__task *task)
{
    repl__op_queue *queue = REPL__OWNER(task, repl__op_queue, drain);
    if (repl__turn_is_spent(queue->engine))
        repl__task_yield(queue->engine, task);
    else
        attempt_later(next_in(queue));
}

void repl__op_queue_init(repl__op_queue *queue, repl_engine *engine)
{
    *queue = (repl__op_queue){.engine = engine, .drain.run = drain};
    repl__list_init(&queue->retries);
    repl__list_init(&queue->fresh);
}

bool repl__partition_op_start(repl__partition_op *op, const repl__partition_op_kind *kind,
                              const repl__partition *partition)
{
    op->kind = kind;
    op->broker = partition->topic->broker;
    op->topic_id = partition->topic->id;
    op->index = partition->index;
    op->offload.resume.run = on_resume;
    repl__op_queue *queue = op->queue;
    if (queue && (!may_start(op) || !repl__list_empty(&queue->retries) ||
                  !repl__list_empty(&queue->fresh) || repl__turn_is_spent(queue->engine))) {
        clear_result(op, KAFKA_REQUEST_TIMED_OUT);
        op->result.again = true;
        repl__list_append(&queue->fresh, &op->link);
        review_queue(queue);
        return false;
    }
    bool is_complete = attempt(op, partition);
    if (is_complete)
        release(op);
    return is_complete;
}

void repl__partition_op_cancel(repl__partition_op *op)
{
    repl__replica_op_cancel(&op->result);
    if (op->result.again)
        op->result.kafka_code = KAFKA_REQUEST_TIMED_OUT;
    release(op);
}

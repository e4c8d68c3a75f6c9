#include "broker/partition_op.h"

#include "broker/partition.h"

static void release(repl__partition_op *op)
{
    if (op->kind->release)
        op->kind->release(op);
}

static void on_result(repl__replica_op *result);

static bool attempt(repl__partition_op *op, const repl__partition *partition)
{
    op->result = (repl__replica_op){
        .done = on_result,
        .kafka_code = repl__partition_error(partition),
        .offset = -1,
        .timestamp = -1,
        .log_start_offset = -1,
        .leader_epoch = -1,
    };
    return op->result.kafka_code || op->kind->attempt(op, partition->replica);
}

static void on_result(repl__replica_op *result)
{
    repl__partition_op *op = REPL__OWNER(result, repl__partition_op, result);
    /* The partition is looked up again, as it may have been deleted meanwhile. */
    if (!result->again ||
        attempt(op,
                repl__partition_of(repl__topic_with_id(op->broker, &op->topic_id), op->index))) {
        release(op);
        op->done(op);
    } else if (!result->again && op->applied) {
        op->applied(op);
    }
}

bool repl__partition_op_start(repl__partition_op *op, const repl__partition_op_kind *kind,
                              const repl__partition *partition)
{
    op->kind = kind;
    op->broker = partition->topic->broker;
    op->topic_id = partition->topic->id;
    op->index = partition->index;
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

#include "broker/partition_op.h"

#include "broker/partition.h"

static void finish(repl__partition_op *op)
{
    op->kind->report(op);
    repl__wait_end(&op->wait);
}

static void on_done(repl__replica_op *result);

static void attempt(repl__partition_op *op, const repl__partition *partition)
{
    op->result = (repl__replica_op){
        .done = on_done,
        .kafka_code = repl__partition_error(partition),
        .offset = -1,
        .timestamp = -1,
        .log_start_offset = -1,
        .leader_epoch = -1,
    };
    if (op->result.kafka_code || op->kind->attempt(op, partition->replica))
        finish(op);
    else
        repl__wait_begin(op->request, &op->wait, op->result.again);
}

static void on_done(repl__replica_op *result)
{
    repl__partition_op *op = REPL__OWNER(result, repl__partition_op, result);
    if (!result->again) {
        finish(op);
        return;
    }
    /* The partition may have been deleted meanwhile. */
    const repl__topic *topic = repl__topic_with_id(op->request->node, &op->topic_id);
    attempt(op, repl__partition_of(topic, op->index));
}

static void on_cancel(repl__wait *wait)
{
    repl__partition_op *op = REPL__OWNER(wait, repl__partition_op, wait);
    repl__replica_op_cancel(&op->result);
    if (op->result.again)
        op->result.kafka_code = KAFKA_REQUEST_TIMED_OUT;
    op->kind->report(op);
}

int repl__partition_op_run(repl__request *request, const repl__partition_op_kind *kind,
                           const repl__partition *partition, const void *asked, void *answer,
                           repl_error *err)
{
    repl__partition_op *op = repl__arena_alloc(&request->arena, 1, sizeof *op);
    if (!op)
        return repl__request_too_large(request, err);
    op->kind = kind;
    op->request = request;
    op->asked = asked;
    op->answer = answer;
    op->wait.cancel = on_cancel;
    op->topic_id = partition->topic->id;
    op->index = partition->index;
    attempt(op, partition);
    return 0;
}

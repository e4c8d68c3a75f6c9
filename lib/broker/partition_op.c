#include "broker/partition_op.h"

#include "broker/partition.h"

static void finish(repl__partition_op *step)
{
    step->kind->report(step);
    repl__wait_end(&step->wait);
}

static void on_done(repl__replica_op *op);

static void attempt(repl__partition_op *step, const repl__partition *partition)
{
    step->op = (repl__replica_op){
        .done = on_done,
        .kafka_code = repl__partition_error(partition),
        .offset = -1,
        .timestamp = -1,
        .log_start_offset = -1,
        .leader_epoch = -1,
    };
    if (step->op.kafka_code || step->kind->attempt(step, partition->replica))
        finish(step);
    else
        repl__wait_begin(step->request, &step->wait, step->op.again);
}

static void on_done(repl__replica_op *op)
{
    repl__partition_op *step = REPL__OWNER(op, repl__partition_op, op);
    if (!op->again) {
        finish(step);
        return;
    }
    /* The partition may have been deleted meanwhile. */
    const repl__topic *topic = repl__topic_with_id(step->request->node, &step->topic_id);
    attempt(step, repl__partition_of(topic, step->index));
}

static void on_cancel(repl__wait *wait)
{
    repl__partition_op *step = REPL__OWNER(wait, repl__partition_op, wait);
    repl__replica_op_cancel(&step->op);
    if (step->op.again)
        step->op.kafka_code = KAFKA_REQUEST_TIMED_OUT;
    step->kind->report(step);
}

int repl__partition_op_run(repl__request *request, const repl__partition_op_kind *kind,
                           const repl__partition *partition, const void *asked, void *answer,
                           repl_error *err)
{
    repl__partition_op *step = repl__arena_alloc(&request->arena, 1, sizeof *step);
    if (!step)
        return repl__request_too_large(request, err);
    step->kind = kind;
    step->request = request;
    step->asked = asked;
    step->answer = answer;
    step->wait.cancel = on_cancel;
    step->topic_id = partition->topic->id;
    step->index = partition->index;
    attempt(step, partition);
    return 0;
}

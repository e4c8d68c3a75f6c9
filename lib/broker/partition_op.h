/* An operation on a partition's replica, repeated while the log is busy and waited for if it takes
 * time. It needs no request: see broker/api/request_op.h for tying one to a reply. */
#ifndef REPL_BROKER_PARTITION_OP_H
#define REPL_BROKER_PARTITION_OP_H

#include "broker/broker.h"
#include "record/offload.h"

typedef struct repl__partition_op repl__partition_op;

typedef struct repl__partition_op_kind {
    /* Starts op->result on the replica. True if it is complete. */
    bool (*attempt)(repl__partition_op *op, repl__replica *replica);
    /* The operation is complete or canceled. May be NULL. */
    void (*release)(repl__partition_op *op);
} repl__partition_op_kind;

/* Operations that start in order, as many in a turn as fit, and none while an earlier one has a
 * heavy batch. It must outlive them. */
typedef struct repl__op_queue {
    uint64_t expanded_bytes; /* By the batches of its appends so far. */
    /* Private. */
    repl_engine *engine;
    repl__link retries, fresh;
    repl__partition_op *heavy;
    size_t stalled_count; /* Those that have started, and wait to be repeated. */
    repl__task drain;
} repl__op_queue;

void repl__op_queue_init(repl__op_queue *queue, repl_engine *engine);

/* Zero it and set done. It must not move while it waits. It has no deadline: the caller cancels it,
 * at the latest before the broker closes. */
struct repl__partition_op {
    void (*done)(repl__partition_op *op);
    /* An operation that waits with result.again set has done nothing yet, and still reads its
     * input. This says that it has since taken effect, and waits on without it. May be NULL. */
    void (*applied)(repl__partition_op *op);
    void *user;
    repl__op_queue *queue; /* With NULL it starts at once. */
    bool follows;          /* It starts only when all before it in the queue have taken effect. */
    repl__replica_op result;
    /* Set when it starts. */
    const repl__partition_op_kind *kind;
    repl__broker *broker;
    repl_uuid topic_id;
    int32_t index;
    repl__offload offload;
    /* Private. */
    repl__link link;
    repl__task opened;
    bool is_stalled;
};

/* True if it is complete, and false if done will be called. */
bool repl__partition_op_start(repl__partition_op *op, const repl__partition_op_kind *kind,
                              const repl__partition *partition);
/* For one that waits. done is not called, and the result is REQUEST_TIMED_OUT. */
void repl__partition_op_cancel(repl__partition_op *op);

#endif

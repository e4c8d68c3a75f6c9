/* Ties a partition operation to a request: the reply waits for it, and a timeout cancels it.
 * A request's operations share one queue, which is kept as its state. */
#ifndef REPL_BROKER_API_REQUEST_OP_H
#define REPL_BROKER_API_REQUEST_OP_H

#include "broker/partition_op.h"

/* The operation's user pointer. */
typedef struct repl__request_op {
    repl__request *request;
    const void *asked; /* The partition's part of the request, and of the reply. */
    void *answer;
    /* Fills in the answer. Called once, also after a timeout. */
    void (*report)(void *answer, const repl__replica_op *result);
    /* Private. */
    repl__partition_op *op;
    repl__request_wait wait;
} repl__request_op;

/* A zeroed struct of op_bytes that begins with a repl__partition_op, whose callbacks are set. It
 * lasts as long as the request. NULL if the request's arena is full. */
void *repl__request_op_new(repl__request *request, size_t op_bytes, const void *asked, void *answer,
                           void (*report)(void *answer, const repl__replica_op *result));
/* Call it for each partition, after the client's timeout has been set. Clients give that for the
 * wait for other replicas, and may make it 0: Kafka answers before it syncs. So while no partition
 * has another replica in sync, this leaves time for the node's own disk. */
void repl__request_allow_for_sync(repl__request *request, const repl__partition *partition,
                                  int32_t given_timeout_ms);
/* Pass it the result of starting the operation. */
void repl__request_op_await(repl__partition_op *op, bool is_complete);
/* Both, for an operation that finds its input in `asked`. */
int repl__request_op_run(repl__request *request, const repl__partition_op_kind *kind,
                         const repl__partition *partition, const void *asked, void *answer,
                         void (*report)(void *answer, const repl__replica_op *result),
                         repl_error *err);

#endif

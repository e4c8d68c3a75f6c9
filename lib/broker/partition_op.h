/* One partition's share of a request: an operation on its replica, repeated while the log is busy
 * and waited for if it takes time. */
#ifndef REPL_BROKER_PARTITION_OP_H
#define REPL_BROKER_PARTITION_OP_H

#include "server/request.h"

typedef struct repl__partition_op repl__partition_op;

typedef struct repl__partition_op_kind {
    /* Starts op->result, and returns what the replica did. */
    bool (*attempt)(repl__partition_op *op, repl__replica *replica);
    /* Copies the outcome from op->result to op->answer. */
    void (*report)(repl__partition_op *op);
} repl__partition_op_kind;

struct repl__partition_op {
    const repl__partition_op_kind *kind;
    repl__request *request;
    const void *asked; /* The partition's part of the request, and of the reply. */
    void *answer;
    repl__replica_op result;
    void *state; /* For the kind; NULL at first. */
    repl_uuid topic_id;
    int32_t index;
    /* Private. */
    repl__wait wait;
};

/* report is called exactly once, now or later, unless this fails. */
int repl__partition_op_run(repl__request *request, const repl__partition_op_kind *kind,
                           const repl__partition *partition, const void *asked, void *answer,
                           repl_error *err);

#endif

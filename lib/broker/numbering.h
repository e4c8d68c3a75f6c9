/* Nodes with no controller cannot agree on leader epochs or producer ids, so each keeps to the
 * numbers that leave its own id when divided by REPL__NODE_STRIDE. */
#ifndef REPL_BROKER_NUMBERING_H
#define REPL_BROKER_NUMBERING_H

#include "broker/broker.h"

static inline bool repl__number_belongs_to(int64_t number, int32_t node_id)
{
    return number >= REPL__NODE_STRIDE && number % REPL__NODE_STRIDE == node_id % REPL__NODE_STRIDE;
}

/* One of the node's numbers that is above `floor`. */
static inline int64_t repl__own_number_above(int64_t floor, int32_t node_id)
{
    return (floor / REPL__NODE_STRIDE + 1) * REPL__NODE_STRIDE + node_id % REPL__NODE_STRIDE;
}

/* A leader epoch is a count of starts times the stride, plus the node's id. The count is even if
 * the leader had stopped cleanly, which tells its followers that no crash explains a loss. */
static inline bool repl__epoch_follows_clean_stop(int64_t epoch)
{
    return epoch / REPL__NODE_STRIDE % 2 == 0;
}

static inline int repl__check_own_numbers(const repl__broker *broker, repl_error *err)
{
    if (broker->id < REPL__NODE_STRIDE)
        return 0;
    return repl__fail(err, REPL_EINVAL, "node.id is %d; with no controller it must be below %d",
                      broker->id, REPL__NODE_STRIDE);
}

#endif

/* Producer ids, which are reserved in blocks: from the controller, or on the broker's own disk. */
#ifndef REPL_BROKER_PRODUCER_IDS_H
#define REPL_BROKER_PRODUCER_IDS_H

#include "broker/broker.h"

typedef struct repl__producer_id_wait {
    void (*done)(struct repl__producer_id_wait *wait);
    int64_t id;      /* -1 while it waits, and after a failure, which has been reported. */
    repl__link link; /* repl__unlink cancels it. */
} repl__producer_id_wait;

/* True if it is complete, and false if done will be called. The broker must have the hook. */
bool repl__broker_take_producer_id(repl__broker *broker, repl__producer_id_wait *wait);

/* For repl__broker_hooks.next_producer_id. After REPL_EAGAIN, repl__broker_wake_producers follows.
 * A hosted node's own id is above any in the store, and one that no other node would give. */
int repl__next_own_producer_id(repl__broker *broker, int64_t *id, repl_error *err);
int repl__next_cluster_producer_id(repl__broker *broker, int64_t *id, repl_error *err);
void repl__broker_wake_producers(repl__broker *broker);

#endif

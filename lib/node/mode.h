/* The source of a node's knowledge about its cluster. A mode enters brokers, topics and
 * roles with broker/metadata_cache.h and broker/partition.h; the rest of the node reads only the
 * metadata cache.
 *
 * To add one, embed repl__mode in its state and list its ops in node.c. */
#ifndef REPL_NODE_MODE_H
#define REPL_NODE_MODE_H

#include <librepl/node.h>

#include "node/node_file.h"

struct repl__handler;
struct repl__partition;

typedef struct repl__mode {
    const struct repl__mode_ops *ops;
    repl_node *node;
    /* Requests that it serves in addition to the usual ones, or in their place. Ends with NULL. */
    const struct repl__handler *const *handlers;
} repl__mode;

/* A failure of create or start stops the node. Those after start may be NULL. */
typedef struct repl__mode_ops {
    size_t state_bytes; /* The node allocates and frees this much, zeroed. */
    /* Before the directory is touched: checks the options, node->claim and the identity. */
    int (*create)(repl__mode *self, const repl_node_options *options, const repl_identity *identity,
                  repl_error *err);
    /* The store has recovered. Call repl__node_ready, now or later. */
    int (*start)(repl__mode *self, repl_error *err);
    /* What was last given to repl__node_file_save is durable. */
    int (*node_file_saved)(repl__mode *self, repl_error *err);
    /* Begins an orderly stop, and calls repl__node_halt when the node may go. */
    void (*stop)(repl__mode *self);
    /* Called once, before the replicas go, even if create failed. */
    void (*release)(repl__mode *self);
    int (*add_topic)(repl__mode *self, const char *topic, int32_t partitions, repl_error *err);
    /* The partition has a log, and is about to get a replica. */
    int (*configure)(repl__mode *self, struct repl__partition *partition, repl_error *err);
    /* Answer with repl__replica_verdict, or by placing the partition anew. */
    void (*isr_proposed)(repl__mode *self, struct repl__partition *partition);
    /* A leader refused a fetch or cannot be reached. */
    void (*leader_doubted)(repl__mode *self);
    /* On REPL_EAGAIN the request waits for repl__broker_wake_producers. NULL refuses producers. */
    int (*next_producer_id)(repl__mode *self, int64_t *id, repl_error *err);
} repl__mode_ops;

extern const repl__mode_ops repl__standalone_mode;
extern const repl__mode_ops repl__follow_mode;
extern const repl__mode_ops repl__mirror_mode;
extern const repl__mode_ops repl__hosted_mode;
extern const repl__mode_ops repl__kraft_mode;

#endif

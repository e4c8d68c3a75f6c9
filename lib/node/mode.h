/* A mode is where a node's roles come from: the host, or a controller (node/member.h). To add one,
 * put a repl__mode first in its state, and list its ops in node.c. */
#ifndef REPL_NODE_MODE_H
#define REPL_NODE_MODE_H

#include <librepl/node.h>

#include "broker/broker.h"

typedef struct repl__mode {
    const struct repl__mode_ops *ops;
    repl_node *node;
} repl__mode;

typedef int (*repl__mode_step)(repl__mode *self, repl_error *err);

/* A failure of create or start stops the node. Those after start may be NULL. */
typedef struct repl__mode_ops {
    size_t state_bytes; /* The node allocates and frees this much, zeroed. */
    /* Before the directory is touched: checks the options, node->node_file and the identity. */
    int (*create)(repl__mode *self, const char *dir, const repl_node_options *options,
                  const repl_identity *identity, repl_error *err);
    /* The store has recovered. Call repl__node_ready, now or later. */
    int (*start)(repl__mode *self, repl_error *err);
    /* What was last given to repl__node_file_save is durable. */
    int (*node_file_saved)(repl__mode *self, repl_error *err);
    /* Begins an orderly stop, and calls repl__node_halt when the node may go. */
    void (*stop)(repl__mode *self);
    /* Called once, before the replicas go, even if create failed. */
    void (*release)(repl__mode *self);
    int (*add_topic)(repl__mode *self, const char *topic, int32_t partitions, repl_error *err);
    void (*add_stats)(repl__mode *self, repl_node_stats *stats);
    bool commits_durably; /* By default; see repl__replicas_commit_durably. */
    repl__broker_hooks hooks;
} repl__mode_ops;

extern const repl__mode_ops repl__standalone_mode;
extern const repl__mode_ops repl__follow_mode;
extern const repl__mode_ops repl__mirror_mode;
extern const repl__mode_ops repl__hosted_mode;
extern const repl__mode_ops repl__kraft_mode;
extern const repl__mode_ops repl__cluster_mode;

#endif

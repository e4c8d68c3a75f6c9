/* The controller inside a node: its metadata log, the controller on that, and its listener. */
#ifndef REPL_NODE_OWN_CONTROLLER_H
#define REPL_NODE_OWN_CONTROLLER_H

#include <librepl/node.h>

#include "controller/server/controller_server.h"
#include "quorum/cluster/cluster_log.h"

/* Zeroed is none. */
typedef struct repl__own_controller {
    repl__led_log *log;
    repl__controller_server *server;
    repl__listener listener;
    uint32_t protocol; /* By which other nodes reach it. */
    /* Where other brokers share the clients' listener, only the node's own reaches this one. Its
     * connections are then kept here, apart from the limits and the counters of clients. */
    repl__server inner_server;
} repl__own_controller;

typedef struct repl__own_controller_options {
    repl__voter_options voter;         /* The node fills in its id and the cluster's. */
    repl__decider_policy policy;       /* It fills in has_own_broker and has_remote_storage. */
    repl__cluster_log_options cluster; /* Under fails_over: its store, and what follows that. */
    /* As in repl__controller_options. The callbacks' owner is the node. */
    const repl_meta_image *bootstrap;
    const repl__import *import;
    int (*may_bootstrap)(void *node, const repl_meta_image *bootstrap, repl_error *err);
    void (*changed)(void *node); /* It must halt the node on repl__controller_server_fault. */
} repl__own_controller_options;

/* After repl__node_join. It sets node->mode_has_files, and feeds the loader, which must be new. */
int repl__own_controller_open(repl_node *node, repl_meta_loader *loader,
                              const repl__own_controller_options *options, repl_error *err);
/* For a mode's release, after the lifecycle and before the loader. It posts node->mode_closed in
 * time. Does nothing if there is none. */
void repl__own_controller_close(repl_node *node);

#endif

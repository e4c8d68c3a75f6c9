/* A node is a store, a broker over it and a server in front, put together by one of five modes.
 * This is its state, and the steps of its life that a mode drives. */
#ifndef REPL_NODE_NODE_H
#define REPL_NODE_NODE_H

#include "coordinator/runtime.h"
#include "node/commits.h"
#include "node/host_authorizer.h"
#include "node/metadata_dir.h"
#include "node/mode.h"
#include "node/own_controller.h"

struct repl_node {
    repl_engine *engine;
    const repl_allocator *mem;
    repl__mode *mode;
    repl__broker broker;
    repl__server server;
    repl__listener listener;
    repl__listener *twins; /* See node/listeners.h. */
    size_t twin_count;
    repl__host_authorizer authorizer;
    repl__own_controller controller;
    const repl__listener *controller_endpoint; /* Where brokers reach that; NULL if none can. */
    repl__coordinator *groups, *transactions;  /* NULL in a mode that has none. */
    repl_store_options store_options;          /* The host's. */
    repl__commits commits;
    repl__metadata_dir metadata_dir; /* A mode opens it, and the node closes it. */

    uint32_t state;   /* REPL_NODE_* */
    repl_error fault; /* Its code is 0 if there is none. */
    bool started, ready, halted, closed;
    bool flushes_tier;      /* At its stop. */
    repl__task advance;     /* Takes the next step of starting or stopping. */
    repl__task store_ready; /* The store has news. */
    repl__event state_event;

    bool mode_has_files;    /* They are in the directory, which must stay locked. */
    repl__task mode_closed; /* Post it when they are closed. */

    repl__mode_step after_join; /* Not NULL while the directory is being formatted. */
    repl__node_file node_file;  /* As it is on disk. */
    struct repl__node_file_job *node_file_job;
    bool node_file_lacks_room; /* The last write found the disk full, and that was reported. */
    uint64_t warned_hash;      /* Of the last repl__node_warn; set it to 0 when all is well. */
};

/* For a mode's repl__broker_hooks. */
static inline repl_node *repl__node_of(repl__broker *broker)
{
    return REPL__OWNER(broker, repl_node, broker);
}

/* Enters the directory in a cluster, as repl_store_format does, sets the broker's cluster_id, and
 * goes on with `then`. That runs within the call if the directory is formatted already. Otherwise
 * it runs after a job, and a failure of either stops the node. */
int repl__node_join(repl_node *node, const char *cluster_id, repl__mode_step then, repl_error *err);
/* Starts writing repl.node; the mode's node_file_saved follows. One at a time. */
int repl__node_file_save(repl_node *node, const repl__node_file *node_file, repl_error *err);
/* The node runs as soon as the partitions placed so far have settled. */
void repl__node_ready(repl_node *node);
/* Says it once for as long as it repeats. */
void repl__node_warn(repl_node *node, const char *message);
/* Stops the node from a task, so the caller's state stays valid. cause may be NULL. */
void repl__node_halt(repl_node *node, const repl_error *cause);

/* Gives the broker its id: the engine's node.id if that is set, which must then be the directory's;
 * else the directory's; else fresh_id. */
int repl__node_choose_id(repl_node *node, const repl_identity *identity, int32_t fresh_id,
                         repl_error *err);

#endif

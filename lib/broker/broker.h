/* The node's state, and the steps of its life that a mode drives. */
#ifndef REPL_BROKER_BROKER_H
#define REPL_BROKER_BROKER_H

#include "broker/metadata_cache.h"
#include "broker/sequence_guard.h"
#include "net/conn.h"
#include "node/mode.h"

struct repl_node {
    repl_engine *engine;
    const repl_allocator *mem;
    int32_t id;
    repl__address address;
    char cluster_id[REPL__CLUSTER_ID_BYTES]; /* Empty until it is known. */
    repl_authorize_fn authorize;
    void *user;

    repl__mode *mode;
    repl__metadata_cache metadata_cache;
    repl_store *store;
    repl__replicas *replicas;
    repl_tier *tier;

    uint32_t state;   /* REPL_NODE_* */
    repl_error fault; /* Its code is 0 if there is none. */
    bool started, ready, halted, closed;
    repl__task advance;     /* Takes the next step of starting or stopping. */
    repl__task store_ready; /* The store has news. */
    repl__event state_event;
    repl__link unsettled; /* Partitions. */
    repl__timer retry;    /* For those. */

    bool mode_has_files;     /* They are in the directory, which must stay locked. */
    repl__task mode_closed;  /* Post it when they are closed. */
    char cleanup_policy[32]; /* The engine's, while expiry is suspended. */
    bool expiry_is_suspended;

    repl__node_file node_file; /* As it is on disk. */
    struct repl__node_file_job *node_file_job;

    repl__conn_pool pool;
    repl__link server_conns;
    repl__link spare_requests;
    size_t spare_request_count;
    size_t waiting_bytes; /* Held by requests that have not been answered. */
    repl__sequence_guard sequence_guard;
    repl__link producer_id_waits;
    int64_t least_producer_id;
    uint64_t requests, bad_requests, denials;
};

/* Enters the directory in a cluster, as repl_store_format does, and sets cluster_id. */
int repl__node_join(repl_node *node, const char *cluster_id, repl_error *err);
/* Starts writing the claim; the mode's claim_saved follows. One at a time. */
int repl__node_file_save(repl_node *node, const repl__node_file *node_file, repl_error *err);
/* The node runs as soon as the partitions placed so far have settled. */
void repl__node_ready(repl_node *node);
/* Stops the node from a task, so the caller's state stays valid. cause may be NULL. */
void repl__node_halt(repl_node *node, const repl_error *cause);

/* Call it before the store opens. Until the node is closed, only a log with a cleanup.policy of its
 * own expires or is compacted. */
int repl__node_suspend_expiry(repl_node *node, repl_error *err);

/* Sets node.id from the directory if the host has not, and refuses one that differs from it.
 * fresh_id is for a directory that has none. */
int repl__node_choose_id(repl_node *node, const repl_identity *identity, int32_t fresh_id,
                         repl_error *err);

#endif

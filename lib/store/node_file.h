/* The file repl.node: whose a data directory is, and the highest leader epoch that it has known.
 * The format is in repl.node(5). */
#ifndef REPL_STORE_NODE_FILE_H
#define REPL_STORE_NODE_FILE_H

#include "base/fs.h"

#define REPL__NODE_FILE "repl.node"
#define REPL__CLUSTER_ID_BYTES 128
/* Nodes with no controller keep to the leader epochs that leave their id when divided by this. */
#define REPL__NODE_STRIDE 4096

#define REPL__NODE_HAS_FOLLOWERS 1
/* A repair has cut a log, so another node has records that this one lacks. */
#define REPL__NODE_WAS_CUT 2

typedef enum repl__node_file_kind {
    REPL__NODE_FILE_NONE,
    REPL__NODE_FILE_STANDALONE, /* A standalone leader's or its follower's. */
    REPL__NODE_FILE_MIRROR,
    REPL__NODE_FILE_CLUSTER /* A control plane assigns its epochs. */
} repl__node_file_kind;

typedef struct repl__node_file {
    repl__node_file_kind kind;
    int32_t leader_epoch;
    uint8_t flags; /* REPL__NODE_HAS_FOLLOWERS and REPL__NODE_WAS_CUT */
    char source_cluster_id[REPL__CLUSTER_ID_BYTES]; /* A mirror's; empty until it is known. */
} repl__node_file;

/* Whether the node's latest epoch was another node's. */
static inline bool repl__node_file_follows(const repl__node_file *node_file, int32_t node_id)
{
    return node_file->kind == REPL__NODE_FILE_STANDALONE && node_id >= 0 &&
           node_file->leader_epoch % REPL__NODE_STRIDE != node_id % REPL__NODE_STRIDE;
}

/* A missing file reads as REPL__NODE_FILE_NONE. */
int repl__node_file_read(const repl__env *env, const char *dir, repl__node_file *node_file,
                         repl_error *err);
int repl__node_file_write(const repl__env *env, const char *dir, const repl__node_file *node_file,
                          repl_error *err);

#endif

/* The file repl.node: whose a data directory is, and the highest leader epoch that it has known.
 * The format is in repl.node(5). */
#ifndef REPL_NODE_NODE_FILE_H
#define REPL_NODE_NODE_FILE_H

#include "broker/broker.h"

typedef enum repl__node_file_kind {
    REPL__NODE_FILE_NONE,
    REPL__NODE_FILE_STANDALONE, /* A standalone leader's or its follower's. */
    REPL__NODE_FILE_MIRROR,
    REPL__NODE_FILE_CLUSTER /* A control plane assigns its epochs. */
} repl__node_file_kind;

typedef struct repl__node_file {
    repl__node_file_kind kind;
    int32_t leader_epoch;
    char source_cluster_id[REPL__CLUSTER_ID_BYTES]; /* A mirror's; empty until it is known. */
} repl__node_file;

/* A missing file reads as REPL__NODE_FILE_NONE. */
int repl__node_file_read(const repl__env *env, const char *dir, repl__node_file *node_file,
                         repl_error *err);
int repl__node_file_write(const repl__env *env, const char *dir, const repl__node_file *node_file,
                          repl_error *err);

#endif

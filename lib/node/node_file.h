/* The file repl.node: whose a data directory is, and the highest leader epoch that it has known.
 * The format is in repl.node(5). */
#ifndef REPL_NODE_NODE_FILE_H
#define REPL_NODE_NODE_FILE_H

#include "base/engine.h"

#define REPL__CLUSTER_ID_BYTES 128

typedef enum repl__claim_kind {
    REPL__CLAIM_NONE,
    REPL__CLAIM_STANDALONE, /* A standalone leader's or its follower's. */
    REPL__CLAIM_MIRROR,
    REPL__CLAIM_CLUSTER /* A control plane assigns its epochs. */
} repl__claim_kind;

typedef struct repl__claim {
    repl__claim_kind kind;
    int32_t leader_epoch;
    char source_cluster_id[REPL__CLUSTER_ID_BYTES]; /* A mirror's; empty until it is known. */
} repl__claim;

/* A missing file reads as REPL__CLAIM_NONE. */
int repl__claim_read(const repl__env *env, const char *dir, repl__claim *claim, repl_error *err);
int repl__claim_write(const repl__env *env, const char *dir, const repl__claim *claim,
                      repl_error *err);

#endif

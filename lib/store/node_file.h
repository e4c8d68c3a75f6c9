/* The file repl.node: whose a data directory is, and what its node must remember besides the
 * metadata. The format is in repl.node(5). */
#ifndef REPL_STORE_NODE_FILE_H
#define REPL_STORE_NODE_FILE_H

#include "base/fs.h"

#define REPL__NODE_FILE "repl.node"
#define REPL__CLUSTER_ID_BYTES 128

#define REPL__NODE_HAS_FOLLOWERS 1
/* A repair has cut a log, so another node has records that this one lacks. */
#define REPL__NODE_WAS_CUT 2
#define REPL__NODE_HAS_PRIVATE_LOG 4 /* Its own metadata log is not in __cluster_metadata-0. */
/* These three are a follower's. */
#define REPL__NODE_WAS_IN_SYNC 8 /* Until its leader went away, and it has followed none since. */
#define REPL__NODE_REFUSES_LEADER 16 /* It has found the leader's metadata older than its own. */
#define REPL__NODE_HAS_NEW_LEADER 32 /* And has not yet been in sync with that one. */

typedef enum repl__node_file_kind {
    REPL__NODE_FILE_NONE,
    REPL__NODE_FILE_STANDALONE, /* A standalone leader's or its follower's. */
    REPL__NODE_FILE_MIRROR,
    REPL__NODE_FILE_CLUSTER /* A control plane assigns its epochs. */
} repl__node_file_kind;

/* Where the metadata is, unless Kafka's controllers or the host have it. */
typedef enum repl__node_stage {
    REPL__STAGE_NONE,      /* Nowhere yet, as in a directory of release 1.0. */
    REPL__STAGE_IMPORTING, /* Its own log may not know the directory's partitions yet. */
    REPL__STAGE_OWN_LOG,
    REPL__STAGE_FOLLOWING,
    REPL__STAGE_IN_CLUSTER /* In a store. The directory has a copy. */
} repl__node_stage;

typedef struct repl__node_file {
    repl__node_file_kind kind;
    repl__node_stage stage;
    int32_t leader_epoch; /* The highest that release 1.0 led or followed here. */
    uint8_t flags;        /* REPL__NODE_* */
    int64_t kafka_offset; /* Where Kafka's metadata log ended when it was taken over, or 0. */
    /* In a cluster: the first half of the incarnation id of its latest run, and of the one before.
     */
    int64_t mark, previous_mark;
    char source_cluster_id[REPL__CLUSTER_ID_BYTES]; /* A mirror's; empty until it is known. */
} repl__node_file;

/* Whether the node was last a follower. */
bool repl__node_file_follows(const repl__node_file *node_file, int32_t node_id);
/* The node that led when release 1.0 last ran here, or -1 if a later release has. */
int32_t repl__node_file_old_leader(const repl__node_file *node_file);
bool repl__node_file_equal(const repl__node_file *a, const repl__node_file *b);

/* A missing file reads as REPL__NODE_FILE_NONE. */
int repl__node_file_read(const repl__env *env, const char *dir, repl__node_file *node_file,
                         repl_error *err);
int repl__node_file_write(const repl__env *env, const char *dir, const repl__node_file *node_file,
                          repl_error *err);

#endif

/* What a data directory says about the cluster around it. Verify and repair derive lost values from
 * it, and choose by it what to do about lost records. */
#ifndef REPL_INSPECT_CLUSTER_H
#define REPL_INSPECT_CLUSTER_H

#include <librepl/meta.h>
#include <librepl/store.h>

#include "log/names.h"
#include "store/node_file.h"

#define REPL__BOOTSTRAP_FILE "bootstrap.checkpoint"
#define REPL__QUORUM_STATE_FILE "quorum-state"

typedef struct repl__cluster {
    repl_identity identity; /* As much of it as could be read. */
    repl__node_file node_file;
    repl_error node_file_fault;
    repl_meta_image *image;    /* NULL without a metadata log. */
    repl_error replay_fault;   /* With one, the image is older than the log's end. */
    bool fault_is_reported;    /* A finding already explains why the replay fails. */
    repl_meta_record *voters;  /* Or NULL. */
    repl__buffer quorum_state; /* Its text, terminated; empty if it is missing. */
} repl__cluster;

/* metadata_dir may be NULL. Only REPL_ENOMEM fails the call. Release it even after that. */
int repl__cluster_load(repl__cluster *cluster, repl_engine *engine, const char *data_dir,
                       const char *metadata_dir, repl_error *err);
void repl__cluster_release(repl__cluster *cluster);

/* False unless the image has the partition. */
bool repl__cluster_partition(const repl__cluster *cluster, const repl__partition_name *name,
                             repl_uuid *topic_id, repl_meta_partition *state);
bool repl__ids_include(const int32_t *ids, uint32_t count, int32_t id);
/* What follows "KEY": in quorum-state from `from` on (NULL for its start), or NULL. */
const char *repl__quorum_state_value(const repl__cluster *cluster, const char *from,
                                     const char *key);

/* False unless that value, which may be NULL, is a whole number. */
bool repl__quorum_state_number(const char *value, int64_t *number);

typedef enum repl__quorum_role {
    REPL__QUORUM_OBSERVER,
    REPL__QUORUM_ONLY_VOTER, /* Or a node of unknown id, in a quorum of one. */
    REPL__QUORUM_MAY_VOTE    /* One of several voters, or nothing tells. */
} repl__quorum_role;

repl__quorum_role repl__cluster_quorum_role(const repl__cluster *cluster);

/* What a repair does where records are lost. */
typedef enum repl__loss_policy {
    REPL__SALVAGE, /* Keep the records after them, and serve the log with a hole. */
    REPL__CUT,     /* End the log there. */
    REPL__REFUSE   /* Change nothing in the log: either way would do harm. */
} repl__loss_policy;

typedef struct repl__loss_choice {
    repl__loss_policy policy;
    bool has_replicas;  /* What is cut will be fetched again. */
    const char *reason; /* For people, or NULL. */
} repl__loss_choice;

/* name is NULL for a log outside a data directory. flags are REPL_REPAIR_*. */
repl__loss_choice repl__cluster_choose(const repl__cluster *cluster,
                                       const repl__partition_name *name, bool is_metadata,
                                       uint32_t flags);

#endif

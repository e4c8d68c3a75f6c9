/* Which cluster a store belongs to. The first node decides that, by creating one object. */
#ifndef REPL_QUORUM_CLUSTER_IDENTITY_H
#define REPL_QUORUM_CLUSTER_IDENTITY_H

#include "store/node_file.h"
#include "tier/transfer.h"

typedef struct repl__cluster_identity {
    char cluster_id[REPL__CLUSTER_ID_BYTES];
    bool has_history; /* Its first node brings records, so no other node may begin its log. */
} repl__cluster_identity;

/* A step, as in tier/transfer.h. REPL_ENOTFOUND if the store has no cluster. */
int repl__cluster_identity_read(repl__tier_call *call, repl__cluster_identity *identity,
                                repl_error *err);

/* Zero it, and set the first four. */
typedef struct repl__cluster_entrance {
    repl__tier_call call;
    repl__cluster_identity own; /* What an empty store is given. */
    bool may_create;
    bool is_bound; /* The node can be in no other cluster than that. */
    repl__cluster_identity found;
    int step; /* Private. */
} repl__cluster_entrance;

/* A step that finds or creates the identity, and makes sure that the store honors put-if-absent.
 * It may be repeated after a failure. */
int repl__cluster_enter(repl__cluster_entrance *entrance, repl_error *err);

#endif

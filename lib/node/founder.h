/* A directory that last led alone can only be the first node of a cluster. A store that has a log
 * already must have begun with this very directory, in a start that was cut short. */
#ifndef REPL_NODE_FOUNDER_H
#define REPL_NODE_FOUNDER_H

#include "node/node.h"
#include "quorum/cluster/reader.h"

/* Zero it, and set the first three. */
typedef struct repl__founder_check {
    repl_tier *store;
    const char *cluster_id;
    repl__task *waiter;
    /* Private. */
    repl_meta_loader *loader;
    repl__metadata_log *copy;
    repl__cluster_reader reader;
} repl__founder_check;

/* A step, as in tier/transfer.h, which may be repeated after a failure. It changes no file, and
 * blocks to read the node's own log in the folder. REPL_EEXIST if the two logs have parted. */
int repl__check_founder(repl__founder_check *check, const repl_node *node, const char *folder,
                        repl_error *err);
void repl__founder_check_release(repl__founder_check *check);

#endif

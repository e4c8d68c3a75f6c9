/* The host's own appends to a node, and the event that tells it who leads. */
#ifndef REPL_NODE_COMMITS_H
#define REPL_NODE_COMMITS_H

#include <librepl/node_commit.h>

#include "broker/partition.h"
#include "broker/partition_op.h"

typedef struct repl__commits {
    repl__link undecided;
    repl__op_queue queue;
    repl_builder *builder; /* NULL until it is needed. */
    repl__leadership_watcher watcher;
    repl__event leadership_event;
} repl__commits;

/* After repl__broker_init. */
void repl__commits_init(repl_node *node);
/* Gives each commit its last status. Call it before the broker closes; it may be repeated. */
void repl__commits_close(repl_node *node);

#endif

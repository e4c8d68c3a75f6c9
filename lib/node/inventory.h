/* What a data directory holds, as an import for the node's own controller. This is how a metadata
 * log comes to know partitions that it did not create: those of release 1.0, of Kafka, of a
 * restore, or of a log that was lost. */
#ifndef REPL_NODE_INVENTORY_H
#define REPL_NODE_INVENTORY_H

#include "node/node.h"

/* A node that cannot know which producer ids are in use, as after a promotion, goes on in the next
 * range of this size. So the ids also count the promotions in a leader's history. */
#define REPL__PRODUCER_IDS_AN_ERA ((int64_t)1 << 44)

typedef struct repl__inventory {
    const repl_node *node;
    const repl_meta_image *known;  /* What the log holds, or is about to be filled with. */
    const repl_meta_image *kafkas; /* Where new topics take their settings from, or NULL. */
    bool follows_another; /* Someone else may have given out epochs and producer ids since. */
    bool is_complete;     /* It should know all that is here, or else it has lost settings. */
} repl__inventory;

/* The import borrows only from the arena. */
int repl__inventory_take(const repl__inventory *inventory, repl__arena *arena, repl__import *import,
                         repl_error *err);
/* Only the epochs of the partitions that this node alone holds and whose logs are ahead of the
 * image, as after a take-over. */
int repl__inventory_raise_epochs(const repl_node *node, const repl_meta_image *image,
                                 repl__arena *arena, repl__import *import, repl_error *err);

#endif

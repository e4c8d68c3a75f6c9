/* Producer ids: InitProducerId, and the ids of a node that has no controller to ask. */
#ifndef REPL_BROKER_PRODUCER_IDS_H
#define REPL_BROKER_PRODUCER_IDS_H

#include "broker/numbering.h"

/* For repl__authority_ops: an id above any stored, that no other node would give. */
int repl__next_own_producer_id(repl__authority *authority, int64_t *id, repl_error *err);
/* Asks the authority again for each request that waits. */
void repl__node_wake_producers(repl_node *node);

#endif

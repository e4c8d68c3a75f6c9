/* Producer ids: InitProducerId, and the ids of a node that has no controller to ask. */
#ifndef REPL_BROKER_PRODUCER_IDS_H
#define REPL_BROKER_PRODUCER_IDS_H

#include "broker/numbering.h"

/* For repl__mode_ops: an id above any stored, that no other node would give. */
int repl__next_own_producer_id(repl__mode *mode, int64_t *id, repl_error *err);
/* Asks the mode again for each request that waits. */
void repl__broker_wake_producers(repl_node *node);

#endif

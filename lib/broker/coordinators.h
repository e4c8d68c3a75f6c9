/* Where a cluster's coordinators are: on the leaders of its internal topics. */
#ifndef REPL_BROKER_COORDINATORS_H
#define REPL_BROKER_COORDINATORS_H

#include "broker/broker.h"

/* FindCoordinator's key types. */
enum {
    REPL__COORDINATOR_GROUP,
    REPL__COORDINATOR_TRANSACTION,
    REPL__COORDINATOR_SHARE
};

/* Java's String.hashCode of UTF-8 text, which picks a key's partition. */
int32_t repl__java_hash(repl__span text);
/* NULL if the topic does not exist, or the key's partition has no live leader. */
const repl__broker_metadata *repl__coordinator_of(const repl__broker *broker, int key_type,
                                                  repl__span key);

#endif

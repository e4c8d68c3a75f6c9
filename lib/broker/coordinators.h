/* Where a cluster's coordinators are: on the leaders of its internal topics. */
#ifndef REPL_BROKER_COORDINATORS_H
#define REPL_BROKER_COORDINATORS_H

#include "broker/broker.h"
#include "protocol/create_topics.h"
#include "protocol/keyed_record.h"

/* FindCoordinator's key types. */
enum {
    REPL__COORDINATOR_GROUP,
    REPL__COORDINATOR_TRANSACTION,
    REPL__COORDINATOR_SHARE
};

/* Whether this broker runs that coordinator for the partitions that it leads. */
static inline bool repl__broker_coordinates(const repl__broker *broker, int key_type)
{
    return broker->coordinator_kinds >> key_type & 1;
}

const char *repl__coordinator_topic(int key_type);
/* The key's partition in a coordinator's topic; -1 if that is NULL. */
int32_t repl__coordinator_index(const repl__topic *topic, repl__span key);
/* NULL if the topic does not exist. */
repl__partition *repl__coordinator_partition(const repl__broker *broker, int key_type,
                                             repl__span key);
/* NULL if the topic does not exist, or the key's partition has no live leader. */
const repl__broker_metadata *repl__coordinator_of(const repl__broker *broker, int key_type,
                                                  repl__span key);
/* The topic of groups or of transactions, as it is to be created. False if the arena is full. */
bool repl__describe_coordinator_topic(const repl__broker *broker, int key_type, repl__arena *arena,
                                      repl__creatable_topic *topic);

#endif

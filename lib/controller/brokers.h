/* Brokers' registrations and directories, as the working state has them. */
#ifndef REPL_CONTROLLER_BROKERS_H
#define REPL_CONTROLLER_BROKERS_H

#include "controller/decision.h"

/* The most listeners, features or directories that a node may list. */
#define REPL__MOST_NODE_ITEMS 1024

/* Both give NULL if there is none. */
const repl__broker_record *repl__registration_of(const repl__decision *decision, int32_t broker_id);
const repl__broker_record *repl__registration_at(const repl__decision *decision, size_t index);

/* Registered, unfenced and not stopping. */
static inline bool repl__is_active(const repl__broker_record *broker)
{
    return broker && !broker->fenced && !broker->in_controlled_shutdown;
}

/* Refuses with STALE_BROKER_EPOCH. */
int repl__check_broker_epoch(repl__decision *decision, int32_t broker_id, int64_t broker_epoch);
/* Fills in the broker's epoch, and picks the lowest version that holds the change. */
void repl__change_registration(repl__decision *decision, repl__broker_change_record change);
/* Takes the broker out of its partitions first, so that no fenced broker leads. */
void repl__fence(repl__decision *decision, int32_t broker_id);
/* Takes it out of its partitions, and ends its session. */
void repl__unregister(repl__decision *decision, int32_t broker_id);
/* Whether a node with these ranges supports the level. A feature that it omits has only level 0. */
bool repl__supports_level(const repl__meta_feature_range *ranges, size_t count, repl__span feature,
                          int16_t level);

/* Marks that stand in for the directory of a replica. */
extern const repl_uuid repl__unassigned_directory, repl__lost_directory;

bool repl__has_uuid(repl__uuid_array ids, const repl_uuid *id);
/* Kafka keeps the ids below 100 for marks such as MIGRATING, UNASSIGNED and LOST. */
bool repl__uuid_is_reserved(const repl_uuid *id);
bool repl__directory_is_online(const repl__broker_record *broker, const repl_uuid *directory);
/* Where a new replica goes until its broker says otherwise. broker may be NULL. */
repl_uuid repl__default_directory(const repl__broker_record *broker);
/* Whether all its directories are, so that it takes no new replica. */
bool repl__is_cordoned(const repl__broker_record *broker);

#endif

/* Brings the local logs and replicas in line with the metadata cache. A log may still be loading,
 * or its name still be taken, so a partition settles in the background after it is placed. */
#ifndef REPL_BROKER_PARTITION_H
#define REPL_BROKER_PARTITION_H

#include "broker/metadata_cache.h"

/* Enters every partition in the store with no role. A topic with no id gets a new one with
 * name_topics, and is otherwise left out until it is entered. */
int repl__broker_enter_logs(repl_node *node, bool name_topics, repl_error *err);

/* Records the assignment and acts on it. Any role but NONE creates the log if it is missing. */
int repl__partition_place(repl__partition *partition, const repl__assignment *assignment,
                          repl_error *err);
/* Whether a list of throttled replicas ("*", or PARTITION:NODE items) holds this node's. */
bool repl__partition_is_listed(const repl__partition *partition, const char *list);
int repl__check_throttled_replicas(const repl_engine *engine, repl__setting_id list,
                                   repl_error *err);
/* Reports, once, why the partition cannot do what it should. */
void repl__partition_fault(repl__partition *partition, const char *cause);
bool repl__partition_has_failed(const repl__partition *partition);
/* Tries again with the partitions that are not settled. */
void repl__broker_settle_partitions(repl_node *node);

/* Takes the topic out of service and out of the metadata cache, and leaves its logs alone. */
void repl__topic_retire(repl__topic *topic);
/* The same, but deletes its logs. */
int repl__topic_delete(repl__topic *topic, repl_error *err);
int repl__partition_delete_log(repl__partition *partition, repl_error *err);

/* Tells clients and fetchers where a broker is. rack may be NULL. */
int repl__broker_set_peer(repl_node *node, int32_t id, const repl__address *address,
                          const char *rack, repl_error *err);
/* Tells only fetchers. A NULL address ends their dialing. */
int repl__broker_set_source(repl_node *node, int32_t id, const repl__address *address,
                            repl_error *err);

/* The wire error for a request that needs the partition's replica; 0 if it has one. Accepts NULL.
 */
int16_t repl__partition_error(const repl__partition *partition);

#endif

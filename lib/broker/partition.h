/* Gives partitions their roles: opens or creates the log, and makes its replica lead or follow. A
 * log may still be loading, or its name still be taken, so a placed partition settles in the
 * background. */
#ifndef REPL_BROKER_PARTITION_H
#define REPL_BROKER_PARTITION_H

#include "broker/metadata_cache.h"

/* Enters every partition in the only directory with no role. A topic with no id is left out until
 * it is entered. */
int repl__broker_enter_logs(repl__broker *broker, repl_error *err);

/* Records the assignment and acts on it. Any role but NONE creates the log if it is missing. */
int repl__partition_place(repl__partition *partition, const repl__assignment *assignment,
                          repl_error *err);
/* Sends the replica's proposal to the controllers. It fits repl__broker_hooks.isr_proposed. */
void repl__partition_alter_isr(repl__partition *partition);

/* Hears when the broker starts and stops leading any partition. Each election is followed by one
 * resignation, also for a new epoch, a deleted topic or the broker's close. The functions may start
 * appends, but must not place or delete partitions. Any may be NULL. */
typedef struct repl__leadership_watcher {
    void (*elected)(struct repl__leadership_watcher *watcher, repl__partition *partition,
                    int32_t leader_epoch);
    void (*resigned)(struct repl__leadership_watcher *watcher, repl__partition *partition);
    /* Any new role or leader epoch of a replica here, also a follower's. */
    void (*changed)(struct repl__leadership_watcher *watcher, repl__partition *partition);
    /* The image after this delta is in force, with its elections. */
    void (*image_applied)(struct repl__leadership_watcher *watcher, const repl_meta_delta *delta);
    repl__link link; /* repl__unlink ends the watch. */
} repl__leadership_watcher;

/* It is not told of what the broker leads already. */
void repl__broker_watch_leadership(repl__broker *broker, repl__leadership_watcher *watcher);

/* Whether a list of throttled replicas ("*", or PARTITION:NODE items) holds this node's. */
bool repl__partition_is_listed(const repl__partition *partition, const char *list);
int repl__check_throttled_replicas(const repl_engine *engine, repl__setting_id list,
                                   repl_error *err);
/* Reports, once, why the partition cannot do what it should. */
void repl__partition_fault(repl__partition *partition, const char *cause);
/* Whether it has a role here, and waits for its log to be made or loaded. Accepts NULL. */
bool repl__partition_is_opening(const repl__partition *partition);
bool repl__partition_has_failed(const repl__partition *partition);
/* Tries again with the partitions that are not settled. */
void repl__broker_settle_partitions(repl__broker *broker);

/* Takes every topic out of service and out of the metadata cache, and leaves the logs alone. */
void repl__broker_retire_topics(repl__broker *broker);
/* The same for one topic, but deletes its logs. */
int repl__topic_delete(repl__topic *topic, repl_error *err);
int repl__partition_delete_log(repl__partition *partition, repl_error *err);

/* Tells clients and fetchers where a broker is. rack may be NULL. */
int repl__broker_set_peer(repl__broker *broker, int32_t id, const repl__address *address,
                          const char *rack, repl_error *err);
/* Tells only fetchers. A NULL address ends their dialing. */
int repl__broker_set_source(repl__broker *broker, int32_t id, const repl__address *address,
                            repl_error *err);

/* The wire error for a request that needs the partition's replica; 0 if it has one. Accepts NULL.
 */
int16_t repl__partition_error(const repl__partition *partition);

#endif

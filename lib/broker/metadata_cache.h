/* What a broker knows of its cluster: brokers, topics, and who holds each partition. */
#ifndef REPL_BROKER_METADATA_CACHE_H
#define REPL_BROKER_METADATA_CACHE_H

#include "base/table.h"
#include "log/log.h"
#include "net/address.h"
#include "protocol/metadata.h"
#include "quorum/broker_lifecycle.h"
#include "replica/replica.h"

#define REPL__MOST_PARTITIONS (1 << 20) /* Of one topic. */
#define REPL__RACK_BYTES 256

typedef struct repl__broker repl__broker;

/* What broker/dir_reports.h keeps of a partition. */
typedef struct repl__dir_report {
    repl__dir_assignment assignment;
    bool was_sound; /* In this run, the controller has known where it lies. */
    bool may_repeat, has_explained;
} repl__dir_report;

typedef struct repl__partition {
    struct repl__topic *topic;
    int32_t index;
    repl__assignment assignment; /* Its lists point into node_ids. */
    int32_t *node_ids;
    uint64_t request_serial; /* Of the latest request that named it, to find repeats. */
    bool named_twice;
    /* The local part, kept by broker/partition.h. */
    struct repl__log_dir *dir; /* Of the log; before there is one, where it is wanted, or NULL. */
    repl_log *log;
    repl__replica *replica;
    bool faulty;    /* Something that only an operator can repair has been reported. */
    bool is_leader; /* With led_epoch: what the leadership watchers were last told. */
    int32_t led_epoch;
    repl__role told_role;
    repl__log_watcher watcher;
    repl__task settle;
    repl__link unsettled;
    repl__link waiters; /* Tasks, which are posted once it has settled or is gone. */
    struct repl__marker_watcher *marker_watcher; /* Of its coordinator, or NULL. */
    repl__link proposal_link;                    /* While its ISR proposal waits for the host. */
    repl__isr_change isr_change;                 /* Or for a controller. */
    repl__dir_report directory;
} repl__partition;

typedef struct repl__topic {
    repl__broker *broker;
    repl__table_node by_name, by_id;
    repl__link link;
    repl_uuid id;
    repl__partition **partitions; /* By index; NULL where none is known. */
    size_t partition_count, partition_capacity;
    uint64_t request_serial;
    char name[];
} repl__topic;

typedef struct repl__broker_metadata {
    int32_t id;
    repl__address address;
    char rack[REPL__RACK_BYTES]; /* Empty for none. */
} repl__broker_metadata;

typedef struct repl__metadata_cache {
    repl__table by_name, by_id;
    repl__link topics;
    repl__broker_metadata *brokers;
    size_t broker_count, broker_capacity;
    struct repl__given_endpoint *endpoints; /* See broker/endpoints.h. */
    size_t endpoint_count, endpoint_capacity;
    int32_t controller_id; /* Where clients send admin requests, or -1. */
    bool has_every_live_broker;
} repl__metadata_cache;

void repl__metadata_cache_init(repl__metadata_cache *metadata_cache);
/* Remove every topic first. */
void repl__metadata_cache_release(repl__broker *broker);

/* Lookups give NULL for what is not known. */
repl__topic *repl__topic_named(const repl__broker *broker, repl__span name);
repl__topic *repl__topic_with_id(const repl__broker *broker, const repl_uuid *id);
repl__partition *repl__partition_of(const repl__topic *topic, int32_t index); /* Accepts NULL. */
const repl__broker_metadata *repl__broker_metadata_of(const repl__broker *broker, int32_t id);

int repl__check_topic_name(repl__span name, repl_error *err);

/* These find or add. REPL_EEXIST if the name and the id belong to different topics. */
int repl__topic_enter(repl__broker *broker, repl__span name, const repl_uuid *id,
                      repl__topic **topic, repl_error *err);
int repl__partition_enter(repl__topic *topic, int32_t index, repl__partition **partition,
                          repl_error *err);
/* Copies the assignment. */
int repl__partition_set_assignment(repl__partition *partition, const repl__assignment *assignment,
                                   repl_error *err);
/* Frees the topic and its partitions, which must have no local part left. */
void repl__topic_forget(repl__topic *topic);
bool repl__name_is_internal(repl__span name);
bool repl__topic_is_internal(const repl__topic *topic);
/* A failure of visit ends the walk and is its result. */
int repl__broker_each_partition(repl__broker *broker, int (*visit)(repl__partition *, repl_error *),
                                repl_error *err);

/* The node that clients should turn to, and the epoch that they should name; -1 for none. */
int32_t repl__partition_server(const repl__partition *partition, int32_t *leader_epoch);

/* rack may be NULL. */
int repl__broker_metadata_enter(repl__broker *broker, int32_t id, const repl__address *address,
                                const char *rack, repl_error *err);
void repl__broker_metadata_forget(repl__broker *broker, int32_t id);

#endif

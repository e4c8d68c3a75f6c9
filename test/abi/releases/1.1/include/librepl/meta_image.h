/* A cluster's metadata at one offset, and the difference between two such images.
 * See repl_meta_image(3) and repl_meta_delta(3). */
#ifndef LIBREPL_META_IMAGE_H
#define LIBREPL_META_IMAGE_H

#include <librepl/meta_record.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The levels of metadata.version that this release reads and writes. */
#define REPL_META_VERSION_LOWEST 7
#define REPL_META_VERSION_HIGHEST 33

/* Immutable and counted. Any thread may read, retain and release one, also after its engine is
 * gone. What an image lends lasts as long as the image. */
typedef struct repl_meta_image repl_meta_image;

/* The empty image. */
int repl_meta_image_new(repl_engine *engine, repl_meta_image **out, repl_error *err);
repl_meta_image *repl_meta_image_retain(const repl_meta_image *image);
void repl_meta_image_release(repl_meta_image *image); /* Accepts NULL. */

/* The last record that an image contains; all -1 for the empty image. */
typedef struct repl_meta_provenance {
    uint32_t size;
    uint32_t batch_aligned; /* 1 if that record ends its batch. */
    int64_t offset;
    int64_t timestamp_ms;
    int32_t epoch;
    uint32_t reserved;
} repl_meta_provenance;

int repl_meta_image_provenance(const repl_meta_image *image, repl_meta_provenance *provenance);

/* The level of a feature, metadata.version and kraft.version included; 0 if it is not set. */
int32_t repl_meta_image_feature(const repl_meta_image *image, const char *name);
/* -1 if no producer id was ever handed out. */
int64_t repl_meta_image_next_producer_id(const repl_meta_image *image);

/* A new record of the kind REPL_META_VOTERS, which the caller frees. REPL_ENOTFOUND for a static
 * quorum, whose voters are only in its nodes' settings. */
int repl_meta_image_voters(const repl_meta_image *image, repl_meta_record **out, repl_error *err);

/* An image holds entries of these kinds, each as the record that would create it: FEATURE_LEVEL,
 * REGISTER_BROKER, REGISTER_CONTROLLER, CONFIG, CLIENT_QUOTA, PRODUCER_IDS, ACCESS_CONTROL_ENTRY,
 * USER_SCRAM_CREDENTIAL and DELEGATION_TOKEN. TOPIC and PARTITION can be counted too. */
size_t repl_meta_image_count(const repl_meta_image *image, int32_t kind);
/* In order of key. NULL past the end. */
const repl_meta_record *repl_meta_image_entry_at(const repl_meta_image *image, int32_t kind,
                                                 size_t index);
/* The entry with the same kind and key fields as example; else REPL_ENOTFOUND. */
int repl_meta_image_find(const repl_meta_image *image, const repl_meta_record *example,
                         const repl_meta_record **entry, repl_error *err);

/* From here on, a lookup that finds nothing returns REPL_ENOTFOUND, and an index past the end
 * REPL_EEND. */

typedef struct repl_meta_broker {
    uint32_t size;
    int32_t id;
    int64_t epoch;
    uint32_t fenced;
    uint32_t in_controlled_shutdown;
    const char *rack;               /* Or NULL. */
    const repl_meta_record *record; /* The whole registration. */
} repl_meta_broker;

int repl_meta_image_broker(const repl_meta_image *image, int32_t id, repl_meta_broker *broker);
int repl_meta_image_broker_at(const repl_meta_image *image, size_t index, repl_meta_broker *broker);
/* A NULL listener picks the broker's first. */
int repl_meta_image_endpoint(const repl_meta_image *image, int32_t broker_id, const char *listener,
                             const char **host, int32_t *port);

typedef struct repl_meta_topic {
    uint32_t size;
    uint32_t partition_count;
    repl_uuid id;
    int32_t partition_end; /* The highest partition plus 1: the count, unless there are holes. */
    uint32_t reserved;
    const char *name;
    size_t name_length;
} repl_meta_topic;

int repl_meta_image_topic(const repl_meta_image *image, const char *name, repl_meta_topic *topic);
int repl_meta_image_topic_by_id(const repl_meta_image *image, const repl_uuid *id,
                                repl_meta_topic *topic);
/* In order of id. */
int repl_meta_image_topic_at(const repl_meta_image *image, size_t index, repl_meta_topic *topic);

typedef struct repl_meta_partition {
    uint32_t size;
    int32_t partition;
    int32_t leader; /* -1 for none. */
    int32_t leader_epoch;
    int32_t partition_epoch;
    int32_t recovery_state; /* 0 recovered, 1 recovering. */
    uint32_t replica_count, isr_count, removing_count, adding_count, elr_count,
        last_known_elr_count;
    const int32_t *replicas, *isr, *removing, *adding, *elr, *last_known_elr;
} repl_meta_partition;

int repl_meta_image_partition(const repl_meta_image *image, const repl_uuid *topic_id,
                              int32_t partition, repl_meta_partition *out);
/* A result other than 0 ends the walk and is its result. */
typedef int (*repl_meta_partition_fn)(void *user, const repl_meta_partition *partition);

/* Visits a topic's partitions in order, which is much quicker than a lookup of each. */
int repl_meta_image_partitions(const repl_meta_image *image, const repl_uuid *topic_id,
                               repl_meta_partition_fn visit, void *user);
/* The directory that holds a broker's replica; all zeros if none was assigned. */
int repl_meta_image_directory(const repl_meta_image *image, const repl_uuid *topic_id,
                              int32_t partition, int32_t broker_id, repl_uuid *directory);

#define REPL_META_RESOURCE_TOPIC 2
#define REPL_META_RESOURCE_BROKER 4 /* Named by its id, or "" for the cluster's default. */
#define REPL_META_RESOURCE_BROKER_LOGGER 8
#define REPL_META_RESOURCE_CLIENT_METRICS 16
#define REPL_META_RESOURCE_GROUP 32

/* NULL if it is not set. */
const char *repl_meta_image_config(const repl_meta_image *image, int32_t resource_type,
                                   const char *resource, const char *name);
/* One resource's settings, in order of name. */
int repl_meta_image_config_at(const repl_meta_image *image, int32_t resource_type,
                              const char *resource, size_t index, const char **name,
                              const char **value);

/* The way from one image to the next. It knows no offsets and needs no engine. */
typedef struct repl_meta_delta repl_meta_delta;

#define REPL_META_DELTA_SNAPSHOT 1 /* The records replace the base instead of changing it. */

int repl_meta_delta_new(const repl_meta_image *base, uint32_t flags, repl_meta_delta **out,
                        repl_error *err);
/* The delta that leads from base to target, in constant time. */
int repl_meta_delta_between(const repl_meta_image *base, const repl_meta_image *target,
                            repl_meta_delta **out, repl_error *err);
void repl_meta_delta_free(repl_meta_delta *delta); /* Accepts NULL. */

/* A record that is refused changes nothing. After REPL_ENOMEM the delta can only be freed. */
int repl_meta_delta_replay(repl_meta_delta *delta, const repl_meta_record *record, repl_error *err);
/* Makes the next image. The delta stays usable. */
int repl_meta_delta_apply(const repl_meta_delta *delta, const repl_meta_provenance *provenance,
                          repl_meta_image **out, repl_error *err);

const repl_meta_image *repl_meta_delta_base(const repl_meta_delta *delta);
/* The new level if the delta changes metadata.version, else 0. */
int32_t repl_meta_delta_version_change(const repl_meta_delta *delta);

#define REPL_META_ADDED 1
#define REPL_META_CHANGED 2
#define REPL_META_REMOVED 3

typedef struct repl_meta_change {
    uint32_t size;
    uint32_t action;    /* REPL_META_ADDED, _CHANGED or _REMOVED */
    int32_t kind;       /* A kind of entry, REPL_META_TOPIC or REPL_META_PARTITION. */
    int32_t partition;  /* Or -1. */
    repl_uuid topic_id; /* For topics and partitions. */
    const char *topic;
    size_t topic_length;
    const repl_meta_record *before, *after; /* For entries; NULL where there is none. */
} repl_meta_change;

/* A result other than 0 ends the walk and is its result. */
typedef int (*repl_meta_change_fn)(void *user, const repl_meta_change *change);

/* Visits what differs between the base and the result, in time that follows the difference.
 * Removed topics come before all other topics. */
int repl_meta_delta_changes(const repl_meta_delta *delta, repl_meta_change_fn visit, void *user);

#define REPL_META_LOCAL_DELETE 1
#define REPL_META_LOCAL_LEADER 2
#define REPL_META_LOCAL_FOLLOWER 3

#define REPL_META_LOCAL_NEW_EPOCH 1     /* The partition is new, or its leader epoch changed. */
#define REPL_META_LOCAL_NEW_DIRECTORY 2 /* The replica is new, or its directory changed. */
#define REPL_META_LOCAL_TOPIC_DELETED 4

typedef struct repl_meta_local_change {
    uint32_t size;
    uint32_t role;  /* REPL_META_LOCAL_DELETE, _LEADER or _FOLLOWER */
    uint32_t flags; /* The other REPL_META_LOCAL_* */
    int32_t partition;
    repl_uuid topic_id;
    repl_uuid directory;
    const char *topic;
    const repl_meta_partition *state; /* The new one; for a delete, the old one. */
} repl_meta_local_change;

typedef int (*repl_meta_local_fn)(void *user, const repl_meta_local_change *change);

/* Visits what one broker has to do: first all deletes, then leaders, then followers. */
int repl_meta_delta_local_changes(const repl_meta_delta *delta, int32_t broker_id,
                                  repl_meta_local_fn visit, void *user);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif

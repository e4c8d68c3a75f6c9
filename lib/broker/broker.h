/* A broker: the partitions of its data directories, each with the role that the cluster gives it,
 * and what it knows of the rest of the cluster. It does not decide roles. They come from a metadata
 * image (broker/image.h), or its owner places each partition itself (broker/partition.h). */
#ifndef REPL_BROKER_BROKER_H
#define REPL_BROKER_BROKER_H

#include <librepl/meta.h>
#include <librepl/store.h>
#include <librepl/tier.h>

#include "broker/metadata_cache.h"
#include "broker/sequence_guard.h"
#include "net/peers.h"
#include "server/server.h"
#include "store/node_file.h"

/* What a broker asks of whoever decides for its cluster. Any may be NULL. */
typedef struct repl__broker_hooks {
    /* Answer with repl__replica_verdict, or by placing the partition anew. */
    void (*isr_proposed)(repl__partition *partition);
    /* A leader refused a fetch or cannot be reached. */
    void (*leader_doubted)(repl__broker *broker);
    /* May change what an image assigns to a replica here, before that is acted on. */
    void (*placing)(const repl__partition *partition, repl__assignment *assignment);
    /* May change the settings that an image gives a log here. */
    int (*configuring)(const repl__partition *partition, repl__overrides *settings,
                       repl_error *err);
    /* See broker/producer_ids.h. With NULL, producers get no id. */
    int (*next_producer_id)(repl__broker *broker, int64_t *id, repl_error *err);
} repl__broker_hooks;

struct repl__broker {
    repl_engine *engine;
    const repl_allocator *mem;
    const repl__broker_hooks *hooks;
    repl__listener *listener; /* Its name is also the one under which other brokers are reached. */
    /* The owner sets these before repl__broker_open. */
    int32_t id;
    repl__address address;
    char cluster_id[REPL__CLUSTER_ID_BYTES]; /* Empty until it is known. */
    repl_tier *tier;                         /* May be NULL. */
    repl__task *settled;                     /* Posted whenever a partition leaves `unsettled`. */
    /* A standalone leader, its follower or a mirror. The engine's settings are every topic's
     * defaults, and a log that the image lacks is left as it is. */
    bool is_standalone;
    bool fails_over;           /* Its cluster is of librepl's nodes alone, on a store. */
    bool keeps_deleted_topics; /* Their logs are set aside as strays, and stay in the tier. */
    /* The owner opens and closes these. lifecycle is NULL while there is no controller. */
    struct repl__log_dir *dirs; /* See broker/log_dirs.h. */
    size_t dir_count;
    repl_store *store; /* Of the main one. */
    repl__broker_lifecycle *lifecycle;

    repl__node_settings settings; /* The owner gives them to the store. */
    repl_meta_image *image;       /* The one in force, or NULL if roles do not come from images. */
    repl__metadata_cache metadata_cache;
    repl__peers peers; /* The brokers of the metadata cache, this one among them. */
    repl__replicas *replicas;
    repl__link unsettled; /* Partitions that do not have their role yet. */
    repl__timer retry;    /* For those. */
    repl__link leadership_watchers;
    bool reports_directories;
    bool has_met_old_follower; /* And has said so. */

    unsigned coordinator_kinds;        /* See repl__broker_coordinates. */
    int16_t coordinator_topic_refusal; /* The last that was reported. */

    repl__sequence_guard sequence_guard;
    struct repl__txn_additions *txn_additions; /* NULL until the first transactional batch. */
    int64_t next_producer_id, producer_id_end;
    repl__link producer_id_waits;

    repl__link admin_calls;     /* See broker/admin.h. */
    repl__link image_waiters;   /* Tasks, which are posted once the next image is in force. */
    size_t cleanups;            /* See repl__admin_begin_cleanup. */
    repl__link cleanup_waiters; /* Tasks, which are posted if the last ends, or a store changes. */
};

/* Whether a topic's defaults are the engine's, under which nothing expires, and not Kafka's. */
static inline bool repl__broker_has_own_defaults(const repl__broker *broker)
{
    return broker->is_standalone || broker->fails_over;
}

/* Cannot fail, and makes repl__broker_close safe. */
void repl__broker_init(repl__broker *broker, repl_engine *engine, repl__listener *listener,
                       const repl__broker_hooks *hooks);
/* Makes it ready to be given partitions, and adds its handlers to the listener. */
int repl__broker_open(repl__broker *broker, repl_error *err);
/* Close the listener's server first. It leaves the logs alone, and may be repeated. */
void repl__broker_close(repl__broker *broker);
/* Call it when the store's watch fires: what waited for the store tries again. */
void repl__broker_store_changed(repl__broker *broker);

#endif

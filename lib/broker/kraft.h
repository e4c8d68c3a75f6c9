/* A broker under KRaft controllers: the mode that takes its knowledge from the metadata log.
 * broker.c is its life in the cluster, broker_image.c applies each image to the node,
 * broker_settings.c finds a topic's settings in it, and broker_handlers.c lists the requests that
 * only a broker serves. */
#ifndef REPL_BROKER_KRAFT_H
#define REPL_BROKER_KRAFT_H

#include <librepl/meta.h>

#include "quorum/broker_lifecycle.h"
#include "server/request.h"

typedef struct repl__kraft {
    repl__mode base;
    repl__broker_lifecycle *lifecycle;
    repl_meta_loader *loader;
    repl_meta_image *image; /* The one in force. Never NULL while requests are served. */
    char listener[256];     /* The name under which this node and its peers are reached. */
    char cluster_id[REPL__CLUSTER_ID_BYTES];
    int64_t next_producer_id, producer_id_end;
    char own_rates[2][24]; /* The engine's throttled rates, for when the metadata has none. */
    bool has_warned_of_acls;
    struct repl__txn_additions *txn_additions; /* See broker/add_partitions_to_txn.h. */
} repl__kraft;

/* NULL if the node is not a broker. */
static inline repl__kraft *repl__kraft_of(const repl_node *node)
{
    bool is_broker = node->mode->ops == &repl__kraft_mode;
    return is_broker ? REPL__OWNER(node->mode, repl__kraft, base) : NULL;
}

/* Brings the metadata cache, the replicas and their settings from the delta's base to self->image.
 */
int repl__kraft_apply(repl__kraft *self, const repl_meta_delta *delta, bool is_first,
                      repl_error *err);
/* What a topic's logs are given over the engine's settings. Release them even after a failure. */
int repl__kraft_topic_settings(const repl__kraft *self, const char *topic,
                               repl__overrides *settings, repl_error *err);
/* The throttled rates are the broker's and not a topic's. Save the engine's own first, and
 * restore them at the end: the engine may outlive the node. */
void repl__kraft_save_rates(repl__kraft *self);
void repl__kraft_restore_rates(const repl__kraft *self);
void repl__kraft_apply_rates(const repl__kraft *self);
/* Whether a topic's list of throttled replicas, which has this name, holds this node's. */
bool repl__kraft_is_throttled(const repl__kraft *self, const repl__partition *partition,
                              const char *list_name);
int repl__kraft_configure(repl__mode *base, repl__partition *partition, repl_error *err);

extern const repl__handler repl__describe_cluster_handler;
extern const repl__handler repl__describe_configs_handler;
extern const repl__handler *const repl__broker_handlers[];

#endif

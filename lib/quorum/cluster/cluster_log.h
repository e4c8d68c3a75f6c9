/* The metadata log of a cluster that keeps it in a store. A node follows the active controller over
 * Kafka's protocol, and turns to the store only when it has lost that. It becomes the controller by
 * creating the next entry, so clocks decide when to try, and never who has won. */
#ifndef REPL_QUORUM_CLUSTER_CLUSTER_LOG_H
#define REPL_QUORUM_CLUSTER_CLUSTER_LOG_H

#include <librepl/tier.h>

#include "quorum/observer.h"
#include "quorum/voter.h"

/* In heartbeat intervals. A controller that has not heard from a broker for QUIET writes an entry
 * every LEASE, and a broker that has lost its controller waits for one for PATIENCE. For a fenced
 * broker, which has little to gain, the last two are counted in halves of a session instead. */
#define REPL__QUIET_BEATS 3
#define REPL__LEASE_BEATS 2
#define REPL__PATIENCE_BEATS 5

typedef struct repl__cluster_log_options {
    repl__voter_options node; /* Its folder, id, cluster id, directory id and address. */
    /* These four must outlast the log. */
    const char *peer_listener; /* The name of the inter-broker listener. */
    repl_tier *store;
    const repl__node_settings *settings;
    repl__local_server *controller; /* The node's own. */
    bool has_history;               /* As the store's identity says. */
    bool is_founder;                /* This node has that history, and fills a bare store. */
} repl__cluster_log_options;

/* The loader must be new. Until the log has first read the store, a fault there is its fault. */
int repl__cluster_log_open(repl_engine *engine, repl_meta_loader *loader,
                           const repl__cluster_log_options *options, repl__led_log **out,
                           repl_error *err);
/* Knows where the controller is, also when that is this node. The log's task announces changes. */
repl_observer *repl__cluster_log_observer(const repl__led_log *log);
/* Where the node's copy ended before it read the store. -1 until the loader has what it read. */
int64_t repl__cluster_log_prior_end(const repl__led_log *log);
/* The image from which this start has replayed every record: that of the node's copy, or of the
 * store's snapshot if the copy ended below it. NULL if another snapshot has come since, and after
 * the first call. The caller releases it. */
repl_meta_image *repl__cluster_log_take_replay_base(repl__led_log *log);
/* Starts a sync of the node's copy, which nothing waits for. */
void repl__cluster_log_sync(repl__led_log *log);

#endif

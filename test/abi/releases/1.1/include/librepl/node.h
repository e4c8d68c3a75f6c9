/* A data directory, its replicas and the Kafka protocol behind one handle: connection bytes in,
 * connection bytes out. See repl_node(3) and librepl-node(7). */
#ifndef LIBREPL_NODE_H
#define LIBREPL_NODE_H

#include <librepl/conn.h>
#include <librepl/store.h>
#include <librepl/tier.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct repl_node repl_node;

/* The subject of each is a repl_node. */
#define REPL_EVENT_NODE_STATE 500    /* repl_node_status has a new answer. */
#define REPL_EVENT_NODE_PROPOSAL 501 /* repl_node_next_proposal has more. */

/* Who decides which partitions exist and who leads them. */
#define REPL_NODE_STANDALONE 0 /* This node leads all that it holds. */
#define REPL_NODE_FOLLOW 1     /* An in-sync replica of the standalone node at source. */
#define REPL_NODE_MIRROR 2     /* A copy of topics of the cluster at source. */
#define REPL_NODE_HOSTED 3     /* The host, through repl_node_assign. */
#define REPL_NODE_BROKER 4     /* The KRaft controllers that the settings name. */
#define REPL_NODE_CLUSTER 5    /* Whichever node last wrote to the store in `cluster`. */

/* Lead a directory even though it belongs to a Kafka cluster, a mirror, or a follower that may be
 * behind. */
#define REPL_NODE_TAKE_OVER 1
/* Serve the listeners of repl_engine_listener_at, in place of the addresses in the options. */
#define REPL_NODE_LISTENERS 2

#define REPL_ACCESS_CONNECT 1    /* No topic. */
#define REPL_ACCESS_DESCRIBE 2   /* Metadata and offsets. */
#define REPL_ACCESS_READ 3       /* Fetch as a consumer. */
#define REPL_ACCESS_WRITE 4      /* Produce. */
#define REPL_ACCESS_DELETE 5     /* Delete records. */
#define REPL_ACCESS_REPLICATE 6  /* Act as a replica. No topic; asked only of peers. */
#define REPL_ACCESS_IDEMPOTENT 7 /* Get a producer id. No topic. */
#define REPL_ACCESS_ADMINISTER 8 /* Reach the controller, or the log directory. No topic. */

/* Returns 1 to allow and 0 to refuse; refuse operations that you do not know. topic may be NULL.
 * It runs on the owner thread, and may call only repl_conn_user, _host and _port. */
typedef int (*repl_authorize_fn)(void *user, repl_conn *conn, uint32_t operation,
                                 const char *topic);

typedef struct repl_node_options {
    uint32_t size;
    uint32_t flags; /* REPL_NODE_TAKE_OVER, REPL_NODE_LISTENERS */
    uint32_t mode;  /* REPL_NODE_* */
    int32_t port;   /* With host: where clients reach this node. */
    const char *host;
    const char *source;     /* FOLLOW and MIRROR: HOST:PORT, or several with commas. */
    const char *cluster_id; /* HOSTED and BROKER: NULL keeps the directory's. */
    const char *listener;   /* BROKER: the name of the one that it serves; NULL for PLAINTEXT. */
    const repl_store_options *store; /* May be NULL. */
    repl_tier *tier;                 /* May be NULL. It must outlive the node. */
    void *user;
    repl_authorize_fn authorize; /* NULL allows everything. */
    repl_tier *cluster;          /* CLUSTER: where the metadata log is. It must outlive the node. */
    /* BROKER: further data directories, ending with NULL. May be NULL. */
    const char *const *more_dirs;
} repl_node_options;

/* Opens and recovers the directory. With host jobs that goes on after the call returns. */
int repl_node_open(repl_engine *engine, const char *dir, const repl_node_options *options,
                   repl_node **out, repl_error *err);

#define REPL_NODE_STARTING 1
#define REPL_NODE_RUNNING 2
#define REPL_NODE_STOPPING 3
#define REPL_NODE_STOPPED 4

/* Stores a REPL_NODE_* state. The result is the fault that stopped the node, if there is one. */
int repl_node_status(const repl_node *node, uint32_t *state, repl_error *err);
/* Starts an orderly stop, which ends in REPL_NODE_STOPPED with the directory synced and closed. */
int repl_node_stop(repl_node *node, repl_error *err);
/* Stops it at once if it still runs, and gives up the handle. Accepts NULL. */
int repl_node_close(repl_node *node, repl_error *err);

/* Lends the main store while the node is starting or running, and is NULL afterwards. Only a log
 * that the node leads takes appends, and none can be cut. */
repl_store *repl_node_store(const repl_node *node);

#define REPL_DIR_OFFLINE 1
#define REPL_DIR_CORDONED 2

typedef struct repl_node_dir {
    uint32_t size;
    uint32_t flags;         /* REPL_DIR_* */
    repl_uuid directory_id; /* Zeros if it is not known. */
    uint64_t partition_count;
    const char *path;  /* These three are lent as repl_node_store is. */
    const char *fault; /* Why it is offline; else empty. */
    repl_store *store; /* NULL if it could not be opened. */
} repl_node_dir;

/* The data directories in the order given; REPL_EEND after the last, and once the node stops. */
int repl_node_dir_at(const repl_node *node, size_t index, repl_node_dir *out, repl_error *err);

#define REPL_ACCEPT_PEER 1 /* The other end may act as a replica, which moves the watermark. */

/* Serves a connection that the host accepted from host (may be NULL) and port. user becomes its
 * repl_conn_user. REPL_EAGAIN until the node runs. */
int repl_node_accept(repl_node *node, const char *host, int32_t port, uint32_t flags, void *user,
                     repl_conn **out, repl_error *err);
/* The same for one of several listeners, after any TLS handshake. principal is TYPE:NAME, as the
 * client's certificate gives it, or NULL. */
int repl_node_accept_on(repl_node *node, const char *listener, const char *principal,
                        const char *host, int32_t port, uint32_t flags, void *user, repl_conn **out,
                        repl_error *err);

/* STANDALONE: creates those of the topic's first `partitions` partitions that are missing.
 * MIRROR: copies all of the topic, and ignores partitions. Allowed while the node starts. */
int repl_node_add_topic(repl_node *node, const char *topic, int32_t partitions, repl_error *err);

/* HOSTED: where clients and followers find a node. A NULL host forgets it. rack may be NULL. */
int repl_node_set_broker(repl_node *node, int32_t id, const char *host, int32_t port,
                         const char *rack, repl_error *err);
/* HOSTED: the same for the clients of a listener other than the inter-broker one. */
int repl_node_set_endpoint(repl_node *node, int32_t id, const char *listener, const char *host,
                           int32_t port, repl_error *err);

/* On the node that is given the assignment, the partition is subject to a throttled rate. */
#define REPL_ASSIGN_THROTTLE_LEADER 1   /* leader.replication.throttled.rate */
#define REPL_ASSIGN_THROTTLE_FOLLOWER 2 /* follower.replication.throttled.rate */

/* What a control plane has decided about one partition. */
typedef struct repl_assignment {
    uint32_t size;
    int32_t partition;
    repl_uuid topic_id;
    int32_t leader; /* A node id, or -1. */
    int32_t leader_epoch;
    int32_t partition_epoch; /* Rises with each change, also of the ISR alone. */
    uint32_t replica_count;
    uint32_t isr_count;
    uint32_t flags; /* REPL_ASSIGN_* */
    const char *topic;
    const int32_t *replicas;
    const int32_t *isr;
} repl_assignment;

/* HOSTED: leads or follows the partition if this node is among its replicas, creating its log if
 * needed. Otherwise it stops any replica here, keeps the files, and only directs clients. */
int repl_node_assign(repl_node *node, const repl_assignment *assignment, repl_error *err);
/* HOSTED: forgets the topic and deletes its logs. */
int repl_node_delete_topic(repl_node *node, const char *topic, repl_error *err);

/* HOSTED: the next ISR that a leader here asks for, with the epochs that it is based on; REPL_EEND
 * when there is none. Its pointers last until the next call that changes the engine. Commit it with
 * repl_node_assign and a higher partition epoch, or turn it down with repl_node_refuse. */
int repl_node_next_proposal(repl_node *node, repl_assignment *proposal, repl_error *err);
/* Only when it is certain that the proposal was not, and never will be, committed. */
int repl_node_refuse(repl_node *node, const repl_assignment *proposal, repl_error *err);

#define REPL_ROLE_NONE 0 /* Not served here. */
#define REPL_ROLE_LEADER 1
#define REPL_ROLE_FOLLOWER 2
#define REPL_ROLE_MIRROR 3
#define REPL_ROLE_FAILED 4 /* Offline, or stopped with a report. */

typedef struct repl_node_partition {
    uint32_t size;
    uint32_t role; /* REPL_ROLE_* */
    int32_t partition;
    int32_t leader;
    int32_t leader_epoch;
    uint32_t replica_count;
    uint32_t isr_count;
    uint32_t reserved;
    int64_t start_offset;
    int64_t end_offset;
    int64_t high_watermark;
    int64_t durable_offset;
    int64_t lag; /* Behind the source, or on a leader of its slowest follower; or -1. */
    char topic[256];
    int64_t uploaded_offset; /* On a leader or mirror, all below it is in the tier; or -1. */
} repl_node_partition;

/* The partitions that have a log here, by index from 0; REPL_EEND after the last. */
int repl_node_partition_at(const repl_node *node, size_t index, repl_node_partition *stats,
                           repl_error *err);

typedef struct repl_node_stats {
    uint32_t size;
    uint32_t state; /* REPL_NODE_* */
    /* Now. */
    uint64_t connections;
    uint64_t partitions;
    uint64_t leaders;
    uint64_t under_replicated;
    uint64_t under_min_isr;
    uint64_t failed;
    uint64_t max_lag;
    uint64_t sessions;
    uint64_t session_partitions;
    /* Since the start. */
    uint64_t session_evictions;
    uint64_t requests;
    uint64_t bad_requests;
    uint64_t denials;
    uint64_t produced_bytes;
    uint64_t consumed_bytes;
    uint64_t replicated_in_bytes;
    uint64_t replicated_out_bytes;
    uint64_t isr_expands;
    uint64_t isr_shrinks;
    uint64_t full_fetches; /* Served, as are the next. */
    uint64_t incremental_fetches;
    uint64_t session_drifts;
    uint64_t truncations;
    /* The sizes of the latest full Fetch request that this node sent, and of its latest. */
    uint64_t full_fetch_bytes;
    uint64_t last_fetch_bytes;
    /* All traffic on accepted connections since the start. */
    uint64_t received_bytes;
    uint64_t sent_bytes;
    /* Now, of the groups and transactions that this node coordinates. */
    uint64_t groups;
    uint64_t group_members;
    uint64_t group_offsets;
    uint64_t max_group_lag;
    uint64_t transactional_ids;
    uint64_t open_transactions;
    uint64_t oldest_transaction_ms; /* The age of the oldest open one. */
    /* Of the backup: see librepl-backup(7). */
    int64_t backup_age_ms;     /* -1 unless the node uploads tails. */
    int64_t source_silence_ms; /* Since a mirror's source last answered; else -1. */
    uint64_t source_refusals;  /* Topics, ACLs and groups that a mirror may not read, now. */
    uint64_t tail_objects;
    uint64_t tail_uploads; /* Since the start, as are the next. */
    uint64_t upload_errors;
    uint64_t missed_offsets; /* That expired at a mirror's source before they were copied. */
} repl_node_stats;

int repl_node_get_stats(const repl_node *node, repl_node_stats *stats, repl_error *err);

typedef struct repl_node_group {
    uint32_t size;
    uint32_t member_count;
    int64_t lag;    /* Summed over its committed offsets, in the partitions that have a log here. */
    const char *id; /* Not terminated, and any bytes that a client chose. */
    size_t id_length;
} repl_node_group;

/* The group is lent for the call, which must not call the library. A result other than 0 ends the
 * walk and is its result. */
typedef int (*repl_node_group_fn)(void *user, const repl_node_group *group);

/* Visits the groups that this node coordinates, in no set order. */
int repl_node_groups(const repl_node *node, repl_node_group_fn visit, void *user);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif

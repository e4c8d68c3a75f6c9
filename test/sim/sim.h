/* A cluster of real librepl nodes in one process, on virtual time. All that happens follows from
 * the seed. Each node has a world of its own, and the clients share one more. A topology says what
 * the nodes are, and workloads say what clients do; main.c lists both. */
#ifndef TEST_SIM_SIM_H
#define TEST_SIM_SIM_H

#include <librepl/repl.h>

#include "support/net.h"
#include "support/test.h"

#define MOST_NODES 5
#define REPLICAS 3
#define PARTITIONS 2
#define TOPIC "events"
#define LEDGER "ledger"
#define OFFSETS_TOPIC "__consumer_offsets"
#define TXN_TOPIC "__transaction_state"
#define CLUSTER_ID "MkU3OEVBNTcwNTJENDM2Qg"
#define FIRST_PORT 9000
#define CONTROLLER_PORT 9100
#define STEP_MS 10

/* What is counted, so that a report can show that rare paths are reached. */
#define SIM_PATHS(X)                                                                               \
    X(ACKNOWLEDGED, "batches acknowledged")                                                        \
    X(RETRIED, "batches sent again")                                                               \
    X(COMMITTED, "transactions committed")                                                         \
    X(ABORTED, "transactions aborted")                                                             \
    X(DELIVERED, "records delivered to readers")                                                   \
    X(SOUGHT, "reader seeks")                                                                      \
    X(CUT_CONNECTIONS, "connections cut")                                                          \
    X(ISOLATED, "nodes isolated")                                                                  \
    X(PAUSED, "nodes paused")                                                                      \
    X(CLOCK_JUMP, "clock jumps")                                                                   \
    X(STOPPED, "orderly stops")                                                                    \
    X(KILLED, "kills")                                                                             \
    X(POWER_CUT, "power cuts")                                                                     \
    X(DIED_IN_FILE_CALL, "crashes inside a file call")                                             \
    X(TORN_TAIL, "torn tails cut")                                                                 \
    X(JOURNAL_READ, "recoveries that read a journal")                                              \
    X(JOURNAL_RESTORED, "recoveries that wrote records back from it")                              \
    X(CLEAN_ELECTION, "clean elections")                                                           \
    X(UNCLEAN_ELECTION, "unclean elections")                                                       \
    X(DEPOSED_APPEND, "appends by a deposed leader")                                               \
    X(SHRINK, "ISR shrinks")                                                                       \
    X(EXPAND, "ISR expansions")                                                                    \
    X(REFUSED, "ISR proposals refused")                                                            \
    X(TRUNCATED, "truncations")                                                                    \
    X(TRUNCATED_COMMITTED, "truncations below the watermark")                                      \
    X(RESTARTED_LOG, "followers restarted at the leader's start")                                  \
    X(EXPIRED, "log starts raised")                                                                \
    X(COMPACTED, "records found compacted away")                                                   \
    X(TIERED, "local starts raised over the tier")                                                 \
    X(REBUILT, "followers rebuilt from the tier")                                                  \
    X(STORE_FAULT, "object store faults")                                                          \
    X(LATE_PUT, "puts that landed after an unknown outcome")                                       \
    X(SNAPSHOT_LOADED, "restarts from a metadata snapshot")                                        \
    X(PROMOTED, "promotions")                                                                      \
    X(PROMOTION_REFUSED, "promotions refused")                                                     \
    X(TAKEN_OVER, "take-overs")                                                                    \
    X(MIRROR_COMPLETE, "mirrored partitions found complete")                                       \
    X(NEW_LEADER, "leaders changed by a real controller")                                          \
    X(ELIGIBLE, "partitions left with eligible leaders")                                           \
    X(MOVED, "replicas moved away")                                                                \
    X(CREATED, "topics created")                                                                   \
    X(GROWN, "topics grown")                                                                       \
    X(CONFIGURED, "topics configured")                                                             \
    X(REASSIGNED, "reassignments begun or canceled")                                               \
    X(DELETED, "topics deleted")                                                                   \
    X(UNANSWERED, "admin requests with an unknown outcome")                                        \
    X(PRODUCER_ID, "producer ids handed out")                                                      \
    X(CLASSIC_ASSIGNED, "partitions given to classic members")                                     \
    X(CONSUMER_ASSIGNED, "partitions given under the consumer protocol")                           \
    X(COORDINATOR_MOVED, "group coordinators moved from a running node")                           \
    X(OFFSET_COMMITTED, "offsets committed")                                                       \
    X(COMMIT_REFUSED, "commits refused to former owners")                                          \
    X(TXN_OFFSET_COMMITTED, "offsets sent in transactions")                                        \
    X(TXN_1_COMMITTED, "transactions of version 1 committed")                                      \
    X(TXN_2_COMMITTED, "transactions of version 2 committed")                                      \
    X(TXN_FENCED, "transactional producers fenced")                                                \
    X(NEW_CONTROLLER, "controllers replaced through the store")                                    \
    X(CLEAN_UP, "clean-ups of the store's metadata log")                                           \
    X(ENTRY_RECREATED, "removed entries created again")                                            \
    X(STORE_OUTAGE, "outages of the store")                                                        \
    X(ALL_POWER_CUT, "power cuts of all nodes")                                                    \
    X(EMPTY_DISK, "starts with a wiped disk")                                                      \
    X(OLDER_DISK, "starts with an older disk")                                                     \
    X(LOSS_ACCEPTED, "losses of the last whole replica accepted")                                  \
    X(NODE_REMOVED, "nodes emptied and removed")

typedef enum sim_path {
#define X(name, text) PATH_##name,
    SIM_PATHS(X)
#undef X
    PATH_COUNT
} sim_path;

typedef enum policy {
    KEEP,
    EXPIRE,
    COMPACT,
    TIER,
    TIER_AND_EXPIRE,
    POLICY_COUNT
} policy;

/* A record, as the checks know it. Its value starts with these bytes. */
typedef struct record_id {
    uint32_t producer;
    uint32_t number;
} record_id;

/* Producers from here on are transactions: the even ones commit and the odd ones abort. */
#define FIRST_TRANSACTION 100000U
#define MARKER_NUMBER UINT32_MAX

typedef struct partition_state {
    int32_t leader, leader_epoch, partition_epoch;
    int32_t replicas[MOST_NODES];
    int replica_count;
    uint32_t isr; /* A bit for each node. */
} partition_state;

/* What was last seen of one replica's log. */
typedef struct replica_view {
    repl_log_info info;
    int64_t checked_offset;
    bool seen;
    bool may_move; /* A reassignment may have the node delete this log. */
} replica_view;

typedef enum node_state {
    NODE_DOWN,
    NODE_STARTING,
    NODE_RUNNING,
    NODE_STOPPING
} node_state;

typedef struct node {
    struct sim *sim;
    int32_t id;
    node_state state;
    uint32_t mode; /* REPL_NODE_*, of its latest start. */
    world *w;
    repl_node *handle;
    repl_tier *tier, *cluster_store;
    struct learner *learner;
    replica_view views[PARTITIONS];
    int64_t highest_starts[PARTITIONS];
    int64_t down_until_ms, paused_until_ms, deaf_until_ms, storeless_until_ms;
    int64_t dies_by_ms; /* While a crash waits for its file call. */
    uint64_t faults_before;
    bool loses_power;
    bool is_retired; /* It has left the cluster, and stays down. */
    bool was_killed; /* Its last run ended with the power on, and its disk still working. */
    bool has_run;    /* Since its latest start, and it is not down yet. */
    bool is_watched; /* Its logs have been checked since their recovery, and are still open. */
} node;

typedef struct sim sim;
typedef const char *const setting[2]; /* A list of them ends with a NULL name. */

/* What a topology offers, and a workload needs. */
#define HAS_CONTROLLER 1 /* A real one, which takes admin requests. */
#define HAS_ELECTIONS 2  /* It also moves leaders and replicas. */

typedef enum ending {
    STOPPED_IN_ORDER,
    KILLED,
    LOST_POWER
} ending;

/* The hooks from `has_settled` on may be NULL. */
typedef struct topology {
    const char *name;
    uint32_t offers;
    uint64_t steps_between_faults;
    void (*open)(sim *s); /* Sets node_count and member_count. The nodes' worlds come later. */
    /* Before each start: gives the engine its settings, and the options their mode. */
    void (*prepare)(node *n, repl_node_options *options);
    void (*step)(sim *s);            /* After the nodes'. It keeps sim.partitions true. */
    void (*meddle)(sim *s, node *n); /* One of the faults: what its operator or controller does. */

    bool (*has_settled)(sim *s); /* Beyond the replicas of TOPIC, which are always waited for. */
    void (*running)(node *n);
    /* Gets the result of repl_node_open. False means that a refusal was in order. */
    bool (*opened)(node *n, int rc);
    void (*serve)(node *n);      /* In each step in which it runs and is not paused. */
    void (*lost_touch)(node *n); /* It was cut off or paused, or its clock has leapt. */
    bool (*may_lose_power)(const node *n);
    void (*ending)(node *n, ending how); /* Its handle is still good, if it has one. */
    void (*close)(sim *s);
} topology;

/* Clients, on sim.clients. They begin nothing new once it is calm. */
typedef struct workload {
    uint32_t needs;
    void (*open)(sim *s);
    void (*step)(sim *s);
    bool (*is_idle)(sim *s);   /* May be NULL. */
    void (*check_end)(sim *s); /* Once all has settled. May be NULL, and may call sim_run_until. */
    void (*close)(sim *s);
} workload;

extern const topology hosted_topology, standalone_topology, brokers_topology, cluster_topology;
extern const workload producers_workload, readers_workload, admin_workload, producer_ids_workload,
    transactions_workload, groups_workload;

struct sim {
    const topology *topology;
    uint64_t seed, random_state;
    int64_t now_ms;
    policy policy;
    bool allows_unclean;
    bool commits_durably; /* Then a power cut costs a node no place in an ISR. */
    bool has_if_absent;   /* The bucket offers put-if-absent. */
    bool calm;            /* The faults have stopped. */
    int node_count;
    int member_count; /* The first nodes are the cluster, and any others are mirrors of it. */
    int16_t replication_factor; /* For a new topic. -1 leaves it to the controller. */
    node nodes[MOST_NODES];
    world *clients;
    net *net;
    int64_t blocked_until_ms[MOST_NODES + 1][MOST_NODES + 1]; /* From, to; the clients are last. */
    repl_uuid topic_id;                                       /* Zeros until TOPIC exists. */
    partition_state partitions[PARTITIONS];                   /* As last decided. */
    node *controller;                                         /* The node that has the real one. */
    /* A promotion may have undone the metadata changes since then. */
    int64_t metadata_kept_ms;
    int promotions;
    struct bucket *bucket;
    struct history *history;
};

/* main.c */
void sim_count(sim_path path);
uint64_t sim_random(sim *s, uint64_t bound);
bool sim_one_in(sim *s, uint64_t n);
void sim_trace(const sim *s, const char *format, ...) __attribute__((format(printf, 2, 3)));
_Noreturn void sim_fail(const sim *s, const char *check, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void sim_run_until(sim *s, bool (*done)(sim *), const char *what);
void sim_list_members(const sim *s, char *text, size_t capacity); /* As bootstrap servers. */

/* node.c: the host around one repl_node. */
extern setting policy_settings[POLICY_COUNT][4];
void node_set(node *n, const setting *settings);
void node_step(node *n);
void node_stop(node *n);
void node_crash(node *n);
bool node_disk_has_stopped(const node *n);
repl_log *node_log(const node *n, int32_t partition); /* NULL unless it is watched and has one. */
uint32_t node_role(const node *n, int32_t partition);
bool node_leads(const node *n, int32_t partition); /* In its own belief. */

/* cluster.c: what topologies with a real controller share. */
extern setting cluster_settings[];
const repl_meta_image *cluster_image(const sim *s); /* NULL unless the controller's node serves. */
void cluster_observe(sim *s);
uint32_t
cluster_in_every_isr(const repl_meta_image *image); /* Of OTHER_TOPICS; a bit for each node. */
bool cluster_has_settled(sim *s);
bool images_match(const repl_meta_image *a, const repl_meta_image *b); /* Either may be NULL. */

/* bucket.c: the object store. */
struct bucket *bucket_new(void);
void bucket_free(struct bucket *b);
repl_tier_hooks bucket_hooks(node *n);
void bucket_step(sim *s);
void bucket_abandon(node *n);

/* history.c: what the cluster has said is committed. */
struct history *history_new(void);
void history_free(struct history *h);
void history_claim(sim *s, int32_t partition, int64_t offset, record_id id, const char *witness);
bool history_at(const sim *s, int32_t partition, int64_t offset, record_id *id);
int64_t history_end(const sim *s, int32_t partition);
/* After an unclean election or the loss of the last in-sync copy, committed records may go. These
 * two also take OTHER_TOPICS, which stands for LEDGER and the coordinators' topics. */
#define OTHER_TOPICS PARTITIONS
void history_void(sim *s, int32_t partition);
bool history_holds(const sim *s, int32_t partition);
/* Checks that the settings allow the records in [from, to) to be missing. */
void history_check_gap(sim *s, int32_t partition, int64_t from, int64_t to, bool committed_only,
                       const char *witness);
void history_check_sequences(sim *s, int32_t partition);
uint32_t key_of(record_id id);
bool is_aborted(record_id id);
record_id id_of(const sim *s, const repl_record *record);

/* metadata_history.c: the metadata log that a cluster keeps in the bucket. */
void metadata_history_open(void);
void metadata_history_put(sim *s, const char *key, uint8_t *bytes, size_t length); /* Any object. */
void metadata_history_check(node *n);

/* replicas.c: checks on the nodes' logs. */
void replicas_watch(node *n);
void replicas_check_recovery(node *n);
/* Only what retention has taken from some replica may be passed over unseen. */
int64_t replicas_highest_start(const sim *s, int32_t partition);
bool replicas_caught_up(const sim *s);
void replicas_trace(const sim *s);
void replicas_check_final(sim *s);

/* faults.c */
void faults_step(sim *s);
bool faults_gate(void *context, world *from, world *to);

#endif

/* A cluster of real librepl nodes in one process, on virtual time. All that happens follows from
 * the seed. Each node has a world of its own, and the clients share one more. */
#ifndef TEST_SIM_SIM_H
#define TEST_SIM_SIM_H

#include <librepl/repl.h>

#include "support/net.h"
#include "support/test.h"

#define MOST_NODES 5
#define REPLICAS 3
#define PARTITIONS 2
#define TOPIC "events"
#define FIRST_PORT 9000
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
    X(SNAPSHOT_LOADED, "restarts from a metadata snapshot")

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
    int32_t replicas[REPLICAS];
    uint32_t isr; /* A bit for each node. */
} partition_state;

/* What was last seen of one replica's log. */
typedef struct replica_view {
    repl_log_info info;
    int64_t checked_offset;
    bool seen;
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
    world *w;
    repl_node *handle;
    repl_tier *tier;
    struct learner *learner;
    replica_view views[PARTITIONS];
    int64_t highest_starts[PARTITIONS];
    int64_t started_ms, down_until_ms, paused_until_ms, deaf_until_ms;
    int64_t dies_by_ms; /* While a crash waits for its file call. */
    uint64_t faults_before;
    bool loses_power;
    bool was_killed; /* Its last run ended with the power on, and its disk still working. */
} node;

typedef struct sim {
    uint64_t seed, random_state;
    int64_t now_ms;
    policy policy;
    bool allows_unclean;
    bool commits_durably; /* Then a power cut costs a node no place in an ISR. */
    bool calm;            /* The faults have stopped. */
    int node_count;
    node nodes[MOST_NODES];
    world *clients;
    net *net;
    int64_t blocked_until_ms[MOST_NODES + 1][MOST_NODES + 1]; /* From, to; the clients are last. */
    struct controller *controller;
    struct bucket *bucket;
    struct history *history;
    struct producers *producers;
    struct readers *readers;
} sim;

/* main.c */
void sim_count(sim_path path);
uint64_t sim_random(sim *s, uint64_t bound);
bool sim_one_in(sim *s, uint64_t n);
void sim_trace(const sim *s, const char *format, ...) __attribute__((format(printf, 2, 3)));
_Noreturn void sim_fail(const sim *s, const char *check, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* node.c: the host around one repl_node. */
void node_step(node *n);
void node_stop(node *n);
void node_crash(node *n);
bool node_disk_has_stopped(const node *n);
repl_log *node_log(const node *n, int32_t partition); /* NULL unless it is running and has one. */
uint32_t node_role(const node *n, int32_t partition);
bool node_leads(const node *n, int32_t partition); /* In its own belief. */

/* controller.c: the model control plane, which writes a real metadata log. */
struct controller *controller_new(sim *s);
void controller_free(struct controller *c);
void controller_step(sim *s);
const partition_state *controller_state(const sim *s, int32_t partition);
void controller_propose(sim *s, const node *leader, const repl_assignment *given);
void controller_elect(sim *s, int32_t partition, bool unclean);
bool controller_can_spare(const sim *s, const node *n);
void controller_on_restart(sim *s, const node *n, bool lost_data);
int64_t controller_end(const sim *s);
const uint8_t *controller_batch(const sim *s, int64_t offset, size_t *length);
const partition_state *controller_state_at(const sim *s, int64_t offset, int32_t partition);
extern const repl_uuid topic_id;

/* learner.c: a node's metadata log, loader and snapshots. */
struct learner *learner_open(node *n);
void learner_step(node *n);
void learner_close(node *n, bool orderly);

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
/* After an unclean election or the loss of the last in-sync copy, committed records may go. */
void history_void(sim *s, int32_t partition);
bool history_holds(const sim *s, int32_t partition);
/* Checks that the settings allow the records in [from, to) to be missing. */
void history_check_gap(sim *s, int32_t partition, int64_t from, int64_t to, bool committed_only,
                       const char *witness);
void history_check_sequences(sim *s, int32_t partition);
uint32_t key_of(record_id id);
bool is_aborted(record_id id);
record_id id_of(const sim *s, const repl_record *record);

/* replicas.c: checks on the nodes' logs. */
void replicas_watch(node *n);
void replicas_check_recovery(node *n);
bool replicas_caught_up(const sim *s);
void replicas_trace(const sim *s);
void replicas_check_final(sim *s);

/* producers.c and readers.c */
struct producers *producers_new(sim *s);
void producers_free(struct producers *all);
void producers_step(sim *s);
bool producers_idle(const sim *s);
struct readers *readers_new(sim *s);
void readers_free(struct readers *all);
void readers_step(sim *s);
void readers_rewind(sim *s);
bool readers_caught_up(const sim *s);
void readers_check_end(sim *s);

/* faults.c */
void faults_step(sim *s);
bool faults_gate(void *context, world *from, world *to);

#endif

/* The partitions that one node holds, each as leader, follower or mirror over a repl_log.
 *
 * Call these inside repl__enter. Hooks marked "task", and an operation's done function, run from a
 * task, so they may call anything here. The others run mid-read and may only look things up. */
#ifndef REPL_REPLICA_REPLICA_H
#define REPL_REPLICA_REPLICA_H

#include <librepl/fetch.h>

#include "base/engine.h"
#include "base/text.h"

struct repl_log;
struct repl_tier;
struct repl_tier_log;

typedef struct repl__replicas repl__replicas;
typedef struct repl__replica repl__replica;

typedef struct repl__isr_member {
    int32_t id;
    int64_t broker_epoch; /* -1 if unknown. */
} repl__isr_member;

typedef struct repl__isr_proposal {
    int32_t leader_epoch, partition_epoch;
    const repl__isr_member *members;
    size_t count;
} repl__isr_proposal;

/* Any may be NULL. */
typedef struct repl__replica_hooks {
    void *user;
    /* Whether this channel may read the topic. Asked on each read of a partition, so keep it cheap.
     * Fetching as a replica is governed by REPL_FETCH_PEER instead. */
    bool (*may_read)(void *user, void *channel_user, const char *topic);
    /* A fetch names a partition that is not in the set: by name, or if that is NULL by id. The
     * answer says "unknown"; change kafka_code, leader_id and leader_epoch to say more. With
     * REPL_FETCH_PENDING the request waits for the partition, as it would for records. */
    void (*explain_missing)(void *user, const repl_fetch_query *query, const char *topic,
                            const repl_uuid *topic_id, int32_t index, repl_fetch_answer *answer);
    /* The answer names a leader and its address. Change that to the one for this channel. */
    void (*redirect)(void *user, void *channel_user, repl_fetch_answer *answer);
    /* Task. repl__replica_proposal has something to send, for the first time or again. */
    void (*isr_proposed)(void *user, repl__replica *replica);
    /* Task. A leader refused a fetch or cannot be reached, so leadership may have moved. */
    void (*leader_doubted)(void *user);
    /* Task. A follower or mirror has stopped; repl__replica_fault says why. */
    void (*stopped)(void *user, repl__replica *replica);
} repl__replica_hooks;

int repl__replicas_new(repl_engine *engine, const repl__replica_hooks *hooks, repl__replicas **out,
                       repl_error *err);
/* Frees its replicas, connections, cache and channels, but no log. Accepts NULL. */
void repl__replicas_free(repl__replicas *set);

/* Its node's id and throttled rates come from these before the engine's. They must outlive it. */
void repl__replicas_use_settings(repl__replicas *set, const repl__node_settings *settings);

/* Committed means durable, unless repl.commit.sync says otherwise: a leader's or mirror's watermark
 * and a follower's fetch offset pass only what it has synced. Call it before any role is given. */
void repl__replicas_commit_durably(repl__replicas *set);

/* For a standalone leader and its followers. That node is elected whatever it has lost, so its
 * followers refuse to cut what was committed. Call it before any role is given. */
void repl__replicas_stand_alone(repl__replicas *set);
/* While this is on they cut all the same: the leader was promoted, and may lack anything. */
void repl__replicas_accept_loss(repl__replicas *set, bool accepts);

#define REPL__LOSS_ADVICE                                                                          \
    "Nothing was cut. To keep this copy, stop that node and start this one as the leader, taking " \
    "over if it asks. To follow it anyway, restart with repl.follow.accept.loss=true, which "      \
    "moves the records to a kept file"

/* Replicas made from now on are tiered as their settings say. The tier must outlive them. */
void repl__replicas_set_tier(repl__replicas *set, struct repl_tier *tier);

/* Serve Fetch with repl_fetch_channel_new on this cache; see also fetch/cache.h. */
repl_fetch_cache *repl__replicas_cache(repl__replicas *set);

/* A broker (this one too, for its rack and leader hints): where fetchers dial, what leader hints
 * say, and who may join an ISR. */
typedef struct repl__peer_info {
    int32_t id;
    const char *host; /* NULL if unknown. */
    int32_t port;
    const char *rack;     /* May be NULL. */
    int64_t broker_epoch; /* -1 turns the check off. */
    bool fenced, shutting_down;
} repl__peer_info;

/* Adds or updates. A peer that was never described is eligible, and cannot be dialled. */
int repl__replicas_set_peer(repl__replicas *set, const repl__peer_info *info, repl_error *err);
/* This node's own, sent with its fetches and proposals. -1 at first. */
void repl__replicas_set_broker_epoch(repl__replicas *set, int64_t broker_epoch);

/* The log must be loaded, and stay open until the replica is freed. It starts with no role. */
int repl__replica_new(repl__replicas *set, const char *topic, const repl_uuid *topic_id,
                      int32_t index, struct repl_log *log, void *user, repl__replica **out,
                      repl_error *err);
/* Operations that wait end with NOT_LEADER_OR_FOLLOWER. Accepts NULL. */
void repl__replica_free(repl__replica *replica);
/* NULL if absent. */
repl__replica *repl__replicas_find(repl__replicas *set, repl__span topic, int32_t index);
void *repl__replica_user(const repl__replica *replica);
struct repl_log *repl__replica_log(const repl__replica *replica);
/* NULL if the set has no tier. The replica owns it, and tells it each role. */
struct repl_tier_log *repl__replica_tier(const repl__replica *replica);
/* After a change of min.insync.replicas or another of the log's settings, or of its topic id. */
void repl__replica_settings_changed(repl__replica *replica);

typedef enum repl__role {
    REPL__ROLE_NONE,
    REPL__ROLE_LEADER,
    REPL__ROLE_FOLLOWER,
    /* Fetches from leader_id as a consumer and never cuts its log. It serves reads and ListOffsets
     * as a leader does, whatever epoch they name, and refuses writes. */
    REPL__ROLE_MIRROR
} repl__role;

typedef struct repl__assignment {
    repl__role role;
    int32_t leader_id; /* -1 for none. */
    int32_t leader_epoch;
    int32_t partition_epoch; /* A lower one than that held is ignored; -1 always applies. */
    const int32_t *replicas; /* A leader counts itself in both lists, listed or not. */
    size_t replica_count;
    const int32_t *isr;
    size_t isr_count;
    /* A mirror's: its topic id is not the source's, so it fetches by name. */
    bool fetches_by_name;
    bool has_begun; /* A mirror held the partition in an earlier run. */
    /* Whether this replica is subject to the leader's and the follower's throttled rate. */
    bool leader_throttled, follower_throttled;
} repl__assignment;

/* Repeating an assignment is cheap and changes nothing. A failure leaves the old one in force. */
int repl__replica_assign(repl__replica *replica, const repl__assignment *assignment,
                         repl_error *err);

/* False if none is in flight. Valid until the next call here. */
bool repl__replica_proposal(repl__replica *replica, repl__isr_proposal *proposal);

typedef struct repl__isr_verdict {
    int16_t kafka_code; /* The rest counts only with NONE. */
    int32_t leader_epoch, partition_epoch;
    const int32_t *isr;
    size_t isr_count;
} repl__isr_verdict;

/* Give one for each isr_proposed. An error that leaves the outcome unknown raises that again after
 * a back-off. proposed_epoch is the proposal's partition epoch; a stale verdict is dropped. */
void repl__replica_verdict(repl__replica *replica, int32_t proposed_epoch,
                           const repl__isr_verdict *verdict);

/* One partition's share of a Produce, WriteTxnMarkers, DeleteRecords or ListOffsets request. Zero
 * it and set done. It must not move while it waits. The caller keeps the request's timer. */
typedef struct repl__replica_op {
    void (*done)(struct repl__replica_op *op);
    /* For heavy batches; may be NULL. When it resumes, start the operation again. */
    struct repl__offload *offload;
    /* While it waits this is REQUEST_TIMED_OUT, so that a canceled one reads right. */
    int16_t kafka_code;
    bool again; /* Nothing happened, as the log was busy. Start it again after done. */
    /* Produce: the base offset. DeleteRecords: the low watermark. ListOffsets: the result. */
    int64_t offset;
    int64_t timestamp; /* Produce: the log append time, or -1. */
    int64_t log_start_offset;
    int32_t leader_epoch; /* ListOffsets. */
    /* Private. */
    repl__link link;
    repl__task task;
    int64_t target;
    uint32_t isolation;
    int kind;
    int16_t version;
} repl__replica_op;

/* Each returns true if op is complete, and false if done will be called. When the log refuses
 * batches, err (may be NULL) holds the reason. acks is 0, 1 or -1. */
bool repl__replica_produce(repl__replica *replica, const void *batches, size_t length, int16_t acks,
                           repl__replica_op *op, repl_error *err);

/* Appends one batch that the node has made itself, whose sequence is not checked, and does not
 * wait. The result is the wire error that a Produce with acks -1 would get. If the log is busy,
 * nothing happens: repeat it after REPL__LOG_READY. */
int16_t repl__replica_append_own(repl__replica *replica, const uint8_t *batch, bool *is_busy);
/* What lies below this is acknowledged. It moves with REPL__LOG_WATERMARK and _DURABLE. */
int64_t repl__replica_committed_end(const repl__replica *replica);

typedef struct repl__txn_marker {
    int64_t producer_id;
    int16_t producer_epoch;
    int32_t coordinator_epoch;
    int8_t transaction_version;
    bool commit;
} repl__txn_marker;

bool repl__replica_write_marker(repl__replica *replica, const repl__txn_marker *marker,
                                repl__replica_op *op);
/* An offset of -1 means the high watermark. */
bool repl__replica_delete_records(repl__replica *replica, int64_t offset, repl__replica_op *op);

typedef struct repl__offset_query {
    int16_t version; /* Of ListOffsets; it decides which negative timestamps are known. */
    int32_t replica_id;
    int32_t leader_epoch;
    int64_t timestamp;
    bool read_committed;
} repl__offset_query;

bool repl__replica_list_offset(repl__replica *replica, const repl__offset_query *query,
                               repl__replica_op *op);
/* done will not be called. Safe on one that is complete or zeroed. */
void repl__replica_op_cancel(repl__replica_op *op);

/* OffsetForLeaderEpoch. Returns the wire error; the results are -1 if the epoch is unknown. */
int16_t repl__replica_epoch_end(repl__replica *replica, int32_t current_leader_epoch, int32_t epoch,
                                int32_t *found_epoch, int64_t *end_offset);

typedef struct repl__replica_state {
    repl__role role;
    int32_t leader_id, leader_epoch, partition_epoch;
    size_t replica_count, isr_count, min_isr;
    /* Records. Leader: of its slowest follower. Otherwise behind the leader's watermark. -1 if
     * unknown. */
    int64_t lag;
    int refusal; /* The error with which its source answered the last fetch, or 0. */
    bool stopped;
} repl__replica_state;

void repl__replica_state_of(const repl__replica *replica, repl__replica_state *state);
/* The id of replica number index, below replica_count, and whether the committed ISR has it. */
int32_t repl__replica_member(const repl__replica *replica, size_t index, bool *in_sync);
/* Why a follower or mirror has stopped, or NULL. A new leader epoch restarts a follower. */
const char *repl__replica_fault(const repl__replica *replica);
/* Stops a follower or mirror from fetching, with a report. It goes on serving reads. */
void repl__replica_stop(repl__replica *replica, const char *format, ...) REPL__PRINTF(2, 3);

typedef struct repl__replica_counters {
    /* These walk every partition. */
    uint64_t leaders, followers, mirrors, stopped, under_replicated, under_min_isr;
    int64_t max_lag;
    /* These only rise. */
    uint64_t isr_shrinks, isr_expands, truncations, rebuilds;
    uint64_t missed_offsets; /* That expired at a mirror's source before they were copied. */
    uint64_t produced_bytes, replicated_in_bytes, replicated_out_bytes, consumed_bytes;
    uint64_t fetch_rounds, full_fetch_rounds, session_drifts;
    uint64_t full_request_bytes, last_request_bytes; /* Sizes of this node's latest fetches. */
} repl__replica_counters;

void repl__replicas_count(repl__replicas *set, repl__replica_counters *counters);

#endif

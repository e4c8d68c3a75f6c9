/* Runs a state machine over each partition of an internal topic that this broker leads. One such
 * partition, with the machine's state for it, is a shard.
 *
 * The log is the truth, and a machine does no I/O. An operation checks its request against the
 * state, puts records and writes them. The runtime appends them, replays them into the state at
 * once, and holds the reply until they are committed, by a sync that all waiting writes share:
 *
 *     int16_t code = repl__shard_for(request->service, group_id, &shard);
 *     ...
 *     repl__shard_put(shard, &schema, &key, version, &value);
 *     code = repl__shard_write(shard);
 *     ...
 *     return repl__reply_at_commit(request, shard, refuse, NULL, err);
 *
 * An operation that only reads ends with the same call, so no reply shows what is not committed.
 *
 * A machine needs no undo. A write that is refused has changed nothing. If a write fails later
 * than that, the runtime closes the state and loads it again from the log.
 *
 * No function here calls back into the machine, except that repl__shard_write replays. */
#ifndef REPL_COORDINATOR_RUNTIME_H
#define REPL_COORDINATOR_RUNTIME_H

#include "broker/broker.h"
#include "protocol/keyed_record.h"

/* All the shards of one machine. It is the service of the machine's handlers. */
typedef struct repl__coordinator {
    repl__broker *broker;
    const struct repl__state_machine *machine;
    void *shared; /* The machine's own, for what spans its shards. NULL at first. */
} repl__coordinator;

typedef struct repl__shard {
    repl__coordinator *coordinator;
    repl__broker *broker; /* Its image is the one in force. */
    repl_engine *engine;  /* For settings, clocks, timers and tasks. */
    const repl_allocator *mem;
    int32_t index;
    int32_t epoch;  /* The coordinator epoch, which is the partition's leader epoch. */
    bool is_loaded; /* False while replay is given what the log held. */
    void *state;    /* The machine's own. */
} repl__shard;

/* It and all that it points at last only for the call. */
typedef struct repl__replayed {
    repl__keyed_record record; /* Never of an unknown type: those are skipped. */
    int64_t offset;
    int64_t producer_id; /* -1 unless it is part of a transaction. */
} repl__replayed;

/* Each shard adds its share. */
typedef struct repl__coordinator_stats {
    uint64_t groups, members, offsets;
    uint64_t transactional_ids, open_transactions;
    int64_t oldest_transaction_ms; /* The greatest age of an open one. */
    /* If set, it is called for each group. lag is the sum over its committed offsets of the records
     * between each and the high watermark, for the partitions of which this node has a log. */
    void (*each_group)(void *user, repl__span id, uint64_t members, int64_t lag);
    void *user;
} repl__coordinator_stats;

typedef struct repl__state_machine {
    int key_type; /* REPL__COORDINATOR_GROUP or _TRANSACTION, which decides the topic. */
    const repl__record_schema *const *schemas; /* Both lists end with NULL. */
    const repl__handler *const *handlers;

    /* Makes an empty shard->state. Keep it small: a node may lead a hundred shards. */
    int (*open)(repl__shard *shard, repl_error *err);
    /* Frees it, stops its timers, and answers what it has parked with NOT_COORDINATOR. Commit waits
     * have ended by then. It follows every open that succeeded, and must not write. */
    void (*close)(repl__shard *shard);
    /* In a compacted log any record may be the first of its group, or a tombstone of nothing. After
     * a failure the state is only closed. */
    int (*replay)(repl__shard *shard, const repl__replayed *replayed, repl_error *err);

    /* The rest may be NULL. */
    /* A transaction's marker, in its place among the records. */
    int (*replay_marker)(repl__shard *shard, int64_t producer_id, bool commit, repl_error *err);
    /* All that the log held is replayed and committed. Start timers here. It may write. */
    void (*loaded)(repl__shard *shard);
    /* Once broker->image is the image after the delta. It may write if the shard is loaded. */
    void (*image_changed)(repl__shard *shard, const repl_meta_delta *delta);
    void (*add_stats)(repl__shard *shard, repl__coordinator_stats *stats);
    /* Frees coordinator->shared, after the last shard is closed. */
    void (*release)(repl__coordinator *coordinator);
} repl__state_machine;

/* Finding shards. A pointer to one is good until the machine's close. */

/* The loaded shard of a group id or transactional id. The result is 0, NOT_COORDINATOR,
 * COORDINATOR_LOAD_IN_PROGRESS, or COORDINATOR_NOT_AVAILABLE if its log cannot be loaded. */
int16_t repl__shard_for(repl__coordinator *coordinator, repl__span key, repl__shard **shard);
/* The next loaded shard, or with NULL the first. NULL at the end. */
repl__shard *repl__shard_after(repl__coordinator *coordinator, const repl__shard *shard);
/* 0 if every shard that this node leads is loaded; else what repl__shard_for says of one. */
int16_t repl__coordinator_readiness(repl__coordinator *coordinator);

/* Writing. The records of one write stay in one batch, so the log has all of them or none. */

/* Copies one record into the coming write. A NULL value is a tombstone. Failures surface there. */
void repl__shard_put(repl__shard *shard, const repl__record_schema *schema, const void *key,
                     int16_t version, const void *value);
/* Whether the records put so far fill half of the largest batch. Work of any size, such as expiry,
 * writes when this turns true, and goes on. */
bool repl__shard_write_is_large(const repl__shard *shard);
/* Forgets the records put since the last write. */
void repl__shard_discard(repl__shard *shard);
/* Appends those records and replays them; with none it returns 0. A refusal replays
 * nothing: COORDINATOR_NOT_AVAILABLE for too few replicas in sync or no memory, MESSAGE_TOO_LARGE,
 * or NOT_COORDINATOR. The last is also the result if a replay fails, and a close then follows. */
int16_t repl__shard_write(repl__shard *shard);
/* The same without the replay, for records that describe a change already made in place. */
int16_t repl__shard_write_applied(repl__shard *shard);
/* The same as repl__shard_write, as part of a transaction. Only for the function that
 * repl__join_transaction calls. */
int16_t repl__shard_write_transactional(repl__shard *shard, int64_t producer_id,
                                        int16_t producer_epoch);

/* Waiting for the commit. */

/* Zero it and set done. */
typedef struct repl__commit_wait {
    /* Runs from a task, in the order of waiting, and may write. kafka_code is 0; NOT_COORDINATOR
     * just before the close; or COORDINATOR_NOT_AVAILABLE after offsets.commit.timeout.ms, when the
     * state keeps the records and they may still commit. */
    void (*done)(struct repl__commit_wait *wait, int16_t kafka_code);
    repl__link link; /* repl__unlink cancels it. */
    /* Private. */
    int64_t offset, due_ms;
} repl__commit_wait;

/* True if all that the shard has written is committed, and false if done will be called. */
bool repl__shard_await_commit(repl__shard *shard, repl__commit_wait *wait);

/* Makes a reply, or its `part`, say that it failed with this code. */
typedef void repl__refuse_fn(repl__request *request, void *part, int16_t kafka_code);

/* Holds the reply until all that the shard has written is committed, and calls refuse if that
 * fails. A request may wait for several shards. Meanwhile the state may change or go, so the reply
 * must not point into it. Fails only if the request's arena is full. */
int repl__reply_at_commit(repl__request *request, repl__shard *shard, repl__refuse_fn *refuse,
                          void *part, repl_error *err);

/* Joining a producer's transaction, as TxnOffsetCommit must. */

typedef struct repl__txn_producer {
    repl__span transactional_id;
    int64_t id;
    int16_t epoch;
    bool verify_only; /* The producer has added the partition itself, with AddOffsetsToTxn. */
} repl__txn_producer;

/* With a kafka_code, shard is NULL. A failure closes the connection. */
typedef int repl__joined_fn(repl__request *request, repl__shard *shard, int16_t kafka_code,
                            repl_error *err);

/* Has the transaction's coordinator list the shard's partition, and calls joined exactly once, now
 * or later, with the request's frame still there. The code is one for TxnOffsetCommit's newest
 * version. */
int repl__join_transaction(repl__request *request, repl__shard *shard,
                           const repl__txn_producer *producer, repl__joined_fn *joined,
                           repl_error *err);

/* For a node. */

/* Adds the machine's handlers to the broker's listener. Call it before the broker has an image. */
int repl__coordinator_open(repl__broker *broker, const repl__state_machine *machine,
                           repl__coordinator **out, repl_error *err);
/* Call it before the broker closes. Accepts NULL. */
void repl__coordinator_close(repl__coordinator *coordinator);
void repl__coordinator_add_stats(repl__coordinator *coordinator, repl__coordinator_stats *stats);

#endif

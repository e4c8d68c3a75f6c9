/* Writing to a partition that this broker leads. Produce and WriteTxnMarkers come through here, and
 * so can code in the same process, with no request. */
#ifndef REPL_BROKER_APPEND_H
#define REPL_BROKER_APPEND_H

#include "broker/partition_op.h"

#define REPL__ACKS_ALL (-1)

/* Zero it, and set op.done and the input. The base offset arrives in op.result.offset. */
typedef struct repl__append {
    repl__partition_op op;
    /* One whole batch with magic 2. It and transactional_id are borrowed: see op.applied. */
    repl__bytes batch;
    int16_t acks;                /* 0, 1 or REPL__ACKS_ALL */
    repl__span transactional_id; /* A transactional batch needs one. */
    bool verify_only;            /* The producer has added the partition to its transaction. */
    /* Says what is wrong with a batch that is refused, in words fit for a client. Its bad
     * records are then in op.offload.faults. May be NULL. */
    void (*refused)(struct repl__append *append, const char *reason);
    /* Private. */
    struct repl__pending_addition *addition;
} repl__append;

typedef struct repl__marker_append {
    repl__partition_op op;
    repl__txn_marker marker;
} repl__marker_append;

/* What no partition takes from a producer, and where none may write. Each returns the wire error,
 * and then why holds a reason that is fit for a client. */
int16_t repl__append_check_batch(repl__bytes batch, bool has_transactional_id, const char **why);
int16_t repl__append_check_partition(const repl__partition *partition, const char **why);

/* For whoever keeps state that a partition's markers change. */
typedef struct repl__marker_watcher {
    /* With false the marker is refused for now, and its sender repeats it. */
    bool (*admits)(struct repl__marker_watcher *watcher);
    void (*appended)(struct repl__marker_watcher *watcher, const repl__txn_marker *marker);
} repl__marker_watcher;

/* Each returns true if it is complete, and false if op.done will be called. A marker waits for
 * the in-sync replicas, as a batch does with REPL__ACKS_ALL. */
bool repl__partition_append(const repl__partition *partition, repl__append *append);
bool repl__partition_append_marker(const repl__partition *partition, repl__marker_append *append);

/* Whether the batch has a producer id that the log has not seen. replica may be NULL. */
bool repl__is_first_of_producer(const repl__replica *replica, const uint8_t *batch);

#endif

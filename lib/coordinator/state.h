/* The runtime's own state, shared by runtime.c, load.c, write.c and requests.c. */
#ifndef REPL_COORDINATOR_STATE_H
#define REPL_COORDINATOR_STATE_H

#include "broker/append.h"
#include "broker/partition.h"
#include "coordinator/runtime.h"
#include "record/build.h"

typedef enum repl__shard_phase {
    REPL__SHARD_READING,  /* The log is being replayed. */
    REPL__SHARD_SETTLING, /* It has been, but its end is not committed yet. */
    REPL__SHARD_ACTIVE,
    REPL__SHARD_STALE, /* The state may differ from the log, and is about to be closed. */
    REPL__SHARD_FAILED /* There is no state. */
} repl__shard_phase;

typedef struct repl__hosted_shard {
    repl__shard shard;
    repl__partition *partition;
    repl__shard_phase phase;
    bool has_state;
    int64_t end_offset; /* The state holds every record below it. */
    repl__buffer queue; /* Batches that are replayed, and that a busy log has not taken yet. */
    repl__link waits;   /* Of repl__commit_wait. */
    repl__timer timer;  /* For the oldest wait, or the next load after a failure. */
    repl__task advance;
    repl__log_watcher log_watcher;
    repl__marker_watcher marker_watcher;
} repl__hosted_shard;

typedef struct repl__runtime {
    repl__coordinator coordinator;
    repl__leadership_watcher watcher;
    repl__hosted_shard **shards; /* By partition; NULL where this node does not lead. */
    size_t shard_count, shard_capacity;
    repl__timer retry;
    repl__arena arena; /* For the record that is being replayed. */
    /* The coming write. One serves all shards, since its puts follow each other. */
    repl__buffer batch, record;
    repl__build build;
    int16_t refusal;
} repl__runtime;

static inline repl__runtime *repl__runtime_of(const repl__coordinator *coordinator)
{
    return REPL__OWNER(coordinator, repl__runtime, coordinator);
}

static inline repl__hosted_shard *repl__hosted(const repl__shard *shard)
{
    return REPL__OWNER(shard, repl__hosted_shard, shard);
}

/* Has the state closed and loaded again, from a task. */
void repl__shard_reload(repl__hosted_shard *self, const char *cause);

/* Replays a batch, whose first record is at base_offset, and moves end_offset past it. */
int repl__shard_replay(repl__hosted_shard *self, const uint8_t *batch, int64_t base_offset,
                       repl_error *err);
/* Replays a bounded part of the log. REPL_EEND once all is, and REPL_EAGAIN if the log is busy. */
int repl__shard_read(repl__hosted_shard *self, repl_error *err);

/* Gives the log the queued batches. False if some are left. */
bool repl__shard_flush(repl__hosted_shard *self);
/* Ends the waits that are committed or overdue. With a kafka_code, it fails them all. */
void repl__shard_end_waits(repl__hosted_shard *self, int16_t kafka_code);

#endif

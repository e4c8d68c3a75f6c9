/* What a log knows of its idempotent producers and their transactions. An append goes
 *
 *     check (leaders only), reserve, write the bytes, apply
 *
 * so that nothing changes for a batch that is not stored, and nothing fails for one that is.
 * Batches must be stamped with their offsets before apply. A data batch needs only its header; a
 * control batch must be whole. Safe on job threads, and may be moved. */
#ifndef REPL_LOG_PRODUCERS_H
#define REPL_LOG_PRODUCERS_H

#include "base/table.h"
#include "record/batch.h"

#define REPL__PRODUCER_BATCHES 5

typedef struct repl__producer_batch {
    int64_t last_offset;
    int64_t timestamp;
    int32_t last_sequence;
    int32_t offset_delta;
} repl__producer_batch;

typedef struct repl__producer {
    repl__table_node node;
    struct repl__producer *older_open, *newer_open;
    int64_t id;
    int64_t last_timestamp;
    int64_t txn_first_offset; /* -1 unless a transaction is open. */
    int32_t coordinator_epoch;
    int16_t epoch;
    bool known; /* False for one that was only reserved. */
    uint8_t batch_count;
    repl__producer_batch batches[REPL__PRODUCER_BATCHES]; /* Oldest first. */
} repl__producer;

/* An entry of the aborted-transaction index. */
typedef struct repl__abort {
    int64_t producer_id;
    int64_t first_offset;
    int64_t marker_offset;
    int64_t stable_offset;
} repl__abort;

typedef struct repl__producers {
    const repl_allocator *mem;
    uint64_t hash_seed;
    size_t count;           /* Known producers. */
    int64_t greatest_id;    /* Of all that were ever applied or loaded, or -1. */
    repl__table table;      /* Of repl__producer. */
    repl__producer *latest; /* Saves the lookup for a run of batches from one producer. */
    repl__producer *oldest_open, *newest_open;
    /* Ended transactions that may still hold the stable offset back; both offsets rise. */
    struct repl__ended_txn *ended;
    size_t ended_first, ended_count, ended_capacity;
} repl__producers;

/* Allocates nothing. */
repl__producers repl__producers_on(const repl_allocator *mem, uint64_t hash_seed);
/* Leaves it empty and usable. */
void repl__producers_release(repl__producers *producers);
/* copy is overwritten, and is empty after REPL_ENOMEM. */
int repl__producers_clone(repl__producers *copy, const repl__producers *source);
/* NULL for an unknown producer. */
const repl__producer *repl__producers_find(const repl__producers *producers, int64_t id);

/* The batch comes from a coordinator: no sequence or duplicate check. */
#define REPL__PRODUCERS_COORDINATOR 1
/* Under transaction.version 2 a transaction starts at sequence 0, and a marker bumps the epoch. */
#define REPL__PRODUCERS_TXN_V2 2

/* Changes nothing. Fails with REPL_EREJECTED, or REPL_ECORRUPT for a bad marker. For the retry of
 * a stored batch, succeeds and sets *duplicate (else NULL), which is lent until the next change. */
int repl__producers_check(const repl__producers *producers, const uint8_t *batch, uint32_t flags,
                          const repl__producer_batch **duplicate, repl_error *err);
/* Prepares to apply a run of whole batches, with no expiry in between. A reservation that is not
 * used needs no undoing. REPL_ENOMEM, or REPL_ECORRUPT for a bad marker. */
int repl__producers_reserve(repl__producers *producers, const uint8_t *batches, size_t length,
                            repl_error *err);
/* Returns whether the batch aborts a transaction, and then fills aborted. */
bool repl__producers_apply(repl__producers *producers, const uint8_t *batch, repl__abort *aborted);
/* Reserve and apply for one batch of a scan. aborted->producer_id is -1 unless it aborts. */
int repl__producers_replay(repl__producers *producers, const uint8_t *batch, repl__abort *aborted,
                           repl_error *err);

/* Forgets the transactions whose markers lie below the high watermark. Call it when that rises;
 * until then each ended transaction takes 16 bytes. */
void repl__producers_settle(repl__producers *producers, int64_t high_watermark);
/* The first offset of any transaction that is open or not settled, or -1. */
int64_t repl__producers_first_unstable(const repl__producers *producers);
/* Drops producers with no open transaction and no batch newer than expiration_ms. */
void repl__producers_expire(repl__producers *producers, int64_t now_ms, int64_t expiration_ms);

/* For loading: enters a producer, or adds the batches of `saved` to one entered before. Entries
 * must come in order of txn_first_offset for this to take constant time. 0 or REPL_ENOMEM. */
int repl__producers_restore(repl__producers *producers, const repl__producer *saved);

#endif

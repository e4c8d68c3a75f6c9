/* What lib/replica and lib/node use of the tier, beside the public calls.
 *
 * Nothing here calls back. A call that gives REPL_EAGAIN has started the work, which goes on
 * whether or not anyone still waits; `wake` is posted when it is worth repeating. Any other failure
 * is the store's (answer KAFKA_STORAGE_ERROR), and the next call tries again. */
#ifndef REPL_TIER_REPLICATED_H
#define REPL_TIER_REPLICATED_H

#include <librepl/tier.h>

#include "base/output.h"

/* For a tier opened with no owner: the node's own cluster id, once it is known. Nothing is written
 * before that. A mirror must not give its source's id. */
int repl__tier_set_owner(repl_tier *tier, const char *owner, repl_error *err);

/* After that: keeps a note of each purge in the node's data directory until it is done, and takes
 * up those that an earlier run left. */
int repl__tier_resume_purges(repl_tier *tier, const char *directory, repl_error *err);

/* For a mirror's tier, before its first log and again once the source's cluster id is known. */
void repl__tier_set_source(repl_tier *tier, const char *cluster_id);

/* Make one for every partition when the node has a tier, and end it with repl_tier_log_close. It
 * starts as a follower and follows the topic's settings (remote.storage.enable and the rest), so
 * it costs nothing for a topic that is not tiered. */
int repl__tier_log_new(repl_tier *tier, struct repl_log *log, repl__task *wake, repl_tier_log **out,
                       repl_error *err);
/* A leader copies and expires. A mirror leads with -1: the newest epoch in its log. */
void repl__tier_lead(repl_tier_log *remote, int32_t leader_epoch);
/* Both role changes drop pending reads and a rebuild that was not applied, and post wake. */
void repl__tier_follow(repl_tier_log *remote);
/* Call after the topic's settings or id change. */
void repl__tier_reconfigure(repl_tier_log *remote);
/* Whether the topic's settings ask for tiering. */
bool repl__tier_enabled(const repl_tier_log *remote);

typedef struct repl__tier_query {
    int64_t offset;     /* At or above the log's start, and below its local start. */
    int64_t end_offset; /* The high watermark or the last stable offset. */
    size_t max_bytes;
    bool at_least_one; /* A first batch may exceed max_bytes. */
    bool committed;    /* Gather aborted transactions. */
} repl__tier_query;

typedef struct repl__tier_abort {
    int64_t producer_id, first_offset;
} repl__tier_abort;

/* Lent until the next call into this layer. length is 0 if the first batch does not fit, or if
 * only a gap in the offsets is left before the local start: then read locally at next_offset. */
typedef struct repl__tier_records {
    const uint8_t *data;
    size_t length;
    int64_t next_offset;
    const repl__tier_abort *aborts; /* Complete: those marked in local segments too. */
    size_t abort_count;
} repl__tier_records;

/* Whole, checked batches. Also REPL_EAGAIN while the fetch quota is used up; the caller gives up
 * after remote.fetch.max.wait.ms, with empty data. REPL_ERANGE if the start has passed offset. */
int repl__tier_read(repl_tier_log *remote, const repl__tier_query *query,
                    repl__tier_records *records, repl_error *err);

/* The answers to ListOffsets -5 and -6; -1 for none. REPL_EAGAIN until the catalog is loaded. */
int repl__tier_offsets(repl_tier_log *remote, int64_t *last_tiered, int64_t *first_pending,
                       repl_error *err);

typedef struct repl__tier_plan {
    int64_t next_offset; /* Where the rebuilt log starts, and fetching goes on. */
    int32_t last_epoch;  /* Of next_offset - 1. */
} repl__tier_plan;

/* A follower's rebuild. offset is the leader's answer to -4 (or -6) less one, and leader_epoch
 * the epoch of that offset, or -1 if unknown. Downloads and checks; changes nothing local.
 * REPL_ENOTFOUND if even a new listing has no such segment: back off and start over. */
int repl__tier_rebuild_prepare(repl_tier_log *remote, int32_t leader_epoch, int64_t offset,
                               repl__tier_plan *plan, repl_error *err);
/* Then ask the leader OffsetForLeaderEpoch(last_epoch). Unless it answers with that epoch and an
 * end of at least next_offset, the segment is not of its lineage: reject it and prepare again. */
void repl__tier_rebuild_reject(repl_tier_log *remote);
/* Starts the log's crash-safe reset, and has its result: wait for the log to be ready. */
int repl__tier_rebuild_apply(repl_tier_log *remote, int64_t leader_start_offset, repl_error *err);

/* Tails. */

/* Gives a mirror's log what the tier has past its end. A hole there ends that, unless it lies below
 * source_start. Nothing else may be appended until the result is not REPL_EAGAIN. */
int repl__tier_resume(repl_tier_log *remote, int64_t source_start, repl_error *err);
/* Whether it has no tail to upload. This and the next accept NULL. */
bool repl__tier_is_uploaded(const repl_tier_log *remote);
/* All below it is in the tier; -1 if that is not known. */
int64_t repl__tier_uploaded_offset(const repl_tier_log *remote);
/* Uploads all tails and notes now. Repeat it when waiter is posted, or end it with a NULL waiter.
 */
int repl__tier_flush(repl_tier *tier, repl__task *waiter, repl_error *err);
/* The topic is deleted, so its records leave this node's tail objects. */
void repl__tier_drop_tails(repl_tier *tier, const repl_uuid *topic_id);

/* Notes go up with the tails. kind is a REPL__NOTE_*. */
bool repl__tier_takes_notes(const repl_tier *tier);
/* Lends the latest, which may be empty. REPL_EAGAIN, and nobody is woken, until that is known. */
int repl__tier_note(repl_tier *tier, int kind, const repl__buffer **content);
/* May exchange content, which is not empty, for the note before it. */
void repl__tier_set_note(repl_tier *tier, int kind, repl__buffer *content);

typedef struct repl__tier_freshness {
    int64_t age_ms; /* Of the oldest that is not uploaded, or 0. -1 if there are no tails. */
    uint64_t uploads, errors, objects;
} repl__tier_freshness;

void repl__tier_get_freshness(const repl_tier *tier, repl__tier_freshness *freshness);

#endif

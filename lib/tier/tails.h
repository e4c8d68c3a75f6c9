/* Keeps the tier as fresh as repl.tier.tail.interval.ms. tails.c uploads what is new in all logs as
 * one object, tail_cleanup.c keeps the number of those objects bounded, and resume.c gives a mirror
 * back what it had uploaded. The calls for higher layers are in tier/replicated.h. */
#ifndef REPL_TIER_TAILS_H
#define REPL_TIER_TAILS_H

#include "tier/retry_task.h"
#include "tier/tail_object.h"

/* An object is closed at this size, and then the next one follows at once. */
#define REPL__TAIL_BYTES ((size_t)32 << 20)

/* One log's part. */
typedef struct repl__log_tail {
    repl__link link;        /* In `waiting` or `round`, while it has more to upload. */
    int64_t uploaded;       /* All below it is in the tier. -1 until that has been worked out. */
    int64_t drafted;        /* The same once the draft is, or 0. */
    int64_t round_end;      /* How far the round takes it. */
    int64_t stale_since_ms; /* When it first had something that is not uploaded, if is_stale. */
    bool is_stale;
    repl_error *fault; /* Why its batches cannot be uploaded, or NULL. */
    struct repl__resumption *resumption;
} repl__log_tail;

typedef struct repl__tail_note {
    repl__buffer content; /* The latest that was given, or found in the tier. */
    bool is_new, is_drafted;
    int64_t new_since_ms;
} repl__tail_note;

typedef struct repl__tail_cleanup {
    repl__retry_task retry;
    repl__timer timer, orphan_timer;
    repl__wait owner_wait;
    repl__tier_call call;
    int step;
    repl__tail *subject; /* What is being removed or read. */
    int64_t refused_until_ms;
    bool orphans_due;
    repl_tier_log *orphan; /* The catalog of a partition that this node does not lead. */
    repl__piece_list orphans;
    /* A merge. */
    struct repl__merge_source {
        repl__tail *tail;
        repl__buffer content;
    } * sources;
    size_t source_count, source_capacity, sources_read;
    repl__tail_draft draft;
    uint32_t draft_crc;
} repl__tail_cleanup;

typedef struct repl__tails {
    repl_tier *tier;
    repl__tail_set set;
    int32_t node_id;
    bool is_wanted; /* Some log or note has asked for them. */
    bool is_loaded, has_listed, is_stopped;
    repl__piece_kind notes_loaded;
    repl__link load_waits;
    uint64_t version; /* Rises whenever pieces are freed. */

    repl__retry_task retry;
    repl__timer timer;
    repl__wait owner_wait;
    repl__tier_call call;
    int64_t owner_trusted_until_ms;
    repl__link waiting, round; /* Logs. */
    bool is_due, in_round;
    int64_t round_ms; /* When the last one began. */
    repl__tail_draft draft;
    repl__buffer batches;
    repl__tail_note notes[REPL__PIECE_KINDS];
    repl__task *flushed;       /* While it is set, nothing waits for the interval. */
    int64_t flush_deadline_ms; /* Each upload puts it off. */
    uint64_t flushed_uploads;  /* As the flush last saw them. */
    uint64_t uploads, errors;
    repl__tail_cleanup cleanup;
} repl__tails;

/* tails.c */
void repl__tails_init(repl_tier *tier);
/* Ends all their work for good. It may be repeated. */
void repl__tails_stop(repl_tier *tier);
bool repl__has_tail(const repl_tier_log *remote);
/* The log, its role or its catalog has changed. */
void repl__tail_changed(repl_tier_log *remote);
/* What is known of the log's uploads no longer holds. */
void repl__tail_forget(repl_tier_log *remote);
int repl__tails_await_load(repl_tier_log *remote, repl__wait *wait, repl_error *err);
/* Lists again before anything more is written. */
void repl__tails_doubt(repl__tails *tails);
/* Whether the prefix was still this owner's a short while ago. */
int repl__tails_check_owner(repl__tails *tails, repl__wait *wait, repl_error *err);

/* tail_cleanup.c */
void repl__cleanup_init(repl__tails *tails);
void repl__cleanup_soon(repl__tails *tails);
void repl__cleanup_stop(repl__tails *tails);

/* resume.c */
void repl__resume_stop(repl_tier_log *remote);

#endif

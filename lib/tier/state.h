/* The two handles, and the activities that each partition runs. One file has each activity:
 *
 *   access.c       whose prefix it is               copy.c         closed segments go up
 *   listing.c      the catalog, from listings       release.c      local segments may go
 *   describe.c     what a name does not tell        expiry.c       floors, retention and orphans
 *   history.c      log and tier are one history     purge.c        everything under a prefix
 *   compare.c      remote bytes against local ones  topic_purge.c  deleted topics
 *   read.c         records and times                rebuild.c      a follower's epochs, producers
 *   log_reads.c    the same, for the log's calls    upkeep.c       roles, modes and the survey
 *   salvage.c      all that is left, for a restore
 *
 * The tails of all partitions go up together: see tails.h. */
#ifndef REPL_TIER_STATE_H
#define REPL_TIER_STATE_H

#include "base/pacing.h"
#include "log/tiered.h"
#include "tier/cache.h"
#include "tier/catalog.h"
#include "tier/directory.h"
#include "tier/replicated.h"
#include "tier/retry_task.h"
#include "tier/side_files.h"
#include "tier/tails.h"

#define REPL__OWNER_BYTES 128

typedef struct repl__access {
    repl__task task;
    repl__tier_call call;
    repl__link waits;
    int step;
    repl__place found; /* Its layout is 0 while the prefix is empty. */
    char recorded_owner[REPL__OWNER_BYTES];
    char recorded_source[REPL__OWNER_BYTES]; /* The cluster that the owner mirrors, or empty. */
    bool has_owned;                          /* This handle has seen itself recorded. */
    bool has_rewritten;                      /* It has tried to add its source to its own record. */
    bool settled;                            /* found.layout is known and will not change. */
    bool wants_claim;
    bool owner_seen;  /* By this handle, at any time. */
    bool has_remains; /* With no owner, the last look found other keys of librepl's. */
    repl_error error; /* Of the last look. */
} repl__access;

typedef struct repl__purges {
    repl__link topics;
    char *directory; /* Of the notes; NULL if there is no node. */
    /* The search for those that an earlier run left. */
    bool searched, notes_read;
    repl__retry_task search;
    struct repl__note_job *notes;
    repl__wait wait;
    repl__tier_call call;
} repl__purges;

struct repl_tier {
    repl_engine *engine;
    uint32_t flags;
    char owner[REPL__OWNER_BYTES];
    char source[REPL__OWNER_BYTES]; /* A mirror's; empty until it is known. */
    bool is_mirror;
    repl__directory_store directory;
    repl__scheduler scheduler;
    repl__range_cache cache;
    repl__access access;
    repl__link logs;
    repl__purges purges;
    repl__tails tails;

    size_t uploads;
    repl__link upload_waits;
    repl__rate copy_rate;
    repl__timer copy_quota_timer;

    size_t reading_count;
    repl__link resting_readings; /* Finished or idle; oldest first. */
    repl__link reading_waits;
    repl__rate fetch_rate;
    repl__timer fetch_quota_timer, reading_expiry;

    /* For the public calls. */
    repl__task wake, free_when_drained;
    repl__event ready;
    repl__wait check_wait, scan_wait;
    repl__tier_call scan_call;
    repl_tier_partition *partitions;
    size_t partition_count, partition_capacity;
};

typedef enum repl__listing_kind {
    REPL__LIST_NOTHING,
    REPL__LIST_NEW, /* Only the markers that sort after the last commit seen. */
    REPL__LIST_ALL
} repl__listing_kind;

typedef enum repl__tier_mode {
    REPL__TIER_OFF,
    REPL__TIER_ON,
    REPL__TIER_NO_COPY,
    REPL__TIER_DRAINING /* Turned off, and its remote data is to be deleted. */
} repl__tier_mode;

struct repl_tier_log {
    repl_tier *tier;
    repl_engine *engine;
    repl__link link;
    repl__place place;
    repl__catalog catalog;
    repl__task *wake;

    /* The catalog. */
    struct repl__lister *lister; /* While a listing runs. */
    repl__link listing_waits;    /* For the listing after that. */
    repl__listing_kind next_listing;
    repl__task listing_task;
    repl_error
        *listing_error; /* Of the last listing, if listing_code is not 0 and memory lasted. */
    int listing_code;
    repl_error *damage; /* A description that the last listing could not use, or NULL. */
    char *last_commit;
    int64_t listed_ms;
    bool loaded;
    repl__epochs own_epochs; /* With no log: the lineage of the newest segment. */
    int64_t own_end;

    /* The log, which is NULL for a partition that is read from the store alone. */
    repl_log *log;
    repl__log_watcher watcher;
    bool has_log, log_loaded, bare, leading;
    repl__task configure;
    int64_t deletion_limit;
    int64_t durable_start; /* The log's, when it was last looked at. */
    int32_t leader_epoch;
    repl__tier_mode mode;
    repl__timer interval;
    repl__retry_task survey, copy, release, expiry;
    repl__listing_kind survey_listing, running_listing;
    repl__wait survey_wait, owner_wait;
    uint32_t fruitless_listings;
    bool surveyed; /* Listed in full since the role began, with no hole or other history. */
    struct repl__comparison *proof, *release_comparison;
    /* Each try at releasing a local segment is a round, which compares each remote one once. */
    int64_t release_base;
    uint64_t release_round;
    uint32_t damage_intervals; /* Until segments that were found damaged are tried again. */
    repl__wait copy_wait;
    struct repl__upload *upload;
    repl__replayed_producers replayed;
    struct repl__sweep *sweep;
    struct repl__purge *drain;
    bool drained; /* In this role. */
    int64_t strays_due_ms;
    bool strays_possible;
    repl__log_tail tail;

    repl__link readings;
    repl__wait reading_wait, offsets_wait, seam_wait;
    repl__log_remote seam;
    repl__task wake_readers;
    bool log_waits; /* One of the log's own calls gave REPL_EAGAIN on the tier's account. */
    struct repl__rebuild *rebuild;

    /* For the public calls. */
    repl__task notify;
    repl__event ready, fault;
    repl__wait public_wait;
    repl__hold index_hold;
    repl__buffer lent;
    bool syncing;
    struct repl__salvage *salvage;
};

/* access.c */
void repl__access_init(repl_tier *tier);
void repl__access_release(repl_tier *tier);
/* Finds the layout. An empty prefix counts as librepl's, and is looked at again each time. */
int repl__access_read(repl_tier *tier, repl__wait *wait, repl__place *place, repl_error *err);
/* After repl__access_read: REPL_ELOCKED if the prefix is recorded as someone else's. */
int repl__access_check_owner(const repl_tier *tier, repl_error *err);
/* Reads the owner anew, and records it if there is none. REPL_ECORRUPT if the prefix is empty but
 * is known to have had an owner. */
int repl__access_write(repl_tier *tier, repl__wait *wait, repl_error *err);
/* The same before a purge. REPL_EEND if the prefix was never written to. */
int repl__access_delete(repl_tier *tier, repl__wait *wait, repl_error *err);
bool repl__access_is_claimed(const repl_tier *tier);
/* Whether this handle, or any of its logs, has known the prefix to have an owner. */
bool repl__access_was_used(const repl_tier *tier);
bool repl__access_read_only(const repl_tier *tier);
int repl__owner_check(const char *owner, repl_error *err);

/* listing.c */
void repl__listing_init(repl_tier_log *remote);
/* Forgets the catalog. Those who wait get REPL_ECANCELED. */
void repl__listing_stop(repl_tier_log *remote);
/* Waits for a listing that starts after the first such call. */
int repl__list(repl_tier_log *remote, repl__listing_kind kind, repl__wait *wait, repl_error *err);
/* Lists if that was never done, then routes. */
int repl__tier_load(repl_tier_log *remote, repl__wait *wait, repl_error *err);
int repl__route(repl_tier_log *remote, repl_error *err);
repl__lineage repl__lineage_of(const repl_tier_log *remote);
/* One past the last offset that the tier serves. Needs the route. */
int64_t repl__tier_end(const repl_tier_log *remote);
int repl__fail_hole(const repl_tier_log *remote, int64_t offset, repl_error *err);

/* describe.c */
typedef struct repl__describer {
    repl__tier_call call;
    repl__remote_segment *segment;
    repl__buffer content;
    uint32_t tail_position;
    int step;
} repl__describer;

/* Learns the epochs of describer->segment, and the facts that its names do not tell. */
int repl__describe(repl_tier_log *remote, repl__describer *describer, repl_error *err);
/* Lends one index through hold, whose lane it is fetched in. */
int repl__segment_index(repl_tier_log *remote, repl__remote_segment *segment, uint32_t kind,
                        repl__lane lane, repl__hold *hold, repl__cursor *index, repl_error *err);

/* read.c */
void repl__readings_init(repl_tier *tier);
void repl__readings_release(repl_tier *tier);
void repl__readings_drop(repl_tier_log *remote);
/* Lets those go on that wait for the log. */
void repl__readings_resume(repl_tier_log *remote);
/* As repl__tier_read, but the batches replace the content of a buffer that the caller keeps. */
int repl__read_into(repl_tier_log *remote, const repl__tier_query *query,
                    repl__tier_records *records, repl__buffer *batches, repl_error *err);
/* The first record at or after timestamp that lies below end_offset, or REPL_EEND. */
int repl__read_time(repl_tier_log *remote, int64_t timestamp, int64_t end_offset,
                    int64_t *found_offset, int64_t *found_timestamp, repl_error *err);

/* log_reads.c */
void repl__log_reads_init(repl_tier_log *remote);
/* Tells all who wait for a read to repeat their calls. */
void repl__readers_wake(repl_tier_log *remote);

/* upkeep.c */
int repl__tier_log_create(repl_tier *tier, repl__task *wake, repl_tier_log **out, repl_error *err);
void repl__tier_log_free(repl_tier_log *remote);
bool repl__log_is_compacted(const repl_log *log);
void repl__survey_soon(repl_tier_log *remote, repl__listing_kind kind);
int32_t repl__writer_epoch(const repl_tier_log *remote);
/* The time that retention ages a segment by. */
int64_t repl__segment_time(const repl__segment_info *info);

/* compare.c */
/* Compares the stretch with local_segment, which holds it; or if that is NULL, the stretch is one
 * offset, and its batch is compared. */
int repl__comparison_start(struct repl__comparison **work, repl_tier_log *remote,
                           repl__stretch stretch, const repl__segment_info *local_segment,
                           repl__task *waiter, repl_error *err);
/* After 0, the segment has its mark, or no longer matters. Only REPL_EAGAIN leaves *work set. */
int repl__comparison_run(struct repl__comparison **work, repl_error *err);
void repl__comparison_stop(struct repl__comparison **work);

/* history.c */
/* The local offsets that, going by epochs, the segment holds too. There may be none. */
repl__stretch repl__overlap(const repl_tier_log *remote, repl__remote_segment *segment);
/* The last such offset of all, with no segment if it has been compared already. */
repl__stretch repl__unproven_batch(const repl_tier_log *remote);
/* Compares it, and then has the result of repl__history_fault. */
int repl__history_prove(repl_tier_log *remote, repl_error *err);
/* REPL_EEXIST if the tier is known to have other records at offsets that the log has. */
int repl__history_fault(const repl_tier_log *remote, repl_error *err);
/* After a truncation, comparisons count for nothing. */
void repl__history_forget(repl_tier_log *remote);
/* Lowers the log's start over older segments that nobody decided to give up. */
int repl__history_adopt(repl_tier_log *remote, repl_error *err);
/* REPL_ELOCKED if the tier has records that this leader ought to have, and lacks. */
int repl__check_not_behind(const repl_tier_log *remote, repl_error *err);
/* A floor above the log's start that would hide this leader's own uploads, or NULL. */
const repl__facts *repl__floor_ahead(const repl_tier_log *remote);
/* The greatest start that a decision is known to have called for, here or on another replica. */
int64_t repl__announced_start(const repl_log *log);

/* release.c */
int repl__release_run(repl__retry_task *retry, repl_error *err);
void repl__release_stop(repl_tier_log *remote);
/* Whether local retention would delete a segment if the tier were known to hold it. */
bool repl__release_waits(repl_tier_log *remote);
void repl__note_damage(repl_tier_log *remote, repl__remote_segment *segment,
                       const repl_error *cause);
/* Once for each task interval. */
void repl__age_damage(repl_tier_log *remote);

/* copy.c */
void repl__uploads_init(repl_tier *tier);
int repl__copy_run(repl__retry_task *retry, repl_error *err);
void repl__copy_stop(repl_tier_log *remote);

/* expiry.c */
int repl__expiry_run(repl__retry_task *retry, repl_error *err);
void repl__expiry_stop(repl_tier_log *remote);

/* purge.c */
/* Deletes all under place, the catalog first. *work is NULL before and after. */
int repl__purge_run(repl_tier *tier, const repl__place *place, repl__task *waiter,
                    struct repl__purge **work, repl_error *err);
void repl__purge_stop(struct repl__purge **work);

/* topic_purge.c */
void repl__purges_init(repl_tier *tier);
/* Looks for purges that were cut short, once the tier has an owner. */
void repl__purges_resume(repl_tier *tier);
void repl__purges_release(repl_tier *tier);

/* rebuild.c */
void repl__rebuild_stop(repl_tier_log *remote);

/* tier.c */
void repl__tier_close_if_unused(repl_tier *tier);

static inline const repl_allocator *repl__tier_memory(const repl_tier *tier)
{
    return &tier->engine->env.mem;
}

#endif

/* What higher layers use of a log, beside its public calls. Call these inside repl__enter.
 *
 * Any call that reads or changes data may give REPL_EAGAIN, in both job modes and with nothing
 * changed: repeat it after REPL__LOG_READY. */
#ifndef REPL_LOG_LOG_H
#define REPL_LOG_LOG_H

#include <librepl/log.h>

#include "base/output.h"
#include "base/settings.h"

/* State. */

/* A truncation or reset lowers these when it starts. */
typedef struct repl__log_offsets {
    int64_t start, local_start, stable, watermark, durable, end;
    int64_t durable_start; /* The start offset that a crash would leave. */
    int64_t flushed;       /* What the segments hold durably. durable also counts the journal. */
} repl__log_offsets;

/* These pointers last as long as the log. */
const repl__log_offsets *repl__log_offsets_of(const repl_log *log);
const char *repl__log_path(const repl_log *log);
const repl_uuid *repl__log_topic_id(const repl_log *log); /* Zero if it has none. */
const struct repl__epochs *repl__log_epochs(const repl_log *log);
const struct repl__producers *repl__log_producers(const repl_log *log);
int64_t repl__log_setting(const repl_log *log, repl__setting_id id);
/* Takes over the overrides in place of the log's own, and zeroes them. */
void repl__log_replace_settings(repl_log *log, repl__overrides *overrides);
int64_t repl__log_first_base(const repl_log *log); /* Of the first segment; -1 before a load. */
bool repl__log_watermark_is_controlled(const repl_log *log);
/* Whether its last sync found the disk full. It tries again by itself. */
bool repl__log_sync_lacks_room(const repl_log *log);
/* For a log that has none. It is durable after the next sync, which this starts. */
void repl__log_set_topic_id(repl_log *log, const repl_uuid *id);

/* Watching. */

enum {
    REPL__LOG_END = 1,
    REPL__LOG_WATERMARK = 2,
    REPL__LOG_STABLE = 4,
    REPL__LOG_START = 8,      /* Or the local start. */
    REPL__LOG_DURABLE = 16,   /* A sync has finished. */
    REPL__LOG_TRUNCATED = 32, /* A truncation or reset has started; READY follows. */
    REPL__LOG_READY = 64,
    REPL__LOG_OFFLINE = 128,
    REPL__LOG_ROLLED = 256,     /* A closed segment and the snapshot after it are durable. */
    REPL__LOG_CLOSING = 512,    /* Stop using the log. */
    REPL__LOG_CLOSED = 1024,    /* It is freed next; repl__log_close_result says how it went. */
    REPL__LOG_LOAD_STEP = 2048, /* A step of a stepwise load has ended, and more remain. */
    REPL__LOG_AT_LIMIT = 4096   /* Retention would go past the deletion limit. */
};

/* changed runs inside the log's own code. It may read the state above, post tasks and unwatch
 * itself, and nothing else. */
typedef struct repl__log_watcher {
    repl__link link;
    uint32_t mask;
    void (*changed)(struct repl__log_watcher *watcher, repl_log *log, uint32_t changes);
    /* Of a replica: whether it is a leader that takes writes. May be NULL. */
    bool (*leads)(struct repl__log_watcher *watcher);
    /* Likewise: whether it leads, and records above its watermark may have been committed. */
    bool (*is_unsettled)(struct repl__log_watcher *watcher);
} repl__log_watcher;

void repl__log_watch(repl_log *log, repl__log_watcher *watcher);
void repl__log_unwatch(repl__log_watcher *watcher); /* Safe after the log is gone. */

/* What the host may do. */

typedef enum repl__log_access {
    REPL__ACCESS_SYNC, /* Syncs, cursors and upkeep: anything but a read-only log. */
    REPL__ACCESS_LEAD, /* Appends and a higher start, which followers copy. */
    REPL__ACCESS_OWN   /* All else. On a node's log it would make the replicas differ. */
} repl__log_access;

/* Marks the log as a node's. Higher layers keep every access; the host's follows the role. */
void repl__log_lend(repl_log *log);
/* For a higher layer that is to work on a log which the host has handed it. */
int repl__log_permits(const repl_log *log, repl__log_access access, repl_error *err);

/* Loading and closing, for a store. */

/* The logs that share repl.disk.max.bytes. It must outlive them. */
typedef struct repl__disk_budget {
    bool is_unlimited; /* For a log that must neither refuse nor drop a record. */
    uint64_t used_bytes;
    /* Private. */
    uint64_t freeing_bytes;
    uint64_t copy_bytes; /* Promised to the compaction that is under way. */
    uint64_t cut_bytes;  /* Promised to the truncations that are copying. */
    int64_t next_reclaim_ms;
    size_t log_count, copier_count;
    repl__link logs, waiters;
} repl__disk_budget;

void repl__disk_budget_init(repl__disk_budget *budget);

typedef struct repl__log_options {
    bool create;        /* Make the directory if it is missing. */
    bool has_parent;    /* The directory above it is there, and durable. */
    bool defers_name;   /* A new directory's name is left to the log's or the owner's next sync. */
    bool is_retry;      /* Of a first load that found the disk full. */
    bool clean;         /* The directory had a clean marker. */
    bool check_indexes; /* Check each segment's indexes now, not on first use. */
    bool stepwise;      /* Each job of the first load waits for repl__log_load_step. */
    bool owned;         /* repl_log_close refuses it. */
    repl_uuid topic_id; /* Written durably if the directory has none. May be zero. */
    /* From Kafka's checkpoints; -1 where there is no entry. The watermark applies once
     * repl__log_control_watermark is called. */
    int64_t recovery_point, start_offset, watermark, first_dirty_offset;
    repl__disk_budget *budget;     /* NULL for one of its own. */
    struct repl__journal *journal; /* To share syncs through, or NULL. */
    /* Of the journal that a crash left; complete by the first step. NULL to read it when needed. */
    const struct repl__journal_index *journal_index;
} repl__log_options;

#define REPL__LOG_OPTIONS_INIT                                                                     \
    ((repl__log_options){                                                                          \
        .recovery_point = -1, .start_offset = -1, .watermark = -1, .first_dirty_offset = -1})

/* The totals are fixed by the first step. When the load ends, done equals total. */
typedef struct repl__log_progress {
    uint64_t bytes_total, bytes_done;
    uint64_t segments_total, segments_done;
    uint64_t bytes_cut; /* Of a torn tail. */
    uint64_t segments_reindexed;
    uint64_t bytes_restored; /* From the journal. */
    bool journal_is_replayed;
} repl__log_progress;

/* Touches no file. The load ends in READY or OFFLINE. */
int repl__log_new(repl_engine *engine, const char *path, const repl__log_options *options,
                  repl_log **out, repl_error *err);
/* Submits one job. The first lists and sizes the log, and ends the load if nothing needs scanning;
 * each later one scans at most 8 MiB. No descriptor or scan buffer is held between steps. */
void repl__log_load_step(repl_log *log);
/* A log that is offline because its first load found the disk full loads again each second, and
 * then raises READY. This starts the next try now, and returns whether there is one. */
bool repl__log_retry_load(repl_log *log);
const repl__log_progress *repl__log_progress_of(const repl_log *log);
/* Makes the job of its load, or of whatever else it is busy with, urgent. */
void repl__log_hasten(repl_log *log);
/* Starts closing, in any state; CLOSED follows from a task or job. With discard nothing more is
 * written, for a log that is about to be deleted. */
void repl__log_close(repl_log *log, bool discard);
/* During CLOSED: 0 if the files are fit for a clean marker; REPL_ECANCELED after an unfinished
 * load or a discard; or the fault. */
int repl__log_close_result(const repl_log *log, repl_error *err);
/* For cleaner-offset-checkpoint; -1 if it was never compacted. */
int64_t repl__log_first_dirty_offset(const repl_log *log);

/* Replication. */

/* Stops the watermark following the end, and puts it at the checkpointed one (or the start). Does
 * nothing the second time. Then move it with repl_log_set_watermark. */
void repl__log_control_watermark(repl_log *log);
/* repl_log_replicate, but drops the first batch whose epoch exceeds most_epoch and all after it.
 * In the one case that needs a reset (an empty log, and a first batch that straddles its end) that
 * is started, and the result is REPL_EAGAIN. */
int repl__log_replicate(repl_log *log, const uint8_t *data, size_t length, int32_t most_epoch,
                        repl_error *err);
/* Raises the start to where a leader or a tier says it is: it is made durable in the background.
 * offset is capped at the watermark. */
void repl__log_raise_start(repl_log *log, int64_t offset);
/* Has a background sync make the start durable now, if it is not. Returns whether it asked for one;
 * a sync that has failed is tried again in its own time. */
bool repl__log_sync_start(repl_log *log);
/* Whether the start is only where the first segment was found, and so no reason to delete. */
bool repl__log_start_is_inferred(const repl_log *log);

/* Starts a reset that a crash leaves either undone or, after the next load, done. */
typedef struct repl__log_reset_plan {
    int64_t offset;
    int64_t start_offset;  /* Below offset only for a tiered log. */
    const uint8_t *epochs; /* The text of a leader-epoch-checkpoint, or NULL. */
    size_t epochs_length;
    const uint8_t *snapshot; /* A producer snapshot at offset, or NULL. */
    size_t snapshot_length;
    bool keeps; /* Move the segments to kept files, even if the reset is to a later offset. */
    bool start_is_inferred;
} repl__log_reset_plan;

/* Copies the plan. REPL_ECORRUPT, with nothing changed, if either file does not parse. */
int repl__log_reset(repl_log *log, const repl__log_reset_plan *plan, repl_error *err);

/* Reading. */

typedef struct repl__log_query {
    int64_t offset;
    uint32_t isolation; /* REPL_READ_* */
    size_t most_bytes;
    bool at_least_one; /* Give the first batch even if it exceeds most_bytes. */
    /* With host jobs: if the bytes are not in the page cache, read them ahead by a job and give
     * REPL_EAGAIN. */
    bool read_ahead;
} repl__log_query;

/* Whole batches of one segment. Valid until the next call that changes the log. */
typedef struct repl__log_range {
    repl__file *file; /* NULL if length is 0. */
    uint64_t position, length;
    int64_t next_offset;  /* Where the next read starts; the query's offset if length is 0. */
    uint64_t first_bytes; /* The size of a first batch that did not fit, else 0. */
    bool committed;       /* Wholly below the high watermark. */
} repl__log_range;

/* REPL_ERANGE below the local start or above the end. At or past the bound, length is 0. */
int repl__log_locate(repl_log *log, const repl__log_query *query, repl__log_range *range,
                     repl_error *err);
/* Appends a copy of the bytes. */
int repl__log_copy(repl_log *log, const repl__log_range *range, repl__buffer *out, repl_error *err);

typedef int (*repl__log_abort_fn)(void *context, int64_t producer_id, int64_t first_offset);
/* Visits the aborted transactions that overlap [offset, next_offset). offset may lie below the
 * local start. A result other than 0 from visit ends the call and is its result. */
int repl__log_aborts(repl_log *log, int64_t offset, int64_t next_offset, repl__log_abort_fn visit,
                     void *context, repl_error *err);

/* Segments. log/tiered.h has the rest of what a tier uses. */

typedef struct repl__segment_info {
    int64_t base_offset;
    int64_t next_offset;   /* The next segment's base, or the log's end. */
    int64_t max_timestamp; /* -1 if no record has one. */
    int64_t modified_ms;
    uint64_t length_bytes;
    bool has_aborts; /* It has a .txnindex. */
    bool sealed;     /* Closed, and its files are complete and durable. */
} repl__segment_info;

size_t repl__log_segment_count(const repl_log *log);
/* The last segment whose base is at most offset, or 0. */
size_t repl__log_segment_at(const repl_log *log, int64_t offset);
/* Checks its indexes on first use. The files are named as log/names.h says; a segment written by
 * Kafka may lack the snapshot at next_offset. */
int repl__log_segment(repl_log *log, size_t index, repl__segment_info *info, repl_error *err);
/* The segment's .log, to pin or lend. Its bytes never change in place afterwards. */
int repl__log_segment_file(repl_log *log, size_t index, repl__file **file, repl_error *err);
/* Closes the active segment unless it is empty; ROLLED follows. */
int repl__log_roll(repl_log *log, repl_error *err);

/* Serving clients. With an offload (record/offload.h) a heavy batch goes to a job, and then the
 * call gives REPL_EAGAIN until the offload resumes. Without one, all is done in the call. */

struct repl__offload;

/* repl_log_append. An offload applies only to a single batch. */
int repl__log_produce(repl_log *log, const uint8_t *batches, size_t length,
                      struct repl__offload *offload, repl_append_info *info, repl_error *err);

/* One try of a leader's append. producer_flags are REPL__PRODUCERS_*. */
int repl__log_append(repl_log *log, const uint8_t *data, size_t length, uint32_t producer_flags,
                     repl_append_info *info, repl_error *err);

typedef struct repl__log_time_search {
    int64_t timestamp; /* Or REPL_TIME_GREATEST. */
    uint32_t isolation;
    bool with_tier; /* Otherwise the local segments alone are searched. */
    struct repl__offload *offload;
} repl__log_time_search;

/* repl_log_find_time. */
int repl__log_search_time(repl_log *log, const repl__log_time_search *wanted, int64_t *offset,
                          int64_t *found_timestamp, repl_error *err);

/* Compaction. */

/* Starts replacing the sealed segments with bases in [base_offset, next_offset) by the synced files
 * BASE.{log,index,timeindex}.cleaned and, if there is one, BASE.txnindex.cleaned. done runs once,
 * unless this fails; REPL_ECANCELED if those segments are no longer all there. */
int repl__log_swap(repl_log *log, int64_t base_offset, int64_t next_offset,
                   void (*done)(repl_log *log, int code), repl_error *err);
/* A closing log is not freed while it is held: hold it for each job that refers to it. */
void repl__log_hold(repl_log *log);
void repl__log_release(repl_log *log);

#endif

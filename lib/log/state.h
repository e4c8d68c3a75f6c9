/* The inside of a log, shared by the files of lib/log.
 *
 * Appends and reads run on the owner thread, on the page cache. All that waits for the disk is done
 * by one job at a time, which the log's pump task chooses: a load step, a sync, a deletion, or a
 * barrier. A barrier (truncation, reset, swap, reload) first waits for all the rest, and no append
 * or read runs until it ends, so no job's result can be stale. */
#ifndef REPL_LOG_STATE_H
#define REPL_LOG_STATE_H

#include "base/engine.h"
#include "log/epochs.h"
#include "log/journal/journal.h"
#include "log/log.h"
#include "log/resume.h"
#include "log/tiered.h"
#include "record/codec.h"

/* What the next sync must write, besides segments, indexes and epochs. */
enum {
    REPL__DIRTY_DIR = 1,
    REPL__DIRTY_STATE = 2, /* The resume record is behind. It is written when that pays. */
    REPL__DIRTY_CURSORS = 4,
    REPL__DIRTY_TOPIC_ID = 8,
    REPL__DIRTY_TIERED = 16,
    REPL__DIRTY_ABORT_COUNTS = 32,
    REPL__DIRTY_SEGMENT_LIST = 64,
    REPL__DIRTY_NAME = 128 /* That of the directory itself. */
};

/* In rising order of what they do. */
typedef enum repl__sync_level {
    REPL__SYNC_NONE,
    REPL__SYNC_DATA,
    REPL__SYNC_STATE, /* Also brings the resume record up to date. */
    REPL__SYNC_ROLL,  /* Also writes a record that allows rolling, even if nothing has changed. */
    REPL__SYNC_CLOSE
} repl__sync_level;

/* Where an earlier read ended: the next batch at or after offset is at this position. */
typedef struct repl__read_hint {
    int64_t offset;
    int64_t base_offset;
    uint32_t position;
} repl__read_hint;

#define REPL__READ_HINTS 8
#define REPL__WARMED_OFFSETS 4

/* A change that needs the log to stand still. Embed it in a struct with the change's inputs. */
typedef struct repl__barrier {
    repl_job job;
    repl_log *log;
    /* Owner thread, when all is synced; may be NULL. After REPL_EAGAIN it is repeated when the
     * pump next runs. Any other error takes the log offline. */
    int (*prepare)(struct repl__barrier *barrier, repl_error *err);
    int (*run)(repl_job *job); /* Repeated while it returns REPL_EAGAIN. NULL for no job. */
    /* Exactly once. It frees the barrier. */
    void (*finish)(struct repl__barrier *barrier, int code);
    bool reloads;         /* The log is loaded again afterwards. */
    int64_t suspect_base; /* For that load; -1 if none. */
    bool skips_sync;
    bool waits_for_room; /* It may be repeated after REPL_ENOSPC, if the log's cuts wait. */
    bool cuts;           /* A truncation or reset, of a log that had these offsets: */
    int64_t old_start, old_end;
    bool synced, prepared;
} repl__barrier;

/* A log's life. It only moves down this list, except that a first load which found the disk full is
 * tried again. */
typedef enum repl__log_phase {
    REPL__PHASE_LOADING,        /* Its first load has not ended. */
    REPL__PHASE_OPEN,           /* In use, though a barrier may hold it still for a moment. */
    REPL__PHASE_OFFLINE,        /* It met a fault, and touches no file again. */
    REPL__PHASE_CLOSING,        /* It finishes the work that it has begun. */
    REPL__PHASE_LAST_SYNC,      /* It writes what a clean stop leaves. */
    REPL__PHASE_DISCARDING,     /* Closing, and writing nothing more. */
    REPL__PHASE_CLOSING_OFFLINE /* Closing, and its close reports the fault. */
} repl__log_phase;

/* The active segment: append.c and roll.c. */
typedef struct repl__log_active_state {
    repl__indexer indexer;
    repl__anchor tip;        /* Its end. */
    int64_t first_timestamp; /* Of its first batch; INT64_MIN until that is read. */
    int64_t opened_ms;       /* When it became active. */
    uint64_t jitter;
    /* What repl.hints tells a recovery about batches that are not synced: the greatest leader
     * epoch among them, and whether their offsets or epochs may jump. */
    int32_t most_epoch;
    bool irregular;
} repl__log_active_state;

/* What is durable, and what the next sync has to do: sync.c. */
typedef struct repl__log_sync_state {
    repl__resume resume;       /* The resume record as it is on disk. */
    repl__anchor anchor;       /* The end of the synced bytes. */
    int64_t unsealed_base;     /* Segments from this base on may have unsynced files. */
    int64_t end_snapshot;      /* The producer snapshot that the last close wrote, or -1. */
    uint64_t unrecorded_bytes; /* Synced, but past the resume record: a recovery scans them. */
    uint64_t record_bytes;     /* The size of the last resume record. */
    uint32_t dirty;            /* REPL__DIRTY_* */
    repl__sync_level wanted;
    bool is_awaited;    /* Someone waits for the sync that is wanted. */
    bool may_roll;      /* A durable record says that librepl is writing. */
    bool record_failed; /* Which of two records is on disk is not known. */
    bool roll_has_waited;
    bool job_has_files; /* The job that is out writes more than data and the resume record. */
    bool failed; /* The last sync did, as the log's fault says, in a way that a retry can mend. */
    repl__timer timer;
} repl__log_sync_state;

/* What makes the next read cheap: read.c, read_ahead.c, records.c and cursors.c. */
typedef struct repl__log_read_state {
    uint64_t generation; /* Rises whenever what was read earlier may have moved or gone. */
    repl__read_hint hints[REPL__READ_HINTS];
    unsigned next_hint;
    bool ahead;                                   /* A job is reading ahead. */
    int64_t warmed_offsets[REPL__WARMED_OFFSETS]; /* The latest that were read ahead. */
    size_t warmed_count;
    int64_t doubted_base; /* The segment whose indexes were last rebuilt for a search, or -1. */
    struct repl__record_io *record_io;
    struct repl__index_cache *index_cache;
    repl__log_remote *remote; /* Reads below the local start; NULL with no tier attached. */
    repl__buffer cursors;
} repl__log_read_state;

/* What may be deleted, and what is being: retention.c. */
typedef struct repl__log_retention_state {
    repl__timer timer;
    repl__buffer doomed;    /* The int64_t bases of segments whose files are yet to be removed. */
    uint64_t doomed_bytes;  /* Their share of the log's disk bytes. */
    int64_t deletion_limit; /* Everything below it is in the tier. */
    int64_t start_mark;     /* The offset in the name of that file, or -1. */
    int64_t warned_ms;      /* The time in the future that was last warned of. */
    repl__tier_marks marks;
    bool tiered, tiered_is_durable;
    bool start_is_inferred;
    bool has_reserved; /* The reserve was filled during the active segment. */
    bool wanted;       /* The pump is to apply retention. */
    bool waits;        /* It goes on after the next sync. */
    bool deleted_last; /* The last job was a deletion, so a sync has the next turn. */
} repl__log_retention_state;

/* The log's share of repl.disk.max.bytes: budget.c. */
typedef struct repl__log_disk_state {
    uint64_t bytes;
    uint64_t closed_index_bytes; /* Of all segments but the active one. */
    repl__disk_budget *budget, own_budget;
    repl__link link;
    bool counts_as_copier; /* It may need room for a copy of a segment. */
} repl__log_disk_state;

/* cleaner/. */
typedef struct repl__log_compaction_state {
    struct repl__cleaner *cleaner; /* NULL between rounds. */
    repl__timer timer;
    int64_t first_dirty_offset;
} repl__log_compaction_state;

struct repl_log {
    repl_engine *engine;
    repl__log_phase phase;
    repl__dir dir;
    repl__overrides overrides;
    repl_uuid topic_id;

    /* What it holds. */
    repl__segments segments; /* Never empty once loaded; the last is active. */
    uint64_t total_bytes;
    repl__epochs epochs;
    repl__producers producers;
    repl__log_offsets offsets;
    int64_t saved_watermark; /* From Kafka's checkpoint. */
    bool controls_watermark; /* A replica layer moves the watermark; else it follows the end. */

    repl__log_active_state active;
    repl__log_sync_state sync;
    repl__log_journal_state journal;
    repl__log_read_state read;
    repl__log_retention_state retention;
    repl__log_disk_state disk;
    repl__log_compaction_state compaction;

    /* The pump and its work: log.c. */
    repl__task pump, wake;
    repl_job *working; /* The pump's unfinished job, or NULL. */
    struct repl__load *load;
    struct repl__load_retry *retry; /* Once a first load has found the disk full. */
    repl__log_progress progress;
    repl__barrier *barrier;
    int64_t keep_below; /* These two are as repl__log_guard_cuts was told. */
    bool cuts_wait_for_room;
    repl__timer room_timer; /* Armed while a cut, or the load after it, waits for that. */

    /* Its users: log.c. */
    bool owned;                        /* By a store, which alone may close it. */
    bool lent;                         /* By a node, whose role for it says what the host may do. */
    struct repl__lone_log *lone;       /* Its lock, if the host opened it to write; or NULL. */
    struct repl__read_only *read_only; /* NULL unless the host opened it only to read. */
    repl__task farewell;
    unsigned holds;
    repl__link watchers;
    repl__event ready_event, durable_event, offline_event;
    struct repl__close_report *close_report;
    int fault_code;
    repl_error *fault; /* Made on first need, since it would be a sixth of an idle log. */
};

/* Whether its first load ever ended, whatever has happened since. */
static inline bool repl__log_is_loaded(const repl_log *log)
{
    return log->segments.count != 0;
}

static inline bool repl__log_is_offline(const repl_log *log)
{
    return log->phase == REPL__PHASE_OFFLINE || log->phase == REPL__PHASE_CLOSING_OFFLINE;
}

static inline bool repl__log_is_closing(const repl_log *log)
{
    return log->phase >= REPL__PHASE_CLOSING;
}

static inline repl__segment *repl__log_active(const repl_log *log)
{
    return &log->segments.items[log->segments.count - 1];
}

/* The next segment's base, or the end. */
static inline int64_t repl__log_segment_end(const repl_log *log, size_t index)
{
    return index + 1 < log->segments.count ? log->segments.items[index + 1].base_offset
                                           : log->offsets.end;
}

static inline bool repl__log_is_ready(const repl_log *log)
{
    return log->phase == REPL__PHASE_OPEN && !log->barrier && !log->load;
}

static inline int64_t repl__log_option(const repl_log *log, repl__setting_id id)
{
    return repl__topic_setting(log->engine, &log->overrides, id);
}

/* The engine's, with this log's limit; NULL if out of memory. */
static inline repl__codecs *repl__log_codecs(repl_log *log)
{
    repl__codecs *codecs = repl__engine_codecs(log->engine);
    if (codecs)
        codecs->most_bytes = (size_t)repl__log_option(log, REPL__MAX_DECOMPRESSED_BYTES);
    return codecs;
}

/* How far a read with that isolation may go. */
static inline int64_t repl__log_bound_of(const repl_log *log, uint32_t isolation)
{
    const repl__log_offsets *offsets = &log->offsets;
    if (isolation == REPL_READ_DURABLE)
        return REPL__MIN(offsets->watermark, offsets->durable);
    if (isolation == REPL_READ_UNCOMMITTED)
        return offsets->watermark;
    return isolation == REPL_READ_COMMITTED ? offsets->stable : offsets->end;
}

/* log.c */

/* The bracket of a public call. Leaving reports a fault that the call's own jobs met. */
int repl__log_enter(repl_log *log, repl_error *err);
int repl__log_leave(repl_log *log, int rc, repl_error *err);
/* Whether a call that gave rc should be tried again at once, its jobs having run. */
bool repl__log_retries(repl_log *log, int rc);
/* 0, REPL_EAGAIN, REPL_EOFFLINE or REPL_EMISUSE. */
int repl__log_usable(const repl_log *log, repl_error *err);
void repl__log_notify(repl_log *log, uint32_t changes);
/* Why the log is offline, or its last sync failed. Without memory only the code is kept. */
void repl__log_keep_fault(repl_log *log, const repl_error *cause);
int repl__log_fault(const repl_log *log, repl_error *err);
/* Takes the log offline, and returns the cause's code. */
int repl__log_fail(repl_log *log, const repl_error *cause);
/* Has the pump look for work. */
void repl__log_pump(repl_log *log);
void repl__log_submit(repl_log *log, repl_job *job, int (*run)(repl_job *),
                      void (*finish)(repl_job *, int));
/* Every finish function of a job from repl__log_submit calls this. */
void repl__log_job_ended(repl_log *log);
/* Whether the barrier or reload that failed with this code is to be tried again in a while. */
bool repl__log_waits_for_room(repl_log *log, int code);
void repl__log_start_barrier(repl_log *log, repl__barrier *barrier);
/* A finish function for a barrier that is the first member of its struct. */
void repl__log_free_barrier(repl__barrier *barrier, int code);
/* The segment's index entries that are in memory and not in its files, or NULL. */
const repl__indexer *repl__log_indexer(const repl_log *log, size_t index);
/* Makes the segment's repl__file if it has none. */
int repl__log_file(repl_log *log, repl__segment *segment, uint32_t flags, repl_error *err);

/* open.c */

/* Whether the load has to wait for the directory's lock, which this then goes on to take. */
bool repl__log_awaits_lock(repl_log *log);
void repl__log_unlock(repl_log *log);
/* REPL_EINVAL if the listing is that of a data directory. */
int repl__log_check_shape(const char *path, const repl__listing *listing, repl_error *err);

/* access.c */

/* repl__log_enter, for a call that needs that access. */
int repl__log_enter_for(repl_log *log, repl__log_access access, repl_error *err);

/* invariants.c */

/* The first rule of the log's phase that does not hold, or NULL. */
const char *repl__log_broken_invariant(const repl_log *log);
/* In a build with REPL_CHECK_INVARIANTS, stops the program at a broken rule. */
#ifdef REPL_CHECK_INVARIANTS
void repl__log_assert(const repl_log *log);
#else
#define repl__log_assert(log) ((void)(log))
#endif

/* offsets.c */

void repl__log_raise_durable(repl_log *log, int64_t offset);
/* Brings the watermark, the stable offset and the budget up to date, and tells the watchers. */
void repl__log_publish(repl_log *log, uint32_t changes);
/* Raises the start, or with local_only just the local start. Returns the changes to publish. */
uint32_t repl__log_move_start(repl_log *log, int64_t offset, bool local_only);

/* recovery/load.c */

int repl__log_begin_load(repl_log *log, const repl__log_options *options, repl_error *err);
int repl__log_begin_reload(repl_log *log, int64_t suspect_base, repl_error *err);
void repl__log_pump_load(repl_log *log);
void repl__log_drop_load(repl_log *log);
void repl__log_drop_retry(repl_log *log);
/* Releases the segments' files and the list. */
void repl__log_drop_segments(repl_log *log);
/* For REPL_ECORRUPT from a view: starts rebuilding the segment's indexes, and gives REPL_EAGAIN. */
int repl__log_doubt(repl_log *log, const repl__segment *segment, repl_error *err);

/* sync.c */

/* For a sync that someone waits for. The job that it has to follow is hastened too. */
void repl__log_want_sync(repl_log *log, repl__sync_level level);
void repl__log_want_background_sync(repl_log *log, repl__sync_level level);
/* Whether syncing the active segment is all that repl_log_sync has to do. */
bool repl__log_needs_only_data(const repl_log *log);
/* Arms the background sync after a change. */
void repl__log_sync_later(repl_log *log);
void repl__log_sync_due(repl__timer *timer);
/* Submits the job, if anything needs one. */
void repl__log_start_sync(repl_log *log);
/* For a public call that started a sync: its failure, if it has run. */
int repl__log_leave_synced(repl_log *log, int rc, repl_error *err);

/* roll.c */

/* Rolls if the batches may not join the active segment. */
int repl__log_roll_for(repl_log *log, const uint8_t *first_batch, int64_t last_offset,
                       int64_t max_timestamp, size_t length, int64_t now_ms, repl_error *err);
/* Closes an active segment that is to be deleted at once. It needs no free space. */
int repl__log_roll_to_delete(repl_log *log, repl_error *err);
/* Writes the active segment's pending index entries to the page cache. */
int repl__log_flush_indexes(repl_log *log, repl_error *err);
/* Resets what belongs to the active segment's age. */
void repl__log_activate(repl_log *log);

/* read.c */

repl__inspection repl__log_inspection(const repl_log *log, size_t index);
/* Pins a segment for searching, and checks its indexes on first use. */
int repl__log_open_view(repl_log *log, size_t index, repl__view *view, repl_error *err);
/* Unpins it. Returns rc, or for REPL_ECORRUPT what repl__log_doubt does. */
int repl__log_close_view(repl_log *log, const repl__view *view, int rc, repl_error *err);
int repl__log_check_segment(repl_log *log, size_t index, repl_error *err);
/* REPL_EINVAL for an unknown isolation. */
int repl__log_bound(const repl_log *log, uint32_t isolation, int64_t *bound, repl_error *err);
/* repl__log_locate, for a range that is only ever copied. */
int repl__log_find_range(repl_log *log, const repl__log_query *query, repl__log_range *range,
                         repl_error *err);
int repl__log_in_range(const repl_log *log, int64_t offset, repl_error *err);
int repl__log_read_range(const repl__log_range *range, void *data, repl_error *err);
void repl__log_forget_reads(repl_log *log);
/* Where in the segment the offset probably lies, found without a file call. */
uint32_t repl__log_guess_position(const repl_log *log, size_t index, int64_t offset);

/* read_ahead.c */

/* REPL_EAGAIN while a job fetches the query's bytes, which lie at about that position. */
int repl__log_read_ahead(repl_log *log, size_t index, const repl__log_query *query,
                         uint32_t position, repl_error *err);

/* truncate.c */

/* Starts the barrier of a truncation or reset, and lowers the offsets. */
void repl__log_begin_cut(repl_log *log, repl__barrier *barrier, int64_t start, int64_t local_start,
                         int64_t end);
/* The resume record that must be durable before that cut is made. */
repl__resume repl__log_lowered_record(const repl_log *log, const repl__anchor *cut);
/* With no replica layer to raise the epoch, offsets that a tier may hold must not be reused. */
int repl__log_guard_tier(const repl_log *log, int64_t offset, repl_error *err);

/* records.c */

void repl__record_io_release(repl_log *log);

/* cursors.c */

void repl__cursors_lower(repl_log *log, int64_t offset);

/* retention.c */

void repl__log_arm_upkeep(repl_log *log);
void repl__log_upkeep_due(repl__timer *timer);
void repl__log_cleaner_due(repl__timer *timer);
void repl__log_retain(repl_log *log);
/* Whether the first segments up to this one may go, whatever the settings say. */
bool repl__log_may_delete(const repl_log *log, size_t index);
/* Takes the first count segments out of the log, and has their files removed. */
int repl__log_doom(repl_log *log, size_t count);
void repl__log_start_deletion(repl_log *log);

/* reserve.c */

/* After an append. A failure only leaves the reserve short. */
void repl__log_fill_reserve(repl_log *log);
/* Frees some of it at once. False if there was none. */
bool repl__log_spend_reserve(repl_log *log);

/* budget.c */

/* A segment is at most this part of the cap, so that dropping one leaves most data. */
#define REPL__SEGMENTS_PER_CAP 8

void repl__budget_join(repl_log *log, repl__disk_budget *budget);
void repl__budget_leave(repl_log *log);
/* What the log's segments count for. */
uint64_t repl__budget_footprint(const repl_log *log);
void repl__budget_update(repl_log *log);
/* Call it when segments have come or gone, other than by a roll. */
void repl__budget_count_indexes(repl_log *log);
/* segment.bytes, or less under a cap. */
uint64_t repl__budget_segment_bytes(const repl_log *log);
/* Returns how long the .cleaned files of one group may be. Appends leave that much free until the
 * next of these two calls. */
uint64_t repl__budget_begin_copy(repl_log *log, uint64_t first_input_bytes);
void repl__budget_end_copy(repl_log *log);
/* Promises room to a truncation's copy until the second call. False if other copies must end
 * first, and then the pump runs again when one does. */
bool repl__budget_begin_cut(repl_log *log, uint64_t bytes);
void repl__budget_end_cut(repl_log *log, uint64_t bytes);
/* Bytes of doomed segments stay counted from the first of these calls to the second. */
void repl__budget_freeing(repl_log *log, uint64_t bytes);
void repl__budget_freed(repl_log *log);
/* For a full disk: has every log of the budget apply its retention now, at most once a second. */
void repl__budget_reclaim(repl_log *log);
/* Wakes the logs that wait for room. */
void repl__budget_wake_all(repl_engine *engine, repl__disk_budget *budget);
void repl__budget_wake(repl_log *log);
/* 0 if length more bytes fit; REPL_EAGAIN while room is being made; else REPL_ENOSPC. */
int repl__budget_admit(repl_log *log, size_t length, repl_error *err);

#endif

/* Loading a partition directory: the work that runs in jobs. A load owns all that it builds, and
 * the log adopts it at the end. Truncation and reset change the files and then load them again, so
 * one body of code decides what the files mean.
 *
 *     survey (survey.c)   list the files, and finish what a crash interrupted
 *     journal (journal.c) write back what only the store's journal has
 *     plan   (plan.c)     find what can be trusted, and so what must be scanned
 *     scan   (scan.c)     check batches, rebuild state, cut a torn tail; in bounded steps
 *     finish (finish.c)   record the result
 *
 * Along the way, damage.c fails the load if records are missing.
 */
#ifndef REPL_LOG_RECOVERY_LOAD_H
#define REPL_LOG_RECOVERY_LOAD_H

#include "log/epochs.h"
#include "log/log.h"
#include "log/recovery/evidence.h"
#include "log/tiered.h"

/* Values of a segment's work. */
enum {
    REPL__WORK_NONE,
    REPL__WORK_REPLAY, /* Its batches are needed for producer state or epochs. */
    REPL__WORK_REINDEX
};

/* The files besides segments that a listing showed. */
enum {
    REPL__HAS_RESUME = 1,
    REPL__HAS_HINTS = 2,
    REPL__HAS_RESET = 4,
    REPL__HAS_CURSORS = 8,
    REPL__HAS_TIERED = 16,
    REPL__HAS_SYNC_FAILED = 32,
    REPL__HAS_EPOCHS = 64,
    REPL__HAS_TOPIC_ID = 128,
    REPL__HAS_ABORT_COUNTS = 256
};

typedef struct repl__load {
    repl_job job;
    repl_log *log; /* For the owner thread alone. */

    /* Inputs. */
    repl__dir dir;
    repl__log_options options;
    bool reloads;         /* The options come from the live log, not from Kafka's checkpoints. */
    int64_t suspect_base; /* A segment whose indexes are known to be wrong, or -1. */
    bool keep_work;       /* End this step by recording how far the scan has come. */
    bool stop;            /* Do nothing but that. */
    bool step_wanted;     /* A stepwise load may take its next step. */

    /* Results. */
    repl__segments segments;
    repl__epochs epochs;
    repl__producers producers;
    repl__indexer indexer;
    repl__buffer cursors; /* The body of their file. */
    repl__resume resume;  /* As it is on disk. */
    repl__hints hints;
    repl__tier_marks tier_marks;
    repl__buffer abort_counts; /* Their file, or nothing. */
    repl__anchor end;
    repl_uuid topic_id;
    int64_t start_offset;
    int64_t end_snapshot; /* The offset of a valid snapshot inside the last segment, or -1. */
    uint32_t files;       /* REPL__HAS_* */
    repl__log_progress progress;
    bool planned, done;
    bool dir_changed; /* The directory has entries that may not be durable. */
    bool lacked_room; /* The disk was too full to record the result. */

    /* The plan. */
    repl__listing listing;
    repl__evidence evidence;
    bool was_reset;
    bool has_stale_record; /* It does not fit the files, but is evidence until it is replaced. */
    int64_t *strays;       /* Snapshots that are at no segment's base. */
    size_t stray_count, stray_capacity;
    size_t trusted;           /* The segments before this one are complete and durable. */
    int64_t synced_offset;    /* A bad batch below it is damage. -1 if nothing is known. */
    int64_t journaled_offset; /* What the journal says of that, or -1. */
    repl__anchor synced;      /* From the resume record and hints; valid if there is a record. */
    bool resumes;             /* The scan of `trusted` starts from the three fields below. */
    repl__anchor resumed;
    repl__index_state resumed_index;
    repl__producers resumed_producers;

    /* The scan. */
    size_t current;
    bool in_segment;     /* `end` lies in the current segment. */
    bool carries_state;  /* producers is the state at the current segment's base. */
    bool counted;        /* It is among segments_total. */
    bool must_keep;      /* Something was cut or rebuilt that the old record does not describe. */
    int32_t most_epoch;  /* Of unsynced batches, if the record says that librepl wrote them. */
    int32_t last_epoch;  /* Of the batch before. */
    int64_t epoch_limit; /* Below it, batches of last_epoch agree with the cache. */
    bool skipped_synced; /* The batch before began with a gap, at an offset that was synced. */
    uint64_t unkept_bytes;
    int64_t kept_ms; /* For the owner thread alone. */
} repl__load;

void repl__load_release(repl__load *load);
/* One bounded step. Errors go to load->job.error. */
int repl__load_step(repl__load *load);

int repl__load_survey(repl__load *load, repl_error *err);
int repl__load_replay_journal(repl__load *load, repl_error *err);
int repl__load_drop_tokens(repl__load *load, repl_error *err);
int repl__load_plan(repl__load *load, repl_error *err);
int repl__load_scan(repl__load *load, repl_error *err);
/* Replaces the state by that snapshot's. REPL_ECORRUPT or REPL_ENOTFOUND if it cannot be used. */
int repl__load_snapshot(repl__load *load, int64_t offset, repl__producers *producers,
                        repl_error *err);

/* Removes the files of segments that are gone. */
int repl__load_remove_leftovers(repl__load *load, repl_error *err);

/* damage.c: each verdict is 0, or REPL_ECORRUPT with the offsets that are lost. */
int repl__load_gather(repl__load *load, repl_error *err);
int repl__load_judge_start(repl__load *load, repl_error *err);
/* Whether a closed segment is known to reach the next one, without reading it. */
bool repl__load_is_vouched(const repl__load *load, size_t index);
/* end is the offset after that closed segment's last batch. */
int repl__load_judge_gap(repl__load *load, size_t index, int64_t end, repl_error *err);
int repl__load_judge_end(const repl__load *load, int64_t end, repl_error *err);
/* Compares a finished reload with the segments that the live log had. */
int repl__load_judge_reload(const repl__load *load, const repl__segments *before, repl_error *err);

/* split.c: if the batch at load->end overflows the current segment, sees that a next segment holds
 * it and all after it. The caller then shortens the current one. */
int repl__load_split(repl__load *load, const repl__fd *fd, uint8_t *window, size_t window_bytes,
                     bool *is_split, repl_error *err);

/* finish.c: fd is the current segment's .log, or closed if it needs no sync. */
int repl__load_sync_segment(repl__load *load, const repl__fd *fd, repl_error *err);
/* Writes the pending index entries, unless the disk is full. */
int repl__load_flush_indexes(repl__load *load, repl_error *err);
/* Makes all before load->end durable and records that, so that no later load reads it. */
int repl__load_keep_work(repl__load *load, const repl__fd *fd, repl_error *err);
int repl__load_finish(repl__load *load, const repl__fd *fd, repl_error *err);

/* Among the flags of a reset intent's resume record: the old segments become kept files. */
#define REPL__INTENT_KEEPS 0x10000U
/* And: nobody decided the new start. */
#define REPL__INTENT_INFERRED 0x20000U

/* What a survey finishes: a reset whose intent is on disk (reset.c), and the files of a compaction
 * (swap.c). */
int repl__reset_finish(const repl__dir *dir, const repl__listing *listing, repl_error *err);
int repl__swap_recover(const repl__dir *dir, const repl__listing *listing, repl_error *err);

#endif

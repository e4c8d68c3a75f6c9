/* The inside of a store. It goes through its stages in order, and may jump to CLOSING from any
 * earlier one. Whatever finishes posts the `advance` task, which alone changes the stage. */
#ifndef REPL_STORE_STATE_H
#define REPL_STORE_STATE_H

#include "base/engine.h"
#include "log/journal/journal.h"
#include "log/journal/replay.h"
#include "log/log.h"
#include "store/directory.h"
#include "store/store.h"
#include "store/watermark_file.h"

#define REPL__ALL_OFFSET_FILES ((1U << REPL__OFFSET_FILE_COUNT) - 1)

typedef enum repl__store_stage {
    REPL__STORE_SURVEYING, /* Taking the lock and reading the top of the directory. */
    REPL__STORE_RECOVERING,
    REPL__STORE_SAVING,
    REPL__STORE_OPEN,
    REPL__STORE_CLOSING, /* Waiting for the logs and for every job. */
    REPL__STORE_FLUSHING,
    REPL__STORE_MARKING,
    REPL__STORE_STOPPED
} repl__store_stage;

typedef struct repl__noted_watermark {
    repl__link link; /* Among those that have moved. */
    repl__watermark_note note;
    int64_t highest; /* That the file or the checkpoint may hold. */
    bool is_listed;  /* In the file, or about to be. */
    bool is_cutting;
} repl__noted_watermark;

/* What the next job that writes Kafka's watermark checkpoint does to repl.watermarks. */
typedef enum repl__watermarks_duty {
    REPL__WATERMARKS_NO_DUTY,
    REPL__WATERMARKS_SYNC,
    REPL__WATERMARKS_REMOVE
} repl__watermarks_duty;

typedef struct repl__store_watermarks {
    repl__link moved;
    repl__task write;
    repl__buffer block;
    repl__fd fd;
    uint64_t length, first_length; /* Of the file and its first block; 0 if none is open. */
    repl__watermarks_duty duty;
    bool starts_over, is_failing;
    char path[REPL__PATH_BYTES];
} repl__store_watermarks;

typedef struct repl__store_entry {
    repl__log_watcher watcher;
    repl_store *store;
    repl_log *log; /* NULL before it is made and after it has closed. */
    struct repl__store_removal *removal;
    int64_t offsets[REPL__OFFSET_FILE_COUNT]; /* For the checkpoints; -1 for no entry. */
    int64_t loaded_start, loaded_end;
    repl__noted_watermark watermark;
    repl_uuid new_topic_id; /* Stands in until a new log has loaded. */
    repl__span topic;       /* Terminated. */
    int32_t partition;
    bool future;  /* A "-future" directory: recovered, but not served. */
    bool stepped; /* A step of its load has ended. */
    bool loaded;
    char name[]; /* Of the directory; the topic follows it. */
} repl__store_entry;

typedef struct repl__store_worker {
    repl__store_entry *entry; /* NULL while idle. */
    uint64_t bytes_counted, segments_counted;
} repl__store_worker;

typedef struct repl__store_recovery {
    repl_progress progress;
    repl__store_worker *workers;
    repl__store_entry **queue; /* Logs that need scanning, largest first. */
    size_t queue_count, next;
    int64_t began_ms, scan_began_ms;
} repl__store_recovery;

/* What opening finds. It belongs to the job until that is finished. */
typedef struct repl__store_survey {
    repl_job job;
    const char *path;
    uint32_t flags;
    repl__dir_lock lock;
    repl__listing listing;
    repl__offset_table tables[REPL__OFFSET_FILE_COUNT];
    uint32_t damaged_files;
    repl__watermark_table watermarks;
    repl_identity identity;
    repl_error identity_fault; /* Only those who ask for the identity are refused. */
    int64_t broker_epoch, producer_id_limit;
    bool clean;
} repl__store_survey;

typedef struct repl__store_checkpoints {
    repl_job job;
    const char *path;
    repl__buffer texts[REPL__OFFSET_FILE_COUNT];
    uint32_t writing; /* Masks of repl__offset_file. */
    uint32_t changed, wanted;
    repl__watermarks_duty duty; /* Of the job. */
    /* A file on disk may name a partition that is gone, whose offsets a new one must not get. */
    bool stale, writing_stale;
    size_t unlisted; /* New partitions that the recovery points lack. */
    int code;        /* Of the last write; job.error has the rest. */
    repl__timer watermark_timer, offset_timer;
} repl__store_checkpoints;

typedef struct repl__store_producer_ids {
    repl_job job;
    const char *path;
    int64_t next, limit; /* Reserved on disk. */
    int64_t block_start; /* Of the block that the job reserves. */
    bool busy;
    int code;
} repl__store_producer_ids;

typedef struct repl__store_formatting {
    repl_job job;
    const char *path;
    repl_identity identity;
    bool busy;
    int code; /* Of a write that nobody has been told of; job.error has the rest. */
} repl__store_formatting;

typedef struct repl__store_old_journal {
    repl_job job;
    repl__journal_index index;
    bool exists, working;
} repl__store_old_journal;

typedef struct repl__store_marking {
    repl_job job;
    const char *path;
    int64_t broker_epoch;
} repl__store_marking;

typedef struct repl__store_health {
    repl_job job;
    const char *path;
    repl_uuid directory_id;
    repl__timer timer; /* Its function is NULL if the disk is not watched. */
    bool is_busy;
    repl_error fault; /* Once it has a code, nothing more is written. */
} repl__store_health;

struct repl_store {
    repl_engine *engine;
    char *path;
    repl_store_options options;
    const repl__node_settings *settings; /* NULL outside a node. */
    repl__store_stage stage;
    bool surveying, opened, stop_wanted, free_wanted;
    repl__claim claim;
    bool controls_watermarks, needs_id;
    bool lent;             /* By a node. */
    bool unfit;            /* For a clean marker. */
    repl_error open_fault; /* code is 0 for none. */
    repl_error stop_fault;
    repl__task advance;
    repl__task *watcher;
    repl__event ready;
    size_t running_jobs, open_logs;
    /* Served partitions in order, then future ones. */
    repl__store_entry **entries;
    size_t entry_count, entry_capacity, served_count;
    size_t pending_removals;    /* Not yet renamed. */
    repl__link failed_removals; /* Of those, the ones to try again. */
    repl__link waiting_purges;  /* Renamed, but perhaps still in the checkpoints. */
    repl__disk_budget budget;
    repl__journal journal;
    repl__store_old_journal old_journal;
    repl__store_survey survey;
    repl__store_recovery recovery;
    repl__store_checkpoints checkpoints;
    repl__store_watermarks watermarks;
    repl__store_producer_ids producer_ids;
    repl__store_formatting formatting;
    repl__store_marking marking;
    repl__store_health health;
};

static inline const repl_allocator *repl__store_mem(const repl_store *store)
{
    return &store->engine->env.mem;
}

static inline bool repl__store_recovers_only(const repl_store *store)
{
    return store->options.flags & REPL_STORE_RECOVER_ONLY;
}

/* store.c */
void repl__store_notify(repl_store *store);
/* Keeps the first cause, and stops the store. */
void repl__store_fail_open(repl_store *store, const repl_error *cause);
/* 0 if the store is open and may be changed. */
int repl__store_check_writable(const repl_store *store, repl_error *err);
/* Inside a call that changes the store: REPL_EMISUSE if the host made it on a lent one. */
int repl__store_check_owner(const repl_store *store, repl_error *err);
void repl__store_submit(repl_store *store, repl_job *job, int (*run)(repl_job *),
                        void (*finish)(repl_job *, int));
/* Each finish function calls this. */
void repl__store_job_ended(repl_store *store);

/* survey.c: once it has finished, the store has an entry and an unloaded log for each partition. */
void repl__store_survey_start(repl_store *store);

/* entries.c */
repl__store_entry *repl__store_entry_new(repl_store *store, const char *dir_name,
                                         const repl__partition_name *name);
int repl__store_entry_make_log(repl__store_entry *entry, repl__log_options options,
                               repl_error *err);
void repl__store_sort_entries(repl_store *store);
/* A served partition, or NULL. index (may be NULL) gets where it is or would be. */
repl__store_entry *repl__store_find(const repl_store *store, repl__span topic, int32_t partition,
                                    size_t *index);

/* removal.c */
void repl__store_removal_resume(struct repl__store_removal *work); /* Its log has closed. */
/* Queues a "-delete" directory for the second call, which deletes those queued in the background
 * once the checkpoints no longer list them. */
void repl__store_purge(repl_store *store, const char *dir_name);
void repl__store_resume_purges(repl_store *store);
void repl__store_drop_purges(repl_store *store); /* The next open finds them. */
/* Tries the failed renames again, and returns why one of them failed, or 0. */
int repl__store_retry_removals(repl_store *store, repl_error *err);
/* Gives them up. */
int repl__store_drop_removals(repl_store *store, repl_error *err);

/* recovery.c */
int repl__store_recovery_start(repl_store *store, repl_error *err);
/* Returns whether every log has loaded or gone offline. */
bool repl__store_recovery_advance(repl_store *store);
void repl__store_recovery_report(repl_store *store, uint32_t phase);
void repl__store_recovery_release(repl_store *store);

/* journal.c */
/* Returns whether the old journal has been read, and if not goes on with that. */
bool repl__store_read_journal(repl_store *store);
/* Once every log has loaded or gone offline. It has ended when old_journal.working is false. */
void repl__store_retire_journal(repl_store *store);

/* checkpoints.c */
void repl__store_checkpoints_init(repl_store *store);
void repl__store_checkpoints_release(repl_store *store);
/* Takes the entry's offsets from its log, if that has loaded. */
void repl__store_entry_refresh(repl__store_entry *entry, uint32_t files);
/* changes are REPL__LOG_*. */
void repl__store_checkpoints_schedule(repl_store *store, uint32_t changes);
/* Has a new partition listed soon, so that the loss of its folder would be noticed. */
void repl__store_checkpoints_list(repl_store *store);
void repl__store_checkpoints_request(repl_store *store, uint32_t files);
/* Starts writing those of the wanted files that have changed, unless a write is running. */
void repl__store_checkpoints_advance(repl_store *store);

/* watermarks.c */
void repl__store_watermarks_init(repl_store *store);
void repl__store_watermarks_release(repl_store *store);
/* Once every log has loaded: applies what the survey found, for the first checkpoint to keep. */
void repl__store_watermarks_restore(repl_store *store);
/* Writes what has moved, ahead of the task that would. */
void repl__store_watermarks_write(repl_store *store);
void repl__store_watermarks_duty_failed(repl_store *store);
void repl__store_watermark_loaded(repl__store_entry *entry);
/* changes are REPL__LOG_*. */
void repl__store_watermark_changed(repl__store_entry *entry, uint32_t changes);
/* The partition is being removed. */
void repl__store_watermark_forget(repl__store_entry *entry);

/* producer_ids.c: safe on job threads. limit is 0 if there is no file. */
int repl__producer_id_limit_read(repl_job *job, const char *dir, int64_t *limit);

#endif

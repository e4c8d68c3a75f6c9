/* One data directory, as a Kafka broker keeps it: its lock, its partitions' logs, their
 * checkpoints, and recovery after a crash. */
#ifndef LIBREPL_STORE_H
#define LIBREPL_STORE_H

#include <librepl/log.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct repl_store repl_store;

/* The subject is a repl_store: a call on it that gave REPL_EAGAIN may now succeed. */
#define REPL_EVENT_STORE_READY 200

#define REPL_PHASE_LISTING 1  /* Finding out what to read; totals of bytes and segments are 0. */
#define REPL_PHASE_SCANNING 2 /* The totals are known. */
#define REPL_PHASE_SAVING 3   /* Writing checkpoints. */
#define REPL_PHASE_DONE 4

typedef struct repl_progress {
    uint32_t size;
    uint32_t phase; /* REPL_PHASE_* */
    uint64_t logs_total;
    uint64_t logs_remaining; /* Kafka's remainingLogsToRecover. */
    uint64_t logs_offline;
    uint64_t segments_total;
    uint64_t segments_remaining;
    uint64_t bytes_total;
    uint64_t bytes_done;
    int64_t elapsed_ms;
    int64_t remaining_ms; /* An estimate, or -1. */
    uint32_t worker_count;
    uint32_t was_clean; /* 1 if the directory had been shut down in order. */
    /* The journal that a crash left is read at the start of REPL_PHASE_LISTING. */
    uint64_t journal_bytes_total;
    uint64_t journal_bytes_done;
    uint64_t journal_bytes_restored; /* Of records that the segments had lost. */
} repl_progress;

/* One of the logs that are being recovered side by side. */
typedef struct repl_recovery_worker {
    uint32_t size;
    int32_t partition;           /* -1 while the worker is idle. */
    uint64_t segments_remaining; /* Kafka's remainingSegmentsToRecover. */
    uint64_t bytes_remaining;
    char topic[256];
} repl_recovery_worker;

/* A result other than 0 cancels. It may call repl_store_worker_at, and nothing else. */
typedef int (*repl_progress_fn)(void *user, const repl_store *store, const repl_progress *progress);

#define REPL_STORE_CREATE 1 /* Make the directory if it is missing. */
/* Only make the directory fit for Kafka: a clean one is left as it is and shows no partition, and
 * no record expires or is compacted. */
#define REPL_STORE_RECOVER_ONLY 2

typedef struct repl_store_options {
    uint32_t size;
    uint32_t flags; /* REPL_STORE_* */
    repl_progress_fn progress;
    void *user;
} repl_store_options;

/* Locks the directory and recovers it. A damaged partition goes offline and does not fail the
 * call. With host jobs it returns at once: see repl_store_status. options may be NULL. */
int repl_store_open(repl_engine *engine, const char *path, const repl_store_options *options,
                    repl_store **out, repl_error *err);
/* 0 once the store is open, REPL_EAGAIN before that, or the reason why it failed. */
int repl_store_status(const repl_store *store, repl_error *err);
/* REPL_EEND past the last worker. */
int repl_store_worker_at(const repl_store *store, size_t index, repl_recovery_worker *worker,
                         repl_error *err);

/* Closes every log, writes the checkpoints and the clean marker, and unlocks. With host jobs it
 * gives REPL_EAGAIN until that is done. Afterwards the handle can only be closed. */
int repl_store_stop(repl_store *store, repl_error *err);
/* Stops the store and frees it, with host jobs when its last job is finished. Accepts NULL. */
int repl_store_close(repl_store *store, repl_error *err);

/* Logs are lent until their partition is removed or the store stops. Do not close them. */

/* Gives the partition's log, and creates it if there is none. A NULL topic_id accepts any log; a
 * new one then gets the id of its topic's other partitions, or a fresh one. REPL_EEXIST if the
 * log has another id; REPL_EAGAIN for a new one while others are being removed. */
int repl_store_add(repl_store *store, const char *topic, int32_t partition,
                   const repl_uuid *topic_id, repl_log **log, repl_error *err);
/* REPL_ENOTFOUND if there is none. An offline log is given too: its calls say what is wrong. */
int repl_store_get(const repl_store *store, const char *topic, int32_t partition, repl_log **log,
                   repl_error *err);

#define REPL_REMOVE_KEEP_FILES 1 /* Rename its directory to "-stray" and delete nothing. */

int repl_store_remove(repl_store *store, const char *topic, int32_t partition, uint32_t flags,
                      repl_error *err);

typedef struct repl_store_partition {
    uint32_t size;
    int32_t partition;
    repl_uuid topic_id; /* Zeros if the directory records none. */
    uint64_t cut_bytes; /* Of the torn tail that recovery removed. */
    const char *topic;  /* Lent as the log is. */
    repl_log *log;
} repl_store_partition;

/* In order of topic and partition; REPL_EEND past the last. Adding or removing one renumbers. */
int repl_store_partition_at(const repl_store *store, size_t index, repl_store_partition *partition,
                            repl_error *err);

#define REPL_IDENTITY_FORMATTED 1 /* meta.properties exists. */
#define REPL_IDENTITY_KAFKA 2     /* And librepl did not write it. */

typedef struct repl_identity {
    uint32_t size;
    uint32_t flags;  /* REPL_IDENTITY_* */
    int32_t node_id; /* Or -1. */
    uint32_t reserved;
    repl_uuid directory_id;
    char cluster_id[128]; /* Kafka allows any text. Empty if there is none. */
} repl_identity;

/* Reads a directory's meta.properties; locks and changes nothing. A missing file or directory is
 * not an error. */
int repl_identity_read(repl_engine *engine, const char *path, repl_identity *identity,
                       repl_error *err);
/* Enters the directory in a cluster under node.id, durably and within the call. A NULL cluster_id
 * keeps the one that it has, or makes one. REPL_EEXIST if it belongs to another cluster. */
int repl_store_format(repl_store *store, const char *cluster_id, repl_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif

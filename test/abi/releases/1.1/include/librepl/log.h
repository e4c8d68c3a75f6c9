/* One partition on disk, in Kafka's own files.
 *
 * By default each call returns when its work is done. With REPL_ENV_HOST_JOBS, calls marked
 * "starts" return once the work is under way, and until REPL_EVENT_LOG_READY others may give
 * REPL_EAGAIN. After a fault that takes the log offline, calls give REPL_EOFFLINE. */
#ifndef LIBREPL_LOG_H
#define LIBREPL_LOG_H

#include <librepl/record.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The subject of each is a repl_log. */
#define REPL_EVENT_LOG_READY 100   /* It has loaded, or a call that gave REPL_EAGAIN may work. */
#define REPL_EVENT_LOG_DURABLE 101 /* A sync has finished. */
#define REPL_EVENT_LOG_OFFLINE 102 /* See repl_log_status. */

typedef struct repl_log repl_log;

#define REPL_LOG_CREATE 1 /* Make the directory if it is missing. */

/* Starts locking a partition directory and loading it, and recovers it if need be. REPL_ELOCKED if
 * another log, a store or Kafka is writing there. */
int repl_log_open(repl_engine *engine, const char *path, uint32_t flags, repl_log **out,
                  repl_error *err);
/* Locks and changes nothing, and follows whoever is writing. Its calls block in both job modes. */
int repl_log_open_read_only(repl_engine *engine, const char *path, repl_log **out, repl_error *err);
/* Starts a last sync, and frees the handle whatever the result. Accepts NULL. Not for a log that
 * belongs to a store. */
int repl_log_close(repl_log *log, repl_error *err);
/* 0 if it is ready, REPL_EAGAIN while it is busy, or the fault that took it offline. */
int repl_log_status(const repl_log *log, repl_error *err);

/* A topic setting, for this log alone and until it is closed. A NULL value unsets it. */
int repl_log_set(repl_log *log, const char *name, const char *value, repl_error *err);

/* start <= stable <= watermark <= end. */
typedef struct repl_log_info {
    uint32_t size;
    int32_t leader_epoch;       /* The newest, or -1. */
    int64_t start_offset;       /* The first offset that has not been deleted. */
    int64_t local_start_offset; /* Above start_offset when older data is in a tier. */
    int64_t stable_offset;      /* Below it no transaction is undecided. */
    int64_t high_watermark;     /* Below it records are committed. */
    int64_t durable_offset;     /* Below it records survive a power cut. */
    int64_t end_offset;         /* The offset that the next record gets. */
    uint64_t length_bytes;      /* Of all segments. */
    uint64_t segment_count;
} repl_log_info;

int repl_log_describe(const repl_log *log, repl_log_info *info, repl_error *err);

#define REPL_APPEND_DUPLICATE 1 /* A producer's retry: the offsets are those of the first try. */

typedef struct repl_append_info {
    uint32_t size;
    uint32_t flags; /* REPL_APPEND_* */
    int64_t first_offset;
    int64_t last_offset;
    int64_t append_time_ms; /* Under LogAppendTime, else -1. */
} repl_append_info;

/* Validates one or more whole batches as a leader does, gives them offsets and stores them: all or
 * none. info may be NULL. */
int repl_log_append(repl_log *log, const void *batches, size_t length, repl_append_info *info,
                    repl_error *err);
/* Appends one record as a batch of its own. offset may be NULL. */
int repl_log_append_record(repl_log *log, const repl_record *record, int64_t *offset,
                           repl_error *err);
/* Stores another log's batches unchanged, as a follower does. A partial last one is dropped. */
int repl_log_replicate(repl_log *log, const void *batches, size_t length, repl_error *err);

#define REPL_MARKER_COMMIT 1       /* Without it, the marker aborts. */
#define REPL_MARKER_BUMPED_EPOCH 2 /* Transaction version 2: each marker raises the epoch. */

/* Appends the marker that ends a producer's transaction. offset may be NULL. */
int repl_log_append_marker(repl_log *log, int64_t producer_id, int32_t producer_epoch,
                           int32_t coordinator_epoch, uint32_t flags, int64_t *offset,
                           repl_error *err);

/* Starts making durable all that was appended or set so far. Calls made while one sync runs share
 * the next. */
int repl_log_sync(repl_log *log, repl_error *err);

/* How far a read may go. */
#define REPL_READ_UNCOMMITTED 0 /* To the high watermark. */
#define REPL_READ_COMMITTED 1   /* To the stable offset. */
#define REPL_READ_APPENDED 2    /* To the end. */
#define REPL_READ_DURABLE 3     /* To the high watermark or the durable offset, if that is less. */

/* Copies whole batches, from the one that holds *offset, and moves *offset past them. Aborted
 * batches are included. REPL_EEND if there is none yet; REPL_ERANGE outside the log; REPL_ELIMIT
 * if the first does not fit, and then *length is its size. */
int repl_log_read(repl_log *log, int64_t *offset, uint32_t isolation, void *data, size_t capacity,
                  size_t *length, repl_error *err);
/* Gives the first data record at or after *offset, and moves *offset past it. It checks CRCs, and
 * with REPL_READ_COMMITTED skips aborted records. The record's bytes are lent until the next call
 * on this log or tick. REPL_EEND if there is none yet; REPL_ERANGE outside the log. */
int repl_log_read_record(repl_log *log, int64_t *offset, uint32_t isolation, repl_record *record,
                         repl_error *err);

#define REPL_TIME_GREATEST -3 /* As a timestamp: the first record that bears the greatest one. */

/* Finds the first record whose time is at least timestamp, or gives REPL_EEND. found_timestamp
 * may be NULL. */
int repl_log_find_time(repl_log *log, int64_t timestamp, uint32_t isolation, int64_t *offset,
                       int64_t *found_timestamp, repl_error *err);

/* Later appends bear this leader epoch, which is durable after the next sync. Until it is called
 * they bear the newest epoch in the log, or 0. */
int repl_log_set_epoch(repl_log *log, int32_t leader_epoch, repl_error *err);
/* Where an epoch ends, as OffsetForLeaderEpoch answers; both results are -1 if it is unknown. */
int repl_log_find_epoch(const repl_log *log, int32_t leader_epoch, int32_t *found_epoch,
                        int64_t *end_offset, repl_error *err);
/* The high watermark follows the end until this is first called. offset is kept between the start
 * and the end. */
int repl_log_set_watermark(repl_log *log, int64_t offset, repl_error *err);

/* Starts removing every batch that holds an offset at or above this one. */
int repl_log_truncate(repl_log *log, int64_t offset, repl_error *err);
/* Starts removing everything, to begin again at this offset. */
int repl_log_reset(repl_log *log, int64_t offset, repl_error *err);
/* Raises the start offset, at most to the high watermark, and starts making that durable and
 * deleting the segments below it. */
int repl_log_delete_before(repl_log *log, int64_t offset, repl_error *err);
/* Starts the retention and compaction that the settings call for, without waiting for a tick. */
int repl_log_maintain(repl_log *log, repl_error *err);
/* REPL_EAGAIN while a round of compaction waits or runs, else 0 or why the last one failed. */
int repl_log_compaction_status(const repl_log *log, repl_error *err);

/* A cursor is a named offset that is kept with the log. Setting or removing one starts a sync. */
int repl_log_set_cursor(repl_log *log, const char *name, int64_t offset, repl_error *err);
int repl_log_remove_cursor(repl_log *log, const char *name, repl_error *err);
/* Never below the start offset, which is also where an unknown cursor stands. */
int repl_log_get_cursor(const repl_log *log, const char *name, int64_t *offset, repl_error *err);
/* How many offsets were deleted before the cursor came to them, since it was last set. An unknown
 * cursor counts from 0. */
int repl_log_get_cursor_loss(const repl_log *log, const char *name, int64_t *lost_offsets,
                             repl_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif

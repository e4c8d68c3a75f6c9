/* What a log keeps for a tier, and the seam through which it reads from one.
 *
 * A tiered log keeps its start offset and epochs when segments go, applies local.retention.*, and
 * deletes only below its start or the deletion limit. */
#ifndef REPL_LOG_TIERED_H
#define REPL_LOG_TIERED_H

#include "log/epochs.h"
#include "log/log.h"

/* The content of repl.tiered. A start offset alone does not say why it is where it is: a reset or
 * a lost file raises it too, and the tier must not delete records to match that. */
typedef struct repl__tier_marks {
    int64_t decided_start;   /* Retention or DeleteRecords gave up all below, on this replica. */
    int64_t announced_start; /* That, or what a leader or the tier said. At most the start. */
    bool tier_seen;          /* The tier had an owner once, so an empty one is the wrong one. */
} repl__tier_marks;

/* The mark is kept on disk by a sync that this starts. */
void repl__log_set_tiered(repl_log *log, bool tiered);
bool repl__log_is_tiered(const repl_log *log);
const repl__tier_marks *repl__log_tier_marks(const repl_log *log);
void repl__log_note_tier_seen(repl_log *log);
/* repl__log_raise_start, for a decision that lets the tier delete what lies below. */
void repl__log_decide_start(repl_log *log, int64_t offset);
/* Takes in older records that the tier holds. epochs is the log's own with the older ones in front,
 * and is taken over. The log must be ready. */
void repl__log_lower_start(repl_log *log, int64_t offset, repl__epochs *epochs);

/* The tier has a good copy of everything below offset. Applies retention. The limit is 0 after a
 * load, truncation or reset. */
void repl__log_set_deletion_limit(repl_log *log, int64_t offset);
/* Where the closed segments end that local retention would delete, were there no limit. */
int64_t repl__log_expired_end(repl_log *log);

/* Whole, checked batches, lent until the next call. */
typedef struct repl__remote_batches {
    const uint8_t *data;
    size_t length;
    int64_t next_offset; /* With no batches: the local start, if only a gap is left before it. */
} repl__remote_batches;

/* Answers for the offsets from the start to the local start. After REPL_EAGAIN it calls
 * repl__log_wake. */
typedef struct repl__log_remote {
    /* Gives at least one batch, if one ends by end_offset. With visit, also the transactions that
     * were aborted among them. */
    int (*read)(struct repl__log_remote *remote, int64_t offset, int64_t end_offset,
                size_t most_bytes, repl__log_abort_fn visit, void *context,
                repl__remote_batches *batches, repl_error *err);
    /* The first record at or after timestamp, or REPL_EEND. */
    int (*find_time)(struct repl__log_remote *remote, int64_t timestamp, int64_t *found_offset,
                     int64_t *found_timestamp, repl_error *err);
    int (*greatest_time)(struct repl__log_remote *remote, int64_t *timestamp, repl_error *err);
} repl__log_remote;

/* NULL detaches it. */
void repl__log_set_remote(repl_log *log, repl__log_remote *remote);
/* Raises REPL__LOG_READY, for those whose call gave REPL_EAGAIN. */
void repl__log_wake(repl_log *log);

/* For lib/log. */

struct repl__dir;
/* Both are safe on job threads. A file that is damaged, or has no body, reads as zeros, which
 * permit the least. */
int repl__tier_marks_read(const struct repl__dir *dir, repl__tier_marks *marks, repl_error *err);
int repl__tier_marks_put(const struct repl__dir *dir, const repl__tier_marks *marks,
                         repl_error *err);
void repl__log_announce_start(repl_log *log);
/* After the start has fallen: offsets that are used again are not given up. */
void repl__log_cap_tier_marks(repl_log *log);
bool repl__log_is_remote(const repl_log *log, int64_t offset);
/* REPL_ENOTFOUND if none is attached. */
int repl__log_need_remote(const repl_log *log, repl_error *err);
/* The seam's read, which stops at the isolation's bound. REPL_EEND if that leaves nothing. */
int repl__log_read_remote(repl_log *log, const repl__log_query *query, repl__log_abort_fn visit,
                          void *context, repl__remote_batches *batches, repl_error *err);

#endif

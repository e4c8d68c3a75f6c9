/* A log that is open only for reading, while another process may be writing it.
 *
 * It takes no lock and writes nothing. A refresh brings the repl_log up to date with the files, and
 * the usual code then reads from it. Since the writer does not wait, each read is checked
 * afterwards, and is repeated if its segment has changed meanwhile. */
#ifndef REPL_LOG_READ_ONLY_READ_ONLY_H
#define REPL_LOG_READ_ONLY_READ_ONLY_H

#include "log/state.h"

/* Where one reader's last read ended, and the last batch that it was given. */
typedef struct repl__read_trail {
    int64_t next_offset;
    uint64_t generation; /* The log's, when that batch was read. */
    uint8_t given[REPL__BATCH_HEADER_BYTES];
    bool has_given;
} repl__read_trail;

/* One public read, of either kind of log:
 *
 *     repl__read_call call = {.offset = *offset};
 *     do {
 *         if (!(rc = repl__log_begin_read(log, &call, err)))
 *             rc = read, and fill in the call's results;
 *     } while (repl__log_repeats_read(log, &call, &rc, err));
 */
typedef struct repl__read_call {
    int64_t offset;          /* -1 for a search by time. */
    repl__read_trail *trail; /* NULL for the log's own. */
    /* Results. */
    int64_t next_offset;
    const uint8_t *batches; /* Those that were given out. */
    size_t length;
    bool was_refused; /* The writer has replaced the batch that was given last. */
    /* Private. */
    unsigned tries, faults;
    bool is_fresh;
} repl__read_call;

/* The rest of lib/log calls through this table, so that a program which only writes links none of
 * this folder. A pointer to it is the first member of struct repl__read_only. */
typedef struct repl__read_only_ops {
    int (*refresh)(repl_log *log, repl_error *err);
    int (*begin_read)(repl_log *log, repl__read_call *call, repl_error *err);
    bool (*repeats_read)(repl_log *log, repl__read_call *call, int *rc, repl_error *err);
    const repl__indexer *(*indexer)(const repl_log *log, size_t index);
    int (*make_file)(repl_log *log, repl__segment *segment, repl_error *err);
    void (*doubt)(repl_log *log, const repl__segment *segment);
    void (*release)(repl_log *log);
} repl__read_only_ops;

static inline const repl__read_only_ops *repl__read_only_ops_of(const repl_log *log)
{
    return *(const repl__read_only_ops *const *)(const void *)log->read_only;
}

/* These accept either kind of log. */

/* Before a getter answers. */
static inline int repl__log_refresh(const repl_log *log, repl_error *err)
{
    return log->read_only ? repl__read_only_ops_of(log)->refresh((repl_log *)log, err) : 0;
}

static inline int repl__log_begin_read(repl_log *log, repl__read_call *call, repl_error *err)
{
    call->next_offset = call->offset;
    return log->read_only ? repl__read_only_ops_of(log)->begin_read(log, call, err) : 0;
}

static inline bool repl__log_repeats_read(repl_log *log, repl__read_call *call, int *rc,
                                          repl_error *err)
{
    return log->read_only ? repl__read_only_ops_of(log)->repeats_read(log, call, rc, err)
                          : repl__log_retries(log, *rc);
}

static inline void repl__read_only_release(repl_log *log)
{
    if (log->read_only)
        repl__read_only_ops_of(log)->release(log);
}

/* These need a read-only log. */

/* The indexes that are held in memory in place of the segment's files, or NULL. */
static inline const repl__indexer *repl__read_only_indexer(const repl_log *log, size_t index)
{
    return repl__read_only_ops_of(log)->indexer(log, index);
}

/* Makes the segment's repl__file. */
static inline int repl__read_only_file(repl_log *log, repl__segment *segment, repl_error *err)
{
    return repl__read_only_ops_of(log)->make_file(log, segment, err);
}

/* Notes that the segment does not agree with its index files. */
static inline void repl__read_only_doubt(repl_log *log, const repl__segment *segment)
{
    repl__read_only_ops_of(log)->doubt(log, segment);
}

#endif

/* A log that is open only for reading, while another process may be writing it.
 *
 * It takes no lock and writes nothing. A refresh brings the repl_log up to date with the files, and
 * the usual code then reads from it. Since the writer does not wait, each read is checked
 * afterwards, and is repeated if its segment has changed meanwhile. */
#ifndef REPL_LOG_READ_ONLY_READ_ONLY_H
#define REPL_LOG_READ_ONLY_READ_ONLY_H

#include "log/state.h"

/* In place of the load of a new log. */
int repl__read_only_open(repl_log *log, repl_error *err);
void repl__read_only_release(repl_log *log);
/* Before a getter answers. Does nothing to a log that is open for writing. */
int repl__log_refresh(const repl_log *log, repl_error *err);

/* The indexes that are held in memory in place of the segment's files, or NULL. */
const repl__indexer *repl__read_only_indexer(const repl_log *log, size_t index);
/* Makes the segment's repl__file. */
int repl__read_only_file(repl_log *log, repl__segment *segment, repl_error *err);
/* Notes that the segment does not agree with its index files. */
void repl__read_only_doubt(repl_log *log, const repl__segment *segment);

/* One public read, of either kind of log:
 *
 *     repl__read_call call = {.offset = *offset};
 *     do {
 *         if (!(rc = repl__log_begin_read(log, &call, err)))
 *             rc = read, and fill in the call's results;
 *     } while (repl__log_repeats_read(log, &call, &rc, err));
 */
typedef struct repl__read_call {
    int64_t offset; /* -1 for a search by time. */
    /* Results. */
    int64_t next_offset;
    const uint8_t *batches; /* Those that were given out. */
    size_t length;
    bool is_in_hand; /* That batch was read, and checked, by an earlier call. */
    /* Private. */
    unsigned tries, faults;
    bool is_fresh, was_refused;
} repl__read_call;

int repl__log_begin_read(repl_log *log, repl__read_call *call, repl_error *err);
bool repl__log_repeats_read(repl_log *log, repl__read_call *call, int *rc, repl_error *err);

#endif

/* Kept files: what a truncation or reset takes from a replica, if it may have been committed. Each
 * holds the batches that one segment lost, as they were. Nothing in librepl deletes one. */
#ifndef REPL_LOG_KEPT_H
#define REPL_LOG_KEPT_H

#include <librepl/log.h>

#include "log/segment.h"

/* The first offset and a serial number follow. Unlike the kept files of a repair, these excuse no
 * gap, because their offsets are written again. */
#define REPL__CUT_PREFIX "repl.removed.cut."

/* For a log that copies another, whose watermark lags: its cuts keep what they take unless they
 * start at or above first_uncommitted, and they wait for room on a full disk. */
void repl__log_guard_cuts(repl_log *log, bool copies, int64_t first_uncommitted);
/* Whether a truncation or reset to this offset would make kept files. */
bool repl__log_would_keep(const repl_log *log, int64_t offset);

/* Starts copying the segments that begin below offset to kept files. READY follows. */
int repl__log_keep_before(repl_log *log, int64_t offset, repl_error *err);

/* The rest is safe on job threads. These two rename a synced file to an unused kept name, durably.
 */
int repl__keep_file(const repl__dir *dir, const char *path, int64_t first_offset, repl_error *err);
/* Does nothing if the segment's .log is empty or gone. */
int repl__keep_segment(const repl__dir *dir, int64_t base_offset, repl_error *err);
/* Moves the kept files that hold anything, a repair's too, out of a partition's directory that is
 * about to be deleted, to the data directory. Sets moved if there was one. */
int repl__rescue_kept_files(const repl__dir *data_dir, const char *dir_name, bool *moved,
                            repl_error *err);

#endif

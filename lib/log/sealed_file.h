/* The files of librepl's own, which Kafka ignores. Each is a version, a CRC-32C and a
 * body; see librepl-files(5). Safe on job threads. */
#ifndef REPL_LOG_SEALED_FILE_H
#define REPL_LOG_SEALED_FILE_H

#include "log/segment.h"

#define REPL__RESUME_FILE "repl.resume"
#define REPL__HINTS_FILE "repl.hints"
#define REPL__RESET_FILE "repl.reset"
#define REPL__CURSORS_FILE "repl.cursors"
#define REPL__ABORT_COUNTS_FILE "repl.aborts"
#define REPL__TIERED_FILE "repl.tiered"
#define REPL__SYNC_FAILED_FILE "repl.sync-failed"

#define REPL__SEAL_BYTES 6

/* Fills the first REPL__SEAL_BYTES, for the body that follows them. */
void repl__seal(uint8_t *data, size_t length);
/* False unless the version and the CRC are right. */
bool repl__unseal(const uint8_t *data, size_t length, repl__cursor *body);
/* The same around a buffer, which begin empties. */
void repl__seal_begin(repl__buffer *out);
void repl__seal_end(repl__buffer *out);

/* Reads a whole file into content. REPL_ECORRUPT unless it unseals. */
int repl__dir_read_sealed(const repl__dir *dir, const char *name, repl__buffer *content,
                          repl__cursor *body, repl_error *err);
/* Replaces a file through NAME.tmp. It is durable once the directory is synced. */
int repl__dir_put(const repl__dir *dir, const char *name, const repl__buffer *content,
                  repl_error *err);
int repl__dir_remove(const repl__dir *dir, const char *name, repl_error *err);
int repl__dir_sync(const repl__dir *dir, repl_error *err);
int repl__dir_sync_parent(const repl__dir *dir, repl_error *err);

/* Syncs a segment's .log. After a failure the kernel still serves the bytes but no longer writes
 * them, so a note is left that makes the next load write them again. */
int repl__dir_sync_log(const repl__dir *dir, const repl__fd *fd, repl_error *err);
void repl__dir_note_failed_sync(const repl__dir *dir);

#endif

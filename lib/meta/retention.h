/* Which snapshots and segments a metadata log directory keeps. A log that starts above 0 always
 * has a snapshot that reaches its start, so the newest one never goes. */
#ifndef REPL_META_RETENTION_H
#define REPL_META_RETENTION_H

#include <librepl/log.h>

#include "base/engine.h"
#include "meta/snapshot_files.h"

typedef struct repl__snapshot_file {
    repl__snapshot_id id;
    uint64_t length_bytes;
    int64_t timestamp_ms; /* Of the last record that it contains. */
} repl__snapshot_file;

/* Oldest first. Zeroed is empty. */
typedef struct repl__snapshot_survey {
    repl__snapshot_file *files;
    size_t count, capacity;
} repl__snapshot_survey;

/* Checks the directory, removes leftovers, and brings the log (which may be NULL) in line with the
 * newest snapshot. It blocks. */
int repl__retention_prepare(repl_engine *engine, const char *dir, repl_log *log,
                            repl__snapshot_id *newest, repl_error *err);

/* For a job: replaces the survey's content. */
int repl__retention_survey(const repl__env *env, const char *dir, repl__snapshot_survey *survey,
                           repl_error *err);
/* Raises the log's start as far as the limits ask, and returns how many snapshots may go. */
size_t repl__retention_apply(repl_engine *engine, repl_log *log,
                             const repl__snapshot_survey *survey);
/* For a job: removes the oldest `count`. */
int repl__retention_remove(const repl__env *env, const char *dir,
                           const repl__snapshot_survey *survey, size_t count, repl_error *err);

#endif

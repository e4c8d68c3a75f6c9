/* The files that say which segments a log ought to have, so that a lost one is not taken for a
 * deleted or compacted one. Safe on job threads. */
#ifndef REPL_LOG_SEGMENT_LIST_H
#define REPL_LOG_SEGMENT_LIST_H

#include "log/sealed_file.h"

/* Kafka removes every file with this ending when it loads the log, so the list cannot outlive a
 * change that Kafka makes. librepl removes it before it cuts or replaces a closed segment. */
#define REPL__SEGMENT_LIST_FILE "repl.segments.deleted"

/* Leaves out empty for a log of one segment, which needs no list. */
void repl__segment_list_format(const repl__segments *segments, int64_t first_dirty_offset,
                               repl__buffer *out);
/* Writes the file, or for empty content removes it. */
int repl__segment_list_put(const repl__dir *dir, const repl__buffer *content, repl_error *err);

typedef struct repl__segment_list {
    repl__segments segments;    /* Only bases and sizes. The last was active, and has size 0. */
    int64_t first_dirty_offset; /* The cleaner's at that time. */
} repl__segment_list;

/* A file that is missing or malformed lists nothing. The caller frees segments.items. */
int repl__segment_list_read(const repl__dir *dir, repl__segment_list *list, repl_error *err);

/* The start mark is an empty file, "repl.start.OFFSET": the segments below that offset were deleted
 * on purpose. The offset is in its name so that a full disk can take it. */

/* -1 for any other name. */
int64_t repl__start_mark_parse(const char *name);
/* Durably. It replaces the mark at old_offset, which is -1 if there is none. */
int repl__start_mark_put(const repl__dir *dir, int64_t offset, int64_t old_offset, repl_error *err);

/* "repl.inferred.OFFSET" is its like for a start that nobody is known to have decided: the first
 * segment was found to begin there. It means nothing once the start has moved. */
int64_t repl__inferred_mark_parse(const char *name);
int repl__inferred_mark_put(const repl__dir *dir, int64_t offset, int64_t old_offset,
                            repl_error *err);

#endif

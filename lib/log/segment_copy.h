/* Copying a range of a segment's .log to a new file, a bounded step at a time. Safe on job threads.
 */
#ifndef REPL_LOG_SEGMENT_COPY_H
#define REPL_LOG_SEGMENT_COPY_H

#include "log/segment.h"

typedef struct repl__segment_copy {
    int64_t base_offset;
    uint32_t from, to;
    /* The copy becomes a kept file that starts at this offset. With -1 it replaces the .log. */
    int64_t kept_offset;
    uint32_t copied_bytes; /* Start with 0. */
} repl__segment_copy;

/* REPL_EAGAIN until the copy is durable under its name. After a failure it starts over. */
int repl__segment_copy_step(const repl__dir *dir, repl__segment_copy *copy, repl_error *err);

#endif

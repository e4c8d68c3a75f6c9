/* A reader's copy of some batches of one segment. One file call fills it: the batches are found and
 * checked in the copy, and the next fill starts where they end. */
#ifndef REPL_LOG_READ_WINDOW_H
#define REPL_LOG_READ_WINDOW_H

#include "log/state.h"

#define REPL__READ_WINDOW_BYTES (64 << 10) /* More only for a batch that needs it. */

typedef struct repl__read_window {
    repl__buffer bytes;
    size_t at, end;     /* The whole batches that are still to be read. */
    int64_t end_offset; /* Where the read after them starts. */
    /* In the segment, after those batches. The owner clears has_place unless it goes straight on.
     */
    repl__anchor place;
    bool has_place;
} repl__read_window;

/* Takes at least one batch that reaches offset and ends below bound, or gives REPL_EEND. Their
 * framing and order are checked, but not their CRCs. */
int repl__read_window_fill(repl__read_window *window, repl_log *log, int64_t offset, int64_t bound,
                           repl_error *err);

#endif

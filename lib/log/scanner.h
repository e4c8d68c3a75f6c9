/* Reads a segment's batches in order, through one window that the caller provides. Memory does not
 * depend on the size of a batch. Safe on job threads. */
#ifndef REPL_LOG_SCANNER_H
#define REPL_LOG_SCANNER_H

#include "base/fs.h"
#include "record/batch.h"

/* Suits a walk over the headers between two index entries. */
#define REPL__HEADER_WINDOW_BYTES 4608

typedef struct repl__scanner {
    const repl__fd *fd;
    uint64_t position; /* Of the next batch. */
    uint64_t end;
    repl__batch_state fault; /* Why the batch at position was refused. */
    /* Private. */
    uint8_t *window;
    size_t capacity;
    const uint8_t *at; /* The bytes from position on that the window holds. */
    size_t held;
    uint8_t header[REPL__BATCH_HEADER_BYTES];
} repl__scanner;

void repl__scanner_start(repl__scanner *scanner, const repl__fd *fd, uint64_t position,
                         uint64_t end, uint8_t *window, size_t capacity);

/* Both yield the next batch until the following call, and move past it. They give REPL_EEND at the
 * end, or REPL_ECORRUPT with fault set and position unmoved. */

/* Checks the framing alone, and yields at least the header. */
int repl__scanner_skip(repl__scanner *scanner, const uint8_t **header, repl_error *err);
/* Checks the CRC too. It yields the whole batch if that fits the window, else the header. */
int repl__scanner_check_any(repl__scanner *scanner, const uint8_t **batch, repl_error *err);

/* The same, with no call for the usual batch. */
static inline int repl__scanner_check(repl__scanner *scanner, const uint8_t **batch,
                                      repl_error *err)
{
    size_t size;
    if (!repl__batch_is_usual(scanner->at, scanner->held, &size))
        return repl__scanner_check_any(scanner, batch, err);
    *batch = scanner->at;
    scanner->position += size;
    scanner->at += size;
    scanner->held -= size;
    return 0;
}

/* Whether every byte from position to the end is zero. The scanner is spent afterwards. */
int repl__scanner_rest_is_zero(repl__scanner *scanner, bool *is_zero, repl_error *err);

#endif

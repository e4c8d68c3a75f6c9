/* Reading a segment file that may hold anything at any position. */
#ifndef REPL_INSPECT_WINDOW_H
#define REPL_INSPECT_WINDOW_H

#include "base/fs.h"
#include "record/batch.h"

#define REPL__WINDOW_BYTES ((size_t)1 << 20)

typedef struct repl__window {
    repl__fd fd;
    uint64_t length; /* Of the file. It falls if the file turns out shorter. */
    uint64_t start;  /* Of the bytes held. */
    repl__buffer held;
} repl__window;

/* held must be a usable buffer, which is kept from file to file. */
int repl__window_open(repl__window *window, const repl__env *env, const char *path,
                      repl_error *err);
/* Lends at least `wanted` bytes, or all up to the end of the file, until the next call. */
int repl__window_view(repl__window *window, uint64_t position, size_t wanted, const uint8_t **data,
                      size_t *available, repl_error *err);
/* Where the zeros that start at position end. */
int repl__window_skip_zeros(repl__window *window, uint64_t position, uint64_t *end,
                            repl_error *err);
/* Adds a range to a CRC-32C. */
int repl__window_crc(repl__window *window, uint64_t position, uint64_t end, uint32_t *crc,
                     repl_error *err);

/* What stands at one position. */
typedef struct repl__probe {
    uint64_t position;
    size_t size;
    repl__batch_state state;
    bool framed; /* The header is whole, and its length and magic are possible. */
    uint8_t header[REPL__BATCH_HEADER_BYTES];
} repl__probe;

/* Reads the header alone: GOOD says only that the batch is framed and ends within the file. */
int repl__window_peek(repl__window *window, uint64_t position, repl__probe *probe, repl_error *err);
/* Checks the CRC too, in bounded memory. */
int repl__window_probe(repl__window *window, uint64_t position, repl__probe *probe,
                       repl_error *err);

#endif

/* The reader of files of batches: segments, metadata snapshots and kept files. It holds one window
 * on the file, so memory does not depend on the size of a batch unless the caller asks for the
 * whole of it. Safe on job threads. */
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
    size_t read_bytes; /* The length of a read, and of a window that cannot grow. */
    const uint8_t *at; /* The bytes from position on that the window holds. */
    size_t held;
    uint8_t header[REPL__BATCH_HEADER_BYTES];
    repl__fd own_fd; /* These two are used after repl__scanner_open. */
    repl__buffer room;
} repl__scanner;

/* Reads a range of the caller's file through the caller's window, and needs no closing. The file
 * must hold the range: one that is shorter gives REPL_EIO. */
void repl__scanner_start(repl__scanner *scanner, const repl__fd *fd, uint64_t position,
                         uint64_t end, uint8_t *window, size_t capacity);
/* Reads a whole file that another process may be cutting: end falls if it turns out shorter. The
 * window grows when it must. path is borrowed, and the scanner must not be moved. */
int repl__scanner_open(repl__scanner *scanner, const repl__env *env, const char *path,
                       size_t read_bytes, repl_error *err);
void repl__scanner_close(repl__scanner *scanner); /* Leaves it zeroed, and accepts that. */

/* Reading in order. These lend bytes until the next call, and move past them. They give REPL_EEND
 * at the end. The first three give REPL_ECORRUPT with fault set and position unmoved. */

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

/* After repl__scanner_open: yields about one read's worth of whole batches, unchecked. Where the
 * file is cut or damaged, the run ends in bytes that are no batch. A batch that is larger than
 * most_batch_bytes gives REPL_ELIMIT. */
int repl__scanner_next_run(repl__scanner *scanner, size_t most_batch_bytes, const uint8_t **data,
                           size_t *length, repl_error *err);
/* Whether every byte from position to the end is zero. The scanner is spent afterwards. */
int repl__scanner_rest_is_zero(repl__scanner *scanner, bool *is_zero, repl_error *err);

/* Reading anywhere, for files that may hold anything. These leave position where they last read. */

/* Lends at least `wanted` bytes, or all up to the end, until the next call. */
int repl__scanner_view(repl__scanner *scanner, uint64_t position, size_t wanted,
                       const uint8_t **data, size_t *available, repl_error *err);
/* Where the zeros that start at position end. */
int repl__scanner_skip_zeros(repl__scanner *scanner, uint64_t position, uint64_t *end,
                             repl_error *err);
/* Adds a range to a CRC-32C. */
int repl__scanner_crc(repl__scanner *scanner, uint64_t position, uint64_t end, uint32_t *crc,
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
int repl__scanner_peek(repl__scanner *scanner, uint64_t position, repl__probe *probe,
                       repl_error *err);
/* Checks the CRC too, without growing the window. */
int repl__scanner_probe(repl__scanner *scanner, uint64_t position, repl__probe *probe,
                        repl_error *err);

#endif

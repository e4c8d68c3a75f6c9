#include "log/scanner.h"

#include "base/memory.h"

void repl__scanner_start(repl__scanner *scanner, const repl__fd *fd, uint64_t position,
                         uint64_t end, uint8_t *window, size_t capacity)
{
    *scanner = (repl__scanner){.fd = fd, .position = position, .end = end, .capacity = capacity};
    scanner->at = scanner->window = window;
}

/* A file that ends early is not a bad batch: callers cut those. */
static int read_exactly(const repl__scanner *scanner, uint64_t position, uint8_t *data,
                        size_t length, repl_error *err)
{
    size_t done = 0;
    int rc = repl__fd_read_some(scanner->fd, position, data, length, &done, err);
    if (!rc && done < length)
        return repl__fail_at(err, REPL_EIO, scanner->fd->path, (int64_t)(position + done), -1,
                             "the file has shrunk while in use");
    return rc;
}

static int refill(repl__scanner *scanner, repl_error *err)
{
    size_t wanted = (size_t)REPL__MIN(scanner->capacity, scanner->end - scanner->position);
    memmove(scanner->window, scanner->at, scanner->held);
    scanner->at = scanner->window;
    int rc = read_exactly(scanner, scanner->position + scanner->held,
                          scanner->window + scanner->held, wanted - scanner->held, err);
    if (!rc)
        scanner->held = wanted;
    return rc;
}

static int refuse(repl__scanner *scanner, repl__batch_state fault, repl_error *err)
{
    scanner->fault = fault;
    return repl__fail_at(err, REPL_ECORRUPT, scanner->fd->path, (int64_t)scanner->position, -1,
                         "%s", repl__batch_state_text(fault));
}

static void advance(repl__scanner *scanner, size_t size)
{
    size_t in_window = REPL__MIN(size, scanner->held);
    scanner->position += size;
    scanner->at += in_window;
    scanner->held -= in_window;
}

/* Leaves the next batch's header in the window, and checks that the file holds all of the batch. */
static int frame(repl__scanner *scanner, size_t *size, repl_error *err)
{
    uint64_t left = scanner->end - scanner->position;
    if (!left)
        return REPL_EEND;
    if (scanner->held < REPL__MIN(left, REPL__BATCH_HEADER_BYTES)) {
        int rc = refill(scanner, err);
        if (rc)
            return rc;
    }
    repl__batch_state state = repl__batch_frame(scanner->at, scanner->held, size);
    if (state == REPL__BATCH_GOOD || (state == REPL__BATCH_PARTIAL && *size <= left))
        return 0;
    return refuse(scanner, state, err);
}

int repl__scanner_skip(repl__scanner *scanner, const uint8_t **header, repl_error *err)
{
    size_t size;
    int rc = frame(scanner, &size, err);
    if (rc)
        return rc;
    *header = scanner->at;
    advance(scanner, size);
    return 0;
}

static int check_in_pieces(repl__scanner *scanner, size_t size, repl_error *err)
{
    const uint8_t *header = memcpy(scanner->header, scanner->at, REPL__BATCH_HEADER_BYTES);
    uint32_t crc = repl__batch_crc_start(header);
    scanner->held = 0;
    for (size_t done = REPL__BATCH_HEADER_BYTES; done < size; done += scanner->capacity) {
        size_t length = REPL__MIN(size - done, scanner->capacity);
        int rc = read_exactly(scanner, scanner->position + done, scanner->window, length, err);
        if (rc)
            return rc;
        crc = repl__batch_crc_add(header, crc, scanner->window, length);
    }
    repl__batch_state state = repl__batch_crc_end(header, crc);
    /* Callers read a marker's record, and no real one is this large. */
    if (repl__batch_is_control(header) && repl__batch_producer_id(header) >= 0)
        state = REPL__BATCH_BAD_LENGTH;
    return state == REPL__BATCH_GOOD ? 0 : refuse(scanner, state, err);
}

int repl__scanner_check_any(repl__scanner *scanner, const uint8_t **batch, repl_error *err)
{
    size_t size;
    repl__batch_state state = repl__batch_check(scanner->at, scanner->held, &size);
    *batch = scanner->at;
    if (state == REPL__BATCH_PARTIAL) {
        int rc = frame(scanner, &size, err);
        if (rc)
            return rc;
        if (size > scanner->capacity) {
            *batch = scanner->header;
            rc = check_in_pieces(scanner, size, err);
            scanner->position += rc ? 0 : size;
            return rc;
        }
        rc = size > scanner->held ? refill(scanner, err) : 0;
        if (rc)
            return rc;
        state = repl__batch_check(scanner->at, scanner->held, &size);
        *batch = scanner->at;
    }
    if (state != REPL__BATCH_GOOD)
        return refuse(scanner, state, err);
    advance(scanner, size);
    return 0;
}

int repl__scanner_rest_is_zero(repl__scanner *scanner, bool *is_zero, repl_error *err)
{
    *is_zero = true;
    while (*is_zero && scanner->position < scanner->end) {
        int rc = refill(scanner, err);
        if (rc)
            return rc;
        *is_zero = !scanner->at[0] && !memcmp(scanner->at, scanner->at + 1, scanner->held - 1);
        advance(scanner, scanner->held);
    }
    return 0;
}

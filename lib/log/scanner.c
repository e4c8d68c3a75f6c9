#include "log/scanner.h"

#include "base/crc.h"
#include "base/memory.h"

void repl__scanner_start(repl__scanner *scanner, const repl__fd *fd, uint64_t position,
                         uint64_t end, uint8_t *window, size_t capacity)
{
    *scanner = (repl__scanner){.fd = fd, .position = position, .end = end, .read_bytes = capacity};
    scanner->at = scanner->window = window;
}

int repl__scanner_open(repl__scanner *scanner, const repl__env *env, const char *path,
                       size_t read_bytes, repl_error *err)
{
    *scanner = (repl__scanner){
        .fd = &scanner->own_fd, .read_bytes = read_bytes, .room = repl__buffer_on(&env->mem)};
    int rc = repl__fd_open(&scanner->own_fd, env, path, 0, err);
    if (!rc)
        rc = repl__fd_length(scanner->fd, &scanner->end, err);
    if (!rc && !repl__buffer_reserve(&scanner->room, REPL__BATCH_HEADER_BYTES))
        rc = repl__fail_memory(err);
    scanner->at = scanner->window = scanner->room.data;
    if (rc)
        repl__scanner_close(scanner);
    return rc;
}

void repl__scanner_close(repl__scanner *scanner)
{
    repl__fd_close(&scanner->own_fd);
    if (scanner->room.mem)
        repl__buffer_release(&scanner->room);
    *scanner = (repl__scanner){0};
}

/* Keeps the window if it holds the position. */
static void seek(repl__scanner *scanner, uint64_t position)
{
    uint64_t start = scanner->position - (uint64_t)(scanner->at - scanner->window);
    uint64_t limit = scanner->position + scanner->held;
    bool inside = position >= start && position <= limit;
    scanner->at = scanner->window + (inside ? position - start : 0);
    scanner->held = inside ? (size_t)(limit - position) : 0;
    scanner->position = position;
}

static int refill(repl__scanner *scanner, size_t wanted, repl_error *err)
{
    bool is_own_file = scanner->room.mem != NULL;
    size_t length = is_own_file ? REPL__MAX(wanted, scanner->read_bytes) : scanner->read_bytes;
    length = (size_t)REPL__MIN(length, scanner->end - scanner->position);
    if (scanner->at != scanner->window)
        scanner->at = memmove(scanner->window, scanner->at, scanner->held);
    size_t missing = length - scanner->held;
    if (is_own_file) {
        repl__buffer_clear(&scanner->room);
        scanner->room.length = scanner->held;
        if (!repl__buffer_reserve(&scanner->room, missing))
            return repl__fail_memory(err);
        scanner->at = scanner->window = scanner->room.data;
    }
    size_t done = 0;
    int rc = repl__fd_read_some(scanner->fd, scanner->position + scanner->held,
                                scanner->window + scanner->held, missing, &done, err);
    if (rc)
        return rc;
    scanner->held += done;
    if (done == missing)
        return 0;
    /* A log's own file that ends early must not pass for a bad batch: callers cut those. */
    if (!is_own_file)
        return repl__fail_at(err, REPL_EIO, scanner->fd->path,
                             (int64_t)(scanner->position + scanner->held), -1,
                             "the file has shrunk while in use");
    scanner->end = scanner->position + scanner->held;
    return 0;
}

/* Makes the window hold that many bytes from position on, or all that are left. */
static int hold(repl__scanner *scanner, size_t wanted, repl_error *err)
{
    bool has_enough = scanner->held >= wanted || scanner->position + scanner->held >= scanner->end;
    return has_enough ? 0 : refill(scanner, wanted, err);
}

int repl__scanner_view(repl__scanner *scanner, uint64_t position, size_t wanted,
                       const uint8_t **data, size_t *available, repl_error *err)
{
    seek(scanner, position);
    int rc = hold(scanner, wanted, err);
    *data = scanner->at;
    *available = scanner->held;
    return rc;
}

int repl__scanner_skip_zeros(repl__scanner *scanner, uint64_t position, uint64_t *end,
                             repl_error *err)
{
    for (*end = position; *end < scanner->end;) {
        const uint8_t *data;
        size_t available;
        int rc = repl__scanner_view(scanner, *end, 1, &data, &available, err);
        if (rc || !available)
            return rc;
        if (data[0] || memcmp(data, data + 1, available - 1) != 0) {
            for (; !*data; data++)
                ++*end;
            break;
        }
        *end += available;
    }
    return 0;
}

int repl__scanner_rest_is_zero(repl__scanner *scanner, bool *is_zero, repl_error *err)
{
    uint64_t zeros_end;
    int rc = repl__scanner_skip_zeros(scanner, scanner->position, &zeros_end, err);
    *is_zero = zeros_end >= scanner->end;
    return rc;
}

/* With a header, the CRC is of the kind that its magic calls for. */
static int add_to_crc(repl__scanner *scanner, const uint8_t *header, uint64_t position,
                      uint64_t end, uint32_t *crc, repl_error *err)
{
    while (position < end && position < scanner->end) {
        const uint8_t *data;
        size_t available;
        int rc = repl__scanner_view(scanner, position, 1, &data, &available, err);
        if (rc)
            return rc;
        size_t length = (size_t)REPL__MIN(available, end - position);
        *crc = header ? repl__batch_crc_add(header, *crc, data, length)
                      : repl__crc32c(*crc, data, length);
        position += length;
    }
    return 0;
}

int repl__scanner_crc(repl__scanner *scanner, uint64_t position, uint64_t end, uint32_t *crc,
                      repl_error *err)
{
    return add_to_crc(scanner, NULL, position, end, crc, err);
}

/* Of the batch whose header the window holds: GOOD if it is framed and ends within the file. */
static repl__batch_state frame(const repl__scanner *scanner, size_t *size)
{
    repl__batch_state state = repl__batch_frame(scanner->at, scanner->held, size);
    bool fits = scanner->position + *size <= scanner->end;
    return state == REPL__BATCH_PARTIAL && fits ? REPL__BATCH_GOOD : state;
}

int repl__scanner_peek(repl__scanner *scanner, uint64_t position, repl__probe *probe,
                       repl_error *err)
{
    *probe = (repl__probe){.position = position, .state = REPL__BATCH_PARTIAL};
    seek(scanner, position);
    int rc = hold(scanner, sizeof probe->header, err);
    if (rc)
        return rc;
    memcpy(probe->header, scanner->at, REPL__MIN(scanner->held, sizeof probe->header));
    probe->state = frame(scanner, &probe->size);
    probe->framed = probe->state == REPL__BATCH_GOOD ||
                    (probe->state == REPL__BATCH_PARTIAL && scanner->held >= sizeof probe->header);
    return 0;
}

int repl__scanner_probe(repl__scanner *scanner, uint64_t position, repl__probe *probe,
                        repl_error *err)
{
    int rc = repl__scanner_peek(scanner, position, probe, err);
    if (rc || probe->state != REPL__BATCH_GOOD)
        return rc;
    if (probe->size > scanner->read_bytes) {
        uint32_t crc = repl__batch_crc_start(probe->header);
        rc = add_to_crc(scanner, probe->header, position + sizeof probe->header,
                        position + probe->size, &crc, err);
        probe->state = repl__batch_crc_end(probe->header, crc);
        return rc;
    }
    size_t size;
    rc = hold(scanner, probe->size, err);
    if (!rc)
        probe->state = repl__batch_check(scanner->at, scanner->held, &size);
    return rc;
}

static int refuse(repl__scanner *scanner, repl__batch_state fault, repl_error *err)
{
    scanner->fault = fault;
    return repl__fail_at(err, REPL_ECORRUPT, scanner->fd->path, (int64_t)scanner->position, -1,
                         "%s", repl__batch_state_text(fault));
}

int repl__scanner_skip(repl__scanner *scanner, const uint8_t **header, repl_error *err)
{
    int rc = hold(scanner, REPL__BATCH_HEADER_BYTES, err);
    if (rc || scanner->position >= scanner->end)
        return rc ? rc : REPL_EEND;
    size_t size;
    repl__batch_state state = frame(scanner, &size);
    if (state != REPL__BATCH_GOOD)
        return refuse(scanner, state, err);
    *header = scanner->at;
    seek(scanner, scanner->position + size);
    return 0;
}

int repl__scanner_check_any(repl__scanner *scanner, const uint8_t **batch, repl_error *err)
{
    if (scanner->position >= scanner->end)
        return REPL_EEND;
    repl__probe probe;
    int rc = repl__scanner_probe(scanner, scanner->position, &probe, err);
    seek(scanner, probe.position);
    if (rc)
        return rc;
    *batch = scanner->at;
    if (probe.size > scanner->read_bytes && probe.state == REPL__BATCH_GOOD) {
        *batch = memcpy(scanner->header, probe.header, sizeof probe.header);
        /* Callers read a marker's record, and no real one is this large. */
        if (repl__batch_is_control(*batch) && repl__batch_producer_id(*batch) >= 0)
            probe.state = REPL__BATCH_BAD_LENGTH;
    }
    if (probe.state != REPL__BATCH_GOOD)
        return refuse(scanner, probe.state, err);
    seek(scanner, probe.position + probe.size);
    return 0;
}

int repl__scanner_next_run(repl__scanner *scanner, size_t most_batch_bytes, const uint8_t **data,
                           size_t *length, repl_error *err)
{
    int rc = hold(scanner, 1, err);
    for (size_t whole = 0; !rc && whole < scanner->held;) {
        size_t size;
        repl__batch_state state =
            repl__batch_frame(scanner->at + whole, scanner->held - whole, &size);
        if (state == REPL__BATCH_GOOD)
            whole += size;
        else if (state != REPL__BATCH_PARTIAL || scanner->position + scanner->held >= scanner->end)
            break;
        else if (size > most_batch_bytes)
            rc = repl__fail_at(
                err, REPL_ELIMIT, scanner->fd->path, (int64_t)(scanner->position + whole),
                repl__batch_base_offset(scanner->at + whole), "the batch claims %zu bytes", size);
        else
            rc = hold(scanner, whole + size, err);
    }
    if (rc || !scanner->held)
        return rc ? rc : REPL_EEND;
    *data = scanner->at;
    *length = scanner->held;
    seek(scanner, scanner->position + scanner->held);
    return 0;
}

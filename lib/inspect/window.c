#include "inspect/window.h"

#include "base/crc.h"
#include "base/memory.h"

int repl__window_open(repl__window *window, const repl__env *env, const char *path, repl_error *err)
{
    window->start = 0;
    repl__buffer_clear(&window->held);
    int rc = repl__fd_open(&window->fd, env, path, 0, err);
    if (!rc)
        rc = repl__fd_length(&window->fd, &window->length, err);
    if (rc)
        repl__fd_close(&window->fd);
    return rc;
}

static int fill(repl__window *window, uint64_t position, size_t wanted, repl_error *err)
{
    size_t length =
        (size_t)REPL__MIN(REPL__MAX(wanted, REPL__WINDOW_BYTES), window->length - position);
    repl__buffer_clear(&window->held);
    if (!repl__buffer_reserve(&window->held, length))
        return repl__fail_memory(err);
    window->start = position;
    size_t done = 0;
    int rc = repl__fd_read_some(&window->fd, position, window->held.data, length, &done, err);
    if (rc)
        return rc;
    window->held.length = done;
    if (done < length)
        window->length = position + done;
    return 0;
}

int repl__window_view(repl__window *window, uint64_t position, size_t wanted, const uint8_t **data,
                      size_t *available, repl_error *err)
{
    *data = (const uint8_t *)"";
    *available = 0;
    if (position >= window->length)
        return 0;
    uint64_t end = REPL__MIN(position + wanted, window->length);
    if (position < window->start || end > window->start + window->held.length) {
        int rc = fill(window, position, wanted, err);
        if (rc)
            return rc;
    }
    *data = window->held.data + (position - window->start);
    *available = window->held.length - (size_t)(position - window->start);
    return 0;
}

int repl__window_skip_zeros(repl__window *window, uint64_t position, uint64_t *end, repl_error *err)
{
    for (*end = position; *end < window->length;) {
        const uint8_t *data;
        size_t available;
        int rc = repl__window_view(window, *end, 1, &data, &available, err);
        if (rc)
            return rc;
        size_t zeros = 0;
        while (zeros < available && data[zeros] == 0)
            zeros++;
        *end += zeros;
        if (zeros < available)
            break;
    }
    return 0;
}

/* With a header, the CRC is of the kind that its magic calls for. */
static int add_range(repl__window *window, const uint8_t *header, uint64_t position, uint64_t end,
                     uint32_t *crc, repl_error *err)
{
    while (position < end && position < window->length) {
        const uint8_t *data;
        size_t available;
        int rc = repl__window_view(window, position, 1, &data, &available, err);
        if (rc)
            return rc;
        size_t length = (size_t)REPL__MIN(available, end - position);
        *crc = header ? repl__batch_crc_add(header, *crc, data, length)
                      : repl__crc32c(*crc, data, length);
        position += length;
    }
    return 0;
}

int repl__window_crc(repl__window *window, uint64_t position, uint64_t end, uint32_t *crc,
                     repl_error *err)
{
    return add_range(window, NULL, position, end, crc, err);
}

int repl__window_peek(repl__window *window, uint64_t position, repl__probe *probe, repl_error *err)
{
    *probe = (repl__probe){.position = position, .state = REPL__BATCH_PARTIAL};
    const uint8_t *data;
    size_t available;
    int rc = repl__window_view(window, position, sizeof probe->header, &data, &available, err);
    if (rc)
        return rc;
    available = REPL__MIN(available, sizeof probe->header);
    memcpy(probe->header, data, available);
    probe->state = repl__batch_frame(probe->header, available, &probe->size);
    if (probe->state != REPL__BATCH_GOOD && probe->state != REPL__BATCH_PARTIAL)
        return 0;
    probe->framed = available >= REPL__MIN(probe->size, sizeof probe->header);
    if (probe->framed && probe->size <= window->length - position)
        probe->state = REPL__BATCH_GOOD;
    return 0;
}

int repl__window_probe(repl__window *window, uint64_t position, repl__probe *probe, repl_error *err)
{
    int rc = repl__window_peek(window, position, probe, err);
    if (rc || probe->state != REPL__BATCH_GOOD)
        return rc;
    if (probe->size > REPL__WINDOW_BYTES) {
        uint32_t crc = repl__batch_crc_start(probe->header);
        rc = add_range(window, probe->header, position + sizeof probe->header,
                       position + probe->size, &crc, err);
        probe->state = repl__batch_crc_end(probe->header, crc);
        return rc;
    }
    const uint8_t *data;
    size_t available;
    size_t size;
    rc = repl__window_view(window, position, probe->size, &data, &available, err);
    if (!rc)
        probe->state = repl__batch_check(data, available, &size);
    return rc;
}

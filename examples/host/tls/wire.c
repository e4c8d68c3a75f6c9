#include "wire.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define READ_BYTES (96 << 10)

/* Returns how many bytes are done with. After a failure that is all of them. */
static size_t send_some(repl__wire *wire, const uint8_t *bytes, size_t length)
{
    ssize_t sent = wire->send_errno ? 0 : send(wire->fd, bytes, length, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        wire->send_errno = errno;
    return wire->send_errno ? length : sent < 0 ? 0 : (size_t)sent;
}

void repl__wire_release(repl__wire *wire)
{
    free(wire->unsent);
    free(wire->unread);
}

static void keep_unsent(repl__wire *wire, const uint8_t *bytes, size_t length)
{
    uint8_t *larger = realloc(wire->unsent, wire->unsent_end + length);
    if (!larger) {
        wire->send_errno = ENOMEM;
        return;
    }
    memcpy(larger + wire->unsent_end, bytes, length);
    wire->unsent = larger;
    wire->unsent_end += length;
}

void repl__wire_flush(repl__wire *wire)
{
    if (wire->unsent) {
        wire->unsent_start += send_some(wire, wire->unsent + wire->unsent_start,
                                        wire->unsent_end - wire->unsent_start);
        if (wire->unsent_start == wire->unsent_end) {
            free(wire->unsent);
            wire->unsent = NULL;
            wire->unsent_start = wire->unsent_end = 0;
        }
    }
    repl__wire_buffer *gathered = wire->gathered;
    size_t done =
        wire->unsent || !gathered->length ? 0 : send_some(wire, gathered->bytes, gathered->length);
    if (done < gathered->length)
        keep_unsent(wire, gathered->bytes + done, gathered->length - done);
    gathered->length = 0;
}

static int write_bytes(BIO *bio, const char *bytes, int length)
{
    repl__wire *wire = ossl.BIO_get_data(bio);
    repl__wire_buffer *gathered = wire->gathered;
    if (gathered->length == sizeof gathered->bytes)
        repl__wire_flush(wire);
    size_t room = sizeof gathered->bytes - gathered->length;
    size_t taken = (size_t)length < room ? (size_t)length : room;
    memcpy(gathered->bytes + gathered->length, bytes, taken);
    gathered->length += taken;
    return (int)taken;
}

static int read_greeting(repl__wire *wire, char *room, size_t capacity)
{
    size_t length = capacity < wire->greeting_left ? capacity : wire->greeting_left;
    memcpy(room, wire->greeting + sizeof wire->greeting - wire->greeting_left, length);
    wire->greeting_left -= length;
    return (int)length;
}

static void read_socket(repl__wire *wire)
{
    uint8_t *bytes = malloc(READ_BYTES);
    ssize_t length = bytes ? recv(wire->fd, bytes, READ_BYTES, 0) : -1;
    /* A short read has emptied the socket. */
    wire->reads_left = length < READ_BYTES ? 0 : wire->reads_left - 1;
    if (length < 0 && errno != EAGAIN && errno != EINTR)
        wire->read_errno = errno;
    wire->has_ended = length == 0;
    if (length <= 0) {
        free(bytes);
        return;
    }
    wire->unread = bytes;
    wire->unread_start = 0;
    wire->unread_end = (size_t)length;
}

static int read_bytes(BIO *bio, char *room, int capacity)
{
    repl__wire *wire = ossl.BIO_get_data(bio);
    ossl.BIO_clear_retry_flags(bio);
    if (wire->greeting_left)
        return read_greeting(wire, room, (size_t)capacity);
    if (!wire->unread && wire->reads_left > 0)
        read_socket(wire);
    if (!wire->unread) {
        if (!wire->read_errno && !wire->has_ended)
            ossl.BIO_set_retry_read(bio);
        return wire->has_ended ? 0 : -1;
    }
    size_t left = wire->unread_end - wire->unread_start;
    size_t length = (size_t)capacity < left ? (size_t)capacity : left;
    memcpy(room, wire->unread + wire->unread_start, length);
    wire->unread_start += length;
    if (length == left) {
        free(wire->unread);
        wire->unread = NULL;
    }
    return (int)length;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

BIO_METHOD *repl__wire_method_new(void)
{
    BIO_METHOD *method = ossl.BIO_meth_new(BIO_TYPE_SOURCE_SINK, "librepl-host");
    if (method) {
        ossl.BIO_meth_set_write(method, write_bytes);
        ossl.BIO_meth_set_read(method, read_bytes);
        ossl.BIO_meth_set_ctrl(method, control);
    }
    return method;
}

BIO *repl__wire_bio_new(const BIO_METHOD *method, repl__wire *wire)
{
    BIO *bio = ossl.BIO_new(method);
    if (bio) {
        ossl.BIO_set_data(bio, wire);
        ossl.BIO_set_init(bio, 1);
    }
    return bio;
}

/* The BIO between a session and its socket. OpenSSL would make a system call for each record of
 * 16 KB; this one gathers them. It takes every write, so OpenSSL never has to repeat one.
 *
 * It also reads ahead. OpenSSL's own read-ahead moves all that it holds for each record, and
 * librdkafka sends a record for each message. */
#ifndef HOST_TLS_WIRE_H
#define HOST_TLS_WIRE_H

#include "../tls.h"
#include "openssl.h"

/* How much is encrypted for one send. It is also the most that waits for a peer that is slow. */
#define WIRE_ROUND_BYTES (128 << 10)

/* Shared by a host's wires. It is empty between their calls. */
typedef struct repl__wire_buffer {
    size_t length;
    uint8_t bytes[WIRE_ROUND_BYTES + 4096];
} repl__wire_buffer;

/* Zero it, then set fd and gathered. */
typedef struct repl__wire {
    int fd;
    repl__wire_buffer *gathered;
    uint8_t *unsent; /* What the socket had no room for, or NULL. */
    size_t unsent_start, unsent_end;
    uint8_t greeting[TLS_GREETING_BYTES]; /* Its last greeting_left bytes are read first. */
    size_t greeting_left;
    uint8_t *unread; /* What OpenSSL has not asked for yet, or NULL. */
    size_t unread_start, unread_end;
    int reads_left;
    int read_errno, send_errno;
    bool has_ended;
} repl__wire;

/* Both give NULL if memory is short. */
BIO_METHOD *repl__wire_method_new(void);
BIO *repl__wire_bio_new(const BIO_METHOD *method, repl__wire *wire);
/* Sends what it can. Call it after each call of OpenSSL that may have written. */
void repl__wire_flush(repl__wire *wire);
void repl__wire_release(repl__wire *wire);

#endif

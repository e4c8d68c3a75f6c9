/* A connection, accepted or dialed. The host owns the socket and moves the bytes.
 *
 * One handle stands for one socket. The host gets it from the call that accepts a connection, or
 * from a CONNECT event, and gives it back with repl_conn_lost, exactly once. */
#ifndef LIBREPL_CONN_H
#define LIBREPL_CONN_H

#include <librepl/env.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct repl_conn repl_conn;

/* The subject of each is a repl_conn. */
#define REPL_EVENT_CONN_CONNECT 300  /* Dial its host and port; report connected or lost. */
#define REPL_EVENT_CONN_WRITABLE 301 /* Its output has new bytes. */
#define REPL_EVENT_CONN_READABLE 302 /* It takes input again, after REPL_EAGAIN. */
#define REPL_EVENT_CONN_CLOSE 303    /* Close the socket and call repl_conn_lost. */

/* Kafka's security protocols. The host speaks TLS where the SSL bit is set. */
#define REPL_PROTOCOL_PLAINTEXT 0
#define REPL_PROTOCOL_SSL 1
#define REPL_PROTOCOL_SASL_PLAINTEXT 2
#define REPL_PROTOCOL_SASL_SSL 3

#define REPL_LISTENER_INTER_BROKER 1 /* Nodes reach each other through it. */
#define REPL_LISTENER_CONTROLLER 2   /* It is in controller.listener.names. */
#define REPL_LISTENER_ADVERTISED 4   /* It is in advertised.listeners. */

typedef struct repl_listener {
    uint32_t size;
    uint32_t flags;          /* REPL_LISTENER_* */
    uint32_t protocol;       /* REPL_PROTOCOL_* */
    int32_t port;            /* 0 for any. */
    int32_t advertised_port; /* Without ADVERTISED, both advertised fields repeat the others. */
    char name[256];          /* In capitals. */
    char host[256];          /* Empty for every interface. */
    char advertised_host[256];
} repl_listener;

/* The listeners that the settings describe, by index from 0; REPL_EEND after the last. */
int repl_engine_listener_at(const repl_engine *engine, size_t index, repl_listener *out,
                            repl_error *err);

/* What to speak on it, and the listener whose settings apply: empty when dialing as a client. */
uint32_t repl_conn_protocol(const repl_conn *conn);
const char *repl_conn_listener(const repl_conn *conn);

void repl_conn_set_user(repl_conn *conn, void *user);
void *repl_conn_user(const repl_conn *conn);
/* The other end. */
const char *repl_conn_host(const repl_conn *conn);
int32_t repl_conn_port(const repl_conn *conn);
/* Why the library asked to close it; empty if it has not, or if nothing went wrong. */
const char *repl_conn_close_reason(const repl_conn *conn);

int repl_conn_connected(repl_conn *conn, repl_error *err);
/* The socket is closed or could not be opened. Frees the handle. reason may be NULL. */
int repl_conn_lost(repl_conn *conn, const char *reason, repl_error *err);

/* Takes input, cut anywhere. REPL_EAGAIN means that *taken is less than length: keep the rest, and
 * read no more, until READABLE. Bad input is not an error of the call: it raises CLOSE. */
int repl_conn_receive(repl_conn *conn, const void *data, size_t length, size_t *taken,
                      repl_error *err);
/* The same with no copy: lends room to read into, or gives REPL_EAGAIN. The room is valid until
 * the next call into the engine, which must be repl_conn_received if any byte was read. */
int repl_conn_receive_buffer(repl_conn *conn, uint8_t **data, size_t *capacity, repl_error *err);
int repl_conn_received(repl_conn *conn, size_t length, repl_error *err);

/* The bytes to send. The connection owns it. */
repl_output *repl_conn_output(repl_conn *conn);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif

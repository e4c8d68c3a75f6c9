/* An accepted connection, which runs its requests and sends their replies in order. */
#ifndef REPL_SERVER_SERVER_CONN_H
#define REPL_SERVER_SERVER_CONN_H

#include "net/loopback.h"
#include "server/request.h"

typedef struct repl__server_conn repl__server_conn;

/* State that a handler keeps from one request of a connection to the next. */
typedef struct repl__conn_state {
    /* The connection has closed, and its requests are gone. */
    void (*release)(struct repl__conn_state *state);
    /* Private. */
    repl__link link;
    const repl__handler *handler;
} repl__conn_state;

/* What this request's handler has kept on this request's connection, or NULL. */
repl__conn_state *repl__conn_state_of(const repl__request *request);
void repl__conn_state_keep(const repl__request *request, repl__conn_state *state);

/* For a client over its quota: the next request of this connection waits that long. */
void repl__request_throttle(const repl__request *request, int32_t pause_ms);

/* For a listener's repl__local_server. */
int repl__server_conn_accept_local(repl__local_server *local, repl_conn **out, repl_error *err);

/* NULL on a listener without SASL. */
struct repl__session *repl__session_of(const repl__request *request);

/* Cancels its requests and frees it. reason is NULL if there is nothing to tell the host. */
void repl__server_conn_close(repl__server_conn *self, const char *reason);
/* One of its requests has made progress. */
void repl__server_conn_wake(repl__server_conn *self);

#endif

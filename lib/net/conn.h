/* The library's side of a connection: whole frames in, an output to write to.
 *
 * The host and one owner share a connection. The owner's share ends when it calls
 * repl__conn_close, or when its closed function is called; it must not use the handle afterward. */
#ifndef REPL_NET_CONN_H
#define REPL_NET_CONN_H

#include <librepl/conn.h>

#include "base/engine.h"
#include "net/address.h"
#include "net/listeners.h"

/* The memory that accepted connections share: repl.connections.max.buffer.bytes for requests on
 * their way in, and as much again for responses that peers have not read. */
typedef struct repl__conn_pool {
    size_t count;
    size_t input_bytes, output_bytes;
    uint64_t received_bytes, sent_bytes; /* So far. */
    bool is_unlimited;                   /* By max.connections. */
    /* Private. */
    repl__link starved, sending;
    repl_conn *overdrawn;
} repl__conn_pool;

typedef struct repl__conn_hooks {
    /* One frame, without its length. It may be changed in place. The result is
     * - 0: it is used up, and valid no longer;
     * - REPL_EAGAIN: the connection pauses. The frame stays where it is, and comes again on resume;
     * - any other, with err filled: the connection closes, and closed is called. */
    int (*frame)(void *owner, uint8_t *data, size_t length, repl_error *err);
    /* The host lost it, or the peer passed a limit. Never called from inside a repl__conn_ call. */
    void (*closed)(void *owner, const repl_error *cause);
    void (*connected)(void *owner); /* Only for a dialed one. */
} repl__conn_hooks;

/* Close all its connections before the pool goes; it owns nothing else. */
void repl__conn_pool_init(repl__conn_pool *pool);

/* Applies socket.request.max.bytes, max.connections (REPL_ELIMIT), connections.max.idle.ms and the
 * pool's budget. No frame is delivered while the peer leaves much output unread. peer may be NULL.
 */
int repl__conn_accept(repl_engine *engine, repl__conn_pool *pool, const repl__address *peer,
                      const repl__conn_hooks *hooks, void *owner, repl_conn **out, repl_error *err);
/* Raises CONNECT. */
int repl__conn_dial(repl_engine *engine, const repl__address *peer, const repl__conn_hooks *hooks,
                    void *owner, repl_conn **out, repl_error *err);
/* For a new connection, which is plain text until then. */
void repl__conn_set_listener(repl_conn *conn, const char *listener, uint32_t protocol);
/* Names the setting that bounds later frames, and its value, or with 0 takes the engine's. */
void repl__conn_limit_frames(repl_conn *conn, repl__setting_id setting, int64_t most_bytes);
/* Raises CLOSE. Allowed inside the hooks. reason is NULL if nothing went wrong. */
void repl__conn_close(repl_conn *conn, const char *reason);

/* Call it after writing to repl_conn_output(conn). */
void repl__conn_flush(repl_conn *conn);
/* Ends the pause that the frame hook asked for. Delivery resumes from a task. */
void repl__conn_resume(repl_conn *conn);
/* How long ago the last bytes came. */
int64_t repl__conn_silence_ms(const repl_conn *conn);

/* For net/loopback.c, on a new connection: the task is posted in place of every event. */
void repl__conn_set_driver(repl_conn *conn, repl__task *driver);
bool repl__conn_is_closing(const repl_conn *conn);

#endif

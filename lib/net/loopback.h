/* A connection to a server on the same engine. The library moves its bytes itself, so the host sees
 * no event and opens no socket, and requests take the same way as those from any other node. */
#ifndef REPL_NET_LOOPBACK_H
#define REPL_NET_LOOPBACK_H

#include "net/conn.h"

/* Embed it in the server's state. */
typedef struct repl__local_server {
    /* Serves a new connection from repl__conn_accept. */
    int (*accept)(struct repl__local_server *self, repl_conn **out, repl_error *err);
} repl__local_server;

/* For its owner, the connection behaves as one from repl__conn_dial. */
int repl__loopback_dial(repl_engine *engine, repl__local_server *server,
                        const repl__conn_hooks *hooks, void *owner, repl_conn **out,
                        repl_error *err);

#endif

/* Requests to the nodes of a cluster by id. Each node gets one connection when it is first needed,
 * which follows it to a new address. Requests to this node itself are delivered in process.
 *
 * A connection carries one request at a time, so a long poll needs a repl__client of its own. */
#ifndef REPL_NET_PEERS_H
#define REPL_NET_PEERS_H

#include "net/client.h"

/* Embed it, and set all but the private part. */
typedef struct repl__peers {
    repl_engine *engine;
    /* Where a node is now, or NULL. It is not asked about local_id. */
    const repl__address *(*locate)(struct repl__peers *self, int32_t node_id);
    int32_t local_id;
    repl__local_server *local_server;
    /* Private. */
    struct repl__peer_client *clients;
    size_t count, capacity;
} repl__peers;

/* repl__client_submit, to that node. REPL_ENOTFOUND if it has no address. After any failure the
 * call's done function is not called. */
int repl__peers_send(repl__peers *self, int32_t node_id, repl__call *call, repl_error *err);
/* Cancels every call and closes the connections. It may be repeated. */
void repl__peers_close(repl__peers *self);

#endif

/* A node's listeners: their sockets, the addresses that they advertise, and who is let in. */
#ifndef HOST_LISTENERS_H
#define HOST_LISTENERS_H

#include "acceptor.h"
#include "handshakes.h"

typedef struct repl__door {
    struct repl__listeners *all;
    repl_listener listener;
    repl__acceptor acceptor;
    char address[272]; /* The advertised one, as HOST:PORT. */
} repl__door;

/* Zeroed is empty. */
typedef struct repl__listeners {
    repl__sockets *sockets;
    repl_node *node;
    repl__door *doors;
    size_t count;
    repl__handshakes handshakes;
    repl__address_ranges peers;
    size_t socket_budget, most_per_address;
    repl__address_limit *overrides;
    size_t override_count;
} repl__listeners;

/* Reads the settings, and opens no socket. Release it after a failure too. */
int repl__listeners_read(repl__listeners *self, repl__sockets *sockets, repl_error *err);
/* Clients wait in the sockets' queues from now on. */
int repl__listeners_bind(repl__listeners *self, repl_error *err);
/* Puts the addresses that were bound into advertised.listeners, for the node. */
int repl__listeners_advertise(const repl__listeners *self, repl_error *err);
int repl__listeners_start(repl__listeners *self, repl_node *node, repl_error *err);
/* A NULL name is the broker's first. NULL if there is none. */
const repl__door *repl__listeners_find(const repl__listeners *self, const char *name);
/* Takes no more connections. */
void repl__listeners_close(repl__listeners *self);
void repl__listeners_release(repl__listeners *self);

#endif

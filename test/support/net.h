/* Connections between engines, piped in memory. */
#ifndef TEST_SUPPORT_NET_H
#define TEST_SUPPORT_NET_H

#include <librepl/conn.h>

#include "support/world.h"

typedef struct net net;

/* Takes a connection on the listening side, or refuses it with a result other than 0. */
typedef int (*net_accept_fn)(void *context, repl_conn **out);
typedef void (*net_event_fn)(void *context, world *w, const repl_event *event);

net *net_new(uint64_t seed);
/* Loses every connection first, so call it before world_free. */
void net_free(net *n);

/* From now on the net takes the world's events, and runs its jobs and clock. */
void net_join(net *n, world *w);
/* Gets the events that are not about connections. By default they are dropped. */
void net_on_event(net *n, net_event_fn handle, void *context);
/* Dials to this port, on any host, reach the world. A NULL accept stops listening. */
void net_listen(net *n, world *w, int32_t port, net_accept_fn accept, void *context);

/* Cuts the bytes into pieces of random size up to this; 0 for no cutting. */
void net_set_piece_bytes(net *n, size_t most_bytes);
/* While held, no byte moves to or from the world, and dials to it get no answer. */
void net_hold(net *n, world *w, bool held);
/* Asked before a dial completes, and before bytes or a close move; false means not now. */
typedef bool (*net_gate_fn)(void *context, world *from, world *to);
void net_set_gate(net *n, net_gate_fn gate, void *context);
/* Loses the world's connections, at both ends. */
void net_cut(net *n, world *w);
/* For a world that is about to be killed: only its peers hear of the loss. It stops listening. */
void net_abandon(net *n, world *w);

/* One pass over events, jobs and pipes. Returns whether anything happened. */
bool net_step(net *n);
/* Steps until nothing happens. */
void net_run(net *n);
/* Moves every world's clock together, running the net at each deadline on the way. */
void net_advance(net *n, int64_t ms);

size_t net_open_pipes(const net *n);
uint64_t net_bytes_moved(const net *n);

#endif

/* Dials the library's connections, and moves each one's bytes through its socket. */
#ifndef HOST_CHANNEL_H
#define HOST_CHANNEL_H

#include "loop.h"

typedef struct repl__sockets {
    repl__loop *loop;
    struct channel *first;
    size_t count;
} repl__sockets;

/* Takes over a connected, non-blocking socket and moves conn's bytes through it. If that fails, it
 * closes the socket and reports conn as lost. */
void repl__sockets_adopt(repl__sockets *sockets, int fd, repl_conn *conn);
/* How many serve connections with this repl_conn_host. */
size_t repl__sockets_count_with(const repl__sockets *sockets, const char *host);
/* False if the event is not about a connection. */
bool repl__sockets_handle_event(repl__sockets *sockets, const repl_event *event);
/* Reports every connection as lost. */
void repl__sockets_close_all(repl__sockets *sockets);

#endif

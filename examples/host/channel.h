/* Dials the library's connections, and moves each one's bytes through its socket. */
#ifndef HOST_CHANNEL_H
#define HOST_CHANNEL_H

#include "tls.h"

typedef struct repl__sockets {
    repl__loop *loop;
    struct channel *first;
    size_t count;
    const repl__tls_ops *tls_ops; /* With tls: NULL until a listener or a connection needs them. */
    repl__tls *tls;
} repl__sockets;

/* Reads the key and trust stores of that side now, so that a fault in them shows at the start. */
int repl__sockets_prepare_tls(repl__sockets *sockets, const repl__tls_side *side, repl_error *err);
/* The same for dialing as a client, if security.protocol asks for TLS. */
int repl__sockets_prepare_client(repl__sockets *sockets, repl_error *err);

/* Takes over a connected, non-blocking socket and moves conn's bytes through it. If that fails, it
 * closes the socket and reports conn as lost. session is NULL for plain text. */
void repl__sockets_adopt(repl__sockets *sockets, int fd, repl__tls_session *session,
                         repl_conn *conn);
/* How many serve connections with this repl_conn_host. */
size_t repl__sockets_count_with(const repl__sockets *sockets, const char *host);
/* False if the event is not about a connection. */
bool repl__sockets_handle_event(repl__sockets *sockets, const repl_event *event);
/* Reports every connection as lost, and forgets the keys. */
void repl__sockets_close_all(repl__sockets *sockets);

#endif

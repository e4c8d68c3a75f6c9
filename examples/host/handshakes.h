/* Accepted connections whose TLS handshake has not ended. Nothing is known of who they are, so each
 * gets little time, and few at once get the memory of a session. */
#ifndef HOST_HANDSHAKES_H
#define HOST_HANDSHAKES_H

#include "address.h"
#include "channel.h"

/* Takes over the socket and the session. principal may be NULL. */
typedef void (*repl__secured_fn)(void *context, int fd, repl__tls_session *session,
                                 const repl__remote_address *from, const char *principal);

/* Zero it, then set sockets and secured. */
typedef struct repl__handshakes {
    repl__sockets *sockets;
    repl__secured_fn secured;
    size_t count;
    /* Private. */
    struct handshake *oldest, *newest;
    size_t session_count;
    repl__alarm deadline;
} repl__handshakes;

/* Takes over the socket. The listener must outlast the handshake. */
void repl__handshakes_add(repl__handshakes *all, int fd, const repl__remote_address *from,
                          const repl_listener *listener, void *context);
size_t repl__handshakes_count_with(const repl__handshakes *all, const char *host);
void repl__handshakes_close(repl__handshakes *all);

#endif

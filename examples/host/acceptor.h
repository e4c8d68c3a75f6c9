/* A listening socket in the loop. */
#ifndef HOST_ACCEPTOR_H
#define HOST_ACCEPTOR_H

#include "address.h"
#include "loop.h"

/* Takes over a non-blocking socket. */
typedef void (*repl__accepted_fn)(void *context, int fd, const repl__remote_address *from);

/* Zeroed is closed. */
typedef struct repl__acceptor {
    repl__loop *loop;
    repl__bound_socket socket;
    /* Private. */
    repl__accepted_fn accepted;
    void *context;
    repl__watch watch;
    repl__alarm pause;
} repl__acceptor;

/* Clients wait in the socket's queue until it is started. */
int repl__acceptor_bind(repl__acceptor *self, repl__loop *loop, const char *host, int32_t port,
                        repl_error *err);
/* Says what anyone can do there, if it is bound beyond loopback. */
void repl__acceptor_warn_if_open(const repl__acceptor *self, const char *exposed);
int repl__acceptor_start(repl__acceptor *self, repl__accepted_fn accepted, void *context,
                         repl_error *err);
void repl__acceptor_close(repl__acceptor *self);

#endif

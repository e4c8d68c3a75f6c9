/* A listening socket in the loop. */
#ifndef REPLD_ACCEPTOR_H
#define REPLD_ACCEPTOR_H

#include "address.h"
#include "common/loop.h"

/* Zero it, and set all but the private part. */
typedef struct acceptor {
    loop *io;
    /* Takes over a non-blocking socket. */
    void (*accepted)(void *context, int fd, const remote_address *from);
    void *context;
    bound_socket socket;
    /* Private. */
    loop_watch watch;
    loop_timer pause;
} acceptor;

/* Until this is called, clients wait in the socket's queue. Returns 0 or an errno value. */
int acceptor_start(acceptor *self);
/* Closes the socket. Does nothing to an acceptor with no loop. */
void acceptor_close(acceptor *self);

#endif

/* The host's repl_authorize_fn, as the server's authorizer. */
#ifndef REPL_NODE_HOST_AUTHORIZER_H
#define REPL_NODE_HOST_AUTHORIZER_H

#include <librepl/node.h>

#include "server/server.h"

typedef struct repl__host_authorizer {
    repl__authorizer base;
    repl_authorize_fn authorize;
    void *user;
} repl__host_authorizer;

/* Does nothing if authorize is NULL. */
void repl__host_authorizer_install(repl__host_authorizer *self, repl__server *server,
                                   repl_authorize_fn authorize, void *user);

#endif

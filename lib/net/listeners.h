/* What the settings say about listeners: which there are, the protocol of each, and which one a
 * dialed connection belongs to. repl_engine_listener_at is the public side. */
#ifndef REPL_NET_LISTENERS_H
#define REPL_NET_LISTENERS_H

#include <librepl/conn.h>

#include "base/engine.h"

#define REPL__LISTENER_NAME_BYTES 256
#define REPL__MOST_LISTENERS 32

/* What this engine is to the server that it dials. */
typedef enum repl__dial_role {
    REPL__DIAL_AS_CLIENT,    /* No listener, and security.protocol. */
    REPL__DIAL_AS_PEER,      /* The inter-broker listener. */
    REPL__DIAL_TO_CONTROLLER /* The first of controller.listener.names. */
} repl__dial_role;

/* Stores the listener's name and its REPL_PROTOCOL_*. */
int repl__dial_listener(const repl_engine *engine, repl__dial_role role,
                        char name[REPL__LISTENER_NAME_BYTES], uint32_t *protocol, repl_error *err);

#endif

/* A server on a test's net that says what the test tells it to. It answers ApiVersions itself, and
 * keeps every other request, decoded, until the test answers it or its connection ends. */
#ifndef TEST_SUPPORT_PUPPET_H
#define TEST_SUPPORT_PUPPET_H

#include "net/conn.h"
#include "protocol/frame.h"
#include "support/net.h"

#define PUPPET_CONNECTIONS 8

typedef struct puppet_request {
    const repl__api *api; /* NULL while none is waiting. */
    repl__request_header header;
    void *body;
    /* Private. */
    struct puppet *server;
    repl_conn *conn;
    repl__arena arena;
    repl__buffer frame;
} puppet_request;

typedef struct puppet {
    /* Sees each request as it arrives, and may answer it. May be NULL. */
    void (*on_request)(void *context, puppet_request *request);
    void *context;
    const repl__api *capped_api; /* Offered only up to capped_version; not at all if that is -1. */
    int16_t capped_version;
    size_t connections_so_far;
    /* Private. */
    net *n;
    world *w;
    int32_t port;
    repl__conn_pool pool;
    puppet_request slots[PUPPET_CONNECTIONS];
} puppet;

puppet *puppet_new(net *n, world *w, int32_t port);
void puppet_free(puppet *server);

/* A request of this API that is waiting, or NULL. */
puppet_request *puppet_waiting(puppet *server, const repl__api *api);
/* Runs the net and its clocks until there is one. Fails the test after a virtual minute. */
puppet_request *puppet_expect(puppet *server, const repl__api *api);
/* The net has to run before the response arrives. */
void puppet_answer(puppet_request *request, const void *response);
void puppet_hang_up(puppet_request *request);

#endif

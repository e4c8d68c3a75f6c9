/* A server is a set of accepted connections that share limits and an authorizer. Each came in
 * through a listener, whose table says which handler serves which request. */
#ifndef REPL_SERVER_SERVER_H
#define REPL_SERVER_SERVER_H

#include "net/loopback.h"
#include "protocol/api_versions.h"
#include "server/request.h"

#define REPL__API_KEY_LIMIT 128

typedef struct repl__server {
    repl_engine *engine;
    repl__authorizer *authorizer;    /* NULL allows everything. Set it before anything is served. */
    struct repl__security *security; /* May be NULL, and is set as early. */
    repl__conn_pool pool;
    uint64_t requests, bad_requests, denials; /* So far. */
    /* Private. */
    repl__link conns, spare_requests;
    size_t spare_request_count;
    size_t waiting_bytes; /* Held by requests that have not been answered. */
} repl__server;

typedef struct repl__api_route {
    const repl__handler *handler; /* NULL if the request is not served. */
    void *service;
} repl__api_route;

typedef struct repl__listener {
    repl__server *server;
    char name[REPL__LISTENER_NAME_BYTES];
    uint32_t protocol; /* REPL_PROTOCOL_* */
    bool is_inter_broker, is_controller;
    repl__address advertised; /* Of a twin. */
    /* If not NULL, it serves what that one serves, and its own routes are not used. */
    const struct repl__listener *twin;
    repl__local_server local;                    /* For reaching it from the same engine. */
    repl__api_route routes[REPL__API_KEY_LIMIT]; /* By API key. */
    repl__api_route guest;
} repl__listener;

void repl__server_init(repl__server *server, repl_engine *engine);
/* Closes every connection, which cancels its requests. It may be repeated. */
void repl__server_close(repl__server *server);
bool repl__server_enforces_acls(const repl__server *server);

/* It serves nothing at first. */
int repl__listener_init(repl__listener *listener, repl__server *server, const char *name,
                        repl_error *err);
/* Replaces any handler of the same API. Its requests get this service. */
void repl__listener_add(repl__listener *listener, const repl__handler *handler, void *service);
/* Gives this handler the requests that it claims, ahead of the handler of the same API. There is
 * room for one guest. */
void repl__listener_add_guest(repl__listener *listener, const repl__handler *handler,
                              void *service);
/* NULL if no handler has the key, which may be any number. */
const repl__api_route *repl__listener_route(const repl__listener *listener, int16_t key);
const repl__api_route *repl__listener_guest(const repl__listener *listener);
/* Lists what it serves, for ApiVersions. False if the arena is full. */
bool repl__listener_list_apis(const repl__listener *listener, repl__arena *arena,
                              repl__api_versions_response *reply);

/* Serves a connection that the host accepted from `from`, which may be NULL. user becomes its
 * repl_conn_user before the authorizer sees it. principal is TYPE:NAME, from the other end's
 * certificate, or NULL for User:ANONYMOUS. */
int repl__listener_accept(repl__listener *listener, const repl__address *from, bool is_peer,
                          const char *principal, void *user, repl_conn **out, repl_error *err);

#endif

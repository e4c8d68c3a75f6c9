/* Just enough HTTP to serve one page of text, at /metrics and at /. */
#ifndef HOST_HTTP_H
#define HOST_HTTP_H

#include <stdio.h>

#include "acceptor.h"

#define HTTP_CLIENTS 8

typedef struct http_client {
    struct repl__http_server *server; /* NULL while the slot is free. */
    repl__watch watch;
    char request[8192];
    size_t request_length;
    char *response;
    size_t response_length, sent_length;
} http_client;

/* Zero it, set print_page and context, and bind door. */
typedef struct repl__http_server {
    repl__acceptor door;
    void (*print_page)(void *context, FILE *out);
    void *context;
    /* Private. */
    http_client clients[HTTP_CLIENTS];
    size_t next_slot;
} repl__http_server;

int repl__http_start(repl__http_server *server, repl_error *err);
void repl__http_close(repl__http_server *server);

#endif

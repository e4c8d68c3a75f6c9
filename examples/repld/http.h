/* Just enough HTTP to serve one page of text, at /metrics and at /. */
#ifndef REPLD_HTTP_H
#define REPLD_HTTP_H

#include <stdio.h>

#include "acceptor.h"

#define HTTP_CLIENTS 8

typedef struct http_client {
    struct http_server *server; /* NULL while the slot is free. */
    loop_watch watch;
    char request[8192];
    size_t request_length;
    char *response;
    size_t response_length, sent_length;
} http_client;

/* Zero it, then set print_page, context, and the io and socket of door. */
typedef struct http_server {
    acceptor door;
    void (*print_page)(void *context, FILE *out);
    void *context;
    /* Private. */
    http_client clients[HTTP_CLIENTS];
    size_t next_slot;
} http_server;

int http_start(http_server *server); /* Returns 0 or an errno value. */
void http_close(http_server *server);

#endif

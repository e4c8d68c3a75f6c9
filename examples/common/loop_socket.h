/* The part of the loop that moves a connection's bytes through its socket. Private to the loop. */
#ifndef EXAMPLES_COMMON_LOOP_SOCKET_H
#define EXAMPLES_COMMON_LOOP_SOCKET_H

#include "loop.h"
#include "loop_pool.h"

typedef struct socket_set {
    loop *io;
    pool *resolver; /* Apart from the job threads, so that a slow name server delays no fsync. */
    struct channel *first;
    size_t count;
} socket_set;

void sockets_adopt(socket_set *sockets, int fd, repl_conn *conn);
size_t sockets_count_with(const socket_set *sockets, const char *host);
/* False if the event is not about a connection. */
bool sockets_handle_event(socket_set *sockets, const repl_event *event);
/* Goes on with the connections whose names have been looked up. */
void sockets_collect_names(socket_set *sockets);
/* Reports every connection as lost, and frees the resolver. */
void sockets_close_all(socket_set *sockets);

#endif

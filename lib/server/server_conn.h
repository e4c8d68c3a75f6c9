/* An accepted connection: its requests in order, and what it is allowed to do. */
#ifndef REPL_SERVER_SERVER_CONN_H
#define REPL_SERVER_SERVER_CONN_H

#include "broker/broker.h"

typedef struct repl__server_conn repl__server_conn;

/* Asks the host. topic may be NULL. */
bool repl__server_conn_may(repl__server_conn *server_conn, uint32_t operation, const char *topic);
/* The same for a name from the wire, which may be anything. The result is a wire error. */
int16_t repl__server_conn_check_topic(repl__server_conn *server_conn, uint32_t operation,
                                      repl__span name);
/* Whether the host marked it as a peer, and allows it to act as one. */
bool repl__server_conn_is_replica(repl__server_conn *server_conn);

const char *repl__server_conn_host(const repl__server_conn *server_conn); /* Empty if unknown. */

/* One of its requests has made progress. */
void repl__server_conn_wake(repl__server_conn *server_conn);

void repl__server_close(repl_node *node);

/* For repl__replica_hooks, with the node as user. */
bool repl__server_conn_may_read(void *user, void *channel_user, const char *topic);
void repl__server_conn_explain_missing(void *user, const repl_fetch_query *query, const char *topic,
                                       const repl_uuid *topic_id, int32_t index,
                                       repl_fetch_answer *answer);

#endif

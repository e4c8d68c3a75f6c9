/* An accepted connection: its requests in order, and what it is allowed to do. */
#ifndef REPL_NODE_SERVER_CONN_H
#define REPL_NODE_SERVER_CONN_H

#include "node/node.h"

typedef struct repl__caller repl__caller;

/* Asks the host. topic may be NULL. */
bool repl__caller_may(repl__caller *caller, uint32_t operation, const char *topic);
/* The same for a name from the wire, which may be anything. The result is a wire error. */
int16_t repl__caller_check_topic(repl__caller *caller, uint32_t operation, repl__span name);
/* Whether the host marked it as a peer, and allows it to act as one. */
bool repl__caller_is_replica(repl__caller *caller);

const char *repl__caller_host(const repl__caller *caller); /* Empty if unknown. */

/* One of its requests has made progress. */
void repl__caller_wake(repl__caller *caller);

void repl__node_drop_callers(repl_node *node);

/* For repl__replica_hooks, with the node as user. */
bool repl__caller_may_read(void *user, void *channel_user, const char *topic);
void repl__caller_explain_missing(void *user, const repl_fetch_query *query, const char *topic,
                                  const repl_uuid *topic_id, int32_t index,
                                  repl_fetch_answer *answer);

#endif

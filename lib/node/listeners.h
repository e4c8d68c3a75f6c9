/* A node's listeners, as the settings describe them under REPL_NODE_LISTENERS. The inter-broker
 * one is node->listener, and each other is a twin of that or of the controller's. */
#ifndef REPL_NODE_LISTENERS_H
#define REPL_NODE_LISTENERS_H

#include "node/node.h"

/* Sets them up, in place of the one that options names. */
int repl__node_read_listeners(repl_node *node, repl_node_options *options, repl_error *err);
/* Fails with a message that names it. */
int repl__node_find_listener(repl_node *node, const char *name, repl__listener **out,
                             repl_error *err);
/* What the broker registers, with the inter-broker one first. Returns how many. */
size_t repl__node_list_listeners(const repl_node *node,
                                 repl__advertised_listener list[REPL__MOST_LISTENERS]);

#endif

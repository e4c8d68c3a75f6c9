/* Opens and stops the stores of a node's directories. One of them is the main one, broker.store,
 * which has the node's own files: the one with the metadata log, or else the first that is online.
 * As in Kafka, a node outlives any disk but the one with its metadata log, and the last. */
#ifndef REPL_NODE_DATA_DIRS_H
#define REPL_NODE_DATA_DIRS_H

#include "node/node.h"

/* Makes broker.dirs, and changes nothing on disk. *main_path lasts as long as they do. */
int repl__data_dirs_plan(repl_node *node, const char *first, const repl_node_options *options,
                         const char **main_path, repl_error *err);
/* Once the broker has its id. */
int repl__data_dirs_open(repl_node *node, const char *main_path, const repl_node_options *options,
                         repl_error *err);
/* Call it when a store has news. REPL_EAGAIN while one recovers; any other failure is the node's.
 */
int repl__data_dirs_review(repl_node *node, repl_error *err);
/* repl__store_format for each directory. */
int repl__data_dirs_format(repl_node *node, const char *cluster_id, repl_error *err);
/* The broker epoch of the last run, if it stopped cleanly in every directory; else -1. */
int64_t repl__data_dirs_previous_epoch(const repl_node *node);
/* For the clean markers. */
void repl__data_dirs_set_epoch(repl_node *node, int64_t broker_epoch);
/* Stops and closes the stores, and returns whether that is done. It keeps a fault in node->fault.
 */
bool repl__data_dirs_stop(repl_node *node);
void repl__data_dirs_free(repl_node *node);

#endif

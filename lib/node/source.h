/* What following and mirroring share: both learn their partitions by asking another cluster. */
#ifndef REPL_NODE_SOURCE_H
#define REPL_NODE_SOURCE_H

#include "broker/partition.h"
#include "net/metadata_client.h"
#include "node/node.h"

/* Put it first in the mode's state. */
typedef struct repl__source {
    repl__mode base;
    repl__metadata_client *metadata_client;
    int (*use)(struct repl__source *source, const repl__metadata_response *answer, repl_error *err);
    /* Private. */
    uint64_t reported_hash;
} repl__source;

/* use gets each answer while the node has started and none of its own files is being written. Its
 * failure is reported, once for as long as it repeats, and the node goes on asking. */
int repl__source_open(repl__source *source, const char *servers, bool all_topics, repl_error *err);

/* For repl__mode_ops. */
void repl__source_release(repl__mode *base);
void repl__source_leader_doubted(repl__broker *broker);
/* Asks the source again soon. */
void repl__source_refresh(repl__mode *base);

/* Finds or adds the topic that an entry describes. If one here has its name but another id, that
 * one's partitions are passed to stop, and *topic is NULL. */
int repl__source_enter_topic(repl_node *node, const repl__metadata_topic *entry,
                             int (*stop)(repl__partition *, repl_error *), repl__topic **topic,
                             repl_error *err);

#endif

/* A node's own metadata log, as a KRaft quorum of one. Its folder is as Kafka keeps it, so either
 * can follow the other there. A record commits when it has been synced. */
#ifndef REPL_QUORUM_VOTER_H
#define REPL_QUORUM_VOTER_H

#include "net/address.h"
#include "quorum/led_log.h"

/* For a log that Kafka must not take for its own. Kafka refuses to start beside an unknown folder,
 * but skips every partition of the metadata topic, and opens only partition 0 as its log. */
#define REPL__PRIVATE_METADATA_DIRECTORY "__cluster_metadata-1"

/* Everything is copied. */
typedef struct repl__voter_options {
    const char *folder; /* Made if it is missing. The caller holds the lock of its parent. */
    int32_t node_id;
    const char *cluster_id;
    repl_uuid directory_id; /* Of the folder's parent. */
    /* Where observers reach this node. With no name, a dynamic quorum keeps the address it has. */
    const char *listener_name;
    repl__address address;
    /* As controller.quorum.voters, or NULL. Any other node in it is refused. */
    const char *static_voters;
    bool starts_dynamic; /* A log that nobody has formatted records its voter (kraft.version 1). */
} repl__voter_options;

/* Points the texts at copies, which are empty for NULL. Check copies->failed afterwards. */
void repl__voter_options_keep(repl__voter_options *options, repl__arena *copies);
/* The loader must be new. The log loads, and then leads a new epoch or reports a fault. */
int repl__voter_open(repl_engine *engine, repl_meta_loader *loader,
                     const repl__voter_options *options, repl__led_log **out, repl_error *err);
/* The records of a log that repl__voter_open made, while it leads. */
struct repl_log *repl__voter_records(const repl__led_log *log);

#endif

/* Finds brokers and partition leaders with Metadata requests. It asks the bootstrap servers and
 * the brokers that it has heard of in turn, and keeps trying until one answers. */
#ifndef REPL_NET_METADATA_CLIENT_H
#define REPL_NET_METADATA_CLIENT_H

#include "net/address.h"
#include "protocol/metadata.h"

typedef struct repl__finder repl__finder;

/* Neither is called from inside a repl__finder_ call. Both may call any of them. */
typedef struct repl__finder_hooks {
    /* The response is valid until this returns. Leader epochs that cannot be trusted are -1. */
    void (*found)(void *owner, const repl__metadata_response *response);
    void (*failed)(void *owner, const repl_error *cause); /* One attempt did. May be NULL. */
} repl__finder_hooks;

/* bootstrap is a comma-separated list of HOST:PORT. It asks at once, and again every interval_ms,
 * about the topics added so far; with all_topics, about every topic. It never creates one. */
int repl__finder_new(repl_engine *engine, const char *bootstrap, bool all_topics,
                     int64_t interval_ms, const repl__finder_hooks *hooks, void *owner,
                     repl__finder **out, repl_error *err);
void repl__finder_free(repl__finder *finder); /* Accepts NULL. */

/* Topics are counted: one is asked about until it has been removed as often as added. */
int repl__finder_add_topic(repl__finder *finder, const char *name, repl_error *err);
void repl__finder_remove_topic(repl__finder *finder, const char *name);
/* Asks again soon: no sooner than retry.backoff.ms after the last answer. */
void repl__finder_refresh(repl__finder *finder);
/* The same, but asks another server. */
void repl__finder_move_on(repl__finder *finder);
/* From the latest answer; NULL if that did not list the broker. */
const repl__address *repl__finder_broker(const repl__finder *finder, int32_t node_id);

#endif

/* Finds brokers and partition leaders with Metadata requests. It asks the bootstrap servers and
 * the brokers that it has heard of in turn, and keeps trying until one answers. It turns
 * from one that sends nothing for a few seconds, without waiting for the request to time out. */
#ifndef REPL_NET_METADATA_CLIENT_H
#define REPL_NET_METADATA_CLIENT_H

#include "net/address.h"
#include "net/listeners.h"
#include "protocol/metadata.h"

typedef struct repl__metadata_client repl__metadata_client;

/* Neither is called from inside a repl__metadata_client_ call. Both may call any of them. */
typedef struct repl__metadata_client_hooks {
    /* The response is valid until this returns. Leader epochs that cannot be trusted are -1. */
    void (*found)(void *owner, const repl__metadata_response *response);
    void (*failed)(void *owner, const repl_error *cause); /* One attempt did. May be NULL. */
} repl__metadata_client_hooks;

/* bootstrap is a comma-separated list of HOST:PORT. It asks at once, and again every interval_ms,
 * about the topics added so far; with all_topics, about every topic. It never creates one. */
int repl__metadata_client_new(repl_engine *engine, const char *bootstrap, bool all_topics,
                              int64_t interval_ms, const repl__metadata_client_hooks *hooks,
                              void *owner, repl__metadata_client **out, repl_error *err);
void repl__metadata_client_free(repl__metadata_client *self); /* Accepts NULL. */
/* As repl__client_set_role. */
void repl__metadata_client_set_role(repl__metadata_client *self, repl__dial_role role);

/* Topics are counted: one is asked about until it has been removed as often as added. */
int repl__metadata_client_add_topic(repl__metadata_client *self, const char *name, repl_error *err);
void repl__metadata_client_remove_topic(repl__metadata_client *self, const char *name);
/* Asks again soon: no sooner than retry.backoff.ms after the last answer. */
void repl__metadata_client_refresh(repl__metadata_client *self);
/* The same, but asks another server. */
void repl__metadata_client_move_on(repl__metadata_client *self);
/* From the latest answer; NULL if that did not list the broker. */
const repl__address *repl__metadata_client_broker(const repl__metadata_client *self,
                                                  int32_t node_id);

#endif

/* A host's node, with its listeners, tier and metrics. */
#ifndef HOST_SERVICE_H
#define HOST_SERVICE_H

#include "support.h"

/* Where a host's defaults differ from the library's. With no controller to say which topics are
 * tiered, a tier is for all of them. */
#define SERVICE_DEFAULTS "listeners=PLAINTEXT://127.0.0.1:0\nremote.storage.enable=true"

typedef struct repl__service repl__service;

/* These four accept NULL. */

/* Opens the listeners to clients once the node runs, and begins a stop that was asked for. */
void repl__service_advance(repl__service *self, bool wants_stop);
void repl__service_handle_event(repl__service *self, const repl_event *event);
/* The node's last jobs may report progress between these two. */
void repl__service_close(repl__service *self);
void repl__service_free(repl__service *self);

bool repl__service_is_serving(const repl__service *self);
/* 0 until the node has stopped; then REPL_EEND, or the fault. */
int repl__service_outcome(const repl__service *self, bool wants_stop, repl_error *err);

#endif

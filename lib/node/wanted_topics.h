/* The topics that a host has added to a node whose controller may be elsewhere. Each is created, or
 * grown, by the request that a client would send. */
#ifndef REPL_NODE_WANTED_TOPICS_H
#define REPL_NODE_WANTED_TOPICS_H

#include "broker/admin.h"

typedef struct repl__wanted_topics {
    repl__broker *broker;
    repl__task *done; /* Posted whenever none is left. */
    /* Private. */
    repl__link topics;
    bool has_begun;
} repl__wanted_topics;

void repl__wanted_topics_init(repl__wanted_topics *wanted, repl__broker *broker, repl__task *done);
int repl__wanted_topics_add(repl__wanted_topics *wanted, const char *name, int32_t partitions,
                            repl_error *err);
/* The broker is active. Returns whether none is left. */
bool repl__wanted_topics_begin(repl__wanted_topics *wanted);
void repl__wanted_topics_release(repl__wanted_topics *wanted); /* Also for a zeroed one. */

#endif

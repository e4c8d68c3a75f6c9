/* A connection to whichever controller is active. Errands wait while there is none. */
#ifndef REPL_QUORUM_CHANNEL_H
#define REPL_QUORUM_CHANNEL_H

#include "quorum/observer.h"

typedef struct repl__errand {
    repl__call call;
    repl__link link;
} repl__errand;

typedef struct repl__channel {
    repl_observer *observer;
    repl__client *client;
    repl__link waiting;
    repl__timer backoff;
} repl__channel;

int repl__channel_open(repl__channel *channel, repl_observer *observer, repl_error *err);
void repl__channel_close(repl__channel *channel); /* Also for a zeroed one. */
/* Call it when the observer has changed. */
void repl__channel_update(repl__channel *channel);

/* Does nothing to an errand that is under way. */
void repl__channel_send(repl__channel *channel, repl__errand *errand);
/* For a done function. If the call failed or did not reach the active controller, this sends it
 * again after a back-off and returns true. */
bool repl__channel_retried(repl__channel *channel, repl__errand *errand, const repl_error *failure,
                           int kafka_code);
void repl__errand_cancel(repl__errand *errand);

static inline bool repl__errand_pending(const repl__errand *errand)
{
    return repl__linked(&errand->link) || repl__call_pending(&errand->call);
}

#endif

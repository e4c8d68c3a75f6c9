/* A connection to whichever controller is active. Calls wait while there is none. */
#ifndef REPL_QUORUM_CHANNEL_H
#define REPL_QUORUM_CHANNEL_H

#include "quorum/observer.h"

typedef struct repl__channel_call {
    repl__call base;
    repl__link link;
} repl__channel_call;

typedef struct repl__channel {
    repl_engine *engine;
    repl_observer *observer; /* NULL if the controller is on this engine. */
    repl__client *client;
    repl__link waiting;
    repl__retry retry;
    repl__timer backoff;
} repl__channel;

int repl__channel_open(repl__channel *channel, repl_observer *observer, repl_error *err);
int repl__channel_open_local(repl__channel *channel, repl_engine *engine,
                             repl__local_server *controller, repl_error *err);
void repl__channel_close(repl__channel *channel); /* Also for a zeroed one. */
/* Call it when the observer has changed. */
void repl__channel_update(repl__channel *channel);

/* Does nothing to a call that is under way. */
void repl__channel_send(repl__channel *channel, repl__channel_call *request);
/* For a done function. If the call failed or did not reach the active controller, this sends it
 * again after a back-off and returns true. */
bool repl__channel_retried(repl__channel *channel, repl__channel_call *request,
                           const repl_error *failure, int kafka_code);
void repl__channel_call_cancel(repl__channel_call *request);

static inline bool repl__channel_call_pending(const repl__channel_call *request)
{
    return repl__linked(&request->link) || repl__call_pending(&request->base);
}

#endif

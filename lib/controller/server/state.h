/* Shared by the runtime and its handlers. */
#ifndef REPL_CONTROLLER_SERVER_STATE_H
#define REPL_CONTROLLER_SERVER_STATE_H

#include "controller/server/controller_server.h"

struct repl__controller_server {
    repl_engine *engine;
    repl__led_log *log;
    repl__controller_options options; /* Its decider is the one at work. */
    repl__log_tip tip;                /* Its image is NULL unless the controller is active. */
    repl__link queued, decided;
    repl__link unshared; /* Committed operations that wait for a standalone leader's followers. */
    repl__link probes;
    repl__buffer batches;
    repl__handler *handlers; /* One for each of repl__operations. */
    repl__task work, log_changed;
    repl__timer deadline; /* The decider's, or that of the next NoOp. */
    int64_t appended_ms;
    repl_error fault;
    bool closed;
};

/* probes.c. Under fails_over the controller dials a broker that has gone quiet. A refusal shows
 * that its process is gone, so that its session need not be waited out. */

/* Starts those that are due, and returns when the next is, or INT64_MAX. */
int64_t repl__probes_review(repl__controller_server *server);
void repl__probes_end(repl__controller_server *server);

int repl__controller_make_handlers(repl__controller_server *server, repl_error *err);

#endif

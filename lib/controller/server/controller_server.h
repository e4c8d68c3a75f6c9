/* The controller at work. It runs the decider's operations one at a time, appends their records to
 * a led log, and answers each when that has committed. Under leads_alone an admin request also
 * waits until each unfenced follower has applied them. Call it inside repl__enter. Its callbacks
 * run from its own task, and may call anything. */
#ifndef REPL_CONTROLLER_SERVER_CONTROLLER_SERVER_H
#define REPL_CONTROLLER_SERVER_CONTROLLER_SERVER_H

#include "controller/decider.h"
#include "quorum/led_log.h"
#include "server/server.h"

typedef struct repl__controller_server repl__controller_server;

typedef struct repl__controller_options {
    repl__decider decider; /* Its public part. */
    /* Where the controller says that it is. With a NULL name it does not register itself. */
    const char *listener_name;
    repl__address address;
    uint32_t protocol;           /* REPL_PROTOCOL_* */
    const char *broker_listener; /* Under fails_over, the one at which brokers reach each other. */
    const repl_meta_image *bootstrap; /* In place of the log's own. May be NULL. */
    const repl__import *import;       /* For each activation: see repl__activation. May be NULL. */
    /* Asked before an empty log is filled from this image, which may be NULL. A failure is the
     * controller's fault, and nothing is written. May be NULL. */
    int (*may_bootstrap)(void *owner, const repl_meta_image *bootstrap, repl_error *err);
    /* After the log has changed, or the controller has failed. May be NULL. */
    void (*changed)(void *owner);
    void *owner;
} repl__controller_options;

/* The log, and all that the options point at, must outlast it. */
int repl__controller_server_open(repl__led_log *log, const repl__controller_options *options,
                                 repl__controller_server **out, repl_error *err);
/* Cancels every operation. Close the listeners' connections first. Accepts NULL. */
void repl__controller_server_close(repl__controller_server *server);
/* 0, or what has stopped the controller or its log for good. */
int repl__controller_server_fault(const repl__controller_server *server, repl_error *err);

/* Makes it a controller's listener. */
void repl__controller_server_listen(repl__controller_server *server, repl__listener *listener);
/* Adds to a broker's listener what other brokers ask of a controller. */
void repl__controller_server_share(repl__controller_server *server, repl__listener *listener);

/* Embed it in the caller's state, zeroed at first. All that the call points at must last. */
typedef struct repl__controller_op {
    repl__controller_call call;
    /* With no failure, the records have committed and been published, or the reply says why not.
     * After NOT_CONTROLLER, in the reply or as a failure, they may still commit. */
    void (*done)(struct repl__controller_op *op, const repl_error *failure);
    bool was_deposed; /* That is the outcome. */
    /* Private. */
    repl__link link;
    int64_t end_offset, committed_ms;
} repl__controller_op;

/* Operations run in the order of submission. They wait while the log is still loading. */
void repl__controller_submit(repl__controller_server *server, repl__controller_op *op);
/* Safe at any time. One that has been decided takes effect all the same. */
void repl__controller_op_cancel(repl__controller_op *op);

#endif

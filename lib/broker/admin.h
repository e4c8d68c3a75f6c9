/* Asks the controller for something, wherever that is, and waits until this broker shows the
 * result. Clients' requests, creation on first use and the host's own calls all come through here.
 * Nothing here authorizes. */
#ifndef REPL_BROKER_ADMIN_H
#define REPL_BROKER_ADMIN_H

#include "broker/broker.h"
#include "controller/decider.h"
#include "protocol/alter_configs.h"

/* Zero it and fill in the first part. It, and all that it points at, must stay until done. */
typedef struct repl__admin_call {
    repl__controller_call call; /* Its caller is the client, or NULL for this node. */
    repl__span client_id;
    /* How long to wait after the answer, for the image and for the logs of new partitions. */
    int64_t patience_ms;
    /* With no failure the reply is filled in. It is never called from inside a call to this. */
    void (*done)(struct repl__admin_call *self, const repl_error *failure);
    bool is_answered;
    /* Private. */
    repl__broker *broker;
    repl__link link;
    repl__forward *forward;
    repl__task review;
    repl__timer deadline;
    size_t next_item, next_partition; /* What comes before these has been seen to show. */
    repl__altered_resource *verdicts; /* The broker's own, on each resource to be altered. */
} repl__admin_call;

/* The newest version of a request that the controller is known to serve too. */
int16_t repl__admin_version(const repl__broker *broker, const repl__api *api);
/* Gives true in *is_complete if the broker could answer by itself, and done is then not called. */
int repl__admin_start(repl__broker *broker, repl__admin_call *self, bool *is_complete,
                      repl_error *err);
/* Safe at any time. What the controller has received may still take effect. */
void repl__admin_cancel(repl__admin_call *self);
/* These bracket the removal of what a deleted topic leaves elsewhere. DeleteTopics waits for that,
 * since after a crash nothing would tell the topic from one that is merely unknown. */
void repl__admin_begin_cleanup(repl__broker *broker);
void repl__admin_end_cleanup(repl__broker *broker);
/* For a broker that closes, after its lifecycle: calls that have their answers wait no longer. */
void repl__admin_end_all(repl__broker *broker);

#endif

/* Requests to the object store: queues, limits in flight, deadlines and retries.
 *
 * Work in this layer is written as steps that are simply run again. A step calls one of the
 * functions below, which starts a transfer and returns REPL_EAGAIN. When the call's waiter is
 * posted, the step makes the same call and gets the result. */
#ifndef REPL_TIER_TRANSFER_H
#define REPL_TIER_TRANSFER_H

#include <librepl/tier.h>

#include "base/engine.h"

/* Each has its own limit, so that a backlog of one kind does not hold up the others. */
typedef enum repl__lane {
    REPL__LANE_WRITE,
    REPL__LANE_READ,
    REPL__LANE_CATALOG,
    REPL__LANE_TAIL,
    REPL__LANE_COUNT
} repl__lane;

typedef enum repl__verb {
    REPL__VERB_PUT,
    REPL__VERB_GET,
    REPL__VERB_LIST,
    REPL__VERB_REMOVE
} repl__verb;

typedef struct repl__transfer repl__transfer;

typedef struct repl__scheduler {
    repl_engine *engine;
    repl_tier_hooks hooks;
    bool has_deadlines;
    bool stopped; /* The host is sent nothing new. */
    struct {
        repl__link queue;
        size_t live;    /* Requests whose result is awaited. */
        size_t overdue; /* Those given up on, which the host has yet to complete. */
    } lanes[REPL__LANE_COUNT];
    repl__task dispatch;
    repl__task *on_drained; /* Posted when the last request ends. May be NULL. */
} repl__scheduler;

/* One attempt at a transfer. The host may write to it until it completes it, however late. */
struct repl_tier_request {
    repl__scheduler *scheduler;
    repl__transfer *transfer;
    repl__buffer data; /* A get's bytes, or a list's keys. */
    char *next_page;
    int32_t result;
    uint64_t received_bytes;
    repl_error cause;
    bool completed, overdue, out_of_memory;
    repl__task finish;
    repl__timer deadline;
};

void repl__scheduler_init(repl__scheduler *scheduler, repl_engine *engine,
                          const repl_tier_hooks *hooks, bool has_deadlines);
bool repl__scheduler_drained(const repl__scheduler *scheduler);
/* Once it is drained and every call is reset. */
void repl__scheduler_release(repl__scheduler *scheduler);

/* For a layer that keeps objects of its own in the store. */
repl__scheduler *repl__tier_scheduler(repl_tier *tier);

/* A place for one transfer at a time. */
typedef struct repl__tier_call {
    repl__scheduler *scheduler;
    repl__task *waiter;
    repl__lane lane;
    repl__transfer *transfer;
} repl__tier_call;

static inline repl__tier_call repl__call_on(repl__scheduler *scheduler, repl__lane lane,
                                            repl__task *waiter)
{
    return (repl__tier_call){.scheduler = scheduler, .waiter = waiter, .lane = lane};
}

static inline bool repl__call_busy(const repl__tier_call *call)
{
    return call->transfer != NULL;
}

/* Gives up on the transfer. A put or a remove may take effect all the same. */
void repl__call_reset(repl__tier_call *call);

/* All fail with REPL_ETIMEDOUT when the attempts are used up, and REPL_EIO for a fatal result. */

/* Takes the content of body, which is read only when the call is not busy. REPL_EEXIST with
 * REPL_TIER_PUT_IF_ABSENT, which is dropped if the store lacks it. */
int repl__call_put(repl__tier_call *call, const char *key, repl__buffer *body, uint32_t flags,
                   repl_error *err);
/* file is used only when the call is not busy. */
int repl__call_put_file(repl__tier_call *call, const char *key, repl__file *file, uint64_t length,
                        repl_error *err);
/* Replaces content with exactly these bytes. REPL_ENOTFOUND, or REPL_ECORRUPT if it stays short. */
int repl__call_get(repl__tier_call *call, const char *key, uint64_t position, size_t length,
                   repl__buffer *content, repl_error *err);
/* The same, but fewer bytes if the object ends first. */
int repl__call_get_some(repl__tier_call *call, const char *key, uint64_t position,
                        size_t most_bytes, repl__buffer *content, repl_error *err);
/* An absent key is success. */
int repl__call_remove(repl__tier_call *call, const char *key, repl_error *err);

/* REPL_EEND ends the listing with success; any other result but 0 is its failure. */
typedef int (*repl__key_fn)(void *context, const char *key, uint64_t length, repl_error *err);
/* Visits each page as it comes, and returns 0 after the last. prefix is "" or ends in a slash. */
int repl__call_list(repl__tier_call *call, const char *prefix, const char *start_after,
                    repl__key_fn visit, void *context, repl_error *err);

/* A place in a queue for something that several activities wait for. */
typedef struct repl__wait {
    repl__link link;
    repl__task *waiter;
    bool answered;
} repl__wait;

void repl__waits_answer(repl_engine *engine, repl__link *waits);

/* Whether an answer has come since the wait was queued; it is then forgotten. */
static inline bool repl__wait_take(repl__wait *wait)
{
    bool answered = wait->answered;
    wait->answered = false;
    return answered;
}

static inline void repl__wait_cancel(repl__wait *wait)
{
    repl__unlink(&wait->link);
    wait->answered = false;
}

#endif

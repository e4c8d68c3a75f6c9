/* Following the metadata log of a KRaft controller quorum. See librepl-quorum(7). */
#ifndef LIBREPL_QUORUM_H
#define LIBREPL_QUORUM_H

#include <librepl/conn.h>
#include <librepl/meta.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* It found or lost the leader, or stopped on a fault. Subject: the observer. */
#define REPL_EVENT_OBSERVER_CHANGED 320

struct repl_tier;

/* Feeds a loader with committed records and snapshots. It keeps nothing on disk, and the
 * controllers keep nothing about it. */
typedef struct repl_observer repl_observer;

typedef struct repl_observer_options {
    uint32_t size;
    uint32_t flags;            /* None yet. */
    const char *controllers;   /* Comma-separated [ID@]HOST:PORT of controller listeners. */
    const char *cluster_id;    /* NULL accepts any cluster. */
    struct repl_tier *cluster; /* In place of controllers: a cluster's store. */
} repl_observer_options;

/* It dials through repl_conn events. The loader must be new, and must outlast the observer. */
int repl_observer_open(repl_engine *engine, repl_meta_loader *loader,
                       const repl_observer_options *options, repl_observer **out, repl_error *err);
/* Not from a publisher's callback. Accepts NULL. */
int repl_observer_close(repl_observer *observer, repl_error *err);

typedef struct repl_observer_state {
    uint32_t size;
    int32_t leader_id; /* -1 while none is known. */
    int32_t leader_epoch;
    uint32_t snapshots_downloaded;
    int64_t high_watermark; /* The leader's, or -1. */
    int64_t end_offset;     /* Of what was fetched, committed or not. */
} repl_observer_state;

/* Fills state, which may be NULL. The result is 0 while a leader answers; REPL_EAGAIN, with the
 * latest trouble, while it looks for one; or the fault that stopped it for good. */
int repl_observer_status(const repl_observer *observer, repl_observer_state *state,
                         repl_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif

/* The host itself, for the files that implement its public calls. */
#ifndef HOST_STATE_H
#define HOST_STATE_H

#include <stdatomic.h>

#include "channel.h"
#include "jobs.h"
#include "mailbox.h"

struct repl_host {
    repl__loop loop;
    repl__bell bell; /* Rung by workers, by other threads and by signal handlers. */
    repl__watch bell_watch;
    repl__job_runner jobs;
    repl__mailbox mailbox;
    repl__sockets sockets;
    struct repl__open_store *stores;
    struct repl__service *service; /* The node and its listeners, or NULL. */
    struct own_watch *own_watches;
    void (*event)(void *user, const repl_event *event);
    void *user;

    atomic_bool wants_stop, wants_reload, wants_thread_back;
    pthread_t thread;
    bool has_turned, has_thread;
    repl_error thread_fault;
};

/* A turn, whatever the state of the node. */
int repl__host_step(repl_host *host, int64_t most_wait_ms, repl_error *err);

#endif

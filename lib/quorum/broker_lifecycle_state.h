/* A broker has three connections to the controller, so that a slow administrative request delays
 * neither an ISR change nor a heartbeat. Its callbacks may close it, so it is freed from a task. */
#ifndef REPL_QUORUM_BROKER_LIFECYCLE_STATE_H
#define REPL_QUORUM_BROKER_LIFECYCLE_STATE_H

#include "protocol/registration.h"
#include "quorum/broker_lifecycle.h"
#include "quorum/channel.h"
#include "server/server.h"

struct repl__broker_lifecycle {
    repl_engine *engine;
    repl_meta_loader *loader;
    repl_observer *observer; /* At most one of these two is NULL. */
    repl__listener *local_controller;
    const repl__node_settings *settings;
    int64_t refused_ms; /* Since when its registration has met the same refusal. */
    void (*changed)(void *owner);
    void (*list_directories)(void *owner, repl__arena *arena, repl__directory_lists *lists);
    void *owner;
    repl__broker_state state;
    repl__arena copies; /* Of the options. */
    const char *data_directory;
    repl_uuid directory_id;
    repl__registration_request registration;
    int64_t broker_epoch;
    repl__channel heartbeats, updates, admin;
    repl__channel_call voters_call, registration_call, heartbeat_call, isr_call, ids_call;
    repl__link isr_waiting, isr_sent, forwards;
    repl__channel_call dirs_call;
    repl__link dirs_waiting, dirs_sent;
    repl__timer dirs_retry;
    int16_t dirs_refusal; /* The last, which has been reported. */
    bool is_ready_but_for_dirs;
    repl__producer_ids_fn ids_done;
    repl__timer next_beat; /* The next heartbeat, or attempt to register. */
    repl__timer deadline;  /* Of the registration, or of the shutdown. */
    repl__task observer_changed, notify;
    repl_error fault;  /* Why it is not registered yet, or why it failed. */
    bool has_cordoned; /* In this run, so that an empty list is news. */
    bool has_news;     /* Since the last heartbeat was written. */
    bool ready, closed, owns_observer;
};

/* broker_requests.c */
void repl__lifecycle_init_requests(repl__broker_lifecycle *lifecycle);
void repl__lifecycle_cancel_requests(repl__broker_lifecycle *lifecycle);

/* dir_assignments.c */
void repl__lifecycle_init_assignments(repl__broker_lifecycle *lifecycle);
void repl__lifecycle_cancel_assignments(repl__broker_lifecycle *lifecycle);

#endif

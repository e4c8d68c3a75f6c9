/* The observer's state, and what a broker needs of it beyond the public calls. */
#ifndef REPL_QUORUM_OBSERVER_H
#define REPL_QUORUM_OBSERVER_H

#include <librepl/quorum.h>

#include "net/client.h"
#include "quorum/voter.h"

#define REPL__QUORUM_FETCH_WAIT_MS 500

typedef struct repl__controller {
    int32_t id; /* -1 if unknown. */
    repl__address address;
} repl__controller;

typedef struct repl__download {
    repl_meta_reader *reader; /* NULL unless one is under way. */
    repl__fetch_snapshot_id id;
    int64_t position;
} repl__download;

#define REPL__NOT_A_PEER                                                                           \
    "the controller does not take this node as a peer: see repl.peers, or give this node "         \
    "ClusterAction"

/* Whether the leader's log holds a certain record. */
typedef enum repl__landmark_state {
    REPL__LANDMARK_ABSENT, /* So far. */
    REPL__LANDMARK_FOUND,
    REPL__LANDMARK_UNKNOWN /* A snapshot has replaced that part of the log. */
} repl__landmark_state;

struct repl_observer {
    repl_engine *engine;
    repl_meta_loader *loader;
    repl__metadata_log *metadata_log; /* NULL while it only looks for the leader. */
    char *cluster_id;
    int32_t replica_id;
    repl_uuid directory_id;
    repl__controller *controllers; /* Those configured, then the leaders that it was sent to. */
    size_t controller_count, controller_capacity, turn;
    repl__client *client;
    repl__call fetch, fetch_snapshot;
    repl__download download;
    repl_observer_state state;
    int64_t committed_offset; /* Below it the copy is known to be committed. */
    int64_t told_watermark;   /* To the loader. */
    int32_t told_leader_id, told_epoch;
    repl__retry retry;
    int64_t next_warning_ms;
    repl_error trouble;
    repl__task work;
    repl__timer delay;
    repl__task *changed; /* Posted in place of the event. */
    repl__event event;
    bool answering, stopped, closed;
    /* A broker's. A controller refuses it until it has looked up the broker's name. */
    bool outlasts_refusals;
    /* For repl__observer_new_directed. */
    bool is_directed, is_resting;
    repl__local_server *local_leader; /* The leader is this node's own controller. */
    /* For an observer of a store. */
    struct repl__store_watch *store_watch;
    /* For repl__observer_follow_once. */
    bool is_once;
    repl_meta_provenance landmark;
    repl__landmark_state landmark_state;
    int64_t asked_ms; /* When the latest fetch was sent. */
    int64_t heard_ms; /* The same of the latest that was answered. */
};

/* It starts by only finding the leader. changed may be NULL. */
int repl__observer_new(repl_engine *engine, repl_meta_loader *loader, const char *controllers,
                       const char *cluster_id, repl__task *changed, repl_observer **out,
                       repl_error *err);
/* Starts following the log into the data directory, as this broker. */
int repl__observer_follow_on_disk(repl_observer *observer, const char *data_directory,
                                  int32_t node_id, const repl_uuid *directory_id, repl_error *err);
/* Starts following the log in memory, for as long as the one leader answers without a break: any
 * failure stops the observer. On the way it looks for the last record of an image, if given one. */
int repl__observer_follow_once(repl_observer *observer, int32_t node_id,
                               const repl_meta_image *landmark, repl_error *err);
/* For an owner that keeps the copy of the log, and learns in other ways who leads. It rests until
 * it is directed, and only asks whether the leader answers until it is lent the copy. */
int repl__observer_new_directed(repl_engine *engine, repl_meta_loader *loader,
                                const repl__voter_options *node, repl__task *changed,
                                repl_observer **out, repl_error *err);
/* With a NULL address it rests. */
void repl__observer_direct(repl_observer *observer, repl__leader_and_epoch leader,
                           const repl__address *address);
/* Adds a node to those that it asks in turn, and ends a rest. It follows no leader from before the
 * epoch. */
void repl__observer_suggest(repl_observer *observer, int32_t id, const repl__address *address,
                            int32_t epoch);
/* It rests, and sends the broker's requests to this controller. */
void repl__observer_direct_locally(repl_observer *observer, repl__leader_and_epoch leader,
                                   repl__local_server *controller);
/* NULL takes the copy back, which must be done before the observer closes. */
void repl__observer_lend(repl_observer *observer, repl__metadata_log *copy);
/* The loader is not used afterward. closed may be NULL. */
void repl__observer_close(repl_observer *observer, repl__task *closed);
/* The address at which the leader answers, or NULL. */
const repl__address *repl__observer_leader(const repl_observer *observer);
/* That address did not work for another request. */
void repl__observer_doubt(repl_observer *observer);

/* Between observer.c, which decides whom to ask and when, and observer_fetch.c. */

void repl__observer_init_calls(repl_observer *observer);
void repl__observer_announce(repl_observer *observer);
void repl__observer_end_download(repl_observer *observer);
/* The server answered as the leader. */
void repl__observer_confirm(repl_observer *observer, repl__leader_and_epoch leader);
/* Asks again after a back-off: the leader that the server named, if any, or else the next
 * controller. The address is that leader's, or NULL if the server did not give it. */
void repl__observer_redirect(repl_observer *observer, repl__leader_and_epoch leader,
                             const repl__address *address, const repl_error *cause);
void repl__observer_stop(repl_observer *observer, const repl_error *cause);
/* For a result of the copy or the loader: waits, tries again later, or stops. */
void repl__observer_local_result(repl_observer *observer, int rc, const repl_error *cause);

#endif

/* Being a broker of a KRaft cluster: registration, heartbeats, and the requests that a broker
 * sends to the active controller. It follows the metadata log into a loader, and keeps a copy that
 * Kafka can take over. That directory is not opened until a controller accepts the registration.
 *
 * It reads controller.quorum.bootstrap.servers or .voters, and the rest of quorum.def.
 * Call it inside repl__enter. Callbacks never run inside a call to it, and may call anything. */
#ifndef REPL_QUORUM_BROKER_LIFECYCLE_H
#define REPL_QUORUM_BROKER_LIFECYCLE_H

#include <librepl/quorum.h>

#include "net/address.h"
#include "protocol/controller.h"
#include "replica/replica.h"

typedef struct repl__broker_lifecycle repl__broker_lifecycle;

typedef enum repl__broker_state {
    REPL__BROKER_REGISTERING,
    REPL__BROKER_FENCED, /* Registered, so the broker epoch is known. */
    REPL__BROKER_ACTIVE,
    REPL__BROKER_STOPPING,
    REPL__BROKER_STOPPED, /* Its leaderships have moved, or that timed out. */
    REPL__BROKER_FAILED   /* For good: see repl__lifecycle_fault. */
} repl__broker_state;

typedef struct repl__feature {
    const char *name;
    int16_t min_level, max_level;
} repl__feature;

#define REPL__FEATURE_COUNT 7

/* A node of a cluster on a store offers this too, and no other broker can join one. */
#define REPL__CLUSTER_FEATURE "repl.cluster.version"

/* The feature levels that a broker says it supports. */
extern const repl__feature repl__broker_features[REPL__FEATURE_COUNT];

typedef struct repl__advertised_listener {
    repl__span name;
    repl__address address; /* As advertised. */
    uint32_t protocol;     /* REPL_PROTOCOL_* */
} repl__advertised_listener;

typedef struct repl__directory_lists {
    repl__uuid_array online, offline, cordoned;
} repl__directory_lists;

/* Everything is copied. */
typedef struct repl__lifecycle_options {
    int32_t node_id;
    const char *cluster_id;
    const char *data_directory; /* It holds, or will hold, __cluster_metadata-0. */
    repl_uuid directory_id;     /* Of that one, which is registered if no other is listed. */
    /* Gives the ids of the data directories, as they are now. May be NULL. */
    void (*list_directories)(void *owner, repl__arena *arena, repl__directory_lists *lists);
    int64_t previous_broker_epoch;       /* From the clean marker, else -1. */
    repl_uuid incarnation;               /* Zero for a random one. */
    const repl__node_settings *settings; /* Or NULL. They must outlive the lifecycle. */
    const repl__advertised_listener *listeners;
    size_t listener_count;
    const char *rack;             /* NULL or empty for none. */
    void (*changed)(void *owner); /* Called when the state has changed. */
    void *owner;
    /* One that has found the controller and feeds the loader, and that outlives the lifecycle. With
     * NULL it makes its own, for the controllers that the settings name. */
    repl_observer *observer;
    /* A controller on this engine, which feeds the loader itself and must outlive the lifecycle.
     * The broker then keeps no copy of the log, and sends a heartbeat only when it has news. With
     * an observer too, that says which controller is active, and this one only lends its versions.
     */
    struct repl__listener *local_controller;
} repl__lifecycle_options;

/* The loader must be new, or the local controller's. Add the broker's publisher to it. */
int repl__lifecycle_open(repl_engine *engine, repl_meta_loader *loader,
                         const repl__lifecycle_options *options, repl__broker_lifecycle **out,
                         repl_error *err);
/* Cancels every operation and starts closing the metadata log. The loader may be closed as soon
 * as this returns. closed (may be NULL) is posted when no file is in use any more. */
void repl__lifecycle_close(repl__broker_lifecycle *lifecycle, repl__task *closed);

repl__broker_state repl__lifecycle_state(const repl__broker_lifecycle *lifecycle);
int64_t
repl__lifecycle_broker_epoch(const repl__broker_lifecycle *lifecycle); /* -1 until registered. */
/* 0, or what made it fail: a wrong cluster id, a node id that is taken, a feature level that is not
 * supported, a quorum that stayed out of reach, or a fault in the metadata log. */
int repl__lifecycle_fault(const repl__broker_lifecycle *lifecycle, repl_error *err);
const repl_observer *
repl__lifecycle_observer(const repl__broker_lifecycle *lifecycle); /* Or NULL. */

/* Call it when an observer that it was given has changed. */
void repl__lifecycle_review(repl__broker_lifecycle *lifecycle);
/* Recovery is over and the first image is applied: ask to be unfenced. */
void repl__lifecycle_set_ready(repl__broker_lifecycle *lifecycle);
/* The same, once the controller has taken the directory assignments that are waiting. */
void repl__lifecycle_set_ready_after_dirs(repl__broker_lifecycle *lifecycle);
/* Has news of a directory or an image go out without waiting for the interval. */
void repl__lifecycle_send_heartbeat(repl__broker_lifecycle *lifecycle);
/* Starts a controlled shutdown, which ends in STOPPED; keep serving until then. */
void repl__lifecycle_shut_down(repl__broker_lifecycle *lifecycle);

/* Operations are embedded in the caller's state, zeroed at first, and must not move while they
 * wait. They go to whichever controller is active, and are repeated until one answers. */

/* AlterPartition. Changes that wait together travel in one request. */
typedef struct repl__isr_change {
    repl_uuid topic_id;
    int32_t index;
    /* Asked each time that the change is sent; false withdraws it. It must call nothing here.
     * The two functions have the shapes of repl__replica_proposal and repl__replica_verdict. */
    bool (*describe)(struct repl__isr_change *change, repl__isr_proposal *proposal);
    void (*done)(struct repl__isr_change *change, int32_t proposed_epoch,
                 const repl__isr_verdict *verdict);
    /* Private. */
    repl__link link;
    int32_t proposed_epoch;
} repl__isr_change;

/* Submitting a change that is in flight drops the answer to that, and sends it anew. */
void repl__controller_change_isr(repl__broker_lifecycle *lifecycle, repl__isr_change *change);
void repl__isr_change_cancel(repl__isr_change *change); /* Safe at any time. */

/* AssignReplicasToDirs, for a registered broker. Those that wait together travel in one request. */
typedef struct repl__dir_assignment {
    repl_uuid topic_id;
    int32_t index;
    /* Asked each time that it is sent; false withdraws it. It must call nothing here. */
    bool (*describe)(struct repl__dir_assignment *assignment, repl_uuid *directory);
    repl__link link; /* Private. */
} repl__dir_assignment;

/* One that is in flight is sent again. */
void repl__controller_assign_directory(repl__broker_lifecycle *lifecycle,
                                       repl__dir_assignment *assignment);
void repl__dir_assignment_cancel(repl__dir_assignment *assignment); /* Safe at any time. */

/* AllocateProducerIds. One block is asked for at a time: this does nothing while one is awaited.
 * On an error kafka_code is not 0 and count is 0. */
typedef void (*repl__producer_ids_fn)(void *owner, int16_t kafka_code, int64_t first_id,
                                      int32_t count);
void repl__controller_allocate_producer_ids(repl__broker_lifecycle *lifecycle,
                                            repl__producer_ids_fn done);

/* Envelope: has the controller serve a client's request, as that client. */
typedef struct repl__forward repl__forward;

/* With a kafka_code of 0, response is the header and body for the client, without the length, and
 * is valid until this returns. REQUEST_TIMED_OUT after request.timeout.ms with no controller. */
typedef void (*repl__forward_fn)(void *context, int16_t kafka_code, repl__bytes response);

/* request is the client's header and body without the length. It and the principal are copied.
 * client_host is its IP address as text. The handle lasts until done is called, which is at the
 * latest from inside repl__lifecycle_close. */
int repl__controller_forward(repl__broker_lifecycle *lifecycle, repl__bytes request,
                             const repl__principal *principal, const char *client_host,
                             repl__forward_fn done, void *context, repl__forward **out,
                             repl_error *err);
/* The same for a request of the broker's own. It goes in no Envelope, so that the controller judges
 * it by the principal of the broker's connection. */
int repl__controller_ask(repl__broker_lifecycle *lifecycle, const repl__api *api,
                         repl__bytes request, repl__forward_fn done, void *context,
                         repl__forward **out, repl_error *err);
void repl__forward_cancel(repl__forward *forward); /* Accepts NULL. */

/* The versions of a request that the active controller serves, for a broker's ApiVersions. False
 * if it has none, or no controller has been reached yet. */
bool repl__controller_versions(const repl__broker_lifecycle *lifecycle, int16_t key,
                               int16_t *min_version, int16_t *max_version);

#endif

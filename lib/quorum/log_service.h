/* What the leader of a metadata log serves to observers: Fetch, FetchSnapshot and DescribeQuorum.
 * Unlike Kafka it sends only committed records, so an observer never has to take one back. */
#ifndef REPL_QUORUM_LOG_SERVICE_H
#define REPL_QUORUM_LOG_SERVICE_H

#include <librepl/log.h>

#include "protocol/registration.h"
#include "quorum/voter.h"
#include "server/server.h"

typedef struct repl__tracked_observer {
    repl__quorum_replica state; /* Its times are of the wall clock. */
    int64_t leader_end_offset;  /* At its last fetch. */
} repl__tracked_observer;

/* The log's home fills in the first part, and calls repl__log_service_wake after each change. */
typedef struct repl__log_service {
    repl_engine *engine;
    const repl__voter_options *self;
    repl__leader_and_epoch leader;
    repl__address leader_address; /* Its port is 0 if observers are not to be told. */
    /* NULL unless this node leads and has committed in its epoch. Its watermark is the commit. */
    repl_log *log;
    const repl_meta_generator *generator;
    /* Observers also read a store, where they may find the leader's records before its log does. */
    bool may_be_overtaken;
    /* Private. */
    repl__link parked;
    repl__tracked_observer *observers;
    size_t observer_count, observer_capacity;
} repl__log_service;

void repl__log_service_init(repl__log_service *service, repl_engine *engine,
                            const repl__voter_options *self);
void repl__log_service_release(repl__log_service *service);
void repl__log_service_wake(repl__log_service *service);

/* Makes the listener serve the three. On one that has a Fetch already, only a Fetch for the
 * metadata topic comes here. */
void repl__log_service_listen(repl__log_service *service, repl__listener *listener);
/* Fills in the reply, from the arena. */
void repl__log_service_describe(repl__log_service *service, const repl__request_context *caller,
                                const repl__quorum_request *request, repl__quorum_response *reply,
                                repl__arena *arena);

/* Between the files of the service. */

extern const repl__handler repl__metadata_fetch_handler, repl__snapshot_fetch_handler;

/* The error for a whole Fetch or FetchSnapshot, and that for its partition. */
int16_t repl__log_service_admit(const repl__request *request, repl__span cluster_id);
int16_t repl__log_service_check_epoch(const repl__log_service *service, int32_t epoch);
void repl__log_service_track(repl__log_service *service, int32_t replica_id,
                             const repl__fetch_request_partition *fetch);

#endif

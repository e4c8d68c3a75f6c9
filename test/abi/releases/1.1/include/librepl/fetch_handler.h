/* The asking side of a fetch session with one server. It needs no log, node or connection: it
 * writes Fetch request frames and reads the response frames, one round at a time. */
#ifndef LIBREPL_FETCH_HANDLER_H
#define LIBREPL_FETCH_HANDLER_H

#include <librepl/fetch.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct repl_fetch_handler repl_fetch_handler;

int repl_fetch_handler_new(repl_engine *engine, repl_fetch_handler **out, repl_error *err);
void repl_fetch_handler_free(repl_fetch_handler *handler); /* Accepts NULL. */

/* What to fetch from one partition. An epoch or log start of -1 means none. */
typedef struct repl_fetch_handler_want {
    uint32_t size;
    int32_t partition;
    const char *topic;
    void *user;         /* Comes back in results. */
    repl_uuid topic_id; /* All zeros if unknown, which limits Fetch to version 12. */
    int64_t fetch_offset;
    int64_t log_start_offset;
    int32_t current_leader_epoch;
    int32_t last_fetched_epoch;
    int32_t max_bytes;
    uint32_t flags; /* None yet. */
} repl_fetch_handler_want;

/* Adds a partition or changes it. Only a change is sent. Both may be called at any time. */
int repl_fetch_handler_set(repl_fetch_handler *handler, const repl_fetch_handler_want *want,
                           repl_error *err);
/* REPL_ENOTFOUND if it was not wanted. */
int repl_fetch_handler_remove(repl_fetch_handler *handler, const char *topic, int32_t partition,
                              repl_error *err);
/* The highest Fetch version that the wanted partitions allow. */
int32_t repl_fetch_handler_max_version(const repl_fetch_handler *handler);

#define REPL_FETCH_HANDLER_REPLICA 1   /* Fetch as replica_id, not as a consumer. */
#define REPL_FETCH_HANDLER_COMMITTED 2 /* Stop at the last stable offset. */
#define REPL_FETCH_HANDLER_CLOSE 4     /* End the session and ask for nothing. */

typedef struct repl_fetch_handler_round {
    uint32_t size;
    uint32_t flags;  /* REPL_FETCH_HANDLER_* */
    int32_t version; /* Of Fetch: 4 to 18. Sessions need 7. */
    int32_t correlation_id;
    int32_t max_wait_ms;
    int32_t min_bytes;
    int32_t max_bytes;
    int32_t replica_id;
    int64_t replica_epoch; /* The broker epoch, or -1. */
    const char *client_id; /* May be NULL. */
    const char *rack;      /* May be NULL. */
} repl_fetch_handler_round;

/* Appends a request frame, length included. REPL_EMISUSE while another is unanswered. */
int repl_fetch_handler_request(repl_fetch_handler *handler, const repl_fetch_handler_round *round,
                               repl_output *output, repl_error *err);
/* Takes the response frame, length included, and copies it. After a failure there are no results,
 * and the next request is a full one. */
int repl_fetch_handler_response(repl_fetch_handler *handler, const void *frame, size_t length,
                                repl_error *err);
/* The request timed out or its connection was lost. The next request is a full one. */
int repl_fetch_handler_abandon(repl_fetch_handler *handler, repl_error *err);

/* The partition's offset or epochs were changed, or it was removed and set again, after the
 * request was made. Only the server's three offsets are filled in. */
#define REPL_FETCH_HANDLER_STALE 1

/* Numbers that the response lacks are -1. Pointers last until the next request or response. */
typedef struct repl_fetch_handler_result {
    uint32_t size;
    uint32_t flags; /* REPL_FETCH_HANDLER_STALE */
    const char *topic;
    void *user;
    const uint8_t *records; /* The last batch may be cut short. */
    size_t records_length;
    const repl_fetch_aborted *aborted;
    size_t aborted_count;
    int32_t partition;
    int32_t kafka_code;
    int64_t fetch_offset; /* What this result answers. */
    int64_t high_watermark;
    int64_t last_stable_offset;
    int64_t log_start_offset;
    int64_t diverging_end_offset;
    int32_t diverging_epoch;
    int32_t preferred_replica;
    int32_t leader_id; /* With an error: who leads now, if the server said. */
    int32_t leader_epoch;
} repl_fetch_handler_result;

/* The next result of the latest response, or REPL_EEND. Removed partitions are left out. */
int repl_fetch_handler_next(repl_fetch_handler *handler, repl_fetch_handler_result *result,
                            repl_error *err);

typedef struct repl_fetch_handler_stats {
    uint32_t size;
    int32_t session_id; /* 0 if there is none. */
    int32_t session_epoch;
    int32_t throttle_ms; /* From the latest response. */
    uint64_t partitions;
    uint64_t full_requests;
    uint64_t incremental_requests;
    uint64_t full_request_bytes; /* The body of the latest of each kind. */
    uint64_t incremental_request_bytes;
    uint64_t partitions_visited; /* In all requests and responses so far. */
    uint64_t session_resets;     /* Rounds that failed or were abandoned. */
    uint64_t cross_checks;
    uint64_t drifted_partitions; /* Differences that cross-checks found. */
} repl_fetch_handler_stats;

int repl_fetch_handler_get_stats(const repl_fetch_handler *handler, repl_fetch_handler_stats *stats,
                                 repl_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif

/* The ListOffsets request and response. */
#ifndef REPL_PROTOCOL_LIST_OFFSETS_H
#define REPL_PROTOCOL_LIST_OFFSETS_H

#include "protocol/frame.h"

/* Timestamps that are queries. */
enum {
    REPL__QUERY_LATEST = -1,
    REPL__QUERY_EARLIEST = -2,
    REPL__QUERY_MAX_TIMESTAMP = -3,          /* From version 7. */
    REPL__QUERY_EARLIEST_LOCAL = -4,         /* From version 8. */
    REPL__QUERY_LATEST_TIERED = -5,          /* From version 9. */
    REPL__QUERY_EARLIEST_PENDING_UPLOAD = -6 /* From version 11. */
};

typedef struct repl__list_offsets_request_partition {
    int32_t index;
    int32_t current_leader_epoch;
    int64_t timestamp;
} repl__list_offsets_request_partition;

typedef struct repl__list_offsets_request_topic {
    repl__span name;
    REPL__ARRAY_OF(repl__list_offsets_request_partition) partitions;
} repl__list_offsets_request_topic;

typedef struct repl__list_offsets_request {
    int32_t replica_id;
    int8_t isolation_level;
    REPL__ARRAY_OF(repl__list_offsets_request_topic) topics;
    int32_t timeout_ms;
} repl__list_offsets_request;

typedef struct repl__list_offsets_response_partition {
    int32_t index;
    int16_t error;
    int64_t timestamp;
    int64_t offset;
    int32_t leader_epoch;
} repl__list_offsets_response_partition;

typedef struct repl__list_offsets_response_topic {
    repl__span name;
    REPL__ARRAY_OF(repl__list_offsets_response_partition) partitions;
} repl__list_offsets_response_topic;

typedef struct repl__list_offsets_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__list_offsets_response_topic) topics;
} repl__list_offsets_response;

extern const repl__api repl__list_offsets_api;

#endif

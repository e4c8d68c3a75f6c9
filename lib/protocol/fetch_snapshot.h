/* The FetchSnapshot request and response. */
#ifndef REPL_PROTOCOL_FETCH_SNAPSHOT_H
#define REPL_PROTOCOL_FETCH_SNAPSHOT_H

#include "protocol/fetch.h"

typedef struct repl__fetch_snapshot_request_partition {
    int32_t index;
    int32_t current_leader_epoch;
    repl__fetch_snapshot_id snapshot;
    int64_t position;
    repl_uuid directory_id;
} repl__fetch_snapshot_request_partition;

typedef struct repl__fetch_snapshot_request_topic {
    repl__span name;
    REPL__ARRAY_OF(repl__fetch_snapshot_request_partition) partitions;
} repl__fetch_snapshot_request_topic;

typedef struct repl__fetch_snapshot_request {
    int32_t replica_id;
    int32_t max_bytes;
    REPL__ARRAY_OF(repl__fetch_snapshot_request_topic) topics;
    repl__span cluster_id;
} repl__fetch_snapshot_request;

typedef struct repl__fetch_snapshot_response_partition {
    int32_t index;
    int16_t error;
    repl__fetch_snapshot_id snapshot;
    int64_t total_bytes;
    int64_t position;
    repl__record_set bytes;
    repl__leader_and_epoch leader;
} repl__fetch_snapshot_response_partition;

typedef struct repl__fetch_snapshot_response_topic {
    repl__span name;
    REPL__ARRAY_OF(repl__fetch_snapshot_response_partition) partitions;
} repl__fetch_snapshot_response_topic;

typedef struct repl__fetch_snapshot_response {
    int32_t throttle_ms;
    int16_t error;
    REPL__ARRAY_OF(repl__fetch_snapshot_response_topic) topics;
} repl__fetch_snapshot_response;

extern const repl__api repl__fetch_snapshot_api;

#endif

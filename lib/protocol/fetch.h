/* The Fetch request and response. Many defaults are not 0, so start a struct that is to be
 * encoded with repl__codec_init. */
#ifndef REPL_PROTOCOL_FETCH_H
#define REPL_PROTOCOL_FETCH_H

#include "protocol/metadata.h"

#define REPL__FETCH_SESSIONS_SINCE 7
#define REPL__FETCH_TOPIC_IDS_SINCE 13

typedef struct repl__fetch_request_partition {
    int32_t index;
    int32_t current_leader_epoch;
    int64_t fetch_offset;
    int32_t last_fetched_epoch;
    int64_t log_start_offset;
    int32_t max_bytes;
    repl_uuid directory_id;
    int64_t high_watermark; /* INT64_MAX if not given. */
} repl__fetch_request_partition;

typedef struct repl__fetch_request_topic {
    repl__span name;
    repl_uuid id;
    REPL__ARRAY_OF(repl__fetch_request_partition) partitions;
} repl__fetch_request_topic;

typedef struct repl__fetch_forgotten_topic {
    repl__span name;
    repl_uuid id;
    repl__i32_array partitions;
} repl__fetch_forgotten_topic;

typedef struct repl__fetch_replica {
    int32_t id;
    int64_t epoch;
} repl__fetch_replica;

typedef struct repl__fetch_request {
    int32_t replica_id; /* Up to version 14; then replica.id. The unused one reads as -1. */
    int32_t max_wait_ms;
    int32_t min_bytes;
    int32_t max_bytes;
    int8_t isolation_level;
    int32_t session_id;
    int32_t session_epoch;
    REPL__ARRAY_OF(repl__fetch_request_topic) topics;
    REPL__ARRAY_OF(repl__fetch_forgotten_topic) forgotten;
    repl__span rack;
    repl__span cluster_id;
    repl__fetch_replica replica;
} repl__fetch_request;

typedef struct repl__diverging_epoch {
    int32_t epoch;
    int64_t end_offset;
} repl__diverging_epoch;

typedef struct repl__leader_and_epoch {
    int32_t id;
    int32_t epoch;
} repl__leader_and_epoch;

typedef struct repl__fetch_snapshot_id {
    int64_t end_offset;
    int32_t epoch;
} repl__fetch_snapshot_id;

typedef struct repl__fetch_aborted {
    int64_t producer_id;
    int64_t first_offset;
} repl__fetch_aborted;

typedef struct repl__fetch_response_partition {
    int32_t index;
    int16_t error;
    int64_t high_watermark;
    int64_t last_stable_offset;
    int64_t log_start_offset;
    REPL__ARRAY_OF(repl__fetch_aborted) aborted;
    int32_t preferred_replica;
    repl__record_set records;
    repl__diverging_epoch diverging;
    repl__leader_and_epoch leader;
    repl__fetch_snapshot_id snapshot;
} repl__fetch_response_partition;

typedef struct repl__fetch_response_topic {
    repl__span name;
    repl_uuid id;
    REPL__ARRAY_OF(repl__fetch_response_partition) partitions;
} repl__fetch_response_topic;

typedef struct repl__fetch_response {
    int32_t throttle_ms;
    int16_t error;
    int32_t session_id;
    REPL__ARRAY_OF(repl__fetch_response_topic) topics;
    REPL__ARRAY_OF(repl__broker_endpoint) endpoints;
} repl__fetch_response;

extern const repl__layout repl__fetch_request_partition_layout;
extern const repl__layout repl__leader_and_epoch_layout;
extern const repl__layout repl__fetch_snapshot_id_layout;
extern const repl__layout repl__fetch_response_partition_layout;
extern const repl__api repl__fetch_api;

#endif

/* The Produce request and response. */
#ifndef REPL_PROTOCOL_PRODUCE_H
#define REPL_PROTOCOL_PRODUCE_H

#include "protocol/fetch.h"
#include "protocol/metadata.h"

typedef struct repl__produce_request_partition {
    int32_t index;
    repl__record_set records;
} repl__produce_request_partition;

typedef struct repl__produce_request_topic {
    repl__span name;
    repl_uuid id;
    REPL__ARRAY_OF(repl__produce_request_partition) partitions;
} repl__produce_request_topic;

typedef struct repl__produce_request {
    repl__span transactional_id;
    int16_t acks;
    int32_t timeout_ms;
    REPL__ARRAY_OF(repl__produce_request_topic) topics;
} repl__produce_request;

typedef struct repl__produce_record_error {
    int32_t record_index;
    repl__span message;
} repl__produce_record_error;

typedef struct repl__produce_response_partition {
    int32_t index;
    int16_t error;
    int64_t base_offset;
    int64_t append_time_ms;
    int64_t log_start_offset;
    REPL__ARRAY_OF(repl__produce_record_error) record_errors;
    repl__span message;
    repl__leader_and_epoch current_leader;
} repl__produce_response_partition;

typedef struct repl__produce_response_topic {
    repl__span name;
    repl_uuid id;
    REPL__ARRAY_OF(repl__produce_response_partition) partitions;
} repl__produce_response_topic;

typedef struct repl__produce_response {
    REPL__ARRAY_OF(repl__produce_response_topic) topics;
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__broker_endpoint) endpoints;
} repl__produce_response;

extern const repl__api repl__produce_api;

#endif

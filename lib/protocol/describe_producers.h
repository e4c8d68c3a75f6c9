/* The DescribeProducers request and response. */
#ifndef REPL_PROTOCOL_DESCRIBE_PRODUCERS_H
#define REPL_PROTOCOL_DESCRIBE_PRODUCERS_H

#include "protocol/frame.h"

typedef struct repl__producers_request_topic {
    repl__span name;
    repl__i32_array partitions;
} repl__producers_request_topic;

typedef struct repl__producers_request {
    REPL__ARRAY_OF(repl__producers_request_topic) topics;
} repl__producers_request;

typedef struct repl__active_producer {
    int64_t id;
    int32_t epoch;
    int32_t last_sequence;
    int64_t last_timestamp;
    int32_t coordinator_epoch;
    int64_t txn_first_offset;
} repl__active_producer;

typedef struct repl__producers_response_partition {
    int32_t index;
    int16_t error;
    repl__span message;
    REPL__ARRAY_OF(repl__active_producer) producers;
} repl__producers_response_partition;

typedef struct repl__producers_response_topic {
    repl__span name;
    REPL__ARRAY_OF(repl__producers_response_partition) partitions;
} repl__producers_response_topic;

typedef struct repl__producers_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__producers_response_topic) topics;
} repl__producers_response;

extern const repl__api repl__describe_producers_api;

#endif

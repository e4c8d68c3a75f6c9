/* The OffsetForLeaderEpoch request and response. */
#ifndef REPL_PROTOCOL_EPOCH_END_H
#define REPL_PROTOCOL_EPOCH_END_H

#include "protocol/frame.h"

typedef struct repl__epoch_end_request_partition {
    int32_t index;
    int32_t current_leader_epoch;
    int32_t leader_epoch;
} repl__epoch_end_request_partition;

typedef struct repl__epoch_end_request_topic {
    repl__span name;
    REPL__ARRAY_OF(repl__epoch_end_request_partition) partitions;
} repl__epoch_end_request_topic;

typedef struct repl__epoch_end_request {
    int32_t replica_id;
    REPL__ARRAY_OF(repl__epoch_end_request_topic) topics;
} repl__epoch_end_request;

typedef struct repl__epoch_end_response_partition {
    int16_t error;
    int32_t index;
    int32_t leader_epoch;
    int64_t end_offset;
} repl__epoch_end_response_partition;

typedef struct repl__epoch_end_response_topic {
    repl__span name;
    REPL__ARRAY_OF(repl__epoch_end_response_partition) partitions;
} repl__epoch_end_response_topic;

typedef struct repl__epoch_end_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__epoch_end_response_topic) topics;
} repl__epoch_end_response;

extern const repl__api repl__epoch_end_api;

#endif

/* The AlterPartitionReassignments and ListPartitionReassignments requests and responses. */
#ifndef REPL_PROTOCOL_REASSIGNMENTS_H
#define REPL_PROTOCOL_REASSIGNMENTS_H

#include "protocol/frame.h"

typedef struct repl__reassignable_partition {
    int32_t index;
    repl__i32_array replicas; /* Null to cancel. */
} repl__reassignable_partition;

typedef struct repl__reassignable_topic {
    repl__span name;
    REPL__ARRAY_OF(repl__reassignable_partition) partitions;
} repl__reassignable_topic;

typedef struct repl__reassign_request {
    int32_t timeout_ms;
    bool allows_factor_change;
    REPL__ARRAY_OF(repl__reassignable_topic) topics;
} repl__reassign_request;

typedef struct repl__reassigned_partition {
    int32_t index;
    int16_t error;
    repl__span message;
} repl__reassigned_partition;

typedef struct repl__reassigned_topic {
    repl__span name;
    REPL__ARRAY_OF(repl__reassigned_partition) partitions;
} repl__reassigned_topic;

typedef struct repl__reassign_response {
    int32_t throttle_ms;
    bool allows_factor_change;
    int16_t error;
    repl__span message;
    REPL__ARRAY_OF(repl__reassigned_topic) topics;
} repl__reassign_response;

typedef struct repl__reassignment_filter {
    repl__span name;
    repl__i32_array partitions;
} repl__reassignment_filter;

typedef struct repl__list_reassignments_request {
    int32_t timeout_ms;
    REPL__ARRAY_OF(repl__reassignment_filter) topics; /* Null for all. */
} repl__list_reassignments_request;

typedef struct repl__moving_partition {
    int32_t index;
    repl__i32_array replicas;
    repl__i32_array adding;
    repl__i32_array removing;
} repl__moving_partition;

typedef struct repl__moving_topic {
    repl__span name;
    REPL__ARRAY_OF(repl__moving_partition) partitions;
} repl__moving_topic;

typedef struct repl__list_reassignments_response {
    int32_t throttle_ms;
    int16_t error;
    repl__span message;
    REPL__ARRAY_OF(repl__moving_topic) topics;
} repl__list_reassignments_response;

extern const repl__api repl__reassign_api;
extern const repl__api repl__list_reassignments_api;

#endif

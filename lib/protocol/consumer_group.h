/* The consumer group protocol of KIP-848: ConsumerGroupHeartbeat and ConsumerGroupDescribe. */
#ifndef REPL_PROTOCOL_CONSUMER_GROUP_H
#define REPL_PROTOCOL_CONSUMER_GROUP_H

#include "protocol/frame.h"

typedef struct repl__owned_partitions {
    repl_uuid topic_id;
    repl__i32_array partitions;
} repl__owned_partitions;
typedef REPL__ARRAY_OF(repl__owned_partitions) repl__owned_partitions_array;

typedef struct repl__consumer_heartbeat_request {
    repl__span group_id;
    repl__span member_id;
    int32_t member_epoch;
    repl__span instance_id;
    repl__span rack;
    int32_t rebalance_timeout_ms;
    repl__span_array topics;
    repl__span regex;
    repl__span assignor;
    repl__owned_partitions_array owned;
} repl__consumer_heartbeat_request;

typedef struct repl__heartbeat_assignment {
    repl__owned_partitions_array topics;
} repl__heartbeat_assignment;

typedef struct repl__consumer_heartbeat_response {
    int32_t throttle_ms;
    int16_t error;
    repl__span message;
    repl__span member_id;
    int32_t member_epoch;
    int32_t interval_ms;
    REPL__ARRAY_OF(repl__heartbeat_assignment) assignment;
} repl__consumer_heartbeat_response;

typedef struct repl__consumer_describe_request {
    repl__span_array group_ids;
    bool include_operations;
} repl__consumer_describe_request;

typedef struct repl__described_partitions {
    repl_uuid topic_id;
    repl__span topic;
    repl__i32_array partitions;
} repl__described_partitions;

typedef struct repl__described_assignment {
    REPL__ARRAY_OF(repl__described_partitions) topics;
} repl__described_assignment;

typedef struct repl__described_consumer {
    repl__span member_id;
    repl__span instance_id;
    repl__span rack;
    int32_t epoch;
    repl__span client_id;
    repl__span client_host;
    repl__span_array topics;
    repl__span regex;
    repl__described_assignment assignment;
    repl__described_assignment target;
    int8_t type;
} repl__described_consumer;

typedef struct repl__described_consumer_group {
    int16_t error;
    repl__span message;
    repl__span group_id;
    repl__span state;
    int32_t epoch;
    int32_t assignment_epoch;
    repl__span assignor;
    REPL__ARRAY_OF(repl__described_consumer) members;
    int32_t operations;
} repl__described_consumer_group;

typedef struct repl__consumer_describe_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__described_consumer_group) groups;
} repl__consumer_describe_response;

extern const repl__api repl__consumer_heartbeat_api;
extern const repl__api repl__consumer_describe_api;

#endif

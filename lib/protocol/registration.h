/* How nodes join a cluster, stay in it and leave it: DescribeQuorum, BrokerRegistration,
 * BrokerHeartbeat, ControllerRegistration, UnregisterBroker and UnregisterController. */
#ifndef REPL_PROTOCOL_REGISTRATION_H
#define REPL_PROTOCOL_REGISTRATION_H

#include "protocol/frame.h"

typedef struct repl__quorum_request_partition {
    int32_t index;
} repl__quorum_request_partition;

typedef struct repl__quorum_request_topic {
    repl__span name;
    REPL__ARRAY_OF(repl__quorum_request_partition) partitions;
} repl__quorum_request_topic;

typedef struct repl__quorum_request {
    REPL__ARRAY_OF(repl__quorum_request_topic) topics;
} repl__quorum_request;

typedef struct repl__quorum_replica {
    int32_t id;
    int64_t end_offset;
    repl_uuid directory_id;
    int64_t last_fetch_ms, last_caught_up_ms;
} repl__quorum_replica;

typedef struct repl__quorum_response_partition {
    int32_t index;
    int16_t error;
    int32_t leader_id;
    int32_t leader_epoch;
    int64_t high_watermark;
    REPL__ARRAY_OF(repl__quorum_replica) voters;
    REPL__ARRAY_OF(repl__quorum_replica) observers;
    repl__span message;
} repl__quorum_response_partition;

typedef struct repl__quorum_response_topic {
    repl__span name;
    REPL__ARRAY_OF(repl__quorum_response_partition) partitions;
} repl__quorum_response_topic;

typedef struct repl__quorum_listener {
    repl__span name, host;
    uint16_t port;
} repl__quorum_listener;

typedef struct repl__quorum_node {
    int32_t id;
    REPL__ARRAY_OF(repl__quorum_listener) listeners;
} repl__quorum_node;

typedef struct repl__quorum_response {
    int16_t error;
    REPL__ARRAY_OF(repl__quorum_response_topic) topics;
    repl__span message;
    REPL__ARRAY_OF(repl__quorum_node) nodes;
} repl__quorum_response;

typedef struct repl__registration_listener {
    repl__span name;
    repl__span host;
    uint16_t port;
    int16_t security_protocol;
} repl__registration_listener;

typedef struct repl__registration_feature {
    repl__span name;
    int16_t min_level;
    int16_t max_level;
} repl__registration_feature;

typedef struct repl__registration_request {
    int32_t broker_id;
    repl__span cluster_id;
    repl_uuid incarnation;
    REPL__ARRAY_OF(repl__registration_listener) listeners;
    REPL__ARRAY_OF(repl__registration_feature) features;
    repl__span rack;
    bool is_migrating;
    repl__uuid_array directories;
    int64_t previous_broker_epoch;
} repl__registration_request;

typedef struct repl__registration_response {
    int32_t throttle_ms;
    int16_t error;
    int64_t broker_epoch;
} repl__registration_response;

typedef struct repl__heartbeat_request {
    int32_t broker_id;
    int64_t broker_epoch;
    int64_t metadata_offset;
    bool want_fence;
    bool want_shut_down;
    repl__uuid_array offline_directories;
    repl__uuid_array cordoned_directories; /* Null if they are not reported. */
} repl__heartbeat_request;

typedef struct repl__heartbeat_response {
    int32_t throttle_ms;
    int16_t error;
    bool is_caught_up;
    bool is_fenced;
    bool should_shut_down;
} repl__heartbeat_response;

typedef struct repl__register_controller_request {
    int32_t controller_id;
    repl_uuid incarnation;
    bool is_migration_ready;
    REPL__ARRAY_OF(repl__registration_listener) listeners;
    REPL__ARRAY_OF(repl__registration_feature) features;
} repl__register_controller_request;

typedef struct repl__unregister_request {
    int32_t node_id;
} repl__unregister_request;

typedef struct repl__membership_response {
    int32_t throttle_ms;
    int16_t error;
    repl__span message;
} repl__membership_response;

extern const repl__api repl__describe_quorum_api;
extern const repl__api repl__registration_api;
extern const repl__api repl__heartbeat_api;
extern const repl__api repl__register_controller_api;
extern const repl__api repl__unregister_broker_api;
extern const repl__api repl__unregister_controller_api;

#endif

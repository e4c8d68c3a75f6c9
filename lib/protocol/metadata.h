/* The Metadata request and response. */
#ifndef REPL_PROTOCOL_METADATA_H
#define REPL_PROTOCOL_METADATA_H

#include "protocol/frame.h"

typedef struct repl__metadata_request_topic {
    repl_uuid id;
    repl__span name;
} repl__metadata_request_topic;

typedef struct repl__metadata_request {
    REPL__ARRAY_OF(repl__metadata_request_topic)
    topics; /* Null, or empty in version 0, means all. */
    bool allow_auto_creation;
    bool include_cluster_operations;
    bool include_topic_operations;
} repl__metadata_request;

typedef struct repl__broker_endpoint {
    int32_t node_id;
    repl__span host;
    int32_t port;
    repl__span rack;
} repl__broker_endpoint;

typedef struct repl__metadata_partition {
    int16_t error;
    int32_t index;
    int32_t leader_id;
    int32_t leader_epoch;
    repl__i32_array replicas;
    repl__i32_array isr;
    repl__i32_array offline_replicas;
} repl__metadata_partition;

typedef struct repl__metadata_topic {
    int16_t error;
    repl__span name;
    repl_uuid id;
    bool is_internal;
    REPL__ARRAY_OF(repl__metadata_partition) partitions;
    int32_t authorized_operations; /* INT32_MIN if not asked for. */
} repl__metadata_topic;

typedef struct repl__metadata_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__broker_endpoint) brokers;
    repl__span cluster_id;
    int32_t controller_id;
    REPL__ARRAY_OF(repl__metadata_topic) topics;
    int32_t authorized_operations;
    int16_t error;
} repl__metadata_response;

extern const repl__layout repl__broker_endpoint_layout;
extern const repl__api repl__metadata_api;

#endif

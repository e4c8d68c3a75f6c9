/* The DescribeCluster request and response. */
#ifndef REPL_PROTOCOL_DESCRIBE_CLUSTER_H
#define REPL_PROTOCOL_DESCRIBE_CLUSTER_H

#include "protocol/frame.h"

typedef struct repl__describe_cluster_request {
    bool include_operations;
    int8_t endpoint_type;
    bool include_fenced;
} repl__describe_cluster_request;

typedef struct repl__describe_cluster_broker {
    int32_t id;
    repl__span host;
    int32_t port;
    repl__span rack;
    bool is_fenced;
} repl__describe_cluster_broker;

typedef struct repl__describe_cluster_response {
    int32_t throttle_ms;
    int16_t error;
    repl__span message;
    int8_t endpoint_type;
    repl__span cluster_id;
    int32_t controller_id;
    REPL__ARRAY_OF(repl__describe_cluster_broker) brokers;
    int32_t authorized_operations;
} repl__describe_cluster_response;

extern const repl__api repl__describe_cluster_api;

#endif

/* The classic group protocol: JoinGroup, SyncGroup, Heartbeat and LeaveGroup, and what consumers
 * put in their byte fields. */
#ifndef REPL_PROTOCOL_CLASSIC_GROUP_H
#define REPL_PROTOCOL_CLASSIC_GROUP_H

#include "protocol/frame.h"

typedef struct repl__group_protocol {
    repl__span name;
    repl__bytes metadata;
} repl__group_protocol;
typedef REPL__ARRAY_OF(repl__group_protocol) repl__group_protocol_array;

typedef struct repl__join_group_request {
    repl__span group_id;
    int32_t session_timeout_ms;
    int32_t rebalance_timeout_ms;
    repl__span member_id;
    repl__span instance_id;
    repl__span protocol_type;
    repl__group_protocol_array protocols;
    repl__span reason;
} repl__join_group_request;

typedef struct repl__joined_member {
    repl__span member_id;
    repl__span instance_id;
    repl__bytes metadata;
} repl__joined_member;

typedef struct repl__join_group_response {
    int32_t throttle_ms;
    int16_t error;
    int32_t generation;
    repl__span protocol_type;
    repl__span protocol_name;
    repl__span leader;
    bool skip_assignment;
    repl__span member_id;
    REPL__ARRAY_OF(repl__joined_member) members;
} repl__join_group_response;

typedef struct repl__synced_member {
    repl__span member_id;
    repl__bytes assignment;
} repl__synced_member;

typedef struct repl__sync_group_request {
    repl__span group_id;
    int32_t generation;
    repl__span member_id;
    repl__span instance_id;
    repl__span protocol_type;
    repl__span protocol_name;
    REPL__ARRAY_OF(repl__synced_member) assignments;
} repl__sync_group_request;

typedef struct repl__sync_group_response {
    int32_t throttle_ms;
    int16_t error;
    repl__span protocol_type;
    repl__span protocol_name;
    repl__bytes assignment;
} repl__sync_group_response;

typedef struct repl__group_heartbeat_request {
    repl__span group_id;
    int32_t generation;
    repl__span member_id;
    repl__span instance_id;
} repl__group_heartbeat_request;

typedef struct repl__group_heartbeat_response {
    int32_t throttle_ms;
    int16_t error;
} repl__group_heartbeat_response;

typedef struct repl__leaving_member {
    repl__span member_id;
    repl__span instance_id;
    repl__span reason;
} repl__leaving_member;

typedef struct repl__leave_group_request {
    repl__span group_id;
    repl__span member_id;
    REPL__ARRAY_OF(repl__leaving_member) members;
} repl__leave_group_request;

typedef struct repl__left_member {
    repl__span member_id;
    repl__span instance_id;
    int16_t error;
} repl__left_member;

typedef struct repl__leave_group_response {
    int32_t throttle_ms;
    int16_t error;
    REPL__ARRAY_OF(repl__left_member) members;
} repl__leave_group_response;

/* Under the protocol type "consumer", metadata is a subscription. It and an assignment each follow
 * an int16 version, and are never flexible. */
typedef struct repl__consumer_partitions {
    repl__span topic;
    repl__i32_array partitions;
} repl__consumer_partitions;

typedef struct repl__consumer_subscription {
    repl__span_array topics;
    repl__bytes user_data;
    REPL__ARRAY_OF(repl__consumer_partitions) owned;
    int32_t generation;
    repl__span rack;
} repl__consumer_subscription;

typedef struct repl__consumer_assignment {
    REPL__ARRAY_OF(repl__consumer_partitions) topics;
    repl__bytes user_data;
} repl__consumer_assignment;

extern const repl__api repl__join_group_api;
extern const repl__api repl__sync_group_api;
extern const repl__api repl__group_heartbeat_api;
extern const repl__api repl__leave_group_api;
extern const repl__layout repl__consumer_subscription_layout;
extern const repl__layout repl__consumer_assignment_layout;

#define REPL__CONSUMER_PROTOCOL_VERSION 3 /* The last. A later one reads as this. */

#endif

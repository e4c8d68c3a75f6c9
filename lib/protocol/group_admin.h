/* DescribeGroups and DeleteGroups. */
#ifndef REPL_PROTOCOL_GROUP_ADMIN_H
#define REPL_PROTOCOL_GROUP_ADMIN_H

#include "protocol/frame.h"

typedef struct repl__describe_groups_request {
    repl__span_array group_ids;
    bool include_operations;
} repl__describe_groups_request;

typedef struct repl__described_member {
    repl__span member_id;
    repl__span instance_id;
    repl__span client_id;
    repl__span client_host;
    repl__bytes metadata;
    repl__bytes assignment;
} repl__described_member;

typedef struct repl__described_group {
    int16_t error;
    repl__span message;
    repl__span group_id;
    repl__span state;
    repl__span protocol_type;
    repl__span protocol;
    REPL__ARRAY_OF(repl__described_member) members;
    int32_t operations;
} repl__described_group;

typedef struct repl__describe_groups_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__described_group) groups;
} repl__describe_groups_response;

typedef struct repl__delete_groups_request {
    repl__span_array group_ids;
} repl__delete_groups_request;

typedef struct repl__deleted_group {
    repl__span group_id;
    int16_t error;
    repl__span message;
} repl__deleted_group;

typedef struct repl__delete_groups_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__deleted_group) results;
} repl__delete_groups_response;

extern const repl__api repl__describe_groups_api;
extern const repl__api repl__delete_groups_api;

#endif

/* DescribeAcls, CreateAcls and DeleteAcls. */
#ifndef REPL_PROTOCOL_ACLS_H
#define REPL_PROTOCOL_ACLS_H

#include "protocol/frame.h"

/* As a resource type, pattern type, operation or permission in a filter. 0 is never valid. */
#define REPL__ACL_ANY 1

typedef enum repl__pattern_type {
    REPL__PATTERN_MATCH = 2, /* In a filter: every pattern that applies to the name. */
    REPL__PATTERN_LITERAL = 3,
    REPL__PATTERN_PREFIXED = 4
} repl__pattern_type;

typedef enum repl__acl_permission {
    REPL__ACL_DENY = 2,
    REPL__ACL_ALLOW = 3
} repl__acl_permission;

typedef struct repl__acl_binding {
    int8_t resource_type;
    repl__span resource_name;
    int8_t pattern_type;
    repl__span principal;
    repl__span host;
    int8_t operation;
    int8_t permission;
} repl__acl_binding;

typedef struct repl__acl_filter {
    int8_t resource_type;
    repl__span resource_name; /* Null matches any, as for the other two. */
    int8_t pattern_type;
    repl__span principal;
    repl__span host;
    int8_t operation;
    int8_t permission;
} repl__acl_filter;

typedef struct repl__described_acl {
    repl__span principal;
    repl__span host;
    int8_t operation;
    int8_t permission;
} repl__described_acl;

typedef struct repl__acl_resource {
    int8_t resource_type;
    repl__span resource_name;
    int8_t pattern_type;
    REPL__ARRAY_OF(repl__described_acl) acls;
} repl__acl_resource;

typedef struct repl__describe_acls_response {
    int32_t throttle_ms;
    int16_t error;
    repl__span message;
    REPL__ARRAY_OF(repl__acl_resource) resources;
} repl__describe_acls_response;

typedef struct repl__create_acls_request {
    REPL__ARRAY_OF(repl__acl_binding) acls;
} repl__create_acls_request;

typedef struct repl__created_acl {
    int16_t error;
    repl__span message;
} repl__created_acl;

typedef struct repl__create_acls_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__created_acl) results;
} repl__create_acls_response;

typedef struct repl__delete_acls_request {
    REPL__ARRAY_OF(repl__acl_filter) filters;
} repl__delete_acls_request;

typedef struct repl__deleted_acl {
    int16_t error;
    repl__span message;
    int8_t resource_type;
    repl__span resource_name;
    int8_t pattern_type;
    repl__span principal;
    repl__span host;
    int8_t operation;
    int8_t permission;
} repl__deleted_acl;

typedef struct repl__acl_deletion {
    int16_t error;
    repl__span message;
    REPL__ARRAY_OF(repl__deleted_acl) acls;
} repl__acl_deletion;

typedef struct repl__delete_acls_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__acl_deletion) results;
} repl__delete_acls_response;

extern const repl__api repl__describe_acls_api;
extern const repl__api repl__create_acls_api;
extern const repl__api repl__delete_acls_api;

#endif

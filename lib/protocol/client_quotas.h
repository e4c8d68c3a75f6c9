/* DescribeClientQuotas and AlterClientQuotas. */
#ifndef REPL_PROTOCOL_CLIENT_QUOTAS_H
#define REPL_PROTOCOL_CLIENT_QUOTAS_H

#include "protocol/frame.h"

typedef enum repl__quota_match {
    REPL__QUOTA_MATCH_EXACT,
    REPL__QUOTA_MATCH_DEFAULT,
    REPL__QUOTA_MATCH_ANY
} repl__quota_match;

typedef struct repl__quota_component {
    repl__span entity_type;
    int8_t match_type; /* A repl__quota_match. */
    repl__span match;
} repl__quota_component;

typedef struct repl__describe_quotas_request {
    REPL__ARRAY_OF(repl__quota_component) components;
    bool is_strict;
} repl__describe_quotas_request;

typedef struct repl__entity_part {
    repl__span entity_type;
    repl__span entity_name; /* Null for the default. */
} repl__entity_part;

typedef struct repl__quota_value {
    repl__span key;
    double value;
} repl__quota_value;

typedef struct repl__described_entity {
    REPL__ARRAY_OF(repl__entity_part) entity;
    REPL__ARRAY_OF(repl__quota_value) values;
} repl__described_entity;

typedef struct repl__describe_quotas_response {
    int32_t throttle_ms;
    int16_t error;
    repl__span message;
    REPL__ARRAY_OF(repl__described_entity) entries;
} repl__describe_quotas_response;

typedef struct repl__quota_change {
    repl__span key;
    double value;
    bool remove;
} repl__quota_change;

typedef struct repl__quota_alteration {
    REPL__ARRAY_OF(repl__entity_part) entity;
    REPL__ARRAY_OF(repl__quota_change) changes;
} repl__quota_alteration;

typedef struct repl__alter_quotas_request {
    REPL__ARRAY_OF(repl__quota_alteration) entries;
    bool validate_only;
} repl__alter_quotas_request;

typedef struct repl__altered_entity {
    int16_t error;
    repl__span message;
    REPL__ARRAY_OF(repl__entity_part) entity;
} repl__altered_entity;

typedef struct repl__alter_quotas_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__altered_entity) entries;
} repl__alter_quotas_response;

extern const repl__api repl__describe_quotas_api;
extern const repl__api repl__alter_quotas_api;

#endif

/* The records of __consumer_offsets. The key of every type is a repl__group_key. */
#ifndef REPL_PROTOCOL_GROUP_RECORDS_H
#define REPL_PROTOCOL_GROUP_RECORDS_H

#include "protocol/classic_group.h"
#include "protocol/keyed_record.h"

/* Each type has some of these fields. */
typedef struct repl__group_key {
    repl__span group;
    repl__span topic;
    int32_t partition;
    repl__span member_id;
    repl__span regex;
} repl__group_key;

typedef struct repl__offset_value {
    int64_t offset;
    int32_t leader_epoch;
    repl__span metadata;
    int64_t commit_timestamp;
    int64_t expire_timestamp;
    repl_uuid topic_id;
} repl__offset_value;

typedef struct repl__classic_member_value {
    repl__span member_id;
    repl__span instance_id;
    repl__span client_id;
    repl__span client_host;
    int32_t rebalance_timeout_ms;
    int32_t session_timeout_ms;
    repl__bytes subscription;
    repl__bytes assignment;
} repl__classic_member_value;

typedef struct repl__classic_group_value {
    repl__span protocol_type;
    int32_t generation;
    repl__span protocol;
    repl__span leader;
    int64_t state_timestamp;
    REPL__ARRAY_OF(repl__classic_member_value) members;
} repl__classic_group_value;

typedef struct repl__group_epoch_value {
    int32_t epoch;
    int64_t metadata_hash;
} repl__group_epoch_value;

typedef struct repl__classic_support_value {
    int32_t session_timeout_ms;
    repl__group_protocol_array protocols;
} repl__classic_support_value;

typedef struct repl__member_value {
    repl__span instance_id;
    repl__span rack;
    repl__span client_id;
    repl__span client_host;
    repl__span_array topics;
    repl__span regex;
    int32_t rebalance_timeout_ms;
    repl__span assignor;
    REPL__ARRAY_OF(repl__classic_support_value) classic;
} repl__member_value;

typedef struct repl__target_epoch_value {
    int32_t epoch;
    int64_t timestamp;
} repl__target_epoch_value;

/* A target has no epochs. */
typedef struct repl__member_partitions {
    repl_uuid topic_id;
    repl__i32_array partitions;
    repl__i32_array epochs;
} repl__member_partitions;
typedef REPL__ARRAY_OF(repl__member_partitions) repl__member_partitions_array;

typedef struct repl__target_value {
    repl__member_partitions_array topics;
} repl__target_value;

typedef struct repl__current_value {
    int32_t epoch;
    int32_t previous_epoch;
    int8_t state;
    repl__member_partitions_array assigned;
    repl__member_partitions_array revoking;
} repl__current_value;

typedef struct repl__regex_value {
    repl__span_array topics;
    int64_t version;
    int64_t timestamp;
} repl__regex_value;

typedef enum repl__group_record_type {
    REPL__GROUP_RECORD_OLD_OFFSET = 0, /* Only very old logs have it. */
    REPL__GROUP_RECORD_OFFSET = 1,
    REPL__GROUP_RECORD_CLASSIC = 2,
    REPL__GROUP_RECORD_EPOCH = 3,
    REPL__GROUP_RECORD_TOPIC_LIST = 4, /* Only Kafka 4.0 writes it. */
    REPL__GROUP_RECORD_MEMBER = 5,
    REPL__GROUP_RECORD_TARGET_EPOCH = 6,
    REPL__GROUP_RECORD_TARGET = 7,
    REPL__GROUP_RECORD_CURRENT = 8,
    REPL__GROUP_RECORD_SHARE_GROUP = 11, /* The others from 10 to 15 are its parts. */
    REPL__GROUP_RECORD_REGEX = 16,
    REPL__GROUP_RECORD_STREAMS_GROUP = 17 /* And those from 19 to 23. */
} repl__group_record_type;

/* It ends with NULL. */
extern const repl__record_schema *const repl__group_schemas[];

#endif

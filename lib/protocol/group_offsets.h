/* A group's offsets: OffsetCommit, TxnOffsetCommit, OffsetFetch and OffsetDelete. Requests that
 * differ only in their versions share their structs. */
#ifndef REPL_PROTOCOL_GROUP_OFFSETS_H
#define REPL_PROTOCOL_GROUP_OFFSETS_H

#include "protocol/frame.h"

typedef struct repl__offset_commit_partition {
    int32_t index;
    int64_t offset;
    int32_t leader_epoch;
    repl__span metadata;
} repl__offset_commit_partition;

typedef struct repl__offset_commit_topic {
    repl__span name;
    repl_uuid id;
    REPL__ARRAY_OF(repl__offset_commit_partition) partitions;
} repl__offset_commit_topic;
typedef REPL__ARRAY_OF(repl__offset_commit_topic) repl__offset_commit_topic_array;

typedef struct repl__offset_commit_request {
    repl__span group_id;
    int32_t generation;
    repl__span member_id;
    repl__span instance_id;
    int64_t retention_ms;
    repl__offset_commit_topic_array topics;
} repl__offset_commit_request;

typedef struct repl__offset_error {
    int32_t index;
    int16_t error;
} repl__offset_error;

typedef struct repl__offset_error_topic {
    repl__span name;
    repl_uuid id;
    REPL__ARRAY_OF(repl__offset_error) partitions;
} repl__offset_error_topic;
typedef REPL__ARRAY_OF(repl__offset_error_topic) repl__offset_error_topic_array;

typedef struct repl__offset_commit_response {
    int32_t throttle_ms;
    repl__offset_error_topic_array topics;
} repl__offset_commit_response;

typedef struct repl__txn_offset_commit_request {
    repl__span transactional_id;
    repl__span group_id;
    int64_t producer_id;
    int16_t producer_epoch;
    int32_t generation;
    repl__span member_id;
    repl__span instance_id;
    repl__offset_commit_topic_array topics;
} repl__txn_offset_commit_request;

typedef struct repl__offset_fetch_topic {
    repl__span name;
    repl_uuid id;
    repl__i32_array partitions;
} repl__offset_fetch_topic;
typedef REPL__ARRAY_OF(repl__offset_fetch_topic) repl__offset_fetch_topic_array;

typedef struct repl__offset_fetch_group {
    repl__span group_id;
    repl__span member_id;
    int32_t member_epoch;
    repl__offset_fetch_topic_array topics;
} repl__offset_fetch_group;

typedef struct repl__offset_fetch_request {
    repl__span group_id;
    repl__offset_fetch_topic_array topics;
    REPL__ARRAY_OF(repl__offset_fetch_group) groups;
    bool require_stable;
} repl__offset_fetch_request;

typedef struct repl__offset_fetch_answer {
    int32_t index;
    int64_t offset;
    int32_t leader_epoch;
    repl__span metadata;
    int16_t error;
} repl__offset_fetch_answer;

typedef struct repl__offset_fetch_answer_topic {
    repl__span name;
    repl_uuid id;
    REPL__ARRAY_OF(repl__offset_fetch_answer) partitions;
} repl__offset_fetch_answer_topic;
typedef REPL__ARRAY_OF(repl__offset_fetch_answer_topic) repl__offset_fetch_answer_topic_array;

typedef struct repl__offset_fetch_answer_group {
    repl__span group_id;
    repl__offset_fetch_answer_topic_array topics;
    int16_t error;
} repl__offset_fetch_answer_group;

typedef struct repl__offset_fetch_response {
    int32_t throttle_ms;
    repl__offset_fetch_answer_topic_array topics;
    int16_t error;
    REPL__ARRAY_OF(repl__offset_fetch_answer_group) groups;
} repl__offset_fetch_response;

typedef struct repl__offset_delete_topic {
    repl__span name;
    repl__i32_array partitions;
} repl__offset_delete_topic;

typedef struct repl__offset_delete_request {
    repl__span group_id;
    REPL__ARRAY_OF(repl__offset_delete_topic) topics;
} repl__offset_delete_request;

typedef struct repl__offset_delete_response {
    int16_t error;
    int32_t throttle_ms;
    repl__offset_error_topic_array topics;
} repl__offset_delete_response;

extern const repl__api repl__offset_commit_api;
extern const repl__api repl__txn_offset_commit_api;
extern const repl__api repl__offset_fetch_api;
extern const repl__api repl__offset_delete_api;

#endif

/* The DescribeTopicPartitions request and response. */
#ifndef REPL_PROTOCOL_DESCRIBE_TOPIC_PARTITIONS_H
#define REPL_PROTOCOL_DESCRIBE_TOPIC_PARTITIONS_H

#include "protocol/frame.h"

typedef struct repl__named_topic {
    repl__span name;
} repl__named_topic;

/* Where a page starts. */
typedef struct repl__partition_cursor {
    repl__span topic;
    int32_t index;
} repl__partition_cursor;

typedef struct repl__topic_partitions_request {
    REPL__ARRAY_OF(repl__named_topic) topics; /* Empty for all. */
    int32_t partition_limit;
    REPL__ARRAY_OF(repl__partition_cursor) cursor; /* One, or null. */
} repl__topic_partitions_request;

typedef struct repl__described_partition {
    int16_t error;
    int32_t index;
    int32_t leader_id;
    int32_t leader_epoch;
    repl__i32_array replicas;
    repl__i32_array isr;
    repl__i32_array elr;
    repl__i32_array last_known_elr;
    repl__i32_array offline_replicas;
} repl__described_partition;

typedef struct repl__described_topic {
    int16_t error;
    repl__span name;
    repl_uuid id;
    bool is_internal;
    REPL__ARRAY_OF(repl__described_partition) partitions;
    int32_t authorized_operations;
} repl__described_topic;

typedef struct repl__topic_partitions_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__described_topic) topics;
    REPL__ARRAY_OF(repl__partition_cursor) next_cursor; /* One, or null after the last page. */
} repl__topic_partitions_response;

extern const repl__api repl__describe_topic_partitions_api;

#endif

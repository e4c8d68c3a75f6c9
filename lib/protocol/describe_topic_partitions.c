#include "protocol/describe_topic_partitions.h"

static const repl__field named_fields[] = {
    REPL__FIELD(repl__named_topic, name, 0),
};
static const repl__layout named_layout = REPL__LAYOUT(repl__named_topic, named_fields);

static const repl__field cursor_fields[] = {
    REPL__FIELD(repl__partition_cursor, topic, 0),
    REPL__FIELD(repl__partition_cursor, index, 0),
};
static const repl__layout cursor_layout = REPL__LAYOUT(repl__partition_cursor, cursor_fields);

static const repl__field request_fields[] = {
    REPL__STRUCTS(repl__topic_partitions_request, topics, &named_layout, 0),
    REPL__FIELD(repl__topic_partitions_request, partition_limit, 0, .initial = 2000),
    REPL__STRUCTS(repl__topic_partitions_request, cursor, &cursor_layout, 0, REPL__OPTIONAL),
};
static const repl__layout request_layout =
    REPL__LAYOUT(repl__topic_partitions_request, request_fields);

static const repl__field partition_fields[] = {
    REPL__FIELD(repl__described_partition, error, 0),
    REPL__FIELD(repl__described_partition, index, 0),
    REPL__FIELD(repl__described_partition, leader_id, 0),
    REPL__FIELD(repl__described_partition, leader_epoch, 0, .initial = -1),
    REPL__VALUES(repl__described_partition, replicas, 0),
    REPL__VALUES(repl__described_partition, isr, 0),
    REPL__VALUES(repl__described_partition, elr, 0, .nullable = true),
    REPL__VALUES(repl__described_partition, last_known_elr, 0, .nullable = true),
    REPL__VALUES(repl__described_partition, offline_replicas, 0),
};
static const repl__layout partition_layout =
    REPL__LAYOUT(repl__described_partition, partition_fields);

static const repl__field topic_fields[] = {
    REPL__FIELD(repl__described_topic, error, 0),
    REPL__FIELD(repl__described_topic, name, 0, .nullable = true),
    REPL__FIELD(repl__described_topic, id, 0),
    REPL__FIELD(repl__described_topic, is_internal, 0),
    REPL__STRUCTS(repl__described_topic, partitions, &partition_layout, 0),
    REPL__FIELD(repl__described_topic, authorized_operations, 0, .initial = INT32_MIN),
};
static const repl__layout topic_layout = REPL__LAYOUT(repl__described_topic, topic_fields);

static const repl__field response_fields[] = {
    REPL__FIELD(repl__topic_partitions_response, throttle_ms, 0),
    REPL__STRUCTS(repl__topic_partitions_response, topics, &topic_layout, 0),
    REPL__STRUCTS(repl__topic_partitions_response, next_cursor, &cursor_layout, 0, REPL__OPTIONAL),
};
static const repl__layout response_layout =
    REPL__LAYOUT(repl__topic_partitions_response, response_fields);

const repl__api repl__describe_topic_partitions_api = {
    .name = "DescribeTopicPartitions",
    .key = 75,
    .min_version = 0,
    .max_version = 0,
    .flexible_since = 0,
    .request = &request_layout,
    .response = &response_layout,
};

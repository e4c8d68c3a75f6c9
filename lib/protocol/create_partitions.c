#include "protocol/create_partitions.h"

static const repl__field new_partition_fields[] = {
    REPL__VALUES(repl__new_partition, replicas, 0),
};
static const repl__layout new_partition_layout =
    REPL__LAYOUT(repl__new_partition, new_partition_fields);

static const repl__field growing_topic_fields[] = {
    REPL__FIELD(repl__growing_topic, name, 0),
    REPL__FIELD(repl__growing_topic, partition_count, 0),
    REPL__STRUCTS(repl__growing_topic, assignments, &new_partition_layout, 0, .nullable = true),
};
static const repl__layout growing_topic_layout =
    REPL__LAYOUT(repl__growing_topic, growing_topic_fields);

static const repl__field create_partitions_request_fields[] = {
    REPL__STRUCTS(repl__create_partitions_request, topics, &growing_topic_layout, 0),
    REPL__FIELD(repl__create_partitions_request, timeout_ms, 0),
    REPL__FIELD(repl__create_partitions_request, validate_only, 0),
};
static const repl__layout create_partitions_request_layout =
    REPL__LAYOUT(repl__create_partitions_request, create_partitions_request_fields);

static const repl__field grown_topic_fields[] = {
    REPL__FIELD(repl__grown_topic, name, 0),
    REPL__FIELD(repl__grown_topic, error, 0),
    REPL__FIELD(repl__grown_topic, message, 0, .nullable = true),
};
static const repl__layout grown_topic_layout = REPL__LAYOUT(repl__grown_topic, grown_topic_fields);

static const repl__field create_partitions_response_fields[] = {
    REPL__FIELD(repl__create_partitions_response, throttle_ms, 0),
    REPL__STRUCTS(repl__create_partitions_response, topics, &grown_topic_layout, 0),
};
static const repl__layout create_partitions_response_layout =
    REPL__LAYOUT(repl__create_partitions_response, create_partitions_response_fields);

const repl__api repl__create_partitions_api = {
    .name = "CreatePartitions",
    .key = 37,
    .min_version = 0,
    .max_version = 3,
    .flexible_since = 2,
    .request = &create_partitions_request_layout,
    .response = &create_partitions_response_layout,
};

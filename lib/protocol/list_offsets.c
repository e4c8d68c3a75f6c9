#include "protocol/list_offsets.h"

static const repl__field request_partition_fields[] = {
    REPL__FIELD(repl__list_offsets_request_partition, index, 0),
    REPL__FIELD(repl__list_offsets_request_partition, current_leader_epoch, 4, .initial = -1),
    REPL__FIELD(repl__list_offsets_request_partition, timestamp, 0),
};
static const repl__layout request_partition_layout =
    REPL__LAYOUT(repl__list_offsets_request_partition, request_partition_fields);

static const repl__field request_topic_fields[] = {
    REPL__FIELD(repl__list_offsets_request_topic, name, 0),
    REPL__STRUCTS(repl__list_offsets_request_topic, partitions, &request_partition_layout, 0),
};
static const repl__layout request_topic_layout =
    REPL__LAYOUT(repl__list_offsets_request_topic, request_topic_fields);

static const repl__field request_fields[] = {
    REPL__FIELD(repl__list_offsets_request, replica_id, 0),
    REPL__FIELD(repl__list_offsets_request, isolation_level, 2),
    REPL__STRUCTS(repl__list_offsets_request, topics, &request_topic_layout, 0),
    REPL__FIELD(repl__list_offsets_request, timeout_ms, 10),
};
static const repl__layout request_layout = REPL__LAYOUT(repl__list_offsets_request, request_fields);

static const repl__field response_partition_fields[] = {
    REPL__FIELD(repl__list_offsets_response_partition, index, 0),
    REPL__FIELD(repl__list_offsets_response_partition, error, 0),
    REPL__FIELD(repl__list_offsets_response_partition, timestamp, 1, .initial = -1),
    REPL__FIELD(repl__list_offsets_response_partition, offset, 1, .initial = -1),
    REPL__FIELD(repl__list_offsets_response_partition, leader_epoch, 4, .initial = -1),
};
static const repl__layout response_partition_layout =
    REPL__LAYOUT(repl__list_offsets_response_partition, response_partition_fields);

static const repl__field response_topic_fields[] = {
    REPL__FIELD(repl__list_offsets_response_topic, name, 0),
    REPL__STRUCTS(repl__list_offsets_response_topic, partitions, &response_partition_layout, 0),
};
static const repl__layout response_topic_layout =
    REPL__LAYOUT(repl__list_offsets_response_topic, response_topic_fields);

static const repl__field response_fields[] = {
    REPL__FIELD(repl__list_offsets_response, throttle_ms, 2),
    REPL__STRUCTS(repl__list_offsets_response, topics, &response_topic_layout, 0),
};
static const repl__layout response_layout =
    REPL__LAYOUT(repl__list_offsets_response, response_fields);

const repl__api repl__list_offsets_api = {
    .name = "ListOffsets",
    .key = 2,
    .min_version = 1,
    .max_version = 11,
    .flexible_since = 6,
    .request = &request_layout,
    .response = &response_layout,
};

#include "protocol/epoch_end.h"

static const repl__field request_partition_fields[] = {
    REPL__FIELD(repl__epoch_end_request_partition, index, 0),
    REPL__FIELD(repl__epoch_end_request_partition, current_leader_epoch, 2, .initial = -1),
    REPL__FIELD(repl__epoch_end_request_partition, leader_epoch, 0),
};
static const repl__layout request_partition_layout =
    REPL__LAYOUT(repl__epoch_end_request_partition, request_partition_fields);

static const repl__field request_topic_fields[] = {
    REPL__FIELD(repl__epoch_end_request_topic, name, 0),
    REPL__STRUCTS(repl__epoch_end_request_topic, partitions, &request_partition_layout, 0),
};
static const repl__layout request_topic_layout =
    REPL__LAYOUT(repl__epoch_end_request_topic, request_topic_fields);

static const repl__field request_fields[] = {
    REPL__FIELD(repl__epoch_end_request, replica_id, 3, .initial = -2),
    REPL__STRUCTS(repl__epoch_end_request, topics, &request_topic_layout, 0),
};
static const repl__layout request_layout = REPL__LAYOUT(repl__epoch_end_request, request_fields);

static const repl__field response_partition_fields[] = {
    REPL__FIELD(repl__epoch_end_response_partition, error, 0),
    REPL__FIELD(repl__epoch_end_response_partition, index, 0),
    REPL__FIELD(repl__epoch_end_response_partition, leader_epoch, 1, .initial = -1),
    REPL__FIELD(repl__epoch_end_response_partition, end_offset, 0, .initial = -1),
};
static const repl__layout response_partition_layout =
    REPL__LAYOUT(repl__epoch_end_response_partition, response_partition_fields);

static const repl__field response_topic_fields[] = {
    REPL__FIELD(repl__epoch_end_response_topic, name, 0),
    REPL__STRUCTS(repl__epoch_end_response_topic, partitions, &response_partition_layout, 0),
};
static const repl__layout response_topic_layout =
    REPL__LAYOUT(repl__epoch_end_response_topic, response_topic_fields);

static const repl__field response_fields[] = {
    REPL__FIELD(repl__epoch_end_response, throttle_ms, 2),
    REPL__STRUCTS(repl__epoch_end_response, topics, &response_topic_layout, 0),
};
static const repl__layout response_layout = REPL__LAYOUT(repl__epoch_end_response, response_fields);

const repl__api repl__epoch_end_api = {
    .name = "OffsetForLeaderEpoch",
    .key = 23,
    .min_version = 2,
    .max_version = 4,
    .flexible_since = 4,
    .request = &request_layout,
    .response = &response_layout,
};

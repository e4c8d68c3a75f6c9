#include "protocol/fetch_snapshot.h"

static const repl__field request_partition_fields[] = {
    REPL__FIELD(repl__fetch_snapshot_request_partition, index, 0),
    REPL__FIELD(repl__fetch_snapshot_request_partition, current_leader_epoch, 0),
    REPL__STRUCT(repl__fetch_snapshot_request_partition, snapshot, &repl__fetch_snapshot_id_layout,
                 0),
    REPL__FIELD(repl__fetch_snapshot_request_partition, position, 0),
    REPL__FIELD(repl__fetch_snapshot_request_partition, directory_id, 1, REPL__TAG(0)),
};
static const repl__layout request_partition_layout =
    REPL__LAYOUT(repl__fetch_snapshot_request_partition, request_partition_fields);

static const repl__field request_topic_fields[] = {
    REPL__FIELD(repl__fetch_snapshot_request_topic, name, 0),
    REPL__STRUCTS(repl__fetch_snapshot_request_topic, partitions, &request_partition_layout, 0),
};
static const repl__layout request_topic_layout =
    REPL__LAYOUT(repl__fetch_snapshot_request_topic, request_topic_fields);

static const repl__field request_fields[] = {
    REPL__FIELD(repl__fetch_snapshot_request, replica_id, 0),
    REPL__FIELD(repl__fetch_snapshot_request, max_bytes, 0),
    REPL__STRUCTS(repl__fetch_snapshot_request, topics, &request_topic_layout, 0),
    REPL__FIELD(repl__fetch_snapshot_request, cluster_id, 0, .nullable = true, REPL__TAG(0)),
};
static const repl__layout request_layout =
    REPL__LAYOUT(repl__fetch_snapshot_request, request_fields);

static const repl__field response_partition_fields[] = {
    REPL__FIELD(repl__fetch_snapshot_response_partition, index, 0),
    REPL__FIELD(repl__fetch_snapshot_response_partition, error, 0),
    REPL__STRUCT(repl__fetch_snapshot_response_partition, snapshot, &repl__fetch_snapshot_id_layout,
                 0),
    REPL__FIELD(repl__fetch_snapshot_response_partition, total_bytes, 0),
    REPL__FIELD(repl__fetch_snapshot_response_partition, position, 0),
    REPL__FIELD(repl__fetch_snapshot_response_partition, bytes, 0),
    REPL__STRUCT(repl__fetch_snapshot_response_partition, leader, &repl__leader_and_epoch_layout, 0,
                 REPL__TAG(0)),
};
static const repl__layout response_partition_layout =
    REPL__LAYOUT(repl__fetch_snapshot_response_partition, response_partition_fields);

static const repl__field response_topic_fields[] = {
    REPL__FIELD(repl__fetch_snapshot_response_topic, name, 0),
    REPL__STRUCTS(repl__fetch_snapshot_response_topic, partitions, &response_partition_layout, 0),
};
static const repl__layout response_topic_layout =
    REPL__LAYOUT(repl__fetch_snapshot_response_topic, response_topic_fields);

static const repl__field response_fields[] = {
    REPL__FIELD(repl__fetch_snapshot_response, throttle_ms, 0),
    REPL__FIELD(repl__fetch_snapshot_response, error, 0),
    REPL__STRUCTS(repl__fetch_snapshot_response, topics, &response_topic_layout, 0),
};
static const repl__layout response_layout =
    REPL__LAYOUT(repl__fetch_snapshot_response, response_fields);

const repl__api repl__fetch_snapshot_api = {
    .name = "FetchSnapshot",
    .key = 59,
    .min_version = 0,
    .max_version = 1,
    .flexible_since = 0,
    .request = &request_layout,
    .response = &response_layout,
};

#include "protocol/fetch.h"

static const repl__field fetch_request_partition_fields[] = {
    REPL__FIELD(repl__fetch_request_partition, index, 0),
    REPL__FIELD(repl__fetch_request_partition, current_leader_epoch, 9, .initial = -1),
    REPL__FIELD(repl__fetch_request_partition, fetch_offset, 0),
    REPL__FIELD(repl__fetch_request_partition, last_fetched_epoch, 12, .initial = -1),
    REPL__FIELD(repl__fetch_request_partition, log_start_offset, 5, .initial = -1),
    REPL__FIELD(repl__fetch_request_partition, max_bytes, 0),
    REPL__FIELD(repl__fetch_request_partition, directory_id, 17, REPL__TAG(0)),
    REPL__FIELD(repl__fetch_request_partition, high_watermark, 18, REPL__TAG(1),
                .initial = INT64_MAX),
};
const repl__layout repl__fetch_request_partition_layout =
    REPL__LAYOUT(repl__fetch_request_partition, fetch_request_partition_fields);

static const repl__field request_topic_fields[] = {
    REPL__FIELD(repl__fetch_request_topic, name, 0, .until = 12),
    REPL__FIELD(repl__fetch_request_topic, id, 13),
    REPL__STRUCTS(repl__fetch_request_topic, partitions, &repl__fetch_request_partition_layout, 0),
};
static const repl__layout request_topic_layout =
    REPL__LAYOUT(repl__fetch_request_topic, request_topic_fields);

static const repl__field forgotten_fields[] = {
    REPL__FIELD(repl__fetch_forgotten_topic, name, 7, .until = 12),
    REPL__FIELD(repl__fetch_forgotten_topic, id, 13),
    REPL__VALUES(repl__fetch_forgotten_topic, partitions, 7),
};
static const repl__layout forgotten_layout =
    REPL__LAYOUT(repl__fetch_forgotten_topic, forgotten_fields);

static const repl__field replica_fields[] = {
    REPL__FIELD(repl__fetch_replica, id, 15, .initial = -1),
    REPL__FIELD(repl__fetch_replica, epoch, 15, .initial = -1),
};
static const repl__layout replica_layout = REPL__LAYOUT(repl__fetch_replica, replica_fields);

static const repl__field request_fields[] = {
    REPL__FIELD(repl__fetch_request, replica_id, 0, .until = 14, .initial = -1),
    REPL__FIELD(repl__fetch_request, max_wait_ms, 0),
    REPL__FIELD(repl__fetch_request, min_bytes, 0),
    REPL__FIELD(repl__fetch_request, max_bytes, 3),
    REPL__FIELD(repl__fetch_request, isolation_level, 4),
    REPL__FIELD(repl__fetch_request, session_id, 7),
    REPL__FIELD(repl__fetch_request, session_epoch, 7, .initial = -1),
    REPL__STRUCTS(repl__fetch_request, topics, &request_topic_layout, 0),
    REPL__STRUCTS(repl__fetch_request, forgotten, &forgotten_layout, 7),
    REPL__FIELD(repl__fetch_request, rack, 11),
    REPL__FIELD(repl__fetch_request, cluster_id, 12, .nullable = true, REPL__TAG(0)),
    REPL__STRUCT(repl__fetch_request, replica, &replica_layout, 15, REPL__TAG(1)),
};
static const repl__layout request_layout = REPL__LAYOUT(repl__fetch_request, request_fields);

static const repl__field diverging_fields[] = {
    REPL__FIELD(repl__diverging_epoch, epoch, 0, .initial = -1),
    REPL__FIELD(repl__diverging_epoch, end_offset, 0, .initial = -1),
};
static const repl__layout diverging_layout = REPL__LAYOUT(repl__diverging_epoch, diverging_fields);

static const repl__field leader_and_epoch_fields[] = {
    REPL__FIELD(repl__leader_and_epoch, id, 0, .initial = -1),
    REPL__FIELD(repl__leader_and_epoch, epoch, 0, .initial = -1),
};
const repl__layout repl__leader_and_epoch_layout =
    REPL__LAYOUT(repl__leader_and_epoch, leader_and_epoch_fields);

static const repl__field snapshot_id_fields[] = {
    REPL__FIELD(repl__fetch_snapshot_id, end_offset, 0, .initial = -1),
    REPL__FIELD(repl__fetch_snapshot_id, epoch, 0, .initial = -1),
};
const repl__layout repl__fetch_snapshot_id_layout =
    REPL__LAYOUT(repl__fetch_snapshot_id, snapshot_id_fields);

static const repl__field aborted_fields[] = {
    REPL__FIELD(repl__fetch_aborted, producer_id, 0),
    REPL__FIELD(repl__fetch_aborted, first_offset, 0),
};
static const repl__layout aborted_layout = REPL__LAYOUT(repl__fetch_aborted, aborted_fields);

static const repl__field fetch_response_partition_fields[] = {
    REPL__FIELD(repl__fetch_response_partition, index, 0),
    REPL__FIELD(repl__fetch_response_partition, error, 0),
    REPL__FIELD(repl__fetch_response_partition, high_watermark, 0, .initial = -1),
    REPL__FIELD(repl__fetch_response_partition, last_stable_offset, 4, .initial = -1),
    REPL__FIELD(repl__fetch_response_partition, log_start_offset, 5, .initial = -1),
    REPL__STRUCTS(repl__fetch_response_partition, aborted, &aborted_layout, 4, .nullable = true),
    REPL__FIELD(repl__fetch_response_partition, preferred_replica, 11, .initial = -1),
    REPL__FIELD(repl__fetch_response_partition, records, 0, .nullable = true),
    REPL__STRUCT(repl__fetch_response_partition, diverging, &diverging_layout, 12, REPL__TAG(0)),
    REPL__STRUCT(repl__fetch_response_partition, leader, &repl__leader_and_epoch_layout, 12,
                 REPL__TAG(1)),
    REPL__STRUCT(repl__fetch_response_partition, snapshot, &repl__fetch_snapshot_id_layout, 12,
                 REPL__TAG(2)),
};
const repl__layout repl__fetch_response_partition_layout =
    REPL__LAYOUT(repl__fetch_response_partition, fetch_response_partition_fields);

static const repl__field response_topic_fields[] = {
    REPL__FIELD(repl__fetch_response_topic, name, 0, .until = 12),
    REPL__FIELD(repl__fetch_response_topic, id, 13),
    REPL__STRUCTS(repl__fetch_response_topic, partitions, &repl__fetch_response_partition_layout,
                  0),
};
static const repl__layout response_topic_layout =
    REPL__LAYOUT(repl__fetch_response_topic, response_topic_fields);

static const repl__field response_fields[] = {
    REPL__FIELD(repl__fetch_response, throttle_ms, 1),
    REPL__FIELD(repl__fetch_response, error, 7),
    REPL__FIELD(repl__fetch_response, session_id, 7),
    REPL__STRUCTS(repl__fetch_response, topics, &response_topic_layout, 0),
    REPL__STRUCTS(repl__fetch_response, endpoints, &repl__broker_endpoint_layout, 16, REPL__TAG(0)),
};
static const repl__layout response_layout = REPL__LAYOUT(repl__fetch_response, response_fields);

const repl__api repl__fetch_api = {
    .name = "Fetch",
    .key = 1,
    .min_version = 4,
    .max_version = 18,
    .flexible_since = 12,
    .request = &request_layout,
    .response = &response_layout,
};

#include "protocol/metadata.h"

static const repl__field request_topic_fields[] = {
    REPL__FIELD(repl__metadata_request_topic, id, 10),
    REPL__FIELD(repl__metadata_request_topic, name, 0, REPL__NULLABLE_SINCE(10)),
};
static const repl__layout request_topic_layout =
    REPL__LAYOUT(repl__metadata_request_topic, request_topic_fields);

static const repl__field request_fields[] = {
    REPL__STRUCTS(repl__metadata_request, topics, &request_topic_layout, 0,
                  REPL__NULLABLE_SINCE(1)),
    REPL__FIELD(repl__metadata_request, allow_auto_creation, 4, .initial = true),
    REPL__FIELD(repl__metadata_request, include_cluster_operations, 8, .until = 10),
    REPL__FIELD(repl__metadata_request, include_topic_operations, 8),
};
static const repl__layout request_layout = REPL__LAYOUT(repl__metadata_request, request_fields);

static const repl__field broker_endpoint_fields[] = {
    REPL__FIELD(repl__broker_endpoint, node_id, 0),
    REPL__FIELD(repl__broker_endpoint, host, 0),
    REPL__FIELD(repl__broker_endpoint, port, 0),
    REPL__FIELD(repl__broker_endpoint, rack, 1, .nullable = true),
};
const repl__layout repl__broker_endpoint_layout =
    REPL__LAYOUT(repl__broker_endpoint, broker_endpoint_fields);

static const repl__field partition_fields[] = {
    REPL__FIELD(repl__metadata_partition, error, 0),
    REPL__FIELD(repl__metadata_partition, index, 0),
    REPL__FIELD(repl__metadata_partition, leader_id, 0),
    REPL__FIELD(repl__metadata_partition, leader_epoch, 7, .initial = -1),
    REPL__VALUES(repl__metadata_partition, replicas, 0),
    REPL__VALUES(repl__metadata_partition, isr, 0),
    REPL__VALUES(repl__metadata_partition, offline_replicas, 5),
};
static const repl__layout partition_layout =
    REPL__LAYOUT(repl__metadata_partition, partition_fields);

static const repl__field topic_fields[] = {
    REPL__FIELD(repl__metadata_topic, error, 0),
    REPL__FIELD(repl__metadata_topic, name, 0, REPL__NULLABLE_SINCE(12)),
    REPL__FIELD(repl__metadata_topic, id, 10),
    REPL__FIELD(repl__metadata_topic, is_internal, 1),
    REPL__STRUCTS(repl__metadata_topic, partitions, &partition_layout, 0),
    REPL__FIELD(repl__metadata_topic, authorized_operations, 8, .initial = INT32_MIN),
};
static const repl__layout topic_layout = REPL__LAYOUT(repl__metadata_topic, topic_fields);

static const repl__field response_fields[] = {
    REPL__FIELD(repl__metadata_response, throttle_ms, 3),
    REPL__STRUCTS(repl__metadata_response, brokers, &repl__broker_endpoint_layout, 0),
    REPL__FIELD(repl__metadata_response, cluster_id, 2, .nullable = true),
    REPL__FIELD(repl__metadata_response, controller_id, 1, .initial = -1),
    REPL__STRUCTS(repl__metadata_response, topics, &topic_layout, 0),
    REPL__FIELD(repl__metadata_response, authorized_operations, 8, .until = 10,
                .initial = INT32_MIN),
    REPL__FIELD(repl__metadata_response, error, 13),
};
static const repl__layout response_layout = REPL__LAYOUT(repl__metadata_response, response_fields);

const repl__api repl__metadata_api = {
    .name = "Metadata",
    .key = 3,
    .min_version = 0,
    .max_version = 13,
    .flexible_since = 9,
    .request = &request_layout,
    .response = &response_layout,
};

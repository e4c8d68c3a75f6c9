#include "protocol/produce.h"

static const repl__field request_partition_fields[] = {
    REPL__FIELD(repl__produce_request_partition, index, 0),
    REPL__FIELD(repl__produce_request_partition, records, 0, .nullable = true),
};
static const repl__layout request_partition_layout =
    REPL__LAYOUT(repl__produce_request_partition, request_partition_fields);

static const repl__field request_topic_fields[] = {
    REPL__FIELD(repl__produce_request_topic, name, 0, .until = 12),
    REPL__FIELD(repl__produce_request_topic, id, 13),
    REPL__STRUCTS(repl__produce_request_topic, partitions, &request_partition_layout, 0),
};
static const repl__layout request_topic_layout =
    REPL__LAYOUT(repl__produce_request_topic, request_topic_fields);

static const repl__field request_fields[] = {
    REPL__FIELD(repl__produce_request, transactional_id, 3, .nullable = true),
    REPL__FIELD(repl__produce_request, acks, 0),
    REPL__FIELD(repl__produce_request, timeout_ms, 0),
    REPL__STRUCTS(repl__produce_request, topics, &request_topic_layout, 0),
};
static const repl__layout request_layout = REPL__LAYOUT(repl__produce_request, request_fields);

static const repl__field record_error_fields[] = {
    REPL__FIELD(repl__produce_record_error, record_index, 8),
    REPL__FIELD(repl__produce_record_error, message, 8, .nullable = true),
};
static const repl__layout record_error_layout =
    REPL__LAYOUT(repl__produce_record_error, record_error_fields);

static const repl__field response_partition_fields[] = {
    REPL__FIELD(repl__produce_response_partition, index, 0),
    REPL__FIELD(repl__produce_response_partition, error, 0),
    REPL__FIELD(repl__produce_response_partition, base_offset, 0, .initial = -1),
    REPL__FIELD(repl__produce_response_partition, append_time_ms, 2, .initial = -1),
    REPL__FIELD(repl__produce_response_partition, log_start_offset, 5, .initial = -1),
    REPL__STRUCTS(repl__produce_response_partition, record_errors, &record_error_layout, 8),
    REPL__FIELD(repl__produce_response_partition, message, 8, .nullable = true),
    REPL__STRUCT(repl__produce_response_partition, current_leader, &repl__leader_and_epoch_layout,
                 10, REPL__TAG(0)),
};
static const repl__layout response_partition_layout =
    REPL__LAYOUT(repl__produce_response_partition, response_partition_fields);

static const repl__field response_topic_fields[] = {
    REPL__FIELD(repl__produce_response_topic, name, 0, .until = 12),
    REPL__FIELD(repl__produce_response_topic, id, 13),
    REPL__STRUCTS(repl__produce_response_topic, partitions, &response_partition_layout, 0),
};
static const repl__layout response_topic_layout =
    REPL__LAYOUT(repl__produce_response_topic, response_topic_fields);

static const repl__field response_fields[] = {
    REPL__STRUCTS(repl__produce_response, topics, &response_topic_layout, 0),
    REPL__FIELD(repl__produce_response, throttle_ms, 1),
    REPL__STRUCTS(repl__produce_response, endpoints, &repl__broker_endpoint_layout, 10,
                  REPL__TAG(0)),
};
static const repl__layout response_layout = REPL__LAYOUT(repl__produce_response, response_fields);

const repl__api repl__produce_api = {
    .name = "Produce",
    .key = 0,
    .min_version = 3,
    .max_version = 13,
    .flexible_since = 9,
    .request = &request_layout,
    .response = &response_layout,
};

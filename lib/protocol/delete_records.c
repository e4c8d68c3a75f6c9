#include "protocol/delete_records.h"

static const repl__field request_partition_fields[] = {
    REPL__FIELD(repl__delete_records_request_partition, index, 0),
    REPL__FIELD(repl__delete_records_request_partition, offset, 0),
};
static const repl__layout request_partition_layout =
    REPL__LAYOUT(repl__delete_records_request_partition, request_partition_fields);

static const repl__field request_topic_fields[] = {
    REPL__FIELD(repl__delete_records_request_topic, name, 0),
    REPL__STRUCTS(repl__delete_records_request_topic, partitions, &request_partition_layout, 0),
};
static const repl__layout request_topic_layout =
    REPL__LAYOUT(repl__delete_records_request_topic, request_topic_fields);

static const repl__field request_fields[] = {
    REPL__STRUCTS(repl__delete_records_request, topics, &request_topic_layout, 0),
    REPL__FIELD(repl__delete_records_request, timeout_ms, 0),
};
static const repl__layout request_layout =
    REPL__LAYOUT(repl__delete_records_request, request_fields);

static const repl__field response_partition_fields[] = {
    REPL__FIELD(repl__delete_records_response_partition, index, 0),
    REPL__FIELD(repl__delete_records_response_partition, low_watermark, 0),
    REPL__FIELD(repl__delete_records_response_partition, error, 0),
};
static const repl__layout response_partition_layout =
    REPL__LAYOUT(repl__delete_records_response_partition, response_partition_fields);

static const repl__field response_topic_fields[] = {
    REPL__FIELD(repl__delete_records_response_topic, name, 0),
    REPL__STRUCTS(repl__delete_records_response_topic, partitions, &response_partition_layout, 0),
};
static const repl__layout response_topic_layout =
    REPL__LAYOUT(repl__delete_records_response_topic, response_topic_fields);

static const repl__field response_fields[] = {
    REPL__FIELD(repl__delete_records_response, throttle_ms, 0),
    REPL__STRUCTS(repl__delete_records_response, topics, &response_topic_layout, 0),
};
static const repl__layout response_layout =
    REPL__LAYOUT(repl__delete_records_response, response_fields);

const repl__api repl__delete_records_api = {
    .name = "DeleteRecords",
    .key = 21,
    .min_version = 0,
    .max_version = 2,
    .flexible_since = 2,
    .request = &request_layout,
    .response = &response_layout,
};

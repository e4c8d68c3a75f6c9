#include "protocol/describe_producers.h"

static const repl__field asked_fields[] = {
    REPL__FIELD(repl__producers_request_topic, name, 0),
    REPL__VALUES(repl__producers_request_topic, partitions, 0),
};
static const repl__layout asked_layout = REPL__LAYOUT(repl__producers_request_topic, asked_fields);

static const repl__field request_fields[] = {
    REPL__STRUCTS(repl__producers_request, topics, &asked_layout, 0),
};
static const repl__layout request_layout = REPL__LAYOUT(repl__producers_request, request_fields);

static const repl__field producer_fields[] = {
    REPL__FIELD(repl__active_producer, id, 0),
    REPL__FIELD(repl__active_producer, epoch, 0),
    REPL__FIELD(repl__active_producer, last_sequence, 0, .initial = -1),
    REPL__FIELD(repl__active_producer, last_timestamp, 0, .initial = -1),
    REPL__FIELD(repl__active_producer, coordinator_epoch, 0),
    REPL__FIELD(repl__active_producer, txn_first_offset, 0, .initial = -1),
};
static const repl__layout producer_layout = REPL__LAYOUT(repl__active_producer, producer_fields);

static const repl__field partition_fields[] = {
    REPL__FIELD(repl__producers_response_partition, index, 0),
    REPL__FIELD(repl__producers_response_partition, error, 0),
    REPL__FIELD(repl__producers_response_partition, message, 0, .nullable = true),
    REPL__STRUCTS(repl__producers_response_partition, producers, &producer_layout, 0),
};
static const repl__layout partition_layout =
    REPL__LAYOUT(repl__producers_response_partition, partition_fields);

static const repl__field topic_fields[] = {
    REPL__FIELD(repl__producers_response_topic, name, 0),
    REPL__STRUCTS(repl__producers_response_topic, partitions, &partition_layout, 0),
};
static const repl__layout topic_layout = REPL__LAYOUT(repl__producers_response_topic, topic_fields);

static const repl__field response_fields[] = {
    REPL__FIELD(repl__producers_response, throttle_ms, 0),
    REPL__STRUCTS(repl__producers_response, topics, &topic_layout, 0),
};
static const repl__layout response_layout = REPL__LAYOUT(repl__producers_response, response_fields);

const repl__api repl__describe_producers_api = {
    .name = "DescribeProducers",
    .key = 61,
    .min_version = 0,
    .max_version = 0,
    .flexible_since = 0,
    .request = &request_layout,
    .response = &response_layout,
};

#include "protocol/transactions.h"

static const repl__field topic_fields[] = {
    REPL__FIELD(repl__txn_topic, name, 0),
    REPL__VALUES(repl__txn_topic, partitions, 0),
};
const repl__layout repl__txn_topic_layout = REPL__LAYOUT(repl__txn_topic, topic_fields);

static const repl__field partition_result_fields[] = {
    REPL__FIELD(repl__txn_partition_result, index, 0),
    REPL__FIELD(repl__txn_partition_result, error, 0),
};
static const repl__layout partition_result_layout =
    REPL__LAYOUT(repl__txn_partition_result, partition_result_fields);

static const repl__field topic_result_fields[] = {
    REPL__FIELD(repl__txn_topic_result, name, 0),
    REPL__STRUCTS(repl__txn_topic_result, partitions, &partition_result_layout, 0),
};
static const repl__layout topic_result_layout =
    REPL__LAYOUT(repl__txn_topic_result, topic_result_fields);

static const repl__field addition_fields[] = {
    REPL__FIELD(repl__txn_addition, transactional_id, 4),
    REPL__FIELD(repl__txn_addition, producer_id, 4),
    REPL__FIELD(repl__txn_addition, producer_epoch, 4),
    REPL__FIELD(repl__txn_addition, verify_only, 4),
    REPL__STRUCTS(repl__txn_addition, topics, &repl__txn_topic_layout, 4),
};
static const repl__layout addition_layout = REPL__LAYOUT(repl__txn_addition, addition_fields);

static const repl__field add_request_fields[] = {
    REPL__STRUCTS(repl__add_partitions_request, transactions, &addition_layout, 4),
    REPL__FIELD(repl__add_partitions_request, only.transactional_id, 0, .until = 3),
    REPL__FIELD(repl__add_partitions_request, only.producer_id, 0, .until = 3),
    REPL__FIELD(repl__add_partitions_request, only.producer_epoch, 0, .until = 3),
    REPL__STRUCTS(repl__add_partitions_request, only.topics, &repl__txn_topic_layout, 0,
                  .until = 3),
};
static const repl__layout add_request_layout =
    REPL__LAYOUT(repl__add_partitions_request, add_request_fields);

static const repl__field addition_result_fields[] = {
    REPL__FIELD(repl__txn_addition_result, transactional_id, 4),
    REPL__STRUCTS(repl__txn_addition_result, topics, &topic_result_layout, 4),
};
static const repl__layout addition_result_layout =
    REPL__LAYOUT(repl__txn_addition_result, addition_result_fields);

static const repl__field add_response_fields[] = {
    REPL__FIELD(repl__add_partitions_response, throttle_ms, 0),
    REPL__FIELD(repl__add_partitions_response, error, 4),
    REPL__STRUCTS(repl__add_partitions_response, transactions, &addition_result_layout, 4),
    REPL__STRUCTS(repl__add_partitions_response, topics, &topic_result_layout, 0, .until = 3),
};
static const repl__layout add_response_layout =
    REPL__LAYOUT(repl__add_partitions_response, add_response_fields);

const repl__api repl__add_partitions_api = {
    .name = "AddPartitionsToTxn",
    .key = 24,
    .min_version = 0,
    .max_version = 5,
    .flexible_since = 3,
    .request = &add_request_layout,
    .response = &add_response_layout,
};

static const repl__field order_fields[] = {
    REPL__FIELD(repl__marker_order, producer_id, 0),
    REPL__FIELD(repl__marker_order, producer_epoch, 0),
    REPL__FIELD(repl__marker_order, commit, 0),
    REPL__STRUCTS(repl__marker_order, topics, &repl__txn_topic_layout, 0),
    REPL__FIELD(repl__marker_order, coordinator_epoch, 0),
    REPL__FIELD(repl__marker_order, transaction_version, 2),
};
static const repl__layout order_layout = REPL__LAYOUT(repl__marker_order, order_fields);

static const repl__field markers_request_fields[] = {
    REPL__STRUCTS(repl__write_markers_request, markers, &order_layout, 0),
};
static const repl__layout markers_request_layout =
    REPL__LAYOUT(repl__write_markers_request, markers_request_fields);

static const repl__field marker_result_fields[] = {
    REPL__FIELD(repl__marker_result, producer_id, 0),
    REPL__STRUCTS(repl__marker_result, topics, &topic_result_layout, 0),
};
static const repl__layout marker_result_layout =
    REPL__LAYOUT(repl__marker_result, marker_result_fields);

static const repl__field markers_response_fields[] = {
    REPL__STRUCTS(repl__write_markers_response, markers, &marker_result_layout, 0),
};
static const repl__layout markers_response_layout =
    REPL__LAYOUT(repl__write_markers_response, markers_response_fields);

const repl__api repl__write_markers_api = {
    .name = "WriteTxnMarkers",
    .key = 27,
    .min_version = 1,
    .max_version = 2,
    .flexible_since = 1,
    .request = &markers_request_layout,
    .response = &markers_response_layout,
};

#include "protocol/reassignments.h"

static const repl__field reassignable_partition_fields[] = {
    REPL__FIELD(repl__reassignable_partition, index, 0),
    REPL__VALUES(repl__reassignable_partition, replicas, 0, .nullable = true),
};
static const repl__layout reassignable_partition_layout =
    REPL__LAYOUT(repl__reassignable_partition, reassignable_partition_fields);

static const repl__field reassignable_topic_fields[] = {
    REPL__FIELD(repl__reassignable_topic, name, 0),
    REPL__STRUCTS(repl__reassignable_topic, partitions, &reassignable_partition_layout, 0),
};
static const repl__layout reassignable_topic_layout =
    REPL__LAYOUT(repl__reassignable_topic, reassignable_topic_fields);

static const repl__field reassign_request_fields[] = {
    REPL__FIELD(repl__reassign_request, timeout_ms, 0, .initial = 60000),
    REPL__FIELD(repl__reassign_request, allows_factor_change, 1, .initial = true),
    REPL__STRUCTS(repl__reassign_request, topics, &reassignable_topic_layout, 0),
};
static const repl__layout reassign_request_layout =
    REPL__LAYOUT(repl__reassign_request, reassign_request_fields);

static const repl__field reassigned_partition_fields[] = {
    REPL__FIELD(repl__reassigned_partition, index, 0),
    REPL__FIELD(repl__reassigned_partition, error, 0),
    REPL__FIELD(repl__reassigned_partition, message, 0, .nullable = true),
};
static const repl__layout reassigned_partition_layout =
    REPL__LAYOUT(repl__reassigned_partition, reassigned_partition_fields);

static const repl__field reassigned_topic_fields[] = {
    REPL__FIELD(repl__reassigned_topic, name, 0),
    REPL__STRUCTS(repl__reassigned_topic, partitions, &reassigned_partition_layout, 0),
};
static const repl__layout reassigned_topic_layout =
    REPL__LAYOUT(repl__reassigned_topic, reassigned_topic_fields);

static const repl__field reassign_response_fields[] = {
    REPL__FIELD(repl__reassign_response, throttle_ms, 0),
    REPL__FIELD(repl__reassign_response, allows_factor_change, 1, .initial = true),
    REPL__FIELD(repl__reassign_response, error, 0),
    REPL__FIELD(repl__reassign_response, message, 0, .nullable = true),
    REPL__STRUCTS(repl__reassign_response, topics, &reassigned_topic_layout, 0),
};
static const repl__layout reassign_response_layout =
    REPL__LAYOUT(repl__reassign_response, reassign_response_fields);

static const repl__field reassignment_filter_fields[] = {
    REPL__FIELD(repl__reassignment_filter, name, 0),
    REPL__VALUES(repl__reassignment_filter, partitions, 0),
};
static const repl__layout reassignment_filter_layout =
    REPL__LAYOUT(repl__reassignment_filter, reassignment_filter_fields);

static const repl__field list_reassignments_request_fields[] = {
    REPL__FIELD(repl__list_reassignments_request, timeout_ms, 0, .initial = 60000),
    REPL__STRUCTS(repl__list_reassignments_request, topics, &reassignment_filter_layout, 0,
                  .nullable = true),
};
static const repl__layout list_reassignments_request_layout =
    REPL__LAYOUT(repl__list_reassignments_request, list_reassignments_request_fields);

static const repl__field moving_partition_fields[] = {
    REPL__FIELD(repl__moving_partition, index, 0),
    REPL__VALUES(repl__moving_partition, replicas, 0),
    REPL__VALUES(repl__moving_partition, adding, 0),
    REPL__VALUES(repl__moving_partition, removing, 0),
};
static const repl__layout moving_partition_layout =
    REPL__LAYOUT(repl__moving_partition, moving_partition_fields);

static const repl__field moving_topic_fields[] = {
    REPL__FIELD(repl__moving_topic, name, 0),
    REPL__STRUCTS(repl__moving_topic, partitions, &moving_partition_layout, 0),
};
static const repl__layout moving_topic_layout =
    REPL__LAYOUT(repl__moving_topic, moving_topic_fields);

static const repl__field list_reassignments_response_fields[] = {
    REPL__FIELD(repl__list_reassignments_response, throttle_ms, 0),
    REPL__FIELD(repl__list_reassignments_response, error, 0),
    REPL__FIELD(repl__list_reassignments_response, message, 0, .nullable = true),
    REPL__STRUCTS(repl__list_reassignments_response, topics, &moving_topic_layout, 0),
};
static const repl__layout list_reassignments_response_layout =
    REPL__LAYOUT(repl__list_reassignments_response, list_reassignments_response_fields);

const repl__api repl__reassign_api = {
    .name = "AlterPartitionReassignments",
    .key = 45,
    .min_version = 0,
    .max_version = 1,
    .flexible_since = 0,
    .request = &reassign_request_layout,
    .response = &reassign_response_layout,
};

const repl__api repl__list_reassignments_api = {
    .name = "ListPartitionReassignments",
    .key = 46,
    .min_version = 0,
    .max_version = 0,
    .flexible_since = 0,
    .request = &list_reassignments_request_layout,
    .response = &list_reassignments_response_layout,
};

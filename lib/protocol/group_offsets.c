#include "protocol/group_offsets.h"

static const repl__field offset_commit_partition_fields[] = {
    REPL__FIELD(repl__offset_commit_partition, index, 0),
    REPL__FIELD(repl__offset_commit_partition, offset, 0),
    REPL__FIELD(repl__offset_commit_partition, leader_epoch, 6, .initial = -1),
    REPL__FIELD(repl__offset_commit_partition, metadata, 0, .nullable = true),
};
static const repl__layout offset_commit_partition_layout =
    REPL__LAYOUT(repl__offset_commit_partition, offset_commit_partition_fields);

static const repl__field offset_commit_topic_fields[] = {
    REPL__FIELD(repl__offset_commit_topic, name, 0, .until = 9),
    REPL__FIELD(repl__offset_commit_topic, id, 10),
    REPL__STRUCTS(repl__offset_commit_topic, partitions, &offset_commit_partition_layout, 0),
};
static const repl__layout offset_commit_topic_layout =
    REPL__LAYOUT(repl__offset_commit_topic, offset_commit_topic_fields);

static const repl__field offset_commit_request_fields[] = {
    REPL__FIELD(repl__offset_commit_request, group_id, 0),
    REPL__FIELD(repl__offset_commit_request, generation, 0, .initial = -1),
    REPL__FIELD(repl__offset_commit_request, member_id, 0),
    REPL__FIELD(repl__offset_commit_request, instance_id, 7, .nullable = true),
    REPL__FIELD(repl__offset_commit_request, retention_ms, 2, .until = 4, .initial = -1),
    REPL__STRUCTS(repl__offset_commit_request, topics, &offset_commit_topic_layout, 0),
};
static const repl__layout offset_commit_request_layout =
    REPL__LAYOUT(repl__offset_commit_request, offset_commit_request_fields);

static const repl__field offset_error_fields[] = {
    REPL__FIELD(repl__offset_error, index, 0),
    REPL__FIELD(repl__offset_error, error, 0),
};
static const repl__layout offset_error_layout =
    REPL__LAYOUT(repl__offset_error, offset_error_fields);

static const repl__field offset_error_topic_fields[] = {
    REPL__FIELD(repl__offset_error_topic, name, 0, .until = 9),
    REPL__FIELD(repl__offset_error_topic, id, 10),
    REPL__STRUCTS(repl__offset_error_topic, partitions, &offset_error_layout, 0),
};
static const repl__layout offset_error_topic_layout =
    REPL__LAYOUT(repl__offset_error_topic, offset_error_topic_fields);

static const repl__field offset_commit_response_fields[] = {
    REPL__FIELD(repl__offset_commit_response, throttle_ms, 3),
    REPL__STRUCTS(repl__offset_commit_response, topics, &offset_error_topic_layout, 0),
};
static const repl__layout offset_commit_response_layout =
    REPL__LAYOUT(repl__offset_commit_response, offset_commit_response_fields);

const repl__api repl__offset_commit_api = {
    .name = "OffsetCommit",
    .key = 8,
    .min_version = 2,
    .max_version = 10,
    .flexible_since = 8,
    .request = &offset_commit_request_layout,
    .response = &offset_commit_response_layout,
};

static const repl__field txn_partition_fields[] = {
    REPL__FIELD(repl__offset_commit_partition, index, 0),
    REPL__FIELD(repl__offset_commit_partition, offset, 0),
    REPL__FIELD(repl__offset_commit_partition, leader_epoch, 2, .initial = -1),
    REPL__FIELD(repl__offset_commit_partition, metadata, 0, .nullable = true),
};
static const repl__layout txn_partition_layout =
    REPL__LAYOUT(repl__offset_commit_partition, txn_partition_fields);

static const repl__field txn_topic_fields[] = {
    REPL__FIELD(repl__offset_commit_topic, name, 0, .until = 5),
    REPL__FIELD(repl__offset_commit_topic, id, 6),
    REPL__STRUCTS(repl__offset_commit_topic, partitions, &txn_partition_layout, 0),
};
static const repl__layout txn_topic_layout =
    REPL__LAYOUT(repl__offset_commit_topic, txn_topic_fields);

static const repl__field txn_offset_commit_request_fields[] = {
    REPL__FIELD(repl__txn_offset_commit_request, transactional_id, 0),
    REPL__FIELD(repl__txn_offset_commit_request, group_id, 0),
    REPL__FIELD(repl__txn_offset_commit_request, producer_id, 0),
    REPL__FIELD(repl__txn_offset_commit_request, producer_epoch, 0),
    REPL__FIELD(repl__txn_offset_commit_request, generation, 3, .initial = -1),
    REPL__FIELD(repl__txn_offset_commit_request, member_id, 3),
    REPL__FIELD(repl__txn_offset_commit_request, instance_id, 3, .nullable = true),
    REPL__STRUCTS(repl__txn_offset_commit_request, topics, &txn_topic_layout, 0),
};
static const repl__layout txn_offset_commit_request_layout =
    REPL__LAYOUT(repl__txn_offset_commit_request, txn_offset_commit_request_fields);

static const repl__field txn_error_topic_fields[] = {
    REPL__FIELD(repl__offset_error_topic, name, 0, .until = 5),
    REPL__FIELD(repl__offset_error_topic, id, 6),
    REPL__STRUCTS(repl__offset_error_topic, partitions, &offset_error_layout, 0),
};
static const repl__layout txn_error_topic_layout =
    REPL__LAYOUT(repl__offset_error_topic, txn_error_topic_fields);

static const repl__field txn_offset_commit_response_fields[] = {
    REPL__FIELD(repl__offset_commit_response, throttle_ms, 0),
    REPL__STRUCTS(repl__offset_commit_response, topics, &txn_error_topic_layout, 0),
};
static const repl__layout txn_offset_commit_response_layout =
    REPL__LAYOUT(repl__offset_commit_response, txn_offset_commit_response_fields);

const repl__api repl__txn_offset_commit_api = {
    .name = "TxnOffsetCommit",
    .key = 28,
    .min_version = 0,
    .max_version = 6,
    .flexible_since = 3,
    .request = &txn_offset_commit_request_layout,
    .response = &txn_offset_commit_response_layout,
};

static const repl__field offset_fetch_topic_fields[] = {
    REPL__FIELD(repl__offset_fetch_topic, name, 0, .until = 9),
    REPL__FIELD(repl__offset_fetch_topic, id, 10),
    REPL__VALUES(repl__offset_fetch_topic, partitions, 0),
};
static const repl__layout offset_fetch_topic_layout =
    REPL__LAYOUT(repl__offset_fetch_topic, offset_fetch_topic_fields);

static const repl__field offset_fetch_group_fields[] = {
    REPL__FIELD(repl__offset_fetch_group, group_id, 0),
    REPL__FIELD(repl__offset_fetch_group, member_id, 9, .nullable = true),
    REPL__FIELD(repl__offset_fetch_group, member_epoch, 9, .initial = -1),
    REPL__STRUCTS(repl__offset_fetch_group, topics, &offset_fetch_topic_layout, 0,
                  .nullable = true),
};
static const repl__layout offset_fetch_group_layout =
    REPL__LAYOUT(repl__offset_fetch_group, offset_fetch_group_fields);

static const repl__field offset_fetch_request_fields[] = {
    REPL__FIELD(repl__offset_fetch_request, group_id, 0, .until = 7),
    REPL__STRUCTS(repl__offset_fetch_request, topics, &offset_fetch_topic_layout, 0, .until = 7,
                  REPL__NULLABLE_SINCE(2)),
    REPL__STRUCTS(repl__offset_fetch_request, groups, &offset_fetch_group_layout, 8),
    REPL__FIELD(repl__offset_fetch_request, require_stable, 7),
};
static const repl__layout offset_fetch_request_layout =
    REPL__LAYOUT(repl__offset_fetch_request, offset_fetch_request_fields);

static const repl__field offset_fetch_answer_fields[] = {
    REPL__FIELD(repl__offset_fetch_answer, index, 0),
    REPL__FIELD(repl__offset_fetch_answer, offset, 0),
    REPL__FIELD(repl__offset_fetch_answer, leader_epoch, 5, .initial = -1),
    REPL__FIELD(repl__offset_fetch_answer, metadata, 0, .nullable = true),
    REPL__FIELD(repl__offset_fetch_answer, error, 0),
};
static const repl__layout offset_fetch_answer_layout =
    REPL__LAYOUT(repl__offset_fetch_answer, offset_fetch_answer_fields);

static const repl__field offset_fetch_answer_topic_fields[] = {
    REPL__FIELD(repl__offset_fetch_answer_topic, name, 0, .until = 9),
    REPL__FIELD(repl__offset_fetch_answer_topic, id, 10),
    REPL__STRUCTS(repl__offset_fetch_answer_topic, partitions, &offset_fetch_answer_layout, 0),
};
static const repl__layout offset_fetch_answer_topic_layout =
    REPL__LAYOUT(repl__offset_fetch_answer_topic, offset_fetch_answer_topic_fields);

static const repl__field offset_fetch_answer_group_fields[] = {
    REPL__FIELD(repl__offset_fetch_answer_group, group_id, 0),
    REPL__STRUCTS(repl__offset_fetch_answer_group, topics, &offset_fetch_answer_topic_layout, 0),
    REPL__FIELD(repl__offset_fetch_answer_group, error, 0),
};
static const repl__layout offset_fetch_answer_group_layout =
    REPL__LAYOUT(repl__offset_fetch_answer_group, offset_fetch_answer_group_fields);

static const repl__field offset_fetch_response_fields[] = {
    REPL__FIELD(repl__offset_fetch_response, throttle_ms, 3),
    REPL__STRUCTS(repl__offset_fetch_response, topics, &offset_fetch_answer_topic_layout, 0,
                  .until = 7),
    REPL__FIELD(repl__offset_fetch_response, error, 2, .until = 7),
    REPL__STRUCTS(repl__offset_fetch_response, groups, &offset_fetch_answer_group_layout, 8),
};
static const repl__layout offset_fetch_response_layout =
    REPL__LAYOUT(repl__offset_fetch_response, offset_fetch_response_fields);

const repl__api repl__offset_fetch_api = {
    .name = "OffsetFetch",
    .key = 9,
    .min_version = 1,
    .max_version = 10,
    .flexible_since = 6,
    .request = &offset_fetch_request_layout,
    .response = &offset_fetch_response_layout,
};

static const repl__field offset_delete_topic_fields[] = {
    REPL__FIELD(repl__offset_delete_topic, name, 0),
    REPL__VALUES(repl__offset_delete_topic, partitions, 0),
};
static const repl__layout offset_delete_topic_layout =
    REPL__LAYOUT(repl__offset_delete_topic, offset_delete_topic_fields);

static const repl__field offset_delete_request_fields[] = {
    REPL__FIELD(repl__offset_delete_request, group_id, 0),
    REPL__STRUCTS(repl__offset_delete_request, topics, &offset_delete_topic_layout, 0),
};
static const repl__layout offset_delete_request_layout =
    REPL__LAYOUT(repl__offset_delete_request, offset_delete_request_fields);

static const repl__field offset_delete_response_fields[] = {
    REPL__FIELD(repl__offset_delete_response, error, 0),
    REPL__FIELD(repl__offset_delete_response, throttle_ms, 0),
    REPL__STRUCTS(repl__offset_delete_response, topics, &offset_error_topic_layout, 0),
};
static const repl__layout offset_delete_response_layout =
    REPL__LAYOUT(repl__offset_delete_response, offset_delete_response_fields);

const repl__api repl__offset_delete_api = {
    .name = "OffsetDelete",
    .key = 47,
    .min_version = 0,
    .max_version = 0,
    .flexible_since = REPL__NEVER_FLEXIBLE,
    .request = &offset_delete_request_layout,
    .response = &offset_delete_response_layout,
};

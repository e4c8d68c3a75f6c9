#include "protocol/consumer_group.h"

static const repl__field owned_partitions_fields[] = {
    REPL__FIELD(repl__owned_partitions, topic_id, 0),
    REPL__VALUES(repl__owned_partitions, partitions, 0),
};
static const repl__layout owned_partitions_layout =
    REPL__LAYOUT(repl__owned_partitions, owned_partitions_fields);

static const repl__field consumer_heartbeat_request_fields[] = {
    REPL__FIELD(repl__consumer_heartbeat_request, group_id, 0),
    REPL__FIELD(repl__consumer_heartbeat_request, member_id, 0),
    REPL__FIELD(repl__consumer_heartbeat_request, member_epoch, 0),
    REPL__FIELD(repl__consumer_heartbeat_request, instance_id, 0, .nullable = true),
    REPL__FIELD(repl__consumer_heartbeat_request, rack, 0, .nullable = true),
    REPL__FIELD(repl__consumer_heartbeat_request, rebalance_timeout_ms, 0, .initial = -1),
    REPL__VALUES(repl__consumer_heartbeat_request, topics, 0, .nullable = true),
    REPL__FIELD(repl__consumer_heartbeat_request, regex, 1, .nullable = true),
    REPL__FIELD(repl__consumer_heartbeat_request, assignor, 0, .nullable = true),
    REPL__STRUCTS(repl__consumer_heartbeat_request, owned, &owned_partitions_layout, 0,
                  .nullable = true),
};
static const repl__layout consumer_heartbeat_request_layout =
    REPL__LAYOUT(repl__consumer_heartbeat_request, consumer_heartbeat_request_fields);

static const repl__field heartbeat_assignment_fields[] = {
    REPL__STRUCTS(repl__heartbeat_assignment, topics, &owned_partitions_layout, 0),
};
static const repl__layout heartbeat_assignment_layout =
    REPL__LAYOUT(repl__heartbeat_assignment, heartbeat_assignment_fields);

static const repl__field consumer_heartbeat_response_fields[] = {
    REPL__FIELD(repl__consumer_heartbeat_response, throttle_ms, 0),
    REPL__FIELD(repl__consumer_heartbeat_response, error, 0),
    REPL__FIELD(repl__consumer_heartbeat_response, message, 0, .nullable = true),
    REPL__FIELD(repl__consumer_heartbeat_response, member_id, 0, .nullable = true),
    REPL__FIELD(repl__consumer_heartbeat_response, member_epoch, 0),
    REPL__FIELD(repl__consumer_heartbeat_response, interval_ms, 0),
    REPL__STRUCTS(repl__consumer_heartbeat_response, assignment, &heartbeat_assignment_layout, 0,
                  REPL__OPTIONAL),
};
static const repl__layout consumer_heartbeat_response_layout =
    REPL__LAYOUT(repl__consumer_heartbeat_response, consumer_heartbeat_response_fields);

const repl__api repl__consumer_heartbeat_api = {
    .name = "ConsumerGroupHeartbeat",
    .key = 68,
    .min_version = 0,
    .max_version = 1,
    .flexible_since = 0,
    .request = &consumer_heartbeat_request_layout,
    .response = &consumer_heartbeat_response_layout,
};

static const repl__field consumer_describe_request_fields[] = {
    REPL__VALUES(repl__consumer_describe_request, group_ids, 0),
    REPL__FIELD(repl__consumer_describe_request, include_operations, 0),
};
static const repl__layout consumer_describe_request_layout =
    REPL__LAYOUT(repl__consumer_describe_request, consumer_describe_request_fields);

static const repl__field described_partitions_fields[] = {
    REPL__FIELD(repl__described_partitions, topic_id, 0),
    REPL__FIELD(repl__described_partitions, topic, 0),
    REPL__VALUES(repl__described_partitions, partitions, 0),
};
static const repl__layout described_partitions_layout =
    REPL__LAYOUT(repl__described_partitions, described_partitions_fields);

static const repl__field described_assignment_fields[] = {
    REPL__STRUCTS(repl__described_assignment, topics, &described_partitions_layout, 0),
};
static const repl__layout described_assignment_layout =
    REPL__LAYOUT(repl__described_assignment, described_assignment_fields);

static const repl__field described_consumer_fields[] = {
    REPL__FIELD(repl__described_consumer, member_id, 0),
    REPL__FIELD(repl__described_consumer, instance_id, 0, .nullable = true),
    REPL__FIELD(repl__described_consumer, rack, 0, .nullable = true),
    REPL__FIELD(repl__described_consumer, epoch, 0),
    REPL__FIELD(repl__described_consumer, client_id, 0),
    REPL__FIELD(repl__described_consumer, client_host, 0),
    REPL__VALUES(repl__described_consumer, topics, 0),
    REPL__FIELD(repl__described_consumer, regex, 0, .nullable = true),
    REPL__STRUCT(repl__described_consumer, assignment, &described_assignment_layout, 0),
    REPL__STRUCT(repl__described_consumer, target, &described_assignment_layout, 0),
    REPL__FIELD(repl__described_consumer, type, 1, .initial = -1),
};
static const repl__layout described_consumer_layout =
    REPL__LAYOUT(repl__described_consumer, described_consumer_fields);

static const repl__field described_consumer_group_fields[] = {
    REPL__FIELD(repl__described_consumer_group, error, 0),
    REPL__FIELD(repl__described_consumer_group, message, 0, .nullable = true),
    REPL__FIELD(repl__described_consumer_group, group_id, 0),
    REPL__FIELD(repl__described_consumer_group, state, 0),
    REPL__FIELD(repl__described_consumer_group, epoch, 0),
    REPL__FIELD(repl__described_consumer_group, assignment_epoch, 0),
    REPL__FIELD(repl__described_consumer_group, assignor, 0),
    REPL__STRUCTS(repl__described_consumer_group, members, &described_consumer_layout, 0),
    REPL__FIELD(repl__described_consumer_group, operations, 0, .initial = INT32_MIN),
};
static const repl__layout described_consumer_group_layout =
    REPL__LAYOUT(repl__described_consumer_group, described_consumer_group_fields);

static const repl__field consumer_describe_response_fields[] = {
    REPL__FIELD(repl__consumer_describe_response, throttle_ms, 0),
    REPL__STRUCTS(repl__consumer_describe_response, groups, &described_consumer_group_layout, 0),
};
static const repl__layout consumer_describe_response_layout =
    REPL__LAYOUT(repl__consumer_describe_response, consumer_describe_response_fields);

const repl__api repl__consumer_describe_api = {
    .name = "ConsumerGroupDescribe",
    .key = 69,
    .min_version = 0,
    .max_version = 1,
    .flexible_since = 0,
    .request = &consumer_describe_request_layout,
    .response = &consumer_describe_response_layout,
};

#include "protocol/classic_group.h"

static const repl__field group_protocol_fields[] = {
    REPL__FIELD(repl__group_protocol, name, 0),
    REPL__FIELD(repl__group_protocol, metadata, 0),
};
static const repl__layout group_protocol_layout =
    REPL__LAYOUT(repl__group_protocol, group_protocol_fields);

static const repl__field join_group_request_fields[] = {
    REPL__FIELD(repl__join_group_request, group_id, 0),
    REPL__FIELD(repl__join_group_request, session_timeout_ms, 0),
    REPL__FIELD(repl__join_group_request, rebalance_timeout_ms, 1, .initial = -1),
    REPL__FIELD(repl__join_group_request, member_id, 0),
    REPL__FIELD(repl__join_group_request, instance_id, 5, .nullable = true),
    REPL__FIELD(repl__join_group_request, protocol_type, 0),
    REPL__STRUCTS(repl__join_group_request, protocols, &group_protocol_layout, 0),
    REPL__FIELD(repl__join_group_request, reason, 8, .nullable = true),
};
static const repl__layout join_group_request_layout =
    REPL__LAYOUT(repl__join_group_request, join_group_request_fields);

static const repl__field joined_member_fields[] = {
    REPL__FIELD(repl__joined_member, member_id, 0),
    REPL__FIELD(repl__joined_member, instance_id, 5, .nullable = true),
    REPL__FIELD(repl__joined_member, metadata, 0),
};
static const repl__layout joined_member_layout =
    REPL__LAYOUT(repl__joined_member, joined_member_fields);

static const repl__field join_group_response_fields[] = {
    REPL__FIELD(repl__join_group_response, throttle_ms, 2),
    REPL__FIELD(repl__join_group_response, error, 0),
    REPL__FIELD(repl__join_group_response, generation, 0, .initial = -1),
    REPL__FIELD(repl__join_group_response, protocol_type, 7, .nullable = true),
    REPL__FIELD(repl__join_group_response, protocol_name, 0, REPL__NULLABLE_SINCE(7)),
    REPL__FIELD(repl__join_group_response, leader, 0),
    REPL__FIELD(repl__join_group_response, skip_assignment, 9),
    REPL__FIELD(repl__join_group_response, member_id, 0),
    REPL__STRUCTS(repl__join_group_response, members, &joined_member_layout, 0),
};
static const repl__layout join_group_response_layout =
    REPL__LAYOUT(repl__join_group_response, join_group_response_fields);

const repl__api repl__join_group_api = {
    .name = "JoinGroup",
    .key = 11,
    .min_version = 0,
    .max_version = 9,
    .flexible_since = 6,
    .request = &join_group_request_layout,
    .response = &join_group_response_layout,
};

static const repl__field synced_member_fields[] = {
    REPL__FIELD(repl__synced_member, member_id, 0),
    REPL__FIELD(repl__synced_member, assignment, 0),
};
static const repl__layout synced_member_layout =
    REPL__LAYOUT(repl__synced_member, synced_member_fields);

static const repl__field sync_group_request_fields[] = {
    REPL__FIELD(repl__sync_group_request, group_id, 0),
    REPL__FIELD(repl__sync_group_request, generation, 0),
    REPL__FIELD(repl__sync_group_request, member_id, 0),
    REPL__FIELD(repl__sync_group_request, instance_id, 3, .nullable = true),
    REPL__FIELD(repl__sync_group_request, protocol_type, 5, .nullable = true),
    REPL__FIELD(repl__sync_group_request, protocol_name, 5, .nullable = true),
    REPL__STRUCTS(repl__sync_group_request, assignments, &synced_member_layout, 0),
};
static const repl__layout sync_group_request_layout =
    REPL__LAYOUT(repl__sync_group_request, sync_group_request_fields);

static const repl__field sync_group_response_fields[] = {
    REPL__FIELD(repl__sync_group_response, throttle_ms, 1),
    REPL__FIELD(repl__sync_group_response, error, 0),
    REPL__FIELD(repl__sync_group_response, protocol_type, 5, .nullable = true),
    REPL__FIELD(repl__sync_group_response, protocol_name, 5, .nullable = true),
    REPL__FIELD(repl__sync_group_response, assignment, 0),
};
static const repl__layout sync_group_response_layout =
    REPL__LAYOUT(repl__sync_group_response, sync_group_response_fields);

const repl__api repl__sync_group_api = {
    .name = "SyncGroup",
    .key = 14,
    .min_version = 0,
    .max_version = 5,
    .flexible_since = 4,
    .request = &sync_group_request_layout,
    .response = &sync_group_response_layout,
};

static const repl__field group_heartbeat_request_fields[] = {
    REPL__FIELD(repl__group_heartbeat_request, group_id, 0),
    REPL__FIELD(repl__group_heartbeat_request, generation, 0),
    REPL__FIELD(repl__group_heartbeat_request, member_id, 0),
    REPL__FIELD(repl__group_heartbeat_request, instance_id, 3, .nullable = true),
};
static const repl__layout group_heartbeat_request_layout =
    REPL__LAYOUT(repl__group_heartbeat_request, group_heartbeat_request_fields);

static const repl__field group_heartbeat_response_fields[] = {
    REPL__FIELD(repl__group_heartbeat_response, throttle_ms, 1),
    REPL__FIELD(repl__group_heartbeat_response, error, 0),
};
static const repl__layout group_heartbeat_response_layout =
    REPL__LAYOUT(repl__group_heartbeat_response, group_heartbeat_response_fields);

const repl__api repl__group_heartbeat_api = {
    .name = "Heartbeat",
    .key = 12,
    .min_version = 0,
    .max_version = 4,
    .flexible_since = 4,
    .request = &group_heartbeat_request_layout,
    .response = &group_heartbeat_response_layout,
};

static const repl__field leaving_member_fields[] = {
    REPL__FIELD(repl__leaving_member, member_id, 0),
    REPL__FIELD(repl__leaving_member, instance_id, 0, .nullable = true),
    REPL__FIELD(repl__leaving_member, reason, 5, .nullable = true),
};
static const repl__layout leaving_member_layout =
    REPL__LAYOUT(repl__leaving_member, leaving_member_fields);

static const repl__field leave_group_request_fields[] = {
    REPL__FIELD(repl__leave_group_request, group_id, 0),
    REPL__FIELD(repl__leave_group_request, member_id, 0, .until = 2),
    REPL__STRUCTS(repl__leave_group_request, members, &leaving_member_layout, 3),
};
static const repl__layout leave_group_request_layout =
    REPL__LAYOUT(repl__leave_group_request, leave_group_request_fields);

static const repl__field left_member_fields[] = {
    REPL__FIELD(repl__left_member, member_id, 0),
    REPL__FIELD(repl__left_member, instance_id, 0, .nullable = true),
    REPL__FIELD(repl__left_member, error, 0),
};
static const repl__layout left_member_layout = REPL__LAYOUT(repl__left_member, left_member_fields);

static const repl__field leave_group_response_fields[] = {
    REPL__FIELD(repl__leave_group_response, throttle_ms, 1),
    REPL__FIELD(repl__leave_group_response, error, 0),
    REPL__STRUCTS(repl__leave_group_response, members, &left_member_layout, 3),
};
static const repl__layout leave_group_response_layout =
    REPL__LAYOUT(repl__leave_group_response, leave_group_response_fields);

const repl__api repl__leave_group_api = {
    .name = "LeaveGroup",
    .key = 13,
    .min_version = 0,
    .max_version = 5,
    .flexible_since = 4,
    .request = &leave_group_request_layout,
    .response = &leave_group_response_layout,
};

static const repl__field consumer_partitions_fields[] = {
    REPL__FIELD(repl__consumer_partitions, topic, 0),
    REPL__VALUES(repl__consumer_partitions, partitions, 0),
};
static const repl__layout consumer_partitions_layout =
    REPL__LAYOUT(repl__consumer_partitions, consumer_partitions_fields);

static const repl__field consumer_subscription_fields[] = {
    REPL__VALUES(repl__consumer_subscription, topics, 0),
    REPL__FIELD(repl__consumer_subscription, user_data, 0, .nullable = true),
    REPL__STRUCTS(repl__consumer_subscription, owned, &consumer_partitions_layout, 1),
    REPL__FIELD(repl__consumer_subscription, generation, 2, .initial = -1),
    REPL__FIELD(repl__consumer_subscription, rack, 3, .nullable = true),
};
const repl__layout repl__consumer_subscription_layout =
    REPL__LAYOUT(repl__consumer_subscription, consumer_subscription_fields);

static const repl__field consumer_assignment_fields[] = {
    REPL__STRUCTS(repl__consumer_assignment, topics, &consumer_partitions_layout, 0),
    REPL__FIELD(repl__consumer_assignment, user_data, 0, .nullable = true),
};
const repl__layout repl__consumer_assignment_layout =
    REPL__LAYOUT(repl__consumer_assignment, consumer_assignment_fields);

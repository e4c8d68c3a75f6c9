#include "protocol/group_admin.h"

static const repl__field describe_groups_request_fields[] = {
    REPL__VALUES(repl__describe_groups_request, group_ids, 0),
    REPL__FIELD(repl__describe_groups_request, include_operations, 3),
};
static const repl__layout describe_groups_request_layout =
    REPL__LAYOUT(repl__describe_groups_request, describe_groups_request_fields);

static const repl__field described_member_fields[] = {
    REPL__FIELD(repl__described_member, member_id, 0),
    REPL__FIELD(repl__described_member, instance_id, 4, .nullable = true),
    REPL__FIELD(repl__described_member, client_id, 0),
    REPL__FIELD(repl__described_member, client_host, 0),
    REPL__FIELD(repl__described_member, metadata, 0),
    REPL__FIELD(repl__described_member, assignment, 0),
};
static const repl__layout described_member_layout =
    REPL__LAYOUT(repl__described_member, described_member_fields);

static const repl__field described_group_fields[] = {
    REPL__FIELD(repl__described_group, error, 0),
    REPL__FIELD(repl__described_group, message, 6, .nullable = true),
    REPL__FIELD(repl__described_group, group_id, 0),
    REPL__FIELD(repl__described_group, state, 0),
    REPL__FIELD(repl__described_group, protocol_type, 0),
    REPL__FIELD(repl__described_group, protocol, 0),
    REPL__STRUCTS(repl__described_group, members, &described_member_layout, 0),
    REPL__FIELD(repl__described_group, operations, 3, .initial = INT32_MIN),
};
static const repl__layout described_group_layout =
    REPL__LAYOUT(repl__described_group, described_group_fields);

static const repl__field describe_groups_response_fields[] = {
    REPL__FIELD(repl__describe_groups_response, throttle_ms, 1),
    REPL__STRUCTS(repl__describe_groups_response, groups, &described_group_layout, 0),
};
static const repl__layout describe_groups_response_layout =
    REPL__LAYOUT(repl__describe_groups_response, describe_groups_response_fields);

const repl__api repl__describe_groups_api = {
    .name = "DescribeGroups",
    .key = 15,
    .min_version = 0,
    .max_version = 6,
    .flexible_since = 5,
    .request = &describe_groups_request_layout,
    .response = &describe_groups_response_layout,
};

static const repl__field delete_groups_request_fields[] = {
    REPL__VALUES(repl__delete_groups_request, group_ids, 0),
};
static const repl__layout delete_groups_request_layout =
    REPL__LAYOUT(repl__delete_groups_request, delete_groups_request_fields);

static const repl__field deleted_group_fields[] = {
    REPL__FIELD(repl__deleted_group, group_id, 0),
    REPL__FIELD(repl__deleted_group, error, 0),
    REPL__FIELD(repl__deleted_group, message, 3, .nullable = true),
};
static const repl__layout deleted_group_layout =
    REPL__LAYOUT(repl__deleted_group, deleted_group_fields);

static const repl__field delete_groups_response_fields[] = {
    REPL__FIELD(repl__delete_groups_response, throttle_ms, 0),
    REPL__STRUCTS(repl__delete_groups_response, results, &deleted_group_layout, 0),
};
static const repl__layout delete_groups_response_layout =
    REPL__LAYOUT(repl__delete_groups_response, delete_groups_response_fields);

const repl__api repl__delete_groups_api = {
    .name = "DeleteGroups",
    .key = 42,
    .min_version = 0,
    .max_version = 3,
    .flexible_since = 2,
    .request = &delete_groups_request_layout,
    .response = &delete_groups_response_layout,
};

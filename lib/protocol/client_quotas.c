#include "protocol/client_quotas.h"

static const repl__field quota_component_fields[] = {
    REPL__FIELD(repl__quota_component, entity_type, 0),
    REPL__FIELD(repl__quota_component, match_type, 0),
    REPL__FIELD(repl__quota_component, match, 0, .nullable = true),
};
static const repl__layout quota_component_layout =
    REPL__LAYOUT(repl__quota_component, quota_component_fields);

static const repl__field describe_quotas_request_fields[] = {
    REPL__STRUCTS(repl__describe_quotas_request, components, &quota_component_layout, 0),
    REPL__FIELD(repl__describe_quotas_request, is_strict, 0),
};
static const repl__layout describe_quotas_request_layout =
    REPL__LAYOUT(repl__describe_quotas_request, describe_quotas_request_fields);

static const repl__field entity_part_fields[] = {
    REPL__FIELD(repl__entity_part, entity_type, 0),
    REPL__FIELD(repl__entity_part, entity_name, 0, .nullable = true),
};
static const repl__layout entity_part_layout = REPL__LAYOUT(repl__entity_part, entity_part_fields);

static const repl__field quota_value_fields[] = {
    REPL__FIELD(repl__quota_value, key, 0),
    REPL__FIELD(repl__quota_value, value, 0),
};
static const repl__layout quota_value_layout = REPL__LAYOUT(repl__quota_value, quota_value_fields);

static const repl__field described_entity_fields[] = {
    REPL__STRUCTS(repl__described_entity, entity, &entity_part_layout, 0),
    REPL__STRUCTS(repl__described_entity, values, &quota_value_layout, 0),
};
static const repl__layout described_entity_layout =
    REPL__LAYOUT(repl__described_entity, described_entity_fields);

static const repl__field describe_quotas_response_fields[] = {
    REPL__FIELD(repl__describe_quotas_response, throttle_ms, 0),
    REPL__FIELD(repl__describe_quotas_response, error, 0),
    REPL__FIELD(repl__describe_quotas_response, message, 0, .nullable = true),
    REPL__STRUCTS(repl__describe_quotas_response, entries, &described_entity_layout, 0,
                  .nullable = true),
};
static const repl__layout describe_quotas_response_layout =
    REPL__LAYOUT(repl__describe_quotas_response, describe_quotas_response_fields);

static const repl__field quota_change_fields[] = {
    REPL__FIELD(repl__quota_change, key, 0),
    REPL__FIELD(repl__quota_change, value, 0),
    REPL__FIELD(repl__quota_change, remove, 0),
};
static const repl__layout quota_change_layout =
    REPL__LAYOUT(repl__quota_change, quota_change_fields);

static const repl__field quota_alteration_fields[] = {
    REPL__STRUCTS(repl__quota_alteration, entity, &entity_part_layout, 0),
    REPL__STRUCTS(repl__quota_alteration, changes, &quota_change_layout, 0),
};
static const repl__layout quota_alteration_layout =
    REPL__LAYOUT(repl__quota_alteration, quota_alteration_fields);

static const repl__field alter_quotas_request_fields[] = {
    REPL__STRUCTS(repl__alter_quotas_request, entries, &quota_alteration_layout, 0),
    REPL__FIELD(repl__alter_quotas_request, validate_only, 0),
};
static const repl__layout alter_quotas_request_layout =
    REPL__LAYOUT(repl__alter_quotas_request, alter_quotas_request_fields);

static const repl__field altered_entity_fields[] = {
    REPL__FIELD(repl__altered_entity, error, 0),
    REPL__FIELD(repl__altered_entity, message, 0, .nullable = true),
    REPL__STRUCTS(repl__altered_entity, entity, &entity_part_layout, 0),
};
static const repl__layout altered_entity_layout =
    REPL__LAYOUT(repl__altered_entity, altered_entity_fields);

static const repl__field alter_quotas_response_fields[] = {
    REPL__FIELD(repl__alter_quotas_response, throttle_ms, 0),
    REPL__STRUCTS(repl__alter_quotas_response, entries, &altered_entity_layout, 0),
};
static const repl__layout alter_quotas_response_layout =
    REPL__LAYOUT(repl__alter_quotas_response, alter_quotas_response_fields);

const repl__api repl__describe_quotas_api = {
    .name = "DescribeClientQuotas",
    .key = 48,
    .min_version = 0,
    .max_version = 1,
    .flexible_since = 1,
    .request = &describe_quotas_request_layout,
    .response = &describe_quotas_response_layout,
};

const repl__api repl__alter_quotas_api = {
    .name = "AlterClientQuotas",
    .key = 49,
    .min_version = 0,
    .max_version = 1,
    .flexible_since = 1,
    .request = &alter_quotas_request_layout,
    .response = &alter_quotas_response_layout,
};

#include "protocol/alter_configs.h"

static const repl__field alterable_config_fields[] = {
    REPL__FIELD(repl__alterable_config, name, 0),
    REPL__FIELD(repl__alterable_config, operation, 0),
    REPL__FIELD(repl__alterable_config, value, 0, .nullable = true),
};
static const repl__layout alterable_config_layout =
    REPL__LAYOUT(repl__alterable_config, alterable_config_fields);

static const repl__field alterable_resource_fields[] = {
    REPL__FIELD(repl__alterable_resource, kind, 0),
    REPL__FIELD(repl__alterable_resource, name, 0),
    REPL__STRUCTS(repl__alterable_resource, configs, &alterable_config_layout, 0),
};
static const repl__layout alterable_resource_layout =
    REPL__LAYOUT(repl__alterable_resource, alterable_resource_fields);

static const repl__field alter_configs_request_fields[] = {
    REPL__STRUCTS(repl__alter_configs_request, resources, &alterable_resource_layout, 0),
    REPL__FIELD(repl__alter_configs_request, validate_only, 0),
};
static const repl__layout alter_configs_request_layout =
    REPL__LAYOUT(repl__alter_configs_request, alter_configs_request_fields);

static const repl__field legacy_config_fields[] = {
    REPL__FIELD(repl__alterable_config, name, 0),
    REPL__FIELD(repl__alterable_config, value, 0, .nullable = true),
};
static const repl__layout legacy_config_layout =
    REPL__LAYOUT(repl__alterable_config, legacy_config_fields);

static const repl__field legacy_resource_fields[] = {
    REPL__FIELD(repl__alterable_resource, kind, 0),
    REPL__FIELD(repl__alterable_resource, name, 0),
    REPL__STRUCTS(repl__alterable_resource, configs, &legacy_config_layout, 0),
};
static const repl__layout legacy_resource_layout =
    REPL__LAYOUT(repl__alterable_resource, legacy_resource_fields);

static const repl__field legacy_request_fields[] = {
    REPL__STRUCTS(repl__alter_configs_request, resources, &legacy_resource_layout, 0),
    REPL__FIELD(repl__alter_configs_request, validate_only, 0),
};
static const repl__layout legacy_request_layout =
    REPL__LAYOUT(repl__alter_configs_request, legacy_request_fields);

static const repl__field altered_resource_fields[] = {
    REPL__FIELD(repl__altered_resource, error, 0),
    REPL__FIELD(repl__altered_resource, message, 0, .nullable = true),
    REPL__FIELD(repl__altered_resource, kind, 0),
    REPL__FIELD(repl__altered_resource, name, 0),
};
static const repl__layout altered_resource_layout =
    REPL__LAYOUT(repl__altered_resource, altered_resource_fields);

static const repl__field alter_configs_response_fields[] = {
    REPL__FIELD(repl__alter_configs_response, throttle_ms, 0),
    REPL__STRUCTS(repl__alter_configs_response, resources, &altered_resource_layout, 0),
};
static const repl__layout alter_configs_response_layout =
    REPL__LAYOUT(repl__alter_configs_response, alter_configs_response_fields);

const repl__api repl__alter_configs_api = {
    .name = "AlterConfigs",
    .key = 33,
    .min_version = 0,
    .max_version = 2,
    .flexible_since = 2,
    .request = &legacy_request_layout,
    .response = &alter_configs_response_layout,
};

const repl__api repl__incremental_alter_configs_api = {
    .name = "IncrementalAlterConfigs",
    .key = 44,
    .min_version = 0,
    .max_version = 1,
    .flexible_since = 1,
    .request = &alter_configs_request_layout,
    .response = &alter_configs_response_layout,
};

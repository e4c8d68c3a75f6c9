#include "protocol/describe_configs.h"

static const repl__field resource_fields[] = {
    REPL__FIELD(repl__describe_configs_resource, kind, 0),
    REPL__FIELD(repl__describe_configs_resource, name, 0),
    REPL__VALUES(repl__describe_configs_resource, keys, 0, .nullable = true),
};
static const repl__layout resource_layout =
    REPL__LAYOUT(repl__describe_configs_resource, resource_fields);

static const repl__field request_fields[] = {
    REPL__STRUCTS(repl__describe_configs_request, resources, &resource_layout, 0),
    REPL__FIELD(repl__describe_configs_request, include_synonyms, 1),
    REPL__FIELD(repl__describe_configs_request, include_documentation, 3),
};
static const repl__layout request_layout =
    REPL__LAYOUT(repl__describe_configs_request, request_fields);

static const repl__field synonym_fields[] = {
    REPL__FIELD(repl__describe_configs_synonym, name, 1),
    REPL__FIELD(repl__describe_configs_synonym, value, 1, .nullable = true),
    REPL__FIELD(repl__describe_configs_synonym, source, 1),
};
static const repl__layout synonym_layout =
    REPL__LAYOUT(repl__describe_configs_synonym, synonym_fields);

static const repl__field entry_fields[] = {
    REPL__FIELD(repl__describe_configs_entry, name, 0),
    REPL__FIELD(repl__describe_configs_entry, value, 0, .nullable = true),
    REPL__FIELD(repl__describe_configs_entry, read_only, 0),
    REPL__FIELD(repl__describe_configs_entry, source, 1),
    REPL__FIELD(repl__describe_configs_entry, is_sensitive, 0),
    REPL__STRUCTS(repl__describe_configs_entry, synonyms, &synonym_layout, 1),
    REPL__FIELD(repl__describe_configs_entry, value_type, 3),
    REPL__FIELD(repl__describe_configs_entry, documentation, 3, .nullable = true),
};
static const repl__layout entry_layout = REPL__LAYOUT(repl__describe_configs_entry, entry_fields);

static const repl__field result_fields[] = {
    REPL__FIELD(repl__describe_configs_result, error, 0),
    REPL__FIELD(repl__describe_configs_result, message, 0, .nullable = true),
    REPL__FIELD(repl__describe_configs_result, kind, 0),
    REPL__FIELD(repl__describe_configs_result, name, 0),
    REPL__STRUCTS(repl__describe_configs_result, entries, &entry_layout, 0),
};
static const repl__layout result_layout =
    REPL__LAYOUT(repl__describe_configs_result, result_fields);

static const repl__field response_fields[] = {
    REPL__FIELD(repl__describe_configs_response, throttle_ms, 0),
    REPL__STRUCTS(repl__describe_configs_response, results, &result_layout, 0),
};
static const repl__layout response_layout =
    REPL__LAYOUT(repl__describe_configs_response, response_fields);

const repl__api repl__describe_configs_api = {
    .name = "DescribeConfigs",
    .key = 32,
    .min_version = 1,
    .max_version = 4,
    .flexible_since = 4,
    .request = &request_layout,
    .response = &response_layout,
};

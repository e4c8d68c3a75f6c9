#include "protocol/list_config_resources.h"

static const repl__field request_fields[] = {
    REPL__VALUES(repl__list_resources_request, kinds, 1),
};
static const repl__layout request_layout =
    REPL__LAYOUT(repl__list_resources_request, request_fields);

static const repl__field resource_fields[] = {
    REPL__FIELD(repl__listed_resource, name, 0),
    REPL__FIELD(repl__listed_resource, kind, 1, .initial = 16),
};
static const repl__layout resource_layout = REPL__LAYOUT(repl__listed_resource, resource_fields);

static const repl__field response_fields[] = {
    REPL__FIELD(repl__list_resources_response, throttle_ms, 0),
    REPL__FIELD(repl__list_resources_response, error, 0),
    REPL__STRUCTS(repl__list_resources_response, resources, &resource_layout, 0),
};
static const repl__layout response_layout =
    REPL__LAYOUT(repl__list_resources_response, response_fields);

const repl__api repl__list_config_resources_api = {
    .name = "ListConfigResources",
    .key = 74,
    .min_version = 0,
    .max_version = 1,
    .flexible_since = 0,
    .request = &request_layout,
    .response = &response_layout,
};

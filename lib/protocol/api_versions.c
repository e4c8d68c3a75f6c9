#include "protocol/api_versions.h"

static const repl__field request_fields[] = {
    REPL__FIELD(repl__api_versions_request, software_name, 3),
    REPL__FIELD(repl__api_versions_request, software_version, 3),
    REPL__FIELD(repl__api_versions_request, cluster_id, 5, .nullable = true),
    REPL__FIELD(repl__api_versions_request, node_id, 5, .initial = -1),
};
static const repl__layout request_layout = REPL__LAYOUT(repl__api_versions_request, request_fields);

static const repl__field range_fields[] = {
    REPL__FIELD(repl__api_range, key, 0),
    REPL__FIELD(repl__api_range, min_version, 0),
    REPL__FIELD(repl__api_range, max_version, 0),
};
static const repl__layout range_layout = REPL__LAYOUT(repl__api_range, range_fields);

static const repl__field supported_fields[] = {
    REPL__FIELD(repl__supported_feature, name, 3),
    REPL__FIELD(repl__supported_feature, min_level, 3),
    REPL__FIELD(repl__supported_feature, max_level, 3),
};
static const repl__layout supported_layout =
    REPL__LAYOUT(repl__supported_feature, supported_fields);

static const repl__field finalized_fields[] = {
    REPL__FIELD(repl__finalized_feature, name, 3),
    REPL__FIELD(repl__finalized_feature, max_level, 3),
    REPL__FIELD(repl__finalized_feature, min_level, 3),
};
static const repl__layout finalized_layout =
    REPL__LAYOUT(repl__finalized_feature, finalized_fields);

static const repl__field response_fields[] = {
    REPL__FIELD(repl__api_versions_response, error, 0),
    REPL__STRUCTS(repl__api_versions_response, apis, &range_layout, 0),
    REPL__FIELD(repl__api_versions_response, throttle_ms, 1),
    REPL__STRUCTS(repl__api_versions_response, supported_features, &supported_layout, 3,
                  REPL__TAG(0)),
    REPL__FIELD(repl__api_versions_response, finalized_features_epoch, 3, REPL__TAG(1),
                .initial = -1),
    REPL__STRUCTS(repl__api_versions_response, finalized_features, &finalized_layout, 3,
                  REPL__TAG(2)),
};
static const repl__layout response_layout =
    REPL__LAYOUT(repl__api_versions_response, response_fields);

const repl__api repl__api_versions_api = {
    .name = "ApiVersions",
    .key = 18,
    .min_version = 0,
    .max_version = 5,
    .flexible_since = 3,
    .request = &request_layout,
    .response = &response_layout,
};

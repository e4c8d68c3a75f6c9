#include "protocol/update_features.h"

static const repl__field feature_update_fields[] = {
    REPL__FIELD(repl__feature_update, name, 0),
    REPL__FIELD(repl__feature_update, level, 0),
    REPL__FIELD(repl__feature_update, allows_downgrade, 0, .until = REPL__ONLY_VERSION_0),
    REPL__FIELD(repl__feature_update, upgrade_type, 1, .initial = REPL__UPGRADE),
};
static const repl__layout feature_update_layout =
    REPL__LAYOUT(repl__feature_update, feature_update_fields);

static const repl__field update_features_request_fields[] = {
    REPL__FIELD(repl__update_features_request, timeout_ms, 0, .initial = 60000),
    REPL__STRUCTS(repl__update_features_request, updates, &feature_update_layout, 0),
    REPL__FIELD(repl__update_features_request, validate_only, 1),
};
static const repl__layout update_features_request_layout =
    REPL__LAYOUT(repl__update_features_request, update_features_request_fields);

static const repl__field updated_feature_fields[] = {
    REPL__FIELD(repl__updated_feature, name, 0),
    REPL__FIELD(repl__updated_feature, error, 0),
    REPL__FIELD(repl__updated_feature, message, 0, .nullable = true),
};
static const repl__layout updated_feature_layout =
    REPL__LAYOUT(repl__updated_feature, updated_feature_fields);

static const repl__field update_features_response_fields[] = {
    REPL__FIELD(repl__update_features_response, throttle_ms, 0),
    REPL__FIELD(repl__update_features_response, error, 0),
    REPL__FIELD(repl__update_features_response, message, 0, .nullable = true),
    REPL__STRUCTS(repl__update_features_response, results, &updated_feature_layout, 0, .until = 1),
};
static const repl__layout update_features_response_layout =
    REPL__LAYOUT(repl__update_features_response, update_features_response_fields);

const repl__api repl__update_features_api = {
    .name = "UpdateFeatures",
    .key = 57,
    .min_version = 0,
    .max_version = 2,
    .flexible_since = 0,
    .request = &update_features_request_layout,
    .response = &update_features_response_layout,
};

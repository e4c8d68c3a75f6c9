/* The UpdateFeatures request and response. */
#ifndef REPL_PROTOCOL_UPDATE_FEATURES_H
#define REPL_PROTOCOL_UPDATE_FEATURES_H

#include "protocol/frame.h"

#define REPL__UPGRADE 1
#define REPL__SAFE_DOWNGRADE 2
#define REPL__UNSAFE_DOWNGRADE 3

typedef struct repl__feature_update {
    repl__span name;
    int16_t level;
    bool allows_downgrade;
    int8_t upgrade_type;
} repl__feature_update;

typedef struct repl__update_features_request {
    int32_t timeout_ms;
    REPL__ARRAY_OF(repl__feature_update) updates;
    bool validate_only;
} repl__update_features_request;

typedef struct repl__updated_feature {
    repl__span name;
    int16_t error;
    repl__span message;
} repl__updated_feature;

typedef struct repl__update_features_response {
    int32_t throttle_ms;
    int16_t error;
    repl__span message;
    REPL__ARRAY_OF(repl__updated_feature) results;
} repl__update_features_response;

extern const repl__api repl__update_features_api;

#endif

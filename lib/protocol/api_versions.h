/* The ApiVersions request and response. */
#ifndef REPL_PROTOCOL_API_VERSIONS_H
#define REPL_PROTOCOL_API_VERSIONS_H

#include "protocol/frame.h"

typedef struct repl__api_versions_request {
    repl__span software_name;
    repl__span software_version;
    repl__span cluster_id;
    int32_t node_id;
} repl__api_versions_request;

typedef struct repl__api_range {
    int16_t key;
    int16_t min_version;
    int16_t max_version;
} repl__api_range;

typedef struct repl__supported_feature {
    repl__span name;
    int16_t min_level;
    int16_t max_level;
} repl__supported_feature;

typedef struct repl__finalized_feature {
    repl__span name;
    int16_t max_level;
    int16_t min_level;
} repl__finalized_feature;

typedef struct repl__api_versions_response {
    int16_t error;
    REPL__ARRAY_OF(repl__api_range) apis;
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__supported_feature) supported_features;
    int64_t finalized_features_epoch;
    REPL__ARRAY_OF(repl__finalized_feature) finalized_features;
} repl__api_versions_response;

extern const repl__api repl__api_versions_api;

#endif

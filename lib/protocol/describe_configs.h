/* The DescribeConfigs request and response. */
#ifndef REPL_PROTOCOL_DESCRIBE_CONFIGS_H
#define REPL_PROTOCOL_DESCRIBE_CONFIGS_H

#include "protocol/frame.h"

typedef struct repl__describe_configs_resource {
    int8_t kind;
    repl__span name;
    REPL__ARRAY_OF(repl__span) keys;
} repl__describe_configs_resource;

typedef struct repl__describe_configs_request {
    REPL__ARRAY_OF(repl__describe_configs_resource) resources;
    bool include_synonyms;
    bool include_documentation;
} repl__describe_configs_request;

typedef struct repl__describe_configs_synonym {
    repl__span name;
    repl__span value;
    int8_t source;
} repl__describe_configs_synonym;

typedef struct repl__describe_configs_entry {
    repl__span name;
    repl__span value;
    bool read_only;
    int8_t source;
    bool is_sensitive;
    REPL__ARRAY_OF(repl__describe_configs_synonym) synonyms;
    int8_t value_type;
    repl__span documentation;
} repl__describe_configs_entry;

typedef struct repl__describe_configs_result {
    int16_t error;
    repl__span message;
    int8_t kind;
    repl__span name;
    REPL__ARRAY_OF(repl__describe_configs_entry) entries;
} repl__describe_configs_result;

typedef struct repl__describe_configs_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__describe_configs_result) results;
} repl__describe_configs_response;

extern const repl__api repl__describe_configs_api;

#endif

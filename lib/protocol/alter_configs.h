/* AlterConfigs and IncrementalAlterConfigs, which differ only in that the second has operations. */
#ifndef REPL_PROTOCOL_ALTER_CONFIGS_H
#define REPL_PROTOCOL_ALTER_CONFIGS_H

#include "protocol/frame.h"

typedef enum repl__config_operation {
    REPL__CONFIG_SET,
    REPL__CONFIG_DELETE,
    REPL__CONFIG_APPEND,
    REPL__CONFIG_SUBTRACT
} repl__config_operation;

typedef struct repl__alterable_config {
    repl__span name;
    int8_t operation; /* A repl__config_operation. */
    repl__span value;
} repl__alterable_config;

typedef struct repl__alterable_resource {
    int8_t kind; /* REPL_META_RESOURCE_* */
    repl__span name;
    REPL__ARRAY_OF(repl__alterable_config) configs;
} repl__alterable_resource;

typedef struct repl__alter_configs_request {
    REPL__ARRAY_OF(repl__alterable_resource) resources;
    bool validate_only;
} repl__alter_configs_request;

typedef struct repl__altered_resource {
    int16_t error;
    repl__span message;
    int8_t kind;
    repl__span name;
} repl__altered_resource;

typedef struct repl__alter_configs_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__altered_resource) resources;
} repl__alter_configs_response;

extern const repl__api repl__alter_configs_api;
extern const repl__api repl__incremental_alter_configs_api;

#endif

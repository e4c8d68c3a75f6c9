/* The ListConfigResources request and response. Version 0 lists only client metrics. */
#ifndef REPL_PROTOCOL_LIST_CONFIG_RESOURCES_H
#define REPL_PROTOCOL_LIST_CONFIG_RESOURCES_H

#include "protocol/frame.h"

typedef struct repl__list_resources_request {
    REPL__ARRAY_OF(int8_t) kinds; /* REPL_META_RESOURCE_*; empty for all. */
} repl__list_resources_request;

typedef struct repl__listed_resource {
    repl__span name;
    int8_t kind;
} repl__listed_resource;

typedef struct repl__list_resources_response {
    int32_t throttle_ms;
    int16_t error;
    REPL__ARRAY_OF(repl__listed_resource) resources;
} repl__list_resources_response;

extern const repl__api repl__list_config_resources_api;

#endif

/* The CreateTopics request and response. */
#ifndef REPL_PROTOCOL_CREATE_TOPICS_H
#define REPL_PROTOCOL_CREATE_TOPICS_H

#include "protocol/frame.h"

typedef struct repl__creatable_assignment {
    int32_t index;
    repl__i32_array replicas;
} repl__creatable_assignment;

typedef struct repl__creatable_config {
    repl__span name;
    repl__span value;
} repl__creatable_config;

typedef struct repl__creatable_topic {
    repl__span name;
    int32_t partition_count;    /* -1 for the default, or with assignments. */
    int16_t replication_factor; /* The same. */
    REPL__ARRAY_OF(repl__creatable_assignment) assignments;
    REPL__ARRAY_OF(repl__creatable_config) configs;
} repl__creatable_topic;

typedef struct repl__create_topics_request {
    REPL__ARRAY_OF(repl__creatable_topic) topics;
    int32_t timeout_ms;
    bool validate_only;
} repl__create_topics_request;

typedef struct repl__created_config {
    repl__span name;
    repl__span value;
    bool read_only;
    int8_t source;
    bool is_sensitive;
} repl__created_config;

typedef struct repl__created_topic {
    repl__span name;
    repl_uuid id;
    int16_t error;
    repl__span message;
    int32_t partition_count;
    int16_t replication_factor;
    int16_t config_error;
    REPL__ARRAY_OF(repl__created_config) configs;
} repl__created_topic;

typedef struct repl__create_topics_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__created_topic) topics;
} repl__create_topics_response;

extern const repl__api repl__create_topics_api;

#endif

/* The DeleteTopics request and response. */
#ifndef REPL_PROTOCOL_DELETE_TOPICS_H
#define REPL_PROTOCOL_DELETE_TOPICS_H

#include "protocol/frame.h"

typedef struct repl__deletable_topic {
    repl__span name; /* Null to name it by id. */
    repl_uuid id;
} repl__deletable_topic;

typedef struct repl__delete_topics_request {
    REPL__ARRAY_OF(repl__deletable_topic) topics;
    REPL__ARRAY_OF(repl__span) names;
    int32_t timeout_ms;
} repl__delete_topics_request;

typedef struct repl__deleted_topic {
    repl__span name;
    repl_uuid id;
    int16_t error;
    repl__span message;
} repl__deleted_topic;

typedef struct repl__delete_topics_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__deleted_topic) topics;
} repl__delete_topics_response;

extern const repl__api repl__delete_topics_api;

#endif

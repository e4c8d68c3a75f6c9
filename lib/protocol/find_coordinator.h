/* The FindCoordinator request and response. */
#ifndef REPL_PROTOCOL_FIND_COORDINATOR_H
#define REPL_PROTOCOL_FIND_COORDINATOR_H

#include "protocol/frame.h"

typedef struct repl__find_coordinator_request {
    repl__span key;
    int8_t key_type;
    REPL__ARRAY_OF(repl__span) keys;
} repl__find_coordinator_request;

typedef struct repl__find_coordinator_result {
    repl__span key;
    int32_t node_id;
    repl__span host;
    int32_t port;
    int16_t error;
    repl__span message;
} repl__find_coordinator_result;

typedef struct repl__find_coordinator_response {
    int32_t throttle_ms;
    int16_t error;
    repl__span message;
    int32_t node_id;
    repl__span host;
    int32_t port;
    REPL__ARRAY_OF(repl__find_coordinator_result) results;
} repl__find_coordinator_response;

extern const repl__api repl__find_coordinator_api;

#endif

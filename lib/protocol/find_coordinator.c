#include "protocol/find_coordinator.h"

static const repl__field request_fields[] = {
    REPL__FIELD(repl__find_coordinator_request, key, 0, .until = 3),
    REPL__FIELD(repl__find_coordinator_request, key_type, 1),
    REPL__VALUES(repl__find_coordinator_request, keys, 4),
};
static const repl__layout request_layout =
    REPL__LAYOUT(repl__find_coordinator_request, request_fields);

static const repl__field result_fields[] = {
    REPL__FIELD(repl__find_coordinator_result, key, 4),
    REPL__FIELD(repl__find_coordinator_result, node_id, 4),
    REPL__FIELD(repl__find_coordinator_result, host, 4),
    REPL__FIELD(repl__find_coordinator_result, port, 4),
    REPL__FIELD(repl__find_coordinator_result, error, 4),
    REPL__FIELD(repl__find_coordinator_result, message, 4, .nullable = true),
};
static const repl__layout result_layout =
    REPL__LAYOUT(repl__find_coordinator_result, result_fields);

static const repl__field response_fields[] = {
    REPL__FIELD(repl__find_coordinator_response, throttle_ms, 1),
    REPL__FIELD(repl__find_coordinator_response, error, 0, .until = 3),
    REPL__FIELD(repl__find_coordinator_response, message, 1, .until = 3, .nullable = true),
    REPL__FIELD(repl__find_coordinator_response, node_id, 0, .until = 3, .initial = -1),
    REPL__FIELD(repl__find_coordinator_response, host, 0, .until = 3),
    REPL__FIELD(repl__find_coordinator_response, port, 0, .until = 3, .initial = -1),
    REPL__STRUCTS(repl__find_coordinator_response, results, &result_layout, 4),
};
static const repl__layout response_layout =
    REPL__LAYOUT(repl__find_coordinator_response, response_fields);

const repl__api repl__find_coordinator_api = {
    .name = "FindCoordinator",
    .key = 10,
    .min_version = 0,
    .max_version = 6,
    .flexible_since = 3,
    .request = &request_layout,
    .response = &response_layout,
};

#include "protocol/describe_cluster.h"

static const repl__field request_fields[] = {
    REPL__FIELD(repl__describe_cluster_request, include_operations, 0),
    REPL__FIELD(repl__describe_cluster_request, endpoint_type, 1, .initial = 1),
    REPL__FIELD(repl__describe_cluster_request, include_fenced, 2),
};
static const repl__layout request_layout =
    REPL__LAYOUT(repl__describe_cluster_request, request_fields);

static const repl__field broker_fields[] = {
    REPL__FIELD(repl__describe_cluster_broker, id, 0),
    REPL__FIELD(repl__describe_cluster_broker, host, 0),
    REPL__FIELD(repl__describe_cluster_broker, port, 0),
    REPL__FIELD(repl__describe_cluster_broker, rack, 0, .nullable = true),
    REPL__FIELD(repl__describe_cluster_broker, is_fenced, 2),
};
static const repl__layout broker_layout =
    REPL__LAYOUT(repl__describe_cluster_broker, broker_fields);

static const repl__field response_fields[] = {
    REPL__FIELD(repl__describe_cluster_response, throttle_ms, 0),
    REPL__FIELD(repl__describe_cluster_response, error, 0),
    REPL__FIELD(repl__describe_cluster_response, message, 0, .nullable = true),
    REPL__FIELD(repl__describe_cluster_response, endpoint_type, 1, .initial = 1),
    REPL__FIELD(repl__describe_cluster_response, cluster_id, 0),
    REPL__FIELD(repl__describe_cluster_response, controller_id, 0, .initial = -1),
    REPL__STRUCTS(repl__describe_cluster_response, brokers, &broker_layout, 0),
    REPL__FIELD(repl__describe_cluster_response, authorized_operations, 0, .initial = INT32_MIN),
};
static const repl__layout response_layout =
    REPL__LAYOUT(repl__describe_cluster_response, response_fields);

const repl__api repl__describe_cluster_api = {
    .name = "DescribeCluster",
    .key = 60,
    .min_version = 0,
    .max_version = 2,
    .flexible_since = 0,
    .request = &request_layout,
    .response = &response_layout,
};

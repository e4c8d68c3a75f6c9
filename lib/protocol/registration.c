#include "protocol/registration.h"

static const repl__field quorum_request_partition_fields[] = {
    REPL__FIELD(repl__quorum_request_partition, index, 0),
};
static const repl__layout quorum_request_partition_layout =
    REPL__LAYOUT(repl__quorum_request_partition, quorum_request_partition_fields);

static const repl__field quorum_request_topic_fields[] = {
    REPL__FIELD(repl__quorum_request_topic, name, 0),
    REPL__STRUCTS(repl__quorum_request_topic, partitions, &quorum_request_partition_layout, 0),
};
static const repl__layout quorum_request_topic_layout =
    REPL__LAYOUT(repl__quorum_request_topic, quorum_request_topic_fields);

static const repl__field quorum_request_fields[] = {
    REPL__STRUCTS(repl__quorum_request, topics, &quorum_request_topic_layout, 0),
};
static const repl__layout quorum_request_layout =
    REPL__LAYOUT(repl__quorum_request, quorum_request_fields);

static const repl__field quorum_replica_fields[] = {
    REPL__FIELD(repl__quorum_replica, id, 0),
    REPL__FIELD(repl__quorum_replica, directory_id, 2),
    REPL__FIELD(repl__quorum_replica, end_offset, 0),
    REPL__FIELD(repl__quorum_replica, last_fetch_ms, 1, .initial = -1),
    REPL__FIELD(repl__quorum_replica, last_caught_up_ms, 1, .initial = -1),
};
static const repl__layout quorum_replica_layout =
    REPL__LAYOUT(repl__quorum_replica, quorum_replica_fields);

static const repl__field quorum_response_partition_fields[] = {
    REPL__FIELD(repl__quorum_response_partition, index, 0),
    REPL__FIELD(repl__quorum_response_partition, error, 0),
    REPL__FIELD(repl__quorum_response_partition, message, 2, .nullable = true),
    REPL__FIELD(repl__quorum_response_partition, leader_id, 0),
    REPL__FIELD(repl__quorum_response_partition, leader_epoch, 0),
    REPL__FIELD(repl__quorum_response_partition, high_watermark, 0),
    REPL__STRUCTS(repl__quorum_response_partition, voters, &quorum_replica_layout, 0),
    REPL__STRUCTS(repl__quorum_response_partition, observers, &quorum_replica_layout, 0),
};
static const repl__layout quorum_response_partition_layout =
    REPL__LAYOUT(repl__quorum_response_partition, quorum_response_partition_fields);

static const repl__field quorum_response_topic_fields[] = {
    REPL__FIELD(repl__quorum_response_topic, name, 0),
    REPL__STRUCTS(repl__quorum_response_topic, partitions, &quorum_response_partition_layout, 0),
};
static const repl__layout quorum_response_topic_layout =
    REPL__LAYOUT(repl__quorum_response_topic, quorum_response_topic_fields);

static const repl__field quorum_listener_fields[] = {
    REPL__FIELD(repl__quorum_listener, name, 2),
    REPL__FIELD(repl__quorum_listener, host, 2),
    REPL__FIELD(repl__quorum_listener, port, 2),
};
static const repl__layout quorum_listener_layout =
    REPL__LAYOUT(repl__quorum_listener, quorum_listener_fields);

static const repl__field quorum_node_fields[] = {
    REPL__FIELD(repl__quorum_node, id, 2),
    REPL__STRUCTS(repl__quorum_node, listeners, &quorum_listener_layout, 2),
};
static const repl__layout quorum_node_layout = REPL__LAYOUT(repl__quorum_node, quorum_node_fields);

static const repl__field quorum_response_fields[] = {
    REPL__FIELD(repl__quorum_response, error, 0),
    REPL__FIELD(repl__quorum_response, message, 2, .nullable = true),
    REPL__STRUCTS(repl__quorum_response, topics, &quorum_response_topic_layout, 0),
    REPL__STRUCTS(repl__quorum_response, nodes, &quorum_node_layout, 2),
};
static const repl__layout quorum_response_layout =
    REPL__LAYOUT(repl__quorum_response, quorum_response_fields);

const repl__api repl__describe_quorum_api = {
    .name = "DescribeQuorum",
    .key = 55,
    .min_version = 0,
    .max_version = 2,
    .flexible_since = 0,
    .request = &quorum_request_layout,
    .response = &quorum_response_layout,
};

static const repl__field listener_fields[] = {
    REPL__FIELD(repl__registration_listener, name, 0),
    REPL__FIELD(repl__registration_listener, host, 0),
    REPL__FIELD(repl__registration_listener, port, 0),
    REPL__FIELD(repl__registration_listener, security_protocol, 0),
};
static const repl__layout listener_layout =
    REPL__LAYOUT(repl__registration_listener, listener_fields);

static const repl__field feature_fields[] = {
    REPL__FIELD(repl__registration_feature, name, 0),
    REPL__FIELD(repl__registration_feature, min_level, 0),
    REPL__FIELD(repl__registration_feature, max_level, 0),
};
static const repl__layout feature_layout = REPL__LAYOUT(repl__registration_feature, feature_fields);

static const repl__field registration_request_fields[] = {
    REPL__FIELD(repl__registration_request, broker_id, 0),
    REPL__FIELD(repl__registration_request, cluster_id, 0),
    REPL__FIELD(repl__registration_request, incarnation, 0),
    REPL__STRUCTS(repl__registration_request, listeners, &listener_layout, 0),
    REPL__STRUCTS(repl__registration_request, features, &feature_layout, 0),
    REPL__FIELD(repl__registration_request, rack, 0, .nullable = true),
    REPL__FIELD(repl__registration_request, is_migrating, 1),
    REPL__VALUES(repl__registration_request, directories, 2),
    REPL__FIELD(repl__registration_request, previous_broker_epoch, 3, .initial = -1),
};
static const repl__layout registration_request_layout =
    REPL__LAYOUT(repl__registration_request, registration_request_fields);

static const repl__field registration_response_fields[] = {
    REPL__FIELD(repl__registration_response, throttle_ms, 0),
    REPL__FIELD(repl__registration_response, error, 0),
    REPL__FIELD(repl__registration_response, broker_epoch, 0, .initial = -1),
};
static const repl__layout registration_response_layout =
    REPL__LAYOUT(repl__registration_response, registration_response_fields);

const repl__api repl__registration_api = {
    .name = "BrokerRegistration",
    .key = 62,
    .min_version = 0,
    .max_version = 4,
    .flexible_since = 0,
    .request = &registration_request_layout,
    .response = &registration_response_layout,
};

static const repl__field heartbeat_request_fields[] = {
    REPL__FIELD(repl__heartbeat_request, broker_id, 0),
    REPL__FIELD(repl__heartbeat_request, broker_epoch, 0),
    REPL__FIELD(repl__heartbeat_request, metadata_offset, 0),
    REPL__FIELD(repl__heartbeat_request, want_fence, 0),
    REPL__FIELD(repl__heartbeat_request, want_shut_down, 0),
    REPL__VALUES(repl__heartbeat_request, offline_directories, 1, REPL__TAG(0)),
    REPL__VALUES(repl__heartbeat_request, cordoned_directories, 2, REPL__TAG(1), .nullable = true),
};
static const repl__layout heartbeat_request_layout =
    REPL__LAYOUT(repl__heartbeat_request, heartbeat_request_fields);

static const repl__field heartbeat_response_fields[] = {
    REPL__FIELD(repl__heartbeat_response, throttle_ms, 0),
    REPL__FIELD(repl__heartbeat_response, error, 0),
    REPL__FIELD(repl__heartbeat_response, is_caught_up, 0),
    REPL__FIELD(repl__heartbeat_response, is_fenced, 0, .initial = true),
    REPL__FIELD(repl__heartbeat_response, should_shut_down, 0),
};
static const repl__layout heartbeat_response_layout =
    REPL__LAYOUT(repl__heartbeat_response, heartbeat_response_fields);

const repl__api repl__heartbeat_api = {
    .name = "BrokerHeartbeat",
    .key = 63,
    .min_version = 0,
    .max_version = 2,
    .flexible_since = 0,
    .request = &heartbeat_request_layout,
    .response = &heartbeat_response_layout,
};

static const repl__field register_controller_request_fields[] = {
    REPL__FIELD(repl__register_controller_request, controller_id, 0),
    REPL__FIELD(repl__register_controller_request, incarnation, 0),
    REPL__FIELD(repl__register_controller_request, is_migration_ready, 0),
    REPL__STRUCTS(repl__register_controller_request, listeners, &listener_layout, 0),
    REPL__STRUCTS(repl__register_controller_request, features, &feature_layout, 0),
};
static const repl__layout register_controller_request_layout =
    REPL__LAYOUT(repl__register_controller_request, register_controller_request_fields);

static const repl__field unregister_request_fields[] = {
    REPL__FIELD(repl__unregister_request, node_id, 0),
};
static const repl__layout unregister_request_layout =
    REPL__LAYOUT(repl__unregister_request, unregister_request_fields);

static const repl__field membership_response_fields[] = {
    REPL__FIELD(repl__membership_response, throttle_ms, 0),
    REPL__FIELD(repl__membership_response, error, 0),
    REPL__FIELD(repl__membership_response, message, 0, .nullable = true),
};
static const repl__layout membership_response_layout =
    REPL__LAYOUT(repl__membership_response, membership_response_fields);

const repl__api repl__register_controller_api = {
    .name = "ControllerRegistration",
    .key = 70,
    .min_version = 0,
    .max_version = 0,
    .flexible_since = 0,
    .request = &register_controller_request_layout,
    .response = &membership_response_layout,
};

const repl__api repl__unregister_broker_api = {
    .name = "UnregisterBroker",
    .key = 64,
    .min_version = 0,
    .max_version = 0,
    .flexible_since = 0,
    .request = &unregister_request_layout,
    .response = &membership_response_layout,
};

const repl__api repl__unregister_controller_api = {
    .name = "UnregisterController",
    .key = 94,
    .min_version = 0,
    .max_version = 0,
    .flexible_since = 0,
    .request = &unregister_request_layout,
    .response = &membership_response_layout,
};

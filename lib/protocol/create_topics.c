#include "protocol/create_topics.h"

static const repl__field creatable_assignment_fields[] = {
    REPL__FIELD(repl__creatable_assignment, index, 0),
    REPL__VALUES(repl__creatable_assignment, replicas, 0),
};
static const repl__layout creatable_assignment_layout =
    REPL__LAYOUT(repl__creatable_assignment, creatable_assignment_fields);

static const repl__field creatable_config_fields[] = {
    REPL__FIELD(repl__creatable_config, name, 0),
    REPL__FIELD(repl__creatable_config, value, 0, .nullable = true),
};
static const repl__layout creatable_config_layout =
    REPL__LAYOUT(repl__creatable_config, creatable_config_fields);

static const repl__field creatable_topic_fields[] = {
    REPL__FIELD(repl__creatable_topic, name, 0),
    REPL__FIELD(repl__creatable_topic, partition_count, 0),
    REPL__FIELD(repl__creatable_topic, replication_factor, 0),
    REPL__STRUCTS(repl__creatable_topic, assignments, &creatable_assignment_layout, 0),
    REPL__STRUCTS(repl__creatable_topic, configs, &creatable_config_layout, 0),
};
static const repl__layout creatable_topic_layout =
    REPL__LAYOUT(repl__creatable_topic, creatable_topic_fields);

static const repl__field create_topics_request_fields[] = {
    REPL__STRUCTS(repl__create_topics_request, topics, &creatable_topic_layout, 0),
    REPL__FIELD(repl__create_topics_request, timeout_ms, 0, .initial = 60000),
    REPL__FIELD(repl__create_topics_request, validate_only, 1),
};
static const repl__layout create_topics_request_layout =
    REPL__LAYOUT(repl__create_topics_request, create_topics_request_fields);

static const repl__field created_config_fields[] = {
    REPL__FIELD(repl__created_config, name, 5),
    REPL__FIELD(repl__created_config, value, 5, .nullable = true),
    REPL__FIELD(repl__created_config, read_only, 5),
    REPL__FIELD(repl__created_config, source, 5, .initial = -1),
    REPL__FIELD(repl__created_config, is_sensitive, 5),
};
static const repl__layout created_config_layout =
    REPL__LAYOUT(repl__created_config, created_config_fields);

static const repl__field created_topic_fields[] = {
    REPL__FIELD(repl__created_topic, name, 0),
    REPL__FIELD(repl__created_topic, id, 7),
    REPL__FIELD(repl__created_topic, error, 0),
    REPL__FIELD(repl__created_topic, message, 1, .nullable = true),
    REPL__FIELD(repl__created_topic, partition_count, 5, .initial = -1),
    REPL__FIELD(repl__created_topic, replication_factor, 5, .initial = -1),
    REPL__FIELD(repl__created_topic, config_error, 5, REPL__TAG(0)),
    REPL__STRUCTS(repl__created_topic, configs, &created_config_layout, 5, .nullable = true),
};
static const repl__layout created_topic_layout =
    REPL__LAYOUT(repl__created_topic, created_topic_fields);

static const repl__field create_topics_response_fields[] = {
    REPL__FIELD(repl__create_topics_response, throttle_ms, 2),
    REPL__STRUCTS(repl__create_topics_response, topics, &created_topic_layout, 0),
};
static const repl__layout create_topics_response_layout =
    REPL__LAYOUT(repl__create_topics_response, create_topics_response_fields);

const repl__api repl__create_topics_api = {
    .name = "CreateTopics",
    .key = 19,
    .min_version = 2,
    .max_version = 7,
    .flexible_since = 5,
    .request = &create_topics_request_layout,
    .response = &create_topics_response_layout,
};

#include "protocol/delete_topics.h"

static const repl__field deletable_topic_fields[] = {
    REPL__FIELD(repl__deletable_topic, name, 6, .nullable = true),
    REPL__FIELD(repl__deletable_topic, id, 6),
};
static const repl__layout deletable_topic_layout =
    REPL__LAYOUT(repl__deletable_topic, deletable_topic_fields);

static const repl__field delete_topics_request_fields[] = {
    REPL__STRUCTS(repl__delete_topics_request, topics, &deletable_topic_layout, 6),
    REPL__VALUES(repl__delete_topics_request, names, 0, .until = 5),
    REPL__FIELD(repl__delete_topics_request, timeout_ms, 0),
};
static const repl__layout delete_topics_request_layout =
    REPL__LAYOUT(repl__delete_topics_request, delete_topics_request_fields);

static const repl__field deleted_topic_fields[] = {
    REPL__FIELD(repl__deleted_topic, name, 0, REPL__NULLABLE_SINCE(6)),
    REPL__FIELD(repl__deleted_topic, id, 6),
    REPL__FIELD(repl__deleted_topic, error, 0),
    REPL__FIELD(repl__deleted_topic, message, 5, .nullable = true),
};
static const repl__layout deleted_topic_layout =
    REPL__LAYOUT(repl__deleted_topic, deleted_topic_fields);

static const repl__field delete_topics_response_fields[] = {
    REPL__FIELD(repl__delete_topics_response, throttle_ms, 1),
    REPL__STRUCTS(repl__delete_topics_response, topics, &deleted_topic_layout, 0),
};
static const repl__layout delete_topics_response_layout =
    REPL__LAYOUT(repl__delete_topics_response, delete_topics_response_fields);

const repl__api repl__delete_topics_api = {
    .name = "DeleteTopics",
    .key = 20,
    .min_version = 1,
    .max_version = 6,
    .flexible_since = 4,
    .request = &delete_topics_request_layout,
    .response = &delete_topics_response_layout,
};

#include "protocol/elect_leaders.h"

static const repl__field electable_topic_fields[] = {
    REPL__FIELD(repl__electable_topic, name, 0),
    REPL__VALUES(repl__electable_topic, partitions, 0),
};
static const repl__layout electable_topic_layout =
    REPL__LAYOUT(repl__electable_topic, electable_topic_fields);

static const repl__field elect_leaders_request_fields[] = {
    REPL__FIELD(repl__elect_leaders_request, election_type, 1),
    REPL__STRUCTS(repl__elect_leaders_request, topics, &electable_topic_layout, 0,
                  .nullable = true),
    REPL__FIELD(repl__elect_leaders_request, timeout_ms, 0, .initial = 60000),
};
static const repl__layout elect_leaders_request_layout =
    REPL__LAYOUT(repl__elect_leaders_request, elect_leaders_request_fields);

static const repl__field elected_partition_fields[] = {
    REPL__FIELD(repl__elected_partition, index, 0),
    REPL__FIELD(repl__elected_partition, error, 0),
    REPL__FIELD(repl__elected_partition, message, 0, .nullable = true),
};
static const repl__layout elected_partition_layout =
    REPL__LAYOUT(repl__elected_partition, elected_partition_fields);

static const repl__field elected_topic_fields[] = {
    REPL__FIELD(repl__elected_topic, name, 0),
    REPL__STRUCTS(repl__elected_topic, partitions, &elected_partition_layout, 0),
};
static const repl__layout elected_topic_layout =
    REPL__LAYOUT(repl__elected_topic, elected_topic_fields);

static const repl__field elect_leaders_response_fields[] = {
    REPL__FIELD(repl__elect_leaders_response, throttle_ms, 0),
    REPL__FIELD(repl__elect_leaders_response, error, 1),
    REPL__STRUCTS(repl__elect_leaders_response, topics, &elected_topic_layout, 0),
};
static const repl__layout elect_leaders_response_layout =
    REPL__LAYOUT(repl__elect_leaders_response, elect_leaders_response_fields);

const repl__api repl__elect_leaders_api = {
    .name = "ElectLeaders",
    .key = 43,
    .min_version = 0,
    .max_version = 2,
    .flexible_since = 2,
    .request = &elect_leaders_request_layout,
    .response = &elect_leaders_response_layout,
};

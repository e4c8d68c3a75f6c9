#include "protocol/assign_directories.h"

static const repl__field housed_partition_fields[] = {
    REPL__FIELD(repl__housed_partition, index, 0),
};
static const repl__layout housed_partition_layout =
    REPL__LAYOUT(repl__housed_partition, housed_partition_fields);

static const repl__field housed_topic_fields[] = {
    REPL__FIELD(repl__housed_topic, id, 0),
    REPL__STRUCTS(repl__housed_topic, partitions, &housed_partition_layout, 0),
};
static const repl__layout housed_topic_layout =
    REPL__LAYOUT(repl__housed_topic, housed_topic_fields);

static const repl__field housing_directory_fields[] = {
    REPL__FIELD(repl__housing_directory, id, 0),
    REPL__STRUCTS(repl__housing_directory, topics, &housed_topic_layout, 0),
};
static const repl__layout housing_directory_layout =
    REPL__LAYOUT(repl__housing_directory, housing_directory_fields);

static const repl__field assign_directories_request_fields[] = {
    REPL__FIELD(repl__assign_directories_request, broker_id, 0),
    REPL__FIELD(repl__assign_directories_request, broker_epoch, 0, .initial = -1),
    REPL__STRUCTS(repl__assign_directories_request, directories, &housing_directory_layout, 0),
};
static const repl__layout assign_directories_request_layout =
    REPL__LAYOUT(repl__assign_directories_request, assign_directories_request_fields);

static const repl__field housed_partition_result_fields[] = {
    REPL__FIELD(repl__housed_partition_result, index, 0),
    REPL__FIELD(repl__housed_partition_result, error, 0),
};
static const repl__layout housed_partition_result_layout =
    REPL__LAYOUT(repl__housed_partition_result, housed_partition_result_fields);

static const repl__field housed_topic_result_fields[] = {
    REPL__FIELD(repl__housed_topic_result, id, 0),
    REPL__STRUCTS(repl__housed_topic_result, partitions, &housed_partition_result_layout, 0),
};
static const repl__layout housed_topic_result_layout =
    REPL__LAYOUT(repl__housed_topic_result, housed_topic_result_fields);

static const repl__field housing_directory_result_fields[] = {
    REPL__FIELD(repl__housing_directory_result, id, 0),
    REPL__STRUCTS(repl__housing_directory_result, topics, &housed_topic_result_layout, 0),
};
static const repl__layout housing_directory_result_layout =
    REPL__LAYOUT(repl__housing_directory_result, housing_directory_result_fields);

static const repl__field assign_directories_response_fields[] = {
    REPL__FIELD(repl__assign_directories_response, throttle_ms, 0),
    REPL__FIELD(repl__assign_directories_response, error, 0),
    REPL__STRUCTS(repl__assign_directories_response, directories, &housing_directory_result_layout,
                  0),
};
static const repl__layout assign_directories_response_layout =
    REPL__LAYOUT(repl__assign_directories_response, assign_directories_response_fields);

const repl__api repl__assign_directories_api = {
    .name = "AssignReplicasToDirs",
    .key = 73,
    .min_version = 0,
    .max_version = 0,
    .flexible_since = 0,
    .request = &assign_directories_request_layout,
    .response = &assign_directories_response_layout,
};

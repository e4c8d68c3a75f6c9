#include "protocol/log_dirs.h"

static const repl__field topic_fields[] = {
    REPL__FIELD(repl__log_dirs_topic, name, 0),
    REPL__VALUES(repl__log_dirs_topic, partitions, 0),
};
static const repl__layout topic_layout = REPL__LAYOUT(repl__log_dirs_topic, topic_fields);

static const repl__field describe_request_fields[] = {
    REPL__STRUCTS(repl__describe_log_dirs_request, topics, &topic_layout, 0, .nullable = true),
};
static const repl__layout describe_request_layout =
    REPL__LAYOUT(repl__describe_log_dirs_request, describe_request_fields);

static const repl__field described_log_fields[] = {
    REPL__FIELD(repl__described_log, index, 0),
    REPL__FIELD(repl__described_log, length_bytes, 0),
    REPL__FIELD(repl__described_log, offset_lag, 0),
    REPL__FIELD(repl__described_log, is_future, 0),
};
static const repl__layout described_log_layout =
    REPL__LAYOUT(repl__described_log, described_log_fields);

static const repl__field described_logs_fields[] = {
    REPL__FIELD(repl__described_logs, name, 0),
    REPL__STRUCTS(repl__described_logs, partitions, &described_log_layout, 0),
};
static const repl__layout described_logs_layout =
    REPL__LAYOUT(repl__described_logs, described_logs_fields);

static const repl__field described_dir_fields[] = {
    REPL__FIELD(repl__described_dir, error, 0),
    REPL__FIELD(repl__described_dir, path, 0),
    REPL__STRUCTS(repl__described_dir, topics, &described_logs_layout, 0),
    REPL__FIELD(repl__described_dir, total_bytes, 4, .initial = -1),
    REPL__FIELD(repl__described_dir, usable_bytes, 4, .initial = -1),
    REPL__FIELD(repl__described_dir, is_cordoned, 5),
};
static const repl__layout described_dir_layout =
    REPL__LAYOUT(repl__described_dir, described_dir_fields);

static const repl__field describe_response_fields[] = {
    REPL__FIELD(repl__describe_log_dirs_response, throttle_ms, 0),
    REPL__FIELD(repl__describe_log_dirs_response, error, 3),
    REPL__STRUCTS(repl__describe_log_dirs_response, dirs, &described_dir_layout, 0),
};
static const repl__layout describe_response_layout =
    REPL__LAYOUT(repl__describe_log_dirs_response, describe_response_fields);

const repl__api repl__describe_log_dirs_api = {
    .name = "DescribeLogDirs",
    .key = 35,
    .min_version = 1,
    .max_version = 5,
    .flexible_since = 2,
    .request = &describe_request_layout,
    .response = &describe_response_layout,
};

static const repl__field wanted_dir_fields[] = {
    REPL__FIELD(repl__wanted_dir, path, 0),
    REPL__STRUCTS(repl__wanted_dir, topics, &topic_layout, 0),
};
static const repl__layout wanted_dir_layout = REPL__LAYOUT(repl__wanted_dir, wanted_dir_fields);

static const repl__field alter_request_fields[] = {
    REPL__STRUCTS(repl__alter_log_dirs_request, dirs, &wanted_dir_layout, 0),
};
static const repl__layout alter_request_layout =
    REPL__LAYOUT(repl__alter_log_dirs_request, alter_request_fields);

static const repl__field altered_log_fields[] = {
    REPL__FIELD(repl__altered_log, index, 0),
    REPL__FIELD(repl__altered_log, error, 0),
};
static const repl__layout altered_log_layout = REPL__LAYOUT(repl__altered_log, altered_log_fields);

static const repl__field altered_logs_fields[] = {
    REPL__FIELD(repl__altered_logs, name, 0),
    REPL__STRUCTS(repl__altered_logs, partitions, &altered_log_layout, 0),
};
static const repl__layout altered_logs_layout =
    REPL__LAYOUT(repl__altered_logs, altered_logs_fields);

static const repl__field alter_response_fields[] = {
    REPL__FIELD(repl__alter_log_dirs_response, throttle_ms, 0),
    REPL__STRUCTS(repl__alter_log_dirs_response, topics, &altered_logs_layout, 0),
};
static const repl__layout alter_response_layout =
    REPL__LAYOUT(repl__alter_log_dirs_response, alter_response_fields);

const repl__api repl__alter_log_dirs_api = {
    .name = "AlterReplicaLogDirs",
    .key = 34,
    .min_version = 1,
    .max_version = 2,
    .flexible_since = 2,
    .request = &alter_request_layout,
    .response = &alter_response_layout,
};

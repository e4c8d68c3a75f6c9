/* The DescribeLogDirs and AlterReplicaLogDirs requests and responses. */
#ifndef REPL_PROTOCOL_LOG_DIRS_H
#define REPL_PROTOCOL_LOG_DIRS_H

#include "protocol/frame.h"

#define REPL__LOG_DIR_NOT_FOUND 57 /* A wire error that only these requests have. */

typedef struct repl__log_dirs_topic {
    repl__span name;
    repl__i32_array partitions;
} repl__log_dirs_topic;

typedef struct repl__describe_log_dirs_request {
    REPL__ARRAY_OF(repl__log_dirs_topic) topics; /* Null for all. */
} repl__describe_log_dirs_request;

typedef struct repl__described_log {
    int32_t index;
    int64_t length_bytes;
    int64_t offset_lag;
    bool is_future;
} repl__described_log;

typedef struct repl__described_logs {
    repl__span name;
    REPL__ARRAY_OF(repl__described_log) partitions;
} repl__described_logs;

typedef struct repl__described_dir {
    int16_t error;
    repl__span path;
    REPL__ARRAY_OF(repl__described_logs) topics;
    int64_t total_bytes;
    int64_t usable_bytes;
    bool is_cordoned;
} repl__described_dir;

typedef struct repl__describe_log_dirs_response {
    int32_t throttle_ms;
    int16_t error;
    REPL__ARRAY_OF(repl__described_dir) dirs;
} repl__describe_log_dirs_response;

typedef struct repl__wanted_dir {
    repl__span path;
    REPL__ARRAY_OF(repl__log_dirs_topic) topics;
} repl__wanted_dir;

typedef struct repl__alter_log_dirs_request {
    REPL__ARRAY_OF(repl__wanted_dir) dirs;
} repl__alter_log_dirs_request;

typedef struct repl__altered_log {
    int32_t index;
    int16_t error;
} repl__altered_log;

typedef struct repl__altered_logs {
    repl__span name;
    REPL__ARRAY_OF(repl__altered_log) partitions;
} repl__altered_logs;

typedef struct repl__alter_log_dirs_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__altered_logs) topics;
} repl__alter_log_dirs_response;

extern const repl__api repl__describe_log_dirs_api;
extern const repl__api repl__alter_log_dirs_api;

#endif

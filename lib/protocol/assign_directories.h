/* The AssignReplicasToDirs request and response. */
#ifndef REPL_PROTOCOL_ASSIGN_DIRECTORIES_H
#define REPL_PROTOCOL_ASSIGN_DIRECTORIES_H

#include "protocol/frame.h"

typedef struct repl__housed_partition {
    int32_t index;
} repl__housed_partition;

typedef struct repl__housed_topic {
    repl_uuid id;
    REPL__ARRAY_OF(repl__housed_partition) partitions;
} repl__housed_topic;

typedef struct repl__housing_directory {
    repl_uuid id;
    REPL__ARRAY_OF(repl__housed_topic) topics;
} repl__housing_directory;

typedef struct repl__assign_directories_request {
    int32_t broker_id;
    int64_t broker_epoch;
    REPL__ARRAY_OF(repl__housing_directory) directories;
} repl__assign_directories_request;

typedef struct repl__housed_partition_result {
    int32_t index;
    int16_t error;
} repl__housed_partition_result;

typedef struct repl__housed_topic_result {
    repl_uuid id;
    REPL__ARRAY_OF(repl__housed_partition_result) partitions;
} repl__housed_topic_result;

typedef struct repl__housing_directory_result {
    repl_uuid id;
    REPL__ARRAY_OF(repl__housed_topic_result) topics;
} repl__housing_directory_result;

typedef struct repl__assign_directories_response {
    int32_t throttle_ms;
    int16_t error;
    REPL__ARRAY_OF(repl__housing_directory_result) directories;
} repl__assign_directories_response;

extern const repl__api repl__assign_directories_api;

#endif

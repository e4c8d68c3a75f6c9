/* The CreatePartitions request and response. */
#ifndef REPL_PROTOCOL_CREATE_PARTITIONS_H
#define REPL_PROTOCOL_CREATE_PARTITIONS_H

#include "protocol/frame.h"

typedef struct repl__new_partition {
    repl__i32_array replicas;
} repl__new_partition;

typedef struct repl__growing_topic {
    repl__span name;
    int32_t partition_count;                         /* Afterwards. */
    REPL__ARRAY_OF(repl__new_partition) assignments; /* Null to have them placed. */
} repl__growing_topic;

typedef struct repl__create_partitions_request {
    REPL__ARRAY_OF(repl__growing_topic) topics;
    int32_t timeout_ms;
    bool validate_only;
} repl__create_partitions_request;

typedef struct repl__grown_topic {
    repl__span name;
    int16_t error;
    repl__span message;
} repl__grown_topic;

typedef struct repl__create_partitions_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__grown_topic) topics;
} repl__create_partitions_response;

extern const repl__api repl__create_partitions_api;

#endif

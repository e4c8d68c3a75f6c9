/* The DeleteRecords request and response. */
#ifndef REPL_PROTOCOL_DELETE_RECORDS_H
#define REPL_PROTOCOL_DELETE_RECORDS_H

#include "protocol/frame.h"

typedef struct repl__delete_records_request_partition {
    int32_t index;
    int64_t offset;
} repl__delete_records_request_partition;

typedef struct repl__delete_records_request_topic {
    repl__span name;
    REPL__ARRAY_OF(repl__delete_records_request_partition) partitions;
} repl__delete_records_request_topic;

typedef struct repl__delete_records_request {
    REPL__ARRAY_OF(repl__delete_records_request_topic) topics;
    int32_t timeout_ms;
} repl__delete_records_request;

typedef struct repl__delete_records_response_partition {
    int32_t index;
    int64_t low_watermark;
    int16_t error;
} repl__delete_records_response_partition;

typedef struct repl__delete_records_response_topic {
    repl__span name;
    REPL__ARRAY_OF(repl__delete_records_response_partition) partitions;
} repl__delete_records_response_topic;

typedef struct repl__delete_records_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__delete_records_response_topic) topics;
} repl__delete_records_response;

extern const repl__api repl__delete_records_api;

#endif

/* What a running broker asks of the controller: AlterPartition, AllocateProducerIds and Envelope.
 */
#ifndef REPL_PROTOCOL_CONTROLLER_H
#define REPL_PROTOCOL_CONTROLLER_H

#include "protocol/frame.h"

typedef struct repl__alter_isr_member {
    int32_t id;
    int64_t epoch;
} repl__alter_isr_member;

typedef struct repl__alter_request_partition {
    int32_t index;
    int32_t leader_epoch;
    repl__i32_array isr;
    REPL__ARRAY_OF(repl__alter_isr_member) isr_with_epochs;
    int8_t recovery_state;
    int32_t partition_epoch;
} repl__alter_request_partition;

typedef struct repl__alter_request_topic {
    repl_uuid id;
    REPL__ARRAY_OF(repl__alter_request_partition) partitions;
} repl__alter_request_topic;

typedef struct repl__alter_request {
    int32_t broker_id;
    int64_t broker_epoch;
    REPL__ARRAY_OF(repl__alter_request_topic) topics;
} repl__alter_request;

typedef struct repl__alter_response_partition {
    int32_t index;
    int16_t error;
    int32_t leader_id;
    int32_t leader_epoch;
    repl__i32_array isr;
    int8_t recovery_state;
    int32_t partition_epoch;
} repl__alter_response_partition;

typedef struct repl__alter_response_topic {
    repl_uuid id;
    REPL__ARRAY_OF(repl__alter_response_partition) partitions;
} repl__alter_response_topic;

typedef struct repl__alter_response {
    int32_t throttle_ms;
    int16_t error;
    REPL__ARRAY_OF(repl__alter_response_topic) topics;
} repl__alter_response;

typedef struct repl__allocate_ids_request {
    int32_t broker_id;
    int64_t broker_epoch;
} repl__allocate_ids_request;

typedef struct repl__allocate_ids_response {
    int32_t throttle_ms;
    int16_t error;
    int64_t first_id;
    int32_t count;
} repl__allocate_ids_response;

typedef struct repl__principal {
    int16_t version;
    repl__span kind;
    repl__span name;
    bool token_authenticated;
} repl__principal;

typedef struct repl__envelope_request {
    repl__bytes request;
    repl__bytes principal;
    repl__bytes client_address;
} repl__envelope_request;

typedef struct repl__envelope_response {
    repl__bytes response;
    int16_t error;
} repl__envelope_response;

extern const repl__api repl__alter_partition_api;
extern const repl__api repl__allocate_ids_api;
extern const repl__layout repl__principal_layout;
extern const repl__api repl__envelope_api;

#endif

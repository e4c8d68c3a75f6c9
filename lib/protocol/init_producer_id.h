/* The InitProducerId request and response. */
#ifndef REPL_PROTOCOL_INIT_PRODUCER_ID_H
#define REPL_PROTOCOL_INIT_PRODUCER_ID_H

#include "protocol/frame.h"

typedef struct repl__init_producer_id_request {
    repl__span transactional_id;
    int32_t transaction_timeout_ms;
    int64_t producer_id;
    int16_t producer_epoch;
} repl__init_producer_id_request;

typedef struct repl__init_producer_id_response {
    int32_t throttle_ms;
    int16_t error;
    int64_t producer_id;
    int16_t producer_epoch;
} repl__init_producer_id_response;

extern const repl__api repl__init_producer_id_api;

#endif

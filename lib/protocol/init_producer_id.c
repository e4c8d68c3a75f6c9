#include "protocol/init_producer_id.h"

static const repl__field request_fields[] = {
    REPL__FIELD(repl__init_producer_id_request, transactional_id, 0, .nullable = true),
    REPL__FIELD(repl__init_producer_id_request, transaction_timeout_ms, 0),
    REPL__FIELD(repl__init_producer_id_request, producer_id, 3, .initial = -1),
    REPL__FIELD(repl__init_producer_id_request, producer_epoch, 3, .initial = -1),
};
static const repl__layout request_layout =
    REPL__LAYOUT(repl__init_producer_id_request, request_fields);

static const repl__field response_fields[] = {
    REPL__FIELD(repl__init_producer_id_response, throttle_ms, 0),
    REPL__FIELD(repl__init_producer_id_response, error, 0),
    REPL__FIELD(repl__init_producer_id_response, producer_id, 0, .initial = -1),
    REPL__FIELD(repl__init_producer_id_response, producer_epoch, 0, .initial = -1),
};
static const repl__layout response_layout =
    REPL__LAYOUT(repl__init_producer_id_response, response_fields);

const repl__api repl__init_producer_id_api = {
    .name = "InitProducerId",
    .key = 22,
    .min_version = 0,
    .max_version = 5,
    .flexible_since = 2,
    .request = &request_layout,
    .response = &response_layout,
};

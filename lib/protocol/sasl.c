#include "protocol/sasl.h"

static const repl__field sasl_handshake_request_fields[] = {
    REPL__FIELD(repl__sasl_handshake_request, mechanism, 0),
};
static const repl__layout sasl_handshake_request_layout =
    REPL__LAYOUT(repl__sasl_handshake_request, sasl_handshake_request_fields);

static const repl__field sasl_handshake_response_fields[] = {
    REPL__FIELD(repl__sasl_handshake_response, error, 0),
    REPL__VALUES(repl__sasl_handshake_response, mechanisms, 0),
};
static const repl__layout sasl_handshake_response_layout =
    REPL__LAYOUT(repl__sasl_handshake_response, sasl_handshake_response_fields);

static const repl__field sasl_authenticate_request_fields[] = {
    REPL__FIELD(repl__sasl_authenticate_request, token, 0),
};
static const repl__layout sasl_authenticate_request_layout =
    REPL__LAYOUT(repl__sasl_authenticate_request, sasl_authenticate_request_fields);

static const repl__field sasl_authenticate_response_fields[] = {
    REPL__FIELD(repl__sasl_authenticate_response, error, 0),
    REPL__FIELD(repl__sasl_authenticate_response, message, 0, .nullable = true),
    REPL__FIELD(repl__sasl_authenticate_response, token, 0),
    REPL__FIELD(repl__sasl_authenticate_response, session_lifetime_ms, 1),
};
static const repl__layout sasl_authenticate_response_layout =
    REPL__LAYOUT(repl__sasl_authenticate_response, sasl_authenticate_response_fields);

const repl__api repl__sasl_handshake_api = {
    .name = "SaslHandshake",
    .key = 17,
    .min_version = 0,
    .max_version = 1,
    .flexible_since = REPL__NEVER_FLEXIBLE,
    .request = &sasl_handshake_request_layout,
    .response = &sasl_handshake_response_layout,
};

const repl__api repl__sasl_authenticate_api = {
    .name = "SaslAuthenticate",
    .key = 36,
    .min_version = 0,
    .max_version = 2,
    .flexible_since = 2,
    .request = &sasl_authenticate_request_layout,
    .response = &sasl_authenticate_response_layout,
};

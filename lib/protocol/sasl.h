/* SaslHandshake and SaslAuthenticate. */
#ifndef REPL_PROTOCOL_SASL_H
#define REPL_PROTOCOL_SASL_H

#include "protocol/frame.h"

typedef struct repl__sasl_handshake_request {
    repl__span mechanism;
} repl__sasl_handshake_request;

typedef struct repl__sasl_handshake_response {
    int16_t error;
    REPL__ARRAY_OF(repl__span) mechanisms;
} repl__sasl_handshake_response;

typedef struct repl__sasl_authenticate_request {
    repl__bytes token;
} repl__sasl_authenticate_request;

typedef struct repl__sasl_authenticate_response {
    int16_t error;
    repl__span message;
    repl__bytes token;
    int64_t session_lifetime_ms; /* 0 for no limit. */
} repl__sasl_authenticate_response;

extern const repl__api repl__sasl_handshake_api;
extern const repl__api repl__sasl_authenticate_api;

#endif

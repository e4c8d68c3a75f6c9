/* DescribeUserScramCredentials and AlterUserScramCredentials. A mechanism is a REPL_HASH_*. */
#ifndef REPL_PROTOCOL_SCRAM_CREDENTIALS_H
#define REPL_PROTOCOL_SCRAM_CREDENTIALS_H

#include "protocol/frame.h"

typedef struct repl__scram_user {
    repl__span name;
} repl__scram_user;

typedef struct repl__describe_credentials_request {
    REPL__ARRAY_OF(repl__scram_user) users; /* Null or empty for all. */
} repl__describe_credentials_request;

typedef struct repl__credential_info {
    int8_t mechanism;
    int32_t iterations;
} repl__credential_info;

typedef struct repl__described_user {
    repl__span name;
    int16_t error;
    repl__span message;
    REPL__ARRAY_OF(repl__credential_info) credentials;
} repl__described_user;

typedef struct repl__describe_credentials_response {
    int32_t throttle_ms;
    int16_t error;
    repl__span message;
    REPL__ARRAY_OF(repl__described_user) users;
} repl__describe_credentials_response;

typedef struct repl__credential_deletion {
    repl__span name;
    int8_t mechanism;
} repl__credential_deletion;

typedef struct repl__credential_upsertion {
    repl__span name;
    int8_t mechanism;
    int32_t iterations;
    repl__bytes salt;
    repl__bytes salted_password;
} repl__credential_upsertion;

typedef struct repl__alter_credentials_request {
    REPL__ARRAY_OF(repl__credential_deletion) deletions;
    REPL__ARRAY_OF(repl__credential_upsertion) upsertions;
} repl__alter_credentials_request;

typedef struct repl__altered_user {
    repl__span name;
    int16_t error;
    repl__span message;
} repl__altered_user;

typedef struct repl__alter_credentials_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__altered_user) users;
} repl__alter_credentials_response;

extern const repl__api repl__describe_credentials_api;
extern const repl__api repl__alter_credentials_api;

#endif

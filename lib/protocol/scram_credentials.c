#include "protocol/scram_credentials.h"

static const repl__field scram_user_fields[] = {
    REPL__FIELD(repl__scram_user, name, 0),
};
static const repl__layout scram_user_layout = REPL__LAYOUT(repl__scram_user, scram_user_fields);

static const repl__field describe_credentials_request_fields[] = {
    REPL__STRUCTS(repl__describe_credentials_request, users, &scram_user_layout, 0,
                  .nullable = true),
};
static const repl__layout describe_credentials_request_layout =
    REPL__LAYOUT(repl__describe_credentials_request, describe_credentials_request_fields);

static const repl__field credential_info_fields[] = {
    REPL__FIELD(repl__credential_info, mechanism, 0),
    REPL__FIELD(repl__credential_info, iterations, 0),
};
static const repl__layout credential_info_layout =
    REPL__LAYOUT(repl__credential_info, credential_info_fields);

static const repl__field described_user_fields[] = {
    REPL__FIELD(repl__described_user, name, 0),
    REPL__FIELD(repl__described_user, error, 0),
    REPL__FIELD(repl__described_user, message, 0, .nullable = true),
    REPL__STRUCTS(repl__described_user, credentials, &credential_info_layout, 0),
};
static const repl__layout described_user_layout =
    REPL__LAYOUT(repl__described_user, described_user_fields);

static const repl__field describe_credentials_response_fields[] = {
    REPL__FIELD(repl__describe_credentials_response, throttle_ms, 0),
    REPL__FIELD(repl__describe_credentials_response, error, 0),
    REPL__FIELD(repl__describe_credentials_response, message, 0, .nullable = true),
    REPL__STRUCTS(repl__describe_credentials_response, users, &described_user_layout, 0),
};
static const repl__layout describe_credentials_response_layout =
    REPL__LAYOUT(repl__describe_credentials_response, describe_credentials_response_fields);

static const repl__field credential_deletion_fields[] = {
    REPL__FIELD(repl__credential_deletion, name, 0),
    REPL__FIELD(repl__credential_deletion, mechanism, 0),
};
static const repl__layout credential_deletion_layout =
    REPL__LAYOUT(repl__credential_deletion, credential_deletion_fields);

static const repl__field credential_upsertion_fields[] = {
    REPL__FIELD(repl__credential_upsertion, name, 0),
    REPL__FIELD(repl__credential_upsertion, mechanism, 0),
    REPL__FIELD(repl__credential_upsertion, iterations, 0),
    REPL__FIELD(repl__credential_upsertion, salt, 0),
    REPL__FIELD(repl__credential_upsertion, salted_password, 0),
};
static const repl__layout credential_upsertion_layout =
    REPL__LAYOUT(repl__credential_upsertion, credential_upsertion_fields);

static const repl__field alter_credentials_request_fields[] = {
    REPL__STRUCTS(repl__alter_credentials_request, deletions, &credential_deletion_layout, 0),
    REPL__STRUCTS(repl__alter_credentials_request, upsertions, &credential_upsertion_layout, 0),
};
static const repl__layout alter_credentials_request_layout =
    REPL__LAYOUT(repl__alter_credentials_request, alter_credentials_request_fields);

static const repl__field altered_user_fields[] = {
    REPL__FIELD(repl__altered_user, name, 0),
    REPL__FIELD(repl__altered_user, error, 0),
    REPL__FIELD(repl__altered_user, message, 0, .nullable = true),
};
static const repl__layout altered_user_layout =
    REPL__LAYOUT(repl__altered_user, altered_user_fields);

static const repl__field alter_credentials_response_fields[] = {
    REPL__FIELD(repl__alter_credentials_response, throttle_ms, 0),
    REPL__STRUCTS(repl__alter_credentials_response, users, &altered_user_layout, 0),
};
static const repl__layout alter_credentials_response_layout =
    REPL__LAYOUT(repl__alter_credentials_response, alter_credentials_response_fields);

const repl__api repl__describe_credentials_api = {
    .name = "DescribeUserScramCredentials",
    .key = 50,
    .min_version = 0,
    .max_version = 0,
    .flexible_since = 0,
    .request = &describe_credentials_request_layout,
    .response = &describe_credentials_response_layout,
};

const repl__api repl__alter_credentials_api = {
    .name = "AlterUserScramCredentials",
    .key = 51,
    .min_version = 0,
    .max_version = 0,
    .flexible_since = 0,
    .request = &alter_credentials_request_layout,
    .response = &alter_credentials_response_layout,
};

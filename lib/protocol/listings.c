#include "protocol/listings.h"

static const repl__field groups_request_fields[] = {
    REPL__VALUES(repl__list_groups_request, states, 4),
    REPL__VALUES(repl__list_groups_request, types, 5),
};
static const repl__layout groups_request_layout =
    REPL__LAYOUT(repl__list_groups_request, groups_request_fields);

static const repl__field group_fields[] = {
    REPL__FIELD(repl__listed_group, id, 0),
    REPL__FIELD(repl__listed_group, protocol, 0),
    REPL__FIELD(repl__listed_group, state, 4),
    REPL__FIELD(repl__listed_group, type, 5),
};
static const repl__layout group_layout = REPL__LAYOUT(repl__listed_group, group_fields);

static const repl__field groups_response_fields[] = {
    REPL__FIELD(repl__list_groups_response, throttle_ms, 1),
    REPL__FIELD(repl__list_groups_response, error, 0),
    REPL__STRUCTS(repl__list_groups_response, groups, &group_layout, 0),
};
static const repl__layout groups_response_layout =
    REPL__LAYOUT(repl__list_groups_response, groups_response_fields);

const repl__api repl__list_groups_api = {
    .name = "ListGroups",
    .key = 16,
    .min_version = 0,
    .max_version = 5,
    .flexible_since = 3,
    .request = &groups_request_layout,
    .response = &groups_response_layout,
};

static const repl__field transactions_request_fields[] = {
    REPL__VALUES(repl__list_transactions_request, states, 0),
    REPL__VALUES(repl__list_transactions_request, producer_ids, 0),
    REPL__FIELD(repl__list_transactions_request, least_duration_ms, 1, .initial = -1),
    REPL__FIELD(repl__list_transactions_request, pattern, 2, .nullable = true),
};
static const repl__layout transactions_request_layout =
    REPL__LAYOUT(repl__list_transactions_request, transactions_request_fields);

static const repl__field transaction_fields[] = {
    REPL__FIELD(repl__listed_transaction, id, 0),
    REPL__FIELD(repl__listed_transaction, producer_id, 0),
    REPL__FIELD(repl__listed_transaction, state, 0),
};
static const repl__layout transaction_layout =
    REPL__LAYOUT(repl__listed_transaction, transaction_fields);

static const repl__field transactions_response_fields[] = {
    REPL__FIELD(repl__list_transactions_response, throttle_ms, 0),
    REPL__FIELD(repl__list_transactions_response, error, 0),
    REPL__VALUES(repl__list_transactions_response, unknown_states, 0),
    REPL__STRUCTS(repl__list_transactions_response, transactions, &transaction_layout, 0),
};
static const repl__layout transactions_response_layout =
    REPL__LAYOUT(repl__list_transactions_response, transactions_response_fields);

const repl__api repl__list_transactions_api = {
    .name = "ListTransactions",
    .key = 66,
    .min_version = 0,
    .max_version = 2,
    .flexible_since = 0,
    .request = &transactions_request_layout,
    .response = &transactions_response_layout,
};

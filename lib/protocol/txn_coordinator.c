#include "protocol/txn_coordinator.h"

static const repl__field add_offsets_request_fields[] = {
    REPL__FIELD(repl__add_offsets_request, transactional_id, 0),
    REPL__FIELD(repl__add_offsets_request, producer_id, 0),
    REPL__FIELD(repl__add_offsets_request, producer_epoch, 0),
    REPL__FIELD(repl__add_offsets_request, group_id, 0),
};
static const repl__layout add_offsets_request_layout =
    REPL__LAYOUT(repl__add_offsets_request, add_offsets_request_fields);

static const repl__field add_offsets_response_fields[] = {
    REPL__FIELD(repl__add_offsets_response, throttle_ms, 0),
    REPL__FIELD(repl__add_offsets_response, error, 0),
};
static const repl__layout add_offsets_response_layout =
    REPL__LAYOUT(repl__add_offsets_response, add_offsets_response_fields);

const repl__api repl__add_offsets_api = {
    .name = "AddOffsetsToTxn",
    .key = 25,
    .min_version = 0,
    .max_version = 4,
    .flexible_since = 3,
    .request = &add_offsets_request_layout,
    .response = &add_offsets_response_layout,
};

static const repl__field end_request_fields[] = {
    REPL__FIELD(repl__end_txn_request, transactional_id, 0),
    REPL__FIELD(repl__end_txn_request, producer_id, 0),
    REPL__FIELD(repl__end_txn_request, producer_epoch, 0),
    REPL__FIELD(repl__end_txn_request, commit, 0),
};
static const repl__layout end_request_layout =
    REPL__LAYOUT(repl__end_txn_request, end_request_fields);

static const repl__field end_response_fields[] = {
    REPL__FIELD(repl__end_txn_response, throttle_ms, 0),
    REPL__FIELD(repl__end_txn_response, error, 0),
    REPL__FIELD(repl__end_txn_response, producer_id, 5, .initial = -1),
    REPL__FIELD(repl__end_txn_response, producer_epoch, 5, .initial = -1),
};
static const repl__layout end_response_layout =
    REPL__LAYOUT(repl__end_txn_response, end_response_fields);

const repl__api repl__end_txn_api = {
    .name = "EndTxn",
    .key = 26,
    .min_version = 0,
    .max_version = 5,
    .flexible_since = 3,
    .request = &end_request_layout,
    .response = &end_response_layout,
};

static const repl__field describe_request_fields[] = {
    REPL__VALUES(repl__describe_transactions_request, transactional_ids, 0),
};
static const repl__layout describe_request_layout =
    REPL__LAYOUT(repl__describe_transactions_request, describe_request_fields);

static const repl__field described_fields[] = {
    REPL__FIELD(repl__described_transaction, error, 0),
    REPL__FIELD(repl__described_transaction, transactional_id, 0),
    REPL__FIELD(repl__described_transaction, state, 0),
    REPL__FIELD(repl__described_transaction, timeout_ms, 0),
    REPL__FIELD(repl__described_transaction, start_ms, 0),
    REPL__FIELD(repl__described_transaction, producer_id, 0),
    REPL__FIELD(repl__described_transaction, producer_epoch, 0),
    REPL__STRUCTS(repl__described_transaction, topics, &repl__txn_topic_layout, 0),
};
static const repl__layout described_layout =
    REPL__LAYOUT(repl__described_transaction, described_fields);

static const repl__field describe_response_fields[] = {
    REPL__FIELD(repl__describe_transactions_response, throttle_ms, 0),
    REPL__STRUCTS(repl__describe_transactions_response, transactions, &described_layout, 0),
};
static const repl__layout describe_response_layout =
    REPL__LAYOUT(repl__describe_transactions_response, describe_response_fields);

const repl__api repl__describe_transactions_api = {
    .name = "DescribeTransactions",
    .key = 65,
    .min_version = 0,
    .max_version = 0,
    .flexible_since = 0,
    .request = &describe_request_layout,
    .response = &describe_response_layout,
};

const char *const repl__txn_state_names[REPL__TXN_STATES] = {
    "Empty",          "Ongoing",       "PrepareCommit", "PrepareAbort",
    "CompleteCommit", "CompleteAbort", "Dead",          "PrepareEpochFence"};

static const repl__field key_fields[] = {
    REPL__FIELD(repl__txn_key, transactional_id, 0),
};
static const repl__layout key_layout = REPL__LAYOUT(repl__txn_key, key_fields);

static const repl__field value_fields[] = {
    REPL__FIELD(repl__txn_value, producer_id, 0),
    REPL__FIELD(repl__txn_value, producer_epoch, 0),
    REPL__FIELD(repl__txn_value, timeout_ms, 0),
    REPL__FIELD(repl__txn_value, state, 0),
    REPL__STRUCTS(repl__txn_value, topics, &repl__txn_topic_layout, 0, .nullable = true),
    REPL__FIELD(repl__txn_value, update_ms, 0),
    REPL__FIELD(repl__txn_value, start_ms, 0),
    REPL__FIELD(repl__txn_value, previous_producer_id, 1, REPL__TAG(0), .initial = -1),
    REPL__FIELD(repl__txn_value, next_producer_id, 1, REPL__TAG(1), .initial = -1),
    REPL__FIELD(repl__txn_value, transaction_version, 1, REPL__TAG(2)),
};
static const repl__layout value_layout = REPL__LAYOUT(repl__txn_value, value_fields);

const repl__record_schema repl__txn_schema = {.name = "TransactionLog",
                                              .type = 0,
                                              .key = &key_layout,
                                              .value = &value_layout,
                                              .max_version = 1,
                                              .flexible_since = 1};

const repl__record_schema *const repl__txn_schemas[] = {&repl__txn_schema, NULL};

/* What clients ask of a transaction coordinator (AddOffsetsToTxn, EndTxn and DescribeTransactions),
 * and the record that it keeps for each transactional id in __transaction_state. */
#ifndef REPL_PROTOCOL_TXN_COORDINATOR_H
#define REPL_PROTOCOL_TXN_COORDINATOR_H

#include "protocol/keyed_record.h"
#include "protocol/transactions.h"

typedef struct repl__add_offsets_request {
    repl__span transactional_id;
    int64_t producer_id;
    int16_t producer_epoch;
    repl__span group_id;
} repl__add_offsets_request;

typedef struct repl__add_offsets_response {
    int32_t throttle_ms;
    int16_t error;
} repl__add_offsets_response;

typedef struct repl__end_txn_request {
    repl__span transactional_id;
    int64_t producer_id;
    int16_t producer_epoch;
    bool commit;
} repl__end_txn_request;

typedef struct repl__end_txn_response {
    int32_t throttle_ms;
    int16_t error;
    int64_t producer_id;
    int16_t producer_epoch;
} repl__end_txn_response;

typedef struct repl__describe_transactions_request {
    REPL__ARRAY_OF(repl__span) transactional_ids;
} repl__describe_transactions_request;

typedef struct repl__described_transaction {
    int16_t error;
    repl__span transactional_id, state;
    int32_t timeout_ms;
    int64_t start_ms;
    int64_t producer_id;
    int16_t producer_epoch;
    repl__txn_topics topics;
} repl__described_transaction;

typedef struct repl__describe_transactions_response {
    int32_t throttle_ms;
    REPL__ARRAY_OF(repl__described_transaction) transactions;
} repl__describe_transactions_response;

extern const repl__api repl__add_offsets_api;
extern const repl__api repl__end_txn_api;
extern const repl__api repl__describe_transactions_api;

/* Kafka's numbers, which records hold. */
typedef enum repl__txn_state {
    REPL__TXN_EMPTY,
    REPL__TXN_ONGOING,
    REPL__TXN_PREPARE_COMMIT,
    REPL__TXN_PREPARE_ABORT,
    REPL__TXN_COMPLETE_COMMIT,
    REPL__TXN_COMPLETE_ABORT,
    REPL__TXN_STORED_STATES,
    /* Kafka has these in memory only, but a listing may name them. */
    REPL__TXN_DEAD = REPL__TXN_STORED_STATES,
    REPL__TXN_PREPARE_EPOCH_FENCE,
    REPL__TXN_STATES
} repl__txn_state;

extern const char *const repl__txn_state_names[REPL__TXN_STATES];

typedef struct repl__txn_key {
    repl__span transactional_id;
} repl__txn_key;

/* Each record holds the whole state. Version 0 lacks the tagged fields. */
typedef struct repl__txn_value {
    int64_t producer_id;
    int16_t producer_epoch;
    int32_t timeout_ms;
    int8_t state;
    repl__txn_topics topics; /* Null when the state is Empty. */
    int64_t update_ms, start_ms;
    /* An id whose epochs are used up gets a new producer id as its transaction ends. */
    int64_t previous_producer_id, next_producer_id;
    int16_t transaction_version; /* The client's. */
} repl__txn_value;

extern const repl__record_schema repl__txn_schema;
extern const repl__record_schema *const repl__txn_schemas[];

#endif

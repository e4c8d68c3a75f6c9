/* What a leader and a transaction coordinator tell each other: AddPartitionsToTxn, in the
 * versions between brokers, and WriteTxnMarkers. */
#ifndef REPL_PROTOCOL_TRANSACTIONS_H
#define REPL_PROTOCOL_TRANSACTIONS_H

#include "protocol/frame.h"

typedef struct repl__txn_topic {
    repl__span name;
    repl__i32_array partitions;
} repl__txn_topic;

typedef struct repl__txn_partition_result {
    int32_t index;
    int16_t error;
} repl__txn_partition_result;

typedef struct repl__txn_topic_result {
    repl__span name;
    REPL__ARRAY_OF(repl__txn_partition_result) partitions;
} repl__txn_topic_result;

typedef struct repl__txn_addition {
    repl__span transactional_id;
    int64_t producer_id;
    int16_t producer_epoch;
    bool verify_only;
    REPL__ARRAY_OF(repl__txn_topic) topics;
} repl__txn_addition;

typedef struct repl__add_partitions_request {
    REPL__ARRAY_OF(repl__txn_addition) transactions;
} repl__add_partitions_request;

typedef struct repl__txn_addition_result {
    repl__span transactional_id;
    REPL__ARRAY_OF(repl__txn_topic_result) topics;
} repl__txn_addition_result;

typedef struct repl__add_partitions_response {
    int32_t throttle_ms;
    int16_t error;
    REPL__ARRAY_OF(repl__txn_addition_result) transactions;
} repl__add_partitions_response;

typedef struct repl__marker_order {
    int64_t producer_id;
    int16_t producer_epoch;
    bool commit;
    REPL__ARRAY_OF(repl__txn_topic) topics;
    int32_t coordinator_epoch;
    int8_t transaction_version;
} repl__marker_order;

typedef struct repl__write_markers_request {
    REPL__ARRAY_OF(repl__marker_order) markers;
} repl__write_markers_request;

typedef struct repl__marker_result {
    int64_t producer_id;
    REPL__ARRAY_OF(repl__txn_topic_result) topics;
} repl__marker_result;

typedef struct repl__write_markers_response {
    REPL__ARRAY_OF(repl__marker_result) markers;
} repl__write_markers_response;

extern const repl__api repl__add_partitions_api;
extern const repl__api repl__write_markers_api;

#endif

/* What a leader and a transaction coordinator tell each other: AddPartitionsToTxn, which clients
 * send too below version 4, and WriteTxnMarkers. */
#ifndef REPL_PROTOCOL_TRANSACTIONS_H
#define REPL_PROTOCOL_TRANSACTIONS_H

#include "protocol/frame.h"

typedef struct repl__txn_topic {
    repl__span name;
    repl__i32_array partitions;
} repl__txn_topic;

typedef REPL__ARRAY_OF(repl__txn_topic) repl__txn_topics;

typedef struct repl__txn_partition_result {
    int32_t index;
    int16_t error;
} repl__txn_partition_result;

typedef struct repl__txn_topic_result {
    repl__span name;
    REPL__ARRAY_OF(repl__txn_partition_result) partitions;
} repl__txn_topic_result;

typedef REPL__ARRAY_OF(repl__txn_topic_result) repl__txn_topic_results;

typedef struct repl__txn_addition {
    repl__span transactional_id;
    int64_t producer_id;
    int16_t producer_epoch;
    bool verify_only;
    repl__txn_topics topics;
} repl__txn_addition;

typedef struct repl__add_partitions_request {
    REPL__ARRAY_OF(repl__txn_addition) transactions;
    repl__txn_addition only; /* Below version 4. */
} repl__add_partitions_request;

typedef struct repl__txn_addition_result {
    repl__span transactional_id;
    repl__txn_topic_results topics;
} repl__txn_addition_result;

typedef struct repl__add_partitions_response {
    int32_t throttle_ms;
    int16_t error;
    REPL__ARRAY_OF(repl__txn_addition_result) transactions;
    repl__txn_topic_results topics; /* Below version 4. */
} repl__add_partitions_response;

typedef struct repl__marker_order {
    int64_t producer_id;
    int16_t producer_epoch;
    bool commit;
    repl__txn_topics topics;
    int32_t coordinator_epoch;
    int8_t transaction_version;
} repl__marker_order;

typedef struct repl__write_markers_request {
    REPL__ARRAY_OF(repl__marker_order) markers;
} repl__write_markers_request;

typedef struct repl__marker_result {
    int64_t producer_id;
    repl__txn_topic_results topics;
} repl__marker_result;

typedef struct repl__write_markers_response {
    REPL__ARRAY_OF(repl__marker_result) markers;
} repl__write_markers_response;

extern const repl__layout repl__txn_topic_layout;
extern const repl__api repl__add_partitions_api;
extern const repl__api repl__write_markers_api;

#endif

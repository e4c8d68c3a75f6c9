/* The ListGroups and ListTransactions requests and responses. */
#ifndef REPL_PROTOCOL_LISTINGS_H
#define REPL_PROTOCOL_LISTINGS_H

#include "protocol/frame.h"

typedef struct repl__list_groups_request {
    REPL__ARRAY_OF(repl__span) states;
    REPL__ARRAY_OF(repl__span) types;
} repl__list_groups_request;

typedef struct repl__listed_group {
    repl__span id, protocol, state, type;
} repl__listed_group;

typedef struct repl__list_groups_response {
    int32_t throttle_ms;
    int16_t error;
    REPL__ARRAY_OF(repl__listed_group) groups;
} repl__list_groups_response;

typedef struct repl__list_transactions_request {
    REPL__ARRAY_OF(repl__span) states;
    REPL__ARRAY_OF(int64_t) producer_ids;
    int64_t least_duration_ms;
    repl__span pattern;
} repl__list_transactions_request;

typedef struct repl__listed_transaction {
    repl__span id;
    int64_t producer_id;
    repl__span state;
} repl__listed_transaction;

typedef struct repl__list_transactions_response {
    int32_t throttle_ms;
    int16_t error;
    REPL__ARRAY_OF(repl__span) unknown_states;
    REPL__ARRAY_OF(repl__listed_transaction) transactions;
} repl__list_transactions_response;

extern const repl__api repl__list_groups_api;
extern const repl__api repl__list_transactions_api;

#endif

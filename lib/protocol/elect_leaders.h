/* The ElectLeaders request and response. */
#ifndef REPL_PROTOCOL_ELECT_LEADERS_H
#define REPL_PROTOCOL_ELECT_LEADERS_H

#include "protocol/frame.h"

#define REPL__ELECTION_PREFERRED 0
#define REPL__ELECTION_UNCLEAN 1

typedef struct repl__electable_topic {
    repl__span name;
    repl__i32_array partitions;
} repl__electable_topic;

typedef struct repl__elect_leaders_request {
    int8_t election_type;                         /* REPL__ELECTION_* */
    REPL__ARRAY_OF(repl__electable_topic) topics; /* Null for all. */
    int32_t timeout_ms;
} repl__elect_leaders_request;

typedef struct repl__elected_partition {
    int32_t index;
    int16_t error;
    repl__span message;
} repl__elected_partition;

typedef struct repl__elected_topic {
    repl__span name;
    REPL__ARRAY_OF(repl__elected_partition) partitions;
} repl__elected_topic;

typedef struct repl__elect_leaders_response {
    int32_t throttle_ms;
    int16_t error;
    REPL__ARRAY_OF(repl__elected_topic) topics;
} repl__elect_leaders_response;

extern const repl__api repl__elect_leaders_api;

#endif

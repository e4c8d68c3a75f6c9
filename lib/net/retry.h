/* The one rule for trying a server again. The wait starts at a first value, doubles up to a limit
 * each time that every server in turn has failed, and varies by 20%, so that clients do not return
 * all at once. A good answer starts it over. Only the two values differ by kind. */
#ifndef REPL_NET_RETRY_H
#define REPL_NET_RETRY_H

#include "base/engine.h"

typedef enum repl__retry_kind {
    REPL__RETRY_DIAL,          /* reconnect.backoff.ms, up to reconnect.backoff.max.ms */
    REPL__RETRY_REQUEST,       /* retry.backoff.ms, up to the same limit if that is higher */
    REPL__RETRY_QUORUM,        /* controller.quorum.retry.backoff.ms, up to 500 ms */
    REPL__RETRY_REPLICA_FETCH, /* 50 ms, up to replica.fetch.backoff.ms */
    REPL__RETRY_TRANSACTION    /* Always 20 ms: a producer waits, and the cause passes quickly. */
} repl__retry_kind;

/* Zero it at first, and after a good answer. */
typedef struct repl__retry {
    uint32_t failures;
} repl__retry;

/* Counts a failure and starts the timer. server_count is how many take turns; at least 1. */
void repl__retry_later(repl_engine *engine, repl__retry *retry, repl__retry_kind kind,
                       size_t server_count, repl__timer *timer);

#endif

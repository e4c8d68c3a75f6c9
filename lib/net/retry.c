#include "net/retry.h"

#include "base/pacing.h"

#define QUORUM_MOST_MS 500
#define REPLICA_FETCH_FIRST_MS 50
#define TRANSACTION_MS 20

typedef struct bounds {
    int64_t first_ms, most_ms;
} bounds;

static bounds bounds_of(const repl_engine *engine, repl__retry_kind kind)
{
    int64_t dial_most_ms = repl__setting(engine, REPL__RECONNECT_BACKOFF_MAX_MS);
    int64_t request_ms = repl__setting(engine, REPL__RETRY_BACKOFF_MS);
    switch (kind) {
    case REPL__RETRY_DIAL:
        return (bounds){repl__setting(engine, REPL__RECONNECT_BACKOFF_MS), dial_most_ms};
    case REPL__RETRY_REQUEST:
        return (bounds){request_ms, REPL__MAX(request_ms, dial_most_ms)};
    case REPL__RETRY_QUORUM:
        return (bounds){repl__setting(engine, REPL__QUORUM_RETRY_BACKOFF_MS), QUORUM_MOST_MS};
    case REPL__RETRY_REPLICA_FETCH:
        return (bounds){REPLICA_FETCH_FIRST_MS,
                        repl__setting(engine, REPL__REPLICA_FETCH_BACKOFF_MS)};
    case REPL__RETRY_TRANSACTION:
        break;
    }
    return (bounds){TRANSACTION_MS, TRANSACTION_MS};
}

void repl__retry_later(repl_engine *engine, repl__retry *retry, repl__retry_kind kind,
                       size_t server_count, repl__timer *timer)
{
    bounds wait = bounds_of(engine, kind);
    uint32_t rounds = (uint32_t)(retry->failures++ / server_count);
    repl__timer_start(engine, timer, repl__backoff_ms(engine, rounds, wait.first_ms, wait.most_ms));
}

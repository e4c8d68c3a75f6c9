/* Rates for quotas, and delays between retries. */
#ifndef REPL_BASE_PACING_H
#define REPL_BASE_PACING_H

#include <librepl/env.h>

#define REPL__RATE_WINDOWS 11

/* Bytes per second over the last eleven one-second windows, as Kafka measures it. Zeroed is idle.
 */
typedef struct repl__rate {
    int64_t newest_second;
    uint64_t bytes[REPL__RATE_WINDOWS];
} repl__rate;

void repl__rate_add(repl__rate *rate, int64_t now_ms, uint64_t bytes);
/* How long until the rate is within the limit; 0 if it is now. */
int64_t repl__rate_wait_ms(repl__rate *rate, int64_t now_ms, int64_t limit_bytes_per_second);

/* first_ms doubled for each earlier failure, at most most_ms, with 20% jitter. */
int64_t repl__backoff_ms(repl_engine *engine, uint32_t failures, int64_t first_ms, int64_t most_ms);

#endif

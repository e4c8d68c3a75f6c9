#include "base/pacing.h"

#include "base/engine.h"

static size_t window_of(int64_t second)
{
    return (size_t)((uint64_t)second % REPL__RATE_WINDOWS);
}

static void expire_windows(repl__rate *rate, int64_t now_ms)
{
    int64_t second = now_ms / 1000;
    int64_t passed = REPL__MIN(second - rate->newest_second, REPL__RATE_WINDOWS);
    for (int64_t i = 0; i < passed; i++)
        rate->bytes[window_of(second - i)] = 0;
    rate->newest_second = REPL__MAX(second, rate->newest_second);
}

void repl__rate_add(repl__rate *rate, int64_t now_ms, uint64_t bytes)
{
    expire_windows(rate, now_ms);
    rate->bytes[window_of(rate->newest_second)] += bytes;
}

int64_t repl__rate_wait_ms(repl__rate *rate, int64_t now_ms, int64_t limit_bytes_per_second)
{
    expire_windows(rate, now_ms);
    uint64_t total = 0;
    for (size_t i = 0; i < REPL__RATE_WINDOWS; i++)
        total += rate->bytes[i];
    int64_t into_second_ms = now_ms % 1000;
    double span_seconds = REPL__RATE_WINDOWS - 1 + (double)into_second_ms / 1000;
    if ((double)total <= (double)limit_bytes_per_second * span_seconds)
        return 0;

    /* Windows leave oldest first, each at the start of a second. */
    double allowed = (double)limit_bytes_per_second * (REPL__RATE_WINDOWS - 1);
    int64_t seconds = 0;
    while ((double)total > allowed && seconds < REPL__RATE_WINDOWS)
        total -= rate->bytes[window_of(rate->newest_second + ++seconds)];
    return seconds * 1000 - into_second_ms;
}

int64_t repl__backoff_ms(repl_engine *engine, uint32_t failures, int64_t first_ms, int64_t most_ms)
{
    int64_t delay_ms = REPL__MIN(first_ms, most_ms);
    for (; failures && delay_ms > 0 && delay_ms < most_ms; failures--)
        delay_ms = delay_ms > most_ms / 2 ? most_ms : delay_ms * 2;
    int64_t jitter_ms = delay_ms / 5;
    int64_t drawn_ms = (int64_t)(repl__random(engine) % (uint64_t)(2 * jitter_ms + 1));
    int64_t least_ms = delay_ms - jitter_ms;
    return least_ms + REPL__MIN(drawn_ms, most_ms - least_ms);
}

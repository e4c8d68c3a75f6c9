#include "net/retry.h"
#include "support/test.h"
#include "support/world.h"

static const struct {
    repl__retry_kind kind;
    size_t server_count;
    int64_t waits_ms[6];
} cases[] = {
    {REPL__RETRY_DIAL, 1, {50, 100, 200, 400, 800, 1000}},
    {REPL__RETRY_DIAL, 3, {50, 50, 50, 100, 100, 100}},
    {REPL__RETRY_REQUEST, 1, {100, 200, 400, 800, 1000, 1000}},
    {REPL__RETRY_QUORUM, 1, {20, 40, 80, 160, 320, 500}},
    {REPL__RETRY_REPLICA_FETCH, 1, {50, 100, 200, 400, 800, 1000}},
    {REPL__RETRY_TRANSACTION, 1, {20, 20, 20, 20, 20, 20}},
};

TEST_LOOP(the_wait_doubles_after_each_round_of_the_servers_up_to_its_limit, 6)
{
    world *w = world_new(1, 0);
    repl__retry retry = {0};
    repl__timer timer = {0};
    for (size_t i = 0; i < REPL__COUNT(cases[_i].waits_ms); i++) {
        repl__retry_later(w->engine, &retry, cases[_i].kind, cases[_i].server_count, &timer);
        ck_assert_int_ge(timer.due_ms - w->now_ms, cases[_i].waits_ms[i] * 4 / 5);
        ck_assert_int_le(timer.due_ms - w->now_ms, cases[_i].waits_ms[i] * 6 / 5);
    }
    repl__timer_stop(w->engine, &timer);
    world_free(w);
}

/* A model of a producer under transaction version 1, whose backup ends at every moment in turn. */
#include "inspect/restore/undecided.h"
#include "support/random.h"
#include "support/test.h"

#define PARTITIONS 3
#define TRANSACTIONS 30
#define START_MS 1000000

/* How the producer dates its records. */
enum {
    BY_CLOCK,
    OLD,
    OUT_OF_ORDER,
    AHEAD,
    DATINGS
};

/* A transaction's share of one partition. */
typedef struct share {
    int transaction, partition;
    int64_t record_ms, appended_ms, marker_ms;
} share;

static share shares[TRANSACTIONS * PARTITIONS]; /* By marker. */
static size_t share_count;
static uint64_t state;

static int64_t up_to(int64_t most)
{
    return (int64_t)random_below(&state, (uint64_t)most + 1);
}

static int64_t date(int dating, int64_t now_ms)
{
    const int64_t errors[DATINGS] = {0, -5000, -100 - up_to(3000), 5000};
    return now_ms + errors[dating];
}

/* The next transaction begins when EndTxn is answered, but is stored only after the markers. */
static void run_producer(int dating, uint64_t seed)
{
    state = seed;
    share_count = 0;
    int64_t answered_ms = START_MS;
    int64_t finished_ms = START_MS;
    for (int number = 0; number < TRANSACTIONS; number++) {
        int64_t chosen = 1 + up_to((1 << PARTITIONS) - 2);
        int64_t sent_ms = answered_ms;
        int64_t appended_ms = finished_ms + 5;
        finished_ms = answered_ms = appended_ms + 15 + up_to(20);
        for (int partition = 0; partition < PARTITIONS; partition++)
            if (chosen >> partition & 1)
                shares[share_count++] = (share){number, partition, date(dating, sent_ms++),
                                                appended_ms, finished_ms += up_to(2)};
    }
}

/* Counts the transactions that had all their markers and were taken even so. Fails the test if one
 * is left to show in part. */
static int restore(const int64_t copied_ms[PARTITIONS], int64_t end_ms)
{
    repl__txn_part ended[REPL__COUNT(shares)];
    repl__txn_part open[PARTITIONS];
    const share *sources[REPL__COUNT(shares)];
    int64_t previous_ms[PARTITIONS] = {-1, -1, -1};
    bool is_open[TRANSACTIONS] = {0};
    size_t count = 0;
    size_t open_count = 0;
    for (const share *s = shares; s < shares + share_count; s++) {
        repl__txn_part item = {.first_ms = s->record_ms,
                               .last_ms = s->record_ms,
                               .previous_ms = previous_ms[s->partition],
                               .next_ms = -1,
                               .marker_ms = s->marker_ms};
        if (s->marker_ms <= copied_ms[s->partition]) {
            previous_ms[s->partition] = s->marker_ms;
            sources[count] = s;
            ended[count++] = item;
        } else if (s->appended_ms <= copied_ms[s->partition]) {
            is_open[s->transaction] = true;
            open[open_count++] = item;
            for (size_t i = 0; i < count; i++)
                if (sources[i]->partition == s->partition)
                    ended[i].next_ms = s->record_ms;
        }
    }
    const repl__txn_history history = repl__txn_history_of(ended, count, end_ms);
    size_t first = count;
    for (size_t i = 0; count && i < open_count; i++)
        first = REPL__MIN(first, repl__first_undecided(&history, &open[i]));
    int lost = 0;
    for (size_t i = 0; i < count; i++) {
        bool begins = !i || sources[i - 1]->transaction != sources[i]->transaction;
        ck_assert_msg(i >= first || !is_open[sources[i]->transaction], "an open one shows");
        ck_assert_msg(i != first || begins, "a committed one is split");
        lost += i >= first && begins && !is_open[sources[i]->transaction];
    }
    return lost;
}

TEST_LOOP(a_cut_at_any_moment_splits_no_transaction, DATINGS * 5)
{
    run_producer(_i % DATINGS, (uint64_t)_i + 1);
    for (int64_t at = START_MS; at < shares[share_count - 1].marker_ms; at++)
        ck_assert_int_le(restore((int64_t[]){at, at, at}, at), PARTITIONS + 1);
}

static bool is_among_markers(int64_t at)
{
    for (size_t i = 1; i < share_count; i++)
        if (shares[i - 1].transaction == shares[i].transaction && shares[i - 1].marker_ms <= at &&
            at < shares[i].marker_ms)
            return true;
    return false;
}

TEST_LOOP(a_transaction_that_stayed_open_takes_no_committed_one_with_it, DATINGS * 5)
{
    run_producer(_i % DATINGS, (uint64_t)_i + 1);
    /* It takes a few transactions to show that their times are out of order. */
    int64_t from_ms = START_MS + (_i % DATINGS == OUT_OF_ORDER ? 300 : 0);
    for (int64_t at = from_ms; at < shares[share_count - 1].marker_ms; at++)
        if (!is_among_markers(at))
            ck_assert_int_eq(restore((int64_t[]){at, at, at}, at + 3000), 0);
}

TEST_LOOP(a_partition_whose_copy_lags_splits_no_transaction, PARTITIONS * 5)
{
    run_producer(BY_CLOCK, (uint64_t)_i + 1);
    for (int64_t lag = 10; lag < 400; lag *= 2) {
        for (int64_t at = START_MS + lag; at < shares[share_count - 1].marker_ms; at++) {
            int64_t copied_ms[PARTITIONS] = {at, at, at};
            copied_ms[_i % PARTITIONS] -= lag;
            restore(copied_ms, at + 3000);
        }
    }
}

TEST(a_slow_transaction_that_ended_before_the_open_records_stays)
{
    repl__txn_part slow = {.first_ms = START_MS,
                           .last_ms = START_MS,
                           .previous_ms = -1,
                           .next_ms = -1,
                           .marker_ms = START_MS + 5000};
    repl__txn_part open = {
        .first_ms = slow.marker_ms + 1, .last_ms = slow.marker_ms + 1, .previous_ms = -1};
    const repl__txn_history history = repl__txn_history_of(&slow, 1, slow.marker_ms + 100);
    ck_assert_uint_eq(repl__first_undecided(&history, &open), 1);
    open.first_ms = open.last_ms = START_MS + 1;
    ck_assert_uint_eq(repl__first_undecided(&history, &open), 0);
}

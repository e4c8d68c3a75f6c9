/* Producer and transaction state, and its snapshots. */
#include "base/engine.h"
#include "base/kafka_errors.h"
#include "fixture.h"
#include "log/producer_snapshot.h"
#include "record/control.h"

typedef struct bench {
    world *w;
    repl__producers state;
    int64_t end;
    uint32_t flags;
    const repl__producer_batch *duplicate;
    repl__abort aborted;
} bench;

static bench bench_new(void)
{
    world *w = world_new(1, 0);
    return (bench){.w = w, .state = repl__producers_on(&w->engine->env.mem, 7)};
}

static void bench_free(bench *b)
{
    repl__producers_release(&b->state);
    world_free(b->w);
}

/* Returns Kafka's error. */
static int offer(bench *b, uint8_t *batch)
{
    repl__batch_stamp(batch, b->end, 0);
    if (repl__producers_check(&b->state, batch, b->flags, &b->duplicate, ERR))
        return test_error.kafka_code;
    if (!b->duplicate) {
        OK(repl__producers_replay(&b->state, batch, &b->aborted, ERR));
        b->end = repl__batch_next_offset(batch);
    }
    return 0;
}

static int data(bench *b, int64_t id, int16_t epoch, int32_t sequence, int32_t count, int16_t flags)
{
    uint8_t batch[REPL__BATCH_HEADER_BYTES] = {[REPL__BATCH_MAGIC_AT] = 2};
    repl__store_i16(batch + REPL__BATCH_ATTRIBUTES_AT, flags);
    repl__store_i32(batch + REPL__BATCH_LAST_DELTA_AT, count - 1);
    repl__store_i64(batch + REPL__BATCH_MAX_TIME_AT, 1000);
    repl__store_i64(batch + REPL__BATCH_PRODUCER_ID_AT, id);
    repl__store_i16(batch + REPL__BATCH_PRODUCER_EPOCH_AT, epoch);
    repl__store_i32(batch + REPL__BATCH_SEQUENCE_AT, sequence);
    return offer(b, batch);
}

static int marker(bench *b, int64_t id, int16_t epoch, bool commit, int32_t coordinator_epoch)
{
    uint8_t batch[REPL__MARKER_BYTES];
    repl__marker_write(batch, id, epoch, commit, coordinator_epoch, 5000);
    return offer(b, batch);
}

TEST(the_last_five_batches_are_recognized_as_retries)
{
    bench b = bench_new();
    for (int i = 0; i < 6; i++)
        ck_assert_int_eq(data(&b, 1, 0, 40 + 2 * i, 2, 0), 0);
    ck_assert_int_eq(data(&b, 1, 0, 42, 2, 0), 0);
    ck_assert_int_eq(b.duplicate->last_offset, 3);
    ck_assert_int_eq(data(&b, 1, 0, 40, 2, 0), KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER);
    ck_assert_int_eq(data(&b, 1, 0, 43, 1, 0), KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER);
    ck_assert_int_eq(data(&b, 1, 0, 53, 1, 0), KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER);
    ck_assert_int_eq(b.end, 12);
    bench_free(&b);
}

TEST(a_new_epoch_starts_at_zero_and_fences_the_old)
{
    bench b = bench_new();
    ck_assert_int_eq(data(&b, 1, 3, 0, 1, 0), 0);
    ck_assert_int_eq(data(&b, 1, 4, 1, 1, 0), KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER);
    ck_assert_int_eq(data(&b, 1, 4, 0, 1, 0), 0);
    ck_assert_ptr_null(b.duplicate);
    ck_assert_int_eq(data(&b, 1, 3, 1, 1, 0), KAFKA_INVALID_PRODUCER_EPOCH);
    bench_free(&b);
}

TEST(sequences_wrap_within_and_between_batches)
{
    bench b = bench_new();
    ck_assert_int_eq(data(&b, 1, 0, INT32_MAX - 1, 4, 0), 0);
    ck_assert_int_eq(data(&b, 1, 0, 2, 1, 0), 0);
    ck_assert_int_eq(data(&b, 1, 0, INT32_MAX - 1, 4, 0), 0);
    ck_assert_ptr_nonnull(b.duplicate);
    ck_assert_int_eq(data(&b, 2, 0, INT32_MAX, 1, 0), 0);
    ck_assert_int_eq(data(&b, 2, 0, 0, 1, 0), 0);
    bench_free(&b);
}

TEST(a_transaction_holds_the_stable_offset_until_its_marker_is_committed)
{
    bench b = bench_new();
    ck_assert_int_eq(data(&b, 1, 0, 0, 2, REPL_BATCH_TRANSACTIONAL), 0);
    ck_assert_int_eq(data(&b, 2, 0, 0, 2, REPL_BATCH_TRANSACTIONAL), 0);
    ck_assert_int_eq(data(&b, 1, 0, 2, 1, 0), KAFKA_INVALID_TXN_STATE);
    ck_assert_int_eq(marker(&b, 2, 0, false, 0), 0);
    ck_assert_mem_eq(&b.aborted, &((repl__abort){2, 2, 4, 0}), sizeof b.aborted);
    ck_assert_int_eq(marker(&b, 1, 0, false, 0), 0);
    ck_assert_mem_eq(&b.aborted, &((repl__abort){1, 0, 5, 6}), sizeof b.aborted);
    repl__producers_settle(&b.state, 5);
    ck_assert_int_eq(repl__producers_first_unstable(&b.state), 0);
    repl__producers_settle(&b.state, 6);
    ck_assert_int_eq(repl__producers_first_unstable(&b.state), -1);
    ck_assert_int_eq(marker(&b, 1, 0, false, 0), 0);
    ck_assert_int_eq(b.aborted.producer_id, -1);
    bench_free(&b);
}

TEST(markers_are_fenced_by_both_epochs)
{
    bench b = bench_new();
    b.flags = REPL__PRODUCERS_TXN_V2;
    ck_assert_int_eq(data(&b, 1, 2, 5, 1, REPL_BATCH_TRANSACTIONAL),
                     KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER);
    ck_assert_int_eq(data(&b, 1, 2, 0, 1, REPL_BATCH_TRANSACTIONAL), 0);
    ck_assert_int_eq(marker(&b, 1, 1, true, 9), KAFKA_INVALID_PRODUCER_EPOCH);
    ck_assert_int_eq(marker(&b, 1, 2, true, 9), KAFKA_INVALID_PRODUCER_EPOCH);
    ck_assert_int_eq(marker(&b, 1, 3, true, 9), 0);
    ck_assert_int_eq(marker(&b, 1, 3, true, 8), KAFKA_TRANSACTION_COORDINATOR_FENCED);
    bench_free(&b);
}

TEST(a_marker_or_an_open_transaction_keeps_a_producer_alive)
{
    bench b = bench_new();
    ck_assert_int_eq(data(&b, 1, 0, 0, 1, 0), 0);
    ck_assert_int_eq(data(&b, 2, 0, 0, 1, REPL_BATCH_TRANSACTIONAL), 0);
    ck_assert_int_eq(data(&b, 3, 0, 0, 1, REPL_BATCH_TRANSACTIONAL), 0);
    ck_assert_int_eq(marker(&b, 3, 1, false, 0), 0);
    repl__producers_expire(&b.state, 1999, 1000);
    ck_assert_uint_eq(b.state.count, 3);
    repl__producers_expire(&b.state, 2000, 1000);
    ck_assert_ptr_null(repl__producers_find(&b.state, 1));
    ck_assert_uint_eq(b.state.count, 2);
    bench_free(&b);
}

TEST(steady_transactions_allocate_nothing)
{
    bench b = bench_new();
    uint64_t allocations = 0;
    for (int i = 0; i < 1000; i++) {
        if (i == 100)
            allocations = b.w->allocations;
        ck_assert_int_eq(data(&b, i % 3, 0, i / 3, 1, REPL_BATCH_TRANSACTIONAL), 0);
        ck_assert_int_eq(marker(&b, i % 3, 0, i % 2, 0), 0);
        repl__producers_settle(&b.state, b.end - 6);
    }
    ck_assert_uint_eq(b.w->allocations, allocations);
    ck_assert_int_eq(repl__producers_first_unstable(&b.state), b.end - 6);
    bench_free(&b);
}

TEST(the_empty_snapshot_is_kafkas)
{
    bench b = bench_new();
    repl__buffer out = repl__buffer_on(b.state.mem);
    repl__producer_snapshot_format(&b.state, false, &out);
    ck_assert_uint_eq(out.length, 10);
    ck_assert_mem_eq(out.data, "\x00\x01\x48\x67\x4b\xc7\0\0\0\0", 10);
    out.data[9] = 1;
    FAILS(repl__producer_snapshot_parse(&b.state, out.data, 10, ERR), REPL_ECORRUPT, "CRC");
    repl__buffer_release(&out);
    bench_free(&b);
}

TEST_LOOP(a_snapshot_of_a_clone_restores_the_state, 2)
{
    bench b = bench_new();
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(data(&b, 1, 0, i, 1, 0), 0);
    ck_assert_int_eq(data(&b, 9, 0, 0, 1, REPL_BATCH_TRANSACTIONAL), 0);
    ck_assert_int_eq(data(&b, 2, 0, 0, 1, REPL_BATCH_TRANSACTIONAL), 0);
    repl__producers copy;
    OK(repl__producers_clone(&copy, &b.state));
    repl__buffer out = repl__buffer_on(b.state.mem);
    bool all_batches = _i;
    repl__producer_snapshot_format(&copy, all_batches, &out);
    ck_assert_uint_eq(out.length, 10 + 46 * (all_batches ? 5 : 3));
    OK(repl__producer_snapshot_parse(&b.state, out.data, out.length, ERR));
    ck_assert_int_eq(b.state.greatest_id, 9);
    ck_assert_int_eq(repl__producers_first_unstable(&b.state), 3);
    ck_assert_int_eq(data(&b, 1, 0, 0, 1, 0), all_batches ? 0 : KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER);
    ck_assert_int_eq(data(&b, 1, 0, 2, 1, 0), 0);
    ck_assert_ptr_nonnull(b.duplicate);
    repl__buffer_release(&out);
    repl__producers_release(&copy);
    bench_free(&b);
}

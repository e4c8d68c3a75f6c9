#include "rig.h"

#include "node/node.h"

static int produce(guest *g, const char *topic, int64_t producer, int16_t epoch, int32_t sequence)
{
    OK(repl_builder_set_producer(g->rig->builder, producer, epoch, sequence, 0, ERR));
    return guest_produce(g, topic, 1);
}

/* The topics lack a follower, or do not exist yet. */
TEST_LOOP(no_batch_overtakes_a_first_one_that_was_turned_away, 2)
{
    static const char *const topics[] = {"u", "v"};
    static const int64_t producers[] = {7, 7 + 256};
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    guest *g = guest_new(s);
    site_set(s, "min.insync.replicas", "2");
    for (int pair = 0; pair < 4; pair++) {
        if (_i)
            OK(repl_node_add_topic(s->node, topics[pair % 2], 1, ERR));
        ck_assert_int_eq(produce(g, topics[pair % 2], producers[pair / 2], 0, INT32_MAX),
                         _i ? KAFKA_NOT_ENOUGH_REPLICAS : KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    }
    site_set(s, "min.insync.replicas", "1");
    for (int pair = 0; pair < 4; pair++) {
        const char *topic = topics[pair % 2];
        int64_t producer = producers[pair / 2];
        OK(repl_node_add_topic(s->node, topic, 1, ERR));
        ck_assert_int_eq(produce(g, topic, producer, 0, 0), KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER);
        ck_assert_int_eq(produce(g, topic, producer, 0, INT32_MAX), KAFKA_NONE);
        ck_assert_int_eq(produce(g, topic, producer, 0, 0), KAFKA_NONE);
    }
    rig_free(r);
}

TEST_LOOP(a_first_batch_that_never_returns_holds_up_no_new_epoch_and_not_for_good, 2)
{
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    guest *g = guest_new(s);
    ck_assert_int_eq(produce(g, "u", 7, 0, 5), KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    OK(repl_node_add_topic(s->node, "u", 1, ERR));
    ck_assert_int_eq(produce(g, "u", 7, 0, 6), KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER);
    if (!_i)
        net_advance(r->n, 120000);
    ck_assert_int_eq(produce(g, "u", 7, (int16_t)_i, 6), KAFKA_NONE);
    rig_free(r);
}

TEST(a_first_batch_is_forgotten_once_it_is_stored)
{
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    guest *g = guest_new(s);
    ck_assert_int_eq(produce(g, "t", 7, 0, 0), KAFKA_NONE);
    ck_assert_uint_eq(s->node->broker.sequence_guard.table.count, 0);
    rig_free(r);
}

TEST(first_batches_take_bounded_memory)
{
    rig *r = rig_new();
    repl__sequence_guard firsts;
    repl__sequence_guard_init(&firsts, r->clients->engine);
    OK(repl_builder_set_producer(r->builder, 7, 0, 0, 0, ERR));
    const uint8_t *batch = rig_batch(r, 1).data;
    int rc = 0;
    for (int32_t index = 0; !rc && index < 100000; index++)
        rc = repl__sequence_guard_admit(&firsts, (repl__batch_target){{batch, 1}, index}, batch);
    OK(rc);
    ck_assert_uint_lt(firsts.table.count, 70000);
    repl__sequence_guard_release(&firsts);
    rig_free(r);
}

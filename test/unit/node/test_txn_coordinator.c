/* Transactions on a lone node. Where a test is a loop of two, it is over the transaction version.
 */
#include <stdio.h>

#include "managed.h"
#include "protocol/init_producer_id.h"
#include "protocol/listings.h"
#include "txn_producer.h"

#define LAST_EPOCH 32766
#define WEEK_MS 604800000

static rig *r;
static site *s;

static txn_producer start(int version)
{
    r = rig_new();
    s = txn_site(r);
    return txn_start(s, "x", version);
}

static repl__txn_value stored(const txn_producer *p, repl__txn_state state, int16_t epoch)
{
    return (repl__txn_value){.producer_id = p->id,
                             .producer_epoch = epoch,
                             .timeout_ms = TXN_TIMEOUT_MS,
                             .state = (int8_t)state,
                             .update_ms = s->w->wall_ms,
                             .start_ms = -1,
                             .previous_producer_id = -1,
                             .next_producer_id = -1};
}

static txn_producer start_at_last_epoch(int version)
{
    txn_producer p = start(version);
    txn_plant(s, "x", stored(&p, REPL__TXN_EMPTY, LAST_EPOCH));
    txn_fail_over(s, &p);
    p.epoch = LAST_EPOCH;
    return p;
}

static repl__list_transactions_response list(guest *g, repl__list_transactions_request request)
{
    repl__list_transactions_response response;
    guest_call(g, &repl__list_transactions_api, 2, &request, &response);
    return response;
}

TEST_LOOP(many_short_transactions_each_show_as_they_end, 2)
{
    txn_producer p = start(_i + 1);
    for (int64_t i = 0; i < 6; i++) {
        txn_write(&p);
        TXN_SHOWS(&p, 2 * i, (size_t)i / 2);
        ck_assert_uint_eq(site_stats(s).open_transactions, 1);
        ck_assert_int_eq(txn_end(&p, i % 2 == 0), 0);
        TXN_SHOWS(&p, 2 * i + 2, (size_t)(i + 1) / 2);
        ck_assert_int_eq(p.epoch, _i ? i + 1 : 0);
    }
    ck_assert(site_stats(s).open_transactions == 0 && site_stats(s).transactional_ids == 1);
    rig_free(r);
}

TEST(the_topic_is_made_in_kafkas_form_and_no_retention_touches_it)
{
    r = rig_new();
    s = site_leading(r, 1);
    site_set(s, "retention.ms", "1");
    txn_producer p = txn_start(s, "x", 2);
    repl__metadata_topic topic = *guest_metadata(p.g, TXN_TOPIC).topics.items;
    ck_assert(topic.is_internal && topic.partitions.count == 50);
    ck_assert_str_eq(managed_setting(s, TXN_TOPIC, "cleanup.policy"), "compact");
    ck_assert_str_eq(managed_setting(s, TXN_TOPIC, "segment.bytes"), "104857600");
    ck_assert_int_eq(guest_alter(p.g, REPL_META_RESOURCE_TOPIC, TXN_TOPIC, "cleanup.policy", NULL),
                     0);
    ck_assert_str_eq(managed_setting(s, TXN_TOPIC, "cleanup.policy"), "compact");
    rig_free(r);
}

TEST(the_topic_follows_the_followers_and_a_promotion_keeps_an_open_transaction)
{
    txn_producer p = start(2);
    txn_write(&p);
    site *follower = site_new(r, 2);
    OK(site_start(follower, REPL_NODE_FOLLOW, s));
    rig_converge(r);
    ck_assert_uint_eq(site_partition(s, TXN_TOPIC).isr_count, 2);
    site_kill(s);
    rig_converge(r);
    site_stop(follower);
    OK(site_start(follower, REPL_NODE_STANDALONE, NULL));
    p.g = guest_new(follower);
    ck_assert_int_eq(txn_end(&p, true), 0);
    TXN_SHOWS(&p, 2, 0);
    rig_free(r);
}

TEST(a_delayed_end_cannot_touch_the_next_transaction)
{
    txn_producer p = start(2);
    txn_write(&p);
    txn_producer delayed = p;
    ck_assert_int_eq(txn_end(&p, true), 0);
    txn_write(&p);
    ck_assert_int_eq(txn_end(&delayed, true), KAFKA_PRODUCER_FENCED);
    TXN_IS(&p, "Ongoing");
    TXN_SHOWS(&p, 2, 0);
    rig_free(r);
}

TEST_LOOP(a_batch_that_comes_after_its_abort_is_refused, 2)
{
    txn_producer p = start(_i + 1);
    txn_write(&p);
    txn_producer delayed = p;
    ck_assert_int_eq(txn_end(&p, false), 0);
    ck_assert_int_eq(txn_produce(&delayed),
                     _i ? KAFKA_INVALID_PRODUCER_EPOCH : KAFKA_INVALID_TXN_STATE);
    ck_assert_int_eq(site_partition(s, "t").end_offset, 2);
    rig_free(r);
}

TEST_LOOP(an_addition_and_a_batch_survive_a_failover_and_the_retry_is_stored_once, 2)
{
    txn_producer p = start(_i + 1);
    OK(repl_node_add_topic(s->node, "u", 1, ERR));
    net_run(r->n);
    txn_write(&p);
    txn_fail_over(s, &p);
    p.sequence = 0;
    ck_assert_int_eq(txn_produce(&p), 0);
    ck_assert_int_eq(txn_add(&p, "u"), 0);
    ck_assert_uint_eq(txn_describe(&p).topics.count, 2);
    ck_assert_int_eq(txn_end(&p, true), 0);
    TXN_SHOWS(&p, 2, 0);
    ck_assert_int_eq(site_partition(s, "u").end_offset, 1);
    rig_free(r);
}

TEST(nothing_is_answered_or_marked_before_it_is_durable)
{
    txn_producer p = start(2);
    txn_write(&p);
    s->w->paused = true;
    ck_assert_int_eq(txn_end(&p, true), KAFKA_COORDINATOR_NOT_AVAILABLE);
    ck_assert_int_eq(site_partition(s, "t").end_offset, 1);
    txn_fail_over(s, &p);
    TXN_IS(&p, "Ongoing");
    rig_free(r);
}

TEST_LOOP(an_end_may_be_repeated_but_not_reversed, 2)
{
    txn_producer p = start(_i + 1);
    ck_assert_int_eq(txn_end(&p, true), KAFKA_INVALID_TXN_STATE);
    txn_write(&p);
    txn_producer again = p;
    ck_assert_int_eq(txn_end(&p, true), 0);
    txn_fail_over(s, &again);
    ck_assert_int_eq(txn_end(&again, false), KAFKA_INVALID_TXN_STATE);
    ck_assert_int_eq(txn_end(&again, true), 0);
    ck_assert_int_eq(again.epoch, p.epoch);
    TXN_SHOWS(&again, 2, 0);
    rig_free(r);
}

TEST_LOOP(an_end_with_a_higher_epoch_or_another_id_is_refused, 2)
{
    txn_producer p = start(_i + 1);
    txn_write(&p);
    p.epoch++;
    ck_assert_int_eq(txn_end(&p, true), KAFKA_PRODUCER_FENCED);
    p.id++;
    ck_assert_int_eq(txn_end(&p, true), KAFKA_INVALID_PRODUCER_ID_MAPPING);
    TXN_IS(&p, "Ongoing");
    rig_free(r);
}

TEST_LOOP(a_new_producer_aborts_and_fences_the_old, 2)
{
    txn_producer old = start(_i + 1);
    txn_write(&old);
    txn_producer p = txn_start(s, "x", _i + 1);
    ck_assert(p.id == old.id && p.epoch == 2);
    TXN_SHOWS(&p, 2, 1);
    txn_write(&p);
    ck_assert_int_eq(txn_produce(&old), KAFKA_INVALID_PRODUCER_EPOCH);
    ck_assert_int_eq(txn_end(&old, true), KAFKA_PRODUCER_FENCED);
    ck_assert_int_eq(txn_init(&old), KAFKA_PRODUCER_FENCED);
    ck_assert_int_eq(txn_end(&p, true), 0);
    rig_free(r);
}

TEST(a_repeated_init_gets_the_same_epoch_until_a_failover_fences_it)
{
    txn_producer p = start(2);
    txn_producer retry = p;
    txn_producer late = p;
    ck_assert(!txn_init(&p) && !txn_init(&retry) && p.epoch == 1 && retry.epoch == 1);
    txn_fail_over(s, &late);
    ck_assert_int_eq(txn_init(&late), KAFKA_PRODUCER_FENCED);
    rig_free(r);
}

TEST(a_timeout_counts_from_the_start_through_a_failover_and_the_producer_recovers)
{
    txn_producer p = start(2);
    txn_write(&p);
    net_advance(r->n, TXN_TIMEOUT_MS - 1000);
    txn_fail_over(s, &p);
    txn_write(&p);
    ck_assert_uint_ge(site_stats(s).oldest_transaction_ms, TXN_TIMEOUT_MS - 1000);
    net_advance(r->n, 1000);
    TXN_SHOWS(&p, 3, 1);
    ck_assert_int_eq(txn_end(&p, true), KAFKA_INVALID_TXN_STATE);
    ck_assert(!txn_init(&p) && p.epoch == 1);
    rig_free(r);
}

TEST_LOOP(the_last_epoch_gives_way_to_a_new_producer_id_at_an_init, 2)
{
    txn_producer p = start_at_last_epoch(_i + 1);
    txn_producer retry = p;
    ck_assert(!txn_init(&p) && p.id != retry.id && p.epoch == 0);
    ck_assert(!txn_init(&retry) && retry.id == p.id && retry.epoch == 0);
    rig_free(r);
}

TEST(the_last_epoch_gives_way_to_a_new_producer_id_at_an_end)
{
    txn_producer p = start_at_last_epoch(2);
    txn_write(&p);
    txn_producer retry = p;
    ck_assert(!txn_end(&p, true) && p.id != retry.id && p.epoch == 0);
    txn_fail_over(s, &retry);
    ck_assert(!txn_end(&retry, true) && retry.id == p.id && retry.epoch == 0);
    txn_write(&retry);
    TXN_SHOWS(&retry, 2, 0);
    rig_free(r);
}

TEST(the_last_epoch_gives_way_to_a_new_producer_id_at_a_timeout)
{
    txn_producer p = start_at_last_epoch(2);
    txn_write(&p);
    net_advance(r->n, TXN_TIMEOUT_MS + 2000);
    TXN_SHOWS(&p, 2, 1);
    repl__described_transaction after = txn_describe(&p);
    ck_assert(after.producer_id != p.id && after.producer_epoch == 0);
    ck_assert(!txn_init(&p) && p.id == after.producer_id);
    rig_free(r);
}

TEST(an_abort_that_cannot_be_written_raises_the_epoch_once_in_all)
{
    txn_producer p = start(2);
    txn_write(&p);
    txn_producer next = txn_connect(s, "x", 2);
    txn_producer other = txn_connect(s, "y", 2);
    ck_assert_int_eq(
        guest_alter(p.g, REPL_META_RESOURCE_TOPIC, TXN_TOPIC, "max.message.bytes", "1"), 0);
    for (int i = 0; i < 3; i++) {
        ck_assert(txn_init(&next) && txn_init(&other));
        net_advance(r->n, TXN_TIMEOUT_MS);
    }
    ck_assert_int_eq(txn_describe(&p).producer_epoch, 0);
    ck_assert_int_eq(txn_describe(&other).error, KAFKA_TRANSACTIONAL_ID_NOT_FOUND);
    ck_assert_int_eq(
        guest_alter(p.g, REPL_META_RESOURCE_TOPIC, TXN_TOPIC, "max.message.bytes", NULL), 0);
    net_advance(r->n, 2000);
    TXN_IS(&p, "CompleteAbort");
    ck_assert_int_eq(txn_describe(&p).producer_epoch, 1);
    rig_free(r);
}

TEST(ids_that_expire_together_go_in_batches_that_fit)
{
    txn_producer p = start(2);
    ck_assert_int_eq(
        guest_alter(p.g, REPL_META_RESOURCE_TOPIC, TXN_TOPIC, "max.message.bytes", "200"), 0);
    repl__txn_value old = stored(&p, REPL__TXN_COMPLETE_COMMIT, 0);
    old.update_ms -= WEEK_MS;
    char name[16];
    for (int i = 0; i < 50; i++) {
        (void)snprintf(name, sizeof name, "old-%d", i);
        txn_plant(s, i ? name : "x", old);
    }
    txn_plant(s, "young", stored(&p, REPL__TXN_EMPTY, 0));
    txn_fail_over(s, &p);
    ck_assert_uint_eq(site_stats(s).transactional_ids, 51);
    net_advance(r->n, 2000);
    ck_assert_uint_eq(site_stats(s).transactional_ids, 1);
    ck_assert_int_eq(txn_add(&p, "t"), KAFKA_INVALID_PRODUCER_ID_MAPPING);
    txn_fail_over(s, &p);
    ck_assert_uint_eq(site_stats(s).transactional_ids, 1);
    rig_free(r);
}

TEST(a_deleted_topic_needs_no_marker_and_an_unknown_one_is_not_added)
{
    txn_producer p = start(1);
    ck_assert_int_eq(txn_add(&p, "u"), KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    txn_write(&p);
    ck_assert_int_eq(combined_delete(p.g, "t"), 0);
    ck_assert_int_eq(txn_end(&p, true), 0);
    TXN_IS(&p, "CompleteCommit");
    rig_free(r);
}

TEST(bad_ids_and_timeouts_and_ids_past_the_limit_are_refused)
{
    txn_producer p = start(2);
    static const struct {
        repl__init_producer_id_request request;
        int error;
    } cases[] = {{{{"", 0}, 1000, -1, -1}, KAFKA_INVALID_REQUEST},
                 {{{"y", 1}, 1000, 5, -1}, KAFKA_INVALID_REQUEST},
                 {{{"y", 1}, 0, -1, -1}, KAFKA_INVALID_TRANSACTION_TIMEOUT},
                 {{{"y", 1}, 900001, -1, -1}, KAFKA_INVALID_TRANSACTION_TIMEOUT},
                 {{{"y", 1}, 1000, -1, -1}, KAFKA_POLICY_VIOLATION},
                 {{{"x", 1}, 1000, -1, -1}, KAFKA_NONE}};
    site_set(s, "repl.transactions.max.bytes", "100");
    for (size_t i = 0; i < REPL__COUNT(cases); i++) {
        repl__init_producer_id_response response;
        guest_call(p.g, &repl__init_producer_id_api, 5, &cases[i].request, &response);
        ck_assert_int_eq(response.error, cases[i].error);
    }
    rig_free(r);
}

TEST(listings_filter_by_state_producer_age_and_pattern)
{
    txn_producer p = start(2);
    txn_producer idle = txn_start(s, "idle", 2);
    txn_write(&p);
    net_advance(r->n, 1000);
    typedef repl__list_transactions_request ask;
    repl__span states[] = {repl__span_of("Ongoing"), repl__span_of("Stuck")};
    repl__list_transactions_response found =
        list(p.g, (ask){{states, 2}, .least_duration_ms = 999});
    ck_assert(found.transactions.count == 1 && found.transactions.items->producer_id == p.id);
    ck_assert(found.unknown_states.count == 1 &&
              repl__span_is(*found.unknown_states.items, "Stuck"));
    ck_assert_uint_eq(list(p.g, (ask){{states, 1}, .least_duration_ms = 5000}).transactions.count,
                      0);
    ck_assert_uint_eq(list(p.g, (ask){.least_duration_ms = -1}).transactions.count, 2);
    found = list(p.g, (ask){.producer_ids = {&idle.id, 1}, .least_duration_ms = -1});
    ck_assert(found.transactions.count == 1 && repl__span_is(found.transactions.items->id, "idle"));
    found = list(p.g, (ask){.least_duration_ms = -1, .pattern = repl__span_of("i.*")});
    ck_assert(found.transactions.count == 1 && repl__span_is(found.transactions.items->id, "idle"));
    ck_assert_int_eq(list(p.g, (ask){.pattern = repl__span_of("(")}).error,
                     KAFKA_INVALID_REGULAR_EXPRESSION);
    rig_free(r);
}

TEST(a_record_that_cannot_be_read_fails_the_shard_and_is_named)
{
    txn_producer p = start(2);
    txn_plant(s, "y", stored(&p, 9, 0));
    txn_fail_over(s, &p);
    ck_assert_int_eq(txn_init(&p), KAFKA_COORDINATOR_NOT_AVAILABLE);
    site_expect_message(s, TXN_TOPIC "-0 has no coordinator: the batch at offset 1");
    rig_free(r);
}

TEST(a_compacted_log_that_rolled_under_writes_loads_the_same_state)
{
    txn_producer p = start(2);
    ck_assert_int_eq(guest_alter(p.g, REPL_META_RESOURCE_TOPIC, TXN_TOPIC, "segment.ms", "1000"),
                     0);
    for (int i = 0; i < 10; i++) {
        txn_write(&p);
        ck_assert_int_eq(txn_end(&p, true), 0);
        net_advance(r->n, 4000);
    }
    txn_write(&p);
    net_advance(r->n, 20000);
    ck_assert_uint_lt(guest_fetch(p.g, TXN_TOPIC, 0, -1).records.length, 300);
    txn_fail_over(s, &p);
    ck_assert_int_eq(txn_end(&p, true), 0);
    TXN_SHOWS(&p, 22, 0);
    rig_free(r);
}

/* The client may lose its connection or be told to retry, but the outcome is never in doubt. */
TEST(a_commit_that_meets_any_failed_allocation_ends_whole)
{
    txn_producer p = start(2);
    for (int64_t n = 1, has_failed = true; has_failed; n++) {
        txn_write(&p);
        s->w->fail_allocation = s->w->allocations + (uint64_t)n;
        guest_send(p.g, &repl__end_txn_api, 5,
                   &(repl__end_txn_request){repl__span_of("x"), p.id, p.epoch, true});
        repl__end_txn_response response;
        net_run(r->n);
        has_failed = s->w->allocations >= s->w->fail_allocation;
        s->w->fail_allocation = 0;
        net_advance(r->n, 6000);
        guest_receive(p.g, &repl__end_txn_api, 5, &response);
        p.g = p.g->conn ? p.g : guest_new(s);
        ck_assert_int_eq(txn_end(&p, true), 0);
        TXN_SHOWS(&p, 2 * n, 0);
    }
    rig_free(r);
}

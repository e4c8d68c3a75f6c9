/* Broker 1 coordinates under a make-believe controller. A make-believe broker 2 leads topic "far".
 */
#include <stdio.h>

#include "kraft.h"
#include "protocol/listings.h"
#include "txn_producer.h"

#define PRODUCER 77

static const char cluster[] =
    "FEATURE_LEVEL name=metadata.version feature_level=33;"
    "FEATURE_LEVEL name=transaction.version feature_level=2;"
    "REGISTER_BROKER broker_id=1 fenced=0 end_points.0.name=PLAINTEXT end_points.0.host=here "
    "end_points.0.port=9001;"
    "REGISTER_BROKER broker_id=2 fenced=0 end_points.0.name=PLAINTEXT end_points.0.host=java "
    "end_points.0.port=2;"
    "TOPIC name=far topic_id=#1;"
    "PARTITION@0 topic_id=#1 partition_id=0 replicas=[2] isr=[2] leader=2 leader_epoch=0 "
    "partition_epoch=0;"
    "TOPIC name=__transaction_state topic_id=#2;"
    "PARTITION@0 topic_id=#2 partition_id=0 replicas=[1,3] isr=[1] leader=1 leader_epoch=0 "
    "partition_epoch=0";

static kraft k;
static puppet *leader;
static int32_t leader_epoch;

static void elect(int32_t id, const char *isr)
{
    char script[160];
    (void)snprintf(script, sizeof script,
                   "PARTITION_CHANGE@0 topic_id=#2 partition_id=0 leader=%d isr=%s", id, isr);
    kraft_commit(&k, script);
    leader_epoch++;
}

/* With a transaction that is open in "far". */
static txn_producer start(int16_t epoch)
{
    kraft_prepare(&k, cluster);
    leader = puppet_new(k.r->n, k.r->clients, 2);
    leader_epoch = 0;
    OK(kraft_start(&k));
    txn_plant(k.broker, "x",
              (repl__txn_value){.producer_id = PRODUCER,
                                .producer_epoch = epoch,
                                .timeout_ms = TXN_TIMEOUT_MS,
                                .update_ms = k.broker->w->wall_ms,
                                .previous_producer_id = -1,
                                .next_producer_id = -1});
    elect(1, "[1]");
    txn_producer p = {guest_new(k.broker), "x", 2, PRODUCER, epoch, 0};
    ck_assert_int_eq(txn_add(&p, "far"), 0);
    return p;
}

static void finish(void)
{
    puppet_free(leader);
    kraft_finish(&k);
}

static repl__marker_order answer_marker(int16_t kafka_code)
{
    puppet_request *request = puppet_expect(leader, &repl__write_markers_api);
    repl__marker_order order = *((repl__write_markers_request *)request->body)->markers.items;
    ck_assert(order.producer_id == PRODUCER && repl__span_is(order.topics.items->name, "far"));
    repl__txn_partition_result partition = {0, kafka_code};
    repl__txn_topic_result topic = {repl__span_of("far"), {&partition, 1}};
    repl__marker_result result = {PRODUCER, {&topic, 1}};
    puppet_answer(request, &(repl__write_markers_response){{&result, 1}});
    net_run(k.r->n);
    return order;
}

TEST(a_marker_is_repeated_after_a_storage_error_or_a_lost_connection)
{
    txn_producer p = start(0);
    ck_assert_int_eq(txn_end(&p, true), 0);
    answer_marker(KAFKA_KAFKA_STORAGE_ERROR);
    puppet_hang_up(puppet_expect(leader, &repl__write_markers_api));
    TXN_IS(&p, "PrepareCommit");
    repl__marker_order order = answer_marker(KAFKA_NONE);
    ck_assert(order.commit && order.producer_epoch == 1 && order.transaction_version == 2);
    TXN_IS(&p, "CompleteCommit");
    finish();
}

TEST(a_new_coordinator_sends_the_markers_again_under_its_own_epoch)
{
    txn_producer p = start(0);
    txn_producer retry = p;
    ck_assert_int_eq(txn_end(&p, true), 0);
    puppet_expect(leader, &repl__write_markers_api);
    elect(1, "[1]");
    ck_assert_int_eq(answer_marker(KAFKA_NONE).coordinator_epoch, leader_epoch - 1);
    ck_assert_int_eq(txn_end(&retry, true), KAFKA_CONCURRENT_TRANSACTIONS);
    ck_assert_int_eq(answer_marker(KAFKA_NONE).coordinator_epoch, leader_epoch);
    ck_assert_int_eq(txn_end(&retry, true), 0);
    finish();
}

TEST(a_fenced_coordinator_stops_and_does_not_complete)
{
    txn_producer p = start(0);
    ck_assert_int_eq(txn_end(&p, false), 0);
    answer_marker(KAFKA_TRANSACTION_COORDINATOR_FENCED);
    net_advance(k.r->n, 5000);
    ck_assert_ptr_null(puppet_waiting(leader, &repl__write_markers_api));
    TXN_IS(&p, "PrepareAbort");
    finish();
}

TEST(an_empty_abort_right_after_a_commit_is_told_to_wait_and_is_not_fenced)
{
    txn_producer p = start(0);
    ck_assert_int_eq(txn_end(&p, true), 0);
    ck_assert_int_eq(txn_end(&p, false), KAFKA_CONCURRENT_TRANSACTIONS);
    answer_marker(KAFKA_NONE);
    ck_assert(!txn_end(&p, false) && p.epoch == 2);
    TXN_IS(&p, "CompleteAbort");
    finish();
}

TEST(a_failover_while_the_producer_id_changes_finishes_the_change)
{
    txn_producer p = start(32766);
    txn_producer next = {p.g, "x", 2, PRODUCER + 1, 0, 0};
    repl__txn_topic topic = {repl__span_of("far"), {&(int32_t){0}, 1}};
    txn_plant(k.broker, "x",
              (repl__txn_value){PRODUCER,
                                32767,
                                TXN_TIMEOUT_MS,
                                REPL__TXN_PREPARE_COMMIT,
                                {&topic, 1},
                                k.broker->w->wall_ms,
                                k.broker->w->wall_ms,
                                PRODUCER,
                                next.id,
                                2});
    elect(1, "[1]");
    ck_assert_int_eq(txn_add(&next, "far"), KAFKA_CONCURRENT_TRANSACTIONS);
    ck_assert_int_eq(answer_marker(KAFKA_NONE).producer_epoch, 32767);
    ck_assert(!txn_end(&p, true) && p.id == next.id && p.epoch == 0);
    ck_assert_int_eq(txn_add(&next, "far"), 0);
    finish();
}

static void send_commit(const txn_producer *p)
{
    repl__end_txn_response response;
    guest_send(p->g, &repl__end_txn_api, 5,
               &(repl__end_txn_request){repl__span_of("x"), p->id, p->epoch, true});
    ck_assert(!guest_receive(p->g, &repl__end_txn_api, 5, &response));
}

static void expect_deposed(const txn_producer *p)
{
    repl__end_txn_response response;
    ck_assert(guest_receive(p->g, &repl__end_txn_api, 5, &response));
    ck_assert_int_eq(response.error, KAFKA_NOT_COORDINATOR);
}

TEST(a_deposed_coordinator_that_is_stuck_on_a_write_says_so_at_once)
{
    txn_producer p = start(0);
    kraft_commit(&k, "PARTITION_CHANGE@0 topic_id=#2 partition_id=0 isr=[1,3]");
    send_commit(&p);
    elect(3, "[3]");
    expect_deposed(&p);
    ck_assert_ptr_null(puppet_waiting(leader, &repl__write_markers_api));
    ck_assert_uint_eq(site_stats(k.broker).transactional_ids, 0);
    finish();
}

TEST_LOOP(an_elected_node_answers_nothing_until_its_whole_log_is_committed, 2)
{
    txn_producer p = start(0);
    kraft_commit(&k, "PARTITION_CHANGE@0 topic_id=#2 partition_id=0 isr=[1,3]");
    send_commit(&p);
    elect(1, "[1,3]");
    expect_deposed(&p);
    ck_assert_int_eq(txn_describe(&p).error, KAFKA_COORDINATOR_LOAD_IN_PROGRESS);
    repl__list_transactions_response listed;
    guest_call(p.g, &repl__list_transactions_api, 0, &(repl__list_transactions_request){0},
               &listed);
    ck_assert_int_eq(listed.error, KAFKA_COORDINATOR_LOAD_IN_PROGRESS);
    ck_assert_ptr_null(puppet_waiting(leader, &repl__write_markers_api));
    if (_i) {
        elect(3, "[3]");
        ck_assert_int_eq(txn_describe(&p).error, KAFKA_NOT_COORDINATOR);
    } else {
        kraft_commit(&k, "PARTITION_CHANGE@0 topic_id=#2 partition_id=0 isr=[1]");
        answer_marker(KAFKA_NONE);
        TXN_IS(&p, "CompleteCommit");
    }
    finish();
}

/* Broker 1 leads t-0, under a make-believe controller and beside a make-believe coordinator. */
#include "kraft.h"

#include "broker/coordinators.h"
#include "protocol/api_versions.h"
#include "protocol/controller.h"
#include "protocol/find_coordinator.h"
#include "protocol/transactions.h"

#define PRODUCER 77
#define ADDING 12    /* The Produce version from which the leader adds the partition. */
#define VERIFYING 11 /* The one before it. */

/* The ids "b" and "a" hash to partitions 0 and 1. */
static const char cluster[] =
    "FEATURE_LEVEL name=metadata.version feature_level=33;"
    "FEATURE_LEVEL name=transaction.version feature_level=2;"
    "REGISTER_BROKER broker_id=1 fenced=0;"
    "REGISTER_BROKER broker_id=2 fenced=0 end_points.0.name=PLAINTEXT end_points.0.host=java "
    "end_points.0.port=2;"
    "TOPIC name=t topic_id=#1;"
    "PARTITION@0 topic_id=#1 partition_id=0 replicas=[1] isr=[1] leader=1 leader_epoch=0 "
    "partition_epoch=0;"
    "TOPIC name=__transaction_state topic_id=#2;"
    "PARTITION@0 topic_id=#2 partition_id=0 replicas=[2] isr=[2] leader=2 leader_epoch=0 "
    "partition_epoch=0;"
    "PARTITION@0 topic_id=#2 partition_id=1 replicas=[2] isr=[2] leader=-1 leader_epoch=0 "
    "partition_epoch=0";

static kraft k;
static guest *producer;
static puppet *coordinator;

static void start_with(repl_authorize_fn authorize)
{
    kraft_prepare(&k, cluster);
    coordinator = puppet_new(k.r->n, k.r->clients, 2);
    k.broker->options.authorize = authorize;
    OK(kraft_start(&k));
    producer = guest_new(k.broker);
}

static void start(void)
{
    start_with(NULL);
}

static void finish(void)
{
    puppet_free(coordinator);
    kraft_finish(&k);
}

static void send_batch(int16_t version, const char *id, int16_t epoch, int32_t sequence)
{
    OK(repl_builder_set_producer(k.r->builder, PRODUCER, epoch, sequence, REPL_BATCH_TRANSACTIONAL,
                                 ERR));
    repl__produce_request_partition partition = {.records = rig_batch(k.r, 1)};
    repl__produce_request_topic topic = {.name = repl__span_of("t"), .partitions = {&partition, 1}};
    repl__produce_request request = {repl__span_of(id), ACKS_ALL, 5000, {&topic, 1}};
    guest_send(producer, &repl__produce_api, version, &request);
}

static int outcome(int16_t version)
{
    repl__produce_response response;
    ck_assert(guest_receive(producer, &repl__produce_api, version, &response));
    return response.topics.items->partitions.items->error;
}

/* Returns whether the question was only to verify. */
static bool coordinate(int16_t kafka_code)
{
    puppet_request *request = puppet_expect(coordinator, &repl__add_partitions_api);
    repl__txn_addition asked = *((repl__add_partitions_request *)request->body)->transactions.items;
    ck_assert(asked.producer_id == PRODUCER && repl__span_is(asked.topics.items->name, "t"));
    repl__txn_partition_result partition = {0, kafka_code};
    repl__txn_topic_result topic = {repl__span_of("t"), {&partition, 1}};
    repl__txn_addition_result result = {asked.transactional_id, {&topic, 1}};
    puppet_answer(request, &(repl__add_partitions_response){.transactions = {&result, 1}});
    net_run(k.r->n);
    return asked.verify_only;
}

static int abort_for(guest *from, int64_t producer_id, int16_t epoch)
{
    repl__txn_topic topic = {repl__span_of("t"), {&(int32_t){0}, 1}};
    repl__marker_order order = {
        .producer_id = producer_id, .producer_epoch = epoch, .topics = {&topic, 1}};
    repl__write_markers_response response;
    guest_call(from, &repl__write_markers_api, 2, &(repl__write_markers_request){{&order, 1}},
               &response);
    return response.markers.items->topics.items->partitions.items->error;
}

static int abort_transaction(guest *from, int16_t epoch)
{
    return abort_for(from, PRODUCER, epoch);
}

#define ENDS_AT(offset) ck_assert_int_eq(site_partition(k.broker, "t").end_offset, offset)

TEST_LOOP(a_coordinator_that_verifies_nothing_leaves_it_to_the_producer, 2)
{
    start();
    coordinator->capped_api = &repl__add_partitions_api;
    coordinator->capped_version = 3;
    int16_t version = _i ? ADDING : VERIFYING;
    send_batch(version, "b", 0, 0);
    net_advance(k.r->n, 100);
    ck_assert_int_eq(outcome(version), _i ? KAFKA_UNSUPPORTED_VERSION : KAFKA_NONE);
    ENDS_AT(!_i);
    size_t connections = coordinator->connections_so_far;
    send_batch(version, "b", 1, 0);
    ck_assert_int_eq(outcome(version), _i ? KAFKA_UNSUPPORTED_VERSION : KAFKA_NONE);
    ck_assert_uint_eq(coordinator->connections_so_far, connections);
    finish();
}

TEST_LOOP(only_a_transactions_first_batch_waits_for_the_coordinator, 2)
{
    start();
    int16_t version = _i ? ADDING : VERIFYING;
    send_batch(version, "b", 0, 0);
    send_batch(version, "b", 0, 1);
    coordinate(KAFKA_CONCURRENT_TRANSACTIONS);
    ENDS_AT(0);
    ck_assert_int_eq(coordinate(KAFKA_NONE), version == VERIFYING);
    ck_assert(outcome(version) == KAFKA_NONE && outcome(version) == KAFKA_NONE);
    ck_assert_int_eq(abort_transaction(guest_new(k.broker), 1), KAFKA_NONE);
    send_batch(version, "b", 0, 2);
    ck_assert_int_eq(outcome(version), KAFKA_INVALID_PRODUCER_EPOCH);
    send_batch(version, "b", 1, 0);
    coordinate(KAFKA_PRODUCER_FENCED);
    ck_assert_int_eq(outcome(version), KAFKA_INVALID_PRODUCER_EPOCH);
    ENDS_AT(3);
    finish();
}

TEST(a_marker_that_overtakes_the_answer_leaves_no_transaction_hanging)
{
    start();
    send_batch(VERIFYING, "b", 0, 0);
    puppet_expect(coordinator, &repl__add_partitions_api);
    ck_assert_int_eq(abort_transaction(guest_new(k.broker), 0), KAFKA_NONE);
    coordinate(KAFKA_NONE);
    ENDS_AT(1);
    coordinate(KAFKA_TRANSACTION_ABORTABLE);
    ck_assert_int_eq(outcome(VERIFYING), KAFKA_INVALID_TXN_STATE);
    ENDS_AT(1);
    finish();
}

TEST(the_markers_of_other_producers_hold_up_no_transaction)
{
    start();
    send_batch(VERIFYING, "b", 0, 0);
    puppet_expect(coordinator, &repl__add_partitions_api);
    ck_assert_int_eq(abort_for(guest_new(k.broker), PRODUCER + 65536, 0), KAFKA_NONE);
    coordinate(KAFKA_NONE);
    ck_assert_int_eq(outcome(VERIFYING), KAFKA_NONE);
    finish();
}

TEST_LOOP(a_later_batch_does_not_overtake_one_that_was_turned_away, 2)
{
    start();
    int16_t version = _i ? ADDING : VERIFYING;
    int32_t first = _i ? 0 : 40;
    send_batch(version, "b", 0, first);
    send_batch(version, "b", 0, first + 1);
    puppet_hang_up(puppet_expect(coordinator, &repl__add_partitions_api));
    ck_assert_int_eq(outcome(version), KAFKA_NOT_ENOUGH_REPLICAS);
    ck_assert_int_eq(outcome(version), KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER);
    send_batch(version, "b", 0, first);
    coordinate(KAFKA_NONE);
    ck_assert_int_eq(outcome(version), KAFKA_NONE);
    ENDS_AT(1);
    finish();
}

TEST(a_missing_or_silent_coordinator_appends_nothing)
{
    start();
    send_batch(ADDING, "a", 0, 0);
    ck_assert_int_eq(outcome(ADDING), KAFKA_NOT_ENOUGH_REPLICAS);
    send_batch(ADDING, "b", 0, 0);
    net_advance(k.r->n, 5000);
    ck_assert_int_eq(outcome(ADDING), KAFKA_REQUEST_TIMED_OUT);
    coordinate(KAFKA_NONE);
    ENDS_AT(0);
    send_batch(ADDING, "b", 0, 0);
    puppet_expect(coordinator, &repl__add_partitions_api);
    site_stop(k.broker);
    finish();
}

static int may_not_administer(void *user, repl_conn *conn, uint32_t access, const char *topic)
{
    (void)user;
    (void)conn;
    (void)topic;
    return access != REPL_ACCESS_ADMINISTER;
}

TEST_LOOP(an_operator_may_abort_and_only_a_peer_may_commit, 2)
{
    start_with(_i ? may_not_administer : NULL);
    k.broker->accept_flags = 0;
    guest *client = guest_new(k.broker);
    repl__txn_topic topic = {repl__span_of("t"), {&(int32_t){0}, 1}};
    repl__marker_order order = {.producer_id = PRODUCER, .commit = true, .topics = {&topic, 1}};
    repl__write_markers_response response;
    guest_call(client, &repl__write_markers_api, 2, &(repl__write_markers_request){{&order, 1}},
               &response);
    ck_assert_int_eq(response.markers.items->topics.items->partitions.items->error,
                     KAFKA_CLUSTER_AUTHORIZATION_FAILED);
    ck_assert_int_eq(abort_transaction(client, 0), _i ? KAFKA_CLUSTER_AUTHORIZATION_FAILED : 0);
    ENDS_AT(_i ? 0 : 1);
    finish();
}

TEST(coordinators_and_features_come_from_the_image)
{
    start();
    repl__span keys[] = {repl__span_of("b"), repl__span_of("a")};
    repl__find_coordinator_request request = {keys[0], REPL__COORDINATOR_TRANSACTION, {keys, 2}};
    repl__find_coordinator_response found;
    guest_call(producer, &repl__find_coordinator_api, 6, &request, &found);
    ck_assert(!found.results.items[0].error && repl__span_is(found.results.items[0].host, "java"));
    ck_assert_int_eq(found.results.items[1].error, KAFKA_COORDINATOR_NOT_AVAILABLE);
    guest_call(producer, &repl__find_coordinator_api, 3, &request, &found);
    ck_assert(!found.error && found.node_id == 2 && found.port == 2);
    request.key_type = REPL__COORDINATOR_SHARE;
    guest_call(producer, &repl__find_coordinator_api, 3, &request, &found);
    ck_assert_int_eq(found.error, KAFKA_POLICY_VIOLATION);

    repl__api_versions_response versions;
    guest_call(producer, &repl__api_versions_api, 4, &(repl__api_versions_request){0}, &versions);
    ck_assert_uint_eq(versions.finalized_features.count, 2);
    ck_assert(repl__span_is(versions.finalized_features.items[1].name, "transaction.version"));
    ck_assert_int_eq(versions.finalized_features.items[1].max_level, 2);
    finish();
}

TEST(keys_hash_as_in_java)
{
    ck_assert_int_eq(repl__java_hash(repl__span_of("hello")), 99162322);
    ck_assert_int_eq(repl__java_hash(repl__span_of("polygenelubricants")), INT32_MIN);
    ck_assert_int_eq(repl__java_hash(repl__span_of("\xc3\xa9\xe2\x82\xac")), 0xe9 * 31 + 0x20ac);
    ck_assert_int_eq(repl__java_hash(repl__span_of("\xf0\x9f\x98\x80")), 0xd83d * 31 + 0xde00);
}

static const char add_voter[] = "\0\0\0\x0d\0\x50\0\1\0\0\0\1\xff\xffxyz";

static int refuse_administration(void *user, repl_conn *conn, uint32_t operation, const char *topic)
{
    (void)user;
    (void)conn;
    (void)topic;
    return operation != REPL_ACCESS_ADMINISTER;
}

TEST(an_unread_request_is_forwarded_as_it_came_or_its_connection_closed)
{
    start();
    guest_send_bytes(producer, add_voter, sizeof add_voter - 1);
    puppet_request *request = puppet_expect(k.controller, &repl__envelope_api);
    repl__bytes inner = ((const repl__envelope_request *)request->body)->request;
    ck_assert_uint_eq(inner.length, 13);
    ck_assert_mem_eq(inner.data, add_voter + 4, 13);
    puppet_answer(request, &(repl__envelope_response){{(const uint8_t *)"\0\0\0\1ok", 6}, 0});
    net_run(k.r->n);
    ck_assert_mem_eq(producer->frames.data + producer->frames.length - 6, "\0\0\0\1ok", 6);
    guest_send_bytes(producer, add_voter, sizeof add_voter - 1);
    net_advance(k.r->n, 30000);
    ck_assert_ptr_null(producer->conn);
    finish();
}

TEST(the_host_can_refuse_administration)
{
    start_with(refuse_administration);
    guest_send_bytes(producer, add_voter, sizeof add_voter - 1);
    net_run(k.r->n);
    ck_assert(!producer->conn && !puppet_waiting(k.controller, &repl__envelope_api));
    finish();
}

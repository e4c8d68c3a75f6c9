#include "rig.h"

#include "protocol/api_versions.h"
#include "protocol/delete_records.h"
#include "protocol/epoch_end.h"
#include "protocol/find_coordinator.h"
#include "protocol/list_offsets.h"

TEST_LOOP(produced_records_are_served_however_the_bytes_are_cut, 3)
{
    rig *r = rig_new();
    guest *g = guest_new(site_leading(r, 1));
    net_set_piece_bytes(r->n, (size_t)_i * 3);
    ck_assert_int_eq(guest_produce(g, "t", 3), 0);
    repl__fetch_response_partition fetched = guest_fetch(g, "t", 0, -1);
    ck_assert_int_eq(fetched.high_watermark, 3);
    ck_assert_uint_eq(fetched.records.length, rig_batch(r, 3).length);
    rig_free(r);
}

TEST(pipelined_produces_share_fsyncs_and_are_answered_in_order)
{
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    guest *g = guest_new(s);
    ck_assert_int_eq(guest_produce(g, "t", 1), 0);
    uint64_t syncs_before = memfs_count(s->w->disk)->file_syncs;
    for (int i = 0; i < 100; i++)
        guest_send_produce(g, "t", i % 2 ? 1 : ACKS_ALL, rig_batch(r, 1));
    for (int i = 0; i < 100; i++)
        ck_assert_int_eq(guest_produced(g)->base_offset, i + 1);
    ck_assert_uint_lt(memfs_count(s->w->disk)->file_syncs - syncs_before, 10);
    rig_free(r);
}

TEST(produces_that_meet_a_busy_log_keep_their_order)
{
    rig *r = rig_new();
    site *s = site_new(r, 1);
    site_set(s, "segment.bytes", "200");
    site_set(s, "repl.max.open.files", "8");
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    OK(repl_node_add_topic(s->node, "t", 1, ERR));
    guest *g = guest_new(s);
    for (int i = 0; i < 60; i++)
        guest_send_produce(g, "t", ACKS_ALL, rig_batch(r, 1 + i % 3));
    int64_t offset = 0;
    for (int i = 0; i < 60; offset += 1 + i++ % 3)
        ck_assert_int_eq(guest_produced(g)->base_offset, offset);
    rig_free(r);
}

TEST_LOOP(steady_produces_and_fetches_allocate_nothing_but_a_job_for_each_sync, 2)
{
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    site_set(s, "index.interval.bytes", "1000000");
    site_set(s, "repl.commit.sync", _i ? "true" : "false");
    guest *g = guest_new(s);
    uint64_t warm = 0;
    for (int i = 0; i < 100; i++) {
        if (i == 10)
            warm = s->w->allocations;
        guest_send_produce(g, "t", 1, rig_batch(r, 1));
        ck_assert_int_eq(guest_produced(g)->base_offset, i);
        ck_assert_int_eq(guest_fetch(g, "t", i, -1).high_watermark, i + 1);
    }
    ck_assert_uint_eq(s->w->allocations - warm, _i ? 90 : 0);
    rig_free(r);
}

TEST(a_produce_with_acks_0_gets_no_reply_and_its_failure_closes_the_connection)
{
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    guest *g = guest_new(s);
    guest_send_produce(g, "t", 0, rig_batch(r, 2));
    ck_assert_ptr_null(guest_produced(g));
    ck_assert_int_eq(site_partition(s, "t").end_offset, 2);
    ck_assert_ptr_nonnull(g->conn);
    guest_send_produce(g, "missing", 0, rig_batch(r, 1));
    ck_assert_ptr_null(guest_produced(g));
    ck_assert_ptr_null(g->conn);
    rig_free(r);
}

static void expect_refusal(guest *g, const char *topic, int16_t acks, const uint8_t *data,
                           size_t length, int error)
{
    guest_send_produce(g, topic, acks, (repl__record_set){.data = data, .length = length});
    const repl__produce_response_partition *answer = guest_produced(g);
    ck_assert_int_eq(answer->error, error);
    ck_assert_int_eq(answer->base_offset, -1);
}

TEST(a_bad_produce_is_refused_and_stores_nothing)
{
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    OK(repl_node_add_topic(s->node, "__consumer_offsets", 1, ERR));
    guest *g = guest_new(s);
    repl__record_set good = rig_batch(r, 2);
    uint8_t two[512];
    memcpy(two, good.data, good.length);
    memcpy(two + good.length, good.data, good.length);
    expect_refusal(g, "t", 2, two, good.length, KAFKA_INVALID_REQUIRED_ACKS);
    expect_refusal(g, "other", 1, two, good.length, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    expect_refusal(g, "../t", 1, two, good.length, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    expect_refusal(g, "__consumer_offsets", 1, two, good.length, KAFKA_INVALID_TOPIC_EXCEPTION);
    expect_refusal(g, "t", 1, two, 0, KAFKA_INVALID_RECORD);
    expect_refusal(g, "t", 1, two, 2 * good.length, KAFKA_INVALID_RECORD);
    expect_refusal(g, "t", 1, two, good.length - 1, KAFKA_CORRUPT_MESSAGE);
    two[good.length - 1] ^= 1;
    expect_refusal(g, "t", 1, two, good.length, KAFKA_CORRUPT_MESSAGE);
    OK(repl_builder_set_producer(r->builder, 7, 0, 0, REPL_BATCH_TRANSACTIONAL, ERR));
    repl__record_set open = rig_batch(r, 1);
    expect_refusal(g, "t", 1, open.data, open.length, KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED);
    ck_assert_int_eq(site_partition(s, "t").end_offset, 0);
    rig_free(r);
}

TEST(a_retried_idempotent_batch_is_stored_once)
{
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    guest *g = guest_new(s);
    OK(repl_builder_set_producer(r->builder, guest_producer_id(g), 0, 0, 0, ERR));
    repl__record_set batch = rig_batch(r, 2);
    for (int i = 0; i < 2; i++) {
        guest_send_produce(g, "t", ACKS_ALL, batch);
        ck_assert_int_eq(guest_produced(g)->base_offset, 0);
    }
    ck_assert_int_eq(site_partition(s, "t").end_offset, 2);
    rig_free(r);
}

TEST(api_versions_lists_produce_from_0_and_find_coordinator)
{
    static const repl__api_range expected[] = {{0, 0, 13}, {1, 4, 18}, {2, 1, 11},
                                               {3, 0, 13}, {10, 0, 6}, {18, 0, 5},
                                               {21, 0, 2}, {22, 0, 5}, {23, 2, 4}};
    rig *r = rig_new();
    guest *g = guest_new(site_leading(r, 1));
    repl__api_versions_request request = {.node_id = -1};
    repl__api_versions_response response;
    guest_call(g, &repl__api_versions_api, 5, &request, &response);
    size_t found = 0;
    for (size_t i = 0; i < response.apis.count && found < REPL__COUNT(expected); i++)
        found += !memcmp(&response.apis.items[i], &expected[found], sizeof *expected);
    ck_assert_uint_eq(found, REPL__COUNT(expected));
    request.node_id = 1;
    guest_call(g, &repl__api_versions_api, 5, &request, &response);
    ck_assert_int_eq(response.error, KAFKA_INVALID_REQUEST);
    request.cluster_id = repl__span_of("another");
    guest_call(g, &repl__api_versions_api, 5, &request, &response);
    ck_assert_int_eq(response.error, KAFKA_REBOOTSTRAP_REQUIRED);
    rig_free(r);
}

TEST(api_versions_from_the_future_is_answered_in_version_0)
{
    static const uint8_t frame[] = {0, 0, 0, 11, 0, 18, 0, 99, 0, 0, 0, 0, 0, 0, 0xff};
    rig *r = rig_new();
    guest *g = guest_new(site_leading(r, 1));
    guest_send_bytes(g, frame, sizeof frame);
    repl__api_versions_response response;
    ck_assert(guest_receive(g, &repl__api_versions_api, 0, &response));
    ck_assert_int_eq(response.error, KAFKA_UNSUPPORTED_VERSION);
    ck_assert_uint_eq(response.apis.count, 1);
    ck_assert_int_eq(response.apis.items[0].max_version, 5);
    rig_free(r);
}

TEST(an_unknown_key_or_version_closes_only_its_connection)
{
    static const uint8_t keys_and_versions[][2] = {{76, 0}, {0, 2}, {1, 3}, {1, 19}, {3, 14}};
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    guest *bystander = guest_new(s);
    for (size_t i = 0; i < REPL__COUNT(keys_and_versions); i++) {
        uint8_t frame[64] = {0, 0, 0, 60, 0, keys_and_versions[i][0], 0, keys_and_versions[i][1]};
        guest *g = guest_new(s);
        guest_send_bytes(g, frame, sizeof frame);
        net_run(r->n);
        ck_assert_ptr_null(g->conn);
    }
    ck_assert_uint_eq(site_stats(s).bad_requests, REPL__COUNT(keys_and_versions));
    ck_assert_int_eq(guest_produce(bystander, "t", 1), 0);
    rig_free(r);
}

TEST(a_produce_cut_at_any_byte_closes_its_connection_and_stores_nothing)
{
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    guest *model = guest_new(s);
    guest_send_produce(model, "t", 1, rig_batch(r, 1));
    uint8_t frame[256];
    size_t length = 0;
    OK(repl_output_copy(repl_conn_output(model->conn), frame, sizeof frame, &length, ERR));
    for (size_t kept = REPL__FRAME_PREFIX_BYTES; kept < length; kept++) {
        guest *g = guest_new(s);
        repl__store_u32(frame, (uint32_t)(kept - REPL__FRAME_PREFIX_BYTES));
        guest_send_bytes(g, frame, kept);
        net_run(r->n);
        ck_assert_msg(!g->conn, "still open after %zu bytes", kept);
    }
    ck_assert_int_eq(site_partition(s, "t").end_offset, 0);
    rig_free(r);
}

TEST(metadata_tells_unknown_and_invalid_topics_apart_and_creates_none)
{
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    guest *g = guest_new(s);
    ck_assert_int_eq(guest_metadata(g, "u").topics.items->error, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    ck_assert_int_eq(guest_metadata(g, "..").topics.items->error, KAFKA_INVALID_TOPIC_EXCEPTION);
    repl__metadata_response all = guest_metadata(g, NULL);
    ck_assert_uint_eq(all.topics.count, 1);
    ck_assert_int_eq(all.brokers.items->port, s->options.port);
    ck_assert_int_eq(all.topics.items->partitions.items->leader_id, 1);
    repl_uuid id = all.topics.items->id;
    repl__metadata_request_topic asked[] = {{.id = id}, {.id = id}, {.id = {{9}}}};
    repl__metadata_request request = {.topics = {asked, REPL__COUNT(asked)}};
    guest_call(g, &repl__metadata_api, 12, &request, &all);
    ck_assert_uint_eq(all.topics.count, 2);
    ck_assert(repl__span_is(all.topics.items[0].name, "t"));
    ck_assert_int_eq(all.topics.items[1].error, KAFKA_UNKNOWN_TOPIC_ID);
    rig_free(r);
}

static const repl__list_offsets_response_partition *list_offsets(guest *g, int64_t timestamp,
                                                                 size_t times)
{
    repl__list_offsets_request_partition parts[] = {{0, -1, timestamp}, {0, -1, timestamp}};
    repl__list_offsets_request_topic topic = {repl__span_of("t"), {parts, times}};
    repl__list_offsets_request request = {.replica_id = -1, .topics = {&topic, 1}};
    repl__list_offsets_response response;
    guest_call(g, &repl__list_offsets_api, 11, &request, &response);
    return response.topics.items->partitions.items;
}

TEST(offsets_are_listed_and_deleted_and_epochs_end)
{
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    guest *g = guest_new(s);
    ck_assert_int_eq(guest_produce(g, "t", 5), 0);
    repl__delete_records_request_partition cuts[] = {{0, 2}, {0, 9}, {1, 0}};
    repl__delete_records_request_topic cut_topic = {repl__span_of("t"), {cuts, 3}};
    repl__delete_records_request cut = {{&cut_topic, 1}, 1000};
    repl__delete_records_response was_cut;
    guest_call(g, &repl__delete_records_api, 2, &cut, &was_cut);
    const repl__delete_records_response_partition *results = was_cut.topics.items->partitions.items;
    ck_assert_int_eq(results[0].low_watermark, 2);
    ck_assert_int_eq(results[1].error, KAFKA_OFFSET_OUT_OF_RANGE);
    ck_assert_int_eq(results[2].error, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    ck_assert_int_eq(list_offsets(g, REPL__QUERY_EARLIEST, 1)->offset, 2);
    ck_assert_int_eq(list_offsets(g, REPL__QUERY_LATEST, 1)->offset, 5);
    const repl__list_offsets_response_partition *twice = list_offsets(g, REPL__QUERY_LATEST, 2);
    ck_assert(twice[0].error == KAFKA_INVALID_REQUEST && twice[1].error == KAFKA_INVALID_REQUEST);

    /* A new topic begins in epoch 0, and -1 would name none. */
    site_stop(s);
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    g = guest_new(s);
    int32_t epoch = site_partition(s, "t").leader_epoch;
    repl__epoch_end_request_partition epochs[] = {{0, epoch, epoch}, {0, epoch - 1, epoch}};
    repl__epoch_end_request_topic epoch_topic = {repl__span_of("t"), {epochs, 2}};
    repl__epoch_end_request question = {-1, {&epoch_topic, 1}};
    repl__epoch_end_response ends;
    guest_call(g, &repl__epoch_end_api, 4, &question, &ends);
    ck_assert_int_eq(ends.topics.items->partitions.items[0].end_offset, 5);
    ck_assert_int_eq(ends.topics.items->partitions.items[1].error, KAFKA_FENCED_LEADER_EPOCH);
    rig_free(r);
}

TEST(a_node_with_no_controller_says_that_it_has_no_coordinator)
{
    rig *r = rig_new();
    site *s = site_new(r, 1);
    OK(site_start(s, REPL_NODE_HOSTED, NULL));
    guest *g = guest_new(s);
    repl__span key = repl__span_of("k");
    repl__find_coordinator_request request = {.key = key, .keys = {&key, 1}};
    repl__find_coordinator_response response;
    guest_call(g, &repl__find_coordinator_api, 0, &request, &response);
    ck_assert_int_eq(response.error, KAFKA_POLICY_VIOLATION);
    request.key_type = 1;
    guest_call(g, &repl__find_coordinator_api, 6, &request, &response);
    ck_assert_int_eq(response.results.items->error, KAFKA_POLICY_VIOLATION);
    rig_free(r);
}

#include <errno.h>

#include "leader.h"
#include "protocol/list_offsets.h"

#define FROM(a, offset, expected) ck_assert_str_eq(fetch_from(a, offset), expected)

static const char *fetch_after_epoch(asker *a, int64_t offset, int32_t last_epoch)
{
    asker_want(a, "t", 0, offset)->last_fetched_epoch = last_epoch;
    return asker_fetch(a);
}

static const char *fetch_in_epoch(asker *a, int32_t leader_epoch)
{
    asker_want(a, "t", 0, 0)->current_leader_epoch = leader_epoch;
    return asker_fetch(a);
}

TEST(epochs_fence_before_leadership_is_checked)
{
    leader_start(0, "1");
    ck_assert_str_eq(fetch_in_epoch(two, 0), "t-0!74");
    ck_assert_str_eq(fetch_in_epoch(two, 2), "t-0!75");
    three->replica_id = 7;
    ck_assert_str_eq(fetch_in_epoch(three, 1), "t-0!75");
    ck_assert_str_eq(fetch_in_epoch(three, -1), "t-0!6");
    site_copy(leader, 0, REPL__ROLE_FOLLOWER, 3, 2);
    ck_assert_str_eq(fetch_in_epoch(two, 1), "t-0!74");
    ck_assert_str_eq(fetch_in_epoch(two, 2), "t-0!6");
    ck_assert_int_eq(asker_result(two, "t", 0)->leader.id, 3);
    ck_assert_int_eq(asker_result(two, "t", 0)->leader.epoch, 2);
    ck_assert_int_eq(two->response.endpoints.items[0].port, SITE_PORT(3));
    leader_stop();
}

TEST(consumers_read_from_a_follower_from_version_eleven)
{
    leader_start(0, "1");
    site_append(leader, 0, 2);
    site_copy(leader, 0, REPL__ROLE_FOLLOWER, -1, 2);
    consumer->version = 10;
    FROM(consumer, 0, "t-0!6");
    consumer->version = 11;
    FROM(consumer, 0, "t-0[0,2)");
    leader->reads_forbidden = true;
    FROM(consumer, 0, "t-0!29");
    leader_stop();
}

TEST(a_diverging_or_failed_fetch_moves_nothing)
{
    leader_start(0, "12");
    site_append(leader, 0, 3);
    site_lead(leader, 0, 2, "123", "12"); /* An election with no writes. */
    site_lead(leader, 0, 5, "123", "12");
    site_append(leader, 0, 3);
    ck_assert_str_eq(fetch_after_epoch(two, 5, 1), "t-0~1@3");
    ck_assert_str_eq(fetch_after_epoch(two, 4, 2), "t-0~1@3");
    ck_assert_str_eq(fetch_after_epoch(two, 2, 4), "t-0~1@3");
    ck_assert_str_eq(fetch_after_epoch(two, 6, 6), "t-0!1");
    FROM(two, 7, "t-0!1");
    ck_assert_int_eq(offsets->watermark, 0);
    ck_assert_str_eq(fetch_after_epoch(two, 3, 1), "t-0[3,6)");
    ck_assert_int_eq(offsets->watermark, 3);
    leader_stop();
}

TEST(an_offset_below_the_start_is_out_of_range_even_if_it_diverges)
{
    leader_start(0, "1");
    site_append(leader, 0, 2);
    site_lead(leader, 0, 3, "1", "1");
    site_append(leader, 0, 4);
    pending deletion;
    ck_assert_int_eq(site_delete_records(leader, 0, 4, &deletion), KAFKA_NONE);
    ck_assert_str_eq(fetch_after_epoch(consumer, 3, 2), "t-0!1");
    leader_stop();
}

TEST_LOOP(appends_wake_followers_and_commits_wake_consumers, 2)
{
    leader_start(_i, "12");
    two->request.max_wait_ms = consumer->request.max_wait_ms = 500;
    FROM(two, 0, "waiting");
    FROM(consumer, 0, "waiting");
    site_append(leader, 0, 1);
    RECEIVES(two, "t-0[0,1)");
    RECEIVES(consumer, "waiting");
    FROM(two, 1, "waiting");
    RECEIVES(consumer, "t-0[0,1)");
    FROM(consumer, 1, "waiting");
    site_copy(leader, 0, REPL__ROLE_NONE, -1, 2);
    RECEIVES(two, "t-0!6");
    RECEIVES(consumer, "t-0!6");
    leader_stop();
}

TEST_LOOP(a_roll_wakes_no_one_but_an_older_segment_does_not_wait_for_more, 2)
{
    leader_start(_i, "1");
    site_append(leader, 0, 1);
    consumer->request.max_wait_ms = 500;
    consumer->request.min_bytes = 10 * BATCH_BYTES;
    FROM(consumer, 1, "waiting");
    site_enter(leader);
    int rc = repl__log_roll(leader->logs[0], ERR);
    site_leave(leader);
    if (rc == REPL_EAGAIN) {
        site_enter(leader);
        rc = repl__log_roll(leader->logs[0], ERR);
        site_leave(leader);
    }
    OK(rc);
    site_append(leader, 0, 1);
    RECEIVES(consumer, "waiting");
    world_advance(leader->w, 500);
    RECEIVES(consumer, "t-0[1,2)");
    FROM(consumer, 0, "t-0[0,1)");
    leader_stop();
}

TEST_LOOP(a_committed_read_that_waited_stops_at_the_stable_offset_with_its_aborts, 2)
{
    leader_start(_i, "1");
    consumer->request.isolation_level = 1;
    consumer->request.max_wait_ms = 500;
    FROM(consumer, 0, "waiting");
    pending write;
    for (int64_t producer = 7; producer <= 8; producer++)
        site_produce(leader, 0,
                     (batch_spec){.records = 1, .producer_id = producer, .transactional = true}, 1,
                     &write);
    RECEIVES(consumer, "waiting");
    ck_assert_int_eq(site_end_transaction(leader, 0, 7, false, &write), KAFKA_NONE);
    RECEIVES(consumer, "t-0[0,1)");
    const repl__fetch_response_partition *result = asker_result(consumer, "t", 0);
    ck_assert_int_eq(result->last_stable_offset, 1);
    ck_assert_int_eq(result->high_watermark, 3);
    ck_assert_uint_eq(result->aborted.count, 1);
    ck_assert_int_eq(result->aborted.items[0].producer_id, 7);
    leader_stop();
}

TEST(a_consumer_is_sent_to_an_in_sync_replica_in_its_rack)
{
    leader_start(0, "12");
    site_set(leader, "replica.selector.class",
             "org.apache.kafka.common.replica.RackAwareReplicaSelector");
    const char *racks[] = {"a", "b", "c"};
    for (int32_t id = 1; id <= 3; id++)
        site_describe_peer(leader,
                           (repl__peer_info){.id = id, .rack = racks[id - 1], .broker_epoch = -1});
    site_append(leader, 0, 3);
    fetch_from(two, 1);
    fetch_from(three, 0);
    consumer->request.rack = repl__span_of("b");
    FROM(consumer, 0, "t-0>2");
    FROM(consumer, 2, "");
    consumer->request.rack = repl__span_of("c");
    FROM(consumer, 0, "t-0[0,1)");
    consumer->request.rack = repl__span_of("a");
    FROM(consumer, 0, "t-0[0,1)");
    leader_stop();
}

TEST(the_throttle_holds_back_only_followers_outside_the_isr)
{
    leader_start(0, "12");
    repl__assignment throttled = {
        .role = REPL__ROLE_LEADER, .leader_epoch = 1, .leader_throttled = true};
    OK(site_assign(leader, 0, throttled, "123", "12"));
    site_set(leader, "leader.replication.throttled.rate", "10");
    site_append(leader, 0, 20);
    FROM(two, 0, "t-0[0,20)");
    FROM(two, 10, "t-0[10,20)");
    FROM(three, 0, "t-0");
    world_advance(leader->w, 12000);
    FETCHES(three, "t-0[0,20)");
    ck_assert_uint_eq(site_counters(leader).replicated_out_bytes, 50 * BATCH_BYTES);
    leader_stop();
}

TEST(a_zstd_topic_needs_version_ten)
{
    leader_start(0, "1");
    site_set(leader, "compression.type", "zstd");
    consumer->version = 9;
    FROM(consumer, 0, "t-0!76");
    consumer->version = 10;
    FROM(consumer, 0, "t-0");
    leader_stop();
}

TEST(a_failed_read_harms_its_own_partition_alone)
{
    leader_start(0, "1");
    site_lead(leader, 1, 1, "1", "1");
    site_append(leader, 0, 2);
    site_append(leader, 1, 2);
    asker_want(consumer, "t", 0, 0);
    asker_want(consumer, "t", 1, 0);
    memfs_fail_only(leader->w->disk, "read_at", "t-0/", 1, EIO, true);
    FETCHES(consumer, "t-0!56 t-1[0,2)");
    ck_assert_ptr_nonnull(strstr(leader->w->messages, "t-0"));
    leader_stop();
}

static int64_t offset_at(int64_t timestamp, int32_t replica_id, int16_t expected_code)
{
    pending lookup;
    repl__offset_query query = {11, replica_id, -1, timestamp, false};
    ck_assert_int_eq(site_list_offset(leader, 0, query, &lookup), expected_code);
    return lookup.op.offset;
}

TEST_LOOP(list_offsets_answers_within_what_the_asker_may_see, 2)
{
    leader_start(_i, "12");
    int64_t now_ms = leader->w->wall_ms;
    pending write;
    const int64_t ages_ms[] = {300, 100, 200, 0};
    for (size_t i = 0; i < REPL__COUNT(ages_ms); i++)
        site_produce(leader, 0, (batch_spec){.records = 1, .timestamp = now_ms - ages_ms[i]}, 1,
                     &write);
    fetch_from(two, 3);
    ck_assert_int_eq(offset_at(REPL__QUERY_LATEST, -1, 0), 3);
    ck_assert_int_eq(offset_at(REPL__QUERY_LATEST, 2, 0), 4);
    ck_assert_int_eq(offset_at(REPL__QUERY_EARLIEST, -1, 0), 0);
    ck_assert_int_eq(offset_at(REPL__QUERY_EARLIEST_LOCAL, -1, 0), 0);
    ck_assert_int_eq(offset_at(REPL__QUERY_LATEST_TIERED, -1, 0), -1);
    ck_assert_int_eq(offset_at(REPL__QUERY_EARLIEST_PENDING_UPLOAD, -1, 0), -1);
    ck_assert_int_eq(offset_at(now_ms - 250, -1, 0), 1);
    ck_assert_int_eq(offset_at(now_ms, -1, 0), -1);
    ck_assert_int_eq(offset_at(REPL__QUERY_MAX_TIMESTAMP, 2, 0), 3);
    offset_at(-7, -1, KAFKA_UNSUPPORTED_VERSION);
    repl__offset_query old = {7, -1, -1, REPL__QUERY_EARLIEST_LOCAL, false};
    ck_assert_int_eq(site_list_offset(leader, 0, old, &write), KAFKA_UNSUPPORTED_VERSION);
    leader_stop();
}

TEST(a_new_leader_gives_no_end_until_its_watermark_reaches_its_epoch)
{
    leader_start(0, "12");
    site_append(leader, 0, 2);
    site_lead(leader, 0, 2, "123", "12");
    offset_at(REPL__QUERY_LATEST, -1, KAFKA_OFFSET_NOT_AVAILABLE);
    offset_at(1, -1, KAFKA_OFFSET_NOT_AVAILABLE);
    pending lookup;
    repl__offset_query old = {4, -1, -1, REPL__QUERY_LATEST, false};
    ck_assert_int_eq(site_list_offset(leader, 0, old, &lookup), KAFKA_LEADER_NOT_AVAILABLE);
    ck_assert_int_eq(offset_at(REPL__QUERY_LATEST, 2, 0), 2);
    fetch_from(two, 2);
    ck_assert_int_eq(site_list_offset(leader, 0, old, &lookup), KAFKA_NONE);
    ck_assert_int_eq(lookup.op.leader_epoch, 2);
    int32_t epoch;
    int64_t end;
    ck_assert_int_eq(repl__replica_epoch_end(leader->replicas[0], 2, 1, &epoch, &end), KAFKA_NONE);
    ck_assert(epoch == 1 && end == 2);
    ck_assert_int_eq(repl__replica_epoch_end(leader->replicas[0], 1, 1, &epoch, &end),
                     KAFKA_FENCED_LEADER_EPOCH);
    leader_stop();
}

TEST_LOOP(delete_records_waits_for_every_live_replica, 2)
{
    leader_start(_i, "12");
    site_append(leader, 0, 5);
    fetch_from(two, 4);
    pending deletion;
    ck_assert_int_eq(site_delete_records(leader, 0, 5, &deletion), KAFKA_OFFSET_OUT_OF_RANGE);
    site_delete_records(leader, 0, -1, &deletion);
    ck_assert_int_eq(offsets->start, 4);
    fetch_from(two, 4);
    ck_assert(!deletion.done);
    site_describe_peer(leader, (repl__peer_info){.id = 3, .broker_epoch = -1, .fenced = true});
    ck_assert(deletion.done && !deletion.op.kafka_code);
    ck_assert_int_eq(deletion.op.offset, 4);
    site_set(leader, "cleanup.policy", "compact");
    ck_assert_int_eq(site_delete_records(leader, 0, 4, &deletion), KAFKA_POLICY_VIOLATION);
    leader_stop();
}

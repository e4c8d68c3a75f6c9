#include "fetch/cache_state.h"
#include "host.h"

static host *h;
static asker *a;

static void start(size_t partitions)
{
    h = host_new(1, partitions);
    a = host_open_session(h, -1, (int32_t)partitions);
}

static void stop(void)
{
    asker_free(a);
    host_free(h);
}

TEST_LOOP(every_version_is_served_and_has_sessions_from_seven, 15)
{
    h = host_new(1, 2);
    a = asker_new(h->w, h->cache, -1);
    a->version = (int16_t)(4 + _i);
    host_append(h, 1, 3);
    asker_want(a, "t", 0, 0);
    asker_want(a, "t", 1, 1);
    FETCHES(a, "t-0 t-1[1,3)");
    ck_assert_int_eq(asker_result(a, "t", 0)->high_watermark, 0);
    ck_assert_int_eq(asker_result(a, "t", 1)->last_stable_offset, 3);
    ck_assert_int_eq(a->response.session_id > 0, a->version >= 7);
    ck_assert_uint_eq(host_metrics(h).cached_partitions, a->version >= 7 ? 2 : 0);
    stop();
}

TEST(an_increment_lists_only_partitions_with_news)
{
    start(3);
    FETCHES(a, "");
    host_append(h, 1, 2);
    FETCHES(a, "t-1[0,2)");
    FETCHES(a, "t-1[0,2)"); /* The server never advances the offset. */
    asker_want(a, "t", 1, 2);
    FETCHES(a, "");
    h->shelves[1].start = 1;
    host_changed(h, 1);
    FETCHES(a, "t-1");
    ck_assert_int_eq(asker_result(a, "t", 1)->log_start_offset, 1);
    h->shelves[1].stable = 1;
    host_changed(h, 1);
    FETCHES(a, "");
    stop();
}

TEST(partitions_are_added_and_then_forgotten)
{
    h = host_new(1, 3);
    a = host_open_session(h, -1, 1);
    asker_want(a, "t", 1, 0);
    asker_want(a, "t", 2, 0);
    asker_forget(a, "t", 2);
    asker_forget(a, "other", 7);
    FETCHES(a, "t-1");
    host_append(h, 2, 1);
    FETCHES(a, "");
    asker_forget(a, "t", 0);
    asker_forget(a, "t", 1);
    FETCHES(a, "");
    ck_assert_int_eq(a->response.session_id, 0);
    ck_assert_uint_eq(host_metrics(h).sessions, 0);
    ck_assert_uint_eq(host_metrics(h).cached_partitions, 0);
    stop();
}

TEST(a_wrong_id_epoch_or_naming_leaves_the_session_as_it_was)
{
    start(1);
    host_append(h, 0, 1);
    a->request.session_id ^= 1;
    FETCHES(a, "!70");
    a->request.session_id ^= 1;
    a->request.session_epoch++;
    asker_forget(a, "t", 0);
    FETCHES(a, "!71");
    ck_assert_int_eq(a->response.session_id, 0);
    a->request.session_epoch--;
    a->version = 12;
    FETCHES(a, "!106");
    a->version = 13;
    FETCHES(a, "t-0[0,1)");
    ck_assert_uint_eq(host_metrics(h).session_errors, 3);
    stop();
}

TEST(a_full_request_replaces_or_closes_the_session_it_names)
{
    start(2);
    int32_t first_id = a->request.session_id;
    a->request.session_epoch = 0;
    asker_want(a, "t", 1, 0);
    FETCHES(a, "t-1");
    ck_assert_int_ne(a->response.session_id, first_id);
    ck_assert_uint_eq(host_metrics(h).cached_partitions, 1);
    a->request.session_epoch = -1;
    asker_want(a, "t", 0, 0);
    FETCHES(a, "t-0");
    ck_assert_int_eq(a->response.session_id, 0);
    ck_assert_uint_eq(host_metrics(h).sessions, 0);
    ck_assert_uint_eq(host_metrics(h).evictions, 0);
    stop();
}

TEST(the_epoch_wraps_to_one)
{
    start(1);
    repl__cache_session_find(h->cache, a->request.session_id)->epoch = INT32_MAX;
    a->request.session_epoch = INT32_MAX;
    FETCHES(a, "");
    ck_assert_int_eq(a->request.session_epoch, 1);
    FETCHES(a, "");
    stop();
}

TEST(partitions_that_got_records_go_to_the_back)
{
    start(3);
    a->request.max_bytes = BATCH_BYTES;
    for (int32_t i = 0; i < 3; i++)
        host_append(h, i, 5);
    /* The starved ones report only a watermark, and keep their places. */
    FETCHES(a, "t-0[0,1) t-1 t-2");
    FETCHES(a, "t-1[0,1)");
    FETCHES(a, "t-2[0,1)");
    FETCHES(a, "t-0[0,1)");
    stop();
}

TEST(only_the_first_batch_of_a_response_may_exceed_the_limits)
{
    h = host_new(1, 3);
    a = asker_new(h->w, h->cache, -1);
    host_append(h, 1, 9);
    host_append(h, 2, 9);
    a->request.session_epoch = -1;
    for (int32_t i = 0; i < 3; i++)
        asker_want(a, "t", i, 0)->max_bytes = 0;
    FETCHES(a, "t-0 t-1[0,1) t-2");
    a->request.max_bytes = 5 * BATCH_BYTES + 99;
    asker_want(a, "t", 1, 0)->max_bytes = 3 * BATCH_BYTES + 50;
    asker_want(a, "t", 2, 0);
    FETCHES(a, "t-1[0,3) t-2[0,2)");
    host_set(h, "fetch.max.bytes", "1024");
    a->request.max_bytes = INT32_MAX;
    asker_want(a, "t", 1, 0);
    asker_want(a, "t", 2, 0);
    FETCHES(a, "t-1[0,9) t-2[0,1)");
    stop();
}

TEST(a_read_stops_at_the_bound_of_its_fetcher)
{
    start(1);
    asker *follower = host_open_session(h, 2, 1);
    h->shelves[0].stable = 1;
    h->shelves[0].watermark = 2;
    h->shelves[0].end = 3;
    host_changed(h, 0);
    FETCHES(follower, "t-0[0,3)");
    FETCHES(a, "t-0[0,2)");
    ck_assert_ptr_null(asker_result(a, "t", 0)->aborted.items);
    a->request.isolation_level = 1;
    FETCHES(a, "t-0[0,1)");
    ck_assert_uint_eq(asker_result(a, "t", 0)->aborted.count, 1);
    ck_assert_int_eq(asker_result(a, "t", 0)->aborted.items[0].producer_id, 9);
    asker_want(a, "t", 0, 1);
    FETCHES(a, "");
    a->request.isolation_level = 0;
    FETCHES(a, "t-0[1,2)");
    asker_free(follower);
    stop();
}

TEST(a_cached_leader_epoch_is_fenced_and_names_the_new_leader)
{
    start(1);
    asker_want(a, "t", 0, 0)->current_leader_epoch = 0;
    FETCHES(a, "");
    h->shelves[0].leader_epoch = 1;
    host_changed(h, 0);
    FETCHES(a, "t-0!74");
    ck_assert_int_eq(asker_result(a, "t", 0)->high_watermark, -1);
    ck_assert_int_eq(asker_result(a, "t", 0)->leader.id, 5);
    ck_assert_uint_eq(a->response.endpoints.count, 1);
    ck_assert(repl__span_is(a->response.endpoints.items[0].host, "five.test"));
    /* The first healthy result after an error is sent, though no offset has moved. */
    asker_want(a, "t", 0, 0)->current_leader_epoch = 1;
    FETCHES(a, "t-0");
    FETCHES(a, "");
    stop();
}

TEST(a_throttled_increment_keeps_its_session_and_a_full_one_gets_none)
{
    start(1);
    int32_t id = a->request.session_id;
    host_append(h, 0, 1);
    a->throttle_ms = 30;
    FETCHES(a, "");
    ck_assert_int_eq(a->response.session_id, id);
    ck_assert_int_eq(a->response.throttle_ms, 30);
    a->throttle_ms = 0;
    FETCHES(a, "t-0[0,1)");
    a->throttle_ms = 30;
    a->request.session_epoch = 0;
    asker_want(a, "t", 0, 0);
    FETCHES(a, "");
    ck_assert_int_eq(a->response.session_id, 0);
    stop();
}

TEST(a_session_survives_unknown_and_recreated_topics)
{
    start(1);
    asker_want(a, "t#2", 0, 0);
    asker_want(a, "t", 1, 0);
    FETCHES(a, "t#2-0!100 t-1!3");
    asker_forget(a, "t", 1);
    repl_fetch_partition_free(h->shelves[0].handle);
    host_add(h, "t#2", 0);
    FETCHES(a, "t-0!100 t#2-0");
    asker_forget(a, "t", 0);
    host_append(h, 0, 1);
    FETCHES(a, "t#2-0[0,1)");
    stop();
}

TEST(a_preferred_replica_alone_is_news)
{
    start(2);
    h->shelves[1].preferred_replica = 3;
    host_changed(h, 1);
    a->request.max_wait_ms = 500;
    FETCHES(a, "t-1>3");
    stop();
}

TEST(old_versions_get_a_storage_error_that_they_know)
{
    h = host_new(1, 1);
    a = asker_new(h->w, h->cache, -1);
    h->shelves[0].kafka_code = KAFKA_KAFKA_STORAGE_ERROR;
    a->version = 5;
    asker_want(a, "t", 0, 0);
    FETCHES(a, "t-0!6");
    a->version = 6;
    asker_want(a, "t", 0, 0);
    FETCHES(a, "t-0!56");
    stop();
}

TEST(only_a_peer_may_act_as_a_follower)
{
    start(1);
    asker *follower = host_open_session(h, 2, 1);
    int64_t arrivals = h->shelves[0].arrivals;
    a->request.session_id = follower->request.session_id;
    FETCHES(a, "!70");
    a->replica_id = 2;
    a->request.session_epoch = 0;
    asker_want(a, "t", 0, 0);
    FETCHES(a, "!31");
    ck_assert_int_eq(asker_result(a, "t", 0)->error, KAFKA_CLUSTER_AUTHORIZATION_FAILED);
    ck_assert_int_eq(h->shelves[0].arrivals, arrivals);
    FETCHES(follower, "");
    asker_free(follower);
    stop();
}

TEST(a_follower_is_credited_for_the_rounds_that_skipped_it)
{
    h = host_new(1, 3);
    a = host_open_session(h, 2, 3);
    host_changed(h, 0);
    ck_assert_int_eq(h->shelves[0].current_ms, -1);
    world_advance(h->w, 700);
    int64_t asked_ms = h->w->now_ms;
    FETCHES(a, "");
    world_advance(h->w, 50);
    host_append(h, 0, 1);
    ck_assert_int_eq(h->shelves[0].current_ms, -1); /* That round did read it. */
    asker_forget(a, "t", 1);
    FETCHES(a, "t-0[0,1)");
    ck_assert_int_eq(h->shelves[1].current_ms, asked_ms);
    a->request.session_epoch = -1;
    FETCHES(a, "");
    ck_assert_int_eq(h->shelves[2].current_ms, asked_ms + 50);
    stop();
}

TEST_LOOP(an_idle_round_visits_nothing_and_allocates_nothing, 2)
{
    size_t count = _i ? 100000 : 100;
    h = host_new(1, count);
    a = host_open_session(h, 2, (int32_t)count);
    a->request.max_wait_ms = 500;
    uint64_t allocations = 0;
    for (int round = 0; round < 6; round++) {
        if (round == 2)
            allocations = h->w->allocations;
        FETCHES(a, "waiting");
        world_advance(h->w, 500);
        RECEIVES(a, "");
    }
    ck_assert_uint_eq(host_metrics(h).partitions_visited, count);
    ck_assert_uint_eq(h->w->allocations, allocations);
    host_append(h, 42, 1);
    FETCHES(a, "t-42[0,1)");
    ck_assert_uint_eq(host_metrics(h).partitions_visited, count + 1);
    stop();
}

TEST(steady_requests_without_a_session_allocate_nothing)
{
    start(50);
    a->request.session_epoch = -1;
    host_append(h, 3, 4);
    uint64_t allocations = 0;
    for (int round = 0; round < 8; round++) {
        if (round == 4)
            allocations = h->w->allocations;
        for (int32_t i = 0; i < 50; i++)
            asker_want(a, "t", i, 0);
        ck_assert(asker_send(a));
    }
    ck_assert_uint_eq(h->w->allocations, allocations);
    stop();
}

TEST(consumers_sleep_through_appends_that_are_not_committed)
{
    start(1);
    uint64_t visited = host_metrics(h).partitions_visited;
    h->shelves[0].end++;
    OK(repl_fetch_partition_changed(h->shelves[0].handle, REPL_FETCH_END_ONLY, ERR));
    FETCHES(a, "");
    ck_assert_uint_eq(host_metrics(h).partitions_visited, visited);
    stop();
}

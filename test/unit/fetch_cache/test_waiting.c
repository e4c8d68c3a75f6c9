#include "host.h"

#define WAIT_MS 500

static host *h;
static asker *a;

static void start(size_t partitions)
{
    h = host_new(1, partitions);
    a = host_open_session(h, -1, (int32_t)partitions);
    a->request.max_wait_ms = WAIT_MS;
}

static void stop(void)
{
    asker_free(a);
    host_free(h);
}

TEST(an_empty_increment_waits_for_its_time_and_raises_an_event)
{
    start(2);
    FETCHES(a, "waiting");
    ck_assert_uint_eq(host_metrics(h).waiting_requests, 1);
    world_advance(h->w, WAIT_MS - 1);
    RECEIVES(a, "waiting");
    repl_event event = {.size = sizeof event};
    ck_assert_int_eq(repl_engine_next_event(h->w->engine, &event), REPL_EEND);
    world_advance(h->w, 1);
    OK(repl_engine_next_event(h->w->engine, &event));
    ck_assert_uint_eq(event.kind, REPL_EVENT_FETCH_ANSWERED);
    ck_assert_ptr_eq(repl_fetch_channel_user(event.subject), a);
    RECEIVES(a, "");
    ck_assert_int_eq(repl_engine_timeout_ms(h->w->engine), -1);
    stop();
}

TEST(min_bytes_adds_up_over_partitions_and_each_change_costs_one_visit)
{
    start(20);
    a->request.min_bytes = 4 * BATCH_BYTES;
    FETCHES(a, "waiting");
    uint64_t visited = host_metrics(h).partitions_visited;
    host_append(h, 7, 1);
    host_append(h, 7, 1);
    host_append(h, 3, 1);
    RECEIVES(a, "waiting");
    ck_assert_uint_eq(host_metrics(h).partitions_visited, visited + 3);
    host_append(h, 9, 1);
    RECEIVES(a, "t-3[0,1) t-7[0,2) t-9[0,1)");
    stop();
}

TEST(a_partition_counts_for_no_more_than_its_limit)
{
    start(2);
    a->request.min_bytes = 3 * BATCH_BYTES;
    asker_want(a, "t", 0, 0)->max_bytes = 2 * BATCH_BYTES;
    FETCHES(a, "waiting");
    host_append(h, 0, 10);
    RECEIVES(a, "waiting");
    host_append(h, 1, 1);
    RECEIVES(a, "t-0[0,2) t-1[0,1)");
    stop();
}

TEST(min_bytes_is_met_when_the_next_batch_would_pass_the_limit)
{
    start(1);
    a->request.min_bytes = a->request.max_bytes = BATCH_BYTES + 50;
    host_append(h, 0, 2);
    FETCHES(a, "t-0[0,1)");
    stop();
}

TEST(a_watermark_seen_before_the_wait_is_still_in_the_reply)
{
    start(1);
    asker *follower = host_open_session(h, 2, 1);
    h->shelves[0].end = 4;
    asker_want(follower, "t", 0, 4);
    FETCHES(follower, "");
    follower->request.max_wait_ms = WAIT_MS;
    h->shelves[0].watermark = 3;
    host_changed(h, 0);
    FETCHES(follower, "waiting");
    host_changed(h, 0);
    RECEIVES(follower, "waiting");
    world_advance(h->w, WAIT_MS);
    RECEIVES(follower, "t-0");
    ck_assert_int_eq(asker_result(follower, "t", 0)->high_watermark, 3);
    asker_free(follower);
    stop();
}

TEST(errors_end_the_wait_but_unknown_partitions_only_if_all_are)
{
    start(2);
    asker_want(a, "u", 0, 0);
    FETCHES(a, "waiting");
    h->shelves[1].kafka_code = KAFKA_NOT_LEADER_OR_FOLLOWER;
    host_changed(h, 1);
    RECEIVES(a, "t-1!6 u-0!100");
    FETCHES(a, "t-1!6 u-0!100");
    asker_forget(a, "t", 1);
    FETCHES(a, "waiting");
    repl_fetch_partition_free(h->shelves[0].handle);
    RECEIVES(a, "t-0!3 u-0!100");
    FETCHES(a, "t-0!3 u-0!100");
    stop();
}

TEST(a_newer_request_ends_the_one_that_waits_and_gets_the_news)
{
    start(1);
    FETCHES(a, "waiting");
    asker *retry = asker_new(h->w, h->cache, -1);
    retry->request.session_id = a->request.session_id;
    retry->request.session_epoch = a->request.session_epoch + 1;
    retry->request.max_wait_ms = WAIT_MS;
    FETCHES(retry, "waiting");
    RECEIVES(a, "!71");
    host_append(h, 0, 1);
    RECEIVES(retry, "t-0[0,1)");
    asker_free(retry);
    stop();
}

TEST(a_closed_channel_leaves_its_session_usable)
{
    start(1);
    a->request.min_bytes = 2 * BATCH_BYTES;
    host_append(h, 0, 1);
    FETCHES(a, "waiting");
    asker *next = asker_new(h->w, h->cache, -1);
    next->request.session_id = a->request.session_id;
    next->request.session_epoch = a->request.session_epoch + 1;
    asker_free(a);
    a = next;
    ck_assert_uint_eq(host_metrics(h).waiting_requests, 0);
    FETCHES(a, "t-0[0,1)");
    stop();
}

TEST(pending_records_are_awaited_even_with_no_wait_but_delay_no_others)
{
    start(2);
    a->request.max_wait_ms = a->request.min_bytes = 0;
    h->shelves[0].flags = REPL_FETCH_PENDING;
    host_append(h, 0, 1);
    FETCHES(a, "waiting");
    world_advance(h->w, 500);
    RECEIVES(a, "t-0");
    host_append(h, 1, 1);
    FETCHES(a, "t-1[0,1)");
    asker_want(a, "t", 1, 1);
    FETCHES(a, "waiting");
    h->shelves[0].flags = 0;
    host_changed(h, 0);
    RECEIVES(a, "t-0[0,1)");
    stop();
}

TEST(urgent_records_do_not_wait_for_min_bytes)
{
    start(1);
    a->request.min_bytes = 10 * BATCH_BYTES;
    FETCHES(a, "waiting");
    h->shelves[0].flags = REPL_FETCH_URGENT;
    host_append(h, 0, 1);
    RECEIVES(a, "t-0[0,1)");
    stop();
}

static void append_to_the_first(host *reader)
{
    reader->during_read = NULL;
    host_append(reader, 0, 1);
    FAILS(repl_fetch_channel_serve(a->channel, "", 0, 0, ERR), REPL_EMISUSE, "");
}

TEST(a_change_made_during_a_read_is_not_lost)
{
    start(2);
    host_changed(h, 1);
    h->during_read = append_to_the_first;
    FETCHES(a, "t-0[0,1)");
    stop();
}

TEST(full_requests_that_wait_are_bounded_in_partitions)
{
    start(3);
    host_set(h, "repl.fetch.request.max.partitions", "3");
    asker *second = asker_new(h->w, h->cache, -1);
    second->request.max_wait_ms = WAIT_MS;
    a->request.session_epoch = -1;
    for (int32_t i = 0; i < 2; i++) {
        asker_want(a, "t", i, 0);
        asker_want(second, "t", i, 0);
    }
    FETCHES(a, "waiting");
    FETCHES(second, "t-0 t-1");
    for (int32_t i = 0; i < 4; i++)
        asker_want(second, "t", i, 0);
    const repl__buffer *frame = asker_frame(second);
    FAILS(repl_fetch_channel_serve(second->channel, frame->data, frame->length, 0, ERR),
          REPL_ELIMIT, "repl.fetch.request.max.partitions");
    FAILS(repl_fetch_channel_serve(a->channel, frame->data, frame->length, 0, ERR), REPL_EMISUSE,
          "still waiting");
    asker_free(second);
    stop();
}

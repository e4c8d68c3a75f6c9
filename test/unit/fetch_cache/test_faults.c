#include "host.h"

TEST(wrong_arguments_are_named)
{
    host *h = host_new(1, 1);
    repl_fetch_partition *partition;
    repl_uuid id = asker_topic_id("t");
    FAILS(repl_fetch_partition_new(h->cache, "t", 0, NULL, NULL, &partition, ERR), REPL_EEXIST,
          "t-0");
    FAILS(repl_fetch_partition_new(h->cache, "u", 0, &id, NULL, &partition, ERR), REPL_EEXIST,
          "u-0");
    FAILS(repl_fetch_partition_new(h->cache, "a/b", 0, NULL, NULL, &partition, ERR), REPL_EINVAL,
          "topic name");
    FAILS(repl_fetch_partition_new(h->cache, "t", -1, NULL, NULL, &partition, ERR), REPL_EINVAL,
          "negative");
    ck_assert_ptr_null(partition);
    repl_fetch_cache *cache;
    repl_fetch_storage storage = {.size = sizeof storage};
    FAILS(repl_fetch_cache_new(h->w->engine, &storage, &cache, ERR), REPL_EINVAL, "read hook");
    host_free(h);
}

TEST(a_cut_or_foreign_frame_is_refused_and_harms_no_session)
{
    host *h = host_new(1, 2);
    asker *a = host_open_session(h, -1, 2);
    asker_want(a, "t", 1, 0);
    const repl__buffer *frame = asker_frame(a);
    for (size_t length = 4; length < frame->length; length++) {
        repl__store_i32(frame->data, (int32_t)length - 4);
        FAILS(repl_fetch_channel_serve(a->channel, frame->data, length, 0, ERR), REPL_EPROTOCOL,
              "");
    }
    repl__store_i32(frame->data, (int32_t)frame->length - 4);
    repl__store_i16(frame->data + 6, 3);
    FAILS(repl_fetch_channel_serve(a->channel, frame->data, frame->length, 0, ERR),
          REPL_EUNSUPPORTED, "Fetch");
    repl__store_i16(frame->data + 4, 0);
    FAILS(repl_fetch_channel_serve(a->channel, frame->data, frame->length, 0, ERR), REPL_EPROTOCOL,
          "not a Fetch");
    ck_assert_uint_eq(repl_output_pending(a->output), 0);
    FETCHES(a, "");
    asker_free(a);
    host_free(h);
}

TEST(bytes_that_are_no_batch_fail_their_partition_alone)
{
    host *h = host_new(1, 2);
    asker *a = host_open_session(h, -1, 2);
    host_append(h, 0, 2);
    host_append(h, 1, 1);
    memset(h->batches + BATCH_BYTES, 0xff, BATCH_BYTES);
    asker_want(a, "t", 0, 1);
    FETCHES(a, "t-0!2 t-1[0,1)");
    asker_free(a);
    host_free(h);
}

/* Returns whether the request went through; otherwise it has sent nothing. */
static bool try_fetch(host *h, asker *a, int32_t woken_by)
{
    const repl__buffer *frame = asker_frame(a);
    int rc = repl_fetch_channel_serve(a->channel, frame->data, frame->length, 0, ERR);
    if (!rc) {
        host_append(h, woken_by, 50);
        rc = repl_fetch_channel_status(a->channel, ERR);
    }
    if (!rc)
        return asker_poll(a);
    ck_assert_int_eq(rc, REPL_ENOMEM);
    ck_assert_uint_eq(repl_output_pending(a->output), 0);
    return false;
}

TEST_LOOP(any_allocation_may_fail, 2)
{
    bool reached = true;
    for (uint64_t nth = 1; reached; nth++) {
        host *h = host_new(1, 2);
        asker *a = asker_new(h->w, h->cache, 2);
        a->request.max_wait_ms = 500;
        h->w->fail_allocation = h->w->allocations + nth;
        h->w->keep_failing = _i;
        repl_fetch_partition *extra;
        repl_uuid id = asker_topic_id("v");
        int rc = repl_fetch_partition_new(h->cache, "v", 0, &id, &h->shelves[0], &extra, ERR);
        ck_assert(rc == (extra ? 0 : REPL_ENOMEM));
        asker_want(a, "t", 0, 0);
        asker_want(a, "u", 0, 0);
        if (try_fetch(h, a, 0)) {
            ck_assert_str_eq(asker_summary(a), "t-0[0,50) u-0!100");
            asker_want(a, "t", 0, 50);
            asker_want(a, "t", 1, 0);
            if (try_fetch(h, a, 1))
                ck_assert_ptr_nonnull(strstr(asker_summary(a), "t-1[0,50)"));
        }
        reached = h->w->allocations >= h->w->fail_allocation;
        h->w->fail_allocation = 0;
        a->request.session_epoch = 0;
        a->request.max_wait_ms = 0;
        h->shelves[0].end = 51;
        asker_want(a, "t", 0, 50);
        FETCHES(a, "t-0[50,51)");
        ck_assert_uint_eq(host_metrics(h).cached_partitions, 1);
        asker_free(a);
        host_free(h);
    }
}

#include <stdio.h>

#include "base/engine.h"
#include "record/build.h"
#include "site.h"

static bucket store;

static void finish(site *s)
{
    site_free(s);
    bucket_clear(&store);
}

static repl__tier_query query_at(int64_t offset, size_t max_bytes)
{
    return (repl__tier_query){.offset = offset, .max_bytes = max_bytes, .at_least_one = true};
}

TEST(every_offset_is_found_whatever_the_block_size)
{
    static const char *const block_sizes[] = {"256", "339", "340", "341", "100000"};
    site *s = site_with_segments(&store, 0, 3);
    for (size_t i = 0; i < REPL__COUNT(block_sizes); i++) {
        site_set(s, "repl.tier.block.bytes", block_sizes[i]);
        for (int64_t offset = 29; offset >= 0; offset--) {
            repl__tier_records records;
            OK(site_read(s, offset, 1, &records));
            ck_assert_uint_eq(records.length, BATCH_BYTES);
            ck_assert_int_eq(repl__batch_base_offset(records.data), offset);
        }
        site_expect_whole(s);
    }
    finish(s);
}

TEST(only_a_first_batch_may_exceed_the_limit_and_none_passes_the_end_offset)
{
    site *s = site_with_segments(&store, 0, 1);
    repl__tier_records records;
    OK(site_read(s, 0, 2 * BATCH_BYTES + 1, &records));
    ck_assert_uint_eq(records.length, (size_t)2 * BATCH_BYTES);
    OK(site_try_read(s, (repl__tier_query){.offset = 0, .max_bytes = BATCH_BYTES - 1}, &records));
    ck_assert_uint_eq(records.length, 0);
    ck_assert_int_eq(records.next_offset, 0);
    OK(site_try_read(s, query_at(0, BATCH_BYTES - 1), &records));
    ck_assert_uint_eq(records.length, BATCH_BYTES);
    OK(site_try_read(s, (repl__tier_query){.offset = 1, .end_offset = 3, .max_bytes = 1000},
                     &records));
    ck_assert_int_eq(records.next_offset, 3);
    finish(s);
}

TEST(an_offset_below_the_start_is_out_of_range)
{
    site *s = site_with_segments(&store, 0, 3);
    OK(repl_log_delete_before(s->log, 15, ERR));
    repl__tier_records records;
    FAILS(site_read(s, 14, 1000, &records), REPL_ERANGE, "starts at offset 15");
    ck_assert_int_eq(site_find_time(s, 0), 15);
    site_expect_whole(s);
    finish(s);
}

TEST(a_gap_at_a_segment_s_end_leads_on_to_the_next_batch)
{
    site *s = site_new(&store, 1, 0);
    site_write(s, 0, 1);
    uint8_t batch[BATCH_BYTES];
    size_t length = 0;
    int64_t offset = 0;
    OK(repl_log_read(s->log, &offset, REPL_READ_APPENDED, batch, sizeof batch, &length, ERR));
    site_close(s);
    for (offset = 10; offset <= 30; offset += 10) {
        repl__batch_stamp(batch, offset, 0);
        char path[50];
        snprintf(path, sizeof path, "/data/t-0/%020d.log", (int)offset);
        memfs_put(s->w->disk, path, batch, length);
    }
    memfs_put(s->w->disk, "/data/t-0/repl.compacted", "", 0);
    site_open(s);
    site_set(s, "local.retention.bytes", "170");
    site_lead(s, 0);
    ck_assert_int_eq(offsets(s)->local_start, 30);
    repl__tier_records records;
    OK(site_read(s, 15, 1000, &records));
    ck_assert_int_eq(repl__batch_base_offset(records.data), 20);
    OK(site_read(s, 21, 1000, &records));
    ck_assert_uint_eq(records.length, 0);
    ck_assert_int_eq(records.next_offset, 30);
    finish(s);
}

TEST(a_segment_that_straddles_a_divergence_is_read_only_up_to_the_local_start)
{
    site *s = site_with_segments(&store, 0, 0);
    site_segment(s, 0, 20);
    site *other = site_new(&store, 2, 0);
    other->timestamp = s->w->wall_ms;
    site_segment(other, 0, 10);
    site_wait(other);
    site_set(other, "local.retention.bytes", "-1");
    site_write(other, 0, 10);
    site_set(other, "local.retention.bytes", "1700");
    site_wait(other);
    ck_assert_int_eq(offsets(other)->local_start, 10);
    site_free(s);

    site_truncate(other, 15);
    site_write(other, 1, 10);
    OK(repl_log_set_watermark(other->log, 25, ERR));
    site_lead(other, 1);
    repl__tier_records records;
    OK(site_read(other, 9, 100000, &records));
    ck_assert_int_eq(records.next_offset, 10);
    site_set(other, "local.retention.bytes", "0");
    site_wait(other);
    ck_assert_int_eq(offsets(other)->local_start, 25);
    site_expect_whole(other);
    finish(other);
}

static bool lists_abort(const repl__tier_records *records, int64_t producer_id, int64_t first)
{
    size_t count = 0;
    for (size_t i = 0; i < records->abort_count; i++)
        count += records->aborts[i].producer_id == producer_id &&
                 records->aborts[i].first_offset == first;
    return count == 1;
}

TEST(aborts_are_found_where_their_markers_lie)
{
    site *s = site_new(&store, 1, 0);
    site_write(s, 0, 3);
    OK(site_produce(s, 7, 0, REPL_BATCH_TRANSACTIONAL, NULL));
    OK(site_produce(s, 8, 0, REPL_BATCH_TRANSACTIONAL, NULL));
    OK(site_produce(s, 9, 0, REPL_BATCH_TRANSACTIONAL, NULL));
    for (int i = 0; i < 6; i++)
        site_segment(s, 0, 4);
    site_end_transaction(s, 7, 0);
    site_end_transaction(s, 9, REPL_MARKER_COMMIT);
    site_segment(s, 0, 4);
    site_end_transaction(s, 8, 0);
    site_set(s, "local.retention.bytes", "1");
    site_lead(s, 0);
    ck_assert_int_eq(offsets(s)->local_start, 36);

    client_fail(&s->user, GETS, ".indexes", FAULT_NONE, 0);
    repl__tier_records records;
    OK(site_read(s, 0, 1024, &records));
    ck_assert_uint_eq(records.abort_count, 2);
    ck_assert(lists_abort(&records, 7, 3) && lists_abort(&records, 8, 4));
    ck_assert_uint_eq(s->user.matched, 1); /* Segments with no aborts cost nothing. */
    OK(site_read(s, 1, 1, &records));
    ck_assert_uint_eq(records.abort_count, 0);
    /* The index points before offset 4, and the list still covers the last batch sent. */
    OK(site_read(s, 3, (size_t)2 * BATCH_BYTES, &records));
    ck_assert(lists_abort(&records, 8, 4));
    OK(site_read(s, 33, 1, &records));
    ck_assert(records.abort_count == 1 && lists_abort(&records, 8, 4));
    finish(s);
}

TEST(times_are_found_though_they_do_not_rise_and_unfinished_segments_are_skipped)
{
    static const int64_t first_times[] = {5000, 9000, 2000, 12000};
    site *s = site_with_segments(&store, 0, 0);
    site_set(s, "local.retention.bytes", "1");
    client_fail(&s->user, PUTS | REMOVES, ".rsm-manifest", FAULT_FATAL, 2);
    for (size_t i = 0; i < REPL__COUNT(first_times); i++) {
        for (int j = 0; j < 10; j++) {
            s->timestamp = first_times[i] + (int64_t)10 * j;
            site_write(s, 0, 1);
        }
        site_roll(s);
    }
    site_set(s, "local.retention.bytes", "0");
    site_wait(s);
    ck_assert_int_eq(site_find_time(s, 1), 0);
    for (int j = 0; j < 10; j++)
        ck_assert_int_eq(site_find_time(s, 9000 + (int64_t)10 * j - j % 2), 10 + j);
    ck_assert_int_eq(site_find_time(s, 9091), 30);
    ck_assert_int_eq(site_find_time(s, 12091), -1);
    finish(s);
}

TEST(a_batch_that_expands_to_megabytes_is_searched_by_a_job)
{
    static const uint8_t zeros[2 << 20];
    site *s = site_with_segments(&store, REPL_ENV_HOST_JOBS, 0);
    repl__buffer batch = repl__buffer_on(&s->w->engine->env.mem);
    repl__build build = repl__build_on(&batch);
    build.codec = REPL_CODEC_GZIP;
    repl__build_add(&build, 5000, NULL, 0, zeros, sizeof zeros);
    repl__build_add(&build, 5010, NULL, 0, zeros, 1);
    OK(repl__build_finish(&build, repl__engine_codecs(s->w->engine), ERR));
    OK(repl_log_append(s->log, batch.data, batch.length, NULL, ERR));
    repl__buffer_release(&batch);
    site_roll(s);
    site_wait(s);
    ck_assert_int_eq(offsets(s)->local_start, 2);
    ck_assert_int_eq(site_find_time(s, 5005), 1);
    ck_assert_uint_le(repl__engine_codecs(s->w->engine)->expanded_bytes, 1 << 20);
    finish(s);
}

TEST_LOOP(a_short_or_garbled_download_is_fetched_again, 6)
{
    static const char *const keys[] = {".log", ".indexes", "-commit-"};
    site *s = site_with_segments(&store, 0, 1);
    site_close(s);
    site_open(s);
    site_set(s, "repl.tier.block.bytes", "1700");
    client_fail(&s->user, GETS, keys[_i % 3], _i < 3 ? FAULT_SHORT : FAULT_GARBLE, 1);
    repl__tier_records records;
    OK(site_read(s, 9, 1000, &records));
    ck_assert_int_eq(repl__batch_base_offset(records.data), 9);
    ck_assert_uint_ge(s->user.matched, 2);
    finish(s);
}

TEST_LOOP(damage_in_the_store_is_an_error_and_what_lies_before_it_is_served, 5)
{
    static const size_t flipped_bytes[] = {100, REPL__BATCH_LENGTH_AT, REPL__BATCH_MAGIC_AT, 6, 13};
    site *s = site_with_segments(&store, 0, 1);
    bucket_find(&store, ".log")->data[(size_t)4 * BATCH_BYTES + flipped_bytes[_i]] ^= 0x40;
    repl__tier_records records;
    OK(site_read(s, 0, 1000, &records));
    ck_assert_int_eq(records.next_offset, 4);
    FAILS(site_read(s, 4, 1000, &records), REPL_ECORRUPT, ".log, position 680");
    finish(s);
}

TEST(a_lost_or_cut_object_is_an_error_and_never_an_end)
{
    site *s = site_with_segments(&store, 0, 2);
    repl__tier_records records;
    bucket_find(&store, ".log")->length = 100;
    FAILS(site_read(s, 0, 1000, &records), REPL_ECORRUPT, "wrong length");
    bucket_remove(&store, ".log");
    FAILS(site_read(s, 10, 1000, &records), REPL_ECORRUPT, "no such object");
    client_fail(&s->user, GETS, "", FAULT_FATAL, FOR_EVER);
    FAILS(site_read(s, 10, 1000, &records), REPL_EIO, "injected fault");
    finish(s);
}

TEST(a_download_outlives_the_reader_who_gave_up_and_is_shared)
{
    site *s = site_with_segments(&store, 0, 1);
    client_fail(&s->user, GETS, "", FAULT_HOLD, FOR_EVER);
    repl__tier_records records;
    repl__tier_query committed = query_at(0, 500);
    committed.committed = true;
    for (int i = 0; i < 5; i++) {
        ck_assert_int_eq(site_try_read(s, query_at(0, 500), &records), REPL_EAGAIN);
        ck_assert_int_eq(site_try_read(s, committed, &records), REPL_EAGAIN);
        world_advance(s->w, 500);
    }
    ck_assert_uint_eq(client_release(&s->user), 1);
    world_advance(s->w, 20000);
    OK(site_try_read(s, query_at(0, 500), &records));
    ck_assert_uint_eq(s->user.matched, 1);
    finish(s);
}

TEST(a_stuck_read_lane_delays_neither_copying_nor_listing)
{
    site *s = site_with_segments(&store, 0, 4);
    site_set(s, "remote.log.reader.threads", "2");
    client_fail(&s->user, GETS, ".log", FAULT_HOLD, FOR_EVER);
    repl__tier_records records;
    for (int64_t offset = 0; offset < 40; offset += 10)
        ck_assert_int_eq(site_try_read(s, query_at(offset, 500), &records), REPL_EAGAIN);
    ck_assert_uint_eq(s->user.held_count, 2);
    client_mend(&s->user);
    site_lead(s, 1);
    site_segment(s, 1, 10);
    ck_assert_int_eq(offsets(s)->local_start, 50);
    client_fail(&s->user, GETS, ".log", FAULT_HOLD, FOR_EVER);
    site_wait(s);
    ck_assert_uint_eq(s->user.held_count, 4); /* A host that completes nothing is not flooded. */
    client_mend(&s->user);
    site_expect_whole(s);
    finish(s);
}

TEST(a_change_of_role_wakes_whoever_waits)
{
    site *s = site_with_segments(&store, 0, 1);
    client_fail(&s->user, GETS, "", FAULT_HOLD, 1);
    repl__tier_records records;
    ck_assert_int_eq(site_try_read(s, query_at(0, 500), &records), REPL_EAGAIN);
    size_t wakes = s->wakes;
    site_follow(s);
    ck_assert_uint_gt(s->wakes, wakes);
    finish(s);
}

TEST(a_sequential_reader_is_read_ahead_of_and_needs_no_index)
{
    site *s = site_with_segments(&store, 0, 8);
    client_fail(&s->user, GETS, "", FAULT_NONE, 0);
    repl__tier_records records;
    size_t waits = 0;
    for (int64_t offset = 0; offset < 80; offset = records.next_offset) {
        int rc;
        while ((rc = site_try_read(s, query_at(offset, 340), &records)) == REPL_EAGAIN)
            waits++;
        OK(rc);
    }
    ck_assert_uint_eq(waits, 1);
    ck_assert_uint_eq(s->user.matched, 16);
    finish(s);
}

TEST(many_readers_share_a_cache_smaller_than_a_block_each)
{
    site *s = site_with_segments(&store, 0, 12);
    site_set(s, "repl.tier.cache.bytes", "2048");
    site_set(s, "remote.log.reader.max.pending.tasks", "5");
    client_fail(&s->user, GETS, "", FAULT_HOLD, FOR_EVER);
    int64_t next[12];
    for (int64_t i = 0; i < 12; i++)
        next[i] = 10 * i + 1;
    for (int round = 0, unfinished = 1; unfinished; round++) {
        ck_assert_int_lt(round, 500);
        unfinished = 0;
        for (int64_t i = 0; i < 12; i++) {
            repl__tier_records records;
            if (next[i] < 10 * i + 10 && site_try_read(s, query_at(next[i], 600), &records) == 0)
                next[i] = records.next_offset;
            unfinished += next[i] < 10 * i + 10;
        }
        uint64_t downloading = 0;
        for (size_t i = 0; i < s->user.held_count; i++)
            downloading += s->user.held[i].length;
        ck_assert_uint_le(downloading, 2048);
        client_release(&s->user);
    }
    finish(s);
}

TEST(memory_does_not_grow_with_what_is_read)
{
    site *s = site_with_segments(&store, 0, 0);
    site_segment(s, 0, 1500);
    site_set(s, "repl.tier.cache.bytes", "8192");
    size_t before = s->w->peak_bytes = s->w->live_bytes;
    site_expect_whole(s);
    ck_assert_uint_lt(s->w->peak_bytes - before, 40000);
    finish(s);
}

TEST(the_fetch_quota_holds_reads_back_without_an_error)
{
    site *s = site_with_segments(&store, 0, 2);
    site_set(s, "remote.log.manager.fetch.max.bytes.per.second", "50");
    repl__tier_records records;
    int64_t began_ms = s->w->now_ms;
    OK(site_read(s, 0, 1000, &records));
    ck_assert_int_eq(s->w->now_ms, began_ms);
    OK(site_read(s, records.next_offset, 1000, &records));
    ck_assert_int_ge(s->w->now_ms - began_ms, 10000);
    finish(s);
}

#include "unit/reader/cluster.h"

#include "record/control.h"

static void assign(int64_t offset)
{
    OK(repl_reader_assign(the.reader, "t", 0, offset, ERR));
}

TEST_LOOP(plain_and_compressed_batches_come_in_order_from_any_offset, 9)
{
    static const char all[] = "0 1 2 3 4 5 6 7 8";
    cluster_start(0);
    cluster_append(REPL_CODEC_GZIP, 3);
    cluster_append(REPL_CODEC_NONE, 2);
    cluster_append(REPL_CODEC_LZ4, 4);
    the.most_bytes = _i % 2 ? 150 : SIZE_MAX;
    assign(_i);
    READS(all + 2 * _i);
    cluster_finish();
}

TEST(no_fetch_starts_while_a_reply_is_being_delivered)
{
    cluster_start(0);
    cluster_append(REPL_CODEC_GZIP, 2);
    assign(REPL_READER_EARLIEST);
    ck_assert_int_eq(cluster_next(), 0);
    ck_assert_int_eq(cluster_next(), 1);
    ck_assert(the.fetches[1] == 1 && !puppet_waiting(the.brokers[1], &repl__fetch_api));
    READS("");
    const repl__fetch_request *next = puppet_expect(the.brokers[1], &repl__fetch_api)->body;
    ck_assert_int_eq(next->topics.items->partitions.items->fetch_offset, 2);
    cluster_finish();
}

TEST(the_position_passes_gaps_compacted_tails_and_empty_batches)
{
    cluster_start(0);
    repl__build build = cluster_batch(REPL_CODEC_GZIP);
    cluster_add(&build, 1);
    cluster_add(&build, 3);
    build.last_delta = 5;
    cluster_seal(&build);
    assign(0);
    READS("1 3");
    ck_assert_int_eq(cluster_position(), 6);
    the.end = 10;
    build = cluster_batch(REPL_CODEC_NONE);
    build.last_delta = 4;
    cluster_seal(&build);
    READS("");
    ck_assert_int_eq(cluster_position(), 15);
    cluster_finish();
}

static void append_in_transaction(int64_t producer_id)
{
    repl__build build = cluster_batch(REPL_CODEC_LZ4);
    build.producer_id = producer_id;
    build.flags = REPL_BATCH_TRANSACTIONAL;
    cluster_add(&build, the.end);
    cluster_seal(&build);
}

static void append_marker(int64_t producer_id, bool commit)
{
    uint8_t marker[REPL__MARKER_BYTES];
    repl__marker_write(marker, producer_id, 0, commit, 0, 0);
    repl__batch_stamp(marker, the.end++, 0);
    repl__put(&the.log, marker, sizeof marker);
}

TEST_LOOP(markers_are_never_delivered_and_aborted_data_only_if_uncommitted, 2)
{
    cluster_start(_i ? REPL_READER_COMMITTED : 0);
    append_in_transaction(7);
    append_in_transaction(8);
    append_in_transaction(7);
    append_marker(7, false);
    append_in_transaction(7);
    append_marker(7, true);
    append_marker(8, false);
    the.aborted[the.aborted_count++] = (repl__fetch_aborted){8, 1};
    the.aborted[the.aborted_count++] = (repl__fetch_aborted){7, 0};
    assign(0);
    READS(_i ? "4" : "0 1 2 4");
    ck_assert_int_eq(cluster_position(), 7);
    cluster_finish();
}

TEST_LOOP(what_precedes_damage_is_delivered_and_the_error_repeats_until_a_seek, 2)
{
    cluster_start(0);
    cluster_append(REPL_CODEC_NONE, 1);
    size_t damaged = cluster_append(REPL_CODEC_NONE, 2);
    size_t after = cluster_append(REPL_CODEC_NONE, 1);
    the.log.data[after - 1] = 0x7e;
    if (_i)
        repl__batch_seal(the.log.data + damaged);
    assign(0);
    READS(_i ? "0 1 !-5" : "0 !-5");
    READS("!-5");
    FAILS(repl_reader_status(the.reader, "t", 0, NULL, ERR), REPL_ECORRUPT, "t-0: ");
    OK(repl_reader_pause(the.reader, "t", 0, ERR));
    READS("");
    OK(repl_reader_seek(the.reader, "t", 0, 3, ERR));
    OK(repl_reader_resume(the.reader, "t", 0, ERR));
    READS("3");
    cluster_finish();
}

TEST(bytes_without_one_whole_batch_are_an_error)
{
    cluster_start(0);
    cluster_append(REPL_CODEC_NONE, 1);
    the.most_bytes = 30;
    assign(0);
    READS("!-16");
    cluster_finish();
}

TEST_LOOP(a_reply_asked_for_before_a_change_delivers_nothing, 4)
{
    cluster_start(0);
    cluster_append(REPL_CODEC_GZIP, 2);
    the.held = &repl__fetch_api;
    assign(0);
    puppet_request *early = puppet_expect(the.brokers[1], &repl__fetch_api);
    if (_i == 0) {
        OK(repl_reader_seek(the.reader, "t", 0, 0, ERR));
    } else if (_i == 1) {
        OK(repl_reader_pause(the.reader, "t", 0, ERR));
        OK(repl_reader_resume(the.reader, "t", 0, ERR));
    } else if (_i == 2) {
        OK(repl_reader_unassign(the.reader, "t", 0, ERR));
        assign(0);
    }
    cluster_serve(early);
    if (_i == 3)
        net_cut(the.n, the.near);
    READS("");
    the.held = NULL;
    READS("0 1");
    cluster_finish();
}

TEST(a_seek_or_pause_drops_what_is_buffered)
{
    cluster_start(0);
    cluster_append(REPL_CODEC_GZIP, 5);
    assign(0);
    ck_assert_int_eq(cluster_next(), 0);
    OK(repl_reader_seek(the.reader, "t", 0, 2, ERR));
    ck_assert_int_eq(cluster_next(), 2);
    OK(repl_reader_pause(the.reader, "t", 0, ERR));
    READS("");
    OK(repl_reader_resume(the.reader, "t", 0, ERR));
    READS("3 4");
    cluster_finish();
}

TEST(calls_refuse_what_is_not_a_partition_or_an_offset)
{
    cluster_start(0);
    FAILS(repl_reader_assign(the.reader, "../t", 0, 0, ERR), REPL_EINVAL, "do not name");
    FAILS(repl_reader_assign(the.reader, "t", 0, -3, ERR), REPL_EINVAL, "not an offset");
    FAILS(repl_reader_seek(the.reader, "t", 0, 0, ERR), REPL_ENOTFOUND, "t-0 is not assigned");
    assign(0);
    FAILS(repl_reader_assign(the.reader, "t", 0, 0, ERR), REPL_EEXIST, "already");
    repl_reader *other = NULL;
    FAILS(repl_reader_open(the.near->engine, "", 0, &other, ERR), REPL_EINVAL, "no server");
    cluster_finish();
}

TEST(a_failed_allocation_anywhere_loses_and_repeats_nothing)
{
    bool reached = true;
    for (uint64_t nth = 1; reached; nth++) {
        cluster_start(REPL_READER_COMMITTED);
        cluster_append(REPL_CODEC_GZIP, 2);
        append_in_transaction(7);
        append_marker(7, false);
        cluster_append(REPL_CODEC_LZ4, 2);
        the.aborted[the.aborted_count++] = (repl__fetch_aborted){7, 2};
        uint64_t failing = the.near->fail_allocation = the.near->allocations + nth;
        if (repl_reader_assign(the.reader, "t", 0, REPL_READER_EARLIEST, NULL))
            assign(REPL_READER_EARLIEST);
        READS("0 1 4 5");
        reached = the.near->allocations >= failing;
        cluster_finish();
    }
}

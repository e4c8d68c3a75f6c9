/* Leader changes, truncation, resets and errors. */
#include "unit/reader/cluster.h"

#include <stdio.h>

#include "base/kafka_errors.h"

static void start_after_four(uint32_t flags)
{
    cluster_start(flags);
    cluster_append(REPL_CODEC_NONE, 4);
    OK(repl_reader_assign(the.reader, "t", 0, 0, ERR));
    READS("0 1 2 3");
}

/* Broker 2 takes over with only the first two records, and writes three of its own. */
static void elect_uncleanly(void)
{
    repl__buffer_clear(&the.log);
    the.end = 0;
    cluster_append(REPL_CODEC_NONE, 2);
    the.epoch_end = 2;
    the.leader = 2;
    the.epoch++;
    cluster_append(REPL_CODEC_NONE, 3);
}

TEST_LOOP(it_follows_the_leader_whether_the_old_one_answers_or_not, 2)
{
    start_after_four(0);
    if (_i) {
        puppet_free(the.brokers[1]);
        the.brokers[1] = NULL;
    }
    the.leader = -1;
    the.epoch++;
    READS("");
    FAILS(repl_reader_status(the.reader, "t", 0, NULL, ERR), REPL_EAGAIN, "no leader");
    the.leader = 2;
    the.epoch++;
    the.epoch_end = 4;
    cluster_append(REPL_CODEC_NONE, 1);
    READS("4");
    OK(repl_reader_status(the.reader, "t", 0, NULL, ERR));
    cluster_finish();
}

TEST(it_finds_the_new_leader_soon_after_the_old_one_falls_silent)
{
    start_after_four(0);
    the.silent = 1;
    READS("");
    the.leader = 2;
    the.epoch++;
    the.epoch_end = 4;
    cluster_append(REPL_CODEC_NONE, 1);
    READS("4");
    cluster_finish();
}

TEST(a_truncation_is_reported_with_its_offset)
{
    start_after_four(0);
    elect_uncleanly();
    READS("!-10");
    FAILS(repl_reader_status(the.reader, "t", 0, NULL, ERR), REPL_ERANGE, "truncated");
    ck_assert_int_eq(test_error.offset, 2);
    cluster_finish();
}

TEST(with_a_reset_policy_it_goes_back_to_where_the_logs_diverge)
{
    start_after_four(REPL_READER_RESET_LATEST);
    elect_uncleanly();
    READS("2 3 4");
    ck_assert_ptr_nonnull(strstr(the.near->messages, "truncated"));
    cluster_finish();
}

TEST(a_seek_during_validation_makes_the_answer_void)
{
    start_after_four(0);
    elect_uncleanly();
    the.held = &repl__epoch_end_api;
    READS("");
    puppet_request *late = puppet_expect(the.brokers[2], &repl__epoch_end_api);
    OK(repl_reader_seek(the.reader, "t", 0, 3, ERR));
    cluster_serve(late);
    READS("3 4");
    cluster_finish();
}

TEST(a_seek_during_a_reset_makes_the_answer_void)
{
    start_after_four(0);
    the.held = &repl__list_offsets_api;
    OK(repl_reader_seek(the.reader, "t", 0, REPL_READER_EARLIEST, ERR));
    READS("");
    ck_assert_int_eq(cluster_position(), -1);
    puppet_request *late = puppet_expect(the.brokers[1], &repl__list_offsets_api);
    OK(repl_reader_seek(the.reader, "t", 0, REPL_READER_LATEST, ERR));
    the.held = NULL;
    cluster_serve(late);
    READS("");
    ck_assert_int_eq(cluster_position(), 4);
    cluster_finish();
}

TEST(a_leader_that_cannot_validate_is_trusted)
{
    start_after_four(0);
    the.brokers[2]->capped_api = &repl__epoch_end_api;
    the.brokers[2]->capped_version = -1;
    elect_uncleanly();
    READS("4");
    cluster_finish();
}

TEST_LOOP(an_offset_out_of_range_follows_the_policy, 3)
{
    static const uint32_t flags[] = {0, REPL_READER_RESET_EARLIEST, REPL_READER_RESET_LATEST};
    static const char *const records[] = {"!-10", "2 3", ""};
    cluster_start(flags[_i]);
    cluster_append(REPL_CODEC_NONE, 4);
    the.start = 2;
    OK(repl_reader_assign(the.reader, "t", 0, 1, ERR));
    READS(records[_i]);
    ck_assert_int_eq(cluster_position(), _i ? 4 : 1);
    cluster_finish();
}

TEST(a_server_that_refuses_its_own_start_is_asked_again_only_after_a_pause)
{
    cluster_start(REPL_READER_RESET_EARLIEST);
    cluster_append(REPL_CODEC_NONE, 2);
    the.fetch_error = KAFKA_OFFSET_OUT_OF_RANGE;
    OK(repl_reader_assign(the.reader, "t", 0, 1, ERR));
    READS("");
    ck_assert_int_lt(the.fetches[1], 200);
    the.fetch_error = 0;
    READS("0 1");
    cluster_finish();
}

TEST(a_recreated_topic_does_not_pass_for_the_old_one)
{
    start_after_four(0);
    the.topic_id.bytes[0]++;
    cluster_append(REPL_CODEC_NONE, 1);
    READS("!-10");
    ck_assert_ptr_nonnull(strstr(test_error.message, "created again"));
    OK(repl_reader_seek(the.reader, "t", 0, 3, ERR));
    READS("3 4");
    cluster_finish();
}

TEST(a_preferred_replica_serves_until_it_fails)
{
    start_after_four(0);
    the.preferred = 2;
    cluster_append(REPL_CODEC_NONE, 1);
    READS("4");
    ck_assert_int_gt(the.fetches[2], 0);
    the.preferred = 0;
    cluster_append(REPL_CODEC_NONE, 1);
    READS("5");
    cluster_finish();
}

TEST(a_preferred_replica_that_has_stopped_copying_is_left_in_time)
{
    start_after_four(0);
    the.preferred = 2;
    cluster_append(REPL_CODEC_NONE, 1);
    READS("4");
    the.preferred = 0;
    the.laggard = 2;
    cluster_append(REPL_CODEC_NONE, 1);
    int at_leader = the.fetches[1];
    READS("");
    ck_assert_int_eq(the.fetches[1], at_leader);
    char delivered[16] = "";
    for (int turn = 0; turn < 2 * 300 / 5 && !delivered[0]; turn++)
        (void)snprintf(delivered, sizeof delivered, "%s", cluster_read());
    ck_assert_str_eq(delivered, "5");
    cluster_finish();
}

TEST(a_silent_preferred_replica_is_left_once_the_cluster_has_dropped_it)
{
    start_after_four(0);
    the.preferred = 2;
    cluster_append(REPL_CODEC_NONE, 1);
    READS("4");
    the.preferred = 0;
    the.silent = 2;
    the.lists_only_first = true;
    cluster_append(REPL_CODEC_NONE, 1);
    READS("5");
    cluster_finish();
}

TEST(passing_errors_are_retried_slowly_and_lasting_ones_reported)
{
    start_after_four(0);
    the.fetch_error = KAFKA_KAFKA_STORAGE_ERROR;
    int before = the.fetches[1];
    READS("");
    ck_assert_int_le(the.fetches[1] - before, 51);
    FAILS(repl_reader_status(the.reader, "t", 0, NULL, ERR), REPL_EAGAIN, "KAFKA_STORAGE_ERROR");
    the.fetch_error = KAFKA_TOPIC_AUTHORIZATION_FAILED;
    READS("!-17");
    ck_assert_int_eq(test_error.kafka_code, KAFKA_TOPIC_AUTHORIZATION_FAILED);
    cluster_finish();
}

TEST(it_waits_for_a_topic_and_reads_from_a_server_without_ids)
{
    cluster_start(0);
    the.topic_id = (repl_uuid){0};
    the.topic_error = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    cluster_append(REPL_CODEC_NONE, 1);
    OK(repl_reader_assign(the.reader, "t", 0, 0, ERR));
    READS("");
    FAILS(repl_reader_status(the.reader, "t", 0, NULL, ERR), REPL_EAGAIN, "does not exist");
    the.topic_error = 0;
    READS("0");
    ck_assert_int_eq(puppet_expect(the.brokers[1], &repl__fetch_api)->header.version, 12);
    cluster_finish();
}

TEST(a_deposed_leader_is_not_believed_even_after_an_answer_with_no_epoch)
{
    cluster_start(REPL_READER_RESET_EARLIEST);
    the.leader = 2;
    the.epoch = 5;
    cluster_append(REPL_CODEC_NONE, 4);
    OK(repl_reader_assign(the.reader, "t", 0, 0, ERR));
    READS("0 1 2 3");
    the.leader = the.epoch = -1;
    READS("");
    the.leader = 1;
    the.epoch = 4;
    the.end = 2;
    READS("");
    ck_assert_int_eq(the.fetches[1], 0);
    cluster_finish();
}

/* What a round keeps. */
#include <stdio.h>

#include "base/engine.h"
#include "fixture.h"
#include "log/cleaner/rules.h"
#include "log/log.h"
#include "record/build.h"
#include "support/legacy_messages.h"

#define FIRST_SEGMENT LOG_DIR "/00000000000000000000"

static void expect_after_round(fixture *f, const char *steps, const char *expected)
{
    write_steps(f, steps);
    compact(f);
    ck_assert_str_eq(stored(f), expected);
    expect_sound(f);
}

TEST_LOOP(only_the_newest_record_of_each_key_stays, REPL_CODEC_ZSTD + 1)
{
    fixture *f = fixture_new(1, _i % 2 ? REPL_ENV_HOST_JOBS : 0);
    f->codec = repl_codec_available(_i) ? _i : REPL_CODEC_NONE;
    expect_after_round(f, "a=1,b=1,c=1 a=2 | a=3,d=1,c=2 | d=2", "1:b=1 4:a=3,5:d=1,6:c=2 7:d=2");
    ck_assert_int_eq(repl__log_first_dirty_offset(f->log), 7);
    ck_assert_uint_eq(repl__log_segment_count(f->log), 2);
    size_t length;
    const uint8_t *first = memfs_bytes(f->world->disk, FIRST_SEGMENT ".log", &length);
    ck_assert(repl__batch_base_offset(first) == 0 && repl__batch_last_offset(first) == 2);
    ck_assert_int_eq(repl__batch_codec(first), f->codec);
    expect_after_round(f, "b=2 |", "4:a=3,6:c=2 7:d=2 8:b=2");
    ck_assert_str_eq(committed(f), "4:a=3 6:c=2 7:d=2 8:b=2");
    fixture_free(f);
}

TEST(a_tombstone_goes_in_the_first_round_after_its_horizon)
{
    fixture *f = fixture_new(1, 0);
    int64_t written_ms = f->world->wall_ms;
    expect_after_round(f, "a=1 b=1 a,e= |", "1:b=1 2:a,3:e=*");
    f->world->wall_ms += DAY_MS - 1;
    expect_after_round(f, "b=2 |", "2:a,3:e=* 4:b=2");
    f->world->wall_ms++;
    expect_after_round(f, "b=3 |", "3:e=* 5:b=3");
    int64_t offset;
    int64_t timestamp;
    OK(repl_log_find_time(f->log, 1, REPL_READ_APPENDED, &offset, &timestamp, ERR));
    ck_assert(offset == 3 && timestamp == written_ms);
    fixture_free(f);
}

TEST(aborted_records_go_and_displace_nothing)
{
    fixture *f = fixture_new(1, 0);
    expect_after_round(f, "a=1 1(a=2 2(b=1 1! 2) 1(c=1 1) |", "0:a=1 2:b=1 3! 4) 5:c=1 6)");
    ck_assert_str_eq(committed(f), "0:a=1 2:b=1 5:c=1");
    fixture_free(f);
}

TEST(an_undecided_transaction_ends_the_round)
{
    fixture *f = fixture_new(1, 0);
    expect_after_round(f, "a=1 a=2 | a=3 1(a=4 | a=5 |", "1:a=2 2:a=3 3:a=4 4:a=5");
    expect_after_round(f, "1) |", "3:- 4:a=5 5)");
    fixture_free(f);
}

TEST(records_above_the_watermark_displace_nothing)
{
    fixture *f = fixture_new(1, 0);
    OK(repl_log_set_watermark(f->log, 0, ERR));
    write_steps(f, "a=1 a=2 | a=3 |");
    OK(repl_log_set_watermark(f->log, 2, ERR));
    expect_after_round(f, "", "1:a=2 2:a=3");
    fixture_free(f);
}

TEST(a_live_producers_last_batch_stays_as_an_empty_one)
{
    fixture *f = fixture_new(1, 0);
    OK(repl_engine_set(f->world->engine, "segment.bytes", "200", ERR));
    expect_after_round(f, "1:a=1 1:a=2,b=1 | a=3,b=2 |", "2:- 3:a=3,4:b=2");

    /* A replica that has only the batches must still know the sequence. */
    repl_log *replica;
    uint8_t batches[1000];
    size_t length;
    OK(repl_log_open(f->world->engine, "/data/replica-0", REPL_LOG_CREATE, &replica, ERR));
    for (int64_t at = 0; !repl_log_read(f->log, &at, 0, batches, sizeof batches, &length, ERR);)
        OK(repl_log_replicate(replica, batches, length, ERR));
    const repl__producer *producer = repl__producers_find(repl__log_producers(replica), 1);
    ck_assert_ptr_nonnull(producer);
    ck_assert_int_eq(producer->batches[producer->batch_count - 1].last_sequence, 2);
    OK(repl_log_close(replica, ERR));

    f->world->wall_ms += DAY_MS;
    expect_after_round(f, "c=1 |", "3:a=3,4:b=2 5:c=1");
    fixture_free(f);
}

TEST(a_marker_outlasts_its_data_across_groups_and_then_goes)
{
    fixture *f = fixture_new(1, 0);
    OK(repl_engine_set(f->world->engine, "segment.bytes", "128", ERR));
    OK(repl_engine_set(f->world->engine, "delete.retention.ms", "0", ERR));
    expect_after_round(f, "1(a=1 | 1) | 1:b=1 |", "0:a=1 1) 2:b=1");
    expect_after_round(f, "c=1 |", "0:a=1 1) 2:b=1 3:c=1");
    expect_after_round(f, "a=2 |", "1) 2:b=1 3:c=1 4:a=2");
    expect_after_round(f, "c=2 |", "1)* 2:b=1 4:a=2 5:c=2");
    expect_after_round(f, "c=3 |", "2:b=1 4:a=2 6:c=3");
    fixture_free(f);
}

TEST(a_producer_with_only_a_marker_keeps_an_empty_control_batch)
{
    fixture *f = fixture_new(1, 0);
    OK(repl_engine_set(f->world->engine, "delete.retention.ms", "0", ERR));
    expect_after_round(f, "1! a=1 |", "0!* 1:a=1");
    expect_after_round(f, "a=2 |", "0:- 2:a=2");
    expect_after_round(f, "a=3 |", "0:- 3:a=3");
    close_log(f);
    memfs_remove(f->world->disk, LOG_DIR "/repl.resume");
    open_log(f);
    ck_assert_str_eq(committed(f), "3:a=3");
    fixture_free(f);
}

TEST(the_last_batch_of_a_round_stays_to_mark_its_end)
{
    fixture *f = fixture_new(1, 0);
    expect_after_round(f, "1(a=1 1(b=1 | 1(c=1 1!", "1:- 2:c=1 3!");
    ck_assert_str_eq(committed(f), "");
    fixture_free(f);
}

TEST(a_key_like_a_markers_does_not_displace_the_marker)
{
    fixture *f = fixture_new(1, 0);
    write_steps(f, "1(a=1 1)");
    repl_record record = {sizeof record, .key = (const uint8_t *)"\0\0\0\1", .key_length = 4,
                          .value = (const uint8_t *)"v", .value_length = 1};
    for (int i = 0; i < 2; i++)
        OK(repl_log_append_record(f->log, &record, NULL, ERR));
    expect_after_round(f, "|", "0:a=1 1) 3:=v");
    fixture_free(f);
}

TEST(a_full_map_ends_the_round_and_keeps_later_aborts)
{
    fixture *f = fixture_new(1, REPL_ENV_HOST_JOBS);
    char steps[1000] = "a=1 a=2 k0=1";
    for (int i = 1; i < 40; i++)
        sprintf(steps + strlen(steps), ",k%d=1", i);
    write_steps(f, steps);
    write_steps(f, "1(a=3 1! 1(k0=2 1) |");
    OK(repl_engine_set(f->world->engine, "log.cleaner.dedupe.buffer.size", "1024", ERR));
    OK(repl_log_maintain(f->log, ERR));
    while (repl__log_first_dirty_offset(f->log) < 0)
        ck_assert(run_one_job(f));
    ck_assert_int_eq(repl__log_first_dirty_offset(f->log), 29);
    ck_assert_ptr_nonnull(strstr(stored(f), "41:k39=1 42:a=3 43! 44:k0=2 45)"));
    ck_assert_ptr_nonnull(strstr(committed(f), "41:k39=1 44:k0=2"));
    world_run_jobs(f->world);
    ck_assert_int_eq(repl__log_first_dirty_offset(f->log), 46);
    ck_assert_ptr_nonnull(strstr(committed(f), "1:a=2 3:k1=1"));
    ck_assert_ptr_nonnull(strstr(stored(f), "41:k39=1 43! 44:k0=2 45)"));
    expect_sound(f);
    fixture_free(f);
}

TEST(old_formats_are_kept_whole_or_rewritten_as_magic_2)
{
    fixture *f = fixture_new(1, 0);
    repl__buffer inner = repl__buffer_on(&f->world->engine->env.mem);
    repl__buffer old = inner;
    legacy_put(&old, (legacy_message){0, 0, 0, 0, "a", "1"});
    legacy_put(&old, (legacy_message){0, 0, 1, 0, NULL, "keyless"});
    legacy_put(&old, (legacy_message){0, 0, 2, 0, "b", "1"});
    legacy_put(&inner, (legacy_message){1, 0, 0, 50, "c", "1"});
    legacy_put(&inner, (legacy_message){1, 0, 1, 60, "d", "1"});
    legacy_put(&inner, (legacy_message){1, 0, 2, 70, "e", "1"});
    legacy_wrap(&old, (legacy_message){1, REPL_CODEC_GZIP, 5, 70, NULL, NULL}, &inner);
    legacy_put(&old, (legacy_message){1, 0, 6, 80, "b", NULL});
    OK(repl_log_replicate(f->log, old.data, old.length, ERR));
    expect_after_round(f, "c=2,e=2 |", "0:a=1 4:d=1 6:b* 7:c=2,8:e=2");
    size_t length;
    const uint8_t *first = memfs_bytes(f->world->disk, FIRST_SEGMENT ".log", &length);
    const uint8_t *second = first + repl__batch_size(first);
    ck_assert_mem_eq(first, old.data, repl__batch_size(first));
    ck_assert(repl__batch_is_v2(second) && repl__batch_leader_epoch(second) == 0);
    ck_assert(repl__batch_last_offset(second) == 5 && repl__batch_max_timestamp(second) == 60);
    repl__buffer_release(&inner);
    repl__buffer_release(&old);
    fixture_free(f);
}

TEST(a_round_waits_for_the_dirty_ratio_or_the_greatest_lag)
{
    fixture *f = fixture_new(1, 0);
    expect_after_round(f, "a=1 b=1 c=1 |", "0:a=1 1:b=1 2:c=1");
    OK(repl_log_set(f->log, "min.cleanable.dirty.ratio", "0.25", ERR));
    OK(repl_log_set(f->log, "max.compaction.lag.ms", "1000", ERR));
    write_steps(f, "a=2 |");
    f->world->wall_ms += 1000;
    expect_after_round(f, "", "0:a=1 1:b=1 2:c=1 3:a=2");
    f->world->wall_ms++;
    expect_after_round(f, "", "1:b=1 2:c=1 3:a=2");
    expect_after_round(f, "b=2 c=2 |", "3:a=2 4:b=2 5:c=2");
    fixture_free(f);
}

TEST(young_records_and_other_policies_are_left_alone)
{
    fixture *f = fixture_new(1, 0);
    OK(repl_log_set(f->log, "min.compaction.lag.ms", "1000", ERR));
    write_steps(f, "a=1 a=2 |");
    f->world->wall_ms += 999;
    expect_after_round(f, "a=3 |", "0:a=1 1:a=2 2:a=3");
    f->world->wall_ms++;
    expect_after_round(f, "", "1:a=2 2:a=3");
    f->world->wall_ms += 1000;
    OK(repl_log_set(f->log, "cleanup.policy", "delete", ERR));
    expect_after_round(f, "", "1:a=2 2:a=3");
    fixture_free(f);
}

TEST(a_timer_starts_rounds)
{
    fixture *f = fixture_new(1, 0);
    close_log(f);
    OK(repl_engine_set(f->world->engine, "log.cleaner.backoff.ms", "100", ERR));
    OK(repl_log_open(f->world->engine, LOG_DIR, 0, &f->log, ERR));
    write_steps(f, "a=1 a=2 |");
    world_advance(f->world, 200);
    ck_assert_str_eq(stored(f), "1:a=2");
    fixture_free(f);
}

/* Each position is in the second of three batches of 70 bytes. */
static const struct {
    size_t position;
    const char *message;
} faults[] = {{70 + 68, "position 70: the batch's CRC"}, {70 + 7, "offset is out of order"}};

TEST_LOOP(damage_stops_compaction_and_is_not_hidden, 2)
{
    fixture *f = fixture_new(1, 0);
    write_steps(f, "a=1 a=2 a=3 | b=1 |");
    size_t length;
    memfs_bytes(f->world->disk, FIRST_SEGMENT ".log", &length)[faults[_i].position] ^= 1;
    FAILS(repl_log_maintain(f->log, ERR), REPL_ECORRUPT, faults[_i].message);
    ck_assert_ptr_nonnull(strstr(f->world->messages, "is off until the log is reopened"));
    ck_assert_ptr_nonnull(strstr(f->world->messages, faults[_i].message));
    memfs_bytes(f->world->disk, FIRST_SEGMENT ".log", &length)[faults[_i].position] ^= 1;
    write_steps(f, "b=2 |");
    FAILS(repl_log_maintain(f->log, ERR), REPL_ECORRUPT, faults[_i].message);
    ck_assert_str_eq(stored(f), "0:a=1 1:a=2 2:a=3 3:b=1 4:b=2");
    close_log(f);
    open_log(f);
    expect_after_round(f, "", "2:a=3 4:b=2");
    fixture_free(f);
}

TEST(a_lost_abort_index_does_not_let_aborted_records_win)
{
    fixture *f = fixture_new(1, 0);
    write_steps(f, "a=1 1(a=2 1! | b=1 | b=2");
    close_log(f);
    memfs_remove(f->world->disk, FIRST_SEGMENT ".txnindex");
    open_log(f);
    compact(f);
    ck_assert_str_eq(committed(f), "0:a=1 3:b=1 4:b=2");
    fixture_free(f);
}

TEST(keys_are_hashed_with_siphash)
{
    const repl__key_hash secret = {0x0706050403020100, 0x0f0e0d0c0b0a0908};
    repl__key_hash empty = repl__key_hash_of(secret, (const uint8_t *)"", 0);
    ck_assert(empty.low == 0xe6a825ba047f81a3 && empty.high == 0x930255c71472f66d);
    repl__key_hash longer =
        repl__key_hash_of(secret, (const uint8_t *)"\0\1\2\3\4\5\6\7\10\11\12\13\14\15\16", 15);
    ck_assert(longer.low == 0x11a8b03399e99354 && longer.high == 0xd9c3cf970fec087e);
}

/* What verify finds, and what repair makes of it. t-0 has 35 batches in segments of ten. */
#include <errno.h>
#include <stdio.h>

#include "fixture.h"
#include "record/control.h"

#define RECORDS 35
#define EPOCHS DATA "/t-0/leader-epoch-checkpoint"

typedef struct outcome {
    repl_verify_summary summary;
    repl_finding first; /* The first of the greatest severity. */
    char kind[32], path[128], kept[128];
} outcome;

static void note_finding(void *user, const repl_finding *finding)
{
    outcome *result = user;
    if (finding->severity <= result->first.severity)
        return;
    result->first = *finding;
    snprintf(result->kind, sizeof result->kind, "%s", finding->kind);
    snprintf(result->path, sizeof result->path, "%s", finding->path);
}

static void note_kept(void *user, const char *path)
{
    outcome *result = user;
    snprintf(result->kept, sizeof result->kept, "%s", path);
}

static int try_repair(world *w, const char *path, uint32_t flags, outcome *result)
{
    *result = (outcome){.summary.size = sizeof result->summary};
    const repl_verify_options options = {.size = sizeof options,
                                         .flags = flags,
                                         .user = result,
                                         .finding = note_finding,
                                         .kept = note_kept};
    return (flags ? repl_repair : repl_verify)(w->engine, path, &options, &result->summary, ERR);
}

static outcome verify(world *w, const char *path)
{
    outcome result;
    uint64_t written = memfs_count(w->disk)->bytes_written;
    OK(try_repair(w, path, 0, &result));
    ck_assert_uint_eq(memfs_count(w->disk)->bytes_written, written);
    return result;
}

/* Repairs, and checks that nothing at all is found afterwards. */
static outcome repair(world *w, uint32_t flags)
{
    outcome result;
    OK(try_repair(w, DATA, REPL_REPAIR_APPLY | flags, &result));
    outcome after = verify(w, DATA);
    ck_assert_msg(!after.first.severity, "%s in %s after the repair", after.kind, after.path);
    ck_assert(memfs_exists(w->disk, MARKER));
    return result;
}

static world *clean_world(void)
{
    world *w = world_new(1, 0);
    write_clean_log(w, RECORDS);
    return w;
}

static void expect_log_and_free(world *w, int64_t records, int64_t end_offset)
{
    repl_store *store = open_store(w, 0);
    repl_log *log = add_log(w, store, "t", 0);
    ck_assert_int_eq(count_records(w, log), records);
    ck_assert_int_eq(describe(log).end_offset, end_offset);
    append_records(w, log, 1);
    close_store(w, store);
    world_free(w);
}

static uint8_t *bytes_of(world *w, int64_t base_offset, const char *ending)
{
    size_t length;
    return memfs_bytes(w->disk, segment_file(base_offset, ending), &length);
}

static void expect_damage(world *w, const char *kind, int64_t first_offset, int64_t last_offset)
{
    outcome result = verify(w, DATA);
    ck_assert_uint_eq(result.summary.damaged, 1);
    ck_assert_str_eq(result.kind, kind);
    ck_assert_int_eq(result.first.first_offset, first_offset);
    ck_assert_int_eq(result.first.last_offset, last_offset);
}

TEST(a_sound_directory_has_no_finding)
{
    world *w = clean_world();
    outcome result = verify(w, DATA);
    ck_assert_uint_eq(result.first.severity, 0);
    ck_assert_uint_eq(result.summary.records, RECORDS);
    ck_assert_uint_eq(result.summary.segments, 4);
    ck_assert_uint_eq(result.summary.length_bytes, RECORDS * BATCH_BYTES);
    ck_assert_uint_eq(verify(w, DATA "/t-0/").summary.records, RECORDS);
    ck_assert_uint_eq(verify(w, FIRST_LOG).summary.records, 10);
    put_text(w, "/home/notes.txt", "hello");
    FAILS(try_repair(w, "/home", 0, &result), REPL_EINVAL, "neither partitions nor segments");
    FAILS(try_repair(w, "/home/notes.txt", 0, &result), REPL_EINVAL, "not named like");
    FAILS(try_repair(w, "/nowhere", 0, &result), REPL_ENOTFOUND, "/nowhere");
    world_free(w);
}

/* The first batch of the log, one inside a segment, the last of a segment, and the last of all. */
TEST_LOOP(any_flipped_byte_is_found_and_costs_at_most_its_batch, 4)
{
    const int64_t offset = (int64_t[]){0, 14, 19, RECORDS - 1}[_i];
    const int64_t base = offset / 10 * 10;
    const int64_t position = (offset - base) * BATCH_BYTES;
    for (int at = 0; at < BATCH_BYTES; at++) {
        world *w = clean_world();
        bytes_of(w, base, ".log")[position + at] ^= (uint8_t)(at % 2 ? 0xff : 1 << at / 2 % 8);
        outcome found = verify(w, DATA);
        ck_assert_msg(found.summary.damaged == 1, "byte %d: %d findings", at,
                      (int)found.summary.damaged);
        ck_assert_str_eq(found.path, segment_file(base, ".log"));
        ck_assert_int_eq(found.first.position, position);
        ck_assert_int_eq(found.first.first_offset, offset);
        ck_assert_int_eq(found.first.last_offset, offset);
        bool restored = strcmp(found.kind, "bad-field") == 0;
        ck_assert_msg(restored || at == 0 || at >= REPL__BATCH_MAGIC_AT, "byte %d", at);
        repair(w, 0);
        expect_log_and_free(w, RECORDS - !restored, RECORDS);
    }
}

TEST(repair_keeps_the_bytes_that_it_removes_and_empties_the_marker)
{
    world *w = clean_world();
    put_text(w, MARKER, "{\"version\":0,\"brokerEpoch\":9}");
    uint8_t *log = bytes_of(w, 10, ".log");
    memset(log + 250, 0, 200);
    uint8_t removed[3 * BATCH_BYTES];
    memcpy(removed, log + 200, sizeof removed);
    expect_damage(w, "bad-batch", 12, 14);
    outcome result = repair(w, 0);
    ck_assert_str_eq(result.kept, DATA "/t-0/repl.removed.12-14.1");
    size_t length;
    ck_assert_mem_eq(memfs_bytes(w->disk, result.kept, &length), removed, sizeof removed);
    ck_assert_uint_eq(length, sizeof removed);
    ck_assert_str_eq(text_of(w, MARKER), "");
    expect_log_and_free(w, RECORDS - 3, RECORDS);
}

TEST(a_cut_ends_the_log_at_the_damage_and_keeps_the_rest_aside)
{
    world *w = clean_world();
    bytes_of(w, 10, ".log")[480] ^= 1;
    repair(w, REPL_REPAIR_CUT);
    ck_assert_str_eq(text_of(w, RECOVERY_POINTS), "0\n1\nt 0 14\n");
    ck_assert_uint_eq(length_of(w, DATA "/t-0/repl.removed.bytes.1") +
                          length_of(w, DATA "/t-0/repl.removed.bytes.2") +
                          length_of(w, DATA "/t-0/repl.removed.bytes.3"),
                      (RECORDS - 14) * BATCH_BYTES);
    expect_log_and_free(w, 14, 14);
}

TEST_LOOP(a_batch_inside_a_value_is_not_salvaged, 2)
{
    world *w = clean_world();
    uint8_t decoy[BATCH_BYTES];
    memcpy(decoy, bytes_of(w, 0, ".log"), sizeof decoy);
    repl__batch_stamp(decoy, RECORDS, 0);
    repl_store *store = open_store(w, 0);
    repl_log *log = add_log(w, store, "t", 0);
    const repl_record record = {
        .size = sizeof record, .timestamp = 2000, .value = decoy, .value_length = sizeof decoy};
    OK(repl_log_append_record(log, &record, NULL, ERR));
    append_records(w, log, 2);
    close_store(w, store);
    uint8_t *outer = bytes_of(w, 30, ".log") + 5 * BATCH_BYTES;
    if (_i)
        memset(outer, 0xee, REPL__BATCH_HEADER_BYTES);
    else
        outer[30] ^= 1;
    expect_damage(w, "bad-batch", RECORDS, RECORDS);
    repair(w, 0);
    expect_log_and_free(w, RECORDS + 2, RECORDS + 3);
}

TEST(batches_after_bytes_that_dropped_out_are_salvaged)
{
    world *w = clean_world();
    uint8_t *log = bytes_of(w, 10, ".log");
    memmove(log + 265, log + 385, 615);
    shorten(w, segment_file(10, ".log"), 880);
    expect_damage(w, "bad-batch", 12, 13);
    repair(w, 0);
    expect_log_and_free(w, RECORDS - 2, RECORDS);
}

TEST_LOOP(a_partition_that_lost_every_segment_is_usable_again, 2)
{
    world *w = clean_world();
    for (int64_t base = 0; base < RECORDS; base += 10)
        memfs_remove(w->disk, segment_file(base, ".log"));
    expect_damage(w, "missing-records", 0, RECORDS - 1);
    repair(w, _i ? REPL_REPAIR_CUT : 0);
    expect_log_and_free(w, 0, _i ? 0 : RECORDS);
}

TEST(what_a_crash_leaves_is_only_noted)
{
    world *w = clean_world();
    memfs_remove(w->disk, MARKER);
    append_bytes(w, segment_file(30, ".log"), bytes_of(w, 0, ".log"), 70);
    append_bytes(w, segment_file(30, ".index"), NULL, 800);
    append_bytes(w, segment_file(20, ".log"), NULL, 4000);
    append_bytes(w, segment_file(10, ".timeindex"), NULL, 1200);
    memfs_remove(w->disk, segment_file(0, ".index"));
    memfs_remove(w->disk, EPOCHS);
    outcome result = verify(w, DATA);
    ck_assert_uint_eq(result.summary.damaged, 0);
    ck_assert_uint_eq(result.summary.notes, 5);
    repair(w, 0);
    expect_log_and_free(w, RECORDS, RECORDS);
}

TEST_LOOP(a_missing_segment_is_a_gap, 2)
{
    world *w = clean_world();
    memfs_remove(w->disk, segment_file(10, ".log"));
    memfs_remove(w->disk, segment_file(10, ".index"));
    expect_damage(w, "gap", 10, 19);
    put_text(w, DATA "/cleaner-offset-checkpoint", "0\n1\nt 0 30\n");
    ck_assert_uint_eq(verify(w, DATA).summary.damaged, 0);
    put_text(w, DATA "/cleaner-offset-checkpoint", "");
    repair(w, _i ? REPL_REPAIR_CUT : 0);
    expect_log_and_free(w, _i ? 10 : RECORDS - 10, _i ? 10 : RECORDS);
}

TEST_LOOP(synced_offsets_that_are_gone_are_not_given_out_again, 2)
{
    world *w = clean_world();
    shorten(w, segment_file(30, ".log"), _i ? 2 * BATCH_BYTES : 2 * BATCH_BYTES + 30);
    outcome result = verify(w, DATA);
    ck_assert_uint_eq(result.first.severity, REPL_FINDING_DAMAGE);
    repair(w, 0);
    expect_log_and_free(w, 32, RECORDS);
}

TEST_LOOP(a_wrong_derived_file_is_damage_and_is_rebuilt, 7)
{
    static const struct {
        const char *ending;
        size_t at;
        const char *kind;
    } cases[] = {{".index", 7, "bad-index"},      {".index", 0, "bad-index"},
                 {".timeindex", 7, "bad-index"},  {".timeindex", 11, "bad-index"},
                 {".timeindex", 40, "bad-index"}, {".snapshot", 8, "bad-snapshot"},
                 {NULL, 0, "bad-epochs"}};
    world *w = clean_world();
    const char *path = cases[_i].ending ? segment_file(10, cases[_i].ending) : EPOCHS;
    size_t length;
    if (cases[_i].ending)
        memfs_bytes(w->disk, path, &length)[cases[_i].at % length_of(w, path)] ^= 0x11;
    else
        put_text(w, EPOCHS, "0\n2\n0 0\n3 12\n");
    outcome result = verify(w, path);
    ck_assert_uint_eq(result.summary.damaged, 1);
    ck_assert_str_eq(result.kind, cases[_i].kind);
    ck_assert_uint_eq(verify(w, FIRST_LOG).summary.damaged, 0);
    repair(w, 0);
    ck_assert_str_eq(text_of(w, EPOCHS), "0\n1\n0 0\n");
    expect_log_and_free(w, RECORDS, RECORDS);
}

TEST(bad_checkpoints_are_mended_without_losing_records)
{
    world *w = clean_world();
    remove_private_files(w, DATA "/t-0");
    put_text(w, WATERMARKS, "0\n2\nt 0 30\nu 0");
    put_text(w, START_OFFSETS, "0\n1\nt 0 500\n");
    ck_assert_uint_eq(verify(w, DATA).summary.damaged, 2);
    repair(w, 0);
    ck_assert_str_eq(text_of(w, WATERMARKS), "0\n1\nt 0 30\n");
    expect_log_and_free(w, RECORDS, RECORDS);
}

TEST(repair_keeps_the_start_offset_and_cursors_of_a_crashed_log)
{
    world *w = clean_world();
    repl_log *log = add_log(w, open_store(w, 0), "t", 0);
    OK(repl_log_delete_before(log, 3, ERR));
    OK(repl_log_set_cursor(log, "sent", 20, ERR));
    world_kill(w, 0);
    bytes_of(w, 30, ".log")[180] ^= 1;
    repair(w, 0);
    repl_store *store = open_store(w, 0);
    int64_t cursor;
    OK(repl_log_get_cursor(add_log(w, store, "t", 0), "sent", &cursor, ERR));
    ck_assert_int_eq(cursor, 20);
    close_store(w, store);
    expect_log_and_free(w, RECORDS - 4, RECORDS);
}

static world *world_with_aborted_transaction(void)
{
    world *w = world_new(1, 0);
    repl_store *store = open_store(w, REPL_STORE_CREATE);
    repl_log *log = add_log(w, store, "t", 0);
    repl_builder *builder;
    OK(repl_builder_new(w->engine, REPL_CODEC_NONE, &builder, ERR));
    OK(repl_builder_set_producer(builder, 7, 0, 0, REPL_BATCH_TRANSACTIONAL, ERR));
    OK(repl_builder_add(builder, &(repl_record){.size = sizeof(repl_record)}, ERR));
    const uint8_t *batch;
    size_t length;
    OK(repl_builder_finish(builder, &batch, &length, ERR));
    OK(repl_log_append(log, batch, length, NULL, ERR));
    OK(repl_log_append_marker(log, 7, 0, 0, 0, NULL, ERR));
    repl_builder_free(builder);
    close_store(w, store);
    return w;
}

TEST(a_lost_abort_index_is_damage)
{
    world *w = world_with_aborted_transaction();
    memfs_remove(w->disk, segment_file(0, ".txnindex"));
    expect_damage(w, "bad-index", 1, 1);
    repair(w, 0);
    ck_assert_uint_eq(length_of(w, segment_file(0, ".txnindex")), 34);
    world_free(w);
}

TEST(a_marker_with_one_wrong_byte_is_restored)
{
    for (size_t at = REPL__BATCH_CRC_AT; at < REPL__MARKER_BYTES; at += 5) {
        world *w = world_with_aborted_transaction();
        size_t start = length_of(w, FIRST_LOG) - REPL__MARKER_BYTES;
        uint8_t marker[REPL__MARKER_BYTES];
        memcpy(marker, bytes_of(w, 0, ".log") + start, sizeof marker);
        bytes_of(w, 0, ".log")[start + at] ^= 0x21;
        repair(w, 0);
        ck_assert_mem_eq(bytes_of(w, 0, ".log") + start, marker, sizeof marker);
        ck_assert_uint_eq(length_of(w, segment_file(0, ".txnindex")), 34);
        world_free(w);
    }
}

TEST(a_lone_segment_is_checked_and_mended_by_itself)
{
    world *w = clean_world();
    uint8_t *segment = bytes_of(w, 10, ".log");
    segment[380] ^= 1;
    memfs_put(w->disk, "/tmp/copy.log", segment, 10 * BATCH_BYTES);
    outcome result = verify(w, "/tmp/copy.log");
    ck_assert_int_eq(result.first.first_offset, 13);
    OK(try_repair(w, "/tmp/copy.log", REPL_REPAIR_APPLY, &result));
    ck_assert_uint_eq(verify(w, "/tmp/copy.log").summary.records, 9);
    put_text(w, "/tmp/server.log", "INFO this is no segment at all\n");
    ck_assert_uint_eq(verify(w, "/tmp/server.log").summary.damaged, 1);
    world_free(w);
}

TEST(repair_changes_nothing_that_is_locked_or_unreadable)
{
    world *w = clean_world();
    bytes_of(w, 0, ".log")[380] ^= 1;
    repl_store *store = open_store(w, 0);
    outcome result;
    FAILS(try_repair(w, FIRST_LOG, REPL_REPAIR_APPLY, &result), REPL_ELOCKED, "locked");
    close_store(w, store);
    memfs_fail_only(w->disk, "read_at", "20.log", 1, EIO, true);
    OK(try_repair(w, DATA, REPL_REPAIR_APPLY, &result));
    ck_assert_uint_eq(result.summary.unreadable, 1);
    ck_assert_uint_eq(result.summary.damage_left, 1);
    ck_assert_uint_eq(length_of(w, FIRST_LOG), 10 * BATCH_BYTES);
    world_free(w);
}

/* Allocations that fail, file calls that fail, and power cuts of both kinds. */
TEST_LOOP(a_repair_that_is_interrupted_anywhere_can_be_repeated, 4)
{
    bool reached = true;
    for (uint64_t nth = 1; reached; nth++) {
        world *w = world_new(nth, 0);
        write_clean_log(w, 15);
        bytes_of(w, 0, ".log")[380] ^= 1;
        bytes_of(w, 10, ".log")[480] ^= 1;
        const uint64_t *counter = _i ? &memfs_count(w->disk)->calls : &w->allocations;
        uint64_t before = *counter;
        if (_i == 0)
            w->fail_allocation = before + nth;
        else if (_i == 1)
            memfs_fail(w->disk, nth, EIO, false);
        else
            memfs_stop_at(w->disk, nth);
        outcome result;
        (void)try_repair(w, DATA, REPL_REPAIR_APPLY, &result);
        reached = *counter - before >= nth;
        w->fail_allocation = 0;
        world_restart(w, 0);
        memfs_drop_handles(w->disk);
        if (_i >= 2)
            memfs_power_cut(w->disk, _i == 2 ? MEMFS_LOSE_ALL : MEMFS_LOSE_SOME);
        OK(try_repair(w, DATA, REPL_REPAIR_APPLY, &result));
        ck_assert_uint_eq(verify(w, DATA).summary.damaged, 0);
        expect_log_and_free(w, 13, 15);
    }
}

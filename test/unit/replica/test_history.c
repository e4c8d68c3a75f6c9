/* Followers and mirrors under a controller: what they prove on resuming, and what they keep. */
#include "cluster.h"
#include "log/kept.h"
#include "record/build.h"
#include "record/compare.h"
#include "support/sweep.h"

static void use_small_segments(site *s)
{
    site_set(s, "segment.bytes", "1024");
}

static void lead_alone(int32_t id, int32_t epoch, int batches)
{
    const char alone[] = {(char)('0' + id), '\0'};
    cluster_elect(0, epoch, alone);
    site_append(sites[id], 0, batches);
}

/* Node 1's batches, by offset, in its kept files; with in_segments also in its log. */
static uint64_t offsets_of_first_writer(int32_t id, bool in_segments)
{
    const repl__env *env = &sites[id]->w->engine->env;
    repl__listing listing = {0};
    uint64_t found = 0;
    OK(repl__fs_list(env, "/t-0", &listing, ERR));
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.entries[i].name;
        if (strncmp(name, REPL__CUT_PREFIX, strlen(REPL__CUT_PREFIX)) != 0 &&
            !(in_segments && repl__ends_with(name, ".log")))
            continue;
        char path[REPL__PATH_BYTES];
        size_t length = 0;
        OK(repl__path(path, "/t-0", ERR, "%s", name));
        const uint8_t *bytes = memfs_bytes(sites[id]->w->disk, path, &length);
        for (size_t at = 0, size; at < length; at += size) {
            ck_assert_int_eq(repl__batch_check(bytes + at, length - at, &size), REPL__BATCH_GOOD);
            /* The value starts with its writer's id. */
            if (bytes[at + REPL__BATCH_HEADER_BYTES + 6] == 1)
                found |= UINT64_C(1) << repl__batch_base_offset(bytes + at);
        }
    }
    repl__listing_release(env, &listing);
    return found;
}

static uint64_t offsets(int first, int end)
{
    return (UINT64_C(1) << end) - (UINT64_C(1) << first);
}

/* Nodes 2 and 3 share node 1's first records. Then node 3 gets the rest of 40, and node 2 writes
 * its own in the same epoch, as a restored node 1 would. */
static void write_two_histories(int shared, int rewritten, repl__role role)
{
    lead_alone(1, 1, shared);
    site_copy(sites[2], 0, REPL__ROLE_MIRROR, 1, 1);
    cluster_settle();
    site_copy(sites[2], 0, REPL__ROLE_NONE, -1, 1);
    site_append(sites[1], 0, 40 - shared);
    site_lead(sites[1], 0, 1, "13", "1");
    site_copy(sites[3], 0, role, 1, 1);
    cluster_settle();
    ck_assert_int_eq(end_of(3, 0), 40);
    OK(repl_log_sync(sites[3]->logs[0], ERR));
    lead_alone(2, 1, rewritten);
}

TEST_LOOP(a_follower_finds_where_a_reused_epoch_parts_and_keeps_the_rest, 16)
{
    static const int shared[] = {0, 1, 17, 39};
    int first = shared[_i % 4];
    cluster_start(_i / 4 % 2, use_small_segments);
    write_two_histories(first, (_i & 8 ? 50 : 39) - first, REPL__ROLE_FOLLOWER);
    cluster_elect(0, 1, "23");
    cluster_settle();
    expect_same_log(sites[2], sites[3], 0);
    ck_assert_uint_eq(offsets_of_first_writer(3, false), offsets(first, 40));
    cluster_stop();
}

TEST(a_mirror_stops_at_a_reused_epoch)
{
    cluster_start(0, NULL);
    write_two_histories(17, 30, REPL__ROLE_MIRROR);
    site_copy(sites[3], 0, REPL__ROLE_MIRROR, 2, 1);
    cluster_settle();
    expect_message(3, "other records at offset 39");
    ck_assert_int_eq(end_of(3, 0), 40);
    cluster_stop();
}

/* The assignment stays the same: only the connection tells that the leader is another process. */
TEST(a_follower_compares_again_after_it_reconnects)
{
    cluster_start(0, NULL);
    cluster_elect(0, 1, "12");
    site_append(sites[1], 0, 2);
    OK(repl_log_sync(sites[1]->logs[0], ERR));
    site_append(sites[1], 0, 4);
    cluster_settle();
    net_hold(cluster, sites[2]->w, true);
    cluster_crash(1);
    OK(repl_log_truncate(sites[1]->logs[0], 2, ERR));
    site_lead(sites[1], 0, 1, "12", "1");
    site_append(sites[1], 0, 9);
    net_hold(cluster, sites[2]->w, false);
    cluster_settle();
    expect_same_log(sites[1], sites[2], 0);
    ck_assert_uint_eq(offsets_of_first_writer(2, false), offsets(2, 6));
    cluster_stop();
}

/* Node 3 copied node 2's log after compaction had taken offsets 3 and 4, the first of epoch 2. */
TEST(a_deposed_leaders_records_go_where_compaction_hides_the_start_of_the_next_epoch)
{
    cluster_start(0, NULL);
    site_lead(sites[1], 0, 1, "12", "12");
    site_copy(sites[2], 0, REPL__ROLE_FOLLOWER, 1, 1);
    site_append(sites[1], 0, 3);
    cluster_settle();
    lead_alone(2, 2, 4);
    site_append(sites[1], 0, 2);
    for (int64_t offset = 0; offset < 7; offset++) {
        uint8_t batch[BATCH_BYTES];
        size_t length = 0;
        OK(repl_log_read(sites[2]->logs[0], &(int64_t){offset}, REPL_READ_APPENDED, batch,
                         sizeof batch, &length, ERR));
        if (offset < 3 || offset > 4)
            OK(repl_log_replicate(sites[3]->logs[0], batch, length, ERR));
    }
    OK(repl_log_set(sites[1]->logs[0], "cleanup.policy", "compact", ERR));
    cluster_elect(0, 3, "31");
    cluster_settle();
    ck_assert_int_eq(end_of(1, 0), 7);
    int64_t offset = 3;
    repl_record record = {.size = sizeof record};
    OK(repl_log_read_record(sites[1]->logs[0], &offset, REPL_READ_APPENDED, &record, ERR));
    ck_assert_int_eq(record.offset, 5);
    cluster_stop();
}

TEST_LOOP(a_source_that_has_deleted_the_last_batch_is_no_divergence, 2)
{
    repl__role role = _i ? REPL__ROLE_MIRROR : REPL__ROLE_FOLLOWER;
    cluster_start(0, NULL);
    site_lead(sites[1], 0, 1, "12", "1");
    site_append(sites[1], 0, 3);
    site_copy(sites[2], 0, role, 1, 1);
    cluster_settle();
    OK(repl_log_sync(sites[2]->logs[0], ERR));
    cluster_crash(2);
    lead_alone(1, 2, 2);
    pending deletion;
    ck_assert_int_eq(site_delete_records(sites[1], 0, 3, &deletion), KAFKA_NONE);
    site_lead(sites[1], 0, 3, "12", "1");
    site_copy(sites[2], 0, role, 1, 3);
    cluster_settle();
    expect_same_log(sites[1], sites[2], 0);
    ck_assert_int_eq(site_offsets(sites[2], 0)->start, _i ? 0 : 3);
    ck_assert_uint_eq(offsets_of_first_writer(2, false), 0);
    cluster_stop();
}

TEST_LOOP(a_batch_whose_offset_is_damaged_is_not_copied, 2)
{
    cluster_start(0, NULL);
    site_lead(sites[1], 0, 1, "12", "1");
    site_append(sites[1], 0, 3);
    /* The leader checks a range only when it is first read. */
    site_copy(sites[3], 0, REPL__ROLE_MIRROR, 1, 1);
    cluster_settle();
    size_t length;
    uint8_t *segment = memfs_bytes(sites[1]->w->disk, "/t-0/00000000000000000000.log", &length);
    segment[length - BATCH_BYTES + 5] ^= 1;
    site_copy(sites[2], 0, _i ? REPL__ROLE_MIRROR : REPL__ROLE_FOLLOWER, 1, 1);
    cluster_settle();
    expect_message(2, "jump from 2 to 65538");
    ck_assert_int_le(end_of(2, 0), 2);
    segment[length - BATCH_BYTES + 5] ^= 1;
    cluster_settle();
    expect_same_log(sites[1], sites[2], 0);
    cluster_stop();
}

TEST_LOOP(a_tail_is_dropped_only_if_no_leader_can_have_committed_it, 2)
{
    cluster_start(0, NULL);
    site_lead(sites[1], 0, 1, "12", "12");
    site_copy(sites[2], 0, REPL__ROLE_FOLLOWER, 1, 1);
    site_append(sites[1], 0, 3);
    cluster_settle();
    site_copy(sites[2], 0, REPL__ROLE_NONE, -1, 1);
    net_cut(cluster, sites[2]->w);
    site_append(sites[1], 0, 4);
    ck_assert_int_eq(site_offsets(sites[1], 0)->watermark, 3);
    cluster_elect(0, _i ? 3 : 2, "21");
    cluster_settle();
    ck_assert_int_eq(end_of(1, 0), 3);
    ck_assert_uint_eq(offsets_of_first_writer(1, false), _i ? offsets(3, 7) : 0);
    cluster_stop();
}

/* Node 2 has 20 records fewer at its start when it comes to lead. */
TEST_LOOP(a_new_leaders_higher_start_is_trusted_only_if_retention_explains_it, 6)
{
    cluster_start(_i % 2, use_small_segments);
    cluster_elect(0, 1, "123");
    site_append(sites[1], 0, 35);
    cluster_settle();
    site_copy(sites[2], 0, REPL__ROLE_NONE, -1, 1);
    site_enter(sites[2]);
    repl__log_raise_start(sites[2]->logs[0], 20);
    site_leave(sites[2]);
    for (int32_t id = 1; id <= 3 && _i >= 2; id++)
        site_set(sites[id], _i < 4 ? "retention.ms" : "retention.bytes", "1500");
    cluster_elect(0, 2, "213");
    cluster_settle();
    for (int32_t id = 1; id <= 3; id += 2) {
        ck_assert_int_eq(site_offsets(sites[id], 0)->start, 20);
        uint64_t kept = offsets_of_first_writer(id, false);
        ck_assert_uint_eq(kept & offsets(0, 20), _i < 2 ? offsets(0, 20) : 0);
        expect_same_log(sites[2], sites[id], 0);
    }
    uint64_t kept = offsets_of_first_writer(3, false);
    OK(repl_log_delete_before(sites[2]->logs[0], 35, ERR));
    cluster_settle();
    ck_assert_int_eq(site_offsets(sites[3], 0)->start, 35);
    ck_assert_uint_eq(offsets_of_first_writer(3, false), kept);
    cluster_stop();
}

/* A repair leaves such a hole, and vouches for it with an empty kept file. */
TEST(a_leader_with_no_batch_at_the_followers_last_offset_says_so)
{
    cluster_start(0, NULL);
    cluster_elect(0, 1, "12");
    site_append(sites[1], 0, 3);
    cluster_settle();
    net_abandon(cluster, sites[1]->w);
    site_close(sites[1]);
    memfs *disk = sites[1]->w->disk;
    OK(repl__fs_remove_tree(&sites[1]->w->engine->env, "/t-0", ERR));
    memfs_put(disk, "/t-0/00000000000000000000.log", "", 0);
    memfs_put(disk, "/t-0/00000000000000000003.log", "", 0);
    memfs_put(disk, "/t-0/repl.removed.0-2.1", "", 0);
    memfs_put(disk, "/t-0/leader-epoch-checkpoint", "0\n1\n1 0\n", 8);
    cluster_crash(1);
    site_set(sites[2], "replica.fetch.wait.max.ms", "60000");
    cluster_elect(0, 2, "12");
    cluster_settle();
    ck_assert_str_eq(site_proposal(sites[1], 0), "12");
    ck_assert_uint_eq(offsets_of_first_writer(2, true), offsets(0, 3));
    cluster_stop();
}

/* Node 3 has 40 records of node 1, and is about to follow node 2, which has 15 of them. With
 * `resets` its log starts above those, so that it has to begin again. */
static void prepare_cut(bool resets)
{
    cluster_start(0, use_small_segments);
    write_two_histories(15, 0, REPL__ROLE_FOLLOWER);
    if (resets) {
        OK(repl_log_delete_before(sites[3]->logs[0], 20, ERR));
        cluster_settle();
    }
    lead_alone(2, 2, 3);
}

TEST_LOOP(no_fault_during_a_cut_or_reset_loses_a_record, 2 * SWEEP_KINDS)
{
    bool resets = _i % 2;
    for (sweep run = {.kind = _i / 2}; sweep_next(&run);) {
        prepare_cut(resets);
        cluster_elect(0, 2, "23");
        sweep_arm(&run, sites[3]->w);
        net_advance(cluster, 100);
        sweep_mend(&run);
        if (run.kind == SWEEP_STOP || repl__replica_fault(sites[3]->replicas[0])) {
            cluster_crash(3);
            cluster_elect(0, 2, "23");
        }
        cluster_settle();
        expect_same_log(sites[2], sites[3], 0);
        uint64_t wanted = offsets(resets ? 20 : 0, 40);
        SWEEP_CHECK(&run, (offsets_of_first_writer(3, true) & wanted) == wanted);
        cluster_stop();
    }
}

TEST_LOOP(a_cut_waits_for_room, 2)
{
    prepare_cut(_i);
    memfs *disk = sites[3]->w->disk;
    memfs_set_capacity(disk, memfs_total_bytes(disk));
    cluster_elect(0, 2, "23");
    cluster_settle();
    expect_message(3, "waits for room");
    memfs_set_capacity(disk, 0);
    cluster_settle();
    expect_same_log(sites[2], sites[3], 0);
    ck_assert_uint_eq(offsets_of_first_writer(3, false), offsets(_i ? 20 : 15, 40));
    cluster_stop();
}

TEST(a_full_follower_still_learns_what_its_leader_has_deleted)
{
    cluster_start(0, use_small_segments);
    cluster_elect(0, 1, "12");
    site_append(sites[1], 0, 35);
    cluster_settle();
    memfs_set_capacity(sites[2]->w->disk, memfs_total_bytes(sites[2]->w->disk));
    site_append(sites[1], 0, 1);
    cluster_settle();
    OK(repl_log_delete_before(sites[1]->logs[0], 30, ERR));
    cluster_settle();
    ck_assert_int_eq(site_offsets(sites[2], 0)->start, 30);
    cluster_stop();
}

/* A batch of offsets 10 to 12 that holds the records whose letters are not '-'. */
static const uint8_t *batch_of(const char *values, uint8_t *storage)
{
    repl__buffer batch = {.data = storage, .capacity = 2 * BATCH_BYTES};
    repl__build build = repl__build_on(&batch);
    size_t count = strcspn(values, "-");
    for (size_t i = 0; i < count; i++)
        repl__build_add(&build, 1, NULL, 0, &values[i], 1);
    OK(repl__build_finish(&build, NULL, ERR));
    repl__store_i32(storage + REPL__BATCH_LAST_DELTA_AT, 2);
    repl__batch_stamp(storage, 10, 1);
    repl__batch_seal(storage);
    return storage;
}

TEST(batches_are_compared_by_the_records_that_compaction_left_in_both)
{
    static const struct {
        const char *a, *b;
        repl__likeness likeness;
    } cases[] = {{"abc", "abc", REPL__BATCHES_SAME},
                 {"abc", "abx", REPL__BATCHES_DIFFER},
                 {"abc", "ab-", REPL__BATCHES_SAME},
                 {"a--", "ab-", REPL__BATCHES_SAME},
                 {"abc", "ax-", REPL__BATCHES_DIFFER}};
    world *w = world_new(1, 0);
    repl__codecs *codecs = repl__engine_codecs(w->engine);
    uint8_t a[2 * BATCH_BYTES];
    uint8_t b[2 * BATCH_BYTES];
    repl__likeness likeness;
    for (size_t i = 0; i < REPL__COUNT(cases); i++) {
        OK(repl__batch_compare(codecs, batch_of(cases[i].a, a), batch_of(cases[i].b, b), &likeness,
                               ERR));
        ck_assert_int_eq(likeness, cases[i].likeness);
    }
    repl__batch_stamp(b, 13, 1);
    OK(repl__batch_compare(codecs, a, b, &likeness, ERR));
    ck_assert_int_eq(likeness, REPL__BATCHES_INCOMPARABLE);
    world_free(w);
}

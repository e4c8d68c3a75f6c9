/* Files that go missing while a store is stopped. t-0 has 35 batches in segments of ten. */
#include <errno.h>
#include <stdio.h>

#include "base/engine.h"
#include "base/text.h"
#include "fixture.h"

#define RECORDS 35
#define PARTITION DATA "/t-0"
#define EPOCHS PARTITION "/leader-epoch-checkpoint"
#define CLEANER_OFFSETS DATA "/cleaner-offset-checkpoint"
#define SEGMENT_LIST PARTITION "/repl.segments.deleted"
#define UNIQUE "0123456789abcdef0123456789abcdef"

/* Who had the directory last. */
enum {
    STOPPED,
    CRASHED,
    RELEASE_1_0,
    KAFKA,
    WRITERS
};

typedef struct damage {
    uint64_t count;
    char kind[32];
    int64_t first, last;
} damage;

static void note_finding(void *user, const repl_finding *finding)
{
    damage *found = user;
    if (finding->severity != REPL_FINDING_DAMAGE || strcmp(finding->kind, "bad-index") == 0 ||
        found->count++)
        return;
    (void)snprintf(found->kind, sizeof found->kind, "%s", finding->kind);
    found->first = finding->first_offset;
    found->last = finding->last_offset;
}

static damage inspect(world *w, uint32_t flags)
{
    damage found = {0};
    const repl_verify_options options = {
        .size = sizeof options, .flags = flags, .user = &found, .finding = note_finding};
    OK((flags ? repl_repair : repl_verify)(w->engine, DATA, &options, NULL, ERR));
    return found;
}

static void remove_tree(world *w, const char *path)
{
    OK(repl__fs_remove_tree(&w->engine->env, path, ERR));
}

static void remove_segment(world *w, int64_t base_offset)
{
    static const char *const endings[] = {".log", ".index", ".timeindex", ".snapshot"};
    for (size_t i = 0; i < REPL__COUNT(endings); i++)
        remove_tree(w, segment_file(base_offset, endings[i]));
}

static world *world_of(int writer)
{
    world *w = world_new(1, 0);
    repl_store *store = open_store(w, REPL_STORE_CREATE);
    repl_log *log = add_log(w, store, "t", 0);
    OK(repl_log_set(log, "segment.bytes", "1000", ERR));
    append_records(w, log, RECORDS);
    append_records(w, add_log(w, store, "other", 0), 3);
    OK(repl_log_sync(log, ERR));
    if (writer == CRASHED)
        world_kill(w, 0);
    else
        close_store(w, store);
    if (writer == RELEASE_1_0)
        memfs_remove(w->disk, SEGMENT_LIST);
    if (writer == KAFKA)
        remove_private_files(w, PARTITION);
    return w;
}

static uint64_t partition_bytes(world *w)
{
    repl__listing listing = {0};
    uint64_t bytes = 0;
    (void)repl__fs_list(&w->engine->env, PARTITION, &listing, NULL);
    for (size_t i = 0; i < listing.count; i++) {
        char path[128];
        (void)snprintf(path, sizeof path, PARTITION "/%s", listing.entries[i].name);
        bytes += repl__ends_with(path, ".log") ? 1 + length_of(w, path) : 0;
    }
    repl__listing_release(&w->engine->env, &listing);
    return bytes;
}

/* Neither a start, a stop nor a recovery hides the loss from the next, or harms the other log. */
static void expect_offline(world *w, const char *cause)
{
    uint64_t bytes = partition_bytes(w);
    for (int run = 0; run < 3; run++) {
        repl_store *store = open_store(w, run == 1 ? REPL_STORE_RECOVER_ONLY : 0);
        repl_log *log;
        if (run == 1)
            OK(repl_store_get(store, "t", 0, &log, ERR));
        else
            log = add_log(w, store, "t", 0);
        FAILS(repl_log_status(log, ERR), REPL_ECORRUPT, cause);
        OK(repl_store_get(store, "other", 0, &log, ERR));
        ck_assert_int_eq(count_records(w, log), 3);
        FAILS(repl_store_close(store, ERR), REPL_ECORRUPT, cause);
        ck_assert(!memfs_exists(w->disk, MARKER));
    }
    ck_assert_uint_eq(partition_bytes(w), bytes);
}

static void expect_finding(world *w, const char *kind, int64_t first, int64_t last)
{
    damage found = inspect(w, 0);
    ck_assert_str_eq(found.kind, kind);
    ck_assert_int_eq(found.first, first);
    ck_assert_int_eq(found.last, last);
}

static void expect_served(world *w, int64_t start, int64_t records, int64_t end)
{
    for (int run = 0; run < 2; run++) {
        ck_assert_str_eq(inspect(w, 0).kind, "");
        repl_store *store = open_store(w, 0);
        repl_log *log = add_log(w, store, "t", 0);
        ck_assert_int_eq(describe(log).start_offset, start);
        ck_assert_int_eq(count_records(w, log), records);
        ck_assert_int_eq(describe(log).end_offset, end);
        close_store(w, store);
    }
}

static const struct {
    const char *kind;
    int64_t first, last;
    int64_t shortened_base; /* Or -1, if whole segments go. */
} losses[] = {
    {"gap", 0, 9, -1},
    {"gap", 0, 29, -1},
    {"gap", 10, 19, -1},
    {"gap", 10, 29, -1},
    {"gap", 0, 9, 0},
    {"gap", 20, 29, 20},
    {"gap", 14, 19, 10},
    {"missing-records", 30, 34, -1},
    {"missing-records", 10, 34, -1},
    {"missing-records", 0, 34, -1},
    {"missing-records", 30, 34, 30},
    {"missing-records", 32, 34, 30},
};

#define LOSSES 12

static void lose(world *w, int loss)
{
    int64_t base = losses[loss].shortened_base;
    if (base >= 0)
        shorten(w, segment_file(base, ".log"), (size_t)(losses[loss].first - base) * BATCH_BYTES);
    for (int64_t at = losses[loss].first; base < 0 && at < losses[loss].last; at += 10)
        remove_segment(w, at);
}

TEST_LOOP(lost_records_keep_a_log_offline_until_it_is_repaired, 2 * WRITERS * LOSSES)
{
    const int loss = _i % LOSSES;
    const bool cuts = _i / LOSSES / WRITERS;
    const int64_t first = losses[loss].first;
    const int64_t last = losses[loss].last;
    world *w = world_of(_i / LOSSES % WRITERS);
    lose(w, loss);
    expect_finding(w, losses[loss].kind, first, last);
    char cause[64];
    (void)snprintf(cause, sizeof cause, "offsets %d to %d are missing", (int)first, (int)last);
    expect_offline(w, cause);
    expect_finding(w, losses[loss].kind, first, last);
    inspect(w, REPL_REPAIR_APPLY | (cuts ? REPL_REPAIR_CUT : 0));
    expect_served(w, 0, cuts ? first : RECORDS - (last - first + 1), cuts ? first : RECORDS);
    world_free(w);
}

TEST_LOOP(an_interrupted_repair_of_a_loss_can_be_repeated, 3)
{
    const int loss = (int[]){0, 2, 9}[_i];
    bool reached = true;
    for (uint64_t nth = 1; reached; nth += 3) {
        world *w = world_of(CRASHED);
        lose(w, loss);
        uint64_t before = memfs_count(w->disk)->calls;
        memfs_stop_at(w->disk, nth);
        const repl_verify_options options = {.size = sizeof options, .flags = REPL_REPAIR_APPLY};
        (void)repl_repair(w->engine, DATA, &options, NULL, NULL);
        reached = memfs_count(w->disk)->calls - before >= nth;
        world_restart(w, 0);
        memfs_drop_handles(w->disk);
        inspect(w, REPL_REPAIR_APPLY);
        expect_served(w, 0, RECORDS - (losses[loss].last - losses[loss].first + 1), RECORDS);
        world_free(w);
    }
}

TEST(a_segment_that_is_put_back_heals_the_log)
{
    world *w = world_of(STOPPED);
    const repl__env *env = &w->engine->env;
    OK(repl__fs_rename(env, FIRST_LOG, DATA "/aside", ERR));
    expect_offline(w, "the first segments are gone");
    OK(repl__fs_rename(env, DATA "/aside", FIRST_LOG, ERR));
    expect_served(w, 0, RECORDS, RECORDS);
    world_free(w);
}

TEST_LOOP(an_accepted_gap_does_not_excuse_a_wider_one, 2)
{
    world *w = world_of(STOPPED);
    remove_segment(w, 10);
    inspect(w, REPL_REPAIR_APPLY);
    remove_segment(w, 20);
    if (_i)
        remove_private_files(w, PARTITION);
    expect_offline(w, "to 29 are missing");
    inspect(w, REPL_REPAIR_APPLY);
    expect_served(w, 0, 15, RECORDS);
    world_free(w);
}

TEST_LOOP(a_loss_above_a_raised_start_keeps_that_start, 2)
{
    world *w = world_of(STOPPED);
    repl_store *store = open_store(w, 0);
    OK(repl_log_delete_before(add_log(w, store, "t", 0), 13, ERR));
    if (_i)
        world_kill(w, 0);
    else
        close_store(w, store);
    remove_segment(w, 10);
    expect_offline(w, "offsets 13 to 19 are missing");
    inspect(w, REPL_REPAIR_APPLY);
    expect_served(w, 13, 15, RECORDS);
    world_free(w);
}

/* Kafka's loader removes the segment list. */
TEST_LOOP(what_kafka_expired_is_no_damage, 3 * WRITERS)
{
    world *w = world_of(_i % WRITERS);
    remove_tree(w, SEGMENT_LIST);
    remove_segment(w, 0);
    remove_segment(w, 10);
    if (_i / WRITERS == 0)
        put_text(w, EPOCHS, "0\n1\n0 20\n");
    else if (_i / WRITERS == 1)
        put_text(w, segment_file(10, ".log.deleted"), "it crashed before it moved the epoch");
    else
        put_text(w, START_OFFSETS, "0\n1\nt 0 0\n"); /* They are in its tier. */
    expect_served(w, 20, 15, RECORDS);
    remove_segment(w, 20);
    expect_offline(w, "offsets 20 to 29 are missing");
    world_free(w);
}

TEST_LOOP(kafkas_cleaner_excuses_only_the_part_that_it_has_cleaned, WRITERS)
{
    world *w = world_of(_i);
    remove_tree(w, SEGMENT_LIST);
    remove_segment(w, 10);
    put_text(w, CLEANER_OFFSETS, "0\n1\nt 0 10\n");
    expect_offline(w, "never compacted");
    put_text(w, CLEANER_OFFSETS, "0\n1\nt 0 30\n");
    put_text(w, segment_file(10, ".index"), "");
    expect_offline(w, "its index is still there");
    remove_segment(w, 10);
    expect_served(w, 0, 25, RECORDS);
    /* From here on librepl knows which segments the cleaner has left. */
    remove_segment(w, 20);
    expect_offline(w, "their segment is gone");
    expect_finding(w, "gap", 10, 29);
    inspect(w, REPL_REPAIR_APPLY);
    expect_served(w, 0, 15, RECORDS);
    world_free(w);
}

TEST(a_kafka_follower_that_copied_a_compacted_leader_has_no_damage)
{
    world *w = world_of(KAFKA);
    remove_segment(w, 10);
    size_t length;
    uint8_t *log = memfs_bytes(w->disk, segment_file(20, ".log"), &length);
    memmove(log + BATCH_BYTES, log + 2 * BATCH_BYTES, length - 2 * BATCH_BYTES);
    shorten(w, segment_file(20, ".log"), length - BATCH_BYTES);
    expect_served(w, 0, 24, RECORDS);
    world_free(w);
}

TEST_LOOP(a_log_that_kafka_has_cut_as_a_follower_has_no_damage, 2)
{
    world *w = world_of(_i ? CRASHED : STOPPED);
    remove_tree(w, SEGMENT_LIST);
    remove_segment(w, 30);
    put_text(w, RECOVERY_POINTS, "0\n1\nt 0 30\n");
    put_text(w, MARKER, "");
    expect_served(w, 0, 30, 30);
    world_free(w);
}

TEST_LOOP(a_lost_folder_is_never_created_again_by_itself, 4 * WRITERS)
{
    const int writer = _i % WRITERS;
    const bool cuts = _i / WRITERS & 1;
    const bool is_emptied = _i / WRITERS & 2;
    world *w = world_of(writer);
    remove_tree(w, PARTITION);
    if (is_emptied)
        OK(repl__fs_make_dirs(&w->engine->env, PARTITION, ERR));
    expect_offline(w, is_emptied ? "the folder is empty" : "the folder is missing");
    ck_assert(memfs_exists(w->disk, PARTITION) == is_emptied);
    ck_assert_str_eq(inspect(w, 0).kind, "missing-partition");
    inspect(w, REPL_REPAIR_APPLY | (cuts ? REPL_REPAIR_CUT : 0));
    /* The last checkpoint before the crash had what the last roll synced. */
    const int64_t checkpointed = writer == CRASHED ? 31 : RECORDS;
    expect_served(w, 0, 0, cuts ? 0 : checkpointed);
    world_free(w);
}

TEST_LOOP(a_partition_that_kafka_was_removing_is_not_lost, 2)
{
    world *w = world_of(KAFKA);
    OK(repl__fs_rename(&w->engine->env, PARTITION,
                       _i ? PARTITION "." UNIQUE "-stray" : PARTITION "." UNIQUE "-delete", ERR));
    ck_assert_str_eq(inspect(w, 0).kind, "");
    close_store(w, open_store(w, 0));
    ck_assert_str_eq(text_of(w, RECOVERY_POINTS), "0\n1\nother 0 3\n");
    world_free(w);
}

TEST(a_checkpoint_line_that_names_no_partition_is_dropped)
{
    world *w = world_of(STOPPED);
    put_text(w, RECOVERY_POINTS, "0\n3\n../t 0 5\n__cluster_metadata 0 9\nt 0 35\n");
    expect_served(w, 0, RECORDS, RECORDS);
    world_free(w);
}

/* Retention, and the removal of a partition, cut short at every file call. */
TEST_LOOP(a_deletion_is_recorded_before_a_file_goes, 4)
{
    bool reached = true;
    for (uint64_t nth = 1; reached; nth++) {
        world *w = world_of(STOPPED);
        repl_store *store = open_store(w, 0);
        repl_log *log = add_log(w, store, "t", 0);
        OK(repl_log_set(log, "retention.bytes", "1", ERR));
        uint64_t before = memfs_count(w->disk)->calls;
        memfs_stop_at(w->disk, nth);
        (void)(_i & 1 ? repl_store_remove(store, "t", 0, 0, NULL) : repl_log_maintain(log, NULL));
        reached = memfs_count(w->disk)->calls - before >= nth;
        world_kill(w, 0);
        if (_i & 2)
            memfs_power_cut(w->disk, MEMFS_LOSE_SOME);
        ck_assert_str_eq(inspect(w, 0).kind, "");
        close_store(w, open_store(w, 0));
        world_free(w);
    }
}

TEST_LOOP(a_partition_that_is_added_to_a_full_disk_opens_when_room_returns, 2)
{
    world *w = world_of(STOPPED);
    repl_store *store = open_store(w, 0);
    repl_log *log;
    memfs_set_capacity(w->disk, memfs_total_bytes(w->disk));
    FAILS(repl_store_add(store, "new", 0, NULL, &log, ERR), REPL_ENOSPC, "new-0");
    world_advance(w, 1000);
    OK(repl_store_get(store, "new", 0, &log, ERR));
    FAILS(repl_log_status(log, ERR), REPL_ENOSPC, "new-0");
    memfs_set_capacity(w->disk, 0);
    if (_i)
        world_advance(w, 1000);
    else
        add_log(w, store, "new", 0);
    append_records(w, log, 2);
    close_store(w, store);
    world_free(w);
}

TEST(a_full_store_frees_the_expired_records_of_another_log)
{
    world *w = world_of(STOPPED);
    repl_store *store = open_store(w, 0);
    repl_log *other = add_log(w, store, "other", 0);
    memfs_set_capacity(w->disk, memfs_total_bytes(w->disk));
    FAILS(try_append(other, ERR), REPL_ENOSPC, "other-0");
    OK(repl_log_set(add_log(w, store, "t", 0), "retention.ms", "1000", ERR));
    FAILS(try_append(other, ERR), REPL_ENOSPC, "other-0");
    append_records(w, other, 5);
    close_store(w, store);
    expect_served(w, RECORDS, 0, RECORDS);
    world_free(w);
}

/* One sync for many logs, and what a recovery makes of the journal. */
#include <librepl/dump.h>
#include <stdio.h>

#include "base/engine.h"
#include "fixture.h"
#include "log/journal/replay.h"

#define JOURNAL DATA "/repl.journal.0"
#define OTHER_JOURNAL DATA "/repl.journal.1"
#define LOGS 6
#define KINDS_BYTES 256

typedef struct shop {
    world *w;
    repl_store *store;
    repl_log *logs[LOGS];
} shop;

static void open_logs(shop *s)
{
    s->store = open_store(s->w, REPL_STORE_CREATE);
    for (int i = 0; i < LOGS; i++)
        s->logs[i] = add_log(s->w, s->store, "t", i);
}

/* Each log gets one record, and all are asked to sync before any job runs. */
static void run_round(shop *s)
{
    for (int i = 0; i < LOGS; i++)
        append_records(s->w, s->logs[i], 1);
    for (int i = 0; i < LOGS; i++)
        OK(repl_log_sync(s->logs[i], ERR));
    world_run_jobs(s->w);
    for (int i = 0; i < LOGS; i++)
        ck_assert_int_eq(describe(s->logs[i]).durable_offset, describe(s->logs[i]).end_offset);
}

/* The first round of a log is synced in its own files. */
static shop begin(int rounds, const char *journal_bytes)
{
    shop s = {.w = world_new(1, REPL_ENV_HOST_JOBS)};
    if (journal_bytes)
        OK(repl_engine_set(s.w->engine, "repl.journal.max.bytes", journal_bytes, ERR));
    open_logs(&s);
    for (int i = 0; i < rounds; i++)
        run_round(&s);
    return s;
}

static void cut_power(shop *s)
{
    world_kill(s->w, REPL_ENV_HOST_JOBS);
    memfs_power_cut(s->w->disk, MEMFS_LOSE_ALL);
}

static void end(shop *s)
{
    close_store(s->w, s->store);
    ck_assert(!memfs_exists(s->w->disk, JOURNAL) && !memfs_exists(s->w->disk, OTHER_JOURNAL));
    world_free(s->w);
}

static const char *last_log(void)
{
    static char path[64];
    snprintf(path, sizeof path, DATA "/t-%d/00000000000000000000.log", LOGS - 1);
    return path;
}

TEST(a_round_of_many_logs_survives_a_power_cut_without_their_syncs)
{
    shop s = begin(2, NULL);
    uint64_t syncs = memfs_count(s.w->disk)->file_syncs;
    run_round(&s);
    /* The first to ask finds no company, and syncs alone. The second starts a round at once. */
    ck_assert_uint_le(memfs_count(s.w->disk)->file_syncs - syncs, 3);
    cut_power(&s);
    ck_assert_uint_eq(length_of(s.w, last_log()), BATCH_BYTES);
    open_logs(&s);
    ck_assert(!memfs_exists(s.w->disk, JOURNAL));
    cut_power(&s);
    open_logs(&s);
    for (int i = 0; i < LOGS; i++)
        ck_assert_int_eq(count_records(s.w, s.logs[i]), 3);
    end(&s);
}

TEST(a_read_only_log_says_what_only_the_journal_holds)
{
    shop s = begin(3, NULL);
    cut_power(&s);
    repl_log *log;
    repl_record record = {.size = sizeof record};
    int64_t offset = 0;
    OK(repl_log_open_read_only(s.w->engine, DATA "/t-5", &log, ERR));
    OK(repl_log_read_record(log, &offset, REPL_READ_DURABLE, &record, ERR));
    FAILS(repl_log_read_record(log, &offset, REPL_READ_DURABLE, &record, ERR), REPL_ECORRUPT,
          "offset 1: the offsets from there to 2 are only in the journal");
    open_logs(&s);
    ck_assert_int_eq(count_records(s.w, log), 3);
    OK(repl_log_close(log, ERR));
    end(&s);
}

TEST(the_journal_stays_within_its_limit)
{
    shop s = begin(40, "32768");
    ck_assert_uint_eq(length_of(s.w, JOURNAL) + length_of(s.w, OTHER_JOURNAL), 32768);
    cut_power(&s);
    open_logs(&s);
    for (int i = 0; i < LOGS; i++)
        ck_assert_int_eq(count_records(s.w, s.logs[i]), 40);
    end(&s);
}

TEST(a_replay_does_not_undo_a_truncation)
{
    shop s = begin(5, NULL);
    OK(repl_log_truncate(s.logs[LOGS - 1], 2, ERR));
    world_run_jobs(s.w);
    cut_power(&s);
    open_logs(&s);
    ck_assert_int_eq(count_records(s.w, s.logs[LOGS - 1]), 2);
    ck_assert_int_eq(count_records(s.w, s.logs[LOGS - 2]), 5);
    end(&s);
}

TEST(a_log_that_is_opened_alone_replays_its_entries)
{
    shop s = begin(5, NULL);
    cut_power(&s);
    repl_log *log;
    OK(repl_log_open(s.w->engine, DATA "/t-5", 0, &log, ERR));
    world_run_jobs(s.w);
    ck_assert_int_eq(count_records(s.w, log), 5);
    OK(repl_log_truncate(log, 3, ERR));
    OK(repl_log_close(log, ERR));
    world_run_jobs(s.w);
    open_logs(&s);
    ck_assert_int_eq(count_records(s.w, s.logs[5]), 3);
    ck_assert_int_eq(count_records(s.w, s.logs[4]), 5);
    end(&s);
}

static char kinds[KINDS_BYTES];

static void note_kind(void *user, const repl_finding *finding)
{
    (void)user;
    if (!strstr(kinds, finding->kind))
        snprintf(kinds + strlen(kinds), KINDS_BYTES - strlen(kinds), "%s ", finding->kind);
}

/* Leaves the kinds of the findings in `kinds`. */
static repl_verify_summary inspect(shop *s, uint32_t repair_flags)
{
    const repl_verify_options options = {
        .size = sizeof options, .flags = repair_flags, .finding = note_kind};
    repl_verify_summary summary = {.size = sizeof summary};
    kinds[0] = 0;
    world_restart(s->w, 0);
    OK((repair_flags ? repl_repair : repl_verify)(s->w->engine, DATA, &options, &summary, ERR));
    return summary;
}

static void flip(shop *s, const char *path, size_t position)
{
    size_t length;
    uint8_t *bytes = memfs_bytes(s->w->disk, path, &length);
    ck_assert_uint_lt(position, length);
    bytes[position] ^= 1;
}

static void expect_offline(shop *s, const char *cause)
{
    repl_log *log;
    repl_store *store = open_store(s->w, 0);
    OK(repl_store_get(store, "t", LOGS - 1, &log, ERR));
    FAILS(repl_log_status(log, ERR), REPL_ECORRUPT, cause);
    (void)repl_store_stop(store, NULL);
    world_run_jobs(s->w);
    (void)repl_store_close(store, NULL);
    ck_assert(memfs_exists(s->w->disk, JOURNAL) && !memfs_exists(s->w->disk, MARKER));
}

TEST_LOOP(records_that_only_the_journal_holds_are_no_damage, 2)
{
    shop s = begin(5, NULL);
    cut_power(&s);
    append_bytes(s.w, last_log(), NULL, BATCH_BYTES + 7);
    ck_assert_uint_eq(inspect(&s, 0).damaged, 0);
    ck_assert_ptr_nonnull(strstr(kinds, "journaled"));
    ck_assert_uint_eq(length_of(s.w, last_log()), 2 * BATCH_BYTES + 7);
    if (_i)
        ck_assert_uint_eq(inspect(&s, REPL_REPAIR_APPLY).damaged, 0);
    else
        close_store(s.w, open_store(s.w, REPL_STORE_RECOVER_ONLY));
    ck_assert(!memfs_exists(s.w->disk, JOURNAL) && memfs_exists(s.w->disk, MARKER));
    ck_assert_uint_eq(inspect(&s, 0).records, 5 * LOGS);
    ck_assert_str_eq(kinds, "");
    world_free(s.w);
}

TEST(a_repair_replays_before_it_moves_bytes)
{
    shop s = begin(5, NULL);
    cut_power(&s);
    flip(&s, last_log(), BATCH_BYTES - 1);
    ck_assert_uint_eq(inspect(&s, REPL_REPAIR_APPLY).damaged, 1);
    open_logs(&s);
    ck_assert_int_eq(count_records(s.w, s.logs[LOGS - 1]), 4);
    ck_assert_int_eq(describe(s.logs[LOGS - 1]).end_offset, 5);
    end(&s);
}

/* A position inside the round that has the last log's nth entry. */
static size_t round_of(shop *s, int nth)
{
    repl__journal_index index = {.data_dir = DATA};
    repl__listing listing;
    const repl__env *env = &s->w->engine->env;
    uint64_t token = 0;
    OK(repl__fs_list(env, DATA "/t-5", &listing, ERR));
    for (size_t i = 0; i < listing.count; i++)
        token |= repl__journal_token_of(listing.entries[i].name);
    repl__listing_release(env, &listing);
    OK(repl__journal_index_read(&index, env, ERR));
    size_t count;
    const repl__journal_found *found = repl__journal_index_find(&index, token, &count);
    ck_assert_uint_lt((size_t)nth, count);
    size_t position = (size_t)found[nth].at;
    repl__journal_index_release(&index, env);
    return position;
}

/* The journal's later entries prove that the lost one was durable. */
TEST(a_lost_entry_is_damage_at_every_start)
{
    shop s = begin(5, NULL);
    cut_power(&s);
    flip(&s, JOURNAL, round_of(&s, 1));
    for (int i = 0; i < 2; i++)
        expect_offline(&s, "t-5");
    ck_assert_uint_gt(inspect(&s, 0).damaged, 1);
    ck_assert_ptr_nonnull(strstr(kinds, "bad-journal"));
    ck_assert_uint_eq(inspect(&s, REPL_REPAIR_APPLY).damage_left, 0);
    ck_assert(memfs_exists(s.w->disk, DATA "/repl.removed.file.repl.journal.0.1"));
    open_logs(&s);
    ck_assert_int_eq(describe(s.logs[LOGS - 1]).end_offset, 5);
    end(&s);
}

TEST(a_log_whose_last_entry_may_be_lost_waits_for_a_repair)
{
    shop s = begin(3, NULL);
    for (int i = 0; i < LOGS - 1; i++)
        append_records(s.w, s.logs[i], 1);
    for (int i = 0; i < LOGS - 1; i++)
        OK(repl_log_sync(s.logs[i], ERR));
    world_run_jobs(s.w);
    cut_power(&s);
    flip(&s, JOURNAL, round_of(&s, 1));
    for (int i = 0; i < 2; i++)
        expect_offline(&s, "may lack its last acknowledged records");
    inspect(&s, 0);
    ck_assert_ptr_nonnull(strstr(kinds, "doubted-end"));
    ck_assert_uint_eq(inspect(&s, REPL_REPAIR_APPLY).damage_left, 0);
    open_logs(&s);
    ck_assert_int_eq(count_records(s.w, s.logs[LOGS - 1]), 2);
    end(&s);
}

TEST(the_journal_waits_for_a_folder_that_was_moved_away)
{
    shop s = begin(5, NULL);
    cut_power(&s);
    OK(repl__fs_rename(&s.w->engine->env, DATA "/t-5", "/t-5", ERR));
    expect_offline(&s, "the folder is missing");
    OK(repl__fs_rename(&s.w->engine->env, "/t-5", DATA "/t-5", ERR));
    open_logs(&s);
    ck_assert_int_eq(count_records(s.w, s.logs[LOGS - 1]), 5);
    end(&s);
}

static int count_dumped(shop *s, const char *path)
{
    repl_dump *dump;
    repl_batch_info batch = {.size = sizeof batch};
    int count = 0;
    int rc;
    OK(repl_dump_open(s->w->engine, path, NULL, &dump, ERR));
    while (!(rc = repl_dump_next_batch(dump, &batch, ERR)))
        count++;
    ck_assert_int_eq(rc, REPL_EEND);
    repl_dump_close(dump);
    return count;
}

TEST(a_dump_lists_the_journal_and_says_what_a_partition_lacks)
{
    shop s = begin(5, NULL);
    cut_power(&s);
    int in_segments = 0;
    for (int i = 0; i < LOGS; i++) {
        char path[32];
        snprintf(path, sizeof path, DATA "/t-%d", i);
        in_segments += count_dumped(&s, path);
    }
    ck_assert_ptr_nonnull(strstr(s.w->messages, "t-5: offsets 1 to 4 are only in the journal"));
    ck_assert_int_eq(count_dumped(&s, JOURNAL), 5 * LOGS - in_segments);
    world_free(s.w);
}

TEST(a_partition_that_a_kill_left_half_made_survives_a_power_cut)
{
    world *w = world_new(1, 0);
    close_store(w, open_store(w, REPL_STORE_CREATE));
    OK(repl__fs_make_dirs(&w->engine->env, DATA "/t-0", ERR));
    open_store(w, 0);
    world_kill(w, 0);
    memfs_power_cut(w->disk, MEMFS_LOSE_ALL);
    repl_store *store = open_store(w, 0);
    OK(repl_log_status(add_log(w, store, "t", 0), ERR));
    close_store(w, store);
    world_free(w);
}

TEST(what_kafka_wrote_after_a_crash_is_kept_though_its_epoch_is_lower)
{
    world *w = world_new(1, 0);
    repl_log *log = add_log(w, open_store(w, REPL_STORE_CREATE), "t", 0);
    OK(repl_log_set_epoch(log, 50, ERR));
    append_records(w, log, 1);
    OK(repl_log_sync(log, ERR));
    world_kill(w, 0);
    size_t length;
    uint8_t batch[BATCH_BYTES];
    memcpy(batch, memfs_bytes(w->disk, FIRST_LOG, &length), sizeof batch);
    repl__store_i64(batch, 1);
    repl__store_u32(batch + 12, 2); /* The leader epoch, which the CRC does not cover. */
    append_bytes(w, FIRST_LOG, batch, sizeof batch);
    put_text(w, DATA "/t-0/leader-epoch-checkpoint", "0\n1\n2 1\n");
    repl_store *store = open_store(w, 0);
    ck_assert_int_eq(describe(add_log(w, store, "t", 0)).end_offset, 2);
    close_store(w, store);
    world_free(w);
}

/* Each character is a block: a digit is an empty round of that generation, and a dot is a hole. */
static void put_rounds(world *w, const char *path, const char *blocks)
{
    static uint8_t bytes[4][REPL__JOURNAL_BLOCK_BYTES];
    memset(bytes, 0, sizeof bytes);
    for (size_t i = 0; blocks[i]; i++) {
        if (blocks[i] != '.')
            repl__journal_seal_round(bytes[i], REPL__JOURNAL_ROUND_HEADER_BYTES, blocks[i] - '0');
    }
    memfs_put(w->disk, path, bytes, strlen(blocks) * sizeof *bytes);
}

TEST(a_hole_is_damage_only_where_no_crash_leaves_one)
{
    static const struct {
        const char *first, *second;
        int code;
    } cases[] = {
        {"11..", "", 0},   {"1.11", "", REPL_ECORRUPT},   {".111", "", REPL_ECORRUPT},
        {"3.11", "22", 0}, {"3.31", "22", REPL_ECORRUPT}, {".331", "22", REPL_ECORRUPT},
        {".111", "22", 0}, /* The first round of generation 3 was torn, */
        {"1.11", "22", 0}, /* and here only its second block reached the disk. */
    };
    for (size_t i = 0; i < REPL__COUNT(cases); i++) {
        world *w = world_new(1, 0);
        repl__journal_index index = {.data_dir = DATA};
        put_rounds(w, JOURNAL, cases[i].first);
        put_rounds(w, OTHER_JOURNAL, cases[i].second);
        OK(repl__journal_index_read(&index, &w->engine->env, ERR));
        ck_assert_msg(repl__journal_index_check(&index, NULL) == cases[i].code, "case %zu", i);
        repl__journal_index_release(&index, &w->engine->env);
        world_free(w);
    }
}

TEST(one_log_uses_the_journal_only_when_it_outruns_its_own_syncs)
{
    shop s = begin(1, NULL);
    repl_log *log = s.logs[0];
    for (int i = 0; i < 3; i++) {
        append_records(s.w, log, 1);
        OK(repl_log_sync(log, ERR));
        OK(repl_log_sync(log, ERR));
        world_run_jobs(s.w);
    }
    ck_assert(!memfs_exists(s.w->disk, JOURNAL));
    for (int i = 0; i < 3; i++) {
        OK(try_append(log, ERR));
        OK(repl_log_sync(log, ERR));
    }
    world_run_jobs(s.w);
    ck_assert(memfs_exists(s.w->disk, JOURNAL));
    ck_assert_int_eq(describe(log).durable_offset, 7);
    cut_power(&s);
    open_logs(&s);
    ck_assert_int_eq(count_records(s.w, s.logs[0]), 7);
    end(&s);
}

/* One sync for many logs, and what a recovery makes of the journal. */
#include <stdio.h>

#include "fixture.h"

#define JOURNAL DATA "/repl.journal.0"
#define OTHER_JOURNAL DATA "/repl.journal.1"
#define LOGS 6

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

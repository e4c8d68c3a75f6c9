/* The life of a journal, rerun with a fault at each file call and at each allocation. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "fixture.h"
#include "support/sweep.h"

#define LOGS 4
#define JOURNAL_BYTES 16384 /* Two rounds fill a file. */
#define CAP_BYTES 131072    /* An eighth of it is the same. */
#define RESET_OFFSET 100
#define TEXT(number) #number
#define TEXT_OF(number) TEXT(number)

enum {
    TRUNCATED = 1,
    RESET,
    RECREATED
};

typedef enum scene {
    WRAPPING, /* First use, both files twice over, and a clean stop. */
    ROLLING,  /* With compaction. */
    CUTTING,  /* Truncation, reset, and a topic that is made again. */
    CAPPED,
    RECOVERING,
    SCENES
} scene;

typedef struct life {
    world *w;
    scene scene;
    repl_store *store;
    repl_log *logs[LOGS];
    int64_t durable[LOGS];  /* The recovered log reaches at least this far, */
    int64_t most_end[LOGS]; /* and at most this far. */
    size_t most_journal_bytes;
} life;

static size_t journal_bytes(const life *l)
{
    static const char *const paths[] = {DATA "/repl.journal.0", DATA "/repl.journal.1"};
    size_t bytes = 0;
    for (int i = 0; i < 2; i++)
        bytes += memfs_exists(l->w->disk, paths[i]) ? length_of(l->w, paths[i]) : 0;
    return bytes;
}

static bool look_at(const life *l, int i, repl_log_info *info)
{
    *info = (repl_log_info){.size = sizeof *info};
    return l->logs[i] && !repl_log_status(l->logs[i], NULL) &&
           !repl_log_describe(l->logs[i], info, NULL);
}

static void settle(life *l)
{
    world_run_jobs(l->w);
    repl_log_info info;
    for (int i = 0; i < LOGS; i++) {
        if (look_at(l, i, &info))
            l->durable[i] = info.durable_offset;
    }
    size_t bytes = journal_bytes(l);
    ck_assert_uint_le(bytes, JOURNAL_BYTES);
    if (bytes > l->most_journal_bytes)
        l->most_journal_bytes = bytes;
}

static bool is_compacted(const life *l, int i)
{
    return l->scene == ROLLING && i == LOGS - 1;
}

/* Like try_append, with the one key that all records share. */
static int append_keyed(repl_log *log, int64_t offset)
{
    char value[40];
    int length = snprintf(value, sizeof value, "value %026d", (int)offset);
    const repl_record record = {.size = sizeof record,
                                .timestamp = 1000 + offset,
                                .key = (const uint8_t *)"k",
                                .key_length = 1,
                                .value = (const uint8_t *)value,
                                .value_length = (size_t)length};
    return repl_log_append_record(log, &record, NULL, NULL);
}

/* The fault may fail any call, so only what is then reported durable counts. */
static void run_rounds(life *l, int count)
{
    for (int round = 0; round < count; round++) {
        for (int i = 0; i < LOGS; i++) {
            repl_log_info info;
            if (!look_at(l, i, &info))
                continue;
            if (l->most_end[i] <= info.end_offset)
                l->most_end[i] = info.end_offset + 1;
            (void)(is_compacted(l, i) ? append_keyed(l->logs[i], info.end_offset)
                                      : try_append(l->logs[i], NULL));
        }
        for (int i = 0; i < LOGS; i++) {
            if (l->logs[i])
                (void)repl_log_sync(l->logs[i], NULL);
        }
        settle(l);
    }
}

static life begin(scene chosen, uint64_t seed)
{
    life l = {.w = world_new(seed, REPL_ENV_HOST_JOBS), .scene = chosen};
    if (chosen == CAPPED)
        OK(repl_engine_set(l.w->engine, "repl.disk.max.bytes", TEXT_OF(CAP_BYTES), ERR));
    else
        OK(repl_engine_set(l.w->engine, "repl.journal.max.bytes", TEXT_OF(JOURNAL_BYTES), ERR));
    l.store = open_store(l.w, REPL_STORE_CREATE);
    for (int i = 0; i < LOGS; i++)
        l.logs[i] = add_log(l.w, l.store, "t", i);
    run_rounds(&l, chosen == WRAPPING ? 1 : 3);
    if (chosen == ROLLING)
        OK(repl_log_set(l.logs[LOGS - 1], "segment.bytes", "400", ERR));
    if (chosen == RECOVERING) {
        world_kill(l.w, REPL_ENV_HOST_JOBS);
        memfs_power_cut(l.w->disk, seed % 2 ? MEMFS_LOSE_ALL : MEMFS_LOSE_SOME);
        l.most_journal_bytes = journal_bytes(&l);
        memset(l.logs, 0, sizeof l.logs);
    }
    return l;
}

/* Until a cut is done either log may come back, and afterwards only the new one. */
static void cut(life *l)
{
    repl_log_info info;
    l->durable[TRUNCATED] = 1;
    int rc = repl_log_truncate(l->logs[TRUNCATED], 1, NULL);
    world_run_jobs(l->w);
    if (!rc && look_at(l, TRUNCATED, &info))
        l->most_end[TRUNCATED] = 1;

    l->most_end[RESET] = RESET_OFFSET;
    (void)repl_log_reset(l->logs[RESET], RESET_OFFSET, NULL);
    world_run_jobs(l->w);

    l->durable[RECREATED] = 0;
    l->logs[RECREATED] = NULL;
    rc = repl_store_remove(l->store, "t", RECREATED, 0, NULL);
    world_run_jobs(l->w);
    if (!rc && !repl_store_add(l->store, "t", RECREATED, NULL, &l->logs[RECREATED], NULL))
        l->most_end[RECREATED] = 0;
    settle(l);
}

/* No append is refused for lack of room while the journal has some to give. */
static void fill_the_cap(life *l)
{
    static const uint8_t value[JOURNAL_BYTES / 2];
    const repl_record record = {
        .size = sizeof record, .value = value, .value_length = sizeof value};
    repl_log *log = NULL;
    size_t stored = 0;
    int rc = repl_store_add(l->store, "large", 0, NULL, &log, NULL);
    for (int tries = 0; tries < 2 * CAP_BYTES / (int)sizeof value && (!rc || rc == REPL_EAGAIN);
         tries++) {
        settle(l);
        rc = repl_log_append_record(log, &record, NULL, NULL);
        stored += rc ? 0 : sizeof value;
        ck_assert_uint_le(journal_bytes(l) + stored, CAP_BYTES);
    }
    if (!memfs_count(l->w->disk)->faults && !l->w->fail_allocation)
        ck_assert(rc == REPL_ENOSPC && stored && !journal_bytes(l));
}

static void compact(life *l)
{
    repl_log *log = l->logs[LOGS - 1];
    (void)repl_log_set(log, "cleanup.policy", "compact", NULL);
    (void)repl_log_maintain(log, NULL);
    settle(l);
    run_rounds(l, 1);
    if (!memfs_count(l->w->disk)->faults && !l->w->fail_allocation)
        ck_assert_uint_lt(length_of(l->w, DATA "/t-3/00000000000000000000.log"), 2 * BATCH_BYTES);
}

static void play(life *l)
{
    if (l->scene == RECOVERING) {
        if (repl_store_open(l->w->engine, DATA, NULL, &l->store, NULL))
            l->store = NULL;
        world_run_jobs(l->w);
        return;
    }
    if (l->scene == CUTTING)
        cut(l);
    run_rounds(l, l->scene == WRAPPING ? 8 : 3);
    if (l->scene == CAPPED)
        fill_the_cap(l);
    if (l->scene == ROLLING)
        compact(l);
}

static void stop(life *l)
{
    if (!l->store)
        return;
    (void)repl_store_stop(l->store, NULL);
    world_run_jobs(l->w);
    (void)repl_store_close(l->store, NULL);
    world_run_jobs(l->w);
}

static void note_damage(void *user, const repl_finding *finding)
{
    /* A torn write may leave a good batch after a bad one, above all that was durable. */
    if (finding->severity != REPL_FINDING_NOTE && strcmp(finding->kind, "bad-batch") != 0)
        ck_abort_msg("run %d: %s: %s", (int)*(const uint64_t *)user, finding->path,
                     finding->message);
}

static void check_afterwards(life *l, uint64_t nth)
{
    const repl_verify_options options = {sizeof options, .user = &nth, .finding = note_damage};
    if (nth % 4 == 0)
        OK(repl_verify(l->w->engine, DATA, &options, NULL, ERR));
    repl_store *store = open_store(l->w, 0);
    for (int i = 0; i < LOGS; i++) {
        repl_log *log = add_log(l->w, store, "t", i);
        ck_assert_msg(!repl_log_status(log, ERR), "run %d: %s", (int)nth, test_error.message);
        const repl_log_info info = describe(log);
        ck_assert_msg(info.end_offset >= l->durable[i] && info.end_offset <= l->most_end[i],
                      "run %d: t-%d ends at %d, not from %d to %d", (int)nth, i,
                      (int)info.end_offset, (int)l->durable[i], (int)l->most_end[i]);
        if (is_compacted(l, i))
            ck_assert_int_gt(count_records(l->w, log), 0);
        else
            ck_assert_int_eq(count_records(l->w, log), info.end_offset - info.start_offset);
    }
    close_store(l->w, store);
    ck_assert_uint_eq(journal_bytes(l), 0);
    ck_assert_uint_gt(l->most_journal_bytes + (l->scene == WRAPPING), 0);
    world_free(l->w);
}

/* The long form tries every kind of ending at every call, and the short one takes them in turn. */
static bool is_skipped(uint64_t nth, int kind, int kinds)
{
    const char *full = getenv("FULL");
    return !(full && *full) && (int)(nth % (uint64_t)kinds) != kind;
}

static void end_abruptly(life *l, uint64_t how)
{
    world_kill(l->w, 0);
    if (how % 3)
        memfs_power_cut(l->w->disk, how % 3 == 1 ? MEMFS_LOSE_ALL : MEMFS_LOSE_SOME);
}

TEST_LOOP(a_kill_or_power_cut_may_come_at_any_file_call, 3 * SCENES)
{
    for (sweep run = {.kind = SWEEP_STOP}; sweep_next(&run);) {
        if ((run.fired = is_skipped(run.nth, _i / SCENES, 3)))
            continue;
        life l = begin((scene)(_i % SCENES), run.nth);
        sweep_arm(&run, l.w);
        play(&l);
        stop(&l);
        sweep_mend(&run);
        if (!run.fired && l.scene == WRAPPING)
            ck_assert_uint_eq(l.most_journal_bytes, JOURNAL_BYTES);
        end_abruptly(&l, (uint64_t)_i / SCENES);
        check_afterwards(&l, run.nth);
    }
}

/* The power goes afterwards, with or without a stop, to show what the failure left durable. */
TEST_LOOP(any_file_call_may_fail, SWEEP_FAILURES *SCENES)
{
    for (sweep run = {.kind = _i / SCENES}; sweep_next(&run);) {
        if ((run.fired = is_skipped(run.nth, run.kind, SWEEP_FAILURES)))
            continue;
        life l = begin((scene)(_i % SCENES), run.nth);
        sweep_arm(&run, l.w);
        play(&l);
        if (!memfs_count(l.w->disk)->faults || world_random(l.w, 2))
            stop(&l);
        sweep_mend(&run);
        end_abruptly(&l, 1 + world_random(l.w, 2));
        check_afterwards(&l, run.nth);
    }
}

TEST_LOOP(any_allocation_may_fail, SCENES)
{
    bool reached = true;
    for (uint64_t nth = 1; reached; nth++) {
        if (is_skipped(nth, 0, 3))
            continue;
        life l = begin((scene)_i, nth);
        l.w->fail_allocation = l.w->allocations + nth;
        l.w->keep_failing = nth % 2;
        play(&l);
        stop(&l);
        reached = l.w->allocations >= l.w->fail_allocation;
        l.w->fail_allocation = 0;
        l.w->keep_failing = false;
        world_restart(l.w, 0);
        memfs_power_cut(l.w->disk, MEMFS_LOSE_ALL);
        check_afterwards(&l, nth);
    }
}

TEST(a_failed_journal_sync_acknowledges_nothing_by_itself)
{
    life l = begin(CUTTING, 1);
    memfs_fail_only(l.w->disk, "sync_file", NULL, 1, EIO, true);
    run_rounds(&l, 1);
    ck_assert_ptr_nonnull(strstr(l.w->messages, "the journal failed"));
    for (int i = 0; i < LOGS; i++) {
        repl_log_info info = {.size = sizeof info, .durable_offset = 3};
        (void)repl_log_describe(l.logs[i], &info, NULL);
        ck_assert_int_eq(info.durable_offset, 3);
    }
    /* The logs are offline, and the journal has their last durable records. */
    stop(&l);
    ck_assert_uint_gt(journal_bytes(&l), 0);
    end_abruptly(&l, 1);
    check_afterwards(&l, 0);
}

/* Rounds that are interrupted, and the bounds on their work. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/engine.h"
#include "fixture.h"
#include "log/cleaner/round.h"
#include "log/log.h"
#include "support/sweep.h"

#define KEY_COUNT 6

/* Each key's value as a read_committed reader ends up with it; 0 for none. */
typedef struct table {
    long values[KEY_COUNT];
} table;

/* Aborted records have negative values. */
static void expect_table(fixture *f, const table *expected)
{
    table found = {{0}};
    const char *text = committed(f);
    for (const char *at = strchr(text, ':'); at; at = strchr(at + 1, ':')) {
        long value = at[2] == '=' ? strtol(at + 3, NULL, 10) : 0;
        if (value < 0)
            ck_abort_msg("an aborted record is visible: %s", text);
        found.values[at[1] - 'a'] = value;
    }
    ck_assert_msg(memcmp(&found, expected, sizeof found) == 0, "wrong values: %s", text);
}

static const table scenario_table = {{4, 0, 3, 2, 0, 1}};

/* Three groups, with an expired tombstone, and transactions that span groups. */
static fixture *new_scenario(uint64_t seed, uint32_t env_flags)
{
    fixture *f = fixture_new(seed, env_flags);
    OK(repl_engine_set(f->world->engine, "segment.bytes", "400", ERR));
    OK(repl_engine_set(f->world->engine, "delete.retention.ms", "0", ERR));
    write_steps(f, "e=1 e |");
    compact(f);
    write_steps(f, "a=1,b=1 1(c=-1 | a=2,c=2 2(d=1 | 1(a=-2 1! c=3 | 2(d=2 2) | 3(f=-1 b | a=4,f=1 "
                   "| 3(a=-3 3!");
    return f;
}

static void expect_recovery(fixture *f)
{
    open_log(f);
    expect_table(f, &scenario_table);
    expect_sound(f);
    compact(f);
    /* The tombstone goes if two rounds have reached it. */
    bool has_tombstone = strstr(committed(f), "14:b") != NULL;
    ck_assert_str_eq(f->text, has_tombstone ? "10:c=3 11:d=2 14:b 15:a=4 16:f=1"
                                            : "10:c=3 11:d=2 15:a=4 16:f=1");
    expect_sound(f);
}

TEST_LOOP(power_may_go_at_any_file_call, 3)
{
    bool was_cut = true;
    for (uint64_t nth = 1; was_cut; nth++) {
        fixture *f = new_scenario(nth * 3 + (uint64_t)_i, 0);
        uint64_t calls = memfs_count(f->world->disk)->calls;
        memfs_stop_at(f->world->disk, nth);
        repl_log_maintain(f->log, ERR);
        was_cut = memfs_count(f->world->disk)->calls >= calls + nth;
        ck_assert(was_cut || nth > 100);
        world_kill(f->world, 0);
        memfs_power_cut(f->world->disk, _i ? MEMFS_LOSE_SOME : MEMFS_LOSE_ALL);
        expect_recovery(f);
        fixture_free(f);
    }
}

/* Either the log goes on, or it says why it is offline. */
static void expect_failure_to_pass(fixture *f)
{
    if (!repl_log_status(f->log, ERR)) {
        expect_table(f, &scenario_table);
        compact(f);
        expect_table(f, &scenario_table);
    }
    repl_log_close(f->log, ERR);
    world_restart(f->world, 0);
    expect_recovery(f);
    fixture_free(f);
}

TEST_LOOP(any_file_call_may_fail, SWEEP_FAILURES)
{
    fixture *unharmed = new_scenario(0, 0);
    OK(repl_log_maintain(unharmed->log, ERR));
    const char *compacted = stored(unharmed);
    sweep run = {.kind = _i};
    while (sweep_next(&run)) {
        fixture *f = new_scenario(run.nth, 0);
        sweep_arm(&run, f->world);
        int rc = repl_log_maintain(f->log, ERR);
        sweep_mend(&run);
        SWEEP_CHECK(&run, rc ? sweep_caused(&run, rc) : !strcmp(stored(f), compacted));
        expect_failure_to_pass(f);
    }
    ck_assert_uint_gt(run.nth, 100);
    fixture_free(unharmed);
}

TEST_LOOP(any_allocation_may_fail, 2)
{
    bool has_failed = true;
    for (uint64_t nth = 1; has_failed; nth++) {
        fixture *f = new_scenario(nth, 0);
        f->world->fail_allocation = f->world->allocations + nth;
        f->world->keep_failing = _i;
        int rc = repl_log_maintain(f->log, ERR);
        has_failed = f->world->allocations >= f->world->fail_allocation;
        if (rc)
            FAILS(rc, has_failed ? REPL_ENOMEM : 0, "memory");
        ck_assert(has_failed || nth > 10);
        f->world->fail_allocation = 0;
        expect_failure_to_pass(f);
    }
}

TEST_LOOP(a_round_may_be_interrupted_after_any_job, 4)
{
    enum {
        CLOSE,
        TRUNCATE,
        DELETE,
        CANCEL
    };
    bool was_running = true;
    for (int jobs = 0; was_running; jobs++) {
        fixture *f = new_scenario(1, REPL_ENV_HOST_JOBS);
        OK(repl_log_maintain(f->log, ERR));
        for (int i = 0; i < jobs; i++)
            was_running = run_one_job(f);
        repl_job *job = repl_engine_take_job(f->world->engine);
        int rc = 0;
        if (_i == CLOSE)
            OK(repl_log_close(f->log, ERR));
        else if (_i == TRUNCATE)
            rc = repl_log_truncate(f->log, 17, ERR);
        else if (_i == DELETE)
            rc = repl_log_delete_before(f->log, 8, ERR);
        ck_assert(!rc || rc == REPL_EAGAIN);
        if (job && _i != CANCEL)
            repl_job_run(job);
        if (job)
            OK(repl_engine_finish_job(f->world->engine, job, ERR));
        world_run_jobs(f->world);
        if (_i != CLOSE) {
            ck_assert(_i == CANCEL || !strstr(f->world->messages, "compaction"));
            repl_log_close(f->log, ERR);
            world_run_jobs(f->world);
        }
        open_log(f);
        /* The truncation reopens a transaction. */
        write_steps(f, "3!");
        expect_table(f, &scenario_table);
        expect_sound(f);
        fixture_free(f);
    }
}

/* Producers 1 to 3 have one key each, so the order of their commits does not matter. */
typedef struct model {
    table committed;
    long pending[4];
    long next_value;
} model;

static void write_random_step(fixture *f, model *m)
{
    char step[64] = "|";
    int producer = (int)world_random(f->world, 5);
    long value = ++m->next_value;
    if (producer == 0) {
        int key = (int)world_random(f->world, 2) * 4;
        m->committed.values[5] = value;
        m->committed.values[key] = world_random(f->world, 3) ? value : 0;
        sprintf(step, "f=%ld,%c", value, 'a' + key);
        if (m->committed.values[key])
            sprintf(step + strlen(step), "=%ld", value);
    } else if (producer < 4 && m->pending[producer] && world_random(f->world, 2)) {
        sprintf(step, "%d%c", producer, m->pending[producer] > 0 ? ')' : '!');
        if (m->pending[producer] > 0)
            m->committed.values[producer] = m->pending[producer];
        m->pending[producer] = 0;
    } else if (producer < 4) {
        bool aborts = m->pending[producer] ? m->pending[producer] < 0 : world_random(f->world, 2);
        m->pending[producer] = aborts ? -value : value;
        sprintf(step, "%d(%c=%ld", producer, 'a' + producer, m->pending[producer]);
    }
    write_steps(f, step);
}

TEST_LOOP(random_histories_keep_each_keys_committed_value, 20)
{
    fixture *f = fixture_new((uint64_t)_i, REPL_ENV_HOST_JOBS);
    OK(repl_engine_set(f->world->engine, "segment.bytes", "600", ERR));
    OK(repl_engine_set(f->world->engine, "delete.retention.ms", "5", ERR));
    model m = {0};
    for (int step = 0; step < 400; step++) {
        f->world->wall_ms++;
        f->codec = step % 3 ? REPL_CODEC_NONE : REPL_CODEC_LZ4;
        write_random_step(f, &m);
        if (step % 7 == 0)
            OK(repl_log_maintain(f->log, ERR));
        if (!m.pending[1] && !m.pending[2] && !m.pending[3])
            expect_table(f, &m.committed);
    }
    world_run_jobs(f->world);
    ck_assert_ptr_null(strstr(f->world->messages, "compaction"));
    ck_assert_uint_lt(strlen(stored(f)), 1000);
    expect_sound(f);
    fixture_free(f);
}

static void append_numbered(const fixture *f, repl_log *log, int count, int keys,
                            size_t value_bytes)
{
    uint8_t *value = calloc(1, value_bytes);
    for (int i = 0; i < count; i++) {
        int key = i % keys;
        repl_record record = {sizeof record, .key = (uint8_t *)&key, .key_length = sizeof key,
                              .value = value, .value_length = value_bytes};
        int rc;
        while ((rc = repl_log_append_record(log, &record, NULL, ERR)) == REPL_EAGAIN &&
               world_run_jobs(f->world))
            continue;
        if (rc)
            ck_abort_msg("%s", test_error.message);
    }
    OK(repl_log_sync(log, ERR));
    world_run_jobs(f->world);
    free(value);
}

TEST(a_job_reads_a_bounded_number_of_bytes)
{
    fixture *f = fixture_new(1, REPL_ENV_HOST_JOBS);
    append_numbered(f, f->log, 40, 3, 300000);
    write_steps(f, "|");
    OK(repl_log_maintain(f->log, ERR));
    const memfs_counts *counts = memfs_count(f->world->disk);
    for (uint64_t before = counts->bytes_read; run_one_job(f); before = counts->bytes_read)
        ck_assert_uint_lt(counts->bytes_read - before, 2 * REPL__CLEAN_STEP_BYTES);
    repl_log_info info = {.size = sizeof info};
    OK(repl_log_describe(f->log, &info, ERR));
    ck_assert_uint_eq(info.length_bytes / 300000, 3);
    fixture_free(f);
}

TEST(a_batch_may_be_larger_than_the_read_window)
{
    fixture *f = fixture_new(1, 0);
    OK(repl_log_set(f->log, "max.message.bytes", "4000000", ERR));
    append_numbered(f, f->log, 2, 1, 3000000);
    write_steps(f, "|");
    compact(f);
    ck_assert_str_eq(stored(f), "1:=");
    expect_sound(f);
    fixture_free(f);
}

TEST(logs_share_one_bound_on_memory)
{
    enum {
        LOG_COUNT = 4,
        KEYS = 12000,
        MAP_BYTES = 300000,
        BUFFER_BYTES = 500000
    };
    fixture *f = fixture_new(1, REPL_ENV_HOST_JOBS);
    OK(repl_engine_set(f->world->engine, "log.cleaner.dedupe.buffer.size", "300000", ERR));
    OK(repl_engine_set(f->world->engine, "segment.bytes", "100000", ERR));
    repl_log *logs[LOG_COUNT];
    for (int i = 0; i < LOG_COUNT; i++) {
        char path[32];
        sprintf(path, "/data/other-%d", i);
        OK(repl_log_open(f->world->engine, path, REPL_LOG_CREATE, &logs[i], ERR));
        append_numbered(f, logs[i], 2 * KEYS, KEYS, 1);
    }
    size_t before = f->world->peak_bytes = f->world->live_bytes;
    for (int i = 0; i < LOG_COUNT; i++)
        OK(repl_log_maintain(logs[i], ERR));
    world_run_jobs(f->world);
    ck_assert_uint_lt(f->world->peak_bytes - before, MAP_BYTES + BUFFER_BYTES);
    for (int i = 0; i < LOG_COUNT; i++) {
        repl_log_info info = {.size = sizeof info};
        OK(repl_log_describe(logs[i], &info, ERR));
        ck_assert_uint_lt(info.length_bytes, KEYS * 73 + 200000);
        OK(repl_log_close(logs[i], ERR));
    }
    fixture_free(f);
}

/* The disk is no larger than the cap, so any byte beyond it would fail a round or a sync. */
TEST_LOOP(a_log_that_has_filled_the_disk_cap_is_compacted_within_it, 2)
{
    fixture *f = fixture_new(1, 0);
    OK(repl_engine_set(f->world->engine, "repl.disk.max.bytes", "200000", ERR));
    OK(repl_engine_set(f->world->engine, "index.interval.bytes", "4096", ERR));
    memfs_set_capacity(f->world->disk, 200000);
    static const uint8_t value[500];
    int key = 0;
    repl_record record = {.size = sizeof record,
                          .key = (uint8_t *)&key,
                          .key_length = sizeof key,
                          .value = value,
                          .value_length = sizeof value};
    /* Only the last third repeats a key, so the first groups are copied at full length. */
    for (int fill = 0; fill < 2; fill++) {
        int rc;
        int appended = 0;
        for (; !(rc = repl_log_append_record(f->log, &record, NULL, ERR)); appended++)
            key += key < 200;
        FAILS(rc, REPL_ENOSPC, "repl.disk.max.bytes");
        ck_assert_int_gt(appended, 50);
        if (_i) {
            close_log(f);
            open_log(f);
        }
        compact(f);
    }
    expect_sound(f);
    fixture_free(f);
}

TEST(a_copy_that_would_pass_the_disk_cap_is_not_written)
{
    fixture *f = fixture_new(1, 0);
    write_steps(f, "a=1 a=2 |");
    OK(repl_engine_set(f->world->engine, "repl.disk.max.bytes", "2000", ERR));
    FAILS(repl_log_maintain(f->log, ERR), REPL_ENOSPC, "repl.disk.max.bytes");
    ck_assert_str_eq(stored(f), "0:a=1 1:a=2");
    expect_sound(f);
    OK(repl_engine_set(f->world->engine, "repl.disk.max.bytes", "4000", ERR));
    compact(f);
    ck_assert_str_eq(stored(f), "1:a=2");
    fixture_free(f);
}

TEST(a_round_that_runs_as_jobs_leaves_its_result)
{
    fixture *f = fixture_new(1, REPL_ENV_HOST_JOBS);
    write_steps(f, "a=1 a=2 |");
    memfs_fail_only(f->world->disk, "write_at", ".cleaned", 1, EIO, false);
    OK(repl_log_maintain(f->log, ERR));
    FAILS(repl_log_compaction_status(f->log, ERR), REPL_EAGAIN, "being compacted");
    world_run_jobs(f->world);
    FAILS(repl_log_compaction_status(f->log, ERR), REPL_EIO, ".cleaned");
    compact(f);
    OK(repl_log_compaction_status(f->log, ERR));
    ck_assert_str_eq(stored(f), "1:a=2");
    fixture_free(f);
}

static repl_log *open_sharing(fixture *f, const char *path, repl__disk_budget *budget)
{
    repl_engine *engine = f->world->engine;
    repl__log_options options = REPL__LOG_OPTIONS_INIT;
    options.create = true;
    options.budget = budget;
    OK(repl__enter(engine, ERR));
    OK(repl__leave(engine, repl__log_new(engine, path, &options, &f->log, ERR)));
    world_run_jobs(f->world);
    return f->log;
}

/* The cap is lowered during the round's first group, which leaves its second no room at all. */
TEST(a_truncation_that_waits_for_a_round_goes_on_when_that_runs_out_of_room)
{
    fixture *f = fixture_new(1, REPL_ENV_HOST_JOBS);
    repl_engine *engine = f->world->engine;
    close_log(f);
    OK(repl_engine_set(engine, "repl.disk.max.bytes", "200000", ERR));
    OK(repl_engine_set(engine, "segment.bytes", "200", ERR));
    repl__disk_budget budget;
    repl__disk_budget_init(&budget);
    repl_log *cut = open_sharing(f, "/data/cut-0", &budget);
    write_steps(f, "a=1 a=2");
    OK(repl_log_sync(cut, ERR));
    repl__log_range lent;
    OK(repl__log_locate(cut, &(repl__log_query){.most_bytes = 1000}, &lent, ERR));
    open_sharing(f, LOG_DIR, &budget);
    write_steps(f, "a=1 a=2 | b=1 b=2 |");
    world_run_jobs(f->world);

    OK(repl_log_maintain(f->log, ERR));
    while (!budget.copy_bytes)
        ck_assert(run_one_job(f));
    OK(repl_engine_set(engine, "repl.disk.max.bytes", "2000", ERR));
    OK(repl_log_truncate(cut, 1, ERR));
    world_run_jobs(f->world);
    FAILS(repl_log_compaction_status(f->log, ERR), REPL_ENOSPC, "repl.disk.max.bytes");
    OK(repl_log_status(cut, ERR));
    close_log(f);
    f->log = cut;
    fixture_free(f);
}

/* As Kafka's cleaner may leave it: with the last batch alone, and so with no marker. */
static void keep_last_batch(fixture *f, const char *path)
{
    size_t length;
    const uint8_t *batch = memfs_bytes(f->world->disk, path, &length);
    for (; repl__batch_size(batch) < length; batch += repl__batch_size(batch))
        length -= repl__batch_size(batch);
    uint8_t kept[128];
    ck_assert_uint_le(length, sizeof kept);
    memfs_put(f->world->disk, path, memcpy(kept, batch, length), length);
}

TEST(rebuilding_a_compacted_segments_indexes_reopens_no_transaction)
{
    fixture *f = fixture_new(1, 0);
    write_steps(f, "3(a=1 a=2 | 3) 4(b=1 4! c=1 | d=1");
    close_log(f);
    keep_last_batch(f, LOG_DIR "/00000000000000000000.log");
    keep_last_batch(f, LOG_DIR "/00000000000000000002.log");
    memfs_remove(f->world->disk, LOG_DIR "/00000000000000000002.txnindex");
    memfs_remove(f->world->disk, LOG_DIR "/repl.resume");

    repl_engine *engine = f->world->engine;
    repl__log_options options = REPL__LOG_OPTIONS_INIT;
    options.recovery_point = 6;
    OK(repl__enter(engine, ERR));
    OK(repl__leave(engine, repl__log_new(engine, LOG_DIR, &options, &f->log, ERR)));
    ck_assert_str_eq(committed(f), "1:a=2 5:c=1 6:d=1");
    fixture_free(f);
}

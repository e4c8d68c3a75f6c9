/* Seeded runs against the model, and sweeps that break each step of one. */
#include <errno.h>
#include <stdlib.h>

#include "model.h"
#include "support/random.h"

#define SWEEP_STEPS 32

/* LOG_SEED moves every run to other seeds. */
static uint64_t seed_of(int index)
{
    const char *text = getenv("LOG_SEED");
    return (text ? strtoull(text, NULL, 10) * 1000 : 0) + (uint64_t)index + 1;
}

TEST_LOOP(random_work_and_crashes_match_the_model, 40)
{
    model *m = model_new(seed_of(_i), _i % 2);
    OK(model_open(m));
    for (int step = 0; step < 250; step++) {
        OK(model_step(m));
        uint64_t roll = random_below(&m->random, 60);
        if (roll < 3) {
            model_crash(m, roll > 0);
        } else if (roll == 3) {
            OK(model_close(m));
            OK(model_open(m));
        }
        if (roll == 3 || roll == 4)
            model_check(m);
    }
    model_free(m);
}

/* Runs until the first error. */
static int run_script(model *m)
{
    int rc = model_open(m);
    for (int step = 0; step < SWEEP_STEPS && !rc; step++)
        rc = model_step(m);
    return rc ? rc : model_close(m);
}

typedef enum fault {
    POWER_CUT,
    KILL,
    IO_ERROR,
    LASTING_IO_ERROR,
    SHORT_WRITE,
    FULL_DISK,
    NO_MEMORY,
    LASTING_NO_MEMORY,
    FAULT_KINDS
} fault;

static void plant(model *m, fault kind, uint64_t nth)
{
    world *w = m->f.w;
    if (kind <= KILL) {
        memfs_stop_at(w->disk, nth);
    } else if (kind <= LASTING_IO_ERROR) {
        memfs_fail(w->disk, nth, EIO, kind == LASTING_IO_ERROR);
    } else if (kind <= FULL_DISK) {
        memfs_fail(w->disk, nth, kind == FULL_DISK ? ENOSPC : MEMFS_SHORT_WRITE, kind == FULL_DISK);
    } else {
        w->fail_allocation = w->allocations + nth;
        w->keep_failing = kind == LASTING_NO_MEMORY;
    }
}

static bool has_struck(const model *m, fault kind)
{
    const world *w = m->f.w;
    return kind >= NO_MEMORY ? w->allocations >= w->fail_allocation
                             : memfs_count(w->disk)->faults > 0;
}

static void expect_clear_error(int rc, fault kind)
{
    int expected = kind >= NO_MEMORY ? REPL_ENOMEM : kind >= SHORT_WRITE ? REPL_ENOSPC : REPL_EIO;
    ck_assert_msg(!rc || rc == expected || rc == REPL_EOFFLINE, "%d: %s", rc, test_error.message);
    ck_assert(!rc || test_error.message[0]);
}

/* Whatever the fault, the log closes without a leak and then recovers, twice over. */
static void recover_after(model *m, fault kind, uint64_t nth)
{
    if (kind > KILL) {
        (void)model_close(m);
        world_restart(m->f.w, m->f.mode);
    }
    /* A disk that takes no note of a failed fsync needs a reboot, as the manual says. */
    bool reboots = kind == POWER_CUT || kind == LASTING_IO_ERROR || kind == FULL_DISK;
    model_crash(m, reboots || (kind > KILL && nth % 2));
    for (int step = 0; step < 4; step++)
        OK(model_step(m));
    model_crash(m, true);
}

TEST_LOOP(a_fault_at_any_call_loses_nothing_durable, FAULT_KINDS)
{
    fault kind = (fault)_i;
    bool struck = true;
    uint64_t nth = 0;
    while (struck) {
        model *m = model_new(seed_of(_i), (int)(seed_of(_i) / 1000 + (uint64_t)_i) % 2);
        m->f.w->random_state += ++nth;
        plant(m, kind, nth);
        expect_clear_error(run_script(m), kind);
        struck = has_struck(m, kind);
        recover_after(m, kind, nth);
        model_free(m);
    }
    ck_assert_uint_gt(nth, 50);
}

TEST_LOOP(a_fault_at_any_call_of_recovery_loses_nothing_durable, FAULT_KINDS)
{
    fault kind = (fault)_i;
    bool struck = true;
    for (uint64_t nth = 1; struck; nth++) {
        model *m = model_new(seed_of(100 + _i), REPL_ENV_HOST_JOBS);
        OK(model_open(m));
        for (int step = 0; step < 12; step++)
            OK(model_step(m));
        /* With no job run, this leaves several segments unsynced. */
        for (int i = 0; i < 25; i++)
            OK(model_append(m));
        m->held = NULL;
        bool lost_power = _i % 2 == 0;
        if (lost_power)
            cut_power(&m->f, MEMFS_LOSE_SOME);
        else
            kill_process(&m->f);
        m->may_have_lost = lost_power;
        plant(m, kind, nth);
        expect_clear_error(model_open(m), kind);
        struck = has_struck(m, kind);
        recover_after(m, kind, nth);
        model_free(m);
    }
}

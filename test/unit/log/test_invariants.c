#include "fixture.h"

TEST_LOOP(invariants_hold_in_each_phase, BOTH_MODES)
{
    fixture f;
    fixture_open(&f, _i, SETTINGS(SMALL_SEGMENTS));
    append_many(&f, 12);
    ck_assert_int_eq(f.log->phase, REPL__PHASE_OPEN);
    ck_assert_pstr_eq(repl__log_broken_invariant(f.log), NULL);
    truncate_log(&f, 7);
    ck_assert_pstr_eq(repl__log_broken_invariant(f.log), NULL);

    repl_error cause = {.size = sizeof cause, .code = REPL_EIO, .message = "a test's fault"};
    repl__log_fail(f.log, &cause);
    ck_assert_int_eq(f.log->phase, REPL__PHASE_OFFLINE);
    ck_assert_pstr_eq(repl__log_broken_invariant(f.log), NULL);
    kill_process(&f);
    fixture_end(&f);
}

TEST(a_broken_invariant_is_named)
{
    fixture f;
    fixture_open(&f, 0, SETTINGS(SMALL_SEGMENTS));
    append_many(&f, 12);
    const repl_log whole = *f.log;
    repl_log broken = whole;
    broken.offsets.watermark++;
    ck_assert_pstr_eq(repl__log_broken_invariant(&broken), "offsets->watermark <= offsets->end");
    broken = whole;
    broken.total_bytes--;
    ck_assert_pstr_eq(repl__log_broken_invariant(&broken), "bytes == log->total_bytes");
    broken = whole;
    broken.phase = REPL__PHASE_OFFLINE;
    ck_assert_pstr_eq(repl__log_broken_invariant(&broken), "log->fault_code");
    fixture_end(&f);
}

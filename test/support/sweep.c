#include "support/sweep.h"

#include <errno.h>
#include <string.h>

#include "support/test.h"

#define FEWEST_CALLS 5

static bool is_full(const sweep *run)
{
    return run->kind == SWEEP_FULL_ONCE || run->kind == SWEEP_FULL_LASTING;
}

bool sweep_next(sweep *run)
{
    if (run->nth && !run->fired) {
        ck_assert_uint_gt(run->nth, FEWEST_CALLS);
        return false;
    }
    *run = (sweep){.kind = run->kind, .nth = run->nth + 1};
    return true;
}

void sweep_arm(sweep *run, world *w)
{
    run->w = w;
    w->messages[0] = '\0';
    memfs_count(w->disk)->faults = 0;
    if (run->kind == SWEEP_STOP)
        memfs_stop_at(w->disk, run->nth);
    else
        memfs_fail(w->disk, run->nth, is_full(run) ? MEMFS_SHORT_WRITE : EIO,
                   run->kind == SWEEP_EIO_LASTING || run->kind == SWEEP_FULL_LASTING);
}

static bool has_fired(const sweep *run)
{
    return memfs_count(run->w->disk)->faults > 0;
}

void sweep_mend(sweep *run)
{
    run->fired = has_fired(run);
    memfs_fail(run->w->disk, 0, 0, false);
}

memfs_loss sweep_loss(const sweep *run)
{
    return (run->nth + (uint64_t)run->kind / 2) % 2 ? MEMFS_LOSE_SOME : MEMFS_LOSE_ALL;
}

void sweep_abort(const sweep *run, const char *condition, const char *file, int line)
{
    ck_abort_msg(
        "%s:%d: with a fault at call %d, not %s; last error %d, \"%s\"; messages:\n%.1200s", file,
        line, (int)run->nth, condition, test_error.code, test_error.message, run->w->messages);
}

bool sweep_explains(const sweep *run, const char *text)
{
    return has_fired(run) && strstr(text, strerror(is_full(run) ? ENOSPC : EIO));
}

bool sweep_caused(const sweep *run, int rc)
{
    /* A log that the fault took offline repeats the cause under a code of its own. */
    return (rc == (is_full(run) ? REPL_ENOSPC : REPL_EIO) || rc == REPL_EOFFLINE) &&
           test_error.code == rc && sweep_explains(run, test_error.message) &&
           strchr(test_error.message, '/');
}

bool sweep_reported(const sweep *run)
{
    return sweep_explains(run, run->w->messages);
}

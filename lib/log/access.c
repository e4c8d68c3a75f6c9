/* What the host may do with a log that it only borrows from a node, or only reads. */
#include "base/kafka_errors.h"
#include "log/state.h"

void repl__log_lend(repl_log *log)
{
    log->lent = true;
}

static bool is_led(const repl_log *log)
{
    REPL__LIST_EACH (link, &log->watchers) {
        repl__log_watcher *watcher = REPL__OWNER(link, repl__log_watcher, link);
        if (watcher->leads && watcher->leads(watcher))
            return true;
    }
    return false;
}

int repl__log_permits(const repl_log *log, repl__log_access access, repl_error *err)
{
    if (log->read_only)
        return repl__fail(err, REPL_EMISUSE, "%s is open only for reading", log->dir.path);
    if (!log->lent || access == REPL__ACCESS_SYNC)
        return 0;
    if (access == REPL__ACCESS_OWN)
        return repl__fail(err, REPL_EMISUSE,
                          "%s is lent by a node, and this call would make its replicas differ",
                          log->dir.path);
    if (is_led(log))
        return 0;
    int rc = repl__log_usable(log, err);
    return rc ? rc
              : repl__reject(err, KAFKA_NOT_LEADER_OR_FOLLOWER,
                             "%s is lent by a node that does not lead it", log->dir.path);
}

int repl__log_enter_for(repl_log *log, repl__log_access access, repl_error *err)
{
    int rc = repl__log_enter(log, err);
    if (rc || !(log->read_only || (log->lent && repl__called_by_host(log->engine))))
        return rc;
    rc = repl__log_permits(log, access, err);
    return rc ? repl__log_leave(log, rc, err) : 0;
}

#include "replctl/meta_live.h"

#include <stdio.h>

#include "common/clock.h"
#include "common/signals.h"

static int fail(repl_error *err, int code, const char *what, const char *cause)
{
    err->code = code;
    (void)snprintf(err->message, sizeof err->message, "%s: %.400s", what, cause);
    return code;
}

static bool has_caught_up(const repl_meta_loader *loader)
{
    repl_meta_loader_state state = {.size = sizeof state};
    (void)repl_meta_loader_status(loader, &state, NULL);
    return state.flags & REPL_META_CAUGHT_UP;
}

static int run(repl_host *host, const repl_observer *observer, const repl_meta_loader *loader,
               int64_t timeout_ms, const bool *done, const char *failure, repl_error *err)
{
    int64_t deadline_ms = clock_now_ms() + timeout_ms;
    int64_t end_offset = 0;
    while (!*done && !signals_count()) {
        repl_observer_state state = {.size = sizeof state};
        repl_error trouble = {.size = sizeof trouble, .message = "its leader commits nothing"};
        int rc = repl_observer_status(observer, &state, &trouble);
        if (rc && rc != REPL_EAGAIN) {
            *err = trouble;
            return rc;
        }
        if (state.end_offset > end_offset) {
            end_offset = state.end_offset;
            deadline_ms = clock_now_ms() + timeout_ms;
        }
        int64_t wait_ms = -1;
        if (!has_caught_up(loader) && (wait_ms = deadline_ms - clock_now_ms()) <= 0)
            return fail(err, REPL_ETIMEDOUT, failure, trouble.message);
        rc = repl_host_turn(host, wait_ms, err);
        if (rc && rc != REPL_EEND)
            return rc;
    }
    if (!has_caught_up(loader))
        return fail(err, REPL_ECANCELED, "no image was read", "interrupted");
    return 0;
}

int meta_follow(repl_host *host, repl_meta_loader *loader, const char *controllers,
                const char *store_url, int64_t timeout_ms, const bool *done, repl_error *err)
{
    signals_stop_host(host);
    repl_observer_options options = {.size = sizeof options, .controllers = controllers};
    repl_tier_options reading = {.size = sizeof reading, .flags = REPL_TIER_READ_ONLY};
    repl_observer *observer = NULL;
    int rc = store_url ? repl_host_open_tier(host, store_url, &reading, &options.cluster, err) : 0;
    if (!rc)
        rc = repl_observer_open(repl_host_engine(host), loader, &options, &observer, err);
    if (!rc)
        rc = run(host, observer, loader, timeout_ms, done,
                 store_url ? "cannot read the cluster's store"
                           : "cannot follow the controller quorum",
                 err);
    (void)repl_observer_close(observer, NULL);
    repl_tier_close(options.cluster);
    signals_stop_host(NULL);
    return rc;
}

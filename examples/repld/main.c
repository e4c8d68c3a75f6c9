/* repld: one librepl node, run by librepl-host. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/flags.h"
#include "common/signals.h"
#include "config.h"
#include "report.h"

static void raise_descriptor_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
}

/* Turns until the node has stopped, and tells a service manager how it stands. */
static int run(repl_host *host, reporter *out, repl_error *err)
{
    uint32_t told = REPL_NODE_STARTING;
    int rc = 0;
    while (!rc) {
        rc = repl_host_turn(host, -1, err);
        uint32_t state = 0;
        (void)repl_node_status(repl_host_node(host), &state, NULL);
        state = state == REPL_NODE_STOPPED ? REPL_NODE_STOPPING : state;
        if (state != told)
            report_state(out, state == REPL_NODE_RUNNING ? "READY=1\nSTATUS=serving"
                                                         : "STOPPING=1\nSTATUS=stopping");
        told = state;
        if (signals_count() > 1) {
            report(out, REPL_LEVEL_WARNING, "stopping at once; the next start recovers");
            _exit(STATUS_FAILED);
        }
    }
    return rc;
}

static int serve(repl_host *host, reporter *out, int argc, char **argv)
{
    repl_store_options store = {
        .size = sizeof store, .flags = REPL_STORE_CREATE, .progress = report_progress, .user = out};
    repl_node_options options = {.size = sizeof options, .store = &store};
    const char *dir = NULL;
    int status = config_read(host, argc, argv, &dir, &options);
    if (status != FLAGS_GO_ON)
        return status;
    signals_stop_host(host);
    repl_error err = {.size = sizeof err};
    int rc = repl_host_open_node(host, dir, &options, &err);
    bool needs_take_over = rc == REPL_EEXIST && config_leads_alone(host);
    if (!rc)
        rc = run(host, out, &err);
    if (rc == REPL_EEND || (rc == REPL_ECANCELED && signals_count() > 0))
        return STATUS_OK;
    report(out, REPL_LEVEL_ERROR, "%s%s", err.message, needs_take_over ? " (--take-over)" : "");
    return STATUS_FAILED;
}

int main(int argc, char **argv)
{
    /* Whole lines, so that those of several servers in one terminal do not mix. */
    (void)setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    /* A file size limit then fails the write, as a full disk does, and does not kill us. */
    (void)signal(SIGXFSZ, SIG_IGN);
    signals_reload_on_hangup();
    raise_descriptor_limit();
    reporter out;
    report_init(&out);
    repl_env env = {.size = sizeof env, .user = &out, .message = report_message};
    repl_host_options options = {.size = sizeof options, .env = &env};
    repl_error err = {.size = sizeof err};
    repl_host *host = NULL;
    if (repl_host_new(&options, &host, &err)) {
        report(&out, REPL_LEVEL_ERROR, "%s", err.message);
        return STATUS_FAILED;
    }
    int status = serve(host, &out, argc, argv);
    signals_stop_host(NULL);
    (void)repl_host_close(host, NULL);
    return status;
}

/* A host's life and its turns. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "names.h"
#include "service.h"
#include "state.h"
#include "stores.h"

#define ERRAND_THREADS 2
#define RETRY_NS 100000000
#define BLANKS " \t\r"

/* A descriptor of the program's. */
typedef struct own_watch {
    repl__watch watch;
    struct own_watch *next;
    repl_host_fn ready;
} own_watch;

/* The turns that this thread is inside, innermost first. A callback may turn another host. */
typedef struct turn {
    const repl_host *host;
    const struct turn *outer;
} turn;

static _Thread_local const turn *turns;

static bool is_in_turn(const repl_host *host)
{
    const turn *each = turns;
    while (each && each->host != host)
        each = each->outer;
    return each != NULL;
}

static void on_bell(repl__watch *watch, uint32_t events)
{
    (void)events;
    repl_host *host = watch->context;
    repl__bell_silence(&host->bell);
    repl__pool_deliver(host->jobs.workers);
    repl__pool_deliver(host->loop.errands);
    if (atomic_exchange(&host->wants_reload, false) && host->sockets.tls)
        host->sockets.tls_ops->reload(host->sockets.tls);
    repl__mailbox_deliver(&host->mailbox);
}

/* Returns whether there was news for the program. */
static bool serve_engine(repl_host *host)
{
    bool has_news = false;
    repl_event event = {.size = sizeof event};
    repl__job_runner_start(&host->jobs);
    repl__service_advance(host->service, atomic_load(&host->wants_stop));
    while (repl_engine_next_event(host->loop.engine, &event) == 0) {
        repl__service_handle_event(host->service, &event);
        if (host->event)
            host->event(host->user, &event);
        if (!repl__sockets_handle_event(&host->sockets, &event))
            has_news = true;
    }
    repl__job_runner_start(&host->jobs);
    return has_news;
}

static int wait_and_serve(repl_host *host, int64_t most_wait_ms)
{
    repl__loop *loop = &host->loop;
    /* The program may have used the library since the last turn. */
    if (serve_engine(host))
        most_wait_ms = 0;
    int failure = repl__poller_wait(loop->poller, repl__loop_timeout_ms(loop, most_wait_ms));
    if (failure)
        return failure;
    if (repl_engine_timeout_ms(loop->engine) == 0) {
        /* The library may have put work off so that its output leaves first. */
        serve_engine(host);
        repl_engine_tick(loop->engine, NULL);
    }
    repl__loop_fire_alarm(loop);
    serve_engine(host);
    return repl__poller_arm(loop->poller, repl__loop_timeout_ms(loop, -1));
}

int repl__host_step(repl_host *host, int64_t most_wait_ms, repl_error *err)
{
    if (is_in_turn(host))
        return host_fail(err, REPL_EMISUSE, "a callback cannot turn the host that called it");
    turn current = {host, turns};
    turns = &current;
    int failure = wait_and_serve(host, most_wait_ms);
    turns = current.outer;
    return failure ? host_fail_os(err, failure, "cannot wait for events") : 0;
}

/* What a turn returns. */
static int outcome(const repl_host *host, repl_error *err)
{
    bool is_asked = atomic_load(&host->wants_stop);
    if (host->service)
        return repl__service_outcome(host->service, is_asked, err);
    return is_asked ? host_fail(err, REPL_EEND, "the host was asked to stop") : 0;
}

static int check_no_thread(const repl_host *host, repl_error *err)
{
    return host->has_thread ? host_fail(err, REPL_EMISUSE, "the host runs on a thread of its own")
                            : 0;
}

int repl_host_turn(repl_host *host, int64_t most_wait_ms, repl_error *err)
{
    int rc = check_no_thread(host, err);
    if (!rc && !host->has_turned && !host->service)
        rc = repl__sockets_prepare_client(&host->sockets, err);
    host->has_turned = true;
    if (!rc)
        rc = repl__host_step(host, host->service && outcome(host, NULL) ? 0 : most_wait_ms, err);
    return rc ? rc : outcome(host, err);
}

int repl_host_run(repl_host *host, repl_error *err)
{
    int rc = repl_host_turn(host, 0, err);
    while (!rc)
        rc = repl_host_turn(host, -1, err);
    return rc == REPL_EEND ? 0 : rc;
}

/* It goes on after the node has stopped, so that posted work is always run. */
static void *run_thread(void *argument)
{
    repl_host *host = argument;
    while (!atomic_load(&host->wants_thread_back)) {
        if (repl__host_step(host, -1, &host->thread_fault)) {
            repl__mailbox_deliver(&host->mailbox);
            nanosleep(&(struct timespec){.tv_nsec = RETRY_NS}, NULL);
        }
    }
    return NULL;
}

int repl_host_start(repl_host *host, repl_error *err)
{
    int rc = repl_host_turn(host, 0, err);
    while (!rc && host->service && !repl__service_is_serving(host->service))
        rc = repl_host_turn(host, -1, err);
    if (rc)
        return rc;
    host->has_thread = true;
    int failure = repl__thread_start(&host->thread, run_thread, host);
    if (!failure)
        return 0;
    host->has_thread = false;
    return host_fail_os(err, failure, "cannot start a thread");
}

int repl_host_descriptor(repl_host *host, int32_t *fd, repl_error *err)
{
    int found = *fd = -1;
    int rc = check_no_thread(host, err);
    if (rc)
        return rc;
    int failure = repl__poller_descriptor(host->loop.poller, &found);
    if (failure || (failure = repl__poller_arm(host->loop.poller, 0)))
        return host_fail_os(err, failure, "cannot make a descriptor for the host");
    *fd = found;
    return 0;
}

int repl_host_post(repl_host *host, repl_host_fn work, void *user, uint32_t flags, repl_error *err)
{
    if (!work || flags & ~(uint32_t)REPL_HOST_WAIT)
        return host_fail(err, REPL_EINVAL, "no work to post, or unknown flags");
    if (flags && is_in_turn(host)) {
        repl__mailbox_deliver(&host->mailbox);
        work(user);
        return 0;
    }
    return repl__mailbox_post(&host->mailbox, work, user, flags) ? 0 : host_fail_memory(err);
}

void repl_host_stop(repl_host *host)
{
    atomic_store(&host->wants_stop, true);
    repl__bell_ring(&host->bell);
}

void repl_host_reload(repl_host *host)
{
    atomic_store(&host->wants_reload, true);
    repl__bell_ring(&host->bell);
}

static void on_own_watch(repl__watch *watch, uint32_t events)
{
    (void)events;
    ((own_watch *)watch)->ready(watch->context);
}

static void end_watch(repl_host *host, own_watch **place)
{
    own_watch *ended = *place;
    *place = ended->next;
    repl__poller_remove(host->loop.poller, &ended->watch);
    free(ended);
}

int repl_host_watch(repl_host *host, int32_t fd, uint32_t events, repl_host_fn ready, void *user,
                    repl_error *err)
{
    _Static_assert(REPL_HOST_READABLE == WATCH_IN && REPL_HOST_WRITABLE == WATCH_OUT, "same bits");
    if (fd < 0 || events & ~(WATCH_IN | WATCH_OUT) || (events && !ready))
        return host_fail(err, REPL_EINVAL, "a watch needs a descriptor, events and a callback");
    own_watch **place = &host->own_watches;
    while (*place && (*place)->watch.fd != fd)
        place = &(*place)->next;
    if (!events) {
        if (*place)
            end_watch(host, place);
        return 0;
    }
    if (!*place && !(*place = calloc(1, sizeof **place)))
        return host_fail_memory(err);
    own_watch *own = *place;
    own->ready = ready;
    own->watch.fd = fd;
    own->watch.ready = on_own_watch;
    own->watch.context = user;
    int failure = repl__poller_set(host->loop.poller, &own->watch, events);
    if (!failure)
        return 0;
    end_watch(host, place);
    return host_fail_os(err, failure, "cannot watch descriptor %d", (int)fd);
}

static int apply_line(repl_engine *engine, char *line, repl_error *err)
{
    line += strspn(line, BLANKS);
    if (!*line || *line == '#')
        return 0;
    size_t name_length = strcspn(line, "=" BLANKS);
    char *equals = line + name_length + strspn(line + name_length, BLANKS);
    bool has_value = *equals == '=';
    line[name_length] = '\0';
    if (!has_value)
        return host_fail(err, REPL_EINVAL, "the setting \"%.100s\" is not NAME=VALUE", line);
    equals[1 + strcspn(equals + 1, "\r")] = '\0';
    return repl_engine_set(engine, line, equals + 1, err);
}

static int apply_settings(repl_engine *engine, const char *settings, repl_error *err)
{
    char *copy = strdup(strncmp(settings, "\xef\xbb\xbf", 3) ? settings : settings + 3);
    int rc = copy ? 0 : host_fail_memory(err);
    char *rest = copy;
    while (!rc && rest)
        rc = apply_line(engine, strsep(&rest, "\n"), err);
    free(copy);
    return rc;
}

static int make_engine(repl_host *host, const repl_host_options *options, repl_error *err)
{
    repl_env env;
    int rc = repl__host_struct_in(&env, sizeof env, options->env, "repl_env", err);
    if (!(options->flags & REPL_HOST_INLINE_JOBS))
        env.flags |= REPL_ENV_HOST_JOBS;
    if (!env.look_up)
        env.look_up = repl__host_look_up;
    const repl__tls_ops *tls = NULL;
    if (!env.crypto && !repl__tls_find(&tls, NULL))
        env.crypto = tls->crypto;
    host->loop.out = (repl__reporter){.message = env.message, .user = env.user};
    if (rc || (rc = repl_engine_new(&env, &host->loop.engine, err)) ||
        (rc = apply_settings(host->loop.engine, SERVICE_DEFAULTS, err)))
        return rc;
    return options->settings ? apply_settings(host->loop.engine, options->settings, err) : 0;
}

/* sendfile cannot be told not to raise it. A program's own choice stands. */
static void ignore_sigpipe(void)
{
    struct sigaction action;
    if (sigaction(SIGPIPE, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
        (void)signal(SIGPIPE, SIG_IGN);
}

static int make_loop(repl_host *host, repl_error *err)
{
    int failure = repl__bell_open(&host->bell);
    host->bell_watch = (repl__watch){.fd = host->bell.read_fd, .ready = on_bell, .context = host};
    if (failure || (failure = repl__poller_new(&host->loop.poller)) ||
        (failure = repl__poller_set(host->loop.poller, &host->bell_watch, WATCH_IN)))
        return host_fail_os(err, failure, "cannot start the event loop");
    host->loop.errands = repl__pool_new(ERRAND_THREADS, &host->bell);
    if (!host->loop.errands)
        return host_fail_memory(err);
    ignore_sigpipe();
    return repl__job_runner_open(&host->jobs, host->loop.engine, &host->bell, err);
}

static void destroy(repl_host *host)
{
    repl__loop *loop = &host->loop;
    repl__service_close(host->service);
    repl__stores_close(host);
    repl__sockets_close_all(&host->sockets);
    if (loop->errands) {
        repl__pool_finish(loop->errands);
        repl__pool_deliver(loop->errands);
    }
    repl__job_runner_close(&host->jobs);
    repl_event event = {.size = sizeof event};
    while (loop->engine && repl_engine_next_event(loop->engine, &event) == 0)
        if (event.kind == REPL_EVENT_CONN_CONNECT || event.kind == REPL_EVENT_CONN_CLOSE)
            repl_conn_lost(event.subject, NULL, NULL);
    while (host->own_watches)
        end_watch(host, &host->own_watches);
    repl_engine_free(loop->engine);
    repl__service_free(host->service);
    repl__pool_free(loop->errands);
    repl__poller_free(loop->poller);
    repl__mailbox_release(&host->mailbox);
    repl__bell_close(&host->bell);
    free(host);
}

int repl_host_new(const repl_host_options *options, repl_host **out, repl_error *err)
{
    if (!out)
        return host_fail(err, REPL_EINVAL, "there is no place for the host");
    *out = NULL;
    repl_host_options chosen;
    int rc = repl__host_struct_in(&chosen, sizeof chosen, options, "repl_host_options", err);
    if (rc)
        return rc;
    if (chosen.flags & ~(uint32_t)REPL_HOST_INLINE_JOBS)
        return host_fail(err, REPL_EINVAL, "unknown flags in repl_host_options");
    repl_host *host = calloc(1, sizeof *host);
    if (!host)
        return host_fail_memory(err);
    host->bell = HOST_NO_BELL;
    host->sockets.loop = &host->loop;
    host->event = chosen.event;
    host->user = chosen.user;
    repl__mailbox_init(&host->mailbox, &host->bell);
    if ((rc = make_engine(host, &chosen, err)) || (rc = make_loop(host, err)))
        destroy(host);
    else
        *out = host;
    return rc;
}

int repl_host_serve(const char *dir, const char *settings, repl_host **out, repl_error *err)
{
    repl_host_options options = {.size = sizeof options, .settings = settings};
    int rc = repl_host_new(&options, out, err);
    if (!rc &&
        ((rc = repl_host_open_node(*out, dir, NULL, err)) || (rc = repl_host_start(*out, err)))) {
        repl_host_close(*out, NULL);
        *out = NULL;
    }
    return rc;
}

int repl_host_close(repl_host *host, repl_error *err)
{
    if (!host)
        return 0;
    if (is_in_turn(host))
        return host_fail(err, REPL_EMISUSE, "a callback cannot close the host that called it");
    if (host->has_thread) {
        atomic_store(&host->wants_thread_back, true);
        repl__bell_ring(&host->bell);
        pthread_join(host->thread, NULL);
        host->has_thread = false;
    }
    repl_host_stop(host);
    repl__mailbox_deliver(&host->mailbox);
    int rc = host->service ? repl_host_run(host, err) : 0;
    if (!rc && host->thread_fault.code)
        rc = host_fail(err, host->thread_fault.code, "%s", host->thread_fault.message);
    while (repl__mailbox_deliver(&host->mailbox))
        continue;
    destroy(host);
    return rc;
}

repl_engine *repl_host_engine(const repl_host *host)
{
    return host->loop.engine;
}

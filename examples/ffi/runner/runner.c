#include "runner.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "forks.h"
#include "messages.h"

struct repl_runner {
    unsigned fork_depth;
    pthread_t thread;

    pthread_mutex_t lock; /* Of the engine, and of the fields in this group. */
    unsigned nesting;
    repl_engine *engine;
    repl_host *host;
    int32_t host_fd;
    int32_t bell_fd;
    bool has_thread;
    int64_t advanced_ms;    /* When the node was opened, or its recovery last reported. */
    int64_t tick_ms;        /* When the thread wakes by itself. */
    pthread_cond_t earlier; /* A tick is due before that. */

    pthread_mutex_t stop_lock; /* Makes a second stop wait for the first. */

    /* Apart from the engine's lock, so that a wait's time limit holds during a long call. */
    pthread_mutex_t news_lock;
    pthread_cond_t has_news;
    _Atomic uint64_t news;

    repl__messages messages;
};

static int fail(repl_error *err, int code, const char *message)
{
    if (err) {
        *err = (repl_error){.size = err->size, .code = code, .offset = -1, .position = -1};
        (void)snprintf(err->message, sizeof err->message, "%s", message);
    }
    return code;
}

static bool is_inherited(const repl_runner *runner)
{
    return runner->fork_depth != repl__forks_depth();
}

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static struct timespec moment(int64_t ms)
{
    return (struct timespec){.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000};
}

static void announce(repl_runner *runner)
{
    pthread_mutex_lock(&runner->news_lock);
    runner->news++;
    pthread_cond_broadcast(&runner->has_news);
    pthread_mutex_unlock(&runner->news_lock);
    /* A bell that is full has rung already. */
    if (runner->bell_fd >= 0 && write(runner->bell_fd, "", 1) < 0 && errno != EAGAIN)
        runner->bell_fd = -1;
}

static void on_event(void *user, const repl_event *event)
{
    if (event->kind < REPL_EVENT_CONN_CONNECT || event->kind > REPL_EVENT_CONN_CLOSE)
        announce(user);
}

/* For an engine with no host. Returns when its next tick is due, at most an hour from now. */
static int64_t take_events(repl_runner *runner)
{
    const int64_t longest_ms = 3600000;
    repl_event event = {.size = sizeof event};
    while (repl_engine_next_event(runner->engine, &event) == 0)
        on_event(runner, &event);
    int64_t wait_ms = repl_engine_timeout_ms(runner->engine);
    return now_ms() + (wait_ms < 0 || wait_ms > longest_ms ? longest_ms : wait_ms);
}

/* A fault of a tick takes its log offline, and so reaches the next call on that log. */
static void *run(void *argument)
{
    repl_runner *runner = argument;
    pthread_mutex_lock(&runner->lock);
    while (runner->has_thread) {
        if (runner->host) {
            (void)repl_host_turn(runner->host, 0, NULL);
            pthread_mutex_unlock(&runner->lock);
            (void)poll(&(struct pollfd){.fd = runner->host_fd, .events = POLLIN}, 1, -1);
            pthread_mutex_lock(&runner->lock);
        } else {
            (void)repl_engine_tick(runner->engine, NULL);
            /* The extra millisecond lets callers in between ticks that are all due at once. */
            runner->tick_ms = take_events(runner) + 1;
            struct timespec until = moment(runner->tick_ms);
            (void)pthread_cond_timedwait(&runner->earlier, &runner->lock, &until);
        }
    }
    pthread_mutex_unlock(&runner->lock);
    return NULL;
}

static void init_locks(repl_runner *runner)
{
    pthread_mutexattr_t nests;
    pthread_mutexattr_init(&nests);
    pthread_mutexattr_settype(&nests, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&runner->lock, &nests);
    pthread_mutexattr_destroy(&nests);
    pthread_mutex_init(&runner->stop_lock, NULL);
    pthread_mutex_init(&runner->news_lock, NULL);

    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&runner->earlier, &steady);
    pthread_cond_init(&runner->has_news, &steady);
    pthread_condattr_destroy(&steady);
}

static int skip_file_sync(void *user, int64_t file)
{
    (void)user;
    (void)file;
    return 0;
}

static int skip_dir_sync(void *user, const char *path)
{
    (void)user;
    (void)path;
    return 0;
}

static int make_engine(repl_runner *runner, uint32_t kind, repl_fs fs, repl_error *err)
{
    if (kind == REPL_RUNNER_SCRATCH) {
        fs.sync_file = skip_file_sync;
        fs.sync_dir = skip_dir_sync;
    }
    repl_env env = {
        .size = sizeof env, .fs = &fs, .user = &runner->messages, .message = repl__messages_put};
    if (kind == REPL_RUNNER_FILES)
        return repl_engine_new(&env, &runner->engine, err);
    repl_host_options options = {.size = sizeof options,
                                 .flags = kind == REPL_RUNNER_CLIENT ? REPL_HOST_INLINE_JOBS : 0,
                                 .env = &env,
                                 .user = runner,
                                 .event = on_event};
    int rc = repl_host_new(&options, &runner->host, err);
    if (rc)
        return rc;
    runner->engine = repl_host_engine(runner->host);
    return repl_host_descriptor(runner->host, &runner->host_fd, err);
}

/* Signals belong to the language's own threads. */
static int start_thread(repl_runner *runner, repl_error *err)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    runner->has_thread = true;
    int failure = pthread_create(&runner->thread, NULL, run, runner);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!failure)
        return 0;
    runner->has_thread = false;
    return fail(err, REPL_ELIMIT, "cannot start a thread: too many threads, or no memory");
}

int repl_runner_new(uint32_t kind, repl_runner **out, repl_error *err)
{
    const repl_fs *fs = repl__forks_fs();
    repl_runner *runner = calloc(1, sizeof *runner);
    *out = NULL;
    if (!runner)
        return fail(err, REPL_ENOMEM, repl_strerror(REPL_ENOMEM));
    runner->fork_depth = repl__forks_depth();
    runner->bell_fd = -1;
    init_locks(runner);
    repl__messages_init(&runner->messages);
    int rc = make_engine(runner, kind, *fs, err);
    if (rc || (rc = start_thread(runner, err)))
        repl_runner_free(runner);
    else
        *out = runner;
    return rc;
}

static void end_thread(repl_runner *runner)
{
    pthread_mutex_lock(&runner->lock);
    bool had_thread = runner->has_thread;
    runner->has_thread = false;
    if (runner->host)
        repl_host_stop(runner->host); /* It makes the host's descriptor readable. */
    pthread_cond_signal(&runner->earlier);
    pthread_mutex_unlock(&runner->lock);
    if (had_thread)
        pthread_join(runner->thread, NULL);
}

int repl_runner_stop(repl_runner *runner, repl_error *err)
{
    if (!runner || is_inherited(runner))
        return 0;
    pthread_mutex_lock(&runner->stop_lock);
    end_thread(runner);
    pthread_mutex_lock(&runner->lock);
    int rc = repl_host_close(runner->host, err);
    if (!runner->host)
        repl_engine_free(runner->engine);
    runner->host = NULL;
    runner->engine = NULL;
    announce(runner);
    runner->bell_fd = -1;
    pthread_mutex_unlock(&runner->lock);
    pthread_mutex_unlock(&runner->stop_lock);
    return rc;
}

void repl_runner_free(repl_runner *runner)
{
    if (!runner || is_inherited(runner))
        return;
    (void)repl_runner_stop(runner, NULL);
    repl__messages_release(&runner->messages);
    pthread_cond_destroy(&runner->has_news);
    pthread_cond_destroy(&runner->earlier);
    pthread_mutex_destroy(&runner->news_lock);
    pthread_mutex_destroy(&runner->stop_lock);
    pthread_mutex_destroy(&runner->lock);
    free(runner);
}

int repl_runner_enter(repl_runner *runner)
{
    if (is_inherited(runner))
        return REPL_EMISUSE;
    pthread_mutex_lock(&runner->lock);
    runner->nesting++;
    return 0;
}

void repl_runner_leave(repl_runner *runner)
{
    if (is_inherited(runner))
        return;
    if (--runner->nesting == 0 && runner->has_thread) {
        if (runner->host)
            (void)repl_host_turn(runner->host, 0, NULL);
        else if (take_events(runner) + 2 < runner->tick_ms)
            pthread_cond_signal(&runner->earlier);
    }
    pthread_mutex_unlock(&runner->lock);
}

int repl_runner_is_entered(repl_runner *runner)
{
    if (is_inherited(runner) || pthread_mutex_trylock(&runner->lock))
        return 0;
    int is_entered = runner->nesting > 0;
    pthread_mutex_unlock(&runner->lock);
    return is_entered;
}

repl_engine *repl_runner_engine(const repl_runner *runner)
{
    return runner->engine;
}

repl_host *repl_runner_host(const repl_runner *runner)
{
    return runner->host;
}

static int on_progress(void *user, const repl_store *store, const repl_progress *progress)
{
    (void)store;
    (void)progress;
    ((repl_runner *)user)->advanced_ms = now_ms();
    return 0;
}

int repl_runner_open_node(repl_runner *runner, const char *dir, uint32_t flags, repl_error *err)
{
    repl_store_options store = {
        .size = sizeof store, .flags = REPL_STORE_CREATE, .progress = on_progress, .user = runner};
    repl_node_options options = {.size = sizeof options, .flags = flags, .store = &store};
    int rc = repl_host_open_node(runner->host, dir, &options, err);
    runner->advanced_ms = now_ms();
    return rc;
}

int repl_runner_node_status(const repl_runner *runner, int64_t patience_ms, repl_error *err)
{
    uint32_t state = REPL_NODE_STOPPED;
    if (runner->host && repl_host_node(runner->host))
        (void)repl_node_status(repl_host_node(runner->host), &state, NULL);
    if (state == REPL_NODE_STARTING && patience_ms >= 0 &&
        now_ms() - runner->advanced_ms > patience_ms)
        return fail(err, REPL_ETIMEDOUT,
                    "the node has not started in time; its controllers, its cluster's store or "
                    "its disk may not be answering");
    if (state == REPL_NODE_STARTING)
        return fail(err, REPL_EAGAIN, "the node is starting");
    return state == REPL_NODE_RUNNING ? 0 : fail(err, REPL_EEND, "the node has stopped");
}

void repl_runner_set_bell(repl_runner *runner, int32_t fd)
{
    runner->bell_fd = fd;
}

uint64_t repl_runner_news(repl_runner *runner)
{
    return runner->news;
}

void repl_runner_wait(repl_runner *runner, uint64_t news, int32_t most_ms)
{
    if (is_inherited(runner))
        return;
    struct timespec until = moment(now_ms() + most_ms + 1);
    pthread_mutex_lock(&runner->news_lock);
    while (runner->news == news &&
           !pthread_cond_timedwait(&runner->has_news, &runner->news_lock, &until))
        continue;
    pthread_mutex_unlock(&runner->news_lock);
}

void repl_runner_keep_messages(repl_runner *runner)
{
    if (!is_inherited(runner))
        repl__messages_want(&runner->messages);
}

int32_t repl_runner_take_message(repl_runner *runner, char *text, size_t capacity)
{
    return is_inherited(runner) ? 0 : repl__messages_take(&runner->messages, text, capacity);
}

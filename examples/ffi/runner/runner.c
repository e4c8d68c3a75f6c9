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
    int64_t tick_ms;        /* When the thread wakes by itself. */
    pthread_cond_t earlier; /* A tick is due before that. */

    pthread_mutex_t stop_lock; /* Makes a second stop wait for the first. */

    /* Apart from the engine's lock, so that a wait's time limit holds during a long call. */
    pthread_mutex_t news_lock;
    pthread_cond_t has_news;
    _Atomic uint64_t news;
};

static int fail(repl_error *err, int code, const char *message)
{
    if (err) {
        *err = (repl_error){.size = err->size, .code = code, .offset = -1, .position = -1};
        (void)snprintf(err->message, sizeof err->message, "%s", message);
    }
    return code;
}

static bool is_inherited(const repl_runner *self)
{
    return self->fork_depth != repl__forks_depth();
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

static void announce(repl_runner *self)
{
    pthread_mutex_lock(&self->news_lock);
    self->news++;
    pthread_cond_broadcast(&self->has_news);
    pthread_mutex_unlock(&self->news_lock);
    /* A bell that is full has rung already. */
    if (self->bell_fd >= 0 && write(self->bell_fd, "", 1) < 0 && errno != EAGAIN)
        self->bell_fd = -1;
}

static void on_event(void *user, const repl_event *event)
{
    if (event->kind < REPL_EVENT_CONN_CONNECT || event->kind > REPL_EVENT_CONN_CLOSE)
        announce(user);
}

/* For an engine with no host. Returns when its next tick is due, at most an hour from now. */
static int64_t take_events(repl_runner *self)
{
    const int64_t longest_ms = 3600000;
    repl_event event = {.size = sizeof event};
    while (repl_engine_next_event(self->engine, &event) == 0)
        on_event(self, &event);
    int64_t wait_ms = repl_engine_timeout_ms(self->engine);
    return now_ms() + (wait_ms < 0 || wait_ms > longest_ms ? longest_ms : wait_ms);
}

/* A fault of a tick takes its log offline, and so reaches the next call on that log. */
static void *run(void *argument)
{
    repl_runner *self = argument;
    pthread_mutex_lock(&self->lock);
    while (self->has_thread) {
        if (self->host) {
            (void)repl_host_turn(self->host, 0, NULL);
            pthread_mutex_unlock(&self->lock);
            (void)poll(&(struct pollfd){.fd = self->host_fd, .events = POLLIN}, 1, -1);
            pthread_mutex_lock(&self->lock);
        } else {
            (void)repl_engine_tick(self->engine, NULL);
            /* The extra millisecond lets callers in between ticks that are all due at once. */
            self->tick_ms = take_events(self) + 1;
            struct timespec until = moment(self->tick_ms);
            (void)pthread_cond_timedwait(&self->earlier, &self->lock, &until);
        }
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static void init_locks(repl_runner *self)
{
    pthread_mutexattr_t nests;
    pthread_mutexattr_init(&nests);
    pthread_mutexattr_settype(&nests, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&self->lock, &nests);
    pthread_mutexattr_destroy(&nests);
    pthread_mutex_init(&self->stop_lock, NULL);
    pthread_mutex_init(&self->news_lock, NULL);

    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&self->earlier, &steady);
    pthread_cond_init(&self->has_news, &steady);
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

static int make_engine(repl_runner *self, uint32_t kind, repl_fs fs, repl_error *err)
{
    if (kind == REPL_RUNNER_SCRATCH) {
        fs.sync_file = skip_file_sync;
        fs.sync_dir = skip_dir_sync;
    }
    repl_env env = {.size = sizeof env, .fs = &fs};
    if (kind == REPL_RUNNER_FILES)
        return repl_engine_new(&env, &self->engine, err);
    repl_host_options options = {.size = sizeof options,
                                 .flags = kind == REPL_RUNNER_CLIENT ? REPL_HOST_INLINE_JOBS : 0,
                                 .env = &env,
                                 .user = self,
                                 .event = on_event};
    int rc = repl_host_new(&options, &self->host, err);
    if (rc)
        return rc;
    self->engine = repl_host_engine(self->host);
    return repl_host_descriptor(self->host, &self->host_fd, err);
}

/* Signals belong to the language's own threads. */
static int start_thread(repl_runner *self, repl_error *err)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    self->has_thread = true;
    int failure = pthread_create(&self->thread, NULL, run, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!failure)
        return 0;
    self->has_thread = false;
    return fail(err, REPL_ELIMIT, "cannot start a thread: too many threads, or no memory");
}

int repl_runner_new(uint32_t kind, repl_runner **out, repl_error *err)
{
    const repl_fs *fs = repl__forks_fs();
    repl_runner *self = calloc(1, sizeof *self);
    *out = NULL;
    if (!self)
        return fail(err, REPL_ENOMEM, repl_strerror(REPL_ENOMEM));
    self->fork_depth = repl__forks_depth();
    self->bell_fd = -1;
    init_locks(self);
    int rc = make_engine(self, kind, *fs, err);
    if (rc || (rc = start_thread(self, err)))
        repl_runner_free(self);
    else
        *out = self;
    return rc;
}

static void end_thread(repl_runner *self)
{
    pthread_mutex_lock(&self->lock);
    bool had_thread = self->has_thread;
    self->has_thread = false;
    if (self->host)
        repl_host_stop(self->host); /* It makes the host's descriptor readable. */
    pthread_cond_signal(&self->earlier);
    pthread_mutex_unlock(&self->lock);
    if (had_thread)
        pthread_join(self->thread, NULL);
}

int repl_runner_stop(repl_runner *self, repl_error *err)
{
    if (!self || is_inherited(self))
        return 0;
    pthread_mutex_lock(&self->stop_lock);
    end_thread(self);
    pthread_mutex_lock(&self->lock);
    int rc = repl_host_close(self->host, err);
    if (!self->host)
        repl_engine_free(self->engine);
    self->host = NULL;
    self->engine = NULL;
    announce(self);
    self->bell_fd = -1;
    pthread_mutex_unlock(&self->lock);
    pthread_mutex_unlock(&self->stop_lock);
    return rc;
}

void repl_runner_free(repl_runner *self)
{
    if (!self || is_inherited(self))
        return;
    (void)repl_runner_stop(self, NULL);
    pthread_cond_destroy(&self->has_news);
    pthread_cond_destroy(&self->earlier);
    pthread_mutex_destroy(&self->news_lock);
    pthread_mutex_destroy(&self->stop_lock);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

int repl_runner_enter(repl_runner *self)
{
    if (is_inherited(self))
        return REPL_EMISUSE;
    pthread_mutex_lock(&self->lock);
    self->nesting++;
    return 0;
}

void repl_runner_leave(repl_runner *self)
{
    if (is_inherited(self))
        return;
    if (--self->nesting == 0 && self->has_thread) {
        if (self->host)
            (void)repl_host_turn(self->host, 0, NULL);
        else if (take_events(self) + 2 < self->tick_ms)
            pthread_cond_signal(&self->earlier);
    }
    pthread_mutex_unlock(&self->lock);
}

repl_engine *repl_runner_engine(const repl_runner *self)
{
    return self->engine;
}

repl_host *repl_runner_host(const repl_runner *self)
{
    return self->host;
}

int repl_runner_node_status(const repl_runner *self, repl_error *err)
{
    uint32_t state = REPL_NODE_STOPPED;
    if (self->host && repl_host_node(self->host))
        (void)repl_node_status(repl_host_node(self->host), &state, NULL);
    if (state == REPL_NODE_STARTING)
        return fail(err, REPL_EAGAIN, "the node is starting");
    return state == REPL_NODE_RUNNING ? 0 : fail(err, REPL_EEND, "the node has stopped");
}

void repl_runner_set_bell(repl_runner *self, int32_t fd)
{
    self->bell_fd = fd;
}

uint64_t repl_runner_news(repl_runner *self)
{
    return self->news;
}

void repl_runner_wait(repl_runner *self, uint64_t news, int32_t most_ms)
{
    if (is_inherited(self))
        return;
    struct timespec until = moment(now_ms() + most_ms + 1);
    pthread_mutex_lock(&self->news_lock);
    while (self->news == news && !pthread_cond_timedwait(&self->has_news, &self->news_lock, &until))
        continue;
    pthread_mutex_unlock(&self->news_lock);
}

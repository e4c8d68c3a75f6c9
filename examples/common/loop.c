#include "loop.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

#include "loop_socket.h"

#define READY_PER_TURN 256
#define RESOLVER_THREADS 2

/* timeout(1) and others signal the process and then its group, and mean one request by that. */
#define SIGNAL_ECHO_MS 1000

/* One thread's worth of the engine's work. */
typedef struct job_slot {
    pool_item item;
    repl_job *job;
    struct job_slot *next_free;
} job_slot;

struct loop {
    repl_engine *engine;
    int epoll_fd;
    loop_watch wake, signals;
    unsigned signal_count;
    int64_t first_signal_ms;
    pool *workers;
    job_slot *slots, *free_slots;
    size_t running_jobs;
    socket_set sockets;
    loop_timer *timers; /* Soonest first. */
    void (*handle_event)(void *context, const repl_event *event);
    void *context;
    struct epoll_event ready[READY_PER_TURN];
    int ready_count;
};

int64_t loop_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int loop_watch_set(loop *io, loop_watch *watch, uint32_t events)
{
    if (watch->added && watch->events == events)
        return 0;
    struct epoll_event wanted = {.events = events, .data.ptr = watch};
    if (epoll_ctl(io->epoll_fd, watch->added ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, watch->fd, &wanted))
        return errno;
    watch->added = true;
    watch->events = events;
    return 0;
}

void loop_watch_remove(loop *io, loop_watch *watch)
{
    if (!watch->added)
        return;
    epoll_ctl(io->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
    watch->added = false;
    for (int i = 0; i < io->ready_count; i++)
        if (io->ready[i].data.ptr == watch)
            io->ready[i].data.ptr = NULL;
}

void loop_timer_stop(loop *io, loop_timer *timer)
{
    loop_timer **place = &io->timers;
    while (*place && *place != timer)
        place = &(*place)->next;
    if (*place)
        *place = timer->next;
}

void loop_timer_start(loop *io, loop_timer *timer, int64_t delay_ms)
{
    loop_timer_stop(io, timer);
    timer->due_ms = loop_now_ms() + delay_ms;
    loop_timer **place = &io->timers;
    while (*place && (*place)->due_ms <= timer->due_ms)
        place = &(*place)->next;
    timer->next = *place;
    *place = timer;
}

/* One a turn, so that a timer that restarts itself cannot hold up the sockets. */
static void fire_timer(loop *io)
{
    loop_timer *timer = io->timers;
    if (!timer || timer->due_ms > loop_now_ms())
        return;
    io->timers = timer->next;
    timer->fire(timer);
}

static void run_job(pool_item *item)
{
    repl_job_run(((job_slot *)item)->job);
}

static void start_jobs(loop *io)
{
    while (io->free_slots) {
        job_slot *slot = io->free_slots;
        slot->job = repl_engine_take_job(io->engine);
        if (!slot->job)
            return;
        io->free_slots = slot->next_free;
        io->running_jobs++;
        pool_submit(io->workers, &slot->item);
    }
}

static void finish_jobs(loop *io)
{
    for (pool_item *item = pool_collect(io->workers); item; item = item->next) {
        job_slot *slot = (job_slot *)item;
        repl_engine_finish_job(io->engine, slot->job, NULL);
        slot->next_free = io->free_slots;
        io->free_slots = slot;
        io->running_jobs--;
    }
}

static void on_wake(loop_watch *watch, uint32_t events)
{
    (void)events;
    loop *io = watch->context;
    eventfd_t count = 0;
    eventfd_read(watch->fd, &count);
    finish_jobs(io);
    sockets_collect_names(&io->sockets);
}

static void on_signal(loop_watch *watch, uint32_t events)
{
    (void)events;
    loop *io = watch->context;
    struct signalfd_siginfo signal;
    while (read(watch->fd, &signal, sizeof signal) > 0) {
        if (io->signal_count == 0)
            io->first_signal_ms = loop_now_ms();
        else if (loop_now_ms() - io->first_signal_ms < SIGNAL_ECHO_MS)
            continue;
        io->signal_count++;
    }
}

/* Returns whether there was news for the host. */
static bool serve_engine(loop *io)
{
    bool has_news = false;
    repl_event event = {.size = sizeof event};
    start_jobs(io);
    while (repl_engine_next_event(io->engine, &event) == 0) {
        if (io->handle_event)
            io->handle_event(io->context, &event);
        if (!sockets_handle_event(&io->sockets, &event))
            has_news = true;
    }
    start_jobs(io);
    return has_news;
}

static int64_t sooner(int64_t a_ms, int64_t b_ms)
{
    return a_ms < 0 || (b_ms >= 0 && b_ms < a_ms) ? b_ms : a_ms;
}

static int wait_limit_ms(const loop *io, int64_t most_wait_ms)
{
    int64_t wait_ms = sooner(most_wait_ms, repl_engine_timeout_ms(io->engine));
    if (io->timers) {
        int64_t left_ms = io->timers->due_ms - loop_now_ms();
        wait_ms = sooner(wait_ms, left_ms > 0 ? left_ms : 0);
    }
    return wait_ms > INT_MAX ? INT_MAX : (int)wait_ms;
}

int loop_turn(loop *io, int64_t most_wait_ms)
{
    /* The caller may have used the library since the last turn. */
    if (serve_engine(io))
        most_wait_ms = 0;
    int count =
        epoll_wait(io->epoll_fd, io->ready, READY_PER_TURN, wait_limit_ms(io, most_wait_ms));
    if (count < 0 && errno != EINTR)
        return errno;
    io->ready_count = count;
    for (int i = 0; i < count; i++) {
        loop_watch *watch = io->ready[i].data.ptr;
        if (watch)
            watch->ready(watch, io->ready[i].events);
    }
    io->ready_count = 0;
    if (repl_engine_timeout_ms(io->engine) == 0) {
        /* The library may have put work off so that its output leaves first. */
        serve_engine(io);
        repl_engine_tick(io->engine, NULL);
    }
    fire_timer(io);
    serve_engine(io);
    return 0;
}

static int start_workers(loop *io, size_t threads)
{
    /* A second job for each thread keeps it busy while the loop is. */
    size_t slot_count = 2 * threads;
    char count[24];
    (void)snprintf(count, sizeof count, "%zu", threads);
    if (repl_engine_set(io->engine, "repl.job.threads", count, NULL))
        return EINVAL;
    io->wake.fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (io->wake.fd < 0)
        return errno;
    io->workers = pool_new(threads, io->wake.fd);
    io->sockets.resolver = pool_new(RESOLVER_THREADS, io->wake.fd);
    io->slots = calloc(slot_count, sizeof *io->slots);
    if (!io->workers || !io->sockets.resolver || !io->slots)
        return ENOMEM;
    for (size_t i = 0; i < slot_count; i++) {
        io->slots[i] = (job_slot){.item.run = run_job, .next_free = io->free_slots};
        io->free_slots = &io->slots[i];
    }
    return loop_watch_set(io, &io->wake, EPOLLIN);
}

loop *loop_new(repl_engine *engine, size_t threads)
{
    loop *io = calloc(1, sizeof *io);
    if (!io)
        return NULL;
    (void)signal(SIGPIPE, SIG_IGN);
    io->engine = engine;
    io->sockets.io = io;
    io->wake = (loop_watch){.fd = -1, .ready = on_wake, .context = io};
    io->signals = (loop_watch){.fd = -1, .ready = on_signal, .context = io};
    io->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    int failure = io->epoll_fd < 0 ? errno : start_workers(io, threads ? threads : 1);
    if (!failure)
        return io;
    loop_free(io);
    errno = failure;
    return NULL;
}

/* With its threads ended, the pool runs each job as it is submitted. */
static void drain_engine(loop *io)
{
    pool_finish(io->workers);
    do {
        finish_jobs(io);
        start_jobs(io);
    } while (io->running_jobs > 0);
    repl_event event = {.size = sizeof event};
    while (repl_engine_next_event(io->engine, &event) == 0)
        if (event.kind == REPL_EVENT_CONN_CONNECT || event.kind == REPL_EVENT_CONN_CLOSE)
            repl_conn_lost(event.subject, NULL, NULL);
}

void loop_free(loop *io)
{
    if (!io)
        return;
    sockets_close_all(&io->sockets);
    if (io->workers)
        drain_engine(io);
    pool_free(io->workers);
    int descriptors[] = {io->signals.fd, io->wake.fd, io->epoll_fd};
    for (size_t i = 0; i < sizeof descriptors / sizeof *descriptors; i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    free(io->slots);
    free(io);
}

void loop_on_event(loop *io, void (*handle)(void *context, const repl_event *event), void *context)
{
    io->handle_event = handle;
    io->context = context;
}

int loop_catch_signals(loop *io)
{
    sigset_t caught;
    sigemptyset(&caught);
    sigaddset(&caught, SIGTERM);
    sigaddset(&caught, SIGINT);
    pthread_sigmask(SIG_BLOCK, &caught, NULL);
    io->signals.fd = signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC);
    return io->signals.fd < 0 ? errno : loop_watch_set(io, &io->signals, EPOLLIN);
}

unsigned loop_signal_count(const loop *io)
{
    return io->signal_count;
}

void loop_adopt(loop *io, int fd, repl_conn *conn)
{
    sockets_adopt(&io->sockets, fd, conn);
}

size_t loop_socket_count(const loop *io, const char *host)
{
    return host ? sockets_count_with(&io->sockets, host) : io->sockets.count;
}

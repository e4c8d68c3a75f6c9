#include "poller.h"

#ifdef HOST_ON_LINUX

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#define READY_PER_WAIT 256

struct repl__poller {
    int epoll_fd;
    int timer_fd; /* Only for another loop. It is in the set, with no watch. */
    struct epoll_event ready[READY_PER_WAIT];
    int ready_count;
};

int repl__poller_new(repl__poller **out)
{
    repl__poller *poller = *out = calloc(1, sizeof *poller);
    if (!poller)
        return ENOMEM;
    poller->timer_fd = -1;
    poller->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return poller->epoll_fd < 0 ? errno : 0;
}

void repl__poller_free(repl__poller *poller)
{
    if (!poller)
        return;
    repl__descriptor_close(&poller->timer_fd);
    repl__descriptor_close(&poller->epoll_fd);
    free(poller);
}

int repl__poller_set(repl__poller *poller, repl__watch *watch, uint32_t events)
{
    if (watch->added && watch->events == events)
        return 0;
    struct epoll_event wanted = {
        .events = (events & WATCH_IN ? EPOLLIN : 0U) | (events & WATCH_OUT ? EPOLLOUT : 0U),
        .data.ptr = watch,
    };
    int operation = watch->added ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    if (epoll_ctl(poller->epoll_fd, operation, watch->fd, &wanted))
        return errno;
    watch->added = true;
    watch->events = events;
    return 0;
}

void repl__poller_remove(repl__poller *poller, repl__watch *watch)
{
    if (!watch->added)
        return;
    epoll_ctl(poller->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
    watch->added = false;
    for (int i = 0; i < poller->ready_count; i++)
        if (poller->ready[i].data.ptr == watch)
            poller->ready[i].data.ptr = NULL;
}

static int set_timer(const repl__poller *poller, int timeout_ms)
{
    struct itimerspec timer = {0};
    /* All zeros would stop the timer. */
    if (timeout_ms >= 0)
        timer.it_value = (struct timespec){timeout_ms / 1000, timeout_ms % 1000 * 1000000L + 1};
    return timerfd_settime(poller->timer_fd, 0, &timer, NULL) ? errno : 0;
}

int repl__poller_wait(repl__poller *poller, int timeout_ms)
{
    int count = epoll_wait(poller->epoll_fd, poller->ready, READY_PER_WAIT, timeout_ms);
    if (count < 0)
        return errno == EINTR ? 0 : errno;
    poller->ready_count = count;
    for (int i = 0; i < count; i++) {
        repl__watch *watch = poller->ready[i].data.ptr;
        uint32_t got = poller->ready[i].events;
        if (watch)
            watch->ready(watch, (got & EPOLLIN ? WATCH_IN : 0) | (got & EPOLLOUT ? WATCH_OUT : 0) |
                                    (got & (EPOLLERR | EPOLLHUP) ? WATCH_BROKEN : 0));
    }
    poller->ready_count = 0;
    return 0;
}

int repl__poller_descriptor(repl__poller *poller, int *fd)
{
    *fd = poller->epoll_fd;
    if (poller->timer_fd >= 0)
        return 0;
    struct epoll_event wanted = {.events = EPOLLIN};
    poller->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (poller->timer_fd >= 0 &&
        !epoll_ctl(poller->epoll_fd, EPOLL_CTL_ADD, poller->timer_fd, &wanted))
        return 0;
    int failure = errno;
    repl__descriptor_close(&poller->timer_fd);
    return failure;
}

int repl__poller_arm(repl__poller *poller, int timeout_ms)
{
    return poller->timer_fd < 0 ? 0 : set_timer(poller, timeout_ms);
}

#endif

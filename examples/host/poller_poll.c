/* poll has no descriptor that stands for a set. Inside another loop a thread, the lookout,
 * therefore polls a copy of the set between turns, and rings a bell when that poll ends. */
#include "poller.h"

#ifndef HOST_ON_LINUX

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "pool.h"

typedef struct lookout {
    repl__pool_item item;
    repl__pool *thread;
    repl__bell news, recall;
    struct pollfd *fds;
    size_t count;
    int timeout_ms;
    bool is_out;
} lookout;

struct repl__poller {
    /* A removed watch leaves a hole, with an fd of -1, until the next wait. */
    struct pollfd *fds;
    repl__watch **watches;
    size_t count, capacity;
    lookout lookout;
};

static void look_out(repl__pool_item *item)
{
    lookout *self = (lookout *)item;
    (void)poll(self->fds, (nfds_t)self->count, self->timeout_ms);
}

static void recall(lookout *self)
{
    if (!self->is_out)
        return;
    repl__bell_ring(&self->recall);
    /* The pool rings once for each return. */
    struct pollfd news = {.fd = self->news.read_fd, .events = POLLIN};
    while (poll(&news, 1, -1) < 1)
        continue;
    (void)repl__pool_collect(self->thread);
    repl__bell_silence(&self->news);
    repl__bell_silence(&self->recall);
    self->is_out = false;
}

int repl__poller_new(repl__poller **out)
{
    repl__poller *poller = *out = calloc(1, sizeof *poller);
    if (!poller)
        return ENOMEM;
    poller->lookout = (lookout){.item.run = look_out, .news = HOST_NO_BELL, .recall = HOST_NO_BELL};
    return 0;
}

static void dismiss(lookout *self)
{
    recall(self);
    repl__pool_free(self->thread);
    self->thread = NULL;
    repl__bell_close(&self->news);
    repl__bell_close(&self->recall);
}

void repl__poller_free(repl__poller *poller)
{
    if (!poller)
        return;
    dismiss(&poller->lookout);
    free(poller->lookout.fds);
    free(poller->fds);
    free((void *)poller->watches);
    free(poller);
}

static bool make_room(repl__poller *poller)
{
    if (poller->count < poller->capacity)
        return true;
    size_t capacity = 2 * poller->capacity + 16;
    struct pollfd *fds = realloc(poller->fds, capacity * sizeof *fds);
    if (!fds)
        return false;
    poller->fds = fds;
    repl__watch **watches = realloc((void *)poller->watches, capacity * sizeof(repl__watch *));
    if (!watches)
        return false;
    poller->watches = watches;
    poller->capacity = capacity;
    return true;
}

int repl__poller_set(repl__poller *poller, repl__watch *watch, uint32_t events)
{
    if (!watch->added) {
        if (!make_room(poller))
            return ENOMEM;
        watch->added = true;
        watch->index = poller->count++;
        poller->watches[watch->index] = watch;
        poller->fds[watch->index] = (struct pollfd){.fd = watch->fd};
    }
    poller->fds[watch->index].events =
        (short)((events & WATCH_IN ? POLLIN : 0) | (events & WATCH_OUT ? POLLOUT : 0));
    return 0;
}

void repl__poller_remove(repl__poller *poller, repl__watch *watch)
{
    if (watch->added)
        poller->fds[watch->index] = (struct pollfd){.fd = -1};
    watch->added = false;
}

static void close_holes(repl__poller *poller)
{
    size_t kept = 0;
    for (size_t i = 0; i < poller->count; i++) {
        if (poller->fds[i].fd < 0)
            continue;
        poller->fds[kept] = poller->fds[i];
        poller->watches[kept] = poller->watches[i];
        poller->watches[kept]->index = kept;
        kept++;
    }
    poller->count = kept;
}

int repl__poller_wait(repl__poller *poller, int timeout_ms)
{
    recall(&poller->lookout);
    close_holes(poller);
    size_t count = poller->count;
    if (poll(poller->fds, (nfds_t)count, timeout_ms) < 0)
        return errno == EINTR ? 0 : errno;
    for (size_t i = 0; i < count; i++) {
        int got = poller->fds[i].revents;
        if (got)
            poller->watches[i]->ready(
                poller->watches[i], (got & POLLIN ? WATCH_IN : 0) |
                                        (got & POLLOUT ? WATCH_OUT : 0) |
                                        (got & (POLLERR | POLLHUP | POLLNVAL) ? WATCH_BROKEN : 0));
    }
    return 0;
}

int repl__poller_descriptor(repl__poller *poller, int *fd)
{
    lookout *self = &poller->lookout;
    int failure = 0;
    if (!self->thread && !(failure = repl__bell_open(&self->news)) &&
        !(failure = repl__bell_open(&self->recall))) {
        self->thread = repl__pool_new(1, &self->news);
        /* With no thread the pool would poll on the caller's. */
        failure = self->thread ? repl__pool_start_thread(self->thread) : ENOMEM;
    }
    if (failure)
        dismiss(self);
    *fd = self->news.read_fd;
    return failure;
}

int repl__poller_arm(repl__poller *poller, int timeout_ms)
{
    lookout *self = &poller->lookout;
    if (!self->thread)
        return 0;
    recall(self);
    close_holes(poller);
    struct pollfd *fds = realloc(self->fds, (poller->count + 1) * sizeof *fds);
    if (!fds)
        return ENOMEM;
    fds[0] = (struct pollfd){.fd = self->recall.read_fd, .events = POLLIN};
    memcpy(fds + 1, poller->fds, poller->count * sizeof *fds);
    self->fds = fds;
    self->count = poller->count + 1;
    self->timeout_ms = timeout_ms;
    self->is_out = true;
    repl__pool_submit(self->thread, &self->item);
    return 0;
}

#endif

#include "acceptor.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#define ACCEPTS_PER_TURN 64
#define PAUSE_MS 100

static void on_ready(loop_watch *watch, uint32_t events)
{
    (void)events;
    acceptor *self = watch->context;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        struct sockaddr_storage address = {0};
        socklen_t length = sizeof address;
        int fd =
            accept4(watch->fd, (struct sockaddr *)&address, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            remote_address from;
            remote_address_from(&address, &from);
            self->accepted(self->context, fd, &from);
        } else if (errno == EAGAIN) {
            return;
        } else if (errno != ECONNABORTED) {
            /* Out of descriptors or memory: the client stays queued, and would wake us at once. */
            loop_watch_remove(self->io, watch);
            loop_timer_start(self->io, &self->pause, PAUSE_MS);
            return;
        }
    }
}

static void on_pause_end(loop_timer *timer)
{
    acceptor *self = timer->context;
    if (loop_watch_set(self->io, &self->watch, EPOLLIN))
        loop_timer_start(self->io, timer, PAUSE_MS);
}

int acceptor_start(acceptor *self)
{
    self->watch = (loop_watch){.fd = self->socket.fd, .ready = on_ready, .context = self};
    self->pause = (loop_timer){.fire = on_pause_end, .context = self};
    return loop_watch_set(self->io, &self->watch, EPOLLIN);
}

void acceptor_close(acceptor *self)
{
    if (!self->io)
        return;
    loop_timer_stop(self->io, &self->pause);
    loop_watch_remove(self->io, &self->watch);
    close(self->socket.fd);
    self->io = NULL;
}

#include "acceptor.h"

#include <errno.h>
#include <unistd.h>

#define ACCEPTS_PER_TURN 64
#define PAUSE_MS 100

static void on_ready(repl__watch *watch, uint32_t events)
{
    (void)events;
    repl__acceptor *self = watch->context;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        struct sockaddr_storage address = {0};
        int fd = repl__socket_accept(watch->fd, &address);
        if (fd >= 0) {
            repl__remote_address from;
            repl__remote_address_from(&address, &from);
            self->accepted(self->context, fd, &from);
        } else if (errno == EAGAIN) {
            return;
        } else if (errno != ECONNABORTED) {
            /* Out of descriptors or memory: the client stays queued, and would wake us at once. */
            repl__poller_remove(self->loop->poller, watch);
            repl__alarm_start(self->loop, &self->pause, PAUSE_MS);
            return;
        }
    }
}

static void on_pause_end(repl__alarm *timer)
{
    repl__acceptor *self = timer->context;
    if (repl__poller_set(self->loop->poller, &self->watch, WATCH_IN))
        repl__alarm_start(self->loop, timer, PAUSE_MS);
}

int repl__acceptor_bind(repl__acceptor *self, repl__loop *loop, const char *host, int32_t port,
                        repl_error *err)
{
    const char *problem = repl__endpoint_listen(host, port, &self->socket);
    if (problem)
        return host_fail(err, REPL_EIO, "cannot listen on %s:%d: %s", host, (int)port, problem);
    self->loop = loop;
    return 0;
}

void repl__acceptor_warn_if_open(const repl__acceptor *self, const char *exposed)
{
    if (!self->socket.is_loopback)
        repl__report(&self->loop->out, REPL_LEVEL_WARNING,
                     "listening beyond loopback with no authentication or encryption: whoever "
                     "reaches port %d can %s",
                     (int)self->socket.port, exposed);
}

int repl__acceptor_start(repl__acceptor *self, repl__accepted_fn accepted, void *context,
                         repl_error *err)
{
    self->accepted = accepted;
    self->context = context;
    self->watch = (repl__watch){.fd = self->socket.fd, .ready = on_ready, .context = self};
    self->pause = (repl__alarm){.fire = on_pause_end, .context = self};
    int failure = repl__poller_set(self->loop->poller, &self->watch, WATCH_IN);
    return failure ? host_fail_os(err, failure, "cannot accept connections") : 0;
}

void repl__acceptor_close(repl__acceptor *self)
{
    if (!self->loop)
        return;
    repl__alarm_stop(self->loop, &self->pause);
    repl__poller_remove(self->loop->poller, &self->watch);
    /* The child of a fork has the socket too, and would keep it listening. */
    (void)shutdown(self->socket.fd, SHUT_RDWR);
    close(self->socket.fd);
    self->loop = NULL;
}

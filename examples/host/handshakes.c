#include "handshakes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A session takes about 50 KB during its handshake. */
#define MOST_SESSIONS 512
#define HANDSHAKE_RECORD 0x16

typedef struct handshake {
    repl__watch watch;
    repl__handshakes *all;
    struct handshake *older, *newer;
    const repl_listener *listener;
    void *context;
    repl__remote_address from;
    int64_t due_ms;
    uint8_t greeting[TLS_GREETING_BYTES];
    size_t greeting_length;
    repl__tls_session *session; /* NULL until the greeting is whole. */
} handshake;

static void unlist(handshake *self)
{
    repl__handshakes *all = self->all;
    repl__poller_remove(all->sockets->loop->poller, &self->watch);
    *(self->older ? &self->older->newer : &all->oldest) = self->newer;
    *(self->newer ? &self->newer->older : &all->newest) = self->older;
    all->count--;
    all->session_count -= self->session != NULL;
}

/* problem is NULL if there is nothing to tell, as when a health check connects and leaves. */
static void drop(handshake *self, const char *problem)
{
    repl__sockets *sockets = self->all->sockets;
    if (problem)
        repl__report_closing(&sockets->loop->out, self->from.host, self->from.port, problem);
    unlist(self);
    if (self->session)
        sockets->tls_ops->end(self->session);
    /* Unread input would turn the close into a reset, which can overtake an alert. */
    uint8_t unread[4096];
    (void)recv(self->watch.fd, unread, sizeof unread, 0);
    close(self->watch.fd);
    free(self);
}

static void on_deadline(repl__alarm *alarm)
{
    repl__handshakes *all = alarm->context;
    int64_t now_ms = repl__host_now_ms();
    handshake *next = all->oldest;
    while (next && next->due_ms <= now_ms) {
        handshake *late = next;
        next = late->newer;
        drop(late, "its TLS handshake took longer than repl.ssl.handshake.timeout.ms");
    }
    if (next)
        repl__alarm_start(all->sockets->loop, alarm, next->due_ms - now_ms);
}

/* Kafka's clients take an alert in place of a response as a sign that the port speaks TLS. */
static int refuse_greeting(const handshake *self, const char *problem, repl_error *err)
{
    static const uint8_t alert[] = {0x15, 3, 3, 0, 2, 2 /* fatal */, 10 /* unexpected message */};
    (void)send(self->watch.fd, alert, sizeof alert, MSG_NOSIGNAL);
    return host_fail(err, REPL_EPROTOCOL, "listener %s speaks TLS, and %s", self->listener->name,
                     problem);
}

/* OpenSSL would set aside whatever length the hello announces. REPL_EEND if the client left. */
static int read_greeting(handshake *self, repl_error *err)
{
    uint8_t *bytes = self->greeting;
    ssize_t length = recv(self->watch.fd, bytes + self->greeting_length,
                          sizeof self->greeting - self->greeting_length, 0);
    if (length <= 0)
        return length < 0 && (errno == EAGAIN || errno == EINTR) ? REPL_EAGAIN : REPL_EEND;
    self->greeting_length += (size_t)length;
    if (bytes[0] != HANDSHAKE_RECORD)
        return refuse_greeting(self, "the client sent plain text", err);
    if (self->greeting_length < sizeof self->greeting)
        return REPL_EAGAIN;
    int record_bytes = bytes[3] << 8 | bytes[4];
    int hello_bytes = bytes[6] << 16 | bytes[7] << 8 | bytes[8];
    if (record_bytes < 4 || hello_bytes > TLS_MOST_HANDSHAKE_MESSAGE_BYTES)
        return refuse_greeting(self, "the client's hello is malformed or too long", err);
    return 0;
}

static int begin_session(handshake *self, repl_error *err)
{
    repl__handshakes *all = self->all;
    repl__sockets *sockets = all->sockets;
    if (all->session_count >= MOST_SESSIONS) {
        handshake *slowest = all->oldest;
        while (!slowest->session)
            slowest = slowest->newer;
        drop(slowest, "too many TLS handshakes are under way, and this is the oldest");
    }
    repl__tls_side side = {self->listener->name, self->listener->protocol, true};
    int rc = sockets->tls_ops->accept(&sockets->tls, sockets->loop, &side, self->watch.fd,
                                      self->greeting, &self->session, err);
    all->session_count += !rc;
    return rc;
}

static int advance(handshake *self, repl_error *err)
{
    const repl__sockets *sockets = self->all->sockets;
    int rc = 0;
    if (!self->session && ((rc = read_greeting(self, err)) || (rc = begin_session(self, err))))
        return rc;
    rc = sockets->tls_ops->handshake(self->session, err);
    if (rc != REPL_EAGAIN)
        return rc;
    uint32_t events = WATCH_IN | (sockets->tls_ops->is_blocked(self->session) ? WATCH_OUT : 0);
    int failure = repl__poller_set(sockets->loop->poller, &self->watch, events);
    return failure ? host_fail_os(err, failure, "cannot watch its socket") : rc;
}

static void on_ready(repl__watch *watch, uint32_t events)
{
    (void)events;
    handshake *self = watch->context;
    repl__handshakes *all = self->all;
    repl_error err = {.size = sizeof err};
    char *principal = NULL;
    int rc = advance(self, &err);
    if (!rc && !(self->listener->protocol & REPL_PROTOCOL_SASL_PLAINTEXT))
        rc = all->sockets->tls_ops->principal(self->session, &principal, &err);
    if (rc == REPL_EAGAIN)
        return;
    if (rc) {
        drop(self, rc == REPL_EEND ? NULL : err.message);
        return;
    }
    unlist(self);
    all->secured(self->context, watch->fd, self->session, &self->from, principal);
    free(principal);
    free(self);
}

void repl__handshakes_add(repl__handshakes *all, int fd, const repl__remote_address *from,
                          const repl_listener *listener, void *context)
{
    repl__loop *loop = all->sockets->loop;
    handshake *self = malloc(sizeof *self);
    if (!self) {
        repl__report_closing(&loop->out, from->host, from->port, "out of memory");
        close(fd);
        return;
    }
    int64_t limit_ms = repl__host_number(loop->engine, "repl.ssl.handshake.timeout.ms");
    *self = (handshake){.watch = {.fd = fd, .ready = on_ready, .context = self},
                        .all = all,
                        .older = all->newest,
                        .listener = listener,
                        .context = context,
                        .from = *from,
                        .due_ms = repl__host_now_ms() + limit_ms};
    *(all->newest ? &all->newest->newer : &all->oldest) = self;
    all->newest = self;
    if (all->count++ == 0) {
        all->deadline.fire = on_deadline;
        all->deadline.context = all;
        repl__alarm_start(loop, &all->deadline, limit_ms);
    }
    int failure = repl__poller_set(loop->poller, &self->watch, WATCH_IN);
    if (failure)
        drop(self, strerror(failure));
}

size_t repl__handshakes_count_with(const repl__handshakes *all, const char *host)
{
    size_t count = 0;
    for (const handshake *each = all->oldest; each; each = each->newer)
        count += strcmp(each->from.host, host) == 0;
    return count;
}

void repl__handshakes_close(repl__handshakes *all)
{
    for (handshake *each = all->oldest, *next = NULL; each; each = next) {
        next = each->newer;
        drop(each, NULL);
    }
    if (all->sockets)
        repl__alarm_stop(all->sockets->loop, &all->deadline);
}

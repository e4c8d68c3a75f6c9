#include "channel.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#ifdef HOST_ON_LINUX
#include <sys/sendfile.h>
#endif

#define SLICES_PER_SEND 64
/* After this many full reads the other sockets get their turn. */
#define READS_PER_TURN 8

/* A name lookup. It outlives its channel if that is closed while a worker is still at it. */
typedef struct lookup {
    repl__pool_item item;
    struct channel *channel;
    struct addrinfo *addresses;
    int result;
    char host[256];
    char port[16];
} lookup;

typedef struct channel {
    repl__watch watch;
    repl__sockets *sockets;
    struct channel *next, *previous;
    repl_conn *conn;
    repl__tls_session *session;     /* NULL for plain text. */
    lookup *name;                   /* Until it is connected. */
    const struct addrinfo *untried; /* In name->addresses. */
    bool resolving, connected, input_paused, output_blocked;
    /* The peer has gone. What it sent is still read to the end, as that may hold records with
     * acks=0, and output is thrown away. */
    bool is_reset;
} channel;

static void lookup_free(lookup *name)
{
    if (name && name->addresses)
        freeaddrinfo(name->addresses);
    free(name);
}

static void close_socket(channel *self)
{
    if (self->watch.fd < 0)
        return;
    if (self->session)
        self->sockets->tls_ops->end(self->session);
    repl__poller_remove(self->sockets->loop->poller, &self->watch);
    /* The child of a fork has the socket too, and would keep the peer waiting. */
    (void)shutdown(self->watch.fd, SHUT_RDWR);
    close(self->watch.fd);
    self->watch.fd = -1;
}

static void channel_lose(channel *self, const char *reason)
{
    close_socket(self);
    if (self->name && self->resolving)
        self->name->channel = NULL;
    else
        lookup_free(self->name);
    if (self->next)
        self->next->previous = self->previous;
    if (self->previous)
        self->previous->next = self->next;
    else
        self->sockets->first = self->next;
    self->sockets->count--;
    repl_conn_lost(self->conn, reason, NULL);
    free(self);
}

/* These return false once the channel is gone. */

static bool fail_with(channel *self, int os_errno)
{
    channel_lose(self, strerror(os_errno));
    return false;
}

static bool update_interest(channel *self)
{
    /* A reset is reported whatever is asked for, so the loop would spin. */
    if (self->is_reset && self->input_paused) {
        repl__poller_remove(self->sockets->loop->poller, &self->watch);
        return true;
    }
    uint32_t events = (self->input_paused ? 0 : WATCH_IN) | (self->output_blocked ? WATCH_OUT : 0);
    int failure = repl__poller_set(self->sockets->loop->poller, &self->watch, events);
    return failure ? fail_with(self, failure) : true;
}

/* REPL_EAGAIN if nothing more is to be read in this turn. */
static int read_some(channel *self, uint8_t *room, size_t capacity, size_t *length, int *reads_left,
                     repl_error *err)
{
    if (self->session)
        return self->sockets->tls_ops->read(self->session, room, capacity, length, reads_left, err);
    ssize_t got = *reads_left > 0 ? recv(self->watch.fd, room, capacity, 0) : -1;
    if (got < 0 && (*reads_left == 0 || errno == EAGAIN || errno == EINTR))
        return REPL_EAGAIN;
    if (got <= 0)
        return host_fail(err, REPL_EEND, "%s", got ? strerror(errno) : "closed by the other end");
    *length = (size_t)got;
    *reads_left = *length < capacity ? 0 : *reads_left - 1;
    return 0;
}

/* A session is read until it is empty, whatever is left of the reads of its socket. */
static bool receive(channel *self, int reads_left)
{
    repl_error err = {.size = sizeof err};
    int rc = 0;
    while (!rc && (reads_left > 0 || self->session)) {
        uint8_t *room = NULL;
        size_t capacity = 0;
        size_t length = 0;
        rc = repl_conn_receive_buffer(self->conn, &room, &capacity, &err);
        self->input_paused |= rc == REPL_EAGAIN;
        if (!rc && !(rc = read_some(self, room, capacity, &length, &reads_left, &err)))
            rc = repl_conn_received(self->conn, length, &err);
    }
    if (!rc || rc == REPL_EAGAIN)
        return true;
    channel_lose(self, err.message);
    return false;
}

#ifdef HOST_ON_LINUX
#define MORE_TO_COME MSG_MORE

static ssize_t send_range(int fd, const repl_slice *range, uint64_t *offered)
{
    off_t position = (off_t)range->position;
    *offered = range->length;
    return sendfile(fd, range->fd, &position, range->length);
}
#else
#define MORE_TO_COME 0

static ssize_t send_range(int fd, const repl_slice *range, uint64_t *offered)
{
    uint8_t part[32768];
    size_t wanted = range->length < sizeof part ? (size_t)range->length : sizeof part;
    ssize_t length = pread(range->fd, part, wanted, (off_t)range->position);
    if (length <= 0)
        return length;
    *offered = (uint64_t)length;
    return send(fd, part, (size_t)length, MSG_NOSIGNAL);
}
#endif

/* Sends the first file range, or the memory slices up to the next one. */
static ssize_t send_slices(int fd, const repl_slice *slices, size_t count, uint64_t *offered)
{
    if (slices[0].kind == REPL_SLICE_FILE)
        return send_range(fd, slices, offered);
    struct iovec parts[SLICES_PER_SEND];
    size_t used = 0;
    for (; used < count && slices[used].kind == REPL_SLICE_MEMORY; used++) {
        parts[used] = (struct iovec){(void *)slices[used].data, slices[used].length};
        *offered += slices[used].length;
    }
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = used};
    return sendmsg(fd, &message, MSG_NOSIGNAL | (used < count ? MORE_TO_COME : 0));
}

static int send_plain(channel *self, repl_output *output, repl_error *err)
{
    int rc = 0;
    while (!rc && !self->output_blocked && repl_output_pending(output) > 0) {
        repl_slice slices[SLICES_PER_SEND];
        size_t count = 0;
        uint64_t offered = 0;
        if ((rc = repl_output_peek(output, slices, SLICES_PER_SEND, &count, err)))
            return rc;
        ssize_t sent = send_slices(self->watch.fd, slices, count, &offered);
        if (sent < 0 && errno != EAGAIN && errno != EINTR)
            return host_fail_os(err, errno, "cannot send");
        if (sent == 0)
            return host_fail(err, REPL_EIO, "a file ended before the range being sent");
        if (sent > 0)
            rc = repl_output_advance(output, (uint64_t)sent, err);
        self->output_blocked = sent < 0 || (uint64_t)sent < offered;
    }
    return rc;
}

static bool transmit(channel *self)
{
    const repl__tls_ops *tls = self->sockets->tls_ops;
    repl_output *output = repl_conn_output(self->conn);
    repl_error err = {.size = sizeof err};
    self->output_blocked = false;
    int rc = self->is_reset  ? 0
             : self->session ? tls->send(self->session, output, &err)
                             : send_plain(self, output, &err);
    self->is_reset |= rc && (err.os_errno == EPIPE || err.os_errno == ECONNRESET);
    if (self->is_reset)
        rc = repl_output_advance(output, repl_output_pending(output), &err);
    else if (self->session)
        self->output_blocked = tls->is_blocked(self->session);
    if (rc)
        channel_lose(self, err.message);
    return !rc;
}

static int pending_error(int fd)
{
    int failure = 0;
    socklen_t length = sizeof failure;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &length) ? errno : failure;
}

static void on_traffic(repl__watch *watch, uint32_t events)
{
    channel *self = watch->context;
    self->is_reset |= (events & WATCH_BROKEN) != 0;
    if ((events & WATCH_OUT || self->is_reset) && !transmit(self))
        return;
    if ((events & WATCH_IN || self->is_reset) && !receive(self, READS_PER_TURN))
        return;
    update_interest(self);
}

/* A session may hold bytes that came with the end of its handshake. */
static void start_traffic(channel *self)
{
    self->connected = true;
    self->watch.ready = on_traffic;
    if (transmit(self) && receive(self, 0))
        update_interest(self);
}

static void finish_dialing(channel *self)
{
    repl_conn_connected(self->conn, NULL);
    start_traffic(self);
}

static void on_handshake(repl__watch *watch, uint32_t events)
{
    (void)events;
    channel *self = watch->context;
    const repl__tls_ops *tls = self->sockets->tls_ops;
    repl_error err = {.size = sizeof err};
    int rc = tls->handshake(self->session, &err);
    self->output_blocked = tls->is_blocked(self->session);
    if (rc == REPL_EAGAIN)
        update_interest(self);
    else if (rc)
        channel_lose(self, err.message);
    else
        finish_dialing(self);
}

static void start_handshake(channel *self)
{
    repl__sockets *sockets = self->sockets;
    repl__tls_side side = {repl_conn_listener(self->conn), repl_conn_protocol(self->conn), false};
    repl_error err = {.size = sizeof err};
    if (repl__tls_find(&sockets->tls_ops, &err) ||
        sockets->tls_ops->dial(&sockets->tls, sockets->loop, &side, self->watch.fd,
                               repl_conn_host(self->conn), &self->session, &err)) {
        channel_lose(self, err.message);
        return;
    }
    self->watch.ready = on_handshake;
    on_handshake(&self->watch, 0);
}

static int start_connect(channel *self, const struct addrinfo *address)
{
    self->watch.fd = repl__socket_open(address->ai_family);
    if (self->watch.fd < 0)
        return errno;
    if (connect(self->watch.fd, address->ai_addr, address->ai_addrlen) && errno != EINPROGRESS)
        return errno;
    return repl__poller_set(self->sockets->loop->poller, &self->watch, WATCH_OUT);
}

/* failure is that of the address tried last. */
static void dial_next_address(channel *self, int failure)
{
    while (failure && self->untried) {
        const struct addrinfo *address = self->untried;
        self->untried = address->ai_next;
        close_socket(self);
        failure = start_connect(self, address);
    }
    if (failure)
        fail_with(self, failure);
}

static void on_dialed(repl__watch *watch, uint32_t events)
{
    (void)events;
    channel *self = watch->context;
    int failure = pending_error(watch->fd);
    if (failure) {
        dial_next_address(self, failure);
        return;
    }
    lookup_free(self->name);
    self->name = NULL;
    repl__socket_send_at_once(watch->fd);
    if (repl_conn_protocol(self->conn) & REPL_PROTOCOL_SSL)
        start_handshake(self);
    else
        finish_dialing(self);
}

static void look_up(lookup *name, int flags)
{
    struct addrinfo hints = {.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    name->result = getaddrinfo(name->host, name->port, &hints, &name->addresses);
}

static void look_up_on_worker(repl__pool_item *item)
{
    look_up((lookup *)item, 0);
}

static void use_lookup(channel *self)
{
    self->resolving = false;
    if (self->name->result) {
        channel_lose(self, gai_strerror(self->name->result));
        return;
    }
    self->untried = self->name->addresses;
    dial_next_address(self, EADDRNOTAVAIL);
}

static void finish_lookup(repl__pool_item *item)
{
    lookup *name = (lookup *)item;
    if (name->channel)
        use_lookup(name->channel);
    else
        lookup_free(name);
}

static channel *channel_new(repl__sockets *sockets, int fd, repl_conn *conn)
{
    channel *self = calloc(1, sizeof *self);
    if (!self) {
        repl_conn_lost(conn, strerror(ENOMEM), NULL);
        return NULL;
    }
    self->watch = (repl__watch){.fd = fd, .ready = on_dialed, .context = self};
    self->sockets = sockets;
    self->conn = conn;
    self->next = sockets->first;
    if (self->next)
        self->next->previous = self;
    sockets->first = self;
    sockets->count++;
    repl_conn_set_user(conn, self);
    return self;
}

static void dial(repl__sockets *sockets, repl_conn *conn)
{
    channel *self = channel_new(sockets, -1, conn);
    if (!self)
        return;
    lookup *name = self->name = calloc(1, sizeof *name);
    if (!name) {
        fail_with(self, ENOMEM);
        return;
    }
    name->item = (repl__pool_item){.run = look_up_on_worker, .finish = finish_lookup};
    name->channel = self;
    (void)snprintf(name->host, sizeof name->host, "%s", repl_conn_host(conn));
    (void)snprintf(name->port, sizeof name->port, "%d", (int)repl_conn_port(conn));
    look_up(name, AI_NUMERICHOST);
    self->resolving = name->result != 0;
    if (self->resolving)
        repl__pool_submit(sockets->loop->errands, &name->item);
    else
        use_lookup(self);
}

int repl__sockets_prepare_tls(repl__sockets *sockets, const repl__tls_side *side, repl_error *err)
{
    if (!(side->protocol & REPL_PROTOCOL_SSL))
        return 0;
    int rc = repl__tls_find(&sockets->tls_ops, err);
    return rc ? rc : sockets->tls_ops->prepare(&sockets->tls, sockets->loop, side, err);
}

int repl__sockets_prepare_client(repl__sockets *sockets, repl_error *err)
{
    char name[32] = "";
    (void)repl_engine_get(sockets->loop->engine, "security.protocol", name, sizeof name, NULL);
    repl__tls_side side = {"", strstr(name, "SSL") ? REPL_PROTOCOL_SSL : 0, false};
    return repl__sockets_prepare_tls(sockets, &side, err);
}

void repl__sockets_adopt(repl__sockets *sockets, int fd, repl__tls_session *session,
                         repl_conn *conn)
{
    channel *self = channel_new(sockets, fd, conn);
    if (self) {
        self->session = session;
        start_traffic(self);
        return;
    }
    if (session)
        sockets->tls_ops->end(session);
    close(fd);
}

size_t repl__sockets_count_with(const repl__sockets *sockets, const char *host)
{
    size_t count = 0;
    for (const channel *self = sockets->first; self; self = self->next)
        count += strcmp(repl_conn_host(self->conn), host) == 0;
    return count;
}

static void close_as_asked(repl_conn *conn)
{
    channel *self = repl_conn_user(conn);
    if (!self)
        repl_conn_lost(conn, NULL, NULL);
    else if (!self->connected || transmit(self))
        channel_lose(self, NULL);
}

static void resume_output(channel *self)
{
    if (self && self->connected && !self->output_blocked && transmit(self))
        update_interest(self);
}

static void resume_input(channel *self)
{
    if (!self || !self->connected)
        return;
    self->input_paused = false;
    if (receive(self, 0))
        update_interest(self);
}

bool repl__sockets_handle_event(repl__sockets *sockets, const repl_event *event)
{
    switch (event->kind) {
    case REPL_EVENT_CONN_CONNECT:
        dial(sockets, event->subject);
        return true;
    case REPL_EVENT_CONN_WRITABLE:
        resume_output(repl_conn_user(event->subject));
        return true;
    case REPL_EVENT_CONN_READABLE:
        resume_input(repl_conn_user(event->subject));
        return true;
    case REPL_EVENT_CONN_CLOSE:
        close_as_asked(event->subject);
        return true;
    default:
        return false;
    }
}

void repl__sockets_close_all(repl__sockets *sockets)
{
    for (channel *self = sockets->first, *next = NULL; self; self = next) {
        next = self->next;
        channel_lose(self, "the program is stopping");
    }
    if (sockets->tls)
        sockets->tls_ops->release(sockets->tls);
}

#include "listeners.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>
#include <unistd.h>

/* The library may use half of the descriptors. Of the rest, an eighth is kept for jobs and the
 * program, and another for peers, so that clients cannot starve them. */
#define CLIENT_EIGHTHS 6
#define PEER_EIGHTHS 7
#define OVERRIDES "max.connections.per.ip.overrides"

static int add_peer(void *context, const char *text, repl_error *err)
{
    const char *problem = repl__address_ranges_add(context, text);
    return problem ? host_fail_value(err, "a peer", text, problem) : 0;
}

static int add_override(void *context, const char *text, repl_error *err)
{
    repl__listeners *self = context;
    repl__address_limit *all = realloc(self->overrides, (self->override_count + 1) * sizeof *all);
    if (!all)
        return host_fail_memory(err);
    self->overrides = all;
    const char *problem = repl__address_limit_parse(text, &all[self->override_count]);
    self->override_count += !problem;
    return problem ? host_fail_value(err, "one of " OVERRIDES, text, problem) : 0;
}

static int read_doors(repl__listeners *self, const repl_engine *engine, repl_error *err)
{
    repl_listener listener = {.size = sizeof listener};
    int rc = 0;
    while (!(rc = repl_engine_listener_at(engine, self->count, &listener, err))) {
        repl__tls_side side = {listener.name, listener.protocol, true};
        if ((rc = repl__sockets_prepare_tls(self->sockets, &side, err)))
            return rc;
        repl__door *doors = realloc(self->doors, (self->count + 1) * sizeof *doors);
        if (!doors)
            return host_fail_memory(err);
        self->doors = doors;
        doors[self->count++] = (repl__door){.all = self, .listener = listener};
    }
    return rc == REPL_EEND ? 0 : rc;
}

int repl__listeners_read(repl__listeners *self, repl__sockets *sockets, repl_error *err)
{
    const repl_engine *engine = sockets->loop->engine;
    self->sockets = sockets;
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    self->socket_budget = (size_t)(files.rlim_cur / 2);
    self->most_per_address = (size_t)repl__host_number(engine, "max.connections.per.ip");
    int rc = read_doors(self, engine, err);
    if (!rc)
        rc = repl__sockets_prepare_client(sockets, err);
    if (!rc)
        rc = repl__host_each_item(engine, OVERRIDES, add_override, self, err);
    return rc ? rc : repl__host_each_item(engine, "repl.peers", add_peer, &self->peers, err);
}

static size_t limit_of(const repl__listeners *self, const repl__remote_address *from)
{
    for (size_t i = self->override_count; i-- > 0;)
        if (!memcmp(self->overrides[i].ip.s6_addr, from->ip.s6_addr, sizeof from->ip.s6_addr))
            return self->overrides[i].most_connections;
    return self->most_per_address;
}

static const char *find_refusal(const repl__listeners *self, const repl__remote_address *from,
                                bool is_peer)
{
    size_t most_sockets = self->socket_budget / 8 * (is_peer ? PEER_EIGHTHS : CLIENT_EIGHTHS);
    size_t open_sockets = self->sockets->count + self->handshakes.count;
    if (open_sockets >= most_sockets)
        return "too many connections for the limit on open files";
    size_t most_of_address = limit_of(self, from);
    if (open_sockets >= most_of_address &&
        repl__sockets_count_with(self->sockets, from->host) +
                repl__handshakes_count_with(&self->handshakes, from->host) >=
            most_of_address)
        return "the address has reached max.connections.per.ip";
    return NULL;
}

static void serve(void *context, int fd, repl__tls_session *session,
                  const repl__remote_address *from, const char *principal)
{
    const repl__door *door = context;
    repl__listeners *self = door->all;
    uint32_t flags = repl__address_ranges_have(&self->peers, &from->ip) ? REPL_ACCEPT_PEER : 0;
    repl_error err = {.size = sizeof err};
    repl_conn *conn = NULL;
    if (!repl_node_accept_on(self->node, door->listener.name, principal, from->host, from->port,
                             flags, NULL, &conn, &err)) {
        repl__sockets_adopt(self->sockets, fd, session, conn);
        return;
    }
    /* Peers go on calling a node while it closes its files. */
    uint32_t state = 0;
    (void)repl_node_status(self->node, &state, NULL);
    if (state == REPL_NODE_RUNNING)
        repl__report_closing(&self->sockets->loop->out, from->host, from->port, err.message);
    if (session)
        self->sockets->tls_ops->end(session);
    close(fd);
}

static void admit(void *context, int fd, const repl__remote_address *from)
{
    const repl__door *door = context;
    repl__listeners *self = door->all;
    const char *refusal =
        find_refusal(self, from, repl__address_ranges_have(&self->peers, &from->ip));
    if (refusal) {
        repl__report_closing(&self->sockets->loop->out, from->host, from->port, refusal);
        close(fd);
        return;
    }
    repl__socket_send_at_once(fd);
    if (door->listener.protocol & REPL_PROTOCOL_SSL)
        repl__handshakes_add(&self->handshakes, fd, from, &door->listener, context);
    else
        serve(context, fd, NULL, from, NULL);
}

static void settle_address(repl__door *door)
{
    const repl__bound_socket *socket = &door->acceptor.socket;
    const repl_listener *listener = &door->listener;
    char own_name[sizeof listener->host] = "";
    const char *host = listener->advertised_host;
    if (!host[0] || (!(listener->flags & REPL_LISTENER_ADVERTISED) && socket->is_wildcard)) {
        gethostname(own_name, sizeof own_name - 1);
        host = own_name;
    }
    (void)snprintf(door->address, sizeof door->address, strchr(host, ':') ? "[%s]:%d" : "%s:%d",
                   host,
                   (int)(listener->advertised_port ? listener->advertised_port : socket->port));
}

static bool is_for_controller(const repl__door *door)
{
    return door->listener.flags & REPL_LISTENER_CONTROLLER;
}

int repl__listeners_bind(repl__listeners *self, repl_error *err)
{
    for (size_t i = 0; i < self->count; i++) {
        repl__door *door = &self->doors[i];
        int rc = repl__acceptor_bind(&door->acceptor, self->sockets->loop, door->listener.host,
                                     door->listener.port, err);
        if (rc)
            return rc;
        settle_address(door);
        if (door->listener.protocol == REPL_PROTOCOL_PLAINTEXT)
            repl__acceptor_warn_if_open(&door->acceptor,
                                        is_for_controller(door)
                                            ? "create, change and delete topics"
                                            : "read, write and delete records and topics");
    }
    return 0;
}

int repl__listeners_advertise(const repl__listeners *self, repl_error *err)
{
    size_t capacity = self->count * sizeof *self->doors + 1;
    char *list = calloc(1, capacity);
    if (!list)
        return host_fail_memory(err);
    for (size_t i = 0, length = 0; i < self->count; i++)
        length += (size_t)snprintf(list + length, capacity - length, "%s%s://%s", i ? "," : "",
                                   self->doors[i].listener.name, self->doors[i].address);
    int rc = repl_engine_set(self->sockets->loop->engine, "advertised.listeners", list, err);
    free(list);
    return rc;
}

int repl__listeners_start(repl__listeners *self, repl_node *node, repl_error *err)
{
    self->node = node;
    self->handshakes = (repl__handshakes){.sockets = self->sockets, .secured = serve};
    for (repl__door *door = self->doors; door < self->doors + self->count; door++) {
        int rc = repl__acceptor_start(&door->acceptor, admit, door, err);
        if (rc)
            return rc;
        const repl_listener *listener = &door->listener;
        int port = (int)door->acceptor.socket.port;
        repl__reporter *out = &self->sockets->loop->out;
        if (is_for_controller(door))
            repl__report(out, REPL_LEVEL_INFO, "controller on %s:%d", listener->host, port);
        else if (door != repl__listeners_find(self, NULL))
            repl__report(out, REPL_LEVEL_INFO, "listener %s on %s:%d", listener->name,
                         listener->host, port);
    }
    return 0;
}

const repl__door *repl__listeners_find(const repl__listeners *self, const char *name)
{
    for (const repl__door *door = self->doors; door < self->doors + self->count; door++)
        if (name ? !strcasecmp(name, door->listener.name) : !is_for_controller(door))
            return door;
    return NULL;
}

void repl__listeners_close(repl__listeners *self)
{
    repl__handshakes_close(&self->handshakes);
    for (size_t i = 0; i < self->count; i++)
        repl__acceptor_close(&self->doors[i].acceptor);
}

void repl__listeners_release(repl__listeners *self)
{
    repl__listeners_close(self);
    free(self->doors);
    free(self->overrides);
    repl__address_ranges_release(&self->peers);
}

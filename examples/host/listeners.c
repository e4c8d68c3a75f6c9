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

/* A listener's protocol is its name, unless the map gives another. */
static int check_protocol(void *context, const char *listener, repl_error *err)
{
    const repl__listeners *self = context;
    char *map = NULL;
    int rc = repl__host_setting(self->sockets->loop->engine, "listener.security.protocol.map", &map,
                                err);
    const char *protocol = listener;
    size_t length = strlen(listener);
    char *rest = NULL;
    for (char *item = map ? strtok_r(map, HOST_LIST_SEPARATORS, &rest) : NULL; item;
         item = strtok_r(NULL, HOST_LIST_SEPARATORS, &rest))
        if (!strncasecmp(item, listener, length) && item[length] == ':')
            protocol = item + length + 1;
    if (!rc && (strcasestr(protocol, "SSL") || strcasestr(protocol, "SASL")))
        rc = host_fail(err, REPL_EINVAL, "listener %s uses %s: TLS and SASL are not supported",
                       listener, protocol);
    free(map);
    return rc;
}

static int add_listener(repl__listeners *self, const char *text, bool is_advertised,
                        repl_error *err)
{
    const repl_engine *engine = self->sockets->loop->engine;
    const char *setting = is_advertised ? "advertised.listeners" : "listeners";
    repl__endpoint listener = {0};
    const char *problem = repl__endpoint_parse(text, &listener);
    if (problem)
        return host_fail_value(err, setting, text, problem);
    char names[1024] = "";
    (void)repl_engine_get(engine, "controller.listener.names", names, sizeof names, NULL);
    names[strcspn(names, HOST_LIST_SEPARATORS)] = '\0';
    repl__door *door = &self->doors[self->count > 1 && !strcasecmp(names, listener.name)];
    bool *has_one = is_advertised ? &door->has_advertised : &door->has_listen;
    if (*has_one) {
        (void)repl_engine_get(engine, setting, names, sizeof names, NULL);
        return host_fail_value(err, setting, names,
                               self->count > 1
                                   ? "repld takes one address for the broker and one for the "
                                     "controller"
                                   : "repld takes only one address here");
    }
    *has_one = true;
    *(is_advertised ? &door->advertised : &door->listen) = listener;
    return check_protocol(self, listener.name, err);
}

static int add_bound(void *context, const char *text, repl_error *err)
{
    return add_listener(context, text, false, err);
}

static int add_advertised(void *context, const char *text, repl_error *err)
{
    return add_listener(context, text, true, err);
}

static int check_broker_listener(void *context, const char *name, repl_error *err)
{
    const char *own = ((repl__listeners *)context)->doors[0].listen.name;
    if (strcasecmp(name, own[0] ? own : "PLAINTEXT") == 0)
        return 0;
    return host_fail_value(err, "inter.broker.listener.name", name,
                           "it must be repld's one listener");
}

static int add_peer(void *context, const char *text, repl_error *err)
{
    const char *problem = repl__address_ranges_add(context, text);
    return problem ? host_fail_value(err, "a peer", text, problem) : 0;
}

int repl__listeners_read(repl__listeners *self, repl__sockets *sockets, bool is_controller,
                         repl_error *err)
{
    const repl_engine *engine = sockets->loop->engine;
    self->sockets = sockets;
    self->count = is_controller ? 2 : 1;
    self->doors[1].is_controller = true;
    int rc = repl__host_each_item(engine, "listeners", add_bound, self, err);
    if (rc ||
        (rc = repl__host_each_item(engine, "advertised.listeners", add_advertised, self, err)) ||
        (rc = repl__host_each_item(engine, "controller.listener.names", check_protocol, self, err)))
        return rc;
    if (!self->doors[0].has_listen)
        return host_fail(err, REPL_EINVAL, "the address to listen on is empty");
    if (is_controller && !self->doors[1].has_listen)
        return host_fail(err, REPL_EINVAL,
                         "a controller needs an entry in listeners that is the first of "
                         "controller.listener.names");
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    self->socket_budget = (size_t)(files.rlim_cur / 2);
    self->most_per_address = (size_t)repl__host_number(engine, "max.connections.per.ip");
    rc = repl__host_each_item(engine, "inter.broker.listener.name", check_broker_listener, self,
                              err);
    return rc ? rc : repl__host_each_item(engine, "repl.peers", add_peer, &self->peers, err);
}

static const char *find_refusal(const repl__listeners *self, const repl__remote_address *from,
                                bool is_peer)
{
    size_t most_sockets = self->socket_budget / 8 * (is_peer ? PEER_EIGHTHS : CLIENT_EIGHTHS);
    size_t open_sockets = self->sockets->count;
    if (open_sockets >= most_sockets)
        return "too many connections for the limit on open files";
    if (open_sockets >= self->most_per_address &&
        repl__sockets_count_with(self->sockets, from->host) >= self->most_per_address)
        return "the address has reached max.connections.per.ip";
    return NULL;
}

static void admit(void *context, int fd, const repl__remote_address *from)
{
    const repl__door *door = context;
    repl__listeners *self = door->all;
    bool is_peer = repl__address_ranges_have(&self->peers, &from->ip);
    uint32_t flags =
        (is_peer ? REPL_ACCEPT_PEER : 0) | (door->is_controller ? REPL_ACCEPT_CONTROLLER : 0);
    const char *refusal = find_refusal(self, from, is_peer);
    repl_error err = {.size = sizeof err};
    repl_conn *conn = NULL;
    if (!refusal && repl_node_accept(self->node, from->host, from->port, flags, NULL, &conn, &err))
        refusal = err.message;
    if (refusal) {
        repl__report_closing(&self->sockets->loop->out, from->host, from->port, refusal);
        close(fd);
    } else {
        repl__sockets_adopt(self->sockets, fd, conn);
    }
}

static void settle_address(repl__door *door)
{
    const repl__bound_socket *socket = &door->acceptor.socket;
    repl__endpoint *result = &door->advertised;
    if (!door->has_advertised)
        *result = door->listen;
    if (!result->port)
        result->port = socket->port;
    if (!result->host[0] || (!door->has_advertised && socket->is_wildcard))
        gethostname(result->host, sizeof result->host - 1);
    (void)snprintf(door->address, sizeof door->address,
                   strchr(result->host, ':') ? "[%s]:%d" : "%s:%d", result->host,
                   (int)result->port);
}

int repl__listeners_bind(repl__listeners *self, repl_error *err)
{
    for (repl__door *door = self->doors; door < self->doors + self->count; door++) {
        int rc = repl__acceptor_bind(&door->acceptor, self->sockets->loop, &door->listen, err);
        if (rc)
            return rc;
        door->all = self;
        settle_address(door);
        repl__acceptor_warn_if_open(
            &door->acceptor, door->is_controller ? "create, change and delete topics"
                                                 : "read, write and delete records and topics");
    }
    return 0;
}

int repl__listeners_advertise(repl__listeners *self, repl_node_options *options, repl_error *err)
{
    (void)err;
    const repl__door *doors = self->doors;
    options->host = doors[0].advertised.host;
    options->port = doors[0].advertised.port;
    options->listener = doors[0].listen.name[0] ? doors[0].listen.name : NULL;
    options->controller_host = self->count > 1 ? doors[1].advertised.host : NULL;
    options->controller_port = doors[1].advertised.port;
    return 0;
}

int repl__listeners_start(repl__listeners *self, repl_node *node, repl_error *err)
{
    self->node = node;
    for (repl__door *door = self->doors; door < self->doors + self->count; door++) {
        int rc = repl__acceptor_start(&door->acceptor, admit, door, err);
        if (rc)
            return rc;
        if (door->is_controller)
            repl__report(&self->sockets->loop->out, REPL_LEVEL_INFO, "controller on %s:%d",
                         door->listen.host, (int)door->acceptor.socket.port);
    }
    return 0;
}

const repl__door *repl__listeners_find(const repl__listeners *self, const char *name)
{
    for (const repl__door *door = self->doors; door < self->doors + self->count; door++)
        if (name ? !strcasecmp(name, door->listen.name) : !door->is_controller)
            return door;
    return NULL;
}

void repl__listeners_close(repl__listeners *self)
{
    for (size_t i = 0; i < self->count; i++)
        repl__acceptor_close(&self->doors[i].acceptor);
}

void repl__listeners_release(repl__listeners *self)
{
    repl__listeners_close(self);
    repl__address_ranges_release(&self->peers);
}

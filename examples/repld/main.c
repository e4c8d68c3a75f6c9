/* repld: one librepl node on real sockets and threads. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/flags.h"
#include "common/tier_url.h"
#include "config.h"
#include "http.h"
#include "metrics.h"
#include "report.h"

/* The library may use half of the descriptors. Of the rest, an eighth is kept for jobs and this
 * program, and another for peers, so that clients cannot starve them. */
#define CLIENT_EIGHTHS 6
#define PEER_EIGHTHS 7

typedef struct server {
    config settings;
    reporter out;
    repl_engine *engine;
    loop *io;
    tier_url *tier;
    loop_watch tier_watch;
    repl_node *node;
    acceptor door, controller_door;
    http_server metrics;
    size_t socket_budget;
    bool is_serving;
} server;

/* These return whether to go on, and have printed the reason if not. */

static bool check_os(server *self, int os_errno, const char *action)
{
    if (os_errno)
        report(&self->out, REPL_LEVEL_ERROR, "cannot %s: %s", action, strerror(os_errno));
    return !os_errno;
}

static bool check(server *self, int rc, const repl_error *err)
{
    if (rc)
        report(&self->out, REPL_LEVEL_ERROR, "%s", err->message);
    return !rc;
}

static size_t raise_descriptor_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    return (size_t)(setrlimit(RLIMIT_NOFILE, &raised) ? limit.rlim_cur : raised.rlim_cur);
}

static const char *find_refusal(const server *self, const remote_address *from, bool is_peer)
{
    size_t most_sockets = self->socket_budget / 8 * (is_peer ? PEER_EIGHTHS : CLIENT_EIGHTHS);
    size_t open_sockets = loop_socket_count(self->io, NULL);
    size_t most_per_address = self->settings.connections_per_address;
    if (open_sockets >= most_sockets)
        return "too many connections for the limit on open files";
    if (open_sockets >= most_per_address &&
        loop_socket_count(self->io, from->host) >= most_per_address)
        return "the address has reached max.connections.per.ip";
    return NULL;
}

static void admit(server *self, int fd, const remote_address *from, uint32_t flags)
{
    bool is_peer = address_set_has(&self->settings.peers, &from->ip);
    const char *refusal = find_refusal(self, from, is_peer);
    repl_error err = {.size = sizeof err};
    repl_conn *conn = NULL;
    if (!refusal && repl_node_accept(self->node, from->host, from->port,
                                     flags | (is_peer ? REPL_ACCEPT_PEER : 0), NULL, &conn, &err))
        refusal = err.message;
    if (refusal) {
        report_client(&self->out, from->host, from->port, refusal);
        close(fd);
    } else {
        loop_adopt(self->io, fd, conn);
    }
}

static void on_accepted(void *context, int fd, const remote_address *from)
{
    admit(context, fd, from, 0);
}

static void on_controller_accepted(void *context, int fd, const remote_address *from)
{
    admit(context, fd, from, REPL_ACCEPT_CONTROLLER);
}

static void on_event(void *context, const repl_event *event)
{
    server *self = context;
    repl_error err = {.size = sizeof err};
    if (event->kind == REPL_EVENT_CONN_CLOSE && repl_conn_close_reason(event->subject)[0])
        report_client(&self->out, repl_conn_host(event->subject), repl_conn_port(event->subject),
                      repl_conn_close_reason(event->subject));
    if (event->kind == REPL_EVENT_TIER_LOG_FAULT && repl_tier_log_status(event->subject, &err))
        report(&self->out, REPL_LEVEL_WARNING, "%s", err.message);
}

static bool bind_door(server *self, const endpoint *where, const char *exposed, acceptor *door)
{
    const char *problem = endpoint_listen(where, &door->socket);
    if (problem) {
        report(&self->out, REPL_LEVEL_ERROR, "cannot listen on %s:%" PRId32 ": %s", where->host,
               where->port, problem);
        return false;
    }
    door->io = self->io;
    if (!door->socket.is_loopback)
        report(&self->out, REPL_LEVEL_WARNING,
               "listening beyond loopback with no authentication or encryption: whoever reaches "
               "port %" PRId32 " can %s",
               door->socket.port, exposed);
    return true;
}

static void print_metrics(void *context, FILE *out)
{
    const server *self = context;
    metrics_print(out, self->node, &self->out.recovery);
}

static bool open_metrics(server *self)
{
    http_server *metrics = &self->metrics;
    metrics->print_page = print_metrics;
    metrics->context = self;
    if (!bind_door(self, &self->settings.metrics, "read topic names and counters", &metrics->door))
        return false;
    report(&self->out, REPL_LEVEL_INFO, "metrics on %s:%" PRId32, self->settings.metrics.host,
           metrics->door.socket.port);
    return check_os(self, http_start(metrics), "serve metrics");
}

static void on_tier_ready(loop_watch *watch, uint32_t events)
{
    (void)events;
    tier_url_run(watch->context);
}

static bool open_tier(server *self)
{
    repl_error err = {.size = sizeof err};
    int rc =
        tier_url_open(self->engine, self->settings.tier_url, REPL_TIER_CREATE, &self->tier, &err);
    if (!check(self, rc, &err))
        return false;
    while ((rc = repl_tier_check(tier_url_tier(self->tier), &err)) == REPL_EAGAIN)
        tier_url_wait(self->tier, self->engine);
    /* A store that is merely unreachable must not keep the local data from being served. */
    if (rc == REPL_ETIMEDOUT)
        report(&self->out, REPL_LEVEL_WARNING, "%s", err.message);
    else if (!check(self, rc, &err))
        return false;
    self->tier_watch =
        (loop_watch){.fd = tier_url_fd(self->tier), .ready = on_tier_ready, .context = self->tier};
    return self->tier_watch.fd < 0 ||
           check_os(self, loop_watch_set(self->io, &self->tier_watch, EPOLLIN), "watch the tier");
}

static endpoint advertised_endpoint(const listener_choice *choice, const bound_socket *socket)
{
    endpoint result = choice->has_advertised ? choice->advertised : choice->listen;
    if (!result.port)
        result.port = socket->port;
    if (!result.host[0] || (!choice->has_advertised && socket->is_wildcard))
        gethostname(result.host, sizeof result.host - 1);
    return result;
}

static bool open_node(server *self)
{
    const config *settings = &self->settings;
    endpoint advertised = advertised_endpoint(&settings->broker, &self->door.socket);
    endpoint controller = advertised_endpoint(&settings->controller, &self->controller_door.socket);
    repl_store_options store = {
        .size = sizeof store,
        .flags = REPL_STORE_CREATE,
        .progress = report_progress,
        .user = &self->out,
    };
    repl_node_options options = {
        .size = sizeof options,
        .flags = settings->take_over ? REPL_NODE_TAKE_OVER : 0,
        .mode = settings->mode,
        .host = advertised.host,
        .port = advertised.port,
        .source = settings->source,
        .cluster_id = settings->cluster_id[0] ? settings->cluster_id : NULL,
        .listener = settings->broker.listen.name[0] ? settings->broker.listen.name : NULL,
        .store = &store,
        .tier = self->tier ? tier_url_tier(self->tier) : NULL,
        .controller_host = settings->is_controller ? controller.host : NULL,
        .controller_port = controller.port,
    };
    repl_error err = {.size = sizeof err};
    int rc = repl_node_open(self->engine, settings->dir, &options, &self->node, &err);
    if (rc == REPL_EEXIST && settings->mode == REPL_NODE_STANDALONE) {
        report(&self->out, REPL_LEVEL_ERROR, "%s (--take-over)", err.message);
        return false;
    }
    /* A follower gets its topics from the leader, and keeps the list for its promotion. */
    for (size_t i = 0; !rc && settings->mode != REPL_NODE_FOLLOW && i < settings->topic_count; i++)
        rc = repl_node_add_topic(self->node, settings->topics[i].name,
                                 settings->topics[i].partitions, &err);
    return check(self, rc, &err);
}

static bool start(server *self)
{
    const config *settings = &self->settings;
    self->io = loop_new(self->engine, settings->io_threads);
    if (!self->io)
        return check_os(self, errno, "start the event loop");
    loop_on_event(self->io, on_event, self);
    if (settings->mode == REPL_NODE_BROKER && settings->peers.count == 0)
        report(&self->out, REPL_LEVEL_WARNING, "repl.peers is empty, so no other broker can %s",
               settings->is_controller ? "join this cluster"
                                       : "follow a partition that this one leads");
    self->door.accepted = on_accepted;
    self->controller_door.accepted = on_controller_accepted;
    self->door.context = self->controller_door.context = self;
    return bind_door(self, &settings->broker.listen, "read, write and delete records and topics",
                     &self->door) &&
           (!settings->is_controller ||
            bind_door(self, &settings->controller.listen, "create, change and delete topics",
                      &self->controller_door)) &&
           (!settings->has_metrics || open_metrics(self)) &&
           (!settings->tier_url[0] || open_tier(self)) &&
           check_os(self, loop_catch_signals(self->io), "catch signals") && open_node(self);
}

/* A new follower's directory has no id until it has reached its leader. With no node.id either,
 * the library has picked one, and has said which. */
static void name_node(const server *self, char *name, size_t capacity)
{
    repl_identity identity = {.size = sizeof identity};
    char given[16] = "";
    repl_engine_get(self->engine, "node.id", given, sizeof given, NULL);
    if (!repl_identity_read(self->engine, self->settings.dir, &identity, NULL) &&
        identity.node_id >= 0)
        (void)snprintf(name, capacity, "node %" PRId32, identity.node_id);
    else if (strcmp(given, "0") != 0)
        (void)snprintf(name, capacity, "node %s", given);
    else
        (void)snprintf(name, capacity, "a new node");
}

static bool begin_serving(server *self)
{
    static const char *const roles[] = {
        [REPL_NODE_STANDALONE] = "leader",
        [REPL_NODE_FOLLOW] = "follower",
        [REPL_NODE_MIRROR] = "mirror",
        [REPL_NODE_BROKER] = "broker",
    };
    char name[32];
    name_node(self, name, sizeof name);
    self->is_serving = true;
    if (self->settings.is_controller) {
        if (!check_os(self, acceptor_start(&self->controller_door), "accept connections"))
            return false;
        report(&self->out, REPL_LEVEL_INFO, "controller on %s:%" PRId32,
               self->settings.controller.listen.host, self->controller_door.socket.port);
    }
    if (!check_os(self, acceptor_start(&self->door), "accept connections"))
        return false;
    report(&self->out, REPL_LEVEL_INFO, "%s, %s, serves %s on %s:%" PRId32, name,
           roles[self->settings.mode], self->settings.dir, self->settings.broker.listen.host,
           self->door.socket.port);
    report_state(&self->out, "READY=1\nSTATUS=serving");
    return true;
}

/* Runs until the node has stopped. Returns whether all went well. */
static bool run(server *self, bool is_well)
{
    bool is_stopping = false;
    for (;;) {
        if (!is_stopping && (!is_well || loop_signal_count(self->io) > 0)) {
            is_stopping = true;
            report_state(&self->out, "STOPPING=1\nSTATUS=stopping");
            /* A broker goes on serving until its leaderships have moved. */
            if (self->settings.mode != REPL_NODE_BROKER)
                acceptor_close(&self->door);
            repl_node_stop(self->node, NULL);
        }
        if (loop_signal_count(self->io) > 1) {
            report(&self->out, REPL_LEVEL_WARNING, "stopping at once; the next start recovers");
            _exit(STATUS_FAILED);
        }
        repl_error err = {.size = sizeof err};
        uint32_t state = 0;
        int rc = repl_node_status(self->node, &state, &err);
        if (state == REPL_NODE_STOPPED)
            return check(self, rc == REPL_ECANCELED && is_stopping ? 0 : rc, &err) && is_well;
        if (state == REPL_NODE_RUNNING && !self->is_serving)
            is_well = begin_serving(self);
        else if (!check_os(self, loop_turn(self->io, -1), "wait for events"))
            return false;
    }
}

static void shut_down(server *self)
{
    http_close(&self->metrics);
    acceptor_close(&self->door);
    acceptor_close(&self->controller_door);
    repl_node_close(self->node, NULL);
    if (self->io)
        loop_watch_remove(self->io, &self->tier_watch);
    tier_url_close(self->tier);
    loop_free(self->io);
    repl_engine_free(self->engine);
    config_release(&self->settings);
}

int main(int argc, char **argv)
{
    static server self;
    /* Whole lines, so that those of several servers in one terminal do not mix. */
    (void)setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    /* A file size limit then fails the write, as a full disk does, and does not kill us. */
    (void)signal(SIGXFSZ, SIG_IGN);
    /* A closed terminal or a log rotation sends it, and there is nothing to read again. */
    (void)signal(SIGHUP, SIG_IGN);
    report_init(&self.out);
    self.socket_budget = raise_descriptor_limit() / 2;
    repl_env env = {
        .size = sizeof env,
        .flags = REPL_ENV_HOST_JOBS,
        .user = &self.out,
        .message = report_message,
    };
    repl_error err = {.size = sizeof err};
    if (!check(&self, repl_engine_new(&env, &self.engine, &err), &err))
        return STATUS_FAILED;
    int status = config_read(&self.settings, self.engine, argc, argv);
    if (status == FLAGS_GO_ON) {
        bool is_well = start(&self);
        status = self.node && run(&self, is_well) ? STATUS_OK : STATUS_FAILED;
    }
    shut_down(&self);
    return status;
}

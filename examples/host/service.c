#include "service.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "http.h"
#include "listeners.h"
#include "metrics.h"
#include "node_settings.h"
#include "state.h"

struct repl__service {
    repl__loop *loop;
    repl__node_choices choices;
    repl__listeners listeners;
    repl__endpoint metrics_endpoint;
    bool has_metrics;
    repl__http_server metrics;
    repl_tier *tier, *cluster; /* If it was opened here. */
    repl_node *node;
    repl_store_options store; /* The program's. */
    repl_progress recovery;   /* The latest. */
    bool is_serving, is_stopping;
    repl_error fault;
};

static int read_metrics_endpoint(repl__service *self, repl_error *err)
{
    const char *name = "repl.metrics.listener";
    char *text = NULL;
    int rc = repl__host_setting(self->loop->engine, name, &text, err);
    self->has_metrics = !rc && text[0];
    const char *problem =
        self->has_metrics ? repl__endpoint_parse(text, &self->metrics_endpoint) : NULL;
    if (problem)
        rc = host_fail_value(err, name, text, problem);
    free(text);
    return rc;
}

/* Reads the settings, and touches nothing. Free *out after a failure too. */
static int plan(repl_host *host, const char *dir, const repl_node_options *given,
                repl_node_options *options, repl__service **out, repl_error *err)
{
    repl__service *self = *out = calloc(1, sizeof *self);
    if (!self)
        return host_fail_memory(err);
    self->loop = &host->loop;
    int rc = repl__host_struct_in(options, sizeof *options, given, "repl_node_options", err);
    if (rc ||
        (rc = repl__host_struct_in(&self->store, sizeof self->store, options->store,
                                   "repl_store_options", err)) ||
        (rc = repl__node_choices_read(&self->choices, host->loop.engine, dir, options, err)) ||
        (rc = repl__listeners_read(&self->listeners, &host->sockets, err)))
        return rc;
    if (!options->store)
        self->store.flags = REPL_STORE_CREATE;
    return read_metrics_endpoint(self, err);
}

int repl_host_check_node(repl_host *host, const char *dir, const repl_node_options *options,
                         repl_error *err)
{
    repl__service *self = NULL;
    repl_node_options chosen;
    int rc = plan(host, dir, options, &chosen, &self, err);
    repl__service_free(self);
    return rc;
}

static void print_metrics(void *context, FILE *out)
{
    const repl__service *self = context;
    repl__metrics_print(out, self->node, &self->recovery);
}

static int bind_metrics(repl__service *self, repl_error *err)
{
    repl__acceptor *door = &self->metrics.door;
    self->metrics.print_page = print_metrics;
    self->metrics.context = self;
    int rc = repl__acceptor_bind(door, self->loop, self->metrics_endpoint.host,
                                 self->metrics_endpoint.port, err);
    if (rc)
        return rc;
    repl__acceptor_warn_if_open(door, "read topic names and counters");
    repl__report(&self->loop->out, REPL_LEVEL_INFO, "metrics on %s:%d", self->metrics_endpoint.host,
                 (int)door->socket.port);
    return 0;
}

static int open_tier(repl_host *host, repl__service *self, repl_error *err)
{
    repl_tier_options options = {.size = sizeof options, .flags = REPL_TIER_CREATE};
    repl_error cause = {.size = sizeof cause};
    int rc = repl_host_open_tier(host, self->choices.tier_url, &options, &self->tier, &cause);
    while (!rc && (rc = repl_tier_check(self->tier, &cause)) == REPL_EAGAIN)
        rc = atomic_load(&host->wants_stop)
                 ? host_fail(&cause, REPL_ECANCELED, "stopped before the tier had answered")
                 : repl__host_step(host, -1, &cause);
    /* A store that is merely unreachable must not keep the local data from being served. */
    if (rc == REPL_ETIMEDOUT) {
        repl__report(&self->loop->out, REPL_LEVEL_WARNING, "%s", cause.message);
        return 0;
    }
    if (rc && err)
        *err = cause;
    return rc;
}

static int open_cluster(repl_host *host, repl__service *self, repl_error *err)
{
    repl_tier_options options = {.size = sizeof options, .flags = REPL_TIER_CREATE};
    return repl_host_open_tier(host, self->choices.cluster_url, &options, &self->cluster, err);
}

static int on_progress(void *user, const repl_store *store, const repl_progress *progress)
{
    repl__service *self = user;
    self->recovery = *progress;
    return self->store.progress ? self->store.progress(self->store.user, store, progress) : 0;
}

static int open_node(repl__service *self, repl_node_options options, repl_error *err)
{
    const repl__node_choices *choices = &self->choices;
    repl_store_options store = self->store;
    store.progress = on_progress;
    store.user = self;
    options.store = &store;
    options.mode = choices->mode;
    if (choices->more_dirs)
        options.more_dirs = choices->more_dirs;
    options.source = choices->source;
    options.cluster_id = choices->cluster_id[0] ? choices->cluster_id : NULL;
    if (self->tier)
        options.tier = self->tier;
    if (self->cluster)
        options.cluster = self->cluster;
    options.flags |= REPL_NODE_LISTENERS;
    int rc = repl__listeners_advertise(&self->listeners, err);
    if (!rc)
        rc = repl_node_open(self->loop->engine, choices->dir, &options, &self->node, err);
    /* A follower gets its topics from the leader, and keeps the list for its promotion. */
    for (size_t i = 0; !rc && choices->mode != REPL_NODE_FOLLOW && i < choices->topic_count; i++)
        rc = repl_node_add_topic(self->node, choices->topics[i].name, choices->topics[i].partitions,
                                 err);
    return rc;
}

static int start(repl_host *host, repl__service *self, const repl_node_options *options,
                 repl_error *err)
{
    char empty[1];
    bool has_authorizer = repl_engine_get(self->loop->engine, "authorizer.class.name", empty,
                                          sizeof empty, NULL) != 0;
    if (self->choices.mode == REPL_NODE_BROKER && self->choices.is_controller &&
        self->listeners.peers.count == 0 && !has_authorizer)
        repl__report(&self->loop->out, REPL_LEVEL_INFO,
                     "repl.peers is empty, so no new broker can join from another machine");
    int rc = repl__job_runner_resize(&host->jobs, err);
    if (rc || (rc = repl__listeners_bind(&self->listeners, err)) ||
        (self->has_metrics && (rc = bind_metrics(self, err))) ||
        (self->choices.tier_url[0] && !options->tier && (rc = open_tier(host, self, err))) ||
        (self->choices.cluster_url[0] && !options->cluster &&
         (rc = open_cluster(host, self, err))) ||
        (rc = open_node(self, *options, err)))
        return rc;
    return self->has_metrics ? repl__http_start(&self->metrics, err) : 0;
}

int repl_host_open_node(repl_host *host, const char *dir, const repl_node_options *options,
                        repl_error *err)
{
    if (host->service || host->has_thread)
        return host_fail(err, REPL_EMISUSE, "a host takes one node, before repl_host_start");
    repl__service *self = NULL;
    repl_node_options chosen;
    int rc = plan(host, dir, options, &chosen, &self, err);
    if (!rc)
        rc = start(host, self, &chosen, err);
    if (!self || !self->node) {
        repl__service_free(self);
        return rc;
    }
    /* Once it is open, even a node that failed needs the host's turns to stop. */
    host->service = self;
    repl__service_advance(self, rc != 0);
    return rc;
}

/* A new follower's directory has no id until it has reached its leader. With no node.id either,
 * the library has picked one, and has said which. */
static void name_node(const repl__service *self, char *name, size_t capacity)
{
    repl_identity identity = {.size = sizeof identity};
    int given = (int)repl__host_number(self->loop->engine, "node.id");
    if (!repl_identity_read(self->loop->engine, self->choices.dir, &identity, NULL) &&
        identity.node_id >= 0)
        (void)snprintf(name, capacity, "node %d", (int)identity.node_id);
    else if (given)
        (void)snprintf(name, capacity, "node %d", given);
    else
        (void)snprintf(name, capacity, "a new node");
}

static int begin_serving(repl__service *self, repl_error *err)
{
    static const char *const roles[] = {
        [REPL_NODE_STANDALONE] = "leader", [REPL_NODE_FOLLOW] = "follower",
        [REPL_NODE_MIRROR] = "mirror",     [REPL_NODE_HOSTED] = "hosted",
        [REPL_NODE_BROKER] = "broker",     [REPL_NODE_CLUSTER] = "in a cluster",
    };
    int rc = repl__listeners_start(&self->listeners, self->node, err);
    if (rc)
        return rc;
    self->is_serving = true;
    char name[32];
    name_node(self, name, sizeof name);
    const repl__door *first = repl__listeners_find(&self->listeners, NULL);
    repl__report(&self->loop->out, REPL_LEVEL_INFO, "%s, %s, serves %s on %s:%d", name,
                 roles[self->choices.mode], self->choices.dir, first->listener.host,
                 (int)first->acceptor.socket.port);
    return 0;
}

void repl__service_advance(repl__service *self, bool wants_stop)
{
    if (!self || self->is_stopping || (self->is_serving && !wants_stop))
        return;
    uint32_t state = 0;
    (void)repl_node_status(self->node, &state, NULL);
    if (!wants_stop && (state != REPL_NODE_RUNNING || !begin_serving(self, &self->fault)))
        return;
    self->is_stopping = true;
    /* A broker goes on serving until its leaderships have moved. */
    if (self->choices.mode != REPL_NODE_BROKER && self->choices.mode != REPL_NODE_CLUSTER)
        repl__listeners_close(&self->listeners);
    repl_node_stop(self->node, NULL);
}

void repl__service_handle_event(repl__service *self, const repl_event *event)
{
    if (!self)
        return;
    repl__reporter *out = &self->loop->out;
    if (event->kind == REPL_EVENT_NODE_STATE)
        repl__service_advance(self, false);
    if (event->kind == REPL_EVENT_CONN_CLOSE && repl_conn_close_reason(event->subject)[0])
        repl__report_closing(out, repl_conn_host(event->subject), repl_conn_port(event->subject),
                             repl_conn_close_reason(event->subject));
    if (event->kind == REPL_EVENT_TIER_LOG_FAULT) {
        repl_error err = {.size = sizeof err};
        if (repl_tier_log_status(event->subject, &err))
            repl__report(out, REPL_LEVEL_WARNING, "%s", err.message);
    }
}

bool repl__service_is_serving(const repl__service *self)
{
    return self->is_serving;
}

int repl__service_outcome(const repl__service *self, bool wants_stop, repl_error *err)
{
    uint32_t state = 0;
    (void)repl_node_status(self->node, &state, NULL);
    if (state != REPL_NODE_STOPPED)
        return 0;
    if (self->fault.code)
        return host_fail(err, self->fault.code, "%s", self->fault.message);
    int rc = repl_node_status(self->node, &state, err);
    if (rc && !(rc == REPL_ECANCELED && wants_stop))
        return rc;
    return host_fail(err, REPL_EEND, "the node has stopped");
}

void repl__service_close(repl__service *self)
{
    if (!self)
        return;
    repl__http_close(&self->metrics);
    repl__listeners_close(&self->listeners);
    repl_node_close(self->node, NULL);
    repl_tier_close(self->tier);
    repl_tier_close(self->cluster);
    self->node = NULL;
    self->tier = self->cluster = NULL;
}

void repl__service_free(repl__service *self)
{
    if (!self)
        return;
    repl__service_close(self);
    repl__listeners_release(&self->listeners);
    repl__node_choices_release(&self->choices);
    free(self);
}

repl_node *repl_host_node(const repl_host *host)
{
    return host->service ? host->service->node : NULL;
}

const char *repl_host_address(const repl_host *host, const char *listener)
{
    const repl__door *door =
        host->service ? repl__listeners_find(&host->service->listeners, listener) : NULL;
    return door ? door->address : NULL;
}

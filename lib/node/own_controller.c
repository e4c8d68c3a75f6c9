#include "node/own_controller.h"

#include "meta/loader.h"
#include "node/node.h"

static int open_log(repl_node *node, repl_meta_loader *loader,
                    const repl__own_controller_options *options, const repl__voter_options *voter,
                    repl_error *err)
{
    repl__own_controller *self = &node->controller;
    if (!options->policy.fails_over)
        return repl__voter_open(node->engine, loader, voter, &self->log, err);
    repl__cluster_log_options cluster = options->cluster;
    cluster.node = *voter;
    cluster.peer_listener = node->listener.name;
    cluster.settings = &node->broker.settings;
    cluster.controller = &self->listener.local;
    return repl__cluster_log_open(node->engine, loader, &cluster, &self->log, err);
}

int repl__own_controller_open(repl_node *node, repl_meta_loader *loader,
                              const repl__own_controller_options *options, repl_error *err)
{
    repl__own_controller *self = &node->controller;
    repl__voter_options voter = options->voter;
    voter.node_id = node->broker.id;
    voter.cluster_id = node->broker.cluster_id;
    /* Kafka takes REPL__UNASKED_RETENTION from a snapshot before it starts to expire records, but
     * from the log only afterwards. */
    loader->wants_a_snapshot = options->policy.leads_alone;
    repl__server_init(&self->inner_server, node->engine);
    self->inner_server.security = node->server.security;
    self->inner_server.pool.is_unlimited = true;
    int rc = repl__listener_init(&self->listener,
                                 options->policy.leads_alone || options->policy.fails_over
                                     ? &self->inner_server
                                     : &node->server,
                                 voter.listener_name ? voter.listener_name : "CONTROLLER", err);
    if (rc || (rc = open_log(node, loader, options, &voter, err)))
        return rc;
    self->listener.is_controller = true;
    node->mode_has_files = true;
    repl__controller_options chosen = {.decider = {.engine = node->engine,
                                                   .settings = &node->broker.settings,
                                                   .node_id = node->broker.id,
                                                   .cluster_id = node->broker.cluster_id,
                                                   .policy = options->policy},
                                       .listener_name =
                                           voter.listener_name ? self->listener.name : NULL,
                                       .address = voter.address,
                                       .protocol = self->protocol,
                                       .broker_listener = node->listener.name,
                                       .bootstrap = options->bootstrap,
                                       .import = options->import,
                                       .may_bootstrap = options->may_bootstrap,
                                       .changed = options->changed,
                                       .owner = node};
    chosen.decider.policy.has_own_broker = true;
    chosen.decider.policy.has_remote_storage = node->broker.tier != NULL;
    rc = repl__controller_server_open(self->log, &chosen, &self->server, err);
    if (!rc)
        repl__controller_server_listen(self->server, &self->listener);
    return rc;
}

void repl__own_controller_close(repl_node *node)
{
    repl__own_controller *self = &node->controller;
    if (self->inner_server.engine)
        repl__server_close(&self->inner_server);
    repl__controller_server_close(self->server);
    if (self->log)
        self->log->ops->close(self->log, &node->mode_closed);
    self->server = NULL;
    self->log = NULL;
}

#include "node/listeners.h"

static int set_up(repl_node *node, repl__listener *listener, const repl_listener *given,
                  repl_error *err)
{
    int rc = repl__listener_init(listener, &node->server, given->name, err);
    if (rc)
        return rc;
    listener->protocol = given->protocol;
    listener->is_controller = given->flags & REPL_LISTENER_CONTROLLER;
    if (listener != &node->listener)
        listener->twin = listener->is_controller ? &node->controller.listener : &node->listener;
    if (repl__address_set(&listener->advertised, repl__span_of(given->advertised_host),
                          given->advertised_port))
        return 0;
    return repl__fail(err, REPL_EINVAL,
                      "listener %s needs a host and a port in advertised.listeners", given->name);
}

int repl__node_read_listeners(repl_node *node, repl_node_options *options, repl_error *err)
{
    repl_listener given = {.size = sizeof given};
    size_t count = 0;
    int rc = 0;
    while (!(rc = repl_engine_listener_at(node->engine, count, &given, err)))
        count++;
    if (rc != REPL_EEND)
        return rc;
    if (count > 1 && !(node->twins = repl__calloc(node->mem, count - 1, sizeof *node->twins)))
        return repl__fail_memory(err);
    for (size_t i = 0; !repl_engine_listener_at(node->engine, i, &given, NULL); i++) {
        bool is_main = given.flags & REPL_LISTENER_INTER_BROKER;
        if ((rc = set_up(node, is_main ? &node->listener : &node->twins[node->twin_count++], &given,
                         err)))
            return rc;
    }
    node->broker.address = node->listener.advertised;
    options->listener = NULL;
    char name[REPL__LISTENER_NAME_BYTES];
    uint32_t protocol = 0;
    repl__listener *first = NULL;
    rc = repl__dial_listener(node->engine, REPL__DIAL_TO_CONTROLLER, name, &protocol, err);
    if (!rc && !repl__node_find_listener(node, name, &first, NULL) && first->is_controller) {
        node->controller_endpoint = first;
        node->controller.protocol = protocol;
    }
    return rc;
}

int repl__node_find_listener(repl_node *node, const char *name, repl__listener **out,
                             repl_error *err)
{
    for (size_t i = 0; name && i <= node->twin_count; i++) {
        *out = i ? &node->twins[i - 1] : &node->listener;
        if (repl__span_is_like(repl__span_of(name), (*out)->name))
            return 0;
    }
    return repl__fail(err, REPL_EINVAL, "the node has no listener %.200s", name ? name : "NULL");
}

size_t repl__node_list_listeners(const repl_node *node,
                                 repl__advertised_listener list[REPL__MOST_LISTENERS])
{
    list[0] = (repl__advertised_listener){repl__span_of(node->listener.name), node->broker.address,
                                          node->listener.protocol};
    size_t count = 1;
    for (size_t i = 0; i < node->twin_count; i++) {
        const repl__listener *twin = &node->twins[i];
        if (!twin->is_controller)
            list[count++] = (repl__advertised_listener){repl__span_of(twin->name), twin->advertised,
                                                        twin->protocol};
    }
    return count;
}

static int accept_conn(repl_node *node, repl__listener *listener, const char *principal,
                       const repl__address *from, uint32_t flags, void *user, repl_conn **out,
                       repl_error *err)
{
    if (node->halted)
        return repl__fail(err, REPL_EMISUSE, "the node has stopped");
    if (node->state == REPL_NODE_STARTING)
        return repl__fail(err, REPL_EAGAIN, "the node is still starting");
    if (listener->is_controller &&
        (!node->controller.server || node->mode->ops != &repl__kraft_mode))
        return repl__fail(err, REPL_EMISUSE, "the node is no controller");
    return repl__listener_accept(listener, from, flags & REPL_ACCEPT_PEER, principal, user, out,
                                 err);
}

static int enter_and_accept(repl_node *node, repl__listener *listener, const char *principal,
                            const char *host, int32_t port, uint32_t flags, void *user,
                            repl_conn **out, repl_error *err)
{
    repl__address from;
    if (!out || flags & ~(uint32_t)REPL_ACCEPT_PEER)
        return repl__fail(err, REPL_EINVAL, "unknown flags, or no place for the connection");
    if (host && !repl__address_set(&from, repl__span_of(host), port))
        return repl__fail(err, REPL_EINVAL, "\"%s\" port %d is not an address", host, port);
    int rc = repl__enter(node->engine, err);
    if (rc)
        return rc;
    rc = accept_conn(node, listener, principal, host ? &from : NULL, flags, user, out, err);
    return repl__leave(node->engine, rc);
}

int repl_node_accept(repl_node *node, const char *host, int32_t port, uint32_t flags, void *user,
                     repl_conn **out, repl_error *err)
{
    if (out)
        *out = NULL;
    /* A guess could let a client in by a listener that asks less of it. */
    if (node->twin_count || node->listener.protocol & REPL_PROTOCOL_SSL)
        return repl__fail(err, REPL_EMISUSE, "name the listener with repl_node_accept_on");
    return enter_and_accept(node, &node->listener, NULL, host, port, flags, user, out, err);
}

int repl_node_accept_on(repl_node *node, const char *listener, const char *principal,
                        const char *host, int32_t port, uint32_t flags, void *user, repl_conn **out,
                        repl_error *err)
{
    if (out)
        *out = NULL;
    repl__listener *found = NULL;
    int rc = repl__node_find_listener(node, listener, &found, err);
    return rc ? rc : enter_and_accept(node, found, principal, host, port, flags, user, out, err);
}

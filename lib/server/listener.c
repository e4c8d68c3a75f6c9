#include "server/server.h"
#include "server/server_conn.h"

int repl__listener_init(repl__listener *listener, repl__server *server, const char *name,
                        repl_error *err)
{
    *listener = (repl__listener){.server = server, .local.accept = repl__server_conn_accept_local};
    size_t length = strlen(name);
    if (!length || length >= sizeof listener->name)
        return repl__fail(err, REPL_EINVAL, "the listener's name is empty or too long");
    memcpy(listener->name, name, length + 1);
    return 0;
}

void repl__listener_add(repl__listener *listener, const repl__handler *handler, void *service)
{
    listener->routes[handler->api->key] = (repl__api_route){handler, service};
}

void repl__listener_add_guest(repl__listener *listener, const repl__handler *handler, void *service)
{
    listener->guest = (repl__api_route){handler, service};
}

static const repl__listener *with_routes(const repl__listener *listener)
{
    return listener->twin ? listener->twin : listener;
}

const repl__api_route *repl__listener_guest(const repl__listener *listener)
{
    return &with_routes(listener)->guest;
}

const repl__api_route *repl__listener_route(const repl__listener *listener, int16_t key)
{
    listener = with_routes(listener);
    bool is_served = key >= 0 && key < REPL__API_KEY_LIMIT && listener->routes[key].handler;
    return is_served ? &listener->routes[key] : NULL;
}

bool repl__listener_list_apis(const repl__listener *listener, repl__arena *arena,
                              repl__api_versions_response *reply)
{
    if (!REPL__ARRAY_ALLOC(arena, reply->apis, REPL__API_KEY_LIMIT))
        return false;
    listener = with_routes(listener);
    reply->apis.count = 0;
    for (int16_t key = 0; key < REPL__API_KEY_LIMIT; key++) {
        const repl__handler *handler = listener->routes[key].handler;
        if (!handler)
            continue;
        repl__api_range range = {key, handler->api->min_version, handler->api->max_version};
        if (!handler->advertise || handler->advertise(listener->routes[key].service, &range))
            reply->apis.items[reply->apis.count++] = range;
    }
    return true;
}

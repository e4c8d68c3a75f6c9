#include "broker/endpoints.h"

typedef struct repl__given_endpoint {
    const repl__listener *listener;
    int32_t id;
    repl__address address;
} given_endpoint;

static const repl__address *find_given(const repl__metadata_cache *cache,
                                       const repl__listener *listener, int32_t id)
{
    for (size_t i = 0; i < cache->endpoint_count; i++)
        if (cache->endpoints[i].listener == listener && cache->endpoints[i].id == id)
            return &cache->endpoints[i].address;
    return NULL;
}

bool repl__broker_endpoint_on(const repl__broker *broker, const repl__listener *listener,
                              int32_t id, repl__broker_endpoint *out)
{
    const repl__broker_metadata *known = repl__broker_metadata_of(broker, id);
    if (!known)
        return false;
    const repl__address *address = listener == broker->listener ? &known->address
                                   : id == broker->id
                                       ? &listener->advertised
                                       : find_given(&broker->metadata_cache, listener, id);
    const char *host = address ? address->host : NULL;
    int32_t port = address ? address->port : 0;
    if (!address && (!broker->image ||
                     repl_meta_image_endpoint(broker->image, id, listener->name, &host, &port)))
        return false;
    *out = (repl__broker_endpoint){
        .node_id = id,
        .host = repl__span_of(host),
        .port = port,
        .rack = known->rack[0] ? repl__span_of(known->rack) : (repl__span){0},
    };
    return true;
}

int repl__broker_set_endpoint(repl__broker *broker, const repl__listener *listener, int32_t id,
                              const repl__address *address, repl_error *err)
{
    repl__metadata_cache *cache = &broker->metadata_cache;
    if (address && repl__grow(broker->mem, &cache->endpoints, &cache->endpoint_capacity,
                              cache->endpoint_count + 1, sizeof *cache->endpoints))
        return repl__fail_memory(err);
    for (size_t i = cache->endpoint_count; i-- > 0;)
        if (cache->endpoints[i].id == id && (!listener || cache->endpoints[i].listener == listener))
            cache->endpoints[i] = cache->endpoints[--cache->endpoint_count];
    if (address)
        cache->endpoints[cache->endpoint_count++] = (given_endpoint){listener, id, *address};
    return 0;
}

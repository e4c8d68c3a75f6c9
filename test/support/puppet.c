#include "support/puppet.h"

#include <stdlib.h>

#include "base/kafka_errors.h"
#include "protocol/api_versions.h"
#include "protocol/assign_directories.h"
#include "protocol/controller.h"
#include "protocol/create_topics.h"
#include "protocol/epoch_end.h"
#include "protocol/fetch_snapshot.h"
#include "protocol/list_offsets.h"
#include "protocol/registration.h"
#include "protocol/transactions.h"
#include "support/test.h"

#define PATIENCE_MS 60000

static const repl__api *const apis[] = {
    &repl__api_versions_api,      &repl__metadata_api,      &repl__fetch_api,
    &repl__list_offsets_api,      &repl__epoch_end_api,     &repl__fetch_snapshot_api,
    &repl__registration_api,      &repl__heartbeat_api,     &repl__describe_quorum_api,
    &repl__allocate_ids_api,      &repl__envelope_api,      &repl__alter_partition_api,
    &repl__add_partitions_api,    &repl__write_markers_api, &repl__create_topics_api,
    &repl__assign_directories_api};

static int16_t highest_version(const puppet *server, const repl__api *api)
{
    return (int16_t)(api == server->capped_api ? server->capped_version : api->max_version);
}

static void list_versions(puppet_request *request)
{
    repl__api_range ranges[REPL__COUNT(apis)];
    repl__api_versions_response response = {.apis = {ranges, 0}, .finalized_features_epoch = -1};
    for (size_t i = 0; i < REPL__COUNT(apis); i++)
        if (highest_version(request->server, apis[i]) >= 0)
            ranges[response.apis.count++] = (repl__api_range){
                apis[i]->key, apis[i]->min_version, highest_version(request->server, apis[i])};
    if (request->header.version > highest_version(request->server, request->api)) {
        response.error = KAFKA_UNSUPPORTED_VERSION;
        request->header.version = 0;
    }
    puppet_answer(request, &response);
}

static int on_frame(void *owner, uint8_t *data, size_t length, repl_error *err)
{
    puppet_request *request = owner;
    ck_assert_msg(!request->api, "a second request came before the first was answered");
    repl__buffer_clear(&request->frame);
    repl__put(&request->frame, data, length);
    repl__arena_reset(&request->arena);
    repl__cursor in = repl__cursor_over(request->frame.data, length);
    OK(repl__request_header_read(&in, &request->header, err));
    const repl__api *api = NULL;
    for (size_t i = 0; i < REPL__COUNT(apis); i++)
        if (apis[i]->key == request->header.key)
            api = apis[i];
    if (!api)
        return repl__fail(err, REPL_EUNSUPPORTED, "the puppet lacks API %d", request->header.key);
    request->api = api;
    request->body = repl__arena_alloc(&request->arena, 1, api->request->struct_bytes);
    OK(repl__request_read(api, request->header.version, &in, &request->arena, request->body, ERR));
    ck_assert_uint_eq(repl__cursor_left(&in), 0);
    if (api == &repl__api_versions_api)
        list_versions(request);
    else if (request->server->on_request)
        request->server->on_request(request->server->context, request);
    return 0;
}

static void on_closed(void *owner, const repl_error *cause)
{
    (void)cause;
    puppet_request *request = owner;
    request->conn = NULL;
    request->api = NULL;
}

static int accept_connection(void *context, repl_conn **out)
{
    static const repl__conn_hooks hooks = {.frame = on_frame, .closed = on_closed};
    puppet *server = context;
    for (puppet_request *slot = server->slots; slot < server->slots + PUPPET_CONNECTIONS; slot++) {
        if (slot->conn)
            continue;
        OK(repl__conn_accept(server->w->engine, &server->pool, NULL, &hooks, slot, out, ERR));
        slot->conn = *out;
        server->connections_so_far++;
        return 0;
    }
    return REPL_ELIMIT;
}

puppet *puppet_new(net *n, world *w, int32_t port)
{
    puppet *server = malloc(sizeof *server);
    ck_assert_ptr_nonnull(server);
    *server = (puppet){.n = n, .w = w, .port = port};
    repl__conn_pool_init(&server->pool);
    for (size_t i = 0; i < PUPPET_CONNECTIONS; i++)
        server->slots[i] = (puppet_request){.server = server,
                                            .arena = repl__arena_on(&w->engine->env.mem),
                                            .frame = repl__buffer_on(&w->engine->env.mem)};
    net_listen(n, w, port, accept_connection, server);
    return server;
}

void puppet_free(puppet *server)
{
    if (!server)
        return;
    net_listen(server->n, server->w, server->port, NULL, NULL);
    for (size_t i = 0; i < PUPPET_CONNECTIONS; i++) {
        if (server->slots[i].conn)
            puppet_hang_up(&server->slots[i]);
        repl__arena_release(&server->slots[i].arena);
        repl__buffer_release(&server->slots[i].frame);
    }
    free(server);
}

puppet_request *puppet_waiting(puppet *server, const repl__api *api)
{
    for (size_t i = 0; i < PUPPET_CONNECTIONS; i++)
        if (server->slots[i].api == api)
            return &server->slots[i];
    return NULL;
}

puppet_request *puppet_expect(puppet *server, const repl__api *api)
{
    net_run(server->n);
    for (int waited_ms = 0; !puppet_waiting(server, api); waited_ms++) {
        if (waited_ms == PATIENCE_MS)
            ck_abort_msg("no %s request came to port %d", api->name, server->port);
        net_advance(server->n, 1);
    }
    return puppet_waiting(server, api);
}

void puppet_answer(puppet_request *request, const void *response)
{
    OK(repl__response_write(request->api, request->header.version, request->header.correlation_id,
                            response, repl_conn_output(request->conn), ERR));
    request->api = NULL;
    repl__conn_flush(request->conn);
}

void puppet_hang_up(puppet_request *request)
{
    repl__conn_close(request->conn, NULL);
    on_closed(request, NULL);
}

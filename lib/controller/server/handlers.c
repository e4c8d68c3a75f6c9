/* The requests of a controller's listener. Each of the decider's operations is served directly, and
 * inside an Envelope if a broker may forward it. */
#include "controller/server/state.h"

#include "protocol/describe_cluster.h"
#include "quorum/api_versions.h"
#include "quorum/log_service.h"
#include "server/security.h"
#include "server/session.h"

#define ENDPOINT_OF_BROKERS 1
#define ENDPOINT_OF_CONTROLLERS 2

typedef struct served_op {
    repl__controller_op op;
    repl__request_wait wait;
    repl_error failure; /* There is no reply, so the connection closes. */
    repl__request_context client;
    /* In an Envelope. */
    const repl__api *api;
    int32_t correlation_id;
} served_op;

static const repl__operation *operation_of(int16_t key)
{
    const repl__operation *const *operation = repl__operations;
    while (*operation && (*operation)->api->key != key)
        operation++;
    return *operation;
}

static void on_done(repl__controller_op *op, const repl_error *failure)
{
    served_op *served = REPL__OWNER(op, served_op, op);
    if (failure)
        repl__error_copy(&served->failure, failure);
    repl__wait_end(&served->wait);
}

static void on_cancel(repl__request_wait *wait)
{
    served_op *served = REPL__OWNER(wait, served_op, wait);
    repl__controller_op_cancel(&served->op);
    (void)repl__call_refuse(&served->op.call, KAFKA_REQUEST_TIMED_OUT, NULL, &served->failure);
}

static served_op *new_op(repl__request *request)
{
    served_op *served = repl__arena_alloc(&request->arena, 1, sizeof *served);
    if (!served)
        return NULL;
    *served = (served_op){
        .op = {.call = {.arena = &request->arena, .caller = &served->client}, .done = on_done},
        .wait.cancel = on_cancel,
        .failure = REPL__ERROR_INIT,
        .client = *request->context};
    served->client.reaches_controller = true;
    return served;
}

static void submit(repl__request *request, served_op *served)
{
    request->state = served;
    repl__wait_begin(request, &served->wait, true);
    repl__controller_submit(request->service, &served->op);
}

static int start_operation(repl__request *request, repl_error *err)
{
    served_op *served = new_op(request);
    if (!served)
        return repl__request_too_large(request, err);
    repl__controller_call *call = &served->op.call;
    call->operation = operation_of(request->handler->api->key);
    call->request = request->body;
    call->reply = request->reply;
    call->version = request->version;
    submit(request, served);
    return 0;
}

static int finish_operation(repl__request *request, repl_error *err)
{
    const served_op *served = request->state;
    return served->failure.code ? repl__error_copy(err, &served->failure) : 0;
}

/* The result is the Envelope's own error. */
static int16_t open_envelope(repl__request *request, served_op *served)
{
    const repl__envelope_request *envelope = request->body;
    repl__controller_call *call = &served->op.call;
    served->client.is_peer = false;
    served->client.is_forwarded = true;
    served->client.address =
        repl__ip_from_bytes(envelope->client_address.data, envelope->client_address.length);
    repl__cursor in = repl__cursor_over(envelope->principal.data, envelope->principal.length);
    if (repl__decode(&repl__principal_layout, (repl__format){0, true}, &in, call->arena,
                     &served->client.principal, NULL))
        return KAFKA_PRINCIPAL_DESERIALIZATION_FAILURE;
    repl__request_header header;
    in = repl__cursor_over(envelope->request.data, envelope->request.length);
    if (repl__request_header_read(&in, &header, NULL))
        return KAFKA_INVALID_REQUEST;
    call->operation = operation_of(header.key);
    if (call->operation && call->operation->cluster_access != REPL__ACL_CLUSTER_ACTION)
        served->api = call->operation->api;
    else if (header.key == repl__describe_quorum_api.key)
        served->api = &repl__describe_quorum_api;
    else
        return KAFKA_INVALID_REQUEST;
    void *body = repl__arena_alloc(call->arena, 1, served->api->request->struct_bytes);
    call->request = body;
    call->reply = repl__arena_alloc(call->arena, 1, served->api->response->struct_bytes);
    call->version = header.version;
    served->correlation_id = header.correlation_id;
    if (!body || !call->reply)
        return KAFKA_UNKNOWN_SERVER_ERROR;
    int rc = repl__request_read(served->api, header.version, &in, call->arena, body, NULL);
    if (rc == REPL_EUNSUPPORTED)
        return KAFKA_UNSUPPORTED_VERSION;
    return rc ? KAFKA_INVALID_REQUEST : KAFKA_NONE;
}

static int start_envelope(repl__request *request, repl_error *err)
{
    const repl__controller_server *server = request->service;
    repl__envelope_response *reply = request->reply;
    served_op *served = new_op(request);
    if (!served)
        return repl__request_too_large(request, err);
    reply->error = KAFKA_CLUSTER_AUTHORIZATION_FAILED;
    if (repl__authorize_peer(request->context))
        reply->error = open_envelope(request, served);
    if (reply->error)
        return 0;
    const repl__controller_call *call = &served->op.call;
    request->state = served;
    if (call->operation)
        submit(request, served);
    else
        repl__log_service_describe(server->log->service, call->caller, call->request, call->reply,
                                   call->arena);
    return 0;
}

/* Only NOT_CONTROLLER as the Envelope's own error makes a broker look for the new controller. */
static int finish_envelope(repl__request *request, repl_error *err)
{
    const repl__controller_server *server = request->service;
    const served_op *served = request->state;
    repl__envelope_response *reply = request->reply;
    if (!served)
        return 0;
    if (served->op.was_deposed || !server->log->leads) {
        reply->error = KAFKA_NOT_CONTROLLER;
        return 0;
    }
    repl_output frame;
    repl__output_init(&frame, server->engine);
    int rc = finish_operation(request, err);
    if (!rc)
        rc = repl__response_write(served->api, served->op.call.version, served->correlation_id,
                                  served->op.call.reply, &frame, err);
    if (!rc) {
        request->arena.limit_bytes += frame.bytes.length;
        repl__span kept = repl__request_keep(
            request, (repl__span){(const char *)frame.bytes.data + REPL__FRAME_PREFIX_BYTES,
                                  frame.bytes.length - REPL__FRAME_PREFIX_BYTES});
        request->arena.limit_bytes -= frame.bytes.length;
        reply->response = (repl__bytes){(const uint8_t *)kept.data, kept.length};
        rc = kept.data ? 0 : repl__request_too_large(request, err);
    }
    repl__output_release(&frame);
    return rc;
}

static int serve_api_versions(repl__request *request, repl_error *err)
{
    const repl__controller_server *server = request->service;
    const repl__decider *decider = &server->options.decider;
    return repl__api_versions_answer(request, decider->node_id, decider->cluster_id,
                                     repl_meta_loader_image(server->log->loader), err);
}

static int serve_describe_cluster(repl__request *request, repl_error *err)
{
    const repl__controller_server *server = request->service;
    const repl__controller_options *options = &server->options;
    const repl__describe_cluster_request *asked = request->body;
    repl__describe_cluster_response *reply = request->reply;
    if (asked->endpoint_type != ENDPOINT_OF_CONTROLLERS) {
        reply->error = asked->endpoint_type == ENDPOINT_OF_BROKERS
                           ? KAFKA_MISMATCHED_ENDPOINT_TYPE
                           : KAFKA_UNSUPPORTED_ENDPOINT_TYPE;
        reply->message = repl__span_of("this is a controller's endpoint");
        return 0;
    }
    if (!repl__authorize_cluster(request->context, REPL__ACL_ALTER)) {
        reply->error = KAFKA_CLUSTER_AUTHORIZATION_FAILED;
        return 0;
    }
    reply->endpoint_type = ENDPOINT_OF_CONTROLLERS;
    reply->cluster_id = repl__span_of(options->decider.cluster_id);
    reply->controller_id = server->log->leads ? options->decider.node_id : -1;
    if (!options->listener_name)
        return 0;
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->brokers, 1))
        return repl__request_too_large(request, err);
    reply->brokers.items[0] =
        (repl__describe_cluster_broker){.id = options->decider.node_id,
                                        .host = repl__span_of(options->address.host),
                                        .port = options->address.port};
    return 0;
}

static const repl__handler envelope_handler = {
    .api = &repl__envelope_api, .start = start_envelope, .finish = finish_envelope};

int repl__controller_make_handlers(repl__controller_server *server, repl_error *err)
{
    size_t count = 0;
    while (repl__operations[count])
        count++;
    server->handlers = repl__calloc(&server->engine->env.mem, count, sizeof *server->handlers);
    if (!server->handlers)
        return repl__fail_memory(err);
    for (size_t i = 0; i < count; i++)
        server->handlers[i] = (repl__handler){
            .api = repl__operations[i]->api, .start = start_operation, .finish = finish_operation};
    return 0;
}

void repl__controller_server_share(repl__controller_server *server, repl__listener *listener)
{
    for (size_t i = 0; repl__operations[i]; i++)
        if (repl__operations[i]->cluster_access == REPL__ACL_CLUSTER_ACTION)
            repl__listener_add(listener, &server->handlers[i], server);
    repl__listener_add(listener, &envelope_handler, server);
    repl__log_service_listen(server->log->service, listener);
}

void repl__controller_server_listen(repl__controller_server *server, repl__listener *listener)
{
    static const repl__handler api_versions = {.api = &repl__api_versions_api,
                                               .start = serve_api_versions};
    static const repl__handler describe_cluster = {.api = &repl__describe_cluster_api,
                                                   .start = serve_describe_cluster};
    repl__controller_server_share(server, listener);
    for (size_t i = 0; repl__operations[i]; i++)
        repl__listener_add(listener, &server->handlers[i], server);
    repl__listener_add(listener, &api_versions, server);
    repl__listener_add(listener, &repl__describe_acls_handler, NULL);
    repl__listener_add(listener, &repl__sasl_handshake_handler, NULL);
    repl__listener_add(listener, &repl__sasl_authenticate_handler, NULL);
    repl__listener_add(listener, &describe_cluster, server);
}

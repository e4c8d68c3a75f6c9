/* Owners are called only from the task, the timers and the connection's hooks. They may free the
 * client there, so each of those holds it until it is done. */
#include "net/client.h"

#include "base/kafka_errors.h"
#include "net/sasl/login.h"
#include "protocol/api_versions.h"
#include "protocol/sasl.h"

/* Version 5 adds only a check of whom the client expects to reach. */
#define NEGOTIATION_VERSION 4
#define KNOWN_API_KEYS 128
/* In a request frame: after the length and the key. */
#define VERSION_AT 6
/* The part of a SASL session after which the client logs in again. */
#define SESSION_USED_PERCENT 80
#define SILENCE_REPEAT_MS 1000

typedef enum client_state {
    DISCONNECTED,
    BACKING_OFF,
    NEGOTIATING,
    LOGGING_IN,
    READY
} client_state;

struct repl__client {
    repl_engine *engine;
    repl__address server;
    repl__dial_role role;
    repl__local_server *local_server; /* Or NULL. */
    repl_conn *conn;
    client_state state;
    repl__login login;
    int64_t next_login_ms; /* INT64_MAX for never. */
    repl__link queued, failed;
    repl__call *in_flight;
    repl_error failure; /* Of the calls in `failed`. */
    repl__task work;
    repl__timer timer; /* The back-off, or the deadline of what is under way. */
    struct {
        repl__timer timer;
        int64_t patience_ms;
        void (*silent)(void *owner); /* Or NULL. */
        void *owner;
    } watch;
    repl__arena arena;
    int32_t correlation_id;
    repl__retry retry;
    uint32_t connections;
    int16_t negotiation_version;
    bool held, freed;
    bool keeps_response;
    bool has_answered;  /* A call, on this connection. */
    bool frame_is_used; /* The connection offers a kept frame again when it resumes. */
    struct {
        int16_t min_version, max_version;
        bool offered;
    } apis[KNOWN_API_KEYS];
};

static void await_answer(repl__client *client, int64_t timeout_ms)
{
    repl__timer_start(client->engine, &client->timer, timeout_ms);
    if (client->watch.silent)
        repl__timer_start(client->engine, &client->watch.timer, client->watch.patience_ms);
}

static void stop_waiting(repl__client *client)
{
    repl__timer_stop(client->engine, &client->timer);
    repl__timer_stop(client->engine, &client->watch.timer);
    repl__task_post(client->engine, &client->work);
}

static void disconnect(repl__client *client, const char *reason)
{
    if (client->conn)
        repl__conn_close(client->conn, reason);
    client->conn = NULL;
    client->state = DISCONNECTED;
    repl__login_end(&client->login);
    client->keeps_response = client->frame_is_used = client->has_answered = false;
    stop_waiting(client);
}

static void fail_call(repl__client *client, repl__call *call, const repl_error *cause)
{
    repl__error_copy(&client->failure, cause);
    repl__error_prefix(&client->failure, "%s:%d", client->server.host, client->server.port);
    repl__list_append(&client->failed, &call->link);
    if (client->in_flight == call)
        client->in_flight = NULL;
}

static void fail_connection(repl__client *client, const repl_error *cause)
{
    if (client->in_flight)
        fail_call(client, client->in_flight, cause);
    if (client->state != READY)
        REPL__LIST_EACH (link, &client->queued)
            fail_call(client, REPL__OWNER(link, repl__call, link), cause);
    disconnect(client, cause->message);
    client->state = BACKING_OFF;
    repl__retry_later(client->engine, &client->retry, REPL__RETRY_DIAL, 1, &client->timer);
}

static void release(repl__client *client)
{
    client->held = false;
    if (!client->freed)
        return;
    repl__arena_release(&client->arena);
    repl__free(&client->engine->env.mem, client);
}

static repl__request_header next_header(repl__client *client, int16_t version)
{
    client->correlation_id = client->correlation_id % INT32_MAX + 1;
    const char *id = repl__setting_text(client->engine, REPL__CLIENT_ID);
    return (repl__request_header){.version = version,
                                  .correlation_id = client->correlation_id,
                                  .client_id = repl__span_of(id)};
}

static int ask_versions(repl__client *client, int16_t version, repl_error *err)
{
    repl__api_versions_request request = {.software_name = repl__span_of("librepl"),
                                          .software_version = repl__span_of(repl_version())};
    repl__request_header header = next_header(client, version);
    client->negotiation_version = version;
    int rc = repl__request_write(&repl__api_versions_api, &header, &request,
                                 repl_conn_output(client->conn), err);
    repl__conn_flush(client->conn);
    return rc;
}

static void become_ready(repl__client *client, int64_t session_ms)
{
    bool is_endless = !session_ms || session_ms > INT64_MAX / 100;
    client->state = READY;
    client->next_login_ms =
        is_endless ? INT64_MAX
                   : repl__now_ms(client->engine) + session_ms * SESSION_USED_PERCENT / 100 + 1;
    stop_waiting(client);
}

static int begin_login(repl__client *client, repl_error *err)
{
    int16_t least = 0;
    int16_t most = 0;
    if (!repl__client_versions(client, repl__sasl_authenticate_api.key, &least, &most))
        return repl__fail(err, REPL_EUNSUPPORTED, "the server does not serve SASL");
    client->state = LOGGING_IN;
    return repl__login_begin(&client->login, client->engine, client->conn, client->role, most,
                             next_header(client, 0), err);
}

static int continue_login(repl__client *client, repl__cursor in, repl_error *err)
{
    int32_t answered_id = client->correlation_id;
    int rc = repl__login_continue(&client->login, in, answered_id, &client->arena,
                                  next_header(client, 0), err);
    if (rc)
        return rc == REPL_EAGAIN ? 0 : rc;
    become_ready(client, client->login.lifetime_ms);
    repl__login_end(&client->login);
    return 0;
}

/* It waits while a response is kept, since no answer would be read. */
static void log_in_again(repl__client *client)
{
    repl_error error = REPL__ERROR_INIT;
    if (client->keeps_response)
        return;
    await_answer(client, repl__setting(client->engine, REPL__CONNECT_TIMEOUT_MS));
    if (begin_login(client, &error))
        fail_connection(client, &error);
}

static int learn_versions(repl__client *client, repl__cursor in, repl_error *err)
{
    /* A server that lacks the version answers in the form of version 0, which all have. */
    repl__cursor ahead = in;
    repl__take_i32(&ahead);
    if (repl__take_i16(&ahead) == KAFKA_UNSUPPORTED_VERSION && client->negotiation_version)
        return ask_versions(client, 0, err);
    repl__api_versions_response response;
    int rc = repl__response_read(&repl__api_versions_api, client->negotiation_version,
                                 client->correlation_id, &in, &client->arena, &response, err);
    if (rc)
        return rc;
    if (response.error)
        return repl__refusal(&repl__api_versions_api, response.error, err);
    memset(client->apis, 0, sizeof client->apis);
    for (size_t i = 0; i < response.apis.count; i++) {
        repl__api_range range = response.apis.items[i];
        if (range.key < 0 || range.key >= KNOWN_API_KEYS)
            continue;
        client->apis[range.key].min_version = range.min_version;
        client->apis[range.key].max_version = range.max_version;
        client->apis[range.key].offered = true;
    }
    if (repl__uses_sasl(repl_conn_protocol(client->conn)))
        return begin_login(client, err);
    become_ready(client, 0);
    return 0;
}

static int finish_call(repl__client *client, repl__cursor in, repl_error *err)
{
    repl__call *call = client->in_flight;
    if (!call)
        return repl__fail(err, REPL_EPROTOCOL, "the server sent a response to no request");
    void *response = repl__arena_alloc(&client->arena, 1, call->api->response->struct_bytes);
    if (!response)
        return repl__fail_memory(err);
    int rc = repl__response_read(call->api, call->version, client->correlation_id, &in,
                                 &client->arena, response, err);
    if (rc)
        return rc;
    client->in_flight = NULL;
    client->retry = (repl__retry){0};
    client->has_answered = true;
    call->client = NULL;
    stop_waiting(client);
    client->held = true;
    call->done(call, response, NULL);
    client->frame_is_used = client->keeps_response;
    rc = client->keeps_response ? REPL_EAGAIN : 0;
    release(client);
    return rc;
}

static int on_frame(void *owner, uint8_t *data, size_t length, repl_error *err)
{
    repl__client *client = owner;
    if (client->frame_is_used) {
        client->frame_is_used = false;
        return 0;
    }
    repl__cursor in = repl__cursor_over(data, length);
    repl__arena_reset(&client->arena);
    if (client->state == LOGGING_IN)
        return continue_login(client, in, err);
    return client->state == READY ? finish_call(client, in, err) : learn_versions(client, in, err);
}

void repl__client_keep_response(repl__client *client)
{
    client->keeps_response = client->conn != NULL;
}

bool repl__client_has_response(const repl__client *client)
{
    return client->keeps_response;
}

void repl__client_release_response(repl__client *client)
{
    if (client->keeps_response) {
        repl__conn_resume(client->conn);
        repl__task_post(client->engine, &client->work);
    }
    client->keeps_response = false;
}

static void on_closed(void *owner, const repl_error *cause)
{
    repl__client *client = owner;
    repl_error error = REPL__ERROR_INIT;
    repl__error_copy(&error, cause);
    /* A listener with SASL answers ApiVersions, and can only hang up on what comes next. */
    if (client->role == REPL__DIAL_AS_CLIENT && client->state == READY && client->in_flight &&
        !client->has_answered && !client->local_server && cause->code == REPL_EIO &&
        !repl__uses_sasl(repl_conn_protocol(client->conn)))
        repl__error_prefix(&error, "the first request got no answer; if that listener needs SASL, "
                                   "set security.protocol");
    client->conn = NULL;
    fail_connection(client, &error);
}

static void on_connected(void *owner)
{
    repl_error error = REPL__ERROR_INIT;
    if (ask_versions(owner, NEGOTIATION_VERSION, &error))
        fail_connection(owner, &error);
}

static int64_t timeout_of(const repl__client *client, const repl__call *call)
{
    return call->timeout_ms ? call->timeout_ms
                            : repl__setting(client->engine, REPL__REQUEST_TIMEOUT_MS);
}

static int open_connection(repl__client *client, repl_error *err)
{
    static const repl__conn_hooks hooks = {on_frame, on_closed, on_connected};
    repl_engine *engine = client->engine;
    if (client->local_server)
        return repl__loopback_dial(engine, client->local_server, &hooks, client, &client->conn,
                                   err);
    char listener[REPL__LISTENER_NAME_BYTES];
    uint32_t protocol = 0;
    int rc = repl__dial_listener(engine, client->role, listener, &protocol, err);
    if (rc || (rc = repl__conn_dial(engine, &client->server, &hooks, client, &client->conn, err)))
        return rc;
    repl__conn_set_listener(client->conn, listener, protocol);
    return 0;
}

static void dial(repl__client *client, const repl__call *first)
{
    repl_error error = REPL__ERROR_INIT;
    if (open_connection(client, &error)) {
        fail_connection(client, &error);
        return;
    }
    client->state = NEGOTIATING;
    client->connections++;
    int64_t timeout_ms = repl__setting(client->engine, REPL__CONNECT_TIMEOUT_MS);
    await_answer(client, REPL__MIN(timeout_ms, timeout_of(client, first)));
}

static int choose_version(const repl__client *client, repl__call *call, int16_t *least,
                          repl_error *err)
{
    const repl__api *api = call->api;
    if (!client->apis[api->key].offered)
        return repl__fail(err, REPL_EUNSUPPORTED, "the server does not serve %s", api->name);
    int low = REPL__MAX(api->min_version, call->min_version);
    int high =
        call->max_version ? REPL__MIN(api->max_version, call->max_version) : api->max_version;
    int server_low = client->apis[api->key].min_version;
    int server_high = client->apis[api->key].max_version;
    *least = (int16_t)REPL__MAX(low, server_low);
    call->version = (int16_t)REPL__MIN(high, server_high);
    if (call->version < *least)
        return repl__fail(err, REPL_EUNSUPPORTED,
                          "the server has %s versions %d to %d, but one of %d to %d is needed",
                          api->name, server_low, server_high, low, high);
    return 0;
}

static int write_request(repl__client *client, repl__call *call, repl_error *err)
{
    int16_t least = 0;
    int rc = choose_version(client, call, &least, err);
    if (rc)
        return rc;
    repl_output *out = repl_conn_output(client->conn);
    repl__request_header header = next_header(client, call->version);
    repl__output_mark start = repl__request_begin(call->api, &header, out);
    repl__arena_reset(&client->arena);
    call->connection = client->connections;
    rc = out->bytes.failed ? repl__fail_memory(err) : call->write(call, out, err);
    bool same_header = repl__api_format(call->api, call->version).flexible ==
                       repl__api_format(call->api, header.version).flexible;
    if (!rc && (call->version < least || !same_header))
        rc = repl__fail(err, REPL_EUNSUPPORTED, "cannot fall back to %s version %d",
                        call->api->name, call->version);
    if (!rc)
        repl__store_i16(out->bytes.data + start.length + VERSION_AT, call->version);
    return repl__frame_end(out, start, rc, err);
}

static void send_call(repl__client *client, repl__call *call)
{
    repl_error error;
    error.size = sizeof error;
    repl__unlink(&call->link);
    int rc = write_request(client, call, &error);
    if (rc == REPL_EEND) {
        call->client = NULL;
    } else if (rc) {
        /* With the back-off, an owner that submits again at once does not spin. */
        client->in_flight = call;
        fail_connection(client, &error);
    } else {
        client->in_flight = call;
        repl__conn_flush(client->conn);
        await_answer(client, timeout_of(client, call));
    }
}

static void report_failures(repl__client *client)
{
    for (repl__link *link; (link = repl__list_pop(&client->failed));) {
        repl__call *call = REPL__OWNER(link, repl__call, link);
        repl_error failure = client->failure;
        call->client = NULL;
        call->done(call, NULL, &failure);
    }
}

static void work(repl__task *task)
{
    repl__client *client = REPL__OWNER(task, repl__client, work);
    client->held = true;
    report_failures(client);
    while (!repl__list_empty(&client->queued) && !client->in_flight) {
        repl__call *call = REPL__OWNER(client->queued.next, repl__call, link);
        if (client->state == DISCONNECTED)
            dial(client, call);
        if (client->state != READY)
            break;
        if (client->next_login_ms != INT64_MAX &&
            repl__now_ms(client->engine) >= client->next_login_ms) {
            log_in_again(client);
            break;
        }
        send_call(client, call);
    }
    release(client);
}

static void timer_fired(repl__timer *timer)
{
    repl__client *client = REPL__OWNER(timer, repl__client, timer);
    if (client->state == BACKING_OFF) {
        disconnect(client, NULL);
        return;
    }
    repl_error error = REPL__ERROR_INIT;
    if (client->in_flight)
        repl__error_set(&error, REPL_ETIMEDOUT, "%s was not answered in %lld ms",
                        client->in_flight->api->name,
                        (long long)timeout_of(client, client->in_flight));
    else
        repl__error_set(&error, REPL_ETIMEDOUT, "connecting timed out");
    fail_connection(client, &error);
}

static void check_silence(repl__timer *timer)
{
    repl__client *client = REPL__OWNER(timer, repl__client, watch.timer);
    int64_t left_ms = client->watch.patience_ms - repl__conn_silence_ms(client->conn);
    repl__timer_start(client->engine, timer, left_ms > 0 ? left_ms : SILENCE_REPEAT_MS);
    if (left_ms <= 0)
        client->watch.silent(client->watch.owner);
}

int repl__client_new(repl_engine *engine, const repl__address *server, repl__client **out,
                     repl_error *err)
{
    repl__client *client = repl__calloc(&engine->env.mem, 1, sizeof *client);
    *out = client;
    if (!client)
        return repl__fail_memory(err);
    client->engine = engine;
    client->server = *server;
    client->failure.size = sizeof client->failure;
    client->work.run = work;
    client->timer.fire = timer_fired;
    client->watch.timer.fire = check_silence;
    client->arena = repl__arena_on(&engine->env.mem);
    client->arena.limit_bytes =
        REPL__MAX(REPL__ARENA_LIMIT_BYTES, (size_t)repl__setting(engine, REPL__RESPONSE_MAX_BYTES));
    repl__list_init(&client->queued);
    repl__list_init(&client->failed);
    return 0;
}

void repl__client_set_role(repl__client *client, repl__dial_role role)
{
    client->role = role;
}

repl__dial_role repl__client_role(const repl__client *client)
{
    return client->role;
}

void repl__client_free(repl__client *client)
{
    if (!client)
        return;
    if (client->in_flight)
        repl__call_cancel(client->in_flight);
    for (repl__link *link;
         (link = repl__list_pop(&client->queued)) || (link = repl__list_pop(&client->failed));)
        REPL__OWNER(link, repl__call, link)->client = NULL;
    disconnect(client, NULL);
    repl__task_cancel(&client->work);
    client->freed = true;
    if (!client->held)
        release(client);
}

const repl__address *repl__client_address(const repl__client *client)
{
    return &client->server;
}

bool repl__client_versions(const repl__client *client, int16_t key, int16_t *min_version,
                           int16_t *max_version)
{
    if (key < 0 || key >= KNOWN_API_KEYS || !client->apis[key].offered)
        return false;
    *min_version = client->apis[key].min_version;
    *max_version = client->apis[key].max_version;
    return true;
}

void repl__client_move(repl__client *client, const repl__address *server)
{
    if (repl__address_equal(&client->server, server))
        return;
    if (client->in_flight) {
        repl_error error = REPL__ERROR_INIT;
        repl__error_set(&error, REPL_ECANCELED, "the server moved to %s:%d", server->host,
                        server->port);
        fail_call(client, client->in_flight, &error);
    }
    disconnect(client, NULL);
    client->server = *server;
}

void repl__client_deliver_locally(repl__client *client, repl__local_server *server)
{
    client->local_server = server;
}

void repl__client_watch_silence(repl__client *client, int64_t patience_ms,
                                void (*silent)(void *owner), void *owner)
{
    client->watch.patience_ms = patience_ms;
    client->watch.silent = silent;
    client->watch.owner = owner;
}

void repl__client_submit(repl__client *client, repl__call *call)
{
    if (call->client)
        return;
    call->client = client;
    repl__list_append(&client->queued, &call->link);
    repl__task_post(client->engine, &client->work);
}

void repl__call_cancel(repl__call *call)
{
    repl__client *client = call->client;
    call->client = NULL;
    repl__unlink(&call->link);
    if (client && client->in_flight == call) {
        client->in_flight = NULL;
        disconnect(client, NULL);
    }
}

repl__arena *repl__call_arena(repl__call *call)
{
    return &call->client->arena;
}

int repl__call_encode(const repl__call *call, const void *request, repl_output *out,
                      repl_error *err)
{
    if (call->client->arena.failed)
        return repl__fail_memory(err);
    return repl__encode_output(call->api->request, repl__api_format(call->api, call->version),
                               request, out, err);
}

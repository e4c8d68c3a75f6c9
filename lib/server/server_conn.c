/* Replies leave in request order. Pipelined requests (Produce) overlap, so that one fsync or one
 * round of replication acknowledges many; any other request starts only when all before it are
 * answered. A request that must wait with its frame leaves that in the connection, uncopied. */
#include "server/server_conn.h"

#include "net/sasl/login.h"
#include "server/server.h"
#include "server/session.h"

/* Kafka's default fetch.max.wait.ms, so that a client with default settings sees no difference. */
#define MOST_MS_BEHIND_LONG_POLL 500

#define ANONYMOUS "User:ANONYMOUS"

struct repl__server_conn {
    repl__server *server;
    repl__link link;
    repl__request_context context;
    repl__session *session; /* NULL without SASL. */
    repl__link states, requests;
    size_t request_count;
    repl__task wake;
    repl__timer throttle; /* While it is armed, no request starts. */
    bool paused;
    bool frame_started;     /* The frame at which it is paused has a request already. */
    char first_principal[]; /* As it was accepted. */
};

repl__conn_state *repl__conn_state_of(const repl__request *request)
{
    REPL__LIST_EACH (link, &request->server_conn->states) {
        repl__conn_state *state = REPL__OWNER(link, repl__conn_state, link);
        if (state->handler == request->handler)
            return state;
    }
    return NULL;
}

void repl__conn_state_keep(const repl__request *request, repl__conn_state *state)
{
    state->handler = request->handler;
    repl__list_append(&request->server_conn->states, &state->link);
}

repl__session *repl__session_of(const repl__request *request)
{
    return request->server_conn->session;
}

void repl__server_conn_wake(repl__server_conn *self)
{
    repl__task_post(self->server->engine, &self->wake);
}

static void end_throttle(repl__timer *timer)
{
    repl__server_conn_wake(REPL__OWNER(timer, repl__server_conn, throttle));
}

void repl__request_throttle(const repl__request *request, int32_t pause_ms)
{
    repl__server_conn *self = request->server_conn;
    if (pause_ms <= 0)
        return;
    repl__timer_start(request->server->engine, &self->throttle, pause_ms);
    if (self->session)
        repl__session_note_pause(self->session, pause_ms);
}

static void destroy(repl__server_conn *self)
{
    REPL__LIST_EACH (link, &self->requests)
        repl__request_free(REPL__OWNER(link, repl__request, link));
    for (repl__link *link; (link = repl__list_pop(&self->states));) {
        repl__conn_state *state = REPL__OWNER(link, repl__conn_state, link);
        state->release(state);
    }
    repl__session_free(self->session);
    repl__task_cancel(&self->wake);
    repl__timer_stop(self->server->engine, &self->throttle);
    repl__unlink(&self->link);
    repl__free(&self->server->engine->env.mem, self);
}

void repl__server_conn_close(repl__server_conn *self, const char *reason)
{
    repl_conn *conn = self->context.conn;
    destroy(self);
    repl__conn_close(conn, reason);
}

void repl__server_init(repl__server *server, repl_engine *engine)
{
    *server = (repl__server){.engine = engine};
    repl__conn_pool_init(&server->pool);
    repl__list_init(&server->conns);
    repl__list_init(&server->spare_requests);
}

void repl__server_close(repl__server *server)
{
    REPL__LIST_EACH (link, &server->conns)
        repl__server_conn_close(REPL__OWNER(link, repl__server_conn, link), NULL);
    repl__server_free_spare_requests(server);
}

static int send_replies(repl__server_conn *self, repl_error *err)
{
    repl_output *out = repl_conn_output(self->context.conn);
    uint64_t pending_before = repl_output_pending(out);
    int rc = 0;
    REPL__LIST_EACH (link, &self->requests) {
        repl__request *request = REPL__OWNER(link, repl__request, link);
        if (rc || repl__request_is_waiting(request))
            break;
        rc = repl__request_reply(request, out, err);
        repl__request_free(request);
        self->request_count--;
    }
    if (repl_output_pending(out) != pending_before)
        repl__conn_flush(self->context.conn);
    return rc;
}

static void on_wake(repl__task *task)
{
    repl__server_conn *self = REPL__OWNER(task, repl__server_conn, wake);
    repl_error err = REPL__ERROR_INIT;
    if (send_replies(self, &err)) {
        repl__server_conn_close(self, err.message);
    } else if (self->paused) {
        self->paused = false;
        repl__conn_resume(self->context.conn);
    }
}

static const repl__request *newest_request(const repl__server_conn *self)
{
    return self->request_count ? REPL__OWNER(self->requests.prev, repl__request, link) : NULL;
}

static bool needs_frame(const repl__server_conn *self)
{
    const repl__request *request = newest_request(self);
    return request && (!request->handler->drops_frame || request->frame_users > 0);
}

static bool may_start(const repl__server_conn *self, const repl__api_route *route)
{
    const repl__request *newest = newest_request(self);
    if (!newest)
        return true;
    const repl__server *server = self->server;
    uint64_t budget = (uint64_t)repl__setting(server->engine, REPL__CONNECTIONS_MAX_BUFFER_BYTES);
    return route && route->handler->pipelined && newest->handler->pipelined &&
           server->waiting_bytes < budget / 2 &&
           self->request_count < (size_t)repl__setting(server->engine, REPL__MAX_IN_FLIGHT);
}

/* The host does not read a paused connection, so it cannot see the client leave, and a long poll
 * may last for weeks. Dropping the connection would lose a queued Produce with acks=0, so the poll
 * ends early instead. Answering it at once would make a client spin that keeps two polls going. */
static void shorten_long_poll(const repl__server_conn *self)
{
    const repl__request *request = newest_request(self);
    int64_t left_ms = MOST_MS_BEHIND_LONG_POLL - repl__conn_silence_ms(self->context.conn);
    if (request->handler->shorten_wait)
        request->handler->shorten_wait(request, REPL__MAX(left_ms, 0));
}

/* A client learns the server's versions by trying its own newest, so that one is no bad request. */
static int refuse_api_versions(repl_conn *conn, int32_t correlation_id, repl_error *err)
{
    const repl__api *api = &repl__api_versions_api;
    repl__api_range range = {api->key, api->min_version, api->max_version};
    repl__api_versions_response reply = {.error = KAFKA_UNSUPPORTED_VERSION, .apis = {&range, 1}};
    int rc = repl__response_write(api, 0, correlation_id, &reply, repl_conn_output(conn), err);
    repl__conn_flush(conn);
    return rc;
}

static int serve_request(repl__server_conn *self, const repl__api_route *route,
                         const repl__request_header *header, const uint8_t *frame, repl__cursor *in,
                         repl_error *err)
{
    repl__request *request = repl__request_new(self->server);
    if (!request)
        return repl__fail_memory(err);
    request->server_conn = self;
    request->context = &self->context;
    request->handler = route->handler;
    request->service = route->service;
    request->frame = (repl__bytes){frame, (size_t)(in->end - frame)};
    request->version = header->version;
    request->correlation_id = header->correlation_id;
    repl__list_append(&self->requests, &request->link);
    self->request_count++;
    int rc = repl__request_start(request, in, err);
    if (!rc)
        rc = send_replies(self, err);
    self->frame_started = !rc && needs_frame(self);
    return self->frame_started ? REPL_EAGAIN : rc;
}

static int serve_frame(repl__server_conn *self, const uint8_t *frame, size_t length,
                       repl_error *err)
{
    if (self->frame_started) {
        self->frame_started = needs_frame(self);
        return self->frame_started ? REPL_EAGAIN : 0;
    }
    if (self->throttle.armed)
        return REPL_EAGAIN;
    if (self->session && repl__session_awaits_bare_token(self->session))
        return repl__session_take_bare_token(self->session,
                                             (repl__span){(const char *)frame, length}, err);
    repl__cursor in = repl__cursor_over(frame, length);
    repl__request_header header;
    int rc = repl__request_header_read(&in, &header, err);
    if (rc)
        return rc;
    const repl__api_route *route = repl__listener_route(self->context.listener, header.key);
    const repl__api_route *guest = repl__listener_guest(self->context.listener);
    if (guest->handler && guest->handler->api->key == header.key &&
        guest->handler->claims(header.version, in))
        route = guest;
    if (!may_start(self, route)) {
        shorten_long_poll(self);
        return REPL_EAGAIN;
    }
    self->server->requests++;
    if (self->session && (rc = repl__session_admit(self->session, header.key, err)))
        return rc;
    if (!route)
        return repl__fail(err, REPL_EUNSUPPORTED, "requests with API key %d are not served",
                          header.key);
    const repl__api *api = route->handler->api;
    if (api == &repl__api_versions_api && header.version > api->max_version)
        return refuse_api_versions(self->context.conn, header.correlation_id, err);
    return serve_request(self, route, &header, frame, &in, err);
}

static int on_frame(void *owner, uint8_t *data, size_t length, repl_error *err)
{
    repl__server_conn *self = owner;
    int rc = serve_frame(self, data, length, err);
    self->paused = rc == REPL_EAGAIN;
    return rc;
}

static void on_closed(void *owner, const repl_error *cause)
{
    repl__server_conn *self = owner;
    int code = cause->code;
    if (code == REPL_EPROTOCOL || code == REPL_ELIMIT || code == REPL_EUNSUPPORTED)
        self->server->bad_requests++;
    destroy(self);
}

static const repl__conn_hooks hooks = {.frame = on_frame, .closed = on_closed};

static int accept_conn(repl__request_context context, const repl__address *from,
                       const char *principal, void *user, repl_conn **out, repl_error *err)
{
    repl__server *server = context.listener->server;
    const char *colon = strchr(principal, ':');
    if (!colon || colon == principal)
        return repl__fail(err, REPL_EINVAL, "a principal is TYPE:NAME, such as User:alice");
    size_t length = strlen(principal);
    size_t kind_length = (size_t)(colon - principal);
    repl__server_conn *self = repl__calloc(&server->engine->env.mem, 1, sizeof *self + length + 1);
    if (!self)
        return repl__fail_memory(err);
    self->server = server;
    self->context = context;
    const char *kept = memcpy(self->first_principal, principal, length + 1);
    self->context.principal = (repl__principal){.kind = {kept, kind_length},
                                                .name = repl__span_of(kept + kind_length + 1)};
    if (from)
        self->context.address = repl__ip_parse(repl__span_of(from->host));
    self->wake.run = on_wake;
    self->throttle.fire = end_throttle;
    repl__list_init(&self->states);
    repl__list_init(&self->requests);
    int rc = repl__conn_accept(server->engine, &server->pool, from, &hooks, self,
                               &self->context.conn, err);
    if (rc) {
        destroy(self);
        return rc;
    }
    repl_conn *conn = self->context.conn;
    repl_conn_set_user(conn, user);
    repl__conn_set_listener(conn, context.listener->name, context.listener->protocol);
    if (!repl__authorize_connection(&self->context))
        rc = repl__reject(err, KAFKA_CLUSTER_AUTHORIZATION_FAILED,
                          "the connection is not authorized");
    else if (!context.is_local && repl__uses_sasl(context.listener->protocol))
        rc = repl__session_open(self, &self->context, &self->session, err);
    if (rc) {
        repl__server_conn_close(self, NULL);
        repl_conn_lost(conn, NULL, NULL);
        return rc;
    }
    repl__list_append(&server->conns, &self->link);
    *out = conn;
    return 0;
}

int repl__listener_accept(repl__listener *listener, const repl__address *from, bool is_peer,
                          const char *principal, void *user, repl_conn **out, repl_error *err)
{
    repl__request_context context = {.listener = listener, .is_peer = is_peer};
    return accept_conn(context, from, principal ? principal : ANONYMOUS, user, out, err);
}

int repl__server_conn_accept_local(repl__local_server *local, repl_conn **out, repl_error *err)
{
    repl__request_context context = {
        .listener = REPL__OWNER(local, repl__listener, local), .is_peer = true, .is_local = true};
    return accept_conn(context, NULL, ANONYMOUS, NULL, out, err);
}

#include "server/session.h"

#include <stdio.h>

#include "base/listener_settings.h"
#include "net/sasl/tokens.h"
#include "protocol/sasl.h"
#include "server/authenticator.h"
#include "server/security.h"
#include "server/server.h"
#include "server/server_conn.h"

/* A client asks again if the server lacks its version. More would only pile up answers. */
#define MOST_EARLY_API_VERSIONS 3
/* For a refusal to reach the client before the connection closes. */
#define LINGER_MS 1000

typedef enum session_state {
    AWAITS_HANDSHAKE,
    AWAITS_TOKEN,
    AWAITS_BARE_TOKEN,
    ESTABLISHED,
    REFUSED
} session_state;

struct repl__session {
    repl_engine *engine;
    repl__server_conn *server_conn;
    repl__request_context *context;
    session_state state;
    int early_api_versions;
    repl__authenticator exchange;
    repl__buffer user;   /* Empty until the first login. */
    repl__buffer answer; /* To the last token. */
    int64_t ends_ms;     /* Monotonic. From then on it may only log in again. */
    int64_t grace_ms;    /* Added to that, for the time in which a quota held its requests back. */
    repl__timer deadline;
    repl__request_wait penalty;
};

static void on_deadline(repl__timer *timer)
{
    const repl__session *self = REPL__OWNER(timer, repl__session, deadline);
    repl__server_conn_close(self->server_conn, self->state == REFUSED
                                                   ? NULL
                                                   : "the client did not log in with SASL in time "
                                                     "(socket.connection.setup.timeout.ms)");
}

static void await_login(repl__session *self)
{
    repl__timer_start(self->engine, &self->deadline,
                      repl__setting(self->engine, REPL__CONNECT_TIMEOUT_MS));
}

/* Its timeout is what ends the wait. */
static void end_penalty(repl__request_wait *wait)
{
    (void)wait;
}

int repl__session_open(repl__server_conn *server_conn, repl__request_context *context,
                       repl__session **out, repl_error *err)
{
    repl_engine *engine = context->listener->server->engine;
    repl__session *self = *out = repl__alloc(&engine->env.mem, sizeof *self);
    if (!self)
        return repl__fail_memory(err);
    *self = (repl__session){.engine = engine,
                            .server_conn = server_conn,
                            .context = context,
                            .user = repl__buffer_on(&engine->env.mem),
                            .answer = repl__buffer_on(&engine->env.mem),
                            .deadline.fire = on_deadline,
                            .penalty.cancel = end_penalty};
    repl__conn_limit_frames(
        context->conn, REPL__SASL_MAX_RECEIVE_BYTES,
        repl__listener_number(engine, context->listener->name, NULL, REPL__SASL_MAX_RECEIVE_BYTES));
    await_login(self);
    return 0;
}

void repl__session_free(repl__session *self)
{
    if (!self)
        return;
    repl__timer_stop(self->engine, &self->deadline);
    repl__authenticator_release(&self->exchange);
    repl__buffer_release(&self->user);
    repl__buffer_release(&self->answer);
    repl__free(&self->engine->env.mem, self);
}

void repl__session_note_pause(repl__session *self, int32_t pause_ms)
{
    self->grace_ms =
        REPL__MIN(self->grace_ms + pause_ms, repl__setting(self->engine, REPL__REQUEST_TIMEOUT_MS));
}

int repl__session_admit(repl__session *self, int16_t key, repl_error *err)
{
    if (self->state == ESTABLISHED &&
        (self->ends_ms == INT64_MAX || repl__now_ms(self->engine) < self->ends_ms + self->grace_ms))
        return 0;
    if (self->state == REFUSED)
        return repl__reject(err, KAFKA_SASL_AUTHENTICATION_FAILED, "its login was refused");
    if (key == repl__sasl_handshake_api.key || key == repl__sasl_authenticate_api.key)
        return 0;
    if (self->state == ESTABLISHED)
        return repl__reject(err, KAFKA_SASL_AUTHENTICATION_FAILED,
                            "the client's session ended, and it did not log in again "
                            "(connections.max.reauth.ms)");
    if (self->state == AWAITS_HANDSHAKE && key == repl__api_versions_api.key &&
        self->early_api_versions++ < MOST_EARLY_API_VERSIONS)
        return 0;
    return repl__fail(err, REPL_EPROTOCOL,
                      "listener %s needs SASL, but the client sent a request with API key %d "
                      "before it logged in: check its security.protocol",
                      self->context->listener->name, key);
}

/* The host is told here, since the client may well be the first to hang up. Returns how long to
 * hold the answer back, which slows down guessing. */
static int64_t refuse(repl__session *self, const char *reason)
{
    const repl__request_context *context = self->context;
    repl__security *security = context->listener->server->security;
    repl__span user = repl__span_in(&self->exchange.user);
    context->listener->server->denials++;
    if (!security || repl__security_may_report(security))
        repl__say(self->engine, REPL_LEVEL_WARNING, "listener %s refused a login%s%.*s from %s: %s",
                  context->listener->name, user.length ? " as " : "", REPL__QUOTED(user),
                  repl_conn_host(context->conn), reason);
    int64_t delay_ms = repl__setting(self->engine, REPL__FAILED_LOGIN_DELAY_MS);
    self->state = REFUSED;
    repl__timer_start(self->engine, &self->deadline, delay_ms + LINGER_MS);
    return delay_ms;
}

static int16_t choose_mechanism(repl__session *self, repl__span name, uint32_t enabled,
                                bool is_bare)
{
    bool is_repeat = self->state == ESTABLISHED;
    repl__mechanism mechanism;
    char reason[128];
    if (self->state != AWAITS_HANDSHAKE && !(is_repeat && !is_bare)) {
        refuse(self, "SaslHandshake came out of turn");
        return KAFKA_ILLEGAL_SASL_STATE;
    }
    if (repl__mechanism_parse(name, "", &mechanism, NULL) || !(enabled >> mechanism & 1)) {
        (void)snprintf(reason, sizeof reason, "%.*s is not in sasl.enabled.mechanisms",
                       (int)REPL__MIN(name.length, 40), name.data);
        refuse(self, reason);
        return KAFKA_UNSUPPORTED_SASL_MECHANISM;
    }
    if (is_repeat && mechanism != self->exchange.mechanism) {
        refuse(self, "a session cannot change its mechanism");
        return KAFKA_ILLEGAL_SASL_STATE;
    }
    if (is_repeat)
        await_login(self);
    self->exchange =
        repl__authenticator_new(self->engine, self->context->listener->name, mechanism);
    self->state = is_bare ? AWAITS_BARE_TOKEN : AWAITS_TOKEN;
    return KAFKA_NONE;
}

static int serve_handshake(repl__request *request, repl_error *err)
{
    const repl__sasl_handshake_request *asked = request->body;
    repl__sasl_handshake_response *reply = request->reply;
    repl__session *self = repl__session_of(request);
    reply->error = KAFKA_ILLEGAL_SASL_STATE;
    if (!self)
        return 0;
    uint32_t enabled = 0;
    int rc = repl__enabled_mechanisms(self->engine, self->context->listener->name, &enabled, err);
    if (rc)
        return rc;
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->mechanisms, REPL__MECHANISM_COUNT))
        return repl__fail_memory(err);
    reply->mechanisms.count = 0;
    for (int i = 0; i < REPL__MECHANISM_COUNT; i++)
        if (enabled >> i & 1)
            reply->mechanisms.items[reply->mechanisms.count++] =
                repl__span_of(repl__mechanism_name((repl__mechanism)i));
    reply->error = choose_mechanism(self, asked->mechanism, enabled, request->version == 0);
    return 0;
}

/* 0 for no limit. */
static int64_t lifetime_ms(const repl__session *self)
{
    const repl__authenticator *exchange = &self->exchange;
    int64_t most_ms =
        repl__listener_number(self->engine, self->context->listener->name,
                              repl__mechanism_name(exchange->mechanism), REPL__MAX_REAUTH_MS);
    if (exchange->expires_ms == INT64_MAX)
        return most_ms;
    int64_t left_ms = REPL__MAX(exchange->expires_ms - repl__wall_ms(self->engine), 1);
    return most_ms ? REPL__MIN(most_ms, left_ms) : left_ms;
}

static int establish(repl__session *self, int64_t *session_ms, repl_error *err)
{
    repl__span user = repl__span_in(&self->exchange.user);
    if (self->user.length && repl__span_order(user, repl__span_in(&self->user)))
        return repl__fail(err, REPL_EPROTOCOL, "a session cannot change its user");
    if (!self->user.length)
        repl__put_span(&self->user, user);
    if (self->user.failed)
        return repl__fail_memory(err);
    self->context->principal =
        (repl__principal){.kind = repl__span_of("User"), .name = repl__span_in(&self->user)};
    *session_ms = lifetime_ms(self);
    bool is_endless = !*session_ms || *session_ms > INT64_MAX / 2;
    self->ends_ms = is_endless ? INT64_MAX : repl__now_ms(self->engine) + *session_ms;
    self->grace_ms = 0;
    self->state = ESTABLISHED;
    repl__timer_stop(self->engine, &self->deadline);
    repl__authenticator_release(&self->exchange);
    repl__conn_limit_frames(self->context->conn, REPL__REQUEST_MAX_BYTES, 0);
    return 0;
}

static int take_token(repl__session *self, repl__span token, int64_t *session_ms, repl_error *err)
{
    const repl__security *security = self->context->listener->server->security;
    repl__buffer_clear(&self->answer);
    int rc = repl__authenticate(&self->exchange, security ? security->image : NULL, token,
                                &self->answer, err);
    return rc || !self->exchange.is_complete ? rc : establish(self, session_ms, err);
}

static int serve_authenticate(repl__request *request, repl_error *err)
{
    const repl__bytes *token = &((const repl__sasl_authenticate_request *)request->body)->token;
    repl__sasl_authenticate_response *reply = request->reply;
    repl__session *self = repl__session_of(request);
    if (!self || self->state != AWAITS_TOKEN) {
        reply->error = KAFKA_ILLEGAL_SASL_STATE;
        reply->message = repl__span_of(self ? "SaslHandshake must come first"
                                            : "this listener does not use SASL");
        if (self && self->state != ESTABLISHED)
            refuse(self, reply->message.data);
        return 0;
    }
    repl_error cause = REPL__ERROR_INIT;
    int rc = take_token(self, (repl__span){(const char *)token->data, token->length},
                        &reply->session_lifetime_ms, &cause);
    if (!rc) {
        reply->token = (repl__bytes){self->answer.data, self->answer.length};
        return 0;
    }
    if (rc != REPL_EREJECTED && rc != REPL_EPROTOCOL)
        return repl__error_copy(err, &cause);
    bool hides_cause = rc == REPL_EREJECTED && self->exchange.mechanism != REPL__SASL_OAUTHBEARER;
    reply->error = KAFKA_SASL_AUTHENTICATION_FAILED;
    reply->message = repl__request_keep(
        request, repl__span_of(hides_cause ? "wrong user name or password" : cause.message));
    request->timeout_ms = refuse(self, cause.message);
    repl__wait_begin(request, &self->penalty, false);
    return 0;
}

bool repl__session_awaits_bare_token(const repl__session *self)
{
    return self->state == AWAITS_BARE_TOKEN;
}

/* This form has no way to refuse, but to hang up. */
int repl__session_take_bare_token(repl__session *self, repl__span token, repl_error *err)
{
    repl_error cause = REPL__ERROR_INIT;
    int64_t session_ms = 0;
    int rc = take_token(self, token, &session_ms, &cause);
    if (rc == REPL_EREJECTED || rc == REPL_EPROTOCOL) {
        repl__timer_start(self->engine, &self->deadline, refuse(self, cause.message));
        return 0;
    }
    if (rc)
        return repl__error_copy(err, &cause);
    repl_output *out = repl_conn_output(self->context->conn);
    repl__output_mark start = repl__output_mark_end(out);
    repl__put_i32(&out->bytes, 0);
    repl__put(&out->bytes, self->answer.data, self->answer.length);
    rc = repl__frame_end(out, start, 0, err);
    repl__conn_flush(self->context->conn);
    return rc;
}

const repl__handler repl__sasl_handshake_handler = {
    .api = &repl__sasl_handshake_api,
    .start = serve_handshake,
};

const repl__handler repl__sasl_authenticate_handler = {
    .api = &repl__sasl_authenticate_api,
    .start = serve_authenticate,
};

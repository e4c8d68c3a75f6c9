#include "net/sasl/login.h"

#include "base/kafka_errors.h"
#include "base/listener_settings.h"
#include "net/sasl/jaas.h"
#include "net/sasl/tokens.h"
#include "protocol/sasl.h"

#define HANDSHAKE_VERSION 1
#define MOST_TOKEN_BYTES 32768
#define MOST_QUOTED_BYTES 200

static repl__setting_id mechanism_setting(const repl_engine *engine, repl__dial_role role)
{
    if (role == REPL__DIAL_AS_CLIENT)
        return REPL__SASL_MECHANISM;
    return role == REPL__DIAL_TO_CONTROLLER &&
                   repl__setting_text(engine, REPL__CONTROLLER_LISTENERS)[0]
               ? REPL__SASL_CONTROLLER_MECHANISM
               : REPL__SASL_INTER_BROKER_MECHANISM;
}

static int read_credentials(repl__login *self, const char *listener, repl_error *err)
{
    const char *mechanism = repl__mechanism_name(self->mechanism);
    repl__span jaas = repl__span_of(
        repl__listener_setting(self->engine, listener, mechanism, REPL__SASL_JAAS_CONFIG));
    int rc = jaas.length ? repl__jaas_find(jaas, "", repl__span_of("username"), &self->user, err)
                         : REPL_ENOTFOUND;
    if (!rc)
        rc = repl__jaas_find(jaas, "", repl__span_of("password"), &self->password, err);
    if (rc == REPL_ENOTFOUND || (!rc && (!self->user.length || !self->password.length)))
        return repl__fail(err, REPL_EINVAL,
                          "to log in with %s%s%s, sasl.jaas.config needs a username and a password",
                          mechanism, listener[0] ? " on listener " : "", listener);
    return rc;
}

static int prepare(repl__login *self, repl_engine *engine, repl__dial_role role,
                   const char *listener, repl_error *err)
{
    repl__buffer empty = repl__buffer_on(&engine->env.mem);
    *self = (repl__login){.engine = engine, .user = empty, .password = empty, .token = empty};
    repl__setting_id setting = mechanism_setting(engine, role);
    int rc = repl__mechanism_parse(repl__span_of(repl__setting_text(engine, setting)),
                                   repl__setting_row_of(setting)->name, &self->mechanism, err);
    self->scram = repl__scram_new(engine, self->mechanism);
    if (rc || (repl__is_scram(self->mechanism) && (rc = repl__scram_check_hooks(engine, err))))
        return rc;
    if (self->mechanism != REPL__SASL_OAUTHBEARER)
        return read_credentials(self, listener, err);
    return engine->oauth.get_token
               ? 0
               : repl__fail(err, REPL_EUNSUPPORTED,
                            "OAUTHBEARER needs a program that gives repl_oauth.get_token");
}

void repl__login_end(repl__login *self)
{
    if (!self->engine)
        return;
    repl__buffer_release(&self->user);
    repl__buffer_release_secret(&self->password);
    repl__buffer_release_secret(&self->token);
    repl__scram_release(&self->scram);
    self->engine = NULL;
}

int repl__login_check(repl_engine *engine, repl__dial_role role, repl_error *err)
{
    char listener[REPL__LISTENER_NAME_BYTES];
    uint32_t protocol = 0;
    int rc = repl__dial_listener(engine, role, listener, &protocol, err);
    if (rc || !repl__uses_sasl(protocol))
        return rc;
    repl__login login;
    rc = prepare(&login, engine, role, listener, err);
    repl__login_end(&login);
    return rc;
}

static int send_request(const repl__login *self, const repl__api *api,
                        const repl__request_header *header, const void *request, repl_error *err)
{
    int rc = repl__request_write(api, header, request, repl_conn_output(self->conn), err);
    repl__conn_flush(self->conn);
    return rc;
}

int repl__login_begin(repl__login *self, repl_engine *engine, repl_conn *conn, repl__dial_role role,
                      int16_t version, repl__request_header header, repl_error *err)
{
    int rc = prepare(self, engine, role, repl_conn_listener(conn), err);
    if (rc)
        return rc;
    self->conn = conn;
    self->version = REPL__MIN(version, repl__sasl_authenticate_api.max_version);
    header.version = HANDSHAKE_VERSION;
    repl__sasl_handshake_request request = {repl__span_of(repl__mechanism_name(self->mechanism))};
    return send_request(self, &repl__sasl_handshake_api, &header, &request, err);
}

static int put_bearer_token(repl__login *self, repl_error *err)
{
    repl_engine *engine = self->engine;
    repl__put_span(&self->token, repl__span_of("n,,\001auth=Bearer "));
    char *token = (char *)repl__buffer_extend(&self->token, MOST_TOKEN_BYTES);
    if (!token)
        return repl__fail_memory(err);
    memset(token, 0, MOST_TOKEN_BYTES);
    repl__callback_begin(engine);
    int result = engine->oauth.get_token(engine->oauth.user, repl_conn_host(self->conn),
                                         repl_conn_port(self->conn), token, MOST_TOKEN_BYTES);
    repl__callback_end(engine);
    if (result || !token[0] || token[MOST_TOKEN_BYTES - 1])
        return repl__fail(err, REPL_EIO, "repl_oauth.get_token gave no token");
    self->token.length -= MOST_TOKEN_BYTES - strlen(token);
    repl__put_span(&self->token, repl__span_of("\001\001"));
    return 0;
}

static int put_first_token(repl__login *self, repl_error *err)
{
    if (repl__is_scram(self->mechanism))
        return repl__scram_client_first(&self->scram, repl__span_in(&self->user), &self->token,
                                        err);
    if (self->mechanism == REPL__SASL_OAUTHBEARER)
        return put_bearer_token(self, err);
    repl__put_i8(&self->token, 0);
    repl__put_span(&self->token, repl__span_in(&self->user));
    repl__put_i8(&self->token, 0);
    repl__put_span(&self->token, repl__span_in(&self->password));
    return 0;
}

static int refused(const repl__login *self, int16_t code, repl__span reason, repl_error *err)
{
    if (!reason.length)
        reason = repl__span_of(repl__kafka_error_name(code));
    return repl__reject(err, code, "the server refused the login with %s: %.*s",
                        repl__mechanism_name(self->mechanism),
                        (int)REPL__MIN(reason.length, MOST_QUOTED_BYTES), reason.data);
}

static int read_handshake(repl__login *self, repl__cursor in, int32_t id, repl__arena *arena,
                          repl_error *err)
{
    repl__sasl_handshake_response response;
    int rc = repl__response_read(&repl__sasl_handshake_api, HANDSHAKE_VERSION, id, &in, arena,
                                 &response, err);
    if (rc || !response.error)
        return rc ? rc : put_first_token(self, err);
    if (response.error == KAFKA_ILLEGAL_SASL_STATE)
        return refused(self, response.error, repl__span_of("its listener does not use SASL"), err);
    repl__put_span(&self->token, repl__span_of("it takes only"));
    for (size_t i = 0; i < response.mechanisms.count && self->token.length < MOST_QUOTED_BYTES;
         i++) {
        repl__put_i8(&self->token, ' ');
        repl__put_span(&self->token, response.mechanisms.items[i]);
    }
    return refused(self, response.error, repl__span_in(&self->token), err);
}

/* It leaves a token if there is more to say. */
static int read_challenge(repl__login *self, repl__cursor in, int32_t id, repl__arena *arena,
                          repl_error *err)
{
    repl__sasl_authenticate_response response;
    int rc = repl__response_read(&repl__sasl_authenticate_api, self->version, id, &in, arena,
                                 &response, err);
    if (rc || response.error)
        return rc ? rc : refused(self, response.error, response.message, err);
    repl__span challenge = {(const char *)response.token.data, response.token.length};
    self->lifetime_ms = REPL__MAX(response.session_lifetime_ms, 0);
    /* OAUTHBEARER gives its refusal in place of a challenge. */
    if (!repl__is_scram(self->mechanism))
        return challenge.length ? refused(self, KAFKA_SASL_AUTHENTICATION_FAILED, challenge, err)
                                : 0;
    if (self->answers > 1)
        return repl__scram_client_verify(&self->scram, challenge, err);
    return repl__scram_client_final(&self->scram, repl__span_in(&self->password), challenge,
                                    &self->token, err);
}

int repl__login_continue(repl__login *self, repl__cursor in, int32_t answered_id,
                         repl__arena *arena, repl__request_header header, repl_error *err)
{
    repl__buffer_clear(&self->token);
    int rc = (self->answers ? read_challenge : read_handshake)(self, in, answered_id, arena, err);
    self->answers++;
    if (!rc && self->token.failed)
        return repl__fail_memory(err);
    if (rc || !self->token.length)
        return rc;
    header.version = self->version;
    repl__sasl_authenticate_request request = {{self->token.data, self->token.length}};
    rc = send_request(self, &repl__sasl_authenticate_api, &header, &request, err);
    return rc ? rc : REPL_EAGAIN;
}

#include "server/authenticator.h"

#include <stdio.h>

#include "base/kafka_errors.h"
#include "base/listener_settings.h"
#include "net/listeners.h"
#include "net/sasl/jaas.h"
#include "net/sasl/tokens.h"

#define MOST_NAME_BYTES 1024

/* Kafka takes no users from a name that lacks the listener or the mechanism. */
static repl__span jaas_of(const repl_engine *engine, const char *listener,
                          repl__mechanism mechanism)
{
    char name[REPL__LISTENER_NAME_BYTES + 64];
    (void)snprintf(name, sizeof name, "listener.name.%s.%s.sasl.jaas.config", listener,
                   repl__mechanism_name(mechanism));
    const char *text = repl__listener_settings_find(&engine->settings, name);
    return repl__span_of(text ? text : "");
}

static int check_mechanism(repl_engine *engine, const char *listener, repl__mechanism mechanism,
                           repl_error *err)
{
    repl__span jaas = jaas_of(engine, listener, mechanism);
    int rc = jaas.length ? repl__jaas_check(&engine->env.mem, jaas, err) : 0;
    if (rc || repl__is_scram(mechanism))
        return rc ? rc : repl__scram_check_hooks(engine, err);
    if (mechanism == REPL__SASL_OAUTHBEARER && !engine->oauth.check_token)
        return repl__fail(err, REPL_EUNSUPPORTED,
                          "OAUTHBEARER needs a program that gives repl_oauth.check_token");
    if (mechanism == REPL__SASL_PLAIN && !repl__jaas_has_users(&engine->env.mem, jaas))
        return repl__fail(err, REPL_EINVAL,
                          "PLAIN needs user_NAME=\"PASSWORD\" options in "
                          "listener.name.LISTENER.plain.sasl.jaas.config; a JAAS file is not read");
    return 0;
}

int repl__enabled_mechanisms(repl_engine *engine, const char *listener, uint32_t *mechanisms,
                             repl_error *err)
{
    repl__span rest =
        repl__span_of(repl__listener_setting(engine, listener, NULL, REPL__SASL_MECHANISMS));
    repl__span name = {0};
    *mechanisms = 0;
    for (bool has_name = repl__next_item(&rest, &name); has_name || !*mechanisms;
         has_name = repl__next_item(&rest, &name)) {
        repl__mechanism mechanism;
        if (!name.length && *mechanisms)
            continue;
        int rc = repl__mechanism_parse(name, "sasl.enabled.mechanisms", &mechanism, err);
        if (rc || (rc = check_mechanism(engine, listener, mechanism, err)))
            return rc;
        *mechanisms |= 1U << mechanism;
    }
    return 0;
}

repl__authenticator repl__authenticator_new(repl_engine *engine, const char *listener,
                                            repl__mechanism mechanism)
{
    return (repl__authenticator){.mechanism = mechanism,
                                 .user = repl__buffer_on(&engine->env.mem),
                                 .expires_ms = INT64_MAX,
                                 .engine = engine,
                                 .listener = listener,
                                 .scram = repl__scram_new(engine, mechanism)};
}

void repl__authenticator_release(repl__authenticator *self)
{
    if (!self->engine)
        return;
    repl__buffer_release(&self->user);
    repl__scram_release(&self->scram);
}

static int refuse(const char *reason, repl_error *err)
{
    return repl__reject(err, KAFKA_SASL_AUTHENTICATION_FAILED, "%s", reason);
}

static int malformed(const repl__authenticator *self, repl_error *err)
{
    return repl__fail(err, REPL_EPROTOCOL, "the %s message is malformed",
                      repl__mechanism_name(self->mechanism));
}

static int check_acting_as(repl__span acting_as, repl__span user, repl_error *err)
{
    return acting_as.length && repl__span_order(acting_as, user)
               ? repl__fail(err, REPL_EPROTOCOL, "a user may not act as another")
               : 0;
}

/* [ACTING_AS] NUL USER NUL PASSWORD */
static int authenticate_plain(repl__authenticator *self, repl__span token, repl_error *err)
{
    repl__span acting_as;
    repl__span user;
    repl__span password;
    if (!repl__take_until(&token, '\0', &acting_as) || !repl__take_until(&token, '\0', &user) ||
        repl__take_until(&token, '\0', &password) || !user.length || !password.length)
        return malformed(self, err);
    repl__buffer expected = repl__buffer_on(&self->engine->env.mem);
    int rc = repl__jaas_find(jaas_of(self->engine, self->listener, self->mechanism), "user_", user,
                             &expected, err);
    if (rc == REPL_ENOTFOUND)
        rc = refuse("no such user", err);
    if (!rc) {
        repl__put_span(&self->user, user);
        if (expected.length != password.length ||
            !repl__secrets_equal(expected.data, password.data, password.length))
            rc = refuse("wrong password", err);
    }
    repl__buffer_release_secret(&expected);
    return rc ? rc : check_acting_as(acting_as, user, err);
}

/* The credential is looked up for each step, so one that was removed in between fails. */
static int authenticate_scram(repl__authenticator *self, const repl_meta_image *image,
                              repl__span token, repl__buffer *answer, repl_error *err)
{
    int rc =
        self->awaits_proof ? 0 : repl__scram_server_begin(&self->scram, token, &self->user, err);
    repl__scram_record wanted = {.name = repl__span_in(&self->user),
                                 .mechanism = (int8_t)self->mechanism};
    const repl_meta_record *entry =
        image && !rc ? repl__entries_find(&image->state.entries, REPL__CREDENTIALS, &wanted) : NULL;
    if (!entry) {
        repl__buffer_clear(&self->user);
        return rc ? rc : refuse("no such user for this mechanism", err);
    }
    const repl__scram_record *stored = entry->body;
    repl__scram_credential credential = {stored->iterations, stored->salt, stored->stored_key,
                                         stored->server_key};
    self->awaits_proof = !self->awaits_proof;
    return self->awaits_proof
               ? repl__scram_server_first(&self->scram, &credential, answer, err)
               : repl__scram_server_final(&self->scram, &credential, token, answer, err);
}

/* The token of "auth=Bearer TOKEN" among pairs that each end with a 1, as the list does. */
static bool find_bearer_token(repl__span pairs, repl__span *token)
{
    static const char scheme[] = "bearer ";
    repl__span pair;
    *token = (repl__span){0};
    while (repl__take_until(&pairs, '\001', &pair)) {
        if (!pair.length)
            return !pairs.length && token->length && !memchr(token->data, 0, token->length);
        if (!repl__take_prefix(&pair, "auth=") || pair.length < strlen(scheme))
            continue;
        for (size_t i = 0; scheme[i]; i++)
            if ((pair.data[i] | ('a' - 'A')) != scheme[i])
                return false;
        *token =
            repl__span_trim((repl__span){pair.data + strlen(scheme), pair.length - strlen(scheme)});
    }
    return false;
}

static int check_bearer_token(repl__authenticator *self, repl__span token, repl_error *err)
{
    repl_engine *engine = self->engine;
    char name[MOST_NAME_BYTES] = "";
    repl__buffer text = repl__buffer_on(&engine->env.mem);
    repl__put_span(&text, token);
    repl__put_i8(&text, 0);
    int rc = text.failed ? repl__fail_memory(err) : 0;
    if (!rc) {
        repl__callback_begin(engine);
        int result =
            engine->oauth.check_token(engine->oauth.user, self->listener, (const char *)text.data,
                                      name, sizeof name, &self->expires_ms);
        repl__callback_end(engine);
        if (result || !name[0] || name[sizeof name - 1])
            rc = refuse("the token is not valid", err);
    }
    repl__buffer_release_secret(&text);
    if (rc)
        return rc;
    repl__put_span(&self->user, repl__span_of(name));
    return self->expires_ms > repl__wall_ms(engine) ? 0 : refuse("the token has expired", err);
}

/* n,[a=ACTING_AS], 1 PAIRS */
static int authenticate_bearer(repl__authenticator *self, repl__span message, repl_error *err)
{
    repl__span header;
    repl__span token;
    if (!repl__take_prefix(&message, "n,") || !repl__take_until(&message, ',', &header) ||
        !repl__take_prefix(&message, "\001") || !find_bearer_token(message, &token))
        return malformed(self, err);
    repl__buffer acting_as = repl__buffer_on(&self->engine->env.mem);
    int rc = 0;
    if (header.length &&
        !(repl__take_prefix(&header, "a=") && repl__take_sasl_name(header, &acting_as)))
        rc = malformed(self, err);
    if (!rc)
        rc = acting_as.failed ? repl__fail_memory(err) : check_bearer_token(self, token, err);
    if (!rc)
        rc = check_acting_as(repl__span_in(&acting_as), repl__span_in(&self->user), err);
    repl__buffer_release(&acting_as);
    return rc;
}

int repl__authenticate(repl__authenticator *self, const repl_meta_image *image, repl__span token,
                       repl__buffer *answer, repl_error *err)
{
    int rc;
    if (repl__is_scram(self->mechanism))
        rc = authenticate_scram(self, image, token, answer, err);
    else if (self->mechanism == REPL__SASL_PLAIN)
        rc = authenticate_plain(self, token, err);
    else
        rc = authenticate_bearer(self, token, err);
    if (!rc && self->user.failed)
        rc = repl__fail_memory(err);
    self->is_complete = !rc && !self->awaits_proof;
    return rc;
}

#include "broker/security.h"

#include <stdio.h>

#include "base/listener_settings.h"
#include "broker/broker_addresses.h"
#include "net/sasl/jaas.h"
#include "net/sasl/login.h"
#include "net/sasl/tokens.h"
#include "server/authenticator.h"
#include "server/super_users.h"

#define STANDARD_AUTHORIZER "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
#define KERBEROS_PREFIX "sasl.kerberos."
#define WAY_OUT "repl.ignore.acls=true to serve every client even so"
#define SCRAM_MECHANISMS (1U << REPL__SASL_SCRAM_SHA_256 | 1U << REPL__SASL_SCRAM_SHA_512)

typedef struct broker_security {
    repl__security shared;
    repl__broker_addresses brokers;
    bool has_warned_of_acls;
} broker_security;

static broker_security *security_of(const repl__broker *broker)
{
    return REPL__OWNER(broker->listener->server->security, broker_security, shared);
}

/* Otherwise its host gives it its roles. */
static bool gets_images(const repl__broker *broker)
{
    return broker->metadata_cache.has_every_live_broker;
}

static int choose_authorizer(const repl__broker *broker, repl_error *err)
{
    const char *name = repl__setting_text(broker->engine, REPL__AUTHORIZER);
    if (!name[0]) {
        if (repl__setting_text(broker->engine, REPL__SUPER_USERS)[0] &&
            !repl__setting(broker->engine, REPL__IGNORE_ACLS))
            repl__say(broker->engine, REPL_LEVEL_WARNING,
                      "super.users is set and authorizer.class.name is not, so no ACL limits any "
                      "client");
        return 0;
    }
    if (repl__setting(broker->engine, REPL__IGNORE_ACLS)) {
        repl__say(broker->engine, REPL_LEVEL_WARNING,
                  "repl.ignore.acls is set, so this node does not enforce ACLs");
        security_of(broker)->has_warned_of_acls = true;
        return 0;
    }
    if (strcmp(name, STANDARD_AUTHORIZER) != 0)
        return repl__fail(
            err, REPL_EUNSUPPORTED,
            "authorizer.class.name is %.200s, but librepl has only " STANDARD_AUTHORIZER
            ": name that, or set " WAY_OUT,
            name);
    if (!gets_images(broker))
        return repl__fail(err, REPL_EUNSUPPORTED,
                          "authorizer.class.name asks for ACLs, and a hosted node has no metadata "
                          "to keep them in: give it an authorize callback, or set " WAY_OUT);
    security_of(broker)->shared.enforces_acls = true;
    return repl__check_super_users(broker->engine, err);
}

static int check_sasl_listeners(const repl__broker *broker, repl_error *err)
{
    repl_listener listener = {.size = sizeof listener};
    for (size_t i = 0; !repl_engine_listener_at(broker->engine, i, &listener, NULL); i++) {
        uint32_t mechanisms = 0;
        int rc = repl__uses_sasl(listener.protocol)
                     ? repl__enabled_mechanisms(broker->engine, listener.name, &mechanisms, err)
                     : 0;
        if (!rc && mechanisms & SCRAM_MECHANISMS && !gets_images(broker))
            rc = repl__fail(err, REPL_EUNSUPPORTED,
                            "a hosted node has no metadata to keep SCRAM's users in");
        if (rc) {
            repl__error_prefix(err, "listener %s", listener.name);
            return rc;
        }
    }
    return 0;
}

/* A login that can never work should stop the start, and not be tried for ever. A node may well
 * never dial a peer, so that login is checked only if it has a mechanism. */
static int check_logins(const repl__broker *broker, repl_error *err)
{
    repl_engine *engine = broker->engine;
    repl__span jaas = repl__span_of(repl__setting_text(engine, REPL__SASL_JAAS_CONFIG));
    bool dials_controllers = !broker->is_standalone &&
                             repl__setting_text(engine, REPL__CONTROLLER_LISTENERS)[0] &&
                             !strstr(repl__setting_text(engine, REPL__PROCESS_ROLES), "controller");
    int rc = jaas.length ? repl__jaas_check(broker->mem, jaas, err) : 0;
    if (!rc && broker->is_standalone)
        rc = repl__login_check(engine, REPL__DIAL_AS_CLIENT, err);
    if (!rc && repl__setting_text(engine, REPL__SASL_INTER_BROKER_MECHANISM)[0])
        rc = repl__login_check(engine, REPL__DIAL_AS_PEER, err);
    return rc || !dials_controllers ? rc : repl__login_check(engine, REPL__DIAL_TO_CONTROLLER, err);
}

/* An operator or a host that chooses the peers is not overruled. Any peer may register with a
 * standalone leader, so there a registration must not make one a peer. */
static bool finds_peers(const repl__broker *broker)
{
    const repl__server *server = broker->listener->server;
    if (repl__setting_text(broker->engine, REPL__PEERS)[0] || !gets_images(broker))
        return false;
    return server->security->enforces_acls || (!server->authorizer && !broker->is_standalone);
}

int repl__broker_security_open(repl__broker *broker, repl_error *err)
{
    broker_security *self = repl__calloc(broker->mem, 1, sizeof *self);
    if (!self)
        return repl__fail_memory(err);
    repl__security_init(&self->shared, broker->engine);
    broker->listener->server->security = &self->shared;
    int rc = choose_authorizer(broker, err);
    self->shared.finds_peers = finds_peers(broker);
    self->shared.takes_any_peer = broker->fails_over;
    if (self->shared.finds_peers && !self->shared.enforces_acls && !broker->fails_over)
        repl__broker_addresses_init(&self->brokers, &self->shared);
    if (!rc)
        rc = check_sasl_listeners(broker, err);
    return rc ? rc : check_logins(broker, err);
}

int repl__broker_check_acls(repl__broker *broker, const repl_meta_image *image, repl_error *err)
{
    broker_security *self = security_of(broker);
    if (self->shared.enforces_acls || self->has_warned_of_acls ||
        !repl_meta_image_count(image, REPL_META_ACCESS_CONTROL_ENTRY))
        return 0;
    if (!repl__setting(broker->engine, REPL__IGNORE_ACLS))
        return repl__fail(err, REPL_EUNSUPPORTED,
                          "the cluster has ACLs, and this node has no authorizer: set "
                          "authorizer.class.name=" STANDARD_AUTHORIZER ", or " WAY_OUT);
    self->has_warned_of_acls = true;
    repl__say(broker->engine, REPL_LEVEL_WARNING,
              "the cluster has ACLs, and this broker does not enforce them");
    return 0;
}

static bool is_in_force(repl_engine *engine, const repl__config_record *stored)
{
    repl__span value = repl__span_trim(stored->value);
    repl__buffer_clear(&engine->scratch);
    char *own = (char *)repl__buffer_extend(&engine->scratch, value.length + 1);
    return own && !repl_engine_get(engine, stored->name.data, own, value.length + 1, NULL) &&
           repl__span_is(value, own);
}

static bool bans_an_address(const repl__config_record *stored)
{
    if (!repl__span_is(stored->name, "max.connections.per.ip") &&
        !repl__span_is(stored->name, "max.connections.per.ip.overrides"))
        return false;
    for (repl__span rest = stored->value, limit; repl__next_item(&rest, &limit);) {
        for (repl__span host; memchr(limit.data, ':', limit.length);)
            repl__take_until(&limit, ':', &host);
        if (repl__span_is(repl__span_trim(limit), "0"))
            return true;
    }
    return false;
}

/* Kafka takes TLS, SASL and listeners only from what is stored for one broker. Kerberos's settings
 * concern a mechanism that no client can use here. */
static bool keeps_clients_out(const repl__config_record *stored)
{
    if (repl__span_starts_with(stored->name, KERBEROS_PREFIX))
        return false;
    return bans_an_address(stored) ||
           (stored->resource_name.length && (repl__is_security_setting(stored->name.data) ||
                                             repl__span_is(stored->name, "listeners")));
}

/* Kafka prefers what is stored for a broker to its file. Going by the file alone could let in users
 * or certificates that an operator has shut out. id is empty for every broker's defaults. */
static int check_stored_settings(const repl__broker *broker, const repl_meta_image *image,
                                 const char *id, repl_error *err)
{
    const repl__entries *entries = &image->state.entries;
    const repl_meta_image *before = security_of(broker)->shared.image;
    const repl_meta_record *entry;
    for (size_t i = 0; (entry = repl__entries_config_at(entries, REPL_META_RESOURCE_BROKER,
                                                        repl__span_of(id), i));
         i++) {
        const repl__config_record *stored = entry->body;
        if (!keeps_clients_out(stored) ||
            (before &&
             repl__entries_find(&before->state.entries, REPL__CONFIGS, stored) == entry) ||
            is_in_force(broker->engine, stored))
            continue;
        repl_error cause = REPL__ERROR_INIT;
        repl__error_set(&cause, REPL_EUNSUPPORTED,
                        "the cluster stores %.200s for broker %d, and librepl reads that only from "
                        "its own settings: give it the same value there, or delete the stored one",
                        stored->name.data, broker->id);
        if (!before)
            return repl__error_copy(err, &cause);
        repl__say(broker->engine, REPL_LEVEL_ERROR, "%s", cause.message);
    }
    return 0;
}

int repl__broker_security_apply(repl__broker *broker, const repl_meta_image *image, repl_error *err)
{
    broker_security *self = security_of(broker);
    char id[16];
    (void)snprintf(id, sizeof id, "%d", broker->id);
    int rc = 0;
    if (!broker->is_standalone && !(rc = check_stored_settings(broker, image, id, err)))
        rc = check_stored_settings(broker, image, "", err);
    if (!rc && self->shared.brokers)
        rc = repl__broker_addresses_update(&self->brokers, image, broker->id,
                                           broker->listener->name, err);
    return rc ? rc : repl__security_use_image(&self->shared, image, err);
}

void repl__broker_security_close(repl__broker *broker)
{
    repl__server *server = broker->listener->server;
    if (!server || !server->security)
        return;
    broker_security *self = security_of(broker);
    repl__broker_addresses_release(&self->brokers);
    repl__security_release(&self->shared);
    repl__free(broker->mem, self);
    server->security = NULL;
}

#include "base/listener_settings.h"

#include <stdio.h>

#include "base/text.h"

#define PREFIX "listener.name."
#define NAME_BYTES 512

static bool can_have_prefix(const char *name)
{
    return repl__starts_with(name, "ssl.") || repl__starts_with(name, "sasl.") ||
           repl__starts_with(name, "principal.builder.") ||
           repl__starts_with(name, "connections.max.reauth.");
}

/* The SETTING in a name with the prefix, or NULL. A listener may itself be named ssl. */
static const char *setting_in(const char *name)
{
    if (!name || !repl__starts_with(name, PREFIX))
        return NULL;
    const char *found = NULL;
    int64_t number = 0;
    repl__setting_id id;
    for (const char *dot = name + strlen(PREFIX); (dot = strchr(dot, '.')); dot++) {
        if (!can_have_prefix(dot + 1))
            continue;
        found = dot + 1;
        if (!repl__settings_parse(found, NULL, &id, &number, NULL))
            break;
    }
    return found;
}

bool repl__is_listener_setting(const char *name)
{
    return setting_in(name) != NULL;
}

bool repl__is_security_setting(const char *name)
{
    return can_have_prefix(name) || repl__starts_with(name, "security.") ||
           repl__starts_with(name, "authorizer.") || repl__starts_with(name, "super.user") ||
           repl__starts_with(name, "allow.everyone.") ||
           repl__starts_with(name, "delegation.token.") ||
           repl__starts_with(name, "client.quota.callback.") ||
           repl__starts_with(name, "listener.security.") || setting_in(name);
}

bool repl__setting_is_secret(repl__setting_id id)
{
    const char *name = repl__setting_row_of(id)->name;
    /* A URL can hold credentials. Kafka hides certificates that are given as text, too. */
    return id == REPL__TIER_URL || id == REPL__SSL_KEYSTORE_KEY || id == REPL__SSL_KEYSTORE_CHAIN ||
           id == REPL__SSL_TRUSTSTORE_CERTIFICATES || repl__ends_with(name, ".password") ||
           repl__ends_with(name, ".secret") || repl__ends_with(name, ".jaas.config");
}

static repl__listener_value **place_of(repl__listener_value *const *first, const char *name)
{
    repl__listener_value **place = (repl__listener_value **)first;
    while (*place && !repl__span_is_like(repl__span_of(name), (*place)->name))
        place = &(*place)->next;
    return place;
}

int repl__listener_settings_set(repl__settings *settings, const repl_allocator *mem,
                                const char *name, const char *value, repl_error *err)
{
    repl__setting_id id;
    int64_t number = 0;
    size_t name_bytes = strlen(name) + 1;
    int rc = name_bytes > NAME_BYTES
                 ? repl__fail(err, REPL_EINVAL, "the name is too long")
                 : repl__settings_parse(setting_in(name), value, &id, &number, err);
    if (rc) {
        repl__error_prefix(err, "%.150s", name);
        return rc;
    }
    repl__listener_value **place = place_of(&settings->by_listener, name);
    repl__listener_value *old = *place;
    repl__listener_value *rest = old ? old->next : NULL;
    if (value) {
        repl__span text = repl__span_trim(repl__span_of(value));
        repl__listener_value *made =
            repl__calloc(mem, 1, sizeof *made + name_bytes + text.length + 1);
        if (!made)
            return repl__fail_memory(err);
        memcpy(made->name, name, name_bytes);
        made->text = memcpy(made->name + name_bytes, text.data, text.length);
        made->number = number;
        made->next = rest;
        rest = made;
    }
    *place = rest;
    repl__free(mem, old);
    return 0;
}

const char *repl__listener_settings_find(const repl__settings *settings, const char *name)
{
    const repl__listener_value *found = *place_of(&settings->by_listener, name);
    return found ? found->text : NULL;
}

static const repl__listener_value *find(const repl_engine *engine, const char *listener,
                                        const char *mechanism, repl__setting_id id)
{
    char name[NAME_BYTES + 1];
    (void)snprintf(name, sizeof name, PREFIX "%s.%s%s%s", listener, mechanism ? mechanism : "",
                   mechanism ? "." : "", repl__setting_row_of(id)->name);
    const repl__listener_value *found = *place_of(&engine->settings.by_listener, name);
    return found || !mechanism ? found : find(engine, listener, NULL, id);
}

const char *repl__listener_setting(const repl_engine *engine, const char *listener,
                                   const char *mechanism, repl__setting_id id)
{
    const repl__listener_value *found = find(engine, listener, mechanism, id);
    return found ? found->text : repl__setting_text(engine, id);
}

int64_t repl__listener_number(const repl_engine *engine, const char *listener,
                              const char *mechanism, repl__setting_id id)
{
    const repl__listener_value *found = find(engine, listener, mechanism, id);
    return found ? found->number : repl__setting(engine, id);
}

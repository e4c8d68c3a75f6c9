#include "net/listeners.h"

#include "base/text.h"

#define DEFAULT_NAME "PLAINTEXT"

/* By REPL_PROTOCOL_*. */
static const char *const protocols[] = {"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"};

/* One item of listeners or advertised.listeners. */
typedef struct entry {
    char name[REPL__LISTENER_NAME_BYTES];
    bool is_nameless; /* And therefore named PLAINTEXT. */
    repl__span host;
    int32_t port;
} entry;

static repl__span setting(const repl_engine *engine, repl__setting_id id)
{
    return repl__span_of(repl__setting_text(engine, id));
}

static bool list_has(repl__span list, const char *name)
{
    for (repl__span item; repl__next_item(&list, &item);)
        if (repl__span_is_like(item, name))
            return true;
    return false;
}

/* Kafka holds listeners' names in capitals. */
static bool copy_name(repl__span text, char name[REPL__LISTENER_NAME_BYTES])
{
    if (text.length >= REPL__LISTENER_NAME_BYTES)
        return false;
    for (size_t i = 0; i < text.length; i++) {
        char c = text.data[i];
        if (c <= ' ' || c > '~')
            return false;
        name[i] = (char)(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
    }
    name[text.length] = '\0';
    return text.length > 0;
}

/* Cuts text at its last colon. */
static bool split_at_colon(repl__span text, repl__span *before, repl__span *after)
{
    size_t at = text.length;
    while (at && text.data[at - 1] != ':')
        at--;
    *before = repl__span_trim((repl__span){text.data, at ? at - 1 : 0});
    *after = repl__span_trim((repl__span){text.data + at, text.length - at});
    return at > 0;
}

/* Returns what is wrong, or NULL. */
static const char *parse_entry(repl__span text, entry *out)
{
    const char *colon = memchr(text.data, ':', text.length);
    size_t name_length = colon ? (size_t)(colon - text.data) : 0;
    out->is_nameless = !colon || text.length < name_length + 3 || memcmp(colon, "://", 3) != 0;
    repl__span name = repl__span_of(DEFAULT_NAME);
    if (!out->is_nameless) {
        name = (repl__span){text.data, name_length};
        text = (repl__span){colon + 3, text.length - name_length - 3};
    }
    repl__span digits;
    int64_t port = -1;
    if (!split_at_colon(text, &out->host, &digits) || !repl__parse_i64(digits, &port) || port < 0 ||
        port > UINT16_MAX)
        return "expected HOST:PORT, with a port from 0 to 65535";
    out->port = (int32_t)port;
    repl__span *host = &out->host;
    if (memchr(host->data, ' ', host->length))
        return "put commas between listeners";
    if (host->length >= 2 && host->data[0] == '[' && host->data[host->length - 1] == ']')
        *host = (repl__span){host->data + 1, host->length - 2};
    else if (memchr(host->data, ':', host->length))
        return "an IPv6 address goes in brackets";
    if (host->length >= sizeof((repl_listener *)0)->host || name.length >= sizeof out->name)
        return "a name is too long";
    return copy_name(name, out->name) ? NULL : "expected NAME://HOST:PORT";
}

/* REPL_EEND after the last. */
static int next_entry(repl__span *rest, repl__setting_id list, entry *out, repl_error *err)
{
    repl__span item;
    if (!repl__next_item(rest, &item))
        return REPL_EEND;
    const char *problem = parse_entry(item, out);
    if (!problem)
        return 0;
    return repl__fail(err, REPL_EINVAL, "%s is \"%.*s\": %s", repl__setting_row_of(list)->name,
                      (int)REPL__MIN(item.length, 200), item.data, problem);
}

static bool find_protocol(repl__span text, uint32_t *protocol)
{
    for (*protocol = 0; *protocol < REPL__COUNT(protocols); ++*protocol)
        if (repl__span_is_like(text, protocols[*protocol]))
            return true;
    return false;
}

/* Whether some setting is of use only to a listener with TLS or SASL. A mirror's key store may be
 * for its source. */
static bool expects_secure_listener(const repl_engine *engine)
{
    bool has_key = setting(engine, REPL__SSL_KEYSTORE_LOCATION).length ||
                   setting(engine, REPL__SSL_KEYSTORE_KEY).length;
    return engine->settings.by_listener || setting(engine, REPL__SASL_MECHANISMS).length ||
           repl__setting(engine, REPL__SSL_CLIENT_AUTH) ||
           (has_key && !(repl__setting(engine, REPL__SECURITY_PROTOCOL) & REPL_PROTOCOL_SSL));
}

static bool is_for_controllers(const repl_engine *engine, const char *name)
{
    return list_has(setting(engine, REPL__CONTROLLER_LISTENERS), name);
}

/* A name that is neither mapped nor a protocol's is taken for plain text only where nothing hints
 * that more was meant. */
static int protocol_of(const repl_engine *engine, const char *name, uint32_t *protocol,
                       repl_error *err)
{
    bool may_be_plain = !strstr(name, "SSL") && !strstr(name, "SASL") && !strstr(name, "TLS") &&
                        (is_for_controllers(engine, name) || !expects_secure_listener(engine));
    bool is_mapped = false;
    repl__span map = setting(engine, REPL__PROTOCOL_MAP);
    for (repl__span item, key, value; repl__next_item(&map, &item);) {
        uint32_t mapped = 0;
        if (!split_at_colon(item, &key, &value) || !find_protocol(value, &mapped))
            return repl__fail(err, REPL_EINVAL,
                              "listener.security.protocol.map has \"%.*s\": expected "
                              "NAME:PROTOCOL, with PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL",
                              (int)REPL__MIN(item.length, 200), item.data);
        may_be_plain &= mapped == REPL_PROTOCOL_PLAINTEXT;
        if (!repl__span_is_like(key, name))
            continue;
        if (is_mapped && mapped != *protocol)
            return repl__fail(err, REPL_EINVAL, "listener.security.protocol.map has %s twice",
                              name);
        is_mapped = true;
        *protocol = mapped;
    }
    if (is_mapped || find_protocol(repl__span_of(name), protocol))
        return 0;
    *protocol = REPL_PROTOCOL_PLAINTEXT;
    if (may_be_plain)
        return 0;
    return repl__fail(err, REPL_EINVAL,
                      "listener %s has no protocol: add it to listener.security.protocol.map",
                      name);
}

/* How many listeners have this name; with NULL, how many are not for controllers. last, which may
 * be NULL, gets the last of them. Entries that do not parse are left out. */
static size_t count_listeners(const repl_engine *engine, const char *name, entry *last)
{
    size_t count = 0;
    entry each;
    repl__span rest = setting(engine, REPL__LISTENERS);
    for (repl__span item; repl__next_item(&rest, &item);) {
        if (parse_entry(item, &each) ||
            (name ? strcmp(each.name, name) != 0 : is_for_controllers(engine, each.name)))
            continue;
        count++;
        if (last)
            *last = each;
    }
    return count;
}

static int name_inter_broker(const repl_engine *engine, char name[REPL__LISTENER_NAME_BYTES],
                             repl_error *err)
{
    repl__span given = setting(engine, REPL__INTER_BROKER_LISTENER);
    repl__span protocol = setting(engine, REPL__INTER_BROKER_PROTOCOL);
    entry only;
    if (given.length && protocol.length)
        return repl__fail(err, REPL_EINVAL,
                          "set only one of inter.broker.listener.name and "
                          "security.inter.broker.protocol");
    if (!given.length)
        given = protocol;
    if (!given.length)
        given = repl__span_of(count_listeners(engine, NULL, &only) == 1 ? only.name : DEFAULT_NAME);
    if (!copy_name(given, name))
        return repl__fail(err, REPL_EINVAL, "inter.broker.listener.name is not a listener's name");
    return 0;
}

int repl__dial_listener(const repl_engine *engine, repl__dial_role role,
                        char name[REPL__LISTENER_NAME_BYTES], uint32_t *protocol, repl_error *err)
{
    repl__span controllers = setting(engine, REPL__CONTROLLER_LISTENERS);
    repl__span first;
    int rc = 0;
    if (role == REPL__DIAL_AS_CLIENT) {
        name[0] = '\0';
        *protocol = (uint32_t)repl__setting(engine, REPL__SECURITY_PROTOCOL);
        return 0;
    }
    if (role == REPL__DIAL_AS_PEER || !repl__next_item(&controllers, &first))
        rc = name_inter_broker(engine, name, err);
    else if (!copy_name(first, name))
        rc = repl__fail(err, REPL_EINVAL, "controller.listener.names has no listener's name");
    return rc ? rc : protocol_of(engine, name, protocol, err);
}

/* A listener's name may have dots. One that has a protocol may be another node's, whose file has
 * the same lines. */
static bool is_for_some_listener(const repl_engine *engine, const char *prefixed)
{
    const char *start = prefixed + strlen("listener.name.");
    char name[REPL__LISTENER_NAME_BYTES];
    uint32_t protocol = 0;
    for (const char *dot = start; (dot = strchr(dot, '.')); dot++)
        if (copy_name((repl__span){start, (size_t)(dot - start)}, name) &&
            !protocol_of(engine, name, &protocol, NULL))
            return true;
    return false;
}

static int check_prefixes(const repl_engine *engine, repl_error *err)
{
    for (const repl__listener_value *each = engine->settings.by_listener; each; each = each->next)
        if (!is_for_some_listener(engine, each->name))
            return repl__fail(err, REPL_EINVAL,
                              "%.200s is for no listener in listener.security.protocol.map: "
                              "correct or remove it",
                              each->name);
    return 0;
}

static int check_bound(const repl_engine *engine, repl_error *err)
{
    bool is_controller = list_has(setting(engine, REPL__PROCESS_ROLES), "controller");
    repl__span rest = setting(engine, REPL__LISTENERS);
    entry each;
    int rc = 0;
    for (size_t count = 1; !(rc = next_entry(&rest, REPL__LISTENERS, &each, err)); count++) {
        uint32_t protocol = 0;
        if (count > REPL__MOST_LISTENERS)
            return repl__fail(err, REPL_EINVAL, "there are over %d listeners",
                              REPL__MOST_LISTENERS);
        if (count_listeners(engine, each.name, NULL) > 1)
            return repl__fail(err, REPL_EINVAL,
                              "listeners has %s twice: each needs a name of its own, as in "
                              "NAME://HOST:PORT",
                              each.name);
        if (!is_controller && is_for_controllers(engine, each.name))
            return repl__fail(err, REPL_EINVAL,
                              "listener %s is in controller.listener.names, but process.roles has "
                              "no controller",
                              each.name);
        if ((rc = protocol_of(engine, each.name, &protocol, err)))
            return rc;
        if (each.is_nameless && protocol == REPL_PROTOCOL_PLAINTEXT &&
            count_listeners(engine, NULL, NULL) == 1 && expects_secure_listener(engine))
            return repl__fail(err, REPL_EINVAL,
                              "the settings are for TLS or SASL, so the address to listen on needs "
                              "a name, as in SASL_SSL://HOST:PORT or PLAINTEXT://HOST:PORT");
    }
    return rc == REPL_EEND ? check_prefixes(engine, err) : rc;
}

static int check_roles(const repl_engine *engine, char inter_broker[REPL__LISTENER_NAME_BYTES],
                       repl_error *err)
{
    char controller[REPL__LISTENER_NAME_BYTES];
    uint32_t protocol = 0;
    if (!count_listeners(engine, NULL, NULL))
        return repl__fail(err, REPL_EINVAL, "the address to listen on is empty");
    int rc = repl__dial_listener(engine, REPL__DIAL_TO_CONTROLLER, controller, &protocol, err);
    if (rc || (rc = name_inter_broker(engine, inter_broker, err)))
        return rc;
    if (list_has(setting(engine, REPL__PROCESS_ROLES), "controller") &&
        !(is_for_controllers(engine, controller) && count_listeners(engine, controller, NULL)))
        return repl__fail(err, REPL_EINVAL,
                          "a controller needs an entry in listeners that is the first of "
                          "controller.listener.names");
    if (!count_listeners(engine, inter_broker, NULL) || is_for_controllers(engine, inter_broker))
        return repl__fail(err, REPL_EINVAL,
                          "inter.broker.listener.name is \"%s\": it must name one of the broker's "
                          "listeners",
                          inter_broker);
    return 0;
}

/* Makes an entry of advertised.listeners bear the name of the listener that it is for. Where the
 * broker has only one, the entry needs just the same protocol, or no name. */
static int match_advertised(const repl_engine *engine, entry *advertised, repl_error *err)
{
    if (count_listeners(engine, advertised->name, NULL))
        return 0;
    entry only;
    uint32_t own = 0;
    uint32_t other = 0;
    bool matches = count_listeners(engine, NULL, &only) == 1 &&
                   !is_for_controllers(engine, advertised->name) &&
                   (advertised->is_nameless ||
                    (!protocol_of(engine, only.name, &own, NULL) &&
                     !protocol_of(engine, advertised->name, &other, NULL) && own == other));
    if (!matches)
        return repl__fail(err, REPL_EINVAL, "advertised.listeners has %s, which listeners lacks",
                          advertised->name);
    memcpy(advertised->name, only.name, strlen(only.name) + 1);
    return 0;
}

static int add_advertised(const repl_engine *engine, repl_listener *listener, repl_error *err)
{
    repl__span rest = setting(engine, REPL__ADVERTISED_LISTENERS);
    entry each;
    int rc = 0;
    while (!(rc = next_entry(&rest, REPL__ADVERTISED_LISTENERS, &each, err)) &&
           !(rc = match_advertised(engine, &each, err))) {
        if (strcmp(each.name, listener->name) != 0)
            continue;
        if (listener->flags & REPL_LISTENER_ADVERTISED)
            return repl__fail(err, REPL_EINVAL, "advertised.listeners has two addresses for %s",
                              each.name);
        listener->flags |= REPL_LISTENER_ADVERTISED;
        listener->advertised_port = each.port;
        memset(listener->advertised_host, 0, sizeof listener->advertised_host);
        memcpy(listener->advertised_host, each.host.data, each.host.length);
    }
    return rc == REPL_EEND ? 0 : rc;
}

int repl_engine_listener_at(const repl_engine *engine, size_t index, repl_listener *out,
                            repl_error *err)
{
    if (!engine || !out)
        return repl__fail(err, REPL_EINVAL, "the engine or the listener is NULL");
    char inter_broker[REPL__LISTENER_NAME_BYTES];
    int rc = check_bound(engine, err);
    if (rc || (rc = check_roles(engine, inter_broker, err)))
        return rc;
    repl__span rest = setting(engine, REPL__LISTENERS);
    entry found;
    do
        rc = next_entry(&rest, REPL__LISTENERS, &found, err);
    while (!rc && index-- > 0);
    if (rc)
        return rc;
    repl_listener listener = {
        .size = sizeof listener,
        .flags = (is_for_controllers(engine, found.name) ? REPL_LISTENER_CONTROLLER : 0) |
                 (strcmp(found.name, inter_broker) != 0 ? 0 : REPL_LISTENER_INTER_BROKER),
        .port = found.port,
        .advertised_port = found.port,
    };
    memcpy(listener.name, found.name, strlen(found.name));
    memcpy(listener.host, found.host.data, found.host.length);
    memcpy(listener.advertised_host, found.host.data, found.host.length);
    if ((rc = protocol_of(engine, found.name, &listener.protocol, err)) ||
        (rc = add_advertised(engine, &listener, err)))
        return rc;
    return repl__struct_out(out, &listener, sizeof listener, err);
}

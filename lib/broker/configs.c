#include "broker/configs.h"

#include <stdio.h>

#include "base/listener_settings.h"
#include "broker/image.h"
#include "broker/log_dirs.h"

#define MOST_NAME_BYTES 100

#define LIMIT(own_name, kind, low, high)                                                           \
    {                                                                                              \
        .name = (own_name), .type = REPL__CONFIG_##kind, .least = (low), .most = (high)            \
    }

/* Numbers that a Java broker takes while it runs, with its limits. librepl has only some of them,
 * and repl__broker_setting_is_dynamic says which of those it takes too. */
static const repl__config_def java_defs[] = {
    LIMIT("background.threads", INT, 1, INT32_MAX),
    LIMIT("follower.replication.throttled.rate", LONG, 0, INT64_MAX),
    LIMIT("leader.replication.throttled.rate", LONG, 0, INT64_MAX),
    LIMIT("log.cleaner.backoff.ms", LONG, 0, INT64_MAX),
    LIMIT("log.cleaner.dedupe.buffer.size", LONG, 1, INT64_MAX),
    LIMIT("log.cleaner.io.buffer.size", INT, 0, INT32_MAX),
    LIMIT("log.cleaner.threads", INT, 0, INT32_MAX),
    LIMIT("max.connection.creation.rate", INT, 0, INT32_MAX),
    LIMIT("max.connections", INT, 0, INT32_MAX),
    LIMIT("max.connections.per.ip", INT, 0, INT32_MAX),
    LIMIT("num.io.threads", INT, 1, INT32_MAX),
    LIMIT("num.network.threads", INT, 1, INT32_MAX),
    LIMIT("num.recovery.threads.per.data.dir", INT, 1, INT32_MAX),
    LIMIT("num.replica.fetchers", INT, 1, INT32_MAX),
    LIMIT("producer.id.expiration.ms", INT, 1, INT32_MAX),
    LIMIT("remote.fetch.max.wait.ms", INT, 1, INT32_MAX),
    LIMIT("remote.list.offsets.request.timeout.ms", LONG, 1, INT64_MAX),
    LIMIT("remote.log.manager.copier.thread.pool.size", INT, 1, INT32_MAX),
    LIMIT("remote.log.manager.copy.max.bytes.per.second", LONG, 1, INT64_MAX),
    LIMIT("remote.log.manager.fetch.max.bytes.per.second", LONG, 1, INT64_MAX),
    LIMIT("remote.log.reader.threads", INT, 1, INT32_MAX),
    LIMIT("replica.alter.log.dirs.io.max.bytes.per.second", LONG, 0, INT64_MAX),
    LIMIT("sasl.kerberos.min.time.before.relogin", LONG, INT64_MIN, INT64_MAX),
    {.name = "listener.security.protocol.map", .type = REPL__CONFIG_STRING},
    {.name = "listeners", .type = REPL__CONFIG_LIST},
    {.name = "max.connections.per.ip.overrides", .type = REPL__CONFIG_STRING},
};

static const repl__config_def *java_def(repl__span name)
{
    for (size_t i = 0; i < REPL__COUNT(java_defs); i++)
        if (repl__span_is(name, java_defs[i].name))
            return &java_defs[i];
    return NULL;
}

/* Which of librepl's settings a name stands for, in any unit. */
static bool find_setting(repl__span name, repl__setting_id *id)
{
    char text[MOST_NAME_BYTES];
    int64_t number = 0;
    (void)snprintf(text, sizeof text, "%.*s", (int)REPL__MIN(name.length, sizeof text), name.data);
    return strlen(text) == name.length && !repl__settings_parse(text, NULL, id, &number, NULL);
}

static bool is_own_name(const repl__broker *broker, repl__span name)
{
    int64_t id = 0;
    return repl__parse_i64(name, &id) && id == broker->id;
}

/* A Java broker takes new keys, certificates and credentials while it runs. */
static bool is_about_security(repl__span name)
{
    static const char *const starts[] = {"ssl.", "sasl.", "listener.name.",
                                         "principal.builder.class"};
    for (size_t i = 0; i < REPL__COUNT(starts); i++)
        if (repl__span_starts_with(name, starts[i]))
            return true;
    return false;
}

static int check_cordons(const repl__broker *broker, repl__span resource,
                         const repl__alterable_config *change, repl_error *err)
{
    if (!repl__span_is(change->name, repl__setting_row_of(REPL__CORDONED_LOG_DIRS)->name) ||
        change->operation == REPL__CONFIG_DELETE)
        return 0;
    if (!resource.length)
        return repl__reject(err, KAFKA_INVALID_REQUEST, "cordoned.log.dirs is set for each broker");
    return is_own_name(broker, resource) ? repl__log_dirs_check_cordons(broker, change->value, err)
                                         : 0;
}

/* may_be_java: the resource covers other brokers too, which may be Kafka's. */
static int check_change(const repl__alterable_config *change, bool may_be_java, repl_error *err)
{
    repl__span name = change->name;
    int shown = (int)REPL__MIN(name.length, MOST_NAME_BYTES);
    if (change->operation == REPL__CONFIG_DELETE || !change->value.data)
        return 0;
    if (repl__config_def_named(REPL_META_RESOURCE_BROKER, name))
        return repl__config_check(REPL_META_RESOURCE_BROKER, name, change->value, err);
    const repl__config_def *of_topic = repl__config_def_named(REPL_META_RESOURCE_TOPIC, name);
    if (of_topic)
        return repl__reject(err, KAFKA_INVALID_REQUEST, "%s is a topic's setting%s%s",
                            of_topic->name,
                            of_topic->broker_name ? "; a broker's default for it is " : "",
                            of_topic->broker_name ? of_topic->broker_name : "");
    const repl__config_def *def = java_def(name);
    repl__setting_id id;
    bool is_ours = find_setting(name, &id);
    bool is_dynamic = is_ours && repl__broker_setting_is_dynamic(id);
    bool is_for_java = def ? is_ours : is_about_security(name);
    if (!is_dynamic && (is_for_java ? !may_be_java : is_ours))
        return repl__reject(err, KAFKA_INVALID_REQUEST,
                            "Cannot update these configs dynamically: %.*s", shown, name.data);
    int rc = def ? repl__config_check_value(def, change->value, err) : 0;
    if (rc || !is_dynamic)
        return rc;
    char value[MOST_NAME_BYTES];
    int64_t number = 0;
    repl_error cause = REPL__ERROR_INIT;
    (void)snprintf(value, sizeof value, "%.*s", (int)REPL__MIN(change->value.length, sizeof value),
                   change->value.data);
    if (repl__settings_parse(repl__setting_row_of(id)->name, value, &id, &number, &cause))
        return repl__reject(err, KAFKA_INVALID_REQUEST, "%s", cause.message);
    return 0;
}

int repl__broker_check_alteration(const repl__broker *broker,
                                  const repl__alterable_resource *resource, repl_error *err)
{
    if (resource->kind == REPL_META_RESOURCE_BROKER_LOGGER)
        return repl__reject(err, KAFKA_INVALID_REQUEST, "a librepl broker has no loggers");
    if (resource->kind != REPL_META_RESOURCE_BROKER)
        return 0;
    bool may_be_java = resource->name.length
                           ? !is_own_name(broker, resource->name)
                           : repl_meta_image_count(broker->image, REPL_META_REGISTER_BROKER) > 1;
    /* No node would apply such a setting, and some would keep a node from starting again. */
    may_be_java &= !repl__broker_has_own_defaults(broker);
    int rc = 0;
    for (size_t i = 0; !rc && i < resource->configs.count; i++)
        if (!(rc = check_change(&resource->configs.items[i], may_be_java, err)))
            rc = check_cordons(broker, resource->name, &resource->configs.items[i], err);
    if (rc && repl__error_is_wanted(err))
        err->kafka_code = KAFKA_INVALID_REQUEST;
    return rc;
}

typedef struct config_walk {
    const repl__broker *broker;
    repl__config_scope scope;
    repl__overrides in_force; /* The settings of the topic, or of any topic that has none. */
    repl__config_visitor visit;
    void *user;
} config_walk;

static void add_value(repl__config_chain *chain, const char *name, repl__span value, int source)
{
    chain->values[chain->count++] = (struct repl__config_value){name, value, (int8_t)source};
}

static void add_dynamic(const config_walk *walk, int kind, repl__span resource, int source,
                        repl__described_config *config)
{
    repl__span value =
        repl__config_value_of(walk->scope.entries, kind, resource, repl__span_of(config->name));
    if (value.data)
        add_value(&config->chain, config->name, config->is_sensitive ? (repl__span){0} : value,
                  source);
}

/* A default can depend on how the node runs, so one that is in force is read from what the logs are
 * given. With a null topic this is the broker's setting. */
static int visit_topic_setting(const config_walk *walk, repl__span topic,
                               const repl__config_def *def)
{
    repl__described_config config = {.name = topic.data ? def->name : def->broker_name,
                                     .type = def->type};
    repl__config_chain *chain = &config.chain;
    repl__topic_config_chain(&walk->scope, topic, def, chain);
    if (def->is_internal && chain->count == 1)
        return 0;
    if (chain->values[0].source >= REPL__SOURCE_STATIC &&
        !repl__settings_format(&walk->scope.engine->settings, &walk->in_force, def->name,
                               chain->static_text, sizeof chain->static_text, NULL))
        chain->values[0].value = repl__span_of(chain->static_text);
    return walk->visit(walk->user, &config);
}

static int visit_topic_settings(config_walk *walk, const char *topic, repl_error *err)
{
    size_t count = 0;
    const repl__config_def *defs = repl__config_defs(REPL_META_RESOURCE_TOPIC, &count);
    int rc = repl__broker_topic_settings(walk->broker, topic ? topic : "", &walk->in_force, err);
    for (size_t i = 0; !rc && i < count; i++)
        if (topic || defs[i].broker_name)
            rc =
                visit_topic_setting(walk, topic ? repl__span_of(topic) : (repl__span){0}, &defs[i]);
    repl__overrides_release(&walk->in_force, walk->broker->mem);
    return rc;
}

static int type_of(const repl__setting_row *row)
{
    const repl__config_def *def = java_def(repl__span_of(row->name));
    if (def)
        return def->type;
    if (row->kind == REPL__KIND_NUMBER)
        return row->most > INT32_MAX ? REPL__CONFIG_LONG : REPL__CONFIG_INT;
    return row->kind == REPL__KIND_BOOL ? REPL__CONFIG_BOOLEAN : REPL__CONFIG_STRING;
}

/* name is the setting's own, or another for the same value. */
static int visit_broker_setting(const config_walk *walk, repl__span own_name, repl__setting_id id,
                                const char *name)
{
    const repl_engine *engine = walk->scope.engine;
    const repl__setting_row *row = repl__setting_row_of(id);
    repl__described_config config = {.name = name,
                                     .type = type_of(row),
                                     .is_read_only = !repl__broker_setting_is_dynamic(id),
                                     .is_sensitive = repl__setting_is_secret(id)};
    repl__config_chain *chain = &config.chain;
    if (!config.is_read_only) {
        add_dynamic(walk, REPL_META_RESOURCE_BROKER, own_name, REPL__SOURCE_BROKER, &config);
        add_dynamic(walk, REPL_META_RESOURCE_BROKER, repl__span_of(""), REPL__SOURCE_CLUSTER,
                    &config);
    }
    repl__span given = own_name;
    if (row->kind == REPL__KIND_TEXT)
        given = repl__span_of(repl__setting_text(engine, id));
    else if (id != REPL__NODE_ID &&
             !repl__settings_format(&engine->settings, NULL, name, chain->static_text,
                                    sizeof chain->static_text, NULL))
        given = repl__span_of(chain->static_text);
    if (id == REPL__NODE_ID || repl__setting_was_set(engine, id))
        add_value(chain, name, config.is_sensitive ? (repl__span){0} : given, REPL__SOURCE_STATIC);
    if (id != REPL__NODE_ID)
        add_value(chain, name,
                  config.is_sensitive ? (repl__span){0} : repl__span_of(repl__setting_default(row)),
                  REPL__SOURCE_DEFAULT);
    return walk->visit(walk->user, &config);
}

/* Visits what the image holds for a broker or for the cluster. As in Kafka, a setting whose type is
 * not known might be a password. With own_name, it leaves out what has been visited already. */
static int visit_stored(const config_walk *walk, repl__span resource, repl__span own_name)
{
    const repl__entries *entries = walk->scope.entries;
    const repl_meta_record *entry;
    int rc = 0;
    for (size_t i = 0;
         !rc && (entry = repl__entries_config_at(entries, REPL_META_RESOURCE_BROKER, resource, i));
         i++) {
        repl__span name = ((const repl__config_record *)entry->body)->name;
        const repl__config_def *def = repl__config_def_named(REPL_META_RESOURCE_BROKER, name);
        repl__setting_id id;
        bool is_ours = find_setting(name, &id) && id >= REPL__TOPIC_SETTING_COUNT;
        bool is_overridden =
            own_name.data && !resource.length &&
            repl__config_value_of(entries, REPL_META_RESOURCE_BROKER, own_name, name).data;
        if (!resource.length &&
            repl__is_unasked_default(&walk->scope,
                                     ((const repl__config_record *)entry->body)->value))
            continue;
        if (own_name.data && (def || is_ours || is_overridden))
            continue;
        def = def ? def : java_def(name);
        repl__described_config config = {.name = name.data};
        config.type = def ? (int)def->type : is_ours ? type_of(repl__setting_row_of(id)) : 0;
        config.is_sensitive = !config.type || (is_ours && repl__setting_is_secret(id));
        config.is_read_only = !def;
        if (resource.length)
            add_dynamic(walk, REPL_META_RESOURCE_BROKER, resource, REPL__SOURCE_BROKER, &config);
        add_dynamic(walk, REPL_META_RESOURCE_BROKER, repl__span_of(""), REPL__SOURCE_CLUSTER,
                    &config);
        rc = walk->visit(walk->user, &config);
    }
    return rc;
}

static int visit_broker(config_walk *walk, repl_error *err)
{
    char text[16];
    (void)snprintf(text, sizeof text, "%d", walk->broker->id);
    repl__span own_name = repl__span_of(text);
    int rc = visit_topic_settings(walk, NULL, err);
    for (int i = REPL__TOPIC_SETTING_COUNT; !rc && i < REPL__SETTING_COUNT; i++) {
        repl__setting_id id = (repl__setting_id)i;
        rc = visit_broker_setting(walk, own_name, id, repl__setting_row_of(id)->name);
    }
    if (!rc)
        rc = visit_broker_setting(walk, own_name, REPL__NODE_ID, "broker.id");
    if (!rc)
        rc = visit_stored(walk, own_name, own_name);
    return rc ? rc : visit_stored(walk, repl__span_of(""), own_name);
}

static void add_inherited(const config_walk *walk, const repl__config_def *def,
                          repl__config_chain *chain)
{
    const repl_engine *engine = walk->scope.engine;
    repl__setting_id id;
    if (find_setting(repl__span_of(def->broker_name), &id) && repl__setting_was_set(engine, id) &&
        !repl__settings_format(&engine->settings, NULL, def->broker_name, chain->static_text,
                               sizeof chain->static_text, NULL))
        add_value(chain, def->broker_name, repl__span_of(chain->static_text), REPL__SOURCE_STATIC);
    add_value(chain, def->broker_name, repl__span_of(def->default_value), REPL__SOURCE_DEFAULT);
}

/* For a group or a client metrics subscription. */
static int visit_plain(const config_walk *walk, int kind, repl__span name)
{
    size_t count = 0;
    const repl__config_def *defs = repl__config_defs(kind, &count);
    int rc = 0;
    for (const repl__config_def *def = defs; !rc && def < defs + count; def++) {
        repl__described_config config = {.name = def->name, .type = def->type};
        add_dynamic(walk, kind, name,
                    kind == REPL_META_RESOURCE_GROUP ? REPL__SOURCE_GROUP
                                                     : REPL__SOURCE_CLIENT_METRICS,
                    &config);
        if (def->is_internal && !config.chain.count)
            continue;
        if (def->broker_name)
            add_inherited(walk, def, &config.chain);
        else if (!config.chain.count)
            add_value(&config.chain, def->name,
                      def->default_value ? repl__span_of(def->default_value) : (repl__span){0},
                      REPL__SOURCE_DEFAULT);
        rc = walk->visit(walk->user, &config);
    }
    return rc;
}

static int visit_topic(config_walk *walk, repl__span name, repl_error *err)
{
    if (!repl__topic_name_valid(name))
        return repl__reject(err, KAFKA_INVALID_TOPIC_EXCEPTION, "that is no legal topic name");
    const repl__topic *topic = repl__topic_named(walk->broker, name);
    if (!topic)
        return repl__reject(err, KAFKA_UNKNOWN_TOPIC_OR_PARTITION, "there is no topic %.*s",
                            (int)name.length, name.data);
    return visit_topic_settings(walk, topic->name, err);
}

int repl__broker_describe_configs(const repl__broker *broker, int kind, repl__span name,
                                  repl__config_visitor visit, void *user, repl_error *err)
{
    config_walk walk = {.broker = broker,
                        .scope = {broker->engine, &broker->settings, &broker->image->state.entries,
                                  broker->id, repl__broker_has_own_defaults(broker)},
                        .visit = visit,
                        .user = user};
    switch (kind) {
    case REPL_META_RESOURCE_TOPIC:
        return visit_topic(&walk, name, err);
    case REPL_META_RESOURCE_BROKER:
    case REPL_META_RESOURCE_BROKER_LOGGER:
        if (kind == REPL_META_RESOURCE_BROKER && !name.length)
            return visit_stored(&walk, repl__span_of(""), (repl__span){0});
        if (!is_own_name(broker, name))
            return repl__reject(err, KAFKA_INVALID_REQUEST,
                                "this is broker %d, and a broker describes only itself",
                                broker->id);
        return kind == REPL_META_RESOURCE_BROKER ? visit_broker(&walk, err) : 0;
    case REPL_META_RESOURCE_GROUP:
    case REPL_META_RESOURCE_CLIENT_METRICS:
        return name.length ? visit_plain(&walk, kind, name)
                           : repl__reject(err, KAFKA_INVALID_REQUEST, "the resource has no name");
    default:
        return repl__reject(err, KAFKA_INVALID_REQUEST, "there are no resources of type %d", kind);
    }
}

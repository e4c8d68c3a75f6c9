/* The engine's settings, from a properties file. A Kafka broker's file must mean what it means to
 * Kafka, which ignores the names that only a topic has. Any other file may use either name. */
#include "base/engine.h"
#include "base/listener_settings.h"
#include "base/setting_names.h"
#include "base/text.h"

#define PROPERTIES_MOST_BYTES (16 << 20)
#define SEPARATE_THEM                                                                              \
    "start that on a line of its own, and end the line before it with no backslash"

/* The last value that the file gives under one name. */
typedef struct assignment {
    repl__setting_id id;
    int line;
    int64_t number;
    char *name, *text;
} assignment;

typedef struct settings_file {
    repl_engine *engine;
    const char *path;
    bool has_broker_key, has_own_key, has_providers, is_for_controller;
    assignment *assignments;
    size_t count, capacity;
} settings_file;

static bool is_one_of(const char *name, const char *list)
{
    repl__span rest = repl__span_of(list);
    repl__span item;
    while (repl__next_item(&rest, &item))
        if (repl__span_is(item, name))
            return true;
    return false;
}

static bool is_broker_file(const settings_file *file)
{
    return file->has_broker_key ||
           (!file->has_own_key &&
            is_one_of(repl__path_name(file->path), "server.properties,broker.properties"));
}

/* The other topic settings with one name have it in a broker's file too. */
static bool is_topic_only(const char *name, const repl__setting_row *row)
{
    return (row->broker_name && strcmp(name, row->name) == 0) ||
           is_one_of(name, "remote.storage.enable,remote.log.copy.disable,"
                           "remote.log.delete.on.disable,leader.replication.throttled.replicas,"
                           "follower.replication.throttled.replicas");
}

static int survey_property(void *context, const char *key, const char *value, int line,
                           repl_error *err)
{
    settings_file *file = context;
    const repl_allocator *mem = &file->engine->env.mem;
    repl__span trimmed = repl__span_trim(repl__span_of(value));
    file->has_own_key |= repl__starts_with(key, "repl.");
    file->has_broker_key |=
        trimmed.length && is_one_of(key, "process.roles,controller.quorum.voters,"
                                         "controller.quorum.bootstrap.servers,"
                                         "controller.listener.names,zookeeper.connect");
    file->has_providers |= trimmed.length && strcmp(key, "config.providers") == 0;
    file->is_for_controller |= strcmp(key, "process.roles") == 0 && is_one_of("controller", value);
    assignment found = {.line = line};
    /* What does not parse is reported when it is applied. */
    if (repl__settings_parse(key, value, &found.id, &found.number, NULL))
        return 0;
    size_t at = 0;
    while (at < file->count && strcmp(file->assignments[at].name, key) != 0)
        at++;
    if (repl__grow(mem, &file->assignments, &file->capacity, at + 1, sizeof found))
        return repl__fail_memory(err);
    if (at < file->count) {
        repl__free(mem, file->assignments[at].name);
        repl__free(mem, file->assignments[at].text);
    } else {
        file->count++;
    }
    found.name = repl__strdup(mem, key);
    found.text = repl__strndup(mem, trimmed.data, trimmed.length);
    file->assignments[at] = found;
    return found.name && found.text ? 0 : repl__fail_memory(err);
}

static int check_names_agree(const settings_file *file, repl_error *err)
{
    for (size_t later = 1; later < file->count; later++) {
        const assignment *b = &file->assignments[later];
        bool is_text = repl__setting_row_of(b->id)->kind == REPL__KIND_TEXT;
        for (const assignment *a = file->assignments; a < b; a++) {
            if (a->id == b->id &&
                (is_text ? strcmp(a->text, b->text) != 0 : a->number != b->number))
                return repl__fail(err, REPL_EINVAL,
                                  "%s=%.60s on line %d and %s=%.60s on line %d give one setting "
                                  "different values; keep one of them",
                                  a->name, a->text, a->line, b->name, b->text, b->line);
        }
    }
    return 0;
}

static bool is_ascii(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return !*text;
}

/* `unknown` is the table's own message, which quotes the name, or NULL. */
static int refuse_name(const char *key, const char *value, int line, const char *unknown,
                       repl_error *err)
{
    const char *meant = NULL;
    (void)repl__resembles_security_setting(key, &meant);
    const char *rest = meant ? strstr(key, meant) : NULL;
    bool is_hidden = repl__name_may_hold_secret(key, value);
    const char *cause = "its name is not known";
    if (!is_ascii(key))
        cause = "its name has a character that is not ASCII, such as a byte order mark or a "
                "no-break space";
    else if (is_hidden && rest && rest[strlen(meant)])
        cause = "its name has no = after it";
    else if (!is_hidden && unknown)
        cause = unknown;
    bool suggests = meant && cause != unknown;
    return repl__fail(err, REPL_EINVAL, "line %d: a security setting cannot be ignored: %s%s%s%s",
                      line, cause, suggests ? "; did you mean \"" : "", suggests ? meant : "",
                      suggests ? "\"?" : "");
}

static int set_property(const settings_file *file, const char *key, const char *value, int line,
                        repl_error *err)
{
    repl_error cause = REPL__ERROR_INIT;
    int rc = repl_engine_set(file->engine, key, value, &cause);
    if (!rc)
        return 0;
    if (rc == REPL_ENOTFOUND)
        return refuse_name(key, value, line, cause.message, err);
    repl__error_prefix(&cause, "line %d", line);
    return repl__error_copy(err, &cause);
}

static bool is_part_of_jaas(const char *key)
{
    return is_one_of(key, "required,username,password") || repl__starts_with(key, "user_") ||
           repl__ends_with(key, "LoginModule");
}

/* Why the line, if it were taken as it stands, could let in more than the file's author or Kafka
 * would, or put a password where it is shown. Otherwise NULL. */
static const char *find_hazard(const settings_file *file, const char *key, const char *value)
{
    if (is_part_of_jaas(key))
        return "it is part of a sasl.jaas.config: end the line before it with a backslash, and no "
               "blank after that";
    if (file->is_for_controller && value[0] &&
        is_one_of(key, "create.topic.policy.class.name,alter.config.policy.class.name"))
        return "a policy class cannot be run, and cannot be ignored";
    repl__setting_id id;
    int64_t number = 0;
    bool is_prefixed = repl__is_listener_setting(key);
    if (!is_prefixed && repl__settings_parse(key, NULL, &id, &number, NULL))
        return NULL;
    if (is_prefixed && is_broker_file(file) && strpbrk(key, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
        return "Kafka ignores a listener's setting that has capitals: write it in lower case, or "
               "remove it";
    if (!repl__ends_with(key, ".jaas.config") &&
        (strstr(value, ".password=") || strstr(value, ".jaas.config=")))
        return "its value takes in another setting: " SEPARATE_THEM;
    if (strstr(value, "PRIVATE KEY-----") && !repl__ends_with(key, "ssl.keystore.key") &&
        !strstr(key, ".certificate"))
        return "its value is a private key, which belongs in ssl.keystore.key";
    const char *placeholder = file->has_providers ? strstr(value, "${") : NULL;
    if (placeholder && placeholder[strcspn(placeholder, ":}")] == ':')
        return "config providers are not supported: give the value itself";
    return NULL;
}

static int check_property(void *context, const char *key, const char *value, int line,
                          repl_error *err)
{
    const char *joined = is_part_of_jaas(key) ? NULL : repl__setting_in_value(key, value);
    if (joined)
        return repl__fail(err, REPL_EINVAL,
                          "line %d: its value takes in another setting, %s: " SEPARATE_THEM, line,
                          joined);
    const char *hazard = find_hazard(context, key, value);
    return hazard ? repl__fail(err, REPL_EINVAL, "line %d: %s", line, hazard) : 0;
}

/* A line that is appended to a file with no final newline may land in a comment. */
static int check_comments(repl__span text, repl_error *err)
{
    repl__span line;
    for (int number = 1; repl__next_line(&text, &line); number++) {
        line = repl__span_trim(line);
        bool is_comment = line.length && (line.data[0] == '#' || line.data[0] == '!');
        const char *joined = is_comment ? repl__setting_joined_to_comment(line) : NULL;
        if (joined)
            return repl__fail(err, REPL_EINVAL,
                              "line %d: its comment runs into %s: start that on a line of its own, "
                              "or put a blank before it to leave it out",
                              number, joined);
    }
    return 0;
}

static int apply_property(void *context, const char *key, const char *value, int line,
                          repl_error *err)
{
    const settings_file *file = context;
    repl_error cause = REPL__ERROR_INIT;
    repl__setting_id id;
    int64_t number;
    const char *meant;
    int rc = repl__settings_parse(key, value, &id, &number, &cause);
    if (rc == REPL_ENOTFOUND && repl__is_security_setting(key))
        return set_property(file, key, value, line, err);
    if (rc == REPL_ENOTFOUND && repl__resembles_security_setting(key, &meant))
        return refuse_name(key, value, line, NULL, err);
    if (rc == REPL_ENOTFOUND) {
        repl__say(file->engine, REPL_LEVEL_WARNING, "%s: line %d is ignored: %s", file->path, line,
                  repl__name_may_hold_secret(key, value) ? "it names no setting" : cause.message);
        return 0;
    }
    const repl__setting_row *row = repl__setting_row_of(id);
    if (is_broker_file(file) && is_topic_only(key, row)) {
        repl__say(file->engine, REPL_LEVEL_WARNING,
                  "%s: line %d is ignored, as Kafka ignores it: %s is a topic's setting, and this "
                  "is a broker's file%s%s",
                  file->path, line, key, row->broker_name ? ", where its name is " : "",
                  row->broker_name ? row->broker_name : "");
        return 0;
    }
    return set_property(file, key, value, line, err);
}

static int apply_text(repl_engine *engine, const char *path, repl__span text, repl_error *err)
{
    const repl_allocator *mem = &engine->env.mem;
    settings_file file = {.engine = engine, .path = path};
    int rc = repl__properties_parse(mem, text, survey_property, &file, err);
    /* These come first, since the later messages quote values. */
    if (!rc)
        rc = repl__properties_parse(mem, text, check_property, &file, err);
    if (!rc)
        rc = check_comments(text, err);
    if (!rc && !is_broker_file(&file))
        rc = check_names_agree(&file, err);
    if (!rc)
        rc = repl__properties_parse(mem, text, apply_property, &file, err);
    if (rc)
        repl__error_locate(err, path, -1, -1);
    for (size_t i = 0; i < file.count; i++) {
        repl__free(mem, file.assignments[i].name);
        repl__free(mem, file.assignments[i].text);
    }
    repl__free(mem, file.assignments);
    return rc;
}

int repl_engine_load_properties(repl_engine *engine, const char *path, repl_error *err)
{
    if (!path)
        return repl__fail(err, REPL_EINVAL, "the path is NULL");
    int rc = repl__enter(engine, err);
    if (rc)
        return rc;
    repl__buffer text = repl__buffer_on(&engine->env.mem);
    rc = repl__fs_read_text(&engine->env, path, PROPERTIES_MOST_BYTES, &text, err);
    if (!rc)
        rc = apply_text(engine, path, (repl__span){(const char *)text.data, text.length}, err);
    repl__buffer_release(&text);
    return repl__leave(engine, rc);
}

#include "node_settings.h"

#include <stdlib.h>
#include <string.h>

#include "address.h"

#define MOST_TOPIC_BYTES 249
#define TOPIC_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

/* The library checks names too, but only once the directory has been made. */
static int add_topic(void *context, const char *text, repl_error *err)
{
    repl__node_choices *result = context;
    size_t name_length = strcspn(text, ":");
    char *end = NULL;
    long long partitions = text[name_length] ? strtoll(text + name_length + 1, &end, 10) : 1;
    if (partitions < 1 || partitions > INT32_MAX || (end && *end))
        return host_fail_value(err, "a topic", text, "expected NAME or NAME:PARTITIONS");
    if (!name_length || name_length > MOST_TOPIC_BYTES ||
        strspn(text, TOPIC_CHARACTERS) < name_length)
        return host_fail_value(err, "a topic", text,
                               "not a topic name; use 1 to 249 letters, digits, '.', '_' or '-'");
    if (end && result->mode == REPL_NODE_MIRROR)
        return host_fail_value(err, "a topic", text, "a mirror copies all of a topic's partitions");
    repl__topic_choice *topics =
        realloc(result->topics, (result->topic_count + 1) * sizeof *topics);
    if (!topics)
        return host_fail_memory(err);
    result->topics = topics;
    char *name = strndup(text, name_length);
    topics[result->topic_count++] = (repl__topic_choice){name, (int32_t)partitions};
    return name ? 0 : host_fail_memory(err);
}

static int read_topics(repl__node_choices *result, repl_engine *engine, repl_error *err)
{
    int rc = repl__host_each_item(engine, "repl.topics", add_topic, result, err);
    if (!rc && result->mode == REPL_NODE_MIRROR && result->topic_count == 0 &&
        !repl__host_has_setting(engine, "repl.mirror.topic.pattern"))
        return repl_engine_set(engine, "repl.mirror.topic.pattern", ".*", err);
    if (!rc && result->mode == REPL_NODE_BROKER && result->topic_count > 0)
        return host_fail(err, REPL_EINVAL,
                         "a broker takes no --topic (repl.topics): create topics with Kafka's "
                         "tools");
    return rc;
}

/* given, unless that is NULL. */
static int read_text(const repl_engine *engine, const char *name, const char *given, char **result,
                     repl_error *err)
{
    if (!given)
        return repl__host_setting(engine, name, result, err);
    *result = strdup(given);
    return *result ? 0 : host_fail_memory(err);
}

static char *trim(char *text)
{
    text += strspn(text, " \t");
    for (size_t length = strlen(text); length && strchr(" \t", text[length - 1]);)
        text[--length] = '\0';
    return text;
}

/* Only commas part the names, which may have spaces in them. */
static int split_dirs(repl__node_choices *result, repl_error *err)
{
    result->more_dirs = calloc(strlen(result->dir) + 1, sizeof *result->more_dirs);
    if (!result->more_dirs)
        return host_fail_memory(err);
    size_t count = 0;
    char *rest = NULL;
    const char *first = "";
    for (char *item = strtok_r(result->dir, ",", &rest); item; item = strtok_r(NULL, ",", &rest)) {
        const char *name = trim(item);
        if (!first[0])
            first = name;
        else if (name[0])
            result->more_dirs[count++] = name;
    }
    memmove(result->dir, first, strlen(first) + 1);
    return 0;
}

/* A name from the caller is taken whole; only Kafka's setting is a list. */
static int read_dir(repl__node_choices *result, const repl_engine *engine, const char *given,
                    repl_error *err)
{
    int rc = read_text(engine, "log.dirs", given, &result->dir, err);
    if (!rc && !given && strchr(result->dir, ','))
        rc = split_dirs(result, err);
    if (!rc && !result->dir[0])
        return host_fail(err, REPL_EINVAL, "name the data directory with --dir or log.dirs");
    return rc;
}

static int check_source(void *context, const char *text, repl_error *err)
{
    (void)context;
    repl__endpoint unused;
    const char *problem = repl__endpoint_parse(text, &unused);
    return problem ? host_fail_value(err, "a source", text, problem) : 0;
}

typedef struct roles {
    bool is_broker, is_controller;
} roles;

static int add_role(void *context, const char *role, repl_error *err)
{
    roles *found = context;
    if (!strcmp(role, "controller"))
        found->is_controller = true;
    else if (!strcmp(role, "broker"))
        found->is_broker = true;
    else
        return host_fail_value(err, "a process role", role, "expected broker or controller");
    return 0;
}

static int read_mode(repl__node_choices *result, const repl_engine *engine,
                     const repl_node_options *given, repl_error *err)
{
    bool follows = repl__host_has_setting(engine, "repl.follow");
    bool mirrors = repl__host_has_setting(engine, "repl.mirror");
    bool has_quorum = repl__host_has_setting(engine, "controller.quorum.bootstrap.servers") ||
                      repl__host_has_setting(engine, "controller.quorum.voters");
    bool has_store = repl__host_has_setting(engine, "repl.cluster.url");
    if (follows + mirrors + has_quorum + has_store > 1)
        return host_fail(err, REPL_EINVAL,
                         "choose one of --follow, --mirror, --cluster and a controller quorum "
                         "(repl.follow, repl.mirror, repl.cluster.url, controller.quorum.*)");
    result->mode = given->mode  ? given->mode
                   : follows    ? REPL_NODE_FOLLOW
                   : mirrors    ? REPL_NODE_MIRROR
                   : has_store  ? REPL_NODE_CLUSTER
                   : has_quorum ? REPL_NODE_BROKER
                                : REPL_NODE_STANDALONE;
    roles found = {0};
    int rc = repl__host_each_item(engine, "process.roles", add_role, &found, err);
    if (rc)
        return rc;
    if (found.is_controller && !found.is_broker)
        return host_fail(err, REPL_EINVAL,
                         "a node is no controller alone: set process.roles=broker,controller");
    if (found.is_broker && !has_quorum)
        return host_fail(err, REPL_EINVAL,
                         "a broker needs controller.quorum.bootstrap.servers or .voters");
    result->is_controller = found.is_controller;
    const char *name = follows ? "repl.follow" : "repl.mirror";
    rc = repl__host_each_item(engine, name, check_source, NULL, err);
    return rc ? rc : read_text(engine, name, given->source, &result->source, err);
}

int repl__node_choices_read(repl__node_choices *result, repl_engine *engine, const char *dir,
                            const repl_node_options *given, repl_error *err)
{
    int rc = read_dir(result, engine, dir, err);
    if (rc || (rc = read_mode(result, engine, given, err)) ||
        (rc = read_topics(result, engine, err)))
        return rc;
    if (result->more_dirs && result->more_dirs[0] && result->mode != REPL_NODE_BROKER)
        return host_fail(
            err, REPL_EINVAL,
            "log.dirs has several, but a node with no controller quorum serves one directory");
    if (given->flags & REPL_NODE_TAKE_OVER && result->source[0])
        return host_fail(err, REPL_EINVAL,
                         "--take-over is for leading, not for --follow or --mirror");
    rc = read_text(engine, "cluster.id", given->cluster_id, &result->cluster_id, err);
    if (!rc)
        rc = repl__host_setting(engine, "repl.cluster.url", &result->cluster_url, err);
    return rc ? rc : repl__host_setting(engine, "repl.tier.url", &result->tier_url, err);
}

void repl__node_choices_release(repl__node_choices *choices)
{
    for (size_t i = 0; i < choices->topic_count; i++)
        free(choices->topics[i].name);
    free(choices->topics);
    free(choices->dir);
    free(choices->more_dirs);
    free(choices->source);
    free(choices->tier_url);
    free(choices->cluster_url);
    free(choices->cluster_id);
}

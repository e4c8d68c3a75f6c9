#include "config.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/flags.h"

#define MOST_VALUE_BYTES (1 << 20)
#define MOST_TOPIC_BYTES 249
#define LIST_SEPARATORS ", \t"

static const char notes[] =
    "Examples:\n"
    "  repld --dir a --topic events:3 --peers 127.0.0.1\n"
    "      Lead what a holds and the topic events, and take followers from this machine.\n"
    "  repld --dir b --listen 127.0.0.1:9093 --follow 127.0.0.1:9092\n"
    "      Be its in-sync replica. To promote b, stop a, then restart b without --follow.\n"
    "  repld --dir backup --mirror kafka1:9092,kafka2:9092 --topic orders\n"
    "      Keep and serve a copy of a Kafka topic, with the same offsets.\n"
    "  repld --config server.properties --peers 10.1.0.0/16\n"
    "      Be a broker under the KRaft controllers that the file names, or its own controller.\n"
    "\n"
    "Flags override --set, which overrides --config. See repld(1) and librepl.conf(5).";

typedef struct command_line {
    const char *dir, *listen, *follow, *mirror, *peers, *node_id, *metrics, *tier_url, *file;
    text_list topics, settings;
    bool version;
} command_line;

/* Each step is skipped once one has failed, so that the first fault is the one reported. */
typedef struct reader {
    const usage *spec;
    repl_engine *engine;
    config *result;
    int status;
    bool has_broker_role;
} reader;

static void fail(reader *in, int status, const char *message)
{
    if (in->status != FLAGS_GO_ON)
        return;
    if (status == STATUS_USAGE)
        usage_error(in->spec, "%s", message);
    else
        print_line(stderr, "repld: error: %s", message);
    in->status = status;
}

static void check_value(reader *in, const char *name, const char *value, const char *problem)
{
    if (problem && in->status == FLAGS_GO_ON)
        in->status = usage_error(in->spec, "%s is \"%s\": %s", name, value, problem);
}

static void *need(reader *in, void *memory)
{
    if (!memory)
        fail(in, STATUS_FAILED, "out of memory");
    return memory;
}

static void set(reader *in, const char *name, const char *value)
{
    repl_error err = {.size = sizeof err};
    if (value && repl_engine_set(in->engine, name, value, &err))
        fail(in, STATUS_USAGE, err.message);
}

static void set_pair(reader *in, const char *pair)
{
    const char *equals = strchr(pair, '=');
    check_value(in, "--set", pair, equals ? NULL : "expected KEY=VALUE");
    char *name = equals ? need(in, strndup(pair, (size_t)(equals - pair))) : NULL;
    if (name)
        set(in, name, equals + 1);
    free(name);
}

static void apply(reader *in, const command_line *given)
{
    repl_error err = {.size = sizeof err};
    /* With no controller to say which topics are tiered, a tier is for all of them. */
    set(in, "remote.storage.enable", "true");
    if (given->file && repl_engine_load_properties(in->engine, given->file, &err))
        fail(in, err.code == REPL_EINVAL ? STATUS_USAGE : STATUS_FAILED, err.message);
    for (size_t i = 0; i < given->settings.count; i++)
        set_pair(in, given->settings.items[i]);
    set(in, "listeners", given->listen);
    set(in, "repl.follow", given->follow);
    set(in, "repl.mirror", given->mirror);
    set(in, "repl.peers", given->peers);
    set(in, "node.id", given->node_id);
    set(in, "repl.metrics.listener", given->metrics);
    set(in, "repl.tier.url", given->tier_url);
}

/* The caller frees it. NULL after a failure. */
static char *get(reader *in, const char *name)
{
    repl_error err = {.size = sizeof err};
    char *value = in->status == FLAGS_GO_ON ? need(in, malloc(MOST_VALUE_BYTES)) : NULL;
    if (value && repl_engine_get(in->engine, name, value, MOST_VALUE_BYTES, &err))
        fail(in, STATUS_USAGE, err.message);
    char *copy = value && in->status == FLAGS_GO_ON ? need(in, strdup(value)) : NULL;
    free(value);
    return copy;
}

static size_t get_number(reader *in, const char *name)
{
    char *text = get(in, name);
    size_t number = text ? strtoul(text, NULL, 10) : 0;
    free(text);
    return number;
}

static bool get_endpoint(reader *in, const char *name, endpoint *result)
{
    char *text = get(in, name);
    bool has_value = text && text[0];
    if (has_value)
        check_value(in, name, text, endpoint_parse(text, result));
    free(text);
    return has_value;
}

static void for_each_item(reader *in, const char *name, void (*use)(reader *, const char *))
{
    char *list = get(in, name);
    char *rest = NULL;
    for (char *item = list ? strtok_r(list, LIST_SEPARATORS, &rest) : NULL; item;
         item = strtok_r(NULL, LIST_SEPARATORS, &rest))
        use(in, item);
    free(list);
}

static void add_peer(reader *in, const char *text)
{
    check_value(in, "a peer", text, address_set_add(&in->result->peers, text));
}

/* The library checks names too, but only once the directory has been made. */
static bool is_topic_name(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (!isalnum((unsigned char)text[i]) && !strchr("._-", text[i]))
            return false;
    return length > 0 && length <= MOST_TOPIC_BYTES;
}

static void add_topic(reader *in, const char *text)
{
    config *result = in->result;
    size_t name_length = strcspn(text, ":");
    char *end = NULL;
    long partitions = text[name_length] ? strtol(text + name_length + 1, &end, 10) : 1;
    if (partitions < 1 || partitions > INT32_MAX || (end && *end))
        check_value(in, "a topic", text, "expected NAME or NAME:PARTITIONS");
    check_value(in, "a topic", text,
                is_topic_name(text, name_length)
                    ? NULL
                    : "not a topic name; use 1 to 249 letters, digits, '.', '_' or '-'");
    if (end && result->mode == REPL_NODE_MIRROR)
        check_value(in, "a topic", text, "a mirror copies all of a topic's partitions");
    topic_choice *topics =
        need(in, realloc(result->topics, (result->topic_count + 1) * sizeof *topics));
    if (!topics)
        return;
    result->topics = topics;
    topics[result->topic_count++] =
        (topic_choice){need(in, strndup(text, name_length)), (int32_t)partitions};
}

/* A name from the command line is taken whole; only Kafka's setting is a list. */
static void read_dir(reader *in, const char *given)
{
    char *dir = given ? need(in, strdup(given)) : get(in, "log.dirs");
    if (dir && !given && strchr(dir, ','))
        check_value(in, "log.dirs", dir, "repld serves one directory");
    if (dir && !dir[0])
        fail(in, STATUS_USAGE, "name the data directory with --dir or log.dirs");
    in->result->dir = dir;
}

static void check_source(reader *in, const char *text)
{
    endpoint unused;
    check_value(in, "a source", text, endpoint_parse(text, &unused));
}

static bool is_set(reader *in, const char *name)
{
    char *text = get(in, name);
    bool has_value = text && text[0];
    free(text);
    return has_value;
}

static void check_role(reader *in, const char *role)
{
    if (!strcmp(role, "controller"))
        in->result->is_controller = true;
    else if (!strcmp(role, "broker"))
        in->has_broker_role = true;
    else
        check_value(in, "a process role", role, "expected broker or controller");
}

/* A listener's protocol is its name, unless the map gives another. */
static void check_protocol(reader *in, const char *listener)
{
    char *map = get(in, "listener.security.protocol.map");
    const char *protocol = listener;
    size_t length = strlen(listener);
    char *rest = NULL;
    for (char *item = map ? strtok_r(map, LIST_SEPARATORS, &rest) : NULL; item;
         item = strtok_r(NULL, LIST_SEPARATORS, &rest))
        if (!strncasecmp(item, listener, length) && item[length] == ':')
            protocol = item + length + 1;
    if (in->status == FLAGS_GO_ON && (strcasestr(protocol, "SSL") || strcasestr(protocol, "SASL")))
        in->status = usage_error(in->spec, "listener %s uses %s: TLS and SASL are not supported",
                                 listener, protocol);
    free(map);
}

/* A controller serves the first of controller.listener.names. */
static listener_choice *choice_for(reader *in, const endpoint *listener)
{
    char *names = in->result->is_controller ? get(in, "controller.listener.names") : NULL;
    char *rest = NULL;
    const char *first = names ? strtok_r(names, LIST_SEPARATORS, &rest) : NULL;
    bool is_controllers = first && !strcasecmp(first, listener->name);
    free(names);
    return is_controllers ? &in->result->controller : &in->result->broker;
}

static void add_listener(reader *in, const char *text, bool is_advertised)
{
    const char *setting = is_advertised ? "advertised.listeners" : "listeners";
    endpoint listener = {0};
    check_value(in, setting, text, endpoint_parse(text, &listener));
    check_protocol(in, listener.name);
    listener_choice *choice = choice_for(in, &listener);
    bool *has_one = is_advertised ? &choice->has_advertised : &choice->has_listen;
    if (*has_one) {
        char *all = get(in, setting);
        check_value(in, setting, all,
                    in->result->is_controller
                        ? "repld takes one address for the broker and one for the controller"
                        : "repld takes only one address here");
        free(all);
    }
    *has_one = true;
    *(is_advertised ? &choice->advertised : &choice->listen) = listener;
}

static void add_bound_listener(reader *in, const char *text)
{
    add_listener(in, text, false);
}

static void add_advertised_listener(reader *in, const char *text)
{
    add_listener(in, text, true);
}

static void check_broker_listener(reader *in, const char *name)
{
    const char *own = in->result->broker.listen.name;
    if (strcasecmp(name, own[0] ? own : "PLAINTEXT") != 0)
        check_value(in, "inter.broker.listener.name", name, "it must be repld's one listener");
}

static void read_listeners(reader *in)
{
    config *result = in->result;
    for_each_item(in, "listeners", add_bound_listener);
    for_each_item(in, "advertised.listeners", add_advertised_listener);
    for_each_item(in, "controller.listener.names", check_protocol);
    if (!result->broker.has_listen)
        fail(in, STATUS_USAGE, "the address to listen on is empty");
    if (result->is_controller && !result->controller.has_listen)
        fail(in, STATUS_USAGE,
             "a controller needs an entry in listeners that is the first of "
             "controller.listener.names");
    for_each_item(in, "inter.broker.listener.name", check_broker_listener);
    result->has_metrics = get_endpoint(in, "repl.metrics.listener", &result->metrics);
}

static void read_mode(reader *in)
{
    char *follow = get(in, "repl.follow");
    char *mirror = get(in, "repl.mirror");
    bool follows = follow && follow[0];
    bool mirrors = mirror && mirror[0];
    bool is_broker =
        is_set(in, "controller.quorum.bootstrap.servers") || is_set(in, "controller.quorum.voters");
    if (follows + mirrors + is_broker > 1)
        fail(in, STATUS_USAGE, "choose one of --follow, --mirror and a controller quorum");
    in->result->mode = follows     ? REPL_NODE_FOLLOW
                       : mirrors   ? REPL_NODE_MIRROR
                       : is_broker ? REPL_NODE_BROKER
                                   : REPL_NODE_STANDALONE;
    for_each_item(in, "process.roles", check_role);
    if (in->result->is_controller && !in->has_broker_role)
        fail(in, STATUS_USAGE, "repld is no controller alone: set process.roles=broker,controller");
    if (in->has_broker_role && !is_broker)
        fail(in, STATUS_USAGE, "a broker needs controller.quorum.bootstrap.servers or .voters");
    in->result->source = follows ? follow : mirror;
    free(follows ? mirror : follow);
    for_each_item(in, follows ? "repl.follow" : "repl.mirror", check_source);
}

static void read_topics(reader *in, const command_line *given, char **operands)
{
    if (operands[0] && given->topics.count == 0)
        check_value(in, "an argument", operands[0], "expected a flag");
    for (size_t i = 0; i < given->topics.count; i++)
        add_topic(in, given->topics.items[i]);
    for (size_t i = 0; operands[i]; i++)
        add_topic(in, operands[i]);
    if (given->topics.count == 0)
        for_each_item(in, "repl.topics", add_topic);
    if (in->result->mode == REPL_NODE_MIRROR && in->result->topic_count == 0)
        fail(in, STATUS_USAGE, "name the topics to mirror with --topic");
    if (in->result->mode == REPL_NODE_BROKER && in->result->topic_count > 0)
        fail(in, STATUS_USAGE, "a broker takes no --topic: create topics with Kafka's tools");
}

static void read_settings(reader *in, const command_line *given, char **operands)
{
    config *result = in->result;
    read_dir(in, given->dir);
    read_mode(in);
    read_topics(in, given, operands);
    if (result->take_over && result->source && result->source[0])
        fail(in, STATUS_USAGE, "--take-over is for leading, not for --follow or --mirror");
    read_listeners(in);
    result->cluster_id = get(in, "cluster.id");
    for_each_item(in, "repl.peers", add_peer);
    result->tier_url = get(in, "repl.tier.url");
    result->io_threads = get_number(in, "num.io.threads");
    result->connections_per_address = get_number(in, "max.connections.per.ip");
}

int config_read(config *settings, repl_engine *engine, int argc, char **argv)
{
    command_line given = {0};
    const flag flags[] = {
        {"--dir", "DIR", "the data directory; made if it is missing", .text = &given.dir},
        {"--listen", "HOST:PORT", "where to serve (127.0.0.1:9092)", .text = &given.listen},
        {"--topic", "NAME[:N]", "create with N partitions, or mirror", .list = &given.topics},
        {"--follow", "HOST:PORT", "be that repld's in-sync replica", .text = &given.follow},
        {"--mirror", "HOST:PORT", "copy topics of that Kafka cluster", .text = &given.mirror},
        {"--peers", "ADDRESS,...", "who may follow this node (no one)", .text = &given.peers},
        {"--node-id", "N", "this node's id", .text = &given.node_id},
        {"--take-over", NULL, "lead a directory of Kafka, a mirror or a lagging follower",
         .on = &settings->take_over},
        {"--tier", "URL", "move old segments to file:DIR or s3://BUCKET", .text = &given.tier_url},
        {"--metrics", "HOST:PORT", "serve Prometheus text there", .text = &given.metrics},
        {"--config", "FILE", "read settings from a Kafka properties file", .text = &given.file},
        {"--set", "KEY=VALUE", "change one setting", .list = &given.settings},
        {"--version", NULL, "print the version", .on = &given.version},
        {0},
    };
    const usage spec = {
        .name = "repld",
        .summary =
            "Serves a data directory to Kafka clients, as leader, follower, mirror or broker.",
        .notes = notes,
        .flags = flags,
        .most_operands = ANY_OPERANDS,
    };
    reader in = {&spec, engine, settings, flags_parse(&spec, argc, argv, NULL), false};
    if (in.status != FLAGS_GO_ON)
        return in.status;
    if (given.version) {
        print_line(stdout, "repld %s", repl_version());
        in.status = STATUS_OK;
    } else {
        apply(&in, &given);
        read_settings(&in, &given, argv + 1);
    }
    free(given.topics.items);
    free(given.settings.items);
    return in.status;
}

void config_release(config *settings)
{
    for (size_t i = 0; i < settings->topic_count; i++)
        free(settings->topics[i].name);
    free(settings->topics);
    free(settings->dir);
    free(settings->source);
    free(settings->tier_url);
    free(settings->cluster_id);
    address_set_release(&settings->peers);
}

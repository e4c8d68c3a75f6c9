#include "config.h"

#include <stdlib.h>
#include <string.h>

#include "common/flags.h"

static const char notes[] =
    "Examples:\n"
    "  repld --dir a --topic events:3 --peers 127.0.0.1\n"
    "      Lead what a holds and the topic events, and take followers from this machine.\n"
    "  repld --dir b --listen 127.0.0.1:9093 --follow 127.0.0.1:9092\n"
    "      Be its in-sync replica. To promote b, stop a, then restart b without --follow.\n"
    "  repld --dir c --cluster etcd://127.0.0.1:2379/events --node-id 1\n"
    "      Be one node of a cluster that fails over by itself.\n"
    "  repld --dir backup --mirror kafka1:9092,kafka2:9092 --tier s3://bucket\n"
    "      Keep and serve a copy of a Kafka cluster, with the same offsets, and back it up.\n"
    "  repld --config server.properties --peers 10.1.0.0/16\n"
    "      Be a broker under the KRaft controllers that the file names, or its own controller.\n"
    "\n"
    "Flags override --set, which overrides --config. See repld(1) and librepl.conf(5).";

typedef struct command_line {
    const char *dir, *listen, *follow, *mirror, *peers, *node_id, *metrics, *tier_url, *file;
    const char *topic_pattern, *cluster;
    text_list topics, settings;
    bool version, take_over;
} command_line;

/* Each step is skipped once one has failed, so that the first fault is the one reported. */
typedef struct reader {
    const usage *spec;
    repl_engine *engine;
    int status;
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
    /* What follows a colon, a blank or that word may be a password, so no message shows it. */
    size_t length = strcspn(pair, "=: ");
    const char *word = strstr(pair, ".password");
    if (word && word < pair + length)
        length = (size_t)(word - pair) + strlen(".password");
    char *name = need(in, strndup(pair, length));
    if (name)
        check_value(in, "--set", name, equals == pair + length ? NULL : "expected KEY=VALUE");
    if (name && equals)
        set(in, name, equals + 1);
    free(name);
}

static void apply(reader *in, const command_line *given)
{
    repl_error err = {.size = sizeof err};
    set(in, "listeners", "PLAINTEXT://127.0.0.1:9092");
    if (given->file && repl_engine_load_properties(in->engine, given->file, &err))
        fail(in, err.code == REPL_EINVAL ? STATUS_USAGE : STATUS_FAILED, err.message);
    for (size_t i = 0; i < given->settings.count; i++)
        set_pair(in, given->settings.items[i]);
    set(in, "listeners", given->listen);
    set(in, "repl.follow", given->follow);
    set(in, "repl.mirror", given->mirror);
    set(in, "repl.mirror.topic.pattern", given->topic_pattern);
    set(in, "repl.cluster.url", given->cluster);
    set(in, "repl.peers", given->peers);
    set(in, "node.id", given->node_id);
    set(in, "repl.metrics.listener", given->metrics);
    set(in, "repl.tier.url", given->tier_url);
    char empty[1];
    if (given->topic_pattern && !repl_engine_get(in->engine, "repl.mirror", empty, 1, NULL))
        fail(in, STATUS_USAGE, "--topic-pattern is only for --mirror");
}

static void list_topic(reader *in, FILE *list, const char *text)
{
    if (!text[0] || strpbrk(text, ", \t\r\n"))
        check_value(in, "a topic", text,
                    "not a topic name; use 1 to 249 letters, digits, '.', '_' or '-'");
    (void)fprintf(list, "%s,", text);
}

/* Operands are further topics, as a shell's pattern gives them. */
static void set_topics(reader *in, const text_list *topics, char **operands)
{
    if (topics->count == 0) {
        check_value(in, "an argument", operands[0], operands[0] ? "expected a flag" : NULL);
        return;
    }
    char *text = NULL;
    size_t length = 0;
    FILE *list = need(in, open_memstream(&text, &length));
    if (!list)
        return;
    for (size_t i = 0; i < topics->count; i++)
        list_topic(in, list, topics->items[i]);
    for (size_t i = 0; operands[i]; i++)
        list_topic(in, list, operands[i]);
    if (need(in, fclose(list) ? NULL : text)) {
        text[length - 1] = '\0';
        set(in, "repl.topics", text);
    }
    free(text);
}

int config_read(repl_host *host, int argc, char **argv, const char **dir,
                repl_node_options *options)
{
    command_line given = {0};
    const flag flags[] = {
        {"--dir", "DIR", "the data directory; made if it is missing", .text = &given.dir},
        {"--listen", "HOST:PORT", "where to serve (127.0.0.1:9092)", .text = &given.listen},
        {"--topic", "NAME[:N]", "create with N partitions, or mirror", .list = &given.topics},
        {"--follow", "HOST:PORT", "be that repld's in-sync replica", .text = &given.follow},
        {"--mirror", "HOST:PORT", "copy that cluster; all topics, unless some are chosen",
         .text = &given.mirror},
        {"--topic-pattern", "REGEX", "mirror the topics whose whole names match",
         .text = &given.topic_pattern},
        {"--cluster", "URL", "fail over with the nodes that share this store",
         .text = &given.cluster},
        {"--peers", "ADDRESS,...", "who may follow this node", .text = &given.peers},
        {"--node-id", "N", "this node's id", .text = &given.node_id},
        {"--take-over", NULL, "lead a directory of Kafka, a mirror or a lagging follower",
         .on = &given.take_over},
        {"--tier", "URL", "back up or move records to file:DIR or s3://BUCKET",
         .text = &given.tier_url},
        {"--metrics", "HOST:PORT", "serve Prometheus text there", .text = &given.metrics},
        {"--config", "FILE", "read settings from a Kafka properties file", .text = &given.file},
        {"--set", "KEY=VALUE", "change one setting", .list = &given.settings},
        {"--version", NULL, "print the version", .on = &given.version},
        {0},
    };
    const usage spec = {
        .name = "repld",
        .summary = "Serves a data directory to Kafka clients: alone, in a cluster, or as a "
                   "follower, mirror or broker.",
        .notes = notes,
        .flags = flags,
        .most_operands = ANY_OPERANDS,
    };
    reader in = {&spec, repl_host_engine(host), flags_parse(&spec, argc, argv, NULL)};
    if (in.status != FLAGS_GO_ON)
        return in.status;
    if (given.version) {
        print_line(stdout, "repld %s", repl_version());
        in.status = STATUS_OK;
    } else {
        apply(&in, &given);
        set_topics(&in, &given.topics, argv + 1);
    }
    *dir = given.dir;
    options->flags = given.take_over ? REPL_NODE_TAKE_OVER : 0;
    repl_error err = {.size = sizeof err};
    if (in.status == FLAGS_GO_ON && repl_host_check_node(host, *dir, options, &err))
        fail(&in, err.code == REPL_EINVAL ? STATUS_USAGE : STATUS_FAILED, err.message);
    free(given.topics.items);
    free(given.settings.items);
    return in.status;
}

bool config_leads_alone(const repl_host *host)
{
    static const char *const names[] = {"repl.follow", "repl.mirror", "repl.cluster.url",
                                        "controller.quorum.voters",
                                        "controller.quorum.bootstrap.servers"};
    char empty[1];
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (repl_engine_get(repl_host_engine(host), names[i], empty, sizeof empty, NULL))
            return false;
    return true;
}

/* Writes what librepl's controller does into the directory $CASES, for Kafka to judge:
 *
 *   SEED/      a metadata log, for each of $SEEDS seeded runs
 *   messages   the requests and replies of the first few
 *   defs       the table of topic settings
 *   verdicts   whether a topic may have each line of tab-separated NAME=VALUE in the file "configs"
 *
 * These are tests only so that the rig's checks have their runner. */
#include <stdlib.h>
#include <sys/stat.h>

#include "controller/config_defs.h"
#include "support/churn.h"

#define RUNS_WITH_MESSAGES 8

static const char *path_of(const char *name)
{
    static char path[4096];
    const char *directory = getenv("CASES");
    ck_assert_ptr_nonnull(directory);
    snprintf(path, sizeof path, "%s/%s", directory, name);
    return path;
}

static FILE *open_file(const char *name, const char *mode)
{
    FILE *file = fopen(path_of(name), mode);
    ck_assert_ptr_nonnull(file);
    return file;
}

TEST(logs)
{
    const char *text = getenv("SEEDS");
    long count = text ? strtol(text, NULL, 10) : 0;
    FILE *messages = open_file("messages", "w");
    churn_counts counts = {0};
    for (long seed = 0; seed < count; seed++) {
        rig *r = churn_rig((uint64_t)seed);
        r->wire = seed < RUNS_WITH_MESSAGES ? messages : NULL;
        churn(r, (uint64_t)seed, 400, &counts);
        char name[64];
        snprintf(name, sizeof name, "%ld", seed);
        EQ(mkdir(path_of(name), 0777), 0);
        snprintf(name, sizeof name, "%ld/%020d.log", seed, 0);
        FILE *segment = open_file(name, "w");
        EQ(fwrite(r->log.data, r->log.length, 1, segment), 1);
        EQ(fclose(segment), 0);
        rig_free(r);
    }
    EQ(fclose(messages), 0);
}

TEST(defs)
{
    FILE *out = open_file("defs", "w");
    size_t count = 0;
    const repl__config_def *defs = repl__config_defs(REPL_META_RESOURCE_TOPIC, &count);
    for (const repl__config_def *def = defs; def < defs + count; def++)
        fprintf(out, "%s\t%d\t%s\t%s\n", def->name, def->type,
                def->default_value ? def->default_value : "null",
                def->broker_name ? def->broker_name : "null");
    EQ(fclose(out), 0);
}

TEST(verdicts)
{
    FILE *in = open_file("configs", "r");
    FILE *out = open_file("verdicts", "w");
    rig *r = rig_cluster(RIG_NEWEST, true, 1);
    r->decider.policy.has_remote_storage = true;
    for (char line[1024]; fgets(line, sizeof line, in);) {
        repl__creatable_config configs[8];
        repl__creatable_topic topic = {repl__span_of("t"), 1, 1, .configs.items = configs};
        for (char *pair = strtok(line, "\t\n"); pair && topic.configs.count < REPL__COUNT(configs);
             pair = strtok(NULL, "\t\n")) {
            size_t length = strcspn(pair, "=");
            configs[topic.configs.count++] =
                (repl__creatable_config){{pair, length}, repl__span_of(pair + length + 1)};
        }
        bool is_accepted = !rig_create_topic(r, topic).error;
        fprintf(out, "%s\n", is_accepted ? "true" : "false");
        if (is_accepted)
            EQ(rig_delete(r, "t"), 0);
        repl__arena_reset(&r->inputs);
    }
    rig_free(r);
    EQ(fclose(in), 0);
    EQ(fclose(out), 0);
}

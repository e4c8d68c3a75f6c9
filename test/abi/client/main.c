/* client STEP...   runs the named steps in the current directory; any warning is a failure */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client.h"

repl_error err = {.size = sizeof err};
repl_engine *engine;

static const struct {
    const char *name;
    void (*run)(void);
} steps[] = {
    {"write-store", write_store}, {"read-store", read_store},       {"write-tier", write_tier},
    {"read-tier", read_tier},     {"read-metadata", read_metadata}, {"fetch", fetch_session},
};

void fail(const char *file, int line, const char *what)
{
    fprintf(stderr, "%s:%d: %s (last error: %s)\n", file, line, what, err.message);
    exit(1);
}

/* The clock stands still, so that stored producers never expire. */
static int64_t wall_ms(void *user)
{
    (void)user;
    return FIRST_TIME_MS + 1000;
}

static void message(void *user, int32_t level, const char *text)
{
    (void)user;
    if (level <= REPL_LEVEL_WARNING)
        fail(__FILE__, __LINE__, text);
}

int main(int argc, char **argv)
{
    repl_env env = {.size = sizeof env, .wall_ms = wall_ms, .message = message};
    EXPECT(argc > 1);
    for (int word = 1; word < argc; word++) {
        size_t i = 0;
        while (strcmp(steps[i].name, argv[word]) != 0)
            EXPECT(++i < sizeof steps / sizeof steps[0]);
        OK(repl_engine_new(&env, &engine, &err));
        OK(repl_engine_set(engine, "log.segment.bytes", "512", &err));
        OK(repl_engine_set(engine, "log.index.interval.bytes", "100", &err));
        steps[i].run();
        repl_engine_free(engine);
    }
    return 0;
}

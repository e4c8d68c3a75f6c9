/* replctl: looks into, checks and mends Kafka's files. */
#include <errno.h>
#include <string.h>

#include "replctl/commands.h"

typedef struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *operands;
    const char *summary;
} command;

static const command commands[] = {
    {"dump", command_dump, "PATH", "print the records of a partition or segment"},
    {"verify", command_verify, "PATH...", "check a data directory, partition or file"},
    {"recover", command_recover, "DIR...",
     "recover a stopped broker's directory and mark it clean"},
    {"repair", command_repair, "PATH", "show what would mend it; change it only with --apply"},
    {"tier", command_tier, "ACTION URL", "ls, verify or restore a tier and its backup"},
    {"meta", command_meta, "[PATH]", "show the metadata of a snapshot, a log or a live quorum"},
    {"adopt", command_adopt, "DIR", "enter a backup's partitions in a freshly formatted cluster"},
    {0},
};

static const usage program = {.name = "replctl"};

static void print_message(void *user, int32_t level, const char *text)
{
    (void)user;
    if (level <= REPL_LEVEL_WARNING)
        print_line(stderr, "replctl: %s", text);
}

int command_engine(uint32_t flags, repl_engine **out, repl_error *err)
{
    repl_env env = {.size = sizeof env, .flags = flags, .message = print_message};
    return repl_engine_new(&env, out, err);
}

int command_host(repl_host **out, repl_error *err)
{
    repl_env env = {.size = sizeof env, .message = print_message};
    repl_host_options options = {
        .size = sizeof options, .flags = REPL_HOST_INLINE_JOBS, .env = &env};
    return repl_host_new(&options, out, err);
}

int command_failed(const repl_error *err)
{
    fflush(stdout);
    print_line(stderr, "replctl: %s", err->message);
    return err->code == REPL_ECORRUPT ? STATUS_DAMAGE : STATUS_FAILED;
}

static void print_commands(FILE *out)
{
    fputs("Usage: replctl COMMAND [OPTION]... ARGUMENT...\n\n", out);
    for (const command *entry = commands; entry->name; entry++)
        fprintf(out, "  %-8s%-18s%s\n", entry->name, entry->operands, entry->summary);
    fputs("\nEvery command takes --json, and its --help has an example.\n"
          "'replctl --version' prints the version.\n"
          "Exit status: 0 fine, 1 damage found, 2 wrong usage, 3 could not run.\n",
          out);
}

static int run_command(int argc, char **argv)
{
    suggestion search = {.typed = argv[0]};
    for (const command *entry = commands; entry->name; entry++) {
        if (strcmp(argv[0], entry->name) == 0)
            return entry->run(argc, argv);
        suggestion_offer(&search, entry->name);
    }
    suggestion_offer(&search, "--help");
    suggestion_offer(&search, "--version");
    if (search.best)
        return usage_error(&program, "unknown command '%s'; did you mean %s?", argv[0],
                           search.best);
    return usage_error(&program, "unknown command '%s'", argv[0]);
}

static int run(int argc, char **argv)
{
    if (argc < 2) {
        print_commands(stderr);
        return STATUS_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("replctl %s\n", repl_version());
        return STATUS_OK;
    }
    if (strcmp(argv[1], "help") != 0 && strcmp(argv[1], "--help") != 0 &&
        strcmp(argv[1], "-h") != 0)
        return run_command(argc - 1, argv + 1);
    if (argc > 2) {
        char help[] = "--help";
        return run_command(2, (char *[]){argv[2], help, NULL});
    }
    print_commands(stdout);
    return STATUS_OK;
}

int main(int argc, char **argv)
{
    int status = run(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    print_line(stderr, "replctl: cannot write the output: %s", strerror(errno));
    return STATUS_FAILED;
}

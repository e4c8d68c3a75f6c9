/* A store-and-forward queue that survives power cuts and stays under 64 MiB.
 *
 *     spool DIR put < lines     stores each line, and returns once they are durable
 *     spool DIR send            prints the lines that have not been sent yet
 */
#include <librepl/repl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static repl_error err = {.size = sizeof err};

static void check(int rc)
{
    if (rc < 0) {
        fprintf(stderr, "spool: %s\n", err.message);
        exit(1);
    }
}

static void put(repl_log *log)
{
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;) {
        repl_record record = {
            .size = sizeof record, .value = (uint8_t *)line, .value_length = (size_t)length};
        check(repl_log_append_record(log, &record, NULL, &err));
    }
    free(line);
    check(repl_log_sync(log, &err));
}

/* The cursor moves only after the lines have left, so a crash repeats some but loses none. */
static void send(repl_log *log)
{
    int64_t offset;
    repl_record record = {.size = sizeof record};
    int rc = repl_log_get_cursor(log, "sent", &offset, &err);
    while (!rc && !(rc = repl_log_read_record(log, &offset, REPL_READ_DURABLE, &record, &err)))
        fwrite(record.value, 1, record.value_length, stdout);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("spool");
        exit(1);
    }
    check(rc == REPL_EEND ? repl_log_set_cursor(log, "sent", offset, &err) : rc);
}

int main(int argc, char **argv)
{
    if (argc != 3 || (strcmp(argv[2], "put") != 0 && strcmp(argv[2], "send") != 0)) {
        fputs("usage: spool DIR put|send\n", stderr);
        return 2;
    }
    repl_engine *engine;
    repl_store *store;
    repl_log *log;
    repl_store_options options = {.size = sizeof options, .flags = REPL_STORE_CREATE};
    check(repl_engine_new(NULL, &engine, &err));
    check(repl_engine_set(engine, "repl.disk.max.bytes", "67108864", &err));
    check(repl_engine_set(engine, "repl.disk.full.policy", "drop-oldest", &err));
    check(repl_engine_set(engine, "log.segment.bytes", "4194304", &err));
    check(repl_store_open(engine, argv[1], &options, &store, &err));
    check(repl_store_add(store, "spool", 0, NULL, &log, &err));
    if (strcmp(argv[2], "put") == 0)
        put(log);
    else
        send(log);
    check(repl_store_close(store, &err));
    repl_engine_free(engine);
    return 0;
}

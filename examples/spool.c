/* A store-and-forward queue that survives power cuts and stays under 64 MiB. `spool DIR put` stores
 * the lines of its input durably, and `spool DIR send` prints those that have not been sent yet. */
#include <err.h>
#include <librepl/repl.h>
#include <stdio.h>
#include <string.h>

#define CHECK(call) ((call) < 0 ? errx(1, "%s", why.message) : (void)0)

int main(int argc, char **argv)
{
    if (argc != 3 || (strcmp(argv[2], "put") != 0 && strcmp(argv[2], "send") != 0))
        errx(2, "usage: spool DIR put|send");
    repl_store_options options = {.size = sizeof options, .flags = REPL_STORE_CREATE};
    repl_error why = {.size = sizeof why};
    repl_record record = {.size = sizeof record};
    repl_engine *engine;
    repl_store *store;
    repl_log *log;
    CHECK(repl_engine_new(NULL, &engine, &why));
    CHECK(repl_engine_set(engine, "repl.disk.max.bytes", "67108864", &why));
    CHECK(repl_engine_set(engine, "repl.disk.full.policy", "drop-oldest", &why));
    CHECK(repl_store_open(engine, argv[1], &options, &store, &why));
    CHECK(repl_store_add(store, "spool", 0, NULL, &log, &why));
    if (strcmp(argv[2], "put") == 0) {
        static char *line;
        size_t room = 0;
        for (ssize_t length; (length = getline(&line, &room, stdin)) > 0;) {
            record.value = (uint8_t *)line;
            record.value_length = (size_t)length;
            CHECK(repl_log_append_record(log, &record, NULL, &why));
        }
    } else {
        int64_t offset;
        int rc = repl_log_get_cursor(log, "sent", &offset, &why);
        while (!rc && !(rc = repl_log_read_record(log, &offset, REPL_READ_DURABLE, &record, &why)))
            fwrite(record.value, 1, record.value_length, stdout);
        /* The cursor moves after the lines have left, so a crash repeats some but loses none. */
        if (fflush(stdout) != 0 || ferror(stdout))
            err(1, "cannot send");
        CHECK(rc == REPL_EEND ? repl_log_set_cursor(log, "sent", offset, &why) : rc);
    }
    CHECK(repl_store_close(store, &why)); /* This syncs. */
    repl_engine_free(engine);
}

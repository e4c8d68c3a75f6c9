/* A store-and-forward queue that survives power cuts and stays under 64 MiB. `spool DIR put` stores
 * the lines of its input durably, and `spool DIR send` prints those that have not been sent yet. */
#include <err.h>
#include <librepl/repl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static repl_error why;
#define CHECK(call) ((call) < 0 ? errx(1, "%s", why.message) : (void)0)

/* stdio asks for more input only when all whole lines are appended. Syncing here, before a read
 * that may wait, leaves no line unsynced while the input is slow, and costs little when it is fast.
 */
static ssize_t sync_and_read(void *log, char *data, size_t capacity)
{
    CHECK(repl_log_sync(log, &why));
    return read(STDIN_FILENO, data, capacity);
}

static void put(repl_log *log)
{
    static char buffer[1 << 20];
    repl_record record = {.size = sizeof record};
    FILE *input = fopencookie(log, "r", (cookie_io_functions_t){.read = sync_and_read});
    if (!input || setvbuf(input, buffer, _IOFBF, sizeof buffer) != 0)
        err(1, "cannot read");
    char *line = NULL;
    size_t room = 0;
    for (ssize_t length; (length = getline(&line, &room, input)) > 0;) {
        record.value = (uint8_t *)line;
        record.value_length = (size_t)length;
        CHECK(repl_log_append_record(log, &record, NULL, &why));
    }
    if (!feof(input) || fclose(input) != 0)
        err(1, "cannot read");
    free(line);
}

static void send_unsent(repl_log *log)
{
    repl_record record = {.size = sizeof record};
    int64_t offset;
    int64_t lost;
    CHECK(repl_log_get_cursor_loss(log, "sent", &lost, &why));
    if (lost)
        warnx("%lld lines were dropped unsent, to stay under the cap", (long long)lost);
    int rc = repl_log_get_cursor(log, "sent", &offset, &why);
    while (!rc && !(rc = repl_log_read_record(log, &offset, REPL_READ_DURABLE, &record, &why)))
        fwrite(record.value, 1, record.value_length, stdout);
    /* The cursor moves after the lines have left, so a crash repeats some but loses none. */
    if (fflush(stdout) != 0 || ferror(stdout))
        err(1, "cannot send");
    CHECK(rc == REPL_EEND ? repl_log_set_cursor(log, "sent", offset, &why) : rc);
}

int main(int argc, char **argv)
{
    if (argc != 3 || (strcmp(argv[2], "put") != 0 && strcmp(argv[2], "send") != 0))
        errx(2, "usage: spool DIR put|send");
    repl_store_options options = {.size = sizeof options, .flags = REPL_STORE_CREATE};
    repl_engine *engine;
    repl_store *store;
    repl_log *log;
    CHECK(repl_engine_new(NULL, &engine, &why));
    CHECK(repl_engine_set(engine, "repl.disk.max.bytes", "67108864", &why));
    CHECK(repl_engine_set(engine, "repl.disk.full.policy", "drop-oldest", &why));
    CHECK(repl_store_open(engine, argv[1], &options, &store, &why));
    CHECK(repl_store_add(store, "spool", 0, NULL, &log, &why));
    (strcmp(argv[2], "put") == 0 ? put : send_unsent)(log);
    CHECK(repl_store_close(store, &why)); /* This syncs. */
    repl_engine_free(engine);
}

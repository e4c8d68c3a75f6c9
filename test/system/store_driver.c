/* Drives a store for the system tests, through the public API alone.
 *
 *     store_driver crash DIR PARTITIONS SYNCED_KIB UNSYNCED_KIB SEGMENT_KIB
 *         writes that much to each partition of "t", and dies by SIGKILL
 *     store_driver visit DIR
 *         opens the store, uses each partition, lets it go idle, and prints what that cost
 *     store_driver history DIR TOPIC
 *         writes, compacts, truncates and writes again
 */
#include <inttypes.h>
#include <librepl/repl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IDLE_MS 600000
#define RECORD_BYTES 1024
#define BATCH_OVERHEAD_BYTES 70

static repl_error err = {.size = sizeof err};
static uint64_t bytes_read;
static size_t bytes_held;
static int64_t clock_ms;

static void check(int rc)
{
    if (rc < 0) {
        fprintf(stderr, "store_driver: %s\n", err.message);
        exit(1);
    }
}

static int counting_read(void *user, int64_t file, uint64_t position, void *data, size_t length,
                         size_t *done)
{
    int error = repl_fs_posix()->read_at(user, file, position, data, length, done);
    bytes_read += error ? 0 : *done;
    return error;
}

static void *counting_resize(void *user, void *ptr, size_t bytes)
{
    (void)user;
    size_t before = malloc_usable_size(ptr);
    void *moved = realloc(ptr, bytes);
    if (moved)
        bytes_held += malloc_usable_size(moved) - before;
    return moved;
}

static void counting_release(void *user, void *ptr)
{
    (void)user;
    bytes_held -= malloc_usable_size(ptr);
    free(ptr);
}

static int64_t read_clock(void *user)
{
    (void)user;
    return clock_ms;
}

static repl_engine *counting_engine(void)
{
    repl_fs fs = *repl_fs_posix();
    fs.read_at = counting_read;
    const repl_allocator allocator = {
        .size = sizeof allocator, .resize = counting_resize, .release = counting_release};
    const repl_env env = {
        .size = sizeof env, .allocator = &allocator, .fs = &fs, .monotonic_ms = read_clock};
    repl_engine *engine;
    check(repl_engine_new(&env, &engine, &err));
    return engine;
}

static void append_kibibytes(repl_log *log, long count)
{
    static const uint8_t value[RECORD_BYTES - BATCH_OVERHEAD_BYTES];
    const repl_record record = {
        .size = sizeof record, .value = value, .value_length = sizeof value};
    for (long i = 0; i < count; i++)
        check(repl_log_append_record(log, &record, NULL, &err));
}

static void crash(repl_store *store, char **words)
{
    char segment_bytes[24];
    snprintf(segment_bytes, sizeof segment_bytes, "%ld", strtol(words[3], NULL, 10) * 1024);
    for (int32_t partition = 0; partition < strtol(words[0], NULL, 10); partition++) {
        repl_log *log;
        check(repl_store_add(store, "t", partition, NULL, &log, &err));
        check(repl_log_set(log, "segment.bytes", segment_bytes, &err));
        append_kibibytes(log, strtol(words[1], NULL, 10));
        check(repl_log_sync(log, &err));
        append_kibibytes(log, strtol(words[2], NULL, 10));
    }
    raise(SIGKILL);
}

static void visit(repl_engine *engine, repl_store *store)
{
    const uint64_t read_to_open = bytes_read;
    const size_t held_when_open = bytes_held;
    repl_store_partition partition = {.size = sizeof partition};
    size_t count = 0;
    int64_t records = 0;
    uint64_t segments = 0;
    for (; repl_store_partition_at(store, count, &partition, &err) == 0; count++) {
        repl_log_info info = {.size = sizeof info};
        check(repl_log_describe(partition.log, &info, &err));
        records += info.end_offset;
        segments += info.segment_count;
        append_kibibytes(partition.log, 1);
        const int64_t places[] = {0, info.end_offset / 2, info.end_offset};
        for (size_t i = 0; i < 3; i++) {
            uint8_t batch[RECORD_BYTES];
            size_t length;
            int64_t offset = places[i];
            check(repl_log_read(partition.log, &offset, REPL_READ_APPENDED, batch, sizeof batch,
                                &length, &err));
        }
        check(repl_log_sync(partition.log, &err));
    }
    for (; clock_ms < IDLE_MS; clock_ms += IDLE_MS / 10)
        check(repl_engine_tick(engine, &err));
    printf("{\"partitions\":%zu,\"segments\":%" PRIu64 ",\"records\":%" PRId64
           ",\"read_to_open\":%" PRIu64 ",\"held_when_open\":%zu,\"held_when_idle\":%zu}\n",
           count, segments, records, read_to_open, held_when_open, bytes_held);
}

static void append_keyed(repl_log *log, int first, int end)
{
    for (int number = first; number < end; number++) {
        char key[16];
        char value[16];
        const repl_record record = {
            .size = sizeof record,
            .key = (const uint8_t *)key,
            .key_length = (size_t)snprintf(key, sizeof key, "key %d", number % 50),
            .value = (const uint8_t *)value,
            .value_length = (size_t)snprintf(value, sizeof value, "value %d", number)};
        check(repl_log_append_record(log, &record, NULL, &err));
    }
}

static void history(repl_store *store, const char *topic)
{
    repl_log *log;
    check(repl_store_add(store, topic, 0, NULL, &log, &err));
    check(repl_log_set(log, "segment.bytes", "10000", &err));
    check(repl_log_set(log, "cleanup.policy", "compact", &err));
    append_keyed(log, 0, 1000);
    check(repl_log_maintain(log, &err));
    append_keyed(log, 1000, 1300);
    check(repl_log_truncate(log, 1100, &err));
    append_keyed(log, 2000, 2100);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    repl_engine *engine = counting_engine();
    const repl_store_options options = {.size = sizeof options, .flags = REPL_STORE_CREATE};
    repl_store *store;
    check(repl_store_open(engine, argv[2], &options, &store, &err));
    if (strcmp(argv[1], "crash") == 0 && argc == 7)
        crash(store, argv + 3);
    else if (strcmp(argv[1], "history") == 0 && argc == 4)
        history(store, argv[3]);
    else
        visit(engine, store);
    check(repl_store_close(store, &err));
    repl_engine_free(engine);
    return 0;
}

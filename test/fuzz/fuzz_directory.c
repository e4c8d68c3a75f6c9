/* A data directory in which one file is replaced: a segment, an index, a snapshot, a checkpoint or
 * one of librepl's own. It is dumped, verified, perhaps repaired, opened, read and compacted.
 * Input: a byte that picks the file, a byte of options, then the file's content. */
#include <errno.h>
#include <stdio.h>

#include "fuzz/samples.h"
#include "log/sealed_file.h"
#include "store/store.h"

#define DATA_DIR "/data"
#define LOG_DIR DATA_DIR "/" SAMPLE_TOPIC "-0"
#define MOST_FILES 64
#define MOST_FILE_BYTES 4096
#define MOST_RECORDS 1000

enum {
    UNCLEAN = 1,
    WITHOUT_RESUME = 2,
    REPAIRED = 4,
    FILE_MISSING = 8,
    LED = 16
};

typedef struct saved_file {
    char path[128];
    uint8_t data[MOST_FILE_BYTES];
    size_t length;
} saved_file;

static saved_file files[MOST_FILES];
static size_t file_count;

static void configure(const world *w)
{
    REQUIRE(!repl_engine_set(w->engine, "segment.bytes", "500", ERR));
    REQUIRE(!repl_engine_set(w->engine, "index.interval.bytes", "100", ERR));
}

static void save_file(const world *w, const char *dir, const char *name)
{
    REQUIRE(file_count < MOST_FILES);
    saved_file *file = &files[file_count++];
    snprintf(file->path, sizeof file->path, "%s/%s", dir, name);
    REQUIRE(memfs_exists(w->disk, file->path));
    const uint8_t *data = memfs_bytes(w->disk, file->path, &file->length);
    REQUIRE(file->length <= MOST_FILE_BYTES);
    if (file->length)
        memcpy(file->data, data, file->length);
}

static void save_files(const world *w, const char *dir)
{
    repl__listing listing;
    REQUIRE(!repl__fs_list(&w->engine->env, dir, &listing, ERR));
    for (size_t i = 0; i < listing.count; i++) {
        if (listing.entries[i].kind == REPL_FILE_REGULAR)
            save_file(w, dir, listing.entries[i].name);
    }
    repl__listing_release(&w->engine->env, &listing);
}

static repl_node *open_leader(const world *w)
{
    repl_node_options options = {sizeof options, .host = "127.0.0.1", .port = 9092};
    repl_node *node;
    return repl_node_open(w->engine, DATA_DIR, &options, &node, ERR) ? NULL : node;
}

/* The file exists only while a reset is unfinished. */
static void save_reset_intent(const world *w)
{
    repl_log *log;
    REQUIRE(!repl_log_open(w->engine, LOG_DIR, 0, &log, ERR));
    memfs_fail_only(w->disk, "remove_path", ".log", 1, EIO, true);
    repl_log_reset(log, 100, ERR);
    repl_log_close(log, ERR);
    save_file(w, LOG_DIR, REPL__RESET_FILE);
}

static bool gives_producer_id(world *w, repl_store *store)
{
    int64_t id = -1;
    int rc = repl__store_next_producer_id(store, 0, &id, ERR);
    if (rc == REPL_EAGAIN) {
        world_advance(w, 0);
        rc = repl__store_next_producer_id(store, 0, &id, ERR);
    }
    REQUIRE(rc || id >= 0);
    return !rc;
}

static void make_files(void)
{
    world *w = fuzz_world();
    repl_store_options options = {sizeof options, .flags = REPL_STORE_CREATE};
    repl_store *store;
    repl_log *log;
    repl__buffer batch = fuzz_buffer(w);
    configure(w);
    REQUIRE(!repl_store_open(w->engine, DATA_DIR, &options, &store, ERR));
    REQUIRE(!repl_store_format(store, NULL, ERR));
    REQUIRE(!repl_store_add(store, SAMPLE_TOPIC, 0, NULL, &log, ERR));
    for (int i = 0; i < 7; i++) {
        repl__buffer_clear(&batch);
        sample_batch(w, REPL_CODEC_NONE, i, &batch);
        REQUIRE(!repl_log_set_epoch(log, i / 2, ERR));
        REQUIRE(!repl_log_append(log, batch.data, batch.length, NULL, ERR));
        REQUIRE(!repl_log_append_marker(log, i, 0, 0, i % 2 ? REPL_MARKER_COMMIT : 0, NULL, ERR));
        w->wall_ms++;
    }
    REQUIRE(!repl_log_delete_before(log, 1, ERR));
    REQUIRE(!repl_log_set_cursor(log, "cursor", 2, ERR));
    REQUIRE(gives_producer_id(w, store));
    REQUIRE(!repl_store_close(store, ERR));
    repl_node *node = open_leader(w);
    REQUIRE(node && !repl_node_close(node, ERR));
    save_files(w, DATA_DIR);
    save_files(w, LOG_DIR);
    save_reset_intent(w);
    repl__buffer_release(&batch);
    world_free(w);
}

static void replace_file(const world *w, const saved_file *file, repl__cursor in)
{
    size_t length = repl__cursor_left(&in);
    uint8_t *data = fuzz_copy(w, in);
    repl__cursor body;
    if (repl__ends_with(file->path, ".log"))
        fuzz_seal_batches(data, length);
    else if (repl__unseal(file->data, file->length, &body) && length >= REPL__SEAL_BYTES)
        repl__seal(data, length);
    memfs_put(w->disk, file->path, data, length);
    fuzz_free(w, data);
}

static void dump_committed(const world *w)
{
    repl_dump_options options = {sizeof options, .flags = REPL_DUMP_COMMITTED};
    repl_batch_info batch = {.size = sizeof batch};
    repl_record record = {.size = sizeof record};
    repl_dump *dump;
    REQUIRE(!repl_dump_open(w->engine, LOG_DIR, &options, &dump, ERR));
    while (repl_dump_next_batch(dump, &batch, ERR) != REPL_EEND) {
        while (!repl_dump_next_record(dump, &record, ERR))
            continue;
    }
    repl_dump_close(dump);
}

static void use_log(world *w, repl_log *log)
{
    repl_record record = {.size = sizeof record};
    int64_t offset = 0;
    repl_log_get_cursor(log, "cursor", &offset, ERR);
    for (int i = 0; i < MOST_RECORDS; i++) {
        int64_t before = offset;
        if (repl_log_read_record(log, &offset, REPL_READ_COMMITTED, &record, ERR))
            break;
        REQUIRE(record.offset >= before && offset > record.offset);
    }
    repl_log_find_time(log, w->wall_ms + 3, REPL_READ_APPENDED, &offset, NULL, ERR);
    repl_log_find_time(log, REPL_TIME_GREATEST, REPL_READ_APPENDED, &offset, NULL, ERR);
    repl_log_append_record(log, &(repl_record){.size = sizeof record}, NULL, ERR);
    repl_log_set(log, "cleanup.policy", "compact", ERR);
    repl_log_maintain(log, ERR);
    repl_log_truncate(log, 14, ERR);
}

void fuzz_input(world *w, repl__cursor in)
{
    if (!file_count)
        make_files();
    const saved_file *chosen = &files[(uint8_t)repl__take_i8(&in) % file_count];
    uint8_t options = (uint8_t)repl__take_i8(&in);
    for (const saved_file *file = files; file < files + file_count; file++) {
        if ((options & UNCLEAN && strstr(file->path, "cleanshutdown")) ||
            (options & WITHOUT_RESUME && strstr(file->path, REPL__RESUME_FILE)) ||
            (options & FILE_MISSING && file == chosen) ||
            (file != chosen && strstr(file->path, REPL__RESET_FILE)))
            continue;
        if (file == chosen)
            replace_file(w, file, in);
        else
            memfs_put(w->disk, file->path, file->data, file->length);
    }
    configure(w);
    dump_committed(w);
    repl_verify_options repair = {sizeof repair,
                                  .flags = options & REPAIRED ? REPL_REPAIR_APPLY : 0};
    REQUIRE(!repl_repair(w->engine, DATA_DIR, &repair, NULL, ERR));
    repl_store *store;
    repl_log *log;
    if (repl_store_open(w->engine, DATA_DIR, NULL, &store, ERR))
        return;
    if (!repl_store_get(store, SAMPLE_TOPIC, 0, &log, ERR))
        use_log(w, log);
    (void)gives_producer_id(w, store);
    repl_store_close(store, ERR);
    if (options & LED)
        repl_node_close(open_leader(w), ERR);
}

void fuzz_make_seeds(world *w)
{
    repl__buffer seed = fuzz_buffer(w);
    make_files();
    for (size_t i = 0; i < 2 * file_count; i++) {
        repl__put_i8(&seed, (int8_t)(i / 2));
        repl__put_i8(&seed, i % 2 ? UNCLEAN : LED);
        repl__put(&seed, files[i / 2].data, files[i / 2].length);
        fuzz_seed(&seed);
    }
}

#include "fixture.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define VALUE_BYTES 32

repl_store *open_store(world *w, uint32_t flags)
{
    const repl_store_options options = {.size = sizeof options, .flags = flags};
    repl_store *store;
    OK(repl_store_open(w->engine, DATA, &options, &store, ERR));
    world_run_jobs(w);
    OK(repl_store_status(store, ERR));
    return store;
}

void close_store(world *w, repl_store *store)
{
    if (repl_store_stop(store, NULL) == REPL_EAGAIN)
        world_run_jobs(w);
    OK(repl_store_close(store, ERR));
}

repl_log *add_log(world *w, repl_store *store, const char *topic, int32_t partition)
{
    repl_log *log;
    world_run_jobs(w);
    OK(repl_store_add(store, topic, partition, NULL, &log, ERR));
    world_run_jobs(w);
    return log;
}

repl_log_info describe(const repl_log *log)
{
    repl_log_info info = {.size = sizeof info};
    OK(repl_log_describe(log, &info, ERR));
    return info;
}

static void value_for(int64_t offset, char *value)
{
    snprintf(value, VALUE_BYTES + 1, "value %026" PRId64, offset);
}

int try_append(repl_log *log, repl_error *err)
{
    repl_log_info info = {.size = sizeof info};
    int rc = repl_log_describe(log, &info, err);
    if (rc)
        return rc;
    char value[VALUE_BYTES + 1];
    value_for(info.end_offset, value);
    const repl_record record = {.size = sizeof record,
                                .timestamp = 1000 + info.end_offset,
                                .value = (const uint8_t *)value,
                                .value_length = VALUE_BYTES};
    return repl_log_append_record(log, &record, NULL, err);
}

void append_records(world *w, repl_log *log, int count)
{
    for (int i = 0; i < count; i++) {
        int rc;
        while ((rc = try_append(log, ERR)) == REPL_EAGAIN && world_run_jobs(w))
            continue;
        OK(rc);
    }
}

int64_t count_records(world *w, repl_log *log)
{
    int64_t offset = describe(log).start_offset;
    for (int64_t count = 0;; count++) {
        repl_record record = {.size = sizeof record};
        int rc;
        do
            rc = repl_log_read_record(log, &offset, REPL_READ_APPENDED, &record, ERR);
        while (rc == REPL_EAGAIN && world_run_jobs(w));
        if (rc == REPL_EEND)
            return count;
        OK(rc);
        char value[VALUE_BYTES + 1];
        value_for(record.offset, value);
        ck_assert_uint_eq(record.value_length, VALUE_BYTES);
        ck_assert_mem_eq(record.value, value, VALUE_BYTES);
    }
}

void write_clean_log(world *w, int count)
{
    repl_store *store = open_store(w, REPL_STORE_CREATE);
    repl_log *log = add_log(w, store, "t", 0);
    OK(repl_log_set(log, "segment.bytes", "1000", ERR));
    OK(repl_log_set(log, "index.interval.bytes", "250", ERR));
    append_records(w, log, count);
    close_store(w, store);
}

void remove_private_files(world *w, const char *dir)
{
    static const char *const names[] = {"repl.resume", "repl.hints", "repl.segments.deleted"};
    for (size_t i = 0; i < 3; i++) {
        char path[128];
        snprintf(path, sizeof path, "%s/%s", dir, names[i]);
        if (memfs_exists(w->disk, path))
            memfs_remove(w->disk, path);
    }
}

void put_text(world *w, const char *path, const char *text)
{
    memfs_put(w->disk, path, text, strlen(text));
}

const char *text_of(world *w, const char *path)
{
    static char text[4096];
    size_t length = 0;
    const uint8_t *data = memfs_bytes(w->disk, path, &length);
    ck_assert_msg(memfs_exists(w->disk, path), "%s is missing", path);
    snprintf(text, sizeof text, "%.*s", (int)length, length ? (const char *)data : "");
    return text;
}

const char *segment_file(int64_t base_offset, const char *ending)
{
    static char paths[4][128];
    static size_t count;
    char *path = paths[count++ % 4];
    snprintf(path, sizeof *paths, DATA "/t-0/%020" PRId64 "%s", base_offset, ending);
    return path;
}

size_t length_of(world *w, const char *path)
{
    size_t length = 0;
    ck_assert_msg(memfs_exists(w->disk, path), "%s is missing", path);
    memfs_bytes(w->disk, path, &length);
    return length;
}

static void replace_end(world *w, const char *path, size_t kept, const void *data, size_t length)
{
    size_t old_length;
    const uint8_t *old = memfs_bytes(w->disk, path, &old_length);
    uint8_t *content = calloc(1, kept + length + 1);
    if (kept)
        memcpy(content, old, kept);
    if (data)
        memcpy(content + kept, data, length);
    memfs_put(w->disk, path, content, kept + length);
    free(content);
}

/* NULL data appends zeros. */
void append_bytes(world *w, const char *path, const void *data, size_t length)
{
    replace_end(w, path, length_of(w, path), data, length);
}

void shorten(world *w, const char *path, size_t length)
{
    replace_end(w, path, length, NULL, 0);
}

#include "fixture.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/posix.h"
#include "log/segment_list.h"
#include "record/build.h"

#define DEFAULT_VALUE_BYTES 32

static void apply_settings(fixture *f)
{
    for (const char *const *at = f->settings; at && *at; at += 2)
        OK(repl_engine_set(f->w->engine, at[0], at[1], ERR));
}

void fixture_begin(fixture *f, uint64_t seed, int mode, const char *const *settings)
{
    *f = (fixture){.w = world_new(seed, (uint32_t)mode),
                   .mode = (uint32_t)mode,
                   .settings = settings,
                   .batch = repl__buffer_on(repl__posix_allocator())};
    memfs_put(f->w->disk, "/data/other", "", 0);
    apply_settings(f);
}

void fixture_open(fixture *f, int mode, const char *const *settings)
{
    fixture_begin(f, 1, mode, settings);
    OK(try_open(f));
}

void fixture_end(fixture *f)
{
    (void)repl_log_close(f->log, NULL);
    world_run_jobs(f->w);
    world_free(f->w);
    repl__buffer_release(&f->batch);
}

static int await_load(fixture *f)
{
    world_run_jobs(f->w);
    int rc = repl_log_status(f->log, ERR);
    if (rc) {
        (void)repl_log_close(f->log, NULL);
        f->log = NULL;
    }
    return rc;
}

int try_open(fixture *f)
{
    int rc = repl_log_open(f->w->engine, DIR, REPL_LOG_CREATE, &f->log, ERR);
    return rc ? rc : await_load(f);
}

int try_open_with(fixture *f, repl__log_options options)
{
    OK(repl__enter(f->w->engine, ERR));
    OK(repl__leave(f->w->engine, repl__log_new(f->w->engine, DIR, &options, &f->log, ERR)));
    return await_load(f);
}

void close_log(fixture *f)
{
    OK(repl_log_close(f->log, ERR));
    f->log = NULL;
    world_run_jobs(f->w);
}

void reopen(fixture *f)
{
    close_log(f);
    OK(try_open(f));
}

void kill_process(fixture *f)
{
    world_kill(f->w, f->mode);
    f->log = NULL;
    apply_settings(f);
}

void cut_power(fixture *f, memfs_loss loss)
{
    kill_process(f);
    memfs_power_cut(f->w->disk, loss);
}

void put_batch(fixture *f, batch_spec spec)
{
    repl__build build = repl__build_on(&f->batch);
    build.base_offset = spec.base_offset;
    build.leader_epoch = spec.epoch;
    build.codec = spec.codec;
    if (spec.producer_id) {
        build.producer_id = spec.producer_id;
        build.producer_epoch = spec.producer_epoch;
        build.base_sequence = spec.sequence;
        build.flags = spec.transactional ? REPL_BATCH_TRANSACTIONAL : 0;
    }
    size_t value_bytes = spec.value_bytes ? spec.value_bytes : DEFAULT_VALUE_BYTES;
    uint8_t *value = malloc(value_bytes);
    ck_assert_ptr_nonnull(value);
    memset(value, 'v', value_bytes);
    repl__store_i64(value, spec.tag);
    for (int i = 0; i < REPL__MAX(spec.count, 1); i++)
        repl__build_add(&build, (spec.timestamp ? spec.timestamp : T0) + i, NULL, 0, value,
                        value_bytes);
    free(value);
    repl__codecs codecs = repl__codecs_on(f->batch.mem);
    OK(repl__build_finish(&build, &codecs, ERR));
    repl__codecs_release(&codecs);
}

int send_as_leader(fixture *f, repl_append_info *info)
{
    int rc;
    RETRY(rc, f, repl_log_append(f->log, f->batch.data, f->batch.length, info, ERR));
    repl__buffer_clear(&f->batch);
    return rc;
}

int send_as_follower(fixture *f)
{
    int rc;
    RETRY(rc, f, repl_log_replicate(f->log, f->batch.data, f->batch.length, ERR));
    repl__buffer_clear(&f->batch);
    return rc;
}

int try_append(fixture *f, batch_spec spec, repl_append_info *info)
{
    put_batch(f, spec);
    return send_as_leader(f, info);
}

int64_t append(fixture *f, batch_spec spec)
{
    repl_append_info info = {.size = sizeof info};
    OK(try_append(f, spec, &info));
    return info.first_offset;
}

void append_many(fixture *f, int count)
{
    for (int i = 0; i < count; i++) {
        int64_t offset = describe(f).end_offset;
        ck_assert_int_eq(append(f, (batch_spec){.tag = offset, .timestamp = T0 + 10 * offset}),
                         offset);
    }
}

void replicate(fixture *f, batch_spec spec)
{
    put_batch(f, spec);
    OK(send_as_follower(f));
}

void end_transaction(fixture *f, int64_t producer_id, uint32_t flags)
{
    int rc;
    RETRY(rc, f, repl_log_append_marker(f->log, producer_id, 0, 0, flags, NULL, ERR));
    OK(rc);
}

static void await(fixture *f, int rc)
{
    OK(rc);
    world_run_jobs(f->w);
    OK(repl_log_status(f->log, ERR));
}

void sync_log(fixture *f)
{
    await(f, repl_log_sync(f->log, ERR));
    ck_assert_int_eq(describe(f).durable_offset, describe(f).end_offset);
}

void truncate_log(fixture *f, int64_t offset)
{
    int rc;
    RETRY(rc, f, repl_log_truncate(f->log, offset, ERR));
    await(f, rc);
}

void delete_before(fixture *f, int64_t offset)
{
    await(f, repl_log_delete_before(f->log, offset, ERR));
}

void maintain(fixture *f)
{
    await(f, repl_log_maintain(f->log, ERR));
}

repl_log_info describe(const fixture *f)
{
    repl_log_info info = {.size = sizeof info};
    OK(repl_log_describe(f->log, &info, ERR));
    return info;
}

int try_read(fixture *f, int64_t *offset, uint32_t isolation, repl_record *record)
{
    int rc;
    *record = (repl_record){.size = sizeof *record};
    RETRY(rc, f, repl_log_read_record(f->log, offset, isolation, record, ERR));
    return rc;
}

const char *tags_from(fixture *f, int64_t offset, uint32_t isolation)
{
    static char text[1024];
    size_t length = 0;
    text[0] = '\0';
    repl_record record;
    int rc;
    while (!(rc = try_read(f, &offset, isolation, &record))) {
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%" PRId64,
                                   length ? " " : "", repl__load_i64(record.value));
        ck_assert_uint_lt(length, sizeof text);
    }
    FAILS(rc, REPL_EEND, "");
    return text;
}

void expect_records(fixture *f, int64_t start, int64_t end)
{
    ck_assert_int_eq(describe(f).local_start_offset, start);
    ck_assert_int_eq(describe(f).end_offset, end);
    /* Backwards, so that no read is served from the one before. */
    for (int64_t offset = end - 1; offset >= start; offset--) {
        repl_record record;
        int64_t at = offset;
        OK(try_read(f, &at, REPL_READ_APPENDED, &record));
        ck_assert_int_eq(record.offset, offset);
        ck_assert_int_eq(repl__load_i64(record.value), offset);
    }
}

int64_t offset_at_time(fixture *f, int64_t timestamp)
{
    int64_t offset = -1;
    int rc;
    RETRY(rc, f, repl_log_find_time(f->log, timestamp, REPL_READ_UNCOMMITTED, &offset, NULL, ERR));
    OK(rc == REPL_EEND ? 0 : rc);
    return offset;
}

const char *path_of(int64_t base_offset, const char *suffix)
{
    static char paths[4][128];
    static unsigned next;
    char *path = paths[next++ % 4];
    (void)snprintf(path, sizeof paths[0], DIR "/%020" PRId64 "%s", base_offset, suffix);
    return path;
}

int64_t length_of(fixture *f, const char *path)
{
    size_t length = 0;
    (void)memfs_bytes(f->w->disk, path, &length);
    return memfs_exists(f->w->disk, path) ? (int64_t)length : -1;
}

uint8_t *bytes_of(fixture *f, const char *path)
{
    size_t length;
    uint8_t *bytes = memfs_bytes(f->w->disk, path, &length);
    ck_assert_msg(bytes, "%s is missing", path);
    return bytes;
}

void resize_file(fixture *f, const char *path, size_t length)
{
    size_t old_length = 0;
    const uint8_t *old = memfs_bytes(f->w->disk, path, &old_length);
    uint8_t *bytes = calloc(length + 1, 1);
    ck_assert_ptr_nonnull(bytes);
    if (old)
        memcpy(bytes, old, REPL__MIN(length, old_length));
    memfs_put(f->w->disk, path, bytes, length);
    free(bytes);
}

void expect_text(fixture *f, const char *path, const char *text)
{
    char found[256];
    (void)snprintf(found, sizeof found, "%.*s", (int)length_of(f, path), bytes_of(f, path));
    ck_assert_str_eq(found, text);
}

void expect_message(const fixture *f, const char *part)
{
    ck_assert_msg(strstr(f->w->messages, part), "no \"%s\" in: %.1500s", part, f->w->messages);
}

void remove_private_files(fixture *f)
{
    const char *paths[] = {DIR "/" REPL__RESUME_FILE, DIR "/" REPL__HINTS_FILE,
                           DIR "/" REPL__ABORT_COUNTS_FILE, DIR "/" REPL__SEGMENT_LIST_FILE};
    for (size_t i = 0; i < REPL__COUNT(paths); i++) {
        if (memfs_exists(f->w->disk, paths[i]))
            memfs_remove(f->w->disk, paths[i]);
    }
}

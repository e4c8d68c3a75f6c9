/* A segment at the greatest size, as a sparse file on the real file system. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "fixture.h"

#define FIRST_BATCH_BYTES ((uint32_t)INT32_MAX - 350)

static void write_at(const char *dir, const char *suffix, off_t position, const void *data,
                     size_t length)
{
    char path[REPL__PATH_BYTES];
    (void)snprintf(path, sizeof path, "%s/00000000000000000000%s", dir, suffix);
    int fd = open(path, O_WRONLY | O_CREAT, 0666);
    ck_assert(pwrite(fd, data, length, position) == (ssize_t)length && !close(fd));
}

static uint8_t *batch_at(fixture *f, int64_t base_offset)
{
    repl__buffer_clear(&f->batch);
    put_batch(f, (batch_spec){.base_offset = base_offset, .tag = base_offset});
    return f->batch.data;
}

/* The first batch is a header and a hole, which the indexes let every call pass over. */
static void write_two_batches(fixture *f, const char *dir)
{
    uint8_t *first = batch_at(f, 0);
    repl__store_u32(first + REPL__BATCH_LENGTH_AT, FIRST_BATCH_BYTES - REPL__BATCH_PREFIX_BYTES);
    write_at(dir, ".log", 0, first, BATCH_BYTES);
    write_at(dir, ".log", FIRST_BATCH_BYTES, batch_at(f, 1), BATCH_BYTES);
    uint8_t entry[REPL__TIME_ENTRY_BYTES] = {0};
    repl__store_i64(entry, T0);
    write_at(dir, ".timeindex", 0, entry, REPL__TIME_ENTRY_BYTES);
    repl__store_i32(entry, 1);
    repl__store_u32(entry + 4, FIRST_BATCH_BYTES);
    write_at(dir, ".index", 0, entry, REPL__OFFSET_ENTRY_BYTES);
    char path[REPL__PATH_BYTES];
    (void)snprintf(path, sizeof path, "%s/" REPL__EPOCHS_FILE, dir);
    FILE *epochs = fopen(path, "w");
    ck_assert(epochs && fputs("0\n1\n0 0\n", epochs) >= 0 && !fclose(epochs));
}

TEST(positions_do_not_overflow_at_the_end_of_the_largest_segment)
{
    const char *dir = test_temp_dir();
    fixture f;
    fixture_begin(&f, 1, 0, NULL);
    write_two_batches(&f, dir);
    repl_engine *engine;
    OK(repl_engine_new(NULL, &engine, ERR));
    OK(repl_engine_set(engine, "segment.bytes", "2147483647", ERR));
    repl__log_options options = REPL__LOG_OPTIONS_INIT;
    options.clean = true;
    OK(repl__enter(engine, ERR));
    OK(repl__leave(engine, repl__log_new(engine, dir, &options, &f.log, ERR)));
    OK(repl_log_replicate(f.log, batch_at(&f, 2), BATCH_BYTES, ERR));
    OK(repl_log_close(f.log, ERR));

    /* A whole batch, and a torn one whose end would lie past 2^31. */
    write_at(dir, ".log", FIRST_BATCH_BYTES + 2 * BATCH_BYTES, batch_at(&f, 3), BATCH_BYTES);
    write_at(dir, ".log", FIRST_BATCH_BYTES + 3 * BATCH_BYTES, batch_at(&f, 4), 50);
    OK(repl_log_open(engine, dir, 0, &f.log, ERR));
    ck_assert_uint_eq(describe(&f).length_bytes, INT32_MAX - 50);
    ck_assert_uint_eq(describe(&f).segment_count, 1);
    OK(repl_log_replicate(f.log, batch_at(&f, 4), BATCH_BYTES, ERR));
    ck_assert_uint_eq(describe(&f).segment_count, 2);
    ck_assert_str_eq(tags_from(&f, 1, REPL_READ_APPENDED), "1 2 3 4");
    OK(repl_log_close(f.log, ERR));
    f.log = NULL;
    repl_engine_free(engine);
    fixture_end(&f);
}

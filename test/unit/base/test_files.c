#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/engine.h"
#include "base/output.h"
#include "support/test.h"
#include "support/world.h"

#define FILE_COUNT 40
#define RANGE_BYTES 20000

static void new_files(world *w, repl__file **files)
{
    OK(repl_engine_set(w->engine, "repl.max.open.files", "8", ERR));
    for (int i = 0; i < FILE_COUNT; i++) {
        char path[16];
        snprintf(path, sizeof path, "/%d", i);
        memfs_put(w->disk, path, "", 0);
        files[i] = repl__file_new(w->engine, path, REPL_OPEN_WRITE);
    }
}

static int write_byte(repl__file *file, repl__task *waiter)
{
    int rc = repl__file_pin_to_write(file, waiter, ERR);
    if (!rc) {
        OK(repl__fd_write(&file->fd, 0, "x", 1, ERR));
        repl__file_unpin(file);
    }
    return rc;
}

static int wakings;

static void count_waking(repl__task *task)
{
    (void)task;
    wakings++;
}

TEST_LOOP(cache_syncs_a_file_before_it_closes_it, 2)
{
    world *w = world_new(1, _i ? REPL_ENV_HOST_JOBS : 0);
    repl__file *files[FILE_COUNT];
    repl__task waiter = {.run = count_waking};
    int refusals = 0;
    wakings = 0;
    new_files(w, files);
    for (int i = 0; i < FILE_COUNT; i++) {
        for (; write_byte(files[i], &waiter) == REPL_EAGAIN; refusals++)
            ck_assert_uint_gt(world_run_jobs(w), 0);
        for (int j = 0; j < i; j++)
            ck_assert(files[j]->fd.env || memfs_durable_length(w->disk, files[j]->path) == 1);
    }
    ck_assert(wakings == refusals && (refusals > 0) == (_i == 1));
    ck_assert_uint_le(memfs_count(w->disk)->most_open_files, 8);
    for (int i = 0; i < FILE_COUNT; i++)
        repl__file_release(files[i]);
    world_free(w);
}

typedef struct writer {
    repl__task waiter;
    repl__file *file;
    bool gives_up, is_done;
} writer;

static void try_to_write(repl__task *task)
{
    writer *self = REPL__OWNER(task, writer, waiter);
    wakings++;
    self->is_done = self->gives_up || write_byte(self->file, task) == 0;
}

/* In the second run, most writers have lost interest by the time that they are woken. */
TEST_LOOP(each_waiting_writer_is_woken_about_once, 2)
{
    static writer writers[1000];
    world *w = world_new(1, REPL_ENV_HOST_JOBS);
    OK(repl_engine_set(w->engine, "repl.max.open.files", "32", ERR));
    wakings = 0;
    for (size_t i = 0; i < REPL__COUNT(writers); i++) {
        char path[16];
        snprintf(path, sizeof path, "/%zu", i);
        memfs_put(w->disk, path, "", 0);
        writers[i] = (writer){.waiter.run = try_to_write,
                              .file = repl__file_new(w->engine, path, REPL_OPEN_WRITE)};
        try_to_write(&writers[i].waiter);
        writers[i].gives_up = _i && i % 100 < 90;
    }
    world_run_jobs(w);
    ck_assert_int_le(wakings, 3 * REPL__COUNT(writers));
    for (size_t i = 0; i < REPL__COUNT(writers); i++) {
        ck_assert(writers[i].is_done);
        repl__file_release(writers[i].file);
    }
    world_free(w);
}

static void note_failure(void *owner, const repl_error *cause)
{
    *(int *)owner = cause->os_errno;
}

TEST(failed_sync_reaches_the_owner_and_ends_writing)
{
    world *w = world_new(1, 0);
    repl__file *files[FILE_COUNT];
    int failure = 0;
    new_files(w, files);
    files[0]->sync_failed = note_failure;
    files[0]->owner = &failure;
    memfs_fail_only(w->disk, "sync_file", NULL, 1, EIO, false);
    for (int i = 0; i < FILE_COUNT; i++)
        OK(write_byte(files[i], NULL));
    ck_assert_int_eq(failure, EIO);
    FAILS(write_byte(files[0], NULL), REPL_EIO, "earlier sync");
    for (int i = 0; i < FILE_COUNT; i++)
        repl__file_release(files[i]);
    world_free(w);
}

static uint8_t pattern[RANGE_BYTES];

/* Queues "<", the pattern as a range of a file that is then deleted, and ">". */
static void queue_deleted_file(repl_output *output)
{
    char path[REPL__PATH_BYTES];
    const repl__env *env = &output->engine->env;
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (uint8_t)(i % 251);
    OK(repl__path(path, test_temp_dir(), ERR, "f"));
    OK(repl__fs_write_file(env, path, pattern, sizeof pattern, ERR));
    repl__file *file = repl__file_new(output->engine, path, 0);
    repl__put_i8(&output->bytes, '<');
    OK(repl__output_add_range(output, file, 0, sizeof pattern, ERR));
    repl__put_i8(&output->bytes, '>');
    repl__file_release(file);
    OK(repl__fs_remove(env, path, ERR));
}

/* Sends at most 777 bytes, as a socket with little room would. */
static size_t send_some(repl_output *output, uint8_t *sink, int *file_slices)
{
    repl_slice slice;
    size_t count = 0;
    OK(repl_output_peek(output, &slice, 1, &count, ERR));
    ck_assert_uint_eq(count, 1);
    size_t length = (size_t)REPL__MIN(slice.length, 777);
    *file_slices += slice.kind == REPL_SLICE_FILE && slice.position == 0;
    if (slice.kind == REPL_SLICE_FILE)
        ck_assert_int_eq(pread(slice.fd, sink, length, (off_t)slice.position), (ssize_t)length);
    else
        memcpy(sink, slice.data, length);
    OK(repl_output_advance(output, length, ERR));
    return length;
}

TEST_LOOP(output_resumes_after_short_writes_and_outlives_its_files, 2)
{
    static uint8_t sent[3][RANGE_BYTES + 2];
    repl_engine *engine = NULL;
    repl_output *output = NULL;
    OK(repl_engine_new(NULL, &engine, ERR));
    OK(repl_engine_set(engine, "repl.max.open.files", "8", ERR));
    OK(repl_output_new(engine, &output, ERR));
    for (int i = 0; i < 3; i++)
        queue_deleted_file(output);
    ck_assert(repl_output_pending(output) == sizeof sent);
    FAILS(repl_output_advance(output, sizeof sent + 1, ERR), REPL_EINVAL, "pending");

    int file_slices = 0;
    for (size_t at = 0, step = 0; at < sizeof sent; at += step) {
        if (_i)
            OK(repl_output_copy(output, (uint8_t *)sent + at, 777, &step, ERR));
        else
            step = send_some(output, (uint8_t *)sent + at, &file_slices);
    }
    /* A quarter of the eight descriptors may be lent, so the third range was copied. */
    ck_assert_int_eq(file_slices, _i ? 0 : 2);
    for (int i = 0; i < 3; i++) {
        ck_assert(sent[i][0] == '<' && sent[i][RANGE_BYTES + 1] == '>');
        ck_assert_mem_eq(sent[i] + 1, pattern, RANGE_BYTES);
    }
    ck_assert_uint_eq(engine->files.open_count, 0);
    repl_output_free(output);
    repl_engine_free(engine);
}

TEST(rollback_takes_back_bytes_and_ranges)
{
    repl_engine *engine = NULL;
    repl_output *output = NULL;
    OK(repl_engine_new(NULL, &engine, ERR));
    OK(repl_output_new(engine, &output, ERR));
    repl__put_i32(&output->bytes, 1);
    repl__output_mark mark = repl__output_mark_end(output);
    queue_deleted_file(output);
    repl__output_rollback(output, mark);
    ck_assert(repl_output_pending(output) == 4 && engine->files.open_count == 0);
    repl_output_free(output);
    repl_engine_free(engine);
}

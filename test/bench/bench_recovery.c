/* A full recovery scan that rebuilds the indexes, beside a bare loop of pread and a CRC for each
 * batch. The page cache is warm. librepl's time includes the fsyncs that record its work. */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/crc.h"
#include "log_work.h"
#include "record/batch.h"

#define WINDOW_BYTES (256 << 10)

/* Leaves only the segment, as if its indexes and resume record had been lost. */
static void strip(const log_work *work)
{
    char kept[sizeof work->dir + 8];
    (void)snprintf(kept, sizeof kept, "%s.kept", work->dir);
    BENCH_CHECK(!rename(work->segment, kept));
    bench_remove_tree(work->dir);
    BENCH_CHECK(!repl_fs_posix()->make_dir(NULL, work->dir) && !rename(kept, work->segment));
}

static double run_librepl(void *context)
{
    const log_work *work = context;
    strip(work);
    repl_engine *engine;
    double start = bench_seconds();
    repl_log *log = log_work_open(work, &engine);
    double seconds = bench_seconds() - start;
    log_work_check(work, log);
    BENCH_CHECK(!repl_log_close(log, &bench_error));
    repl_engine_free(engine);
    return log_work_megabytes(work) / seconds;
}

static double run_loop(void *context)
{
    static uint8_t window[WINDOW_BYTES];
    const log_work *work = context;
    double start = bench_seconds();
    int fd = open(work->segment, O_RDONLY);
    BENCH_CHECK(fd >= 0);
    off_t position = 0;
    for (ssize_t held; (held = pread(fd, window, sizeof window, position)) > 0;) {
        size_t at = 0;
        while (at + REPL__BATCH_HEADER_BYTES <= (size_t)held &&
               at + repl__batch_size(window + at) <= (size_t)held) {
            const uint8_t *batch = window + at;
            size_t size = repl__batch_size(batch);
            BENCH_CHECK(repl__crc32c(0, batch + REPL__BATCH_ATTRIBUTES_AT,
                                     size - REPL__BATCH_ATTRIBUTES_AT) == repl__batch_crc(batch));
            at += size;
        }
        position += (off_t)at;
    }
    double seconds = bench_seconds() - start;
    BENCH_CHECK(!close(fd) && (size_t)position == work->calls * work->length);
    return log_work_megabytes(work) / seconds;
}

static void compare(const char *name, int values)
{
    if (!bench_wanted(name))
        return;
    log_work work = log_work_of(values, 64, bench_scaled((size_t)512 << 20));
    repl_engine *engine;
    repl_log *log = log_work_open(&work, &engine);
    log_work_append(&work, log);
    BENCH_CHECK(!repl_log_close(log, &bench_error));
    repl_engine_free(engine);
    const bench_side sides[] = {{"librepl", run_librepl, &work}, {"pread+crc", run_loop, &work}};
    bench_compare(name, "MB/s", sides, 2);
    bench_remove_tree(work.dir);
    free(work.data);
}

int main(void)
{
    compare("recovery 170 B", 1);
    compare("recovery 1.1 KB", 10);
    compare("recovery 16 KB", 150);
    return 0;
}

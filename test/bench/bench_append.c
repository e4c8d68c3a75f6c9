/* Validated leader appends beside a bare write of the same bytes. Neither side syncs. */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "log_work.h"

static double run_librepl(void *context)
{
    const log_work *work = context;
    repl_engine *engine;
    repl_log *log = log_work_open(work, &engine);
    double start = bench_seconds();
    log_work_append(work, log);
    double seconds = bench_seconds() - start;
    /* Closing would sync; there is nothing to sync once the file is empty. */
    BENCH_CHECK(!truncate(work->segment, 0));
    BENCH_CHECK(!repl_log_close(log, &bench_error));
    repl_engine_free(engine);
    bench_remove_tree(work->dir);
    return log_work_megabytes(work) / seconds;
}

static double run_write(void *context)
{
    const log_work *work = context;
    int fd = open(work->dir, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    BENCH_CHECK(fd >= 0);
    double start = bench_seconds();
    for (size_t i = 0; i < work->calls; i++)
        BENCH_CHECK(write(fd, work->data, work->length) == (ssize_t)work->length);
    double seconds = bench_seconds() - start;
    BENCH_CHECK(!close(fd) && !unlink(work->dir));
    return log_work_megabytes(work) / seconds;
}

static void compare(const char *name, int values, int batches, size_t megabytes)
{
    if (!bench_wanted(name))
        return;
    log_work work = log_work_of(values, batches, bench_scaled(megabytes << 20));
    const bench_side sides[] = {{"librepl", run_librepl, &work}, {"write", run_write, &work}};
    bench_compare(name, "MB/s", sides, 2);
    free(work.data);
}

int main(void)
{
    compare("append 170 B", 1, 1, 32);
    compare("append 1.1 KB", 10, 1, 128);
    compare("append 16 KB", 150, 1, 256);
    compare("append 64 x 170 B", 1, 64, 128);
    return 0;
}

/* Validated leader appends beside write(2) of the same bytes. Neither syncs while it is timed.
 * Kafka's turn appends the batches in the file "call". */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench/batches.h"
#include "bench/bench.h"

#define MB 1000000

typedef struct rig {
    repl_engine *engine;
    batches call;
    size_t call_count;
    uint64_t allocations;
} rig;

static void *count_resize(void *user, void *block, size_t bytes)
{
    ((rig *)user)->allocations++;
    return realloc(block, bytes);
}

static void release(void *user, void *block)
{
    (void)user;
    free(block);
}

static double rate_since(const rig *self, double start)
{
    return (double)(self->call_count * self->call.length) / MB / (bench_seconds() - start);
}

static repl_log *open_log(const rig *self)
{
    repl_log *log;
    BENCH_CHECK(!repl_log_open(self->engine, bench_path_of("append-0").text, REPL_LOG_CREATE, &log,
                               &bench_error));
    return log;
}

static void append_all(const rig *self, repl_log *log)
{
    for (size_t i = 0; i < self->call_count; i++)
        BENCH_CHECK(!repl_log_append(log, self->call.data, self->call.length, NULL, &bench_error));
}

/* Checks the log against the file itself, and empties it so that closing has nothing to sync. */
static void check_and_discard(const rig *self, repl_log *log, size_t call_count)
{
    repl_log_info info = {.size = sizeof info};
    BENCH_CHECK(!repl_log_describe(log, &info, &bench_error));
    BENCH_CHECK(info.end_offset == (int64_t)(call_count * self->call.record_count));
    int fd = open(bench_path_of("append-0/00000000000000000000.log").text, O_RDONLY);
    BENCH_CHECK(lseek(fd, 0, SEEK_END) == (off_t)(call_count * self->call.length) && !close(fd));
    BENCH_CHECK(!repl_log_reset(log, 0, &bench_error) && !repl_log_close(log, &bench_error));
    bench_remove_tree(bench_path_of("append-0").text);
}

static double append_rate(void *context)
{
    const rig *self = context;
    repl_log *log = open_log(self);
    double start = bench_seconds();
    append_all(self, log);
    double rate = rate_since(self, start);
    check_and_discard(self, log, self->call_count);
    return rate;
}

static double write_rate(void *context)
{
    const rig *self = context;
    bench_path path = bench_path_of("written");
    int fd = open(path.text, O_WRONLY | O_CREAT | O_EXCL, 0644);
    double start = bench_seconds();
    for (size_t i = 0; i < self->call_count; i++)
        BENCH_CHECK(write(fd, self->call.data, self->call.length) == (ssize_t)self->call.length);
    double rate = rate_since(self, start);
    BENCH_CHECK(!unlink(path.text) && !close(fd));
    return rate;
}

static double allocations_when_steady(void *context)
{
    rig *self = context;
    repl_log *log = open_log(self);
    append_all(self, log);
    self->allocations = 0;
    append_all(self, log);
    double count = (double)self->allocations;
    check_and_discard(self, log, 2 * self->call_count);
    return count;
}

static void prepare(rig *self, size_t batch_count, size_t records_each, size_t megabytes)
{
    batches_build(&self->call, self->engine, batch_count, records_each);
    self->call_count = bench_scaled(megabytes) * MB / self->call.length;
    FILE *file = fopen(bench_path_of("call").text, "w");
    BENCH_CHECK(file && fwrite(self->call.data, self->call.length, 1, file) == 1 && !fclose(file));
    file = fopen(bench_path_of("call-count").text, "w");
    BENCH_CHECK(file && fprintf(file, "%zu", self->call_count) > 0 && !fclose(file));
}

int main(void)
{
    static rig self;
    repl_allocator allocator = {sizeof allocator, 0, &self, count_resize, release};
    repl_env env = {.size = sizeof env, .allocator = &allocator};
    BENCH_CHECK(!repl_engine_new(&env, &self.engine, &bench_error));
    const bench_side sides[] = {{"librepl", append_rate, &self}, {"write", write_rate, &self}};
    prepare(&self, 1, 1, 32);
    bench_compare("append, 170 B", "MB/s", sides, 2);
    prepare(&self, 1, 10, 96);
    bench_compare("append, 1.1 KB", "MB/s", sides, 2);
    prepare(&self, 1, 150, 192);
    bench_compare("append, 16 KB", "MB/s", sides, 2);
    prepare(&self, 64, 1, 48);
    bench_compare("append, 64 x 170 B", "MB/s", sides, 2);
    prepare(&self, 1, 10, 16);
    bench_compare("allocations in steady appends", "calls",
                  &(bench_side){"librepl", allocations_when_steady, &self}, 1);
    repl_engine_free(self.engine);
    return 0;
}

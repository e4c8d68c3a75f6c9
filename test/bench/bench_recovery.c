/* A full recovery scan with index rebuild, beside pread(2) with a CRC for each batch.
 * Kafka's turn recovers the file "segment". */
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/crc.h"
#include "bench/batches.h"
#include "bench/bench.h"

#define MB 1000000
#define READ_BYTES (256 << 10)
#define LENGTH_AT 8
#define LENGTH_END 12
#define CRC_AT 17
#define CRC_END 21
#define SEGMENT "crashed-0/00000000000000000000"

typedef struct rig {
    repl_engine *engine;
    bool is_cold;
    size_t length, batch_count, record_count;
} rig;

static void write_segment(rig *self, size_t records_each)
{
    static batches batch;
    batches_build(&batch, self->engine, 1, records_each);
    self->batch_count = bench_scaled(records_each == 1 ? 256 : 512) * MB / batch.length;
    self->length = self->batch_count * batch.length;
    self->record_count = self->batch_count * records_each;
    repl_log *log;
    bench_path home = bench_path_of("crashed-0");
    BENCH_CHECK(!repl_log_open(self->engine, home.text, REPL_LOG_CREATE, &log, &bench_error));
    for (size_t i = 0; i < self->batch_count; i++)
        BENCH_CHECK(!repl_log_append(log, batch.data, batch.length, NULL, &bench_error));
    BENCH_CHECK(!repl_log_close(log, &bench_error));
    BENCH_CHECK(!rename(bench_path_of(SEGMENT ".log").text, bench_path_of("segment").text));
    bench_remove_tree(home.text);
}

static int open_segment(const rig *self)
{
    int fd = open(bench_path_of("segment").text, O_RDONLY);
    BENCH_CHECK(fd >= 0 && (!self->is_cold || !posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED)));
    return fd;
}

static double recovery_rate(void *context)
{
    const rig *self = context;
    bench_path home = bench_path_of("crashed-0");
    BENCH_CHECK(!close(open_segment(self)) && !mkdir(home.text, 0755));
    BENCH_CHECK(!link(bench_path_of("segment").text, bench_path_of(SEGMENT ".log").text));
    repl_log *log;
    double start = bench_seconds();
    BENCH_CHECK(!repl_log_open(self->engine, home.text, 0, &log, &bench_error));
    double seconds = bench_seconds() - start;

    repl_log_info info = {.size = sizeof info};
    struct stat index;
    BENCH_CHECK(!repl_log_describe(log, &info, &bench_error) && !repl_log_close(log, &bench_error));
    BENCH_CHECK(info.end_offset == (int64_t)self->record_count);
    BENCH_CHECK(!stat(bench_path_of(SEGMENT ".index").text, &index) && index.st_size > 0);
    bench_remove_tree(home.text);
    return (double)self->length / MB / seconds;
}

static uint32_t number_at(const uint8_t *at)
{
    return (uint32_t)at[0] << 24 | (uint32_t)at[1] << 16 | (uint32_t)at[2] << 8 | at[3];
}

/* Returns the length of the whole batches. */
static size_t check_batches(const uint8_t *data, size_t length, size_t *count)
{
    size_t at = 0;
    while (length - at >= CRC_END) {
        size_t size = LENGTH_END + number_at(data + at + LENGTH_AT);
        if (size > length - at)
            break;
        BENCH_CHECK(repl__crc32c(0, data + at + CRC_END, size - CRC_END) ==
                    number_at(data + at + CRC_AT));
        at += size;
        ++*count;
    }
    return at;
}

static double scan_rate(void *context)
{
    static uint8_t piece[READ_BYTES];
    const rig *self = context;
    int fd = open_segment(self);
    size_t count = 0;
    double start = bench_seconds();
    for (size_t position = 0; position < self->length;) {
        ssize_t length = pread(fd, piece, sizeof piece, (off_t)position);
        BENCH_CHECK(length > 0);
        position += check_batches(piece, (size_t)length, &count);
    }
    double seconds = bench_seconds() - start;
    BENCH_CHECK(count == self->batch_count && !close(fd));
    return (double)self->length / MB / seconds;
}

static void compare(rig *self, const char *work, size_t records_each)
{
    if (!bench_wanted(work))
        return;
    write_segment(self, records_each);
    const bench_side sides[] = {{"librepl", recovery_rate, self},
                                {"pread and CRC", scan_rate, self}};
    bench_compare(work, "MB/s", sides, 2);
}

int main(void)
{
    rig self = {0};
    BENCH_CHECK(!repl_engine_new(NULL, &self.engine, &bench_error));
    compare(&self, "recovery, 170 B", 1);
    compare(&self, "recovery, 1.1 KB", 10);
    compare(&self, "recovery, 16 KB", 150);
    self.is_cold = true;
    compare(&self, "recovery, cold cache, 16 KB", 150);
    repl_engine_free(self.engine);
    return 0;
}

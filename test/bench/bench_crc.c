/* CRC-32C beside ISA-L, and a leader's validation of a batch beside a CRC and a copy. */
#include <isa-l/crc.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/crc.h"
#include "base/engine.h"
#include "bench/bench.h"
#include "record/admit.h"
#include "record/build.h"
#include "support/random.h"

#define RUN_BYTES ((size_t)1 << 30)
#define VALUE_BYTES 100

typedef struct sample {
    repl__buffer bytes, out;
    repl__codecs codecs;
    uint32_t crc;
} sample;

static size_t rounds_for(const sample *work)
{
    return bench_scaled(RUN_BYTES) / work->bytes.length;
}

static double rate_since(double start, const sample *work)
{
    return (double)(rounds_for(work) * work->bytes.length) / 1e6 / (bench_cpu_seconds() - start);
}

static double run_librepl(void *context)
{
    const sample *work = context;
    double start = bench_cpu_seconds();
    for (size_t left = rounds_for(work); left; left--)
        BENCH_CHECK(repl__crc32c(0, work->bytes.data, work->bytes.length) == work->crc);
    return rate_since(start, work);
}

static double run_isal(void *context)
{
    const sample *work = context;
    double start = bench_cpu_seconds();
    for (size_t left = rounds_for(work); left; left--)
        BENCH_CHECK(~crc32_iscsi(work->bytes.data, (int)work->bytes.length, ~0U) == work->crc);
    return rate_since(start, work);
}

static double run_admit(void *context)
{
    static const repl__admit_rules rules = {.before_max_ms = INT64_MAX,
                                            .after_max_ms = INT64_MAX,
                                            .most_batch_bytes = INT32_MAX,
                                            .most_record_bytes = INT32_MAX,
                                            .codec = REPL__CODEC_OF_PRODUCER};
    sample *work = context;
    double start = bench_cpu_seconds();
    for (size_t left = rounds_for(work); left; left--) {
        repl__buffer_clear(&work->out);
        BENCH_CHECK(!repl__batch_admit(&work->codecs, &rules, work->bytes.data, work->bytes.length,
                                       &work->out, &bench_error));
    }
    return rate_since(start, work);
}

static double run_check_and_copy(void *context)
{
    sample *work = context;
    double start = bench_cpu_seconds();
    for (size_t left = rounds_for(work); left; left--) {
        size_t size;
        BENCH_CHECK(repl__batch_check(work->bytes.data, work->bytes.length, &size) ==
                    REPL__BATCH_GOOD);
        repl__buffer_clear(&work->out);
        repl__put(&work->out, work->bytes.data, size);
    }
    return rate_since(start, work);
}

static void compare_crc(sample *work, const char *name, size_t length)
{
    uint64_t state = length;
    repl__buffer_clear(&work->bytes);
    for (size_t i = 0; i < length; i++)
        repl__put_i8(&work->bytes, (int8_t)random_next(&state));
    BENCH_CHECK(!work->bytes.failed);
    work->crc = repl__crc32c_on(REPL__CRC_TABLE, 0, work->bytes.data, length);
    bench_side sides[] = {{"librepl", run_librepl, work}, {"ISA-L", run_isal, work}};
    bench_compare(name, "MB/s", sides, 2);
}

static void compare_validation(sample *work, const char *name, int records)
{
    static const uint8_t value[VALUE_BYTES];
    repl__buffer_clear(&work->bytes);
    repl__build build = repl__build_on(&work->bytes);
    for (int i = 0; i < records; i++)
        repl__build_add(&build, 1700000000000 + i, NULL, 0, value, sizeof value);
    BENCH_CHECK(!repl__build_finish(&build, NULL, &bench_error));
    bench_side sides[] = {{"librepl", run_admit, work}, {"CRC and copy", run_check_and_copy, work}};
    bench_compare(name, "MB/s", sides, 2);
}

int main(void)
{
    repl_engine *engine;
    BENCH_CHECK(!repl_engine_new(NULL, &engine, &bench_error));
    const repl_allocator *mem = &engine->env.mem;
    sample work = {repl__buffer_on(mem), repl__buffer_on(mem), repl__codecs_on(mem), 0};
    compare_crc(&work, "CRC-32C, 64 B", 64);
    compare_crc(&work, "CRC-32C, 1 KB", 1024);
    compare_crc(&work, "CRC-32C, 1 MB", 1 << 20);
    compare_validation(&work, "Validate in memory, 170 B", 1);
    compare_validation(&work, "Validate in memory, 1.1 KB", 10);
    compare_validation(&work, "Validate in memory, 16 KB", 150);
    repl__buffer_release(&work.bytes);
    repl__buffer_release(&work.out);
    repl_engine_free(engine);
    return 0;
}

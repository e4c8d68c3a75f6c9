/* The batches that the append and recovery benchmarks write: uncompressed values of 100 bytes. */
#ifndef TEST_BENCH_LOG_WORK_H
#define TEST_BENCH_LOG_WORK_H

#include <librepl/log.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"

typedef struct log_work {
    uint8_t *data; /* What one call appends. */
    size_t length;
    size_t calls;
    int64_t records;
    char dir[1024], segment[1100];
} log_work;

static inline log_work log_work_of(int values, int batches, size_t total_bytes)
{
    repl_engine *engine;
    repl_builder *builder;
    BENCH_CHECK(!repl_engine_new(NULL, &engine, &bench_error));
    BENCH_CHECK(!repl_builder_new(engine, REPL_CODEC_NONE, &builder, &bench_error));
    uint8_t value[100];
    memset(value, 'v', sizeof value);
    const repl_record record = {
        .size = sizeof record, .value = value, .value_length = sizeof value};
    for (int i = 0; i < values; i++)
        BENCH_CHECK(!repl_builder_add(builder, &record, &bench_error));
    const uint8_t *batch;
    size_t size;
    BENCH_CHECK(!repl_builder_finish(builder, &batch, &size, &bench_error));

    log_work work = {.data = malloc(size * (size_t)batches), .length = size * (size_t)batches};
    BENCH_CHECK(work.data);
    for (size_t at = 0; at < work.length; at += size)
        memcpy(work.data + at, batch, size);
    work.calls = total_bytes / work.length;
    work.records = (int64_t)work.calls * batches * values;
    (void)snprintf(work.dir, sizeof work.dir, "%s/bench-0", bench_dir());
    (void)snprintf(work.segment, sizeof work.segment, "%s/%020d.log", work.dir, 0);
    repl_builder_free(builder);
    repl_engine_free(engine);
    return work;
}

static inline double log_work_megabytes(const log_work *work)
{
    return (double)work->calls * (double)work->length / 1e6;
}

static inline repl_log *log_work_open(const log_work *work, repl_engine **engine)
{
    repl_log *log;
    BENCH_CHECK(!repl_engine_new(NULL, engine, &bench_error));
    BENCH_CHECK(!repl_log_open(*engine, work->dir, REPL_LOG_CREATE, &log, &bench_error));
    return log;
}

static inline void log_work_check(const log_work *work, const repl_log *log)
{
    repl_log_info info = {.size = sizeof info};
    BENCH_CHECK(!repl_log_describe(log, &info, &bench_error));
    BENCH_CHECK(info.end_offset == work->records &&
                info.length_bytes == (uint64_t)work->calls * work->length);
}

static inline void log_work_append(const log_work *work, repl_log *log)
{
    for (size_t i = 0; i < work->calls; i++)
        BENCH_CHECK(!repl_log_append(log, work->data, work->length, NULL, &bench_error));
    log_work_check(work, log);
}

#endif

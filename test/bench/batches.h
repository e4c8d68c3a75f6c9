/* The batches that appends and recovery work on: uncompressed, with values of 100 bytes. */
#ifndef TEST_BENCH_BATCHES_H
#define TEST_BENCH_BATCHES_H

#include <librepl/log.h>

#define BATCHES_MOST_BYTES 32768

typedef struct batches {
    uint8_t data[BATCHES_MOST_BYTES];
    size_t length;
    size_t record_count;
} batches;

void batches_build(batches *out, repl_engine *engine, size_t count, size_t records_each);

#endif

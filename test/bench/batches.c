#include "bench/batches.h"

#include <string.h>

#include "bench/bench.h"
#include "support/random.h"

#define VALUE_BYTES 100
#define TIMESTAMP 1700000000000

void batches_build(batches *out, repl_engine *engine, size_t count, size_t records_each)
{
    uint8_t value[VALUE_BYTES];
    repl_record record = {.size = sizeof record,
                          .timestamp = TIMESTAMP,
                          .value = value,
                          .value_length = sizeof value};
    uint64_t seed = 1;
    repl_builder *builder;
    BENCH_CHECK(!repl_builder_new(engine, REPL_CODEC_NONE, &builder, &bench_error));
    out->length = 0;
    out->record_count = count * records_each;
    for (size_t built = 0; built < count; built++) {
        for (size_t added = 0; added < records_each; added++) {
            for (size_t i = 0; i < sizeof value; i++)
                value[i] = (uint8_t)random_below(&seed, 256);
            BENCH_CHECK(!repl_builder_add(builder, &record, &bench_error));
        }
        const uint8_t *batch;
        size_t length;
        BENCH_CHECK(!repl_builder_finish(builder, &batch, &length, &bench_error));
        BENCH_CHECK(length <= sizeof out->data - out->length);
        memcpy(out->data + out->length, batch, length);
        out->length += length;
    }
    repl_builder_free(builder);
}

/* Fills partition t-0 of a data directory through the log's calls:
 *
 *     write_transactions DIR SEGMENTS SEGMENT-BYTES
 *
 * Offset 0 is producer 9000's only batch. After it two producers interleave transactions that are
 * longer than a segment, and abort every other one. A value starts with 'a' if it is aborted and
 * 'c' if not, followed by its offset. Prints the end offset and the two counts. */
#include <inttypes.h>
#include <librepl/repl.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/bytes.h"

#define VALUE_BYTES 1000
#define BATCH_RECORDS 16
#define LONE_PRODUCER 9000

typedef struct writer {
    repl_log *log;
    int64_t end_offset, committed, aborted;
} writer;

static repl_error error = {.size = sizeof error};

static void check(int rc)
{
    if (rc) {
        fprintf(stderr, "write_transactions: %s\n", error.message);
        exit(1);
    }
}

static repl_builder *new_producer(repl_engine *engine, int64_t id, uint32_t flags)
{
    repl_builder *builder = NULL;
    check(repl_builder_new(engine, REPL_CODEC_NONE, &builder, &error));
    check(repl_builder_set_producer(builder, id, 0, 0, flags, &error));
    return builder;
}

static void append(writer *out, repl_builder *builder, int count, int aborts)
{
    uint8_t value[VALUE_BYTES] = {aborts ? 'a' : 'c'};
    repl_record record = {.size = sizeof record, .value = value, .value_length = sizeof value};
    for (int i = 0; i < count; i++) {
        repl__store_i64(value + 1, out->end_offset++);
        check(repl_builder_add(builder, &record, &error));
    }
    const uint8_t *batch = NULL;
    size_t length = 0;
    check(repl_builder_finish(builder, &batch, &length, &error));
    check(repl_log_append(out->log, batch, length, NULL, &error));
    *(aborts ? &out->aborted : &out->committed) += count;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    int64_t segment_batches = strtoll(argv[3], NULL, 10) / ((int64_t)VALUE_BYTES * BATCH_RECORDS);
    int64_t rounds = strtoll(argv[2], NULL, 10) / 2;
    repl_engine *engine = NULL;
    repl_store *store = NULL;
    repl_store_options options = {.size = sizeof options, .flags = REPL_STORE_CREATE};
    writer out = {0};
    check(repl_engine_new(NULL, &engine, &error));
    check(repl_engine_set(engine, "segment.bytes", argv[3], &error));
    check(repl_store_open(engine, argv[1], &options, &store, &error));
    check(repl_store_add(store, "t", 0, NULL, &out.log, &error));

    repl_builder *lone = new_producer(engine, LONE_PRODUCER, 0);
    repl_builder *producers[] = {new_producer(engine, 1, REPL_BATCH_TRANSACTIONAL),
                                 new_producer(engine, 2, REPL_BATCH_TRANSACTIONAL)};
    append(&out, lone, 1, 0);
    for (int64_t round = 0; round < rounds; round++) {
        for (int64_t i = 0; i < 2 * segment_batches; i++)
            append(&out, producers[i % 2], BATCH_RECORDS, i % 2 == round % 2);
        for (int i = 0; i < 2; i++, out.end_offset++)
            check(repl_log_append_marker(out.log, i + 1, 0, 0,
                                         i == round % 2 ? 0 : REPL_MARKER_COMMIT, NULL, &error));
    }
    printf("%" PRId64 " %" PRId64 " %" PRId64 "\n", out.end_offset, out.committed, out.aborted);
    repl_builder_free(lone);
    repl_builder_free(producers[0]);
    repl_builder_free(producers[1]);
    check(repl_store_close(store, &error));
    repl_engine_free(engine);
    return 0;
}

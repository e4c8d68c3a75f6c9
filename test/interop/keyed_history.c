/* keyed_history DIR [compact]
 *
 * Appends a fixed history of keyed records to a partition: every codec, headers, tombstones,
 * idempotent producers, committed and aborted transactions, and a truncation. */
#include <librepl/repl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "support/random.h"

#define STEPS 1500
#define KEY_COUNT 300
#define TXN_PRODUCERS 3 /* The producer after these is idempotent, and the next has no id. */
#define FIRST_PRODUCER_ID 9000

typedef struct history {
    repl_engine *engine;
    repl_log *log;
    uint64_t random_state;
    int32_t sequences[TXN_PRODUCERS + 1];
    int is_open[TXN_PRODUCERS];
} history;

static repl_error err = {.size = sizeof err};

static void check(int rc)
{
    if (rc < 0) {
        fprintf(stderr, "keyed_history: %s\n", err.message);
        exit(1);
    }
}

static int pick(history *h, int bound)
{
    return (int)random_below(&h->random_state, (uint64_t)bound);
}

static void add_record(history *h, repl_builder *builder)
{
    char key[16];
    char value[32];
    repl_record record = {.size = sizeof record, .key = (const uint8_t *)key};
    record.key_length = (size_t)snprintf(key, sizeof key, "key %d", pick(h, KEY_COUNT));
    if (pick(h, 6)) {
        record.value = (const uint8_t *)value;
        record.value_length = (size_t)snprintf(value, sizeof value, "value %d", pick(h, 1000000));
    }
    const repl_header header = {record.key, 3, record.value, record.value_length};
    record.headers = &header;
    record.header_count = (size_t)pick(h, 2);
    check(repl_builder_add(builder, &record, &err));
}

static void append_batch(history *h, int producer)
{
    repl_builder *builder;
    int count = 1 + pick(h, 5);
    check(repl_builder_new(h->engine, pick(h, REPL_CODEC_ZSTD + 1), &builder, &err));
    if (producer <= TXN_PRODUCERS) {
        uint32_t flags = producer < TXN_PRODUCERS ? REPL_BATCH_TRANSACTIONAL : 0;
        check(repl_builder_set_producer(builder, FIRST_PRODUCER_ID + producer, 0,
                                        h->sequences[producer], flags, &err));
        h->sequences[producer] += count;
    }
    for (; count; count--)
        add_record(h, builder);
    const uint8_t *data;
    size_t length;
    check(repl_builder_finish(builder, &data, &length, &err));
    check(repl_log_append(h->log, data, length, NULL, &err));
    repl_builder_free(builder);
    if (producer < TXN_PRODUCERS)
        h->is_open[producer] = 1;
}

static void end_transaction(history *h, int producer)
{
    uint32_t flags = pick(h, 2) ? REPL_MARKER_COMMIT : 0;
    check(repl_log_append_marker(h->log, FIRST_PRODUCER_ID + producer, 0, 0, flags, NULL, &err));
    h->is_open[producer] = 0;
}

static void write_history(history *h)
{
    for (int step = 0; step < STEPS; step++) {
        /* Producers retire one by one, so that their last batches lie in the compacted part. */
        int first_active = step * (TXN_PRODUCERS + 2) / STEPS;
        int producer = pick(h, TXN_PRODUCERS + 2);
        if (producer < TXN_PRODUCERS && h->is_open[producer] && !pick(h, 3))
            end_transaction(h, producer);
        else if (producer >= first_active)
            append_batch(h, producer);
    }
    repl_log_info info = {.size = sizeof info};
    check(repl_log_describe(h->log, &info, &err));
    for (int i = 0; i < 100; i++)
        append_batch(h, TXN_PRODUCERS + 1);
    check(repl_log_truncate(h->log, info.end_offset, &err));
    append_batch(h, TXN_PRODUCERS + 1);
}

/* Gives each batch a time of its own, so that any of them can have a time index entry. */
static int64_t next_millisecond(void *user)
{
    return ++*(int64_t *)user;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    history h = {0};
    int64_t clock_ms = ((int64_t)time(NULL) - 3600) * 1000;
    const repl_env env = {.size = sizeof env, .user = &clock_ms, .wall_ms = next_millisecond};
    check(repl_engine_new(&env, &h.engine, &err));
    check(repl_engine_set(h.engine, "segment.bytes", "8000", &err));
    check(repl_engine_set(h.engine, "index.interval.bytes", "500", &err));
    check(repl_log_open(h.engine, argv[1], REPL_LOG_CREATE, &h.log, &err));
    write_history(&h);
    check(repl_log_sync(h.log, &err));
    if (argc > 2) {
        check(repl_log_set(h.log, "cleanup.policy", "compact", &err));
        check(repl_log_set(h.log, "segment.bytes", "20000", &err));
        check(repl_log_maintain(h.log, &err));
    }
    check(repl_log_close(h.log, &err));
    repl_engine_free(h.engine);
    return 0;
}

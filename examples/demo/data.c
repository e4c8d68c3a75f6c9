#include "data.h"

#include <inttypes.h>
#include <librepl/store.h>
#include <stdlib.h>
#include <string.h>

#include "child.h"

#define PARTITIONS 4
#define RECORDS_PER_BATCH 150
#define VALUE_BYTES 100
#define READ_BYTES (1 << 20)

static repl_error err = {.size = sizeof err};

static void check(int rc)
{
    if (rc)
        die("%s", err.message);
}

static repl_store *open_store(repl_engine *engine, const char *dir)
{
    repl_store_options options = {.size = sizeof options, .flags = REPL_STORE_CREATE};
    repl_store *store = NULL;
    check(repl_store_open(engine, dir, &options, &store, &err));
    return store;
}

static size_t append_batch(repl_log *log, repl_builder *builder, uint64_t serial)
{
    char value[VALUE_BYTES];
    memset(value, '.', sizeof value);
    (void)snprintf(value, sizeof value, "batch %" PRIu64, serial);
    repl_record record = {
        .size = sizeof record,
        .value = (const uint8_t *)value,
        .value_length = sizeof value,
    };
    for (int i = 0; i < RECORDS_PER_BATCH; i++)
        check(repl_builder_add(builder, &record, &err));
    const uint8_t *batch = NULL;
    size_t length = 0;
    check(repl_builder_finish(builder, &batch, &length, &err));
    check(repl_log_append(log, batch, length, NULL, &err));
    return length;
}

void data_make(const char *dir, uint64_t bytes)
{
    repl_engine *engine = NULL;
    repl_builder *builder = NULL;
    check(repl_engine_new(NULL, &engine, &err));
    check(repl_builder_new(engine, REPL_CODEC_NONE, &builder, &err));
    repl_store *store = open_store(engine, dir);
    uint64_t serial = 0;
    for (int32_t partition = 0; partition < PARTITIONS; partition++) {
        repl_log *log = NULL;
        check(repl_store_add(store, "demo", partition, NULL, &log, &err));
        for (uint64_t written = 0; written < bytes / PARTITIONS;)
            written += append_batch(log, builder, serial++);
    }
    check(repl_store_close(store, &err));
    repl_builder_free(builder);
    repl_engine_free(engine);
}

void data_remove_topic(const char *dir, const char *topic)
{
    repl_engine *engine = NULL;
    check(repl_engine_new(NULL, &engine, &err));
    repl_store *store = open_store(engine, dir);
    repl_store_partition partition = {.size = sizeof partition};
    for (size_t i = 0; repl_store_partition_at(store, i, &partition, NULL) == 0;) {
        if (strcmp(partition.topic, topic) == 0)
            check(repl_store_remove(store, topic, partition.partition, 0, &err));
        else
            i++;
    }
    check(repl_store_close(store, &err));
    repl_engine_free(engine);
}

int32_t data_node_id(const char *dir)
{
    repl_engine *engine = NULL;
    repl_identity identity = {.size = sizeof identity};
    check(repl_engine_new(NULL, &engine, &err));
    check(repl_identity_read(engine, dir, &identity, &err));
    repl_engine_free(engine);
    return identity.node_id >= 0 ? identity.node_id : 1;
}

typedef struct batch_reader {
    repl_log *log;
    int64_t offset;
    uint8_t *data;
    size_t capacity, length, position;
} batch_reader;

static int read_more(batch_reader *in)
{
    int rc = REPL_ELIMIT;
    for (in->length = READ_BYTES; rc == REPL_ELIMIT;) {
        if (in->length > in->capacity) {
            free(in->data);
            in->data = malloc(in->length);
            in->capacity = in->length;
        }
        if (!in->data)
            die("out of memory");
        rc = repl_log_read(in->log, &in->offset, REPL_READ_APPENDED, in->data, in->capacity,
                           &in->length, &err);
    }
    in->position = 0;
    return rc;
}

/* The length of the next batch, or 0 at the end. */
static size_t next_batch(batch_reader *in, const uint8_t **batch)
{
    int rc = in->position < in->length ? 0 : read_more(in);
    if (rc == REPL_EEND)
        return 0;
    check(rc);
    repl_batch_info info = {.size = sizeof info};
    *batch = in->data + in->position;
    check(repl_batch_parse(*batch, in->length - in->position, &info, &err));
    in->position += info.length_bytes;
    return info.length_bytes;
}

static void survey_partition(const repl_store_partition *own, const repl_store *other,
                             data_totals *totals)
{
    repl_log_info info = {.size = sizeof info};
    check(repl_log_describe(own->log, &info, &err));
    batch_reader ours = {.log = own->log, .offset = info.local_start_offset};
    batch_reader theirs = {.offset = info.local_start_offset};
    if (other)
        check(repl_store_get(other, own->topic, own->partition, &theirs.log, &err));
    uint64_t bytes = 0;
    for (size_t length = 1; length > 0;) {
        const uint8_t *batch = NULL;
        const uint8_t *copy = NULL;
        length = next_batch(&ours, &batch);
        if (other && (next_batch(&theirs, &copy) != length ||
                      (batch && copy && memcmp(batch, copy, length) != 0)))
            die("the copies of %s-%" PRId32 " differ", own->topic, own->partition);
        totals->batches += length > 0;
        bytes += length;
    }
    totals->bytes += bytes;
    if (bytes > totals->largest_partition_bytes)
        totals->largest_partition_bytes = bytes;
    totals->partitions++;
    free(ours.data);
    free(theirs.data);
}

data_totals data_survey(const char *dir, const char *other)
{
    repl_engine *engine = NULL;
    check(repl_engine_new(NULL, &engine, &err));
    repl_store *store = open_store(engine, dir);
    repl_store *other_store = other ? open_store(engine, other) : NULL;
    data_totals totals = {0};
    repl_store_partition partition = {.size = sizeof partition};
    while (repl_store_partition_at(store, totals.partitions, &partition, NULL) == 0)
        survey_partition(&partition, other_store, &totals);
    check(repl_store_close(other_store, &err));
    check(repl_store_close(store, &err));
    repl_engine_free(engine);
    return totals;
}

/* The records that the client writes, and expects to find. */
#include <stdio.h>
#include <string.h>

#include "client.h"

typedef struct sample {
    repl_record record;
    repl_header header;
    char key[8];
    char value[32];
} sample;

static void make_sample(sample *s, int64_t offset)
{
    int key_length = snprintf(s->key, sizeof s->key, "key %d", (int)(offset % 4));
    int value_length = snprintf(s->value, sizeof s->value, "value %d", (int)offset);
    s->header = (repl_header){(const uint8_t *)"h", 1, (uint8_t *)s->key, (size_t)key_length};
    s->record = (repl_record){.size = sizeof s->record,
                              .timestamp = FIRST_TIME_MS + offset,
                              .key = (uint8_t *)s->key,
                              .key_length = (size_t)key_length,
                              .value = (uint8_t *)s->value,
                              .value_length = (size_t)value_length,
                              .headers = &s->header,
                              .header_count = 1};
}

void build_batch(repl_builder *builder, int64_t offset, const uint8_t **data, size_t *length)
{
    for (int i = 0; i < BATCH_RECORDS; i++) {
        sample s;
        make_sample(&s, offset + i);
        OK(repl_builder_add(builder, &s.record, &err));
    }
    OK(repl_builder_finish(builder, data, length, &err));
}

void append_batches(repl_log *log, repl_builder *builder, int count)
{
    for (int i = 0; i < count; i++) {
        const uint8_t *data;
        size_t length;
        repl_log_info info = {.size = sizeof info};
        OK(repl_log_describe(log, &info, &err));
        build_batch(builder, info.end_offset, &data, &length);
        OK(repl_log_append(log, data, length, NULL, &err));
    }
}

static int is_text(const uint8_t *data, size_t length, const char *text)
{
    return data && length == strlen(text) && memcmp(data, text, length) == 0;
}

void expect_record(const repl_record *record, int64_t offset)
{
    sample s;
    make_sample(&s, offset);
    EXPECT(record->offset == offset && record->timestamp == s.record.timestamp);
    EXPECT(is_text(record->key, record->key_length, s.key));
    EXPECT(is_text(record->value, record->value_length, s.value));
    EXPECT(record->header_count == 1);
    EXPECT(is_text(record->headers->key, record->headers->key_length, "h"));
    EXPECT(is_text(record->headers->value, record->headers->value_length, s.key));
}

int64_t expect_batches(const uint8_t *data, size_t length, int64_t offset)
{
    repl_records *records;
    repl_record record = {.size = sizeof record};
    int rc;
    OK(repl_records_new(engine, 0, &records, &err));
    OK(repl_records_load(records, data, length, offset, &err));
    while (!(rc = repl_records_next(records, &record, &err)))
        expect_record(&record, offset++);
    EXPECT(rc == REPL_EEND);
    repl_records_free(records);
    return offset;
}

#include "log/columns.h"

void repl__columns_init(repl__columns *self, const repl_allocator *mem)
{
    for (size_t i = 0; i < REPL__COLUMN_KINDS; i++)
        self->arrays[i] = repl__buffer_on(mem);
}

void repl__columns_release(repl__columns *self)
{
    for (size_t i = 0; i < REPL__COLUMN_KINDS; i++)
        repl__buffer_release(&self->arrays[i]);
}

void repl__columns_clear(repl__columns *self)
{
    for (size_t i = 0; i < REPL__COLUMN_KINDS; i++)
        repl__buffer_clear(&self->arrays[i]);
    self->count = 0;
    self->bytes = 0;
}

static void put_field(repl__buffer *lengths, repl__buffer *bytes, const uint8_t *data,
                      size_t length)
{
    int32_t declared = data ? (int32_t)length : -1;
    repl__put(lengths, &declared, sizeof declared);
    if (data)
        repl__put(bytes, data, length);
}

void repl__columns_add(repl__columns *self, const repl__record *record, uint32_t batch_flags)
{
    repl__buffer *arrays = self->arrays;
    uint32_t header_count = (uint32_t)record->header_count;
    repl__put(&arrays[REPL__COLUMN_OFFSETS], &record->offset, sizeof record->offset);
    repl__put(&arrays[REPL__COLUMN_TIMESTAMPS], &record->timestamp, sizeof record->timestamp);
    repl__put(&arrays[REPL__COLUMN_FLAGS], &batch_flags, sizeof batch_flags);
    repl__put(&arrays[REPL__COLUMN_HEADER_COUNTS], &header_count, sizeof header_count);
    put_field(&arrays[REPL__COLUMN_KEY_LENGTHS], &arrays[REPL__COLUMN_KEYS], record->key,
              record->key_length);
    put_field(&arrays[REPL__COLUMN_VALUE_LENGTHS], &arrays[REPL__COLUMN_VALUES], record->value,
              record->value_length);
    self->count++;
    self->bytes += record->key_length + record->value_length + record->headers_length;
    if (!header_count)
        return;
    repl__cursor in = repl__cursor_over(record->headers, record->headers_length);
    repl__buffer *lengths = &arrays[REPL__COLUMN_HEADER_LENGTHS];
    for (uint32_t i = 0; i < header_count; i++) {
        repl_header header;
        repl__header_take(&in, &header);
        put_field(lengths, &arrays[REPL__COLUMN_HEADERS], header.key, header.key_length);
        put_field(lengths, &arrays[REPL__COLUMN_HEADERS], header.value, header.value_length);
    }
}

int repl__columns_export(repl__columns *self, repl_record_columns *out, repl_error *err)
{
    repl__buffer *arrays = self->arrays;
    for (size_t i = 0; i < REPL__COLUMN_KINDS; i++)
        if (arrays[i].failed || (!arrays[i].data && !repl__buffer_reserve(&arrays[i], 1)))
            return repl__fail_memory(err);
    const repl_record_columns local = {
        .size = sizeof local,
        .count = self->count,
        .offsets = (const void *)arrays[REPL__COLUMN_OFFSETS].data,
        .timestamps = (const void *)arrays[REPL__COLUMN_TIMESTAMPS].data,
        .flags = (const void *)arrays[REPL__COLUMN_FLAGS].data,
        .key_lengths = (const void *)arrays[REPL__COLUMN_KEY_LENGTHS].data,
        .value_lengths = (const void *)arrays[REPL__COLUMN_VALUE_LENGTHS].data,
        .header_counts = (const void *)arrays[REPL__COLUMN_HEADER_COUNTS].data,
        .header_lengths = (const void *)arrays[REPL__COLUMN_HEADER_LENGTHS].data,
        .keys = arrays[REPL__COLUMN_KEYS].data,
        .values = arrays[REPL__COLUMN_VALUES].data,
        .headers = arrays[REPL__COLUMN_HEADERS].data,
        .keys_length = arrays[REPL__COLUMN_KEYS].length,
        .values_length = arrays[REPL__COLUMN_VALUES].length,
        .headers_length = arrays[REPL__COLUMN_HEADERS].length,
        .header_count = arrays[REPL__COLUMN_HEADER_LENGTHS].length / (2 * sizeof(int32_t))};
    return repl__struct_out(out, &local, sizeof local, err);
}

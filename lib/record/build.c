#include "record/build.h"

repl__build repl__build_on(repl__buffer *out)
{
    repl__build build = {.producer_id = -1,
                         .leader_epoch = -1,
                         .base_sequence = -1,
                         .producer_epoch = -1,
                         .base_timestamp = -1,
                         .max_timestamp = -1,
                         .out = out,
                         .start = out->length};
    repl__buffer_extend(out, REPL__BATCH_HEADER_BYTES);
    return build;
}

repl__build repl__build_like(repl__buffer *out, const uint8_t *batch)
{
    repl__build build = repl__build_on(out);
    build.base_offset = repl__batch_base_offset(batch);
    build.producer_id = repl__batch_producer_id(batch);
    build.leader_epoch = repl__batch_leader_epoch(batch);
    build.base_sequence = repl__batch_base_sequence(batch);
    build.producer_epoch = repl__batch_producer_epoch(batch);
    build.flags = repl__batch_flags(batch);
    build.codec = repl__batch_codec(batch);
    build.last_delta = repl__batch_last_delta(batch);
    if (build.flags & REPL_BATCH_DELETE_HORIZON)
        build.base_timestamp = repl__batch_base_timestamp(batch);
    return build;
}

static size_t varint_size(int64_t value)
{
    return repl__uvarint_size(repl__zigzag(value));
}

static uint8_t *store_varint(uint8_t *p, int64_t value)
{
    return p + repl__store_uvarint(p, repl__zigzag(value));
}

static size_t nullable_size(const uint8_t *data, size_t length)
{
    return data ? varint_size((int64_t)length) + length : 1;
}

static uint8_t *store_nullable(uint8_t *p, const uint8_t *data, size_t length)
{
    if (!data)
        return store_varint(p, -1);
    p = store_varint(p, (int64_t)length);
    memcpy(p, data, length);
    return p + length;
}

void repl__header_put(repl__buffer *out, const repl_header *header)
{
    uint8_t *p = repl__buffer_extend(out, nullable_size(header->key, header->key_length) +
                                              nullable_size(header->value, header->value_length));
    if (p)
        store_nullable(store_nullable(p, header->key, header->key_length), header->value,
                       header->value_length);
}

void repl__build_put(repl__build *build, const repl__record *record)
{
    if (!build->count && !(build->flags & REPL_BATCH_DELETE_HORIZON))
        build->base_timestamp = record->timestamp;
    int64_t time_delta = (int64_t)((uint64_t)record->timestamp - (uint64_t)build->base_timestamp);
    int32_t offset_delta = (int32_t)((uint64_t)record->offset - (uint64_t)build->base_offset);
    size_t body = 1 + varint_size(time_delta) + varint_size(offset_delta) +
                  nullable_size(record->key, record->key_length) +
                  nullable_size(record->value, record->value_length) +
                  varint_size((int64_t)record->header_count) + record->headers_length;
    uint8_t *p = repl__buffer_extend(build->out, varint_size((int64_t)body) + body);
    if (!p)
        return;
    p = store_varint(p, (int64_t)body);
    *p++ = 0;
    p = store_varint(p, time_delta);
    p = store_varint(p, offset_delta);
    p = store_nullable(p, record->key, record->key_length);
    p = store_nullable(p, record->value, record->value_length);
    p = store_varint(p, (int64_t)record->header_count);
    if (record->headers_length)
        memcpy(p, record->headers, record->headers_length);

    build->count++;
    if (offset_delta > build->last_delta)
        build->last_delta = offset_delta;
    if (record->timestamp > build->max_timestamp)
        build->max_timestamp = record->timestamp;
}

void repl__build_add(repl__build *build, int64_t timestamp, const void *key, size_t key_length,
                     const void *value, size_t value_length)
{
    repl__record record = {.offset =
                               build->base_offset + (build->count ? build->last_delta + 1 : 0),
                           .timestamp = timestamp,
                           .key = key,
                           .key_length = key_length,
                           .value = value,
                           .value_length = value_length};
    repl__build_put(build, &record);
}

static void store_header(const repl__build *build, uint8_t *batch, size_t size)
{
    repl__batch_stamp(batch, build->base_offset, build->leader_epoch);
    repl__store_u32(batch + REPL__BATCH_LENGTH_AT, (uint32_t)(size - REPL__BATCH_PREFIX_BYTES));
    batch[REPL__BATCH_MAGIC_AT] = 2;
    repl__store_i16(batch + REPL__BATCH_ATTRIBUTES_AT,
                    (int16_t)(build->flags | (uint32_t)build->codec));
    repl__store_i32(batch + REPL__BATCH_LAST_DELTA_AT, build->last_delta);
    repl__store_i64(batch + REPL__BATCH_BASE_TIME_AT, build->base_timestamp);
    repl__store_i64(batch + REPL__BATCH_MAX_TIME_AT, build->max_timestamp);
    repl__store_i64(batch + REPL__BATCH_PRODUCER_ID_AT, build->producer_id);
    repl__store_i16(batch + REPL__BATCH_PRODUCER_EPOCH_AT, build->producer_epoch);
    repl__store_i32(batch + REPL__BATCH_SEQUENCE_AT, build->base_sequence);
    repl__store_i32(batch + REPL__BATCH_COUNT_AT, build->count);
}

static int check_size(const repl__build *build, repl_error *err)
{
    if (build->out->failed)
        return repl__fail_memory(err);
    if (build->out->length - build->start > INT32_MAX)
        return repl__fail(err, REPL_ELIMIT, "a batch cannot be larger than %d bytes", INT32_MAX);
    return 0;
}

static int compress_records(repl__build *build, repl__codecs *codecs, repl_error *err)
{
    repl__buffer *out = build->out;
    size_t records_at = build->start + REPL__BATCH_HEADER_BYTES;
    repl__buffer_clear(&codecs->plain);
    repl__put(&codecs->plain, out->data + records_at, out->length - records_at);
    if (codecs->plain.failed)
        return repl__fail_memory(err);
    out->length = records_at;
    int rc = repl__compress(codecs, build->codec, build->level, codecs->plain.data,
                            codecs->plain.length, out, err);
    return rc ? rc : check_size(build, err);
}

int repl__build_finish(repl__build *build, repl__codecs *codecs, repl_error *err)
{
    repl__buffer *out = build->out;
    int rc = check_size(build, err);
    if (!rc && build->codec != REPL_CODEC_NONE)
        rc = compress_records(build, codecs, err);
    if (rc) {
        out->length = build->start;
        return rc;
    }
    store_header(build, out->data + build->start, out->length - build->start);
    repl__batch_seal(out->data + build->start);
    return 0;
}

/* The public builder of batches. */
#include "base/engine.h"
#include "base/memory.h"
#include "record/build.h"

#define RECORD_OVERHEAD_BYTES 36 /* The most that a record's attributes and varints take. */

struct repl_builder {
    repl_engine *engine;
    repl__codecs codecs;
    repl__buffer batch;
    repl__buffer headers;
    repl__build build; /* Holds no record between batches. */
    int codec;
    int64_t next_offset; /* Or -1. */
    int32_t leader_epoch;
    int64_t producer_id;
    int32_t next_sequence;
    int16_t producer_epoch;
    uint32_t flags;
};

int repl_builder_new(repl_engine *engine, int32_t codec, repl_builder **out, repl_error *err)
{
    if (out)
        *out = NULL;
    if (!engine || !out)
        return repl__fail(err, REPL_EINVAL, "engine and out must not be NULL");
    if (codec < 0 || codec > REPL_CODEC_ZSTD)
        return repl__fail(err, REPL_EINVAL, "there is no codec %d", (int)codec);
    if (!repl_codec_available(codec))
        return repl__fail(err, REPL_EUNSUPPORTED, "%s: codec not built in", repl_codec_name(codec));
    const repl_allocator *mem = &engine->env.mem;
    repl_builder *builder = repl__handle_new(engine, sizeof *builder);
    if (!builder)
        return repl__fail_memory(err);
    *builder = (repl_builder){.engine = engine,
                              .codecs = repl__codecs_on(mem),
                              .batch = repl__buffer_on(mem),
                              .headers = repl__buffer_on(mem),
                              .codec = codec,
                              .next_offset = -1,
                              .leader_epoch = -1,
                              .producer_id = -1,
                              .next_sequence = -1,
                              .producer_epoch = -1};
    *out = builder;
    return 0;
}

void repl_builder_free(repl_builder *builder)
{
    if (!builder)
        return;
    repl__codecs_release(&builder->codecs);
    repl__buffer_release(&builder->batch);
    repl__buffer_release(&builder->headers);
    repl__handle_free(builder->engine, builder);
}

int repl_builder_set_producer(repl_builder *builder, int64_t producer_id, int32_t producer_epoch,
                              int32_t base_sequence, uint32_t flags, repl_error *err)
{
    if (!builder)
        return repl__fail(err, REPL_EINVAL, "builder must not be NULL");
    bool none = producer_id == -1;
    if (flags & ~(uint32_t)(none ? 0 : REPL_BATCH_TRANSACTIONAL))
        return repl__fail(err, REPL_EINVAL,
                          "the only flag is REPL_BATCH_TRANSACTIONAL, and it needs a producer id");
    if (!none &&
        (producer_id < 0 || producer_epoch < 0 || producer_epoch > INT16_MAX || base_sequence < 0))
        return repl__fail(err, REPL_EINVAL, "the producer's id, epoch or sequence is out of range");
    builder->producer_id = producer_id;
    builder->producer_epoch = (int16_t)(none ? -1 : producer_epoch);
    builder->next_sequence = none ? -1 : base_sequence;
    builder->flags = flags;
    return 0;
}

int repl_builder_set_offset(repl_builder *builder, int64_t offset, int32_t leader_epoch,
                            repl_error *err)
{
    if (!builder)
        return repl__fail(err, REPL_EINVAL, "builder must not be NULL");
    if (offset < -1 || leader_epoch < -1)
        return repl__fail(err, REPL_EINVAL, "the offset or leader epoch is below -1");
    builder->next_offset = offset;
    builder->leader_epoch = leader_epoch;
    return 0;
}

static bool is_sound(const uint8_t *data, size_t length)
{
    return data ? length <= INT32_MAX : length == 0;
}

static int encode_headers(repl__buffer *out, const repl_record *record, repl_error *err)
{
    if (record->header_count > REPL__MOST_HEADERS)
        return repl__fail(err, REPL_ELIMIT, "a record may have %d headers", REPL__MOST_HEADERS);
    repl__buffer_clear(out);
    for (size_t i = 0; i < record->header_count; i++) {
        const repl_header *header = record->headers ? &record->headers[i] : NULL;
        if (!header || !header->key || !is_sound(header->key, header->key_length) ||
            !is_sound(header->value, header->value_length))
            return repl__fail(err, REPL_EINVAL, "header %zu has no key, or a wrong length", i);
        repl__header_put(out, header);
    }
    return out->failed ? repl__fail_memory(err) : 0;
}

/* Everything that can fail comes first, so that a refused record leaves the batch as it was. */
static int make_room(repl_builder *builder, const repl_record *record, repl_error *err)
{
    if (!is_sound(record->key, record->key_length) ||
        !is_sound(record->value, record->value_length))
        return repl__fail(err, REPL_EINVAL, "the record's key or value has a wrong length");
    int rc = encode_headers(&builder->headers, record, err);
    if (rc)
        return rc;
    size_t held = repl_builder_length(builder);
    uint64_t needed = (uint64_t)REPL__BATCH_HEADER_BYTES + RECORD_OVERHEAD_BYTES +
                      record->key_length + record->value_length + builder->headers.length;
    if (held + needed > INT32_MAX)
        return repl__fail(err, REPL_ELIMIT, "a batch cannot be larger than %d bytes", INT32_MAX);
    repl__buffer_clear(&builder->batch);
    builder->batch.length = held;
    return repl__buffer_reserve(&builder->batch, (size_t)needed) ? 0 : repl__fail_memory(err);
}

int repl_builder_add(repl_builder *builder, const repl_record *record, repl_error *err)
{
    if (!builder || !record)
        return repl__fail(err, REPL_EINVAL, "builder and record must not be NULL");
    repl_record given;
    int rc = repl__struct_in(&given, sizeof given, record, sizeof given, "repl_record", err);
    if (!rc)
        rc = make_room(builder, &given, err);
    if (rc)
        return rc;
    if (!builder->build.count)
        builder->build = repl__build_on(&builder->batch);
    repl__record added = {.offset = builder->build.count,
                          .timestamp =
                              given.timestamp ? given.timestamp : repl__wall_ms(builder->engine),
                          .key = given.key,
                          .key_length = given.key_length,
                          .value = given.value,
                          .value_length = given.value_length,
                          .headers = builder->headers.data,
                          .headers_length = builder->headers.length,
                          .header_count = given.header_count};
    repl__build_put(&builder->build, &added);
    return 0;
}

size_t repl_builder_length(const repl_builder *builder)
{
    return builder && builder->build.count ? builder->batch.length : 0;
}

int repl_builder_finish(repl_builder *builder, const uint8_t **data, size_t *length,
                        repl_error *err)
{
    if (!builder || !data || !length)
        return repl__fail(err, REPL_EINVAL, "builder, data and length must not be NULL");
    *data = NULL;
    *length = 0;
    repl__build build = builder->build;
    if (!build.count)
        return repl__fail(err, REPL_EMISUSE, "the batch has no record");
    builder->build.count = 0;
    builder->batch.failed = false; /* It may tell of a record that was refused. */
    if (builder->next_offset > INT64_MAX - build.count)
        return repl__fail(err, REPL_ELIMIT, "the batch would pass the greatest offset");
    build.base_offset = builder->next_offset < 0 ? 0 : builder->next_offset;
    build.leader_epoch = builder->leader_epoch;
    build.codec = builder->codec;
    build.flags = builder->flags;
    build.producer_id = builder->producer_id;
    build.producer_epoch = builder->producer_epoch;
    build.base_sequence = builder->next_sequence;
    int rc = repl__build_finish(&build, &builder->codecs, err);
    if (rc)
        return rc;
    if (builder->next_offset >= 0)
        builder->next_offset += build.count;
    if (builder->producer_id >= 0)
        builder->next_sequence = repl__sequence_add(builder->next_sequence, build.count);
    *data = builder->batch.data;
    *length = builder->batch.length;
    return 0;
}

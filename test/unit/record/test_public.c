#include "fixture.h"
#include "record/control.h"

#define BYTES(text) ((const uint8_t *)(text))

static const repl_header headers[] = {{BYTES("h"), 1, BYTES("v"), 1}, {BYTES(""), 0, NULL, 0}};
static const repl_record samples[] = {
    {sizeof(repl_record), 0, 0, SOME_TIME, BYTES("key"), 3, BYTES(""), 0, headers, 2},
    {sizeof(repl_record), 0, 0, -1, NULL, 0, BYTES("value"), 5, NULL, 0},
    {sizeof(repl_record), 0, 0, 0, BYTES(""), 0, NULL, 0, NULL, 0},
};

static int build_samples(repl_builder *builder, const uint8_t **data, size_t *length)
{
    for (size_t i = 0; i < 3; i++) {
        int rc = repl_builder_add(builder, &samples[i], ERR);
        /* A refused record leaves the batch as it was, so the same one can be tried again. */
        if (rc == REPL_ENOMEM)
            rc = repl_builder_add(builder, &samples[i], ERR);
        OK(rc);
    }
    return repl_builder_finish(builder, data, length, ERR);
}

static void next(repl_records *records, repl_record *record, int64_t offset)
{
    int rc = repl_records_next(records, record, ERR);
    OK(rc == REPL_ENOMEM ? repl_records_next(records, record, ERR) : rc);
    ck_assert_int_eq(record->offset, offset);
}

static void expect_samples(const world *w, repl_records *records)
{
    repl_record record = {.size = sizeof record};
    next(records, &record, 0);
    ck_assert(record.timestamp == SOME_TIME && record.header_count == 2);
    expect_bytes(record.key, record.key_length, "key");
    expect_bytes(record.value, record.value_length, "");
    expect_bytes(record.headers[0].key, record.headers[0].key_length, "h");
    expect_bytes(record.headers[0].value, record.headers[0].value_length, "v");
    expect_bytes(record.headers[1].key, record.headers[1].key_length, "");
    expect_bytes(record.headers[1].value, record.headers[1].value_length, NULL);
    next(records, &record, 1);
    ck_assert(record.timestamp == -1 && record.header_count == 0);
    expect_bytes(record.key, record.key_length, NULL);
    next(records, &record, 2);
    ck_assert_int_eq(record.timestamp, w->wall_ms);
    expect_bytes(record.key, record.key_length, "");
    expect_bytes(record.value, record.value_length, NULL);
    ck_assert_int_eq(repl_records_next(records, &record, ERR), REPL_EEND);
}

static int round_trip(world *w, int codec)
{
    repl_builder *builder = NULL;
    repl_records *records = NULL;
    const uint8_t *data = NULL;
    size_t length = 0;
    int rc = repl_builder_new(w->engine, codec, &builder, ERR);
    rc = rc ? rc : repl_records_new(w->engine, 0, &records, ERR);
    rc = rc ? rc : build_samples(builder, &data, &length);
    rc = rc ? rc : repl_records_load(records, data, length, 0, ERR);
    repl_builder_free(builder);
    if (!rc)
        expect_samples(w, records);
    repl_records_free(records);
    return rc;
}

TEST_LOOP(records_come_back_whichever_allocation_fails, CODEC_COUNT)
{
    world *w = world_new(1, 0);
    int expected = repl_codec_available(_i) ? 0 : REPL_EUNSUPPORTED;
    for (uint64_t nth = 1; w->allocations >= w->fail_allocation; nth++) {
        w->fail_allocation = w->allocations + nth;
        int rc = round_trip(w, _i);
        ck_assert(rc == expected || (rc == REPL_ENOMEM && w->allocations >= w->fail_allocation));
    }
    world_free(w);
}

TEST(a_producers_sequence_advances_and_wraps)
{
    world *w = world_new(1, 0);
    repl_builder *builder;
    OK(repl_builder_new(w->engine, REPL_CODEC_NONE, &builder, ERR));
    OK(repl_builder_set_producer(builder, 9, 4, INT32_MAX - 1, REPL_BATCH_TRANSACTIONAL, ERR));
    const int32_t sequences[] = {INT32_MAX - 1, 1, 4};
    for (size_t i = 0; i < 3; i++) {
        const uint8_t *data;
        size_t length;
        OK(build_samples(builder, &data, &length));
        repl_batch_info info = {.size = sizeof info};
        OK(repl_batch_parse(data, length, &info, ERR));
        ck_assert(info.producer_id == 9 && info.producer_epoch == 4);
        ck_assert_uint_eq(info.flags, REPL_BATCH_TRANSACTIONAL);
        ck_assert_int_eq(info.base_sequence, sequences[i]);
        ck_assert_uint_eq(repl_builder_length(builder), 0);
    }
    repl_builder_free(builder);
    world_free(w);
}

static void expect_next_batch(repl_builder *builder, int64_t offset, int32_t leader_epoch)
{
    const uint8_t *data;
    size_t length;
    repl_batch_info info = {.size = sizeof info};
    OK(build_samples(builder, &data, &length));
    OK(repl_batch_parse(data, length, &info, ERR));
    ck_assert_int_eq(info.base_offset, offset);
    ck_assert_int_eq(info.last_offset, offset + 2);
    ck_assert_int_eq(info.leader_epoch, leader_epoch);
}

TEST(a_builders_offset_advances_until_it_is_unset)
{
    world *w = world_new(1, 0);
    repl_builder *builder;
    OK(repl_builder_new(w->engine, REPL_CODEC_GZIP, &builder, ERR));
    OK(repl_builder_set_offset(builder, INT64_MAX - 8, 7, ERR));
    expect_next_batch(builder, INT64_MAX - 8, 7);
    expect_next_batch(builder, INT64_MAX - 5, 7);
    const uint8_t *data;
    size_t length;
    FAILS(build_samples(builder, &data, &length), REPL_ELIMIT, "greatest offset");
    FAILS(repl_builder_set_offset(builder, -2, 0, ERR), REPL_EINVAL, "below -1");
    OK(repl_builder_set_offset(builder, -1, -1, ERR));
    expect_next_batch(builder, 0, -1);
    expect_next_batch(builder, 0, -1);
    repl_builder_free(builder);
    world_free(w);
}

TEST(wrong_use_of_a_builder_is_named)
{
    world *w = world_new(1, 0);
    repl_builder *builder;
    const uint8_t *data;
    size_t length;
    FAILS(repl_builder_new(w->engine, 5, &builder, ERR), REPL_EINVAL, "no codec 5");
    OK(repl_builder_new(w->engine, REPL_CODEC_NONE, &builder, ERR));
    FAILS(repl_builder_finish(builder, &data, &length, ERR), REPL_EMISUSE, "no record");
    FAILS(repl_builder_set_producer(builder, -1, 0, 0, REPL_BATCH_TRANSACTIONAL, ERR), REPL_EINVAL,
          "needs a producer id");
    FAILS(repl_builder_set_producer(builder, 1, 32768, 0, 0, ERR), REPL_EINVAL, "out of range");
    repl_record record = {.size = sizeof record, .key_length = 1};
    FAILS(repl_builder_add(builder, &record, ERR), REPL_EINVAL, "wrong length");
    record = (repl_record){.size = sizeof record, .headers = &(repl_header){0}, .header_count = 1};
    FAILS(repl_builder_add(builder, &record, ERR), REPL_EINVAL, "header 0 has no key");
    record = (repl_record){.size = sizeof record, .value = BYTES(""), .value_length = INT32_MAX};
    FAILS(repl_builder_add(builder, &record, ERR), REPL_ELIMIT, "cannot be larger");
    ck_assert_uint_eq(repl_builder_length(builder), 0);
    repl_builder_free(builder);
    world_free(w);
}

TEST_LOOP(a_reader_skips_early_records_and_a_partial_batch, 2)
{
    fixture f = fixture_new();
    add_batch(&f, REPL_CODEC_NONE, 0, 2);
    add_batch(&f, REPL_CODEC_GZIP, 2, 2);
    uint8_t *marker = repl__buffer_extend(&f.bytes, REPL__MARKER_BYTES);
    repl__marker_write(marker, 1, 0, true, 0, SOME_TIME);
    repl__batch_stamp(marker, 4, 0);
    add_batch(&f, REPL_CODEC_NONE, 5, 1);
    repl_records *records;
    repl_record record = {.size = sizeof record};
    OK(repl_records_new(f.world->engine, _i ? REPL_RECORDS_CONTROL : 0, &records, ERR));
    OK(repl_records_load(records, f.bytes.data, f.bytes.length - 1, 3, ERR));
    next(records, &record, 3);
    if (_i) {
        next(records, &record, 4);
        ck_assert(record.flags & REPL_BATCH_CONTROL);
    }
    ck_assert_int_eq(repl_records_next(records, &record, ERR), REPL_EEND);

    f.bytes.data[f.bytes.length - 1] ^= 1;
    OK(repl_records_load(records, f.bytes.data, f.bytes.length, 5, ERR));
    for (int repeat = 0; repeat < 2; repeat++)
        FAILS(repl_records_next(records, &record, ERR), REPL_ECORRUPT, "CRC");
    repl_records_free(records);
    fixture_free(&f);
}

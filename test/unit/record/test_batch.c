#include "fixture.h"
#include "record/aborted.h"
#include "record/control.h"
#include "record/decode.h"

TEST(a_header_is_described)
{
    fixture f = fixture_new();
    uint8_t *batch = add_batch(&f, REPL_CODEC_GZIP, 0, 3);
    repl__batch_stamp(batch, 40, 7);
    repl_batch_info info = {.size = sizeof info};
    OK(repl_batch_parse(batch, f.bytes.length, &info, ERR));
    ck_assert_int_eq(info.base_offset, 40);
    ck_assert_int_eq(info.last_offset, 42);
    ck_assert_int_eq(info.base_timestamp, SOME_TIME);
    ck_assert_int_eq(info.max_timestamp, SOME_TIME + 2);
    ck_assert_int_eq(info.producer_id, -1);
    ck_assert_int_eq(info.leader_epoch, 7);
    ck_assert_int_eq(info.record_count, 3);
    ck_assert_int_eq(info.magic, 2);
    ck_assert_str_eq(repl_codec_name(info.codec), "gzip");
    ck_assert_uint_eq(info.length_bytes, f.bytes.length);
    fixture_free(&f);
}

TEST(every_prefix_of_a_batch_is_partial)
{
    fixture f = fixture_new();
    const uint8_t *batch = add_batch(&f, REPL_CODEC_NONE, 0, 2);
    repl_batch_info info = {.size = sizeof info};
    for (size_t length = 0; length < f.bytes.length; length++) {
        size_t needed;
        ck_assert_int_eq(repl__batch_check(batch, length, &needed), REPL__BATCH_PARTIAL);
        ck_assert_uint_eq(needed, length < 17 ? 17 : f.bytes.length);
        FAILS(repl_batch_parse(batch, length, &info, ERR), REPL_EEND, "no whole batch");
    }
    fixture_free(&f);
}

TEST(a_flipped_bit_under_the_crc_is_caught)
{
    fixture f = fixture_new();
    uint8_t *batch = add_batch(&f, REPL_CODEC_NONE, 0, 2);
    repl_batch_info info = {.size = sizeof info};
    for (size_t at = REPL__BATCH_CRC_AT; at < f.bytes.length; at++) {
        batch[at] ^= 0x10;
        FAILS(repl_batch_parse(batch, f.bytes.length, &info, ERR), REPL_ECORRUPT, "CRC");
        batch[at] ^= 0x10;
    }
    fixture_free(&f);
}

static const struct {
    size_t at;
    int32_t value;
    repl__batch_state state;
} bad_headers[] = {
    {REPL__BATCH_LENGTH_AT, 0, REPL__BATCH_BAD_LENGTH},
    {REPL__BATCH_LENGTH_AT, 48, REPL__BATCH_BAD_LENGTH},
    {REPL__BATCH_LENGTH_AT, -1, REPL__BATCH_BAD_LENGTH},
    {REPL__BATCH_LENGTH_AT, INT32_MAX, REPL__BATCH_BAD_LENGTH},
    {REPL__BATCH_MAGIC_AT - 3, 3, REPL__BATCH_BAD_MAGIC},
    {REPL__BATCH_OFFSET_AT, -1, REPL__BATCH_BAD_HEADER},
    {REPL__BATCH_OFFSET_AT, INT32_MAX, REPL__BATCH_BAD_HEADER},
    {REPL__BATCH_LAST_DELTA_AT, -1, REPL__BATCH_BAD_HEADER},
    {REPL__BATCH_COUNT_AT, -1, REPL__BATCH_BAD_HEADER},
    {REPL__BATCH_ATTRIBUTES_AT - 2, 5, REPL__BATCH_BAD_HEADER},
};

TEST_LOOP(an_impossible_header_is_refused, sizeof bad_headers / sizeof bad_headers[0])
{
    fixture f = fixture_new();
    uint8_t *batch = add_batch(&f, REPL_CODEC_NONE, UINT32_MAX, 2);
    repl__store_i32(batch + bad_headers[_i].at, bad_headers[_i].value);
    if (bad_headers[_i].state == REPL__BATCH_BAD_HEADER)
        repl__batch_seal(batch);
    size_t size;
    ck_assert_int_eq(repl__batch_check(batch, f.bytes.length, &size), bad_headers[_i].state);
    fixture_free(&f);
}

TEST(a_batch_can_be_checked_in_pieces)
{
    fixture f = fixture_new();
    const uint8_t *batch = add_batch(&f, REPL_CODEC_NONE, 0, 50);
    uint32_t crc = repl__batch_crc_start(batch);
    for (size_t at = REPL__BATCH_HEADER_BYTES; at < f.bytes.length; at++) {
        ck_assert_int_eq(repl__batch_crc_end(batch, crc), REPL__BATCH_BAD_CRC);
        crc = repl__batch_crc_add(batch, crc, batch + at, 1);
    }
    ck_assert_int_eq(repl__batch_crc_end(batch, crc), REPL__BATCH_GOOD);
    fixture_free(&f);
}

TEST(a_record_count_must_fill_the_payload_exactly)
{
    fixture f = fixture_new();
    uint8_t *batch = add_batch(&f, REPL_CODEC_NONE, 9, 3);
    repl__store_i32(batch + REPL__BATCH_COUNT_AT, 2);
    FAILS(walk_all(&f, batch), REPL_ECORRUPT, "offset 9: bytes follow");
    repl__store_i32(batch + REPL__BATCH_COUNT_AT, 4);
    FAILS(walk_all(&f, batch), REPL_ECORRUPT, "missing");
    fixture_free(&f);
}

/* Each is a length, attributes, two deltas, key, value, header count and headers. */
static const struct {
    const char *bytes;
    size_t length;
    bool sound;
} raw_records[] = {
    {"\x0c\0\0\0\x01\x01\0", 7, true},
    {"\x0c\0\0\0\x09\x01\0", 7, true},                       /* Any negative length is a null. */
    {"\x10\0\0\0\x01\x01\x02\0\x01", 9, true},               /* A header with an empty name. */
    {"\x10\0\0\0\x01\x01\x02\x01\x01", 9, false},            /* A null name. */
    {"\x0c\0\0\0\x01\x01\x01", 7, false},                    /* A negative header count. */
    {"\x0c\0\0\0\x01\x01\x02", 7, false},                    /* A header that is not there. */
    {"\x0e\0\0\0\x01\x01\0\0", 8, false},                    /* A spare byte. */
    {"\x0c\0\0\0\x01\x7e\0", 7, false},                      /* A value that runs past the end. */
    {"\x0e\0\0\0\x01\x01\0", 7, false},                      /* A record that does. */
    {"\x16\0\0\x80\x80\x80\x80\x80\0\x01\x01\0", 12, false}, /* A varint of six bytes. */
    {"\0", 1, false},
};

TEST_LOOP(a_record_must_fill_its_length_exactly, sizeof raw_records / sizeof raw_records[0])
{
    fixture f = fixture_new();
    repl__build build = repl__build_on(&f.bytes);
    repl__put(&f.bytes, raw_records[_i].bytes, raw_records[_i].length);
    build.count = 1;
    OK(repl__build_finish(&build, NULL, ERR));
    ck_assert_int_eq(walk_all(&f, f.bytes.data), raw_records[_i].sound ? 0 : REPL_ECORRUPT);
    fixture_free(&f);
}

static bool same_record(const repl__record *a, const repl__record *b)
{
    return a->offset == b->offset && a->timestamp == b->timestamp && a->key == b->key &&
           a->key_length == b->key_length && a->value == b->value &&
           a->value_length == b->value_length && a->header_count == b->header_count;
}

TEST(the_quick_decoder_agrees_with_the_general_one)
{
    static const uint8_t text[9000];
    static const size_t lengths[] = {0, 1, 63, 64, sizeof text};
    fixture f = fixture_new();
    size_t accepted = 0;
    for (int round = 0; round < 30000; round++) {
        f.bytes.length = 0;
        repl__build build = repl__build_on(&f.bytes);
        build.flags = REPL_BATCH_DELETE_HORIZON;
        repl__build_add(&build, ((int64_t)1 << world_random(f.world, 24)) - 9,
                        round & 1 ? text : NULL, lengths[world_random(f.world, 5)],
                        round & 2 ? text : NULL, lengths[world_random(f.world, 5)]);
        uint8_t *at = f.bytes.data + REPL__BATCH_HEADER_BYTES;
        size_t length = f.bytes.length - REPL__BATCH_HEADER_BYTES;
        if (round & 4)
            at[world_random(f.world, length < 12 ? length : 12)] ^= 1 << world_random(f.world, 8);
        repl__cursor in = repl__cursor_over(at, length - (round % 7 == 0));
        repl__record quick;
        repl__record general;
        if (!repl__decode_usual_record(&in, &quick))
            continue;
        accepted++;
        if (repl__decode_any_record(at, in.end, &general) != in.at ||
            !same_record(&quick, &general))
            ck_abort_msg("they differ in round %d", round);
    }
    ck_assert_uint_gt(accepted, 3000);
    fixture_free(&f);
}

TEST(a_time_lookup_finds_the_first_match_in_offset_order)
{
    fixture f = fixture_new();
    repl__build build = repl__build_on(&f.bytes);
    build.base_offset = 10;
    build.codec = REPL_CODEC_LZ4;
    const int64_t times[] = {500, 100, 900, 700, 900};
    for (size_t i = 0; i < 5; i++)
        repl__build_add(&build, times[i], NULL, 0, "v", 1);
    OK(repl__build_finish(&build, &f.codecs, ERR));
    int64_t offset;
    int64_t time;
    OK(repl__batch_find_time(&f.codecs, f.bytes.data, 600, 0, &offset, &time, ERR));
    ck_assert(offset == 12 && time == 900);
    OK(repl__batch_find_time(&f.codecs, f.bytes.data, 600, 13, &offset, &time, ERR));
    ck_assert(offset == 13 && time == 700);
    ck_assert_int_eq(repl__batch_find_time(&f.codecs, f.bytes.data, 901, 0, &offset, &time, ERR),
                     REPL_EEND);
    fixture_free(&f);
}

TEST(a_marker_has_kafkas_layout)
{
    uint8_t marker[REPL__MARKER_BYTES];
    repl__marker_write(marker, 12, 3, true, 0x01020304, SOME_TIME);
    size_t size;
    ck_assert_int_eq(repl__batch_check(marker, sizeof marker, &size), REPL__BATCH_GOOD);
    ck_assert_uint_eq(size, sizeof marker);
    ck_assert_uint_eq(repl__batch_flags(marker), 0x30);
    ck_assert_int_eq(repl__batch_base_sequence(marker), -1);
    ck_assert_mem_eq(marker + 61, "\x20\0\0\0\x08\0\0\0\x01\x0c\0\0\x01\x02\x03\x04\0", 17);
    int type;
    int32_t epoch;
    OK(repl__marker_read(marker, &type, &epoch, ERR));
    ck_assert(type == REPL__CONTROL_COMMIT && epoch == 0x01020304);

    marker[69] = 77;
    OK(repl__marker_read(marker, &type, &epoch, ERR));
    ck_assert(type == 77 && epoch == -1);
    marker[66] = 0x80;
    FAILS(repl__marker_read(marker, &type, &epoch, ERR), REPL_ECORRUPT, "key");
    repl__store_i32(marker + REPL__BATCH_COUNT_AT, 0);
    OK(repl__marker_read(marker, &type, &epoch, ERR));
    ck_assert_int_eq(type, REPL__CONTROL_NONE);
}

TEST(only_batches_of_aborted_transactions_are_filtered)
{
    /* At offsets 0 onward: data, plain data, or a commit or abort marker. */
    static const struct {
        int64_t producer_id;
        char kind;
        bool aborted;
    } log[] = {{1, 'd', false}, {1, 'c', false}, {1, 'd', true},  {2, 'd', false},
               {3, 'p', false}, {1, 'd', true},  {1, 'a', false}, {1, 'd', false},
               {1, 'c', false}, {1, 'd', true},  {2, 'd', false}};
    fixture f = fixture_new();
    repl__aborted aborted = repl__aborted_on(f.codecs.mem, 5);
    for (int round = 0; round < 2; round++) {
        repl__aborted_clear(&aborted);
        OK(repl__aborted_add(&aborted, 1, 9));
        OK(repl__aborted_add(&aborted, 1, 2));
        for (size_t i = 0; i < sizeof log / sizeof log[0]; i++) {
            uint8_t batch[REPL__MARKER_BYTES];
            repl__marker_write(batch, log[i].producer_id, 0, log[i].kind == 'c', 0, SOME_TIME);
            repl__batch_stamp(batch, (int64_t)i, 0);
            if (log[i].kind == 'd' || log[i].kind == 'p')
                batch[REPL__BATCH_ATTRIBUTES_AT + 1] =
                    log[i].kind == 'd' ? REPL_BATCH_TRANSACTIONAL : 0;
            bool is_aborted;
            OK(repl__aborted_check(&aborted, batch, &is_aborted, ERR));
            ck_assert_msg(is_aborted == log[i].aborted, "offset %zu", i);
        }
    }
    repl__aborted_release(&aborted);
    fixture_free(&f);
}

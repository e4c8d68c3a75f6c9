#include "fixture.h"
#include "support/legacy_messages.h"

TEST_LOOP(a_plain_message_is_a_batch_of_one, 2)
{
    fixture f = fixture_new();
    legacy_put(&f.bytes, (legacy_message){.magic = _i, .offset = 8, .timestamp = 99, .key = "k"});
    repl_batch_info info = {.size = sizeof info};
    OK(repl_batch_parse(f.bytes.data, f.bytes.length, &info, ERR));
    ck_assert(info.base_offset == 8 && info.last_offset == 8 && info.record_count == 1);
    ck_assert(info.producer_id == -1 && info.leader_epoch == -1 && info.base_sequence == -1);
    ck_assert_int_eq(info.max_timestamp, _i ? 99 : -1);
    ck_assert_int_eq(repl__batch_crc_end(f.bytes.data, repl__batch_crc_start(f.bytes.data)),
                     REPL__BATCH_GOOD);

    repl__walk walk;
    repl__record record;
    OK(repl__walk_start(&walk, NULL, f.bytes.data, ERR));
    OK(repl__walk_next(&walk, &record, ERR));
    ck_assert(record.offset == 8 && record.timestamp == info.max_timestamp);
    expect_bytes(record.key, record.key_length, "k");
    expect_bytes(record.value, record.value_length, NULL);
    ck_assert_int_eq(repl__walk_next(&walk, &record, ERR), REPL_EEND);

    f.bytes.data[f.bytes.length - 5] ^= 1;
    FAILS(repl_batch_parse(f.bytes.data, f.bytes.length, &info, ERR), REPL_ECORRUPT, "CRC");
    fixture_free(&f);
}

/* Each wraps messages at offsets 3 and 5, with time 70. */
static const struct {
    legacy_message wrapper;
    int inner_magic;
    int64_t first_offset, time;
} wrappers[] = {
    {{0, REPL_CODEC_GZIP, 5, 0, NULL, NULL}, 0, 3, -1},
    {{1, REPL_CODEC_LZ4, 105, 70, NULL, NULL}, 1, 103, 70},
    {{1, REPL_CODEC_GZIP, 0, 70, NULL, NULL}, 1, 3, 70},
    {{1, REPL_CODEC_GZIP | REPL_BATCH_LOG_APPEND_TIME, 5, 90, NULL, NULL}, 1, 3, 90},
    {{1, REPL_CODEC_GZIP, 15, 70, NULL, NULL}, 0, 13, -1},
};

static void put_inner_messages(fixture *f, int magic, int attributes)
{
    legacy_put(&f->out, (legacy_message){magic, attributes, 3, 70, NULL, "a"});
    legacy_put(&f->out, (legacy_message){magic, attributes, 5, 70, NULL, "b"});
}

TEST_LOOP(a_wrapper_places_its_messages, sizeof wrappers / sizeof wrappers[0])
{
    fixture f = fixture_new();
    put_inner_messages(&f, wrappers[_i].inner_magic, 0);
    legacy_wrap(&f.bytes, wrappers[_i].wrapper, &f.out);
    repl__walk walk;
    repl__record record;
    OK(repl__walk_start(&walk, &f.codecs, f.bytes.data, ERR));
    for (int i = 0; i < 2; i++) {
        OK(repl__walk_next(&walk, &record, ERR));
        ck_assert_int_eq(record.offset, wrappers[_i].first_offset + 2 * i);
        ck_assert_int_eq(record.timestamp, wrappers[_i].time);
        expect_bytes(record.value, record.value_length, i ? "b" : "a");
    }
    ck_assert_int_eq(repl__walk_next(&walk, &record, ERR), REPL_EEND);
    fixture_free(&f);
}

static int walk_wrapped(fixture *f, legacy_message wrapper)
{
    f->bytes.length = 0;
    legacy_wrap(&f->bytes, wrapper, &f->out);
    return walk_all(f, f->bytes.data);
}

TEST(an_invalid_wrapper_is_corrupt)
{
    fixture f = fixture_new();
    legacy_message wrapper = {.magic = 1, .attributes = REPL_CODEC_GZIP, .offset = 4};
    legacy_put(&f.bytes, wrapper);
    FAILS(walk_all(&f, f.bytes.data), REPL_ECORRUPT, "has no value");
    FAILS(walk_wrapped(&f, wrapper), REPL_ECORRUPT, "holds nothing");
    put_inner_messages(&f, 1, 0);
    FAILS(walk_wrapped(&f, wrapper), REPL_ECORRUPT, "offset is below");
    f.out.length--;
    FAILS(walk_wrapped(&f, wrapper), REPL_ECORRUPT, "malformed");
    f.out.length = 0;
    put_inner_messages(&f, 1, REPL_CODEC_GZIP);
    FAILS(walk_wrapped(&f, wrapper), REPL_ECORRUPT, "holds a compressed one");
    fixture_free(&f);
}

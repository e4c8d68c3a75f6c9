#include "base/kafka_errors.h"
#include "base/memory.h"
#include "fixture.h"
#include "record/admit.h"
#include "record/control.h"
#include "support/legacy_messages.h"

static const repl__admit_rules usual = {.now_ms = SOME_TIME,
                                        .before_max_ms = INT64_MAX,
                                        .after_max_ms = INT64_MAX,
                                        .most_batch_bytes = 1 << 20,
                                        .most_record_bytes = INT32_MAX,
                                        .codec = REPL__CODEC_OF_PRODUCER};

static int admit(fixture *f, const repl__admit_rules *rules)
{
    f->out.length = 0;
    int rc = repl__batch_admit(&f->codecs, rules, f->bytes.data, f->bytes.length, &f->out, ERR);
    size_t size = 0;
    if (!rc)
        ck_assert_int_eq(repl__batch_check(f->out.data, f->out.length, &size), REPL__BATCH_GOOD);
    ck_assert_uint_eq(f->out.length, size);
    return rc;
}

#define REJECTS(f, rules, code, text)                                                              \
    do {                                                                                           \
        FAILS(admit(f, rules), REPL_EREJECTED, text);                                              \
        ck_assert_int_eq(test_error.kafka_code, code);                                             \
    } while (0)

TEST_LOOP(a_sound_batch_is_stored_as_it_came, 2)
{
    fixture f = fixture_new();
    add_batch(&f, _i ? REPL_CODEC_GZIP : REPL_CODEC_NONE, 0, 200);
    OK(admit(&f, &usual));
    ck_assert_uint_eq(f.out.length, f.bytes.length);
    ck_assert_mem_eq(f.out.data, f.bytes.data, f.bytes.length);
    fixture_free(&f);
}

static const struct {
    size_t at;
    uint8_t value;
    const char *text;
} invalid_bytes[] = {
    {REPL__BATCH_OFFSET_AT + 7, 1, "base offset must be 0"},
    {REPL__BATCH_COUNT_AT + 3, 0, "no record"},
    {REPL__BATCH_COUNT_AT + 3, 2, "does not match its offsets"},
    {REPL__BATCH_ATTRIBUTES_AT + 1, REPL_BATCH_CONTROL, "control"},
    {REPL__BATCH_ATTRIBUTES_AT + 1, REPL_BATCH_DELETE_HORIZON, "delete horizon"},
    {REPL__BATCH_ATTRIBUTES_AT + 1, REPL_BATCH_TRANSACTIONAL, "no producer id"},
    {REPL__BATCH_ATTRIBUTES_AT + 1, REPL_CODEC_GZIP, "bad gzip"},
    {REPL__BATCH_ATTRIBUTES_AT + 1, 7, "codec"},
    {REPL__BATCH_PRODUCER_ID_AT, 0, "no sequence"},
    {REPL__BATCH_HEADER_BYTES, 2, "record 0 is malformed"},
    {REPL__BATCH_HEADER_BYTES + 3, 2, "record 0 has the wrong offset delta"},
};

TEST_LOOP(an_invalid_batch_is_rejected, sizeof invalid_bytes / sizeof invalid_bytes[0])
{
    fixture f = fixture_new();
    uint8_t *batch = add_batch(&f, REPL_CODEC_NONE, 0, 3);
    batch[invalid_bytes[_i].at] = invalid_bytes[_i].value;
    repl__batch_seal(batch);
    REJECTS(&f, &usual, KAFKA_INVALID_RECORD, invalid_bytes[_i].text);
    fixture_free(&f);
}

TEST(framing_faults_get_kafkas_codes)
{
    fixture f = fixture_new();
    uint8_t *batch = add_batch(&f, REPL_CODEC_NONE, 0, 3);
    repl__admit_rules rules = usual;
    rules.most_batch_bytes = f.bytes.length;
    OK(admit(&f, &rules));
    batch[70] ^= 1;
    REJECTS(&f, &rules, KAFKA_CORRUPT_MESSAGE, "CRC");
    rules.most_batch_bytes--;
    REJECTS(&f, &rules, KAFKA_MESSAGE_TOO_LARGE, "max.message.bytes");
    f.bytes.length--;
    REJECTS(&f, &usual, KAFKA_INVALID_RECORD, "cut short");
    batch[REPL__BATCH_MAGIC_AT] = 3;
    REJECTS(&f, &usual, KAFKA_CORRUPT_MESSAGE, "magic");
    f.bytes.length = 0;
    legacy_put(&f.bytes, (legacy_message){.magic = 1, .value = "old"});
    REJECTS(&f, &usual, KAFKA_INVALID_RECORD, "only magic 2");
    fixture_free(&f);
}

TEST(times_must_lie_in_the_window_and_outrank_missing_keys)
{
    fixture f = fixture_new();
    repl__build build = repl__build_on(&f.bytes);
    repl__build_add(&build, -1, "k", 1, NULL, 0);
    repl__build_add(&build, SOME_TIME - 10, NULL, 0, NULL, 0);
    repl__build_add(&build, SOME_TIME + 20, "k", 1, NULL, 0);
    OK(repl__build_finish(&build, NULL, ERR));
    repl__admit_rules rules = usual;
    rules.before_max_ms = 10;
    rules.after_max_ms = 20;
    OK(admit(&f, &rules));
    rules.needs_keys = true;
    REJECTS(&f, &rules, KAFKA_INVALID_RECORD, "record 1 has no key");
    rules.after_max_ms--;
    REJECTS(&f, &rules, KAFKA_INVALID_TIMESTAMP, "record 2");
    ck_assert_int_eq(test_error.offset, 2);
    rules.before_max_ms--;
    REJECTS(&f, &rules, KAFKA_INVALID_TIMESTAMP, "record 1");
    fixture_free(&f);
}

TEST(a_wrong_greatest_time_is_corrected)
{
    fixture f = fixture_new();
    uint8_t *batch = add_batch(&f, REPL_CODEC_LZ4, 0, 5);
    repl__store_i64(batch + REPL__BATCH_MAX_TIME_AT, -1);
    repl__batch_seal(batch);
    OK(admit(&f, &usual));
    ck_assert_int_eq(repl__batch_max_timestamp(f.out.data), SOME_TIME + 4);
    fixture_free(&f);
}

TEST(append_time_replaces_every_records_time)
{
    fixture f = fixture_new();
    uint8_t *batch = add_batch(&f, REPL_CODEC_NONE, 0, 5);
    repl__admit_rules rules = usual;
    rules.log_append_time = true;
    rules.now_ms = 77;
    rules.after_max_ms = 0;
    OK(admit(&f, &rules));
    int64_t offset;
    int64_t time;
    OK(repl__batch_find_time(&f.codecs, f.out.data, 0, 3, &offset, &time, ERR));
    ck_assert(offset == 3 && time == 77);

    batch[REPL__BATCH_ATTRIBUTES_AT + 1] = REPL_BATCH_LOG_APPEND_TIME;
    repl__batch_seal(batch);
    REJECTS(&f, &rules, KAFKA_INVALID_TIMESTAMP, "may not set LogAppendTime");
    OK(admit(&f, &usual));
    ck_assert_uint_eq(repl__batch_flags(f.out.data), 0);
    fixture_free(&f);
}

TEST_LOOP(a_batch_is_stored_in_the_topics_codec, CODEC_COUNT)
{
    fixture f = fixture_new();
    add_batch(&f, REPL_CODEC_GZIP, 0, 100);
    repl__admit_rules rules = usual;
    rules.codec = _i;
    if (repl_codec_available(_i)) {
        OK(admit(&f, &rules));
        ck_assert_int_eq(repl__batch_codec(f.out.data), _i);
        ck_assert_int_eq(repl__batch_count(f.out.data), 100);
        OK(walk_all(&f, f.out.data));
    } else {
        REJECTS(&f, &rules, KAFKA_UNSUPPORTED_COMPRESSION_TYPE, "codec not built in");
    }
    fixture_free(&f);
}

TEST(limits_apply_to_what_a_batch_expands_to)
{
    fixture f = fixture_new();
    add_batch(&f, REPL_CODEC_GZIP, 0, 100);
    repl__admit_rules rules = usual;
    rules.codec = REPL_CODEC_NONE;
    rules.most_batch_bytes = f.bytes.length;
    REJECTS(&f, &rules, KAFKA_MESSAGE_TOO_LARGE, "in the topic's codec");
    rules.most_record_bytes = 16;
    REJECTS(&f, &rules, KAFKA_INVALID_RECORD, "record 10 is larger");
    f.codecs.most_bytes = 1024;
    REJECTS(&f, &usual, KAFKA_INVALID_RECORD, "decompresses to more than");
    fixture_free(&f);
}

TEST(a_coordinators_marker_is_admitted_and_never_compressed)
{
    fixture f = fixture_new();
    repl__marker_write(repl__buffer_extend(&f.bytes, REPL__MARKER_BYTES), 1, 0, true, 0, SOME_TIME);
    repl__admit_rules rules = usual;
    rules.trusted = true;
    rules.codec = REPL_CODEC_GZIP;
    OK(admit(&f, &rules));
    ck_assert_mem_eq(f.out.data, f.bytes.data, REPL__MARKER_BYTES);
    fixture_free(&f);
}

/* Puts a batch of one record in f->bytes, whose payload is head, the plain record, and tail. */
static void frame_record(fixture *f, int codec, const char *head, size_t head_bytes,
                         const char *tail, size_t tail_bytes)
{
    repl__buffer_clear(&f->bytes);
    repl__buffer_clear(&f->out);
    add_batch(f, REPL_CODEC_NONE, 0, 1);
    ck_assert_uint_eq(f->bytes.length - REPL__BATCH_HEADER_BYTES, 16);
    repl__put(&f->out, f->bytes.data + REPL__BATCH_HEADER_BYTES, 16);
    f->bytes.length = REPL__BATCH_HEADER_BYTES;
    repl__put(&f->bytes, head, head_bytes);
    repl__put(&f->bytes, f->out.data, f->out.length);
    repl__put(&f->bytes, tail, tail_bytes);
    uint8_t *batch = f->bytes.data;
    batch[REPL__BATCH_ATTRIBUTES_AT + 1] = (uint8_t)codec;
    repl__store_u32(batch + REPL__BATCH_LENGTH_AT,
                    (uint32_t)(f->bytes.length - REPL__BATCH_PREFIX_BYTES));
    repl__batch_seal(batch);
}

#define BYTES(text) text, sizeof(text) - 1
#define ZSTD_FRAME(window) "\x28\xb5\x2f\xfd\x00" window
#define ZSTD_RAW_BLOCK "\x81\x00\x00"
#define LZ4_FRAME "\x04\x22\x4d\x18\x60\x40\x82"
#define LZ4_RAW_BLOCK "\x10\x00\x00\x80"
#define XERIAL_HEADER(version) "\x82SNAPPY\0\0\0\0" version "\0\0\0\1"
#define SNAPPY_RAW_BLOCK "\0\0\0\x12\x10\x3c"

static const struct {
    int codec;
    const char *head;
    size_t head_bytes;
    const char *tail;
    size_t tail_bytes;
    const char *refusal;
} framings[] = {
    {REPL_CODEC_ZSTD, BYTES(ZSTD_FRAME("\x88") ZSTD_RAW_BLOCK), BYTES(""), NULL},
    {REPL_CODEC_ZSTD, BYTES(ZSTD_FRAME("\x89") ZSTD_RAW_BLOCK), BYTES(""), "the limit is 2^27"},
    {REPL_CODEC_ZSTD, BYTES(ZSTD_FRAME("\x88") ZSTD_RAW_BLOCK), BYTES(ZSTD_FRAME("\x90") "\1\0\0"),
     "268435456 bytes"},
    {REPL_CODEC_LZ4, BYTES(LZ4_FRAME LZ4_RAW_BLOCK), BYTES("\0\0\0\0"), NULL},
    {REPL_CODEC_LZ4, BYTES(LZ4_FRAME "\1\0\0\0\0" LZ4_RAW_BLOCK), BYTES("\0\0\0\0"), "empty block"},
    {REPL_CODEC_SNAPPY, BYTES(XERIAL_HEADER("\1") SNAPPY_RAW_BLOCK), BYTES(""), NULL},
    {REPL_CODEC_SNAPPY, BYTES(XERIAL_HEADER("\1") XERIAL_HEADER("\0") SNAPPY_RAW_BLOCK), BYTES(""),
     "version"},
};

TEST_LOOP(frames_that_only_librepl_can_read_are_refused_but_stay_readable, REPL__COUNT(framings))
{
    fixture f = fixture_new();
    frame_record(&f, framings[_i].codec, framings[_i].head, framings[_i].head_bytes,
                 framings[_i].tail, framings[_i].tail_bytes);
    if (!repl_codec_available(framings[_i].codec)) {
        REJECTS(&f, &usual, KAFKA_UNSUPPORTED_COMPRESSION_TYPE, "not built in");
    } else if (framings[_i].refusal) {
        REJECTS(&f, &usual, KAFKA_INVALID_RECORD, framings[_i].refusal);
        OK(walk_all(&f, f.bytes.data));
    } else {
        OK(admit(&f, &usual));
    }
    fixture_free(&f);
}

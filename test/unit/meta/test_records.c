#include "fixture.h"
#include "meta/fields.h"

static void expect_bytes(world *w, const char *script, const void *expected, size_t expected_length)
{
    repl_meta_record *record = script_record(w->engine, script);
    const uint8_t *data;
    size_t length;
    OK(repl_meta_record_encode(record, &data, &length, ERR));
    ck_assert_uint_eq(length, expected_length);
    ck_assert_mem_eq(data, expected, length);
    repl_meta_record_free(record);
}

#define EXPECT_BYTES(w, script, bytes) expect_bytes(w, script, bytes, sizeof(bytes) - 1)
#define ZERO_ID "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"

TEST(records_encode_to_known_bytes)
{
    world *w = world_new(1, 0);
    EXPECT_BYTES(w, "NO_OP", "\x01\x14\x00\x00");
    EXPECT_BYTES(w, "FEATURE_LEVEL name=metadata.version feature_level=21",
                 "\x01\x0c\x00\x11metadata.version\x00\x15\x00");
    /* Defaults are left out, an empty list is not null, and directories come last as tag 8. */
    EXPECT_BYTES(w, "PARTITION_CHANGE partition_id=1", "\x01\x05\x02\0\0\0\x01" ZERO_ID "\x00");
    EXPECT_BYTES(w, "PARTITION_CHANGE partition_id=1 directories=[] last_known_elr=[] leader=-1",
                 "\x01\x05\x02\0\0\0\x01" ZERO_ID
                 "\x03\x01\x04\xff\xff\xff\xff\x07\x01\x01\x08\x01\x01");
    world_free(w);
}

TEST(every_kind_and_version_survives_a_round_trip)
{
    world *w = world_new(1, 0);
    int count = 0;
    for (int32_t kind = 0; kind < 40; kind++) {
        repl_meta_record *record;
        for (int32_t version = 0; !repl_meta_record_new(w->engine, kind, version, &record, NULL);
             version++, count++) {
            const uint8_t *data;
            size_t length;
            repl_meta_record *decoded;
            OK(repl_meta_record_encode(record, &data, &length, ERR));
            OK(repl_meta_record_decode(w->engine, data, length, &decoded, ERR));
            ck_assert_int_eq(repl_meta_record_kind(decoded), kind);
            ck_assert_int_eq(repl_meta_record_version(decoded), version);
            ck_assert(repl__meta_record_equal(record, decoded));
            repl_meta_record_free(decoded);
            while (length--)
                FAILS(repl_meta_record_decode(w->engine, data, length, &decoded, ERR),
                      REPL_ECORRUPT, "record");
            repl_meta_record_free(record);
        }
    }
    ck_assert_int_eq(count, 27 + 4 + 2 + 2 + 3);
    world_free(w);
}

TEST(fields_are_reached_by_name_and_by_position)
{
    world *w = world_new(1, 0);
    repl_meta_record *record = script_record(
        w->engine, "REGISTER_BROKER@1 broker_id=7 end_points.0.host=h end_points.0.port=65535");
    ck_assert_str_eq(field_of(record, "").name, "REGISTER_BROKER");
    ck_assert_uint_eq(field_of(record, "").length, 8);
    ck_assert_str_eq(field_of(record, "1").name, "incarnation_id");
    ck_assert_str_eq(field_of(record, "end_points.0.1").data, "h");
    ck_assert_str_eq(field_of(record, "end_points.0.name").data, "");
    ck_assert_int_eq(field_of(record, "end_points.0.port").number, 65535);
    ck_assert_int_eq(field_of(record, "fenced").number, 1);
    ck_assert_uint_eq(field_of(record, "rack").kind, REPL_META_VALUE_NULL);
    OK(repl_meta_record_set_count(record, "end_points", 3, ERR));
    ck_assert_str_eq(field_of(record, "end_points.0.host").data, "h");
    ck_assert_int_eq(field_of(record, "end_points.2.port").number, 0);
    repl_meta_value value = {.size = sizeof value};
    FAILS(repl_meta_record_get(record, "end_points.3", &value, ERR), REPL_ENOTFOUND,
          "end_points.3");
    FAILS(repl_meta_record_get(record, "log_dirs", &value, ERR), REPL_ENOTFOUND, "version 1");
    FAILS(repl_meta_record_get(record, "broker_id.0", &value, ERR), REPL_ENOTFOUND, "broker_id.0");
    repl_meta_record_free(record);
    world_free(w);
}

TEST(a_refused_value_leaves_the_record_as_it_was)
{
    world *w = world_new(1, 0);
    repl_meta_record *record = script_record(w->engine, "REGISTER_BROKER");
    static const char long_text[40000];
    FAILS(repl_meta_record_set_number(record, "end_points.0.port", 65536, ERR), REPL_EINVAL,
          "outside 0 to 65535");
    FAILS(repl_meta_record_set_number(record, "end_points.1.port", 1, ERR), REPL_ENOTFOUND,
          "end_points.1.port");
    FAILS(repl_meta_record_set_number(record, "broker_id", INT64_C(1) << 31, ERR), REPL_EINVAL,
          "outside");
    FAILS(repl_meta_record_set_number(record, "fenced", 2, ERR), REPL_EINVAL, "outside 0 to 1");
    FAILS(repl_meta_record_set_real(record, "rack", 1, ERR), REPL_EINVAL, "another kind");
    FAILS(repl_meta_record_set_count(record, "", 1, ERR), REPL_EINVAL, "another kind");
    FAILS(repl_meta_record_set_count(record, "log_dirs", -1, ERR), REPL_EINVAL, "null");
    FAILS(repl_meta_record_set_bytes(record, "cordoned_log_dirs.0", NULL, 0, ERR), REPL_EINVAL,
          "null");
    FAILS(repl_meta_record_set_bytes(record, "incarnation_id", "abc", 3, ERR), REPL_EINVAL, "16");
    FAILS(repl_meta_record_set_bytes(record, "rack", long_text, sizeof long_text, ERR), REPL_ELIMIT,
          "32767");
    repl_meta_record *untouched = script_record(w->engine, "REGISTER_BROKER");
    ck_assert(repl__meta_record_equal(record, untouched));
    repl_meta_record_free(untouched);
    repl_meta_record_free(record);
    world_free(w);
}

TEST(setting_a_field_again_does_not_pile_up_memory)
{
    world *w = world_new(1, 0);
    repl_meta_record *record = script_record(w->engine, "TOPIC name=a");
    size_t blocks = w->live_blocks;
    for (int i = 0; i < 10; i++)
        OK(repl_meta_record_set_bytes(record, "name", field_of(record, "name").data, 1, ERR));
    ck_assert_uint_eq(w->live_blocks, blocks);
    ck_assert_str_eq(field_of(record, "name").data, "a");
    repl_meta_record_free(record);
    world_free(w);
}

#define DECODE(bytes) repl_meta_record_decode(w->engine, bytes, sizeof(bytes) - 1, &record, ERR)

TEST(bad_frames_name_their_cause)
{
    world *w = world_new(1, 0);
    repl_meta_record *record;
    FAILS(DECODE("\x00\x14\x00\x00"), REPL_EUNSUPPORTED, "frame version 0");
    FAILS(DECODE("\x01\x06\x00\x00"), REPL_EUNSUPPORTED, "kind of metadata record 6");
    FAILS(DECODE("\x01\x94\x80\x80\x80\x10\x00\x00"), REPL_EUNSUPPORTED, "4294967316");
    FAILS(DECODE("\x01\x14\x01\x00"), REPL_EUNSUPPORTED, "version 1 of the NO_OP");
    FAILS(DECODE("\x01\x14\x00\x00\x00"), REPL_ECORRUPT, "1 bytes follow");
    FAILS(DECODE("\x01\x03\x00\0\0\0\0" ZERO_ID "\xff\xff\xff\xff\x07"), REPL_ECORRUPT, "replicas");
    ck_assert_uint_lt(w->peak_bytes, 1 << 20);
    OK(DECODE("\x01\x14\x00\x01\x09\x02xy"));
    repl_meta_record_free(record);
    world_free(w);
}

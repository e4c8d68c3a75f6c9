#include "base/engine.h"
#include "net/address.h"
#include "protocol/api_versions.h"
#include "protocol/fetch.h"
#include "support/test.h"
#include "support/world.h"

typedef struct inner {
    int32_t id;
} inner;

typedef struct sample {
    bool flag;
    uint16_t port;
    repl__span name;
    REPL__ARRAY_OF(inner) inners;
    int64_t later;
    int32_t leader;
    repl__i32_array replicas;
    repl__bytes blob;
} sample;

static const repl__field inner_fields[] = {REPL__FIELD(inner, id, 0)};
static const repl__layout inner_layout = REPL__LAYOUT(inner, inner_fields);
static const repl__field sample_fields[] = {
    REPL__FIELD(sample, flag, 0, .until = 1, .initial = true),
    REPL__FIELD(sample, port, 0),
    REPL__FIELD(sample, name, 0, REPL__NULLABLE_SINCE(1)),
    REPL__STRUCTS(sample, inners, &inner_layout, 0),
    REPL__FIELD(sample, later, 3, .initial = -1),
    REPL__FIELD(sample, leader, 2, REPL__TAG(1), .initial = -2),
    REPL__VALUES(sample, replicas, 2, REPL__TAG(2), .nullable = true),
    REPL__FIELD(sample, blob, 2, REPL__TAG(5)),
};
static const repl__layout sample_layout = REPL__LAYOUT(sample, sample_fields);

static const repl__format plain = {0, false};
static const repl__format flexible = {2, true};

static world *w;
static repl__arena arena;
static repl__buffer bytes;

static void start(void)
{
    w = world_new(1, 0);
    arena = repl__arena_on(&w->engine->env.mem);
    bytes = repl__buffer_on(&w->engine->env.mem);
}

static void finish(void)
{
    repl__arena_release(&arena);
    repl__buffer_release(&bytes);
    world_free(w);
}

static int decode(repl__format format, const void *data, size_t length, sample *value)
{
    repl__cursor in = repl__cursor_over(data, length);
    repl__arena_reset(&arena);
    return repl__decode(&sample_layout, format, &in, &arena, value, ERR);
}

static void expect_bytes(repl__format format, const sample *value, const char *expected,
                         size_t length)
{
    repl__buffer_clear(&bytes);
    OK(repl__encode(&sample_layout, format, value, &bytes, ERR));
    ck_assert_uint_eq(bytes.length, length);
    ck_assert_mem_eq(bytes.data, expected, length);
}

#define LITERAL(text) text, sizeof(text) - 1

TEST(each_version_has_its_own_fields_and_lengths)
{
    start();
    sample value = {true, 65535, repl__span_of("ab"), {&(inner){7}, 1}, 9, -2, {0}, {0}};
    expect_bytes(plain, &value, LITERAL("\1\xff\xff\0\2ab\0\0\0\1\0\0\0\7"));
    expect_bytes(flexible, &value, LITERAL("\xff\xff\3ab\2\0\0\0\7\0\0"));
    sample back;
    OK(decode(flexible, bytes.data, bytes.length, &back));
    ck_assert(back.flag && back.port == 65535 && repl__span_is(back.name, "ab"));
    ck_assert(back.inners.count == 1 && back.inners.items[0].id == 7);
    ck_assert(back.later == -1 && back.leader == -2 && !back.replicas.items);
    finish();
}

TEST(null_and_empty_stay_apart)
{
    start();
    sample value = {.leader = -2};
    expect_bytes(plain, &value, LITERAL("\0\0\0\0\0\0\0\0\0"));
    expect_bytes(flexible, &value, LITERAL("\0\0\0\1\0"));
    value.name = repl__span_of("");
    value.replicas.items = &(int32_t){0};
    expect_bytes(flexible, &value, LITERAL("\0\0\1\1\1\2\1\1"));
    OK(decode(flexible, bytes.data, bytes.length, &value));
    ck_assert(value.name.data && value.replicas.items && !value.replicas.count);
    FAILS(decode(plain, LITERAL("\0\0\0\xff\xff\0\0\0\0"), &value), REPL_EPROTOCOL,
          "name may not be null");
    finish();
}

TEST(unknown_tags_are_skipped_and_long_ones_get_a_longer_size)
{
    start();
    sample value;
    OK(decode(flexible, LITERAL("\0\0\0\1\2\0\3xyz\1\4\0\0\0\5"), &value));
    ck_assert_int_eq(value.leader, 5);
    uint8_t blob[300] = {[299] = 42};
    value.blob = (repl__bytes){blob, sizeof blob};
    OK(repl__encode(&sample_layout, flexible, &value, &bytes, ERR));
    OK(decode(flexible, bytes.data, bytes.length, &value));
    ck_assert(value.leader == 5 && value.blob.length == 300 && value.blob.data[299] == 42);
    for (size_t length = 0; length < bytes.length; length++)
        FAILS(decode(flexible, bytes.data, length, &value), REPL_EPROTOCOL, "past the end");
    finish();
}

TEST(a_count_that_the_input_cannot_hold_allocates_nothing)
{
    start();
    uint8_t input[1000] = {[5] = 0x7f, 0xff, 0xff, 0xff};
    sample value;
    uint64_t before = w->allocations;
    FAILS(decode(plain, input, sizeof input, &value), REPL_EPROTOCOL, "inners runs past the end");
    repl__store_i32(input + 5, 900);
    FAILS(decode(plain, input, sizeof input, &value), REPL_EPROTOCOL, "inners runs past the end");
    repl__store_i32(input + 5, 200);
    arena.limit_bytes = 799;
    FAILS(decode(plain, input, sizeof input, &value), REPL_ELIMIT, "200 items");
    ck_assert_uint_eq(w->allocations, before);
    finish();
}

TEST(an_arena_stops_allocating_for_messages_of_one_shape)
{
    start();
    uint64_t before = 0;
    for (int round = 0; round < 5; round++) {
        before = w->allocations;
        repl__arena_reset(&arena);
        for (int i = 0; i < 5000; i++)
            ck_assert_ptr_nonnull(repl__arena_alloc(&arena, 3, 7));
    }
    ck_assert_uint_eq(w->allocations, before);
    ck_assert_ptr_null(repl__arena_alloc(&arena, SIZE_MAX / 2, 4));
    finish();
}

static int emit_three(void *source, repl_output *output, repl_error *err)
{
    (void)err;
    repl__put(&output->bytes, source, 3);
    return 0;
}

TEST_LOOP(records_are_never_null_and_may_be_emitted, 15)
{
    start();
    int16_t version = (int16_t)(repl__fetch_api.min_version + _i);
    char source[] = "abc";
    repl__fetch_response_partition partitions[2] = {
        {.records = {.length = 3, .emit = emit_three, .source = source}}, {.error = 6}};
    repl__fetch_response_topic topic = {.partitions = {partitions, 2}};
    repl__fetch_response response = {.topics = {&topic, 1}};
    repl_output output;
    repl__output_init(&output, w->engine);
    OK(repl__response_write(&repl__fetch_api, version, 9, &response, &output, ERR));
    uint64_t pending = repl_output_pending(&output);
    partitions[0].records.length = 4;
    FAILS(repl__response_write(&repl__fetch_api, version, 9, &response, &output, ERR), REPL_EINVAL,
          "not as long as announced");
    ck_assert_uint_eq(repl_output_pending(&output), pending);

    repl__cursor in;
    FAILS(repl__frame_open(output.bytes.data, pending - 1, &in, ERR), REPL_EPROTOCOL, "announces");
    OK(repl__frame_open(output.bytes.data, pending, &in, ERR));
    repl__cursor again = in;
    FAILS(repl__response_read(&repl__fetch_api, version, 8, &again, &arena, &response, ERR),
          REPL_EPROTOCOL, "answers request 9, not 8");
    OK(repl__response_read(&repl__fetch_api, version, 9, &in, &arena, &response, ERR));
    const repl__fetch_response_partition *read = response.topics.items->partitions.items;
    ck_assert_mem_eq(read[0].records.data, "abc", 3);
    ck_assert(read[1].records.data && !read[1].records.length && read[1].error == 6);
    repl__output_release(&output);
    finish();
}

TEST(the_api_versions_response_header_has_no_tags)
{
    start();
    repl__api_versions_response response = {.error = 35, .finalized_features_epoch = -1};
    repl_output output;
    repl__output_init(&output, w->engine);
    OK(repl__response_write(&repl__api_versions_api, 3, 1, &response, &output, ERR));
    ck_assert_mem_eq(output.bytes.data, "\0\0\0\x0c\0\0\0\1\0\x23\1\0\0\0\0\0", 16);
    repl__output_release(&output);
    finish();
}

TEST(addresses_are_read_as_people_write_them)
{
    repl__address address;
    OK(repl__address_parse(repl__span_of("PLAINTEXT://[::1]:9092"), &address, ERR));
    ck_assert_str_eq(address.host, "::1");
    ck_assert_int_eq(address.port, 9092);
    const char *bad[] = {"", "host", ":1", "host:", "host:0", "host:65536", "a b:1", "a\x1b:1"};
    for (size_t i = 0; i < REPL__COUNT(bad); i++)
        FAILS(repl__address_parse(repl__span_of(bad[i]), &address, ERR), REPL_EINVAL, "HOST:PORT");
}

TEST(ip_addresses_become_their_bytes)
{
    uint8_t ip[16];
    ck_assert_uint_eq(repl__address_bytes("127.0.0.255", ip), 4);
    ck_assert_mem_eq(ip, "\x7f\0\0\xff", 4);
    ck_assert_uint_eq(repl__address_bytes("2001:DB8::a:1%lo", ip), 16);
    ck_assert_mem_eq(ip, "\x20\x01\x0d\xb8\0\0\0\0\0\0\0\0\0\x0a\0\1", 16);
    ck_assert_uint_eq(repl__address_bytes("::ffff:127.2.3.4", ip), 16);
    ck_assert_mem_eq(ip, "\0\0\0\0\0\0\0\0\0\0\xff\xff\x7f\2\3\4", 16);
    const char *bad[] = {"", "name", "1.2.3", "1.2.3.256", "1:2", "1::2::3", "1:2:3:4:5:6:7:8:9"};
    for (size_t i = 0; i < REPL__COUNT(bad); i++)
        ck_assert_uint_eq(repl__address_bytes(bad[i], ip), 0);
}

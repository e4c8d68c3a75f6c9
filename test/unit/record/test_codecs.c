/* Framings that other writers produce come from the codec libraries' own encoders. */
#include <lz4frame.h>

#include "base/memory.h"
#include "fixture.h"

#ifdef REPL_HAVE_SNAPPY
#include <snappy-c.h>
#endif
#ifdef REPL_HAVE_ZSTD
#include <zstd.h>
#endif

#define SAMPLE_BYTES 300000
#define PACKED_ROOM 400000

/* The first half compresses, and the second does not. */
static fixture with_sample(size_t length)
{
    fixture f = fixture_new();
    for (size_t i = 0; i < length; i++)
        repl__put_i8(&f.bytes, (int8_t)(i < length / 2 ? i / 100 : world_random(f.world, 256)));
    ck_assert(repl__buffer_reserve(&f.out, PACKED_ROOM));
    return f;
}

static int pack(fixture *f, int codec, int level)
{
    return repl__compress(&f->codecs, codec, level, f->bytes.data, f->bytes.length, &f->out, ERR);
}

static int unpack(fixture *f, int codec)
{
    return repl__decompress(&f->codecs, codec, 2, f->out.data, f->out.length, ERR);
}

static void expect_copies(fixture *f, int codec, size_t copies)
{
    OK(unpack(f, codec));
    ck_assert_uint_eq(f->codecs.plain.length, copies * f->bytes.length);
    for (size_t at = 0; at < f->codecs.plain.length; at += f->bytes.length)
        ck_assert(memcmp(f->codecs.plain.data + at, f->bytes.data, f->bytes.length) == 0);
}

/* Runs the body for each compressing codec; one that is not built in must say so. */
#define CODEC_TEST(name, sample_bytes)                                                             \
    static void name##_with(fixture *f, int codec);                                                \
    TEST_LOOP(name, CODEC_COUNT - 1)                                                               \
    {                                                                                              \
        fixture f = with_sample(sample_bytes);                                                     \
        if (repl_codec_available(_i + 1))                                                          \
            name##_with(&f, _i + 1);                                                               \
        else                                                                                       \
            FAILS(unpack(&f, _i + 1), REPL_EUNSUPPORTED, "codec not built in");                    \
        fixture_free(&f);                                                                          \
    }                                                                                              \
    static void name##_with(fixture *f, int codec)

CODEC_TEST(data_comes_back_at_any_level_and_size, SAMPLE_BYTES)
{
    const size_t lengths[] = {SAMPLE_BYTES, 65537, 65536, 1, 0};
    for (size_t i = 0; i < REPL__COUNT(lengths); i++) {
        f->bytes.length = lengths[i];
        f->out.length = 0;
        OK(pack(f, codec, (int)i * 2));
        ck_assert_uint_lt(f->out.length, lengths[i] * 3 / 4 + 40);
        expect_copies(f, codec, 1);
    }
}

CODEC_TEST(the_limit_on_decompressed_size_is_exact, SAMPLE_BYTES)
{
    OK(pack(f, codec, 0));
    f->codecs.most_bytes = SAMPLE_BYTES;
    expect_copies(f, codec, 1);
    f->codecs.most_bytes--;
    FAILS(unpack(f, codec), REPL_ELIMIT, "repl.max.decompressed.batch.bytes");
}

CODEC_TEST(a_bomb_is_refused_in_little_memory, 0)
{
    size_t length = 8 << 20;
    memset(repl__buffer_extend(&f->bytes, length), 0, length);
    OK(pack(f, codec, 1));
    f->codecs.most_bytes = 1024;
    size_t before = f->world->peak_bytes = f->world->live_bytes;
    FAILS(unpack(f, codec), REPL_ELIMIT, "more than 1024 bytes");
    ck_assert_uint_lt(f->world->peak_bytes - before, 512 << 10);
}

CODEC_TEST(data_that_is_cut_short_is_corrupt, 200)
{
    OK(pack(f, codec, 0));
    for (f->out.length--; f->out.length > 16; f->out.length--)
        FAILS(unpack(f, codec), REPL_ECORRUPT, repl_codec_name(codec));
}

CODEC_TEST(steady_work_allocates_nothing, SAMPLE_BYTES)
{
    uint64_t before = 0;
    for (int round = 0; round < 2; round++) {
        before = f->world->allocations;
        f->out.length = 0;
        OK(pack(f, codec, 0));
        expect_copies(f, codec, 1);
    }
    ck_assert_uint_eq(f->world->allocations, before);
}

CODEC_TEST(each_failed_allocation_is_reported, SAMPLE_BYTES / 2)
{
    int rc = REPL_ENOMEM;
    uint64_t nth = 0;
    while (rc == REPL_ENOMEM) {
        repl__codecs_release(&f->codecs);
        repl__buffer_release(&f->out);
        f->world->fail_allocation = f->world->allocations + ++nth;
        rc = pack(f, codec, 1);
        rc = rc ? rc : unpack(f, codec);
    }
    f->world->fail_allocation = 0;
    OK(rc);
    ck_assert_uint_gt(nth, 2);
    expect_copies(f, codec, 1);
}

TEST(gzip_members_may_follow_each_other)
{
    fixture f = with_sample(1000);
    OK(pack(&f, REPL_CODEC_GZIP, 0));
    OK(pack(&f, REPL_CODEC_GZIP, 0));
    expect_copies(&f, REPL_CODEC_GZIP, 2);
    fixture_free(&f);
}

static void pack_with_liblz4(fixture *f, LZ4F_frameInfo_t frame)
{
    LZ4F_preferences_t preferences = {.frameInfo = frame};
    f->out.length =
        LZ4F_compressFrame(f->out.data, PACKED_ROOM, f->bytes.data, f->bytes.length, &preferences);
    ck_assert(!LZ4F_isError(f->out.length));
}

TEST(lz4_frames_may_carry_sizes_and_checksums)
{
    fixture f = with_sample(SAMPLE_BYTES + 7);
    pack_with_liblz4(&f, (LZ4F_frameInfo_t){.blockSizeID = LZ4F_max256KB,
                                            .blockMode = LZ4F_blockIndependent,
                                            .contentChecksumFlag = LZ4F_contentChecksumEnabled,
                                            .blockChecksumFlag = LZ4F_blockChecksumEnabled,
                                            .contentSize = f.bytes.length});
    expect_copies(&f, REPL_CODEC_LZ4, 1);
    f.out.data[f.out.length - 20] ^= 1;
    FAILS(unpack(&f, REPL_CODEC_LZ4), REPL_ECORRUPT, "block's checksum");
    fixture_free(&f);
}

TEST(lz4_frames_that_kafka_cannot_read_are_refused)
{
    fixture f = with_sample(SAMPLE_BYTES);
    pack_with_liblz4(&f, (LZ4F_frameInfo_t){.blockMode = LZ4F_blockLinked});
    FAILS(unpack(&f, REPL_CODEC_LZ4), REPL_ECORRUPT, "linked blocks");
    pack_with_liblz4(&f, (LZ4F_frameInfo_t){.blockMode = LZ4F_blockIndependent, .dictID = 1});
    FAILS(unpack(&f, REPL_CODEC_LZ4), REPL_ECORRUPT, "not supported");
    fixture_free(&f);
}

TEST(the_wrong_lz4_header_checksum_passes_only_under_magic_0)
{
    fixture f = with_sample(1000);
    OK(pack(&f, REPL_CODEC_LZ4, 0));
    f.out.data[6] = 0x1a;
    OK(repl__decompress(&f.codecs, REPL_CODEC_LZ4, 0, f.out.data, f.out.length, ERR));
    FAILS(repl__decompress(&f.codecs, REPL_CODEC_LZ4, 1, f.out.data, f.out.length, ERR),
          REPL_ECORRUPT, "header's checksum");
    fixture_free(&f);
}

#ifdef REPL_HAVE_SNAPPY
TEST(snappy_may_be_one_bare_block_or_repeat_its_header)
{
    fixture f = with_sample(SAMPLE_BYTES);
    OK(pack(&f, REPL_CODEC_SNAPPY, 0));
    OK(pack(&f, REPL_CODEC_SNAPPY, 0));
    expect_copies(&f, REPL_CODEC_SNAPPY, 2);
    f.out.length = PACKED_ROOM;
    ck_assert_int_eq(
        snappy_compress((char *)f.bytes.data, f.bytes.length, (char *)f.out.data, &f.out.length),
        SNAPPY_OK);
    expect_copies(&f, REPL_CODEC_SNAPPY, 1);
    FAILS(repl__decompress(&f.codecs, REPL_CODEC_SNAPPY, 2, (uint8_t *)"\xff\xff\xff\x3f", 4, ERR),
          REPL_ECORRUPT, "length is impossible");
    fixture_free(&f);
}
#endif

#ifdef REPL_HAVE_ZSTD
TEST(zstd_frames_need_not_state_their_size)
{
    fixture f = with_sample(SAMPLE_BYTES);
    ZSTD_CCtx *writer = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(writer, ZSTD_c_contentSizeFlag, 0);
    for (int i = 0; i < 2; i++)
        f.out.length += ZSTD_compress2(writer, f.out.data + f.out.length, PACKED_ROOM / 2,
                                       f.bytes.data, f.bytes.length);
    ZSTD_freeCCtx(writer);
    expect_copies(&f, REPL_CODEC_ZSTD, 2);
    FAILS(repl__decompress(&f.codecs, REPL_CODEC_ZSTD, 1, f.out.data, f.out.length, ERR),
          REPL_ECORRUPT, "magic 1 has no codec 4");
    fixture_free(&f);
}
#endif

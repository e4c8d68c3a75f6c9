/* Each path takes and returns the raw register, without the inversions at either end.
 * Constants are polynomials modulo the CRC's, bit-reflected like the register. */
#include "base/crc.h"

#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#define HARDWARE __attribute__((target("sse4.2")))
#define PCLMUL __attribute__((target("sse4.2,pclmul")))
#define VPCLMUL_256 __attribute__((target("sse4.2,pclmul,avx2,vpclmulqdq")))
#define VPCLMUL __attribute__((target("sse4.2,pclmul,avx512f,avx512vl,vpclmulqdq")))
#elif defined(__aarch64__) && defined(__AARCH64EL__) &&                                            \
    (defined(__ARM_FEATURE_CRC32) || defined(__linux__))
#define HARDWARE
#ifndef __ARM_FEATURE_CRC32
#include <sys/auxv.h>
#endif
#endif

/* A CRC is linear, so the entries for the eight single bits give a table's other entries. */
#define ENTRIES_2(sum, a) (sum), (sum) ^ (a)
#define ENTRIES_4(sum, a, b) ENTRIES_2(sum, a), ENTRIES_2((sum) ^ (b), a)
#define ENTRIES_16(sum, a, b, c, d)                                                                \
    ENTRIES_4(sum, a, b), ENTRIES_4((sum) ^ (c), a, b), ENTRIES_4((sum) ^ (d), a, b),              \
        ENTRIES_4((sum) ^ (c) ^ (d), a, b)
#define ENTRIES_64(sum, a, b, c, d, e, f)                                                          \
    ENTRIES_16(sum, a, b, c, d), ENTRIES_16((sum) ^ (e), a, b, c, d),                              \
        ENTRIES_16((sum) ^ (f), a, b, c, d), ENTRIES_16((sum) ^ (e) ^ (f), a, b, c, d)
#define TABLE(a, b, c, d, e, f, g, h)                                                              \
    {                                                                                              \
        ENTRIES_64(0U, a, b, c, d, e, f), ENTRIES_64(g, a, b, c, d, e, f),                         \
            ENTRIES_64(h, a, b, c, d, e, f), ENTRIES_64((g) ^ (h), a, b, c, d, e, f)               \
    }

/* Row n: the register after one byte and n zero bytes. */
static const uint32_t byte_tables[8][256] = {TABLE(0xf26b8303, 0xe13b70f7, 0xc79a971f, 0x8ad958cf,
                                                   0x105ec76f, 0x20bd8ede, 0x417b1dbc, 0x82f63b78),
                                             TABLE(0x13a29877, 0x274530ee, 0x4e8a61dc, 0x9d14c3b8,
                                                   0x3fc5f181, 0x7f8be302, 0xff17c604, 0xfbc3faf9),
                                             TABLE(0xa541927e, 0x4f6f520d, 0x9edea41a, 0x38513ec5,
                                                   0x70a27d8a, 0xe144fb14, 0xc76580d9, 0x8b277743),
                                             TABLE(0xdd45aab8, 0xbf672381, 0x7b2231f3, 0xf64463e6,
                                                   0xe964b13d, 0xd725148b, 0xaba65fe7, 0x52a0c93f),
                                             TABLE(0x38116fac, 0x7022df58, 0xe045beb0, 0xc5670b91,
                                                   0x8f2261d3, 0x1ba8b557, 0x37516aae, 0x6ea2d55c),
                                             TABLE(0xef306b19, 0xdb8ca0c3, 0xb2f53777, 0x6006181f,
                                                   0xc00c303e, 0x85f4168d, 0x0e045beb, 0x1c08b7d6),
                                             TABLE(0x68032cc8, 0xd0065990, 0xa5e0c5d1, 0x4e2dfd53,
                                                   0x9c5bfaa6, 0x3d5b83bd, 0x7ab7077a, 0xf56e0ef4),
                                             TABLE(0x493c7d27, 0x9278fa4e, 0x211d826d, 0x423b04da,
                                                   0x847609b4, 0x0d006599, 0x1a00cb32, 0x34019664)};

static uint32_t crc_table(uint32_t crc, const uint8_t *p, size_t length)
{
    for (; length >= 8; p += 8, length -= 8)
        crc = byte_tables[7][(crc ^ p[0]) & 0xff] ^ byte_tables[6][(crc >> 8 ^ p[1]) & 0xff] ^
              byte_tables[5][(crc >> 16 ^ p[2]) & 0xff] ^ byte_tables[4][crc >> 24 ^ p[3]] ^
              byte_tables[3][p[4]] ^ byte_tables[2][p[5]] ^ byte_tables[1][p[6]] ^
              byte_tables[0][p[7]];
    for (; length; p++, length--)
        crc = byte_tables[0][(crc ^ *p) & 0xff] ^ crc >> 8;
    return crc;
}

#ifdef HARDWARE

#define ALWAYS_INLINE inline __attribute__((always_inline))

#ifdef __x86_64__
#define STEP_64(crc, value) _mm_crc32_u64(crc, value)
#define STEP_32(crc, value) _mm_crc32_u32(crc, value)
#define STEP_8(crc, value) _mm_crc32_u8(crc, value)
#else
/* Assembly, because compilers differ on how one function may enable the intrinsics. */
#define ARM_STEP(name, type, instruction)                                                          \
    static inline uint32_t name(uint64_t crc, type value)                                          \
    {                                                                                              \
        __asm__(".arch_extension crc\n" instruction : "+r"(crc) : "r"(value));                     \
        return (uint32_t)crc;                                                                      \
    }
ARM_STEP(STEP_64, uint64_t, "crc32cx %w0, %w0, %x1")
ARM_STEP(STEP_32, uint32_t, "crc32cw %w0, %w0, %w1")
ARM_STEP(STEP_8, uint8_t, "crc32cb %w0, %w0, %w1")
#endif

HARDWARE static ALWAYS_INLINE uint64_t step_word(uint64_t crc, const uint8_t *p)
{
    uint64_t word;
    memcpy(&word, p, sizeof word);
    return STEP_64(crc, word);
}

#define UNIT_BYTES ((size_t)32)

HARDWARE static ALWAYS_INLINE uint64_t step_unit(uint64_t crc, const uint8_t *p)
{
    return step_word(step_word(step_word(step_word(crc, p), p + 8), p + 16), p + 24);
}

HARDWARE static ALWAYS_INLINE uint32_t crc_serial(uint32_t start, const uint8_t *p, size_t length)
{
    uint64_t wide = start;
    for (; length >= UNIT_BYTES; p += UNIT_BYTES, length -= UNIT_BYTES)
        wide = step_unit(wide, p);
    for (; length >= 8; p += 8, length -= 8)
        wide = step_word(wide, p);
    uint32_t crc = (uint32_t)wide;
    if (length >= 4) {
        uint32_t word;
        memcpy(&word, p, sizeof word);
        crc = STEP_32(crc, word);
        p += 4;
        length -= 4;
    }
    for (; length; p++, length--)
        crc = STEP_8(crc, *p);
    return crc;
}

/* The instruction takes three cycles but one can start each cycle, so three lanes run at once. */
typedef struct lanes {
    uint64_t first, second, third;
} lanes;

/* lane_bytes is a multiple of 16. */
HARDWARE static ALWAYS_INLINE lanes run_lanes(uint32_t crc, const uint8_t *p, size_t lane_bytes)
{
    lanes sums = {crc, 0, 0};
    for (const uint8_t *end = p + lane_bytes; p < end; p += 16) {
        const uint8_t *second = p + lane_bytes;
        const uint8_t *third = second + lane_bytes;
        sums.first = step_word(step_word(sums.first, p), p + 8);
        sums.second = step_word(step_word(sums.second, second), second + 8);
        sums.third = step_word(step_word(sums.third, third), third + 8);
    }
    return sums;
}

#define LANE_BYTES ((size_t)256)

/* Row n: what byte n of the register becomes after LANE_BYTES zero bytes. */
static const uint32_t lane_tables[4][256] = {TABLE(0xdcb17aa4, 0xbc8e83b9, 0x7cf17183, 0xf9e2e306,
                                                   0xf629b0fd, 0xe9bf170b, 0xd69258e7, 0xa8c8c73f),
                                             TABLE(0x547df88f, 0xa8fbf11e, 0x541b94cd, 0xa837299a,
                                                   0x558225c5, 0xab044b8a, 0x53e4e1e5, 0xa7c9c3ca),
                                             TABLE(0x4a7ff165, 0x94ffe2ca, 0x2c13b365, 0x582766ca,
                                                   0xb04ecd94, 0x6571edd9, 0xcae3dbb2, 0x902bc195),
                                             TABLE(0x25bbf5db, 0x4b77ebb6, 0x96efd76c, 0x2833d829,
                                                   0x5067b052, 0xa0cf60a4, 0x4472b7b9, 0x88e56f72)};

static uint32_t skip_lane(uint64_t crc)
{
    return lane_tables[0][crc & 0xff] ^ lane_tables[1][crc >> 8 & 0xff] ^
           lane_tables[2][crc >> 16 & 0xff] ^ lane_tables[3][crc >> 24 & 0xff];
}

HARDWARE static uint32_t crc_interleaved(uint32_t crc, const uint8_t *p, size_t length)
{
    for (; length >= 3 * LANE_BYTES; p += 3 * LANE_BYTES, length -= 3 * LANE_BYTES) {
        lanes sums = run_lanes(crc, p, LANE_BYTES);
        crc = skip_lane(skip_lane(sums.first) ^ sums.second) ^ (uint32_t)sums.third;
    }
    return crc_serial(crc, p, length);
}

#endif

#ifdef __x86_64__

#define MOST_UNITS 32

/* Entry n is x^(8 * UNIT_BYTES * (n + 1) - 33). */
static const uint32_t unit_powers[2 * MOST_UNITS] = {
    0xba4fc28e, 0x9e4addf8, 0x0715ce53, 0x0d3b6092, 0x878a92a7, 0xab7aff2a, 0x83348832, 0xb9e02b86,
    0xb6dd949b, 0xbac2fd7b, 0xce7f39f4, 0xd270f1a2, 0x2b3cac5d, 0x1b03397f, 0xb3e32c28, 0xdd7e3b0c,
    0x10746f3c, 0x271d9844, 0x93a5f730, 0x6b749fb2, 0xcec3662e, 0xe6fc4e6a, 0xb0cd4768, 0xd7a4825c,
    0x0167d312, 0x26f6a60a, 0x98d8d9cb, 0x68bce87a, 0x6956fc3b, 0x3771e98f, 0x2178513a, 0x170076fa,
    0x6f345e45, 0xff0dba97, 0xf872e54c, 0x86d8e4d2, 0x5bb8f1bc, 0xb3af077a, 0xca6ef3ac, 0xdd66cbbb,
    0xe9e28eb4, 0xc9c8b782, 0x93e106a4, 0xd813b325, 0x2342001e, 0x6d9a4957, 0xd2c3ed1a, 0x9ef68d35,
    0xf2271e60, 0x2664fd8b, 0x02ee03b2, 0x363bd6b3, 0x5fabe670, 0x00bcf5f6, 0x17f27698, 0xaa7c7ad5,
    0xded288f8, 0x6d390dec, 0x6353c1cc, 0xf48642e9, 0xdd35bc8d, 0x9a5ede41, 0x45cddf4e, 0xa51b6135};

/* The register after that many units of zero bytes. */
PCLMUL static ALWAYS_INLINE uint64_t skip_units(uint64_t crc, size_t units)
{
    __m128i product = _mm_clmulepi64_si128(_mm_cvtsi64_si128((long long)crc),
                                           _mm_cvtsi64_si128(unit_powers[units - 1]), 0);
    return STEP_64(0, (uint64_t)_mm_cvtsi128_si64(product));
}

/* Too short for lanes, and so short that a call's set-up counts. It does the inversions itself. */
HARDWARE static uint32_t crc_short(uint32_t crc, const uint8_t *p, size_t length)
{
    return ~crc_serial(~crc, p, length);
}

/* As crc_interleaved, but multiplying joins lanes of any length. */
PCLMUL static uint32_t crc_pclmul(uint32_t crc, const uint8_t *p, size_t length)
{
    while (length >= 3 * UNIT_BYTES) {
        size_t units = length / (3 * UNIT_BYTES);
        if (units > MOST_UNITS)
            units = MOST_UNITS;
        lanes sums = run_lanes(crc, p, units * UNIT_BYTES);
        crc = (uint32_t)(skip_units(sums.first, 2 * units) ^ skip_units(sums.second, units) ^
                         sums.third);
        p += 3 * units * UNIT_BYTES;
        length -= 3 * units * UNIT_BYTES;
    }
    return crc_serial(crc, p, length);
}

/* Folding moves 16 bytes on by N bytes and keeps the CRC: x^(8N + 31) and x^(8N - 33). */
#define FOLD_256 0xdcb17aa4, 0xb9e02b86
#define FOLD_192 0xa87ab8a8, 0xab7aff2a
#define FOLD_128 0x6992cea2, 0x0d3b6092
#define FOLD_96 0xc49f4f67, 0x0715ce53
#define FOLD_64 0x740eef02, 0x9e4addf8
#define FOLD_48 0x1c291d04, 0xddc0152b
#define FOLD_32 0x3da6d0cb, 0xba4fc28e
#define FOLD_16 0xf20c0dfe, 0x493c7d27

/* Folding ends in 16 bytes that have the same CRC as all that was folded. */
HARDWARE static ALWAYS_INLINE uint64_t crc_of_folded(__m128i last)
{
    return STEP_64(STEP_64(0, (uint64_t)_mm_cvtsi128_si64(last)),
                   (uint64_t)_mm_extract_epi64(last, 1));
}

VPCLMUL_256 static ALWAYS_INLINE __m256i load_unit(const uint8_t *p)
{
    return _mm256_loadu_si256((const __m256i *)p);
}

VPCLMUL_256 static ALWAYS_INLINE __m256i fold_unit(__m256i value, uint32_t low, uint32_t high,
                                                   __m256i onto)
{
    __m256i powers = _mm256_set_epi64x(high, low, high, low);
    return _mm256_xor_si256(_mm256_xor_si256(_mm256_clmulepi64_epi128(value, powers, 0x00), onto),
                            _mm256_clmulepi64_epi128(value, powers, 0x11));
}

VPCLMUL_256 static ALWAYS_INLINE uint64_t crc_of_unit(__m256i value)
{
    __m256i upper = _mm256_permute2x128_si256(value, value, 0x11);
    return crc_of_folded(_mm256_castsi256_si128(fold_unit(value, FOLD_16, upper)));
}

#define ROUND_BYTES (6 * UNIT_BYTES)
#define MOST_ROUNDS (2 * MOST_UNITS / 3)

/* Folding 256 bits is no faster than three lanes, but it uses other units of the core. So the first
 * half of a block is folded while the lanes run over the second. */
VPCLMUL_256 static uint32_t crc_vpclmul_256(uint32_t crc, const uint8_t *p, size_t length)
{
    while (length >= 2 * ROUND_BYTES) {
        size_t rounds = length / ROUND_BYTES < MOST_ROUNDS ? length / ROUND_BYTES : MOST_ROUNDS;
        size_t lane_bytes = rounds * UNIT_BYTES;
        const uint8_t *lane = p + 3 * lane_bytes;
        __m256i a = load_unit(p);
        __m256i b = load_unit(p + UNIT_BYTES);
        __m256i c = load_unit(p + 2 * UNIT_BYTES);
        a = _mm256_xor_si256(a, _mm256_set_epi64x(0, 0, 0, crc));
        lanes sums = {0, 0, 0};
        for (size_t left = rounds;; lane += UNIT_BYTES) {
            sums.first = step_unit(sums.first, lane);
            sums.second = step_unit(sums.second, lane + lane_bytes);
            sums.third = step_unit(sums.third, lane + 2 * lane_bytes);
            p += 3 * UNIT_BYTES;
            if (--left == 0)
                break;
            a = fold_unit(a, FOLD_96, load_unit(p));
            b = fold_unit(b, FOLD_96, load_unit(p + UNIT_BYTES));
            c = fold_unit(c, FOLD_96, load_unit(p + 2 * UNIT_BYTES));
        }
        uint64_t folded = crc_of_unit(fold_unit(a, FOLD_64, fold_unit(b, FOLD_32, c)));
        crc = (uint32_t)(skip_units(folded, 3 * rounds) ^ skip_units(sums.first, 2 * rounds) ^
                         skip_units(sums.second, rounds) ^ sums.third);
        p += 3 * lane_bytes;
        length -= 6 * lane_bytes;
    }
    return crc_pclmul(crc, p, length);
}

#define THREE_WAY_XOR 0x96

VPCLMUL static ALWAYS_INLINE __m512i fold_by(__m512i value, __m512i powers, __m512i onto)
{
    return _mm512_ternarylogic_epi64(_mm512_clmulepi64_epi128(value, powers, 0x00),
                                     _mm512_clmulepi64_epi128(value, powers, 0x11), onto,
                                     THREE_WAY_XOR);
}

VPCLMUL static ALWAYS_INLINE __m512i fold(__m512i value, uint32_t low, uint32_t high, __m512i onto)
{
    return fold_by(value, _mm512_set4_epi64(high, low, high, low), onto);
}

VPCLMUL static ALWAYS_INLINE uint32_t crc_of_vector(__m512i value)
{
    static const uint64_t powers[8] = {FOLD_48, FOLD_32, FOLD_16, 0, 0};
    __m512i parts = fold_by(value, _mm512_loadu_si512(powers), _mm512_maskz_mov_epi64(0xc0, value));
    __m256i half =
        _mm256_xor_si256(_mm512_castsi512_si256(parts), _mm512_extracti64x4_epi64(parts, 1));
    __m128i last = _mm_xor_si128(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
    return (uint32_t)crc_of_folded(last);
}

VPCLMUL static uint32_t crc_vpclmul(uint32_t crc, const uint8_t *p, size_t length)
{
    if (length < 256)
        return crc_serial(crc, p, length);
    __m512i a = _mm512_xor_si512(_mm512_loadu_si512(p), _mm512_maskz_set1_epi32(1, (int)crc));
    __m512i b = _mm512_loadu_si512(p + 64);
    __m512i c = _mm512_loadu_si512(p + 128);
    __m512i d = _mm512_loadu_si512(p + 192);
    for (p += 256, length -= 256; length >= 256; p += 256, length -= 256) {
        a = fold(a, FOLD_256, _mm512_loadu_si512(p));
        b = fold(b, FOLD_256, _mm512_loadu_si512(p + 64));
        c = fold(c, FOLD_256, _mm512_loadu_si512(p + 128));
        d = fold(d, FOLD_256, _mm512_loadu_si512(p + 192));
    }
    d = fold(a, FOLD_192, fold(b, FOLD_128, fold(c, FOLD_64, d)));
    for (; length >= 64; p += 64, length -= 64)
        d = fold(d, FOLD_64, _mm512_loadu_si512(p));
    return crc_serial(crc_of_vector(d), p, length);
}

#endif

static inline bool is_available(repl__crc_path path)
{
    switch (path) {
    case REPL__CRC_TABLE:
        return true;
#if defined(__x86_64__)
    case REPL__CRC_SSE42:
        return __builtin_cpu_supports("sse4.2");
    case REPL__CRC_PCLMUL:
        return __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("pclmul");
    case REPL__CRC_VPCLMUL_256:
        return __builtin_cpu_supports("vpclmulqdq") && __builtin_cpu_supports("avx2");
    case REPL__CRC_VPCLMUL:
        return __builtin_cpu_supports("vpclmulqdq") && __builtin_cpu_supports("avx512vl");
#elif defined(HARDWARE) && defined(__ARM_FEATURE_CRC32)
    case REPL__CRC_ARMV8:
        return true;
#elif defined(HARDWARE)
    case REPL__CRC_ARMV8:
        return getauxval(AT_HWCAP) & HWCAP_CRC32;
#endif
    default:
        return false;
    }
}

static inline uint32_t run_path(repl__crc_path path, uint32_t crc, const void *data, size_t length)
{
    switch (path) {
#ifdef __x86_64__
    case REPL__CRC_VPCLMUL:
        return ~crc_vpclmul(~crc, data, length);
    case REPL__CRC_VPCLMUL_256:
        return ~crc_vpclmul_256(~crc, data, length);
    case REPL__CRC_PCLMUL:
        return ~crc_pclmul(~crc, data, length);
#endif
#ifdef HARDWARE
    case REPL__CRC_SSE42:
    case REPL__CRC_ARMV8:
        return ~crc_interleaved(~crc, data, length);
#endif
    default:
        return ~crc_table(~crc, data, length);
    }
}

bool repl__crc_path_available(repl__crc_path path)
{
    return is_available(path);
}

uint32_t repl__crc32c_on(repl__crc_path path, uint32_t crc, const void *data, size_t length)
{
    return run_path(path, crc, data, length);
}

uint32_t repl__crc32c(uint32_t crc, const void *data, size_t length)
{
#ifdef __x86_64__
    if (length < 3 * UNIT_BYTES && is_available(REPL__CRC_SSE42))
        return crc_short(crc, data, length);
#endif
    if (is_available(REPL__CRC_VPCLMUL))
        return run_path(REPL__CRC_VPCLMUL, crc, data, length);
    if (is_available(REPL__CRC_VPCLMUL_256))
        return run_path(REPL__CRC_VPCLMUL_256, crc, data, length);
    if (is_available(REPL__CRC_PCLMUL))
        return run_path(REPL__CRC_PCLMUL, crc, data, length);
    if (is_available(REPL__CRC_SSE42) || is_available(REPL__CRC_ARMV8))
        return run_path(REPL__CRC_SSE42, crc, data, length);
    return run_path(REPL__CRC_TABLE, crc, data, length);
}

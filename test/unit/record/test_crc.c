#include <stdlib.h>

#include "base/crc.h"
#include "support/random.h"
#include "support/test.h"

#define SAMPLE_BYTES 100000

static uint32_t crc_bit_by_bit(uint32_t crc, uint8_t byte)
{
    crc = ~crc ^ byte;
    for (int bit = 0; bit < 8; bit++)
        crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78U : 0);
    return ~crc;
}

static uint8_t *new_sample(void)
{
    uint8_t *sample = malloc(SAMPLE_BYTES);
    ck_assert_ptr_nonnull(sample);
    uint64_t state = 7;
    for (size_t i = 0; i < SAMPLE_BYTES; i++)
        sample[i] = (uint8_t)random_next(&state);
    return sample;
}

TEST(crc_matches_the_vectors_of_rfc_3720)
{
    uint8_t block[32] = {0};
    ck_assert_uint_eq(repl__crc32c(0, block, sizeof block), 0x8a9136aa);
    for (size_t i = 0; i < sizeof block; i++)
        block[i] = (uint8_t)i;
    ck_assert_uint_eq(repl__crc32c(0, block, sizeof block), 0x46dd794e);
    ck_assert_uint_eq(repl__crc32c(0, "123456789", 9), 0xe3069283);
    ck_assert_uint_eq(repl__crc32c(5, NULL, 0), 5);
}

static void expect_on_every_path(uint32_t start, const uint8_t *data, size_t length, uint32_t crc)
{
    for (int path = 0; path < REPL__CRC_PATH_COUNT; path++) {
        if (repl__crc_path_available(path) && repl__crc32c_on(path, start, data, length) != crc)
            ck_abort_msg("path %d is wrong for %zu bytes", path, length);
    }
    if (repl__crc32c(start, data, length) != crc)
        ck_abort_msg("the chosen path is wrong for %zu bytes", length);
}

TEST_LOOP(every_path_matches_the_definition_at_any_length_and_alignment, 3)
{
    uint8_t *sample = new_sample();
    const uint8_t *data = sample + _i * 3;
    uint32_t start = 0x9e3779b9U * (uint32_t)_i;
    uint32_t expected = start;
    for (size_t length = 0; length < SAMPLE_BYTES - 8; length++) {
        if (length < 4500 || length % 4999 == 0)
            expect_on_every_path(start, data, length, expected);
        expected = crc_bit_by_bit(expected, data[length]);
    }
    free(sample);
}

TEST(a_crc_can_be_computed_in_pieces)
{
    uint8_t *sample = new_sample();
    uint32_t whole = repl__crc32c(0, sample, 5000);
    for (size_t cut = 0; cut <= 5000; cut += 125)
        expect_on_every_path(repl__crc32c(0, sample, cut), sample + cut, 5000 - cut, whole);
    free(sample);
}

/* lz4: one frame of independent blocks. The framing is done here, not by liblz4, because that
 * would bypass the host's allocator and accept frames that Kafka's consumers cannot read. */
#include <lz4.h>
#include <lz4hc.h>

#include "base/memory.h"
#include "record/codec_parts.h"

#define FRAME_MAGIC 0x184d2204U
#define FLAG_VERSION_MASK 0xc0
#define FLAG_VERSION_1 0x40
#define FLAG_INDEPENDENT 0x20
#define FLAG_BLOCK_CHECKSUM 0x10
#define FLAG_CONTENT_SIZE 0x08
#define FLAG_CONTENT_CHECKSUM 0x04
#define FLAG_RESERVED_AND_DICTIONARY 0x03
#define BLOCK_STORED 0x80000000U
#define WRITE_BLOCK_BYTES 65536
#define MOST_EXPANSION 255
#define KAFKA_DEFAULT_LEVEL 9 /* It selects the fast compressor; other levels the thorough one. */

static uint32_t load_le32(const uint8_t *p)
{
    return __builtin_bswap32(repl__load_u32(p));
}

static void store_le32(uint8_t *p, uint32_t value)
{
    repl__store_u32(p, __builtin_bswap32(value));
}

static uint32_t take_le32(repl__cursor *in)
{
    const uint8_t *p = repl__take(in, 4);
    return p ? load_le32(p) : 0;
}

static uint32_t rotate(uint32_t value, unsigned bits)
{
    return value << bits | value >> (32 - bits);
}

/* xxHash32 with seed 0, which liblz4 does not export. */
static uint32_t frame_hash(const uint8_t *p, size_t length)
{
    static const uint32_t primes[] = {2654435761U, 2246822519U, 3266489917U, 668265263U,
                                      374761393U};
    uint32_t hash = primes[4];
    size_t left = length;
    if (left >= 16) {
        uint32_t lanes[4] = {primes[0] + primes[1], primes[1], 0, 0 - primes[0]};
        for (; left >= 16; left -= 16)
            for (size_t i = 0; i < 4; i++, p += 4)
                lanes[i] = rotate(lanes[i] + load_le32(p) * primes[1], 13) * primes[0];
        hash =
            rotate(lanes[0], 1) + rotate(lanes[1], 7) + rotate(lanes[2], 12) + rotate(lanes[3], 18);
    }
    hash += (uint32_t)length;
    for (; left >= 4; p += 4, left -= 4)
        hash = rotate(hash + load_le32(p) * primes[2], 17) * primes[3];
    for (; left; p++, left--)
        hash = rotate(hash + *p * primes[4], 11) * primes[0];
    hash = (hash ^ hash >> 15) * primes[1];
    hash = (hash ^ hash >> 13) * primes[2];
    return hash ^ hash >> 16;
}

static int fail_frame(repl_error *err, const char *cause)
{
    return repl__fail(err, REPL_ECORRUPT, "bad lz4 data: %s", cause);
}

typedef struct frame {
    uint8_t flags;
    size_t most_block_bytes;
} frame;

static int read_header(repl__cursor *in, int magic, frame *header, repl_error *err)
{
    if (take_le32(in) != FRAME_MAGIC)
        return fail_frame(err, "it is not a frame");
    const uint8_t *described = in->at;
    header->flags = (uint8_t)repl__take_i8(in);
    uint8_t block_byte = (uint8_t)repl__take_i8(in);
    if (header->flags & FLAG_CONTENT_SIZE)
        repl__take(in, 8);
    uint8_t expected = (uint8_t)(frame_hash(described, (size_t)(in->at - described)) >> 8);
    uint8_t checksum = (uint8_t)repl__take_i8(in);
    if (in->failed)
        return fail_frame(err, "it is cut short");
    if ((header->flags & (FLAG_VERSION_MASK | FLAG_RESERVED_AND_DICTIONARY)) != FLAG_VERSION_1 ||
        (block_byte & 0xcf) != 0x40)
        return fail_frame(err, "the frame's version or options are not supported");
    if (!(header->flags & FLAG_INDEPENDENT))
        return fail_frame(err, "Kafka does not allow linked blocks");
    /* Writers of magic 0 computed this byte wrongly. */
    if (magic > 0 && checksum != expected)
        return fail_frame(err, "the frame header's checksum does not match");
    header->most_block_bytes = (size_t)1 << (8 + 2 * (block_byte >> 4));
    return 0;
}

static int expand_block(repl__codecs *codecs, const frame *header, const uint8_t *block,
                        size_t length, repl_error *err)
{
    repl__buffer *plain = &codecs->plain;
    size_t most = REPL__MIN(header->most_block_bytes, (length + 1) * MOST_EXPANSION);
    if (!repl__buffer_reserve(plain, most))
        return repl__fail_memory(err);
    int produced = LZ4_decompress_safe((const char *)block, (char *)plain->data + plain->length,
                                       (int)length, (int)most);
    if (produced < 0)
        return fail_frame(err, "a block does not decompress");
    if (!produced)
        codecs->quirk = "it takes an empty block for the end";
    int rc = repl__plain_reserve(codecs, (size_t)produced, err);
    if (!rc)
        plain->length += (size_t)produced;
    return rc;
}

static int read_block(repl__codecs *codecs, const frame *header, repl__cursor *in, uint32_t word,
                      repl_error *err)
{
    size_t length = word & ~BLOCK_STORED;
    if (length > header->most_block_bytes)
        return fail_frame(err, "a block is larger than its frame allows");
    const uint8_t *block = repl__take(in, length);
    bool has_checksum = header->flags & FLAG_BLOCK_CHECKSUM;
    uint32_t checksum = has_checksum ? take_le32(in) : 0;
    if (!block || in->failed)
        return fail_frame(err, "it is cut short");
    if (has_checksum && checksum != frame_hash(block, length))
        return fail_frame(err, "a block's checksum does not match");
    if (!(word & BLOCK_STORED))
        return expand_block(codecs, header, block, length, err);
    int rc = repl__plain_reserve(codecs, length, err);
    if (!rc)
        repl__put(&codecs->plain, block, length);
    return rc;
}

int repl__lz4_read(repl__codecs *codecs, int magic, repl__cursor in, repl_error *err)
{
    frame header = {0};
    int rc = read_header(&in, magic, &header, err);
    while (!rc) {
        uint32_t word = take_le32(&in);
        if (!(word & ~BLOCK_STORED))
            break;
        rc = read_block(codecs, &header, &in, word, err);
    }
    if (rc)
        return rc;
    if (header.flags & FLAG_CONTENT_CHECKSUM)
        repl__take(&in, 4);
    return in.failed ? fail_frame(err, "it is cut short") : 0;
}

/* Fills the block's size word and content, and returns how many bytes that took. */
static size_t write_block(void *state, int level, const uint8_t *data, size_t length, uint8_t *out)
{
    const char *source = (const char *)data;
    char *target = (char *)out + 4;
    int size = (int)length;
    int packed = level == REPL__LEVEL_DEFAULT || level == KAFKA_DEFAULT_LEVEL
                     ? LZ4_compress_fast_extState(state, source, target, size, size - 1, 1)
                     : LZ4_compress_HC_extStateHC(state, source, target, size, size - 1, level);
    if (packed > 0) {
        store_le32(out, (uint32_t)packed);
        return 4 + (size_t)packed;
    }
    store_le32(out, (uint32_t)length | BLOCK_STORED);
    memcpy(out + 4, data, length);
    return 4 + length;
}

int repl__lz4_write(repl__codecs *codecs, int level, repl__cursor in, repl__buffer *out,
                    repl_error *err)
{
    static const uint8_t header[] = {0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82};
    if (!codecs->lz4_state)
        codecs->lz4_state =
            repl__alloc(codecs->mem, (size_t)REPL__MAX(LZ4_sizeofState(), LZ4_sizeofStateHC()));
    if (!codecs->lz4_state)
        return repl__fail_memory(err);
    repl__put(out, header, sizeof header);
    while (repl__cursor_left(&in)) {
        size_t length = REPL__MIN(repl__cursor_left(&in), WRITE_BLOCK_BYTES);
        if (!repl__buffer_reserve(out, 4 + length))
            return repl__fail_memory(err);
        out->length +=
            write_block(codecs->lz4_state, level, in.at, length, out->data + out->length);
        in.at += length;
    }
    repl__put_i32(out, 0);
    return out->failed ? repl__fail_memory(err) : 0;
}

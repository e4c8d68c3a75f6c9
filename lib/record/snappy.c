/* snappy: Java clients wrap blocks in xerial's framing, and librdkafka sends one bare block. */
#include "record/codec_parts.h"

#ifdef REPL_HAVE_SNAPPY

#include <snappy-c.h>

#include "base/memory.h"

#define XERIAL_MAGIC_BYTES 8
#define WRITE_BLOCK_BYTES 32768
#define MOST_EXPANSION 22 /* A copy of 64 bytes takes 3. */

static const uint8_t xerial_header[] = {0x82, 'S', 'N', 'A', 'P', 'P', 'Y', 0,
                                        0,    0,   0,   1,   0,   0,   0,   1};

static bool at_xerial_header(const repl__cursor *in)
{
    return repl__cursor_left(in) >= sizeof xerial_header &&
           memcmp(in->at, xerial_header, XERIAL_MAGIC_BYTES) == 0;
}

static int read_block(repl__codecs *codecs, const uint8_t *block, size_t length, repl_error *err)
{
    repl__buffer *plain = &codecs->plain;
    size_t expanded;
    if (snappy_uncompressed_length((const char *)block, length, &expanded) != SNAPPY_OK ||
        expanded / MOST_EXPANSION > length)
        return repl__fail(err, REPL_ECORRUPT, "bad snappy data: a block's length is impossible");
    int rc = repl__plain_reserve(codecs, expanded, err);
    if (rc)
        return rc;
    if (snappy_uncompress((const char *)block, length, (char *)plain->data + plain->length,
                          &expanded) != SNAPPY_OK)
        return repl__fail(err, REPL_ECORRUPT, "bad snappy data: a block does not decompress");
    plain->length += expanded;
    return 0;
}

int repl__snappy_read(repl__codecs *codecs, repl__cursor in, repl_error *err)
{
    if (!at_xerial_header(&in))
        return read_block(codecs, in.at, repl__cursor_left(&in), err);
    in.at += sizeof xerial_header;
    int rc = 0;
    while (!rc && repl__cursor_left(&in)) {
        if (at_xerial_header(&in)) {
            if (repl__load_i32(in.at + XERIAL_MAGIC_BYTES) < 1)
                codecs->quirk = "a later header's version is below 1";
            in.at += sizeof xerial_header;
            continue;
        }
        size_t length = (uint32_t)repl__take_i32(&in);
        const uint8_t *block = repl__take(&in, length);
        if (in.failed)
            return repl__fail(err, REPL_ECORRUPT, "bad snappy data: it is cut short");
        rc = read_block(codecs, block, length, err);
    }
    return rc;
}

int repl__snappy_write(repl__cursor in, repl__buffer *out, repl_error *err)
{
    repl__put(out, xerial_header, sizeof xerial_header);
    while (repl__cursor_left(&in)) {
        size_t length = REPL__MIN(repl__cursor_left(&in), WRITE_BLOCK_BYTES);
        size_t packed = snappy_max_compressed_length(length);
        if (!repl__buffer_reserve(out, 4 + packed))
            return repl__fail_memory(err);
        uint8_t *chunk = out->data + out->length;
        if (snappy_compress((const char *)in.at, length, (char *)chunk + 4, &packed) != SNAPPY_OK)
            return repl__fail(err, REPL_ELIMIT, "snappy overran its own bound");
        repl__store_u32(chunk, (uint32_t)packed);
        out->length += 4 + packed;
        in.at += length;
    }
    return out->failed ? repl__fail_memory(err) : 0;
}

#endif

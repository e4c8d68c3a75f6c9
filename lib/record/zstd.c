/* zstd: standard frames, which need not state their size. */
#include "record/codec_parts.h"

#ifdef REPL_HAVE_ZSTD

#define ZSTD_STATIC_LINKING_ONLY /* For the constructors that take an allocator. */
#include <zstd.h>
#include <zstd_errors.h>

#include "base/memory.h"

/* Kafka decodes as a stream, with libzstd's default limit. */
#define MOST_WINDOW_BYTES (1ULL << 27)

static void *zstd_alloc(void *mem, size_t bytes)
{
    return repl__alloc(mem, bytes);
}

static void zstd_free(void *mem, void *ptr)
{
    repl__free(mem, ptr);
}

static ZSTD_customMem host_memory(const repl__codecs *codecs)
{
    return (ZSTD_customMem){zstd_alloc, zstd_free, (void *)codecs->mem};
}

void repl__zstd_release(repl__codecs *codecs)
{
    ZSTD_freeDCtx(codecs->zstd_reader);
    ZSTD_freeCCtx(codecs->zstd_writer);
    codecs->zstd_reader = codecs->zstd_writer = NULL;
}

/* Decodes straight into the result, and starts over with twice the room when it runs out.
 * Streaming would allocate whatever window a frame asks for, up to 128 MiB for a few bytes. */
int repl__zstd_read(repl__codecs *codecs, repl__cursor in, repl_error *err)
{
    if (!codecs->zstd_reader)
        codecs->zstd_reader = ZSTD_createDCtx_advanced(host_memory(codecs));
    if (!codecs->zstd_reader)
        return repl__fail_memory(err);
    size_t wanted = ZSTD_BLOCKSIZE_MAX;
    for (;;) {
        size_t room;
        int rc = repl__plain_grow(codecs, wanted, &room, err);
        if (rc)
            return rc;
        size_t result = ZSTD_decompressDCtx(codecs->zstd_reader, codecs->plain.data, room, in.at,
                                            repl__cursor_left(&in));
        if (!ZSTD_isError(result)) {
            codecs->plain.length = result;
            return 0;
        }
        if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
            return repl__fail_memory(err);
        if (ZSTD_getErrorCode(result) != ZSTD_error_dstSize_tooSmall)
            return repl__fail(err, REPL_ECORRUPT, "bad zstd data: %s", ZSTD_getErrorName(result));
        if (room > codecs->most_bytes)
            return repl__plain_reserve(codecs, room, err);
        wanted = 2 * room;
    }
}

/* Decoding in one piece lets a match reach back past the window, which a stream has forgotten. The
 * window is allocated here, but it is smaller than the result that is held already. */
static int decode_as_stream(repl__codecs *codecs, repl__cursor in, repl_error *err)
{
    uint8_t piece[4096];
    ZSTD_inBuffer source = {in.at, repl__cursor_left(&in), 0};
    ZSTD_DCtx_reset(codecs->zstd_reader, ZSTD_reset_session_only);
    const repl__buffer *plain = &codecs->plain;
    size_t result = 1;
    for (size_t at = 0; result || source.pos < source.size;) {
        ZSTD_outBuffer target = {piece, sizeof piece, 0};
        result = ZSTD_decompressStream(codecs->zstd_reader, &target, &source);
        if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
            return repl__fail_memory(err);
        bool is_stuck = result && !target.pos && source.pos == source.size;
        if (ZSTD_isError(result) || is_stuck || target.pos > plain->length - at ||
            memcmp(piece, plain->data + at, target.pos) != 0)
            return repl__fail(err, REPL_ECORRUPT,
                              "Kafka cannot read this zstd data: it outgrows its own window");
        at += target.pos;
    }
    return 0;
}

int repl__zstd_check_windows(repl__codecs *codecs, repl__cursor in, repl_error *err)
{
    unsigned long long greatest = 0;
    for (repl__cursor rest = in; repl__cursor_left(&rest);) {
        ZSTD_frameHeader header;
        size_t length = ZSTD_findFrameCompressedSize(rest.at, repl__cursor_left(&rest));
        if (ZSTD_isError(length) || ZSTD_getFrameHeader(&header, rest.at, length))
            return repl__fail(err, REPL_ECORRUPT, "bad zstd data: a frame predates zstd 1.0");
        rest.at += length;
        if (header.frameType != ZSTD_skippableFrame)
            greatest = REPL__MAX(greatest, header.windowSize);
    }
    if (greatest > MOST_WINDOW_BYTES)
        return repl__fail(err, REPL_ECORRUPT,
                          "Kafka cannot read this zstd data: its window has %llu bytes, and the "
                          "limit is 2^27",
                          greatest);
    return greatest < codecs->plain.length ? decode_as_stream(codecs, in, err) : 0;
}

int repl__zstd_write(repl__codecs *codecs, int level, repl__cursor in, repl__buffer *out,
                     repl_error *err)
{
    if (!codecs->zstd_writer)
        codecs->zstd_writer = ZSTD_createCCtx_advanced(host_memory(codecs));
    size_t bound = ZSTD_compressBound(repl__cursor_left(&in));
    if (!codecs->zstd_writer || !repl__buffer_reserve(out, bound))
        return repl__fail_memory(err);
    size_t result = ZSTD_compressCCtx(codecs->zstd_writer, out->data + out->length, bound, in.at,
                                      repl__cursor_left(&in), level);
    if (ZSTD_isError(result))
        return repl__fail(err, REPL_ENOMEM, "zstd failed: %s", ZSTD_getErrorName(result));
    out->length += result;
    return 0;
}

#endif

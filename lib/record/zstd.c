/* zstd: standard frames, which need not state their size. */
#include "record/codec_parts.h"

#ifdef REPL_HAVE_ZSTD

#define ZSTD_STATIC_LINKING_ONLY /* For the constructors that take an allocator. */
#include <zstd.h>
#include <zstd_errors.h>

#include "base/memory.h"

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

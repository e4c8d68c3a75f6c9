/* gzip: one or more RFC 1952 members. */
#define ZLIB_CONST
#include <zlib.h>

#include "base/memory.h"
#include "record/codec_parts.h"

#define GZIP_WINDOW_BITS (15 + 16)
#define GZIP_MEMORY_LEVEL 8
#define READ_STEP_BYTES 4096

static void *zlib_alloc(void *mem, unsigned count, unsigned item_bytes)
{
    return repl__alloc(mem, (size_t)count * item_bytes);
}

static void zlib_free(void *mem, void *ptr)
{
    repl__free(mem, ptr);
}

static z_stream *new_stream(const repl_allocator *mem)
{
    z_stream *stream = repl__alloc(mem, sizeof *stream);
    if (stream)
        *stream = (z_stream){.zalloc = zlib_alloc, .zfree = zlib_free, .opaque = (void *)mem};
    return stream;
}

static z_stream *get_inflater(repl__codecs *codecs)
{
    if (codecs->inflater) {
        inflateReset(codecs->inflater);
        return codecs->inflater;
    }
    z_stream *stream = new_stream(codecs->mem);
    if (stream && inflateInit2(stream, GZIP_WINDOW_BITS) == Z_OK)
        codecs->inflater = stream;
    else
        repl__free(codecs->mem, stream);
    return codecs->inflater;
}

static void release_deflater(repl__codecs *codecs)
{
    if (codecs->deflater)
        deflateEnd(codecs->deflater);
    repl__free(codecs->mem, codecs->deflater);
    codecs->deflater = NULL;
}

static z_stream *get_deflater(repl__codecs *codecs, int level)
{
    if (codecs->deflater && codecs->deflater_level == level) {
        deflateReset(codecs->deflater);
        return codecs->deflater;
    }
    release_deflater(codecs);
    z_stream *stream = new_stream(codecs->mem);
    if (stream && deflateInit2(stream, level, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
                               Z_DEFAULT_STRATEGY) == Z_OK)
        codecs->deflater = stream;
    else
        repl__free(codecs->mem, stream);
    codecs->deflater_level = level;
    return codecs->deflater;
}

void repl__gzip_release(repl__codecs *codecs)
{
    release_deflater(codecs);
    if (codecs->inflater)
        inflateEnd(codecs->inflater);
    repl__free(codecs->mem, codecs->inflater);
    codecs->inflater = NULL;
}

/* Java's reader goes on to another member, and ignores any other bytes after one. */
static bool member_follows(const z_stream *stream)
{
    return stream->avail_in >= 2 && stream->next_in[0] == 0x1f && stream->next_in[1] == 0x8b;
}

int repl__gzip_read(repl__codecs *codecs, repl__cursor in, repl_error *err)
{
    z_stream *stream = get_inflater(codecs);
    if (!stream)
        return repl__fail_memory(err);
    stream->next_in = in.at;
    stream->avail_in = (unsigned)repl__cursor_left(&in);
    for (;;) {
        size_t room;
        int rc = repl__plain_grow(codecs, READ_STEP_BYTES, &room, err);
        if (rc)
            return rc;
        stream->next_out = codecs->plain.data + codecs->plain.length;
        stream->avail_out = (unsigned)room;
        int status = inflate(stream, Z_NO_FLUSH);
        codecs->plain.length += room - stream->avail_out;
        if (status == Z_STREAM_END && !member_follows(stream))
            return 0;
        if (status == Z_STREAM_END)
            inflateReset(stream);
        else if (status == Z_MEM_ERROR)
            return repl__fail_memory(err);
        else if (status != Z_OK)
            return repl__fail(err, REPL_ECORRUPT, "bad gzip data: %s",
                              stream->msg ? stream->msg : "it is cut short");
    }
}

int repl__gzip_write(repl__codecs *codecs, int level, repl__cursor in, repl__buffer *out,
                     repl_error *err)
{
    z_stream *stream =
        get_deflater(codecs, level >= 1 && level <= 9 ? level : Z_DEFAULT_COMPRESSION);
    if (!stream)
        return repl__fail_memory(err);
    size_t bound = deflateBound(stream, repl__cursor_left(&in));
    if (!repl__buffer_reserve(out, bound))
        return repl__fail_memory(err);
    stream->next_in = in.at;
    stream->avail_in = (unsigned)repl__cursor_left(&in);
    stream->next_out = out->data + out->length;
    stream->avail_out = (unsigned)bound;
    if (deflate(stream, Z_FINISH) != Z_STREAM_END)
        return repl__fail(err, REPL_ELIMIT, "gzip overran its own bound");
    out->length += bound - stream->avail_out;
    return 0;
}

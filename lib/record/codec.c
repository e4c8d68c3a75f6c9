#include "base/memory.h"
#include "record/codec_parts.h"

int repl_codec_available(int32_t codec)
{
    switch (codec) {
    case REPL_CODEC_NONE:
    case REPL_CODEC_GZIP:
    case REPL_CODEC_LZ4:
#ifdef REPL_HAVE_SNAPPY
    case REPL_CODEC_SNAPPY:
#endif
#ifdef REPL_HAVE_ZSTD
    case REPL_CODEC_ZSTD:
#endif
        return 1;
    default:
        return 0;
    }
}

const char *repl_codec_name(int32_t codec)
{
    static const char names[][8] = {"none", "gzip", "snappy", "lz4", "zstd"};
    return codec >= 0 && codec <= REPL_CODEC_ZSTD ? names[codec] : "unknown";
}

void repl__codecs_release(repl__codecs *codecs)
{
    repl__buffer_release(&codecs->plain);
    repl__gzip_release(codecs);
    repl__free(codecs->mem, codecs->lz4_state);
    codecs->lz4_state = NULL;
#ifdef REPL_HAVE_ZSTD
    repl__zstd_release(codecs);
#endif
}

static int fail_limit(repl__codecs *codecs, repl_error *err)
{
    codecs->met_limit = true;
    return repl__fail(err, REPL_ELIMIT,
                      "the batch decompresses to more than %zu bytes "
                      "(repl.max.decompressed.batch.bytes)",
                      codecs->most_bytes);
}

int repl__plain_reserve(repl__codecs *codecs, size_t bytes, repl_error *err)
{
    if (bytes > codecs->most_bytes - codecs->plain.length)
        return fail_limit(codecs, err);
    return repl__buffer_reserve(&codecs->plain, bytes + 1) ? 0 : repl__fail_memory(err);
}

int repl__plain_grow(repl__codecs *codecs, size_t wanted, size_t *room, repl_error *err)
{
    repl__buffer *plain = &codecs->plain;
    if (plain->length > codecs->most_bytes)
        return fail_limit(codecs, err);
    size_t allowed = codecs->most_bytes - plain->length + 1;
    if (!repl__buffer_reserve(plain, REPL__MIN(wanted, allowed)))
        return repl__fail_memory(err);
    *room = REPL__MIN(plain->capacity - plain->length, allowed);
    return 0;
}

static int fail_codec(int codec, repl_error *err)
{
    return repl__fail(err, REPL_EUNSUPPORTED, "%s: codec not built in", repl_codec_name(codec));
}

static int read_with(repl__codecs *codecs, int codec, int magic, repl__cursor in, repl_error *err)
{
    switch (codec) {
    case REPL_CODEC_GZIP:
        return repl__gzip_read(codecs, in, err);
    case REPL_CODEC_LZ4:
        return repl__lz4_read(codecs, magic, in, err);
#ifdef REPL_HAVE_SNAPPY
    case REPL_CODEC_SNAPPY:
        return repl__snappy_read(codecs, in, err);
#endif
#ifdef REPL_HAVE_ZSTD
    case REPL_CODEC_ZSTD:
        return repl__zstd_read(codecs, in, err);
#endif
    default:
        return fail_codec(codec, err);
    }
}

int repl__decompress(repl__codecs *codecs, int codec, int magic, const uint8_t *data, size_t length,
                     repl_error *err)
{
    repl__buffer_clear(&codecs->plain);
    codecs->quirk = NULL;
    if (codec > (magic < 2 ? REPL_CODEC_LZ4 : REPL_CODEC_ZSTD))
        return repl__fail(err, REPL_ECORRUPT, "magic %d has no codec %d", magic, codec);
    int rc = read_with(codecs, codec, magic, repl__cursor_over(data, length), err);
    codecs->expanded_bytes +=
        rc ? REPL__MIN(codecs->plain.capacity, codecs->most_bytes) : codecs->plain.length;
    if (!rc && codecs->plain.length > codecs->most_bytes)
        return fail_limit(codecs, err);
    return rc;
}

int repl__decompress_strictly(repl__codecs *codecs, int codec, const uint8_t *data, size_t length,
                              repl_error *err)
{
    int rc = repl__decompress(codecs, codec, 2, data, length, err);
    if (!rc && codecs->quirk)
        return repl__fail(err, REPL_ECORRUPT, "Kafka cannot read this %s data: %s",
                          repl_codec_name(codec), codecs->quirk);
#ifdef REPL_HAVE_ZSTD
    if (!rc && codec == REPL_CODEC_ZSTD)
        rc = repl__zstd_check_windows(codecs, repl__cursor_over(data, length), err);
#endif
    return rc;
}

int repl__compress(repl__codecs *codecs, int codec, int level, const uint8_t *data, size_t length,
                   repl__buffer *out, repl_error *err)
{
    repl__cursor in = repl__cursor_over(data, length);
    switch (codec) {
    case REPL_CODEC_NONE:
        repl__put(out, data, length);
        return out->failed ? repl__fail_memory(err) : 0;
    case REPL_CODEC_GZIP:
        return repl__gzip_write(codecs, level, in, out, err);
    case REPL_CODEC_LZ4:
        return repl__lz4_write(codecs, level, in, out, err);
#ifdef REPL_HAVE_SNAPPY
    case REPL_CODEC_SNAPPY:
        return repl__snappy_write(in, out, err);
#endif
#ifdef REPL_HAVE_ZSTD
    case REPL_CODEC_ZSTD:
        return repl__zstd_write(codecs, level, in, out, err);
#endif
    default:
        return fail_codec(codec, err);
    }
}

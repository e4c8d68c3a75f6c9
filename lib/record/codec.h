/* Compression, in the framings that Kafka's clients write and its broker reads. */
#ifndef REPL_RECORD_CODEC_H
#define REPL_RECORD_CODEC_H

#include <librepl/record.h>

#include "base/buffer.h"

/* The default for most_bytes below. */
#define REPL__DECOMPRESSED_MOST_BYTES ((size_t)256 << 20)
/* As a level: Kafka's default for the codec. */
#define REPL__LEVEL_DEFAULT 0

/* Working memory for reading and writing records. It is allocated on first use and kept, so that
 * steady work allocates nothing. Share one for each thread of work, not for each log; it serves
 * one batch at a time, and may be moved. */
typedef struct repl__codecs {
    const repl_allocator *mem;
    size_t most_bytes;  /* Limit on one batch's decompressed size. */
    repl__buffer plain; /* The latest result of repl__decompress. */
    /* For a caller that counts the cost, and clears them. */
    uint64_t expanded_bytes; /* A failure counts as all the room that it had. */
    bool met_limit;
    /* Private: why Kafka could not have read that, or NULL; and each library's state. */
    const char *quirk;
    void *inflater, *deflater, *lz4_state, *zstd_reader, *zstd_writer;
    int deflater_level;
} repl__codecs;

static inline repl__codecs repl__codecs_on(const repl_allocator *mem)
{
    return (repl__codecs){
        .mem = mem, .most_bytes = REPL__DECOMPRESSED_MOST_BYTES, .plain = {.mem = mem}};
}

/* The set that the owner thread shares, with the engine-wide limit; NULL if out of memory. Each
 * call ends the use of the one before. */
repl__codecs *repl__engine_codecs(repl_engine *engine);

/* Leaves it empty and usable. */
void repl__codecs_release(repl__codecs *codecs);

/* Replaces codecs->plain. REPL_ECORRUPT, REPL_ELIMIT, REPL_EUNSUPPORTED or REPL_ENOMEM. */
int repl__decompress(repl__codecs *codecs, int codec, int magic, const uint8_t *data, size_t length,
                     repl_error *err);
/* The same for a new batch. It also refuses what decodes here, but not in Kafka or its Java
 * client, whose consumers would be stuck at that batch. */
int repl__decompress_strictly(repl__codecs *codecs, int codec, const uint8_t *data, size_t length,
                              repl_error *err);
/* Appends to out. data may lie in codecs->plain, but not in out. */
int repl__compress(repl__codecs *codecs, int codec, int level, const uint8_t *data, size_t length,
                   repl__buffer *out, repl_error *err);

#endif

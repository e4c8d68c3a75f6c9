/* What each codec gives to codec.c. A reader fills codecs->plain, which starts empty; a writer
 * appends to out. Lengths are at most INT32_MAX. */
#ifndef REPL_RECORD_CODEC_PARTS_H
#define REPL_RECORD_CODEC_PARTS_H

#include "record/codec.h"

/* Makes room for exactly `bytes` more, or fails with REPL_ELIMIT or REPL_ENOMEM. */
int repl__plain_reserve(repl__codecs *codecs, size_t bytes, repl_error *err);
/* For output of unknown size: makes some room and says how much. The room ends one byte past the
 * limit, so that a stream of exactly the limit can still reach its end. */
int repl__plain_grow(repl__codecs *codecs, size_t wanted, size_t *room, repl_error *err);

int repl__gzip_read(repl__codecs *codecs, repl__cursor in, repl_error *err);
int repl__gzip_write(repl__codecs *codecs, int level, repl__cursor in, repl__buffer *out,
                     repl_error *err);
void repl__gzip_release(repl__codecs *codecs);

int repl__lz4_read(repl__codecs *codecs, int magic, repl__cursor in, repl_error *err);
int repl__lz4_write(repl__codecs *codecs, int level, repl__cursor in, repl__buffer *out,
                    repl_error *err);

#ifdef REPL_HAVE_SNAPPY
int repl__snappy_read(repl__codecs *codecs, repl__cursor in, repl_error *err);
int repl__snappy_write(repl__cursor in, repl__buffer *out, repl_error *err);
#endif

#ifdef REPL_HAVE_ZSTD
int repl__zstd_read(repl__codecs *codecs, repl__cursor in, repl_error *err);
/* After repl__zstd_read of the same frames: whether a streaming decoder takes them. */
int repl__zstd_check_windows(repl__codecs *codecs, repl__cursor in, repl_error *err);
int repl__zstd_write(repl__codecs *codecs, int level, repl__cursor in, repl__buffer *out,
                     repl_error *err);
void repl__zstd_release(repl__codecs *codecs);
#endif

#endif

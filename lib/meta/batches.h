/* Reading the batches of a metadata log or snapshot. Safe on job threads. */
#ifndef REPL_META_BATCHES_H
#define REPL_META_BATCHES_H

#include "log/scanner.h"
#include "meta/schema.h"
#include "record/walk.h"

/* Kafka writes at most 8 MiB. */
#define REPL__META_BATCH_MOST_BYTES ((size_t)64 << 20)
/* Small enough to stay in the cache between the read and the replay. */
#define REPL__META_READ_BYTES ((size_t)256 << 10)

/* Checks the whole batch that data starts with, and gives its size. Errors name its offset. */
int repl__meta_batch_check(const uint8_t *data, size_t length, size_t *size, repl_error *err);

/* Working memory for turning a log's records into metadata records. */
typedef struct repl__meta_decoder {
    repl__codecs codecs;
    repl__arena arena;
    repl__meta_body body;
    repl_meta_record record; /* The latest result. */
} repl__meta_decoder;

void repl__meta_decoder_init(repl__meta_decoder *decoder, const repl_allocator *mem);
void repl__meta_decoder_release(repl__meta_decoder *decoder);
int repl__meta_decoder_take(repl__meta_decoder *decoder, const repl__record *record,
                            repl_error *err);

#endif

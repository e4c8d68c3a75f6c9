/* Writing magic 2 batches onto the end of a buffer. */
#ifndef REPL_RECORD_BUILD_H
#define REPL_RECORD_BUILD_H

#include "record/walk.h"

typedef struct repl__build {
    /* Start from repl__build_on, and change these before the first record. */
    int64_t base_offset;
    int64_t producer_id;
    int32_t leader_epoch;
    int32_t base_sequence;
    int16_t producer_epoch;
    uint32_t flags; /* REPL_BATCH_* */
    int codec, level;
    int64_t base_timestamp; /* Set it only to give a delete horizon. */
    /* Follow the records; may be changed before finishing. */
    int64_t max_timestamp;
    int32_t last_delta;
    /* Read only. */
    int32_t count;
    repl__buffer *out;
    size_t start; /* Where the batch begins in out. */
} repl__build;

/* A batch at offset 0 with no epoch, producer, flags or compression. */
repl__build repl__build_on(repl__buffer *out);
/* A batch with the header of the given one, and no records. */
repl__build repl__build_like(repl__buffer *out, const uint8_t *batch);

/* Failures surface in repl__build_finish. */
/* Adds a record with no headers at the next offset. */
void repl__build_add(repl__build *build, int64_t timestamp, const void *key, size_t key_length,
                     const void *value, size_t value_length);
/* Adds a record at its own offset, which is at most INT32_MAX above the base. */
void repl__build_put(repl__build *build, const repl__record *record);

/* Encodes one header, for repl__record.headers. */
void repl__header_put(repl__buffer *out, const repl_header *header);

/* codecs may be NULL without compression, and its plain buffer is overwritten with it. A failure
 * leaves out as it was before the batch. */
int repl__build_finish(repl__build *build, repl__codecs *codecs, repl_error *err);

#endif

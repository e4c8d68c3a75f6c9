/* Record batches, in the form that Kafka stores and sends: parsing, reading and building. */
#ifndef LIBREPL_RECORD_H
#define LIBREPL_RECORD_H

#include <librepl/env.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define REPL_CODEC_NONE 0
#define REPL_CODEC_GZIP 1
#define REPL_CODEC_SNAPPY 2
#define REPL_CODEC_LZ4 3
#define REPL_CODEC_ZSTD 4

/* 1 if this build can read and write the records of batches in that codec, else 0. */
int repl_codec_available(int32_t codec);
/* Kafka's name for it, or "unknown". */
const char *repl_codec_name(int32_t codec);

#define REPL_BATCH_LOG_APPEND_TIME 8
#define REPL_BATCH_TRANSACTIONAL 16
#define REPL_BATCH_CONTROL 32
#define REPL_BATCH_DELETE_HORIZON 64 /* base_timestamp is when its tombstones may go. */

/* A batch's header. What a batch or its format lacks is -1. */
typedef struct repl_batch_info {
    uint32_t size;
    uint32_t flags;      /* REPL_BATCH_* */
    int64_t base_offset; /* Under magic 0 and 1, the same as last_offset. */
    int64_t last_offset;
    int64_t base_timestamp;
    int64_t max_timestamp;
    int64_t producer_id;
    int32_t producer_epoch;
    int32_t base_sequence;
    int32_t leader_epoch;
    int32_t record_count;
    int32_t magic;
    int32_t codec;         /* REPL_CODEC_* */
    uint32_t length_bytes; /* Of the whole batch: the next one starts that far on. */
    uint32_t crc;
} repl_batch_info;

/* Checks the framing and CRC of the batch that data starts with. REPL_EEND if no whole batch is
 * there, as at the end of a fetch. */
int repl_batch_parse(const void *data, size_t length, repl_batch_info *info, repl_error *err);

/* Frozen. A NULL value is a null; the key is never null. Neither is terminated. */
typedef struct repl_header {
    const uint8_t *key;
    size_t key_length;
    const uint8_t *value;
    size_t value_length;
} repl_header;

/* A NULL key or value is a null, which differs from an empty one. */
typedef struct repl_record {
    uint32_t size;
    uint32_t flags;    /* REPL_BATCH_* of its batch. Ignored when building. */
    int64_t offset;    /* Ignored when building. */
    int64_t timestamp; /* Milliseconds since 1970, or -1. When building, 0 means now. */
    const uint8_t *key;
    size_t key_length;
    const uint8_t *value;
    size_t value_length;
    const repl_header *headers;
    size_t header_count;
} repl_record;

#define REPL_RECORDS_CONTROL 1 /* Yield control records too. */

/* Reads the records of a run of batches, of any magic and codec. Reusable. */
typedef struct repl_records repl_records;

int repl_records_new(repl_engine *engine, uint32_t flags, repl_records **out, repl_error *err);
void repl_records_free(repl_records *records); /* Accepts NULL. */
/* Copies the batches and starts over. Records below first_offset and a partial last batch are
 * skipped. */
int repl_records_load(repl_records *records, const void *data, size_t length, int64_t first_offset,
                      repl_error *err);
/* REPL_EEND after the last. The record's bytes are lent until the next call on this handle. */
int repl_records_next(repl_records *records, repl_record *record, repl_error *err);

/* Builds magic 2 batches, one after another. Reusable. */
typedef struct repl_builder repl_builder;

int repl_builder_new(repl_engine *engine, int32_t codec, repl_builder **out, repl_error *err);
void repl_builder_free(repl_builder *builder); /* Accepts NULL. */
/* For idempotent and transactional producers. flags is 0 or REPL_BATCH_TRANSACTIONAL. The
 * sequence then advances by itself from batch to batch. A producer_id of -1 means none. */
int repl_builder_set_producer(repl_builder *builder, int64_t producer_id, int32_t producer_epoch,
                              int32_t base_sequence, uint32_t flags, repl_error *err);
/* For batches that no repl_log will number: the next one's base offset, which then advances by
 * itself, and the leader epoch or -1. An offset of -1 goes back to 0 for every batch. */
int repl_builder_set_offset(repl_builder *builder, int64_t offset, int32_t leader_epoch,
                            repl_error *err);
int repl_builder_add(repl_builder *builder, const repl_record *record, repl_error *err);
/* The size that the batch has so far, before compression; 0 if it has no record. */
size_t repl_builder_length(const repl_builder *builder);
/* Ends the batch. It is lent until the next add. A failure drops it. */
int repl_builder_finish(repl_builder *builder, const uint8_t **data, size_t *length,
                        repl_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif

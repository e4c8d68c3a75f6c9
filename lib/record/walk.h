/* Reading the records of one batch, of any magic and codec, without copying them:
 *
 *     repl__walk walk;
 *     repl__record record;
 *     int rc = repl__walk_start(&walk, codecs, batch, err);
 *     while (!rc && !(rc = repl__walk_next(&walk, &record, err)))
 *         ...
 *     if (rc != REPL_EEND) ...
 *
 * The batch must be whole and framed; its CRC is the caller's to check. Records point into the
 * batch, or into codecs until its next use. */
#ifndef REPL_RECORD_WALK_H
#define REPL_RECORD_WALK_H

#include "record/batch.h"
#include "record/codec.h"

/* A NULL key or value is a null, and has length 0. */
typedef struct repl__record {
    int64_t offset;
    int64_t timestamp;
    const uint8_t *key;
    size_t key_length;
    const uint8_t *value;
    size_t value_length;
    /* Still encoded, but checked: see repl__header_take. */
    const uint8_t *headers;
    size_t headers_length;
    size_t header_count;
} repl__record;

/* Private. */
typedef struct repl__walk {
    repl__cursor in;
    const uint8_t *batch;
    int64_t base_offset;
    int32_t records_left;
} repl__walk;

/* Decompresses if need be; fails as repl__decompress does. */
int repl__walk_start(repl__walk *walk, repl__codecs *codecs, const uint8_t *batch, repl_error *err);
/* REPL_EEND after the last record, or REPL_ECORRUPT. */
int repl__walk_next(repl__walk *walk, repl__record *record, repl_error *err);

/* Whether the next call would give REPL_EEND. */
static inline bool repl__walk_is_done(const repl__walk *walk)
{
    return !walk->records_left && !repl__cursor_left(&walk->in);
}

/* Takes the next header from a cursor over record->headers. */
void repl__header_take(repl__cursor *in, repl_header *header);

#define REPL__MOST_HEADERS 1000000

/* Lends the record to the host. headers is storage that the caller keeps for the array. */
int repl__record_export(const repl__record *record, uint32_t batch_flags, repl__buffer *headers,
                        repl_record *out, repl_error *err);

/* The first record whose time is at least `timestamp` and whose offset is at least least_offset,
 * or REPL_EEND. For the record that bears the batch's greatest time, pass that time. */
int repl__batch_find_time(repl__codecs *codecs, const uint8_t *batch, int64_t timestamp,
                          int64_t least_offset, int64_t *found_offset, int64_t *found_timestamp,
                          repl_error *err);

#endif

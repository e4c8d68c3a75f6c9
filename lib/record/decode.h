/* Decoding one magic 2 record. It is inline because a leader runs it on every record. */
#ifndef REPL_RECORD_DECODE_H
#define REPL_RECORD_DECODE_H

#include "record/walk.h"

#define REPL__HOT static inline __attribute__((always_inline))

/* Nearly every varint in a record has one or two bytes. */
REPL__HOT int64_t repl__take_short_varint(repl__cursor *in, unsigned most_bytes)
{
    const uint8_t *p = in->at;
    if (__builtin_expect(p < in->end && p[0] < 0x80, 1)) {
        in->at++;
        return repl__unzigzag(p[0]);
    }
    if (__builtin_expect(in->end - p >= 2 && p[1] < 0x80, 1)) {
        in->at += 2;
        return repl__unzigzag((p[0] & 0x7fU) | (unsigned)p[1] << 7);
    }
    return most_bytes == REPL__VARINT_MAX_BYTES ? repl__take_varlong(in) : repl__take_varint(in);
}

REPL__HOT int32_t repl__take_record_int(repl__cursor *in)
{
    return (int32_t)repl__take_short_varint(in, 5);
}

/* Any negative length is a null. */
REPL__HOT const uint8_t *repl__take_nullable(repl__cursor *in, size_t *length)
{
    int32_t declared = repl__take_record_int(in);
    *length = declared < 0 ? 0 : (size_t)declared;
    return declared < 0 ? NULL : repl__take(in, *length);
}

/* Leaves the deltas in offset and timestamp. Returns false if the record is malformed. */
REPL__HOT bool repl__decode_record(repl__cursor *in, repl__record *record)
{
    int32_t length = repl__take_record_int(in);
    if (length <= 0 || (size_t)length > repl__cursor_left(in))
        return false;
    /* The first byte holds attributes, of which none is defined. */
    repl__cursor body = {in->at + 1, in->at + length, false};
    in->at = body.end;
    record->timestamp = repl__take_short_varint(&body, REPL__VARINT_MAX_BYTES);
    record->offset = repl__take_record_int(&body);
    record->key = repl__take_nullable(&body, &record->key_length);
    record->value = repl__take_nullable(&body, &record->value_length);
    int32_t header_count = repl__take_record_int(&body);
    record->header_count = (size_t)header_count;
    record->headers = body.at;
    record->headers_length = repl__cursor_left(&body);
    for (; header_count > 0; header_count--) {
        size_t skipped;
        if (!repl__take_nullable(&body, &skipped) || body.failed)
            return false;
        repl__take_nullable(&body, &skipped);
    }
    return header_count == 0 && !body.failed && body.at == body.end;
}

/* Offsets and times wrap as they do in Java; callers check the results. */
static inline int64_t repl__wrapping_add(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

#endif

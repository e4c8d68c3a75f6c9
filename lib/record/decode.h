/* Decoding one magic 2 record. The usual case is inline, because a leader meets it in every record
 * that it is sent. */
#ifndef REPL_RECORD_DECODE_H
#define REPL_RECORD_DECODE_H

#include "record/walk.h"

#define REPL__HOT static inline __attribute__((always_inline))
#define REPL__USUALLY(condition) __builtin_expect(!!(condition), 1)

#define REPL__SHORT_VARINT_BYTES 3
#define REPL__NOT_SHORT 0x200000U /* One more than the greatest short varint. */
#define REPL__ZIGZAG_NULL 1

/* Takes a varint without checking bounds, and leaves it zigzagged. */
REPL__HOT uint32_t repl__take_short(const uint8_t **at)
{
    const uint8_t *p = *at;
    if (REPL__USUALLY(p[0] < 0x80)) {
        *at = p + 1;
        return p[0];
    }
    uint32_t value = (p[0] & 0x7fU) | (uint32_t)p[1] << 7;
    if (REPL__USUALLY(p[1] < 0x80)) {
        *at = p + 2;
        return value;
    }
    *at = p + 3;
    return p[2] < 0x80 ? (value & 0x3fff) | (uint32_t)p[2] << 14 : REPL__NOT_SHORT;
}

/* Accepts a sound record with no headers and only short varints, which needs few bounds checks.
 * For anything else it returns false and leaves the cursor. */
REPL__HOT bool repl__decode_usual_record(repl__cursor *in, repl__record *record)
{
    const uint8_t *p = in->at;
    if (in->end - p < 1 + 4 * REPL__SHORT_VARINT_BYTES)
        return false;
    uint32_t length = repl__take_short(&p);
    const uint8_t *body = p++;
    uint32_t time = repl__take_short(&p);
    uint32_t offset = repl__take_short(&p);
    uint32_t key = repl__take_short(&p);
    if ((length | time | offset | key) >= REPL__NOT_SHORT || length & 1 ||
        key / 2 + REPL__SHORT_VARINT_BYTES > (size_t)(in->end - p))
        return false;
    const uint8_t *key_at = p;
    p += key / 2;
    uint32_t value = repl__take_short(&p);
    if (value == REPL__NOT_SHORT || (key & 1 && key != REPL__ZIGZAG_NULL) ||
        (value & 1 && value != REPL__ZIGZAG_NULL) || length / 2 > (size_t)(in->end - body) ||
        (size_t)(p - body) + value / 2 + 1 != length / 2 || p[value / 2] != 0)
        return false;
    in->at = body + length / 2;
    *record = (repl__record){.offset = repl__unzigzag(offset),
                             .timestamp = repl__unzigzag(time),
                             .key = key & 1 ? NULL : key_at,
                             .key_length = key / 2,
                             .value = value & 1 ? NULL : p,
                             .value_length = value / 2,
                             .headers = in->at};
    return true;
}

/* Returns where the next record starts, or NULL. */
const uint8_t *repl__decode_any_record(const uint8_t *at, const uint8_t *end, repl__record *record);

/* Leaves the deltas in offset and timestamp. Returns false if the record is malformed. */
REPL__HOT bool repl__decode_record(repl__cursor *in, repl__record *record)
{
    if (REPL__USUALLY(repl__decode_usual_record(in, record)))
        return true;
    /* Decoding into a copy lets the caller keep its own record in registers. */
    repl__record copy;
    const uint8_t *next = repl__decode_any_record(in->at, in->end, &copy);
    if (!next)
        return false;
    in->at = next;
    *record = copy;
    return true;
}

/* Offsets and times wrap as they do in Java; callers check the results. */
static inline int64_t repl__wrapping_add(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

#endif

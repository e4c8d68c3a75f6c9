/* The header of a batch, read in place. Every function of lib/record that takes no engine is safe
 * on job threads.
 *
 * The accessors serve all three magics and give -1 for what magic 0 and 1 lack. They need a batch
 * that repl__batch_frame did not refuse, and the first REPL__BATCH_HEADER_BYTES of it (all of it,
 * if it is shorter). They are safe on a header whose CRC has not been checked. */
#ifndef REPL_RECORD_BATCH_H
#define REPL_RECORD_BATCH_H

#include <librepl/record.h>

#include "base/bytes.h"
#include "base/crc.h"
#include "base/error.h"

/* Byte positions. The first three rows hold for every magic. */
enum {
    REPL__BATCH_OFFSET_AT = 0,
    REPL__BATCH_LENGTH_AT = 8,
    REPL__BATCH_MAGIC_AT = 16,

    REPL__BATCH_LEADER_EPOCH_AT = 12,
    REPL__BATCH_CRC_AT = 17,
    REPL__BATCH_ATTRIBUTES_AT = 21,
    REPL__BATCH_LAST_DELTA_AT = 23,
    REPL__BATCH_BASE_TIME_AT = 27,
    REPL__BATCH_MAX_TIME_AT = 35,
    REPL__BATCH_PRODUCER_ID_AT = 43,
    REPL__BATCH_PRODUCER_EPOCH_AT = 51,
    REPL__BATCH_SEQUENCE_AT = 53,
    REPL__BATCH_COUNT_AT = 57,

    REPL__LEGACY_CRC_AT = 12,
    REPL__LEGACY_ATTRIBUTES_AT = 17,
    REPL__LEGACY_TIME_AT = 18
};

#define REPL__BATCH_PREFIX_BYTES 12 /* Offset and length, which the length does not count. */
#define REPL__BATCH_FRAME_BYTES 17  /* Through the magic. */
#define REPL__BATCH_HEADER_BYTES 61
#define REPL__LEGACY_V0_LEAST_BYTES 26
#define REPL__LEGACY_V1_LEAST_BYTES 34
#define REPL__BATCH_CODEC_MASK 7
#define REPL__BATCH_FLAG_MASK 0x78

typedef enum repl__batch_state {
    REPL__BATCH_GOOD,
    REPL__BATCH_PARTIAL, /* Sound so far, but the bytes end before the batch does. */
    REPL__BATCH_BAD_LENGTH,
    REPL__BATCH_BAD_MAGIC,
    REPL__BATCH_BAD_CRC,
    REPL__BATCH_BAD_HEADER /* A negative offset, offset delta or count, or an unknown codec. */
} repl__batch_state;

/* A phrase for messages, such as "the batch's CRC does not match". */
const char *repl__batch_state_text(repl__batch_state state);

static inline int repl__batch_magic(const uint8_t *batch)
{
    return (int8_t)batch[REPL__BATCH_MAGIC_AT];
}

static inline bool repl__batch_is_v2(const uint8_t *batch)
{
    return batch[REPL__BATCH_MAGIC_AT] == 2;
}

/* The whole size, at most INT32_MAX. */
static inline size_t repl__batch_size(const uint8_t *batch)
{
    return (size_t)repl__load_u32(batch + REPL__BATCH_LENGTH_AT) + REPL__BATCH_PREFIX_BYTES;
}

/* Checks length and magic alone. *size is the batch's size when GOOD; when PARTIAL, it is how
 * many bytes are needed to go on (REPL__BATCH_FRAME_BYTES until the size is known). */
static inline repl__batch_state repl__batch_frame(const uint8_t *data, size_t available,
                                                  size_t *size)
{
    *size = REPL__BATCH_FRAME_BYTES;
    if (available < REPL__BATCH_FRAME_BYTES)
        return REPL__BATCH_PARTIAL;
    uint32_t length = repl__load_u32(data + REPL__BATCH_LENGTH_AT);
    if (length < REPL__LEGACY_V0_LEAST_BYTES - REPL__BATCH_PREFIX_BYTES ||
        length > INT32_MAX - REPL__BATCH_PREFIX_BYTES)
        return REPL__BATCH_BAD_LENGTH;
    *size = (size_t)length + REPL__BATCH_PREFIX_BYTES;
    uint8_t magic = data[REPL__BATCH_MAGIC_AT];
    if (magic > 2)
        return REPL__BATCH_BAD_MAGIC;
    if ((magic == 2 && *size < REPL__BATCH_HEADER_BYTES) ||
        (magic == 1 && *size < REPL__LEGACY_V1_LEAST_BYTES))
        return REPL__BATCH_BAD_LENGTH;
    return available < *size ? REPL__BATCH_PARTIAL : REPL__BATCH_GOOD;
}

/* Framing, CRC and the header's ranges: after GOOD, 0 <= base <= last < INT64_MAX. */
repl__batch_state repl__batch_check(const uint8_t *data, size_t available, size_t *size);

/* The same check in pieces, for a batch too large to hold: start with its header, add all the
 * bytes after those REPL__BATCH_HEADER_BYTES, and end with repl__batch_crc_end. */
uint32_t repl__batch_crc_start(const uint8_t *header);
uint32_t repl__batch_crc_add(const uint8_t *header, uint32_t crc, const void *data, size_t length);

static inline uint32_t repl__batch_crc(const uint8_t *batch)
{
    return repl__load_u32(batch +
                          (repl__batch_is_v2(batch) ? REPL__BATCH_CRC_AT : REPL__LEGACY_CRC_AT));
}

/* A compressed batch of magic 0 or 1 gives its last offset: only its records know the first. */
static inline int64_t repl__batch_base_offset(const uint8_t *batch)
{
    return repl__load_i64(batch + REPL__BATCH_OFFSET_AT);
}

static inline int32_t repl__batch_last_delta(const uint8_t *batch)
{
    return repl__batch_is_v2(batch) ? repl__load_i32(batch + REPL__BATCH_LAST_DELTA_AT) : 0;
}

static inline int64_t repl__batch_last_offset(const uint8_t *batch)
{
    return (int64_t)((uint64_t)repl__batch_base_offset(batch) +
                     (uint64_t)repl__batch_last_delta(batch));
}

static inline int64_t repl__batch_next_offset(const uint8_t *batch)
{
    return (int64_t)((uint64_t)repl__batch_last_offset(batch) + 1);
}

static inline int32_t repl__batch_leader_epoch(const uint8_t *batch)
{
    return repl__batch_is_v2(batch) ? repl__load_i32(batch + REPL__BATCH_LEADER_EPOCH_AT) : -1;
}

static inline int repl__batch_codec(const uint8_t *batch)
{
    size_t at =
        repl__batch_is_v2(batch) ? REPL__BATCH_ATTRIBUTES_AT + 1 : REPL__LEGACY_ATTRIBUTES_AT;
    return batch[at] & REPL__BATCH_CODEC_MASK;
}

/* REPL_BATCH_* */
static inline uint32_t repl__batch_flags(const uint8_t *batch)
{
    if (repl__batch_is_v2(batch))
        return batch[REPL__BATCH_ATTRIBUTES_AT + 1] & REPL__BATCH_FLAG_MASK;
    if (repl__batch_magic(batch) == 1)
        return batch[REPL__LEGACY_ATTRIBUTES_AT] & REPL_BATCH_LOG_APPEND_TIME;
    return 0;
}

static inline bool repl__batch_is_control(const uint8_t *batch)
{
    return repl__batch_flags(batch) & REPL_BATCH_CONTROL;
}

static inline bool repl__batch_is_transactional(const uint8_t *batch)
{
    return repl__batch_flags(batch) & REPL_BATCH_TRANSACTIONAL;
}

static inline int64_t repl__batch_max_timestamp(const uint8_t *batch)
{
    if (repl__batch_is_v2(batch))
        return repl__load_i64(batch + REPL__BATCH_MAX_TIME_AT);
    return repl__batch_magic(batch) == 1 ? repl__load_i64(batch + REPL__LEGACY_TIME_AT) : -1;
}

static inline int64_t repl__batch_base_timestamp(const uint8_t *batch)
{
    return repl__batch_is_v2(batch) ? repl__load_i64(batch + REPL__BATCH_BASE_TIME_AT) : -1;
}

static inline int64_t repl__batch_producer_id(const uint8_t *batch)
{
    return repl__batch_is_v2(batch) ? repl__load_i64(batch + REPL__BATCH_PRODUCER_ID_AT) : -1;
}

static inline int16_t repl__batch_producer_epoch(const uint8_t *batch)
{
    if (!repl__batch_is_v2(batch))
        return -1;
    return repl__load_i16(batch + REPL__BATCH_PRODUCER_EPOCH_AT);
}

static inline int32_t repl__batch_base_sequence(const uint8_t *batch)
{
    return repl__batch_is_v2(batch) ? repl__load_i32(batch + REPL__BATCH_SEQUENCE_AT) : -1;
}

/* Sequences wrap from INT32_MAX to 0. */
static inline int32_t repl__sequence_add(int32_t sequence, int32_t delta)
{
    return (int32_t)(((uint32_t)sequence + (uint32_t)delta) & INT32_MAX);
}

static inline int32_t repl__batch_last_sequence(const uint8_t *batch)
{
    int32_t base = repl__batch_base_sequence(batch);
    return base < 0 ? -1 : repl__sequence_add(base, repl__batch_last_delta(batch));
}

/* -1 for a compressed batch of magic 0 or 1. */
static inline int32_t repl__batch_count(const uint8_t *batch)
{
    if (repl__batch_is_v2(batch))
        return repl__load_i32(batch + REPL__BATCH_COUNT_AT);
    return repl__batch_codec(batch) == REPL_CODEC_NONE ? 1 : -1;
}

static inline repl__batch_state repl__batch_crc_end(const uint8_t *header, uint32_t crc)
{
    if (crc != repl__batch_crc(header))
        return REPL__BATCH_BAD_CRC;
    int64_t base = repl__batch_base_offset(header);
    int32_t delta = repl__batch_last_delta(header);
    bool sound = base >= 0 && delta >= 0 && base < INT64_MAX - delta &&
                 repl__batch_codec(header) <= REPL_CODEC_ZSTD &&
                 (!repl__batch_is_v2(header) || repl__batch_count(header) >= 0);
    return sound ? REPL__BATCH_GOOD : REPL__BATCH_BAD_HEADER;
}

/* Whether a whole, good batch of magic 2 is next. It is inline for the loops that meet millions;
 * repl__batch_check says what else is there. */
static inline bool repl__batch_is_usual(const uint8_t *data, size_t available, size_t *size)
{
    if (repl__batch_frame(data, available, size) != REPL__BATCH_GOOD || !repl__batch_is_v2(data))
        return false;
    uint32_t crc =
        repl__crc32c(0, data + REPL__BATCH_ATTRIBUTES_AT, *size - REPL__BATCH_ATTRIBUTES_AT);
    return repl__batch_crc_end(data, crc) == REPL__BATCH_GOOD;
}

/* Magic 2 only. Both fields lie outside the CRC. */
static inline void repl__batch_stamp(uint8_t *batch, int64_t base_offset, int32_t leader_epoch)
{
    repl__store_i64(batch + REPL__BATCH_OFFSET_AT, base_offset);
    repl__store_i32(batch + REPL__BATCH_LEADER_EPOCH_AT, leader_epoch);
}

/* Stores the CRC of a whole, framed batch of any magic. */
void repl__batch_seal(uint8_t *batch);
void repl__batch_describe(const uint8_t *batch, repl_batch_info *info);

#endif

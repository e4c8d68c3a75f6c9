#include "record/batch.h"

#include <zlib.h>

#include "base/crc.h"
#include "base/memory.h"

const char *repl__batch_state_text(repl__batch_state state)
{
    switch (state) {
    case REPL__BATCH_GOOD:
        return "the batch is sound";
    case REPL__BATCH_PARTIAL:
        return "the batch is cut short";
    case REPL__BATCH_BAD_LENGTH:
        return "the batch's length is impossible";
    case REPL__BATCH_BAD_MAGIC:
        return "the batch's magic is unknown";
    case REPL__BATCH_BAD_CRC:
        return "the batch's CRC does not match";
    default:
        return "the batch's header has an impossible offset, count or codec";
    }
}

/* The CRC of the batch's first `length` bytes. */
static inline uint32_t compute_crc(const uint8_t *batch, size_t length)
{
    if (repl__batch_is_v2(batch))
        return repl__crc32c(0, batch + REPL__BATCH_ATTRIBUTES_AT,
                            length - REPL__BATCH_ATTRIBUTES_AT);
    return (uint32_t)crc32_z(0, batch + REPL__BATCH_MAGIC_AT, length - REPL__BATCH_MAGIC_AT);
}

repl__batch_state repl__batch_check(const uint8_t *data, size_t available, size_t *size)
{
    repl__batch_state state = repl__batch_frame(data, available, size);
    return state == REPL__BATCH_GOOD ? repl__batch_crc_end(data, compute_crc(data, *size)) : state;
}

uint32_t repl__batch_crc_start(const uint8_t *header)
{
    return compute_crc(header, REPL__MIN(repl__batch_size(header), REPL__BATCH_HEADER_BYTES));
}

uint32_t repl__batch_crc_add(const uint8_t *header, uint32_t crc, const void *data, size_t length)
{
    if (repl__batch_is_v2(header))
        return repl__crc32c(crc, data, length);
    return length ? (uint32_t)crc32_z(crc, data, length) : crc;
}

void repl__batch_seal(uint8_t *batch)
{
    size_t at = repl__batch_is_v2(batch) ? REPL__BATCH_CRC_AT : REPL__LEGACY_CRC_AT;
    repl__store_u32(batch + at, compute_crc(batch, repl__batch_size(batch)));
}

void repl__batch_describe(const uint8_t *batch, repl_batch_info *info)
{
    *info = (repl_batch_info){
        .size = sizeof *info,
        .flags = repl__batch_flags(batch),
        .base_offset = repl__batch_base_offset(batch),
        .last_offset = repl__batch_last_offset(batch),
        .base_timestamp = repl__batch_base_timestamp(batch),
        .max_timestamp = repl__batch_max_timestamp(batch),
        .producer_id = repl__batch_producer_id(batch),
        .producer_epoch = repl__batch_producer_epoch(batch),
        .base_sequence = repl__batch_base_sequence(batch),
        .leader_epoch = repl__batch_leader_epoch(batch),
        .record_count = repl__batch_count(batch),
        .magic = repl__batch_magic(batch),
        .codec = repl__batch_codec(batch),
        .length_bytes = (uint32_t)repl__batch_size(batch),
        .crc = repl__batch_crc(batch),
    };
}

int repl_batch_parse(const void *data, size_t length, repl_batch_info *info, repl_error *err)
{
    if (!data && length)
        return repl__fail(err, REPL_EINVAL, "the batch is NULL");
    size_t size;
    repl__batch_state state = repl__batch_check(data, length, &size);
    if (state == REPL__BATCH_PARTIAL)
        return repl__fail(err, REPL_EEND, "no whole batch is left");
    if (state != REPL__BATCH_GOOD)
        return repl__fail(err, REPL_ECORRUPT, "%s", repl__batch_state_text(state));
    repl_batch_info local;
    repl__batch_describe(data, &local);
    return repl__struct_out(info, &local, sizeof local, err);
}

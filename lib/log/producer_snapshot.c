#include "log/producer_snapshot.h"

#include "base/crc.h"

enum {
    VERSION = 1,
    CRC_AT = 2,
    COUNT_AT = 6,
    HEADER_BYTES = 10,
    ENTRY_BYTES = 46
};

static size_t put_producer(const repl__producer *producer, bool all_batches, repl__buffer *out)
{
    static const repl__producer_batch none = {.last_offset = -1, .last_sequence = -1};
    size_t count = all_batches && producer->batch_count ? producer->batch_count : 1;
    for (size_t left = count; left > 0; left--) {
        const repl__producer_batch *batch =
            producer->batch_count ? &producer->batches[producer->batch_count - left] : &none;
        repl__put_i64(out, producer->id);
        repl__put_i16(out, producer->epoch);
        repl__put_i32(out, batch->last_sequence);
        repl__put_i64(out, batch->last_offset);
        repl__put_i32(out, batch->offset_delta);
        repl__put_i64(out, left > 1 ? batch->timestamp : producer->last_timestamp);
        repl__put_i32(out, producer->coordinator_epoch);
        repl__put_i64(out, producer->txn_first_offset);
    }
    return count;
}

void repl__producer_snapshot_format(const repl__producers *producers, bool all_batches,
                                    repl__buffer *out)
{
    size_t start = out->length;
    repl__buffer_extend(out, HEADER_BYTES);
    size_t count = 0;
    /* Open transactions go first and in order, which is the cheapest to load. */
    for (const repl__producer *open = producers->oldest_open; open; open = open->newer_open)
        count += put_producer(open, all_batches, out);
    REPL__TABLE_EACH (node, &producers->table) {
        const repl__producer *producer = REPL__OWNER(node, repl__producer, node);
        if (producer->known && producer->txn_first_offset < 0)
            count += put_producer(producer, all_batches, out);
    }
    if (out->failed)
        return;
    uint8_t *header = out->data + start;
    repl__store_i16(header, VERSION);
    repl__store_u32(header + COUNT_AT, (uint32_t)count);
    repl__store_u32(header + CRC_AT,
                    repl__crc32c(0, header + COUNT_AT, out->length - start - COUNT_AT));
}

static int take_producer(repl__producers *producers, repl__cursor *in, repl_error *err)
{
    repl__producer saved = {0};
    repl__producer_batch *batch = &saved.batches[0];
    saved.id = repl__take_i64(in);
    saved.epoch = repl__take_i16(in);
    batch->last_sequence = repl__take_i32(in);
    batch->last_offset = repl__take_i64(in);
    batch->offset_delta = repl__take_i32(in);
    saved.last_timestamp = batch->timestamp = repl__take_i64(in);
    saved.coordinator_epoch = repl__take_i32(in);
    saved.txn_first_offset = repl__take_i64(in);
    saved.batch_count = batch->last_offset >= 0;
    if (saved.id < 0 || batch->offset_delta < 0)
        return repl__fail(err, REPL_ECORRUPT, "a producer's id or offset delta is negative");
    return repl__producers_restore(producers, &saved) ? repl__fail_memory(err) : 0;
}

int repl__producer_snapshot_parse(repl__producers *producers, const uint8_t *data, size_t length,
                                  repl_error *err)
{
    repl__producers_release(producers);
    if (length < HEADER_BYTES)
        return repl__fail(err, REPL_ECORRUPT, "the producer snapshot is cut short");
    if (repl__load_i16(data) != VERSION)
        return repl__fail(err, REPL_ECORRUPT, "the producer snapshot has version %d, not %d",
                          repl__load_i16(data), VERSION);
    if (repl__load_u32(data + CRC_AT) != repl__crc32c(0, data + COUNT_AT, length - COUNT_AT))
        return repl__fail(err, REPL_ECORRUPT, "the producer snapshot's CRC does not match");
    if ((uint64_t)repl__load_u32(data + COUNT_AT) * ENTRY_BYTES != length - HEADER_BYTES)
        return repl__fail(err, REPL_ECORRUPT, "the producer snapshot's count is wrong");
    repl__cursor in = repl__cursor_over(data + HEADER_BYTES, length - HEADER_BYTES);
    int rc = 0;
    while (!rc && repl__cursor_left(&in))
        rc = take_producer(producers, &in, err);
    if (rc)
        repl__producers_release(producers);
    return rc;
}

#include "record/decode.h"

static const uint8_t *take_legacy_bytes(repl__cursor *in, size_t *length)
{
    int32_t declared = repl__take_i32(in);
    *length = declared < 0 ? 0 : (size_t)declared;
    return declared < 0 ? NULL : repl__take(in, *length);
}

/* Takes one entry of magic 0 or 1, and returns where it starts, or NULL if it is malformed. */
static const uint8_t *take_legacy_entry(repl__cursor *in, repl__record *record)
{
    const uint8_t *entry = in->at;
    size_t size;
    if (repl__batch_frame(entry, repl__cursor_left(in), &size) != REPL__BATCH_GOOD ||
        repl__batch_is_v2(entry))
        return NULL;
    in->at += size;
    size_t key_at = REPL__LEGACY_TIME_AT + (repl__batch_magic(entry) == 1 ? 8 : 0);
    repl__cursor body = {entry + key_at, entry + size, false};
    *record = (repl__record){.offset = repl__batch_base_offset(entry),
                             .timestamp = repl__batch_max_timestamp(entry)};
    record->key = take_legacy_bytes(&body, &record->key_length);
    record->value = take_legacy_bytes(&body, &record->value_length);
    return body.failed ? NULL : entry;
}

static int fail_records(const repl__walk *walk, const char *cause, repl_error *err)
{
    return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, repl__batch_base_offset(walk->batch), "%s",
                         cause);
}

static int decompress_into(repl__walk *walk, repl__codecs *codecs, const uint8_t *data,
                           size_t length, repl_error *err)
{
    int rc = repl__decompress(codecs, repl__batch_codec(walk->batch),
                              repl__batch_magic(walk->batch), data, length, err);
    walk->in = repl__cursor_over(codecs->plain.data, rc ? 0 : codecs->plain.length);
    return rc;
}

/* The inner offsets of magic 1 are relative, and only the last one says to what. */
static int start_wrapper(repl__walk *walk, repl__codecs *codecs, repl_error *err)
{
    repl__record record;
    if (!take_legacy_entry(&walk->in, &record) || !record.value)
        return fail_records(walk, "a compressed message has no value", err);
    int rc = decompress_into(walk, codecs, record.value, record.value_length, err);
    if (rc)
        return rc;
    walk->records_left = 0;
    for (repl__cursor in = walk->in; repl__cursor_left(&in); walk->records_left++) {
        const uint8_t *entry = take_legacy_entry(&in, &record);
        if (!entry)
            return fail_records(walk, "a compressed message holds a malformed one", err);
        if (repl__batch_codec(entry) != REPL_CODEC_NONE)
            return fail_records(walk, "a compressed message holds a compressed one", err);
    }
    if (!walk->records_left)
        return fail_records(walk, "a compressed message holds nothing", err);
    /* Old librdkafka left the wrapper's offset at 0. */
    int64_t wrapper_offset = repl__batch_base_offset(walk->batch);
    if (repl__batch_magic(walk->batch) == 0 || wrapper_offset == 0)
        return 0;
    if (record.offset < 0 || wrapper_offset < record.offset)
        return fail_records(walk, "a compressed message's offset is below those in it", err);
    walk->base_offset = wrapper_offset - record.offset;
    return 0;
}

int repl__walk_start(repl__walk *walk, repl__codecs *codecs, const uint8_t *batch, repl_error *err)
{
    bool compressed = repl__batch_codec(batch) != REPL_CODEC_NONE;
    *walk = (repl__walk){.in = repl__cursor_over(batch, repl__batch_size(batch)),
                         .batch = batch,
                         .records_left = repl__batch_count(batch)};
    if (!repl__batch_is_v2(batch))
        return compressed ? start_wrapper(walk, codecs, err) : 0;
    walk->base_offset = repl__batch_base_offset(batch);
    if (walk->records_left < 0)
        return fail_records(walk, "the batch's record count is negative", err);
    /* Kafka never looks at the payload of a batch that counts no record. */
    walk->in.at = walk->records_left ? batch + REPL__BATCH_HEADER_BYTES : walk->in.end;
    if (!compressed || !walk->records_left)
        return 0;
    return decompress_into(walk, codecs, walk->in.at, repl__cursor_left(&walk->in), err);
}

int repl__walk_next(repl__walk *walk, repl__record *record, repl_error *err)
{
    const uint8_t *batch = walk->batch;
    if (!walk->records_left) {
        if (repl__cursor_left(&walk->in))
            return fail_records(walk, "bytes follow the batch's last record", err);
        return REPL_EEND;
    }
    if (repl__batch_is_v2(batch)) {
        if (!repl__decode_record(&walk->in, record))
            return fail_records(walk, "a record is malformed or missing", err);
        record->timestamp =
            repl__wrapping_add(repl__batch_base_timestamp(batch), record->timestamp);
    } else if (!take_legacy_entry(&walk->in, record)) {
        return fail_records(walk, "a message is malformed", err);
    }
    walk->records_left--;
    record->offset = repl__wrapping_add(walk->base_offset, record->offset);
    if (repl__batch_flags(batch) & REPL_BATCH_LOG_APPEND_TIME)
        record->timestamp = repl__batch_max_timestamp(batch);
    return 0;
}

int repl__record_export(const repl__record *record, uint32_t batch_flags, repl__buffer *headers,
                        repl_record *out, repl_error *err)
{
    repl_header *array = NULL;
    if (record->header_count > REPL__MOST_HEADERS)
        return repl__fail_at(err, REPL_ELIMIT, NULL, -1, record->offset,
                             "the record has more than %d headers", REPL__MOST_HEADERS);
    if (record->header_count) {
        repl__buffer_clear(headers);
        array = (void *)repl__buffer_extend(headers, record->header_count * sizeof *array);
        if (!array)
            return repl__fail_memory(err);
        repl__cursor in = repl__cursor_over(record->headers, record->headers_length);
        for (size_t i = 0; i < record->header_count; i++)
            repl__header_take(&in, &array[i]);
    }
    /* The usual caller's struct is filled in place, as this runs for every record. */
    repl_record local;
    repl_record *target = out && out->size == sizeof *out ? out : &local;
    *target = (repl_record){.size = sizeof local,
                            .flags = batch_flags,
                            .offset = record->offset,
                            .timestamp = record->timestamp,
                            .key = record->key,
                            .key_length = record->key_length,
                            .value = record->value,
                            .value_length = record->value_length,
                            .headers = array,
                            .header_count = record->header_count};
    return target == out ? 0 : repl__struct_out(out, &local, sizeof local, err);
}

int repl__batch_find_time(repl__codecs *codecs, const uint8_t *batch, int64_t timestamp,
                          int64_t least_offset, int64_t *found_offset, int64_t *found_timestamp,
                          repl_error *err)
{
    if (repl__batch_max_timestamp(batch) < timestamp)
        return REPL_EEND;
    repl__walk walk;
    repl__record record;
    int rc = repl__walk_start(&walk, codecs, batch, err);
    while (!rc && !(rc = repl__walk_next(&walk, &record, err))) {
        if (record.timestamp >= timestamp && record.offset >= least_offset) {
            *found_offset = record.offset;
            *found_timestamp = record.timestamp;
            break;
        }
    }
    return rc;
}

#include "record/admit.h"

#include <inttypes.h>

#include "base/kafka_errors.h"
#include "record/decode.h"

static int check_frame(const repl__admit_rules *rules, const uint8_t *data, size_t available,
                       repl_error *err)
{
    size_t size;
    repl__batch_state state = repl__batch_check(data, available, &size);
    bool framed = state == REPL__BATCH_GOOD || state == REPL__BATCH_BAD_CRC ||
                  state == REPL__BATCH_BAD_HEADER;
    if (framed && !repl__batch_is_v2(data))
        return repl__reject(err, KAFKA_INVALID_RECORD, "only magic 2 can be appended, not magic %d",
                            repl__batch_magic(data));
    if (framed && !rules->trusted && repl__batch_base_offset(data) != 0)
        return repl__reject(err, KAFKA_INVALID_RECORD, "a new batch's base offset must be 0");
    if (framed && size > rules->most_batch_bytes)
        return repl__reject(err, KAFKA_MESSAGE_TOO_LARGE,
                            "the batch has %zu bytes, and max.message.bytes is %zu", size,
                            rules->most_batch_bytes);
    if (state == REPL__BATCH_GOOD)
        return 0;
    bool invalid = state == REPL__BATCH_BAD_HEADER || state == REPL__BATCH_PARTIAL;
    return repl__reject(err, invalid ? KAFKA_INVALID_RECORD : KAFKA_CORRUPT_MESSAGE, "%s",
                        repl__batch_state_text(state));
}

/* Returns what is wrong with the header, or NULL. */
static const char *header_fault(const repl__admit_rules *rules, const uint8_t *batch)
{
    int32_t count = repl__batch_count(batch);
    if (count == 0)
        return "the batch has no record";
    if (count - 1 != repl__batch_last_delta(batch))
        return "the batch's record count does not match its offsets";
    if (repl__batch_flags(batch) & REPL_BATCH_DELETE_HORIZON)
        return "only compaction may set a delete horizon";
    if (repl__batch_is_transactional(batch) && repl__batch_producer_id(batch) < 0)
        return "a transactional batch has no producer id";
    if (rules->trusted)
        return NULL;
    if (repl__batch_is_control(batch))
        return "clients may not write control records";
    if (repl__batch_producer_id(batch) >= 0 && repl__batch_base_sequence(batch) < 0)
        return "a batch with a producer id has no sequence";
    return NULL;
}

typedef struct time_window {
    int64_t earliest, latest;
} time_window;

static time_window allowed_times(const repl__admit_rules *rules)
{
    time_window window = {INT64_MIN, INT64_MAX};
    if (rules->log_append_time)
        return window;
    if (__builtin_sub_overflow(rules->now_ms, rules->before_max_ms, &window.earliest))
        window.earliest = INT64_MIN;
    if (__builtin_add_overflow(rules->now_ms, rules->after_max_ms, &window.latest))
        window.latest = INT64_MAX;
    return window;
}

static int reject_record(repl_error *err, int kafka_code, int32_t index, const char *cause)
{
    int rc = repl__reject(err, kafka_code, "record %" PRId32 " %s", index, cause);
    if (repl__error_is_wanted(err))
        err->offset = index;
    return rc;
}

static int check_records(const repl__admit_rules *rules, const uint8_t *batch, repl__cursor in,
                         int64_t *max_timestamp, repl_error *err)
{
    const time_window window = allowed_times(rules);
    const int64_t base_timestamp = repl__batch_base_timestamp(batch);
    const int32_t count = repl__batch_count(batch);
    int32_t first_keyless = -1;
    int64_t greatest = -1;
    for (int32_t i = 0; i < count; i++) {
        const uint8_t *start = in.at;
        repl__record record;
        if (!repl__decode_record(&in, &record))
            return reject_record(err, KAFKA_INVALID_RECORD, i, "is malformed or missing");
        if (record.offset != i)
            return reject_record(err, KAFKA_INVALID_RECORD, i, "has the wrong offset delta");
        if ((size_t)(in.at - start) > rules->most_record_bytes)
            return reject_record(err, KAFKA_INVALID_RECORD, i,
                                 "is larger than max.decompressed.message.bytes");
        int64_t timestamp = repl__wrapping_add(base_timestamp, record.timestamp);
        if ((timestamp < window.earliest || timestamp > window.latest) && timestamp != -1)
            return reject_record(err, KAFKA_INVALID_TIMESTAMP, i,
                                 "has a timestamp that is too far from the leader's clock");
        if (timestamp > greatest)
            greatest = timestamp;
        /* Reported last, because a bad timestamp anywhere in the batch outranks it. */
        if (rules->needs_keys && !record.key && first_keyless < 0)
            first_keyless = i;
    }
    if (repl__cursor_left(&in))
        return repl__reject(err, KAFKA_INVALID_RECORD, "bytes follow the batch's last record");
    if (first_keyless >= 0)
        return reject_record(err, KAFKA_INVALID_RECORD, first_keyless,
                             "has no key, and the topic is compacted");
    *max_timestamp = greatest;
    return 0;
}

/* Apart from check_records, which stays quick and stops at the first. */
static void list_faults(const repl__admit_rules *rules, const uint8_t *batch, repl__cursor in)
{
    const time_window window = allowed_times(rules);
    size_t room = REPL__MOST_RECORD_FAULTS;
    repl__record record;
    for (int32_t i = 0; room && i < repl__batch_count(batch) && repl__decode_record(&in, &record);
         i++) {
        int64_t timestamp = repl__wrapping_add(repl__batch_base_timestamp(batch), record.timestamp);
        repl__record_fault fault = {i, NULL};
        if (rules->needs_keys && !record.key)
            fault.cause = "a compacted topic cannot accept a record without a key";
        else if ((timestamp < window.earliest || timestamp > window.latest) && timestamp != -1)
            fault.cause = "the record's timestamp is out of range: too far from the leader's clock";
        else if (record.offset != i)
            fault.cause = "the record has the wrong offset delta";
        if (fault.cause) {
            repl__put(rules->faults, &fault, sizeof fault);
            room--;
        }
    }
}

static int reject_codec_failure(int rc, const repl_error *cause, repl_error *err)
{
    if (rc == REPL_ENOMEM)
        return repl__fail_memory(err);
    return repl__reject(
        err, rc == REPL_EUNSUPPORTED ? KAFKA_UNSUPPORTED_COMPRESSION_TYPE : KAFKA_INVALID_RECORD,
        "%s", cause->message);
}

static int expand(repl__codecs *codecs, int codec, repl__cursor *records, repl_error *err)
{
    repl_error cause = REPL__ERROR_INIT;
    int rc =
        repl__decompress_strictly(codecs, codec, records->at, repl__cursor_left(records), &cause);
    if (rc)
        return reject_codec_failure(rc, &cause, err);
    *records = repl__cursor_over(codecs->plain.data, codecs->plain.length);
    return 0;
}

static int put_recompressed(repl__codecs *codecs, const repl__admit_rules *rules,
                            const uint8_t *batch, repl__cursor records, repl__buffer *out,
                            repl_error *err)
{
    repl_error cause = REPL__ERROR_INIT;
    size_t start = out->length;
    repl__put(out, batch, REPL__BATCH_HEADER_BYTES);
    int rc = repl__compress(codecs, rules->codec, rules->level, records.at,
                            repl__cursor_left(&records), out, &cause);
    if (rc)
        return reject_codec_failure(rc, &cause, err);
    size_t size = out->length - start;
    if (size > rules->most_batch_bytes || size > INT32_MAX)
        return repl__reject(err, KAFKA_MESSAGE_TOO_LARGE,
                            "in the topic's codec the batch has %zu bytes, and max.message.bytes "
                            "is %zu",
                            size, rules->most_batch_bytes);
    repl__store_u32(out->data + start + REPL__BATCH_LENGTH_AT,
                    (uint32_t)(size - REPL__BATCH_PREFIX_BYTES));
    return 0;
}

/* The CRC is computed again only if something under it changed. */
static void set_header(uint8_t *batch, int codec, bool log_append_time, int64_t max_timestamp)
{
    uint8_t *attributes = batch + REPL__BATCH_ATTRIBUTES_AT + 1;
    int kept = *attributes & ~(REPL__BATCH_CODEC_MASK | REPL_BATCH_LOG_APPEND_TIME);
    uint8_t wanted = (uint8_t)(kept | codec | (log_append_time ? REPL_BATCH_LOG_APPEND_TIME : 0));
    if (*attributes == wanted && repl__batch_max_timestamp(batch) == max_timestamp)
        return;
    *attributes = wanted;
    repl__store_i64(batch + REPL__BATCH_MAX_TIME_AT, max_timestamp);
    repl__batch_seal(batch);
}

int repl__batch_admit(repl__codecs *codecs, const repl__admit_rules *rules, const uint8_t *data,
                      size_t available, repl__buffer *out, repl_error *err)
{
    int rc = check_frame(rules, data, available, err);
    if (rc)
        return rc;
    const char *fault = header_fault(rules, data);
    if (fault)
        return repl__reject(err, KAFKA_INVALID_RECORD, "%s", fault);
    if (repl__batch_flags(data) & REPL_BATCH_LOG_APPEND_TIME && !rules->trusted &&
        (rules->log_append_time || repl__batch_max_timestamp(data) == -1))
        return repl__reject(err, KAFKA_INVALID_TIMESTAMP, "a producer may not set LogAppendTime");

    size_t size = repl__batch_size(data);
    int codec = repl__batch_codec(data);
    repl__cursor records = {data + REPL__BATCH_HEADER_BYTES, data + size, false};
    int64_t max_timestamp = -1;
    if (codec != REPL_CODEC_NONE)
        rc = expand(codecs, codec, &records, err);
    if (!rc && (rc = check_records(rules, data, records, &max_timestamp, err)) && rules->faults)
        list_faults(rules, data, records);
    if (rc)
        return rc;

    size_t start = out->length;
    if (rules->codec == REPL__CODEC_OF_PRODUCER || rules->codec == codec ||
        repl__batch_is_control(data)) {
        repl__put(out, data, size);
        rc = out->failed ? repl__fail_memory(err) : 0;
    } else {
        codec = rules->codec;
        rc = put_recompressed(codecs, rules, data, records, out, err);
    }
    if (rc) {
        out->length = start;
        return rc;
    }
    set_header(out->data + start, codec, rules->log_append_time,
               rules->log_append_time ? rules->now_ms : max_timestamp);
    return 0;
}

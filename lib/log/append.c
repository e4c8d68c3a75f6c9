/* Appending as a leader: validation, offsets and the producers' sequences. */
#include "base/kafka_errors.h"
#include "log/run.h"
#include "record/admit.h"
#include "record/control.h"
#include "record/offload.h"

/* The shared scratch buffer is not kept larger than this. */
#define KEPT_SCRATCH_BYTES (4 << 20)

static repl__admit_rules rules_of(const repl_log *log, bool trusted)
{
    repl__admit_rules rules = {
        .now_ms = repl__wall_ms(log->engine),
        .before_max_ms = repl__log_option(log, REPL__TIMESTAMP_BEFORE_MAX_MS),
        .after_max_ms = repl__log_option(log, REPL__TIMESTAMP_AFTER_MAX_MS),
        .most_batch_bytes = (size_t)repl__log_option(log, REPL__MAX_MESSAGE_BYTES),
        .most_record_bytes = (size_t)repl__log_option(log, REPL__MAX_RECORD_BYTES),
        .codec = (int)repl__log_option(log, REPL__COMPRESSION_TYPE),
        .level = REPL__LEVEL_DEFAULT,
        .log_append_time = repl__log_option(log, REPL__TIMESTAMP_TYPE) == REPL__LOG_APPEND_TIME,
        .needs_keys = repl__log_option(log, REPL__CLEANUP_POLICY) & REPL__POLICY_COMPACT,
        .trusted = trusted};
    if (trusted || rules.codec == REPL__COMPRESSION_PRODUCER)
        rules.codec = REPL__CODEC_OF_PRODUCER;
    else if (rules.codec == REPL_CODEC_GZIP)
        rules.level = (int)repl__log_option(log, REPL__GZIP_LEVEL);
    else if (rules.codec == REPL_CODEC_LZ4)
        rules.level = (int)repl__log_option(log, REPL__LZ4_LEVEL);
    else if (rules.codec == REPL_CODEC_ZSTD)
        rules.level = (int)repl__log_option(log, REPL__ZSTD_LEVEL);
    return rules;
}

/* Validates the batches into the engine's scratch buffer, and stamps them. */
static int admit(repl_log *log, const repl__admit_rules *rules, const uint8_t *data, size_t length,
                 repl__offload *offload, repl__batch_run *run, repl_error *err)
{
    repl__codecs *codecs = repl__log_codecs(log);
    if (!codecs)
        return repl__fail_memory(err);
    repl__buffer *out = &log->engine->scratch;
    int32_t epoch = REPL__MAX(run->last_epoch, 0);
    repl__buffer_clear(out);
    size_t at = 0;
    size_t size = 0;
    bool is_offloaded =
        offload && repl__batch_frame(data, length, &size) == REPL__BATCH_GOOD && size == length;
    do {
        int rc = is_offloaded ? repl__offload_admit(log->engine, offload, codecs->most_bytes, rules,
                                                    data, length, out, err)
                              : repl__batch_admit(codecs, rules, data + at, length - at, out, err);
        if (rc)
            return rc;
        uint8_t *batch = out->data + run->length;
        if (run->next_offset >= INT64_MAX - 1 - repl__batch_last_delta(batch))
            return repl__fail(err, REPL_ELIMIT, "%s has no offsets left", log->dir.path);
        repl__batch_stamp(batch, run->next_offset, epoch);
        repl__batch_run_add(run, batch);
        at += repl__batch_size(data + at);
    } while (at < length);
    run->data = out->data;
    if (run->length > (size_t)repl__log_option(log, REPL__SEGMENT_BYTES) ||
        run->next_offset - log->offsets.end > INT32_MAX)
        return repl__reject(err, KAFKA_RECORD_LIST_TOO_LARGE,
                            "%zu bytes of batches exceed segment.bytes", run->length);
    return 0;
}

static bool continues(const uint8_t *previous, const uint8_t *batch)
{
    return repl__batch_producer_id(batch) == repl__batch_producer_id(previous) &&
           repl__batch_producer_epoch(batch) == repl__batch_producer_epoch(previous) &&
           repl__batch_is_transactional(batch) == repl__batch_is_transactional(previous) &&
           repl__batch_base_sequence(batch) ==
               repl__sequence_add(repl__batch_last_sequence(previous), 1);
}

static void note_duplicate(const repl__producer_batch *duplicate, repl_append_info *info)
{
    if (!info->flags)
        info->first_offset = duplicate->last_offset - duplicate->offset_delta;
    if (info->append_time_ms >= 0)
        info->append_time_ms = duplicate->timestamp;
    info->last_offset = duplicate->last_offset;
    info->flags = REPL_APPEND_DUPLICATE;
}

/* Each batch is checked against the state that those before it would leave. */
static int check_in_turn(repl_log *log, const repl__batch_run *run, repl_append_info *info,
                         repl_error *err)
{
    repl__producers trial = repl__producers_on(log->producers.mem, log->producers.hash_seed);
    size_t duplicates = 0;
    int rc = 0;
    for (size_t at = 0; at < run->length && !rc; at += repl__batch_size(run->data + at)) {
        const uint8_t *batch = run->data + at;
        int64_t id = repl__batch_producer_id(batch);
        const repl__producer *known = id < 0 ? NULL : repl__producers_find(&log->producers, id);
        const repl__producer_batch *duplicate = NULL;
        repl__abort aborted;
        if (known && !repl__producers_find(&trial, id) && repl__producers_restore(&trial, known))
            rc = repl__fail_memory(err);
        if (!rc)
            rc = repl__producers_check(&trial, batch, 0, &duplicate, err);
        if (!rc && !duplicate)
            rc = repl__producers_replay(&trial, batch, &aborted, err);
        if (duplicate)
            note_duplicate(duplicate, info);
        duplicates += duplicate != NULL;
    }
    repl__producers_release(&trial);
    if (!rc && duplicates && duplicates < run->count)
        return repl__reject(err, KAFKA_DUPLICATE_SEQUENCE_NUMBER,
                            "%zu of these %zu batches are stored already", duplicates, run->count);
    return rc;
}

/* Sets REPL_APPEND_DUPLICATE and the offsets of the first try, for a retry. */
static int check_producers(repl_log *log, const repl__batch_run *run, uint32_t flags,
                           repl_append_info *info, repl_error *err)
{
    const uint8_t *previous = run->data;
    const repl__producer_batch *duplicate;
    int rc = repl__producers_check(&log->producers, previous, flags, &duplicate, err);
    if (rc)
        return rc;
    for (size_t i = 1; i < run->count; i++) {
        const uint8_t *batch = previous + repl__batch_size(previous);
        if (duplicate || !continues(previous, batch))
            return check_in_turn(log, run, info, err);
        previous = batch;
    }
    if (duplicate)
        note_duplicate(duplicate, info);
    return 0;
}

static int append(repl_log *log, const uint8_t *data, size_t length, uint32_t producer_flags,
                  repl__offload *offload, repl_append_info *info, repl_error *err)
{
    int rc = repl__log_usable(log, err);
    if (rc)
        return rc;
    const repl__admit_rules rules = rules_of(log, producer_flags & REPL__PRODUCERS_COORDINATOR);
    repl__batch_run run = repl__batch_run_after(log);
    rc = admit(log, &rules, data, length, offload, &run, err);
    *info = (repl_append_info){.size = sizeof *info,
                               .first_offset = log->offsets.end,
                               .last_offset = run.next_offset - 1,
                               .append_time_ms = rules.log_append_time ? rules.now_ms : -1};
    if (!rc && run.producer_batches)
        rc = check_producers(log, &run, producer_flags, info, err);
    if (!rc && !info->flags)
        rc = repl__log_store_run(log, &run, rules.now_ms, err);
    if (log->engine->scratch.capacity > KEPT_SCRATCH_BYTES)
        repl__buffer_release(&log->engine->scratch);
    return rc;
}

int repl__log_append(repl_log *log, const uint8_t *data, size_t length, uint32_t producer_flags,
                     repl_append_info *info, repl_error *err)
{
    return append(log, data, length, producer_flags, NULL, info, err);
}

int repl__log_produce(repl_log *log, const uint8_t *batches, size_t length, repl__offload *offload,
                      repl_append_info *info, repl_error *err)
{
    int rc = repl__log_enter_for(log, REPL__ACCESS_LEAD, err);
    if (rc)
        return rc;
    do
        rc = append(log, batches, length, 0, offload, info, err);
    while (repl__log_retries(log, rc));
    return repl__log_leave(log, rc, err);
}

int repl_log_append(repl_log *log, const void *batches, size_t length, repl_append_info *info,
                    repl_error *err)
{
    if (!batches)
        return repl__fail(err, REPL_EINVAL, "the batches are NULL");
    /* A bad struct must be refused before anything is stored. */
    repl_append_info result = {.size = sizeof result};
    int rc = info ? repl__struct_out(info, &result, sizeof result, err) : 0;
    if (!rc)
        rc = repl__log_produce(log, batches, length, NULL, &result, err);
    return rc || !info ? rc : repl__struct_out(info, &result, sizeof result, err);
}

int repl_log_append_marker(repl_log *log, int64_t producer_id, int32_t producer_epoch,
                           int32_t coordinator_epoch, uint32_t flags, int64_t *offset,
                           repl_error *err)
{
    if (flags & ~(uint32_t)(REPL_MARKER_COMMIT | REPL_MARKER_BUMPED_EPOCH))
        return repl__fail(err, REPL_EINVAL, "repl_log_append_marker was given an unknown flag");
    if (producer_id < 0 || producer_epoch < 0 || producer_epoch > INT16_MAX)
        return repl__fail(err, REPL_EINVAL, "a marker needs a producer id and a 16-bit epoch");
    int rc = repl__log_enter_for(log, REPL__ACCESS_LEAD, err);
    if (rc)
        return rc;
    uint8_t marker[REPL__MARKER_BYTES];
    repl__marker_write(marker, producer_id, (int16_t)producer_epoch, flags & REPL_MARKER_COMMIT,
                       coordinator_epoch, repl__wall_ms(log->engine));
    uint32_t producer_flags = REPL__PRODUCERS_COORDINATOR;
    if (flags & REPL_MARKER_BUMPED_EPOCH)
        producer_flags |= REPL__PRODUCERS_TXN_V2;
    repl_append_info info;
    do
        rc = repl__log_append(log, marker, sizeof marker, producer_flags, &info, err);
    while (repl__log_retries(log, rc));
    if (!rc && offset)
        *offset = info.first_offset;
    return repl__log_leave(log, rc, err);
}

/* Appending, as a leader and as a follower. All that can fail comes before the one write, so an
 * append changes the log wholly or not at all. */
#include <inttypes.h>

#include "base/kafka_errors.h"
#include "log/state.h"
#include "record/admit.h"
#include "record/control.h"
#include "record/offload.h"

/* Index entries wait in memory until they fill this. */
#define PENDING_INDEX_BYTES 2048
/* The shared scratch buffer is not kept larger than this. */
#define KEPT_SCRATCH_BYTES (4 << 20)
/* What writing the hints, which may create their file, counts towards a turn. */
#define HINT_WORK 100
/* The index of "producer" in compression.type; the others are the REPL_CODEC_* numbers. */

/* Whole batches that bear their final offsets. */
typedef struct batch_run {
    const uint8_t *data;
    size_t length;
    size_t count, producer_batches, markers, epoch_changes;
    int64_t next_offset;
    int64_t max_timestamp;
    int32_t last_epoch, most_epoch;
    bool irregular;
} batch_run;

static batch_run run_after(const repl_log *log)
{
    return (batch_run){.next_offset = log->offsets.end,
                       .max_timestamp = -1,
                       .last_epoch = repl__epochs_newest(&log->epochs),
                       .most_epoch = -1};
}

static void run_add(batch_run *run, const uint8_t *batch)
{
    int32_t epoch = repl__batch_leader_epoch(batch);
    if (repl__batch_is_v2(batch))
        run->irregular |= repl__batch_base_offset(batch) != run->next_offset || epoch < 0 ||
                          epoch < run->last_epoch;
    if (repl__batch_producer_id(batch) >= 0) {
        run->producer_batches++;
        run->markers += repl__batch_is_control(batch);
    }
    run->count++;
    run->length += repl__batch_size(batch);
    run->epoch_changes += epoch != run->last_epoch;
    run->last_epoch = epoch;
    run->most_epoch = REPL__MAX(run->most_epoch, epoch);
    run->next_offset = repl__batch_next_offset(batch);
    run->max_timestamp = REPL__MAX(run->max_timestamp, repl__batch_max_timestamp(batch));
}

static bool reserve(repl__buffer *buffer, size_t bytes)
{
    if (bytes <= buffer->capacity - buffer->length || repl__buffer_reserve(buffer, bytes))
        return true;
    buffer->failed = false;
    return false;
}

static int reserve_entries(repl_log *log, const batch_run *run, repl_error *err)
{
    repl__indexer *indexer = &log->active.indexer;
    repl__buffer *pending = indexer->pending;
    if (pending[REPL__OFFSET_INDEX].length + pending[REPL__ABORT_INDEX].length >=
        PENDING_INDEX_BYTES) {
        int rc = repl__log_flush_indexes(log, err);
        if (rc)
            return rc;
    }
    indexer->interval_bytes = (uint32_t)repl__log_option(log, REPL__INDEX_INTERVAL_BYTES);
    size_t entries = 0;
    if (log->active.tip.position - indexer->state.indexed_position + run->length >
        indexer->interval_bytes)
        entries = REPL__MIN(run->count, run->length / (indexer->interval_bytes + 1) + 1);
    bool fits = reserve(&pending[REPL__OFFSET_INDEX], entries * REPL__OFFSET_ENTRY_BYTES) &&
                reserve(&pending[REPL__TIME_INDEX], entries * REPL__TIME_ENTRY_BYTES) &&
                reserve(&pending[REPL__ABORT_INDEX], run->markers * REPL__ABORT_ENTRY_BYTES);
    return fits ? 0 : repl__fail_memory(err);
}

/* Recovery takes a new epoch or a skipped offset in unsynced data for garbling, unless told. */
static int announce(repl_log *log, const batch_run *run, repl_error *err)
{
    int32_t most_epoch = REPL__MAX(log->active.most_epoch, run->most_epoch);
    bool irregular = log->active.irregular || run->irregular;
    if (most_epoch == log->active.most_epoch && irregular == log->active.irregular)
        return 0;
    repl__turn_spend(log->engine, HINT_WORK);
    int rc = repl__hints_write_tail(&log->dir, most_epoch, irregular, err);
    if (rc)
        return rc;
    log->active.most_epoch = most_epoch;
    log->active.irregular = irregular;
    return 0;
}

static int prepare(repl_log *log, const batch_run *run, int64_t now_ms, repl_error *err)
{
    int rc = repl__budget_admit(log, run->length + run->markers * REPL__ABORT_ENTRY_BYTES, err);
    if (!rc)
        rc = announce(log, run, err);
    if (!rc)
        rc = repl__log_roll_for(log, run->data, run->next_offset - 1, run->max_timestamp,
                                run->length, now_ms, err);
    if (!rc)
        rc = reserve_entries(log, run, err);
    if (!rc && run->producer_batches)
        rc = repl__producers_reserve(&log->producers, run->data, run->length, err);
    if (!rc && run->epoch_changes &&
        repl__epochs_reserve(&log->epochs, &log->engine->env.mem, run->epoch_changes))
        rc = repl__fail_memory(err);
    return rc;
}

static int write_run(repl_log *log, const batch_run *run, repl_error *err)
{
    repl__segment *active = repl__log_active(log);
    int rc = repl__log_file(log, active, 0, err);
    if (!rc)
        rc = repl__file_pin_to_write(active->file, &log->wake, err);
    if (rc)
        return rc;
    const repl__fd *fd = &active->file->fd;
    /* Making room in the descriptor cache may have failed a sync of this log. */
    rc = repl__log_usable(log, err);
    if (!rc)
        rc = repl__fd_write(fd, active->size, run->data, run->length, err);
    repl_error cause;
    cause.size = sizeof cause;
    if (rc && repl__fd_truncate(fd, active->size, &cause))
        repl__log_fail(log, &cause);
    repl__file_unpin(active->file);
    return rc;
}

static void apply(repl_log *log, const batch_run *run, int64_t now_ms)
{
    if (!log->active.tip.position)
        log->active.first_timestamp = REPL__MAX(repl__batch_max_timestamp(run->data), -1);
    const uint8_t *end = run->data + run->length;
    for (const uint8_t *batch = run->data; batch < end; batch += log->active.tip.batch_bytes) {
        if (run->epoch_changes && !repl__batch_is_v2(batch))
            repl__epochs_clear(&log->epochs);
        else if (run->epoch_changes)
            (void)repl__epochs_assign(&log->epochs, &log->engine->env.mem,
                                      repl__batch_leader_epoch(batch),
                                      repl__batch_base_offset(batch));
        repl__abort aborted;
        if (run->producer_batches && repl__producers_apply(&log->producers, batch, &aborted))
            repl__indexer_add_abort(&log->active.indexer, &aborted);
        repl__indexer_add(&log->active.indexer, batch, log->active.tip.position);
        repl__anchor_pass(&log->active.tip, batch);
    }
    repl__segment *active = repl__log_active(log);
    active->size = log->active.tip.position;
    active->max_timestamp = log->active.indexer.state.max_timestamp;
    active->modified_ms = now_ms;
    log->total_bytes += run->length;
    log->sync.unrecorded_bytes += run->length;
    log->offsets.end = run->next_offset;
    log->sync.dirty |= REPL__DIRTY_STATE;
}

static int store_run(repl_log *log, const batch_run *run, int64_t now_ms, repl_error *err)
{
    repl_error cause;
    cause.size = sizeof cause;
    int rc = prepare(log, run, now_ms, &cause);
    if (!rc)
        rc = write_run(log, run, &cause);
    if (rc) {
        if (rc == REPL_EIO || rc == REPL_ENOTFOUND)
            repl__log_fail(log, &cause);
        if (rc == REPL_ENOSPC) {
            repl__budget_reclaim(log);
            (void)repl__journal_give_room(log);
        }
        return repl__error_copy(err, &cause);
    }
    apply(log, run, now_ms);
    repl__log_fill_reserve(log);
    if (log->offsets.end - log->offsets.durable >= repl__log_option(log, REPL__FLUSH_MESSAGES))
        repl__journal_sync(log);
    repl__log_sync_later(log);
    if (!log->retention.timer.armed)
        repl__log_arm_upkeep(log);
    repl__log_publish(log, REPL__LOG_END);
    return 0;
}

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
                 repl__offload *offload, batch_run *run, repl_error *err)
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
        run_add(run, batch);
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
static int check_in_turn(repl_log *log, const batch_run *run, repl_append_info *info,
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
static int check_producers(repl_log *log, const batch_run *run, uint32_t flags,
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
    batch_run run = run_after(log);
    rc = admit(log, &rules, data, length, offload, &run, err);
    *info = (repl_append_info){.size = sizeof *info,
                               .first_offset = log->offsets.end,
                               .last_offset = run.next_offset - 1,
                               .append_time_ms = rules.log_append_time ? rules.now_ms : -1};
    if (!rc && run.producer_batches)
        rc = check_producers(log, &run, producer_flags, info, err);
    if (!rc && !info->flags)
        rc = store_run(log, &run, rules.now_ms, err);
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

/* An empty log whose leader's start lies inside a batch must begin at that batch's base. */
static int begin_below_end(repl_log *log, const uint8_t *batch, repl_error *err)
{
    int64_t base_offset = repl__batch_base_offset(batch);
    if (log->offsets.start != log->offsets.end || repl__batch_last_offset(batch) < log->offsets.end)
        return repl__fail_at(err, REPL_ERANGE, log->dir.path, -1, base_offset,
                             "the batch begins below the log's end, which is %" PRId64,
                             log->offsets.end);
    const repl__log_reset_plan plan = {.offset = base_offset, .start_offset = base_offset};
    int rc = repl__log_reset(log, &plan, err);
    return rc ? rc : repl__log_usable(log, err);
}

int repl__log_replicate(repl_log *log, const uint8_t *data, size_t length, int32_t most_epoch,
                        repl_error *err)
{
    int rc = repl__log_usable(log, err);
    if (rc)
        return rc;
    batch_run run = run_after(log);
    run.data = data;
    int64_t least_base = log->offsets.end;
    while (run.length < length) {
        const uint8_t *batch = data + run.length;
        size_t size;
        repl__batch_state state = repl__batch_check(batch, length - run.length, &size);
        if (state == REPL__BATCH_PARTIAL)
            break;
        if (state != REPL__BATCH_GOOD)
            return repl__fail_at(err, REPL_ECORRUPT, log->dir.path, -1, run.next_offset,
                                 "cannot store what was received: %s",
                                 repl__batch_state_text(state));
        if (repl__batch_leader_epoch(batch) > most_epoch)
            break;
        int64_t base_offset = repl__batch_base_offset(batch);
        if (base_offset < run.next_offset && !run.count)
            return begin_below_end(log, batch, err);
        if (base_offset < run.next_offset)
            return repl__fail_at(err, REPL_ECORRUPT, log->dir.path, -1, base_offset,
                                 "the offsets of the batches received do not rise");
        /* One write goes to one segment, whose size and offsets have 31 bits. */
        bool overflows = repl__batch_last_offset(batch) - least_base > INT32_MAX;
        if (run.count && (overflows || run.length + size > INT32_MAX))
            break;
        if (overflows)
            least_base = base_offset;
        run_add(&run, batch);
    }
    return run.count ? store_run(log, &run, repl__wall_ms(log->engine), err) : 0;
}

int repl_log_replicate(repl_log *log, const void *batches, size_t length, repl_error *err)
{
    if (!batches && length)
        return repl__fail(err, REPL_EINVAL, "the batches are NULL");
    int rc = repl__log_enter_for(log, REPL__ACCESS_OWN, err);
    if (rc)
        return rc;
    do
        rc = repl__log_replicate(log, batches, length, INT32_MAX, err);
    while (repl__log_retries(log, rc));
    return repl__log_leave(log, rc, err);
}

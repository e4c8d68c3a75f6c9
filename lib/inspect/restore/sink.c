#include <inttypes.h>

#include "inspect/restore/state.h"
#include "record/control.h"

/* A timestamp further ahead than this is not that of a clock which is a little off. */
#define CLOCK_SKEW_MS 3600000

int repl__part_fail(repl_restore *work, repl__restored_part *part, const repl_error *cause,
                    repl_error *err)
{
    /* These would meet every other partition too. */
    if (cause->code == REPL_ENOMEM || cause->code == REPL_ENOSPC || cause->code == REPL_ETIMEDOUT)
        return repl__error_copy(err, cause);
    part->has_ended |= cause->code != REPL_ECORRUPT;
    if (part->fault) {
        if (strcmp(part->fault->message, cause->message) != 0)
            repl__say(work->engine, REPL_LEVEL_ERROR, "%s-%" PRId32 ": %s", part->name.topic,
                      part->name.partition, cause->message);
        return 0;
    }
    if (!(part->fault = repl__alloc(work->mem, sizeof *cause)))
        return repl__fail_memory(err);
    *part->fault = *cause;
    return 0;
}

int repl__part_skip_to(repl_restore *work, repl__restored_part *part, int64_t offset,
                       int64_t log_start, repl_error *err)
{
    if (offset <= part->next && part->has_start)
        return 0;
    bool is_given_up = offset <= part->floor || (!part->has_start && offset <= log_start);
    int rc = 0;
    if (!is_given_up) {
        repl__salvaged loss = {.lost_start = part->has_start ? part->next : log_start,
                               .lost_end = offset};
        repl_error cause = REPL__ERROR_INIT;
        repl__error_set(&cause, REPL_ECORRUPT,
                        "the tier lacks offsets %" PRId64 " to %" PRId64
                        ": a tail object is missing or damaged",
                        loss.lost_start, offset - 1);
        if (part->info.hole_offset < 0)
            part->info.hole_offset = loss.lost_start;
        if (!(rc = repl__part_fail(work, part, &cause, err)) && part->log)
            rc = repl__restore_replace_markers(&loss, part->log, err);
    }
    if (!rc && (is_given_up || !part->has_start)) {
        part->info.start_offset = offset;
        if (part->log && repl__log_offsets_of(part->log)->end != offset)
            rc = repl_log_reset(part->log, offset, err);
    }
    part->next = offset;
    part->has_start = true;
    return rc;
}

/* Of a transaction nothing is wanted, since its marker comes later still. A batch that cannot be
 * opened is left out whole. */
static int keep_early_records(repl_restore *work, repl__restored_part *part, const uint8_t *batch,
                              repl_error *err)
{
    repl__buffer_clear(&part->last_records);
    if (!repl__batch_is_v2(batch) || repl__batch_base_timestamp(batch) > work->until_ms ||
        repl__batch_flags(batch))
        return 0;
    repl__codecs *codecs = repl__engine_codecs(work->engine);
    if (!codecs)
        return repl__fail_memory(err);
    repl__build build = repl__build_like(&part->last_records, batch);
    repl__walk walk;
    repl__record record = {0};
    int64_t last_offset = -1;
    int64_t max_timestamp = -1;
    int rc = repl__walk_start(&walk, codecs, batch, err);
    while (!rc && !(rc = repl__walk_next(&walk, &record, err)) &&
           record.timestamp <= work->until_ms) {
        repl__build_put(&build, &record);
        last_offset = record.offset;
        max_timestamp = REPL__MAX(max_timestamp, record.timestamp);
    }
    if (!rc && last_offset >= 0) {
        build.last_delta = (int32_t)(last_offset - repl__batch_base_offset(batch));
        build.max_timestamp = max_timestamp;
        rc = repl__build_finish(&build, codecs, err);
    }
    if (rc || last_offset < 0)
        repl__buffer_clear(&part->last_records);
    return rc == REPL_ENOMEM ? rc : 0;
}

static int cut(repl_restore *work, repl__restored_part *part, const uint8_t *batch, repl_error *err)
{
    part->is_cut = true;
    if (repl__batch_max_timestamp(batch) - CLOCK_SKEW_MS > repl__wall_ms(work->engine))
        repl__say(work->engine, REPL_LEVEL_WARNING,
                  "%s-%" PRId32 " ends at offset %" PRId64 ", whose timestamp is in the future",
                  part->name.topic, part->name.partition, repl__batch_base_offset(batch));
    return part->log ? keep_early_records(work, part, batch, err) : 0;
}

static bool is_reversed(const repl__restored_part *part, const uint8_t *batch)
{
    if (!part->reversals.length || !repl__batch_is_control(batch))
        return false;
    for (size_t at = 0; at < part->reversals.length; at += sizeof(int64_t))
        if (repl__load_i64(part->reversals.data + at) == repl__batch_base_offset(batch))
            return true;
    return false;
}

static int reverse(repl__restored_part *part, const uint8_t *commit, repl_error *err)
{
    uint8_t marker[REPL__MARKER_BYTES];
    int type = 0;
    int32_t coordinator_epoch = 0;
    int rc = repl__marker_read(commit, &type, &coordinator_epoch, err);
    if (rc)
        return rc;
    repl__marker_write(marker, repl__batch_producer_id(commit), repl__batch_producer_epoch(commit),
                       false, coordinator_epoch, repl__batch_max_timestamp(commit));
    repl__batch_stamp(marker, repl__batch_base_offset(commit), repl__batch_leader_epoch(commit));
    part->next = repl__batch_next_offset(commit);
    return repl_log_replicate(part->log, marker, sizeof marker, err);
}

static int store(repl_restore *work, repl__restored_part *part, const uint8_t *data, size_t length,
                 int64_t next_offset, repl_error *err)
{
    int rc = part->log && length ? repl_log_replicate(part->log, data, length, err) : 0;
    if (rc || !length)
        return rc;
    part->next = next_offset;
    part->bytes_taken += length;
    work->info.bytes_done += length;
    work->info.bytes_total = REPL__MAX(work->info.bytes_total, work->info.bytes_done);
    if (work->options.progress) {
        repl__callback_begin(work->engine);
        work->options.progress(work->options.user, &work->info);
        repl__callback_end(work->engine);
    }
    return part->log && part->info.hole_offset >= 0
               ? repl__restore_note_hole(part->log, part->info.hole_offset, err)
               : 0;
}

int repl__part_take(repl_restore *work, repl__restored_part *part, const uint8_t *data,
                    size_t length, int64_t end_offset, repl_error *err)
{
    size_t run = 0;
    size_t at = 0;
    int64_t next_offset = part->next;
    end_offset = REPL__MIN(end_offset, part->limit);
    for (size_t size; repl__batch_frame(data + at, length - at, &size) == REPL__BATCH_GOOD;
         at += size) {
        const uint8_t *batch = data + at;
        if (repl__batch_next_offset(batch) <= part->next) {
            run = at + size;
            continue;
        }
        bool is_late = repl__batch_max_timestamp(batch) > work->until_ms;
        if (!is_late && repl__batch_next_offset(batch) > end_offset)
            break;
        if (is_late || is_reversed(part, batch)) {
            int rc = store(work, part, data + run, at - run, next_offset, err);
            if (rc || is_late)
                return rc || repl__batch_base_offset(batch) > end_offset
                           ? rc
                           : cut(work, part, batch, err);
            if ((rc = reverse(part, batch, err)))
                return rc;
            run = at + size;
        }
        if (!part->remote && repl__batch_is_v2(batch))
            part->skipped += REPL__MAX(repl__batch_base_offset(batch) - next_offset, 0);
        next_offset = repl__batch_next_offset(batch);
    }
    return store(work, part, data + run, at - run, next_offset, err);
}

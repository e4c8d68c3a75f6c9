/* Writes a remote partition into a local log, as a follower would. The log makes its own indexes,
 * epochs and producer state, so overlapping segments and doubtful indexes do not matter, and a
 * restore that was cut short goes on from the log's end. */
#include <inttypes.h>

#include "inspect/restore/state.h"
#include "log/abort_marker.h"
#include "log/index.h"

/* A restore only appends, so a later run neither meets nor fills a hole that it has passed. This
 * cursor of the target stands somewhere after the hole, so that the run can still report it. */
#define HOLE_CURSOR "repl.restore.hole"

static int check_target(const repl__tier_contents *source, repl_log *target, repl_error *err)
{
    const repl_uuid *id = repl__log_topic_id(target);
    const repl__log_offsets *offsets = repl__log_offsets_of(target);
    bool is_empty = offsets->local_start == offsets->end;
    if (source->log == target)
        return repl__fail(err, REPL_EINVAL, "the target is the attached log");
    if (repl__uuid_is_zero(id) ? !is_empty : !repl__uuid_equal(id, source->topic_id))
        return repl__fail(err, REPL_EEXIST, "%s holds another topic than the one in the tier",
                          repl__log_path(target));
    if (offsets->start < offsets->local_start)
        return repl__fail(err, REPL_EEXIST, "%s starts in a tier, and a restore only appends",
                          repl__log_path(target));
    int64_t last = REPL__MIN(offsets->end, source->end) - 1;
    if (last < REPL__MAX(source->start, offsets->start) ||
        repl__epochs_at(repl__log_epochs(target), last) == repl__epochs_at(source->epochs, last))
        return 0;
    return repl__fail_at(err, REPL_EEXIST, repl__log_path(target), -1, last,
                         "its history differs from the tier's");
}

int repl__restore_begin_log(repl_tier_log *remote, const repl__tier_contents *source,
                            repl_log *target, repl_error *err)
{
    const repl__log_offsets *offsets = repl__log_offsets_of(target);
    int rc = check_target(source, target, err);
    if (rc)
        return rc;
    if (repl__uuid_is_zero(repl__log_topic_id(target)))
        repl__log_set_topic_id(target, source->topic_id);
    if (offsets->start == offsets->end && offsets->end < source->start &&
        (rc = repl_log_reset(target, source->start, err)))
        return rc;
    const repl__salvage_plan plan = {.offset = REPL__MAX(source->start, offsets->end),
                                     .target_start =
                                         offsets->start == offsets->end ? source->start : 0};
    return repl__salvage_start(remote, &plan, err);
}

/* The next open transaction whose ABORT marker was lost, and where that marker goes. With no index
 * to ask, any of them may have been aborted. */
static const repl__producer *next_aborted(const repl__salvaged *loss, const repl_log *target,
                                          int64_t *offset)
{
    const repl__producers *producers = repl__log_producers(target);
    *offset = REPL__MAX(loss->lost_start, repl__log_offsets_of(target)->end);
    if (!loss->knows_aborts)
        return *offset < loss->lost_end ? producers->oldest_open : NULL;
    for (size_t at = 0; at + REPL__ABORT_ENTRY_BYTES <= loss->aborts.length;
         at += REPL__ABORT_ENTRY_BYTES) {
        repl__abort aborted;
        if (!repl__abort_decode(loss->aborts.data + at, &aborted) ||
            aborted.marker_offset < *offset || aborted.marker_offset >= loss->lost_end)
            continue;
        const repl__producer *producer = repl__producers_find(producers, aborted.producer_id);
        if (producer && producer->txn_first_offset >= 0) {
            *offset = aborted.marker_offset;
            return producer;
        }
    }
    return NULL;
}

/* Without its marker, an aborted transaction would be committed by its producer's next one. */
int repl__restore_replace_markers(const repl__salvaged *loss, repl_log *target, repl_error *err)
{
    int rc = 0;
    int64_t offset = 0;
    for (const repl__producer *producer; !rc && (producer = next_aborted(loss, target, &offset));) {
        uint8_t marker[REPL__MARKER_BYTES];
        repl__log_draft_abort(target, producer, offset, marker);
        rc = repl_log_replicate(target, marker, sizeof marker, err);
    }
    return rc;
}

/* 0 if there is none. */
static int64_t noted_hole(const repl_log *target)
{
    int64_t offset = 0;
    (void)repl_log_get_cursor(target, HOLE_CURSOR, &offset, NULL);
    return offset > repl__log_offsets_of(target)->start ? offset : 0;
}

int repl__restore_note_hole(repl_log *target, int64_t first_lost, repl_error *err)
{
    int64_t end = repl__log_offsets_of(target)->end;
    bool is_news = first_lost < end && !noted_hole(target);
    return is_news ? repl_log_set_cursor(target, HOLE_CURSOR, end, err) : 0;
}

int repl__restore_check_holes(const repl_log *target, repl_error *err)
{
    if (!noted_hole(target))
        return 0;
    return repl__fail(err, REPL_ECORRUPT,
                      "an earlier restore into %s passed over lost records below offset %" PRId64
                      "; to try them again, restore into an empty directory",
                      repl__log_path(target), noted_hole(target));
}

static int copy_pieces(repl_tier_log *remote, repl_log *target, repl_error *err)
{
    const repl__salvaged *piece = NULL;
    int rc;
    while (!(rc = repl__restore_note_hole(target, repl__salvage_first_lost(remote), err)) &&
           !(rc = repl__salvage_peek(remote, &piece, err))) {
        rc = piece->batches.length
                 ? repl_log_replicate(target, piece->batches.data, piece->batches.length, err)
                 : repl__restore_replace_markers(piece, target, err);
        if (rc)
            return rc;
        repl__salvage_take(remote);
    }
    return rc == REPL_EEND ? 0 : rc;
}

static int restore(repl_tier_log *remote, repl_log *target, repl_error *err)
{
    repl__tier_contents source;
    int rc = repl__tier_contents_of(remote, &source, err);
    if (rc || (rc = repl_log_status(target, err)))
        return rc;
    if (!repl__salvage_of(remote))
        rc = repl__restore_begin_log(remote, &source, target, err);
    if (rc || (rc = copy_pieces(remote, target, err)))
        return rc;
    repl__log_raise_start(target, repl__salvage_of(remote)->target_start);
    if ((rc = repl_log_sync(target, err)) || (rc = repl__salvage_result(remote, err)))
        return rc;
    return repl__restore_check_holes(target, err);
}

int repl_tier_log_restore(repl_tier_log *remote, repl_log *target, repl_error *err)
{
    if (!remote || !target)
        return repl__fail(err, REPL_EINVAL, "the tier's log or the target is NULL");
    repl_engine *engine = repl__tier_engine(remote);
    int rc = repl__log_permits(target, REPL__ACCESS_OWN, err);
    if (rc || (rc = repl__enter(engine, err)))
        return rc;
    while ((rc = restore(remote, target, err)) == REPL_EAGAIN && repl__settle(engine))
        continue;
    if (rc != REPL_EAGAIN)
        repl__salvage_stop(remote);
    return repl__leave(engine, rc);
}

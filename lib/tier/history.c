/* Whether a leader's log and its tier are one history, and what to do when the tier has more of it.
 *
 * A log may have been put back from a copy, have lost files, or have been started again at a later
 * offset. None of that is a decision to delete, so the tier keeps what the log lacks. */
#include <inttypes.h>

#include "tier/state.h"

repl__stretch repl__overlap(const repl_tier_log *remote, repl__remote_segment *segment)
{
    repl__lineage lineage = repl__lineage_of(remote);
    int64_t start = REPL__MAX(segment->facts.start, lineage.local_start);
    if (segment->facts.end <= start || !repl__segment_readable(&remote->catalog, segment))
        return (repl__stretch){segment, start, start};
    return (repl__stretch){segment, start, repl__segment_agreement(segment, &lineage)};
}

/* Two copies with the same last batch are taken to be the same below it. */
repl__stretch repl__unproven_batch(const repl_tier_log *remote)
{
    repl__stretch last = {0};
    for (size_t i = 0; i < remote->catalog.count; i++) {
        repl__stretch shared = repl__overlap(remote, remote->catalog.segments[i]);
        if (shared.start < shared.end && shared.end > last.end && !shared.segment->damaged)
            last = shared;
    }
    if (!last.segment || last.segment->differs || last.segment->matched_end >= last.end)
        return (repl__stretch){0};
    return (repl__stretch){last.segment, last.end - 1, last.end};
}

int repl__history_fault(const repl_tier_log *remote, repl_error *err)
{
    for (size_t i = 0; i < remote->catalog.count; i++) {
        repl__remote_segment *segment = remote->catalog.segments[i];
        repl__stretch shared =
            segment->differs ? repl__overlap(remote, segment) : (repl__stretch){0};
        if (shared.start < shared.end)
            return repl__fail(err, REPL_EEXIST,
                              "the tier has other records than the log in offsets %" PRId64
                              " to %" PRId64
                              ", so both are kept; was the log put back from an older copy?",
                              shared.start, shared.end - 1);
    }
    return 0;
}

int repl__history_prove(repl_tier_log *remote, repl_error *err)
{
    for (;;) {
        int rc = remote->proof ? repl__comparison_run(&remote->proof, err) : 0;
        if (rc)
            return rc;
        repl__stretch batch = repl__unproven_batch(remote);
        if (!batch.segment)
            return repl__history_fault(remote, err);
        rc = repl__comparison_start(&remote->proof, remote, batch, NULL, &remote->survey.task, err);
        if (rc)
            return rc;
    }
}

void repl__history_forget(repl_tier_log *remote)
{
    for (size_t i = 0; i < remote->catalog.count; i++) {
        remote->catalog.segments[i]->matched_end = 0;
        remote->catalog.segments[i]->differs = false;
    }
}

/* A leader's own segments fit its log. One that does not, and is of its epoch or a later one, is
 * the work of another leader. */
int repl__check_not_behind(const repl_tier_log *remote, repl_error *err)
{
    repl__lineage lineage = repl__lineage_of(remote);
    for (size_t i = 0; i < remote->catalog.count; i++) {
        const repl__remote_segment *segment = remote->catalog.segments[i];
        const repl__facts *facts = &segment->facts;
        bool may_be_foreign =
            facts->end > lineage.end || facts->writer_epoch >= repl__writer_epoch(remote);
        if (may_be_foreign && repl__segment_readable(&remote->catalog, segment) &&
            repl__segment_agreement(segment, &lineage) < facts->end)
            return repl__fail(err, REPL_ELOCKED,
                              "the tier has records up to offset %" PRId64 ", from a leader with "
                              "epoch %" PRId32 ", that this log lacks, so nothing there expires",
                              facts->end - 1, facts->writer_epoch);
    }
    return 0;
}

const repl__facts *repl__floor_ahead(const repl_tier_log *remote)
{
    for (size_t i = 0; i < remote->catalog.floor_count; i++) {
        const repl__facts *floor = &remote->catalog.floors[i].facts;
        if (floor->writer_epoch >= repl__writer_epoch(remote) &&
            floor->start > repl__log_offsets_of(remote->log)->start)
            return floor;
    }
    return NULL;
}

/* Only a decision puts the start inside a local segment. */
int64_t repl__announced_start(const repl_log *log)
{
    int64_t start = repl__log_offsets_of(log)->start;
    return start > repl__log_first_base(log) ? start : repl__log_tier_marks(log)->announced_start;
}

int repl__history_adopt(repl_tier_log *remote, repl_error *err)
{
    const repl__catalog *catalog = &remote->catalog;
    repl__lineage lineage = repl__lineage_of(remote);
    const repl__facts *floor = repl__newest_floor(catalog);
    int64_t least = REPL__MAX(repl__announced_start(remote->log), floor ? floor->start : 0);
    if (lineage.start <= least || remote->place.layout != REPL_TIER_LAYOUT_LIBREPL)
        return 0;
    /* An empty log has no epoch to tell which of the tier's segments lead up to it. */
    if (!lineage.epochs->count) {
        remote->watcher.mask |= REPL__LOG_END;
        return 0;
    }
    repl__epochs epochs = {0};
    int64_t start = lineage.start;
    int rc = repl__epochs_copy(&epochs, catalog->mem, lineage.epochs);
    if (!rc)
        rc = repl__catalog_trace_back(catalog, &epochs, &start, least, lineage.end);
    if (!rc && start < lineage.start) {
        repl__say(remote->engine, REPL_LEVEL_WARNING,
                  "%s-%" PRId32 ": the log began at offset %" PRId64
                  ", but the tier holds it from %" PRId64 " on, so it starts there",
                  remote->place.name.topic, remote->place.name.partition, lineage.start, start);
        repl__log_lower_start(remote->log, start, &epochs);
    }
    repl__epochs_release(&epochs, catalog->mem);
    return rc ? repl__fail_memory(err) : 0;
}

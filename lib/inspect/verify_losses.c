/* Finds the records that a partition has lost, at its start, between its segments and at its end.
 * No remedy raises the start: a follower, mirror or tier would delete its good copy to match. */
#include <inttypes.h>

#include "inspect/verifier.h"

static int accept_gap(repl__verified_log *log, int64_t first, int64_t last, repl_error *err)
{
    return repl__ranges_add(&log->gaps_to_accept, &log->verifier->env->mem, first, last, err);
}

static bool record_fits(const repl__verified_log *log)
{
    const repl__anchor *synced = &log->resume.synced;
    for (size_t i = 0; i < log->segment_count; i++) {
        if (log->segments[i].base_offset == synced->base_offset)
            return log->segments[i].length >= synced->position;
    }
    return false;
}

int repl__verify_weigh_evidence(repl__verified_log *log, repl_error *err)
{
    repl__evidence *evidence = &log->evidence;
    *evidence = (repl__evidence){.dir = {log->verifier->env, log->dir},
                                 .listing = &log->listing,
                                 .clean = log->clean,
                                 .recovery_point = log->checkpoints[REPL__RECOVERY_POINTS],
                                 .checkpointed_start = log->checkpoints[REPL__START_OFFSETS],
                                 .cleaned_offset = log->checkpoints[REPL__DIRTY_OFFSETS]};
    int rc = repl__evidence_gather(evidence, &log->resume, &log->saved_epochs, &log->topic_id, err);
    if (rc)
        return rc;
    log->may_lack_records =
        evidence->cleaned_offset >= 0 || evidence->compacted_here || evidence->staged;
    log->synced_offset = evidence->synced_offset;
    log->checkpoints[REPL__START_OFFSETS] = evidence->start_offset;
    bool fits = log->resume.sequence && record_fits(log);
    if (!fits && !evidence->record_holds)
        log->resume = REPL__RESUME_INIT;
    int64_t scanned_from = log->synced_offset < 0 ? INT64_MAX : log->synced_offset;
    if (fits && log->resume.flags & REPL__RESUME_OPEN)
        scanned_from = log->resume.synced.base_offset;
    for (size_t i = 0; i < log->segment_count && log->segments[i].base_offset <= scanned_from; i++)
        log->trusted_offset = log->segments[i].base_offset;
    if (log->clean)
        log->trusted_offset = INT64_MAX;
    return 0;
}

static void end_log_at(repl__verified_log *log, const repl__loss *loss)
{
    log->ended = true;
    log->next_offset = loss->first;
    for (size_t i = 0; i < log->segment_count; i++)
        log->segments[i].drop |= log->segments[i].base_offset > loss->last;
    while (log->edit_count && log->segments[log->edits[log->edit_count - 1].segment].drop)
        log->edit_count--;
}

static int report_gap(repl__verified_log *log, const repl__loss *loss, repl_error *err)
{
    repl_finding finding = REPL__FINDING(REPL_FINDING_DAMAGE, "gap", log->dir);
    finding.first_offset = loss->first;
    finding.last_offset = loss->last;
    finding.remedy = repl__verify_cuts(log)
                         ? "end the log here, and keep the later segments aside"
                         : "record the gap as known, so that the log is served with it";
    repl__verify_report(log->verifier, log, finding, "these offsets are missing: %s", loss->cause);
    if (loss->last < log->snapshot_end)
        return 0;
    if (!repl__verify_cuts(log))
        return accept_gap(log, loss->first, loss->last, err);
    end_log_at(log, loss);
    return 0;
}

/* Batches that were overwritten leave the file as long as it was, so only the good bytes count. */
static uint64_t good_length(const repl__verified_log *log, size_t segment)
{
    uint64_t length = log->segments[segment].length;
    for (size_t i = 0; i < log->edit_count; i++) {
        if (log->edits[i].segment == segment && !log->edits[i].is_patch)
            length -= REPL__MIN(length, log->edits[i].length);
    }
    return length;
}

int repl__verify_gaps(repl__verified_log *log, repl_error *err)
{
    if (!log->segment_count || log->verifier->only_path)
        return 0;
    repl__loss loss = repl__evidence_judge_start(&log->evidence, log->segments[0].base_offset);
    /* A metadata log needs nothing from before its snapshot. */
    if (loss.last < log->snapshot_end && log->snapshot_end && !log->evidence.record_holds)
        loss.cause = NULL;
    log->lost_start = loss.cause ? loss.first : -1;
    int rc = loss.cause ? report_gap(log, &loss, err) : 0;
    for (size_t i = 0, before = 0;
         i < log->gaps.count && !rc &&
         !(loss.cause && repl__verify_cuts(log) && loss.last >= log->snapshot_end);
         i++) {
        loss = (repl__loss){log->gaps.items[i].first, log->gaps.items[i].last, NULL};
        while (log->segments[before + 1].base_offset <= loss.last)
            before++;
        const repl__verified_segment *segment = &log->segments[before];
        rc = repl__evidence_judge_gap(&log->evidence, segment->base_offset,
                                      good_length(log, before), &loss, err);
        if (!rc && loss.cause)
            rc = report_gap(log, &loss, err);
    }
    return rc;
}

static int report_lost_end(repl__verified_log *log, int64_t first, repl_error *err)
{
    repl_finding finding = REPL__FINDING(REPL_FINDING_DAMAGE, "missing-records", log->dir);
    finding.first_offset = first;
    finding.last_offset = log->synced_offset - 1;
    finding.remedy = repl__verify_cuts(log)
                         ? "lower the checkpoints to the log's end"
                         : "go on after these offsets, so that none is given out twice";
    repl__verify_report(log->verifier, log, finding, "these offsets were synced, but are gone");
    if (!log->segment_count)
        log->lost_start = first;
    return repl__verify_cuts(log) ? 0 : accept_gap(log, first, finding.last_offset, err);
}

int repl__verify_lost_folder(repl__verified_log *log, bool exists, repl_error *err)
{
    int64_t start = REPL__MAX(log->checkpoints[REPL__START_OFFSETS], 0);
    int64_t end =
        REPL__MAX(log->checkpoints[REPL__RECOVERY_POINTS], log->checkpoints[REPL__WATERMARKS]);
    repl_finding finding = REPL__FINDING(REPL_FINDING_DAMAGE, "missing-partition", log->dir);
    if (start < end) {
        finding.first_offset = start;
        finding.last_offset = end - 1;
    }
    finding.remedy = repl__verify_cuts(log)
                         ? "drop it from the checkpoints, so that it can begin again"
                         : "create it empty, and go on after the checkpointed offsets";
    repl__verify_report(log->verifier, log, finding,
                        "the checkpoints list this partition, but its folder is %s",
                        exists ? "empty" : "missing");
    log->forgets = repl__verify_cuts(log);
    log->next_offset = log->lost_start = start;
    log->evidence.start_mark = -1;
    if (log->forgets || start >= end)
        return 0;
    log->synced_offset = log->restart_offset = end;
    return accept_gap(log, start, end - 1, err);
}

int repl__verify_end(repl__verified_log *log, repl_error *err)
{
    int64_t start = log->checkpoints[REPL__START_OFFSETS];
    if (!log->segment_count)
        log->next_offset = REPL__MAX(log->evidence.floor, 0);
    int64_t end = log->next_offset;
    if (end < 0 || log->ended)
        return 0;
    int64_t explained = REPL__MAX(end, log->lost_through + 1);
    if (end < log->synced_offset && !repl__verify_cuts(log))
        log->restart_offset = log->synced_offset;
    if (explained < log->synced_offset)
        return report_lost_end(log, explained, err);
    if (log->ends_in_journal)
        explained = REPL__MAX(explained, log->replay.synced_offset);
    if (explained < start && log->verifier->summary.segments && log->segments[0].length) {
        repl_finding finding = REPL__FINDING(REPL_FINDING_DAMAGE, "bad-start", log->dir);
        finding.remedy = "drop the checkpointed start offset, and keep the files";
        log->drop_start_offset = true;
        repl__verify_report(log->verifier, log, finding,
                            "the checkpointed start offset %" PRId64 " is past the end %" PRId64
                            "; Kafka would delete the whole log",
                            start, end);
    } else if (explained < log->checkpoints[REPL__WATERMARKS]) {
        repl_finding finding = REPL__FINDING(REPL_FINDING_NOTE, "watermark", log->dir);
        finding.first_offset = explained;
        finding.last_offset = log->checkpoints[REPL__WATERMARKS] - 1;
        repl__verify_report(log->verifier, log, finding,
                            "the checkpointed high watermark is past the log's end; another "
                            "replica may hold these offsets");
    }
    return 0;
}

/* One try at bringing a read-only log up to date. It finds the losses that a writer's load would.
 */
#include <inttypes.h>

#include "log/abort_counts.h"
#include "log/read_only/state.h"

static int fail_for(const repl_log *log, repl__loss loss, repl_error *err)
{
    return repl__fail_at(err, REPL_ECORRUPT, log->dir.path, -1, loss.first,
                         "the offsets from there to %" PRId64 " are missing: %s", loss.last,
                         loss.cause);
}

/* Marks the new segments whose .txnindex is shorter than librepl left it. */
static int check_abort_counts(repl_log *log, repl_error *err)
{
    repl__buffer content = repl__buffer_on(&log->dir.env->mem);
    repl__cursor in;
    int rc = repl__dir_read_sealed(&log->dir, REPL__ABORT_COUNTS_FILE, &content, &in, err);
    int64_t base_offset;
    uint32_t count;
    while (!rc && repl__abort_counts_next(&in, &base_offset, &count)) {
        const repl__segment *segment = repl__segments_find(&log->segments, base_offset);
        repl__seen_segment *seen =
            segment ? &log->read_only->seen[segment - log->segments.items] : NULL;
        if (!seen || seen->indexer || seen->judged_base)
            continue;
        repl__segment counted = *segment;
        rc = repl__segment_count_entries(&log->dir, &counted, err);
        seen->needs_scan |= rc || counted.entries[REPL__ABORT_INDEX] < count;
        rc = rc == REPL_ENOTFOUND ? 0 : rc;
    }
    repl__buffer_release(&content);
    return rc == REPL_ENOTFOUND || rc == REPL_ECORRUPT ? 0 : rc;
}

static int inspect(repl_log *log, size_t index, int64_t *end_offset, repl_error *err)
{
    repl__segment *segment = &log->segments.items[index];
    repl__inspection inspection = repl__log_inspection(log, index);
    char path[REPL__PATH_BYTES];
    repl__fd fd;
    int rc = repl__part_open(&log->dir, segment->base_offset, REPL__PART_LOG, 0, &fd, path, err);
    if (!rc)
        rc = repl__segment_inspect(&log->dir, segment, &fd, &inspection, err);
    repl__fd_close(&fd);
    *end_offset = inspection.end.next_offset;
    return rc;
}

static int judge_segment(repl_log *log, size_t index, repl__evidence *evidence, repl_error *err)
{
    const repl__segment *segment = &log->segments.items[index];
    repl__seen_segment *seen = &log->read_only->seen[index];
    repl__seen_drop_replaced(log, index);
    repl__loss loss = {segment[1].base_offset, 0, NULL};
    int rc = 0;
    if (!seen->indexer && !seen->needs_scan && seen->judged_base != segment[1].base_offset &&
        !repl__evidence_vouches(evidence, segment->base_offset, segment->size,
                                segment[1].base_offset))
        rc = inspect(log, index, &loss.first, err);
    if (rc == REPL_ECORRUPT || (!rc && !seen->indexer && seen->needs_scan))
        rc = repl__scan_sealed(log, index, err);
    if (rc || seen->judged_base == segment[1].base_offset)
        return rc;
    loss.first = seen->indexer ? seen->end_offset : loss.first;
    loss.last = segment[1].base_offset - 1;
    if (evidence->synced_offset < 0 || loss.first < evidence->synced_offset)
        rc = repl__evidence_judge_gap(evidence, segment->base_offset, segment->size, &loss, err);
    if (rc || loss.cause)
        return rc ? rc : fail_for(log, loss, err);
    seen->judged_base = segment[1].base_offset;
    return 0;
}

static int judge(repl_log *log, repl__log_facts *facts, repl_error *err)
{
    repl__evidence *evidence = &facts->evidence;
    repl__loss loss = repl__evidence_judge_start(evidence, repl__log_first_base(log));
    int64_t end = log->read_only->replay.tip.next_offset;
    if (!loss.cause && end < evidence->synced_offset)
        loss = (repl__loss){end, evidence->synced_offset - 1,
                            "they were synced, but the log ends before them"};
    if (loss.cause)
        return fail_for(log, loss, err);
    int rc =
        repl__log_facts_list(facts, REPL__ABORT_COUNTS_FILE) ? check_abort_counts(log, err) : 0;
    for (size_t i = 0; !rc && i + 1 < log->segments.count; i++)
        rc = judge_segment(log, i, evidence, err);
    return rc;
}

static void set_offsets(repl_log *log, const repl__log_facts *facts)
{
    const repl__evidence *evidence = &facts->evidence;
    repl__replay *replay = &log->read_only->replay;
    repl__log_offsets *offsets = &log->offsets;
    int64_t first_base = repl__log_first_base(log);
    int64_t end = replay->tip.next_offset;
    int64_t start = evidence->start_offset <= end ? evidence->start_offset : -1;
    offsets->end = end;
    offsets->local_start = REPL__MAX(start, first_base);
    offsets->start = evidence->tiered && start >= 0 ? start : offsets->local_start;
    offsets->durable_start = offsets->start;
    int64_t journaled = REPL__MIN(log->read_only->journaled_offset, end);
    offsets->durable =
        REPL__MAX(REPL__MAX(evidence->synced_offset, journaled), offsets->local_start);
    int64_t watermark = facts->is_replicated ? REPL__MIN(facts->watermark, end) : end;
    offsets->watermark = REPL__MAX(watermark, offsets->local_start);
    repl__producers_settle(&replay->producers, offsets->watermark);
    int64_t unstable = repl__producers_first_unstable(&replay->producers);
    int64_t stable = unstable < 0 ? offsets->watermark : REPL__MIN(unstable, offsets->watermark);
    offsets->stable = REPL__MAX(stable, offsets->start);
}

static int publish(repl_log *log, repl__log_facts *facts, repl_error *err)
{
    const repl_allocator *mem = &log->dir.env->mem;
    /* The writer's epoch file is only as new as its last sync. */
    const repl__epochs *scanned = &log->read_only->replay.epochs;
    for (size_t i = 0; i < scanned->count; i++) {
        const repl__epoch_entry *entry = &scanned->entries[i];
        if (entry->epoch > repl__epochs_newest(&facts->epochs) &&
            repl__epochs_assign(&facts->epochs, mem, entry->epoch, entry->start_offset))
            return repl__fail_memory(err);
    }
    set_offsets(log, facts);
    const repl__epochs old_epochs = log->epochs;
    const repl__buffer old_cursors = log->read.cursors;
    log->epochs = facts->epochs;
    log->read.cursors = facts->cursors;
    facts->epochs = old_epochs;
    facts->cursors = old_cursors;
    if (log->offsets.end < INT64_MAX)
        repl__epochs_cut_end(&log->epochs, log->offsets.end + 1);
    repl__cursors_lower(log, log->offsets.end);
    log->topic_id = facts->topic_id;
    log->total_bytes = 0;
    for (size_t i = 0; i < log->segments.count; i++)
        log->total_bytes += log->segments.items[i].size;
    return 0;
}

int repl__refresh_once(repl_log *log, repl_error *err)
{
    repl__log_facts facts;
    int rc = repl__log_facts_read(log, &facts, err);
    if (!rc)
        rc = repl__seen_update(log, &facts, err);
    if (!rc)
        rc = repl__scan_tail(log, &facts, err);
    if (!rc)
        rc = judge(log, &facts, err);
    if (!rc)
        rc = publish(log, &facts, err);
    repl__log_facts_release(log, &facts);
    return rc;
}

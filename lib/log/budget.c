/* repl.disk.max.bytes. A log counts for its segments, their indexes, and an upper estimate of its
 * snapshots and its small files. Deleted segments count until their files are gone.
 *
 * Compaction writes a copy before it frees anything, so appends leave it room: a full log could
 * otherwise never shrink. So may a replica's truncation, and it gets the same room. */
#include <inttypes.h>

#include "log/state.h"

#define BYTES_PER_LOG 2048
#define BYTES_PER_SEGMENT 64
#define SNAPSHOT_BYTES_PER_PRODUCER 46
/* The resume record holds all of a producer's batches, and exists twice while it is replaced. */
#define RECORD_ENTRIES_PER_PRODUCER (2 * REPL__PRODUCER_BATCHES + 2)
/* A compacted copy can be longer than its input, and has indexes of its own. */
#define COPY_GROWTH 2
#define RECLAIM_EVERY_MS 1000

/* -1 for none. */
static int64_t cap_of(const repl_log *log)
{
    return log->disk.budget->is_unlimited ? -1 : repl__setting(log->engine, REPL__DISK_MAX_BYTES);
}

void repl__disk_budget_init(repl__disk_budget *budget)
{
    *budget = (repl__disk_budget){.next_reclaim_ms = INT64_MIN};
    repl__list_init(&budget->logs);
    repl__list_init(&budget->waiters);
}

void repl__budget_join(repl_log *log, repl__disk_budget *budget)
{
    repl__disk_budget_init(&log->disk.own_budget);
    log->disk.budget = budget ? budget : &log->disk.own_budget;
    log->disk.budget->log_count++;
    repl__list_append(&log->disk.budget->logs, &log->disk.link);
}

void repl__budget_wake_all(repl_engine *engine, repl__disk_budget *budget)
{
    REPL__LIST_EACH (link, &budget->waiters)
        repl__task_post(engine, REPL__OWNER(link, repl__task, link));
}

void repl__budget_wake(repl_log *log)
{
    repl__budget_wake_all(log->engine, log->disk.budget);
}

void repl__budget_leave(repl_log *log)
{
    repl__disk_budget *budget = log->disk.budget;
    budget->used_bytes -= log->disk.bytes;
    budget->freeing_bytes -= log->retention.doomed_bytes;
    budget->log_count--;
    budget->copier_count -= log->disk.counts_as_copier;
    repl__unlink(&log->disk.link);
    repl__budget_wake(log);
}

static uint64_t with_indexes(const repl_log *log, uint64_t bytes)
{
    uint64_t spacing = (uint64_t)repl__log_option(log, REPL__INDEX_INTERVAL_BYTES);
    spacing = REPL__MAX(spacing, REPL__BATCH_HEADER_BYTES);
    return bytes + bytes * (REPL__OFFSET_ENTRY_BYTES + REPL__TIME_ENTRY_BYTES) / spacing;
}

uint64_t repl__budget_footprint(const repl_log *log)
{
    uint64_t index_bytes = log->disk.closed_index_bytes;
    if (log->segments.count)
        index_bytes += repl__segment_index_bytes(repl__log_active(log));
    for (int kind = 0; kind < REPL__INDEX_KINDS; kind++)
        index_bytes += log->active.indexer.pending[kind].length;
    uint64_t snapshot_bytes = (uint64_t)log->producers.count * SNAPSHOT_BYTES_PER_PRODUCER;
    return BYTES_PER_LOG + log->total_bytes + index_bytes + 2 * log->read.cursors.length +
           log->segments.count * (BYTES_PER_SEGMENT + snapshot_bytes) +
           RECORD_ENTRIES_PER_PRODUCER * snapshot_bytes;
}

void repl__budget_count_indexes(repl_log *log)
{
    log->disk.closed_index_bytes = 0;
    for (size_t i = 0; i + 1 < log->segments.count; i++)
        log->disk.closed_index_bytes += repl__segment_index_bytes(&log->segments.items[i]);
}

static bool is_compacted(const repl_log *log)
{
    return repl__log_option(log, REPL__CLEANUP_POLICY) & REPL__POLICY_COMPACT;
}

uint64_t repl__budget_segment_bytes(const repl_log *log)
{
    int64_t most_bytes = repl__log_option(log, REPL__SEGMENT_BYTES);
    int64_t cap = cap_of(log);
    if (cap < 0)
        return (uint64_t)most_bytes;
    int64_t share = cap / REPL__SEGMENTS_PER_CAP / (is_compacted(log) ? COPY_GROWTH : 1);
    return (uint64_t)REPL__MIN(most_bytes, share);
}

uint64_t repl__budget_begin_copy(repl_log *log, uint64_t first_input_bytes)
{
    repl__budget_end_copy(log); /* The last group's promise, which a truncation may wait for. */
    int64_t setting = cap_of(log);
    if (setting < 0)
        return UINT64_MAX;
    repl__disk_budget *budget = log->disk.budget;
    uint64_t cap = (uint64_t)setting;
    uint64_t wanted = REPL__MAX(cap / REPL__SEGMENTS_PER_CAP, COPY_GROWTH * first_input_bytes);
    budget->copy_bytes =
        REPL__MIN(wanted, cap - REPL__MIN(budget->used_bytes + budget->cut_bytes, cap));
    return budget->copy_bytes;
}

void repl__budget_end_copy(repl_log *log)
{
    if (log->disk.budget->copy_bytes)
        repl__budget_wake(log);
    log->disk.budget->copy_bytes = 0;
}

bool repl__budget_begin_cut(repl_log *log, uint64_t bytes)
{
    int64_t cap = cap_of(log);
    repl__disk_budget *budget = log->disk.budget;
    uint64_t promised = budget->copy_bytes + budget->cut_bytes;
    /* With no other copy to wait for, refusing would keep a replica from ever following again. */
    if (cap >= 0 && promised && budget->used_bytes + promised + bytes > (uint64_t)cap) {
        repl__list_append(&budget->waiters, &log->pump.link);
        return false;
    }
    budget->cut_bytes += bytes;
    return true;
}

void repl__budget_end_cut(repl_log *log, uint64_t bytes)
{
    log->disk.budget->cut_bytes -= bytes;
    if (bytes)
        repl__budget_wake(log);
}

static void note_copier(repl_log *log)
{
    log->disk.budget->copier_count -= log->disk.counts_as_copier;
    log->disk.counts_as_copier = is_compacted(log) || log->controls_watermark;
    log->disk.budget->copier_count += log->disk.counts_as_copier;
}

void repl__budget_update(repl_log *log)
{
    note_copier(log);
    uint64_t bytes = repl__budget_footprint(log) + log->retention.doomed_bytes;
    log->disk.budget->used_bytes += bytes - log->disk.bytes;
    log->disk.bytes = bytes;
}

void repl__budget_freeing(repl_log *log, uint64_t bytes)
{
    log->retention.doomed_bytes += bytes;
    log->disk.budget->freeing_bytes += bytes;
}

void repl__budget_freed(repl_log *log)
{
    log->disk.budget->freeing_bytes -= log->retention.doomed_bytes;
    log->retention.doomed_bytes = 0;
    if (!repl__log_is_offline(log))
        repl__budget_update(log);
    repl__budget_wake(log);
}

/* The log whose first segment was written longest ago. Of two as old, a closed one goes first. */
static repl_log *find_oldest(const repl__disk_budget *budget)
{
    repl_log *oldest = NULL;
    REPL__LIST_EACH (link, &budget->logs) {
        repl_log *log = REPL__OWNER(link, repl_log, disk.link);
        if (!repl__log_is_ready(log) || !repl__log_may_delete(log, 0) ||
            (log->sync.failed && log->segments.items[0].base_offset >= log->sync.unsealed_base))
            continue;
        int64_t age =
            oldest ? oldest->segments.items[0].modified_ms - log->segments.items[0].modified_ms : 1;
        if (age > 0 || (age == 0 && log->segments.count > oldest->segments.count))
            oldest = log;
    }
    return oldest;
}

/* REPL_EAGAIN if the segment must be sealed first, and REPL_ENOSPC if none can go. */
static int drop_oldest(repl__disk_budget *budget, repl_error *err)
{
    repl_log *log = find_oldest(budget);
    if (!log)
        return REPL_ENOSPC;
    int rc = log->segments.count == 1 ? repl__log_roll(log, err) : 0;
    if (rc || log->segments.items[0].base_offset >= log->sync.unsealed_base)
        return rc ? rc : REPL_EAGAIN;
    if (!log->retention.tiered && repl__log_segment_end(log, 0) > log->offsets.start)
        repl__say(log->engine, REPL_LEVEL_WARNING,
                  "%s: dropping the records below offset %" PRId64
                  " to stay within repl.disk.max.bytes",
                  log->dir.path, repl__log_segment_end(log, 0));
    return repl__log_doom(log, 1) ? repl__fail_memory(err) : 0;
}

/* Whether some log is about to delete segments that are below its start or past retention. */
static bool is_about_to_free(const repl__disk_budget *budget)
{
    REPL__LIST_EACH (link, &budget->logs) {
        const repl_log *log = REPL__OWNER(link, repl_log, disk.link);
        if (log->retention.waits && !repl__log_is_offline(log) && !log->sync.failed &&
            (log->working || log->sync.wanted))
            return true;
    }
    return false;
}

void repl__budget_reclaim(repl_log *log)
{
    repl__disk_budget *budget = log->disk.budget;
    int64_t now_ms = repl__now_ms(log->engine);
    if (now_ms < budget->next_reclaim_ms)
        return;
    budget->next_reclaim_ms = now_ms + RECLAIM_EVERY_MS;
    REPL__LIST_EACH (link, &budget->logs) {
        repl_log *other = REPL__OWNER(link, repl_log, disk.link);
        if (repl__log_is_ready(other) && other->total_bytes)
            repl__log_retain(other);
    }
}

int repl__budget_admit(repl_log *log, size_t length, repl_error *err)
{
    int64_t setting = cap_of(log);
    if (setting < 0)
        return 0;
    repl__disk_budget *budget = log->disk.budget;
    uint64_t cap = (uint64_t)setting;
    note_copier(log);
    uint64_t spared = budget->copier_count ? cap / REPL__SEGMENTS_PER_CAP : 0;
    uint64_t needed = with_indexes(log, length) + BYTES_PER_SEGMENT +
                      REPL__MAX(spared, budget->copy_bytes + budget->cut_bytes);
    if (budget->used_bytes + needed <= cap)
        return 0;
    bool drops =
        repl__setting(log->engine, REPL__DISK_FULL_POLICY) == REPL__DISK_FULL_DROP_OLDEST &&
        needed + budget->log_count * (BYTES_PER_LOG + BYTES_PER_SEGMENT) <= cap;
    repl__budget_reclaim(log);
    int rc = repl__log_usable(log, err);
    if (rc)
        return rc;
    while (!rc && budget->used_bytes - budget->freeing_bytes + needed > cap) {
        if (drops)
            rc = drop_oldest(budget, err);
        else
            rc = is_about_to_free(budget) ? REPL_EAGAIN : REPL_ENOSPC;
    }
    if (rc == REPL_ENOSPC && repl__journal_give_room(log))
        rc = REPL_EAGAIN;
    if (rc == REPL_ENOSPC)
        return repl__fail(err, REPL_ENOSPC,
                          "%s: %zu more bytes would exceed repl.disk.max.bytes, which is %" PRId64,
                          log->dir.path, length, setting);
    if (rc && rc != REPL_EAGAIN)
        return rc;
    if (!repl__linked(&log->wake.link))
        repl__list_append(&budget->waiters, &log->wake.link);
    return repl__fail(err, REPL_EAGAIN, "room is being made within repl.disk.max.bytes");
}

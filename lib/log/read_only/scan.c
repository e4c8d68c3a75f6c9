/* Building indexes and transaction state in memory, for segments whose files do not have them. */
#include "log/producer_snapshot.h"
#include "log/read_only/state.h"
#include "log/scanner.h"

#define WINDOW_BYTES (256 << 10)

void repl__replay_release(repl__replay *replay, const repl_allocator *mem)
{
    repl__producers_release(&replay->producers);
    repl__epochs_release(&replay->epochs, mem);
}

int repl__anchor_holds(const repl__env *env, const char *path, const repl__anchor *anchor,
                       bool *holds, repl_error *err)
{
    *holds = !anchor->position;
    if (*holds)
        return 0;
    uint8_t header[REPL__BATCH_HEADER_BYTES] = {0};
    size_t length = REPL__MIN(sizeof header, anchor->batch_bytes);
    repl__fd fd;
    int rc = repl__fd_open(&fd, env, path, 0, err);
    if (!rc)
        rc = repl__fd_read(&fd, anchor->position - anchor->batch_bytes, header, length, err);
    repl__fd_close(&fd);
    *holds = !rc && repl__batch_crc(header) == anchor->batch_crc &&
             repl__batch_size(header) == anchor->batch_bytes &&
             repl__batch_next_offset(header) == anchor->next_offset &&
             repl__batch_leader_epoch(header) == anchor->batch_epoch;
    return rc == REPL_ENOTFOUND || rc == REPL_ECORRUPT ? 0 : rc;
}

/* Goes back from *index to a segment with the producer snapshot that a scan begins from. */
static int find_beginning(repl_log *log, size_t *index, repl__replay *replay, repl_error *err)
{
    repl__buffer content = repl__buffer_on(&log->dir.env->mem);
    int rc;
    for (;; --*index) {
        char path[REPL__PATH_BYTES];
        repl__replay_release(replay, &log->dir.env->mem);
        rc = repl__segment_path(path, log->dir.path, log->segments.items[*index].base_offset,
                                REPL__PART_SNAPSHOT, REPL__STAGE_LIVE, err);
        if (!rc)
            rc = repl__fs_read_file(log->dir.env, path, REPL__SNAPSHOT_MOST_BYTES, &content, err);
        if (!rc)
            rc = repl__producer_snapshot_parse(&replay->producers, content.data, content.length,
                                               err);
        if ((rc != REPL_ENOTFOUND && rc != REPL_ECORRUPT) || !*index)
            break;
    }
    repl__buffer_release(&content);
    return rc == REPL_ENOTFOUND || rc == REPL_ECORRUPT ? 0 : rc;
}

static int begin_segment(repl_log *log, size_t index, repl__replay *replay, repl_error *err)
{
    repl__segment *segment = &log->segments.items[index];
    repl__seen_segment *seen = &log->read_only->seen[index];
    repl__seen_reset(log, index);
    seen->indexer = repl__alloc(&log->dir.env->mem, sizeof *seen->indexer);
    if (!seen->indexer)
        return repl__fail_memory(err);
    *seen->indexer = repl__indexer_on(&log->dir.env->mem, segment->base_offset,
                                      (uint32_t)repl__log_option(log, REPL__INDEX_INTERVAL_BYTES));
    memset(segment->entries, 0, sizeof segment->entries);
    replay->tip = repl__anchor_at_base(segment->base_offset);
    return 0;
}

static int take_batch(repl_log *log, repl__indexer *indexer, repl__replay *replay,
                      const uint8_t *batch, repl_error *err)
{
    int32_t epoch = repl__batch_leader_epoch(batch);
    if (epoch > repl__epochs_newest(&replay->epochs) &&
        repl__epochs_assign(&replay->epochs, &log->dir.env->mem, epoch,
                            repl__batch_base_offset(batch)))
        return repl__fail_memory(err);
    if (repl__batch_producer_id(batch) >= 0) {
        repl__abort aborted;
        int rc = repl__producers_replay(&replay->producers, batch, &aborted, err);
        if (rc)
            return rc;
        if (aborted.producer_id >= 0)
            repl__indexer_add_abort(indexer, &aborted);
    }
    /* Old brokers let a segment's offsets outgrow its index. Such batches go without entries. */
    if (repl__batch_last_offset(batch) - indexer->base_offset > INT32_MAX)
        indexer->interval_bytes = UINT32_MAX;
    repl__indexer_add(indexer, batch, replay->tip.position);
    repl__anchor_pass(&replay->tip, batch);
    return 0;
}

/* A synced batch with a wrong CRC is passed, as a writer's load would not even read it: the read
 * that comes to it reports it. A marker cannot be, since it decides on other batches. */
static int next_batch(repl__scanner *scanner, const repl__replay *replay, int64_t synced_offset,
                      const uint8_t **batch, repl_error *err)
{
    const repl__anchor *tip = &replay->tip;
    int rc = repl__scanner_check(scanner, batch, err);
    if (rc == REPL_ECORRUPT && scanner->fault == REPL__BATCH_BAD_CRC &&
        tip->next_offset < synced_offset && !repl__scanner_skip(scanner, batch, NULL) &&
        !repl__batch_is_control(*batch))
        rc = 0;
    if (rc)
        return rc;
    int64_t last_offset = repl__batch_last_offset(*batch);
    if (repl__batch_base_offset(*batch) < tip->next_offset ||
        (replay->librepl_writes && last_offset - tip->base_offset > INT32_MAX))
        return repl__fail_at(err, REPL_ECORRUPT, scanner->fd->path, tip->position, -1,
                             "the batch's offset does not fit its place");
    return 0;
}

/* REPL_ECORRUPT if it stops at bytes that are no batch, which is for the caller to judge. */
static int scan_segment(repl_log *log, size_t index, repl__replay *replay, int64_t synced_offset,
                        repl_error *err)
{
    const repl__env *env = log->dir.env;
    repl__segment *segment = &log->segments.items[index];
    repl__seen_segment *seen = &log->read_only->seen[index];
    char path[REPL__PATH_BYTES];
    repl__fd fd = {0};
    uint8_t *window = NULL;
    int rc = REPL_EEND;
    if (seen->file_bytes < replay->tip.position)
        rc = repl__fail(err, REPL_EAGAIN, "%s is being truncated", log->dir.path);
    if (seen->file_bytes > replay->tip.position && !(rc = repl__seen_path(log, index, path, err)))
        rc = repl__fd_open(&fd, env, path, 0, err);
    size_t window_bytes = REPL__MIN(seen->file_bytes - replay->tip.position, WINDOW_BYTES);
    if (!rc && !(window = repl__alloc(&env->mem, window_bytes)))
        rc = repl__fail_memory(err);
    repl__scanner scanner;
    repl__scanner_start(&scanner, &fd, replay->tip.position, seen->file_bytes, window,
                        window_bytes);
    const uint8_t *batch;
    while (!rc && !(rc = next_batch(&scanner, replay, synced_offset, &batch, err)))
        rc = take_batch(log, seen->indexer, replay, batch, err);
    repl__fd_close(&fd);
    repl__free(&env->mem, window);
    if (repl__indexer_failed(seen->indexer))
        return repl__fail_memory(err);
    segment->size = replay->tip.position;
    segment->max_timestamp = seen->indexer->state.max_timestamp;
    segment->checked = true;
    seen->end_offset = replay->tip.next_offset;
    return rc == REPL_EEND ? 0 : rc;
}

/* Scans the rest of a segment. Sets *is_last if the log ends there, perhaps in a torn tail. */
static int finish_segment(repl_log *log, size_t index, repl__replay *replay, int64_t synced_offset,
                          bool *is_last, repl_error *err)
{
    int rc = scan_segment(log, index, replay, synced_offset, err);
    if (rc && rc != REPL_ECORRUPT)
        return rc;
    int64_t end = replay->tip.next_offset;
    repl__seen_drop_replaced(log, index);
    *is_last = index + 1 == log->segments.count;
    int64_t gap = *is_last ? 0 : log->segments.items[index + 1].base_offset - end;
    if (gap < 0)
        return repl__fail_at(err, REPL_ECORRUPT, log->dir.path, -1, end + gap,
                             "two segments hold this offset");
    if (!*is_last && !gap)
        return 0;
    if (end < synced_offset || (synced_offset < 0 && !*is_last))
        return rc;
    *is_last |= rc || (replay->librepl_writes && gap < REPL__OVERFLOW_GAP);
    return 0;
}

int repl__scan_sealed(repl_log *log, size_t index, repl_error *err)
{
    const repl_allocator *mem = &log->dir.env->mem;
    repl__replay replay = {.producers = repl__producers_on(mem, log->engine->hash_seed)};
    int64_t base_offset = log->segments.items[index].base_offset;
    log->read_only->seen[index].needs_scan = true;
    int rc = find_beginning(log, &index, &replay, err);
    for (; !rc && log->segments.items[index].base_offset <= base_offset; index++) {
        bool is_last;
        if (!(rc = begin_segment(log, index, &replay, err)))
            rc = finish_segment(log, index, &replay, INT64_MAX, &is_last, err);
        if (rc)
            repl__seen_reset(log, index);
    }
    repl__replay_release(&replay, mem);
    return rc;
}

static int scan_onward(repl_log *log, size_t index, const repl__log_facts *facts, repl_error *err)
{
    repl__replay *replay = &log->read_only->replay;
    replay->librepl_writes = facts->librepl_writes;
    for (;;) {
        bool is_last;
        int rc = finish_segment(log, index++, replay, facts->evidence.synced_offset, &is_last, err);
        if (!rc && is_last)
            repl__seen_keep(log, index);
        if (rc || is_last || (rc = begin_segment(log, index, replay, err)))
            return rc;
        repl__producers_expire(&replay->producers, repl__wall_ms(log->engine),
                               repl__setting(log->engine, REPL__PRODUCER_EXPIRATION_MS));
    }
}

int repl__scan_tail(repl_log *log, const repl__log_facts *facts, repl_error *err)
{
    repl__read_only *state = log->read_only;
    const repl__anchor from = state->replay.tip;
    bool goes_on = state->has_replay;
    size_t index = goes_on ? repl__segments_at(&log->segments, from.base_offset)
                           : repl__first_unsealed(&log->segments, facts);
    int rc = 0;
    if (!goes_on && !(rc = find_beginning(log, &index, &state->replay, err)))
        rc = begin_segment(log, index, &state->replay, err);
    if (!rc)
        rc = scan_onward(log, index, facts, err);
    /* New batches must follow the old ones, and not others that have taken their place. */
    char path[REPL__PATH_BYTES];
    bool holds = true;
    if (!rc && goes_on && repl__anchor_before(&from, &state->replay.tip) &&
        !(rc = repl__seen_path(log, index, path, err)))
        rc = repl__anchor_holds(log->dir.env, path, &from, &holds, err);
    if (!rc && !holds)
        rc = repl__fail(err, REPL_EAGAIN, "%s is being truncated", log->dir.path);
    state->has_replay = !rc;
    /* A scan that failed has left sizes that nothing vouches for. */
    if (rc)
        repl__seen_keep(log, 0);
    return rc;
}

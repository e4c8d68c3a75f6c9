/* The part of a load that reads batches. Only two things are ever cut: a tail above the last
 * sync, and zeros. Any other bad batch, and any I/O error, fails the load. */
#include <inttypes.h>

#include "log/producer_snapshot.h"
#include "log/recovery/load.h"
#include "log/scanner.h"

#define STEP_BYTES (8 << 20)
#define STEP_SEGMENTS 32
#define WINDOW_BYTES (256 << 10)

/* One step's hold on the current segment. */
typedef struct scan_pass {
    repl__load *load;
    repl__segment *segment;
    repl__fd fd;
    char path[REPL__PATH_BYTES];
    uint8_t *window;
    size_t window_bytes;
    uint64_t budget_bytes;
} scan_pass;

static bool is_last(const repl__load *load)
{
    return load->current + 1 == load->segments.count;
}

static bool librepl_was_writing(const repl__load *load)
{
    return load->resume.flags & REPL__RESUME_OPEN && !load->options.clean;
}

/* Whether what follows load->end is known to have been synced. */
static bool below_synced(const repl__load *load)
{
    if (load->current < load->trusted || load->options.clean)
        return true;
    return load->synced_offset < 0 ? !is_last(load) : load->end.next_offset < load->synced_offset;
}

/* Leaves an index file with just the entries that are counted. */
static int trim_index(repl__load *load, repl__segment *segment, repl__index_kind kind,
                      repl_error *err)
{
    repl__segment_part part = repl__index_part(kind);
    uint64_t wanted = (uint64_t)segment->entries[kind] * repl__index_entry_bytes(kind);
    bool exists = repl__segment_has(segment, part);
    if (kind == REPL__ABORT_INDEX && !wanted) {
        segment->parts &= (uint8_t)~REPL__PART_BIT(part);
        load->dir_changed |= exists;
        return exists
                   ? repl__parts_remove(&load->dir, segment->base_offset, REPL__PART_BIT(part), err)
                   : 0;
    }
    char path[REPL__PATH_BYTES];
    repl__fd fd;
    uint64_t length = 0;
    int rc = repl__part_open(&load->dir, segment->base_offset, part,
                             REPL_OPEN_WRITE | REPL_OPEN_CREATE, &fd, path, err);
    if (!rc && exists)
        rc = repl__fd_length(&fd, &length, err);
    if (!rc && length != wanted) {
        rc = repl__fd_truncate(&fd, wanted, err);
        segment->unsynced_parts |= REPL__PART_BIT(part);
    }
    repl__fd_close(&fd);
    segment->parts |= REPL__PART_BIT(part);
    load->dir_changed |= !exists;
    return rc;
}

static int begin_segment(repl__load *load, repl__segment *segment, repl_error *err)
{
    int rc = 0;
    load->end = repl__anchor_at_base(segment->base_offset);
    repl__indexer_restart(&load->indexer, segment->base_offset);
    if (!load->carries_state)
        load->last_epoch = -1;
    load->epoch_limit = -1;
    load->in_segment = true;
    load->skipped_synced = false;
    if (load->current == load->trusted && load->resumes) {
        load->end = load->resumed;
        load->last_epoch = load->resumed.batch_epoch;
        load->indexer.state = load->resumed_index;
        repl__producers_release(&load->producers);
        load->producers = load->resumed_producers;
        load->resumed_producers =
            repl__producers_on(load->producers.mem, load->producers.hash_seed);
    } else {
        if (segment->work == REPL__WORK_REINDEX)
            memset(segment->entries, 0, sizeof segment->entries);
        if (!load->carries_state) {
            repl__producers_release(&load->producers);
            if (repl__segment_has(segment, REPL__PART_SNAPSHOT))
                rc = repl__load_snapshot(load, segment->base_offset, &load->producers, err);
        }
    }
    load->counted = segment->size > load->end.position;
    if (load->current < load->trusted)
        return rc;
    for (repl__index_kind kind = 0; kind < REPL__INDEX_KINDS && !rc; kind++)
        rc = trim_index(load, segment, kind, err);
    return rc;
}

/* Makes the cache agree with a batch, and notes how far it will go on agreeing. */
static int note_epoch(repl__load *load, int32_t epoch, int64_t base_offset, int64_t last_offset)
{
    repl__epochs *epochs = &load->epochs;
    load->last_epoch = epoch;
    load->epoch_limit = INT64_MAX;
    if (epoch < 0)
        return 0;
    if (last_offset < load->start_offset) {
        load->epoch_limit = load->start_offset;
        return 0;
    }
    if (repl__epochs_at(epochs, last_offset) != epoch) {
        repl__epochs_cut_end(epochs, base_offset);
        if (repl__epochs_assign(epochs, &load->dir.env->mem, epoch, base_offset))
            return REPL_ENOMEM;
    }
    for (size_t i = epochs->count; i-- > 0 && epochs->entries[i].start_offset > last_offset;)
        load->epoch_limit = epochs->entries[i].start_offset;
    return 0;
}

/* Offsets and epochs lie outside the CRC. Returns what is wrong with them, or NULL. */
static const char *find_misfit(const repl__load *load, const uint8_t *batch, int64_t limit)
{
    int64_t base_offset = repl__batch_base_offset(batch);
    int64_t last_offset = repl__batch_last_offset(batch);
    int32_t epoch = repl__batch_leader_epoch(batch);
    if (base_offset == load->end.next_offset && last_offset < limit && epoch == load->last_epoch)
        return NULL;
    if (base_offset < load->end.next_offset)
        return "the batch's offset does not rise";
    if (last_offset >= limit)
        return "the batch's offset is too high for its segment";
    if (!librepl_was_writing(load) || below_synced(load) || !repl__batch_is_v2(batch) ||
        load->resume.flags & REPL__RESUME_IRREGULAR || load->hints.irregular)
        return NULL;
    if (base_offset != load->end.next_offset)
        return "the batch's offset skips ahead";
    if (epoch < load->last_epoch || epoch < 0 || epoch > load->most_epoch)
        return "the batch's leader epoch is not one that was written";
    return NULL;
}

static int take_batch(repl__load *load, const uint8_t *batch, repl_error *err)
{
    int32_t epoch = repl__batch_leader_epoch(batch);
    int64_t last_offset = repl__batch_last_offset(batch);
    if ((epoch != load->last_epoch || last_offset >= load->epoch_limit) &&
        note_epoch(load, epoch, repl__batch_base_offset(batch), last_offset))
        return repl__fail_memory(err);
    if (repl__batch_producer_id(batch) >= 0) {
        repl__abort aborted;
        int rc = repl__producers_replay(&load->producers, batch, &aborted, err);
        if (rc)
            return rc;
        if (aborted.producer_id >= 0)
            repl__indexer_add_abort(&load->indexer, &aborted);
    }
    load->skipped_synced = repl__batch_base_offset(batch) > load->end.next_offset &&
                           load->end.next_offset < load->synced_offset;
    repl__indexer_add(&load->indexer, batch, load->end.position);
    repl__anchor_pass(&load->end, batch);
    return 0;
}

/* Gives 0 when the budget is spent, REPL_EEND, or REPL_ECORRUPT for the batch at load->end. */
static int take_batches(scan_pass *pass, repl_error *err)
{
    repl__load *load = pass->load;
    int64_t base_offset = pass->segment->base_offset;
    int64_t limit = repl__segments_limit(&load->segments, load->current);
    if (limit - base_offset > INT32_MAX)
        limit = base_offset + INT32_MAX + 1;
    uint64_t stop = load->end.position + pass->budget_bytes;
    repl__scanner scanner;
    repl__scanner_start(&scanner, &pass->fd, load->end.position, pass->segment->size, pass->window,
                        pass->window_bytes);
    do {
        const uint8_t *batch;
        int rc = repl__scanner_check(&scanner, &batch, err);
        if (rc)
            return rc;
        const char *misfit = find_misfit(load, batch, limit);
        if (misfit)
            return repl__fail_at(err, REPL_ECORRUPT, pass->path, load->end.position, -1, "%s",
                                 misfit);
        rc = take_batch(load, batch, err);
        if (rc == REPL_ECORRUPT)
            repl__error_locate(err, pass->path, load->end.position, -1);
        if (rc)
            return rc;
    } while (scanner.position < stop || scanner.position == scanner.end);
    return 0;
}

static int write_again(scan_pass *pass, uint32_t position, uint32_t end, repl_error *err)
{
    int rc = 0;
    for (uint64_t at = position; at < end && !rc; at += pass->window_bytes) {
        size_t length = (size_t)REPL__MIN(end - at, pass->window_bytes);
        rc = repl__fd_read(&pass->fd, at, pass->window, length, err);
        if (!rc)
            rc = repl__fd_write(&pass->fd, at, pass->window, length, err);
    }
    return rc;
}

static int drop_later_segments(repl__load *load, repl_error *err)
{
    if (is_last(load))
        return 0;
    while (!is_last(load)) {
        const repl__segment *segment = &load->segments.items[load->segments.count - 1];
        int rc = repl__parts_remove(&load->dir, segment->base_offset, UINT8_MAX, err);
        if (rc)
            return rc;
        load->progress.bytes_cut += segment->size;
        load->segments.count--;
    }
    load->must_keep = true;
    return repl__dir_sync(&load->dir, err);
}

/* Later segments go first: a crash in between must not leave a hole. */
static int cut_tail(scan_pass *pass, bool loses_nothing, repl_error *err)
{
    repl__load *load = pass->load;
    uint32_t cut_bytes = pass->segment->size - load->end.position;
    int rc = loses_nothing ? 0 : drop_later_segments(load, err);
    if (!rc)
        rc = repl__fd_truncate(&pass->fd, load->end.position, err);
    if (!rc)
        rc = repl__dir_sync_log(&load->dir, &pass->fd, err);
    pass->segment->size = load->end.position;
    load->progress.bytes_done += cut_bytes;
    load->progress.bytes_cut += loses_nothing ? 0 : cut_bytes;
    load->must_keep = true;
    return rc;
}

/* err describes the bad batch at load->end. */
static int judge_bad_batch(scan_pass *pass, repl_error *err)
{
    repl__load *load = pass->load;
    const repl_error cause = *err;
    int64_t offset = load->end.next_offset;
    repl__scanner scanner;
    repl__scanner_start(&scanner, &pass->fd, load->end.position, pass->segment->size, pass->window,
                        pass->window_bytes);
    bool is_zero;
    int rc = repl__scanner_rest_is_zero(&scanner, &is_zero, err);
    repl__probe probe = {.state = REPL__BATCH_BAD_HEADER};
    if (!rc && load->skipped_synced)
        rc = repl__scanner_probe(&scanner, load->end.position, &probe, err);
    if (rc)
        return rc;
    /* A sound batch that does not fit after a gap shows that the gap is a damaged offset, which has
     * carried the scan past the last sync. */
    bool is_synced = below_synced(load) || probe.state == REPL__BATCH_GOOD;
    bool nothing_is_missing = is_last(load)
                                  ? offset >= load->synced_offset
                                  : offset == repl__segments_limit(&load->segments, load->current);
    bool is_padding = is_zero && nothing_is_missing;
    if (!is_padding && is_synced) {
        repl__error_set(err, REPL_ECORRUPT,
                        "%s; this is damage to synced data from offset %" PRId64
                        ", so nothing was cut",
                        cause.message, offset);
        err->position = load->end.position;
        err->offset = offset;
        return REPL_ECORRUPT;
    }
    if (!is_padding)
        repl__job_say(&load->job, REPL_LEVEL_WARNING,
                      "%s; cutting this torn tail, from offset %" PRId64, cause.message, offset);
    return cut_tail(pass, is_padding, err);
}

/* A power cut can lose the end of one segment and keep the next. */
static int judge_gap(scan_pass *pass, repl_error *err)
{
    repl__load *load = pass->load;
    int64_t offset = load->end.next_offset;
    int64_t gap = repl__segments_limit(&load->segments, load->current) - offset;
    if (is_last(load) || !gap)
        return 0;
    if (below_synced(load) || !librepl_was_writing(load) || gap >= REPL__OVERFLOW_GAP)
        return repl__load_judge_gap(load, load->current, offset, err);
    repl__job_say(&load->job, REPL_LEVEL_WARNING,
                  "%s: %" PRId64 " unsynced offsets from %" PRId64
                  " are missing after it; cutting the later segments as a torn tail",
                  pass->path, gap, offset);
    return drop_later_segments(load, err);
}

/* err describes the batch at load->end, which the scan has refused. */
static int end_at_refused_batch(scan_pass *pass, repl_error *err)
{
    repl__load *load = pass->load;
    repl_error cause = REPL__ERROR_INIT;
    bool is_split;
    int rc = repl__load_split(load, &pass->fd, pass->window, pass->window_bytes, &is_split, &cause);
    pass->segment = &load->segments.items[load->current];
    if (rc)
        return repl__error_copy(err, &cause);
    return is_split ? cut_tail(pass, true, err) : judge_bad_batch(pass, err);
}

static int put_part(repl__load *load, int64_t base_offset, repl__segment_part part,
                    const repl__buffer *content, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int rc = repl__segment_path(path, load->dir.path, base_offset, part, REPL__STAGE_LIVE, err);
    return rc ? rc : repl__dir_put(&load->dir, repl__path_name(path), content, err);
}

/* No later load would doubt these files, so each is replaced whole. The offset index goes first and
 * comes back last: while it is missing, a load rebuilds them all. */
static int replace_indexes(repl__load *load, repl__segment *segment, repl_error *err)
{
    int rc = 0;
    if (repl__segment_has(segment, REPL__PART_INDEX))
        rc = repl__parts_remove(&load->dir, segment->base_offset, REPL__PART_BIT(REPL__PART_INDEX),
                                err);
    for (int kind = REPL__INDEX_KINDS - 1; kind >= 0 && !rc; kind--) {
        const repl__buffer *entries = &load->indexer.pending[kind];
        repl__segment_part part = repl__index_part(kind);
        segment->entries[kind] = (uint32_t)(entries->length / repl__index_entry_bytes(kind));
        if (kind == REPL__ABORT_INDEX && !entries->length) {
            rc = trim_index(load, segment, kind, err);
            continue;
        }
        if (kind == REPL__OFFSET_INDEX)
            rc = repl__dir_sync(&load->dir, err);
        if (!rc)
            rc = put_part(load, segment->base_offset, part, entries, err);
        segment->parts |= REPL__PART_BIT(part);
    }
    load->progress.segments_reindexed++;
    return rc;
}

/* A full disk may have no room for the new file beside the old, or none at all. Without a snapshot,
 * a later load replays from further back. */
static int put_snapshot(repl__load *load, repl__segment *segment, repl_error *err)
{
    const uint8_t part = REPL__PART_BIT(REPL__PART_SNAPSHOT);
    repl__buffer snapshot = repl__buffer_on(&load->dir.env->mem);
    repl__producer_snapshot_format(&load->producers, false, &snapshot);
    int rc = put_part(load, segment->base_offset, REPL__PART_SNAPSHOT, &snapshot, err);
    if (rc == REPL_ENOSPC &&
        !(rc = repl__parts_remove(&load->dir, segment->base_offset, part, err)))
        rc = put_part(load, segment->base_offset, REPL__PART_SNAPSHOT, &snapshot, err);
    repl__buffer_release(&snapshot);
    segment->parts = (uint8_t)(rc ? segment->parts & ~part : segment->parts | part);
    load->dir_changed = true;
    return rc == REPL_ENOSPC ? 0 : rc;
}

static int seal_segment(scan_pass *pass, repl_error *err)
{
    repl__load *load = pass->load;
    repl__segment *segment = pass->segment;
    repl__segment *next = segment + 1;
    bool untrusted = load->current >= load->trusted;
    repl__indexer_finish(&load->indexer);
    if (repl__indexer_failed(&load->indexer))
        return repl__fail_memory(err);
    /* A replay that meets more aborts than the index has shows that the index was lost. */
    if (load->indexer.pending[REPL__ABORT_INDEX].length / REPL__ABORT_ENTRY_BYTES >
        segment->entries[REPL__ABORT_INDEX])
        segment->work = REPL__WORK_REINDEX;
    int rc = 0;
    if (untrusted)
        rc = repl__load_sync_segment(load, &pass->fd, err);
    else if (segment->work == REPL__WORK_REINDEX)
        rc = replace_indexes(load, segment, err);
    if (segment->work == REPL__WORK_REINDEX) {
        segment->max_timestamp = load->indexer.state.max_timestamp;
        segment->checked = true;
        load->dir_changed = true;
    }
    load->must_keep |= untrusted;
    if (rc || (!untrusted && repl__segment_has(next, REPL__PART_SNAPSHOT)))
        return rc;
    return put_snapshot(load, next, err);
}

/* Gives REPL_EEND once the segment has no more batches. */
static int read_segment(scan_pass *pass, repl_error *err)
{
    repl__load *load = pass->load;
    uint32_t position = load->end.position;
    if (position == pass->segment->size)
        return REPL_EEND;
    if (!pass->window) {
        pass->window_bytes = (size_t)REPL__MIN(load->progress.bytes_total, WINDOW_BYTES);
        pass->window = repl__alloc(&load->dir.env->mem, pass->window_bytes);
        if (!pass->window)
            return repl__fail_memory(err);
    }
    int rc = take_batches(pass, err);
    uint32_t bytes = load->end.position - position;
    load->progress.bytes_done += bytes;
    load->unkept_bytes += bytes;
    pass->budget_bytes -= REPL__MIN(bytes, pass->budget_bytes);
    if (repl__indexer_failed(&load->indexer))
        return repl__fail_memory(err);
    if (rc == REPL_ECORRUPT && !(rc = end_at_refused_batch(pass, err)))
        rc = REPL_EEND;
    if ((!rc || rc == REPL_EEND) && load->files & REPL__HAS_SYNC_FAILED) {
        int write_rc = write_again(pass, position, load->end.position, err);
        rc = write_rc ? write_rc : rc;
    }
    return rc;
}

static int end_segment(scan_pass *pass, repl_error *err)
{
    repl__load *load = pass->load;
    load->progress.segments_done += load->counted;
    int rc = judge_gap(pass, err);
    if (rc || is_last(load))
        return rc ? rc : repl__load_finish(load, &pass->fd, err);
    /* A trusted snapshot knows better than a replay: compaction may have removed a marker. */
    load->carries_state = load->current >= load->trusted ||
                          !repl__segment_has(pass->segment + 1, REPL__PART_SNAPSHOT);
    rc = seal_segment(pass, err);
    load->current++;
    load->in_segment = false;
    return rc;
}

/* Opens the next segment that has work. The last one always has. */
static int enter_segment(scan_pass *pass, repl_error *err)
{
    repl__load *load = pass->load;
    for (; !load->segments.items[load->current].work; load->current++)
        load->carries_state = false;
    repl__segment *segment = pass->segment = &load->segments.items[load->current];
    int rc = load->in_segment ? 0 : begin_segment(load, segment, err);
    repl__fd_close(&pass->fd);
    pass->path[0] = '\0';
    if (rc || (!segment->size && is_last(load) && !load->must_keep))
        return rc;
    return repl__part_open(&load->dir, segment->base_offset, REPL__PART_LOG, REPL_OPEN_WRITE,
                           &pass->fd, pass->path, err);
}

/* Index entries go to their files after each step, which bounds their memory. */
static int end_step(scan_pass *pass, repl_error *err)
{
    repl__load *load = pass->load;
    if (load->current < load->trusted)
        return 0;
    /* A new record must not replace one that says the log is longer. */
    bool is_owed = load->evidence.record_holds && load->end.next_offset < load->synced_offset &&
                   (load->has_stale_record || load->synced.next_offset < load->synced_offset);
    if (load->keep_work && load->unkept_bytes && !load->options.clean && !is_owed)
        return repl__load_keep_work(load, &pass->fd, err);
    return repl__load_flush_indexes(load, err);
}

int repl__load_scan(repl__load *load, repl_error *err)
{
    scan_pass pass = {.load = load, .budget_bytes = load->stop ? 0 : STEP_BYTES};
    int rc = enter_segment(&pass, err);
    for (int ended = 0; !rc && pass.budget_bytes && ended < STEP_SEGMENTS; ended++) {
        rc = read_segment(&pass, err);
        if (rc != REPL_EEND)
            break;
        rc = end_segment(&pass, err);
        if (rc || load->done)
            break;
        rc = enter_segment(&pass, err);
    }
    if (!rc && !load->done)
        rc = end_step(&pass, err);
    repl__fd_close(&pass.fd);
    repl__free(&load->dir.env->mem, pass.window);
    return rc;
}

int repl__load_step(repl__load *load)
{
    repl_error *err = &load->job.error;
    if (load->planned)
        return repl__load_scan(load, err);
    load->planned = true;
    int rc = repl__load_survey(load, err);
    if (!rc)
        rc = repl__load_plan(load, err);
    return rc || load->progress.bytes_total ? rc : repl__load_scan(load, err);
}

void repl__load_release(repl__load *load)
{
    const repl_allocator *mem = &load->dir.env->mem;
    repl__free(mem, load->segments.items);
    repl__free(mem, load->strays);
    repl__evidence_release(&load->evidence);
    repl__listing_release(load->dir.env, &load->listing);
    repl__epochs_release(&load->epochs, mem);
    repl__producers_release(&load->producers);
    repl__producers_release(&load->resumed_producers);
    repl__indexer_release(&load->indexer);
    repl__buffer_release(&load->cursors);
    repl__buffer_release(&load->abort_counts);
    repl__free(mem, load);
}

/* The last part of a load: recording what the scan found, so that no later load repeats it. A full
 * disk does not fail this part, since a log has to open before retention can make room. */
#include <inttypes.h>

#include "log/recovery/load.h"

/* A scan this long is recorded even if it found nothing unsynced. */
#define KEEP_BYTES (4 << 20)

static repl__segment *current_segment(const repl__load *load)
{
    return &load->segments.items[load->current];
}

static int tolerate_full_disk(repl__load *load, int rc)
{
    load->lacked_room |= rc == REPL_ENOSPC;
    return rc == REPL_ENOSPC ? 0 : rc;
}

int repl__load_flush_indexes(repl__load *load, repl_error *err)
{
    return tolerate_full_disk(
        load, repl__segment_flush(&load->dir, current_segment(load), &load->indexer, err));
}

static int sync_files(repl__load *load, const repl__fd *fd, repl_error *err)
{
    repl__segment *segment = current_segment(load);
    int rc = fd->env ? repl__dir_sync_log(&load->dir, fd, err) : 0;
    if (!rc)
        rc = repl__parts_sync(&load->dir, segment->base_offset, segment->unsynced_parts, err);
    segment->unsynced_parts = 0;
    return rc;
}

int repl__load_sync_segment(repl__load *load, const repl__fd *fd, repl_error *err)
{
    int rc = repl__segment_flush(&load->dir, current_segment(load), &load->indexer, err);
    return rc ? rc : sync_files(load, fd, err);
}

static int64_t start_to_record(const repl__load *load)
{
    if (load->start_offset >= 0 && load->evidence.tiered)
        return load->start_offset;
    return REPL__MAX(load->start_offset, load->segments.items[0].base_offset);
}

static int write_record(repl__load *load, repl__buffer *content, repl_error *err)
{
    repl__resume *resume = &load->resume;
    if (!resume->sequence || load->done || repl__anchor_before(&load->synced, &load->end))
        load->synced = load->end;
    resume->sequence++;
    if (load->done)
        resume->flags &= ~(uint32_t)REPL__RESUME_CUTTING;
    resume->topic_id = load->topic_id;
    resume->start_offset = start_to_record(load);
    resume->synced = load->synced;
    resume->has_state = true;
    resume->resumed = load->end;
    resume->index_state = load->indexer.state;
    memcpy(resume->entries, current_segment(load)->entries, sizeof resume->entries);
    repl__resume_format(resume, &load->producers, content);
    int rc = repl__dir_put(&load->dir, REPL__RESUME_FILE, content, err);
    return rc ? rc : repl__dir_sync(&load->dir, err);
}

static int write_files(repl__load *load, repl__buffer *content, repl_error *err)
{
    int rc = 0;
    if (load->epochs.changed) {
        repl__epochs_format(&load->epochs, content);
        rc = repl__dir_put(&load->dir, REPL__EPOCHS_FILE, content, err);
        load->epochs.changed = rc != 0;
    }
    if (!rc && !load->resume.sequence)
        rc = repl__dir_sync_parent(&load->dir, err);
    if (!rc)
        rc = repl__dir_sync(&load->dir, err);
    return rc ? rc : write_record(load, content, err);
}

int repl__load_keep_work(repl__load *load, const repl__fd *fd, repl_error *err)
{
    repl__buffer content = repl__buffer_on(&load->dir.env->mem);
    load->lacked_room = false;
    int rc = repl__load_flush_indexes(load, err);
    if (!rc)
        rc = sync_files(load, fd, err);
    /* Sequences start again, and must not meet an old hint. */
    if (!rc && load->has_stale_record)
        rc = repl__dir_remove(&load->dir, REPL__HINTS_FILE, err);
    if (!rc && !load->lacked_room)
        rc = tolerate_full_disk(load, write_files(load, &content, err));
    repl__buffer_release(&content);
    load->has_stale_record = false;
    load->dir_changed = load->lacked_room;
    load->must_keep = load->resume.flags & REPL__RESUME_CUTTING || load->lacked_room;
    load->unkept_bytes = 0;
    return rc;
}

/* Whether the resume record still describes the log, but for a short run of good batches. */
static bool has_only_grown(const repl__load *load)
{
    const repl__resume *resume = &load->resume;
    return !load->must_keep && load->unkept_bytes < KEEP_BYTES && !load->epochs.changed &&
           resume->flags & REPL__RESUME_OPEN &&
           resume->synced.base_offset == load->end.base_offset &&
           (!load->hints.irregular || resume->flags & REPL__RESUME_IRREGULAR) &&
           !(load->files & REPL__HAS_SYNC_FAILED);
}

/* What a live log's sync would do. It takes a third of the syncs of a new record, which is left to
 * the background. */
static int keep_data(repl__load *load, const repl__fd *fd, repl_error *err)
{
    bool is_synced_by_replay = load->journaled_offset > load->end.base_offset;
    int rc = is_synced_by_replay ? 0 : repl__dir_sync_log(&load->dir, fd, err);
    /* The batches may have an epoch that only a file with an unsynced name allows. */
    if (!rc && load->end.next_offset > load->synced_offset)
        rc = repl__dir_sync(&load->dir, err);
    if (!rc)
        rc = tolerate_full_disk(
            load, repl__hints_write_synced(&load->dir, load->resume.sequence, &load->end, err));
    return rc;
}

static void settle_start(repl__load *load)
{
    int64_t end = load->end.next_offset;
    if (load->start_offset > end) {
        repl__job_say(&load->job, REPL_LEVEL_WARNING,
                      "%s: ignoring the checkpointed start %" PRId64
                      ", which is past the end at %" PRId64,
                      load->dir.path, load->start_offset, end);
        load->start_offset = load->resume.sequence ? REPL__MIN(load->resume.start_offset, end) : -1;
    }
    load->start_offset = start_to_record(load);
    if (!load->reloads && load->start_offset == load->evidence.inferred_mark)
        repl__job_say(&load->job, REPL_LEVEL_WARNING,
                      "%s: the log starts at offset %" PRId64
                      ", but nothing says that the records before it were deleted; other copies "
                      "keep theirs",
                      load->dir.path, load->start_offset);
    /* Every load repeats this cut, so it is no reason to write the file. */
    bool epochs_changed = load->epochs.changed;
    repl__epochs_cut_front(&load->epochs, load->start_offset);
    load->epochs.changed = epochs_changed;
    /* An epoch that starts at the end stays: a leader must not use its number again. */
    if (end < INT64_MAX)
        repl__epochs_cut_end(&load->epochs, end + 1);
}

/* A kill or a full disk while a store creates a partition leaves a folder in which nothing is
 * durable. The store is about to list it in its checkpoints, and then an empty folder is a loss. */
static bool was_left_half_made(const repl__load *load)
{
    return (load->options.stepwise || load->options.is_retry) && load->options.recovery_point < 0 &&
           !load->resume.sequence && !load->end.next_offset;
}

int repl__load_finish(repl__load *load, const repl__fd *fd, repl_error *err)
{
    int rc = repl__load_judge_end(load, load->end.next_offset, err);
    if (rc)
        return rc;
    current_segment(load)->max_timestamp = load->indexer.state.max_timestamp;
    current_segment(load)->checked = true;
    load->done = true;
    load->progress.bytes_done = load->progress.bytes_total;
    load->progress.segments_done = load->progress.segments_total;
    settle_start(load);
    rc = repl__load_remove_leftovers(load, err);
    bool found_unsynced =
        load->unkept_bytes && !load->options.clean && load->end.next_offset > load->synced_offset;
    if (!rc && (found_unsynced || load->journaled_offset >= 0) && has_only_grown(load))
        rc = keep_data(load, fd, err);
    else if (!rc && (load->must_keep || found_unsynced || load->unkept_bytes >= KEEP_BYTES))
        rc = repl__load_keep_work(load, fd, err);
    if (!rc)
        rc = repl__load_flush_indexes(load, err);
    if (!rc && load->files & REPL__HAS_SYNC_FAILED)
        rc = repl__dir_remove(&load->dir, REPL__SYNC_FAILED_FILE, err);
    if (!rc && was_left_half_made(load))
        rc = repl__dir_sync(&load->dir, err);
    return rc ? rc : repl__load_drop_tokens(load, err);
}

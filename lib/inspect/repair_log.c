/* Carries out one partition's plan. Bytes are kept aside durably before they leave a segment, and a
 * segment is replaced whole, after its indexes are gone: a crash leaves a log that the next repair
 * or load finishes. The derived files are then rebuilt by loading the log. */
#include <inttypes.h>

#include "inspect/verifier.h"
#include "log/log.h"
#include "record/control.h"

#define TEMPORARY_FILE "repl.repair.tmp"
#define INDEX_PARTS                                                                                \
    (REPL__PART_BIT(REPL__PART_INDEX) | REPL__PART_BIT(REPL__PART_TIME_INDEX) |                    \
     REPL__PART_BIT(REPL__PART_TXN_INDEX))

int repl__repair_begin(repl__verifier *verifier, repl_error *err)
{
    if (!verifier->has_data_dir || verifier->marker_removed)
        return 0;
    verifier->marker_removed = true;
    return repl__marker_file_remove(verifier->env, verifier->data_dir, err);
}

static repl__dir dir_of(const repl__verified_log *log)
{
    return (repl__dir){log->verifier->env, log->dir};
}

/* Appends a range of the scanner's file to target, at *written. */
static int copy_range(repl__scanner *scanner, uint64_t position, uint64_t end,
                      const repl__fd *target, uint64_t *written, repl_error *err)
{
    while (position < end) {
        const uint8_t *data;
        size_t available;
        int rc = repl__scanner_view(scanner, position, 1, &data, &available, err);
        if (!rc && !available)
            rc = repl__fail_at(err, REPL_EIO, scanner->fd->path, (int64_t)position, -1,
                               "the file has changed during the repair");
        size_t length = (size_t)REPL__MIN(available, end - position);
        if (!rc)
            rc = repl__fd_write(target, *written, data, length, err);
        if (rc)
            return rc;
        position += length;
        *written += length;
    }
    return 0;
}

static int free_kept_path(const repl__verified_log *log, repl__offset_range offsets, char *path,
                          repl_error *err)
{
    for (unsigned number = 1;; number++) {
        repl_file_info info = {.size = sizeof info};
        int rc =
            offsets.first >= 0 && offsets.last >= offsets.first
                ? repl__path(path, log->dir, err, REPL__KEPT_PREFIX "%" PRId64 "-%" PRId64 ".%u",
                             offsets.first, offsets.last, number)
                : repl__path(path, log->dir, err, REPL__KEPT_PREFIX "bytes.%u", number);
        if (!rc)
            rc = repl__fs_stat(log->verifier->env, path, &info, err);
        if (rc)
            return rc == REPL_ENOTFOUND ? 0 : rc;
    }
}

/* With a length of 0 the file only vouches for a gap. */
static int keep_bytes(repl__verified_log *log, repl__offset_range offsets, uint64_t position,
                      uint64_t length, repl_error *err)
{
    repl__verifier *verifier = log->verifier;
    char path[REPL__PATH_BYTES];
    repl__fd kept = {0};
    uint64_t written = 0;
    int rc = free_kept_path(log, offsets, path, err);
    if (!rc)
        rc = repl__fd_open(&kept, verifier->env, path,
                           REPL_OPEN_WRITE | REPL_OPEN_CREATE | REPL_OPEN_EXCLUSIVE, err);
    if (rc)
        return rc;
    rc = copy_range(&verifier->scanner, position, position + length, &kept, &written, err);
    if (!rc)
        rc = repl__fd_sync(&kept, err);
    repl__fd_close(&kept);
    if (rc)
        (void)repl__fs_remove(verifier->env, path, NULL);
    else if (length)
        repl__repair_announce_kept(verifier, path);
    return rc;
}

static int keep_edited_bytes(repl__verified_log *log, const repl__repair_edit *edits, size_t count,
                             repl_error *err)
{
    int rc = 0;
    for (const repl__repair_edit *edit = edits; edit < edits + count && !rc; edit++) {
        /* A cut leaves no gap to vouch for, and neither does a patch or a torn tail. */
        bool leaves_gap = !edit->is_patch && !log->ended &&
                          edit->first_offset < REPL__MAX(log->next_offset, log->restart_offset);
        repl__offset_range offsets = {leaves_gap ? edit->first_offset : -1, edit->last_offset};
        if (!edit->is_padding)
            rc = keep_bytes(log, offsets, edit->position, edit->length, err);
    }
    return rc ? rc : repl__fs_sync_dir(log->verifier->env, log->dir, err);
}

static int write_edited_copy(repl__verified_log *log, const repl__repair_edit *edits, size_t count,
                             const repl__fd *copy, repl_error *err)
{
    repl__scanner *scanner = &log->verifier->scanner;
    uint64_t position = 0;
    uint64_t written = 0;
    int rc = 0;
    for (const repl__repair_edit *edit = edits; edit < edits + count && !rc; edit++) {
        rc = copy_range(scanner, position, edit->position, copy, &written, err);
        if (!rc && edit->is_patch) {
            rc = repl__fd_write(copy, written, edit->patch, (size_t)edit->length, err);
            written += edit->length;
        }
        if (!rc && edit->marker_bytes) {
            rc = repl__fd_write(copy, written, log->markers.batches.data + edit->markers_at,
                                edit->marker_bytes, err);
            written += edit->marker_bytes;
        }
        position = edit->position + edit->length;
    }
    if (!rc)
        rc = copy_range(scanner, position, scanner->end, copy, &written, err);
    return rc ? rc : repl__fd_sync(copy, err);
}

static int replace_segment(repl__verified_log *log, const char *path,
                           const repl__repair_edit *edits, size_t count, repl_error *err)
{
    const repl__env *env = log->verifier->env;
    char temporary[REPL__PATH_BYTES];
    repl__fd copy;
    int rc = repl__path(temporary, log->dir, err, TEMPORARY_FILE);
    if (!rc)
        rc = repl__fd_open(&copy, env, temporary,
                           REPL_OPEN_WRITE | REPL_OPEN_CREATE | REPL_OPEN_TRUNCATE, err);
    if (rc)
        return rc;
    rc = write_edited_copy(log, edits, count, &copy, err);
    repl__fd_close(&copy);
    if (!rc)
        rc = repl__fs_rename(env, temporary, path, err);
    if (rc)
        (void)repl__fs_remove(env, temporary, NULL);
    return rc;
}

static int shorten_segment(const repl__env *env, const char *path, uint64_t length, repl_error *err)
{
    repl__fd fd;
    int rc = repl__fd_open(&fd, env, path, REPL_OPEN_WRITE, err);
    if (!rc)
        rc = repl__fd_truncate(&fd, length, err);
    if (!rc)
        rc = repl__fd_sync(&fd, err);
    repl__fd_close(&fd);
    return rc;
}

static int compare_edits(const void *left, const void *right)
{
    const repl__repair_edit *a = left;
    const repl__repair_edit *b = right;
    return (a->position > b->position) - (a->position < b->position);
}

static int edit_segment(repl__verified_log *log, repl__repair_edit *edits, size_t count,
                        repl_error *err)
{
    const repl__env *env = log->verifier->env;
    repl__scanner *scanner = &log->verifier->scanner;
    char path[REPL__PATH_BYTES];
    repl_file_info info = {.size = sizeof info};
    repl__sort(edits, count, sizeof *edits, compare_edits);
    int rc = repl__verify_segment_path(path, log, edits->segment, err);
    if (!rc)
        rc = repl__fs_stat(env, path, &info, err);
    if (!rc)
        rc = repl__scanner_open(scanner, env, path, REPL__INSPECT_READ_BYTES, err);
    if (rc)
        return rc;
    rc = keep_edited_bytes(log, edits, count, err);
    bool only_tail =
        !edits->is_patch && !edits->marker_bytes && edits->position + edits->length == scanner->end;
    if (!rc)
        rc = only_tail ? shorten_segment(env, path, edits->position, err)
                       : replace_segment(log, path, edits, count, err);
    repl__scanner_close(scanner);
    /* Retention goes by it where records have no time. */
    return rc ? rc : repl__fs_set_modified(env, path, info.modified_ms, err);
}

static int apply_edits(repl__verified_log *log, repl_error *err)
{
    int rc = 0;
    for (size_t first = 0, end = 0; first < log->edit_count && !rc; first = end) {
        while (end < log->edit_count && log->edits[end].segment == log->edits[first].segment)
            end++;
        rc = edit_segment(log, log->edits + first, end - first, err);
    }
    return rc ? rc : repl__fs_sync_dir(log->verifier->env, log->dir, err);
}

static int set_segment_aside(repl__verified_log *log, size_t index, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    char kept[REPL__PATH_BYTES];
    int rc = repl__verify_segment_path(path, log, index, err);
    if (!rc)
        rc = free_kept_path(log, (repl__offset_range){-1, -1}, kept, err);
    if (!rc)
        rc = repl__fs_rename(log->verifier->env, path, kept, err);
    if (!rc)
        rc = repl__fs_sync_dir(log->verifier->env, log->dir, err);
    if (!rc)
        repl__repair_announce_kept(log->verifier, kept);
    return rc;
}

/* The edits have removed what came before the snapshot from the segment that holds its end. */
static int start_at_snapshot(repl__verified_log *log, repl_error *err)
{
    const repl__dir dir = dir_of(log);
    char path[REPL__PATH_BYTES];
    char renamed[REPL__PATH_BYTES];
    int rc = repl__start_mark_put(&dir, log->snapshot_end, log->evidence.start_mark, err);
    for (size_t i = 0; i < log->snapshot_place.segment && !rc; i++)
        rc = set_segment_aside(log, i, err);
    if (!rc)
        rc = repl__verify_segment_path(path, log, log->snapshot_place.segment, err);
    if (!rc)
        rc = repl__segment_path(renamed, log->dir, log->snapshot_end, REPL__PART_LOG,
                                REPL__STAGE_LIVE, err);
    /* A later segment may have that name already, and then this one is empty. */
    bool is_taken = log->snapshot_place.segment + 1 < log->segment_count &&
                    !log->segments[log->snapshot_place.segment + 1].drop &&
                    log->segments[log->snapshot_place.segment + 1].base_offset == log->snapshot_end;
    if (!rc)
        rc = is_taken ? repl__fs_remove(dir.env, path, err)
                      : repl__fs_rename(dir.env, path, renamed, err);
    log->checkpoints[REPL__START_OFFSETS] = log->snapshot_end;
    return rc ? rc : repl__dir_sync(&dir, err);
}

/* Newest first, so that a crash leaves no hole. */
static int set_segments_aside(repl__verified_log *log, repl_error *err)
{
    int rc = 0;
    for (size_t i = log->segment_count; !rc && i-- > 0 && log->segments[i].drop;)
        rc = set_segment_aside(log, i, err);
    return rc;
}

static int remove_derived_files(repl__verified_log *log, repl_error *err)
{
    const repl__dir dir = dir_of(log);
    int rc = 0;
    /* A load rebuilds all of a segment's indexes if it lacks this one, so this one goes first. */
    const uint8_t rounds[] = {REPL__PART_BIT(REPL__PART_INDEX), INDEX_PARTS};
    for (size_t round = 0; round < REPL__COUNT(rounds) && !rc; round++) {
        for (size_t i = 0; i < log->segment_count && !rc; i++) {
            if (log->segments[i].reindex && log->segments[i].base_offset >= 0)
                rc = repl__parts_remove(&dir, log->segments[i].base_offset, rounds[round], err);
        }
        if (!rc)
            rc = repl__dir_sync(&dir, err);
    }
    for (size_t i = 0; i < log->bad_snapshots.count && !rc; i++)
        rc = repl__part_remove(&dir, log->bad_snapshots.items[i].first, REPL__PART_SNAPSHOT,
                               REPL__STAGE_LIVE, err);
    return rc;
}

/* Entries for records that have gone to a tier are kept: no batch could restore them. */
static int rewrite_epochs(repl__verified_log *log, repl_error *err)
{
    const repl__dir dir = dir_of(log);
    repl__epochs *epochs = &log->saved_epochs;
    if (log->seen_epochs.count)
        repl__epochs_cut_end(epochs, log->seen_epochs.entries[0].start_offset);
    for (size_t i = 0; i < log->seen_epochs.count; i++) {
        const repl__epoch_entry *seen = &log->seen_epochs.entries[i];
        if (repl__epochs_assign(epochs, &dir.env->mem, seen->epoch, seen->start_offset))
            return repl__fail_memory(err);
    }
    repl__buffer text = repl__buffer_on(&dir.env->mem);
    repl__epochs_format(epochs, &text);
    int rc = repl__dir_put(&dir, REPL__EPOCHS_FILE, &text, err);
    repl__buffer_release(&text);
    return rc;
}

static int64_t end_after_repair(const repl__verified_log *log)
{
    return REPL__MAX(REPL__MAX(log->next_offset, log->restart_offset), 0);
}

static int write_checkpoints(repl__verified_log *log, repl_error *err)
{
    repl__verifier *verifier = log->verifier;
    int64_t end = end_after_repair(log);
    log->checkpoints[REPL__RECOVERY_POINTS] = log->synced_offset;
    if (log->drop_start_offset)
        log->checkpoints[REPL__START_OFFSETS] = -1;
    int rc = 0;
    for (int file = 0; file < REPL__OFFSET_FILE_COUNT && !rc; file++) {
        if (log->next_offset >= 0)
            log->checkpoints[file] = log->forgets ? -1 : REPL__MIN(log->checkpoints[file], end);
        if (!log->named)
            continue;
        repl__offset_table *table = &verifier->tables[file];
        const repl__offset_entry entry = {log->name.topic, log->name.partition,
                                          log->checkpoints[file]};
        const repl__offset_entry *saved =
            repl__offset_table_find(table, entry.topic, entry.partition);
        if ((saved ? saved->offset : -1) == entry.offset)
            continue;
        rc = repl__offset_table_set(table, verifier->env, entry, err);
        if (!rc)
            rc = repl__offset_table_write(table, verifier->env, verifier->data_dir,
                                          (repl__offset_file)file, err);
    }
    return rc;
}

/* The record's positions are about to be wrong, but its start offset must survive. */
static int lower_resume_record(repl__verified_log *log, repl_error *err)
{
    const repl__dir dir = dir_of(log);
    repl__resume *resume = &log->resume;
    int rc = repl__dir_remove(&dir, REPL__HINTS_FILE, err);
    if (!rc)
        rc = repl__dir_remove(&dir, REPL__SEGMENT_LIST_FILE, err);
    if (rc || !resume->sequence)
        return rc ? rc : repl__dir_remove(&dir, REPL__RESUME_FILE, err);
    int64_t base_offset = log->lost_start;
    for (size_t i = 0; i < log->segment_count && !log->segments[i].drop; i++) {
        if (!i || log->segments[i].base_offset <= resume->synced.base_offset)
            base_offset = log->segments[i].base_offset;
    }
    if (base_offset < 0)
        base_offset = end_after_repair(log);
    const repl__resume lowered = {.sequence = resume->sequence + 1,
                                  .topic_id = resume->topic_id,
                                  .start_offset =
                                      REPL__MAX(log->checkpoints[REPL__START_OFFSETS], 0),
                                  .retracted_end = -1,
                                  .retracted_start = -1,
                                  .synced = repl__anchor_at_base(base_offset)};
    repl__buffer content = repl__buffer_on(&dir.env->mem);
    repl__resume_format(&lowered, NULL, &content);
    rc = repl__dir_put(&dir, REPL__RESUME_FILE, &content, err);
    repl__buffer_release(&content);
    return rc;
}

/* Indexes of that name would be a lost segment's. */
static int create_empty_segment(const repl__dir *dir, int64_t base_offset, repl_error *err)
{
    const repl__buffer nothing = {0};
    int rc = repl__parts_remove(dir, base_offset, INDEX_PARTS, err);
    return rc ? rc
              : repl__part_write(dir, base_offset, REPL__PART_LOG, REPL_OPEN_CREATE, 0, &nothing,
                                 err);
}

/* An empty segment would hide what a tier still has, so there only the local start moves. */
static int keep_start(const repl__verified_log *log, repl_error *err)
{
    const repl__dir dir = dir_of(log);
    int64_t first_base = log->segment_count ? log->segments[0].base_offset : log->restart_offset;
    if (log->evidence.tiered && first_base >= 0 && !(log->segment_count && log->segments[0].drop))
        return repl__start_mark_put(&dir, first_base, log->evidence.start_mark, err);
    return create_empty_segment(&dir, log->lost_start, err);
}

/* Each gap's markers become a segment. They are written before the gap is accepted, since the next
 * repair would not look at it again. */
static int write_gap_markers(repl__verified_log *log, repl_error *err)
{
    const repl__dir dir = dir_of(log);
    const repl__buffer *batches = &log->markers.batches;
    int rc = 0;
    for (size_t at = log->markers.gaps_at, end = at; at < batches->length && !rc; at = end) {
        int64_t base_offset = repl__batch_base_offset(batches->data + at);
        for (int64_t offset = base_offset;
             end < batches->length && repl__batch_base_offset(batches->data + end) == offset;
             offset++)
            end += REPL__MARKER_BYTES;
        char path[REPL__PATH_BYTES];
        rc = repl__segment_path(path, log->dir, base_offset, REPL__PART_LOG, REPL__STAGE_LIVE, err);
        if (!rc)
            rc = repl__parts_remove(&dir, base_offset, INDEX_PARTS, err);
        if (!rc)
            rc = repl__fs_replace_file(dir.env, path, batches->data + at, end - at, err);
    }
    return rc;
}

/* Were this node to lead, the one that has the good copy would cut it to match. */
static int forbid_leading(repl__verified_log *log, repl_error *err)
{
    repl__verifier *verifier = log->verifier;
    repl__node_file *node_file = &verifier->cluster.node_file;
    if (!log->loses_records || !log->choice.has_replicas || log->is_metadata ||
        (node_file->kind != REPL__NODE_FILE_STANDALONE &&
         node_file->stage != REPL__STAGE_IN_CLUSTER) ||
        node_file->flags & REPL__NODE_WAS_CUT)
        return 0;
    node_file->flags |= REPL__NODE_WAS_CUT;
    return repl__node_file_write(verifier->env, verifier->data_dir, node_file, err);
}

static int accept_gaps(repl__verified_log *log, repl_error *err)
{
    const repl__dir dir = dir_of(log);
    int rc = 0;
    for (size_t i = 0; i < log->gaps_to_accept.count && !rc; i++)
        rc = keep_bytes(log, log->gaps_to_accept.items[i], 0, 0, err);
    if (!rc && log->lost_start >= 0)
        rc = keep_start(log, err);
    if (!rc && log->restart_offset >= 0)
        rc = create_empty_segment(&dir, log->restart_offset, err);
    return rc ? rc : repl__dir_sync(&dir, err);
}

typedef struct reload {
    repl__log_watcher watcher;
    repl_error *err;
    int rc;
} reload;

static void reload_closed(repl__log_watcher *watcher, repl_log *log, uint32_t changes)
{
    (void)changes;
    reload *state = REPL__OWNER(watcher, reload, watcher);
    if (!state->rc)
        state->rc = repl__log_close_result(log, state->err);
    repl__log_unwatch(watcher);
}

static int load_and_close(const repl__verified_log *log, repl_error *err)
{
    repl_engine *engine = log->verifier->engine;
    repl__log_options options = REPL__LOG_OPTIONS_INIT;
    options.check_indexes = options.owned = true;
    options.recovery_point = log->checkpoints[REPL__RECOVERY_POINTS];
    options.start_offset = log->checkpoints[REPL__START_OFFSETS];
    options.first_dirty_offset = log->checkpoints[REPL__DIRTY_OFFSETS];
    repl_log *loaded;
    int rc = repl__log_new(engine, log->dir, &options, &loaded, err);
    if (rc)
        return rc;
    reload state = {.watcher = {.mask = REPL__LOG_CLOSED, .changed = reload_closed}, .err = err};
    repl__log_watch(loaded, &state.watcher);
    state.rc = repl_log_set(loaded, "cleanup.policy", "", err);
    if (!state.rc) {
        repl__settle(engine);
        state.rc = repl_log_status(loaded, err);
    }
    repl__log_close(loaded, state.rc != 0);
    repl__settle(engine);
    return state.rc;
}

int repl__repair_partition(repl__verifier *verifier, repl__verified_log *log, repl_error *err)
{
    if (log->lone_path) {
        int rc = remove_derived_files(log, err);
        return rc ? rc : apply_edits(log, err);
    }
    int (*const steps[])(repl__verified_log *, repl_error *) = {
        write_checkpoints,   repl__repair_drop_token, write_gap_markers,  accept_gaps,
        lower_resume_record, remove_derived_files,    set_segments_aside, apply_edits};
    int rc = repl__repair_begin(verifier, err);
    if (!rc)
        rc = forbid_leading(log, err);
    if (log->forgets)
        return rc ? rc : write_checkpoints(log, err);
    if (!rc && !log->listing.count)
        rc = repl__fs_make_dirs(verifier->env, log->dir, err);
    for (size_t i = 0; i < REPL__COUNT(steps) && !rc; i++)
        rc = steps[i](log, err);
    if (!rc && log->starts_at_snapshot)
        rc = start_at_snapshot(log, err);
    if (!rc && log->rewrite_epochs)
        rc = rewrite_epochs(log, err);
    return rc ? rc : load_and_close(log, err);
}

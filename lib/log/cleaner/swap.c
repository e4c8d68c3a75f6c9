/* Putting compacted segments in place of their inputs, with Kafka's suffixes so that either program
 * can finish after a crash. While any .cleaned file exists the swap is undone; once all are .swap
 * it is completed. */
#include "log/recovery/load.h"
#include "log/scanner.h"
#include "log/state.h"

#define SWAPPED_PARTS (REPL__PART_BIT(REPL__PART_SNAPSHOT) - 1)

typedef struct swap {
    repl__barrier barrier;
    repl__dir dir;
    void (*done)(repl_log *log, int code);
    repl__segment output;
    size_t input_count;
    int64_t input_bases[];
} swap;

/* Renames those of the parts that exist, and adds them to *found. */
static int restage(const repl__dir *dir, int64_t base_offset, uint8_t parts,
                   repl__segment_stage from, repl__segment_stage to, uint8_t *found,
                   repl_error *err)
{
    char old_path[REPL__PATH_BYTES];
    char new_path[REPL__PATH_BYTES];
    for (repl__segment_part part = 0; part < REPL__PART_COUNT; part++) {
        if (!(parts & REPL__PART_BIT(part)))
            continue;
        int rc = repl__segment_path(old_path, dir->path, base_offset, part, from, err);
        if (!rc)
            rc = repl__segment_path(new_path, dir->path, base_offset, part, to, err);
        if (!rc)
            rc = repl__fs_rename(dir->env, old_path, new_path, err);
        if (rc && (rc != REPL_ENOTFOUND || part == REPL__PART_LOG))
            return rc;
        *found |= rc ? 0 : REPL__PART_BIT(part);
    }
    return 0;
}

/* The .log goes live first: while it is a .swap, a load removes the live files of its name. */
static int go_live(const repl__dir *dir, int64_t base_offset, repl_error *err)
{
    const uint8_t log_part = REPL__PART_BIT(REPL__PART_LOG);
    uint8_t found = 0;
    int rc = repl__dir_sync(dir, err);
    if (!rc)
        rc = restage(dir, base_offset, log_part, REPL__STAGE_SWAP, REPL__STAGE_LIVE, &found, err);
    if (!rc)
        rc = repl__dir_sync(dir, err);
    if (!rc)
        rc = restage(dir, base_offset, SWAPPED_PARTS & ~log_part, REPL__STAGE_SWAP,
                     REPL__STAGE_LIVE, &found, err);
    return rc ? rc : repl__dir_sync(dir, err);
}

static int run_swap(repl_job *job)
{
    swap *work = REPL__OWNER(job, swap, barrier.job);
    const repl__dir *dir = &work->dir;
    repl__segment *output = &work->output;
    repl_error *err = &job->error;
    int rc = repl__dir_remove(dir, REPL__SEGMENT_LIST_FILE, err);
    if (!rc)
        rc = repl__dir_sync(dir, err);
    if (!rc)
        rc = restage(dir, output->base_offset, SWAPPED_PARTS, REPL__STAGE_CLEANED, REPL__STAGE_SWAP,
                     &output->parts, err);
    if (!rc)
        rc = repl__dir_sync(dir, err);
    for (size_t i = 0; i < work->input_count && !rc; i++)
        rc = repl__parts_remove(dir, work->input_bases[i], i ? UINT8_MAX : SWAPPED_PARTS, err);
    if (!rc)
        rc = go_live(dir, output->base_offset, err);
    if (!rc)
        rc = repl__segment_count_entries(dir, output, err);
    return rc ? rc : repl__segment_stat(dir, output, err);
}

static void finish_swap(repl__barrier *barrier, int code)
{
    swap *work = REPL__OWNER(barrier, swap, barrier);
    repl_log *log = barrier->log;
    if (!code) {
        repl__segments *segments = &log->segments;
        repl__segment *first = repl__segments_find(segments, work->output.base_offset);
        for (size_t i = 0; i < work->input_count; i++) {
            log->total_bytes -= first[i].size;
            repl__file_release(first[i].file);
            log->sync.dirty |= first[i].entries[REPL__ABORT_INDEX] ? REPL__DIRTY_ABORT_COUNTS : 0;
        }
        work->output.parts |= first->parts & REPL__PART_BIT(REPL__PART_SNAPSHOT);
        *first = work->output;
        log->total_bytes += first->size;
        size_t after = segments->count - (size_t)(first - segments->items) - work->input_count;
        memmove(first + 1, first + work->input_count, after * sizeof *first);
        segments->count -= work->input_count - 1;
        repl__budget_count_indexes(log);
        repl__budget_update(log);
        log->sync.dirty |= REPL__DIRTY_SEGMENT_LIST;
        repl__log_want_background_sync(log, REPL__SYNC_DATA);
    }
    void (*done)(repl_log *, int) = work->done;
    repl__log_free_barrier(barrier, code);
    done(log, code);
}

int repl__log_swap(repl_log *log, int64_t base_offset, int64_t next_offset,
                   void (*done)(repl_log *log, int code), repl_error *err)
{
    int rc = repl__log_usable(log, err);
    if (rc)
        return rc;
    const repl__segment *first = repl__segments_find(&log->segments, base_offset);
    const repl__segment *next = repl__segments_find(&log->segments, next_offset);
    if (!first || !next || next <= first || next_offset > log->sync.unsealed_base)
        return repl__fail_at(err, REPL_ECANCELED, log->dir.path, -1, base_offset,
                             "the compacted segments have changed meanwhile");
    size_t count = (size_t)(next - first);
    swap *work = repl__alloc(&log->engine->env.mem, sizeof *work + count * sizeof(int64_t));
    if (!work)
        return repl__fail_memory(err);
    *work = (swap){.barrier = {.run = run_swap, .finish = finish_swap},
                   .dir = log->dir,
                   .done = done,
                   .output = {.base_offset = base_offset, .max_timestamp = -1},
                   .input_count = count};
    for (size_t i = 0; i < count; i++)
        work->input_bases[i] = first[i].base_offset;
    /* It touches only sealed segments, so appends need not wait for a sync as well. */
    work->barrier.skips_sync = true;
    repl__log_start_barrier(log, &work->barrier);
    return 0;
}

static bool parse_entry(const repl__listing *listing, size_t index, repl__segment_name *name)
{
    const repl__dir_entry *entry = &listing->entries[index];
    return entry->kind != REPL_FILE_DIRECTORY && repl__segment_name_parse(entry->name, name);
}

/* Removes the files of a stage whose bases lie in [from, to), apart from the snapshot at from. */
static int remove_range(const repl__dir *dir, const repl__listing *listing,
                        repl__segment_stage stage, int64_t from, int64_t to, repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; i < listing->count && !rc; i++) {
        repl__segment_name name;
        if (parse_entry(listing, i, &name) && name.stage == stage && name.base_offset >= from &&
            name.base_offset < to &&
            (name.base_offset > from || name.part != REPL__PART_SNAPSHOT ||
             stage != REPL__STAGE_LIVE))
            rc = repl__dir_remove(dir, listing->entries[i].name, err);
    }
    return rc ? rc : repl__dir_sync(dir, err);
}

static int find_swap_end(const repl__dir *dir, int64_t base_offset, int64_t *end, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl__fd fd = {0};
    uint64_t length = 0;
    int rc =
        repl__segment_path(path, dir->path, base_offset, REPL__PART_LOG, REPL__STAGE_SWAP, err);
    if (!rc)
        rc = repl__fd_open(&fd, dir->env, path, 0, err);
    if (!rc)
        rc = repl__fd_length(&fd, &length, err);
    uint8_t window[4 * REPL__HEADER_WINDOW_BYTES];
    repl__scanner scanner;
    repl__scanner_start(&scanner, &fd, 0, length, window, sizeof window);
    *end = base_offset + 1;
    /* A damaged file must not replace good ones. */
    const uint8_t *batch;
    while (!rc && !(rc = repl__scanner_check(&scanner, &batch, err)))
        *end = REPL__MAX(*end, repl__batch_next_offset(batch));
    repl__fd_close(&fd);
    return rc == REPL_EEND ? 0 : rc;
}

static int roll_forward(const repl__dir *dir, const repl__listing *listing, int64_t limit,
                        repl_error *err)
{
    int rc = 0;
    repl__segment_name name;
    for (size_t i = 0; i < listing->count && !rc; i++) {
        if (!parse_entry(listing, i, &name) || name.stage != REPL__STAGE_SWAP ||
            name.part != REPL__PART_LOG || name.base_offset >= limit)
            continue;
        int64_t end;
        rc = find_swap_end(dir, name.base_offset, &end, err);
        if (!rc)
            rc = remove_range(dir, listing, REPL__STAGE_LIVE, name.base_offset, end, err);
        if (!rc)
            rc = go_live(dir, name.base_offset, err);
    }
    /* Indexes whose .log went live before the crash. */
    for (size_t i = 0; i < listing->count && !rc; i++) {
        uint8_t found = 0;
        if (parse_entry(listing, i, &name) && name.stage == REPL__STAGE_SWAP &&
            name.part != REPL__PART_LOG && name.base_offset < limit)
            rc = restage(dir, name.base_offset, REPL__PART_BIT(name.part), REPL__STAGE_SWAP,
                         REPL__STAGE_LIVE, &found, err);
    }
    return rc ? rc : repl__dir_sync(dir, err);
}

int repl__swap_recover(const repl__dir *dir, const repl__listing *listing, repl_error *err)
{
    int64_t least_cleaned = INT64_MAX;
    for (size_t i = 0; i < listing->count; i++) {
        repl__segment_name name;
        if (parse_entry(listing, i, &name) && name.stage == REPL__STAGE_CLEANED)
            least_cleaned = REPL__MIN(least_cleaned, name.base_offset);
    }
    int rc = remove_range(dir, listing, REPL__STAGE_SWAP, least_cleaned, INT64_MAX, err);
    if (!rc)
        rc = remove_range(dir, listing, REPL__STAGE_CLEANED, 0, INT64_MAX, err);
    return rc ? rc : roll_forward(dir, listing, least_cleaned, err);
}

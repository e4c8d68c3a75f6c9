#include "log/recovery/split.h"

#include <inttypes.h>

#include "base/memory.h"
#include "log/cleaner/cleaner.h"
#include "log/recovery/load.h"
#include "log/scanner.h"

int repl__overflow_check(const repl__overflow *overflow, bool *is_real, repl_error *err)
{
    uint8_t window[4 * REPL__HEADER_WINDOW_BYTES];
    repl__scanner scanner;
    repl__scanner_start(&scanner, overflow->fd, overflow->position, overflow->length, window,
                        sizeof window);
    const uint8_t *header;
    int64_t least = overflow->least_offset;
    size_t count = 0;
    int rc = 0;
    *is_real = false;
    if (overflow->appended_here && overflow->limit == INT64_MAX)
        return 0;
    /* One wrong offset is out of step with the very next batch. */
    while (count < 2 && !(rc = repl__scanner_skip(&scanner, &header, err))) {
        int64_t first = repl__batch_base_offset(header);
        int64_t last = repl__batch_last_offset(header);
        if (first < least || last < first || last >= overflow->limit ||
            last - overflow->base_offset <= INT32_MAX)
            return 0;
        least = last + 1;
        count++;
    }
    if (rc && rc != REPL_EEND && rc != REPL_ECORRUPT)
        return rc;
    /* With no batch after it, only the log's synced end can tell. */
    bool synced_inside =
        overflow->synced_offset > overflow->least_offset && overflow->synced_offset < least;
    *is_real = count == 2 || (count == 1 && (overflow->limit < INT64_MAX || !synced_inside));
    return 0;
}

static int copy_rest(const repl__overflow *overflow, const repl__fd *copy, uint8_t *window,
                     size_t window_bytes, repl_error *err)
{
    int rc = 0;
    for (uint64_t at = overflow->position; at < overflow->length && !rc; at += window_bytes) {
        size_t length = (size_t)REPL__MIN(overflow->length - at, window_bytes);
        rc = repl__fd_read(overflow->fd, at, window, length, err);
        if (!rc)
            rc = repl__fd_write(copy, at - overflow->position, window, length, err);
    }
    return rc ? rc : repl__fd_sync(copy, err);
}

/* The gap between the two pieces must not pass for a loss, nor old indexes for the new piece's. */
static int prepare(const repl__dir *dir, int64_t new_base, repl_error *err)
{
    const repl__buffer nothing = {0};
    int rc = repl__dir_put(dir, REPL__COMPACTED_FILE, &nothing, err);
    if (!rc)
        rc = repl__dir_remove(dir, REPL__SEGMENT_LIST_FILE, err);
    if (!rc)
        rc = repl__parts_remove(dir, new_base, UINT8_MAX, err);
    return rc ? rc : repl__dir_sync(dir, err);
}

static int copy_to_new_segment(const repl__overflow *overflow, const repl__dir *dir,
                               int64_t new_base, uint8_t *window, size_t window_bytes,
                               repl_error *err)
{
    const repl__env *env = dir->env;
    char path[REPL__PATH_BYTES];
    char temporary[REPL__PATH_BYTES];
    repl_file_info info = {.size = sizeof info};
    int rc = repl__segment_path(path, dir->path, new_base, REPL__PART_LOG, REPL__STAGE_LIVE, err);
    if (!rc)
        rc = repl__path(temporary, dir->path, err, "%s.tmp", repl__path_name(path));
    if (!rc)
        rc = repl__fs_stat(env, overflow->fd->path, &info, err);
    if (!rc)
        rc = prepare(dir, new_base, err);
    if (rc)
        return rc;
    repl__fd copy = {0};
    rc = repl__fd_open(&copy, env, temporary,
                       REPL_OPEN_WRITE | REPL_OPEN_CREATE | REPL_OPEN_TRUNCATE, err);
    if (!rc)
        rc = copy_rest(overflow, &copy, window, window_bytes, err);
    repl__fd_close(&copy);
    /* Retention goes by this time where records have none. */
    if (!rc)
        rc = repl__fs_set_modified(env, temporary, info.modified_ms, err);
    if (!rc)
        rc = repl__fs_rename(env, temporary, path, err);
    if (rc)
        (void)repl__fs_remove(env, temporary, NULL);
    return rc ? rc : repl__dir_sync(dir, err);
}

/* Whether a crash came between the copy and the shortening. */
static bool is_copied(const repl__overflow *overflow, const uint8_t *batch, uint32_t next_size)
{
    int64_t last = repl__batch_last_offset(batch);
    return last - overflow->base_offset > INT32_MAX && last >= overflow->limit &&
           last - overflow->limit <= INT32_MAX &&
           overflow->length - overflow->position == next_size;
}

/* Under magic 0 and 1 a batch does not tell its first offset, so the name leaves room below. */
static int64_t name_new_segment(const repl__overflow *overflow, const uint8_t *batch)
{
    if (repl__batch_is_v2(batch))
        return repl__batch_base_offset(batch);
    return REPL__MAX(overflow->least_offset, repl__batch_last_offset(batch) - INT32_MAX / 2);
}

static int insert_segment(repl__load *load, int64_t base_offset, repl_error *err)
{
    repl__segments *segments = &load->segments;
    if (repl__grow(&load->dir.env->mem, &segments->items, &segments->capacity, segments->count + 1,
                   sizeof *segments->items))
        return repl__fail_memory(err);
    repl__segment *next = &segments->items[load->current + 1];
    memmove(next + 1, next, (segments->count++ - load->current - 1) * sizeof *next);
    *next = (repl__segment){.base_offset = base_offset,
                            .max_timestamp = -1,
                            .parts = REPL__PART_BIT(REPL__PART_LOG),
                            .work = REPL__WORK_REINDEX};
    load->trusted += load->current < load->trusted;
    load->evidence.compacted_here = true;
    return repl__segment_stat(&load->dir, next, err);
}

int repl__load_split(repl__load *load, const repl__fd *fd, uint8_t *window, size_t window_bytes,
                     bool *is_split, repl_error *err)
{
    repl__segment *segment = &load->segments.items[load->current];
    const repl__overflow overflow = {.fd = fd,
                                     .base_offset = segment->base_offset,
                                     .position = load->end.position,
                                     .length = segment->size,
                                     .least_offset = load->end.next_offset,
                                     .limit = repl__segments_limit(&load->segments, load->current),
                                     .synced_offset = load->synced_offset,
                                     .appended_here = load->evidence.appended_here};
    repl__scanner scanner;
    const uint8_t *batch;
    *is_split = false;
    repl__scanner_start(&scanner, fd, overflow.position, overflow.length, window, window_bytes);
    int rc = repl__scanner_check(&scanner, &batch, err);
    if (rc || repl__batch_last_offset(batch) < overflow.least_offset)
        return rc == REPL_ECORRUPT ? 0 : rc;
    int64_t new_base = name_new_segment(&overflow, batch);
    bool was_copied = overflow.limit < INT64_MAX && is_copied(&overflow, batch, segment[1].size);
    *is_split = was_copied;
    if (!was_copied && (rc = repl__overflow_check(&overflow, is_split, err)))
        return rc;
    /* A batch of that width fits no segment. */
    *is_split &= new_base > segment->base_offset;
    if (!*is_split)
        return 0;
    segment->work = REPL__WORK_REINDEX;
    repl__job_say(&load->job, REPL_LEVEL_WARNING,
                  "%s: its offsets run too far past its name; splitting it at offset %" PRId64,
                  fd->path, new_base);
    if (was_copied)
        return 0;
    rc = copy_to_new_segment(&overflow, &load->dir, new_base, window, window_bytes, err);
    return rc ? rc : insert_segment(load, new_base, err);
}

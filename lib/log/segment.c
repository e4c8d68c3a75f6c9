#include "log/segment.h"

#include "log/scanner.h"

/* Old brokers indexed once for each fetch, which left this much of a segment without an entry. */
#define UNINDEXED_SLACK_BYTES (2 << 20)

size_t repl__segments_at(const repl__segments *segments, int64_t offset)
{
    size_t low = 0;
    size_t high = segments->count;
    if (high && segments->items[high - 1].base_offset <= offset)
        return high - 1;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (segments->items[middle].base_offset <= offset)
            low = middle;
        else
            high = middle;
    }
    return low;
}

repl__segment *repl__segments_find(const repl__segments *segments, int64_t base_offset)
{
    if (!segments->count)
        return NULL;
    repl__segment *segment = &segments->items[repl__segments_at(segments, base_offset)];
    return segment->base_offset == base_offset ? segment : NULL;
}

int64_t repl__segments_limit(const repl__segments *segments, size_t index)
{
    return index + 1 < segments->count ? segments->items[index + 1].base_offset : INT64_MAX;
}

int repl__part_open(const repl__dir *dir, int64_t base_offset, repl__segment_part part,
                    uint32_t flags, repl__fd *fd, char *path, repl_error *err)
{
    *fd = (repl__fd){0};
    int rc = repl__segment_path(path, dir->path, base_offset, part, REPL__STAGE_LIVE, err);
    return rc ? rc : repl__fd_open(fd, dir->env, path, flags, err);
}

int repl__part_write(const repl__dir *dir, int64_t base_offset, repl__segment_part part,
                     uint32_t flags, uint64_t position, const repl__buffer *data, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl__fd fd;
    int rc = repl__part_open(dir, base_offset, part, REPL_OPEN_WRITE | REPL_OPEN_CREATE | flags,
                             &fd, path, err);
    if (!rc && data->length)
        rc = repl__fd_write(&fd, position, data->data, data->length, err);
    repl__fd_close(&fd);
    return rc;
}

int repl__part_remove(const repl__dir *dir, int64_t base_offset, repl__segment_part part,
                      repl__segment_stage stage, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int rc = repl__segment_path(path, dir->path, base_offset, part, stage, err);
    return rc ? rc : repl__fs_remove(dir->env, path, err);
}

int repl__parts_sync(const repl__dir *dir, int64_t base_offset, uint8_t parts, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int rc = 0;
    for (repl__segment_part part = 0; part < REPL__PART_COUNT && !rc; part++) {
        if (!(parts & REPL__PART_BIT(part)))
            continue;
        rc = repl__segment_path(path, dir->path, base_offset, part, REPL__STAGE_LIVE, err);
        if (!rc)
            rc = repl__fs_sync_path(dir->env, path, err);
    }
    return rc;
}

int repl__parts_remove(const repl__dir *dir, int64_t base_offset, uint8_t parts, repl_error *err)
{
    int rc = 0;
    for (repl__segment_part part = 0; part < REPL__PART_COUNT && !rc; part++) {
        if (parts & REPL__PART_BIT(part))
            rc = repl__part_remove(dir, base_offset, part, REPL__STAGE_LIVE, err);
    }
    return rc;
}

int repl__segment_stat(const repl__dir *dir, repl__segment *segment, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl_file_info info = {.size = sizeof info};
    int rc = repl__segment_path(path, dir->path, segment->base_offset, REPL__PART_LOG,
                                REPL__STAGE_LIVE, err);
    if (!rc)
        rc = repl__fs_stat(dir->env, path, &info, err);
    if (rc)
        return rc;
    if (info.length_bytes > INT32_MAX)
        return repl__fail_at(err, REPL_ECORRUPT, path, -1, -1, "a segment may not reach 2 GiB");
    segment->size = (uint32_t)info.length_bytes;
    segment->modified_ms = info.modified_ms;
    return 0;
}

int repl__segment_count_entries(const repl__dir *dir, repl__segment *segment, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    for (repl__index_kind kind = 0; kind < REPL__INDEX_KINDS; kind++) {
        repl__segment_part part = repl__index_part(kind);
        if (!repl__segment_has(segment, part))
            continue;
        repl_file_info info = {.size = sizeof info};
        int rc =
            repl__segment_path(path, dir->path, segment->base_offset, part, REPL__STAGE_LIVE, err);
        if (!rc)
            rc = repl__fs_stat(dir->env, path, &info, err);
        if (rc)
            return rc;
        segment->entries[kind] = (uint32_t)(info.length_bytes / repl__index_entry_bytes(kind));
    }
    return 0;
}

int repl__segment_create_indexes(const repl__dir *dir, repl__segment *segment, repl_error *err)
{
    const repl__buffer nothing = {0};
    int rc = 0;
    for (repl__segment_part part = REPL__PART_INDEX; part <= REPL__PART_TIME_INDEX && !rc; part++) {
        rc =
            repl__part_write(dir, segment->base_offset, part, REPL_OPEN_TRUNCATE, 0, &nothing, err);
        segment->parts |= REPL__PART_BIT(part);
    }
    return rc;
}

int repl__segment_flush(const repl__dir *dir, repl__segment *segment, repl__indexer *indexer,
                        repl_error *err)
{
    for (repl__index_kind kind = 0; kind < REPL__INDEX_KINDS; kind++) {
        repl__buffer *pending = &indexer->pending[kind];
        if (!pending->length)
            continue;
        size_t entry_bytes = repl__index_entry_bytes(kind);
        repl__segment_part part = repl__index_part(kind);
        int rc = repl__part_write(dir, segment->base_offset, part, 0,
                                  (uint64_t)segment->entries[kind] * entry_bytes, pending, err);
        if (rc)
            return rc;
        segment->entries[kind] += (uint32_t)(pending->length / entry_bytes);
        segment->parts |= REPL__PART_BIT(part);
        segment->unsynced_parts |= REPL__PART_BIT(part);
        repl__buffer_clear(pending);
    }
    return 0;
}

void repl__view_index(const repl__view *view, repl__index_kind kind, repl__index *index)
{
    repl__index_init(index, view->dir.env, view->dir.path, view->segment->base_offset, kind);
    index->stored = view->segment->entries[kind];
    index->pending = view->indexer ? &view->indexer->pending[kind] : NULL;
}

static int disagree(const repl__view *view, const char *index_name, repl_error *err)
{
    return repl__fail_at(err, REPL_ECORRUPT, view->fd->path, -1, -1,
                         "its %s index does not match it", index_name);
}

int repl__view_go_to_entry(const repl__view *view, const uint8_t *entry, repl__anchor *place,
                           repl_error *err)
{
    place->position = repl__load_u32(entry + 4);
    place->next_offset = (int64_t)((uint64_t)place->base_offset + repl__load_u32(entry));
    if (!place->position || place->position >= view->segment->size || repl__load_i32(entry) < 0)
        return disagree(view, "offset", err);
    return 0;
}

/* nth counts from 1. */
static int go_to_entry(const repl__view *view, repl__index *index, uint32_t nth,
                       repl__anchor *place, repl_error *err)
{
    uint8_t entry[REPL__OFFSET_ENTRY_BYTES];
    int rc = repl__index_read(index, nth - 1, 1, entry, err);
    return rc ? rc : repl__view_go_to_entry(view, entry, place, err);
}

/* Passes batches that end below offset and at or before limit. from_entry says that the place is
 * an index entry's, whose batch must then be among them. */
static int walk(const repl__view *view, int64_t offset, uint64_t limit, bool from_entry,
                repl__anchor *place, repl_error *err)
{
    uint8_t window[REPL__HEADER_WINDOW_BYTES];
    repl__scanner scanner;
    repl__scanner_start(&scanner, view->fd, place->position, view->segment->size, window,
                        sizeof window);
    const uint8_t *header;
    int rc;
    while (!(rc = repl__scanner_skip(&scanner, &header, err))) {
        int64_t last = repl__batch_last_offset(header);
        bool stop = last >= offset || scanner.position > limit;
        bool fits = from_entry ? !stop && last <= place->next_offset && last >= place->base_offset
                               : repl__batch_base_offset(header) >= place->next_offset;
        if (!fits)
            return disagree(view, "offset", err);
        if (stop)
            return 0;
        repl__anchor_pass(place, header);
        from_entry = false;
    }
    return rc == REPL_EEND ? 0 : rc;
}

int repl__view_seek(const repl__view *view, int64_t offset, repl__anchor *found, repl_error *err)
{
    *found = repl__anchor_at_base(view->segment->base_offset);
    if (offset <= found->base_offset)
        return 0;
    repl__index index;
    repl__view_index(view, REPL__OFFSET_INDEX, &index);
    uint32_t rank = 0;
    int rc =
        repl__index_rank(&index, REPL__KEY_OFFSET, offset - found->base_offset - 1, &rank, err);
    if (!rc && rank)
        rc = go_to_entry(view, &index, rank, found, err);
    repl__index_close(&index);
    return rc ? rc : walk(view, offset, UINT64_MAX, rank > 0, found, err);
}

int repl__view_advance(const repl__view *view, uint64_t limit, repl__anchor *place, repl_error *err)
{
    repl__index index;
    repl__view_index(view, REPL__OFFSET_INDEX, &index);
    repl__anchor entry = *place;
    uint32_t rank = 0;
    int rc = 0;
    if (limit - place->position > REPL__HEADER_WINDOW_BYTES)
        rc = repl__index_rank(&index, REPL__KEY_POSITION, (int64_t)limit, &rank, err);
    /* The last entry's own batch may end past the limit; that of the one before cannot. */
    if (!rc && rank > 1)
        rc = go_to_entry(view, &index, rank - 1, &entry, err);
    repl__index_close(&index);
    if (rc)
        return rc;
    bool from_entry = entry.position > place->position;
    if (from_entry)
        *place = entry;
    return walk(view, INT64_MAX, limit, from_entry, place, err);
}

int repl__view_header(const repl__view *view, uint32_t position, uint8_t *header, repl_error *err)
{
    repl__scanner scanner;
    repl__scanner_start(&scanner, view->fd, position, view->segment->size, header,
                        REPL__BATCH_HEADER_BYTES);
    const uint8_t *batch;
    int rc = repl__scanner_skip(&scanner, &batch, err);
    return rc == REPL_EEND ? disagree(view, "offset", err) : rc;
}

int repl__view_check_order(const repl__view *view, const repl__anchor *begin, uint32_t end_position,
                           int64_t limit, repl_error *err)
{
    uint8_t window[4 * REPL__HEADER_WINDOW_BYTES];
    int rc = repl__view_header(view, begin->position, window, err);
    if (rc)
        return rc;
    /* Small batches are read in bulk, and of large ones only the headers. */
    bool are_large = repl__batch_size(window) > REPL__HEADER_WINDOW_BYTES;
    repl__scanner scanner;
    repl__scanner_start(&scanner, view->fd, begin->position, view->segment->size, window,
                        are_large ? REPL__BATCH_HEADER_BYTES : sizeof window);
    /* An offset that is too high shows only at the batch after it. */
    for (int64_t least = begin->next_offset; scanner.position <= end_position;) {
        int64_t position = (int64_t)scanner.position;
        const uint8_t *header;
        if ((rc = repl__scanner_skip(&scanner, &header, err)))
            return rc == REPL_EEND ? 0 : rc;
        if (repl__batch_base_offset(header) < least || repl__batch_last_offset(header) >= limit)
            return repl__fail_at(err, REPL_ECORRUPT, view->fd->path, position, least,
                                 "the offsets of its batches are out of order");
        least = repl__batch_next_offset(header);
    }
    return 0;
}

static int inspect_tail(const repl__view *view, repl__inspection *result, repl_error *err)
{
    uint8_t window[4 * REPL__HEADER_WINDOW_BYTES];
    repl__anchor *end = &result->end;
    repl__scanner scanner;
    repl__scanner_start(&scanner, view->fd, end->position, view->segment->size, window,
                        result->check_crc ? sizeof window : REPL__HEADER_WINDOW_BYTES);
    uint64_t most_position =
        (uint64_t)end->position + result->interval_bytes + UNINDEXED_SLACK_BYTES;
    int64_t entry_offset = end->position ? end->next_offset : -1;
    end->next_offset = end->base_offset;
    const uint8_t *batch;
    int rc;
    while (!(rc = result->check_crc ? repl__scanner_check(&scanner, &batch, err)
                                    : repl__scanner_skip(&scanner, &batch, err))) {
        int64_t last = repl__batch_last_offset(batch);
        bool is_entry = entry_offset >= 0 && end->position == result->state.indexed_position;
        if (end->position > most_position || last < end->next_offset || last >= result->limit ||
            last - end->base_offset > INT32_MAX || (is_entry && last > entry_offset))
            return disagree(view, "offset", err);
        result->state.max_timestamp =
            REPL__MAX(result->state.max_timestamp, repl__batch_max_timestamp(batch));
        repl__anchor_pass(end, batch);
    }
    if (rc != REPL_EEND)
        return rc;
    return entry_offset < end->next_offset ? 0 : disagree(view, "offset", err);
}

static int inspect_offsets(const repl__view *view, repl__index *index, repl__inspection *result,
                           repl_error *err)
{
    int rc = index->stored ? go_to_entry(view, index, index->stored, &result->end, err) : 0;
    result->state.indexed_position = result->end.position;
    return rc ? rc : inspect_tail(view, result, err);
}

/* The last entry must name a batch of that time, and no batch of the tail may be newer. */
static int inspect_times(const repl__view *view, repl__index *index, repl__inspection *result,
                         repl_error *err)
{
    repl__index_state *state = &result->state;
    if (!index->stored)
        return state->max_timestamp < 0 ? 0 : disagree(view, "time", err);
    uint8_t entries[2 * REPL__TIME_ENTRY_BYTES];
    uint32_t count = REPL__MIN(index->stored, 2U);
    int rc = repl__index_read(index, index->stored - count, count, entries, err);
    if (rc)
        return rc;
    const uint8_t *last = entries + (count - 1) * REPL__TIME_ENTRY_BYTES;
    int64_t timestamp = repl__load_i64(last);
    int64_t relative = repl__load_u32(last + 8);
    if (timestamp < state->max_timestamp || (count == 2 && timestamp <= repl__load_i64(entries)) ||
        relative >= result->end.next_offset - index->base_offset)
        return disagree(view, "time", err);
    state->max_timestamp = state->indexed_timestamp = timestamp;
    state->max_timestamp_offset = index->base_offset + relative;

    repl__anchor place;
    uint8_t header[REPL__BATCH_HEADER_BYTES];
    rc = repl__view_seek(view, state->max_timestamp_offset, &place, err);
    if (!rc)
        rc = repl__view_header(view, place.position, header, err);
    if (!rc && repl__batch_max_timestamp(header) != timestamp)
        return disagree(view, "time", err);
    return rc;
}

static int inspect_aborts(const repl__view *view, repl__index *index, repl__inspection *result,
                          repl_error *err)
{
    if (!index->stored)
        return 0;
    uint8_t entry[REPL__ABORT_ENTRY_BYTES];
    int rc = repl__index_read(index, index->stored - 1, 1, entry, err);
    if (rc)
        return rc;
    repl__abort aborted;
    bool fits =
        repl__abort_decode(entry, &aborted) && aborted.first_offset < aborted.marker_offset &&
        aborted.marker_offset >= index->base_offset && aborted.marker_offset < result->limit;
    return fits ? 0 : disagree(view, "transaction", err);
}

int repl__segment_inspect(const repl__dir *dir, repl__segment *segment, const repl__fd *fd,
                          repl__inspection *inspection, repl_error *err)
{
    static int (*const inspect[REPL__INDEX_KINDS])(const repl__view *, repl__index *,
                                                   repl__inspection *, repl_error *) = {
        inspect_offsets, inspect_times, inspect_aborts};
    const repl__view view = {*dir, segment, fd, NULL};
    inspection->state = REPL__INDEX_STATE_INIT;
    inspection->end = repl__anchor_at_base(segment->base_offset);
    int rc = 0;
    for (repl__index_kind kind = 0; kind < REPL__INDEX_KINDS && !rc; kind++) {
        repl__index index;
        repl__index_init(&index, dir->env, dir->path, segment->base_offset, kind);
        if (kind != REPL__ABORT_INDEX || repl__segment_has(segment, REPL__PART_TXN_INDEX))
            rc = repl__index_measure(&index, err);
        segment->entries[kind] = index.stored;
        if (!rc)
            rc = inspect[kind](&view, &index, inspection, err);
        repl__index_close(&index);
    }
    segment->max_timestamp = inspection->state.max_timestamp;
    segment->checked = !rc;
    return rc;
}

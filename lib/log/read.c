/* Finding batches by offset. A reader that goes on where it stopped, and one that reads to the end,
 * needs no file call to find its range, unless nobody has read that range since the load. */
#include <inttypes.h>

#include "log/index_cache.h"
#include "log/read_only/read_only.h"
#include "log/state.h"

int repl__log_close_view(repl_log *log, const repl__view *view, int rc, repl_error *err)
{
    repl__file_unpin(view->segment->file);
    if (rc != REPL_ECORRUPT)
        return rc;
    if (!log->read_only)
        return repl__log_doubt(log, view->segment, err);
    repl__read_only_doubt(log, view->segment);
    return rc;
}

repl__inspection repl__log_inspection(const repl_log *log, size_t index)
{
    return (repl__inspection){.limit = repl__segments_limit(&log->segments, index),
                              .interval_bytes =
                                  (uint32_t)repl__log_option(log, REPL__INDEX_INTERVAL_BYTES)};
}

int repl__log_open_view(repl_log *log, size_t index, repl__view *view, repl_error *err)
{
    repl__segment *segment = &log->segments.items[index];
    int rc = repl__log_file(log, segment, 0, err);
    if (!rc)
        rc = repl__file_pin(segment->file, err);
    if (rc)
        return rc;
    *view = (repl__view){log->dir, segment, &segment->file->fd, repl__log_indexer(log, index)};
    if (segment->checked)
        return 0;
    repl__inspection inspection = repl__log_inspection(log, index);
    rc = repl__segment_inspect(&log->dir, segment, view->fd, &inspection, err);
    return rc ? repl__log_close_view(log, view, rc, err) : 0;
}

int repl__log_check_segment(repl_log *log, size_t index, repl_error *err)
{
    if (log->segments.items[index].checked)
        return 0;
    repl__view view;
    int rc = repl__log_open_view(log, index, &view, err);
    return rc ? rc : repl__log_close_view(log, &view, 0, err);
}

void repl__log_forget_reads(repl_log *log)
{
    memset(log->read.hints, 0, sizeof log->read.hints);
    log->read.generation++;
    repl__index_cache_release(log);
}

/* An unused hint says that offset 0 is at the start of the segment with base 0, which is true. */
static const repl__read_hint *find_hint(const repl_log *log, int64_t base_offset, int64_t offset)
{
    for (size_t i = 0; i < REPL__READ_HINTS; i++) {
        if (log->read.hints[i].offset == offset && log->read.hints[i].base_offset == base_offset)
            return &log->read.hints[i];
    }
    return NULL;
}

static void remember(repl_log *log, const repl__anchor *place)
{
    if (!find_hint(log, place->base_offset, place->next_offset))
        log->read.hints[log->read.next_hint++ % REPL__READ_HINTS] =
            (repl__read_hint){place->next_offset, place->base_offset, place->position};
}

/* The place in a segment before its first batch that reaches offset. */
static int find_place(repl_log *log, size_t index, int64_t offset, repl__anchor *place,
                      repl_error *err)
{
    const repl__segment *segment = &log->segments.items[index];
    *place = repl__anchor_at_base(segment->base_offset);
    if (offset <= segment->base_offset)
        return 0;
    int64_t end = repl__log_segment_end(log, index);
    const repl__read_hint *hint =
        offset < end ? find_hint(log, segment->base_offset, offset) : NULL;
    if (offset >= end || hint) {
        place->position = hint ? hint->position : segment->size;
        place->next_offset = hint ? offset : end;
        return 0;
    }
    repl__view view;
    int rc = repl__log_open_view(log, index, &view, err);
    if (rc)
        return rc;
    rc = repl__view_seek(&view, offset, place, err);
    if (!rc)
        remember(log, place);
    return repl__log_close_view(log, &view, rc, err);
}

/* Moves `end` back so that the range from `begin` fits. */
static int shorten(repl_log *log, size_t index, const repl__log_query *query,
                   const repl__anchor *begin, repl__anchor *end, uint64_t *first_bytes,
                   repl_error *err)
{
    repl__view view;
    int rc = repl__log_open_view(log, index, &view, err);
    if (rc)
        return rc;
    *end = *begin;
    rc = repl__view_advance(&view, begin->position + (uint64_t)query->most_bytes, end, err);
    if (!rc && end->position == begin->position) {
        uint8_t header[REPL__BATCH_HEADER_BYTES];
        rc = repl__view_header(&view, begin->position, header, err);
        if (!rc && query->at_least_one)
            repl__anchor_pass(end, header);
        else if (!rc)
            *first_bytes = repl__batch_size(header);
    }
    return repl__log_close_view(log, &view, rc, err);
}

static int check_order(repl_log *log, size_t index, const repl__anchor *begin,
                       const repl__anchor *end, repl_error *err)
{
    repl__segment *segment = &log->segments.items[index];
    if (begin->position >= segment->ordered_from && end->position <= segment->ordered_to)
        return 0;
    repl__view view;
    int rc = repl__log_open_view(log, index, &view, err);
    if (rc)
        return rc;
    rc =
        repl__view_check_order(&view, begin, end->position, repl__log_segment_end(log, index), err);
    if (!rc) {
        bool touches =
            begin->position <= segment->ordered_to && end->position >= segment->ordered_from;
        uint32_t to = end->position < segment->size ? end->position : UINT32_MAX;
        segment->ordered_from =
            touches ? REPL__MIN(segment->ordered_from, begin->position) : begin->position;
        segment->ordered_to = touches ? REPL__MAX(segment->ordered_to, to) : to;
    }
    return repl__log_close_view(log, &view, rc, err);
}

int repl__log_bound(const repl_log *log, uint32_t isolation, int64_t *bound, repl_error *err)
{
    if (isolation > REPL_READ_DURABLE)
        return repl__fail(err, REPL_EINVAL, "%" PRIu32 " is no isolation level", isolation);
    *bound = repl__log_bound_of(log, isolation);
    return repl__log_usable(log, err);
}

int repl__log_in_range(const repl_log *log, int64_t offset, repl_error *err)
{
    if (offset >= log->offsets.local_start && offset <= log->offsets.end)
        return 0;
    return repl__fail_at(err, REPL_ERANGE, log->dir.path, -1, offset,
                         "the offset is outside the log, which runs from %" PRId64 " to %" PRId64,
                         offset < log->offsets.start ? log->offsets.start
                                                     : log->offsets.local_start,
                         log->offsets.end);
}

uint32_t repl__log_guess_position(const repl_log *log, size_t index, int64_t offset)
{
    const repl__segment *segment = &log->segments.items[index];
    const repl__read_hint *hint = find_hint(log, segment->base_offset, offset);
    if (hint || offset <= segment->base_offset)
        return hint ? hint->position : 0;
    uint64_t span = (uint64_t)(repl__log_segment_end(log, index) - segment->base_offset);
    uint64_t passed = REPL__MIN((uint64_t)(offset - segment->base_offset), INT32_MAX);
    return (uint32_t)(passed * segment->size / span);
}

/* Compaction can leave nothing at or after the offset in its own segment. */
static int find_begin(repl_log *log, const repl__log_query *query, size_t *index,
                      repl__anchor *begin, repl_error *err)
{
    int64_t offset = query->offset;
    for (*index = repl__segments_at(&log->segments, offset);; ++*index) {
        int rc = 0;
        if (query->read_ahead && !log->read_only)
            rc = repl__log_read_ahead(log, *index, query,
                                      repl__log_guess_position(log, *index, offset), err);
        if (!rc)
            rc = find_place(log, *index, offset, begin, err);
        if (rc || begin->position < log->segments.items[*index].size ||
            *index + 1 == log->segments.count)
            return rc ? rc : repl__log_check_segment(log, *index, err);
    }
}

int repl__log_find_range(repl_log *log, const repl__log_query *query, repl__log_range *range,
                         repl_error *err)
{
    *range = (repl__log_range){.next_offset = query->offset, .committed = true};
    int64_t bound;
    int rc = repl__log_bound(log, query->isolation, &bound, err);
    if (!rc)
        rc = repl__log_in_range(log, query->offset, err);
    if (rc || query->offset >= bound)
        return rc;
    size_t index;
    repl__anchor begin;
    repl__anchor end;
    rc = find_begin(log, query, &index, &begin, err);
    if (!rc)
        rc = find_place(log, index, bound, &end, err);
    if (rc || end.position <= begin.position)
        return rc;
    repl__segment *segment = &log->segments.items[index];
    if (end.position - begin.position > query->most_bytes)
        rc = shorten(log, index, query, &begin, &end, &range->first_bytes, err);
    if (!rc && end.position > begin.position)
        rc = check_order(log, index, &begin, &end, err);
    if (!rc)
        rc = repl__log_file(log, segment, 0, err);
    if (rc || end.position == begin.position)
        return rc;
    remember(log, &end);
    *range = (repl__log_range){.file = segment->file,
                               .position = begin.position,
                               .length = end.position - begin.position,
                               .next_offset = end.next_offset,
                               .committed = end.next_offset <= log->offsets.watermark};
    return 0;
}

int repl__log_locate(repl_log *log, const repl__log_query *query, repl__log_range *range,
                     repl_error *err)
{
    int rc = repl__log_find_range(log, query, range, err);
    if (rc || !range->length || !range->committed)
        return rc;
    repl__segment *segment =
        &log->segments.items[repl__segments_at(&log->segments, range->next_offset - 1)];
    segment->shared_bytes =
        REPL__MAX(segment->shared_bytes, (uint32_t)(range->position + range->length));
    return 0;
}

int repl__log_read_range(const repl__log_range *range, void *data, repl_error *err)
{
    int rc = repl__file_pin(range->file, err);
    if (rc)
        return rc;
    rc = repl__fd_read(&range->file->fd, range->position, data, (size_t)range->length, err);
    repl__file_unpin(range->file);
    return rc;
}

int repl__log_copy(repl_log *log, const repl__log_range *range, repl__buffer *out, repl_error *err)
{
    (void)log;
    if (!range->length)
        return 0;
    uint8_t *data = repl__buffer_extend(out, (size_t)range->length);
    if (!data)
        return repl__fail_memory(err);
    int rc = repl__log_read_range(range, data, err);
    if (rc)
        out->length -= (size_t)range->length;
    return rc;
}

size_t repl__log_segment_count(const repl_log *log)
{
    return log->segments.count;
}

size_t repl__log_segment_at(const repl_log *log, int64_t offset)
{
    return repl__segments_at(&log->segments, offset);
}

int repl__log_segment(repl_log *log, size_t index, repl__segment_info *info, repl_error *err)
{
    int rc = repl__log_usable(log, err);
    if (!rc)
        rc = repl__log_check_segment(log, index, err);
    if (rc)
        return rc;
    const repl__segment *segment = &log->segments.items[index];
    *info = (repl__segment_info){.base_offset = segment->base_offset,
                                 .next_offset = repl__log_segment_end(log, index),
                                 .max_timestamp = segment->max_timestamp,
                                 .modified_ms = segment->modified_ms,
                                 .length_bytes = segment->size,
                                 .has_aborts = repl__segment_has(segment, REPL__PART_TXN_INDEX),
                                 .sealed = segment->base_offset < log->sync.unsealed_base};
    return 0;
}

int repl__log_segment_file(repl_log *log, size_t index, repl__file **file, repl_error *err)
{
    int rc = repl__log_usable(log, err);
    if (rc)
        return rc;
    repl__segment *segment = &log->segments.items[index];
    segment->shared_bytes = segment->size;
    rc = repl__log_file(log, segment, 0, err);
    *file = segment->file;
    return rc;
}

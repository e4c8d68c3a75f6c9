/* Searches through the time index. */
#include "log/read_only/read_only.h"
#include "log/scanner.h"
#include "log/state.h"
#include "record/offload.h"
#include "record/walk.h"

typedef struct time_search {
    int64_t timestamp;
    int64_t found_offset, found_timestamp;
    repl__offload *offload;
    bool with_tier, found;
    int record_code; /* REPL_EAGAIN, or a fault in a batch, which no new index would mend. */
} time_search;

/* The offset from which a record of that time may appear. */
static int look_up_time(const repl__view *view, int64_t timestamp, int64_t *offset, repl_error *err)
{
    repl__index index;
    repl__view_index(view, REPL__TIME_INDEX, &index);
    uint8_t entry[REPL__TIME_ENTRY_BYTES] = {0};
    uint32_t rank = 0;
    int rc = repl__index_rank(&index, REPL__KEY_TIME, timestamp, &rank, err);
    if (!rc && rank)
        rc = repl__index_read(&index, rank - 1, 1, entry, err);
    repl__index_close(&index);
    *offset = (int64_t)((uint64_t)view->segment->base_offset + repl__load_u32(entry + 8));
    return rc;
}

static int search_records(repl_log *log, repl__codecs *codecs, const uint8_t *batch,
                          time_search *search, repl_error *err)
{
    if (!search->offload)
        return repl__batch_find_time(codecs, batch, search->timestamp, log->offsets.local_start,
                                     &search->found_offset, &search->found_timestamp, err);
    repl__time_query query = {.timestamp = search->timestamp,
                              .least_offset = log->offsets.local_start};
    int rc = repl__offload_find_time(log->engine, search->offload, codecs->most_bytes, batch,
                                     &query, err);
    search->found_offset = query.found_offset;
    search->found_timestamp = query.found_timestamp;
    return rc;
}

static int search_batch(repl_log *log, const repl__view *view, uint64_t position, size_t size,
                        time_search *search, repl_error *err)
{
    repl__buffer *scratch = &log->engine->scratch;
    repl__buffer_clear(scratch);
    repl__codecs *codecs = repl__log_codecs(log);
    uint8_t *batch = repl__buffer_extend(scratch, size);
    if (!codecs || !batch)
        return repl__fail_memory(err);
    int rc = repl__fd_read(view->fd, position, batch, size, err);
    if (rc)
        return rc;
    rc = search_records(log, codecs, batch, search, err);
    search->found = !rc;
    if (rc && rc != REPL_EEND) {
        repl__error_locate(err, view->fd->path, (int64_t)position, repl__batch_base_offset(batch));
        search->record_code = rc;
    }
    return 0;
}

static int search_segment(repl_log *log, const repl__view *view, time_search *search,
                          repl_error *err)
{
    int64_t offset;
    repl__anchor place;
    int rc = look_up_time(view, search->timestamp, &offset, err);
    if (!rc)
        rc = repl__view_seek(view, REPL__MAX(offset, log->offsets.local_start), &place, err);
    if (rc)
        return rc;
    uint8_t window[REPL__HEADER_WINDOW_BYTES];
    repl__scanner scanner;
    repl__scanner_start(&scanner, view->fd, place.position, view->segment->size, window,
                        sizeof window);
    while (!rc && !search->found && !search->record_code) {
        uint64_t position = scanner.position;
        const uint8_t *header;
        rc = repl__scanner_skip(&scanner, &header, err);
        if (!rc && repl__batch_max_timestamp(header) >= search->timestamp)
            rc = search_batch(log, view, position, repl__batch_size(header), search, err);
    }
    return rc == REPL_EEND ? 0 : rc;
}

static int find_greatest_time(repl_log *log, size_t first, int64_t *timestamp, repl_error *err)
{
    *timestamp = 0;
    for (size_t i = first; i < log->segments.count; i++) {
        int rc = repl__log_check_segment(log, i, err);
        if (rc)
            return rc;
        *timestamp = REPL__MAX(*timestamp, log->segments.items[i].max_timestamp);
    }
    return 0;
}

/* Leaves search->found unset if the local segments are to be searched. */
static int search_tier(repl_log *log, bool wants_greatest, time_search *search, repl_error *err)
{
    repl__log_remote *remote = log->read.remote;
    int64_t greatest = -1;
    int rc = repl__log_need_remote(log, err);
    if (rc || (wants_greatest && (rc = remote->greatest_time(remote, &greatest, err))))
        return rc;
    search->timestamp = REPL__MAX(search->timestamp, greatest);
    rc = remote->find_time(remote, search->timestamp, &search->found_offset,
                           &search->found_timestamp, err);
    search->found = !rc;
    return rc == REPL_EEND ? 0 : rc;
}

static int find_time(repl_log *log, uint32_t isolation, time_search *search, repl_error *err)
{
    int64_t bound;
    int rc = repl__log_bound(log, isolation, &bound, err);
    size_t first = repl__segments_at(&log->segments, log->offsets.local_start);
    bool wants_greatest = search->timestamp == REPL_TIME_GREATEST;
    if (!rc && wants_greatest)
        rc = find_greatest_time(log, first, &search->timestamp, err);
    if (!rc && search->with_tier && repl__log_is_remote(log, log->offsets.start))
        rc = search_tier(log, wants_greatest, search, err);
    for (size_t i = first; !rc && i < log->segments.count && !search->found; i++) {
        rc = repl__log_check_segment(log, i, err);
        if (rc || log->segments.items[i].max_timestamp < search->timestamp)
            continue;
        repl__view view;
        rc = repl__log_open_view(log, i, &view, err);
        if (!rc)
            rc = repl__log_close_view(log, &view, search_segment(log, &view, search, err), err);
        rc = rc ? rc : search->record_code;
    }
    if (!rc && (!search->found || search->found_offset >= bound))
        return repl__fail(err, REPL_EEND, "no record is that new");
    return rc;
}

int repl__log_search_time(repl_log *log, const repl__log_time_search *wanted, int64_t *offset,
                          int64_t *found_timestamp, repl_error *err)
{
    if (!offset || (wanted->timestamp < 0 && wanted->timestamp != REPL_TIME_GREATEST))
        return repl__fail(err, REPL_EINVAL, "the timestamp is negative, or the offset is NULL");
    int rc = repl__log_enter(log, err);
    if (rc)
        return rc;
    time_search search;
    repl__read_call call = {.offset = -1};
    do {
        search = (time_search){.timestamp = wanted->timestamp,
                               .offload = wanted->offload,
                               .with_tier = wanted->with_tier};
        /* The greatest time may rise faster than jobs can search for it. */
        if (search.offload)
            search.timestamp = repl__offload_timestamp(search.offload, search.timestamp);
        if (!(rc = repl__log_begin_read(log, &call, err)) &&
            !(rc = find_time(log, wanted->isolation, &search, err)))
            call.next_offset = search.found_offset;
    } while (repl__log_repeats_read(log, &call, &rc, err));
    if (!rc)
        *offset = search.found_offset;
    if (!rc && found_timestamp)
        *found_timestamp = search.found_timestamp;
    return repl__log_leave(log, rc, err);
}

int repl_log_find_time(repl_log *log, int64_t timestamp, uint32_t isolation, int64_t *offset,
                       int64_t *found_timestamp, repl_error *err)
{
    const repl__log_time_search wanted = {
        .timestamp = timestamp, .isolation = isolation, .with_tier = true};
    return repl__log_search_time(log, &wanted, offset, found_timestamp, err);
}

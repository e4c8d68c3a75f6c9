#include "log/read_window.h"

#include "log/index_cache.h"
#include "log/scanner.h"

typedef struct fill {
    repl__read_window *window;
    repl__view view;
    int64_t offset, bound;
    int64_t limit;        /* The segment's offsets lie below it. */
    int64_t entry_offset; /* While the place is an index entry's, that entry's offset; or -1. */
    size_t length;        /* Of the next read. */
    bool is_over;         /* The bound or the segment's end has been met. */
} fill;

static int fail_batch(const fill *self, size_t at, int64_t offset, const char *cause,
                      repl_error *err)
{
    return repl__fail_at(err, REPL_ECORRUPT, self->view.fd->path,
                         (int64_t)(self->window->place.position + at), offset, "%s", cause);
}

/* Finds the wanted batches among the bytes that were read at the place, and moves the place past
 * them. No CRC covers a batch's offset, and one that is too high shows only at the batch after it.
 * So a batch counts once the next header, or the segment's end, has been seen. */
static int sift(fill *self, repl_error *err)
{
    repl__read_window *window = self->window;
    const uint8_t *data = window->bytes.data;
    size_t length = window->bytes.length;
    size_t left = self->view.segment->size - window->place.position;
    size_t begin = 0;
    size_t end = 0;
    size_t size = 0;
    int64_t least = window->place.next_offset;
    int64_t end_offset = least;
    for (size_t at = 0;; at += size) {
        if (length != left && at + REPL__BATCH_HEADER_BYTES > length)
            break;
        end = at;
        end_offset = least;
        if ((self->is_over = at == left))
            break;
        repl__batch_state state = repl__batch_frame(data + at, left - at, &size);
        if (state != REPL__BATCH_GOOD)
            return fail_batch(self, at, least, repl__batch_state_text(state), err);
        int64_t last = repl__batch_last_offset(data + at);
        if (self->entry_offset >= 0 && last > self->entry_offset)
            return fail_batch(self, at, least, "its offset index does not match it", err);
        if (repl__batch_base_offset(data + at) < least || last < least || last >= self->limit)
            return fail_batch(self, at, least, "the offsets of its batches are out of order", err);
        self->entry_offset = -1;
        if ((self->is_over = last >= self->bound))
            break;
        least = last + 1;
        if (last < self->offset) {
            begin = end = at + size;
            end_offset = least;
            self->length = REPL__HEADER_WINDOW_BYTES;
        } else {
            self->length = size + REPL__BATCH_HEADER_BYTES;
        }
    }
    window->at = begin < end ? begin : 0;
    window->end = begin < end ? end : 0;
    window->end_offset = window->place.next_offset = end_offset;
    window->place.position += (uint32_t)end;
    return 0;
}

static int read_batches(fill *self, repl_error *err)
{
    repl__read_window *window = self->window;
    int rc = 0;
    while (!rc && !window->end && !self->is_over) {
        size_t length = REPL__MIN(self->length, self->view.segment->size - window->place.position);
        repl__buffer_clear(&window->bytes);
        if (!length)
            return 0;
        uint8_t *data = repl__buffer_extend(&window->bytes, length);
        if (!data)
            return repl__fail_memory(err);
        rc = repl__fd_read(self->view.fd, window->place.position, data, length, err);
        if (!rc)
            rc = sift(self, err);
    }
    return rc;
}

static int fill_from(fill *self, repl_log *log, size_t index, repl_error *err)
{
    repl__read_window *window = self->window;
    repl__anchor *place = &window->place;
    bool goes_on =
        window->has_place && place->base_offset == log->segments.items[index].base_offset;
    const repl__log_query query = {.offset = self->offset, .most_bytes = REPL__READ_WINDOW_BYTES};
    int rc = 0;
    if (log->engine->host_jobs && !log->read_only)
        rc = repl__log_read_ahead(
            log, index, &query,
            goes_on ? place->position : repl__log_guess_position(log, index, self->offset), err);
    if (rc || (rc = repl__log_open_view(log, index, &self->view, err)))
        return rc;
    self->limit = repl__log_segment_end(log, index);
    self->entry_offset = -1;
    self->is_over = false;
    if (!goes_on) {
        rc = repl__index_cache_find(log, &self->view, self->offset, place, err);
        self->entry_offset = place->position ? place->next_offset : -1;
        place->next_offset = place->base_offset;
    }
    if (!rc)
        rc = read_batches(self, err);
    window->has_place = !rc;
    if (rc == REPL_ECORRUPT)
        repl__index_cache_release(log);
    return repl__log_close_view(log, &self->view, rc, err);
}

int repl__read_window_fill(repl__read_window *window, repl_log *log, int64_t offset, int64_t bound,
                           repl_error *err)
{
    /* A seek reads little, and each read that goes on takes twice what the last one gave. */
    size_t length = window->has_place ? REPL__MIN(2 * window->end, REPL__READ_WINDOW_BYTES) : 0;
    fill self = {.window = window,
                 .offset = offset,
                 .bound = bound,
                 .length = REPL__MAX(length, (size_t)REPL__HEADER_WINDOW_BYTES)};
    window->at = window->end = 0;
    /* Compaction can leave nothing at or after the offset in its own segment. */
    for (size_t index = repl__segments_at(&log->segments, offset); index < log->segments.count;
         index++) {
        int rc = fill_from(&self, log, index, err);
        if (rc || window->end)
            return rc;
        if (window->place.position < log->segments.items[index].size)
            break;
    }
    return repl__fail(err, REPL_EEND, "there is nothing more to read yet");
}

#include "log/record_reader.h"

void repl__record_reader_init(repl__record_reader *self, repl_engine *engine)
{
    const repl_allocator *mem = &engine->env.mem;
    *self = (repl__record_reader){.offset = -1,
                                  .window.bytes = repl__buffer_on(mem),
                                  .codecs = repl__codecs_on(mem),
                                  .aborted = repl__aborted_on(mem, engine->hash_seed),
                                  .headers = repl__buffer_on(mem),
                                  .trail.next_offset = -1};
}

void repl__record_reader_release(repl__record_reader *self)
{
    repl__buffer_release(&self->window.bytes);
    repl__codecs_release(&self->codecs);
    repl__aborted_release(&self->aborted);
    repl__buffer_release(&self->headers);
}

/* A read-only log hears of what was given from memory only when that is about to go. */
static void leave_batch(repl__record_reader *self)
{
    repl__read_trail *trail = &self->trail;
    if (!self->batch)
        return;
    trail->next_offset = self->offset;
    trail->generation = self->generation;
    trail->has_given = repl__batch_is_v2(self->batch);
    if (trail->has_given)
        memcpy(trail->given, self->batch, sizeof trail->given);
    self->batch = NULL;
}

static void drop_window(repl__record_reader *self)
{
    self->window.at = self->window.end = 0;
    self->window.end_offset = 0;
    self->window.has_place = self->is_walking = false;
    self->batch = NULL;
}

void repl__record_reader_seek(repl__record_reader *self, int64_t offset)
{
    drop_window(self);
    self->offset = offset;
    self->trail.next_offset = -1;
}

static int add_abort(void *context, int64_t producer_id, int64_t first_offset)
{
    return repl__aborted_add(context, producer_id, first_offset);
}

static int fill_from_disk(repl__record_reader *self, repl_log *log, int64_t bound, repl_error *err)
{
    int rc = repl__read_window_fill(&self->window, log, self->offset, bound, err);
    if (!rc && self->isolation == REPL_READ_COMMITTED)
        rc = repl__log_aborts(log, self->offset, self->window.end_offset, add_abort, &self->aborted,
                              err);
    return rc;
}

static int fill_from_tier(repl__record_reader *self, repl_log *log, repl_error *err)
{
    const repl__log_query query = {self->offset, self->isolation, REPL__READ_WINDOW_BYTES, true,
                                   true};
    repl__read_window *window = &self->window;
    repl__remote_batches batches;
    drop_window(self);
    int rc = repl__log_read_remote(log, &query,
                                   self->isolation == REPL_READ_COMMITTED ? add_abort : NULL,
                                   &self->aborted, &batches, err);
    if (rc)
        return rc;
    repl__buffer_clear(&window->bytes);
    repl__put(&window->bytes, batches.data, batches.length);
    window->end = batches.length;
    window->end_offset = batches.next_offset;
    return window->bytes.failed ? REPL_ENOMEM : 0;
}

static int fill(repl__record_reader *self, repl_log *log, int64_t bound, repl_error *err)
{
    repl__aborted_clear(&self->aborted);
    self->batch = NULL;
    self->generation = log->read.generation;
    self->codecs.most_bytes = (size_t)repl__log_option(log, REPL__MAX_DECOMPRESSED_BYTES);
    int rc = repl__log_is_remote(log, self->offset) ? fill_from_tier(self, log, err)
                                                    : fill_from_disk(self, log, bound, err);
    if (rc)
        drop_window(self);
    return rc == REPL_ENOMEM ? repl__fail_memory(err) : rc;
}

/* Begins the walk of the next batch, or moves the offset past one that has nothing to give. */
static int begin_batch(repl__record_reader *self, repl_error *err)
{
    const uint8_t *batch = self->window.bytes.data + self->window.at;
    size_t available = self->window.end - self->window.at;
    size_t size;
    repl__batch_state state = repl__batch_is_usual(batch, available, &size)
                                  ? REPL__BATCH_GOOD
                                  : repl__batch_check(batch, available, &size);
    if (state != REPL__BATCH_GOOD)
        return repl__fail(err, REPL_ECORRUPT, "%s", repl__batch_state_text(state));
    self->window.at += size;
    self->batch = batch;
    bool is_aborted = false;
    int rc = self->isolation == REPL_READ_COMMITTED && repl__batch_is_transactional(batch)
                 ? repl__aborted_check(&self->aborted, batch, &is_aborted, err)
                 : 0;
    if (rc)
        return rc;
    if (is_aborted || repl__batch_is_control(batch)) {
        self->offset = REPL__MAX(self->offset, repl__batch_next_offset(batch));
        return 0;
    }
    self->is_walking = true;
    return repl__walk_start(&self->walk, &self->codecs, batch, err);
}

/* REPL_EEND when the window is used up. */
static int next_in_window(repl__record_reader *self, repl__record *record, repl_error *err)
{
    int rc = 0;
    while (!rc && (self->is_walking || self->window.at < self->window.end)) {
        if (!self->is_walking && ((rc = begin_batch(self, err)) || !self->is_walking))
            continue;
        rc = repl__walk_next(&self->walk, record, err);
        self->is_walking = !rc && !repl__walk_is_done(&self->walk);
        if (rc == REPL_EEND) {
            rc = 0;
        } else if (!rc && record->offset >= self->offset) {
            self->offset = record->offset + 1;
            return 0;
        }
    }
    if (rc) {
        leave_batch(self);
        drop_window(self);
        return rc;
    }
    self->offset = REPL__MAX(self->offset, self->window.end_offset);
    return REPL_EEND;
}

static bool window_holds(const repl__record_reader *self, const repl_log *log)
{
    return self->generation == log->read.generation && repl__log_is_ready(log) &&
           self->offset >= log->offsets.start &&
           self->window.end_offset <= repl__log_bound_of(log, self->isolation);
}

/* A fault is met again, and reported, by the read that follows. */
bool repl__record_reader_next_in_hand(repl__record_reader *self, const repl_log *log,
                                      repl__record *record)
{
    return window_holds(self, log) && !next_in_window(self, record, NULL);
}

static int read_on(repl__record_reader *self, repl_log *log, repl__record *record, repl_error *err)
{
    int64_t bound;
    int rc = repl__log_bound(log, self->isolation, &bound, err);
    if (!window_holds(self, log))
        drop_window(self);
    if (!rc && !repl__log_is_remote(log, self->offset))
        rc = repl__log_in_range(log, self->offset, err);
    while (!rc) {
        if (self->offset >= bound)
            return repl__fail(err, REPL_EEND, "there is nothing more to read yet");
        if (self->window.at == self->window.end && (rc = fill(self, log, bound, err)))
            return rc;
        rc = next_in_window(self, record, err);
        if (rc && rc != REPL_EEND)
            repl__error_locate(err, log->dir.path, -1, self->offset);
        if (rc != REPL_EEND)
            return rc;
        rc = 0;
    }
    return rc;
}

static int read_beside_writer(repl__record_reader *self, repl_log *log, repl__record *record,
                              repl_error *err)
{
    repl__read_call call = {.offset = self->offset, .trail = &self->trail};
    leave_batch(self);
    /* The rest of a window that no longer holds is read again. */
    if (!window_holds(self, log))
        drop_window(self);
    int rc;
    for (;;) {
        if (!(rc = repl__log_begin_read(log, &call, err))) {
            rc = read_on(self, log, record, err);
            call.next_offset = self->offset;
        }
        bool repeats = repl__log_repeats_read(log, &call, &rc, err);
        if (repeats || (rc && rc != REPL_EEND)) {
            drop_window(self);
            self->offset = call.offset;
        }
        if (!repeats)
            break;
    }
    self->was_refused = call.was_refused;
    return rc;
}

int repl__record_reader_read(repl__record_reader *self, repl_log *log, repl__record *record,
                             repl_error *err)
{
    if ((self->is_walking || !self->checks_each_batch) &&
        repl__record_reader_next_in_hand(self, log, record))
        return 0;
    if (log->read_only)
        return read_beside_writer(self, log, record, err);
    int rc;
    do
        rc = read_on(self, log, record, err);
    while (repl__log_retries(log, rc));
    return rc;
}

int repl__record_reader_lend(repl__record_reader *self, const repl__record *found,
                             repl_record *record, repl_error *err)
{
    int rc =
        repl__record_export(found, repl__batch_flags(self->batch), &self->headers, record, err);
    if (rc)
        repl__record_reader_seek(self, found->offset);
    return rc;
}

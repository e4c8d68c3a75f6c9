/* The host's handle on a record reader: it watches the log, for events and for cuts. */
#include <inttypes.h>

#include "log/columns.h"
#include "log/record_reader.h"

/* A take ends with the record that passes this, as a window can expand a great deal. */
#define TAKE_BYTES (1 << 20)

struct repl_log_reader {
    repl_engine *engine;
    repl_log *log; /* NULL once that is closed. */
    repl__record_reader records;
    repl__columns columns;
    repl__log_watcher watcher;
    repl__event event;
    bool follows_start; /* It was sent to the earliest offset, and has given nothing since. */
    bool is_cut;
    bool awaits_end; /* It was told to wait, where it would have been told of the end. */
};

/* A host that reads to the end and then serves would lack records that were acknowledged. */
static bool end_is_unsettled(const repl_log_reader *self)
{
    REPL__LIST_EACH (link, &self->log->watchers) {
        repl__log_watcher *watcher = REPL__OWNER(link, repl__log_watcher, link);
        if (watcher->is_unsettled && watcher->is_unsettled(watcher))
            return self->records.isolation != REPL_READ_APPENDED;
    }
    return false;
}

static void review(repl_log_reader *self)
{
    const repl_log *log = self->log;
    int64_t offset = self->records.offset;
    bool has_news =
        !log || self->is_cut || repl__log_is_offline(log) ||
        (self->awaits_end && !end_is_unsettled(self)) ||
        (repl__log_is_ready(log) &&
         (offset < repl__log_bound_of(log, self->records.isolation) || offset > log->offsets.end));
    if (has_news)
        repl__event_raise(self->engine, &self->event, REPL_EVENT_LOG_READABLE, self);
}

static void on_log_change(repl__log_watcher *watcher, repl_log *log, uint32_t changes)
{
    repl_log_reader *self = REPL__OWNER(watcher, repl_log_reader, watcher);
    if (changes & REPL__LOG_CLOSING) {
        repl__log_unwatch(watcher);
        self->log = NULL;
    }
    /* Appends may bring the position back in range, but what was read is no longer the log. */
    if (changes & REPL__LOG_TRUNCATED && !self->follows_start)
        self->is_cut |= self->records.offset > log->offsets.end;
    review(self);
}

static int check_open(const repl_log_reader *self, repl_error *err)
{
    if (!self)
        return repl__fail(err, REPL_EINVAL, "the reader is NULL");
    return self->log ? 0 : repl__fail(err, REPL_EMISUSE, "the reader's log is closed");
}

int repl_log_reader_seek(repl_log_reader *reader, int64_t offset, repl_error *err)
{
    int rc = check_open(reader, err);
    if (rc)
        return rc;
    const repl_log *log = reader->log;
    if (offset < REPL_OFFSET_EARLIEST)
        return repl__fail(err, REPL_EINVAL, "%" PRId64 " is no offset", offset);
    if (offset == REPL_OFFSET_LATEST &&
        ((rc = repl__log_refresh(log, err)) ||
         (rc = repl__log_bound(log, reader->records.isolation, &offset, err))))
        return rc;
    reader->follows_start = offset == REPL_OFFSET_EARLIEST;
    reader->is_cut = false;
    repl__record_reader_seek(&reader->records, reader->follows_start ? log->offsets.start : offset);
    review(reader);
    return 0;
}

int64_t repl_log_reader_position(const repl_log_reader *reader)
{
    bool is_at_start = reader->follows_start && reader->log;
    return is_at_start ? reader->log->offsets.start : reader->records.offset;
}

int repl_log_reader_new(repl_log *log, int64_t offset, uint32_t isolation, repl_log_reader **out,
                        repl_error *err)
{
    if (out)
        *out = NULL;
    if (!log || !out)
        return repl__fail(err, REPL_EINVAL, "a reader needs a log and a place for its handle");
    int64_t bound;
    if (isolation > REPL_READ_DURABLE || repl__log_is_closing(log))
        return repl__log_bound(log, isolation, &bound, err);
    repl_log_reader *self = repl__handle_new(log->engine, sizeof *self);
    if (!self)
        return repl__fail_memory(err);
    self->engine = log->engine;
    self->log = log;
    repl__record_reader_init(&self->records, log->engine);
    repl__columns_init(&self->columns, &log->engine->env.mem);
    self->records.isolation = isolation;
    self->watcher.changed = on_log_change;
    self->watcher.mask = REPL__LOG_END | REPL__LOG_WATERMARK | REPL__LOG_STABLE | REPL__LOG_START |
                         REPL__LOG_DURABLE | REPL__LOG_TRUNCATED | REPL__LOG_READY |
                         REPL__LOG_OFFLINE | REPL__LOG_CLOSING;
    repl__log_watch(log, &self->watcher);
    int rc = repl_log_reader_seek(self, offset, err);
    if (rc)
        repl_log_reader_free(self);
    else
        *out = self;
    return rc;
}

void repl_log_reader_free(repl_log_reader *reader)
{
    if (!reader)
        return;
    repl__log_unwatch(&reader->watcher);
    repl__event_cancel(&reader->event);
    repl__record_reader_release(&reader->records);
    repl__columns_release(&reader->columns);
    repl__handle_free(reader->engine, reader);
}

static int begin_read(repl_log_reader *self, const void *out, repl_error *err)
{
    int rc = check_open(self, err);
    if (rc)
        return rc;
    const repl_log *log = self->log;
    if (!out)
        return repl__fail(err, REPL_EINVAL, "the place for the result is NULL");
    if (self->is_cut)
        return repl__fail_at(err, REPL_ERANGE, log->dir.path, -1, self->records.offset,
                             "the log was truncated below the reader's position");
    if (!self->follows_start || (rc = repl__log_refresh(log, err)))
        return rc;
    /* It may have passed aborted records already, and must not begin again after each wait. */
    int64_t offset = self->records.offset;
    if (offset < log->offsets.start || self->records.generation != log->read.generation)
        repl__record_reader_seek(&self->records, log->offsets.start);
    return 0;
}

static int end_read(repl_log_reader *self, int rc)
{
    if (!rc)
        self->follows_start = false;
    else if (rc == REPL_ERANGE)
        self->is_cut |= self->records.was_refused;
    return rc;
}

static int next(repl_log_reader *self, repl__record *record, repl_error *err)
{
    repl_log *log = self->log;
    if (repl__record_reader_next_in_hand(&self->records, log, record))
        return 0;
    int rc = repl__log_enter(log, err);
    if (rc)
        return rc;
    int read = repl__record_reader_read(&self->records, log, record, err);
    /* A fault that a job meets as the call ends is for the next call to report. */
    (void)repl__log_leave(log, 0, NULL);
    self->awaits_end = read == REPL_EEND && self->log && end_is_unsettled(self);
    return self->awaits_end
               ? repl__fail(err, REPL_EAGAIN, "a new leader waits to learn what is committed")
               : read;
}

int repl_log_reader_next(repl_log_reader *reader, repl_record *record, repl_error *err)
{
    int rc = begin_read(reader, record, err);
    if (rc)
        return rc;
    repl__record found;
    rc = next(reader, &found, err);
    return end_read(reader,
                    rc ? rc : repl__record_reader_lend(&reader->records, &found, record, err));
}

static int take(repl_log_reader *self, uint32_t most_records, repl_record_columns *out,
                repl_error *err)
{
    repl__record_reader *records = &self->records;
    repl__columns *columns = &self->columns;
    repl__record record;
    int rc = next(self, &record, err);
    if (rc)
        return rc;
    int64_t first_offset = record.offset;
    repl__columns_clear(columns);
    do
        repl__columns_add(columns, &record, repl__batch_flags(records->batch));
    while (columns->count < most_records && columns->bytes < TAKE_BYTES && self->log &&
           repl__record_reader_next_in_hand(records, self->log, &record));
    if ((rc = repl__columns_export(columns, out, err)))
        repl__record_reader_seek(records, first_offset);
    return rc;
}

int repl_log_reader_take(repl_log_reader *reader, uint32_t most_records,
                         repl_record_columns *columns, repl_error *err)
{
    if (!most_records)
        return repl__fail(err, REPL_EINVAL, "a take is of at least one record");
    int rc = begin_read(reader, columns, err);
    return rc ? rc : end_read(reader, take(reader, most_records, columns, err));
}

/* Appending and reading one record at a time. The memory for it exists only while it is used. */
#include "log/read_only/read_only.h"
#include "log/state.h"
#include "record/aborted.h"
#include "record/walk.h"

#define READ_BYTES (64 << 10)

typedef struct repl__record_io {
    repl_builder *builder;
    repl__codecs codecs;
    repl__aborted aborted;
    repl__buffer batches, headers;
    /* Valid while offset is not -1: what the reader asks for next if it goes straight on. */
    int64_t offset;
    uint32_t isolation;
    int64_t end_offset;   /* Where the read after these batches starts. */
    size_t at;            /* The next batch to begin. */
    const uint8_t *batch; /* The one being walked, or NULL. */
    repl__walk walk;
} repl__record_io;

void repl__record_io_forget(repl_log *log)
{
    if (log->read.record_io)
        log->read.record_io->offset = -1;
}

void repl__record_io_release(repl_log *log)
{
    repl__record_io *io = log->read.record_io;
    if (!io)
        return;
    repl_builder_free(io->builder);
    repl__codecs_release(&io->codecs);
    repl__aborted_release(&io->aborted);
    repl__buffer_release(&io->batches);
    repl__buffer_release(&io->headers);
    repl__free(&log->engine->env.mem, io);
    log->read.record_io = NULL;
}

static repl__record_io *io_of(repl_log *log)
{
    const repl_allocator *mem = &log->engine->env.mem;
    if (!log->read.record_io &&
        (log->read.record_io = repl__alloc(mem, sizeof *log->read.record_io)))
        *log->read.record_io =
            (repl__record_io){.codecs = repl__codecs_on(mem),
                              .aborted = repl__aborted_on(mem, log->engine->hash_seed),
                              .batches = repl__buffer_on(mem),
                              .headers = repl__buffer_on(mem),
                              .offset = -1};
    return log->read.record_io;
}

static int build(repl_log *log, const repl_record *record, const uint8_t **batch, size_t *length,
                 repl_error *err)
{
    repl__record_io *io = io_of(log);
    if (!io)
        return repl__fail_memory(err);
    int rc = io->builder ? 0 : repl_builder_new(log->engine, REPL_CODEC_NONE, &io->builder, err);
    if (!rc)
        rc = repl_builder_add(io->builder, record, err);
    if (!rc)
        rc = repl_builder_finish(io->builder, batch, length, err);
    if (rc) {
        repl_builder_free(io->builder);
        io->builder = NULL;
    }
    return rc;
}

int repl_log_append_record(repl_log *log, const repl_record *record, int64_t *offset,
                           repl_error *err)
{
    int rc = repl__log_enter_for(log, REPL__ACCESS_LEAD, err);
    if (rc)
        return rc;
    const uint8_t *batch;
    size_t length;
    rc = build(log, record, &batch, &length, err);
    if (rc)
        return repl__log_leave(log, rc, err);
    repl_append_info info;
    do
        rc = repl__log_append(log, batch, length, 0, &info, err);
    while (repl__log_retries(log, rc));
    if (!rc && offset)
        *offset = info.first_offset;
    return repl__log_leave(log, rc, err);
}

static int add_abort(void *context, int64_t producer_id, int64_t first_offset)
{
    return repl__aborted_add(context, producer_id, first_offset);
}

static int fill_from_disk(repl_log *log, repl__record_io *io, const repl__log_query *query,
                          repl_error *err)
{
    repl__log_range range;
    int rc = repl__log_find_range(log, query, &range, err);
    if (rc)
        return rc;
    if (!range.length)
        return repl__fail(err, REPL_EEND, "there is nothing more to read yet");
    io->end_offset = range.next_offset;
    rc = repl__log_copy(log, &range, &io->batches, err);
    if (!rc && io->isolation == REPL_READ_COMMITTED)
        rc = repl__log_aborts(log, query->offset, range.next_offset, add_abort, &io->aborted, err);
    return rc;
}

static int fill_from_tier(repl_log *log, repl__record_io *io, const repl__log_query *query,
                          repl_error *err)
{
    repl__remote_batches batches;
    int rc =
        repl__log_read_remote(log, query, io->isolation == REPL_READ_COMMITTED ? add_abort : NULL,
                              &io->aborted, &batches, err);
    if (rc)
        return rc;
    io->end_offset = batches.next_offset;
    repl__put(&io->batches, batches.data, batches.length);
    return io->batches.failed ? REPL_ENOMEM : 0;
}

static int fill(repl_log *log, repl__record_io *io, int64_t offset, repl_error *err)
{
    const repl__log_query query = {offset, io->isolation, READ_BYTES, true, true};
    repl__buffer_clear(&io->batches);
    repl__aborted_clear(&io->aborted);
    io->at = 0;
    io->codecs.most_bytes = (size_t)repl__log_option(log, REPL__MAX_DECOMPRESSED_BYTES);
    int rc = repl__log_is_remote(log, offset) ? fill_from_tier(log, io, &query, err)
                                              : fill_from_disk(log, io, &query, err);
    return rc == REPL_ENOMEM ? repl__fail_memory(err) : rc;
}

/* Begins the walk of the next batch, or moves the offset past one that has nothing to give. */
static int begin_batch(repl__record_io *io, int64_t *offset, repl_error *err)
{
    const uint8_t *batch = io->batches.data + io->at;
    size_t size;
    repl__batch_state state = repl__batch_check(batch, io->batches.length - io->at, &size);
    if (state != REPL__BATCH_GOOD)
        return repl__fail(err, REPL_ECORRUPT, "%s", repl__batch_state_text(state));
    io->at += size;
    bool is_aborted = false;
    int rc = io->isolation == REPL_READ_COMMITTED
                 ? repl__aborted_check(&io->aborted, batch, &is_aborted, err)
                 : 0;
    if (rc)
        return rc;
    if (is_aborted || repl__batch_is_control(batch)) {
        *offset = REPL__MAX(*offset, repl__batch_next_offset(batch));
        return 0;
    }
    io->batch = batch;
    return repl__walk_start(&io->walk, &io->codecs, batch, err);
}

/* REPL_EEND when the batches in hand are used up. */
static int next_in_hand(repl__record_io *io, int64_t *offset, repl_record *out, repl_error *err)
{
    while (io->batch || io->at < io->batches.length) {
        repl__record record;
        if (!io->batch) {
            int rc = begin_batch(io, offset, err);
            if (rc)
                return rc;
            continue;
        }
        int rc = repl__walk_next(&io->walk, &record, err);
        if (rc == REPL_EEND) {
            io->batch = NULL;
        } else if (rc) {
            return rc;
        } else if (record.offset >= *offset) {
            rc = repl__record_export(&record, repl__batch_flags(io->batch), &io->headers, out, err);
            *offset = rc ? *offset : record.offset + 1;
            return rc;
        }
    }
    *offset = REPL__MAX(*offset, io->end_offset);
    return REPL_EEND;
}

static int read_record(repl_log *log, int64_t *offset, uint32_t isolation, repl_record *record,
                       repl_error *err)
{
    int64_t bound;
    int rc = repl__log_bound(log, isolation, &bound, err);
    if (!rc && !repl__log_is_remote(log, *offset))
        rc = repl__log_in_range(log, *offset, err);
    if (rc)
        return rc;
    if (*offset >= bound)
        return repl__fail(err, REPL_EEND, "there is nothing more to read yet");
    repl__record_io *io = io_of(log);
    if (!io)
        return repl__fail_memory(err);
    bool in_hand = io->offset == *offset && io->isolation == isolation && io->end_offset <= bound;
    io->offset = -1;
    io->isolation = isolation;
    for (;; in_hand = false) {
        if (!in_hand) {
            io->batch = NULL;
            rc = fill(log, io, *offset, err);
            if (rc)
                return rc;
        }
        rc = next_in_hand(io, offset, record, err);
        if (rc != REPL_EEND)
            break;
    }
    if (rc)
        repl__error_locate(err, log->dir.path, -1, *offset);
    else
        io->offset = *offset;
    return rc;
}

static int read_beside_writer(repl_log *log, int64_t *offset, uint32_t isolation,
                              repl_record *record, repl_error *err)
{
    repl__read_call call = {.offset = *offset};
    int rc;
    do {
        if ((rc = repl__log_begin_read(log, &call, err)))
            continue;
        const repl__record_io *io = log->read.record_io;
        call.is_in_hand = io && io->offset == *offset && io->isolation == isolation && io->batch &&
                          io->walk.records_left;
        rc = read_record(log, &call.next_offset, isolation, record, err);
        call.batches = rc ? NULL : log->read.record_io->batch;
        call.length = rc ? 0 : repl__batch_size(call.batches);
    } while (repl__log_repeats_read(log, &call, &rc, err));
    if (!rc || rc == REPL_EEND)
        *offset = call.next_offset;
    return rc;
}

int repl_log_read_record(repl_log *log, int64_t *offset, uint32_t isolation, repl_record *record,
                         repl_error *err)
{
    if (!offset || !record)
        return repl__fail(err, REPL_EINVAL, "the offset or the record is NULL");
    int rc = repl__log_enter(log, err);
    if (rc)
        return rc;
    if (log->read_only) {
        rc = read_beside_writer(log, offset, isolation, record, err);
        return repl__log_leave(log, rc, err);
    }
    do
        rc = read_record(log, offset, isolation, record, err);
    while (repl__log_retries(log, rc));
    return repl__log_leave(log, rc, err);
}

/* Appending and reading one record at a time. The memory for it exists only while it is used. */
#include "log/index_cache.h"
#include "log/record_reader.h"

/* How many offsets a host can read on from in turn, with none paying for a seek. */
#define READERS 4

typedef struct repl__record_io {
    repl_builder *builder;
    repl__record_reader *readers[READERS]; /* The one that was used last comes first. */
} repl__record_io;

void repl__record_io_release(repl_log *log)
{
    const repl_allocator *mem = &log->engine->env.mem;
    repl__record_io *io = log->read.record_io;
    repl__index_cache_release(log);
    if (!io)
        return;
    repl_builder_free(io->builder);
    for (size_t i = 0; i < READERS && io->readers[i]; i++) {
        repl__record_reader_release(io->readers[i]);
        repl__free(mem, io->readers[i]);
    }
    repl__free(mem, io);
    log->read.record_io = NULL;
}

static repl__record_io *io_of(repl_log *log)
{
    if (!log->read.record_io)
        log->read.record_io = repl__calloc(&log->engine->env.mem, 1, sizeof *log->read.record_io);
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

/* The reader that stands at the offset, or else the least recently used, moved there. */
static repl__record_reader *reader_at(repl_log *log, int64_t offset, uint32_t isolation)
{
    repl__record_io *io = io_of(log);
    if (!io)
        return NULL;
    size_t i = 0;
    while (i + 1 < READERS && io->readers[i] &&
           (io->readers[i]->offset != offset || io->readers[i]->isolation != isolation))
        i++;
    repl__record_reader *reader = io->readers[i];
    if (!reader) {
        if (!(reader = repl__alloc(&log->engine->env.mem, sizeof *reader)))
            return NULL;
        repl__record_reader_init(reader, log->engine);
        reader->checks_each_batch = log->read_only;
    }
    for (; i > 0; i--)
        io->readers[i] = io->readers[i - 1];
    io->readers[0] = reader;
    if (reader->offset != offset || reader->isolation != isolation)
        repl__record_reader_seek(reader, offset);
    reader->isolation = isolation;
    return reader;
}

int repl_log_read_record(repl_log *log, int64_t *offset, uint32_t isolation, repl_record *record,
                         repl_error *err)
{
    if (!offset || !record)
        return repl__fail(err, REPL_EINVAL, "the offset or the record is NULL");
    int rc = repl__log_enter(log, err);
    if (rc)
        return rc;
    repl__record_reader *reader = reader_at(log, *offset, isolation);
    if (!reader)
        return repl__log_leave(log, repl__fail_memory(err), err);
    repl__record found;
    rc = repl__record_reader_read(reader, log, &found, err);
    if (!rc)
        rc = repl__record_reader_lend(reader, &found, record, err);
    *offset = reader->offset;
    return repl__log_leave(log, rc, err);
}

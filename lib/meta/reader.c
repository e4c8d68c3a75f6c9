/* A snapshot is replayed onto an empty state, so whatever it does not mention is gone. The footer
 * is required: a file cut between two batches would otherwise load as a smaller cluster. */
#include "meta/reader.h"

#include "base/engine.h"
#include "meta/bulk.h"
#include "meta/image.h"
#include "record/control.h"

#define HEADER_TIME_AT 2
#define HEADER_VALUE_BYTES 11

typedef enum stage {
    BEFORE_HEADER,
    IN_BODY,
    AFTER_FOOTER
} stage;

struct repl_meta_reader {
    repl_allocator mem;
    repl__meta_state state;
    repl_meta_provenance provenance;
    stage stage;
    bool spent;          /* It has failed or finished. */
    int64_t position;    /* Of the next batch. */
    int64_t next_offset; /* Within the snapshot. */
    repl__buffer partial_batch;
    repl__meta_decoder decoder;
    repl__bulk bulk;
};

int repl__meta_reader_new(const repl_allocator *mem, repl__snapshot_id id, repl_meta_reader **out,
                          repl_error *err)
{
    repl_meta_reader *reader = *out = repl__calloc(mem, 1, sizeof *reader);
    if (!reader)
        return repl__fail_memory(err);
    reader->mem = *mem;
    repl__state_init(&reader->state);
    reader->provenance = REPL__NO_PROVENANCE;
    reader->provenance.offset = id.end_offset - 1;
    reader->provenance.epoch = id.epoch;
    reader->provenance.batch_aligned = 1;
    reader->partial_batch = repl__buffer_on(&reader->mem);
    repl__meta_decoder_init(&reader->decoder, &reader->mem);
    repl__bulk_init(&reader->bulk, &reader->state.topics, &reader->mem);
    return 0;
}

int repl_meta_reader_new(repl_engine *engine, int64_t end_offset, int32_t epoch,
                         repl_meta_reader **out, repl_error *err)
{
    *out = NULL;
    if (end_offset < 0 || epoch < 0)
        return repl__fail(err, REPL_EINVAL, "a snapshot's id cannot be negative");
    return repl__meta_reader_new(&engine->env.mem, (repl__snapshot_id){end_offset, epoch}, out,
                                 err);
}

void repl_meta_reader_free(repl_meta_reader *reader)
{
    if (!reader)
        return;
    repl_allocator mem = reader->mem;
    repl__state_release(&reader->state, &mem);
    repl__buffer_release(&reader->partial_batch);
    repl__meta_decoder_release(&reader->decoder);
    repl__free(&mem, reader);
}

static int take_header(const repl__record *record, bool is_control, int64_t *timestamp_ms,
                       repl_error *err)
{
    int type = REPL__CONTROL_NONE;
    int rc = is_control ? repl__control_type(record, &type, err) : 0;
    if (rc)
        return rc;
    if (type != REPL__CONTROL_SNAPSHOT_HEADER || record->value_length < HEADER_VALUE_BYTES)
        return repl__fail(err, REPL_ECORRUPT, "the snapshot does not start with a header");
    *timestamp_ms = repl__load_i64(record->value + HEADER_TIME_AT);
    return 0;
}

static int take_control(repl_meta_reader *reader, const repl__record *record, repl_error *err)
{
    int type;
    int rc = repl__control_type(record, &type, err);
    if (rc)
        return rc;
    if (type == REPL__CONTROL_SNAPSHOT_HEADER)
        return repl__fail(err, REPL_ECORRUPT, "the snapshot has a second header");
    if (type == REPL__CONTROL_SNAPSHOT_FOOTER)
        reader->stage = AFTER_FOOTER;
    return repl__quorum_replay(&reader->state.quorum, &reader->mem, type, record, err);
}

static int take_record(repl_meta_reader *reader, const repl__record *record, bool is_control,
                       repl_error *err)
{
    if (reader->stage == AFTER_FOOTER)
        return repl__fail(err, REPL_ECORRUPT, "records follow the snapshot's footer");
    if (reader->stage == BEFORE_HEADER) {
        reader->stage = IN_BODY;
        return take_header(record, is_control, &reader->provenance.timestamp_ms, err);
    }
    if (!is_control && !record->key &&
        repl__bulk_take(&reader->bulk, record->value, record->value_length))
        return 0;
    if (repl__bulk_flush(&reader->bulk))
        return repl__fail_memory(err);
    if (is_control)
        return take_control(reader, record, err);
    int rc = repl__meta_decoder_take(&reader->decoder, record, err);
    return rc ? rc : repl__state_replay(&reader->state, &reader->mem, &reader->decoder.record, err);
}

static int take_batch(repl_meta_reader *reader, const uint8_t *batch, size_t size, repl_error *err)
{
    int rc = repl__meta_batch_check(batch, size, &size, err);
    if (rc)
        return rc;
    if (repl__batch_base_offset(batch) != reader->next_offset)
        return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, reader->next_offset,
                             "the batch that should start here has offset %lld",
                             (long long)repl__batch_base_offset(batch));
    bool is_control = repl__batch_is_control(batch);
    repl__walk walk;
    repl__record record;
    rc = repl__walk_start(&walk, &reader->decoder.codecs, batch, err);
    while (!rc && !(rc = repl__walk_next(&walk, &record, err)))
        if ((rc = take_record(reader, &record, is_control, err)))
            repl__error_locate(err, NULL, -1, record.offset);
    if (rc != REPL_EEND)
        return rc;
    reader->next_offset = repl__batch_next_offset(batch);
    reader->position += (int64_t)size;
    return 0;
}

/* Takes a whole batch from the input, or moves bytes into partial_batch until that is whole. */
static int feed_some(repl_meta_reader *reader, repl__cursor *in, repl_error *err)
{
    repl__buffer *partial = &reader->partial_batch;
    size_t size;
    if (!partial->length &&
        repl__batch_frame(in->at, repl__cursor_left(in), &size) == REPL__BATCH_GOOD) {
        in->at += size;
        return take_batch(reader, in->at - size, size, err);
    }
    repl__batch_state state;
    while ((state = repl__batch_frame(partial->data, partial->length, &size)) ==
           REPL__BATCH_PARTIAL) {
        if (size > REPL__META_BATCH_MOST_BYTES)
            return repl__fail_at(err, REPL_ELIMIT, NULL, -1, reader->next_offset,
                                 "the batch claims %zu bytes", size);
        size_t length = REPL__MIN(size - partial->length, repl__cursor_left(in));
        if (!length)
            return 0;
        repl__put(partial, repl__take(in, length), length);
        if (partial->failed)
            return repl__fail_memory(err);
    }
    if (state != REPL__BATCH_GOOD)
        return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, reader->next_offset, "%s",
                             repl__batch_state_text(state));
    repl__buffer_clear(partial);
    return take_batch(reader, partial->data, size, err);
}

static int check_unspent(const repl_meta_reader *reader, repl_error *err)
{
    if (reader->spent)
        return repl__fail(err, REPL_EMISUSE, "the snapshot reader has failed or finished");
    return 0;
}

static int feed(repl_meta_reader *reader, const void *data, size_t length, const char *path,
                repl_error *err)
{
    int rc = check_unspent(reader, err);
    repl__cursor in = repl__cursor_over(data, length);
    while (!rc && repl__cursor_left(&in))
        if ((rc = feed_some(reader, &in, err)))
            repl__error_locate(err, path, reader->position, -1);
    reader->spent = rc != 0;
    return rc;
}

int repl_meta_reader_feed(repl_meta_reader *reader, const void *data, size_t length,
                          repl_error *err)
{
    return feed(reader, data, length, NULL, err);
}

static int finish(repl_meta_reader *reader, const char *path, repl_meta_image **out,
                  repl_error *err)
{
    *out = NULL;
    int rc = check_unspent(reader, err);
    if (rc)
        return rc;
    reader->spent = true;
    const char *fault = NULL;
    if (reader->stage != AFTER_FOOTER)
        fault = "the snapshot ends without a footer";
    else if (reader->partial_batch.length)
        fault = "bytes follow the snapshot's footer";
    else if (reader->provenance.offset >= 0 && !reader->state.entries.metadata_version)
        fault = "the snapshot has no metadata.version";
    if (fault)
        return repl__fail_at(err, REPL_ECORRUPT, path, reader->position, reader->next_offset, "%s",
                             fault);
    return repl__image_new(&reader->mem, &reader->state, &reader->provenance, out, err);
}

int repl_meta_reader_finish(repl_meta_reader *reader, repl_meta_image **out, repl_error *err)
{
    return finish(reader, NULL, out, err);
}

int repl__meta_reader_step(repl_meta_reader *reader, repl__scanner *file, repl_meta_image **image,
                           repl_error *err)
{
    const uint8_t *data;
    size_t length;
    int rc = repl__scanner_next_run(file, REPL__META_BATCH_MOST_BYTES, &data, &length, err);
    if (rc == REPL_EEND)
        return finish(reader, file->fd->path, image, err);
    return rc ? rc : feed(reader, data, length, file->fd->path, err);
}

int repl_meta_image_load(repl_engine *engine, const char *path, repl_meta_image **out,
                         repl_error *err)
{
    *out = NULL;
    repl__snapshot_id id = {0};
    repl__snapshot_name_parse(repl__path_name(path), &id);
    repl__scanner file;
    repl_meta_reader *reader = NULL;
    int rc = repl__scanner_open(&file, &engine->env, path, REPL__META_READ_BYTES, err);
    if (!rc)
        rc = repl__meta_reader_new(&engine->env.mem, id, &reader, err);
    while (!rc && !*out)
        rc = repl__meta_reader_step(reader, &file, out, err);
    repl_meta_reader_free(reader);
    repl__scanner_close(&file);
    return rc;
}

static int read_timestamp(repl__scanner *file, repl__codecs *codecs, int64_t *timestamp_ms,
                          repl_error *err)
{
    size_t size;
    repl__walk walk;
    repl__record record;
    const uint8_t *data;
    int rc = repl__scanner_next_run(file, REPL__META_BATCH_MOST_BYTES, &data, &size, err);
    if (rc || (rc = repl__meta_batch_check(data, size, &size, err)) ||
        (rc = repl__walk_start(&walk, codecs, data, err)) ||
        (rc = repl__walk_next(&walk, &record, err)))
        return rc == REPL_EEND ? repl__fail(err, REPL_ECORRUPT, "the snapshot is empty") : rc;
    return take_header(&record, repl__batch_is_control(data), timestamp_ms, err);
}

int repl__snapshot_timestamp(const repl__env *env, const char *path, int64_t *timestamp_ms,
                             repl_error *err)
{
    repl__scanner file;
    repl__codecs codecs = repl__codecs_on(&env->mem);
    int rc = repl__scanner_open(&file, env, path, REPL__META_READ_BYTES, err);
    if (!rc && (rc = read_timestamp(&file, &codecs, timestamp_ms, err)) == REPL_ECORRUPT)
        repl__error_locate(err, path, 0, -1);
    repl__codecs_release(&codecs);
    repl__scanner_close(&file);
    return rc;
}

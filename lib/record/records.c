/* The public reader of records. */
#include "base/engine.h"
#include "base/memory.h"
#include "record/walk.h"

struct repl_records {
    repl_allocator mem; /* A copy, so that the handle may be used on another thread. */
    uint32_t flags;
    repl__codecs codecs;
    repl__buffer batches;
    repl__buffer headers;
    int64_t first_offset;
    size_t position; /* Of the batch being walked, or else the next. */
    repl__walk walk;
    bool walking;
};

int repl_records_new(repl_engine *engine, uint32_t flags, repl_records **out, repl_error *err)
{
    if (out)
        *out = NULL;
    if (!engine || !out)
        return repl__fail(err, REPL_EINVAL, "engine and out must not be NULL");
    if (flags & ~(uint32_t)REPL_RECORDS_CONTROL)
        return repl__fail(err, REPL_EINVAL, "unknown flags for repl_records_new");
    repl_records *records = repl__calloc(&engine->env.mem, 1, sizeof *records);
    if (!records)
        return repl__fail_memory(err);
    records->mem = engine->env.mem;
    records->flags = flags;
    records->codecs = repl__codecs_on(&records->mem);
    records->codecs.most_bytes = (size_t)repl__setting(engine, REPL__MAX_DECOMPRESSED_BYTES);
    records->batches = records->headers = repl__buffer_on(&records->mem);
    *out = records;
    return 0;
}

void repl_records_free(repl_records *records)
{
    if (!records)
        return;
    repl_allocator mem = records->mem;
    repl__codecs_release(&records->codecs);
    repl__buffer_release(&records->batches);
    repl__buffer_release(&records->headers);
    repl__free(&mem, records);
}

int repl_records_load(repl_records *records, const void *data, size_t length, int64_t first_offset,
                      repl_error *err)
{
    if (!records || (!data && length))
        return repl__fail(err, REPL_EINVAL, "records and data must not be NULL");
    records->first_offset = first_offset;
    records->position = 0;
    records->walking = false;
    repl__buffer_clear(&records->batches);
    repl__put(&records->batches, data, length);
    return records->batches.failed ? repl__fail_memory(err) : 0;
}

static int start_batch(repl_records *records, repl_error *err)
{
    size_t size;
    for (; records->position < records->batches.length; records->position += size) {
        const uint8_t *batch = records->batches.data + records->position;
        repl__batch_state state =
            repl__batch_check(batch, records->batches.length - records->position, &size);
        if (state == REPL__BATCH_PARTIAL)
            break;
        if (state != REPL__BATCH_GOOD)
            return repl__fail_at(err, REPL_ECORRUPT, NULL, (int64_t)records->position, -1, "%s",
                                 repl__batch_state_text(state));
        if (repl__batch_last_offset(batch) >= records->first_offset &&
            (!repl__batch_is_control(batch) || records->flags & REPL_RECORDS_CONTROL))
            return repl__walk_start(&records->walk, &records->codecs, batch, err);
    }
    return repl__fail(err, REPL_EEND, "no record is left");
}

int repl_records_next(repl_records *records, repl_record *record, repl_error *err)
{
    if (!records || !record)
        return repl__fail(err, REPL_EINVAL, "records and record must not be NULL");
    for (;;) {
        int rc = records->walking ? 0 : start_batch(records, err);
        if (rc)
            return rc;
        records->walking = true;
        /* The walk moves only on success, so that a repeated call skips nothing. */
        repl__walk walk = records->walk;
        repl__record found;
        rc = repl__walk_next(&walk, &found, err);
        if (rc == REPL_EEND) {
            records->position += repl__batch_size(walk.batch);
            records->walking = false;
            continue;
        }
        bool wanted = !rc && found.offset >= records->first_offset;
        if (wanted)
            rc = repl__record_export(&found, repl__batch_flags(walk.batch), &records->headers,
                                     record, err);
        if (!rc)
            records->walk = walk;
        if (rc || wanted)
            return rc;
    }
}

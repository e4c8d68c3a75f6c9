#include "fixture.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "record/batch.h"

void trace_add(trace *notes, const char *format, ...)
{
    char word[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(word, sizeof word, format, arguments);
    va_end(arguments);
    size_t length = strlen(notes->text);
    snprintf(notes->text + length, sizeof notes->text - length, "%s ", word);
}

static int note_change(void *user, const repl_meta_change *change)
{
    char sign = " +~-"[change->action];
    if (change->kind == REPL_META_PARTITION)
        trace_add(user, "%c%s-%d", sign, change->topic, change->partition);
    else if (change->kind == REPL_META_TOPIC)
        trace_add(user, "%c%s", sign, change->topic);
    else
        trace_add(user, "%c%s", sign,
                  field_of(change->after ? change->after : change->before, "").name);
    return 0;
}

void trace_changes(trace *notes, const repl_meta_delta *delta)
{
    OK(repl_meta_delta_changes(delta, note_change, notes));
}

static int note_publication(void *user, const repl_meta_delta *delta, const repl_meta_image *image,
                            const repl_meta_manifest *manifest)
{
    repl_meta_provenance provenance = provenance_of(image);
    trace_add(user, "%s@%lld%s", manifest->source == REPL_META_FROM_LOG ? "log" : "snapshot",
              (long long)provenance.offset, provenance.batch_aligned ? "" : "!");
    trace_changes(user, delta);
    return 0;
}

static void note_leader(void *user, int32_t leader_id, int32_t epoch)
{
    trace_add(user, "leader=%d/%d", leader_id, epoch);
}

static void note_close(void *user)
{
    trace_add(user, "closed");
}

repl_meta_publisher tracing_publisher(const char *name, trace *notes)
{
    return (repl_meta_publisher){.size = sizeof(repl_meta_publisher),
                                 .name = name,
                                 .user = notes,
                                 .publish = note_publication,
                                 .leader_changed = note_leader,
                                 .closed = note_close};
}

rig *rig_new(uint32_t env_flags, const repl_meta_loader_options *options)
{
    rig *r = calloc(1, sizeof *r);
    ck_assert_ptr_nonnull(r);
    r->w = world_new(1, env_flags);
    r->log.epoch = 1;
    r->batches = repl__buffer_on(&r->w->engine->env.mem);
    OK(repl_meta_loader_new(r->w->engine, options, &r->loader, ERR));
    repl_meta_publisher publisher = tracing_publisher("trace", &r->notes);
    OK(repl_meta_loader_add(r->loader, &publisher, ERR));
    return r;
}

rig *rig_started(uint32_t env_flags, const repl_meta_loader_options *options)
{
    rig *r = rig_new(env_flags, options);
    OK(repl_meta_loader_set_watermark(r->loader, 1, ERR));
    OK(rig_feed(r, VERSION_33));
    EXPECT_TRACE(&r->notes, "snapshot@0 +FEATURE_LEVEL ");
    return r;
}

void rig_free(rig *r)
{
    repl_meta_loader_free(r->loader);
    world_run_jobs(r->w);
    repl__buffer_release(&r->batches);
    world_free(r->w);
    free(r);
}

void rig_build(rig *r, const char *script)
{
    repl__buffer_clear(&r->batches);
    script_batches(r->w->engine, &r->log, script, &r->batches);
}

int rig_feed(rig *r, const char *script)
{
    rig_build(r, script);
    return repl_meta_loader_feed(r->loader, r->batches.data, r->batches.length, ERR);
}

repl_meta_loader_state rig_state(const rig *r)
{
    repl_meta_loader_state state = {.size = sizeof state};
    repl_meta_loader_status(r->loader, &state, NULL);
    return state;
}

repl_meta_provenance provenance_of(const repl_meta_image *image)
{
    repl_meta_provenance provenance = {.size = sizeof provenance};
    OK(repl_meta_image_provenance(image, &provenance));
    return provenance;
}

repl_meta_partition partition_of(const repl_meta_image *image, uint64_t topic, int32_t index)
{
    repl_meta_partition partition = {.size = sizeof partition};
    repl_uuid id = script_id(topic);
    OK(repl_meta_image_partition(image, &id, index, &partition));
    return partition;
}

repl_meta_value field_of(const repl_meta_record *record, const char *path)
{
    repl_meta_value value = {.size = sizeof value};
    OK(repl_meta_record_get(record, path, &value, ERR));
    return value;
}

repl__buffer snapshot_of(repl_engine *engine, const repl_meta_image *image,
                         const repl_meta_writer_options *options)
{
    repl__buffer bytes = repl__buffer_on(&engine->env.mem);
    repl_meta_writer *writer;
    OK(repl_meta_writer_new(engine, image, options, &writer, ERR));
    const uint8_t *data;
    size_t length;
    int rc;
    while (!(rc = repl_meta_writer_next(writer, &data, &length, ERR)))
        repl__put(&bytes, data, length);
    FAILS(rc, REPL_EEND, "");
    ck_assert_ptr_nonnull(bytes.data);
    repl_meta_writer_free(writer);
    return bytes;
}

int image_of(repl_engine *engine, const repl__buffer *snapshot, int64_t end_offset,
             repl_meta_image **out)
{
    repl_meta_reader *reader;
    *out = NULL;
    int rc = repl_meta_reader_new(engine, end_offset, 1, &reader, ERR);
    if (!rc && !(rc = repl_meta_reader_feed(reader, snapshot->data, snapshot->length, ERR)))
        rc = repl_meta_reader_finish(reader, out, ERR);
    repl_meta_reader_free(reader);
    return rc;
}

/* The header and the epochs tell of the provenance. */
static size_t blank_provenance(repl__buffer *snapshot)
{
    for (size_t at = 0; at < snapshot->length; at += repl__batch_size(snapshot->data + at))
        repl__store_i32(snapshot->data + at + REPL__BATCH_LEADER_EPOCH_AT, 0);
    return repl__batch_size(snapshot->data);
}

void expect_same_content(repl_engine *engine, const repl_meta_image *a, const repl_meta_image *b)
{
    repl_meta_delta *delta;
    trace notes = {""};
    OK(repl_meta_delta_between(a, b, &delta, ERR));
    trace_changes(&notes, delta);
    EXPECT_TRACE(&notes, "");
    repl_meta_delta_free(delta);
    repl__buffer left = snapshot_of(engine, a, NULL);
    repl__buffer right = snapshot_of(engine, b, NULL);
    size_t start = blank_provenance(&left);
    ck_assert_uint_eq(blank_provenance(&right), start);
    ck_assert_uint_eq(left.length, right.length);
    ck_assert(memcmp(left.data + start, right.data + start, left.length - start) == 0);
    repl__buffer_release(&left);
    repl__buffer_release(&right);
}

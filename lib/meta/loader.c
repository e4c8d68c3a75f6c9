/* Log batches and snapshots both end in adopt_image, with a delta from the image before.
 * Replay is not idempotent, so the position and the pending delta only ever move together. */
#include "meta/loader.h"

#include "meta/internal.h"
#include "meta/reader.h"
#include "meta/writer.h"
#include "record/control.h"

/* Freeing an image this large is worth a job. */
#define LARGE_IMAGE_PARTITIONS 10000

static const repl_allocator *mem_of(const repl_meta_loader *loader)
{
    return &loader->engine->env.mem;
}

static void drop_pending_delta(repl_meta_loader *loader)
{
    repl_meta_delta_free(loader->pending.delta);
    loader->pending.delta = NULL;
}

static void start_from_image(repl_meta_loader *loader)
{
    repl__meta_pending *pending = &loader->pending;
    drop_pending_delta(loader);
    pending->position = loader->image->provenance;
    repl__quorum_assign(&pending->quorum, mem_of(loader), &loader->image->state.quorum);
    pending->in_transaction = false;
    pending->batch_count = pending->byte_count = 0;
}

int repl_meta_loader_new(repl_engine *engine, const repl_meta_loader_options *options,
                         repl_meta_loader **out, repl_error *err)
{
    *out = NULL;
    repl_meta_loader_options chosen;
    int rc = repl__struct_in(&chosen, sizeof chosen, options, sizeof chosen, "loader options", err);
    if (rc)
        return rc;
    if (chosen.flags &
        ~(uint32_t)(REPL_META_LOADER_SKIP_FAULTS | REPL_META_LOADER_SKIP_BAD_SNAPSHOTS))
        return repl__fail(err, REPL_EINVAL, "unknown loader flags %#x", chosen.flags);
    repl_meta_loader *loader = repl__handle_new(engine, sizeof *loader);
    if (!loader || repl_meta_image_new(engine, &loader->empty, err)) {
        repl__handle_free(engine, loader);
        return repl__fail_memory(err);
    }
    loader->engine = engine;
    loader->options = chosen;
    loader->image = repl_meta_image_retain(loader->empty);
    loader->high_watermark = -1;
    loader->read_result = REPL__ERROR_INIT;
    repl__meta_decoder_init(&loader->decoder, mem_of(loader));
    repl__publishers_init(&loader->publishers, engine);
    start_from_image(loader);
    *out = loader;
    return 0;
}

static void destroy(repl_meta_loader *loader)
{
    drop_pending_delta(loader);
    repl__quorum_assign(&loader->pending.quorum, mem_of(loader), &loader->empty->state.quorum);
    repl_meta_image_release(loader->image);
    repl_meta_image_release(loader->empty);
    repl__meta_decoder_release(&loader->decoder);
    repl__handle_free(loader->engine, loader);
}

static void settle_publishers(repl_meta_loader *loader)
{
    const repl_meta_image *image = loader->image;
    if (loader->high_watermark >= 0 && image->provenance.offset >= loader->high_watermark - 1 &&
        image->state.entries.metadata_version)
        loader->caught_up = true;
    repl__publishers_settle(&loader->publishers, loader->empty, loader->caught_up ? image : NULL);
}

void repl__loader_hold(repl_meta_loader *loader)
{
    loader->holds++;
}

void repl__loader_let_go(repl_meta_loader *loader)
{
    settle_publishers(loader);
    if (--loader->holds == 0 && loader->closing)
        destroy(loader);
}

/* The bracket of the calls that a publisher may make. */
static void enter_from_anywhere(repl_meta_loader *loader)
{
    repl__enter_from_callback(loader->engine);
    repl__loader_hold(loader);
}

int repl__loader_leave(repl_meta_loader *loader, int rc)
{
    repl_engine *engine = loader->engine;
    repl__loader_let_go(loader);
    return repl__leave(engine, rc);
}

int repl__loader_enter(repl_meta_loader *loader, repl_error *err)
{
    if (loader->publishers.in_round || loader->replaying)
        return repl__fail(err, REPL_EMISUSE, "a loader's callback cannot make this call");
    int rc = repl__enter(loader->engine, err);
    if (!rc)
        repl__loader_hold(loader);
    return rc;
}

int repl__loader_check_idle(const repl_meta_loader *loader, repl_error *err)
{
    return loader->reading ? repl__fail(err, REPL_EAGAIN, "the loader is reading files") : 0;
}

void repl_meta_loader_free(repl_meta_loader *loader)
{
    if (!loader)
        return;
    enter_from_anywhere(loader);
    loader->closing = true;
    repl__event_cancel(&loader->read_event);
    repl__publishers_remove_all(&loader->publishers);
    repl__loader_leave(loader, 0);
}

static int add(repl_meta_loader *loader, const repl_meta_publisher *publisher, bool is_host,
               repl_error *err)
{
    if (loader->closing)
        return repl__fail(err, REPL_EMISUSE, "the loader is closing");
    enter_from_anywhere(loader);
    return repl__loader_leave(loader,
                              repl__publishers_add(&loader->publishers, publisher, is_host, err));
}

int repl_meta_loader_add(repl_meta_loader *loader, const repl_meta_publisher *publisher,
                         repl_error *err)
{
    return add(loader, publisher, true, err);
}

int repl__meta_loader_add(repl_meta_loader *loader, const repl_meta_publisher *publisher,
                          repl_error *err)
{
    return add(loader, publisher, false, err);
}

int repl_meta_loader_remove(repl_meta_loader *loader, const char *name, repl_error *err)
{
    enter_from_anywhere(loader);
    return repl__loader_leave(loader, repl__publishers_remove(&loader->publishers, name, err));
}

int repl_meta_loader_set_watermark(repl_meta_loader *loader, int64_t offset, repl_error *err)
{
    int rc = repl__loader_enter(loader, err);
    if (rc)
        return rc;
    loader->high_watermark = REPL__MAX(loader->high_watermark, offset);
    return repl__loader_leave(loader, 0);
}

int repl_meta_loader_set_leader(repl_meta_loader *loader, int32_t leader_id, int32_t epoch,
                                repl_error *err)
{
    int rc = repl__loader_enter(loader, err);
    if (rc)
        return rc;
    repl__publishers_set_leader(&loader->publishers, leader_id, epoch);
    return repl__loader_leave(loader, 0);
}

const repl_meta_image *repl_meta_loader_image(const repl_meta_loader *loader)
{
    return loader->image;
}

int repl_meta_loader_status(const repl_meta_loader *loader, repl_meta_loader_state *state,
                            repl_error *err)
{
    repl_meta_loader_state now = {.size = sizeof now,
                                  .next_offset = loader->pending.position.offset + 1};
    now.flags = (loader->caught_up ? REPL_META_CAUGHT_UP : 0) |
                (loader->pending.in_transaction ? REPL_META_IN_TRANSACTION : 0) |
                (loader->faulted ? REPL_META_FAULTED : 0) |
                (loader->reading ? REPL_META_READING : 0) |
                (loader->skipped_snapshot ? REPL_META_SKIPPED_SNAPSHOT : 0);
    int rc = state ? repl__struct_out(state, &now, sizeof now, err) : 0;
    return rc || !loader->read_result.code ? rc : repl__error_copy(err, &loader->read_result);
}

/* Takes over the hold on the image. */
static void adopt_image(repl_meta_loader *loader, const repl_meta_delta *delta,
                        repl_meta_image *image, repl_meta_manifest *manifest)
{
    repl_meta_image_release(loader->image);
    loader->image = image;
    start_from_image(loader);
    repl__publishers_publish(&loader->publishers, delta, image, manifest);
    settle_publishers(loader);
}

typedef struct release_job {
    repl_job job;
    repl_meta_image *image;
} release_job;

static int run_release(repl_job *job)
{
    release_job *work = REPL__OWNER(job, release_job, job);
    repl_meta_image_release(work->image);
    work->image = NULL;
    return 0;
}

static void finish_release(repl_job *job, int code)
{
    if (code)
        run_release(job);
    repl__free(&job->env->mem, REPL__OWNER(job, release_job, job));
}

/* An image that a snapshot replaces shares nothing with it, and may be millions of pieces. */
static void release_replaced(repl_meta_loader *loader, repl_meta_image *image)
{
    bool is_large = image->state.topics.partition_count >= LARGE_IMAGE_PARTITIONS;
    release_job *work = is_large ? repl__calloc(mem_of(loader), 1, sizeof *work) : NULL;
    if (!work) {
        repl_meta_image_release(image);
        return;
    }
    work->image = image;
    repl__job_submit_as(loader->engine, &work->job, REPL__JOB_BULK, NULL, run_release,
                        finish_release);
}

int repl__loader_reset(repl_meta_loader *loader, const repl_meta_image *image, int64_t started_ms,
                       repl_error *err)
{
    if (image->provenance.offset < 0)
        return repl__fail(err, REPL_EINVAL,
                          "an image without an offset, such as a bootstrap snapshot's, is not "
                          "committed state");
    repl_meta_delta *delta;
    int rc = repl_meta_delta_between(loader->image, image, &delta, err);
    if (rc)
        return rc;
    loader->replayed_bytes = 0;
    repl_meta_image *replaced = repl_meta_image_retain(loader->image);
    repl_meta_manifest manifest = {.source = REPL_META_FROM_SNAPSHOT,
                                   .elapsed_ms = repl__now_ms(loader->engine) - started_ms};
    adopt_image(loader, delta, repl_meta_image_retain(image), &manifest);
    repl_meta_delta_free(delta);
    release_replaced(loader, replaced);
    return 0;
}

int repl_meta_loader_reset(repl_meta_loader *loader, const repl_meta_image *image, repl_error *err)
{
    int rc = repl__loader_enter(loader, err);
    if (rc)
        return rc;
    if (!(rc = repl__loader_check_idle(loader, err)))
        rc = repl__loader_reset(loader, image, repl__now_ms(loader->engine), err);
    return repl__loader_leave(loader, rc);
}

static int need_delta(repl_meta_loader *loader, repl_error *err)
{
    repl_meta_delta **delta = &loader->pending.delta;
    return *delta ? 0 : repl_meta_delta_between(loader->image, loader->image, delta, err);
}

static int flush(repl_meta_loader *loader, repl_error *err)
{
    repl__meta_pending *pending = &loader->pending;
    if (pending->position.offset == loader->image->provenance.offset)
        return 0;
    int rc = need_delta(loader, err);
    if (rc)
        return rc;
    repl_meta_delta *delta = pending->delta;
    repl_meta_image *image;
    repl__quorum_assign(&delta->state.quorum, mem_of(loader), &pending->quorum);
    if ((rc = repl__image_new(mem_of(loader), &delta->state, &pending->position, &image, err)))
        return rc;
    int64_t now_ms = repl__now_ms(loader->engine);
    repl_meta_manifest manifest = {.source = REPL_META_FROM_LOG,
                                   .batch_count = pending->batch_count,
                                   .byte_count = pending->byte_count,
                                   .elapsed_ms = now_ms - pending->started_ms};
    pending->started_ms = now_ms;
    pending->delta = NULL;
    adopt_image(loader, delta, image, &manifest);
    repl_meta_delta_free(delta);
    return 0;
}

static int ask_about_loss(void *user, int32_t metadata_version, const char *what)
{
    repl_meta_loader *loader = user;
    if (!loader->options.loss)
        return REPL_EUNSUPPORTED;
    repl__callback_begin(loader->engine);
    int result = loader->options.loss(loader->options.user, metadata_version, what);
    repl__callback_end(loader->engine);
    return result;
}

static int write_and_load(repl_meta_loader *loader, const repl_meta_image *image,
                          repl_meta_image **out, repl_error *err)
{
    repl_meta_writer_options options = {
        .size = sizeof options, .user = loader, .loss = ask_about_loss};
    repl_meta_writer *writer = NULL;
    repl_meta_reader *reader = NULL;
    const uint8_t *data;
    size_t length;
    int rc = repl_meta_writer_new(loader->engine, image, &options, &writer, err);
    if (!rc)
        rc = repl__meta_reader_new(mem_of(loader), (repl__snapshot_id){0}, &reader, err);
    while (!rc && !(rc = repl_meta_writer_next(writer, &data, &length, err)))
        rc = repl_meta_reader_feed(reader, data, length, err);
    if (rc == REPL_EEND)
        rc = repl_meta_reader_finish(reader, out, err);
    repl_meta_writer_free(writer);
    repl_meta_reader_free(reader);
    return rc;
}

/* Exchanges the parts that a snapshot at the level holds just as they are. */
static void swap_unaffected(repl__meta_state *a, repl__meta_state *b, const repl__meta_state *whole)
{
    for (int section = 0; section < REPL__SECTION_COUNT; section++) {
        if (repl__level_affects_section(whole->entries.metadata_version, section))
            continue;
        repl__map held = a->entries.sections[section];
        a->entries.sections[section] = b->entries.sections[section];
        b->entries.sections[section] = held;
    }
    if (repl__level_affects_topics(whole->entries.metadata_version, &whole->topics))
        return;
    repl__topics held = a->topics;
    a->topics = b->topics;
    b->topics = held;
}

/* Makes the state what a snapshot at its new level would load as. This happens at the record, not
 * at the publication, so that the result does not depend on how the log was cut into feeds.
 * It runs on the owner thread, so what the level cannot affect is set aside and put back. */
static int change_version(repl_meta_loader *loader, repl_error *err)
{
    repl__meta_state *state = &loader->pending.delta->state;
    repl_meta_image *before = NULL;
    repl_meta_image *after = NULL;
    int rc = repl__image_new(mem_of(loader), state, &REPL__NO_PROVENANCE, &before, err);
    if (rc)
        return rc;
    repl__meta_state aside;
    repl__state_init(&aside);
    swap_unaffected(&before->state, &aside, state);
    if (!(rc = write_and_load(loader, before, &after, err))) {
        swap_unaffected(&after->state, &aside, state);
        repl__state_release(state, mem_of(loader));
        repl__state_copy(state, &after->state);
    }
    repl__state_release(&aside, mem_of(loader));
    repl_meta_image_release(before);
    repl_meta_image_release(after);
    return rc;
}

static int replay_marker(repl_meta_loader *loader, int kind, repl_error *err)
{
    repl__meta_pending *pending = &loader->pending;
    bool begins = kind == REPL_META_BEGIN_TRANSACTION;
    if (begins == pending->in_transaction)
        return repl__fail(err, REPL_ECORRUPT, "%s record %s a transaction",
                          repl__meta_schema_of(kind)->name, begins ? "inside" : "outside");
    int rc = begins ? flush(loader, err) : 0;
    if (kind == REPL_META_ABORT_TRANSACTION)
        drop_pending_delta(loader);
    pending->in_transaction = begins;
    return rc;
}

static int replay(repl_meta_loader *loader, const repl_meta_record *record, repl_error *err)
{
    if (record->kind >= REPL_META_BEGIN_TRANSACTION && record->kind <= REPL_META_ABORT_TRANSACTION)
        return replay_marker(loader, record->kind, err);
    int rc = need_delta(loader, err);
    if (rc)
        return rc;
    repl__meta_state *state = &loader->pending.delta->state;
    int32_t level = state->entries.metadata_version;
    rc = repl__state_replay(state, mem_of(loader), record, err);
    if (!rc && level && level != state->entries.metadata_version)
        rc = change_version(loader, err);
    return rc;
}

/* A record that cannot even be decoded is never skipped: nobody knows what it would have done. */
static int take_data(repl_meta_loader *loader, const repl__record *record, repl_error *err)
{
    repl_error cause;
    cause.size = sizeof cause;
    int rc = repl__meta_decoder_take(&loader->decoder, record, &cause);
    bool may_skip = !rc && loader->options.flags & REPL_META_LOADER_SKIP_FAULTS;
    if (!rc && !(rc = replay(loader, &loader->decoder.record, &cause)))
        return 0;
    repl__error_locate(&cause, NULL, -1, record->offset);
    loader->faulted |= rc != REPL_ENOMEM;
    if (rc == REPL_ENOMEM || !may_skip)
        return repl__error_copy(err, &cause);
    repl__say(loader->engine, REPL_LEVEL_ERROR, "metadata fault at %s", cause.message);
    return 0;
}

static int take_control(repl_meta_loader *loader, const repl__record *record, repl_error *err)
{
    int type;
    int rc = repl__control_type(record, &type, err);
    if (!rc &&
        (rc = repl__quorum_replay(&loader->pending.quorum, mem_of(loader), type, record, err)))
        repl__error_locate(err, NULL, -1, record->offset);
    return rc;
}

static int take_batch(repl_meta_loader *loader, const uint8_t *batch, int64_t last_offset,
                      repl_error *err)
{
    repl__meta_pending *pending = &loader->pending;
    int64_t offset = repl__batch_base_offset(batch);
    if (repl__batch_last_offset(batch) <= pending->position.offset)
        return 0;
    if (offset > pending->position.offset + 1)
        return repl__fail_at(err, REPL_ERANGE, NULL, -1, offset,
                             "the metadata from offset %lld up to here is missing",
                             (long long)pending->position.offset + 1);
    repl__walk walk;
    repl__record record;
    int rc = repl__walk_start(&walk, &loader->decoder.codecs, batch, err);
    for (; !rc && !(rc = repl__walk_next(&walk, &record, err)); offset++) {
        if (record.offset != offset)
            return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, offset,
                                 "the record is out of order in its batch");
        if (offset <= pending->position.offset || offset > last_offset)
            continue;
        if ((rc = (repl__batch_is_control(batch) ? take_control : take_data)(loader, &record, err)))
            return rc;
        pending->position.offset = offset;
        pending->position.epoch = repl__batch_leader_epoch(batch);
        pending->position.timestamp_ms = repl__batch_max_timestamp(batch);
        pending->position.batch_aligned = offset == repl__batch_last_offset(batch);
    }
    loader->replayed_bytes += repl__batch_size(batch);
    pending->batch_count++;
    pending->byte_count += repl__batch_size(batch);
    return rc == REPL_EEND ? 0 : rc;
}

int repl__loader_feed(repl_meta_loader *loader, const uint8_t *data, size_t length,
                      int64_t last_offset, size_t *failed_at, repl_error *err)
{
    repl__meta_pending *pending = &loader->pending;
    if (!pending->in_transaction)
        pending->started_ms = repl__now_ms(loader->engine);
    loader->replaying = true;
    int rc = 0;
    size_t size = 0;
    for (size_t at = 0; !rc && at < length && pending->position.offset < last_offset; at += size) {
        *failed_at = at;
        if (!(rc = repl__meta_batch_check(data + at, length - at, &size, err)))
            rc = take_batch(loader, data + at, last_offset, err);
    }
    if (!rc && !pending->in_transaction)
        rc = flush(loader, err);
    if (rc)
        start_from_image(loader);
    loader->replaying = false;
    return rc;
}

int repl_meta_loader_feed(repl_meta_loader *loader, const void *batches, size_t length,
                          repl_error *err)
{
    int rc = repl__loader_enter(loader, err);
    if (rc)
        return rc;
    size_t failed_at;
    if (!(rc = repl__loader_check_idle(loader, err)))
        rc = repl__loader_feed(loader, batches, length, INT64_MAX, &failed_at, err);
    return repl__loader_leave(loader, rc);
}

void repl__meta_loader_notify(repl_meta_loader *loader, repl__task *task)
{
    loader->read_task = task;
}

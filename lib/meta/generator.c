/* The publisher that writes snapshots and cleans up after them. It runs one job at a time, so that
 * cleaning never relies on a snapshot whose name is not durable yet. */
#include "log/epochs.h"
#include "log/lock.h"
#include "log/log.h"
#include "meta/internal.h"
#include "meta/loader.h"
#include "meta/retention.h"
#include "meta/writer.h"

#define PUBLISHER_NAME "snapshot-generator"
#define CLEAN_INTERVAL_MS 60000
#define BATCHES_PER_JOB 8

struct repl_meta_generator {
    repl_engine *engine;
    repl_meta_loader *loader; /* NULL once the publisher is closed. */
    repl_log *log;
    repl__log_watcher watcher;
    char *dir;
    repl__log_lock lock; /* Without a log, which would hold it. */
    bool closing, working, counts_replay;
    bool log_is_gone; /* It was closed first, and the lock went with it. */
    repl__timer clean_timer;
    bool may_have_more; /* Snapshots than the last survey has seen. */
    repl__event event;
    repl__snapshot_id newest;
    repl_error last_result;
    /* Since the last snapshot. */
    uint64_t byte_count;
    int64_t since_ms;
    bool version_changed;
    /* The job's. */
    repl_job job;
    repl__snapshot_id id;
    uint64_t salt;
    repl_meta_writer *writer;
    repl__snapshot_part part;
    repl__snapshot_survey survey;
    size_t removable;
};

static repl_meta_generator *generator_of(repl_job *job)
{
    return REPL__OWNER(job, repl_meta_generator, job);
}

static void free_if_done(repl_meta_generator *generator)
{
    if (!generator->closing || generator->working || generator->loader)
        return;
    const repl_allocator *mem = &generator->engine->env.mem;
    repl__log_lock_release(&generator->lock);
    repl__free(mem, generator->survey.files);
    repl__free(mem, generator->dir);
    repl__handle_free(generator->engine, generator);
}

static void submit(repl_meta_generator *generator, int (*run)(repl_job *),
                   void (*finish)(repl_job *, int))
{
    generator->working = true;
    repl__job_submit_as(generator->engine, &generator->job, REPL__JOB_BACKGROUND, NULL, run,
                        finish);
}

static void finish_cleaning(repl_job *job, int code)
{
    repl_meta_generator *generator = generator_of(job);
    if (code && code != REPL_ECANCELED)
        repl__say(generator->engine, REPL_LEVEL_WARNING, "cannot clean the metadata log: %s",
                  job->error.message);
    generator->working = false;
    free_if_done(generator);
}

static int run_removal(repl_job *job)
{
    const repl_meta_generator *generator = generator_of(job);
    return repl__retention_remove(job->env, generator->dir, &generator->survey,
                                  generator->removable, &job->error);
}

/* The sync covers a snapshot whose writer failed between the rename and its own sync. */
static int run_survey(repl_job *job)
{
    repl_meta_generator *generator = generator_of(job);
    int rc = repl__retention_survey(job->env, generator->dir, &generator->survey, &job->error);
    if (!rc && generator->survey.count > 1)
        rc = repl__fs_sync_dir(job->env, generator->dir, &job->error);
    return rc;
}

static void finish_survey(repl_job *job, int code)
{
    repl_meta_generator *generator = generator_of(job);
    generator->removable = 0;
    /* The newest never goes, so there is nothing to wake up for until another appears. */
    if (!code && generator->survey.count <= 1 && !generator->may_have_more)
        repl__timer_stop(generator->engine, &generator->clean_timer);
    if (!code && !generator->closing && !generator->log_is_gone)
        generator->removable =
            repl__retention_apply(generator->engine, generator->log, &generator->survey);
    if (generator->removable)
        submit(generator, run_removal, finish_cleaning);
    else
        finish_cleaning(job, code);
}

static void on_clean_timer(repl__timer *timer)
{
    repl_meta_generator *generator = REPL__OWNER(timer, repl_meta_generator, clean_timer);
    repl__timer_start(generator->engine, timer, CLEAN_INTERVAL_MS);
    if (generator->working || generator->log_is_gone)
        return;
    generator->may_have_more = false;
    submit(generator, run_survey, finish_survey);
}

static void expect_snapshot(repl_meta_generator *generator)
{
    generator->may_have_more = true;
    if (!generator->clean_timer.armed && !generator->closing)
        repl__timer_start(generator->engine, &generator->clean_timer, CLEAN_INTERVAL_MS);
}

static int run_write(repl_job *job)
{
    repl_meta_generator *generator = generator_of(job);
    repl__snapshot_part *part = &generator->part;
    char path[REPL__PATH_BYTES];
    int rc = 0;
    if (!part->fd.env &&
        !(rc = repl__snapshot_path(path, generator->dir, generator->id, &job->error)))
        rc = repl__snapshot_part_open(part, job->env, path, generator->salt, &job->error);
    for (int i = 0; !rc && i < BATCHES_PER_JOB; i++)
        rc = repl__meta_writer_step(generator->writer, part, &job->error);
    if (rc) {
        repl__snapshot_part_abandon(part);
        repl_meta_writer_free(generator->writer);
        generator->writer = NULL;
    }
    return rc;
}

static void report_result(repl_meta_generator *generator)
{
    if (generator->last_result.code)
        repl__say(generator->engine, REPL_LEVEL_ERROR, "cannot write a metadata snapshot: %s",
                  generator->last_result.message);
    repl__event_raise(generator->engine, &generator->event, REPL_EVENT_META_SNAPSHOT, generator);
}

static void finish_write(repl_job *job, int code)
{
    repl_meta_generator *generator = generator_of(job);
    if (!code && !generator->closing) {
        submit(generator, run_write, finish_write);
        return;
    }
    repl__snapshot_part_abandon(&generator->part);
    repl_meta_writer_free(generator->writer);
    generator->writer = NULL;
    generator->working = false;
    if (generator->closing) {
        free_if_done(generator);
        return;
    }
    generator->last_result = REPL__ERROR_INIT;
    if (code != REPL_EEND)
        repl__error_copy(&generator->last_result, &job->error);
    else if (generator->id.end_offset > generator->newest.end_offset)
        generator->newest = generator->id;
    report_result(generator);
}

static void reset_counters(repl_meta_generator *generator)
{
    expect_snapshot(generator);
    generator->byte_count = 0;
    generator->since_ms = repl__now_ms(generator->engine);
    generator->version_changed = false;
}

static bool is_due(const repl_meta_generator *generator)
{
    const repl_engine *engine = generator->engine;
    int64_t interval_ms = repl__setting(engine, REPL__SNAPSHOT_INTERVAL_MS);
    if (generator->loader->wants_a_snapshot && generator->newest.end_offset <= 0)
        return true;
    return generator->byte_count >= (uint64_t)repl__setting(engine, REPL__SNAPSHOT_BYTES) ||
           (interval_ms && repl__now_ms(engine) - generator->since_ms >= interval_ms) ||
           (generator->version_changed && repl__setting(engine, REPL__SNAPSHOT_ON_VERSION_CHANGE));
}

/* Whoever loads a snapshot must be able to go on with the log's next batch. After a fault, a
 * snapshot would let cleaning make the damage permanent. */
static bool may_write(const repl_meta_generator *generator, const repl_meta_provenance *provenance)
{
    if (generator->working || generator->log_is_gone || generator->loader->faulted ||
        !provenance->batch_aligned || provenance->offset < generator->newest.end_offset)
        return false;
    if (!generator->log)
        return true;
    const repl__log_offsets *offsets = repl__log_offsets_of(generator->log);
    return provenance->offset < offsets->watermark && provenance->offset >= offsets->start;
}

/* A snapshot of another history would have the next start empty the log, or go on from it. */
static int check_epoch(const repl_meta_generator *generator, repl_error *err)
{
    if (!generator->log)
        return 0;
    repl__snapshot_id id = generator->id;
    int32_t epoch = repl__epochs_at(repl__log_epochs(generator->log), id.end_offset - 1);
    if (epoch < 0 || epoch == id.epoch)
        return 0;
    return repl__fail_at(err, REPL_EINVAL, generator->dir, -1, id.end_offset - 1,
                         "the image has epoch %d there, and the log has epoch %d", id.epoch, epoch);
}

static void start_write(repl_meta_generator *generator, const repl_meta_image *image)
{
    reset_counters(generator);
    generator->id =
        (repl__snapshot_id){image->provenance.offset + 1, REPL__MAX(image->provenance.epoch, 0)};
    generator->salt = repl__random(generator->engine) >> 1;
    if (check_epoch(generator, &generator->last_result) ||
        repl_meta_writer_new(generator->engine, image, NULL, &generator->writer,
                             &generator->last_result))
        report_result(generator);
    else
        submit(generator, run_write, finish_write);
}

static int on_publish(void *user, const repl_meta_delta *delta, const repl_meta_image *image,
                      const repl_meta_manifest *manifest)
{
    repl_meta_generator *generator = user;
    if (manifest->source == REPL_META_FROM_SNAPSHOT) {
        reset_counters(generator);
        if (generator->counts_replay)
            generator->byte_count = generator->loader->replayed_bytes;
        return 0;
    }
    generator->byte_count += manifest->byte_count;
    generator->version_changed |= repl_meta_delta_version_change(delta) != 0;
    if (is_due(generator) && may_write(generator, &image->provenance))
        start_write(generator, image);
    return 0;
}

static void on_publisher_closed(void *user)
{
    repl_meta_generator *generator = user;
    generator->loader = NULL;
    free_if_done(generator);
}

static void on_log_closing(repl__log_watcher *watcher, repl_log *log, uint32_t changes)
{
    (void)changes;
    repl_meta_generator *generator = REPL__OWNER(watcher, repl_meta_generator, watcher);
    repl__log_unwatch(watcher);
    generator->log = NULL;
    generator->log_is_gone = true;
    repl__error_set(&generator->last_result, REPL_EMISUSE, "%s was closed before its generator",
                    repl__log_path(log));
}

static int hold_directory(repl_meta_generator *generator, repl_error *err)
{
    repl_engine *engine = generator->engine;
    if (!generator->log)
        return repl__claims_lock(&engine->claims, &engine->env, generator->dir, &generator->lock,
                                 err);
    generator->watcher = (repl__log_watcher){.mask = REPL__LOG_CLOSING, .changed = on_log_closing};
    repl__log_watch(generator->log, &generator->watcher);
    return repl__log_permits(generator->log, REPL__ACCESS_OWN, err);
}

static int open_generator(repl_meta_loader *loader, const char *directory, repl_log *log,
                          repl_meta_generator **out, repl_error *err)
{
    repl_engine *engine = loader->engine;
    repl_meta_generator *generator = repl__handle_new(engine, sizeof *generator);
    if (!generator)
        return repl__fail_memory(err);
    generator->engine = engine;
    generator->loader = loader;
    generator->log = log;
    generator->last_result = REPL__ERROR_INIT;
    generator->clean_timer.fire = on_clean_timer;
    generator->dir = repl__path_keep(&engine->env, directory);
    repl_meta_publisher publisher = {.size = sizeof publisher,
                                     .name = PUBLISHER_NAME,
                                     .user = generator,
                                     .publish = on_publish,
                                     .closed = on_publisher_closed};
    int rc =
        generator->dir ? repl__meta_loader_add(loader, &publisher, err) : repl__fail_memory(err);
    if (rc)
        generator->loader = NULL;
    else if (!(rc = hold_directory(generator, err)))
        rc = repl__retention_prepare(engine, generator->dir, log, &generator->newest, err);
    if (rc) {
        repl_meta_generator_close(generator);
        return rc;
    }
    repl__timer_start(engine, &generator->clean_timer, CLEAN_INTERVAL_MS);
    *out = generator;
    return 0;
}

int repl_meta_generator_open(repl_meta_loader *loader, const char *directory, struct repl_log *log,
                             repl_meta_generator **out, repl_error *err)
{
    *out = NULL;
    int rc = repl__loader_enter(loader, err);
    if (rc)
        return rc;
    return repl__loader_leave(loader, open_generator(loader, directory, log, out, err));
}

void repl__meta_generator_count_replay(repl_meta_generator *generator)
{
    generator->counts_replay = true;
}

void repl__meta_generator_adopt(repl_meta_generator *generator, int64_t end_offset, int32_t epoch)
{
    generator->newest = (repl__snapshot_id){end_offset, epoch};
}

void repl_meta_generator_close(repl_meta_generator *generator)
{
    if (!generator)
        return;
    generator->closing = true;
    generator->log = NULL;
    repl__log_unwatch(&generator->watcher);
    repl__timer_stop(generator->engine, &generator->clean_timer);
    repl__event_cancel(&generator->event);
    if (generator->loader)
        repl_meta_loader_remove(generator->loader, PUBLISHER_NAME, NULL);
    else
        free_if_done(generator);
}

int repl_meta_generator_status(const repl_meta_generator *generator, int64_t *end_offset,
                               int32_t *epoch, repl_error *err)
{
    bool has_one = generator->newest.end_offset > 0;
    *end_offset = has_one ? generator->newest.end_offset : -1;
    *epoch = has_one ? generator->newest.epoch : -1;
    return generator->last_result.code ? repl__error_copy(err, &generator->last_result) : 0;
}

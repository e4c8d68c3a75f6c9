/* A copy in a folder such as __cluster_metadata-0, as Kafka keeps it. A downloaded snapshot is
 * made durable before the log is reset to it, and a start finishes that reset if a crash came
 * between the two. */
#include "quorum/metadata_log.h"

#include "log/epochs.h"
#include "log/log.h"
#include "meta/snapshot_files.h"

#define DELIVERY_BYTES (1 << 20)

typedef enum disk_step {
    STEP_OPEN_LOG,
    STEP_FIND_SNAPSHOT,
    STEP_RESET_LOG,
    STEP_LOAD_SNAPSHOT,
    STEP_CHECK_LOAD,
    STEP_READY
} disk_step;

typedef struct save_job {
    repl_job job;
    repl__snapshot_part part;
    repl__buffer bytes;
    char path[REPL__PATH_BYTES];
    uint64_t salt;
    bool is_first, is_last;
} save_job;

typedef struct disk_copy {
    repl__metadata_log base;
    disk_step step;
    char *directory;
    repl_log *log;
    repl__disk_budget budget;
    repl__log_watcher watcher;
    repl_meta_generator *generator;
    repl__snapshot_id snapshot; /* The one to start from. */
    repl_meta_image *image;     /* What it holds, if it was just downloaded. */
    save_job save;
    repl__buffer batches;
    repl__task *wake, *closed;
    repl__task release;
    bool saving, closing;
} disk_copy;

static disk_copy *self_of(const repl__metadata_log *metadata_log)
{
    return REPL__OWNER(metadata_log, disk_copy, base);
}

static void log_changed(repl__log_watcher *watcher, repl_log *log, uint32_t changes)
{
    (void)log;
    disk_copy *self = REPL__OWNER(watcher, disk_copy, watcher);
    if (changes & REPL__LOG_CLOSED) {
        repl__log_unwatch(watcher);
        self->log = NULL;
    }
    repl__task_post(self->base.engine, self->closing ? &self->release : self->wake);
}

static int open_log(disk_copy *self, repl_error *err)
{
    repl__log_options options = REPL__LOG_OPTIONS_INIT;
    options.create = options.owned = true;
    /* repl.disk.max.bytes is for topics. Only a snapshot may take the place of these records. */
    repl__disk_budget_init(&self->budget);
    self->budget.is_unlimited = true;
    options.budget = &self->budget;
    options.topic_id = REPL__METADATA_TOPIC_ID;
    int rc = repl__log_new(self->base.engine, self->directory, &options, &self->log, err);
    if (rc)
        return rc;
    repl__log_watch(self->log, &self->watcher);
    self->step = STEP_FIND_SNAPSHOT;
    /* The engine's retention is for topics. Nothing goes here until the generator has set its own.
     */
    return repl_log_set(self->log, "cleanup.policy", "", err);
}

/* The generator also sets the log's retention, and finishes a reset that a crash cut short. */
static int find_snapshot(disk_copy *self, repl_error *err)
{
    repl__log_control_watermark(self->log);
    int rc = repl_meta_generator_open(self->base.loader, self->directory, self->log,
                                      &self->generator, err);
    if (rc)
        return rc;
    repl__meta_generator_count_replay(self->generator);
    (void)repl_meta_generator_status(self->generator, &self->snapshot.end_offset,
                                     &self->snapshot.epoch, NULL);
    self->step = self->snapshot.end_offset > 0 ? STEP_LOAD_SNAPSHOT : STEP_READY;
    return 0;
}

static int reset_log(disk_copy *self, repl_error *err)
{
    int rc = repl_log_reset(self->log, self->snapshot.end_offset, err);
    if (rc)
        return rc;
    /* If this node comes to lead, that snapshot is what it has for the offsets before it. */
    repl__meta_generator_adopt(self->generator, self->snapshot.end_offset, self->snapshot.epoch);
    self->step = STEP_LOAD_SNAPSHOT;
    return 0;
}

static int load_snapshot(disk_copy *self, repl_error *err)
{
    if (self->image) {
        int rc = repl_meta_loader_reset(self->base.loader, self->image, err);
        if (rc)
            return rc;
        repl_meta_image_release(self->image);
        self->image = NULL;
        self->step = STEP_READY;
        return 0;
    }
    char path[REPL__PATH_BYTES];
    int rc = repl__snapshot_path(path, self->directory, self->snapshot, err);
    repl__meta_loader_notify(self->base.loader, self->wake);
    if (!rc && !(rc = repl_meta_loader_read(self->base.loader, path, -1, err)))
        self->step = STEP_CHECK_LOAD;
    return rc;
}

static int check_load(disk_copy *self, repl_error *err)
{
    repl_meta_loader_state state = {.size = sizeof state};
    int rc = repl_meta_loader_status(self->base.loader, &state, err);
    if (state.flags & REPL_META_READING)
        return REPL_EAGAIN;
    self->step = rc ? STEP_LOAD_SNAPSHOT : STEP_READY;
    return rc;
}

/* These faults last, so none may pass for a lack of memory that is worth waiting out. */
static int check_files(const disk_copy *self, repl_error *err)
{
    const repl_error *saved = &self->save.job.error;
    int rc = saved->code ? repl__error_copy(err, saved) : repl_log_status(self->log, err);
    if (rc == REPL_ENOMEM)
        return repl__fail(err, REPL_EOFFLINE, "%s is offline: out of memory", self->directory);
    return rc;
}

static int prepare(repl__metadata_log *metadata_log, repl_error *err)
{
    static int (*const steps[])(disk_copy *, repl_error *) = {[STEP_OPEN_LOG] = open_log,
                                                              [STEP_FIND_SNAPSHOT] = find_snapshot,
                                                              [STEP_RESET_LOG] = reset_log,
                                                              [STEP_LOAD_SNAPSHOT] = load_snapshot,
                                                              [STEP_CHECK_LOAD] = check_load};
    disk_copy *self = self_of(metadata_log);
    for (;;) {
        if (self->saving || self->closing)
            return REPL_EAGAIN;
        int rc = self->step == STEP_OPEN_LOG ? 0 : check_files(self, err);
        if (!rc && self->step == STEP_READY) {
            metadata_log->end_offset = repl__log_offsets_of(self->log)->end;
            return 0;
        }
        if (rc || (rc = steps[self->step](self, err)))
            return rc;
    }
}

static int32_t last_epoch(const repl__metadata_log *metadata_log)
{
    const repl_log *log = self_of(metadata_log)->log;
    const repl__log_offsets *offsets = repl__log_offsets_of(log);
    if (offsets->end > offsets->start)
        return REPL__MAX(repl__epochs_at(repl__log_epochs(log), offsets->end - 1), 0);
    int32_t epoch = repl__loader_provenance(metadata_log->loader).epoch;
    return REPL__MAX(epoch, 0);
}

static repl__diverging_epoch find_epoch(const repl__metadata_log *metadata_log, int32_t epoch)
{
    repl__diverging_epoch found;
    found.end_offset = repl__epochs_end_offset(repl__log_epochs(self_of(metadata_log)->log), epoch,
                                               metadata_log->end_offset, &found.epoch);
    return found.end_offset < 0 ? (repl__diverging_epoch){epoch, metadata_log->end_offset} : found;
}

static int truncate_log(repl__metadata_log *metadata_log, int64_t offset, repl_error *err)
{
    return repl_log_truncate(self_of(metadata_log)->log, offset, err);
}

static int append(repl__metadata_log *metadata_log, repl__bytes batches, repl_error *err)
{
    repl_log *log = self_of(metadata_log)->log;
    int rc = repl__log_replicate(log, batches.data, batches.length, INT32_MAX, err);
    metadata_log->end_offset = repl__log_offsets_of(log)->end;
    return rc;
}

static int deliver(repl__metadata_log *metadata_log, int64_t offset, repl_error *err)
{
    disk_copy *self = self_of(metadata_log);
    repl__log_query query = {.offset = repl__loader_next_offset(metadata_log->loader),
                             .isolation = REPL_READ_UNCOMMITTED,
                             .most_bytes = DELIVERY_BYTES,
                             .at_least_one = true,
                             .read_ahead = true};
    if (query.offset >= offset)
        return REPL_EEND;
    repl__log_range range;
    int rc = repl_log_set_watermark(self->log, offset, err);
    if (rc || (rc = repl__log_locate(self->log, &query, &range, err)))
        return rc;
    if (!range.length)
        return REPL_EEND;
    repl__buffer_clear(&self->batches);
    rc = repl__log_copy(self->log, &range, &self->batches, err);
    if (rc || (rc = repl_meta_loader_feed(metadata_log->loader, self->batches.data,
                                          self->batches.length, err)))
        return rc;
    return range.next_offset < offset ? 0 : REPL_EEND;
}

static int run_save(repl_job *job)
{
    save_job *save = REPL__OWNER(job, save_job, job);
    int rc = 0;
    if (save->is_first) {
        repl__snapshot_part_abandon(&save->part);
        rc = repl__snapshot_part_open(&save->part, job->env, save->path, save->salt, &job->error);
    }
    if (!rc)
        rc = repl__snapshot_part_append(&save->part, save->bytes.data, save->bytes.length,
                                        &job->error);
    return !rc && save->is_last ? repl__snapshot_part_commit(&save->part, &job->error) : rc;
}

static void finish_save(repl_job *job, int code)
{
    disk_copy *self = REPL__OWNER(job, disk_copy, save.job);
    self->saving = false;
    job->error.code = code;
    if (!code && self->save.is_last)
        self->step = STEP_RESET_LOG;
    repl__task_post(self->base.engine, self->closing ? &self->release : self->wake);
}

static int save(repl__metadata_log *metadata_log, const repl__snapshot_piece *piece,
                repl_error *err)
{
    disk_copy *self = self_of(metadata_log);
    save_job *job = &self->save;
    self->snapshot = (repl__snapshot_id){piece->id.end_offset, piece->id.epoch};
    int rc = repl__snapshot_path(job->path, self->directory, self->snapshot, err);
    if (rc)
        return rc;
    repl__buffer_clear(&job->bytes);
    repl__put(&job->bytes, piece->bytes.data, piece->bytes.length);
    if (job->bytes.failed)
        return repl__fail_memory(err);
    job->is_first = piece->position == 0;
    job->is_last = piece->image != NULL;
    job->salt = repl__random(metadata_log->engine);
    if (piece->image)
        self->image = repl_meta_image_retain(piece->image);
    self->saving = true;
    repl__job_submit(metadata_log->engine, &job->job, run_save, finish_save);
    return 0;
}

static void release(repl__task *task)
{
    disk_copy *self = REPL__OWNER(task, disk_copy, release);
    repl_engine *engine = self->base.engine;
    if (self->log || self->saving)
        return;
    repl__snapshot_part_abandon(&self->save.part);
    repl_meta_image_release(self->image);
    repl__buffer_release(&self->save.bytes);
    repl__buffer_release(&self->batches);
    if (self->closed)
        repl__task_post(engine, self->closed);
    repl__free(&engine->env.mem, self->directory);
    repl__free(&engine->env.mem, self);
}

static void close_copy(repl__metadata_log *metadata_log, repl__task *closed)
{
    disk_copy *self = self_of(metadata_log);
    self->closing = true;
    self->closed = closed;
    repl__meta_loader_notify(metadata_log->loader, NULL);
    repl_meta_generator_close(self->generator);
    if (self->log)
        repl__log_close(self->log, false);
    repl__task_post(metadata_log->engine, &self->release);
}

repl_log *repl__metadata_log_files(const repl__metadata_log *metadata_log)
{
    return self_of(metadata_log)->log;
}

const repl_meta_generator *repl__metadata_log_generator(const repl__metadata_log *metadata_log)
{
    return self_of(metadata_log)->generator;
}

repl__metadata_log *repl__metadata_log_on_disk(repl_engine *engine, repl_meta_loader *loader,
                                               const char *folder, repl__task *wake)
{
    static const repl__metadata_log_ops ops = {prepare, last_epoch, find_epoch, truncate_log,
                                               append,  deliver,    save,       close_copy};
    const repl_allocator *mem = &engine->env.mem;
    disk_copy *self = repl__calloc(mem, 1, sizeof *self);
    char *directory = repl__path_copy(mem, folder);
    if (!self || !directory) {
        repl__free(mem, self);
        repl__free(mem, directory);
        return NULL;
    }
    self->base = (repl__metadata_log){&ops, engine, loader, 0};
    self->directory = directory;
    self->watcher.mask = REPL__LOG_READY | REPL__LOG_DURABLE | REPL__LOG_OFFLINE | REPL__LOG_CLOSED;
    self->watcher.changed = log_changed;
    self->batches = self->save.bytes = repl__buffer_on(mem);
    self->wake = wake;
    self->release.run = release;
    return &self->base;
}

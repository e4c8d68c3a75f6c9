/* A lone voter never takes a record back, so all that its log holds at a start will commit with the
 * new epoch. It therefore leads as soon as the log is replayed, and what its controller appends
 * then shares the epoch's first sync. Nobody hears of the epoch before that sync. */
#include "quorum/voter.h"

#include "log/log.h"
#include "meta/loader.h"
#include "quorum/election.h"
#include "quorum/log_service.h"
#include "quorum/reserve.h"
#include "record/batch.h"

/* How long an append may take before the disk is suspected to be full, and is tried again. */
#define PATIENCE_MS 100
#define STALLED_RETRY_MS 1000

typedef enum voter_step {
    STEP_READ_FILES,
    STEP_REPLAY,
    STEP_LEAD
} voter_step;

typedef struct voter {
    repl__led_log base;
    repl_engine *engine;
    repl__voter_options options;
    repl__arena copies; /* Of the options' text. */
    voter_step step;
    repl__metadata_log *copy; /* NULL before the other files are read, and once it is closing. */
    repl__log_service service;
    repl__election_files files;
    repl__reserve reserve;
    repl__buffer unwritten; /* Appended, but not in the log yet. */
    int64_t epoch_start_offset;
    int16_t kraft_version;
    repl_job job; /* Reads the files, and later writes quorum-state. */
    repl__task work, copy_closed;
    repl__task *closed;
    repl__timer retry;
    bool has_job, has_open_log, closing;
} voter;

static voter *voter_of(repl_job *job)
{
    return REPL__OWNER(job, voter, job);
}

static void announce(voter *self)
{
    if (self->base.changed)
        repl__task_post(self->engine, self->base.changed);
}

static void fail(voter *self, const repl_error *cause)
{
    if (self->base.fault.code)
        return;
    repl__error_copy(&self->base.fault, cause);
    self->base.leads = false;
    self->service.log = NULL;
    self->service.leader.id = -1;
    repl__log_service_wake(&self->service);
    repl__timer_stop(self->engine, &self->retry);
    announce(self);
}

static int read_files(repl_job *job)
{
    voter *self = voter_of(job);
    return repl__election_files_read(&self->files, job->env, &self->options, &job->error);
}

/* The log's own last epoch serves in its place, for Kafka too, so a full disk may leave it old. */
static int write_quorum_state(repl_job *job)
{
    const voter *self = voter_of(job);
    int rc = repl__quorum_state_write(job->env, &self->options, self->base.epoch,
                                      self->kraft_version, &job->error);
    return rc == REPL_ENOSPC ? 0 : rc;
}

static void finish_job(repl_job *job, int code)
{
    voter *self = voter_of(job);
    self->has_job = false;
    if (code == REPL_ECANCELED)
        repl__error_set(&job->error, code, "a job of the metadata log was canceled");
    if (code && !self->closing)
        fail(self, &job->error);
    repl__task_post(self->engine, &self->work);
}

static void start_job(voter *self, int (*run)(repl_job *))
{
    self->has_job = true;
    repl__job_submit(self->engine, &self->job, run, finish_job);
}

static int open_copy(voter *self, repl_error *err)
{
    if (self->has_job)
        return REPL_EAGAIN;
    self->copy = repl__metadata_log_on_disk(self->engine, self->base.loader, self->options.folder,
                                            &self->work);
    if (!self->copy)
        return repl__fail_memory(err);
    self->has_open_log = true;
    self->step = STEP_REPLAY;
    return 0;
}

static int begin_epoch(voter *self, repl_error *err)
{
    repl__led_log *base = &self->base;
    repl__election election = {self->copy->end_offset, self->copy->ops->last_epoch(self->copy), 0};
    int rc = repl__elect_self(self->engine, &self->options, &self->files,
                              &base->loader->pending.quorum, &election, &self->unwritten, err);
    if (rc) {
        repl__error_prefix(err, "%s", self->options.folder);
        return rc;
    }
    if (base->loader->image->state.entries.metadata_version)
        repl__election_files_release(&self->files);
    self->epoch_start_offset = self->copy->end_offset;
    self->step = STEP_LEAD;
    base->leads = true;
    base->epoch = election.epoch;
    base->end_offset = election.end_offset;
    self->kraft_version = election.kraft_version;
    base->bootstrap = self->files.bootstrap;
    start_job(self, write_quorum_state);
    announce(self);
    return repl_meta_loader_set_leader(base->loader, self->options.node_id, base->epoch, err);
}

/* 0 when the loader has all below the offset. A long replay gives the host turns in between. */
static int deliver(voter *self, int64_t offset, repl_error *err)
{
    int rc = self->copy->ops->deliver(self->copy, offset, err);
    if (self->closing)
        return REPL_EAGAIN;
    if (rc)
        return rc == REPL_EEND ? 0 : rc;
    (self->engine->host_jobs ? repl__task_yield : repl__task_post)(self->engine, &self->work);
    return REPL_EAGAIN;
}

/* Without its epoch's first record the node cannot start. Publishing what committed before lets its
 * broker apply retention, which may free the room. */
static int stall(voter *self, const repl_log *log, repl_error *err)
{
    if (!self->base.is_stalled)
        repl__say(self->engine, REPL_LEVEL_WARNING,
                  "%s waits for room on the disk: No space left on device", self->options.folder);
    self->base.is_stalled = true;
    announce(self);
    repl__timer_start(self->engine, &self->retry, STALLED_RETRY_MS);
    if (repl__log_offsets_of(log)->durable < self->epoch_start_offset)
        return 0;
    return repl_meta_loader_set_watermark(self->base.loader, self->epoch_start_offset, err);
}

/* The log may store some of the batches and refuse the next. */
static int write_batches(voter *self, repl_error *err)
{
    repl__buffer *batches = &self->unwritten;
    int rc =
        self->copy->ops->append(self->copy, (repl__bytes){batches->data, batches->length}, err);
    size_t length = 0;
    while (length < batches->length &&
           repl__batch_base_offset(batches->data + length) < self->copy->end_offset)
        length += repl__batch_size(batches->data + length);
    repl__buffer_drop(batches, length);
    if (!batches->length)
        repl__buffer_release(batches);
    return rc;
}

static int write_and_sync(voter *self, repl_log *log, repl_error *err)
{
    if (!self->unwritten.length || (self->base.is_stalled && self->retry.armed))
        return 0;
    int rc;
    do
        rc = write_batches(self, err);
    while (rc == REPL_ENOSPC && repl__reserve_spend(&self->reserve, self->unwritten.length));
    if (rc == REPL_ENOSPC)
        return stall(self, log, err);
    if (!self->retry.armed)
        repl__timer_start(self->engine, &self->retry, PATIENCE_MS);
    return rc ? rc : repl_log_sync(log, err);
}

static int commit(voter *self, repl_log *log, repl_error *err)
{
    repl__led_log *base = &self->base;
    int64_t offset = repl__log_offsets_of(log)->durable;
    if (self->has_job || offset <= REPL__MAX(base->committed_offset, self->epoch_start_offset))
        return 0;
    int rc = repl_meta_loader_set_watermark(base->loader, offset, err);
    if (rc || self->closing || (rc = deliver(self, offset, err)))
        return rc;
    base->committed_offset = offset;
    if (offset == base->end_offset) {
        base->is_stalled = false;
        repl__timer_stop(self->engine, &self->retry);
        repl__reserve_fill(&self->reserve, base->loader->image->state.topics.partition_count);
    }
    self->service.log = log;
    if (self->options.listener_name[0])
        self->service.leader_address = self->options.address;
    self->service.generator = repl__metadata_log_generator(self->copy);
    self->service.leader = (repl__leader_and_epoch){self->options.node_id, base->epoch};
    announce(self);
    return 0;
}

static int advance(voter *self, repl_error *err)
{
    int rc = self->step == STEP_READ_FILES ? open_copy(self, err) : 0;
    if (rc || (rc = self->copy->ops->prepare(self->copy, err)) || self->closing)
        return rc;
    if (self->step == STEP_REPLAY) {
        /* The write waits for the controller's first append, or else for quorum-state. */
        rc = deliver(self, self->copy->end_offset, err);
        return rc ? rc : begin_epoch(self, err);
    }
    repl_log *log = repl__metadata_log_files(self->copy);
    if ((rc = commit(self, log, err)) || self->closing)
        return rc;
    repl__log_service_wake(&self->service);
    return write_and_sync(self, log, err);
}

static void free_if_done(voter *self)
{
    if (self->has_job || self->has_open_log || self->reserve.is_filling)
        return;
    if (self->closed)
        repl__task_post(self->engine, self->closed);
    repl__log_service_release(&self->service);
    repl__election_files_release(&self->files);
    repl__buffer_release(&self->unwritten);
    repl__arena_release(&self->copies);
    repl__free(&self->engine->env.mem, self);
}

static void work(repl__task *task)
{
    voter *self = REPL__OWNER(task, voter, work);
    if (self->closing) {
        free_if_done(self);
        return;
    }
    repl_error error = REPL__ERROR_INIT;
    int rc = self->base.fault.code ? 0 : advance(self, &error);
    if (rc && rc != REPL_EAGAIN && !self->closing)
        fail(self, &error);
}

/* A sync writes small files too, and so can be what finds the disk full. */
static void on_retry(repl__timer *timer)
{
    voter *self = REPL__OWNER(timer, voter, retry);
    repl_log *log = repl__metadata_log_files(self->copy);
    repl_error error = REPL__ERROR_INIT;
    repl__task_post(self->engine, &self->work);
    if (self->unwritten.length && self->base.is_stalled)
        return;
    repl__timer_start(self->engine, timer, PATIENCE_MS);
    if (!repl__log_sync_lacks_room(log))
        return;
    if (repl__reserve_spend(&self->reserve, 0))
        (void)repl_log_sync(log, NULL);
    else if (stall(self, log, &error))
        fail(self, &error);
}

static int append(repl__led_log *base, repl__bytes batches, repl_error *err)
{
    voter *self = REPL__OWNER(base, voter, base);
    repl__task_post(self->engine, &self->work);
    return repl__led_log_queue(base, &self->unwritten, batches, err);
}

static void on_copy_closed(repl__task *task)
{
    voter *self = REPL__OWNER(task, voter, copy_closed);
    self->has_open_log = false;
    repl__task_post(self->engine, &self->work);
}

static void close_voter(repl__led_log *base, repl__task *closed)
{
    voter *self = REPL__OWNER(base, voter, base);
    self->closing = true;
    self->closed = closed;
    repl__task_cancel(&self->work);
    self->service.log = NULL;
    base->changed = NULL;
    repl__timer_stop(self->engine, &self->retry);
    if (self->copy)
        self->copy->ops->close(self->copy, &self->copy_closed);
    self->copy = NULL;
    repl__task_post(self->engine, &self->work);
}

static const char *keep(repl__arena *copies, const char *text)
{
    size_t length = text ? strlen(text) : 0;
    char *copy = repl__arena_alloc(copies, length + 1, 1);
    if (copy && length)
        memcpy(copy, text, length + 1);
    return copy;
}

void repl__voter_options_keep(repl__voter_options *options, repl__arena *copies)
{
    options->folder = keep(copies, options->folder);
    options->cluster_id = keep(copies, options->cluster_id);
    options->listener_name = keep(copies, options->listener_name);
    options->static_voters = keep(copies, options->static_voters);
}

int repl__voter_open(repl_engine *engine, repl_meta_loader *loader,
                     const repl__voter_options *options, repl__led_log **out, repl_error *err)
{
    static const repl__led_log_ops ops = {append, close_voter};
    const repl_allocator *mem = &engine->env.mem;
    *out = NULL;
    voter *self = repl__calloc(mem, 1, sizeof *self);
    if (!self)
        return repl__fail_memory(err);
    self->base = (repl__led_log){
        .ops = &ops, .loader = loader, .service = &self->service, .fault = REPL__ERROR_INIT};
    self->engine = engine;
    self->copies = repl__arena_on(mem);
    self->options = *options;
    repl__voter_options_keep(&self->options, &self->copies);
    self->unwritten = repl__buffer_on(mem);
    self->reserve =
        (repl__reserve){.engine = engine, .folder = self->options.folder, .idle = &self->work};
    self->work.run = work;
    self->copy_closed.run = on_copy_closed;
    self->retry.fire = on_retry;
    repl__log_service_init(&self->service, engine, &self->options);
    if (self->copies.failed) {
        free_if_done(self);
        return repl__fail_memory(err);
    }
    start_job(self, read_files);
    *out = &self->base;
    return 0;
}

repl_log *repl__voter_records(const repl__led_log *log)
{
    return repl__metadata_log_files(REPL__OWNER(log, const voter, base)->copy);
}

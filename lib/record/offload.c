#include "record/offload.h"

#include "record/walk.h"

/* Each of these is a few milliseconds of work. The first is above the largest batch that clients
 * make by default. */
#define LIGHT_PLAIN_BYTES ((size_t)1 << 20)
#define LIGHT_RECOMPRESSED_BYTES ((size_t)32 << 10)
/* gzip can spend its time on code tables, and give no output at all. */
#define LIGHT_GZIP_BYTES ((size_t)64 << 10)

/* How many bytes make one unit of a turn's work. */
#define EXPANDED_PER_UNIT 512
#define RECOMPRESSED_PER_UNIT 16

typedef struct repl__batch_job {
    repl_job job;
    repl_engine *engine;
    repl__offload *owner; /* NULL once that has given up. */
    size_t most_bytes;
    uint64_t expanded_bytes;
    repl__admit_rules rules;
    repl__buffer admitted, faults;
    repl__time_query query;
    bool finished;
    int code;
    uint8_t batch[];
} batch_job;

static void free_job(batch_job *work)
{
    repl__buffer_release(&work->admitted);
    repl__buffer_release(&work->faults);
    repl__free(&work->engine->env.mem, work);
}

static void finish_job(repl_job *job, int code)
{
    batch_job *work = REPL__OWNER(job, batch_job, job);
    if (!work->engine->host_jobs)
        repl__turn_spend(work->engine, REPL__TURN_WORK);
    work->finished = true;
    work->code = code;
    if (work->owner)
        repl__task_post(work->engine, &work->owner->resume);
    else
        free_job(work);
}

bool repl__offload_is_busy(const repl__offload *offload)
{
    return offload->work && !offload->work->finished;
}

void repl__offload_end(repl__offload *offload)
{
    batch_job *work = offload->work;
    offload->work = NULL;
    repl__task_cancel(&offload->resume);
    if (offload->faults.data)
        repl__buffer_release(&offload->faults);
    if (!work)
        return;
    work->owner = NULL;
    if (work->finished || repl__job_withdraw(work->engine, &work->job))
        free_job(work);
}

static int not_yet(repl_error *err)
{
    return repl__fail(err, REPL_EAGAIN, "a job is decompressing the batch");
}

/* The job cannot run before the caller returns, so the caller may still fill it in. */
static batch_job *start_job(repl_engine *engine, repl__offload *offload, size_t most_bytes,
                            const uint8_t *batch, int (*run)(repl_job *))
{
    size_t size = repl__batch_size(batch);
    batch_job *work = repl__alloc(&engine->env.mem, sizeof *work + size);
    if (!work)
        return NULL;
    *work = (batch_job){.engine = engine,
                        .owner = offload,
                        .most_bytes = most_bytes,
                        .admitted = repl__buffer_on(&engine->env.mem),
                        .faults = repl__buffer_on(&engine->env.mem)};
    memcpy(work->batch, batch, size);
    repl__offload_end(offload);
    offload->work = work;
    repl__job_submit_as(engine, &work->job, REPL__JOB_COMPUTE, NULL, run, finish_job);
    return work;
}

static repl__codecs codecs_of(const batch_job *work)
{
    repl__codecs codecs = repl__codecs_on(&work->job.env->mem);
    codecs.most_bytes = work->most_bytes;
    return codecs;
}

/* The owner thread's codecs, which give up on a batch that turns out to be heavy. */
static repl__codecs *light_codecs(repl_engine *engine, size_t light_bytes, size_t most_bytes)
{
    repl__codecs *codecs = repl__engine_codecs(engine);
    if (codecs) {
        codecs->most_bytes = REPL__MIN(light_bytes, most_bytes);
        codecs->expanded_bytes = 0;
        codecs->met_limit = false;
    }
    return codecs;
}

static bool proved_heavy(const repl__codecs *codecs, size_t most_bytes)
{
    return codecs->met_limit && codecs->most_bytes < most_bytes;
}

static bool looks_heavy(const uint8_t *batch, bool is_recompressed)
{
    int codec = repl__batch_codec(batch);
    size_t size = repl__batch_size(batch);
    if (is_recompressed)
        return size > LIGHT_RECOMPRESSED_BYTES;
    return codec != REPL_CODEC_NONE &&
           size > (codec == REPL_CODEC_GZIP ? LIGHT_GZIP_BYTES : LIGHT_PLAIN_BYTES);
}

static int run_admit(repl_job *job)
{
    batch_job *work = REPL__OWNER(job, batch_job, job);
    repl__codecs codecs = codecs_of(work);
    int rc = repl__batch_admit(&codecs, &work->rules, work->batch, repl__batch_size(work->batch),
                               &work->admitted, &job->error);
    work->expanded_bytes = codecs.expanded_bytes;
    repl__codecs_release(&codecs);
    return rc;
}

static int take_admitted(repl__offload *offload, int64_t now_ms, repl__buffer *out, repl_error *err)
{
    batch_job *work = offload->work;
    if (!work->finished)
        return not_yet(err);
    offload->expanded_bytes = work->expanded_bytes;
    if (work->code) {
        repl__put(&offload->faults, work->faults.data, work->faults.length);
        return repl__error_copy(err, &work->job.error);
    }
    /* Other batches may have been appended meanwhile, and append times must not fall. */
    if (work->rules.log_append_time) {
        repl__store_i64(work->admitted.data + REPL__BATCH_MAX_TIME_AT, now_ms);
        repl__batch_seal(work->admitted.data);
    }
    repl__put(out, work->admitted.data, work->admitted.length);
    return out->failed ? repl__fail_memory(err) : 0;
}

int repl__offload_admit(repl_engine *engine, repl__offload *offload, size_t most_bytes,
                        const repl__admit_rules *rules, const uint8_t *batch, size_t length,
                        repl__buffer *out, repl_error *err)
{
    if (!offload->faults.data)
        offload->faults = repl__buffer_on(&engine->env.mem);
    repl__buffer_clear(&offload->faults);
    if (offload->work)
        return take_admitted(offload, rules->now_ms, out, err);
    bool is_recompressed =
        rules->codec != REPL__CODEC_OF_PRODUCER && rules->codec != repl__batch_codec(batch);
    if (length > rules->most_batch_bytes || !looks_heavy(batch, is_recompressed)) {
        repl__codecs *codecs = light_codecs(
            engine, is_recompressed ? LIGHT_RECOMPRESSED_BYTES : LIGHT_PLAIN_BYTES, most_bytes);
        if (!codecs)
            return repl__fail_memory(err);
        repl__admit_rules listing = *rules;
        listing.faults = &offload->faults;
        int rc = repl__batch_admit(codecs, &listing, batch, length, out, err);
        offload->expanded_bytes = codecs->expanded_bytes;
        repl__turn_spend(engine, (length + codecs->expanded_bytes) /
                                     (is_recompressed ? RECOMPRESSED_PER_UNIT : EXPANDED_PER_UNIT));
        if (!proved_heavy(codecs, most_bytes))
            return rc;
    }
    batch_job *work = start_job(engine, offload, most_bytes, batch, run_admit);
    if (!work)
        return repl__fail_memory(err);
    work->rules = *rules;
    work->rules.faults = &work->faults;
    return not_yet(err);
}

static int find_time(repl__codecs *codecs, const uint8_t *batch, repl__time_query *query,
                     repl_error *err)
{
    return repl__batch_find_time(codecs, batch, query->timestamp, query->least_offset,
                                 &query->found_offset, &query->found_timestamp, err);
}

static int run_find_time(repl_job *job)
{
    batch_job *work = REPL__OWNER(job, batch_job, job);
    repl__codecs codecs = codecs_of(work);
    int rc = find_time(&codecs, work->batch, &work->query, &job->error);
    repl__codecs_release(&codecs);
    return rc;
}

/* The log may have been cut, compacted or trimmed since the job began. */
static bool answers(const batch_job *work, const uint8_t *batch, const repl__time_query *query)
{
    return work->query.timestamp == query->timestamp &&
           repl__batch_size(batch) == repl__batch_size(work->batch) &&
           !memcmp(batch, work->batch, repl__batch_size(batch)) &&
           (work->code || work->query.found_offset >= query->least_offset);
}

int repl__offload_find_time(repl_engine *engine, repl__offload *offload, size_t most_bytes,
                            const uint8_t *batch, repl__time_query *query, repl_error *err)
{
    batch_job *work = offload->work;
    if (repl__offload_is_busy(offload))
        return not_yet(err);
    /* The search has been past this batch already. */
    if (work && work->query.timestamp == query->timestamp &&
        repl__batch_last_offset(batch) < repl__batch_base_offset(work->batch))
        return REPL_EEND;
    if (work && answers(work, batch, query)) {
        *query = work->query;
        return work->code ? repl__error_copy(err, &work->job.error) : 0;
    }
    if (!looks_heavy(batch, false)) {
        repl__codecs *codecs = light_codecs(engine, LIGHT_PLAIN_BYTES, most_bytes);
        if (!codecs)
            return repl__fail_memory(err);
        int rc = find_time(codecs, batch, query, err);
        repl__turn_spend(engine,
                         (repl__batch_size(batch) + codecs->expanded_bytes) / EXPANDED_PER_UNIT);
        if (!proved_heavy(codecs, most_bytes))
            return rc;
    }
    work = start_job(engine, offload, most_bytes, batch, run_find_time);
    if (!work)
        return repl__fail_memory(err);
    work->query = *query;
    return not_yet(err);
}

int64_t repl__offload_timestamp(const repl__offload *offload, int64_t otherwise)
{
    return offload->work ? offload->work->query.timestamp : otherwise;
}

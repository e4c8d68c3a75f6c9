#include "tier/local_scan.h"

#include "base/engine.h"
#include "log/names.h"
#include "log/scanner.h"

#define WINDOW_BYTES ((size_t)256 << 10)
#define JOB_BYTES ((uint64_t)16 << 20)

struct repl__local_scan {
    repl_job job;
    repl_engine *engine;
    repl__task *waiter; /* NULL once it is stopped. */
    bool checks, complete, finished;
    int code;
    char path[REPL__PATH_BYTES];
    repl__segment_info segment;
    repl__epochs epochs;
    repl__digest digest;
    uint64_t position;
    int64_t least_offset; /* That the next batch may have. */
};

void repl__digest_add(repl__digest *digest, const uint8_t *header)
{
    int64_t base = repl__batch_base_offset(header);
    if (repl__batch_last_offset(header) < digest->from || base >= digest->to)
        return;
    digest->skips |= base > digest->reach ||
                     (int64_t)repl__batch_count(header) - 1 != repl__batch_last_delta(header);
    digest->reach = repl__batch_next_offset(header);
    digest->sum = repl__crc32c(digest->sum, header, REPL__BATCH_ATTRIBUTES_AT);
}

/* No CRC covers a batch's offset and epoch. Returns what is wrong with them, or NULL. */
static const char *misfit(const repl__local_scan *scan, const uint8_t *batch)
{
    if (repl__batch_base_offset(batch) < scan->least_offset ||
        repl__batch_next_offset(batch) > scan->segment.next_offset)
        return "the batch's offsets are out of order";
    int32_t epoch = repl__batch_leader_epoch(batch);
    int32_t expected = repl__epochs_at(&scan->epochs, repl__batch_base_offset(batch));
    if (epoch < -1 || (epoch >= 0 && expected >= 0 && epoch != expected))
        return "the batch's leader epoch is not the one that the log has for its offset";
    return NULL;
}

/* REPL_EEND after the last. */
static int take_batch(repl__local_scan *scan, repl__scanner *scanner, repl_error *err)
{
    const uint8_t *batch = NULL;
    int rc = scan->checks ? repl__scanner_check(scanner, &batch, err)
                          : repl__scanner_skip(scanner, &batch, err);
    if (rc && rc != REPL_ECORRUPT)
        return rc;
    const char *fault = rc             ? repl__batch_state_text(scanner->fault)
                        : scan->checks ? misfit(scan, batch)
                                       : NULL;
    if (fault)
        return repl__fail_at(err, REPL_ECORRUPT, scan->path, (int64_t)scan->position,
                             scan->least_offset, "%s", fault);
    scan->position = scanner->position;
    scan->least_offset = repl__batch_next_offset(batch);
    if (!scan->checks)
        repl__digest_add(&scan->digest, batch);
    return 0;
}

static int run(repl_job *job)
{
    repl__local_scan *scan = REPL__OWNER(job, repl__local_scan, job);
    repl__fd fd = {0};
    uint8_t *window = repl__alloc(&job->env->mem, WINDOW_BYTES);
    int rc = window ? repl__fd_open(&fd, job->env, scan->path, 0, &job->error)
                    : repl__fail_memory(&job->error);
    repl__scanner scanner;
    repl__scanner_start(&scanner, &fd, scan->position, scan->segment.length_bytes, window,
                        WINDOW_BYTES);
    for (uint64_t stop = scan->position + JOB_BYTES; !rc && scan->position < stop;)
        rc = take_batch(scan, &scanner, &job->error);
    repl__fd_close(&fd);
    repl__free(&job->env->mem, window);
    scan->complete = rc == REPL_EEND;
    return scan->complete ? 0 : rc;
}

static void free_scan(repl__local_scan *scan)
{
    repl__epochs_release(&scan->epochs, &scan->engine->env.mem);
    repl__free(&scan->engine->env.mem, scan);
}

static void finish(repl_job *job, int code)
{
    repl__local_scan *scan = REPL__OWNER(job, repl__local_scan, job);
    if (!scan->waiter) {
        free_scan(scan);
    } else if (!code && !scan->complete) {
        repl__job_submit_as(scan->engine, job, REPL__JOB_BACKGROUND, scan->path, run, finish);
    } else {
        scan->finished = true;
        scan->code = code;
        repl__task_post(scan->engine, scan->waiter);
    }
}

/* With no digest, it checks. */
static int start(repl__local_scan **out, repl_engine *engine, const repl_log *log,
                 const repl__segment_info *segment, const repl__digest *digest, repl__task *waiter,
                 repl_error *err)
{
    repl__local_scan *scan = repl__alloc(&engine->env.mem, sizeof *scan);
    if (!scan)
        return repl__fail_memory(err);
    *scan = (repl__local_scan){.engine = engine,
                               .waiter = waiter,
                               .checks = !digest,
                               .segment = *segment,
                               .least_offset = segment->base_offset};
    int rc = repl__segment_path(scan->path, repl__log_path(log), segment->base_offset,
                                REPL__PART_LOG, REPL__STAGE_LIVE, err);
    if (digest)
        scan->digest = *digest;
    else if (!rc && repl__epochs_copy(&scan->epochs, &engine->env.mem, repl__log_epochs(log)))
        rc = repl__fail_memory(err);
    if (rc) {
        free_scan(scan);
        return rc;
    }
    repl__job_submit_as(engine, &scan->job, REPL__JOB_BACKGROUND, scan->path, run, finish);
    *out = scan;
    return REPL_EAGAIN;
}

int repl__local_digest(repl__local_scan **scan, repl_engine *engine, const repl_log *log,
                       const repl__segment_info *segment, repl__digest *digest, repl__task *waiter,
                       repl_error *err)
{
    if (!*scan)
        return start(scan, engine, log, segment, digest, waiter, err);
    if (!(*scan)->finished)
        return REPL_EAGAIN;
    int rc = (*scan)->code ? repl__error_copy(err, &(*scan)->job.error) : 0;
    if (!rc && digest)
        *digest = (*scan)->digest;
    repl__local_scan_stop(scan);
    return rc;
}

int repl__local_check(repl__local_scan **scan, repl_engine *engine, const repl_log *log,
                      const repl__segment_info *segment, repl__task *waiter, repl_error *err)
{
    return repl__local_digest(scan, engine, log, segment, NULL, waiter, err);
}

void repl__local_scan_stop(repl__local_scan **scan)
{
    if (*scan && (*scan)->finished)
        free_scan(*scan);
    else if (*scan)
        (*scan)->waiter = NULL;
    *scan = NULL;
}

/* Loads a store's logs in two passes, so that the totals are known before any byte is scanned:
 * first each is listed and sized, then those that need it are scanned. A worker is a place for one
 * log with one job under way. */
#include <stdio.h>

#include "store/state.h"

#define SHORT_LOG_BYTES (1 << 20)

static int64_t estimate_remaining_ms(const repl__store_recovery *recovery, int64_t now_ms)
{
    const repl_progress *progress = &recovery->progress;
    if (progress->phase > REPL_PHASE_SCANNING)
        return 0;
    if (progress->bytes_done == 0)
        return -1;
    /* Each log also costs a few syncs, which rule when there are many small ones. */
    const double log_cost_bytes = 1 << 20;
    double logs_done = (double)(recovery->queue_count - progress->logs_remaining);
    double done = (double)progress->bytes_done + logs_done * log_cost_bytes;
    double left = (double)(progress->bytes_total - progress->bytes_done) +
                  (double)progress->logs_remaining * log_cost_bytes;
    return (int64_t)((double)(now_ms - recovery->scan_began_ms) * left / done);
}

void repl__store_recovery_report(repl_store *store, uint32_t phase)
{
    repl__store_recovery *recovery = &store->recovery;
    recovery->progress.phase = phase;
    if (!store->options.progress || store->stop_wanted)
        return;
    int64_t now_ms = repl__now_ms(store->engine);
    repl_progress shown = recovery->progress;
    shown.elapsed_ms = now_ms - recovery->began_ms;
    shown.remaining_ms = estimate_remaining_ms(recovery, now_ms);
    repl__callback_begin(store->engine);
    int cancel = store->options.progress(store->options.user, store, &shown);
    repl__callback_end(store->engine);
    if (cancel && phase != REPL_PHASE_DONE) {
        repl_error cause = REPL__ERROR_INIT;
        repl__error_set(&cause, REPL_ECANCELED, "the recovery of %s was canceled", store->path);
        repl__store_fail_open(store, &cause);
    }
}

static size_t scanning_workers(const repl_engine *engine)
{
    return engine->host_jobs ? (size_t)repl__setting(engine, REPL__RECOVERY_WORKERS) : 1;
}

/* Listing a log mostly waits for small reads, so by default every thread takes part. */
static size_t listing_workers(const repl_engine *engine)
{
    if (!engine->host_jobs || repl__setting_was_set(engine, REPL__RECOVERY_WORKERS))
        return scanning_workers(engine);
    return REPL__MAX(scanning_workers(engine), (size_t)repl__setting(engine, REPL__JOB_THREADS));
}

int repl__store_recovery_start(repl_store *store, repl_error *err)
{
    repl__store_recovery *recovery = &store->recovery;
    repl_engine *engine = store->engine;
    size_t worker_count = listing_workers(engine);
    recovery->workers = repl__calloc(&engine->env.mem, worker_count, sizeof *recovery->workers);
    recovery->queue = repl__calloc(&engine->env.mem, store->entry_count, sizeof *recovery->queue);
    if (!recovery->workers || !recovery->queue)
        return repl__fail_memory(err);
    recovery->progress = (repl_progress){.size = sizeof recovery->progress,
                                         .logs_total = store->entry_count,
                                         .logs_remaining = store->entry_count,
                                         .worker_count = (uint32_t)worker_count,
                                         .was_clean = store->survey.clean};
    repl__store_recovery_report(store, REPL_PHASE_LISTING);
    return 0;
}

void repl__store_recovery_release(repl_store *store)
{
    repl__store_recovery *recovery = &store->recovery;
    repl__free(repl__store_mem(store), recovery->workers);
    repl__free(repl__store_mem(store), recovery->queue);
    recovery->workers = NULL;
    recovery->queue = NULL;
    recovery->progress.worker_count = 0;
}

/* Counts a log whose load has ended, and returns whether it has. */
static bool count_if_ended(repl_store *store, const repl__store_entry *entry)
{
    repl_error cause = REPL__ERROR_INIT;
    int rc = entry->loaded ? 0 : repl_log_status(entry->log, &cause);
    if (rc == REPL_EAGAIN)
        return false;
    store->recovery.progress.logs_remaining--;
    /* These two say nothing about the partition. */
    if (rc == REPL_ENOMEM || rc == REPL_ECANCELED)
        repl__store_fail_open(store, &cause);
    else if (rc)
        store->recovery.progress.logs_offline++;
    return true;
}

static void count_scanned(repl_progress *progress, repl__store_worker *worker, bool ended)
{
    const repl__log_progress *log = repl__log_progress_of(worker->entry->log);
    uint64_t bytes = ended ? log->bytes_total : REPL__MIN(log->bytes_done, log->bytes_total);
    uint64_t segments =
        ended ? log->segments_total : REPL__MIN(log->segments_done, log->segments_total);
    progress->bytes_done += bytes - worker->bytes_counted;
    progress->segments_remaining -= segments - worker->segments_counted;
    worker->bytes_counted = bytes;
    worker->segments_counted = segments;
}

static void take_step_result(repl_store *store, repl__store_worker *worker)
{
    repl__store_recovery *recovery = &store->recovery;
    repl__store_entry *entry = worker->entry;
    bool scanning = recovery->progress.phase == REPL_PHASE_SCANNING;
    bool ended = count_if_ended(store, entry);
    entry->stepped = false;
    if (scanning)
        count_scanned(&recovery->progress, worker, ended);
    else if (!ended)
        recovery->queue[recovery->queue_count++] = entry;
    if (!scanning)
        recovery->progress.journal_bytes_restored +=
            repl__log_progress_of(entry->log)->bytes_restored;
    if (ended || !scanning)
        *worker = (repl__store_worker){0};
    repl__store_recovery_report(store, recovery->progress.phase);
    if (worker->entry && !store->stop_wanted)
        repl__log_load_step(entry->log);
}

/* Returns whether the pass is over. */
static bool advance_pass(repl_store *store, repl__store_entry **entries, size_t count)
{
    repl__store_recovery *recovery = &store->recovery;
    bool idle = true;
    for (size_t i = 0; i < recovery->progress.worker_count && !store->stop_wanted; i++) {
        repl__store_worker *worker = &recovery->workers[i];
        if (worker->entry && worker->entry->stepped)
            take_step_result(store, worker);
        if (!worker->entry && recovery->next < count && !store->stop_wanted) {
            worker->entry = entries[recovery->next++];
            repl__log_load_step(worker->entry->log);
        }
        idle = idle && !worker->entry;
    }
    return idle && !store->stop_wanted;
}

static int compare_largest_first(const void *left, const void *right)
{
    const repl__store_entry *a = *(repl__store_entry *const *)left;
    const repl__store_entry *b = *(repl__store_entry *const *)right;
    uint64_t a_bytes = repl__log_progress_of(a->log)->bytes_total;
    uint64_t b_bytes = repl__log_progress_of(b->log)->bytes_total;
    if (a_bytes != b_bytes)
        return a_bytes > b_bytes ? -1 : 1;
    return strcmp(a->name, b->name);
}

static void begin_scanning(repl_store *store)
{
    repl__store_recovery *recovery = &store->recovery;
    /* A large log that started last would leave the other workers idle. */
    repl__sort(recovery->queue, recovery->queue_count, sizeof *recovery->queue,
               compare_largest_first);
    for (size_t i = 0; i < recovery->queue_count; i++) {
        const repl__log_progress *log = repl__log_progress_of(recovery->queue[i]->log);
        recovery->progress.bytes_total += log->bytes_total;
        recovery->progress.segments_total += log->segments_total;
    }
    recovery->progress.segments_remaining = recovery->progress.segments_total;
    /* Long scans are bound by the processor or the disk, and gain nothing from many workers. */
    if (recovery->progress.bytes_total > recovery->queue_count * (uint64_t)SHORT_LOG_BYTES)
        recovery->progress.worker_count =
            (uint32_t)REPL__MIN(recovery->progress.worker_count, scanning_workers(store->engine));
    recovery->next = 0;
    recovery->scan_began_ms = repl__now_ms(store->engine);
    repl__store_recovery_report(store, REPL_PHASE_SCANNING);
}

bool repl__store_recovery_advance(repl_store *store)
{
    repl__store_recovery *recovery = &store->recovery;
    if (recovery->progress.phase <= REPL_PHASE_LISTING) {
        if (!repl__store_read_journal(store) ||
            !advance_pass(store, store->entries, store->entry_count))
            return false;
        begin_scanning(store);
    }
    return advance_pass(store, recovery->queue, recovery->queue_count);
}

int repl_store_worker_at(const repl_store *store, size_t index, repl_recovery_worker *worker,
                         repl_error *err)
{
    if (!store)
        return repl__fail(err, REPL_EINVAL, "the store is NULL");
    if (index >= store->recovery.progress.worker_count)
        return REPL_EEND;
    const repl__store_worker *state = &store->recovery.workers[index];
    repl_recovery_worker local = {.partition = -1};
    if (state->entry) {
        local.partition = state->entry->partition;
        (void)snprintf(local.topic, sizeof local.topic, "%s", state->entry->topic.data);
    }
    if (state->entry && store->recovery.progress.phase == REPL_PHASE_SCANNING) {
        const repl__log_progress *log = repl__log_progress_of(state->entry->log);
        local.segments_remaining = log->segments_total - state->segments_counted;
        local.bytes_remaining = log->bytes_total - state->bytes_counted;
    }
    return repl__struct_out(worker, &local, sizeof local, err);
}

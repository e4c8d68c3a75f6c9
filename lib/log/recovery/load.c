/* The owner thread's side of a load: stepping it, and adopting what it built. */
#include "log/recovery/load.h"

#include "log/abort_counts.h"
#include "log/state.h"

/* A long recovery records its progress this often, so that a crash does not repeat it. */
#define KEEP_EVERY_MS 1000
#define RETRY_MS 1000

typedef struct repl__load_retry {
    repl__timer timer;
    repl_log *log;
    repl__log_options options;
} repl__load_retry;

int repl__log_begin_load(repl_log *log, const repl__log_options *options, repl_error *err)
{
    repl_engine *engine = log->engine;
    const repl_allocator *mem = &engine->env.mem;
    log->load = repl__alloc(mem, sizeof *log->load);
    if (!log->load)
        return repl__fail_memory(err);
    *log->load = (repl__load){.log = log,
                              .dir = log->dir,
                              .options = *options,
                              .suspect_base = -1,
                              .journaled_offset = -1,
                              .producers = repl__producers_on(mem, engine->hash_seed),
                              .indexer = repl__indexer_on(mem, 0, 0),
                              .cursors = repl__buffer_on(mem),
                              .abort_counts = repl__buffer_on(mem),
                              .resume = REPL__RESUME_INIT,
                              .hints.most_epoch = -1,
                              .end_snapshot = -1,
                              .resumed_producers = repl__producers_on(mem, engine->hash_seed),
                              .kept_ms = -1};
    if (!options->stepwise)
        repl__log_pump(log);
    return 0;
}

int repl__log_begin_reload(repl_log *log, int64_t suspect_base, repl_error *err)
{
    repl__log_options options = REPL__LOG_OPTIONS_INIT;
    options.check_indexes = suspect_base >= 0;
    options.start_offset = log->offsets.start;
    /* All of it was synced before the barrier, though perhaps not by librepl. */
    options.recovery_point = log->offsets.end;
    int rc = repl__log_begin_load(log, &options, err);
    if (rc)
        return rc;
    log->load->reloads = true;
    log->load->suspect_base = suspect_base;
    return 0;
}

void repl__log_drop_load(repl_log *log)
{
    if (log->load)
        repl__load_release(log->load);
    log->load = NULL;
}

void repl__log_drop_segments(repl_log *log)
{
    for (size_t i = 0; i < log->segments.count; i++)
        repl__file_release(log->segments.items[i].file);
    repl__free(&log->engine->env.mem, log->segments.items);
    log->segments = (repl__segments){0};
}

static void adopt_segments(repl_log *log, repl__load *load)
{
    for (size_t i = 0; i < log->segments.count; i++) {
        const repl__segment *old = &log->segments.items[i];
        repl__segment *segment = repl__segments_find(&load->segments, old->base_offset);
        if (!segment)
            continue;
        segment->shared_bytes = old->shared_bytes;
        segment->unsynced_parts |= old->unsynced_parts & segment->parts;
    }
    repl__log_drop_segments(log);
    log->segments = load->segments;
    load->segments = (repl__segments){0};
    log->total_bytes = 0;
    for (size_t i = 0; i < log->segments.count; i++)
        log->total_bytes += log->segments.items[i].size;

    repl__indexer_release(&log->active.indexer);
    repl__indexer_restart(&log->active.indexer, load->end.base_offset);
    log->active.indexer.state = load->indexer.state;
    for (int kind = 0; kind < REPL__INDEX_KINDS && load->lacked_room; kind++) {
        log->active.indexer.pending[kind] = load->indexer.pending[kind];
        load->indexer.pending[kind] = repl__buffer_on(&log->engine->env.mem);
    }
    repl__budget_count_indexes(log);
    log->active.tip = log->sync.anchor = load->end;
    log->sync.unsealed_base = load->end.base_offset;
    repl__log_activate(log);
}

/* After the first load, the log's own copy of these is the newer. */
static void adopt_once(repl_log *log, repl__load *load)
{
    if (!(log->sync.dirty & REPL__DIRTY_TOPIC_ID))
        log->topic_id = load->topic_id;
    if (!(log->sync.dirty & REPL__DIRTY_TIERED))
        log->retention.tiered = log->retention.tiered_is_durable = load->evidence.tiered;
    log->retention.marks = load->tier_marks;
    log->read.cursors = load->cursors;
    load->cursors = repl__buffer_on(log->read.cursors.mem);
    log->active.most_epoch = load->hints.most_epoch;
    log->active.irregular = load->hints.irregular;
    log->offsets.start = load->start_offset;
    log->compaction.first_dirty_offset =
        REPL__MIN(log->compaction.first_dirty_offset, load->end.next_offset);
}

static bool has_new_abort_counts(const repl_log *log, const repl__buffer *stored)
{
    repl__buffer counts = repl__buffer_on(stored->mem);
    repl__abort_counts_format(&log->segments, &counts);
    bool differs = counts.failed || counts.length != stored->length ||
                   (counts.length && memcmp(counts.data, stored->data, counts.length) != 0);
    repl__buffer_release(&counts);
    return differs;
}

static bool is_listed(const repl__load *load)
{
    for (size_t i = 0; i + 1 < load->segments.count; i++) {
        if (!repl__load_is_vouched(load, i))
            return false;
    }
    return repl__evidence_lists_no_more(&load->evidence, load->end.base_offset);
}

static void adopt(repl_log *log, repl__load *load)
{
    const repl_allocator *mem = &log->engine->env.mem;
    repl__log_offsets *offsets = &log->offsets;
    bool was_cut = repl__log_is_loaded(log) && load->suspect_base < 0;
    if (!repl__log_is_loaded(log))
        adopt_once(log, load);
    log->sync.dirty |= is_listed(load) ? 0 : REPL__DIRTY_SEGMENT_LIST;
    log->retention.start_mark = load->evidence.start_mark;
    log->sync.record_failed |= load->lacked_room;
    adopt_segments(log, load);
    repl__epochs_release(&log->epochs, mem);
    log->epochs = load->epochs;
    load->epochs = (repl__epochs){0};
    repl__producers_release(&log->producers);
    log->producers = load->producers;
    load->producers = repl__producers_on(mem, log->engine->hash_seed);
    repl__producers_expire(&log->producers, repl__wall_ms(log->engine),
                           repl__log_setting(log, REPL__PRODUCER_EXPIRATION_MS));

    offsets->end = offsets->durable = offsets->flushed = load->end.next_offset;
    offsets->start = REPL__MIN(REPL__MAX(offsets->start, load->start_offset), offsets->end);
    offsets->local_start = REPL__MAX(offsets->start, repl__log_first_base(log));
    offsets->durable_start = load->start_offset;
    log->retention.start_is_inferred =
        offsets->start > 0 && offsets->start == load->evidence.inferred_mark;

    if (was_cut)
        repl__epochs_cut_end(&log->epochs, offsets->end);
    repl__cursors_lower(log, offsets->end);

    log->read.doubted_base = load->suspect_base;
    log->sync.resume = load->resume;
    log->sync.end_snapshot = load->end_snapshot;
    log->sync.unrecorded_bytes = load->unkept_bytes;
    log->sync.dirty &= ~(uint32_t)REPL__DIRTY_STATE;
    log->sync.dirty |= load->unkept_bytes || load->lacked_room ? REPL__DIRTY_STATE : 0;
    log->sync.dirty |=
        has_new_abort_counts(log, &load->abort_counts) ? REPL__DIRTY_ABORT_COUNTS : 0;
    /* A process that was killed may have left directory entries unsynced. */
    bool was_closed =
        load->options.clean || (load->resume.sequence && !(load->resume.flags & REPL__RESUME_OPEN));
    log->sync.dirty |=
        load->dir_changed || !was_closed || log->read.cursors.length ? REPL__DIRTY_DIR : 0;
    /* A reset would write the first record, which vouches for the directory's name. */
    log->sync.dirty |= !load->resume.sequence && !offsets->end ? REPL__DIRTY_NAME : 0;
    log->sync.may_roll &= (load->resume.flags & REPL__RESUME_OPEN) != 0;
    log->retention.wanted |= log->retention.waits;
    if (log->phase == REPL__PHASE_LOADING)
        log->phase = REPL__PHASE_OPEN;
}

bool repl__log_retry_load(repl_log *log)
{
    if (!log->retry || log->phase != REPL__PHASE_OFFLINE || log->fault_code != REPL_ENOSPC)
        return false;
    repl__log_drop_load(log);
    if (repl__log_begin_load(log, &log->retry->options, NULL))
        return false;
    repl__timer_stop(log->engine, &log->retry->timer);
    log->phase = REPL__PHASE_LOADING;
    return true;
}

static void retry_due(repl__timer *timer)
{
    repl_log *log = REPL__OWNER(timer, repl__load_retry, timer)->log;
    if (!repl__log_retry_load(log) && log->phase == REPL__PHASE_OFFLINE)
        repl__timer_start(log->engine, timer, RETRY_MS);
}

static void retry_later(repl_log *log, const repl__load *load)
{
    if (!log->retry) {
        log->retry = repl__alloc(&log->engine->env.mem, sizeof *log->retry);
        if (!log->retry)
            return;
        *log->retry =
            (repl__load_retry){.timer.fire = retry_due, .log = log, .options = load->options};
        log->retry->options.stepwise = false;
        log->retry->options.is_retry = true;
    }
    repl__timer_start(log->engine, &log->retry->timer, RETRY_MS);
    repl__budget_reclaim(log);
}

void repl__log_drop_retry(repl_log *log)
{
    if (log->retry)
        repl__timer_stop(log->engine, &log->retry->timer);
    repl__free(&log->engine->env.mem, log->retry);
    log->retry = NULL;
}

static int run_step(repl_job *job)
{
    return repl__load_step(REPL__OWNER(job, repl__load, job));
}

static void finish_step(repl_job *job, int code)
{
    repl__load *load = REPL__OWNER(job, repl__load, job);
    repl_log *log = load->log;
    repl__log_job_ended(log);
    if (!repl__log_is_loaded(log))
        log->progress = load->progress;
    if (!code && load->done && load->reloads)
        code = repl__load_judge_reload(load, &log->segments, &job->error);
    if (repl__log_waits_for_room(log, code)) {
        int64_t suspect_base = load->suspect_base;
        repl_error cause = REPL__ERROR_INIT;
        repl__log_drop_load(log);
        if (repl__log_begin_reload(log, suspect_base, &cause))
            repl__log_fail(log, &cause);
    } else if (code) {
        /* An offline log is still its topic's. */
        if (repl__uuid_is_zero(&log->topic_id))
            log->topic_id = load->topic_id;
        repl__log_fail(log, &job->error);
        if (code == REPL_ENOSPC && !load->reloads && !repl__log_is_closing(log))
            retry_later(log, load);
    } else if (load->done) {
        repl__log_drop_retry(log);
        adopt(log, load);
        repl__log_drop_load(log);
        repl__log_arm_upkeep(log);
        if (log->sync.dirty & (REPL__DIRTY_STATE | REPL__DIRTY_CURSORS | REPL__DIRTY_ABORT_COUNTS |
                               REPL__DIRTY_SEGMENT_LIST))
            repl__log_sync_later(log);
        repl__log_publish(log, repl__log_is_closing(log) ? 0 : REPL__LOG_READY);
    } else if (load->stop) {
        repl__log_drop_load(log);
    } else if (!repl__log_is_loaded(log) && !repl__log_is_closing(log)) {
        repl__log_notify(log, REPL__LOG_LOAD_STEP);
    }
}

void repl__log_pump_load(repl_log *log)
{
    repl__load *load = log->load;
    load->stop = repl__log_is_closing(log) && !repl__log_is_loaded(log);
    if (load->stop && !load->unkept_bytes) {
        repl__log_drop_load(log);
        repl__log_pump(log);
        return;
    }
    if (load->options.stepwise && !load->step_wanted && !load->stop)
        return;
    load->step_wanted = false;
    int64_t now_ms = repl__now_ms(log->engine);
    if (!load->unkept_bytes)
        load->kept_ms = now_ms;
    load->keep_work = load->stop || now_ms - load->kept_ms >= KEEP_EVERY_MS;
    if (!load->planned)
        load->indexer.interval_bytes = (uint32_t)repl__log_option(log, REPL__INDEX_INTERVAL_BYTES);
    repl__log_submit(log, &load->job, run_step, finish_step);
}

void repl__log_load_step(repl_log *log)
{
    if (log->load)
        log->load->step_wanted = true;
    repl__log_pump(log);
}

const repl__log_progress *repl__log_progress_of(const repl_log *log)
{
    return &log->progress;
}

int repl__log_doubt(repl_log *log, const repl__segment *segment, repl_error *err)
{
    /* If new indexes did not help, newer ones will not. */
    if (segment->base_offset == log->read.doubted_base)
        return REPL_ECORRUPT;
    repl__barrier *barrier = repl__alloc(&log->engine->env.mem, sizeof *barrier);
    if (!barrier)
        return repl__fail_memory(err);
    *barrier = (repl__barrier){
        .finish = repl__log_free_barrier, .reloads = true, .suspect_base = segment->base_offset};
    repl__log_start_barrier(log, barrier);
    repl__say(log->engine, REPL_LEVEL_WARNING,
              "%s does not agree with its indexes; rebuilding them", segment->file->path);
    return repl__log_usable(log, err);
}

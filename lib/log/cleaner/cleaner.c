/* Drives compaction on the owner thread. A cleaner exists from a check to the end of its round, and
 * holds its log all that time. After a failure it stays, to say why. It waits in the engine's
 * queue, where only the first may work, so that one key map bounds the memory of all logs. Every
 * transition happens in advance(). */
#include "log/cleaner/cleaner.h"

#include "base/engine.h"
#include "log/cleaner/plan.h"
#include "log/state.h"

typedef struct work {
    repl_job job;
    struct repl__cleaner *cleaner;
    repl__clean_round round;
} work;

typedef struct repl__cleaner {
    repl_log *log;
    repl__link queued; /* Unlinked only in one that has failed, which does not hold its log. */
    repl__task task;
    repl__log_watcher watcher;
    work *work;
    bool busy;        /* A job or a swap is under way. */
    bool stopping;    /* Aborted, or failed. */
    bool gives_up;    /* Trying again would only fail again. */
    repl_error fault; /* Why the round failed; its code is 0 if it did not. */
} cleaner;

static void wake(cleaner *self)
{
    repl__task_post(self->log->engine, &self->task);
}

static void drop_work(cleaner *self)
{
    if (!self->work)
        return;
    repl__budget_end_copy(self->log);
    repl__clean_round_release(&self->work->round);
    repl__free(&self->log->engine->env.mem, self->work);
    self->work = NULL;
}

static void free_cleaner(cleaner *self)
{
    self->log->compaction.cleaner = NULL;
    repl__free(&self->log->engine->env.mem, self);
}

static void end(cleaner *self, bool check_again)
{
    repl_log *log = self->log;
    repl__link *queue = &log->engine->compactions;
    drop_work(self);
    repl__log_unwatch(&self->watcher);
    repl__task_cancel(&self->task);
    repl__unlink(&self->queued);
    if (!repl__list_empty(queue))
        wake(REPL__OWNER(queue->next, cleaner, queued));
    if (!self->fault.code)
        free_cleaner(self);
    if (check_again)
        repl__clean_check(log);
    repl__log_release(log);
}

/* Retention may delete segments from under a round. */
static bool has_lost_inputs(const cleaner *self)
{
    const repl__clean_round *round = self->work ? &self->work->round : NULL;
    return round && round->input_count &&
           round->inputs[0].next_offset <= repl__log_offsets_of(self->log)->local_start;
}

static void fail(cleaner *self, int code, const repl_error *cause)
{
    bool expected = self->stopping || code == REPL_EEND || code == REPL_ECANCELED ||
                    code == REPL_EOFFLINE || (code == REPL_ENOTFOUND && has_lost_inputs(self));
    self->stopping = true;
    wake(self);
    if (expected)
        return;
    self->fault = *cause;
    self->fault.code = code;
    self->gives_up = code == REPL_ECORRUPT || code == REPL_EUNSUPPORTED || code == REPL_ELIMIT;
    repl__say(self->log->engine, self->gives_up ? REPL_LEVEL_ERROR : REPL_LEVEL_WARNING,
              "compaction of %s %s: %s", repl__log_path(self->log),
              self->gives_up ? "is off until the log is reopened" : "will be tried again",
              cause->message);
}

static int run_step(repl_job *job)
{
    return repl__clean_round_step(&REPL__OWNER(job, work, job)->round, &job->error);
}

static int run_discard(repl_job *job)
{
    return repl__clean_round_discard(&REPL__OWNER(job, work, job)->round, &job->error);
}

static void finish_job(repl_job *job, int code)
{
    cleaner *self = REPL__OWNER(job, work, job)->cleaner;
    self->busy = false;
    /* The next load removes whatever is left. */
    if (job->run == run_discard)
        self->work->round.has_files = false;
    if (code)
        fail(self, code, &job->error);
    wake(self);
}

static void submit(cleaner *self, int (*run)(repl_job *))
{
    self->busy = true;
    repl__job_submit_as(self->log->engine, &self->work->job, REPL__JOB_BACKGROUND,
                        self->log->dir.path, run, finish_job);
}

static void step(cleaner *self)
{
    repl__clean_round *round = &self->work->round;
    if (round->phase == REPL__CLEAN_COPYING && !round->has_files)
        round->room_bytes =
            repl__budget_begin_copy(self->log, round->inputs[round->current].length_bytes);
    submit(self, run_step);
}

static void finish_swap(repl_log *log, int code)
{
    cleaner *self = log->compaction.cleaner;
    self->busy = false;
    /* After a swap has begun its files are the loader's, whether or not it ended well. */
    if (code != REPL_ECANCELED)
        repl__clean_round_pass_group(&self->work->round);
    self->stopping |= code != 0;
    wake(self);
}

static int install(cleaner *self, repl_error *err)
{
    const repl__clean_round *round = &self->work->round;
    self->busy = true;
    int rc = repl__log_swap(self->log, round->inputs[round->group_first].base_offset,
                            round->inputs[round->group_end - 1].next_offset, finish_swap, err);
    if (rc)
        self->busy = false;
    return rc;
}

static int plan(cleaner *self, repl_error *err)
{
    const repl__env *env = &self->log->engine->env;
    self->work = repl__calloc(&env->mem, 1, sizeof *self->work);
    if (!self->work)
        return repl__fail_memory(err);
    self->work->cleaner = self;
    repl__clean_round_init(&self->work->round, env, repl__log_path(self->log));
    int rc = repl__clean_plan(self->log, &self->work->round, err);
    if (rc)
        drop_work(self);
    return rc;
}

static void complete(cleaner *self)
{
    const repl__clean_round *round = &self->work->round;
    bool is_partial = round->rules.map_is_full;
    self->log->compaction.first_dirty_offset =
        is_partial ? round->rules.mapped_offset : round->inputs[round->input_count - 1].next_offset;
    end(self, is_partial);
}

static void advance(repl__task *task)
{
    cleaner *self = REPL__OWNER(task, cleaner, task);
    if (self->busy)
        return;
    if (self->stopping) {
        if (self->work && self->work->round.has_files)
            submit(self, run_discard);
        else
            end(self, false);
        return;
    }
    if (self->log->engine->compactions.next != &self->queued)
        return;
    repl_error err = REPL__ERROR_INIT;
    int rc = self->work ? 0 : plan(self, &err);
    if (!rc && self->work->round.phase == REPL__CLEAN_DONE)
        complete(self);
    else if (!rc && self->work->round.phase == REPL__CLEAN_INSTALLING)
        rc = install(self, &err);
    else if (!rc)
        step(self);
    if (rc && rc != REPL_EAGAIN)
        fail(self, rc, &err);
}

static void log_changed(repl__log_watcher *watcher, repl_log *log, uint32_t changes)
{
    (void)log;
    cleaner *self = REPL__OWNER(watcher, cleaner, watcher);
    self->stopping |= (changes & REPL__LOG_OFFLINE) != 0;
    wake(self);
}

int repl__clean_check(repl_log *log)
{
    if (log->compaction.cleaner &&
        (repl__linked(&log->compaction.cleaner->queued) || log->compaction.cleaner->gives_up))
        return 0;
    if (log->compaction.cleaner)
        free_cleaner(log->compaction.cleaner);
    if (!repl__clean_applies(log))
        return 0;
    cleaner *self = repl__calloc(&log->engine->env.mem, 1, sizeof *self);
    if (!self)
        return REPL_ENOMEM;
    self->log = log;
    self->task.run = advance;
    self->watcher.mask = REPL__LOG_READY | REPL__LOG_OFFLINE;
    self->watcher.changed = log_changed;
    log->compaction.cleaner = self;
    repl__log_hold(log);
    repl__log_watch(log, &self->watcher);
    repl__list_append(&log->engine->compactions, &self->queued);
    wake(self);
    return 0;
}

void repl__clean_abort(repl_log *log)
{
    cleaner *self = log->compaction.cleaner;
    if (!self)
        return;
    if (!repl__linked(&self->queued)) {
        free_cleaner(self);
        return;
    }
    self->stopping = true;
    self->fault.code = 0;
    wake(self);
}

int repl_log_compaction_status(const repl_log *log, repl_error *err)
{
    if (!log)
        return repl__fail(err, REPL_EINVAL, "the log is NULL");
    if (!log->compaction.cleaner)
        return 0;
    if (repl__linked(&log->compaction.cleaner->queued))
        return repl__fail(err, REPL_EAGAIN, "%s is being compacted", log->dir.path);
    return repl__error_copy(err, &log->compaction.cleaner->fault);
}

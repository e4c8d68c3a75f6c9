#include "tier/retry_task.h"

#include "base/pacing.h"

static void clear_fault(repl__retry_task *retry)
{
    repl__free(&retry->engine->env.mem, retry->fault);
    retry->fault = NULL;
    retry->failures = 0;
}

/* Returns whether it is news. Messages name keys, which differ from one attempt to the next. */
static bool note_fault(repl__retry_task *retry, const repl_error *error)
{
    repl_engine *engine = retry->engine;
    bool is_news = repl__retry_task_fault(retry, NULL) != error->code;
    if (!retry->fault)
        retry->fault = repl__alloc(&engine->env.mem, sizeof *error);
    if (retry->fault)
        *retry->fault = *error;
    repl__timer_start(engine, &retry->pause,
                      repl__backoff_ms(engine, retry->failures++,
                                       repl__setting(engine, REPL__REMOTE_BACKOFF_MS),
                                       repl__setting(engine, REPL__REMOTE_BACKOFF_MAX_MS)));
    return is_news;
}

static void run_chore(repl__task *task)
{
    repl__retry_task *retry = REPL__OWNER(task, repl__retry_task, task);
    if (retry->pause.armed)
        return;
    repl_error error = REPL__ERROR_INIT;
    int rc = retry->run(retry, &error);
    retry->waiting = rc == REPL_EAGAIN;
    if (retry->waiting)
        return;
    bool fault_changed = retry->failures > 0;
    if (rc)
        fault_changed = note_fault(retry, &error);
    else
        clear_fault(retry);
    retry->ended(retry, fault_changed);
}

static void pause_over(repl__timer *timer)
{
    repl__retry_task_wake(REPL__OWNER(timer, repl__retry_task, pause));
}

void repl__retry_task_init(repl__retry_task *retry, repl_engine *engine,
                           int (*run)(repl__retry_task *, repl_error *),
                           void (*ended)(repl__retry_task *, bool))
{
    *retry = (repl__retry_task){.engine = engine,
                                .run = run,
                                .ended = ended,
                                .task = {.run = run_chore},
                                .pause = {.fire = pause_over}};
}

void repl__retry_task_stop(repl__retry_task *retry)
{
    repl__task_cancel(&retry->task);
    repl__timer_stop(retry->engine, &retry->pause);
    retry->waiting = false;
    clear_fault(retry);
}

void repl__retry_task_wake(repl__retry_task *retry)
{
    if (!retry->pause.armed)
        repl__task_post(retry->engine, &retry->task);
}

bool repl__retry_task_active(const repl__retry_task *retry)
{
    return !retry->pause.armed && (retry->waiting || repl__linked(&retry->task.link));
}

int repl__retry_task_fault(const repl__retry_task *retry, repl_error *err)
{
    if (!retry->failures)
        return 0;
    return retry->fault ? repl__error_copy(err, retry->fault) : repl__fail_memory(err);
}

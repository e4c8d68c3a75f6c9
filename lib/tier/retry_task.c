#include "tier/retry_task.h"

#include "base/pacing.h"

static void clear_fault(repl__chore *chore)
{
    repl__free(&chore->engine->env.mem, chore->fault);
    chore->fault = NULL;
    chore->failures = 0;
}

/* Returns whether it is news. Messages name keys, which differ from one attempt to the next. */
static bool note_fault(repl__chore *chore, const repl_error *error)
{
    repl_engine *engine = chore->engine;
    bool is_news = repl__chore_fault(chore, NULL) != error->code;
    if (!chore->fault)
        chore->fault = repl__alloc(&engine->env.mem, sizeof *error);
    if (chore->fault)
        *chore->fault = *error;
    repl__timer_start(engine, &chore->pause,
                      repl__backoff_ms(engine, chore->failures++,
                                       repl__setting(engine, REPL__REMOTE_BACKOFF_MS),
                                       repl__setting(engine, REPL__REMOTE_BACKOFF_MAX_MS)));
    return is_news;
}

static void run_chore(repl__task *task)
{
    repl__chore *chore = REPL__OWNER(task, repl__chore, task);
    if (chore->pause.armed)
        return;
    repl_error error = REPL__ERROR_INIT;
    int rc = chore->run(chore, &error);
    chore->waiting = rc == REPL_EAGAIN;
    if (chore->waiting)
        return;
    bool fault_changed = chore->failures > 0;
    if (rc)
        fault_changed = note_fault(chore, &error);
    else
        clear_fault(chore);
    chore->ended(chore, fault_changed);
}

static void pause_over(repl__timer *timer)
{
    repl__chore_wake(REPL__OWNER(timer, repl__chore, pause));
}

void repl__chore_init(repl__chore *chore, repl_engine *engine,
                      int (*run)(repl__chore *, repl_error *), void (*ended)(repl__chore *, bool))
{
    *chore = (repl__chore){.engine = engine,
                           .run = run,
                           .ended = ended,
                           .task = {.run = run_chore},
                           .pause = {.fire = pause_over}};
}

void repl__chore_stop(repl__chore *chore)
{
    repl__task_cancel(&chore->task);
    repl__timer_stop(chore->engine, &chore->pause);
    chore->waiting = false;
    clear_fault(chore);
}

void repl__chore_wake(repl__chore *chore)
{
    if (!chore->pause.armed)
        repl__task_post(chore->engine, &chore->task);
}

bool repl__chore_active(const repl__chore *chore)
{
    return !chore->pause.armed && (chore->waiting || repl__linked(&chore->task.link));
}

int repl__chore_fault(const repl__chore *chore, repl_error *err)
{
    if (!chore->failures)
        return 0;
    return chore->fault ? repl__error_copy(err, chore->fault) : repl__fail_memory(err);
}

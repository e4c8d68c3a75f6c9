/* repl__enter and repl__leave, which bracket a public call; the tasks that run before it returns;
 * and the events that wait for the host. */
#include "base/engine.h"

int repl__enter(repl_engine *engine, repl_error *err)
{
    if (!engine)
        return repl__fail(err, REPL_EINVAL, "the engine is NULL");
    if (engine->callback_depth)
        return repl__fail(err, REPL_EMISUSE, "this call is not allowed from inside a callback");
    if (engine->depth++ == 0)
        engine->turn_work = 0;
    return 0;
}

void repl__enter_from_callback(repl_engine *engine)
{
    engine->depth++;
}

int repl__leave(repl_engine *engine, int rc)
{
    repl__settle(engine);
    if (--engine->depth == 0 && engine->freed)
        repl__engine_end_if_unused(engine);
    return rc;
}

void repl__callback_begin(repl_engine *engine)
{
    engine->callback_depth++;
}

void repl__callback_end(repl_engine *engine)
{
    engine->callback_depth--;
}

void repl__task_post(repl_engine *engine, repl__task *task)
{
    /* It may be linked among the descriptor cache's waiters, so it is moved, not skipped. */
    repl__list_append(&engine->tasks, &task->link);
}

void repl__task_post_all(repl_engine *engine, repl__link *waiters)
{
    for (repl__link *link; (link = repl__list_pop(waiters));)
        repl__list_append(&engine->tasks, link);
}

void repl__task_cancel(repl__task *task)
{
    repl__unlink(&task->link);
}

void repl__task_yield(repl_engine *engine, repl__task *task)
{
    repl__list_append(&engine->yielded, &task->link);
}

void repl__tasks_resume(repl_engine *engine)
{
    while (!repl__turn_is_spent(engine) && !repl__list_empty(&engine->yielded)) {
        repl__list_append(&engine->tasks, engine->yielded.next);
        repl__settle(engine);
    }
}

static bool run_one(repl_engine *engine)
{
    repl__link *link = repl__list_pop(&engine->tasks);
    if (link) {
        repl__task *task = REPL__OWNER(link, repl__task, link);
        task->run(task);
        return true;
    }
    return !engine->host_jobs && engine->jobs_waiting && repl__jobs_run_one(engine);
}

bool repl__settle(repl_engine *engine)
{
    if (engine->depth != 1 || engine->callback_depth)
        return false;
    bool ran = false;
    while (run_one(engine))
        ran = true;
    /* With host jobs the caller is not told to retry: what it waits for is a job that only the host
     * can run, and each retry might post another task, for ever. */
    return ran && !engine->host_jobs;
}

void repl__event_raise(repl_engine *engine, repl__event *event, uint32_t kind, void *subject)
{
    event->kind = kind;
    event->subject = subject;
    if (!repl__linked(&event->link))
        repl__list_append(&engine->events, &event->link);
}

void repl__event_cancel(repl__event *event)
{
    repl__unlink(&event->link);
}

int repl_engine_next_event(repl_engine *engine, repl_event *event)
{
    if (!engine)
        return REPL_EINVAL;
    if (repl__list_empty(&engine->events))
        return REPL_EEND;
    repl__event *first = REPL__OWNER(engine->events.next, repl__event, link);
    repl_event next = {sizeof next, first->kind, first->subject};
    /* This call has no repl_error in which to refuse a zeroed struct. */
    if (event && !event->size)
        event->size = offsetof(repl_event, subject) + sizeof event->subject;
    int rc = repl__struct_out(event, &next, sizeof next, NULL);
    if (!rc)
        repl__unlink(&first->link);
    return rc;
}

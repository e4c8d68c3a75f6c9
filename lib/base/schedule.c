/* The call bracket, and the jobs, tasks and events that it settles. */
#include <stdarg.h>
#include <stdio.h>

#include "base/engine.h"

int repl__enter(repl_engine *engine, repl_error *err)
{
    if (!engine)
        return repl__fail(err, REPL_EINVAL, "the engine is NULL");
    if (engine->callback_depth)
        return repl__fail(err, REPL_EMISUSE, "this call is not allowed from inside a callback");
    engine->depth++;
    return 0;
}

void repl__enter_from_callback(repl_engine *engine)
{
    engine->depth++;
}

int repl__leave(repl_engine *engine, int rc)
{
    repl__settle(engine);
    engine->depth--;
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

void repl__job_submit(repl_engine *engine, repl_job *job, int (*run)(repl_job *),
                      void (*finish)(repl_job *, int))
{
    *job = (repl_job){.run = run, .finish = finish, .env = &engine->env};
    job->error.size = sizeof job->error;
    job->messages = repl__buffer_on(&engine->env.mem);
    job->code = repl__fail(&job->error, REPL_ECANCELED, "the host canceled the job");
    repl__list_append(&engine->jobs, &job->link);
}

void repl__job_say(repl_job *job, int level, const char *format, ...)
{
    char entry[1024] = {(char)level};
    va_list args;
    va_start(args, format);
    (void)vsnprintf(entry + 1, sizeof entry - 1, format, args);
    va_end(args);
    repl__put(&job->messages, entry, strlen(entry + 1) + 2);
}

static repl_job *take_job(repl_engine *engine)
{
    repl__link *link = repl__list_pop(&engine->jobs);
    if (!link)
        return NULL;
    repl_job *job = REPL__OWNER(link, repl_job, link);
    job->taken = true;
    return job;
}

repl_job *repl_engine_take_job(repl_engine *engine)
{
    return engine && engine->host_jobs ? take_job(engine) : NULL;
}

void repl_job_run(repl_job *job)
{
    if (!job || job->ran)
        return;
    job->ran = true;
    job->error.code = 0;
    job->code = job->run(job);
    if (job->code && !job->error.code)
        repl__error_set(&job->error, job->code, "%s", repl_strerror(job->code));
}

static void finish_job(repl_engine *engine, repl_job *job)
{
    for (size_t at = 0; at < job->messages.length;) {
        const char *text = (const char *)job->messages.data + at + 1;
        repl__say(engine, job->messages.data[at], "%s", text);
        at += strlen(text) + 2;
    }
    repl__buffer_release(&job->messages);
    job->taken = false;
    job->finish(job, job->code);
}

int repl_engine_finish_job(repl_engine *engine, repl_job *job, repl_error *err)
{
    int rc = repl__enter(engine, err);
    if (rc)
        return rc;
    if (job && job->taken && job->env == &engine->env)
        finish_job(engine, job);
    else
        rc = repl__fail(err, REPL_EMISUSE, "the job was not taken from this engine");
    return repl__leave(engine, rc);
}

void repl__task_post(repl_engine *engine, repl__task *task)
{
    /* It may be linked among the descriptor cache's waiters, so it is moved, not skipped. */
    repl__list_append(&engine->tasks, &task->link);
}

void repl__task_cancel(repl__task *task)
{
    repl__unlink(&task->link);
}

static bool run_one(repl_engine *engine)
{
    repl__link *link = repl__list_pop(&engine->tasks);
    if (link) {
        repl__task *task = REPL__OWNER(link, repl__task, link);
        task->run(task);
        return true;
    }
    repl_job *job = engine->host_jobs ? NULL : take_job(engine);
    if (job) {
        repl_job_run(job);
        finish_job(engine, job);
    }
    return job != NULL;
}

bool repl__settle(repl_engine *engine)
{
    if (engine->depth != 1 || engine->callback_depth)
        return false;
    bool ran = false;
    while (run_one(engine))
        ran = true;
    /* With host jobs, a retry that posts a task again would never end. */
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
    int rc = repl__struct_out(event, &next, sizeof next, NULL);
    if (!rc)
        repl__unlink(&first->link);
    return rc;
}

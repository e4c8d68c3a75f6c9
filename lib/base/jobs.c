/* Which job the host gets next. Each class has a queue, and all but the first have a cap on how
 * many of its jobs may be out. So the order holds even for a host that takes every job at once and
 * queues them itself: the backlog stays here, where an urgent job can pass it. */
#include <stdarg.h>
#include <stdio.h>

#include "base/engine.h"

/* A class with nothing out goes next after this many jobs of the others have passed it. */
#define MOST_PASSES 16
/* The cap of bulk jobs when the host has not said how many threads it has. */
#define USUAL_BULK_JOBS 2
#define HUNG_MS 30000

static void look_for_hung_jobs(repl__timer *timer);

void repl__jobs_init(repl_engine *engine)
{
    for (size_t i = 0; i < REPL__JOB_CLASSES; i++) {
        repl__list_init(&engine->job_queues[i].waiting);
        repl__list_init(&engine->job_queues[i].out);
    }
    engine->hang_timer.fire = look_for_hung_jobs;
}

void repl__job_submit_as(repl_engine *engine, repl_job *job, repl__job_class job_class,
                         const char *subject, int (*run)(repl_job *),
                         void (*finish)(repl_job *, int))
{
    *job = (repl_job){.run = run,
                      .finish = finish,
                      .env = &engine->env,
                      .job_class = job_class,
                      .subject = subject};
    job->error.size = sizeof job->error;
    job->messages = repl__buffer_on(&engine->env.mem);
    job->code = repl__fail(&job->error, REPL_ECANCELED, "the host canceled the job");
    repl__list_append(&engine->job_queues[job_class].waiting, &job->link);
    engine->jobs_waiting++;
}

void repl__job_submit(repl_engine *engine, repl_job *job, int (*run)(repl_job *),
                      void (*finish)(repl_job *, int))
{
    repl__job_submit_as(engine, job, REPL__JOB_URGENT, NULL, run, finish);
}

void repl__job_hasten(repl_engine *engine, repl_job *job)
{
    if (job->taken || job->job_class == REPL__JOB_URGENT)
        return;
    job->job_class = REPL__JOB_URGENT;
    repl__list_append(&engine->job_queues[REPL__JOB_URGENT].waiting, &job->link);
}

void repl__job_put_first(repl_engine *engine, repl_job *job)
{
    repl__unlink(&job->link);
    repl__list_append(engine->job_queues[job->job_class].waiting.next, &job->link);
}

bool repl__job_withdraw(repl_engine *engine, repl_job *job)
{
    if (job->taken)
        return false;
    engine->jobs_waiting -= repl__linked(&job->link);
    repl__unlink(&job->link);
    return true;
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

static size_t cap_of(const repl_engine *engine, size_t job_class)
{
    size_t threads = (size_t)repl__setting(engine, REPL__JOB_THREADS);
    if (job_class == REPL__JOB_URGENT || !engine->host_jobs)
        return SIZE_MAX;
    if (job_class == REPL__JOB_BULK && !threads)
        return USUAL_BULK_JOBS;
    bool gets_half = job_class == REPL__JOB_BULK || job_class == REPL__JOB_BACKGROUND;
    return REPL__MAX(threads / (gets_half ? 2 : 4), 1U);
}

static repl__job_queue *choose_queue(repl_engine *engine)
{
    repl__job_queue *chosen = NULL;
    for (size_t i = 0; i < REPL__JOB_CLASSES; i++) {
        repl__job_queue *queue = &engine->job_queues[i];
        if (repl__list_empty(&queue->waiting) || queue->out_count >= cap_of(engine, i))
            continue;
        if (!chosen || (!queue->out_count && ++queue->passes > MOST_PASSES))
            chosen = queue;
    }
    return chosen;
}

static repl_job *take_job(repl_engine *engine)
{
    repl__job_queue *queue = choose_queue(engine);
    if (!queue)
        return NULL;
    repl_job *job = REPL__OWNER(queue->waiting.next, repl_job, link);
    repl__list_append(&queue->out, &job->link);
    queue->out_count++;
    queue->passes = 0;
    engine->jobs_waiting--;
    engine->jobs_out++;
    job->taken = true;
    return job;
}

repl_job *repl_engine_take_job(repl_engine *engine)
{
    repl_job *job = engine && engine->host_jobs && engine->jobs_waiting ? take_job(engine) : NULL;
    if (!job)
        return NULL;
    job->taken_ms = repl__now_ms(engine);
    if (!engine->hang_timer.armed)
        repl__timer_start(engine, &engine->hang_timer, HUNG_MS);
    return job;
}

static void say_age(repl_engine *engine, const repl_job *job, int level, const char *verb)
{
    repl__say(engine, level, "a %sjob%s%s %s after %lld s",
              job->job_class == REPL__JOB_TIER ? "tier " : "", job->subject ? " for " : "",
              job->subject ? job->subject : "", verb,
              (long long)((repl__now_ms(engine) - job->taken_ms) / 1000));
}

/* Only the oldest of each class is named, so that a stalled disk gives a few lines. */
static void look_for_hung_jobs(repl__timer *timer)
{
    repl_engine *engine = REPL__OWNER(timer, repl_engine, hang_timer);
    int64_t delay_ms = HUNG_MS;
    for (size_t i = 0; i < REPL__JOB_CLASSES; i++) {
        const repl__job_queue *queue = &engine->job_queues[i];
        if (!queue->out_count)
            continue;
        repl_job *job = REPL__OWNER(queue->out.next, repl_job, link);
        int64_t left_ms = job->taken_ms + HUNG_MS - repl__now_ms(engine);
        if (left_ms > 0) {
            delay_ms = REPL__MIN(delay_ms, left_ms);
        } else if (!job->reported) {
            job->reported = true;
            say_age(engine, job, REPL_LEVEL_WARNING, "seems to hang: it has not finished");
        }
    }
    repl__timer_start(engine, timer, delay_ms);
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
    repl__unlink(&job->link);
    engine->job_queues[job->job_class].out_count--;
    if (--engine->jobs_out == 0)
        repl__timer_stop(engine, &engine->hang_timer);
    if (job->reported)
        say_age(engine, job, REPL_LEVEL_INFO, "finished");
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

bool repl__jobs_run_one(repl_engine *engine)
{
    repl_job *job = take_job(engine);
    if (!job)
        return false;
    repl_job_run(job);
    finish_job(engine, job);
    return true;
}

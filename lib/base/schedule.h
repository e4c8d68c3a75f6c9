/* The four ways in which work waits: jobs, tasks, timers and events. All are intrusive, so none
 * can fail, and an owner cancels its own before it frees them.
 *
 * Library code never blocks on a job, in either mode. It submits one and goes on in its finish
 * function. Without REPL_ENV_HOST_JOBS the queue is run before the outermost public call returns.
 */
#ifndef REPL_BASE_SCHEDULE_H
#define REPL_BASE_SCHEDULE_H

#include "base/fs.h"
#include "base/list.h"

/* Embed it in a struct that holds the job's inputs and results. */
struct repl_job {
    /* Any thread. Uses job->env and the job's own inputs; returns 0 or fills job->error. */
    int (*run)(repl_job *job);
    /* Owner thread, exactly once, and it may free or resubmit the job. code is the result of run,
     * or REPL_ECANCELED if that never ran. */
    void (*finish)(repl_job *job, int code);
    const repl__env *env;
    repl_error error;
    /* Private to the engine. */
    repl__link link;
    repl__buffer messages;
    int code;
    bool taken, ran;
};

void repl__job_submit(repl_engine *engine, repl_job *job, int (*run)(repl_job *),
                      void (*finish)(repl_job *, int));
/* From run: saves a message for the host until the job is handed back. */
void repl__job_say(repl_job *job, int level, const char *format, ...) REPL__PRINTF(3, 4);

/* Runs on the owner thread before the outermost public call returns, with no library code on the
 * stack. Use it to react to a lower layer without re-entering that layer. */
typedef struct repl__task {
    repl__link link;
    void (*run)(struct repl__task *task);
} repl__task;

/* Set run first. Posting a task that is already posted runs it once. */
void repl__task_post(repl_engine *engine, repl__task *task);
void repl__task_cancel(repl__task *task);

/* Fires from repl_engine_tick. Zeroed, with fire set, is a stopped timer. */
typedef struct repl__timer {
    void (*fire)(struct repl__timer *timer);
    int64_t due_ms;
    bool armed;
    /* Private: a pairing heap. */
    uint64_t serial;
    struct repl__timer *child, *next, *prev;
} repl__timer;

/* Arms or moves the timer. One armed from inside a tick fires in a later tick. */
void repl__timer_start(repl_engine *engine, repl__timer *timer, int64_t delay_ms);
void repl__timer_stop(repl_engine *engine, repl__timer *timer);

/* One kind of news about one handle, for the host. Zeroed is not raised. */
typedef struct repl__event {
    repl__link link;
    void *subject;
    uint32_t kind;
} repl__event;

void repl__event_raise(repl_engine *engine, repl__event *event, uint32_t kind, void *subject);
void repl__event_cancel(repl__event *event);

#endif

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

/* In the order in which they are handed out. All but the first get a share of the threads. */
typedef enum repl__job_class {
    REPL__JOB_URGENT,     /* Someone waits for it. */
    REPL__JOB_COMPUTE,    /* Decompression for a client. */
    REPL__JOB_BULK,       /* Someone waits, but for many like it, as when a topic is created. */
    REPL__JOB_TIER,       /* On a file system that may hang. */
    REPL__JOB_BACKGROUND, /* Nobody waits. */
    REPL__JOB_CLASSES
} repl__job_class;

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
    repl__job_class job_class;
    const char *subject;
    int64_t taken_ms;
    int code;
    bool taken, ran, reported;
};

/* subject is the path to name if the job hangs. It may be NULL, and must last as long as the job.
 */
void repl__job_submit_as(repl_engine *engine, repl_job *job, repl__job_class job_class,
                         const char *subject, int (*run)(repl_job *),
                         void (*finish)(repl_job *, int));
/* An urgent job with no subject. */
void repl__job_submit(repl_engine *engine, repl_job *job, int (*run)(repl_job *),
                      void (*finish)(repl_job *, int));
/* Makes an unfinished job urgent, unless the host has it already. */
void repl__job_hasten(repl_engine *engine, repl_job *job);
/* Moves a job that was just submitted to the front of its class. */
void repl__job_put_first(repl_engine *engine, repl_job *job);
/* Takes back an unfinished job, whose finish is then never called. False if the host has it. */
bool repl__job_withdraw(repl_engine *engine, repl_job *job);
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
/* Posts the tasks that were put on a list to wait, in order. Canceling one takes it off the list.
 */
void repl__task_post_all(repl_engine *engine, repl__link *waiters);
/* Runs it in a later tick, after the host has served its other sockets: see repl__turn_is_spent. */
void repl__task_yield(repl_engine *engine, repl__task *task);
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

/* The rest is for lib/base. */

typedef struct repl__job_queue {
    repl__link waiting;
    repl__link out; /* Taken and not finished; oldest first. */
    size_t out_count;
    unsigned passes;
} repl__job_queue;

void repl__jobs_init(repl_engine *engine);
/* Runs and finishes the next job. False if there is none. */
bool repl__jobs_run_one(repl_engine *engine);
/* Runs yielded tasks, oldest first, until the turn is spent. */
void repl__tasks_resume(repl_engine *engine);

#endif

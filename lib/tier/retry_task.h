/* Background work that is run again until it succeeds, with growing pauses after failures. */
#ifndef REPL_TIER_RETRY_TASK_H
#define REPL_TIER_RETRY_TASK_H

#include "base/engine.h"

typedef struct repl__retry_task {
    repl_engine *engine;
    /* 0 when there is nothing more to do, REPL_EAGAIN if task will be posted, or a failure. */
    int (*run)(struct repl__retry_task *retry, repl_error *err);
    /* After each run that did not give REPL_EAGAIN. fault_changed: a new fault, or its end. */
    void (*ended)(struct repl__retry_task *retry, bool fault_changed);
    repl__task task;
    repl__timer pause;
    uint32_t failures;
    bool waiting;
    repl_error *fault; /* Of the last run, if failures is not 0; NULL if there was no memory. */
} repl__retry_task;

void repl__retry_task_init(repl__retry_task *retry, repl_engine *engine,
                           int (*run)(repl__retry_task *, repl_error *),
                           void (*ended)(repl__retry_task *, bool));
/* Cancels it and forgets its fault. It can be woken again. */
void repl__retry_task_stop(repl__retry_task *retry);
/* Does nothing during a pause. */
void repl__retry_task_wake(repl__retry_task *retry);
/* It is about to run, or is waiting for something other than the end of a pause. */
bool repl__retry_task_active(const repl__retry_task *retry);
int repl__retry_task_fault(const repl__retry_task *retry, repl_error *err);

#endif

/* Background work that is run again until it succeeds, with growing pauses after failures. */
#ifndef REPL_TIER_RETRY_TASK_H
#define REPL_TIER_RETRY_TASK_H

#include "base/engine.h"

typedef struct repl__chore {
    repl_engine *engine;
    /* 0 when there is nothing more to do, REPL_EAGAIN if task will be posted, or a failure. */
    int (*run)(struct repl__chore *chore, repl_error *err);
    /* After each run that did not give REPL_EAGAIN. fault_changed: a new fault, or its end. */
    void (*ended)(struct repl__chore *chore, bool fault_changed);
    repl__task task;
    repl__timer pause;
    uint32_t failures;
    bool waiting;
    repl_error *fault; /* Of the last run, if failures is not 0; NULL if there was no memory. */
} repl__chore;

void repl__chore_init(repl__chore *chore, repl_engine *engine,
                      int (*run)(repl__chore *, repl_error *), void (*ended)(repl__chore *, bool));
/* Cancels it and forgets its fault. It can be woken again. */
void repl__chore_stop(repl__chore *chore);
/* Does nothing during a pause. */
void repl__chore_wake(repl__chore *chore);
/* It is about to run, or is waiting for something other than the end of a pause. */
bool repl__chore_active(const repl__chore *chore);
int repl__chore_fault(const repl__chore *chore, repl_error *err);

#endif

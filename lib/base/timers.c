/* Timers in a pairing heap, which needs no memory beyond its nodes. A first child's prev is its
 * parent. Equal deadlines fire in the order in which they were set. */
#include "base/engine.h"

/* With host jobs, the rest of a crowd of timers is left for the next tick. */
#define MOST_TIMERS_PER_TICK 128

static bool earlier(const repl__timer *a, const repl__timer *b)
{
    return a->due_ms != b->due_ms ? a->due_ms < b->due_ms : a->serial < b->serial;
}

static repl__timer *meld(repl__timer *a, repl__timer *b)
{
    if (!a || !b)
        return a ? a : b;
    repl__timer *root = earlier(a, b) ? a : b;
    repl__timer *child = root == a ? b : a;
    child->prev = root;
    child->next = root->child;
    if (root->child)
        root->child->prev = child;
    root->child = child;
    return root;
}

static repl__timer *pop_sibling(repl__timer **siblings)
{
    repl__timer *first = *siblings;
    if (first) {
        *siblings = first->next;
        first->next = first->prev = NULL;
    }
    return first;
}

static repl__timer *meld_siblings(repl__timer *siblings)
{
    repl__timer *pairs = NULL;
    while (siblings) {
        repl__timer *first = pop_sibling(&siblings);
        repl__timer *pair = meld(first, pop_sibling(&siblings));
        pair->next = pairs;
        pairs = pair;
    }
    repl__timer *root = NULL;
    while (pairs)
        root = meld(root, pop_sibling(&pairs));
    return root;
}

void repl__timer_stop(repl_engine *engine, repl__timer *timer)
{
    if (!timer->armed)
        return;
    if (timer == engine->timers)
        engine->timers = NULL;
    else if (timer->prev->child == timer)
        timer->prev->child = timer->next;
    else
        timer->prev->next = timer->next;
    if (timer->next)
        timer->next->prev = timer->prev;
    engine->timers = meld(engine->timers, meld_siblings(timer->child));
    timer->child = timer->next = timer->prev = NULL;
    timer->armed = false;
}

void repl__timer_start(repl_engine *engine, repl__timer *timer, int64_t delay_ms)
{
    repl__timer_stop(engine, timer);
    if (__builtin_add_overflow(repl__now_ms(engine), REPL__MAX(delay_ms, 0), &timer->due_ms))
        timer->due_ms = INT64_MAX;
    timer->serial = ++engine->timer_serial;
    timer->armed = true;
    engine->timers = meld(engine->timers, timer);
}

int repl_engine_tick(repl_engine *engine, repl_error *err)
{
    int rc = repl__enter(engine, err);
    if (rc)
        return rc;
    int64_t now_ms = repl__now_ms(engine);
    uint64_t last_serial = engine->timer_serial;
    repl__tasks_resume(engine);
    size_t left = engine->host_jobs ? MOST_TIMERS_PER_TICK : SIZE_MAX;
    while (left-- && engine->timers && engine->timers->due_ms <= now_ms &&
           engine->timers->serial <= last_serial) {
        repl__timer *timer = engine->timers;
        repl__timer_stop(engine, timer);
        timer->fire(timer);
    }
    return repl__leave(engine, 0);
}

int64_t repl_engine_timeout_ms(const repl_engine *engine)
{
    if (!engine)
        return -1;
    if (!repl__list_empty(&engine->tasks) || !repl__list_empty(&engine->yielded) ||
        (!engine->host_jobs && engine->jobs_waiting))
        return 0;
    if (!engine->timers || engine->timers->due_ms == INT64_MAX)
        return -1;
    int64_t now_ms = repl__now_ms(engine);
    return engine->timers->due_ms > now_ms ? engine->timers->due_ms - now_ms : 0;
}

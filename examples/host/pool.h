/* Worker threads for blocking work. Items go in and come back on the owner thread. */
#ifndef HOST_POOL_H
#define HOST_POOL_H

#include <pthread.h>

#include "support.h"

#define POOL_MOST_THREADS 256

typedef struct repl__pool repl__pool;

typedef struct repl__pool_item {
    struct repl__pool_item *next;
    void (*run)(struct repl__pool_item *item);    /* On a worker. */
    void (*finish)(struct repl__pool_item *item); /* In repl__pool_deliver. It may free the item. */
} repl__pool_item;

/* Starts a thread that blocks every signal. Returns 0 or an errno value. */
int repl__thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* Threads start when there is work for them. The bell rings when an item has run. NULL if memory
 * is short. */
repl__pool *repl__pool_new(size_t most_threads, const repl__bell *bell);
void repl__pool_set_limit(repl__pool *workers, size_t most_threads);
/* Starts a thread ahead of the work. Returns 0 or an errno value. */
int repl__pool_start_thread(repl__pool *workers);
/* Ends the threads once they have run every item. */
void repl__pool_finish(repl__pool *workers);
void repl__pool_free(repl__pool *workers); /* Accepts NULL. */

/* If no thread can be started, the item runs before this returns. */
void repl__pool_submit(repl__pool *workers, repl__pool_item *item);
/* The items that have run, oldest first, or NULL. */
repl__pool_item *repl__pool_collect(repl__pool *workers);
/* Collects them and finishes each. */
void repl__pool_deliver(repl__pool *workers);

#endif

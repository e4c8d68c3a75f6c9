/* Worker threads for blocking work. Items go in and come back on the loop's thread. */
#ifndef EXAMPLES_COMMON_LOOP_POOL_H
#define EXAMPLES_COMMON_LOOP_POOL_H

#include <stddef.h>

typedef struct pool pool;

typedef struct pool_item {
    struct pool_item *next;
    void (*run)(struct pool_item *item); /* On a worker. */
} pool_item;

/* Threads start when there is work for them. Each finished item adds to the eventfd wake_fd.
 * NULL with errno set on failure. */
pool *pool_new(size_t most_threads, int wake_fd);
/* Ends the threads once they have run every item. */
void pool_finish(pool *workers);
/* Accepts NULL. */
void pool_free(pool *workers);

/* If no thread can be started, the item runs before this returns. */
void pool_submit(pool *workers, pool_item *item);
/* The items that have finished, oldest first, or NULL. */
pool_item *pool_collect(pool *workers);

#endif

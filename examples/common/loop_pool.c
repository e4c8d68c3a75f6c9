#include "loop_pool.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/eventfd.h>

typedef struct item_queue {
    pool_item *first;
    pool_item **end;
} item_queue;

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    item_queue waiting, finished;
    size_t unfinished_count;
    bool stopping;
    int wake_fd;
    size_t thread_count, most_threads;
    pthread_t threads[];
};

static void queue_clear(item_queue *queue)
{
    queue->first = NULL;
    queue->end = &queue->first;
}

static void queue_push(item_queue *queue, pool_item *item)
{
    item->next = NULL;
    *queue->end = item;
    queue->end = &item->next;
}

static pool_item *wait_for_item(pool *workers)
{
    pthread_mutex_lock(&workers->lock);
    while (!workers->waiting.first && !workers->stopping)
        pthread_cond_wait(&workers->has_work, &workers->lock);
    pool_item *item = workers->waiting.first;
    if (item && item->next)
        workers->waiting.first = item->next;
    else if (item)
        queue_clear(&workers->waiting);
    pthread_mutex_unlock(&workers->lock);
    return item;
}

static void run_item(pool *workers, pool_item *item)
{
    item->run(item);
    pthread_mutex_lock(&workers->lock);
    bool is_first = !workers->finished.first;
    queue_push(&workers->finished, item);
    workers->unfinished_count--;
    pthread_mutex_unlock(&workers->lock);
    if (is_first)
        eventfd_write(workers->wake_fd, 1);
}

static void *work(void *argument)
{
    pool *workers = argument;
    for (pool_item *item = wait_for_item(workers); item; item = wait_for_item(workers))
        run_item(workers, item);
    return NULL;
}

/* Workers block every signal, so that each one reaches the loop. */
static void start_thread(pool *workers)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&workers->threads[workers->thread_count], NULL, work, workers) == 0)
        workers->thread_count++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

pool *pool_new(size_t most_threads, int wake_fd)
{
    pool *workers = calloc(1, sizeof *workers + most_threads * sizeof(pthread_t));
    if (!workers)
        return NULL;
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->has_work, NULL);
    queue_clear(&workers->waiting);
    queue_clear(&workers->finished);
    workers->wake_fd = wake_fd;
    workers->most_threads = most_threads;
    return workers;
}

void pool_finish(pool *workers)
{
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_cond_broadcast(&workers->has_work);
    pthread_mutex_unlock(&workers->lock);
    for (size_t i = 0; i < workers->thread_count; i++)
        pthread_join(workers->threads[i], NULL);
    workers->thread_count = workers->most_threads = 0;
}

void pool_free(pool *workers)
{
    if (!workers)
        return;
    pool_finish(workers);
    pthread_cond_destroy(&workers->has_work);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
}

void pool_submit(pool *workers, pool_item *item)
{
    pthread_mutex_lock(&workers->lock);
    workers->unfinished_count++;
    if (workers->unfinished_count > workers->thread_count &&
        workers->thread_count < workers->most_threads)
        start_thread(workers);
    bool has_thread = workers->thread_count > 0;
    if (has_thread)
        queue_push(&workers->waiting, item);
    pthread_mutex_unlock(&workers->lock);
    if (has_thread)
        pthread_cond_signal(&workers->has_work);
    else
        run_item(workers, item);
}

pool_item *pool_collect(pool *workers)
{
    pthread_mutex_lock(&workers->lock);
    pool_item *items = workers->finished.first;
    queue_clear(&workers->finished);
    pthread_mutex_unlock(&workers->lock);
    return items;
}

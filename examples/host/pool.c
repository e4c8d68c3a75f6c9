#include "pool.h"

#include <signal.h>
#include <stdlib.h>

typedef struct item_queue {
    repl__pool_item *first;
    repl__pool_item **end;
} item_queue;

struct repl__pool {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    item_queue waiting, finished;
    size_t unfinished_count;
    bool stopping;
    const repl__bell *bell;
    size_t thread_count, most_threads;
    pthread_t threads[POOL_MOST_THREADS];
};

static void queue_clear(item_queue *queue)
{
    queue->first = NULL;
    queue->end = &queue->first;
}

static void queue_push(item_queue *queue, repl__pool_item *item)
{
    item->next = NULL;
    *queue->end = item;
    queue->end = &item->next;
}

static repl__pool_item *wait_for_item(repl__pool *workers)
{
    pthread_mutex_lock(&workers->lock);
    while (!workers->waiting.first && !workers->stopping)
        pthread_cond_wait(&workers->has_work, &workers->lock);
    repl__pool_item *item = workers->waiting.first;
    if (item && item->next)
        workers->waiting.first = item->next;
    else if (item)
        queue_clear(&workers->waiting);
    pthread_mutex_unlock(&workers->lock);
    return item;
}

static void run_item(repl__pool *workers, repl__pool_item *item)
{
    item->run(item);
    pthread_mutex_lock(&workers->lock);
    bool is_first = !workers->finished.first;
    queue_push(&workers->finished, item);
    workers->unfinished_count--;
    pthread_mutex_unlock(&workers->lock);
    if (is_first)
        repl__bell_ring(workers->bell);
}

static void *work(void *argument)
{
    repl__pool *workers = argument;
    for (repl__pool_item *item = wait_for_item(workers); item; item = wait_for_item(workers))
        run_item(workers, item);
    return NULL;
}

/* Signals are the program's, and are left to its own threads. */
int repl__thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

int repl__pool_start_thread(repl__pool *workers)
{
    int failure = repl__thread_start(&workers->threads[workers->thread_count], work, workers);
    workers->thread_count += !failure;
    return failure;
}

void repl__pool_set_limit(repl__pool *workers, size_t most_threads)
{
    workers->most_threads = most_threads < POOL_MOST_THREADS ? most_threads : POOL_MOST_THREADS;
}

repl__pool *repl__pool_new(size_t most_threads, const repl__bell *bell)
{
    repl__pool *workers = calloc(1, sizeof *workers);
    if (!workers)
        return NULL;
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->has_work, NULL);
    queue_clear(&workers->waiting);
    queue_clear(&workers->finished);
    workers->bell = bell;
    repl__pool_set_limit(workers, most_threads);
    return workers;
}

void repl__pool_finish(repl__pool *workers)
{
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_cond_broadcast(&workers->has_work);
    pthread_mutex_unlock(&workers->lock);
    for (size_t i = 0; i < workers->thread_count; i++)
        pthread_join(workers->threads[i], NULL);
    workers->thread_count = workers->most_threads = 0;
}

void repl__pool_free(repl__pool *workers)
{
    if (!workers)
        return;
    repl__pool_finish(workers);
    pthread_cond_destroy(&workers->has_work);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
}

void repl__pool_submit(repl__pool *workers, repl__pool_item *item)
{
    pthread_mutex_lock(&workers->lock);
    workers->unfinished_count++;
    if (workers->unfinished_count > workers->thread_count &&
        workers->thread_count < workers->most_threads)
        (void)repl__pool_start_thread(workers);
    bool has_thread = workers->thread_count > 0;
    if (has_thread)
        queue_push(&workers->waiting, item);
    pthread_mutex_unlock(&workers->lock);
    if (has_thread)
        pthread_cond_signal(&workers->has_work);
    else
        run_item(workers, item);
}

repl__pool_item *repl__pool_collect(repl__pool *workers)
{
    pthread_mutex_lock(&workers->lock);
    repl__pool_item *items = workers->finished.first;
    queue_clear(&workers->finished);
    pthread_mutex_unlock(&workers->lock);
    return items;
}

void repl__pool_deliver(repl__pool *workers)
{
    for (repl__pool_item *item = repl__pool_collect(workers), *next = NULL; item; item = next) {
        next = item->next;
        item->finish(item);
    }
}

/* Recovers a data directory on a pool of threads, and prints the progress. The main thread owns the
 * engine; the others only run jobs. Pointers pass through pipes, which also order memory.
 *
 *     recovery_threads DIR
 */
#include <librepl/repl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define THREADS 4

static int to_pool[2], from_pool[2];

static int pass(const int *pipe_ends, repl_job *job)
{
    return write(pipe_ends[1], &job, sizeof job) == sizeof job;
}

static repl_job *receive(const int *pipe_ends)
{
    repl_job *job = NULL;
    return read(pipe_ends[0], &job, sizeof job) == sizeof job ? job : NULL;
}

static void *work(void *unused)
{
    for (repl_job *job; (job = receive(to_pool));) {
        repl_job_run(job);
        pass(from_pool, job);
    }
    return unused;
}

/* Keeps the pool busy until the engine has no more work. */
static void run_jobs(repl_engine *engine)
{
    for (int running = 0;; running--) {
        for (repl_job *job; running < THREADS && (job = repl_engine_take_job(engine));)
            running += pass(to_pool, job);
        if (!running)
            return;
        repl_engine_finish_job(engine, receive(from_pool), NULL);
    }
}

static int show(void *user, const repl_store *store, const repl_progress *progress)
{
    (void)user;
    (void)store;
    printf("%llu of %llu bytes, %llu logs left\n", (unsigned long long)progress->bytes_done,
           (unsigned long long)progress->bytes_total, (unsigned long long)progress->logs_remaining);
    return 0;
}

/* A damaged partition goes offline, and does not fail the open. */
static int check_partitions(const repl_store *store, repl_error *err)
{
    repl_store_partition partition = {.size = sizeof partition};
    int rc = 0;
    for (size_t i = 0; !rc || rc == REPL_EAGAIN; i++)
        if (!(rc = repl_store_partition_at(store, i, &partition, err)))
            rc = repl_log_status(partition.log, err);
    return rc == REPL_EEND ? 0 : rc;
}

static int recover(repl_engine *engine, const char *dir, repl_error *err)
{
    repl_store_options options = {.size = sizeof options, .progress = show};
    repl_store *store = NULL;
    options.flags = REPL_STORE_RECOVER_ONLY;
    int rc = repl_engine_set(engine, "num.recovery.threads.per.data.dir", "4", err);
    if (!rc)
        rc = repl_store_open(engine, dir, &options, &store, err);
    while (!rc && (rc = repl_store_status(store, err)) == REPL_EAGAIN) {
        run_jobs(engine);
        rc = 0;
    }
    if (!rc && !(rc = check_partitions(store, err)))
        while ((rc = repl_store_stop(store, err)) == REPL_EAGAIN)
            run_jobs(engine);
    repl_store_close(store, NULL);
    run_jobs(engine);
    return rc;
}

int main(int argc, char **argv)
{
    repl_env env = {.size = sizeof env, .flags = REPL_ENV_HOST_JOBS};
    repl_error err = {.size = sizeof err, .message = "usage: recovery_threads DIR"};
    repl_engine *engine = NULL;
    pthread_t threads[THREADS];
    if (pipe(to_pool) || pipe(from_pool))
        return 1;
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, work, NULL))
            return 1;

    int failed =
        argc != 2 || repl_engine_new(&env, &engine, &err) || recover(engine, argv[1], &err);
    if (failed)
        fprintf(stderr, "%s\n", err.message);
    repl_engine_free(engine);
    close(to_pool[1]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return failed;
}

/* A node on librepl-host. It prints its address, and serves until SIGTERM.
 *
 *     host_driver thread DIR SETTINGS   on its own thread, while others post work to it
 *     host_driver nested DIR SETTINGS   inside a loop that waits for one descriptor, with no
 * timeout
 */
#include <librepl/host.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define POSTERS 4
#define POSTS 2000

static repl_host *host;
static repl_error err = {.size = sizeof err};
static int posts_run;
static int signal_pipe[2];

static void check(int rc)
{
    if (!rc)
        return;
    fprintf(stderr, "error: %s\n", err.message);
    repl_host_close(host, NULL);
    exit(1);
}

/* Neither count has a lock, so both are right only if one thread runs all the work. */
static void count_post(void *own_count)
{
    ++*(int *)own_count;
    posts_run++;
}

static void post_again_and_wait(void *own_count)
{
    if (repl_host_post(host, count_post, own_count, REPL_HOST_WAIT, NULL) ||
        repl_host_close(host, NULL) != REPL_EMISUSE)
        abort();
}

static void *post_many(void *unused)
{
    int own_count = 0;
    for (int i = 1; i < POSTS; i++)
        if (repl_host_post(host, count_post, &own_count, 0, NULL))
            abort();
    if (repl_host_post(host, post_again_and_wait, &own_count, REPL_HOST_WAIT, NULL) ||
        own_count != POSTS)
        abort();
    return unused;
}

static void run_on_thread(const char *dir, const char *settings)
{
    check(repl_host_serve(dir, settings, &host, &err));
    pthread_t posters[POSTERS];
    for (int i = 0; i < POSTERS; i++)
        if (pthread_create(&posters[i], NULL, post_many, NULL))
            abort();
    for (int i = 0; i < POSTERS; i++)
        pthread_join(posters[i], NULL);
    if (posts_run != POSTERS * POSTS || repl_host_turn(host, 0, NULL) != REPL_EMISUSE)
        abort();
    printf("address %s\n", repl_host_address(host, NULL));
    while (poll(&(struct pollfd){.fd = signal_pipe[0], .events = POLLIN}, 1, -1) < 1)
        continue;
}

static void stop(void *unused)
{
    (void)unused;
    check(repl_host_watch(host, signal_pipe[0], 0, NULL, NULL, &err));
    repl_host_stop(host);
}

static void run_nested(const char *dir, const char *settings)
{
    repl_host_options options = {.size = sizeof options, .settings = settings};
    int32_t fd = -1;
    check(repl_host_new(&options, &host, &err));
    check(repl_host_open_node(host, dir, NULL, &err));
    check(repl_host_watch(host, signal_pipe[0], REPL_HOST_READABLE, stop, NULL, &err));
    check(repl_host_descriptor(host, &fd, &err));
    printf("address %s\n", repl_host_address(host, NULL));
    int rc = 0;
    long turns = 0;
    for (; !rc; turns++)
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1) == 1)
            rc = repl_host_turn(host, 0, &err);
    check(rc == REPL_EEND ? 0 : rc);
    printf("turns %ld\n", turns);
}

static void on_signal(int number)
{
    (void)number;
    if (write(signal_pipe[1], "", 1) < 0)
        _exit(1);
}

int main(int argc, char **argv)
{
    if (argc != 4 || pipe(signal_pipe))
        return 2;
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGTERM, on_signal);
    if (strcmp(argv[1], "thread") == 0)
        run_on_thread(argv[2], argv[3]);
    else
        run_nested(argv[2], argv[3]);
    int rc = repl_host_close(host, &err);
    host = NULL;
    check(rc);
    return 0;
}

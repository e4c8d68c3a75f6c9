#include "forks.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct held_lock {
    struct held_lock *next;
    int fd;
} held_lock;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static held_lock *held;
static unsigned depth;
static repl_fs hooks;

static void before_fork(void)
{
    pthread_mutex_lock(&mutex);
}

static void in_parent(void)
{
    pthread_mutex_unlock(&mutex);
}

/* Otherwise a worker that outlives a killed parent would keep the directory locked. */
static void in_child(void)
{
    for (; held; held = held->next)
        close(held->fd);
    depth++;
    pthread_mutex_unlock(&mutex);
}

static int lock_file(void *user, int64_t file)
{
    held_lock *lock = malloc(sizeof *lock);
    int failure = lock ? repl_fs_posix()->lock_file(user, file) : ENOMEM;
    if (failure) {
        free(lock);
        return failure;
    }
    pthread_mutex_lock(&mutex);
    *lock = (held_lock){held, repl_fs_posix()->descriptor(user, file)};
    held = lock;
    pthread_mutex_unlock(&mutex);
    return 0;
}

/* A child that has not run yet, or is on its way to an exec, still shares the lock. */
static void unlock(int fd)
{
#ifdef F_OFD_SETLK
    (void)fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK, .l_whence = SEEK_SET});
#else
    (void)fd;
#endif
}

static int close_file(void *user, int64_t file)
{
    int fd = repl_fs_posix()->descriptor(user, file);
    pthread_mutex_lock(&mutex);
    for (held_lock **place = &held; *place;) {
        held_lock *lock = *place;
        if (lock->fd == fd) {
            unlock(fd);
            *place = lock->next;
            free(lock);
        } else {
            place = &lock->next;
        }
    }
    pthread_mutex_unlock(&mutex);
    return repl_fs_posix()->close_file(user, file);
}

static void set_up(void)
{
    hooks = *repl_fs_posix();
    hooks.lock_file = lock_file;
    hooks.close_file = close_file;
    if (pthread_atfork(before_fork, in_parent, in_child))
        abort();
}

const repl_fs *repl__forks_fs(void)
{
    pthread_once(&once, set_up);
    return &hooks;
}

unsigned repl__forks_depth(void)
{
    return depth;
}

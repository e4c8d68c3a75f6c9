#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define COMPLAINTS_PER_SECOND 10

void repl__host_error(repl_error *err, int code, int os_errno, const char *format, ...)
{
    if (!err)
        return;
    repl_error made = {
        .size = sizeof made, .code = code, .os_errno = os_errno, .offset = -1, .position = -1};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(made.message, sizeof made.message, format, arguments);
    va_end(arguments);
    size_t length = strlen(made.message);
    if (os_errno)
        (void)snprintf(made.message + length, sizeof made.message - length, ": %s",
                       strerror(os_errno));
    *err = made;
}

int repl__host_struct_in(void *whole, size_t size, const void *given, const char *name,
                         repl_error *err)
{
    uint32_t given_size = (uint32_t)size;
    memset(whole, 0, size);
    if (given) {
        memcpy(&given_size, given, sizeof given_size);
        if (given_size < 2 * sizeof given_size)
            return host_fail(err, REPL_EINVAL, "the size of %s is not set", name);
        for (size_t at = size; at < given_size; at++)
            if (((const uint8_t *)given)[at])
                return host_fail(err, REPL_EINVAL, "%s has fields that this release lacks", name);
        memcpy(whole, given, given_size < size ? given_size : size);
    }
    given_size = (uint32_t)size;
    memcpy(whole, &given_size, sizeof given_size);
    return 0;
}

void repl__report(repl__reporter *out, int32_t level, const char *format, ...)
{
    if (!out->message)
        return;
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    out->message(out->user, level, text);
}

void repl__report_closing(repl__reporter *out, const char *host, int32_t port, const char *problem)
{
    int64_t now_ms = repl__host_now_ms();
    if (now_ms - out->window_start_ms >= 1000) {
        out->window_start_ms = now_ms;
        out->complaints_in_window = 0;
    }
    if (out->complaints_in_window++ < COMPLAINTS_PER_SECOND)
        repl__report(out, REPL_LEVEL_WARNING, "closing the connection with %s port %d: %s", host,
                     (int)port, problem);
}

int repl__host_setting(const repl_engine *engine, const char *name, char **value, repl_error *err)
{
    int rc = REPL_ELIMIT;
    for (size_t capacity = 256; rc == REPL_ELIMIT; capacity *= 8) {
        *value = malloc(capacity);
        rc = *value ? repl_engine_get(engine, name, *value, capacity, err) : host_fail_memory(err);
        if (rc) {
            free(*value);
            *value = NULL;
        }
    }
    return rc;
}

bool repl__host_has_setting(const repl_engine *engine, const char *name)
{
    char empty[1];
    return repl_engine_get(engine, name, empty, sizeof empty, NULL) == REPL_ELIMIT;
}

int repl__host_each_item(const repl_engine *engine, const char *name,
                         int (*use)(void *context, const char *item, repl_error *err),
                         void *context, repl_error *err)
{
    char *list = NULL;
    int rc = repl__host_setting(engine, name, &list, err);
    char *rest = NULL;
    for (char *item = rc ? NULL : strtok_r(list, HOST_LIST_SEPARATORS, &rest); item && !rc;
         item = strtok_r(NULL, HOST_LIST_SEPARATORS, &rest))
        rc = use(context, item, err);
    free(list);
    return rc;
}

int64_t repl__host_number(const repl_engine *engine, const char *name)
{
    char text[32] = "";
    (void)repl_engine_get(engine, name, text, sizeof text, NULL);
    return strtoll(text, NULL, 10);
}

int repl__host_read_file(const char *path, size_t most_bytes, char **bytes, size_t *length)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return errno;
    /* Pages that are not read into are never touched. */
    char *room = malloc(most_bytes + 1);
    *length = room ? fread(room, 1, most_bytes + 1, file) : 0;
    int failure = !room ? ENOMEM : ferror(file) ? errno : *length > most_bytes ? EFBIG : 0;
    (void)fclose(file);
    if (failure || !room) {
        free(room);
        return failure;
    }
    room[*length] = '\0';
    *bytes = room;
    return 0;
}

int64_t repl__host_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Linux sets both flags in the call that makes a descriptor, so that no fork comes between. */
#ifdef HOST_ON_LINUX
int repl__socket_open(int family)
{
    return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int repl__socket_accept(int listening_fd, struct sockaddr_storage *from)
{
    socklen_t length = sizeof *from;
    return accept4(listening_fd, (struct sockaddr *)from, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

static int open_pipe(int ends[2])
{
    return pipe2(ends, O_NONBLOCK | O_CLOEXEC);
}
#else
/* Neither call can fail on a descriptor that has just been made. */
static int with_flags(int fd)
{
    if (fd >= 0) {
        (void)fcntl(fd, F_SETFD, FD_CLOEXEC);
        (void)fcntl(fd, F_SETFL, O_NONBLOCK);
    }
    return fd;
}

int repl__socket_open(int family)
{
    return with_flags(socket(family, SOCK_STREAM, 0));
}

int repl__socket_accept(int listening_fd, struct sockaddr_storage *from)
{
    socklen_t length = sizeof *from;
    return with_flags(accept(listening_fd, (struct sockaddr *)from, &length));
}

static int open_pipe(int ends[2])
{
    return pipe(ends) || with_flags(ends[0]) < 0 || with_flags(ends[1]) < 0;
}
#endif

void repl__socket_send_at_once(int fd)
{
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

void repl__descriptor_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

int repl__bell_open(repl__bell *bell)
{
    int ends[2];
    if (open_pipe(ends))
        return errno;
    *bell = (repl__bell){ends[0], ends[1]};
    return 0;
}

void repl__bell_ring(const repl__bell *bell)
{
    /* A full pipe is ringing already. A signal handler must leave errno as it was. */
    int before = errno;
    if (write(bell->write_fd, "", 1) < 0)
        errno = before;
}

void repl__bell_silence(const repl__bell *bell)
{
    char rings[256];
    while (read(bell->read_fd, rings, sizeof rings) == (ssize_t)sizeof rings)
        continue;
}

void repl__bell_close(repl__bell *bell)
{
    repl__descriptor_close(&bell->read_fd);
    repl__descriptor_close(&bell->write_fd);
}

/* What every part of librepl-host needs: errors, messages, settings and descriptors. */
#ifndef HOST_SUPPORT_H
#define HOST_SUPPORT_H

#include <librepl/host.h>
#include <stdbool.h>
#include <sys/socket.h>

/* REPL_HOST_POLL leaves out all that only Linux has. */
#if defined(__linux__) && !defined(REPL_HOST_POLL)
#define HOST_ON_LINUX
#endif

#define HOST_PRINTF(text, first) __attribute__((format(printf, text, first)))
#define HOST_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define HOST_LIST_SEPARATORS ", \t"

/* err may be NULL. With an os_errno, its text follows the message. */
void repl__host_error(repl_error *err, int code, int os_errno, const char *format, ...)
    HOST_PRINTF(4, 5);
/* These yield the code. They are macros so that analyzers can see that it is not 0. */
#define host_fail(err, code, ...) (repl__host_error(err, code, 0, __VA_ARGS__), (code))
#define host_fail_os(err, os_errno, ...)                                                           \
    (repl__host_error(err, REPL_EIO, os_errno, __VA_ARGS__), REPL_EIO)
#define host_fail_memory(err) host_fail(err, REPL_ENOMEM, "out of memory")
#define host_fail_value(err, name, value, problem)                                                 \
    host_fail(err, REPL_EINVAL, "%s is \"%.200s\": %s", name, value, problem)

/* Copies a caller's growable struct, which may be NULL, into a whole one. */
int repl__host_struct_in(void *whole, size_t size, const void *given, const char *name,
                         repl_error *err);

/* Where messages go. */
typedef struct repl__reporter {
    void (*message)(void *user, int32_t level, const char *text); /* May be NULL. */
    void *user;
    int64_t window_start_ms;
    unsigned complaints_in_window;
} repl__reporter;

void repl__report(repl__reporter *out, int32_t level, const char *format, ...) HOST_PRINTF(3, 4);
/* A warning about one connection. Only a few pass each second, as clients decide how many. */
void repl__report_closing(repl__reporter *out, const char *host, int32_t port, const char *problem);

/* The caller frees *value, which is NULL after a failure. */
int repl__host_setting(const repl_engine *engine, const char *name, char **value, repl_error *err);
bool repl__host_has_setting(const repl_engine *engine, const char *name);
/* Calls use with each item of a setting that is a list, until it fails. */
int repl__host_each_item(const repl_engine *engine, const char *name,
                         int (*use)(void *context, const char *item, repl_error *err),
                         void *context, repl_error *err);
/* Of a setting that is a number. */
int64_t repl__host_number(const repl_engine *engine, const char *name);

/* Returns 0 or an errno value. A NUL follows the bytes, which the caller frees. */
int repl__host_read_file(const char *path, size_t most_bytes, char **bytes, size_t *length);

int64_t repl__host_now_ms(void);

/* Both give a descriptor that is non-blocking and closed on exec, or -1 with errno set. */
int repl__socket_open(int family);
int repl__socket_accept(int listening_fd, struct sockaddr_storage *from);
/* Turns off the delay by which TCP gathers small writes. */
void repl__socket_send_at_once(int fd);
/* Closes it unless it is -1, and makes it so. */
void repl__descriptor_close(int *fd);

/* A pipe by which any thread, or a signal handler, ends a wait. */
typedef struct repl__bell {
    int read_fd, write_fd;
} repl__bell;

#define HOST_NO_BELL ((repl__bell){-1, -1})

int repl__bell_open(repl__bell *bell); /* Returns 0 or an errno value. */
void repl__bell_ring(const repl__bell *bell);
void repl__bell_silence(const repl__bell *bell);
void repl__bell_close(repl__bell *bell);

#endif

/* Runs a profile's credential_process. popen would have no deadline, and would pass on the worker
 * thread's blocked signals. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "credentials.h"

#define PATIENCE_MS 60000
#define LOOK_UP_MS 20

extern char **environ; /* NOLINT(readability-redundant-declaration): only glibc declares it. */

/* Its standard error is dropped, as that may show secrets. Returns 0 or an errno value. */
static int spawn(const char *command, int output_fd, pid_t *child)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigset_t ignored;
    sigemptyset(&none);
    sigemptyset(&ignored);
    sigaddset(&ignored, SIGPIPE);
    int failure = posix_spawn_file_actions_init(&files);
    if (failure)
        return failure;
    if (!(failure = posix_spawnattr_init(&attributes))) {
        char *words[] = {"sh", "-c", (char *)command, NULL};
        posix_spawnattr_setsigmask(&attributes, &none);
        posix_spawnattr_setsigdefault(&attributes, &ignored);
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                                  POSIX_SPAWN_SETPGROUP);
        if (!(failure = posix_spawn_file_actions_adddup2(&files, output_fd, STDOUT_FILENO)) &&
            !(failure = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null",
                                                         O_RDONLY, 0)) &&
            !(failure = posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null",
                                                         O_WRONLY, 0)))
            failure = posix_spawn(child, "/bin/sh", &files, &attributes, words, environ);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

/* Returns why the child has to be ended, or NULL once it has exited. */
static const char *collect(pid_t child, int fd, char *document, const atomic_bool *gives_up,
                           int *status)
{
    int64_t deadline_ms = repl__host_now_ms() + PATIENCE_MS;
    struct pollfd output = {.fd = fd, .events = POLLIN};
    for (size_t length = 0; !atomic_load(gives_up) && repl__host_now_ms() < deadline_ms;) {
        (void)poll(&output, 1, output.fd < 0 ? 1 : LOOK_UP_MS);
        /* A program that ignores SIGCHLD gets no status. */
        bool has_exited = waitpid(child, status, WNOHANG) != 0;
        ssize_t got = 0;
        while ((got = read(fd, document + length, S3_MOST_DOCUMENT_BYTES - 1 - length)) > 0)
            length += (size_t)got;
        if (has_exited)
            return NULL;
        if (length == S3_MOST_DOCUMENT_BYTES - 1)
            return "printed over 64 KiB";
        if (got == 0)
            output.fd = -1;
    }
    return "did not end within a minute";
}

int repl__s3_run_process(const char *command, char *document, const atomic_bool *gives_up,
                         repl_error *err)
{
    repl__bell pipe_ends = HOST_NO_BELL;
    pid_t child = 0;
    int status = 0;
    int failure = repl__bell_open(&pipe_ends);
    if (!failure)
        failure = fcntl(pipe_ends.write_fd, F_SETFL, 0)
                      ? errno
                      : spawn(command, pipe_ends.write_fd, &child);
    repl__descriptor_close(&pipe_ends.write_fd);
    const char *problem =
        failure ? NULL : collect(child, pipe_ends.read_fd, document, gives_up, &status);
    repl__bell_close(&pipe_ends);
    if (failure)
        return host_fail_os(err, failure, "cannot run credential_process");
    if (problem) {
        kill(-child, SIGKILL);
        (void)waitpid(child, NULL, 0);
        return host_fail(err, REPL_EIO, "credential_process %s", problem);
    }
    if (status == 0)
        return 0;
    return host_fail(err, REPL_EIO,
                     "credential_process ended with %s %d; run it by hand to see why",
                     WIFEXITED(status) ? "status" : "signal",
                     WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
}

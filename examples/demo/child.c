#include "child.h"

#include <errno.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <librepl/node.h>

#define FIXED_WORDS 5
#define MOST_WORDS 32
#define POLL_MICROSECONDS 2000

void die(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    print_line(stderr, "demo: %s", text);
    exit(1);
}

static pid_t spawn(const char *const *words)
{
    pid_t pid = fork();
    if (pid < 0)
        die("cannot start %s: %s", words[0], strerror(errno));
    if (pid > 0)
        return pid;
    /* However the demo ends, it leaves no server behind. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execvp(words[0], (char *const *)words);
    print_line(stderr, "demo: cannot run %s: %s", words[0], strerror(errno));
    _exit(1);
}

void run_command(const char *const *words)
{
    int status = 0;
    if (waitpid(spawn(words), &status, 0) < 0 || status != 0)
        die("%s failed", words[0]);
}

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
}

/* Picks one if *port is 0. It stays reserved while the socket is open, yet repld can bind it too.
 */
static int reserve_port(int *port)
{
    int on = 1;
    struct sockaddr_in address = loopback(*port);
    socklen_t length = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) ||
        bind(fd, (struct sockaddr *)&address, length) ||
        getsockname(fd, (struct sockaddr *)&address, &length))
        die("cannot find a free port: %s", strerror(errno));
    *port = ntohs(address.sin_port);
    return fd;
}

void server_poll(server *self)
{
    static const char request[] = "GET /metrics HTTP/1.0\r\n\r\n";
    usleep(POLL_MICROSECONDS);
    if (waitpid(self->pid, NULL, WNOHANG) != 0)
        die("repld has ended");
    struct sockaddr_in address = loopback(self->metrics_port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        die("cannot open a socket: %s", strerror(errno));
    size_t length = 0;
    ssize_t done = connect(fd, (struct sockaddr *)&address, sizeof address);
    if (done == 0)
        done = send(fd, request, strlen(request), MSG_NOSIGNAL);
    while (done > 0) {
        if (length + 1 >= self->page_capacity) {
            self->page_capacity = 2 * length + BUFSIZ;
            self->page = realloc(self->page, self->page_capacity);
        }
        if (!self->page)
            die("out of memory");
        done = recv(fd, self->page + length, self->page_capacity - 1 - length, 0);
        length += done > 0 ? (size_t)done : 0;
        self->page[length] = '\0';
    }
    close(fd);
}

int64_t server_metric(const server *self, const char *name)
{
    size_t length = strlen(name);
    int64_t sum = 0;
    for (const char *at = self->page ? strstr(self->page, name) : NULL; at;
         at = strstr(at + length, name)) {
        const char *value = strchr(at, ' ');
        if (at[-1] == '\n' && (at[length] == ' ' || at[length] == '{') && value)
            sum += strtoll(value, NULL, 10);
    }
    return sum;
}

void server_start(server *self, const char *program, const char *dir, const char *const *flags)
{
    int reserved[] = {reserve_port(&self->port), reserve_port(&self->metrics_port)};
    char listen[64];
    char metrics[64];
    (void)snprintf(listen, sizeof listen, "--listen=127.0.0.1:%d", self->port);
    (void)snprintf(metrics, sizeof metrics, "--metrics=127.0.0.1:%d", self->metrics_port);
    const char *words[MOST_WORDS] = {program, "--dir", dir, listen, metrics};
    for (size_t i = 0; flags[i] && FIXED_WORDS + i < MOST_WORDS - 1; i++)
        words[FIXED_WORDS + i] = flags[i];
    self->pid = spawn(words);
    while (server_metric(self, "repl_state") != REPL_NODE_RUNNING)
        server_poll(self);
    close(reserved[0]);
    close(reserved[1]);
}

void server_end(server *self, int signal)
{
    int status = 0;
    if (kill(self->pid, signal) || waitpid(self->pid, &status, 0) < 0 ||
        (signal == SIGTERM && status != 0))
        die("repld did not stop cleanly");
    free(self->page);
    *self = (server){.port = self->port, .metrics_port = self->metrics_port};
}

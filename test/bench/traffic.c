/* Loopback traffic for the driver. Each command prints its figures on one line.
 *
 *   traffic produce PORT REQUEST ERROR_AT CONNECTIONS SECONDS
 *     Each connection repeats the Produce request in the file, one at a time, and checks the error
 *     code at that place in the reply. Prints the replies, their rate, and the 99th percentile
 *     in microseconds.
 *   traffic pipeline PORT REQUEST IN_FLIGHT SECONDS
 *     One connection repeats the request, with that many unanswered. Prints the replies and their
 *     rate.
 *   traffic probe PORT REQUEST ERROR_AT PID
 *     One connection repeats the request, with a pause of a millisecond, from the line "started"
 *     until its input ends. Prints the longest wait, and the most CPU time that the process's main
 *     thread used during one, in milliseconds.
 *   traffic send FILE
 *     Sends the file with sendfile(2). Prints the sender's CPU seconds.
 *   traffic copy FILE TARGET
 *     The same, and the receiver writes it to the target. Prints the seconds until it is done.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/bench.h"

#define PIECE_BYTES (1 << 20)
#define MOST_CONNECTIONS 64
#define MOST_REPLIES (1 << 22)

typedef struct producer {
    int fd;
    double sent_at;
} producer;

static uint8_t piece[PIECE_BYTES];

static long number_of(const char *text)
{
    return strtol(text, NULL, 10);
}

static struct sockaddr_in loopback(long port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static int dial(long port)
{
    struct sockaddr_in address = loopback(port);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    int on = 1;
    BENCH_CHECK(fd >= 0 && !connect(fd, (struct sockaddr *)&address, sizeof address));
    BENCH_CHECK(!setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on));
    return fd;
}

static void send_request(producer *self, ssize_t length)
{
    self->sent_at = bench_seconds();
    BENCH_CHECK(write(self->fd, piece, (size_t)length) == length);
}

/* Returns the seconds since the request. */
static double receive_reply(const producer *self, size_t error_at)
{
    uint8_t reply[4096];
    size_t have = 0;
    while (have < 4 || have < 4U + 256U * reply[2] + reply[3]) {
        ssize_t length = read(self->fd, reply + have, sizeof reply - have);
        BENCH_CHECK(length > 0);
        have += (size_t)length;
    }
    BENCH_CHECK(error_at + 2 <= have && reply[error_at] == 0 && reply[error_at + 1] == 0);
    return bench_seconds() - self->sent_at;
}

static int compare_floats(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static void produce(long port, const char *path, size_t error_at, long count, double seconds)
{
    static float waits[MOST_REPLIES + MOST_CONNECTIONS];
    producer producers[MOST_CONNECTIONS];
    int fd = open(path, O_RDONLY);
    BENCH_CHECK(fd >= 0 && count >= 1 && count <= MOST_CONNECTIONS);
    ssize_t length = read(fd, piece, sizeof piece);
    int poller = epoll_create1(0);
    for (long i = 0; i < count; i++) {
        producers[i].fd = dial(port);
        struct epoll_event wanted = {EPOLLIN, {.ptr = &producers[i]}};
        BENCH_CHECK(!epoll_ctl(poller, EPOLL_CTL_ADD, producers[i].fd, &wanted));
    }
    double start = bench_seconds();
    for (long i = 0; i < count; i++)
        send_request(&producers[i], length);
    size_t replies = 0;
    while (count > 0) {
        struct epoll_event ready[MOST_CONNECTIONS];
        int ready_count = epoll_wait(poller, ready, MOST_CONNECTIONS, -1);
        for (int i = 0; i < ready_count; i++) {
            waits[replies++] = (float)receive_reply(ready[i].data.ptr, error_at);
            if (replies < MOST_REPLIES && bench_seconds() - start < seconds)
                send_request(ready[i].data.ptr, length);
            else
                count--;
        }
    }
    double rate = (double)replies / (bench_seconds() - start);
    qsort(waits, replies, sizeof *waits, compare_floats);
    printf("%zu %g %g\n", replies, rate, 1e6 * waits[replies * 99 / 100]);
}

/* The replies are small, so the server never waits for this side to read while it writes. */
static void pipeline(long port, const char *path, long in_flight, double seconds)
{
    static uint8_t request[2 * PIECE_BYTES];
    int file = open(path, O_RDONLY);
    BENCH_CHECK(file >= 0);
    ssize_t length = read(file, request, sizeof request);
    BENCH_CHECK(length > 0 && (size_t)length < sizeof request);
    int fd = dial(port);
    FILE *replies = fdopen(fd, "r");
    BENCH_CHECK(replies != NULL);
    double start = bench_seconds();
    long sent = 0;
    long answered = 0;
    do {
        for (; sent - answered < in_flight && bench_seconds() - start < seconds; sent++)
            BENCH_CHECK(write(fd, request, (size_t)length) == length);
        uint32_t size;
        BENCH_CHECK(fread(&size, sizeof size, 1, replies) == 1 && ntohl(size) <= sizeof piece);
        BENCH_CHECK(fread(piece, ntohl(size), 1, replies) == 1);
    } while (++answered < sent || bench_seconds() - start < seconds);
    printf("%ld %g\n", answered, (double)answered / (bench_seconds() - start));
    BENCH_CHECK(!fclose(replies));
}

static double thread_cpu_seconds(int schedstat)
{
    char text[80] = {0};
    BENCH_CHECK(pread(schedstat, text, sizeof text - 1, 0) > 0);
    return strtod(text, NULL) / 1e9;
}

static void probe(long port, const char *path, size_t error_at, long pid)
{
    char stat_path[64];
    (void)snprintf(stat_path, sizeof stat_path, "/proc/%ld/schedstat", pid);
    int schedstat = open(stat_path, O_RDONLY);
    int fd = open(path, O_RDONLY);
    BENCH_CHECK(schedstat >= 0 && fd >= 0);
    ssize_t length = read(fd, piece, sizeof piece);
    producer self = {.fd = dial(port)};
    send_request(&self, length);
    receive_reply(&self, error_at);
    BENCH_CHECK(puts("started") >= 0 && !fflush(stdout));
    double worst_wait = 0;
    double worst_cpu = 0;
    for (struct pollfd input = {STDIN_FILENO, POLLIN, 0}; poll(&input, 1, 1) == 0;) {
        double cpu_before = thread_cpu_seconds(schedstat);
        send_request(&self, length);
        double wait = receive_reply(&self, error_at);
        double cpu = thread_cpu_seconds(schedstat) - cpu_before;
        worst_wait = wait > worst_wait ? wait : worst_wait;
        worst_cpu = cpu > worst_cpu ? cpu : worst_cpu;
    }
    BENCH_CHECK(worst_wait > 0);
    printf("%g %g\n", 1e3 * worst_wait, 1e3 * worst_cpu);
}

static void receive_file(long port, off_t expected, const char *target)
{
    int from = dial(port);
    int to = target ? open(target, O_WRONLY | O_CREAT | O_EXCL, 0644) : -1;
    ssize_t length;
    while ((length = read(from, piece, sizeof piece)) > 0) {
        BENCH_CHECK(!target || write(to, piece, (size_t)length) == length);
        expected -= length;
    }
    BENCH_CHECK(expected == 0);
}

static void send_file(const char *path, const char *target)
{
    struct sockaddr_in address = loopback(0);
    socklen_t address_length = sizeof address;
    int door = socket(AF_INET, SOCK_STREAM, 0);
    int file = open(path, O_RDONLY);
    BENCH_CHECK(door >= 0 && file >= 0);
    BENCH_CHECK(!bind(door, (struct sockaddr *)&address, sizeof address) && !listen(door, 1));
    BENCH_CHECK(!getsockname(door, (struct sockaddr *)&address, &address_length));
    off_t length = lseek(file, 0, SEEK_END);
    pid_t receiver = fork();
    BENCH_CHECK(receiver >= 0);
    if (receiver == 0) {
        receive_file(ntohs(address.sin_port), length, target);
        return;
    }
    int fd = accept(door, NULL, NULL);
    double start = bench_seconds();
    double cpu_start = bench_cpu_seconds();
    for (off_t position = 0; position < length;)
        BENCH_CHECK(sendfile(fd, file, &position, PIECE_BYTES) > 0);
    double cpu_seconds = bench_cpu_seconds() - cpu_start;
    int status;
    BENCH_CHECK(!close(fd) && waitpid(receiver, &status, 0) == receiver && status == 0);
    printf("%g\n", target ? bench_seconds() - start : cpu_seconds);
}

int main(int argc, char **argv)
{
    if (argc == 7 && strcmp(argv[1], "produce") == 0) {
        produce(number_of(argv[2]), argv[3], (size_t)number_of(argv[4]), number_of(argv[5]),
                strtod(argv[6], NULL));
    } else if (argc == 6 && strcmp(argv[1], "pipeline") == 0) {
        pipeline(number_of(argv[2]), argv[3], number_of(argv[4]), strtod(argv[5], NULL));
    } else if (argc == 6 && strcmp(argv[1], "probe") == 0) {
        probe(number_of(argv[2]), argv[3], (size_t)number_of(argv[4]), number_of(argv[5]));
    } else if (argc == 3 && strcmp(argv[1], "send") == 0) {
        send_file(argv[2], NULL);
    } else {
        BENCH_CHECK(argc == 4 && strcmp(argv[1], "copy") == 0);
        send_file(argv[2], argv[3]);
    }
    return 0;
}

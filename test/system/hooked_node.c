/* A node like repld, whose file hooks let a test see its syncs and slow down its disk.
 *
 *     hooked_node DIR --follow HOST:PORT   prints each segment sync, and each new durable offset
 *     hooked_node DIR --lead PORT GATE     reads under DIR/slow-0 block while the file GATE exists
 */
#include <inttypes.h>
#include <librepl/node.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "common/loop.h"

#define THREADS 2
#define MOST_PARTITIONS 16
#define PATH_BYTES 4096

static const char *gate;
static repl_node *node;
static loop *io;
static repl_error err = {.size = sizeof err};

static void check(int rc)
{
    if (!rc)
        return;
    (void)fprintf(stderr, "error: %s\n", err.message);
    exit(1);
}

static void find_path(void *user, int64_t file, char *path)
{
    char link[64];
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", repl_fs_posix()->descriptor(user, file));
    ssize_t length = readlink(link, path, PATH_BYTES - 1);
    path[length > 0 ? length : 0] = '\0';
}

static bool is_segment(const char *path)
{
    const char *suffix = strrchr(path, '.');
    return suffix && !strcmp(suffix, ".log");
}

/* A kill may fall between the sync and its report, so the attempt is printed too. */
static int sync_file(void *user, int64_t file)
{
    char path[PATH_BYTES];
    uint64_t length = 0;
    find_path(user, file, path);
    repl_fs_posix()->file_length(user, file, &length);
    if (is_segment(path))
        printf("syncing %" PRIu64 " %s\n", length, path);
    int failure = repl_fs_posix()->sync_file(user, file);
    if (is_segment(path) && !failure)
        printf("synced %" PRIu64 " %s\n", length, path);
    return failure;
}

static bool is_slow(void *user, int64_t file)
{
    if (!gate || access(gate, F_OK) != 0)
        return false;
    char path[PATH_BYTES];
    find_path(user, file, path);
    return is_segment(path) && strstr(path, "/slow-0/");
}

static int is_cached(void *user, int64_t file, uint64_t position)
{
    (void)position;
    return !is_slow(user, file);
}

static int read_at(void *user, int64_t file, uint64_t position, void *data, size_t length,
                   size_t *done)
{
    if (is_slow(user, file))
        puts("blocked");
    while (is_slow(user, file))
        usleep(1000);
    return repl_fs_posix()->read_at(user, file, position, data, length, done);
}

static void report_durable_offsets(void)
{
    static int64_t reported[MOST_PARTITIONS];
    repl_node_partition now = {.size = sizeof now};
    for (size_t i = 0; i < MOST_PARTITIONS && !repl_node_partition_at(node, i, &now, NULL); i++) {
        if (now.durable_offset != reported[i] && now.durable_offset > 0)
            printf("durable %" PRId64 " %s-%" PRId32 "\n", now.durable_offset, now.topic,
                   now.partition);
        reported[i] = now.durable_offset;
    }
}

static void on_caller(loop_watch *watch, uint32_t events)
{
    (void)events;
    int fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK);
    repl_conn *conn = NULL;
    check(repl_node_accept(node, NULL, 0, 0, NULL, &conn, &err));
    loop_adopt(io, fd, conn);
}

static void listen_on(int32_t port)
{
    static loop_watch door = {.ready = on_caller};
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    door.fd = socket(AF_INET, SOCK_STREAM, 0);
    if (door.fd < 0 || bind(door.fd, (struct sockaddr *)&address, sizeof address) ||
        listen(door.fd, SOMAXCONN) || loop_watch_set(io, &door, EPOLLIN)) {
        perror("listen");
        exit(1);
    }
}

static repl_engine *make_engine(void)
{
    repl_fs fs = *repl_fs_posix();
    fs.sync_file = sync_file;
    fs.is_cached = is_cached;
    fs.read_at = read_at;
    repl_env env = {.size = sizeof env, .flags = REPL_ENV_HOST_JOBS, .fs = &fs};
    repl_engine *engine = NULL;
    check(repl_engine_new(&env, &engine, &err));
    check(repl_engine_set(engine, "repl.sync.interval.ms", "5", &err));
    check(repl_engine_set(engine, "segment.bytes", "1000000", &err));
    check(repl_engine_set(engine, "replica.fetch.max.bytes", "4000", &err));
    check(repl_engine_set(engine, "retry.backoff.ms", "1", &err));
    return engine;
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    (void)setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    bool follows = !strcmp(argv[2], "--follow");
    gate = follows ? NULL : argv[4];
    repl_engine *engine = make_engine();
    repl_store_options store = {.size = sizeof store, .flags = REPL_STORE_CREATE};
    repl_node_options options = {
        .size = sizeof options,
        .mode = follows ? REPL_NODE_FOLLOW : REPL_NODE_STANDALONE,
        .port = follows ? 0 : (int32_t)strtol(argv[3], NULL, 10),
        .source = argv[3],
        .store = &store,
    };
    io = loop_new(engine, THREADS);
    check(repl_node_open(engine, argv[1], &options, &node, &err));
    for (uint32_t state = 0; state != REPL_NODE_RUNNING && loop_turn(io, -1) == 0;)
        check(repl_node_status(node, &state, &err));
    if (!follows)
        listen_on(options.port);
    puts("running");
    while (loop_turn(io, -1) == 0)
        report_durable_offsets();
    return 1;
}

/* A node like repld, whose file hooks let a test see its syncs and slow down its disk.
 *
 *     hooked_node DIR --follow HOST:PORT   prints each segment sync, and each new durable offset
 *     hooked_node DIR --lead PORT GATE     reads under DIR/slow-0 block while the file GATE exists
 */
#include <inttypes.h>
#include <librepl/host.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_PARTITIONS 16
#define PATH_BYTES 4096

static const char *gate;
static repl_node *node;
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

static repl_host *make_host(void)
{
    repl_fs fs = *repl_fs_posix();
    fs.sync_file = sync_file;
    fs.is_cached = is_cached;
    fs.read_at = read_at;
    repl_env env = {.size = sizeof env, .fs = &fs};
    repl_host_options options = {.size = sizeof options, .env = &env};
    options.settings = "num.io.threads=2\nrepl.sync.interval.ms=5\nsegment.bytes=1000000\n"
                       "replica.fetch.max.bytes=4000\nretry.backoff.ms=1\n";
    repl_host *host = NULL;
    check(repl_host_new(&options, &host, &err));
    return host;
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    (void)setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    bool follows = !strcmp(argv[2], "--follow");
    gate = follows ? NULL : argv[4];
    repl_host *host = make_host();
    char address[300];
    (void)snprintf(address, sizeof address, "%s%s", follows ? "" : "127.0.0.1:", argv[3]);
    check(repl_engine_set(repl_host_engine(host), follows ? "repl.follow" : "listeners", address,
                          &err));
    check(repl_host_open_node(host, argv[1], NULL, &err));
    node = repl_host_node(host);
    for (uint32_t state = 0; state != REPL_NODE_RUNNING;) {
        check(repl_host_turn(host, -1, &err));
        check(repl_node_status(node, &state, &err));
    }
    puts("running");
    while (repl_host_turn(host, -1, &err) == 0)
        report_durable_offsets();
    return 1;
}

/* Replicates a log between two repld processes, kills the follower in mid-stream, lets it recover
 * and catch up, and checks that both hold the same batches. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "child.h"
#include "common/clock.h"
#include "data.h"

#define IDLE_ROUNDS 3
#define MADE_BYTES ((uint64_t)512 << 20)
#define PATIENCE_MS 120000
#define ATTEMPTS 5
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Each step of the story stands apart from what the servers print. */
#define STEP(...) (putchar('\n'), print_line(stdout, __VA_ARGS__))

typedef struct demo {
    const char *repld;
    server leader, follower;
    char follow_flag[64];
    data_totals totals;
} demo;

static void prepare_data(demo *self, const char *source)
{
    if (source) {
        STEP("1. Copying %s.", source);
        run_command(WORDS("cp", "-RL", source, "leader"));
        run_command(WORDS("chmod", "-R", "u+w", "leader"));
    } else {
        STEP("1. Writing %s of records.", size_text(MADE_BYTES).text);
        data_make("leader", MADE_BYTES);
    }
    self->totals = data_survey("leader", NULL);
    if (self->totals.batches == 0)
        die("there are no records: name a broker's data directory, which holds TOPIC-N folders");
}

/* Polls until the metric reaches the goal, for as long as it keeps moving. */
static void await(server *node, const char *metric, int64_t goal)
{
    int64_t moved_ms = clock_now_ms();
    for (int64_t value = server_metric(node, metric); value < goal;) {
        server_poll(node);
        if (server_metric(node, metric) != value)
            moved_ms = clock_now_ms();
        value = server_metric(node, metric);
        if (clock_now_ms() - moved_ms > PATIENCE_MS ||
            server_metric(node, "repl_failed_partitions"))
            die("%s is stuck at %" PRId64 " of %" PRId64, metric, value, goal);
    }
}

/* Small fetches that each wait a little draw the copy out, so that even a small directory has a
 * middle. The follower never syncs, so that recovery has to check all that it copied. */
static uint64_t copy_part_and_crash(demo *self)
{
    char small_fetches[64];
    uint64_t step_bytes = self->totals.largest_partition_bytes / 100;
    (void)snprintf(small_fetches, sizeof small_fetches, "--set=replica.fetch.max.bytes=%" PRIu64,
                   step_bytes < 1 << 20 ? step_bytes : 1 << 20);
    server_start(&self->follower, self->repld, "follower",
                 WORDS(self->follow_flag, small_fetches, "--set=replica.fetch.min.bytes=10485760",
                       "--set=replica.fetch.wait.max.ms=5", "--set=repl.sync.interval.ms=3600000"));
    await(&self->follower, "repl_replicated_in_bytes_total", (int64_t)self->totals.bytes / 2);
    server_end(&self->follower, SIGKILL);
    server_poll(&self->leader);
    return (uint64_t)server_metric(&self->leader, "repl_replicated_out_bytes_total");
}

static void crash_in_mid_stream(demo *self)
{
    uint64_t sent_before = 0;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t sent = copy_part_and_crash(self) - sent_before;
        if (sent < self->totals.bytes) {
            STEP("4. Killed the follower with SIGKILL after %s of %s.", size_text(sent).text,
                 size_text(self->totals.bytes).text);
            return;
        }
        print_line(stdout, "   It finished before the kill. Again, from nothing.");
        sent_before += sent;
        run_command(WORDS("rm", "-rf", "follower"));
    }
    die("there is too little data to kill the follower in the middle");
}

static void catch_up(demo *self)
{
    server *follower = &self->follower;
    server_start(follower, self->repld, "follower", WORDS(self->follow_flag));
    int64_t started_ms = clock_now_ms();
    await(follower, "repl_partitions", (int64_t)self->totals.partitions);
    await(follower, "repl_partition_end_offset",
          server_metric(&self->leader, "repl_partition_end_offset"));
    int64_t took_ms = clock_now_ms() - started_ms + 1;
    uint64_t bytes = (uint64_t)server_metric(follower, "repl_replicated_in_bytes_total");
    STEP("6. Caught up: %s in %s, or %s a second.", size_text(bytes).text,
         duration_text(took_ms).text, size_text(bytes * 1000 / (uint64_t)took_ms).text);
}

static void show_idle_fetch(demo *self)
{
    /* The first rounds still tell the offsets that the follower has synced, and the high watermarks
     * that it has learned. It is idle once its requests stay the same size. */
    const char *rounds = "repl_incremental_fetches_total";
    const char *size = "repl_last_fetch_request_bytes";
    int64_t last_bytes = -1;
    for (int alike = 0; alike < IDLE_ROUNDS;) {
        server_poll(&self->leader);
        await(&self->leader, rounds, server_metric(&self->leader, rounds) + 1);
        server_poll(&self->follower);
        alike = server_metric(&self->follower, size) == last_bytes ? alike + 1 : 1;
        last_bytes = server_metric(&self->follower, size);
    }
    print_line(stdout,
               "   A full fetch request for %" PRIu64 " partitions is %" PRId64
               " bytes; an idle one in the session is %" PRId64 ".",
               self->totals.partitions,
               server_metric(&self->follower, "repl_full_fetch_request_bytes"), last_bytes);
}

static void play(demo *self, const char *source)
{
    prepare_data(self, source);
    STEP("2. Starting the leader.");
    server_start(&self->leader, self->repld, "leader", WORDS("--peers=127.0.0.1", "--take-over"));
    (void)snprintf(self->follow_flag, sizeof self->follow_flag, "--follow=127.0.0.1:%d",
                   self->leader.port);
    STEP("3. Starting an empty follower.");
    crash_in_mid_stream(self);
    STEP("5. Restarting it.");
    catch_up(self);
    show_idle_fetch(self);
    server_end(&self->follower, SIGTERM);
    server_end(&self->leader, SIGTERM);
    data_totals same = data_survey("leader", "follower");
    STEP("7. Both hold the same %" PRIu64 " batches (%s in %" PRIu64 " partitions), byte for byte.",
         same.batches, size_text(same.bytes).text, same.partitions);
}

static const char *absolute(const char *path, char *result)
{
    if (!realpath(path, result))
        die("cannot open %s: %s", path, strerror(errno));
    return result;
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc > 4)
        die("usage: demo REPLD EMPTY_DIRECTORY [DATA]");
    (void)setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    char repld[PATH_MAX];
    char data[PATH_MAX];
    demo self = {.repld = absolute(argv[1], repld)};
    const char *source = argc == 4 ? absolute(argv[3], data) : NULL;
    if (chdir(argv[2]))
        die("cannot enter %s: %s", argv[2], strerror(errno));
    play(&self, source);
    return 0;
}

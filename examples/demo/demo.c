/* Runs three repld processes as a cluster, with a producer and a consumer group. It kills the
 * leader, waits for the failover, lets that node recover, and checks that all hold the same
 * batches. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "child.h"
#include "clients.h"
#include "common/clock.h"
#include "data.h"

#define NODES 3
#define IDLE_ROUNDS 6
#define POLL_ROUND_MICROSECONDS 250000
#define MADE_BYTES ((uint64_t)256 << 20)
#define RECORDS_PER_STEP 1000
#define PATIENCE_MS 120000

/* Each step of the story stands apart from what the servers print. */
#define STEP(...) (putchar('\n'), print_line(stdout, __VA_ARGS__))

static const char *const dirs[NODES] = {"first", "second", "third"};

typedef struct demo {
    const char *repld;
    server nodes[NODES];
    int32_t first_id;
    clients clients;
    data_totals totals;
} demo;

/* One broker may hold only a part of the coordinators' topics, which the demo's group needs. */
static void prepare_data(demo *self, const char *source)
{
    if (source) {
        STEP("1. Copying %s.", source);
        run_command(WORDS("cp", "-RL", source, dirs[0]));
        run_command(WORDS("chmod", "-R", "u+w", dirs[0]));
    } else {
        STEP("1. Writing %s of records.", size_text(MADE_BYTES).text);
        data_make(dirs[0], MADE_BYTES);
    }
    data_remove_topic(dirs[0], "__consumer_offsets");
    data_remove_topic(dirs[0], LIVE_TOPIC);
    self->totals = data_survey(dirs[0], NULL);
    if (self->totals.batches == 0)
        die("there are no records: name a broker's data directory, which holds TOPIC-N folders");
    self->first_id = data_node_id(dirs[0]);
}

static void start_node(demo *self, int index, const char *flag)
{
    char id[32];
    (void)snprintf(id, sizeof id, "--node-id=%d", self->first_id + index);
    server_start(&self->nodes[index], self->repld, dirs[index],
                 WORDS(id, flag, "--topic=" LIVE_TOPIC));
}

/* Waits until the node has the data's partitions and the live one, each in sync on all three, for
 * as long as that progresses. */
static void await_replicas(const demo *self, server *node)
{
    int64_t moved_ms = clock_now_ms();
    for (int64_t copied = -1;; server_poll(node)) {
        int64_t partitions = server_metric(node, "repl_partitions");
        if ((uint64_t)partitions > self->totals.partitions &&
            server_metric(node, "repl_partition_in_sync_replicas") == NODES * partitions)
            return;
        if (server_metric(node, "repl_partition_end_offset") != copied)
            moved_ms = clock_now_ms();
        copied = server_metric(node, "repl_partition_end_offset");
        if (clock_now_ms() - moved_ms > PATIENCE_MS ||
            server_metric(node, "repl_failed_partitions"))
            die("the replicas do not get in sync");
    }
}

static void form_cluster(demo *self)
{
    /* Whoever wrote the directory, it becomes a standalone node's, which may begin a cluster. */
    start_node(self, 0, "--take-over");
    server_end(&self->nodes[0], SIGTERM);
    int64_t started_ms = clock_now_ms();
    for (int i = 0; i < NODES; i++)
        start_node(self, i, "--cluster=file:store");
    await_replicas(self, &self->nodes[NODES - 1]);
    print_line(stdout, "   All three hold the %s after %s.", size_text(self->totals.bytes).text,
               duration_text(clock_now_ms() - started_ms).text);
}

/* Sends records until the count reaches the goal. */
static void run_clients(clients *both, const uint64_t *count, uint64_t goal)
{
    int64_t started_ms = clock_now_ms();
    while (*count < goal) {
        if (both->sent < goal)
            clients_send(both);
        clients_poll(both);
        if (clock_now_ms() - started_ms > PATIENCE_MS)
            die("the clients are stuck at %" PRIu64 " of %" PRIu64 " records", *count, goal);
    }
}

static void pass_records(clients *both)
{
    run_clients(both, &both->consumed, both->sent + RECORDS_PER_STEP);
    run_clients(both, &both->acknowledged, both->sent);
    print_line(stdout,
               "   %" PRIu64 " records are acknowledged, and the group has read each in order.",
               both->sent);
}

static void start_clients(demo *self)
{
    char servers[128];
    (void)snprintf(servers, sizeof servers, "127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d",
                   self->nodes[0].port, self->nodes[1].port, self->nodes[2].port);
    clients_start(&self->clients, servers);
    pass_records(&self->clients);
}

/* Returns which node that was. */
static int kill_leader(demo *self)
{
    clients *both = &self->clients;
    int32_t leader = clients_find_leader(both);
    int index = leader - self->first_id;
    if (leader < 0 || index < 0 || index >= NODES)
        die(LIVE_TOPIC " has no leader");
    STEP("4. Killing the leader, node %d, with SIGKILL.", leader);
    server_end(&self->nodes[index], SIGKILL);
    int64_t killed_ms = clock_now_ms();
    run_clients(both, &both->acknowledged, both->sent + 1);
    int64_t took_ms = clock_now_ms() - killed_ms;
    print_line(stdout, "   Node %d has taken over, and writes went on after %s.",
               clients_find_leader(both), duration_text(took_ms).text);
    pass_records(both);
    return index;
}

/* A follower is idle once its requests stay the same size. The first still tell what it has synced.
 * Each round waits for every node, since the size also stays the same while a leader is stalled. */
static void show_idle_fetch(demo *self, const server *node)
{
    const char *size = "repl_last_fetch_request_bytes";
    int64_t last_bytes = -1;
    for (int alike = 0; alike < IDLE_ROUNDS;) {
        (void)usleep(POLL_ROUND_MICROSECONDS);
        for (int i = 0; i < NODES; i++)
            server_poll(&self->nodes[i]);
        alike = server_metric(node, size) == last_bytes ? alike + 1 : 1;
        last_bytes = server_metric(node, size);
    }
    print_line(stdout,
               "   Its full fetch request is %" PRId64
               " bytes; an idle one in the session is %" PRId64 ".",
               server_metric(node, "repl_full_fetch_request_bytes"), last_bytes);
}

static void compare_nodes(demo *self)
{
    for (int i = 0; i < NODES; i++)
        server_end(&self->nodes[i], SIGTERM);
    (void)data_survey(dirs[0], dirs[1]);
    data_totals same = data_survey(dirs[0], dirs[2]);
    STEP("6. All three hold the same %" PRIu64 " batches (%s in %" PRIu64
         " partitions), byte for byte.",
         same.batches, size_text(same.bytes).text, same.partitions);
}

static void play(demo *self, const char *source)
{
    prepare_data(self, source);
    STEP("2. Starting three nodes on a shared directory. The first has the records.");
    form_cluster(self);
    STEP("3. Starting a producer and a consumer group.");
    start_clients(self);
    int killed = kill_leader(self);
    STEP("5. Restarting node %d.", self->first_id + killed);
    start_node(self, killed, "--cluster=file:store");
    pass_records(&self->clients);
    clients_end(&self->clients);
    await_replicas(self, &self->nodes[killed]);
    print_line(stdout, "   It has recovered, and is in sync again.");
    show_idle_fetch(self, &self->nodes[killed]);
    compare_nodes(self);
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

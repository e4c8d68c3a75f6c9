/* One run for each seed: faults for a while, then calm, then the final checks.
 * SEED is the first seed and SEEDS how many; TRACE=1 tells what happens.
 * TOPOLOGY names the one that every seed runs; otherwise they take turns. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sim/sim.h"
#include "support/random.h"

#define FAULTY_MS 15000
#define MOST_CALM_MS 120000
#define SEEDS_TO_REACH_ALL_PATHS 200
#define START_OF_2027_MS INT64_C(1798761600000) /* Late enough to raise a leader's epochs. */
#define COUNT(array) (sizeof(array) / sizeof *(array))

static const topology *const topologies[] = {&hosted_topology, &standalone_topology,
                                             &brokers_topology, &cluster_topology};
/* Each runs wherever the topology offers what it needs. The last check of the offsets comes after
 * that of the transactions, which settles their outcomes. */
static const workload *const workloads[] = {&producers_workload,    &readers_workload,
                                            &admin_workload,        &producer_ids_workload,
                                            &transactions_workload, &groups_workload};

/* Shared, because Check runs each seed in a process of its own. */
static uint64_t *path_counts;
static const char *const path_names[] = {
#define X(name, text) text,
    SIM_PATHS(X)
#undef X
};

static uint64_t number_from_environment(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    return text && *text ? strtoull(text, NULL, 10) : fallback;
}

void sim_count(sim_path path)
{
    path_counts[path]++;
}

uint64_t sim_random(sim *s, uint64_t bound)
{
    return random_below(&s->random_state, bound);
}

bool sim_one_in(sim *s, uint64_t n)
{
    return sim_random(s, n) == 0;
}

void sim_trace(const sim *s, const char *format, ...)
{
    if (!number_from_environment("TRACE", 0))
        return;
    va_list args;
    va_start(args, format);
    fprintf(stderr, "%6lld ms: ", (long long)s->now_ms);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
}

void sim_fail(const sim *s, const char *check, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    ck_abort_msg("SEED=%llu at %lld ms, %s, policy %d: [%s] %s", (unsigned long long)s->seed,
                 (long long)s->now_ms, s->topology->name, s->policy, check, text);
    abort();
}

void sim_list_members(const sim *s, char *text, size_t capacity)
{
    for (int i = 0, at = 0; i < s->member_count; i++)
        at += snprintf(text + at, capacity - (size_t)at, "%snode:%d", i ? "," : "", FIRST_PORT + i);
}

static bool takes_part(const sim *s, const workload *load)
{
    return !(load->needs & ~s->topology->offers);
}

static void tick(world *w)
{
    w->now_ms += STEP_MS;
    w->wall_ms += STEP_MS;
    if (!w->paused && repl_engine_timeout_ms(w->engine) == 0)
        OK(repl_engine_tick(w->engine, ERR));
}

static void step(sim *s)
{
    s->now_ms += STEP_MS;
    tick(s->clients);
    for (int i = 0; i < s->node_count; i++)
        tick(s->nodes[i].w);
    faults_step(s);
    bucket_step(s);
    net_run(s->net);
    for (int i = 0; i < s->node_count; i++)
        node_step(&s->nodes[i]);
    s->topology->step(s);
    for (size_t i = 0; i < COUNT(workloads); i++)
        if (takes_part(s, workloads[i]))
            workloads[i]->step(s);
}

static bool has_settled(sim *s)
{
    for (size_t i = 0; i < COUNT(workloads); i++)
        if (takes_part(s, workloads[i]) && workloads[i]->is_idle && !workloads[i]->is_idle(s))
            return false;
    return replicas_caught_up(s) && (!s->topology->has_settled || s->topology->has_settled(s));
}

static bool has_stopped(sim *s)
{
    for (int i = 0; i < s->node_count; i++)
        if (s->nodes[i].state != NODE_DOWN)
            return false;
    return true;
}

void sim_run_until(sim *s, bool (*done)(sim *), const char *what)
{
    sim_trace(s, "waiting until %s", what);
    for (int64_t deadline_ms = s->now_ms + MOST_CALM_MS; !done(s); step(s))
        if (s->now_ms > deadline_ms) {
            replicas_trace(s);
            sim_fail(s, "catches up", "with no faults, it never came about that %s", what);
        }
}

static const char *forced_topology(void)
{
    const char *name = getenv("TOPOLOGY");
    return name && *name ? name : NULL;
}

static const topology *choose_topology(uint64_t seed)
{
    const char *name = forced_topology();
    for (size_t i = 0; name && i < COUNT(topologies); i++)
        if (!strcmp(name, topologies[i]->name))
            return topologies[i];
    ck_assert_msg(!name, "there is no topology %s", name);
    return topologies[seed % COUNT(topologies)];
}

static world *new_world(sim *s, uint32_t flags)
{
    world *w = world_new(random_next(&s->random_state), flags);
    w->wall_ms = START_OF_2027_MS;
    net_join(s->net, w);
    return w;
}

static void set_up(sim *s, uint64_t seed)
{
    *s = (sim){.topology = choose_topology(seed), .seed = seed, .random_state = seed};
    s->policy = (policy)sim_random(s, POLICY_COUNT);
    s->replication_factor = -1;
    s->has_if_absent = sim_one_in(s, 2);
    s->allows_unclean = sim_one_in(s, 4);
    s->commits_durably = sim_one_in(s, 2);
    for (int32_t partition = 0; partition < PARTITIONS; partition++)
        s->partitions[partition].leader = -1;
    s->net = net_new(random_next(&s->random_state));
    net_set_gate(s->net, faults_gate, s);
    net_set_piece_bytes(s->net, sim_one_in(s, 4) ? 200 : 0);
    s->clients = new_world(s, 0);
    OK(repl_engine_set(s->clients->engine, "request.timeout.ms", "1000", ERR));
    OK(repl_engine_set(s->clients->engine, "socket.connection.setup.timeout.ms", "1000", ERR));
    s->history = history_new();
    s->bucket = bucket_new();
    s->topology->open(s);
    for (int i = 0; i < s->node_count; i++) {
        uint32_t flags = sim_one_in(s, 4) ? 0 : REPL_ENV_HOST_JOBS;
        s->nodes[i].sim = s;
        s->nodes[i].id = i;
        s->nodes[i].w = new_world(s, flags);
        s->nodes[i].w->job_delay_ms = sim_one_in(s, 3) ? 60 : 10;
    }
    for (size_t i = 0; i < COUNT(workloads); i++)
        if (takes_part(s, workloads[i]))
            workloads[i]->open(s);
}

static void tear_down(sim *s)
{
    for (int i = 0; i < s->node_count; i++) {
        s->nodes[i].down_until_ms = INT64_MAX;
        node_stop(&s->nodes[i]);
    }
    sim_run_until(s, has_stopped, "every node has stopped");
    for (size_t i = 0; i < COUNT(workloads); i++)
        if (takes_part(s, workloads[i]))
            workloads[i]->close(s);
    if (s->topology->close)
        s->topology->close(s);
    net_free(s->net);
    bucket_free(s->bucket);
    history_free(s->history);
    for (int i = 0; i < s->node_count; i++)
        world_free(s->nodes[i].w);
    world_free(s->clients);
}

static void run_seed(int index)
{
    static sim s;
    set_up(&s, number_from_environment("SEED", 1) + (uint64_t)index);
    while (s.now_ms < FAULTY_MS)
        step(&s);
    s.calm = true;
    sim_run_until(&s, has_settled, "all replicas are in sync and all requests answered");
    for (size_t i = 0; i < COUNT(workloads); i++)
        if (takes_part(&s, workloads[i]) && workloads[i]->check_end)
            workloads[i]->check_end(&s);
    sim_run_until(&s, has_settled, "all replicas are still in sync");
    replicas_check_final(&s);
    tear_down(&s);
}

static void report_paths(int index)
{
    (void)index;
    uint64_t seeds = number_from_environment("SEEDS", 1);
    printf("Over %llu seeds:\n", (unsigned long long)seeds);
    for (int path = 0; path < PATH_COUNT; path++)
        printf("%12llu  %s\n", (unsigned long long)path_counts[path], path_names[path]);
    fflush(stdout);
    for (int path = 0; path < PATH_COUNT; path++)
        ck_assert_msg(path_counts[path] || seeds < SEEDS_TO_REACH_ALL_PATHS || forced_topology(),
                      "no run had any %s", path_names[path]);
}

__attribute__((constructor)) static void register_runs(void)
{
    static const TTest runs = {"seed", run_seed, __FILE__, __LINE__};
    static const TTest report = {"rare_paths_are_reached", report_paths, __FILE__, __LINE__};
    path_counts = mmap(NULL, PATH_COUNT * sizeof *path_counts, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (path_counts == MAP_FAILED)
        abort();
    test_register(__FILE__, &runs, (int)number_from_environment("SEEDS", 1));
    test_register(__FILE__, &report, 1);
}

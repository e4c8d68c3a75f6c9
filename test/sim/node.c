/* The host around one node: it starts it, stops it and lets it die. */
#include <stdio.h>
#include <string.h>

#include "sim/sim.h"

/* Small segments and short times, so that everything happens within seconds. */
static setting common_settings[] = {
    {"min.insync.replicas", "2"},
    {"segment.bytes", "4000"},
    {"index.interval.bytes", "500"},
    {"replica.lag.time.max.ms", "1000"},
    {"replica.fetch.wait.max.ms", "200"},
    {"replica.fetch.backoff.ms", "100"},
    {"replica.fetch.max.bytes", "3000"},
    {"replica.socket.timeout.ms", "1500"},
    {"request.timeout.ms", "1500"},
    {"socket.connection.setup.timeout.ms", "1000"},
    {"replica.high.watermark.checkpoint.interval.ms", "1000"},
    {"log.flush.offset.checkpoint.interval.ms", "2000"},
    {"log.retention.check.interval.ms", "500"},
    {"log.cleaner.backoff.ms", "500"},
    {"log.cleaner.dedupe.buffer.size", "4096"},
    {"repl.sync.interval.ms", "1500"},
    {"remote.log.manager.task.interval.ms", "300"},
    {"remote.log.manager.task.retry.backoff.ms", "50"},
    {"remote.log.manager.task.retry.backoff.max.ms", "500"},
    {"repl.tier.request.timeout.ms", "1000"},
    {"metadata.log.max.record.bytes.between.snapshots", "1000"},
    {"metadata.max.retention.bytes", "1"},
    {NULL, NULL},
};

setting policy_settings[POLICY_COUNT][4] = {
    [EXPIRE] = {{"retention.bytes", "10000"}},
    [COMPACT] = {{"cleanup.policy", "compact"}, {"min.cleanable.dirty.ratio", "0.1"}},
    [TIER] = {{"remote.storage.enable", "true"}, {"local.retention.bytes", "5000"}},
    [TIER_AND_EXPIRE] = {{"remote.storage.enable", "true"},
                         {"local.retention.bytes", "5000"},
                         {"retention.bytes", "20000"}},
};

void node_set(node *n, const setting *settings)
{
    for (; (*settings)[0]; settings++)
        OK(repl_engine_set(n->w->engine, (*settings)[0], (*settings)[1], ERR));
}

static void configure(node *n)
{
    sim *s = n->sim;
    repl_engine *engine = n->w->engine;
    char id[16];
    snprintf(id, sizeof id, "%d", n->id);
    OK(repl_engine_set(engine, "node.id", id, ERR));
    node_set(n, common_settings);
    if (s->commits_durably)
        OK(repl_engine_set(engine, "repl.commit.sync", "true", ERR));
    if (sim_one_in(s, 2))
        OK(repl_engine_set(engine, "repl.journal.max.bytes", "32768", ERR));
    if (sim_one_in(s, 4))
        OK(repl_engine_set(engine, "repl.max.open.files", "8", ERR));
    if (sim_one_in(s, 4))
        OK(repl_engine_set(engine, "flush.messages", "5", ERR));
    if (sim_one_in(s, 4))
        OK(repl_engine_set(engine, "follower.fetch.last.tiered.offset.enable", "true", ERR));
}

static int accept_peer(void *context, repl_conn **out)
{
    node *n = context;
    if (!n->has_run)
        return REPL_EAGAIN;
    return repl_node_accept_on(n->handle, "PLAINTEXT", NULL, NULL, 0, REPL_ACCEPT_PEER, NULL, out,
                               NULL);
}

bool node_disk_has_stopped(const node *n)
{
    return memfs_count(n->w->disk)->faults > n->faults_before;
}

static int count_journal(void *user, const repl_store *store, const repl_progress *progress)
{
    (void)user;
    (void)store;
    if (progress->phase == REPL_PHASE_DONE && progress->journal_bytes_total)
        sim_count(PATH_JOURNAL_READ);
    if (progress->phase == REPL_PHASE_DONE && progress->journal_bytes_restored)
        sim_count(PATH_JOURNAL_RESTORED);
    return 0;
}

static uint32_t env_flags(node *n)
{
    return sim_one_in(n->sim, 4) ? 0 : REPL_ENV_HOST_JOBS;
}

static void go_down(node *n)
{
    n->state = NODE_DOWN;
    n->handle = NULL;
    n->tier = n->cluster_store = NULL;
    n->is_watched = n->has_run = false;
    n->dies_by_ms = 0;
    n->faults_before = memfs_count(n->w->disk)->faults;
    if (n->down_until_ms != INT64_MAX)
        n->down_until_ms = n->sim->now_ms + (int64_t)sim_random(n->sim, 3000);
}

static void tell_ending(node *n, ending how)
{
    if (n->sim->topology->ending)
        n->sim->topology->ending(n, how);
}

void node_crash(node *n)
{
    sim *s = n->sim;
    bool loses_power =
        n->loses_power && (!s->topology->may_lose_power || s->topology->may_lose_power(n));
    sim_trace(s, "node %d %s", n->id, loses_power ? "loses power" : "is killed");
    sim_count(loses_power ? PATH_POWER_CUT : PATH_KILLED);
    if (node_disk_has_stopped(n))
        sim_count(PATH_DIED_IN_FILE_CALL);
    replicas_watch(n);
    n->was_killed = !loses_power && !node_disk_has_stopped(n) && n->state == NODE_RUNNING;
    tell_ending(n, loses_power ? LOST_POWER : KILLED);
    net_abandon(s->net, n->w);
    bucket_abandon(n);
    world_kill(n->w, env_flags(n));
    if (loses_power)
        memfs_power_cut(n->w->disk, sim_one_in(s, 3) ? MEMFS_LOSE_ALL : MEMFS_LOSE_SOME);
    go_down(n);
}

void node_stop(node *n)
{
    if (n->state != NODE_RUNNING && !(n->state == NODE_STARTING && n->is_watched))
        return;
    sim_trace(n->sim, "node %d stops", n->id);
    sim_count(PATH_STOPPED);
    replicas_watch(n);
    n->state = NODE_STOPPING;
    tell_ending(n, STOPPED_IN_ORDER);
    OK(repl_node_stop(n->handle, ERR));
    /* A broker goes on until its controller lets it go. */
    n->is_watched = n->is_watched && repl_node_store(n->handle);
}

/* Everything is freed here, so that a leak or a lost job shows. */
static void finish_stopping(node *n)
{
    sim *s = n->sim;
    int64_t job_delay_ms = n->w->job_delay_ms;
    sim_trace(s, "node %d has stopped", n->id);
    memfs_fail(n->w->disk, 0, 0, false);
    net_cut(s->net, n->w);
    OK(repl_node_close(n->handle, ERR));
    repl_tier_close(n->tier);
    repl_tier_close(n->cluster_store);
    n->state = NODE_DOWN;
    n->w->job_delay_ms = 0;
    n->w->now_ms += job_delay_ms;
    world_run_jobs(n->w);
    bucket_step(s);
    world_run_jobs(n->w);
    n->w->job_delay_ms = job_delay_ms;
    world_restart(n->w, env_flags(n));
    go_down(n);
}

static void start(node *n)
{
    const topology *shape = n->sim->topology;
    repl_store_options store = {
        .size = sizeof store, .flags = REPL_STORE_CREATE, .progress = count_journal};
    repl_node_options options = {
        .size = sizeof options, .host = "node", .port = FIRST_PORT + n->id, .store = &store};
    configure(n);
    shape->prepare(n, &options);
    sim_trace(n->sim, "node %d starts in mode %u", n->id, options.mode);
    if (n->sim->policy >= TIER && options.mode != REPL_NODE_MIRROR) {
        repl_tier_hooks hooks = bucket_hooks(n);
        repl_tier_options tier = {.size = sizeof tier,
                                  .hooks = &hooks,
                                  .owner = options.mode == REPL_NODE_HOSTED ? "sim" : NULL};
        OK(repl_tier_open(n->w->engine, &tier, &n->tier, ERR));
    }
    options.tier = n->tier;
    n->mode = options.mode;
    n->state = NODE_STARTING;
    int rc = repl_node_open(n->w->engine, "/data", &options, &n->handle, ERR);
    if (shape->opened && !shape->opened(n, rc))
        finish_stopping(n);
    else if (rc && !node_disk_has_stopped(n))
        sim_fail(n->sim, "recovers", "node %d does not open: %s", n->id, test_error.message);
}

repl_log *node_log(const node *n, int32_t partition)
{
    repl_log *log = NULL;
    if (n->is_watched && repl_node_store(n->handle))
        (void)repl_store_get(repl_node_store(n->handle), TOPIC, partition, &log, NULL);
    return log;
}

uint32_t node_role(const node *n, int32_t partition)
{
    repl_node_partition stats = {.size = sizeof stats};
    if (n->state != NODE_RUNNING)
        return REPL_ROLE_NONE;
    for (size_t i = 0; repl_node_partition_at(n->handle, i, &stats, NULL) == 0; i++)
        if (stats.partition == partition && !strcmp(stats.topic, TOPIC))
            return stats.role;
    return REPL_ROLE_NONE;
}

bool node_leads(const node *n, int32_t partition)
{
    return !n->w->paused && node_role(n, partition) == REPL_ROLE_LEADER;
}

static void begin_running(node *n)
{
    sim_trace(n->sim, "node %d runs", n->id);
    n->state = NODE_RUNNING;
    n->has_run = true;
    net_listen(n->sim->net, n->w, FIRST_PORT + n->id, accept_peer, n);
    if (n->sim->topology->running)
        n->sim->topology->running(n);
}

static bool has_recovered(const node *n)
{
    repl_store *store = repl_node_store(n->handle);
    return store && repl_store_status(store, NULL) == 0;
}

void node_step(node *n)
{
    sim *s = n->sim;
    if (n->state == NODE_DOWN && s->now_ms >= n->down_until_ms && !n->w->paused)
        start(n);
    if (n->state == NODE_DOWN)
        return;
    if (node_disk_has_stopped(n) || (n->dies_by_ms && s->now_ms >= n->dies_by_ms)) {
        node_crash(n);
        return;
    }
    if (n->w->paused)
        return;
    uint32_t state = 0;
    if (repl_node_status(n->handle, &state, ERR))
        sim_fail(s, "recovers", "node %d failed: %s", n->id, test_error.message);
    if (n->state == NODE_STARTING && !n->is_watched && has_recovered(n)) {
        n->is_watched = true;
        replicas_check_recovery(n);
    }
    replicas_watch(n);
    if (n->state == NODE_STARTING && state == REPL_NODE_RUNNING)
        begin_running(n);
    else if (n->state == NODE_STOPPING && state == REPL_NODE_STOPPED)
        finish_stopping(n);
    else if (state == REPL_NODE_STOPPED)
        sim_fail(s, "recovers", "node %d stopped unasked", n->id);
    else if (n->state == NODE_RUNNING && s->topology->serve)
        s->topology->serve(n);
    if (node_disk_has_stopped(n))
        node_crash(n);
}

#include "cluster.h"

#include "node/node.h"

#define MOMENT_MS 100

test_cluster cluster;

static size_t index_of(const site *s)
{
    return (size_t)(s - cluster.r->sites);
}

static bool is_open(void *context, world *from, world *to)
{
    (void)context;
    const rig *r = cluster.r;
    for (size_t i = 0; i < r->site_count; i++)
        for (size_t j = 0; j < r->site_count; j++)
            if (r->sites[i].w == from && r->sites[j].w == to)
                return !cluster.is_cut[i][j];
    return true;
}

site *cluster_open(size_t node_count, int32_t partitions)
{
    cluster = (test_cluster){.r = rig_new()};
    net_set_gate(cluster.r->n, is_open, NULL);
    for (size_t i = 0; i < node_count; i++)
        OK(member_start(site_new(cluster.r, (int32_t)i + 1)));
    if (partitions)
        OK(repl_node_add_topic(cluster.r->sites[0].node, "t", partitions, ERR));
    cluster_pass(SETTLE_MS);
    return cluster.r->sites;
}

static void close_member(site *s)
{
    client_mend(member_client(s));
    (void)client_release(member_client(s));
    site_stop(s);
    repl_tier_close(s->options.cluster);
    s->options.cluster = NULL;
}

void cluster_close(void)
{
    for (size_t i = 0; i < cluster.r->site_count; i++)
        close_member(&cluster.r->sites[i]);
    rig_free(cluster.r);
    bucket_clear(&cluster.store);
}

void cluster_pass(int64_t ms)
{
    net_advance(cluster.r->n, ms);
}

client *member_client(const site *s)
{
    return &cluster.clients[index_of(s)];
}

int member_status(const site *s)
{
    uint32_t state = 0;
    return repl_node_status(s->node, &state, ERR);
}

int member_start(site *s)
{
    if (s->node)
        close_member(s);
    if (!s->options.cluster) {
        member_client(s)->store = &cluster.store;
        member_client(s)->page_keys = 50;
        repl_tier_hooks hooks = client_hooks(member_client(s));
        repl_tier_options options = {.size = sizeof options, .hooks = &hooks};
        OK(repl_tier_open(s->w->engine, &options, &s->options.cluster, ERR));
    }
    int rc = site_start(s, REPL_NODE_CLUSTER, NULL);
    if (rc)
        return rc;
    cluster_pass(MOMENT_MS);
    return member_status(s);
}

void member_stop(site *s)
{
    OK(repl_node_stop(s->node, ERR));
    uint32_t state = 0;
    while (!repl_node_status(s->node, &state, ERR) && state != REPL_NODE_STOPPED)
        cluster_pass(MOMENT_MS);
    OK(member_status(s));
    close_member(s);
}

void member_kill(site *s)
{
    site_cut_power(s);
    s->options.cluster = NULL;
    *member_client(s) = (client){0};
}

void member_wipe(site *s)
{
    repl__env env = {.fs = *memfs_hooks(s->w->disk), .mem = s->w->engine->env.mem};
    OK(repl__fs_remove_tree(&env, DIR, ERR));
}

void cut_link(const site *a, const site *b, bool is_cut)
{
    cluster.is_cut[index_of(a)][index_of(b)] = cluster.is_cut[index_of(b)][index_of(a)] = is_cut;
}

void cut_off(const site *s, bool is_cut)
{
    for (size_t i = 0; i < cluster.r->site_count; i++)
        cut_link(s, &cluster.r->sites[i], is_cut);
}

site *cluster_controller(void)
{
    site *found = NULL;
    for (site *s = cluster.r->sites; s < cluster.r->sites + cluster.r->site_count; s++) {
        if (!s->node || !s->node->controller.log || !s->node->controller.log->leads)
            continue;
        if (found)
            return NULL;
        found = s;
    }
    return found;
}

site *cluster_leader(void)
{
    site *found = NULL;
    repl_node_partition newest = {.leader_epoch = -1};
    for (site *s = cluster.r->sites; s < cluster.r->sites + cluster.r->site_count; s++) {
        repl_node_partition seen = {.size = sizeof seen};
        if (!s->node || repl_node_find_partition(s->node, "t", 0, &seen, NULL) ||
            seen.leader_epoch < newest.leader_epoch)
            continue;
        if (seen.leader_epoch > newest.leader_epoch)
            found = NULL;
        newest = seen;
        found = seen.role == REPL_ROLE_LEADER ? s : found;
    }
    return found;
}

repl_meta_partition placement_of(const site *s, const char *topic, int32_t partition)
{
    const repl_meta_image *image = repl_node_image(s->node);
    repl_meta_topic found = {.size = sizeof found};
    repl_meta_partition state = {.size = sizeof state};
    OK(repl_meta_image_topic(image, topic, &found));
    OK(repl_meta_image_partition(image, &found.id, partition, &state));
    return state;
}

size_t store_requests(void)
{
    size_t count = 0;
    for (size_t i = 0; i < MOST_SITES; i++)
        count += cluster.clients[i].requests;
    return count;
}

int produce_at(site *s, int records)
{
    ck_assert_ptr_nonnull(s);
    repl__record_set batch = rig_batch(cluster.r, records);
    repl_commit *commit = NULL;
    int rc = repl_node_append_batch(s->node, "t", 0, batch.data, batch.length, NULL, &commit, ERR);
    if (!rc) {
        cluster_pass(MOMENT_MS);
        rc = repl_commit_status(commit, NULL, ERR);
    }
    repl_commit_free(commit);
    return rc;
}

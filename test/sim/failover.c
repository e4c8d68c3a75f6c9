/* Two to five nodes that keep their metadata log in the bucket, and fail over by themselves. The
 * store goes down, nodes oversleep, all lose power at once, and disks come back empty or older. An
 * operator adds and removes nodes, and accepts a loss only once no whole replica is left. */
#include <stdio.h>
#include <string.h>

#include "base/engine.h"
#include "node/member.h"
#include "node/node.h"
#include "protocol/elect_leaders.h"
#include "sim/caller.h"

#define MOST_OUTAGE_MS 4000
#define MOST_SLEEP_MS 6000
#define MOST_ABSENCE_MS 8000
#define DATA "/data"

typedef struct member {
    int64_t checked_offset;
    memfs *backup;       /* Its disk as it was between two runs, or NULL. */
    bool has_registered; /* In its latest run. */
    bool backup_is_old;  /* It has registered since. */
    bool loses_disk;     /* Before its next start. */
    bool is_cordoned;    /* In its latest run. */
} member;

static struct {
    member members[MOST_NODES];
    node *leaving;
    int64_t newest_offset;
    bool needs_two, cleans_often, has_lost_disk;
    caller admin;
    char lost_topic[32];
    int32_t lost_partition;
} all;

static void on_elected(caller *c, int16_t error)
{
    (void)c;
    if (!error)
        sim_count(PATH_LOSS_ACCEPTED);
}

static void open_cluster(sim *s)
{
    memset(&all, 0, sizeof all);
    metadata_history_open();
    s->node_count = s->member_count = 2 + (int)sim_random(s, MOST_NODES - 1);
    s->commits_durably = s->has_if_absent = true;
    all.needs_two = sim_one_in(s, 3);
    all.cleans_often = sim_one_in(s, 2);
    all.admin = (caller){s, "the operator", on_elected};
    if (sim_one_in(s, 2))
        s->nodes[s->node_count - 1].down_until_ms = (int64_t)sim_random(s, MOST_ABSENCE_MS);
}

static void copy_file(void *disk, const char *path, const uint8_t *bytes, size_t length)
{
    memfs_put(disk, path, bytes, length);
}

static void replace_disk(node *n, memfs *backup)
{
    sim_trace(n->sim, "node %d has %s disk", n->id, backup ? "an older" : "an empty");
    sim_count(backup ? PATH_OLDER_DISK : PATH_EMPTY_DISK);
    memfs_remove(n->w->disk, DATA);
    if (backup)
        memfs_each_file(backup, DATA, copy_file, n->w->disk);
    memset(n->views, 0, sizeof n->views);
    all.has_lost_disk = true;
}

/* As the manual says, a copy from the node's last run cannot be told from the disk itself. */
static void tend_disk(node *n, member *m)
{
    if (m->loses_disk) {
        replace_disk(n, m->backup_is_old ? m->backup : NULL);
    } else if (m->has_registered && !m->backup) {
        m->backup = memfs_new(0);
        memfs_each_file(n->w->disk, DATA, copy_file, m->backup);
    }
    m->loses_disk = m->has_registered = false;
}

static void prepare(node *n, repl_node_options *options)
{
    member *m = &all.members[n->id];
    tend_disk(n, m);
    m->is_cordoned = n == all.leaving;
    n->is_retired = false;
    node_set(n, cluster_settings);
    node_set(n, policy_settings[n->sim->policy]);
    node_set(n, (setting[]){{"min.insync.replicas", all.needs_two ? "2" : "1"},
                            {"metadata.log.max.record.bytes.between.snapshots",
                             all.cleans_often ? "600" : "3000"},
                            {"cordoned.log.dirs", m->is_cordoned ? "*" : ""},
                            {NULL, NULL}});
    repl_tier_hooks hooks = bucket_hooks(n);
    repl_tier_options store = {.size = sizeof store, .hooks = &hooks};
    OK(repl_tier_open(n->w->engine, &store, &n->cluster_store, ERR));
    options->mode = REPL_NODE_CLUSTER;
    options->cluster = n->cluster_store;
    options->cluster_id = CLUSTER_ID;
}

static bool opened(node *n, int rc)
{
    if (!rc)
        OK(repl_node_add_topic(n->handle, TOPIC, PARTITIONS, ERR));
    return true;
}

static void running(node *n)
{
    member *m = &all.members[n->id];
    m->has_registered = true;
    m->backup_is_old = m->backup != NULL;
}

static int64_t image_offset(const node *n)
{
    repl_meta_provenance last = {.size = sizeof last};
    const repl_meta_image *image = n->handle ? repl_node_image(n->handle) : NULL;
    return image && !repl_meta_image_provenance(image, &last) ? last.offset : -1;
}

/* Every image is of committed records, so the newest stands for the controller's. */
static void watch_images(sim *s)
{
    s->controller = NULL;
    for (node *n = s->nodes; n < s->nodes + s->node_count; n++) {
        int64_t offset = image_offset(n);
        /* With no image it has yet to recover its copy, which may be torn. */
        if (offset >= 0 && offset != all.members[n->id].checked_offset)
            metadata_history_check(n);
        all.members[n->id].checked_offset = offset;
        if (n->has_run && offset >= all.newest_offset) {
            all.newest_offset = offset;
            s->controller = n;
        }
    }
}

/* It restarts cordoned, stops once it is empty, and may come back later as a new node. */
static void remove_node(sim *s, node *n, const repl_meta_image *image)
{
    repl_meta_broker broker = {.size = sizeof broker};
    bool is_cordoned = all.members[n->id].is_cordoned;
    if (n->state == NODE_RUNNING && !n->w->paused &&
        (!is_cordoned || (!repl__node_has_partitions(n->handle) && sim_one_in(s, 30))))
        node_stop(n);
    if (n->state != NODE_DOWN || !is_cordoned || !all.members[n->id].has_registered ||
        !repl_meta_image_broker(image, n->id, &broker))
        return;
    sim_trace(s, "node %d has left the cluster", n->id);
    sim_count(PATH_NODE_REMOVED);
    all.leaving = NULL;
    n->is_retired = s->calm || sim_one_in(s, 2);
    if (n->is_retired)
        n->down_until_ms = INT64_MAX;
}

static int write_elect(repl__call *call, repl_output *out, repl_error *err)
{
    repl__electable_topic entry = {repl__span_of(all.lost_topic), {&all.lost_partition, 1}};
    repl__elect_leaders_request request = {REPL__ELECTION_UNCLEAN, {&entry, 1}, 800};
    return repl__call_encode(call, &request, out, err);
}

static int16_t read_elect(repl__call *call, const void *response)
{
    (void)call;
    const repl__elect_leaders_response *reply = response;
    if (reply->error)
        return reply->error;
    return reply->topics.items->partitions.items->error;
}

static int find_lost(void *user, const repl_meta_partition *state)
{
    (void)user;
    all.lost_partition = state->partition;
    return state->leader < 0 && !state->isr_count && !state->elr_count;
}

static void accept_loss(sim *s, const repl_meta_image *image)
{
    static const exchange elect = {&repl__elect_leaders_api, 2, write_elect, read_elect};
    repl_meta_topic topic = {.size = sizeof topic};
    for (size_t i = 0; !repl_meta_image_topic_at(image, i, &topic); i++) {
        if (!repl_meta_image_partitions(image, &topic.id, find_lost, NULL))
            continue;
        if (!strcmp(topic.name, TOPIC))
            history_void(s, all.lost_partition);
        else if (!strcmp(topic.name, LEDGER) || topic.name[0] == '_')
            history_void(s, OTHER_TOPICS);
        snprintf(all.lost_topic, sizeof all.lost_topic, "%s", topic.name);
        caller_ask(&all.admin, s->controller->id, &elect);
        return;
    }
}

static void step(sim *s)
{
    watch_images(s);
    cluster_observe(s);
    const repl_meta_image *image = cluster_image(s);
    if (image && all.has_lost_disk && s->calm && !repl__call_pending(&all.admin.call) &&
        sim_one_in(s, 20))
        accept_loss(s, image);
    if (image && all.leaving)
        remove_node(s, all.leaving, image);
}

/* A node that was killed earlier loses what it had not synced too. */
static void cut_all_power(sim *s)
{
    sim_count(PATH_ALL_POWER_CUT);
    for (node *n = s->nodes; n < s->nodes + s->node_count; n++) {
        n->loses_power = true;
        if (n->state != NODE_DOWN) {
            node_crash(n);
        } else if (!n->dies_by_ms) {
            memfs_power_cut(n->w->disk, MEMFS_LOSE_SOME);
            n->was_killed = false;
        }
    }
}

static void cut_off_store(sim *s, const node *only)
{
    int64_t until_ms = s->now_ms + (int64_t)sim_random(s, MOST_OUTAGE_MS);
    sim_trace(s, "the store is down for %s until %lld ms", only ? "one node" : "all",
              (long long)until_ms);
    sim_count(PATH_STORE_OUTAGE);
    for (node *n = s->nodes; n < s->nodes + s->node_count; n++)
        if (!only || n == only)
            n->storeless_until_ms = until_ms;
}

static void put_controller_to_sleep(sim *s)
{
    for (node *n = s->nodes; n < s->nodes + s->node_count; n++) {
        if (!n->handle || !n->handle->controller.log || !n->handle->controller.log->leads)
            continue;
        sim_trace(s, "node %d, a controller, sleeps", n->id);
        n->paused_until_ms = s->now_ms + (int64_t)sim_random(s, MOST_SLEEP_MS);
    }
}

/* A backup is put back if there is an old one; otherwise the disk may be wiped. */
static void lose_disk(sim *s, node *n)
{
    for (int i = 0; i < s->node_count; i++)
        if (all.members[i].backup_is_old && sim_one_in(s, 2))
            n = &s->nodes[i];
    all.members[n->id].loses_disk = true;
    if (n->state != NODE_DOWN)
        node_crash(n);
}

static bool may_lose_a_node(const sim *s)
{
    int count = 0;
    for (int i = 0; i < s->node_count; i++)
        count += !s->nodes[i].is_retired;
    return !all.leaving && count > 2;
}

static void meddle(sim *s, node *n)
{
    uint64_t choice = sim_random(s, 10);
    if (choice < 1)
        cut_all_power(s);
    else if (choice < 3)
        cut_off_store(s, sim_one_in(s, 2) ? n : NULL);
    else if (choice < 6)
        put_controller_to_sleep(s);
    else if (choice < 9)
        lose_disk(s, n);
    else if (n->has_run && may_lose_a_node(s))
        all.leaving = n;
}

static bool has_settled(sim *s)
{
    return !all.leaving && !repl__call_pending(&all.admin.call) && cluster_has_settled(s);
}

static void close_cluster(sim *s)
{
    caller_close(&all.admin);
    for (int i = 0; i < s->node_count; i++)
        if (all.members[i].backup)
            memfs_free(all.members[i].backup);
}

const topology cluster_topology = {
    .name = "cluster",
    .offers = HAS_CONTROLLER | HAS_ELECTIONS,
    .steps_between_faults = 100,
    .open = open_cluster,
    .prepare = prepare,
    .step = step,
    .meddle = meddle,
    .has_settled = has_settled,
    .running = running,
    .opened = opened,
    .close = close_cluster,
};

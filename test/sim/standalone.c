/* A standalone leader, one or two followers and a mirror. Now and then the operator keeps a leader
 * that has gone down from coming back, and promotes a follower as the manual says. */
#include <stdio.h>
#include <string.h>

#include "sim/sim.h"

/* What a leader decided this shortly before its end may not have reached a follower. */
#define IN_FLIGHT_MS 300
#define MOST_REACTION_MS 1000

typedef struct follower {
    int64_t in_sync_ms;         /* When the leader last had it in every ISR. */
    int64_t current_ms, offset; /* When it last had the leader's image, and which. */
    /* Until then, it may take a leader that runs for one that has gone. */
    int64_t misled_until_ms;
    bool is_misled, accepts_loss;
    bool has_followed; /* Until then, its directory is a new one or an old leader's. */
} follower;

static struct {
    follower followers[MOST_NODES];
    node *candidate;
    int64_t promotion_ms, leader_seen_ms;
    uint32_t in_other_isrs; /* When the leader was last seen. */
    bool has_unseen_end; /* The leader died within a step, in which it may have changed an ISR. */
    bool wants_failover, takes_over, needs_two;
    char servers[128];
} all;

static void open_standalone(sim *s)
{
    memset(&all, 0, sizeof all);
    s->member_count = 2 + (int)sim_random(s, 2);
    s->node_count = s->member_count + 1;
    s->controller = &s->nodes[0];
    all.needs_two = sim_one_in(s, 3);
    sim_list_members(s, all.servers, sizeof all.servers);
}

static bool has_lost_records(const sim *s)
{
    for (int32_t partition = 0; partition <= OTHER_TOPICS; partition++)
        if (!history_holds(s, partition))
            return true;
    return false;
}

static bool is_due(const node *n)
{
    return n == all.candidate && n->sim->now_ms >= all.promotion_ms;
}

static void mislead(node *n, int64_t until_ms)
{
    const sim *s = n->sim;
    for (int i = 0; i < s->member_count; i++) {
        follower *f = &all.followers[i];
        if (n != s->controller && n->id != i)
            continue;
        f->is_misled = true;
        if (until_ms > f->misled_until_ms)
            f->misled_until_ms = until_ms;
    }
}

static void prepare(node *n, repl_node_options *options)
{
    sim *s = n->sim;
    all.followers[n->id].accepts_loss = has_lost_records(s);
    node_set(n, cluster_settings);
    node_set(n, (setting[]){{"min.insync.replicas", all.needs_two ? "2" : "1"},
                            {"replica.lag.time.max.ms", "2200"},
                            {"repl.follow.accept.loss", has_lost_records(s) ? "true" : "false"},
                            {NULL, NULL}});
    if (n->id >= s->member_count) {
        options->mode = REPL_NODE_MIRROR;
        options->source = all.servers;
        return;
    }
    node_set(n, policy_settings[s->policy]);
    if (n == s->controller || is_due(n)) {
        options->mode = REPL_NODE_STANDALONE;
        options->flags = all.takes_over ? REPL_NODE_TAKE_OVER : 0;
    } else {
        options->mode = REPL_NODE_FOLLOW;
        options->source = all.servers;
    }
}

static void end_failover(sim *s)
{
    s->controller->down_until_ms = s->now_ms + (int64_t)sim_random(s, 3000);
    all.candidate = NULL;
}

static void accept_promotion(sim *s, node *n)
{
    const follower *f = &all.followers[n->id];
    bool was_in_sync =
        f->in_sync_ms == all.leader_seen_ms && !(all.takes_over && all.has_unseen_end);
    sim_trace(s, "node %d %s", n->id, all.takes_over ? "takes over" : "is promoted");
    sim_count(all.takes_over ? PATH_TAKEN_OVER : PATH_PROMOTED);
    if (!was_in_sync && !all.takes_over && !f->is_misled &&
        f->in_sync_ms + IN_FLIGHT_MS < all.leader_seen_ms)
        sim_fail(s, "promotion is safe", "node %d was last in sync at %lld ms", n->id,
                 (long long)f->in_sync_ms);
    for (int32_t partition = 0; partition < PARTITIONS; partition++) {
        if (!was_in_sync)
            history_void(s, partition);
        /* It may not have heard of an earlier promotion, nor of its epochs. A new leader keeps
         * such a follower in its ISRs for a while. */
        if (!was_in_sync || f->current_ms < 0)
            s->partitions[partition].leader_epoch = -1;
    }
    if (!was_in_sync || !(all.in_other_isrs & 1U << n->id))
        history_void(s, OTHER_TOPICS);
    all.followers[n->id].has_followed = false;
    s->metadata_kept_ms = all.takes_over ? -1 : f->current_ms;
    s->promotions++;
    end_failover(s);
    s->controller = n;
    for (int i = 0; i < s->member_count; i++)
        all.followers[i].in_sync_ms = all.followers[i].current_ms = -1;
}

/* Without them, taking over would begin another topic of that name. */
static bool has_partitions(const node *n)
{
    char path[64];
    for (int32_t partition = 0; partition < PARTITIONS; partition++) {
        snprintf(path, sizeof path, "/data/" TOPIC "-%d/partition.metadata", partition);
        if (memfs_durable_length(n->w->disk, path) <= 0)
            return false;
    }
    return true;
}

static void accept_refusal(sim *s, const node *n)
{
    sim_trace(s, "the promotion is refused: %s", test_error.message);
    sim_count(PATH_PROMOTION_REFUSED);
    all.takes_over = (s->allows_unclean || sim_one_in(s, 4)) && has_partitions(n);
    if (!all.takes_over)
        end_failover(s);
}

static bool opened(node *n, int rc)
{
    sim *s = n->sim;
    if (is_due(n) && rc == REPL_EEXIST && !all.takes_over) {
        accept_refusal(s, n);
        return false;
    }
    /* Once it has been tried the operator goes on with it, as it may have got far. */
    if (is_due(n) && !rc)
        accept_promotion(s, n);
    if (n == s->controller)
        mislead(n, s->now_ms);
    if (!rc && n->mode != REPL_NODE_FOLLOW)
        rc = repl_node_add_topic(n->handle, TOPIC, PARTITIONS, ERR);
    if (rc && !node_disk_has_stopped(n))
        sim_fail(s, "recovers", "node %d: %s", n->id, test_error.message);
    return true;
}

static void running(node *n)
{
    if (n == n->sim->controller)
        all.takes_over = false;
}

/* A follower may refuse a leader that has lost records, so the operator tells it to accept the
 * loss. */
static bool must_restart(const node *n)
{
    return n->mode == REPL_NODE_FOLLOW && has_lost_records(n->sim) &&
           !all.followers[n->id].accepts_loss;
}

static void serve(node *n)
{
    if (must_restart(n) && sim_one_in(n->sim, 300))
        node_stop(n);
}

static void lost_touch(node *n)
{
    int64_t until_ms = n->deaf_until_ms > n->sim->now_ms ? n->deaf_until_ms : n->sim->now_ms;
    /* A follower can tell that it was paused itself. */
    if (n == n->sim->controller && n->paused_until_ms > until_ms)
        until_ms = n->paused_until_ms;
    if (n == n->sim->controller || n->paused_until_ms <= n->sim->now_ms ||
        n->deaf_until_ms > n->sim->now_ms)
        mislead(n, until_ms);
}

static void watch_followers(sim *s, const repl_meta_image *image)
{
    all.leader_seen_ms = s->now_ms;
    all.in_other_isrs = cluster_in_every_isr(image);
    for (int i = 0; i < s->member_count; i++) {
        const node *n = &s->nodes[i];
        follower *f = &all.followers[i];
        bool is_in_sync = true;
        for (int32_t partition = 0; partition < PARTITIONS; partition++)
            is_in_sync = is_in_sync && s->partitions[partition].isr & 1U << i;
        if (is_in_sync)
            f->in_sync_ms = s->now_ms;
        if (n->state != NODE_RUNNING || !images_match(image, repl_node_image(n->handle)))
            continue;
        /* An image that is newer than the trouble shows that the two are in touch again. */
        repl_meta_provenance last = {.size = sizeof last};
        OK(repl_meta_image_provenance(image, &last));
        if (f->current_ms >= f->misled_until_ms && last.offset != f->offset)
            f->is_misled = false;
        f->offset = last.offset;
        f->current_ms = s->now_ms;
        f->has_followed = n != s->controller;
    }
}

static void step(sim *s)
{
    cluster_observe(s);
    if (cluster_image(s))
        watch_followers(s, cluster_image(s));
    if (all.wants_failover && s->controller->state == NODE_DOWN) {
        int32_t id = s->controller->id + 1 + (int32_t)sim_random(s, (uint64_t)s->member_count - 1);
        all.candidate = &s->nodes[id % s->member_count];
        all.promotion_ms = s->now_ms + (int64_t)sim_random(s, MOST_REACTION_MS);
        all.wants_failover = false;
        s->controller->down_until_ms = INT64_MAX;
        if (!all.followers[all.candidate->id].has_followed)
            end_failover(s);
    }
    node *n = all.candidate;
    if (n && is_due(n) && n->state == NODE_DOWN)
        n->down_until_ms = s->now_ms;
    else if (n && is_due(n) && !n->w->paused)
        node_stop(n);
}

static void meddle(sim *s, node *n)
{
    if (!s->controller->w->paused && s->controller->state == NODE_RUNNING && sim_one_in(s, 2))
        node_stop(s->controller);
    (void)n;
}

/* Only a leader that has run is replaced, so that what it decided is known. */
static void end(node *n, ending how)
{
    sim *s = n->sim;
    (void)how;
    if (n == s->controller)
        all.has_unseen_end = node_disk_has_stopped(n);
    if (n == s->controller && !s->calm && all.leader_seen_ms + STEP_MS >= s->now_ms &&
        s->partitions[0].replica_count)
        all.wants_failover = sim_one_in(s, 2);
}

/* A mirror may stop for good where its source has lost records. */
static bool has_mirrored(const sim *s, const node *mirror, int32_t partition)
{
    const repl_log_info *copy = &mirror->views[partition].info;
    const repl_log_info *source = &s->controller->views[partition].info;
    if (!history_holds(s, partition))
        return true;
    if (node_role(mirror, partition) != REPL_ROLE_FAILED)
        return mirror->views[partition].seen && copy->high_watermark == source->end_offset;
    sim_fail(s, "a mirror goes on", "partition %d has stopped at %lld", partition,
             (long long)copy->end_offset);
}

static bool has_settled(sim *s)
{
    for (int32_t partition = 0; partition < PARTITIONS; partition++)
        if (s->partitions[partition].replica_count != s->member_count ||
            !has_mirrored(s, &s->nodes[s->member_count], partition))
            return false;
    for (int i = 0; i < s->member_count; i++)
        if (must_restart(&s->nodes[i]))
            return false;
    return !all.candidate && cluster_has_settled(s);
}

const topology standalone_topology = {
    .name = "standalone",
    .offers = HAS_CONTROLLER,
    .steps_between_faults = 80,
    .open = open_standalone,
    .prepare = prepare,
    .step = step,
    .meddle = meddle,
    .has_settled = has_settled,
    .running = running,
    .opened = opened,
    .serve = serve,
    .lost_touch = lost_touch,
    .ending = end,
};

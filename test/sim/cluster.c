/* Watches a real controller through the images of the nodes under it. */
#include <string.h>

#include "node/node.h"
#include "quorum/log_service.h"
#include "sim/sim.h"

setting cluster_settings[] = {
    {"broker.heartbeat.interval.ms", "200"},
    {"broker.session.timeout.ms", "2200"},
    {"controller.quorum.request.timeout.ms", "500"},
    {"repl.controlled.shutdown.timeout.ms", "2000"},
    {"repl.discovery.interval.ms", "300"},
    {"leader.imbalance.check.interval.seconds", "4"},
    {"metadata.log.segment.bytes", "2048"},
    {"metadata.log.max.record.bytes.between.snapshots", "3000"},
    {"offsets.topic.num.partitions", "1"},
    {"offsets.commit.timeout.ms", "700"},
    {"transaction.state.log.num.partitions", "1"},
    {"group.min.session.timeout.ms", "1000"},
    {"group.initial.rebalance.delay.ms", "100"},
    {"group.consumer.min.session.timeout.ms", "1000"},
    {"group.consumer.session.timeout.ms", "1500"},
    {"group.consumer.min.heartbeat.interval.ms", "100"},
    {"group.consumer.heartbeat.interval.ms", "200"},
    {"group.consumer.assignment.interval.ms", "200"},
    {NULL, NULL},
};

const repl_meta_image *cluster_image(const sim *s)
{
    const node *n = s->controller;
    return n && n->has_run ? repl_node_image(n->handle) : NULL;
}

bool images_match(const repl_meta_image *a, const repl_meta_image *b)
{
    repl_meta_provenance of_a = {.size = sizeof of_a};
    repl_meta_provenance of_b = {.size = sizeof of_b};
    return a && b && !repl_meta_image_provenance(a, &of_a) &&
           !repl_meta_image_provenance(b, &of_b) && !memcmp(&of_a, &of_b, sizeof of_a);
}

static uint32_t set_of(const int32_t *ids, size_t count)
{
    uint32_t set = 0;
    for (size_t i = 0; i < count; i++)
        set |= 1U << ids[i];
    return set;
}

static bool read_partition(const sim *s, const repl_meta_image *image, int32_t partition,
                           repl_meta_partition *out)
{
    *out = (repl_meta_partition){.size = sizeof *out};
    return image && !repl_meta_image_partition(image, &s->topic_id, partition, out);
}

static void check_decision(sim *s, const partition_state *was, const repl_meta_partition *is)
{
    uint32_t isr = set_of(is->isr, is->isr_count);
    if (is->leader_epoch < was->leader_epoch ||
        (was->replica_count && is->leader_epoch == was->leader_epoch && is->leader != was->leader))
        sim_fail(s, "one leader in each epoch", "partition %d had %d in epoch %d, and has %d in %d",
                 is->partition, was->leader, was->leader_epoch, is->leader, is->leader_epoch);
    if (isr & ~set_of(is->replicas, is->replica_count) ||
        (is->leader >= 0 && !(isr & 1U << is->leader)))
        sim_fail(s, "leaders are in sync", "partition %d has leader %d and ISR %#x", is->partition,
                 is->leader, isr);
}

static void note_decision(sim *s, const repl_meta_partition *is)
{
    partition_state *state = &s->partitions[is->partition];
    uint32_t isr = set_of(is->isr, is->isr_count);
    if (state->replica_count && is->partition_epoch == state->partition_epoch &&
        is->leader_epoch == state->leader_epoch && is->leader == state->leader && isr == state->isr)
        return;
    uint32_t replicas = set_of(is->replicas, is->replica_count);
    sim_trace(s, "partition %d: leader %d, epochs %d and %d, ISR %#x of %#x, eligible %#x",
              is->partition, is->leader, is->leader_epoch, is->partition_epoch, isr, replicas,
              set_of(is->elr, is->elr_count));
    check_decision(s, state, is);
    if (is->leader >= 0 && is->leader != state->leader)
        sim_count(PATH_NEW_LEADER);
    if (is->elr_count)
        sim_count(PATH_ELIGIBLE);
    for (int i = 0; i < state->replica_count; i++) {
        if (!(replicas & 1U << state->replicas[i]))
            sim_count(PATH_MOVED);
    }
    /* The end of a reassignment may pass unseen, in the last moment of the controller's node. */
    for (uint32_t i = 0;
         (is->replica_count > REPLICAS || is->removing_count) && i < is->replica_count; i++)
        s->nodes[is->replicas[i]].views[is->partition].may_move = true;
    *state = (partition_state){.leader = is->leader,
                               .leader_epoch = is->leader_epoch,
                               .partition_epoch = is->partition_epoch,
                               .replica_count = (int)is->replica_count,
                               .isr = isr};
    memcpy(state->replicas, is->replicas, is->replica_count * sizeof *is->replicas);
}

/* A power cut seldom falls between an early commit and its sync, so this does not wait for one. */
static void check_own_log(const sim *s)
{
    const repl__led_log *led = s->controller->handle->controller.log;
    repl_log_info info = {.size = sizeof info};
    if (led && led->service->log && !repl_log_describe(led->service->log, &info, NULL) &&
        led->committed_offset > info.durable_offset)
        sim_fail(s, "committed metadata is durable", "%lld is committed, and %lld synced",
                 (long long)led->committed_offset, (long long)info.durable_offset);
}

void cluster_observe(sim *s)
{
    const repl_meta_image *image = cluster_image(s);
    if (image && s->controller->mode != REPL_NODE_CLUSTER)
        check_own_log(s);
    repl_meta_topic topic = {.size = sizeof topic};
    if (image && !s->partitions[0].replica_count && !repl_meta_image_topic(image, TOPIC, &topic))
        s->topic_id = topic.id;
    for (int32_t partition = 0; image && partition < PARTITIONS; partition++) {
        repl_meta_partition state;
        if (read_partition(s, image, partition, &state))
            note_decision(s, &state);
        else if (s->partitions[partition].replica_count)
            sim_fail(s, "metadata survives", "partition %d is gone", partition);
        for (node *n = s->nodes; n < s->nodes + s->member_count; n++) {
            replica_view *view = &n->views[partition];
            if (view->may_move && s->partitions[partition].replica_count == REPLICAS &&
                n->state == NODE_RUNNING && s->partitions[partition].isr & 1U << n->id &&
                images_match(image, repl_node_image(n->handle)))
                view->may_move = view->seen = false;
        }
    }
}

static int keep_in_sync(void *user, const repl_meta_partition *state)
{
    *(uint32_t *)user &= set_of(state->isr, state->isr_count);
    return 0;
}

uint32_t cluster_in_every_isr(const repl_meta_image *image)
{
    static const char *const names[] = {LEDGER, OFFSETS_TOPIC, TXN_TOPIC};
    uint32_t set = UINT32_MAX;
    repl_meta_topic topic = {.size = sizeof topic};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (!repl_meta_image_topic(image, names[i], &topic))
            OK(repl_meta_image_partitions(image, &topic.id, keep_in_sync, &set));
    return set;
}

typedef struct census {
    const sim *sim;
    repl_meta_topic topic;
    size_t replica_counts[MOST_NODES];
} census;

/* -1 if the node has no such log ready. */
static int64_t committed_end(const node *n, const char *topic, int32_t partition)
{
    repl_log *log = NULL;
    repl_log_info info = {.size = sizeof info};
    if (n->is_retired || repl_store_get(repl_node_store(n->handle), topic, partition, &log, NULL) ||
        repl_log_describe(log, &info, NULL) || info.high_watermark != info.end_offset)
        return -1;
    return info.end_offset;
}

static int find_unsettled(void *user, const repl_meta_partition *state)
{
    census *c = user;
    const node *nodes = c->sim->nodes;
    if (state->leader < 0 || state->isr_count != state->replica_count || state->adding_count ||
        state->removing_count)
        return 1;
    int64_t end = committed_end(&nodes[state->leader], c->topic.name, state->partition);
    for (uint32_t i = 0; i < state->replica_count; i++) {
        c->replica_counts[state->replicas[i]]++;
        if (end < 0 ||
            committed_end(&nodes[state->replicas[i]], c->topic.name, state->partition) != end)
            return 1;
    }
    return 0;
}

static size_t count_served(const node *n)
{
    repl_node_partition stats = {.size = sizeof stats};
    size_t count = 0;
    for (size_t i = 0; repl_node_partition_at(n->handle, i, &stats, NULL) == 0; i++)
        count += stats.role == REPL_ROLE_LEADER || stats.role == REPL_ROLE_FOLLOWER;
    return count;
}

/* Every topic is whole on its replicas, and no node serves anything else. */
bool cluster_has_settled(sim *s)
{
    const repl_meta_image *image = cluster_image(s);
    census c = {.sim = s, .topic.size = sizeof c.topic};
    for (int i = 0; i < s->member_count; i++)
        if (!s->nodes[i].is_retired &&
            (!s->nodes[i].handle || !images_match(image, repl_node_image(s->nodes[i].handle))))
            return false;
    for (size_t i = 0; !repl_meta_image_topic_at(image, i, &c.topic); i++)
        if (repl_meta_image_partitions(image, &c.topic.id, find_unsettled, &c))
            return false;
    for (int i = 0; i < s->member_count; i++)
        if (!s->nodes[i].is_retired && count_served(&s->nodes[i]) != c.replica_counts[i])
            return false;
    return true;
}

/* An in-sync replica of a standalone node. The leader's epoch goes on disk before it is followed,
 * so that a promotion picks a higher one even if no batch of that epoch ever arrived. */
#include <stdio.h>

#include "broker/producer_ids.h"
#include "node/source.h"

typedef struct follower {
    repl__source source;
    int32_t leader_id;
    int32_t leader_epoch; /* 0 until this run has followed a leader. */
    bool has_joined;
} follower;

static int stop_following(repl__partition *partition, repl_error *err)
{
    repl__assignment none = {.leader_id = -1, .leader_epoch = -1, .partition_epoch = -1};
    return repl__partition_place(partition, &none, err);
}

static bool same_ids(const int32_t *ids, size_t count, const repl__i32_array *others)
{
    return count == others->count && (!count || !memcmp(ids, others->items, count * sizeof *ids));
}

static int follow_partition(repl__topic *topic, const repl__metadata_partition *entry,
                            repl_error *err)
{
    repl__partition *partition = NULL;
    int rc = repl__partition_enter(topic, entry->index, &partition, err);
    if (rc || partition->faulty)
        return rc;
    const repl__assignment *held = &partition->assignment;
    if (held->leader_epoch == entry->leader_epoch &&
        same_ids(held->replicas, held->replica_count, &entry->replicas) &&
        same_ids(held->isr, held->isr_count, &entry->isr))
        return 0;
    repl__assignment assignment = {
        .role = REPL__ROLE_FOLLOWER,
        .leader_id = entry->leader_id,
        .leader_epoch = entry->leader_epoch,
        .partition_epoch = -1,
        .replicas = entry->replicas.items,
        .replica_count = entry->replicas.count,
        .isr = entry->isr.items,
        .isr_count = entry->isr.count,
        .epoch_stride = REPL__NODE_STRIDE,
        .leader_stopped_cleanly = repl__epoch_follows_clean_stop(entry->leader_epoch),
    };
    return repl__partition_place(partition, &assignment, err);
}

static int follow_topics(const follower *self, const repl__metadata_response *answer,
                         repl_error *err)
{
    int rc = 0;
    for (size_t t = 0; !rc && t < answer->topics.count; t++) {
        const repl__metadata_topic *entry = &answer->topics.items[t];
        repl__topic *topic = NULL;
        if (!entry->error)
            rc = repl__source_enter_topic(self->source.base.node, entry, stop_following, &topic,
                                          err);
        for (size_t p = 0; !rc && topic && p < entry->partitions.count; p++) {
            const repl__metadata_partition *part = &entry->partitions.items[p];
            if (part->leader_id == self->leader_id && part->leader_epoch == self->leader_epoch)
                rc = follow_partition(topic, part, err);
        }
    }
    return rc;
}

/* A standalone node leads all its partitions under one epoch, so any of them tells. */
static const repl__metadata_partition *find_led_partition(const repl__metadata_response *answer)
{
    const repl__metadata_partition *newest = NULL;
    for (size_t t = 0; t < answer->topics.count; t++) {
        const repl__metadata_topic *entry = &answer->topics.items[t];
        for (size_t p = 0; p < entry->partitions.count; p++) {
            const repl__metadata_partition *part = &entry->partitions.items[p];
            if (part->leader_id >= 0 && (!newest || part->leader_epoch > newest->leader_epoch))
                newest = part;
        }
    }
    return newest;
}

static int check_leader(const follower *self, const repl__metadata_response *answer,
                        const repl__metadata_partition *led, repl_error *err)
{
    const repl_node *node = self->source.base.node;
    repl__span cluster_id = answer->cluster_id;
    if (!repl__number_belongs_to(led->leader_epoch, led->leader_id) || !cluster_id.length ||
        cluster_id.length >= sizeof node->broker.cluster_id)
        return repl__fail(err, REPL_EINVAL,
                          "cannot follow a server that is no standalone librepl node; mirror it");
    if (node->broker.cluster_id[0] && !repl__span_is(cluster_id, node->broker.cluster_id))
        return repl__fail(err, REPL_EEXIST,
                          "cannot follow cluster %.*s: the directory belongs to cluster %s",
                          (int)cluster_id.length, cluster_id.data, node->broker.cluster_id);
    if (led->leader_id == node->broker.id)
        return repl__fail(err, REPL_EINVAL, "cannot follow a leader that also has node.id %d",
                          node->broker.id);
    return 0;
}

static int joined(repl__mode *base, repl_error *err)
{
    (void)err;
    REPL__OWNER(base, follower, source.base)->has_joined = true;
    repl__source_refresh(base);
    return 0;
}

static int join_cluster(follower *self, repl__span cluster_id, repl_error *err)
{
    char text[REPL__CLUSTER_ID_BYTES];
    (void)snprintf(text, sizeof text, "%.*s", (int)cluster_id.length, cluster_id.data);
    return repl__node_join(self->source.base.node, text, joined, err);
}

static int adopt_leader(follower *self, const repl__metadata_partition *led, repl_error *err)
{
    repl_node *node = self->source.base.node;
    const repl__address *address =
        repl__metadata_client_broker(self->source.metadata_client, led->leader_id);
    if (!address)
        return repl__fail(err, REPL_EPROTOCOL, "the source does not say where node %d is",
                          led->leader_id);
    if (led->leader_epoch != self->leader_epoch) {
        repl__broker_metadata_forget(&node->broker, self->leader_id);
        repl__say(node->engine, REPL_LEVEL_INFO, "following node %d at %s:%d in leader epoch %d",
                  led->leader_id, address->host, address->port, led->leader_epoch);
    }
    self->leader_id = led->leader_id;
    self->leader_epoch = led->leader_epoch;
    return repl__broker_set_peer(&node->broker, led->leader_id, address, NULL, err);
}

static int use_answer(repl__source *source, const repl__metadata_response *answer, repl_error *err)
{
    follower *self = REPL__OWNER(source, follower, source);
    repl_node *node = source->base.node;
    const repl__metadata_partition *led = find_led_partition(answer);
    /* Another follower's word may be stale, so the search goes on until a leader answers. */
    if (answer->controller_id < 0) {
        repl__metadata_client_move_on(source->metadata_client);
        return 0;
    }
    if (!led)
        return 0;
    int rc = check_leader(self, answer, led, err);
    if (!rc && !self->has_joined)
        rc = join_cluster(self, answer->cluster_id, err);
    if (rc && !self->leader_epoch) {
        repl__node_halt(node, err);
        return 0;
    }
    if (rc || !self->has_joined)
        return rc;
    if (led->leader_epoch < self->leader_epoch && led->leader_id == self->leader_id)
        return repl__fail(err, REPL_EREJECTED,
                          "not following node %d: it has gone back from leader epoch %d to %d, as "
                          "if put back from an older copy. To keep this copy, stop that node and "
                          "start this one as the leader",
                          led->leader_id, self->leader_epoch, led->leader_epoch);
    if (led->leader_epoch < self->leader_epoch)
        return repl__fail(err, REPL_EREJECTED,
                          "not following node %d: its leader epoch %d is older than %d. A restart "
                          "follows it, and moves the records that it lacks to kept files",
                          led->leader_id, led->leader_epoch, self->leader_epoch);
    if (node->node_file.kind != REPL__NODE_FILE_STANDALONE || node->node_file.flags ||
        led->leader_epoch > node->node_file.leader_epoch) {
        int32_t highest = REPL__MAX(led->leader_epoch, node->node_file.leader_epoch);
        repl__node_file node_file = {.kind = REPL__NODE_FILE_STANDALONE, .leader_epoch = highest};
        return repl__node_file_save(node, &node_file, err);
    }
    rc = adopt_leader(self, led, err);
    return rc ? rc : follow_topics(self, answer, err);
}

static int create(repl__mode *base, const repl_node_options *options, const repl_identity *identity,
                  repl_error *err)
{
    follower *self = REPL__OWNER(base, follower, source.base);
    self->leader_id = -1;
    self->source.use = use_answer;
    /* Never 0, which a standalone node takes. */
    int32_t fresh_id = 1 + (int32_t)(repl__random(base->node->engine) % (REPL__NODE_STRIDE - 1));
    int rc = repl__node_choose_id(base->node, identity, fresh_id, err);
    if (!rc && identity->node_id < 0 && !repl__setting_was_set(base->node->engine, REPL__NODE_ID))
        repl__say(base->node->engine, REPL_LEVEL_INFO, "node.id is not set, so this node takes %d",
                  fresh_id);
    if (!rc)
        rc = repl__check_own_numbers(&base->node->broker, err);
    return rc ? rc : repl__source_open(&self->source, options->source, true, err);
}

static int start(repl__mode *base, repl_error *err)
{
    repl__source_refresh(base);
    repl__node_ready(base->node);
    return repl__broker_enter_logs(&base->node->broker, false, err);
}

static int node_file_saved(repl__mode *base, repl_error *err)
{
    (void)err;
    repl__source_refresh(base);
    return 0;
}

const repl__mode_ops repl__follow_mode = {
    .state_bytes = sizeof(follower),
    .create = create,
    .start = start,
    .node_file_saved = node_file_saved,
    .release = repl__source_release,
    .commits_durably = true,
    .hooks.leader_doubted = repl__source_leader_doubted,
    .hooks.next_producer_id = repl__next_own_producer_id,
};

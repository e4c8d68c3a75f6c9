/* A leader with no controller. Each start is a new leader epoch, which is on disk before any
 * batch bears it. */
#include "broker/partition.h"
#include "broker/producer_ids.h"
#include "node/node.h"
#include "store/store.h"

/* A leader epoch holds a count of starts (broker/numbering.h). That is kept above the hours since
 * 2026, for about 25 years, so that a leader restored from an old copy does not reuse an epoch. */
#define EPOCH_CLOCK_START_MS INT64_C(1767225600000)
#define EPOCH_CLOCK_TICK_MS 3600000
#define EPOCH_CLOCK_MOST_TICKS 220000

typedef struct wanted_topic {
    struct wanted_topic *next;
    int32_t partitions;
    char name[];
} wanted_topic;

typedef struct standalone {
    repl__mode base;
    wanted_topic *wanted; /* Those that were added before it led. */
    bool leads;
} standalone;

static int create(repl__mode *base, const repl_node_options *options, const repl_identity *identity,
                  repl_error *err)
{
    repl_node *node = base->node;
    const char *owner = NULL;
    if (node->node_file.kind == REPL__NODE_FILE_MIRROR)
        owner = "a mirror";
    else if (identity->flags & REPL_IDENTITY_KAFKA ||
             node->node_file.kind == REPL__NODE_FILE_CLUSTER)
        owner = "a Kafka cluster";
    if (owner && !(options->flags & REPL_NODE_TAKE_OVER))
        return repl__fail(err, REPL_EEXIST,
                          "the directory belongs to %s, and leading it would part the two "
                          "histories; take it over if that is what you want",
                          owner);
    if (node->node_file.flags & REPL__NODE_WAS_CUT && !(options->flags & REPL_NODE_TAKE_OVER))
        return repl__fail(
            err, REPL_EEXIST,
            "a repair has cut records that another node still has, and that node would drop them "
            "if this one led; follow it, or take the directory over to lead without them");
    int rc = repl__node_choose_id(node, identity, 0, err);
    return rc ? rc : repl__check_own_numbers(&node->broker, err);
}

static int32_t highest_epoch(const repl_node *node)
{
    int32_t highest = REPL__MAX(node->node_file.leader_epoch, 0);
    repl_store_partition stored = {.size = sizeof stored};
    for (size_t i = 0; !repl_store_partition_at(node->broker.store, i, &stored, NULL); i++) {
        repl_log_info info = {.size = sizeof info};
        if (!repl_log_describe(stored.log, &info, NULL))
            highest = REPL__MAX(highest, info.leader_epoch);
    }
    return highest;
}

/* A directory that was put back from an older copy has forgotten the epochs used since, but the
 * clock has moved on. Followers still compare records, in case it has not moved far enough. */
static int64_t next_epoch(const repl_node *node)
{
    int64_t ticks = (repl__wall_ms(node->engine) - EPOCH_CLOCK_START_MS) / EPOCH_CLOCK_TICK_MS;
    int64_t floor = ticks <= EPOCH_CLOCK_MOST_TICKS ? ticks * REPL__NODE_STRIDE : 0;
    int64_t epoch = repl__own_number_above(REPL__MAX(highest_epoch(node), floor), node->broker.id);
    bool was_clean = repl__store_was_clean(node->broker.store);
    return repl__epoch_follows_clean_stop(epoch) == was_clean ? epoch : epoch + REPL__NODE_STRIDE;
}

static int begin_epoch(repl__mode *base, repl_error *err)
{
    repl_node *node = base->node;
    int64_t epoch = next_epoch(node);
    if (epoch > INT32_MAX)
        return repl__fail(err, REPL_ELIMIT, "the leader epochs are used up");
    repl__node_file node_file = {.kind = REPL__NODE_FILE_STANDALONE,
                                 .leader_epoch = (int32_t)epoch,
                                 .flags = node->node_file.flags & REPL__NODE_HAS_FOLLOWERS};
    return repl__node_file_save(node, &node_file, err);
}

static int start(repl__mode *base, repl_error *err)
{
    return repl__node_join(base->node, NULL, begin_epoch, err);
}

static int lead(repl__partition *partition, repl_error *err)
{
    const repl_node *node = repl__node_of(partition->topic->broker);
    repl__assignment assignment = {
        .role = REPL__ROLE_LEADER,
        .leader_id = node->broker.id,
        .leader_epoch = node->node_file.leader_epoch,
        .partition_epoch = -1,
        .replicas = &node->broker.id,
        .replica_count = 1,
        .isr = &node->broker.id,
        .isr_count = 1,
        .standalone = true,
    };
    return repl__partition_place(partition, &assignment, err);
}

static int create_topic(repl_node *node, const char *name, int32_t partitions, repl_error *err)
{
    repl__topic *topic = repl__topic_named(&node->broker, repl__span_of(name));
    int rc = 0;
    if (!topic) {
        repl_uuid id;
        repl__random_uuid(node->engine, &id);
        rc = repl__topic_enter(&node->broker, repl__span_of(name), &id, &topic, err);
    }
    for (int32_t index = 0; !rc && index < partitions; index++) {
        repl__partition *partition = NULL;
        rc = repl__partition_enter(topic, index, &partition, err);
        if (!rc && partition->assignment.role != REPL__ROLE_LEADER)
            rc = lead(partition, err);
    }
    return rc;
}

/* A repair must know that this is not the only copy. After a failure the next enrollment tries
 * again. */
static void follower_enrolled(repl__broker *broker)
{
    repl_node *node = repl__node_of(broker);
    repl__node_file node_file = node->node_file;
    if (node_file.flags & REPL__NODE_HAS_FOLLOWERS || node->node_file_job)
        return;
    node_file.flags |= REPL__NODE_HAS_FOLLOWERS;
    (void)repl__node_file_save(node, &node_file, NULL);
}

static int node_file_saved(repl__mode *base, repl_error *err)
{
    standalone *self = REPL__OWNER(base, standalone, base);
    repl_node *node = base->node;
    if (self->leads)
        return 0;
    node->broker.metadata_cache.controller_id = node->broker.id;
    int rc = repl__broker_enter_logs(&node->broker, true, err);
    if (!rc)
        rc = repl__broker_each_partition(&node->broker, lead, err);
    for (const wanted_topic *topic = self->wanted; !rc && topic; topic = topic->next)
        rc = create_topic(node, topic->name, topic->partitions, err);
    self->leads = true;
    repl__node_ready(node);
    return rc;
}

static int add_topic(repl__mode *base, const char *name, int32_t partitions, repl_error *err)
{
    standalone *self = REPL__OWNER(base, standalone, base);
    if (partitions < 1 || partitions > REPL__MOST_PARTITIONS)
        return repl__fail(err, REPL_EINVAL, "topic %s: %d partitions is not between 1 and %d", name,
                          partitions, REPL__MOST_PARTITIONS);
    if (!strcmp(name, "__cluster_metadata"))
        return repl__fail(err, REPL_EINVAL, "the topic name %s is reserved", name);
    if (self->leads)
        return create_topic(base->node, name, partitions, err);
    size_t name_bytes = strlen(name) + 1;
    wanted_topic *topic = repl__alloc(base->node->mem, sizeof *topic + name_bytes);
    if (!topic)
        return repl__fail_memory(err);
    topic->next = self->wanted;
    topic->partitions = partitions;
    memcpy(topic->name, name, name_bytes);
    self->wanted = topic;
    return 0;
}

static void release(repl__mode *base)
{
    standalone *self = REPL__OWNER(base, standalone, base);
    while (self->wanted) {
        wanted_topic *topic = self->wanted;
        self->wanted = topic->next;
        repl__free(base->node->mem, topic);
    }
}

const repl__mode_ops repl__standalone_mode = {
    .state_bytes = sizeof(standalone),
    .create = create,
    .start = start,
    .node_file_saved = node_file_saved,
    .release = release,
    .add_topic = add_topic,
    .commits_durably = true,
    .hooks.follower_enrolled = follower_enrolled,
    .hooks.next_producer_id = repl__next_own_producer_id,
};

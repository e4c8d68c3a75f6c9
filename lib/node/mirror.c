/* A copy of chosen topics of another cluster. Its own controller records what exists, and the
 * source says where each partition is fetched from. It serves what it holds whether or not the
 * source answers, and a source that is no longer the same only ever stops the copying. */
#include "base/kafka_errors.h"
#include "broker/api/handlers.h"
#include "broker/coordinators.h"
#include "broker/partition.h"
#include "net/metadata_client.h"
#include "node/lone.h"

typedef struct mirror {
    repl__lone lone;
    repl__metadata_client *source;
    bool copies_offsets_topic;
} mirror;

static mirror *mirror_of(repl__mode *base)
{
    return REPL__OWNER(base, mirror, lone.member.base);
}

/* The mirror leads the topic of its own groups, unless it is to copy that of the source's. */
static bool is_coordinators(const repl__topic *topic)
{
    return !mirror_of(repl__node_of(topic->broker)->mode)->copies_offsets_topic &&
           !strcmp(topic->name, repl__coordinator_topic(REPL__COORDINATOR_GROUP));
}

/* The image's leader is this node, and its epochs are not the source's. */
static void placing(const repl__partition *partition, repl__assignment *assignment)
{
    if (is_coordinators(partition->topic))
        return;
    const repl__assignment *held = &partition->assignment;
    bool has_source = held->role == REPL__ROLE_MIRROR;
    assignment->role = REPL__ROLE_MIRROR;
    assignment->leader_id = has_source ? held->leader_id : -1;
    assignment->leader_epoch = has_source ? held->leader_epoch : -1;
    assignment->partition_epoch = -1;
}

static int fetch_from(repl__partition *partition, int32_t leader_id, int32_t leader_epoch,
                      repl_error *err)
{
    repl__assignment assignment = partition->assignment;
    assignment.role = REPL__ROLE_MIRROR;
    assignment.partition_epoch = -1;
    assignment.leader_id = leader_id;
    assignment.leader_epoch = leader_epoch;
    return repl__partition_place(partition, &assignment, err);
}

static int stop_copying(repl__partition *partition, const char *cause, repl_error *err)
{
    if (!partition || partition->faulty || is_coordinators(partition->topic))
        return 0;
    int rc = fetch_from(partition, -1, partition->assignment.leader_epoch, err);
    if (!rc)
        repl__partition_fault(partition, cause);
    return rc;
}

static int stop_replaced(const repl__topic *topic, const repl_uuid *new_id, repl_error *err)
{
    char old_text[REPL_UUID_TEXT_SIZE];
    char new_text[REPL_UUID_TEXT_SIZE];
    repl_uuid_format(&topic->id, old_text);
    repl_uuid_format(new_id, new_text);
    repl_error cause = REPL__ERROR_INIT;
    repl__error_set(&cause, REPL_EEXIST,
                    "stopped, with nothing deleted: the topic id changed from %s to %s. The source "
                    "has lost the topic or made it anew; to copy the new one, use a new directory",
                    old_text, new_text);
    int rc = 0;
    for (size_t i = 0; !rc && i < topic->partition_count; i++)
        rc = stop_copying(topic->partitions[i], cause.message, err);
    return rc;
}

static int copy_partition(repl__partition *partition, const repl__metadata_partition *entry,
                          repl_error *err)
{
    const repl__assignment *held = &partition->assignment;
    bool is_stale = held->role == REPL__ROLE_MIRROR && entry->leader_epoch >= 0 &&
                    entry->leader_epoch < held->leader_epoch;
    bool is_same = held->leader_id == entry->leader_id && held->leader_epoch == entry->leader_epoch;
    if (partition->faulty || is_stale || is_same)
        return 0;
    return fetch_from(partition, entry->leader_id, entry->leader_epoch, err);
}

static int copy_topic(mirror *self, const repl__metadata_topic *entry, bool may_add,
                      repl_error *err)
{
    const repl__topic *topic = repl__topic_named(&self->lone.member.base.node->broker, entry->name);
    /* Kafka has topic ids only from 2.8 on. */
    if (topic && !repl__uuid_is_zero(&entry->id) && !repl__uuid_equal(&topic->id, &entry->id))
        return stop_replaced(topic, &entry->id, err);
    int32_t missing_end = 0;
    int rc = 0;
    for (size_t i = 0; !rc && i < entry->partitions.count; i++) {
        const repl__metadata_partition *part = &entry->partitions.items[i];
        repl__partition *partition = repl__partition_of(topic, part->index);
        if (partition)
            rc = copy_partition(partition, part, err);
        else if (part->index >= missing_end && part->index < REPL__MOST_PARTITIONS)
            missing_end = part->index + 1;
    }
    if (rc || !missing_end || !may_add)
        return rc;
    return repl__lone_add_topic(&self->lone, entry->name, &entry->id, missing_end, err);
}

static int copy_topics(mirror *self, const repl__metadata_response *answer, repl_error *err)
{
    const repl__metadata_topic *refused = NULL;
    bool may_add = !repl__lone_is_importing(&self->lone);
    int rc = 0;
    for (size_t t = 0; !rc && t < answer->topics.count; t++) {
        const repl__metadata_topic *entry = &answer->topics.items[t];
        if (entry->error)
            refused = entry;
        else if (!(rc = repl__check_topic_name(entry->name, err)))
            rc = copy_topic(self, entry, may_add, err);
    }
    if (rc || !refused)
        return rc;
    return repl__fail(err, REPL_ENOTFOUND, "waiting for topic %.*s: the source answers %s",
                      (int)refused->name.length, refused->name.data ? refused->name.data : "",
                      repl__kafka_error_name(refused->error));
}

static int locate_brokers(const mirror *self, const repl__metadata_response *answer,
                          repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < answer->brokers.count; i++) {
        int32_t id = answer->brokers.items[i].node_id;
        const repl__address *address = repl__metadata_client_broker(self->source, id);
        rc = repl__broker_set_source(&self->lone.member.base.node->broker, id, address, err);
    }
    return rc;
}

static int stop_for_new_cluster(repl__partition *partition, repl_error *err)
{
    return stop_copying(partition, "stopped, with nothing deleted: the cluster id changed", err);
}

static int use_answer(mirror *self, const repl__metadata_response *answer, repl_error *err)
{
    repl_node *node = self->lone.member.base.node;
    repl__span id = answer->cluster_id;
    const char *recorded = node->node_file.source_cluster_id;
    if (id.length >= REPL__CLUSTER_ID_BYTES || (id.length && memchr(id.data, 0, id.length)))
        return repl__fail(err, REPL_EPROTOCOL, "the source's cluster id is malformed");
    if (id.length && !recorded[0]) {
        repl__metadata_client_refresh(self->source);
        return repl__lone_set_source_cluster(&self->lone, id, err);
    }
    /* A new follower that has not met its leader says so, and that is no change of cluster. */
    if (recorded[0] && !id.length) {
        repl__metadata_client_move_on(self->source);
        return repl__fail(err, REPL_EAGAIN, "the source names no cluster; this mirrors %s",
                          recorded);
    }
    if (recorded[0] && !repl__span_is(id, recorded)) {
        int rc = repl__broker_each_partition(&node->broker, stop_for_new_cluster, err);
        return rc ? rc
                  : repl__fail(err, REPL_EEXIST, "the source is cluster %.*s; this mirrors %s",
                               (int)id.length, id.data, recorded);
    }
    int rc = locate_brokers(self, answer, err);
    return rc ? rc : copy_topics(self, answer, err);
}

static void on_found(void *owner, const repl__metadata_response *answer)
{
    mirror *self = owner;
    repl_node *node = self->lone.member.base.node;
    repl_error problem = REPL__ERROR_INIT;
    if (!node->ready || node->halted || node->node_file_job)
        return;
    if (use_answer(self, answer, &problem))
        repl__node_warn(node, problem.message);
    else if (!repl__lone_is_importing(&self->lone))
        node->warned_hash = 0;
}

/* With several servers the causes alternate, and one report of an outage is enough. */
static void on_failed(void *owner, const repl_error *cause)
{
    repl_node *node = ((mirror *)owner)->lone.member.base.node;
    if (!node->warned_hash)
        repl__node_warn(node, cause->message);
}

static void ask_source(repl__mode *base)
{
    repl__metadata_client_refresh(mirror_of(base)->source);
}

static void leader_doubted(repl__broker *broker)
{
    ask_source(repl__node_of(broker)->mode);
}

static int create(repl__mode *base, const char *dir, const repl_node_options *options,
                  const repl_identity *identity, repl_error *err)
{
    static const repl__metadata_client_hooks hooks = {.found = on_found, .failed = on_failed};
    mirror *self = mirror_of(base);
    repl_node *node = base->node;
    if (identity->flags & REPL_IDENTITY_FORMATTED && node->node_file.kind != REPL__NODE_FILE_MIRROR)
        return repl__fail(err, REPL_EEXIST,
                          "the directory belongs to cluster %s; a mirror needs one of its own",
                          identity->cluster_id);
    if (!options->source)
        return repl__fail(err, REPL_EINVAL, "mirroring needs a source");
    repl__lone_init(&self->lone, REPL__NODE_FILE_MIRROR, dir, identity);
    self->lone.imported = ask_source;
    repl__broker_add_describing_handlers(&node->broker, &node->listener);
    int rc = repl__node_choose_id(node, identity, 0, err);
    return rc ? rc
              : repl__metadata_client_new(node->engine, options->source, false,
                                          repl__setting(node->engine, REPL__DISCOVERY_INTERVAL_MS),
                                          &hooks, self, &self->source, err);
}

static int add_topic(repl__mode *base, const char *topic, int32_t partitions, repl_error *err)
{
    (void)partitions;
    mirror_of(base)->copies_offsets_topic |=
        !strcmp(topic, repl__coordinator_topic(REPL__COORDINATOR_GROUP));
    ask_source(base);
    return repl__metadata_client_add_topic(mirror_of(base)->source, topic, err);
}

static void release(repl__mode *base)
{
    repl__metadata_client_free(mirror_of(base)->source);
    repl__lone_release(base);
}

const repl__mode_ops repl__mirror_mode = {
    .state_bytes = sizeof(mirror),
    .create = create,
    .start = repl__lone_start,
    .node_file_saved = repl__lone_node_file_saved,
    .release = release,
    .add_topic = add_topic,
    .commits_durably = true,
    .hooks = {.leader_doubted = leader_doubted, .placing = placing},
};

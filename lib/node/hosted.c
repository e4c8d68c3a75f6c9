/* The host's control plane assigns roles and commits ISR changes, through the public calls here. */
#include "base/kafka_errors.h"
#include "broker/endpoints.h"
#include "broker/partition.h"
#include "broker/producer_ids.h"
#include "node/listeners.h"

typedef struct hosted {
    repl__mode base;
    char cluster_id[REPL__CLUSTER_ID_BYTES]; /* As asked for; may be empty. */
    repl__link proposals;                    /* Partitions. */
    repl__event proposal_event;
    int32_t *proposed_isr; /* Lent to the host. */
    size_t proposed_capacity;
} hosted;

static int create(repl__mode *base, const char *dir, const repl_node_options *options,
                  const repl_identity *identity, repl_error *err)
{
    (void)dir;
    hosted *self = REPL__OWNER(base, hosted, base);
    repl__list_init(&self->proposals);
    const char *cluster_id = options->cluster_id ? options->cluster_id : identity->cluster_id;
    size_t id_bytes = strlen(cluster_id) + 1;
    if (id_bytes > sizeof self->cluster_id)
        return repl__fail(err, REPL_EINVAL, "the cluster id is too long");
    memcpy(self->cluster_id, cluster_id, id_bytes);
    if (identity->cluster_id[0] && strcmp(identity->cluster_id, cluster_id) != 0)
        return repl__fail(err, REPL_EEXIST, "the directory belongs to cluster %s, not %s",
                          identity->cluster_id, cluster_id);
    if (base->node->node_file.kind == REPL__NODE_FILE_MIRROR &&
        !(options->flags & REPL_NODE_TAKE_OVER))
        return repl__fail(err, REPL_EEXIST, "the directory belongs to a mirror");
    return repl__node_choose_id(base->node, identity, 0, err);
}

static int node_file_saved(repl__mode *base, repl_error *err)
{
    repl__node_ready(base->node);
    return repl__broker_enter_logs(&base->node->broker, err);
}

static int write_node_file(repl__mode *base, repl_error *err)
{
    repl_node *node = base->node;
    if (node->node_file.kind == REPL__NODE_FILE_CLUSTER)
        return node_file_saved(base, err);
    repl__node_file node_file = {.kind = REPL__NODE_FILE_CLUSTER,
                                 .leader_epoch = node->node_file.leader_epoch};
    return repl__node_file_save(node, &node_file, err);
}

static int start(repl__mode *base, repl_error *err)
{
    const hosted *self = REPL__OWNER(base, hosted, base);
    return repl__node_join(base->node, self->cluster_id[0] ? self->cluster_id : NULL,
                           write_node_file, err);
}

static void release(repl__mode *base)
{
    hosted *self = REPL__OWNER(base, hosted, base);
    repl__event_cancel(&self->proposal_event);
    repl__free(base->node->mem, self->proposed_isr);
}

static void isr_proposed(repl__partition *partition)
{
    repl__mode *base = repl__node_of(partition->topic->broker)->mode;
    hosted *self = REPL__OWNER(base, hosted, base);
    repl__list_append(&self->proposals, &partition->proposal_link);
    repl__event_raise(base->node->engine, &self->proposal_event, REPL_EVENT_NODE_PROPOSAL,
                      base->node);
}

const repl__mode_ops repl__hosted_mode = {
    .state_bytes = sizeof(hosted),
    .create = create,
    .start = start,
    .node_file_saved = node_file_saved,
    .release = release,
    .hooks.isr_proposed = isr_proposed,
    .hooks.next_producer_id = repl__next_own_producer_id,
};

static int enter_hosted(repl_node *node, repl_error *err)
{
    if (node->halted || node->mode->ops != &repl__hosted_mode)
        return repl__fail(err, REPL_EMISUSE, "the node has stopped, or is not REPL_NODE_HOSTED");
    if (node->state == REPL_NODE_STARTING)
        return repl__fail(err, REPL_EAGAIN, "the node is still starting");
    return repl__enter(node->engine, err);
}

static int set_broker(repl_node *node, int32_t id, const char *host, int32_t port, const char *rack,
                      repl_error *err)
{
    repl__address address;
    if (id < 0 || (host && !repl__address_set(&address, repl__span_of(host), port)))
        return repl__fail(err, REPL_EINVAL, "broker %d: the id or the address is not valid", id);
    if (rack && strlen(rack) >= REPL__RACK_BYTES)
        return repl__fail(err, REPL_EINVAL, "broker %d: the rack is longer than %d bytes", id,
                          REPL__RACK_BYTES - 1);
    if (host)
        return repl__broker_set_peer(&node->broker, id, &address, rack, err);
    repl__broker_metadata_forget(&node->broker, id);
    (void)repl__broker_set_endpoint(&node->broker, NULL, id, NULL, NULL);
    return repl__broker_set_source(&node->broker, id, NULL, err);
}

int repl_node_set_broker(repl_node *node, int32_t id, const char *host, int32_t port,
                         const char *rack, repl_error *err)
{
    int rc = enter_hosted(node, err);
    return rc ? rc : repl__leave(node->engine, set_broker(node, id, host, port, rack, err));
}

static int set_endpoint(repl_node *node, int32_t id, const char *name, const char *host,
                        int32_t port, repl_error *err)
{
    repl__address address;
    repl__listener *listener = NULL;
    if (id < 0 || (host && !repl__address_set(&address, repl__span_of(host), port)))
        return repl__fail(err, REPL_EINVAL, "broker %d: the id or the address is not valid", id);
    int rc = repl__node_find_listener(node, name, &listener, err);
    if (!rc && listener->is_inter_broker)
        return repl__fail(err, REPL_EINVAL, "repl_node_set_broker gives the address on %s", name);
    return rc ? rc
              : repl__broker_set_endpoint(&node->broker, listener, id, host ? &address : NULL, err);
}

int repl_node_set_endpoint(repl_node *node, int32_t id, const char *listener, const char *host,
                           int32_t port, repl_error *err)
{
    int rc = enter_hosted(node, err);
    return rc ? rc : repl__leave(node->engine, set_endpoint(node, id, listener, host, port, err));
}

static bool has_id(const int32_t *ids, size_t count, int32_t id)
{
    for (size_t i = 0; i < count; i++)
        if (ids[i] == id)
            return true;
    return false;
}

static const char *find_flaw(const repl_assignment *given)
{
    if (given->flags & ~(uint32_t)(REPL_ASSIGN_THROTTLE_LEADER | REPL_ASSIGN_THROTTLE_FOLLOWER))
        return "it has unknown flags";
    if (!given->topic || repl__uuid_is_zero(&given->topic_id))
        return "it lacks a topic name or id";
    if (given->leader < -1 || given->leader_epoch < 0 || given->partition_epoch < 0)
        return "its leader or an epoch is negative";
    if ((given->replica_count && !given->replicas) || (given->isr_count && !given->isr))
        return "a list of nodes is NULL";
    for (size_t i = 0; i < given->replica_count; i++)
        if (given->replicas[i] < 0 || has_id(given->replicas, i, given->replicas[i]))
            return "a replica is negative or listed twice";
    for (size_t i = 0; i < given->isr_count; i++)
        if (!has_id(given->replicas, given->replica_count, given->isr[i]))
            return "a member of the ISR is not a replica";
    if (given->leader >= 0 && !has_id(given->isr, given->isr_count, given->leader))
        return "the leader is not in the ISR";
    return NULL;
}

static int read_assignment(const repl_assignment *given, repl_assignment *copy, repl_error *err)
{
    int rc = repl__struct_in(copy, sizeof *copy, given, sizeof *copy, "repl_assignment", err);
    const char *flaw = rc ? NULL : find_flaw(copy);
    return flaw ? repl__fail(err, REPL_EINVAL, "the assignment is not valid: %s", flaw) : rc;
}

static repl__role role_in(const repl_assignment *given, int32_t node_id)
{
    if (!has_id(given->replicas, given->replica_count, node_id))
        return REPL__ROLE_NONE;
    return given->leader == node_id ? REPL__ROLE_LEADER : REPL__ROLE_FOLLOWER;
}

static int assign(repl_node *node, const repl_assignment *assignment, repl_error *err)
{
    repl_assignment given;
    repl__topic *topic = NULL;
    repl__partition *partition = NULL;
    int rc = read_assignment(assignment, &given, err);
    if (!rc)
        rc = repl__topic_enter(&node->broker, repl__span_of(given.topic), &given.topic_id, &topic,
                               err);
    if (!rc)
        rc = repl__partition_enter(topic, given.partition, &partition, err);
    if (rc || given.partition_epoch < partition->assignment.partition_epoch)
        return rc;
    if (given.leader_epoch < partition->assignment.leader_epoch)
        return repl__fail(err, REPL_EINVAL, "%s-%d: the leader epoch falls from %d to %d",
                          topic->name, given.partition, partition->assignment.leader_epoch,
                          given.leader_epoch);
    repl__assignment placed = {
        .role = role_in(&given, node->broker.id),
        .leader_id = given.leader,
        .leader_epoch = given.leader_epoch,
        .partition_epoch = given.partition_epoch,
        .replicas = given.replicas,
        .replica_count = given.replica_count,
        .isr = given.isr,
        .isr_count = given.isr_count,
        .leader_throttled = given.flags & REPL_ASSIGN_THROTTLE_LEADER,
        .follower_throttled = given.flags & REPL_ASSIGN_THROTTLE_FOLLOWER,
    };
    if (partition->replica)
        repl__replica_settings_changed(partition->replica);
    return repl__partition_place(partition, &placed, err);
}

int repl_node_assign(repl_node *node, const repl_assignment *assignment, repl_error *err)
{
    int rc = enter_hosted(node, err);
    return rc ? rc : repl__leave(node->engine, assign(node, assignment, err));
}

static int delete_topic(repl_node *node, const char *name, repl_error *err)
{
    repl__topic *topic = name ? repl__topic_named(&node->broker, repl__span_of(name)) : NULL;
    if (!topic)
        return repl__fail(err, REPL_ENOTFOUND, "there is no topic %s", name ? name : "");
    return repl__topic_delete(topic, err);
}

int repl_node_delete_topic(repl_node *node, const char *topic, repl_error *err)
{
    int rc = enter_hosted(node, err);
    return rc ? rc : repl__leave(node->engine, delete_topic(node, topic, err));
}

static int hand_out(hosted *self, const repl__partition *partition,
                    const repl__isr_proposal *proposal, repl_assignment *out, repl_error *err)
{
    if (repl__grow(self->base.node->mem, &self->proposed_isr, &self->proposed_capacity,
                   proposal->count, sizeof(int32_t)))
        return repl__fail_memory(err);
    for (size_t i = 0; i < proposal->count; i++)
        self->proposed_isr[i] = proposal->members[i].id;
    repl_assignment result = {
        .partition = partition->index,
        .topic_id = partition->topic->id,
        .leader = self->base.node->broker.id,
        .leader_epoch = proposal->leader_epoch,
        .partition_epoch = proposal->partition_epoch,
        .replica_count = (uint32_t)partition->assignment.replica_count,
        .isr_count = (uint32_t)proposal->count,
        .flags = (partition->assignment.leader_throttled ? REPL_ASSIGN_THROTTLE_LEADER : 0U) |
                 (partition->assignment.follower_throttled ? REPL_ASSIGN_THROTTLE_FOLLOWER : 0U),
        .topic = partition->topic->name,
        .replicas = partition->assignment.replicas,
        .isr = self->proposed_isr,
    };
    return repl__struct_out(out, &result, sizeof result, err);
}

static int next_proposal(hosted *self, repl_assignment *out, repl_error *err)
{
    REPL__LIST_EACH (link, &self->proposals) {
        repl__partition *partition = REPL__OWNER(link, repl__partition, proposal_link);
        repl__isr_proposal proposal;
        bool still_stands = repl__replica_proposal(partition->replica, &proposal);
        int rc = still_stands ? hand_out(self, partition, &proposal, out, err) : 0;
        if (!rc)
            repl__unlink(link);
        if (still_stands)
            return rc;
    }
    return REPL_EEND;
}

int repl_node_next_proposal(repl_node *node, repl_assignment *proposal, repl_error *err)
{
    int rc = enter_hosted(node, err);
    if (rc)
        return rc;
    rc = repl__struct_check(proposal, err);
    if (!rc)
        rc = next_proposal(REPL__OWNER(node->mode, hosted, base), proposal, err);
    return repl__leave(node->engine, rc);
}

static int refuse(repl_node *node, const repl_assignment *proposal, repl_error *err)
{
    repl_assignment given;
    int rc = read_assignment(proposal, &given, err);
    if (rc)
        return rc;
    const repl__topic *topic = repl__topic_with_id(&node->broker, &given.topic_id);
    const repl__partition *partition = repl__partition_of(topic, given.partition);
    repl__isr_verdict verdict = {.kafka_code = KAFKA_INELIGIBLE_REPLICA};
    if (partition && partition->replica)
        repl__replica_verdict(partition->replica, given.partition_epoch, &verdict);
    return 0;
}

int repl_node_refuse(repl_node *node, const repl_assignment *proposal, repl_error *err)
{
    int rc = enter_hosted(node, err);
    return rc ? rc : repl__leave(node->engine, refuse(node, proposal, err));
}

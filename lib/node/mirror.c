/* A copy of chosen topics of another cluster. It serves what it holds whether or not the source
 * answers, and a source that is no longer the same only ever stops the copying. */
#include "base/kafka_errors.h"
#include "node/source.h"

static int place(repl__partition *partition, int32_t leader_id, int32_t leader_epoch,
                 repl_error *err)
{
    const repl_node *node = repl__node_of(partition->topic->broker);
    repl__assignment assignment = {
        .role = REPL__ROLE_MIRROR,
        .leader_id = leader_id,
        .leader_epoch = leader_epoch,
        .partition_epoch = -1,
        .replicas = &node->broker.id,
        .replica_count = 1,
        .isr = &node->broker.id,
        .isr_count = 1,
    };
    return repl__partition_place(partition, &assignment, err);
}

static int serve_only(repl__partition *partition, repl_error *err)
{
    return place(partition, -1, partition->assignment.leader_epoch, err);
}

static int copy_partition(repl__topic *topic, const repl__metadata_partition *entry,
                          repl_error *err)
{
    repl__partition *partition = NULL;
    int rc = repl__partition_enter(topic, entry->index, &partition, err);
    if (rc || partition->faulty)
        return rc;
    const repl__assignment *held = &partition->assignment;
    bool is_stale = entry->leader_epoch >= 0 && entry->leader_epoch < held->leader_epoch;
    bool is_same = held->role == REPL__ROLE_MIRROR && held->leader_id == entry->leader_id &&
                   held->leader_epoch == entry->leader_epoch;
    return is_stale || is_same ? 0 : place(partition, entry->leader_id, entry->leader_epoch, err);
}

static int copy_topics(repl_node *node, const repl__metadata_response *answer, repl_error *err)
{
    const repl__metadata_topic *refused = NULL;
    int rc = 0;
    for (size_t t = 0; !rc && t < answer->topics.count; t++) {
        const repl__metadata_topic *entry = &answer->topics.items[t];
        repl__topic *topic = NULL;
        if (entry->error)
            refused = entry;
        else
            rc = repl__source_enter_topic(node, entry, serve_only, &topic, err);
        for (size_t p = 0; !rc && topic && p < entry->partitions.count; p++)
            rc = copy_partition(topic, &entry->partitions.items[p], err);
    }
    if (rc || !refused)
        return rc;
    return repl__fail(err, REPL_ENOTFOUND, "waiting for topic %.*s: the source answers %s",
                      (int)refused->name.length, refused->name.data ? refused->name.data : "",
                      repl__kafka_error_name(refused->error));
}

static int locate_brokers(repl__source *source, const repl__metadata_response *answer,
                          repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < answer->brokers.count; i++) {
        int32_t id = answer->brokers.items[i].node_id;
        const repl__address *address = repl__metadata_client_broker(source->metadata_client, id);
        rc = repl__broker_set_source(&source->base.node->broker, id, address, err);
    }
    return rc;
}

static int stop_for_new_cluster(repl__partition *partition, repl_error *err)
{
    int rc = partition->faulty ? 0 : serve_only(partition, err);
    if (!rc)
        repl__partition_fault(partition, "stopped, with nothing deleted: the cluster id changed");
    return rc;
}

static int use_answer(repl__source *source, const repl__metadata_response *answer, repl_error *err)
{
    repl_node *node = source->base.node;
    repl__span id = answer->cluster_id;
    const char *recorded = node->node_file.source_cluster_id;
    if (id.length >= REPL__CLUSTER_ID_BYTES || (id.length && memchr(id.data, 0, id.length)))
        return repl__fail(err, REPL_EPROTOCOL, "the source's cluster id is malformed");
    if (id.length && !recorded[0]) {
        repl__node_file node_file = node->node_file;
        memcpy(node_file.source_cluster_id, id.data, id.length);
        return repl__node_file_save(node, &node_file, err);
    }
    if (recorded[0] && !repl__span_is(id, recorded)) {
        int rc = repl__broker_each_partition(&node->broker, stop_for_new_cluster, err);
        return rc ? rc
                  : repl__fail(err, REPL_EEXIST, "the source is cluster %.*s; this mirrors %s",
                               (int)id.length, id.length ? id.data : "", recorded);
    }
    int rc = locate_brokers(source, answer, err);
    return rc ? rc : copy_topics(node, answer, err);
}

static int create(repl__mode *base, const repl_node_options *options, const repl_identity *identity,
                  repl_error *err)
{
    repl__source *source = REPL__OWNER(base, repl__source, base);
    source->use = use_answer;
    if (identity->flags & REPL_IDENTITY_FORMATTED &&
        base->node->node_file.kind != REPL__NODE_FILE_MIRROR)
        return repl__fail(err, REPL_EEXIST,
                          "the directory belongs to cluster %s; a mirror needs one of its own",
                          identity->cluster_id);
    int rc = repl__node_choose_id(base->node, identity, 0, err);
    return rc ? rc : repl__source_open(source, options->source, false, err);
}

static int serve_stored(repl__mode *base, repl_error *err)
{
    repl_node *node = base->node;
    repl__source_refresh(base);
    node->broker.metadata_cache.controller_id = node->broker.id;
    int rc = repl__broker_enter_logs(&node->broker, true, err);
    if (!rc)
        rc = repl__broker_each_partition(&node->broker, serve_only, err);
    repl__node_ready(node);
    return rc;
}

static int node_file_saved(repl__mode *base, repl_error *err)
{
    if (!base->node->ready)
        return repl__node_join(base->node, NULL, serve_stored, err);
    repl__source_refresh(base);
    return 0;
}

/* repl.node goes first: a formatted directory without it could never be a mirror's. */
static int start(repl__mode *base, repl_error *err)
{
    repl__node_file node_file = base->node->node_file;
    if (node_file.kind == REPL__NODE_FILE_MIRROR)
        return node_file_saved(base, err);
    node_file.kind = REPL__NODE_FILE_MIRROR;
    return repl__node_file_save(base->node, &node_file, err);
}

static int add_topic(repl__mode *base, const char *topic, int32_t partitions, repl_error *err)
{
    (void)partitions;
    repl__source_refresh(base);
    return repl__metadata_client_add_topic(REPL__OWNER(base, repl__source, base)->metadata_client,
                                           topic, err);
}

const repl__mode_ops repl__mirror_mode = {
    .state_bytes = sizeof(repl__source),
    .create = create,
    .start = start,
    .node_file_saved = node_file_saved,
    .release = repl__source_release,
    .add_topic = add_topic,
    .commits_durably = true,
    .hooks.leader_doubted = repl__source_leader_doubted,
};

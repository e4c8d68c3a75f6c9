/* A leader under its own controller, which its followers reach on its one listener. */
#include "broker/api/handlers.h"
#include "broker/partition.h"
#include "broker/producer_ids.h"
#include "node/leader_image.h"
#include "node/lone.h"

#define PROMOTION_ADVICE "Let it catch up with its leader, or take it over to lead with what it has"

static int refuse_promotion(const repl_node *node, const repl__leader_image *saved, repl_error *err)
{
    if (!saved->image)
        return repl__fail(
            err, REPL_EEXIST,
            "this follower has no record of having been in sync, so any partition may "
            "lack acknowledged records, and topics may be missing. " PROMOTION_ADVICE);
    repl__lagging lagging = repl__image_lagging(saved->image, node->broker.id);
    if (lagging.count)
        return repl__fail(
            err, REPL_EEXIST,
            "this follower was out of sync with node %d in %zu of its partitions, "
            "such as %s-%d, so acknowledged records may be missing. " PROMOTION_ADVICE,
            saved->leader_id, lagging.count, lagging.topic, lagging.partition);
    return repl__fail(
        err, REPL_EEXIST,
        "this follower stopped or lost touch before node %d went away, so the records "
        "and topics that it took since may be missing. " PROMOTION_ADVICE,
        saved->leader_id);
}

static int check_promotion(const repl_node *node, const char *dir, repl_error *err)
{
    const repl__node_file *file = &node->node_file;
    if (!repl__node_file_follows(file, node->broker.id))
        return 0;
    repl__leader_image saved = {0};
    int rc = file->stage ? repl__leader_image_read(node->engine, dir, &saved, err) : 0;
    if ((!rc || rc == REPL_ECORRUPT) && !(saved.image && file->flags & REPL__NODE_WAS_IN_SYNC))
        rc = refuse_promotion(node, &saved, err);
    repl_meta_image_release(saved.image);
    return rc;
}

static int check_owner(const repl_node *node, const char *dir, const repl_identity *identity,
                       repl_error *err)
{
    const char *owner = NULL;
    if (node->node_file.kind == REPL__NODE_FILE_MIRROR)
        owner = "a mirror";
    else if (node->node_file.stage == REPL__STAGE_IN_CLUSTER)
        owner = "a cluster";
    else if (identity->flags & REPL_IDENTITY_KAFKA ||
             node->node_file.kind == REPL__NODE_FILE_CLUSTER)
        owner = "a Kafka cluster";
    if (owner)
        return repl__fail(err, REPL_EEXIST,
                          "the directory belongs to %s, and leading it would part the two "
                          "histories; take it over if that is what you want",
                          owner);
    if (node->node_file.flags & REPL__NODE_WAS_CUT)
        return repl__fail(
            err, REPL_EEXIST,
            "a repair has cut records that another node still has, and that node would drop them "
            "if this one led; follow it, or take the directory over to lead without them");
    return check_promotion(node, dir, err);
}

static int create(repl__mode *base, const char *dir, const repl_node_options *options,
                  const repl_identity *identity, repl_error *err)
{
    repl_node *node = base->node;
    int rc = repl__node_choose_id(node, identity, 0, err);
    if (!rc && !(options->flags & REPL_NODE_TAKE_OVER))
        rc = check_owner(node, dir, identity, err);
    if (rc)
        return rc;
    repl__lone_init(REPL__OWNER(base, repl__lone, member.base), REPL__NODE_FILE_STANDALONE, dir,
                    identity);
    repl__broker_add_cluster_handlers(&node->broker, &node->listener);
    return 0;
}

static int add_topic(repl__mode *base, const char *name, int32_t partitions, repl_error *err)
{
    if (partitions < 1 || partitions > REPL__MOST_PARTITIONS)
        return repl__fail(err, REPL_EINVAL, "topic %s: %d partitions is not between 1 and %d", name,
                          partitions, REPL__MOST_PARTITIONS);
    if (!strcmp(name, REPL__METADATA_TOPIC))
        return repl__fail(err, REPL_EINVAL, "the topic name %s is reserved", name);
    return repl__lone_add_topic(REPL__OWNER(base, repl__lone, member.base), repl__span_of(name),
                                NULL, partitions, err);
}

const repl__mode_ops repl__standalone_mode = {
    .state_bytes = sizeof(repl__lone),
    .create = create,
    .start = repl__lone_start,
    .node_file_saved = repl__lone_node_file_saved,
    .release = repl__lone_release,
    .add_topic = add_topic,
    .commits_durably = true,
    .hooks = {.isr_proposed = repl__partition_alter_isr,
              .next_producer_id = repl__next_cluster_producer_id},
};

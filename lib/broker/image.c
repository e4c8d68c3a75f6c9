/* Turns each change of the cluster's metadata into brokers, roles, settings and deletions. */
#include "broker/image.h"

#include "broker/dir_reports.h"
#include "broker/partition.h"
#include "broker/strays.h"
#include "tier/replicated.h"

typedef struct image_walk {
    repl__broker *broker;
    repl_error *err;
    bool brokers_changed, defaults_changed;
} image_walk;

static bool is_replica(const repl_meta_partition *state, int32_t node_id)
{
    for (uint32_t i = 0; i < state->replica_count; i++)
        if (state->replicas[i] == node_id)
            return true;
    return false;
}

static int enter_broker(repl__broker *broker, const repl_meta_broker *other, repl_error *err)
{
    repl__peer_info peer = {
        .id = other->id,
        .rack = other->rack,
        .broker_epoch = other->epoch,
        .fenced = other->fenced,
        .shutting_down = other->in_controlled_shutdown,
    };
    repl__address address;
    int missing = repl_meta_image_endpoint(broker->image, other->id, broker->listener->name,
                                           &peer.host, &peer.port);
    /* A standalone node registers its inter-broker listener first, under any name. */
    if (missing && broker->is_standalone)
        missing = repl_meta_image_endpoint(broker->image, other->id, NULL, &peer.host, &peer.port);
    bool is_reachable =
        !missing && repl__address_set(&address, repl__span_of(peer.host), peer.port);
    if (!is_reachable) {
        peer.host = NULL;
        repl__say(broker->engine, REPL_LEVEL_WARNING,
                  "broker %d has no listener %s to be reached at", other->id,
                  broker->listener->name);
    }
    int rc = repl__replicas_set_peer(broker->replicas, &peer, err);
    if (rc || !is_reachable || other->fenced)
        return rc;
    return repl__broker_metadata_enter(broker, other->id, &address, other->rack, err);
}

static int enter_brokers(repl__broker *broker, repl_error *err)
{
    repl__metadata_cache *metadata_cache = &broker->metadata_cache;
    repl_meta_broker other = {.size = sizeof other};
    metadata_cache->broker_count = 0;
    int rc = 0;
    for (size_t i = 0; !rc && !repl_meta_image_broker_at(broker->image, i, &other); i++)
        rc = enter_broker(broker, &other, err);
    /* Clients cannot reach the real controller, and any live broker forwards to it. */
    const repl__broker_metadata *listed = repl__broker_metadata_of(broker, broker->id);
    metadata_cache->controller_id = listed                         ? listed->id
                                    : metadata_cache->broker_count ? metadata_cache->brokers[0].id
                                                                   : -1;
    return rc;
}

static int place(const repl__broker *broker, repl__partition *partition, repl_error *err)
{
    int32_t node_id = broker->id;
    repl_meta_partition state = {.size = sizeof state};
    if (repl_meta_image_partition(broker->image, &partition->topic->id, partition->index, &state))
        return 0;
    repl__assignment assignment = {
        .leader_id = state.leader,
        .leader_epoch = state.leader_epoch,
        .partition_epoch = state.partition_epoch,
        .replicas = state.replicas,
        .replica_count = state.replica_count,
        .isr = state.isr,
        .isr_count = state.isr_count,
    };
    if (!is_replica(&state, node_id)) {
        int rc = broker->is_standalone ? 0 : repl__partition_delete_log(partition, err);
        return rc ? rc : repl__partition_place(partition, &assignment, err);
    }
    assignment.role = state.leader == node_id ? REPL__ROLE_LEADER : REPL__ROLE_FOLLOWER;
    assignment.leader_throttled =
        repl__partition_is_throttled(partition, "leader.replication.throttled.replicas");
    assignment.follower_throttled =
        repl__partition_is_throttled(partition, "follower.replication.throttled.replicas");
    if (broker->hooks->placing)
        broker->hooks->placing(partition, &assignment);
    return repl__partition_place(partition, &assignment, err);
}

static int reconfigure(repl__partition *partition, repl_error *err)
{
    repl__broker *broker = partition->topic->broker;
    if (partition->replica) {
        int rc = repl__partition_configure(partition, err);
        if (rc)
            return rc;
        repl__replica_settings_changed(partition->replica);
    }
    return partition->assignment.role == REPL__ROLE_NONE ? 0 : place(broker, partition, err);
}

static bool leads_tiered_part(const repl__topic *topic)
{
    for (size_t i = 0; i < topic->partition_count; i++) {
        const repl__partition *partition = topic->partitions[i];
        if (partition && partition->replica && partition->assignment.role == REPL__ROLE_LEADER &&
            repl__tier_enabled(repl__replica_tier(partition->replica)))
            return true;
    }
    return false;
}

static int delete_topic(repl__broker *broker, const repl_meta_change *change, repl_error *err)
{
    repl__topic *topic = repl__topic_with_id(broker, &change->topic_id);
    if (!topic)
        return 0;
    bool purges = broker->tier && leads_tiered_part(topic);
    if (broker->tier && !broker->keeps_deleted_topics)
        repl__tier_drop_tails(broker->tier, &change->topic_id);
    int rc = repl__topic_delete(topic, err);
    repl_error problem = REPL__ERROR_INIT;
    int purged = !rc && purges
                     ? repl_tier_purge(broker->tier, change->topic, &change->topic_id, &problem)
                     : 0;
    if (purged && purged != REPL_EAGAIN)
        repl__say(broker->engine, REPL_LEVEL_WARNING, "topic %s stays in the tier: %s",
                  change->topic, problem.message);
    return rc;
}

static int change_partition(const image_walk *walk, const repl_meta_change *change)
{
    repl__broker *broker = walk->broker;
    repl__topic *topic = NULL;
    repl__partition *partition = NULL;
    repl__span name = {change->topic, change->topic_length};
    int rc = repl__topic_enter(broker, name, &change->topic_id, &topic, walk->err);
    if (!rc)
        rc = repl__partition_enter(topic, change->partition, &partition, walk->err);
    if (rc != REPL_EINVAL)
        return rc ? rc : place(walk->broker, partition, walk->err);
    repl__say(broker->engine, REPL_LEVEL_ERROR, "a partition is not served: %s",
              walk->err->message);
    return 0;
}

static int visit_placement(void *user, const repl_meta_change *change)
{
    const image_walk *walk = user;
    bool is_removal = change->action == REPL_META_REMOVED;
    if (change->kind == REPL_META_TOPIC && is_removal)
        return delete_topic(walk->broker, change, walk->err);
    return change->kind == REPL_META_PARTITION && !is_removal ? change_partition(walk, change) : 0;
}

static int visit_settings(void *user, const repl_meta_change *change)
{
    image_walk *walk = user;
    walk->brokers_changed |= change->kind == REPL_META_REGISTER_BROKER;
    /* Some defaults go by metadata.version. */
    walk->defaults_changed |= change->kind == REPL_META_FEATURE_LEVEL;
    const repl_meta_record *entry = change->after ? change->after : change->before;
    repl_meta_value kind = {.size = sizeof kind};
    repl_meta_value name = {.size = sizeof name};
    if (change->kind != REPL_META_CONFIG ||
        repl_meta_record_get(entry, "resource_type", &kind, NULL) ||
        repl_meta_record_get(entry, "resource_name", &name, NULL))
        return 0;
    walk->defaults_changed |= kind.number == REPL_META_RESOURCE_BROKER;
    const repl__topic *topic =
        kind.number == REPL_META_RESOURCE_TOPIC
            ? repl__topic_named(walk->broker, (repl__span){name.data, (size_t)name.length})
            : NULL;
    repl_meta_topic living = {.size = sizeof living};
    if (!topic || repl_meta_image_topic_by_id(walk->broker->image, &topic->id, &living))
        return 0;
    int rc = 0;
    for (size_t i = 0; !rc && i < topic->partition_count; i++)
        rc = topic->partitions[i] ? reconfigure(topic->partitions[i], walk->err) : 0;
    return rc;
}

static void tell_watchers(repl__broker *broker, const repl_meta_delta *delta)
{
    REPL__LIST_EACH (link, &broker->leadership_watchers) {
        repl__leadership_watcher *watcher = REPL__OWNER(link, repl__leadership_watcher, link);
        if (watcher->image_applied)
            watcher->image_applied(watcher, delta);
    }
}

int repl__broker_apply_image(repl__broker *broker, const repl_meta_image *image,
                             const repl_meta_delta *delta, repl_error *err)
{
    bool is_first = !broker->image;
    repl_meta_image_release(broker->image);
    broker->image = repl_meta_image_retain(image);
    repl__task_post_all(broker->engine, &broker->image_waiters);
    image_walk walk = {.broker = broker, .err = err};
    int rc = is_first && !broker->is_standalone ? repl__broker_set_strays_aside(broker, err) : 0;
    if (!rc)
        rc = repl_meta_delta_changes(delta, visit_settings, &walk);
    if (!rc && walk.brokers_changed)
        rc = enter_brokers(broker, err);
    if (!rc)
        rc = repl_meta_delta_changes(delta, visit_placement, &walk);
    if (!rc && walk.defaults_changed) {
        repl__broker_apply_dynamic(broker);
        rc = is_first ? 0 : repl__broker_each_partition(broker, reconfigure, err);
    }
    if (rc)
        return rc;
    repl__broker_report_directories(broker);
    tell_watchers(broker, delta);
    return 0;
}

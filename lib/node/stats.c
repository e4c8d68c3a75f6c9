/* Counters, gathered from the layers below when they are asked for. */
#include <stdio.h>

#include "broker/log_dirs.h"
#include "broker/partition.h"
#include "node/node.h"
#include "tier/replicated.h"

static bool has_partitions(const repl_node *node)
{
    return node->started && !node->halted;
}

/* NULL for a log that the metadata cache does not serve. */
static const repl__partition *partition_for(const repl_node *node,
                                            const repl_store_partition *stored)
{
    const repl__topic *topic = repl__topic_named(&node->broker, repl__span_of(stored->topic));
    return repl__partition_of(topic, stored->partition);
}

static void describe_replica(const repl__partition *partition, repl_node_partition *stats)
{
    static const uint32_t public_roles[] = {
        [REPL__ROLE_NONE] = REPL_ROLE_NONE,
        [REPL__ROLE_LEADER] = REPL_ROLE_LEADER,
        [REPL__ROLE_FOLLOWER] = REPL_ROLE_FOLLOWER,
        [REPL__ROLE_MIRROR] = REPL_ROLE_MIRROR,
    };
    const repl__assignment *assignment = &partition->assignment;
    stats->leader = assignment->leader_id;
    stats->leader_epoch = assignment->leader_epoch;
    stats->replica_count = (uint32_t)assignment->replica_count;
    stats->isr_count = (uint32_t)assignment->isr_count;
    if (partition->replica) {
        repl__replica_state state;
        repl__replica_state_of(partition->replica, &state);
        stats->role = public_roles[state.role];
        stats->lag = state.lag;
        stats->uploaded_offset = repl__tier_uploaded_offset(repl__replica_tier(partition->replica));
        if (state.role == REPL__ROLE_LEADER) {
            stats->replica_count = (uint32_t)state.replica_count;
            stats->isr_count = (uint32_t)state.isr_count;
        }
    }
    if (repl__partition_has_failed(partition))
        stats->role = REPL_ROLE_FAILED;
}

static int describe_partition(const repl_node *node, repl_store_partition stored,
                              repl_node_partition *stats, repl_error *err)
{
    const repl__log_offsets *offsets = repl__log_offsets_of(stored.log);
    repl_node_partition result = {
        .partition = stored.partition,
        .leader = -1,
        .leader_epoch = -1,
        .start_offset = offsets->start,
        .end_offset = offsets->end,
        .high_watermark = offsets->watermark,
        .durable_offset = offsets->durable,
        .lag = -1,
        .uploaded_offset = -1,
    };
    (void)snprintf(result.topic, sizeof result.topic, "%s", stored.topic);
    const repl__partition *partition = partition_for(node, &stored);
    if (partition)
        describe_replica(partition, &result);
    return repl__struct_out(stats, &result, sizeof result, err);
}

int repl_node_partition_at(const repl_node *node, size_t index, repl_node_partition *stats,
                           repl_error *err)
{
    repl_store_partition stored = {.size = sizeof stored};
    int rc = has_partitions(node) ? repl__log_dirs_partition_at(&node->broker, index, &stored, err)
                                  : REPL_EEND;
    return rc ? rc : describe_partition(node, stored, stats, err);
}

int repl_node_find_partition(const repl_node *node, const char *topic, int32_t partition,
                             repl_node_partition *stats, repl_error *err)
{
    if (!node || !has_partitions(node))
        return repl__fail(err, node ? REPL_ENOTFOUND : REPL_EINVAL, "no node is running");
    repl_store_partition stored = {.topic = topic, .partition = partition};
    int rc = repl__log_dirs_get(&node->broker, topic, partition, &stored.log, err);
    return rc ? rc : describe_partition(node, stored, stats, err);
}

/* One that has failed may have no log, as on a disk that was dead at the start. */
static void count_partitions(const repl_node *node, repl_node_stats *stats)
{
    repl_store_partition stored = {.size = sizeof stored};
    while (!repl__log_dirs_partition_at(&node->broker, stats->partitions, &stored, NULL))
        stats->partitions++;
    REPL__LIST_EACH (link, &node->broker.metadata_cache.topics) {
        const repl__topic *topic = REPL__OWNER(link, repl__topic, link);
        for (size_t i = 0; i < topic->partition_count; i++)
            stats->failed +=
                topic->partitions[i] && repl__partition_has_failed(topic->partitions[i]);
    }
}

static void count_replication(const repl_node *node, repl_node_stats *stats)
{
    repl__replica_counters counters;
    repl__replicas_count(node->broker.replicas, &counters);
    stats->leaders = counters.leaders;
    stats->under_replicated = counters.under_replicated;
    stats->under_min_isr = counters.under_min_isr;
    stats->max_lag = (uint64_t)REPL__MAX(counters.max_lag, 0);
    stats->produced_bytes = counters.produced_bytes;
    stats->consumed_bytes = counters.consumed_bytes;
    stats->replicated_in_bytes = counters.replicated_in_bytes;
    stats->replicated_out_bytes = counters.replicated_out_bytes;
    stats->isr_expands = counters.isr_expands;
    stats->isr_shrinks = counters.isr_shrinks;
    stats->session_drifts = counters.session_drifts;
    stats->truncations = counters.truncations;
    stats->missed_offsets = counters.missed_offsets;
    stats->full_fetch_bytes = counters.full_request_bytes;
    stats->last_fetch_bytes = counters.last_request_bytes;

    repl_fetch_cache_stats sessions = {.size = sizeof sessions};
    repl_fetch_cache_get_stats(repl__replicas_cache(node->broker.replicas), &sessions, NULL);
    stats->sessions = sessions.sessions;
    stats->session_partitions = sessions.cached_partitions;
    stats->session_evictions = sessions.evictions;
    stats->full_fetches = sessions.full_requests;
    stats->incremental_fetches = sessions.incremental_requests;
}

static void note_lag(void *user, repl__span id, uint64_t members, int64_t lag)
{
    (void)id;
    (void)members;
    repl_node_stats *stats = user;
    stats->max_group_lag = REPL__MAX(stats->max_group_lag, (uint64_t)REPL__MAX(lag, 0));
}

static void count_coordinated(const repl_node *node, repl_node_stats *stats)
{
    repl__coordinator_stats counts = {.each_group = note_lag, .user = stats};
    repl__coordinator_add_stats(node->groups, &counts);
    repl__coordinator_add_stats(node->transactions, &counts);
    stats->groups = counts.groups;
    stats->group_members = counts.members;
    stats->group_offsets = counts.offsets;
    stats->transactional_ids = counts.transactional_ids;
    stats->open_transactions = counts.open_transactions;
    stats->oldest_transaction_ms = (uint64_t)counts.oldest_transaction_ms;
}

typedef struct group_visit {
    repl_node_group_fn visit;
    void *user;
    int result;
} group_visit;

static void visit_group(void *user, repl__span id, uint64_t members, int64_t lag)
{
    group_visit *self = user;
    repl_node_group group = {sizeof group, (uint32_t)members, lag, id.data, id.length};
    if (!self->result)
        self->result = self->visit(self->user, &group);
}

int repl_node_groups(const repl_node *node, repl_node_group_fn visit, void *user)
{
    group_visit walk = {visit, user, 0};
    repl__coordinator_stats counts = {.each_group = visit_group, .user = &walk};
    repl__callback_begin(node->engine);
    repl__coordinator_add_stats(node->groups, &counts);
    repl__callback_end(node->engine);
    return walk.result;
}

static void count_backup(const repl_node *node, repl_node_stats *stats)
{
    repl__tier_freshness freshness = {.age_ms = -1};
    if (node->broker.tier)
        repl__tier_get_freshness(node->broker.tier, &freshness);
    stats->backup_age_ms = freshness.age_ms;
    stats->tail_objects = freshness.objects;
    stats->tail_uploads = freshness.uploads;
    stats->upload_errors = freshness.errors;
    if (node->mode->ops->add_stats)
        node->mode->ops->add_stats(node->mode, stats);
}

int repl_node_get_stats(const repl_node *node, repl_node_stats *stats, repl_error *err)
{
    repl_node_stats result = {
        .state = node->state,
        .backup_age_ms = -1,
        .source_silence_ms = -1,
        .connections = node->server.pool.count,
        .requests = node->server.requests,
        .bad_requests = node->server.bad_requests,
        .denials = node->server.denials,
        .received_bytes = node->server.pool.received_bytes,
        .sent_bytes = node->server.pool.sent_bytes,
    };
    if (has_partitions(node)) {
        count_partitions(node, &result);
        count_replication(node, &result);
        count_backup(node, &result);
        count_coordinated(node, &result);
    }
    return repl__struct_out(stats, &result, sizeof result, err);
}

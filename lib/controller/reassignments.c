/* AlterPartitionReassignments and ListPartitionReassignments. While a partition moves, its replicas
 * are the target followed by those being removed; partition_change.c finishes the move. */
#include "protocol/reassignments.h"
#include "controller/partition_change.h"
#include "controller/placement.h"

static bool is_moving(const repl__partition_record *partition)
{
    return partition->adding_replicas.count || partition->removing_replicas.count;
}

static repl__i32_array sorted(repl__i32_array ids)
{
    repl__sort(ids.items, ids.count, sizeof *ids.items, repl__i32_order);
    return ids;
}

static int start(repl__partition_change *change, repl__i32_array wanted, bool allows_factor_change)
{
    repl__decision *decision = change->decision;
    const repl__partition_record *old = &change->old;
    repl__partition_record *target = &change->target;
    int rc = repl__check_replicas(decision, wanted, old->replicas);
    if (rc)
        return rc;
    size_t factor = old->replicas.count - old->removing_replicas.count;
    if (!allows_factor_change && wanted.count != factor)
        return repl__refuse(decision, KAFKA_INVALID_REPLICATION_FACTOR,
                            "the replication factor would change from %zu to %zu", factor,
                            wanted.count);
    target->removing_replicas = sorted(repl__ids_without(decision, old->replicas, wanted));
    target->replicas = repl__ids_joined(decision, wanted, target->removing_replicas);
    if (decision->decider->policy.leads_alone &&
        (target->removing_replicas.count || wanted.items[0] != decision->decider->node_id))
        return repl__refuse(decision, KAFKA_INVALID_REPLICA_ASSIGNMENT,
                            "in a standalone cluster, broker %d leads and every broker holds every "
                            "partition",
                            decision->decider->node_id);
    /* Repeating a request must leave the move as it is, so that it can still be cancelled. */
    repl__i32_array adding = sorted(repl__ids_without(decision, wanted, old->replicas));
    if (adding.count)
        target->adding_replicas = adding;
    return 0;
}

static int cancel(repl__partition_change *change)
{
    repl__decision *decision = change->decision;
    repl__partition_record *target = &change->target;
    if (!is_moving(target))
        return repl__refuse(decision, KAFKA_NO_REASSIGNMENT_IN_PROGRESS,
                            "the partition is not being reassigned");
    target->replicas = repl__ids_without(decision, target->replicas, target->adding_replicas);
    target->isr = repl__ids_without(decision, target->isr, target->adding_replicas);
    target->adding_replicas.count = target->removing_replicas.count = 0;
    if (target->isr.count)
        return 0;
    if (!change->allows_unclean || !target->replicas.count)
        return repl__refuse(decision, KAFKA_INVALID_REPLICA_ASSIGNMENT,
                            "none of the former replicas is in sync, so going back to them would "
                            "take an unclean election");
    size_t best = 0;
    for (size_t i = target->replicas.count; i > 0; i--)
        if (repl__change_accepts(change, target->replicas.items[i - 1]))
            best = i - 1;
    target->isr = repl__only_id(decision, target->replicas.items[best]);
    target->leader_recovery_state = 1;
    /* The ISR starts afresh, so its former members are not eligible on that account. */
    target->eligible_leader_replicas.count = 0;
    return 0;
}

static int reassign_partition(repl__decision *decision, repl__span topic_name,
                              const repl__reassignable_partition *asked, bool allows_factor_change)
{
    const repl__meta_topic *topic = repl__topics_by_name(&decision->state.topics, topic_name);
    repl__partition_change change;
    if (!topic || !repl__change_begin(decision, &topic->id, asked->index, &change))
        return repl__refuse(decision, KAFKA_UNKNOWN_TOPIC_OR_PARTITION, "there is no such %s",
                            topic ? "partition" : "topic");
    int rc = asked->replicas.items ? start(&change, asked->replicas, allows_factor_change)
                                   : cancel(&change);
    if (!rc)
        repl__change_commit(&change);
    return rc;
}

static int reassign(repl__decision *decision, const void *body, void *reply)
{
    const repl__reassign_request *request = body;
    repl__reassign_response *response = reply;
    response->allows_factor_change = request->allows_factor_change;
    uint64_t total = 0;
    for (size_t i = 0; i < request->topics.count; i++)
        total += REPL__MAX(request->topics.items[i].partitions.count, 1);
    int rc = repl__check_item_count(decision, total, "partitions");
    if (rc || !REPL__REPLY_ALLOC(decision, response->topics, request->topics.count))
        return rc;
    for (size_t i = 0; i < request->topics.count; i++) {
        const repl__reassignable_topic *topic = &request->topics.items[i];
        repl__reassigned_topic *answer = &response->topics.items[i];
        answer->name = topic->name;
        (void)REPL__REPLY_ALLOC(decision, answer->partitions, topic->partitions.count);
        for (size_t j = 0; !decision->rc && j < answer->partitions.count; j++) {
            repl__reassigned_partition *result = &answer->partitions.items[j];
            result->index = topic->partitions.items[j].index;
            rc = reassign_partition(decision, topic->name, &topic->partitions.items[j],
                                    request->allows_factor_change);
            repl__decision_answer(decision, rc, &result->error, &result->message);
        }
    }
    return 0;
}

/* Java's client takes the errors from the partitions, even when the whole request has one. */
static void refuse_moves(const void *body, void *reply, repl__arena *arena, int16_t code,
                         repl__span message)
{
    const repl__reassign_request *request = body;
    repl__reassign_response *response = reply;
    size_t total = 0;
    (void)REPL__ARRAY_ALLOC(arena, response->topics, request->topics.count);
    for (size_t i = 0; i < response->topics.count; i++) {
        const repl__reassignable_topic *topic = &request->topics.items[i];
        repl__reassigned_topic *answer = &response->topics.items[i];
        answer->name = topic->name;
        (void)REPL__ARRAY_ALLOC(arena, answer->partitions, topic->partitions.count);
        for (size_t j = 0; j < answer->partitions.count; j++)
            answer->partitions.items[j] = (repl__reassigned_partition){
                topic->partitions.items[j].index, code, repl__message_for_item(message, total++)};
    }
}

const repl__operation repl__reassign_operation = {.api = &repl__reassign_api,
                                                  .cluster_access = REPL__ACL_ALTER,
                                                  .is_atomic = true,
                                                  .decide = reassign,
                                                  .refuse_items = refuse_moves};

/* Returns how many are moving, and describes those if out is given. With no list, it takes all. */
static size_t find_moves(repl__decision *decision, const repl__meta_topic *topic,
                         const repl__i32_array *indexes, repl__moving_partition *out)
{
    size_t count = 0;
    for (size_t i = 0; i < (indexes ? indexes->count : topic->partition_end); i++) {
        int32_t index = indexes ? indexes->items[i] : (int32_t)i;
        const repl__meta_partition *packed = repl__topic_partition(topic, (uint32_t)index);
        repl__partition_record partition = {0};
        if (packed)
            repl__partition_to_record(packed, &partition);
        if (is_moving(&partition) && out)
            out[count] = (repl__moving_partition){
                index, repl__decision_keep_list(decision, partition.replicas),
                repl__decision_keep_list(decision, partition.adding_replicas),
                repl__decision_keep_list(decision, partition.removing_replicas)};
        count += is_moving(&partition);
    }
    return count;
}

static int list_reassignments(repl__decision *decision, const void *body, void *reply)
{
    const repl__list_reassignments_request *request = body;
    repl__list_reassignments_response *response = reply;
    const repl__topics *topics = &decision->state.topics;
    const repl__reassignment_filter *filters = request->topics.items;
    size_t count = filters ? request->topics.count : repl__map_count(&topics->by_id);
    repl__moving_topic *found = repl__decision_alloc(decision, count, sizeof *found);
    response->topics.items = found;
    for (size_t i = 0; found && !decision->rc && i < count; i++) {
        const repl__meta_topic *topic = filters ? repl__topics_by_name(topics, filters[i].name)
                                                : repl__map_at(&topics->by_id, i);
        const repl__i32_array *indexes = filters ? &filters[i].partitions : NULL;
        size_t moving = topic ? find_moves(decision, topic, indexes, NULL) : 0;
        if (!moving)
            continue;
        repl__moving_topic *answer = &found[response->topics.count++];
        answer->name = repl__decision_keep(decision, repl__topic_name_of(topic));
        if (REPL__REPLY_ALLOC(decision, answer->partitions, moving))
            find_moves(decision, topic, indexes, answer->partitions.items);
    }
    return 0;
}

const repl__operation repl__list_reassignments_operation = {.api = &repl__list_reassignments_api,
                                                            .cluster_access = REPL__ACL_DESCRIBE,
                                                            .decide = list_reassignments};

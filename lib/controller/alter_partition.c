/* AlterPartition: a leader proposes an ISR. */
#include "controller/partition_change.h"
#include "protocol/controller.h"

static repl__alter_isr_member member_at(const repl__alter_request_partition *proposal, size_t index)
{
    if (proposal->isr_with_epochs.count)
        return proposal->isr_with_epochs.items[index];
    return (repl__alter_isr_member){proposal->isr.items[index], -1};
}

static int16_t check_epochs(const repl__partition_record *old, int32_t sender,
                            const repl__alter_request_partition *proposal)
{
    /* A broker that knows more than this log has heard it from a newer controller. */
    if (proposal->leader_epoch > old->leader_epoch ||
        proposal->partition_epoch > old->partition_epoch)
        return KAFKA_NOT_CONTROLLER;
    if (proposal->leader_epoch < old->leader_epoch)
        return KAFKA_FENCED_LEADER_EPOCH;
    if (sender != old->leader)
        return KAFKA_INVALID_REQUEST;
    return proposal->partition_epoch < old->partition_epoch ? KAFKA_INVALID_UPDATE_VERSION
                                                            : KAFKA_NONE;
}

static int16_t take_isr(repl__partition_change *change,
                        const repl__alter_request_partition *proposal)
{
    const repl__partition_record *old = &change->old;
    size_t count =
        proposal->isr_with_epochs.count ? proposal->isr_with_epochs.count : proposal->isr.count;
    repl__i32_array isr = {
        repl__decision_scratch(change->decision, old->replicas.count, sizeof(int32_t)), 0};
    for (size_t i = 0; isr.items && i < count; i++) {
        int32_t id = member_at(proposal, i).id;
        if (!repl__has_id(old->replicas, id) || repl__has_id(isr, id))
            return KAFKA_INVALID_REQUEST;
        isr.items[isr.count++] = id;
    }
    /* A leader that recovers from an unclean election is alone in the ISR until it is done. */
    bool is_state_legal =
        proposal->recovery_state == 0 ||
        (proposal->recovery_state == 1 && old->leader_recovery_state && count == 1);
    if (!repl__has_id(isr, old->leader) || !is_state_legal)
        return KAFKA_INVALID_REQUEST;
    for (size_t i = 0; i < count; i++) {
        repl__alter_isr_member member = member_at(proposal, i);
        const repl__broker_record *broker = repl__registration_of(change->decision, member.id);
        if (!repl__is_active(broker) ||
            (member.epoch != -1 && member.epoch != broker->broker_epoch))
            return KAFKA_INELIGIBLE_REPLICA;
    }
    change->target.isr = isr;
    change->target.leader_recovery_state = proposal->recovery_state;
    return KAFKA_NONE;
}

static int16_t alter(repl__decision *decision, int32_t sender, const repl_uuid *topic_id,
                     const repl__alter_request_partition *proposal,
                     repl__alter_response_partition *result)
{
    repl__partition_change change;
    if (!repl__change_begin(decision, topic_id, proposal->index, &change))
        return repl__topics_by_id(&decision->state.topics, topic_id)
                   ? KAFKA_UNKNOWN_TOPIC_OR_PARTITION
                   : KAFKA_UNKNOWN_TOPIC_ID;
    int16_t error = check_epochs(&change.old, sender, proposal);
    if (error || (error = take_isr(&change, proposal)))
        return error;
    repl__change_commit(&change);
    if (change.target.leader != sender)
        return KAFKA_NEW_LEADER_ELECTED;
    if (repl__change_begin(decision, topic_id, proposal->index, &change)) {
        result->leader_id = change.old.leader;
        result->leader_epoch = change.old.leader_epoch;
        result->isr = repl__decision_keep_list(decision, change.old.isr);
        result->recovery_state = change.old.leader_recovery_state;
        result->partition_epoch = change.old.partition_epoch;
    }
    return KAFKA_NONE;
}

static int alter_partitions(repl__decision *decision, const void *body, void *reply)
{
    const repl__alter_request *request = body;
    repl__alter_response *response = reply;
    int rc = repl__check_broker_epoch(decision, request->broker_id, request->broker_epoch);
    if (rc || !REPL__REPLY_ALLOC(decision, response->topics, request->topics.count))
        return rc;
    for (size_t i = 0; i < request->topics.count; i++) {
        const repl__alter_request_topic *topic = &request->topics.items[i];
        repl__alter_response_topic *answer = &response->topics.items[i];
        answer->id = topic->id;
        (void)REPL__REPLY_ALLOC(decision, answer->partitions, topic->partitions.count);
        for (size_t j = 0; !decision->rc && j < answer->partitions.count; j++) {
            const repl__alter_request_partition *proposal = &topic->partitions.items[j];
            repl__alter_response_partition *result = &answer->partitions.items[j];
            result->index = proposal->index;
            result->error = alter(decision, request->broker_id, &topic->id, proposal, result);
        }
    }
    return 0;
}

const repl__operation repl__alter_partition_operation = {.api = &repl__alter_partition_api,
                                                         .cluster_access = REPL__ACL_CLUSTER_ACTION,
                                                         .decide = alter_partitions};

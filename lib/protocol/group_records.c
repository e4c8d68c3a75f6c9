#include "protocol/group_records.h"

static const repl__field offset_key_fields[] = {
    REPL__FIELD(repl__group_key, group, 0),
    REPL__FIELD(repl__group_key, topic, 0),
    REPL__FIELD(repl__group_key, partition, 0),
};
static const repl__layout offset_key_layout = REPL__LAYOUT(repl__group_key, offset_key_fields);

static const repl__field plain_key_fields[] = {
    REPL__FIELD(repl__group_key, group, 0),
};
static const repl__layout plain_key_layout = REPL__LAYOUT(repl__group_key, plain_key_fields);

static const repl__field member_key_fields[] = {
    REPL__FIELD(repl__group_key, group, 0),
    REPL__FIELD(repl__group_key, member_id, 0),
};
static const repl__layout member_key_layout = REPL__LAYOUT(repl__group_key, member_key_fields);

static const repl__field regex_key_fields[] = {
    REPL__FIELD(repl__group_key, group, 0),
    REPL__FIELD(repl__group_key, regex, 0),
};
static const repl__layout regex_key_layout = REPL__LAYOUT(repl__group_key, regex_key_fields);

static const repl__field offset_value_fields[] = {
    REPL__FIELD(repl__offset_value, offset, 0),
    REPL__FIELD(repl__offset_value, leader_epoch, 3, .initial = -1),
    REPL__FIELD(repl__offset_value, metadata, 0),
    REPL__FIELD(repl__offset_value, commit_timestamp, 0),
    REPL__FIELD(repl__offset_value, expire_timestamp, 1, .until = 1, .initial = -1),
    REPL__FIELD(repl__offset_value, topic_id, 4, REPL__TAG(0)),
};
static const repl__layout offset_value_layout =
    REPL__LAYOUT(repl__offset_value, offset_value_fields);

static const repl__field classic_member_value_fields[] = {
    REPL__FIELD(repl__classic_member_value, member_id, 0),
    REPL__FIELD(repl__classic_member_value, instance_id, 3, .nullable = true),
    REPL__FIELD(repl__classic_member_value, client_id, 0),
    REPL__FIELD(repl__classic_member_value, client_host, 0),
    REPL__FIELD(repl__classic_member_value, rebalance_timeout_ms, 1, .initial = -1),
    REPL__FIELD(repl__classic_member_value, session_timeout_ms, 0),
    REPL__FIELD(repl__classic_member_value, subscription, 0),
    REPL__FIELD(repl__classic_member_value, assignment, 0),
};
static const repl__layout classic_member_value_layout =
    REPL__LAYOUT(repl__classic_member_value, classic_member_value_fields);

static const repl__field classic_group_value_fields[] = {
    REPL__FIELD(repl__classic_group_value, protocol_type, 0),
    REPL__FIELD(repl__classic_group_value, generation, 0),
    REPL__FIELD(repl__classic_group_value, protocol, 0, .nullable = true),
    REPL__FIELD(repl__classic_group_value, leader, 0, .nullable = true),
    REPL__FIELD(repl__classic_group_value, state_timestamp, 2, .initial = -1),
    REPL__STRUCTS(repl__classic_group_value, members, &classic_member_value_layout, 0),
};
static const repl__layout classic_group_value_layout =
    REPL__LAYOUT(repl__classic_group_value, classic_group_value_fields);

static const repl__field group_epoch_value_fields[] = {
    REPL__FIELD(repl__group_epoch_value, epoch, 0),
    REPL__FIELD(repl__group_epoch_value, metadata_hash, 0, REPL__TAG(0)),
};
static const repl__layout group_epoch_value_layout =
    REPL__LAYOUT(repl__group_epoch_value, group_epoch_value_fields);

static const repl__field protocol_fields[] = {
    REPL__FIELD(repl__group_protocol, name, 0),
    REPL__FIELD(repl__group_protocol, metadata, 0),
};
static const repl__layout protocol_layout = REPL__LAYOUT(repl__group_protocol, protocol_fields);

static const repl__field classic_support_value_fields[] = {
    REPL__FIELD(repl__classic_support_value, session_timeout_ms, 0),
    REPL__STRUCTS(repl__classic_support_value, protocols, &protocol_layout, 0),
};
static const repl__layout classic_support_value_layout =
    REPL__LAYOUT(repl__classic_support_value, classic_support_value_fields);

static const repl__field member_value_fields[] = {
    REPL__FIELD(repl__member_value, instance_id, 0, .nullable = true),
    REPL__FIELD(repl__member_value, rack, 0, .nullable = true),
    REPL__FIELD(repl__member_value, client_id, 0),
    REPL__FIELD(repl__member_value, client_host, 0),
    REPL__VALUES(repl__member_value, topics, 0),
    REPL__FIELD(repl__member_value, regex, 0, .nullable = true),
    REPL__FIELD(repl__member_value, rebalance_timeout_ms, 0, .initial = -1),
    REPL__FIELD(repl__member_value, assignor, 0, .nullable = true),
    REPL__STRUCTS(repl__member_value, classic, &classic_support_value_layout, 0, REPL__OPTIONAL,
                  REPL__TAG(0)),
};
static const repl__layout member_value_layout =
    REPL__LAYOUT(repl__member_value, member_value_fields);

static const repl__field target_epoch_value_fields[] = {
    REPL__FIELD(repl__target_epoch_value, epoch, 0),
    REPL__FIELD(repl__target_epoch_value, timestamp, 0, REPL__TAG(0)),
};
static const repl__layout target_epoch_value_layout =
    REPL__LAYOUT(repl__target_epoch_value, target_epoch_value_fields);

static const repl__field member_partitions_fields[] = {
    REPL__FIELD(repl__member_partitions, topic_id, 0),
    REPL__VALUES(repl__member_partitions, partitions, 0),
    REPL__VALUES(repl__member_partitions, epochs, 0, .nullable = true, REPL__TAG(0)),
};
static const repl__layout member_partitions_layout =
    REPL__LAYOUT(repl__member_partitions, member_partitions_fields);

static const repl__field target_partitions_fields[] = {
    REPL__FIELD(repl__member_partitions, topic_id, 0),
    REPL__VALUES(repl__member_partitions, partitions, 0),
};
static const repl__layout target_partitions_layout =
    REPL__LAYOUT(repl__member_partitions, target_partitions_fields);

static const repl__field target_value_fields[] = {
    REPL__STRUCTS(repl__target_value, topics, &target_partitions_layout, 0),
};
static const repl__layout target_value_layout =
    REPL__LAYOUT(repl__target_value, target_value_fields);

static const repl__field current_value_fields[] = {
    REPL__FIELD(repl__current_value, epoch, 0),
    REPL__FIELD(repl__current_value, previous_epoch, 0),
    REPL__FIELD(repl__current_value, state, 0),
    REPL__STRUCTS(repl__current_value, assigned, &member_partitions_layout, 0),
    REPL__STRUCTS(repl__current_value, revoking, &member_partitions_layout, 0),
};
static const repl__layout current_value_layout =
    REPL__LAYOUT(repl__current_value, current_value_fields);

static const repl__field regex_value_fields[] = {
    REPL__VALUES(repl__regex_value, topics, 0),
    REPL__FIELD(repl__regex_value, version, 0),
    REPL__FIELD(repl__regex_value, timestamp, 0),
};
static const repl__layout regex_value_layout = REPL__LAYOUT(repl__regex_value, regex_value_fields);

#define SCHEMA(type, name, key, ...)                                                               \
    &(const repl__record_schema)                                                                   \
    {                                                                                              \
        name, type, &key##_key_layout, __VA_ARGS__                                                 \
    }

const repl__record_schema *const repl__group_schemas[] = {
    SCHEMA(0, "OffsetCommit", offset, &offset_value_layout, 4, 4),
    SCHEMA(1, "OffsetCommit", offset, &offset_value_layout, 4, 4),
    SCHEMA(2, "GroupMetadata", plain, &classic_group_value_layout, 4, 4),
    SCHEMA(3, "ConsumerGroupMetadata", plain, &group_epoch_value_layout, 0, 0),
    SCHEMA(4, "ConsumerGroupPartitionMetadata", plain, NULL, 0, 0),
    SCHEMA(5, "ConsumerGroupMemberMetadata", member, &member_value_layout, 0, 0),
    SCHEMA(6, "ConsumerGroupTargetAssignmentMetadata", plain, &target_epoch_value_layout, 0, 0),
    SCHEMA(7, "ConsumerGroupTargetAssignmentMember", member, &target_value_layout, 0, 0),
    SCHEMA(8, "ConsumerGroupCurrentMemberAssignment", member, &current_value_layout, 0, 0),
    SCHEMA(10, "ShareGroupMemberMetadata", member, NULL, 0, 0),
    SCHEMA(11, "ShareGroupMetadata", plain, NULL, 0, 0),
    SCHEMA(12, "ShareGroupTargetAssignmentMetadata", plain, NULL, 0, 0),
    SCHEMA(13, "ShareGroupTargetAssignmentMember", member, NULL, 0, 0),
    SCHEMA(14, "ShareGroupCurrentMemberAssignment", member, NULL, 0, 0),
    SCHEMA(15, "ShareGroupStatePartitionMetadata", plain, NULL, 0, 0),
    SCHEMA(16, "ConsumerGroupRegularExpression", regex, &regex_value_layout, 0, 0),
    SCHEMA(17, "StreamsGroupMetadata", plain, NULL, 0, 0),
    SCHEMA(19, "StreamsGroupMemberMetadata", member, NULL, 0, 0),
    SCHEMA(20, "StreamsGroupTargetAssignmentMetadata", plain, NULL, 0, 0),
    SCHEMA(21, "StreamsGroupTargetAssignmentMember", member, NULL, 0, 0),
    SCHEMA(22, "StreamsGroupCurrentMemberAssignment", member, NULL, 0, 0),
    SCHEMA(23, "StreamsGroupTopology", plain, NULL, 0, 0),
    NULL,
};

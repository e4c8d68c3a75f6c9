#include "protocol/controller.h"

static const repl__field member_fields[] = {
    REPL__FIELD(repl__alter_isr_member, id, 3),
    REPL__FIELD(repl__alter_isr_member, epoch, 3, .initial = -1),
};
static const repl__layout member_layout = REPL__LAYOUT(repl__alter_isr_member, member_fields);

static const repl__field alter_request_partition_fields[] = {
    REPL__FIELD(repl__alter_request_partition, index, 0),
    REPL__FIELD(repl__alter_request_partition, leader_epoch, 0),
    REPL__VALUES(repl__alter_request_partition, isr, 0, .until = 2),
    REPL__STRUCTS(repl__alter_request_partition, isr_with_epochs, &member_layout, 3),
    REPL__FIELD(repl__alter_request_partition, recovery_state, 1),
    REPL__FIELD(repl__alter_request_partition, partition_epoch, 0),
};
static const repl__layout alter_request_partition_layout =
    REPL__LAYOUT(repl__alter_request_partition, alter_request_partition_fields);

static const repl__field alter_request_topic_fields[] = {
    REPL__FIELD(repl__alter_request_topic, id, 2),
    REPL__STRUCTS(repl__alter_request_topic, partitions, &alter_request_partition_layout, 0),
};
static const repl__layout alter_request_topic_layout =
    REPL__LAYOUT(repl__alter_request_topic, alter_request_topic_fields);

static const repl__field alter_request_fields[] = {
    REPL__FIELD(repl__alter_request, broker_id, 0),
    REPL__FIELD(repl__alter_request, broker_epoch, 0),
    REPL__STRUCTS(repl__alter_request, topics, &alter_request_topic_layout, 0),
};
static const repl__layout alter_request_layout =
    REPL__LAYOUT(repl__alter_request, alter_request_fields);

static const repl__field alter_response_partition_fields[] = {
    REPL__FIELD(repl__alter_response_partition, index, 0),
    REPL__FIELD(repl__alter_response_partition, error, 0),
    REPL__FIELD(repl__alter_response_partition, leader_id, 0),
    REPL__FIELD(repl__alter_response_partition, leader_epoch, 0),
    REPL__VALUES(repl__alter_response_partition, isr, 0),
    REPL__FIELD(repl__alter_response_partition, recovery_state, 1),
    REPL__FIELD(repl__alter_response_partition, partition_epoch, 0),
};
static const repl__layout alter_response_partition_layout =
    REPL__LAYOUT(repl__alter_response_partition, alter_response_partition_fields);

static const repl__field alter_response_topic_fields[] = {
    REPL__FIELD(repl__alter_response_topic, id, 2),
    REPL__STRUCTS(repl__alter_response_topic, partitions, &alter_response_partition_layout, 0),
};
static const repl__layout alter_response_topic_layout =
    REPL__LAYOUT(repl__alter_response_topic, alter_response_topic_fields);

static const repl__field alter_response_fields[] = {
    REPL__FIELD(repl__alter_response, throttle_ms, 0),
    REPL__FIELD(repl__alter_response, error, 0),
    REPL__STRUCTS(repl__alter_response, topics, &alter_response_topic_layout, 0),
};
static const repl__layout alter_response_layout =
    REPL__LAYOUT(repl__alter_response, alter_response_fields);

const repl__api repl__alter_partition_api = {
    .name = "AlterPartition",
    .key = 56,
    .min_version = 2,
    .max_version = 3,
    .flexible_since = 0,
    .request = &alter_request_layout,
    .response = &alter_response_layout,
};

static const repl__field allocate_request_fields[] = {
    REPL__FIELD(repl__allocate_ids_request, broker_id, 0),
    REPL__FIELD(repl__allocate_ids_request, broker_epoch, 0),
};
static const repl__layout allocate_request_layout =
    REPL__LAYOUT(repl__allocate_ids_request, allocate_request_fields);

static const repl__field allocate_response_fields[] = {
    REPL__FIELD(repl__allocate_ids_response, throttle_ms, 0),
    REPL__FIELD(repl__allocate_ids_response, error, 0),
    REPL__FIELD(repl__allocate_ids_response, first_id, 0),
    REPL__FIELD(repl__allocate_ids_response, count, 0),
};
static const repl__layout allocate_response_layout =
    REPL__LAYOUT(repl__allocate_ids_response, allocate_response_fields);

const repl__api repl__allocate_ids_api = {
    .name = "AllocateProducerIds",
    .key = 67,
    .min_version = 0,
    .max_version = 0,
    .flexible_since = 0,
    .request = &allocate_request_layout,
    .response = &allocate_response_layout,
};

static const repl__field principal_fields[] = {
    REPL__FIELD(repl__principal, version, 0),
    REPL__FIELD(repl__principal, kind, 0),
    REPL__FIELD(repl__principal, name, 0),
    REPL__FIELD(repl__principal, token_authenticated, 0),
};
const repl__layout repl__principal_layout = REPL__LAYOUT(repl__principal, principal_fields);

static const repl__field envelope_request_fields[] = {
    REPL__FIELD(repl__envelope_request, request, 0),
    REPL__FIELD(repl__envelope_request, principal, 0, .nullable = true),
    REPL__FIELD(repl__envelope_request, client_address, 0),
};
static const repl__layout envelope_request_layout =
    REPL__LAYOUT(repl__envelope_request, envelope_request_fields);

static const repl__field envelope_response_fields[] = {
    REPL__FIELD(repl__envelope_response, response, 0, .nullable = true),
    REPL__FIELD(repl__envelope_response, error, 0),
};
static const repl__layout envelope_response_layout =
    REPL__LAYOUT(repl__envelope_response, envelope_response_fields);

const repl__api repl__envelope_api = {
    .name = "Envelope",
    .key = 58,
    .min_version = 0,
    .max_version = 0,
    .flexible_since = 0,
    .request = &envelope_request_layout,
    .response = &envelope_response_layout,
};

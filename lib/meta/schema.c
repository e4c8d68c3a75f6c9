#include "meta/schema.h"

#define FRAME_VERSION 1

typedef repl__meta_endpoint endpoint;
static const repl__field endpoint_fields[] = {
    REPL__FIELD(endpoint, name, 0),
    REPL__FIELD(endpoint, host, 0),
    REPL__FIELD(endpoint, port, 0),
    REPL__FIELD(endpoint, security_protocol, 0),
};
static const repl__layout endpoint_layout = REPL__LAYOUT(endpoint, endpoint_fields);

typedef repl__meta_feature_range range;
static const repl__field range_fields[] = {
    REPL__FIELD(range, name, 0),
    REPL__FIELD(range, min_supported_version, 0),
    REPL__FIELD(range, max_supported_version, 0),
};
static const repl__layout range_layout = REPL__LAYOUT(range, range_fields);

typedef repl__broker_record broker;
static const repl__field broker_fields[] = {
    REPL__FIELD(broker, broker_id, 0),
    REPL__FIELD(broker, is_migrating_zk_broker, 2),
    REPL__FIELD(broker, incarnation_id, 0),
    REPL__FIELD(broker, broker_epoch, 0),
    REPL__STRUCTS(broker, end_points, &endpoint_layout, 0),
    REPL__STRUCTS(broker, features, &range_layout, 0),
    REPL__FIELD(broker, rack, 0, .nullable = true),
    REPL__FIELD(broker, fenced, 0, .initial = true),
    REPL__FIELD(broker, in_controlled_shutdown, 1),
    REPL__VALUES(broker, log_dirs, 3, REPL__TAG(0)),
    REPL__VALUES(broker, cordoned_log_dirs, 4, REPL__TAG(1), .nullable = true),
};

typedef repl__broker_change_record broker_change;
static const repl__field unregister_broker_fields[] = {
    REPL__FIELD(broker_change, broker_id, 0),
    REPL__FIELD(broker_change, broker_epoch, 0),
};
static const repl__field broker_change_fields[] = {
    REPL__FIELD(broker_change, broker_id, 0),
    REPL__FIELD(broker_change, broker_epoch, 0),
    REPL__FIELD(broker_change, fenced, 0, REPL__TAG(0)),
    REPL__FIELD(broker_change, in_controlled_shutdown, 1, REPL__TAG(1)),
    REPL__VALUES(broker_change, log_dirs, 2, REPL__TAG(2)),
    REPL__VALUES(broker_change, cordoned_log_dirs, 3, REPL__TAG(3), .nullable = true),
};

typedef repl__fence_record fence;
static const repl__field fence_fields[] = {
    REPL__FIELD(fence, id, 0),
    REPL__FIELD(fence, epoch, 0),
};

typedef repl__controller_record controller;
static const repl__field controller_fields[] = {
    REPL__FIELD(controller, controller_id, 0),
    REPL__FIELD(controller, incarnation_id, 0),
    REPL__FIELD(controller, zk_migration_ready, 0),
    REPL__STRUCTS(controller, end_points, &endpoint_layout, 0),
    REPL__STRUCTS(controller, features, &range_layout, 0),
};
static const repl__field unregister_controller_fields[] = {
    REPL__FIELD(controller, controller_id, 0),
};

typedef repl__topic_record topic;
static const repl__field topic_fields[] = {
    REPL__FIELD(topic, name, 0),
    REPL__FIELD(topic, topic_id, 0),
};
static const repl__field remove_topic_fields[] = {
    REPL__FIELD(topic, topic_id, 0),
};

typedef repl__partition_record partition;
static const repl__field partition_fields[] = {
    REPL__FIELD(partition, partition_id, 0, .initial = -1),
    REPL__FIELD(partition, topic_id, 0),
    REPL__VALUES(partition, replicas, 0),
    REPL__VALUES(partition, isr, 0),
    REPL__VALUES(partition, removing_replicas, 0),
    REPL__VALUES(partition, adding_replicas, 0),
    REPL__FIELD(partition, leader, 0, .initial = -1),
    REPL__FIELD(partition, leader_epoch, 0, .initial = -1),
    REPL__FIELD(partition, partition_epoch, 0, .initial = -1),
    REPL__VALUES(partition, directories, 1),
    REPL__FIELD(partition, leader_recovery_state, 0, REPL__TAG(0)),
    REPL__VALUES(partition, eligible_leader_replicas, 2, REPL__TAG(1), .nullable = true),
    REPL__VALUES(partition, last_known_elr, 2, REPL__TAG(2), .nullable = true),
};
static const repl__field partition_change_fields[] = {
    REPL__FIELD(partition, partition_id, 0, .initial = -1),
    REPL__FIELD(partition, topic_id, 0),
    REPL__VALUES(partition, isr, 0, REPL__TAG(0), .nullable = true),
    REPL__FIELD(partition, leader, 0, REPL__TAG(1), .initial = -2),
    REPL__VALUES(partition, replicas, 0, REPL__TAG(2), .nullable = true),
    REPL__VALUES(partition, removing_replicas, 0, REPL__TAG(3), .nullable = true),
    REPL__VALUES(partition, adding_replicas, 0, REPL__TAG(4), .nullable = true),
    REPL__FIELD(partition, leader_recovery_state, 0, REPL__TAG(5), .initial = -1),
    REPL__VALUES(partition, eligible_leader_replicas, 2, REPL__TAG(6), .nullable = true),
    REPL__VALUES(partition, last_known_elr, 2, REPL__TAG(7), .nullable = true),
    REPL__VALUES(partition, directories, 1, REPL__TAG(8), .nullable = true),
};

typedef repl__clear_elr_record clear_elr;
static const repl__field clear_elr_fields[] = {
    REPL__FIELD(clear_elr, topic_name, 0),
};

typedef repl__config_record config;
static const repl__field config_fields[] = {
    REPL__FIELD(config, resource_type, 0),
    REPL__FIELD(config, resource_name, 0),
    REPL__FIELD(config, name, 0),
    REPL__FIELD(config, value, 0, .nullable = true),
};

typedef repl__token_record token;
static const repl__field token_fields[] = {
    REPL__FIELD(token, owner, 0),         REPL__FIELD(token, requester, 0),
    REPL__VALUES(token, renewers, 0),     REPL__FIELD(token, issue_timestamp, 0),
    REPL__FIELD(token, max_timestamp, 0), REPL__FIELD(token, expiration_timestamp, 0),
    REPL__FIELD(token, token_id, 0),
};
static const repl__field remove_token_fields[] = {
    REPL__FIELD(token, token_id, 0),
};

typedef repl__scram_record scram;
static const repl__field scram_fields[] = {
    REPL__FIELD(scram, name, 0),       REPL__FIELD(scram, mechanism, 0),
    REPL__FIELD(scram, salt, 0),       REPL__FIELD(scram, stored_key, 0),
    REPL__FIELD(scram, server_key, 0), REPL__FIELD(scram, iterations, 0),
};
static const repl__field remove_scram_fields[] = {
    REPL__FIELD(scram, name, 0),
    REPL__FIELD(scram, mechanism, 0),
};

typedef repl__feature_record feature;
static const repl__field feature_fields[] = {
    REPL__FIELD(feature, name, 0),
    REPL__FIELD(feature, feature_level, 0),
};

static const repl__field entity_fields[] = {
    REPL__FIELD(repl__quota_entity, entity_type, 0),
    REPL__FIELD(repl__quota_entity, entity_name, 0, .nullable = true),
};
static const repl__layout entity_layout = REPL__LAYOUT(repl__quota_entity, entity_fields);

typedef repl__quota_record quota;
static const repl__field quota_fields[] = {
    REPL__STRUCTS(quota, entity, &entity_layout, 0),
    REPL__FIELD(quota, key, 0),
    REPL__FIELD(quota, value, 0),
    REPL__FIELD(quota, remove, 0),
};

typedef repl__producer_ids_record producer_ids;
static const repl__field producer_ids_fields[] = {
    REPL__FIELD(producer_ids, broker_id, 0),
    REPL__FIELD(producer_ids, broker_epoch, 0, .initial = -1),
    REPL__FIELD(producer_ids, next_producer_id, 0),
};

typedef repl__acl_record acl;
static const repl__field acl_fields[] = {
    REPL__FIELD(acl, id, 0),
    REPL__FIELD(acl, resource_type, 0),
    REPL__FIELD(acl, resource_name, 0),
    REPL__FIELD(acl, pattern_type, 0),
    REPL__FIELD(acl, principal, 0),
    REPL__FIELD(acl, host, 0),
    REPL__FIELD(acl, operation, 0),
    REPL__FIELD(acl, permission_type, 0),
};
static const repl__field remove_acl_fields[] = {
    REPL__FIELD(acl, id, 0),
};

typedef repl__marker_record marker;
static const repl__field migration_fields[] = {
    REPL__FIELD(marker, zk_migration_state, 0),
};
static const repl__field begin_fields[] = {
    REPL__FIELD(marker, name, 0, REPL__TAG(0), .nullable = true),
};
static const repl__field abort_fields[] = {
    REPL__FIELD(marker, reason, 0, REPL__TAG(0), .nullable = true),
};

/* A voter's endpoints have no security protocol, which is the last field. */
static const repl__layout voter_endpoint_layout = {
    endpoint_fields, REPL__COUNT(endpoint_fields) - 1, sizeof(endpoint)};

static const repl__field voter_versions_fields[] = {
    REPL__FIELD(repl__voter_versions, min_supported_version, 0),
    REPL__FIELD(repl__voter_versions, max_supported_version, 0),
};
static const repl__layout voter_versions_layout =
    REPL__LAYOUT(repl__voter_versions, voter_versions_fields);

typedef repl__meta_voter voter;
static const repl__field voter_fields[] = {
    REPL__FIELD(voter, voter_id, 0),
    REPL__FIELD(voter, voter_directory_id, 0),
    REPL__STRUCTS(voter, endpoints, &voter_endpoint_layout, 0),
    REPL__STRUCT(voter, kraft_version_feature, &voter_versions_layout, 0),
};
static const repl__layout voter_layout = REPL__LAYOUT(voter, voter_fields);
static const repl__field elector_fields[] = {
    REPL__FIELD(voter, voter_id, 0),
    REPL__FIELD(voter, voter_directory_id, 1),
};
static const repl__layout elector_layout = REPL__LAYOUT(voter, elector_fields);

typedef repl__control_record control;
static const repl__field leader_change_fields[] = {
    REPL__FIELD(control, version, 0),
    REPL__FIELD(control, leader_id, 0),
    REPL__STRUCTS(control, voters, &elector_layout, 0),
    REPL__STRUCTS(control, granting_voters, &elector_layout, 0),
};
static const repl__field header_fields[] = {
    REPL__FIELD(control, version, 0),
    REPL__FIELD(control, last_contained_log_timestamp, 0),
};
static const repl__field footer_fields[] = {
    REPL__FIELD(control, version, 0),
};
static const repl__field kraft_version_fields[] = {
    REPL__FIELD(control, version, 0),
    REPL__FIELD(control, kraft_version, 0),
};
static const repl__field voters_fields[] = {
    REPL__FIELD(control, version, 0),
    REPL__STRUCTS(control, voters, &voter_layout, 0),
};

#define SCHEMA(kind, highest, type, fields)                                                        \
    [REPL_META_##kind] = {#kind, highest, REPL__LAYOUT(type, fields)}
#define SCHEMA_WITHOUT_FIELDS(kind) [REPL_META_##kind] = {#kind, 0, {NULL, 0, sizeof(marker)}}

static const repl__meta_schema schemas[] = {
    SCHEMA(REGISTER_BROKER, 4, broker, broker_fields),
    SCHEMA(UNREGISTER_BROKER, 0, broker_change, unregister_broker_fields),
    SCHEMA(TOPIC, 0, topic, topic_fields),
    SCHEMA(PARTITION, 2, partition, partition_fields),
    SCHEMA(CONFIG, 0, config, config_fields),
    SCHEMA(PARTITION_CHANGE, 2, partition, partition_change_fields),
    SCHEMA(FENCE_BROKER, 0, fence, fence_fields),
    SCHEMA(UNFENCE_BROKER, 0, fence, fence_fields),
    SCHEMA(REMOVE_TOPIC, 0, topic, remove_topic_fields),
    SCHEMA(DELEGATION_TOKEN, 0, token, token_fields),
    SCHEMA(USER_SCRAM_CREDENTIAL, 0, scram, scram_fields),
    SCHEMA(FEATURE_LEVEL, 0, feature, feature_fields),
    SCHEMA(CLIENT_QUOTA, 0, quota, quota_fields),
    SCHEMA(PRODUCER_IDS, 0, producer_ids, producer_ids_fields),
    SCHEMA(BROKER_REGISTRATION_CHANGE, 3, broker_change, broker_change_fields),
    SCHEMA(ACCESS_CONTROL_ENTRY, 0, acl, acl_fields),
    SCHEMA(REMOVE_ACCESS_CONTROL_ENTRY, 0, acl, remove_acl_fields),
    SCHEMA_WITHOUT_FIELDS(NO_OP),
    SCHEMA(ZK_MIGRATION_STATE, 0, marker, migration_fields),
    SCHEMA(REMOVE_USER_SCRAM_CREDENTIAL, 0, scram, remove_scram_fields),
    SCHEMA(BEGIN_TRANSACTION, 0, marker, begin_fields),
    SCHEMA_WITHOUT_FIELDS(END_TRANSACTION),
    SCHEMA(ABORT_TRANSACTION, 0, marker, abort_fields),
    SCHEMA(REMOVE_DELEGATION_TOKEN, 0, token, remove_token_fields),
    SCHEMA(REGISTER_CONTROLLER, 0, controller, controller_fields),
    SCHEMA(CLEAR_ELR, 0, clear_elr, clear_elr_fields),
    SCHEMA(UNREGISTER_CONTROLLER, 0, controller, unregister_controller_fields),
};

#define CONTROL_SCHEMA(kind, highest, fields)                                                      \
    [REPL_META_##kind - REPL_META_CONTROL] = {#kind, highest, REPL__LAYOUT(control, fields)}

static const repl__meta_schema control_schemas[] = {
    CONTROL_SCHEMA(LEADER_CHANGE, 1, leader_change_fields),
    CONTROL_SCHEMA(SNAPSHOT_HEADER, 0, header_fields),
    CONTROL_SCHEMA(SNAPSHOT_FOOTER, 0, footer_fields),
    CONTROL_SCHEMA(KRAFT_VERSION, 0, kraft_version_fields),
    CONTROL_SCHEMA(VOTERS, 0, voters_fields),
};

const repl__meta_schema *repl__meta_schema_of(int32_t kind)
{
    return kind < REPL_META_CONTROL ? &schemas[kind] : &control_schemas[kind - REPL_META_CONTROL];
}

static int check_in(const repl__meta_schema *table, size_t count, int64_t index, int64_t version,
                    repl_error *err)
{
    if (index < 0 || index >= (int64_t)count || !table[index].name)
        return repl__fail(err, REPL_EUNSUPPORTED, "unknown kind of %s record %lld",
                          table == schemas ? "metadata" : "control", (long long)index);
    if (version < 0 || version > table[index].highest_version)
        return repl__fail(err, REPL_EUNSUPPORTED, "unknown version %lld of the %s record",
                          (long long)version, table[index].name);
    return 0;
}

int repl__meta_schema_check(int64_t kind, int64_t version, repl_error *err)
{
    return check_in(schemas, REPL__COUNT(schemas), kind, version, err);
}

/* The record's kind and version are set. */
static int decode_body(repl__cursor *in, repl__arena *arena, repl_meta_record *record,
                       repl_error *err)
{
    const repl__meta_schema *schema = repl__meta_schema_of(record->kind);
    repl__format format = {record->version, true};
    int rc = repl__decode(&schema->layout, format, in, arena, record->body, err);
    if (rc == REPL_EPROTOCOL) {
        rc = REPL_ECORRUPT;
        if (err)
            err->code = rc;
    }
    if (!rc && repl__cursor_left(in))
        rc = repl__fail(err, REPL_ECORRUPT, "%zu bytes follow its last field",
                        repl__cursor_left(in));
    if (rc)
        repl__error_prefix(err, "%s record", schema->name);
    return rc;
}

int repl__meta_decode(const uint8_t *data, size_t length, repl__arena *arena,
                      repl_meta_record *record, repl_error *err)
{
    repl__cursor in = repl__cursor_over(data, length);
    uint64_t frame = repl__take_leb128(&in, 5);
    int64_t kind = (int64_t)repl__take_leb128(&in, 5);
    int64_t version = (int64_t)repl__take_leb128(&in, 5);
    if (in.failed)
        return repl__fail(err, REPL_ECORRUPT, "the metadata record ends inside its frame");
    if (frame != FRAME_VERSION)
        return repl__fail(err, REPL_EUNSUPPORTED, "unknown frame version %llu of a metadata record",
                          (unsigned long long)frame);
    int rc = repl__meta_schema_check(kind, version, err);
    if (rc)
        return rc;
    record->kind = (int16_t)kind;
    record->version = (int16_t)version;
    return decode_body(&in, arena, record, err);
}

int repl__meta_decode_control(int32_t kind, const uint8_t *data, size_t length, repl__arena *arena,
                              repl_meta_record *record, repl_error *err)
{
    repl__cursor in = repl__cursor_over(data, length);
    /* The first field is the version. */
    record->version = (int16_t)(length < sizeof(int16_t) ? 0 : repl__load_i16(data));
    int rc = check_in(control_schemas, REPL__COUNT(control_schemas),
                      (int64_t)kind - REPL_META_CONTROL, record->version, err);
    if (rc)
        return rc;
    record->kind = (int16_t)kind;
    return decode_body(&in, arena, record, err);
}

int repl__meta_encode(const repl_meta_record *record, repl__buffer *out, repl_error *err)
{
    if (record->kind < REPL_META_CONTROL) {
        repl__put_uvarint(out, FRAME_VERSION);
        repl__put_uvarint(out, (uint64_t)record->kind);
        repl__put_uvarint(out, (uint64_t)record->version);
    }
    if (out->failed)
        return repl__fail_memory(err);
    repl__format format = {record->version, true};
    return repl__encode(&repl__meta_schema_of(record->kind)->layout, format, record->body, out,
                        err);
}

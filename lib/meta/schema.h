/* The bodies of metadata records, and their framing. Members bear Kafka's names in snake case,
 * and hosts reach fields by those names. */
#ifndef REPL_META_SCHEMA_H
#define REPL_META_SCHEMA_H

#include <librepl/meta_record.h>

#include "meta/shared.h"
#include "protocol/codec.h"

typedef struct repl__meta_endpoint {
    repl__span name, host;
    uint16_t port;
    int16_t security_protocol;
} repl__meta_endpoint;

typedef struct repl__meta_feature_range {
    repl__span name;
    int16_t min_supported_version, max_supported_version;
} repl__meta_feature_range;

typedef struct repl__broker_record {
    int32_t broker_id;
    bool is_migrating_zk_broker, fenced, in_controlled_shutdown;
    repl_uuid incarnation_id;
    int64_t broker_epoch;
    REPL__ARRAY_OF(repl__meta_endpoint) end_points;
    REPL__ARRAY_OF(repl__meta_feature_range) features;
    repl__span rack;
    repl__uuid_array log_dirs, cordoned_log_dirs;
} repl__broker_record;

/* Also UnregisterBroker, which has the first two. */
typedef struct repl__broker_change_record {
    int32_t broker_id;
    int64_t broker_epoch;
    int8_t fenced, in_controlled_shutdown;
    repl__uuid_array log_dirs, cordoned_log_dirs;
} repl__broker_change_record;

typedef struct repl__fence_record {
    int32_t id;
    int64_t epoch;
} repl__fence_record;

/* Also UnregisterController. */
typedef struct repl__controller_record {
    int32_t controller_id;
    bool zk_migration_ready;
    repl_uuid incarnation_id;
    REPL__ARRAY_OF(repl__meta_endpoint) end_points;
    REPL__ARRAY_OF(repl__meta_feature_range) features;
} repl__controller_record;

/* Also RemoveTopic. */
typedef struct repl__topic_record {
    repl__span name;
    repl_uuid topic_id;
} repl__topic_record;

/* Also PartitionChange, which has no epochs. */
typedef struct repl__partition_record {
    int32_t partition_id;
    repl_uuid topic_id;
    int32_t leader, leader_epoch, partition_epoch;
    int8_t leader_recovery_state;
    repl__i32_array replicas, isr, removing_replicas, adding_replicas;
    repl__i32_array eligible_leader_replicas, last_known_elr;
    repl__uuid_array directories;
} repl__partition_record;

typedef struct repl__clear_elr_record {
    repl__span topic_name;
} repl__clear_elr_record;

typedef struct repl__config_record {
    int8_t resource_type;
    repl__span resource_name, name, value;
} repl__config_record;

/* Also RemoveDelegationToken. */
typedef struct repl__token_record {
    repl__span owner, requester, token_id;
    REPL__ARRAY_OF(repl__span) renewers;
    int64_t issue_timestamp, max_timestamp, expiration_timestamp;
} repl__token_record;

/* Also RemoveUserScramCredential. */
typedef struct repl__scram_record {
    repl__span name;
    int8_t mechanism;
    int32_t iterations;
    repl__bytes salt, stored_key, server_key;
} repl__scram_record;

typedef struct repl__feature_record {
    repl__span name;
    int16_t feature_level;
} repl__feature_record;

typedef struct repl__quota_entity {
    repl__span entity_type, entity_name;
} repl__quota_entity;

typedef struct repl__quota_record {
    REPL__ARRAY_OF(repl__quota_entity) entity;
    repl__span key;
    double value;
    bool remove;
} repl__quota_record;

typedef struct repl__producer_ids_record {
    int32_t broker_id;
    int64_t broker_epoch, next_producer_id;
} repl__producer_ids_record;

/* Also RemoveAccessControlEntry. */
typedef struct repl__acl_record {
    repl_uuid id;
    int8_t resource_type, pattern_type, operation, permission_type;
    repl__span resource_name, principal, host;
} repl__acl_record;

/* The kinds that leave no mark on an image. */
typedef struct repl__marker_record {
    repl__span name, reason;
    int8_t zk_migration_state;
} repl__marker_record;

typedef struct repl__voter_versions {
    int16_t min_supported_version, max_supported_version;
} repl__voter_versions;

typedef struct repl__meta_voter {
    int32_t voter_id;
    repl_uuid voter_directory_id;
    REPL__ARRAY_OF(repl__meta_endpoint) endpoints;
    repl__voter_versions kraft_version_feature;
} repl__meta_voter;

/* Any control record. */
typedef struct repl__control_record {
    int16_t version, kraft_version;
    int32_t leader_id;
    int64_t last_contained_log_timestamp;
    REPL__ARRAY_OF(repl__meta_voter) voters, granting_voters;
} repl__control_record;

/* Room for any body. */
typedef union repl__meta_body {
    repl__broker_record broker;
    repl__broker_change_record broker_change;
    repl__fence_record fence;
    repl__controller_record controller;
    repl__topic_record topic;
    repl__partition_record partition;
    repl__clear_elr_record clear_elr;
    repl__config_record config;
    repl__token_record token;
    repl__scram_record scram;
    repl__feature_record feature;
    repl__quota_record quota;
    repl__producer_ids_record producer_ids;
    repl__acl_record acl;
    repl__marker_record marker;
    repl__control_record control;
} repl__meta_body;

/* Inside the library a record is often just a view of a body on the stack. */
struct repl_meta_record {
    repl__shared shared; /* Used when it is an image's entry. */
    int16_t kind, version;
    void *body;
};

typedef struct repl__meta_schema {
    const char *name;
    int16_t highest_version;
    repl__layout layout;
} repl__meta_schema;

/* For a kind that repl__meta_schema_check accepts. */
const repl__meta_schema *repl__meta_schema_of(int32_t kind);
/* REPL_EUNSUPPORTED for an unknown kind or version. */
int repl__meta_schema_check(int64_t kind, int64_t version, repl_error *err);

/* record->body must point at a repl__meta_body. The result borrows from data and the arena. */
int repl__meta_decode(const uint8_t *data, size_t length, repl__arena *arena,
                      repl_meta_record *record, repl_error *err);
/* The same for the value of a control record, which has no frame. */
int repl__meta_decode_control(int32_t kind, const uint8_t *data, size_t length, repl__arena *arena,
                              repl_meta_record *record, repl_error *err);
/* Appends. Fields that the record's version lacks are left out. */
int repl__meta_encode(const repl_meta_record *record, repl__buffer *out, repl_error *err);

#endif

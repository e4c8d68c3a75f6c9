#include "fuzz/samples.h"

#include "protocol/acls.h"
#include "protocol/alter_configs.h"
#include "protocol/api_versions.h"
#include "protocol/assign_directories.h"
#include "protocol/classic_group.h"
#include "protocol/client_quotas.h"
#include "protocol/consumer_group.h"
#include "protocol/controller.h"
#include "protocol/create_partitions.h"
#include "protocol/create_topics.h"
#include "protocol/delete_records.h"
#include "protocol/delete_topics.h"
#include "protocol/describe_cluster.h"
#include "protocol/describe_configs.h"
#include "protocol/describe_producers.h"
#include "protocol/describe_topic_partitions.h"
#include "protocol/elect_leaders.h"
#include "protocol/epoch_end.h"
#include "protocol/fetch.h"
#include "protocol/fetch_snapshot.h"
#include "protocol/find_coordinator.h"
#include "protocol/group_admin.h"
#include "protocol/group_offsets.h"
#include "protocol/init_producer_id.h"
#include "protocol/list_config_resources.h"
#include "protocol/list_offsets.h"
#include "protocol/listings.h"
#include "protocol/log_dirs.h"
#include "protocol/metadata.h"
#include "protocol/produce.h"
#include "protocol/reassignments.h"
#include "protocol/registration.h"
#include "protocol/sasl.h"
#include "protocol/scram_credentials.h"
#include "protocol/transactions.h"
#include "protocol/txn_coordinator.h"
#include "protocol/update_features.h"

#define LARGEST_VALUE_BYTES 32

const repl__api *const sample_apis[] = {
    &repl__add_offsets_api,
    &repl__add_partitions_api,
    &repl__allocate_ids_api,
    &repl__alter_configs_api,
    &repl__alter_credentials_api,
    &repl__alter_log_dirs_api,
    &repl__alter_partition_api,
    &repl__alter_quotas_api,
    &repl__api_versions_api,
    &repl__assign_directories_api,
    &repl__consumer_describe_api,
    &repl__consumer_heartbeat_api,
    &repl__create_acls_api,
    &repl__create_partitions_api,
    &repl__create_topics_api,
    &repl__delete_acls_api,
    &repl__delete_groups_api,
    &repl__delete_records_api,
    &repl__delete_topics_api,
    &repl__describe_acls_api,
    &repl__describe_cluster_api,
    &repl__describe_configs_api,
    &repl__describe_credentials_api,
    &repl__describe_groups_api,
    &repl__describe_log_dirs_api,
    &repl__describe_producers_api,
    &repl__describe_quorum_api,
    &repl__describe_quotas_api,
    &repl__describe_topic_partitions_api,
    &repl__describe_transactions_api,
    &repl__elect_leaders_api,
    &repl__end_txn_api,
    &repl__envelope_api,
    &repl__epoch_end_api,
    &repl__fetch_api,
    &repl__fetch_snapshot_api,
    &repl__find_coordinator_api,
    &repl__group_heartbeat_api,
    &repl__heartbeat_api,
    &repl__incremental_alter_configs_api,
    &repl__init_producer_id_api,
    &repl__join_group_api,
    &repl__leave_group_api,
    &repl__list_config_resources_api,
    &repl__list_groups_api,
    &repl__list_offsets_api,
    &repl__list_reassignments_api,
    &repl__list_transactions_api,
    &repl__metadata_api,
    &repl__offset_commit_api,
    &repl__offset_delete_api,
    &repl__offset_fetch_api,
    &repl__produce_api,
    &repl__reassign_api,
    &repl__register_controller_api,
    &repl__registration_api,
    &repl__sasl_authenticate_api,
    &repl__sasl_handshake_api,
    &repl__sync_group_api,
    &repl__txn_offset_commit_api,
    &repl__unregister_broker_api,
    &repl__unregister_controller_api,
    &repl__update_features_api,
    &repl__write_markers_api,
};
const size_t sample_api_count = REPL__COUNT(sample_apis);

void sample_batch(const world *w, int codec, int64_t producer_id, repl__buffer *out)
{
    const uint8_t *text = (const uint8_t *)"abababababababababab";
    const repl_header header = {text, 1, text, 2};
    const repl_record records[] = {
        {sizeof(repl_record), .key = text, .key_length = 1, .value = text, .value_length = 20},
        {sizeof(repl_record), .key = text, .key_length = 2, .value = text, .headers = &header,
         .header_count = 1},
        {sizeof(repl_record), .key = text, .key_length = 1}};
    repl_builder *builder;
    REQUIRE(!repl_builder_new(w->engine, repl_codec_available(codec) ? codec : 0, &builder, ERR));
    if (producer_id >= 0)
        REQUIRE(
            !repl_builder_set_producer(builder, producer_id, 0, 0, REPL_BATCH_TRANSACTIONAL, ERR));
    for (size_t i = 0; i < REPL__COUNT(records); i++)
        REQUIRE(!repl_builder_add(builder, &records[i], ERR));
    const uint8_t *data;
    size_t length;
    REQUIRE(!repl_builder_finish(builder, &data, &length, ERR));
    repl__put(out, data, length);
    repl_builder_free(builder);
}

repl_node *sample_leader(const world *w)
{
    repl_node_options options = {sizeof options, .host = "127.0.0.1", .port = 9092};
    repl_node *node;
    REQUIRE(!repl_engine_set(w->engine, "segment.bytes", "1024", ERR));
    REQUIRE(!repl__fs_make_dirs(&w->engine->env, "/data", ERR));
    REQUIRE(!repl_node_open(w->engine, "/data", &options, &node, ERR));
    REQUIRE(!repl_node_add_topic(node, SAMPLE_TOPIC, 2, ERR));
    return node;
}

static void fill_struct(const repl__layout *layout, uint8_t *value, repl__arena *arena,
                        const repl__buffer *records);

static void fill_value(const repl__field *field, void *value, repl__arena *arena,
                       const repl__buffer *records)
{
    if (field->layout)
        fill_struct(field->layout, value, arena, records);
    else if (field->kind == REPL__FIELD_STRING &&
             (!field->nullable || !strcmp(field->name, "name")))
        *(repl__span *)value = repl__span_of(SAMPLE_TOPIC);
    else if (field->kind == REPL__FIELD_RECORDS)
        *(repl__record_set *)value =
            (repl__record_set){.data = records->data, .length = records->length};
}

static void fill_struct(const repl__layout *layout, uint8_t *value, repl__arena *arena,
                        const repl__buffer *records)
{
    repl__codec_init(layout, value);
    for (const repl__field *field = layout->fields; field < layout->fields + layout->field_count;
         field++) {
        void *member = value + field->offset;
        if (field->is_array) {
            size_t bytes = field->layout ? field->layout->struct_bytes : LARGEST_VALUE_BYTES;
            repl__i32_array one = {repl__arena_alloc(arena, 1, bytes), 1};
            REQUIRE(one.items);
            memcpy(member, &one, sizeof one);
            member = one.items;
        }
        fill_value(field, member, arena, records);
    }
}

void *sample_message(const repl__layout *layout, repl__arena *arena, const repl__buffer *records)
{
    void *message = repl__arena_alloc(arena, 1, layout->struct_bytes);
    REQUIRE(message);
    fill_struct(layout, message, arena, records);
    return message;
}

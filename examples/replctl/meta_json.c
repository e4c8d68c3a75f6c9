/* An image as one JSON object, and changes as one line each. */
#include <inttypes.h>
#include <string.h>

#include "replctl/meta_show.h"

static void ids_to_json(json *out, const char *key, const int32_t *ids, uint32_t count)
{
    json_array(out, key);
    for (uint32_t i = 0; i < count; i++)
        json_int(out, NULL, ids[i]);
    json_end_array(out);
}

static void partition_to_json(json *out, const char *key, const repl_meta_image *image,
                              const repl_uuid *topic_id, int32_t index)
{
    repl_meta_partition state = {.size = sizeof state};
    if (repl_meta_image_partition(image, topic_id, index, &state))
        return;
    json_object(out, key);
    json_int(out, "partition", state.partition);
    json_int(out, "leader", state.leader);
    json_int(out, "leader_epoch", state.leader_epoch);
    json_int(out, "partition_epoch", state.partition_epoch);
    ids_to_json(out, "replicas", state.replicas, state.replica_count);
    ids_to_json(out, "isr", state.isr, state.isr_count);
    ids_to_json(out, "adding", state.adding, state.adding_count);
    ids_to_json(out, "removing", state.removing, state.removing_count);
    ids_to_json(out, "elr", state.elr, state.elr_count);
    ids_to_json(out, "last_known_elr", state.last_known_elr, state.last_known_elr_count);
    json_bool(out, "recovering", state.recovery_state);
    json_array(out, "directories");
    for (uint32_t i = 0; i < state.replica_count; i++) {
        repl_uuid directory;
        repl_meta_image_directory(image, topic_id, index, state.replicas[i], &directory);
        json_string(out, NULL, text_of_id(&directory).text);
    }
    json_end_array(out);
    json_end_object(out);
}

static void topic_to_json(json *out, const repl_meta_image *image, const repl_meta_topic *topic,
                          const meta_style *style)
{
    json_object(out, NULL);
    json_string(out, "name", topic->name);
    json_string(out, "id", text_of_id(&topic->id).text);
    json_object(out, "configs");
    const char *name;
    const char *value;
    for (size_t i = 0;
         !repl_meta_image_config_at(image, REPL_META_RESOURCE_TOPIC, topic->name, i, &name, &value);
         i++)
        json_string(out, name,
                    !style->with_secrets && is_secret_setting(name) ? HIDDEN_TEXT : value);
    json_end_object(out);
    json_array(out, "partitions");
    for (int32_t i = 0; i < topic->partition_end; i++)
        partition_to_json(out, NULL, image, &topic->id, i);
    json_end_array(out);
    json_end_object(out);
}

static void features_to_json(json *out, const repl_meta_image *image)
{
    json_object(out, "features");
    const repl_meta_record *entry;
    for (size_t i = 0; (entry = repl_meta_image_entry_at(image, REPL_META_FEATURE_LEVEL, i)); i++)
        json_int(out, field_of(entry, "name").data, field_of(entry, "feature_level").number);
    json_end_object(out);
    json_int(out, "kraft_version", repl_meta_image_feature(image, "kraft.version"));
}

/* The array's name already says whose id and epoch they are. */
static const char *shorter_key(const char *name)
{
    if (strcmp(name, "broker_id") == 0 || strcmp(name, "controller_id") == 0)
        return "id";
    return strcmp(name, "broker_epoch") == 0 ? "epoch" : name;
}

static bool is_shown_with_topic(const repl_meta_image *image, const repl_meta_record *entry)
{
    repl_meta_topic topic = {.size = sizeof topic};
    return repl_meta_record_kind(entry) == REPL_META_CONFIG &&
           field_of(entry, "resource_type").number == REPL_META_RESOURCE_TOPIC &&
           !repl_meta_image_topic(image, field_of(entry, "resource_name").data, &topic);
}

static void entries_to_json(json *out, const char *key, const repl_meta_image *image, int32_t kind,
                            const meta_style *style)
{
    json_array(out, key);
    const repl_meta_record *entry;
    for (size_t i = 0; (entry = repl_meta_image_entry_at(image, kind, i)); i++) {
        if (is_shown_with_topic(image, entry))
            continue;
        json_object(out, NULL);
        for (uint64_t field = 0; field < field_of(entry, "").length; field++) {
            char path[24];
            snprintf(path, sizeof path, "%" PRIu64, field);
            field_to_json(out, shorter_key(field_of(entry, path).name), entry, path, style);
        }
        json_end_object(out);
    }
    json_end_array(out);
}

void image_to_json(const repl_meta_image *image, const repl_meta_topic *topics,
                   const meta_style *style)
{
    repl_meta_provenance provenance = {.size = sizeof provenance};
    repl_meta_image_provenance(image, &provenance);
    json out = json_on(stdout);
    json_object(&out, NULL);
    json_int(&out, "offset", provenance.offset);
    json_int(&out, "epoch", provenance.epoch);
    json_int(&out, "timestamp", provenance.timestamp_ms);
    features_to_json(&out, image);
    entries_to_json(&out, "brokers", image, REPL_META_REGISTER_BROKER, style);
    entries_to_json(&out, "controllers", image, REPL_META_REGISTER_CONTROLLER, style);
    json_array(&out, "topics");
    for (const repl_meta_topic *topic = topics; topic->name; topic++)
        topic_to_json(&out, image, topic, style);
    json_end_array(&out);
    entries_to_json(&out, "configs", image, REPL_META_CONFIG, style);
    entries_to_json(&out, "quotas", image, REPL_META_CLIENT_QUOTA, style);
    json_int(&out, "next_producer_id", repl_meta_image_next_producer_id(image));
    entries_to_json(&out, "acls", image, REPL_META_ACCESS_CONTROL_ENTRY, style);
    entries_to_json(&out, "credentials", image, REPL_META_USER_SCRAM_CREDENTIAL, style);
    entries_to_json(&out, "tokens", image, REPL_META_DELEGATION_TOKEN, style);
    json_end_object(&out);
}

void change_to_json(const repl_meta_change *change, const change_context *context)
{
    static const char *const actions[] = {[REPL_META_ADDED] = "added",
                                          [REPL_META_CHANGED] = "changed",
                                          [REPL_META_REMOVED] = "removed"};
    json out = json_on(stdout);
    json_object(&out, NULL);
    json_int(&out, "offset", context->offset);
    json_string(&out, "action", actions[change->action]);
    json_string(&out, "kind", name_of_kind(change->kind));
    if (change->topic) {
        json_string(&out, "topic", change->topic);
        json_string(&out, "topic_id", text_of_id(&change->topic_id).text);
    }
    if (change->kind == REPL_META_PARTITION) {
        json_int(&out, "partition", change->partition);
        partition_to_json(&out, "before", context->before, &change->topic_id, change->partition);
        partition_to_json(&out, "after", context->after, &change->topic_id, change->partition);
    }
    if (change->before)
        record_to_json(&out, "before", change->before, context->style);
    if (change->after)
        record_to_json(&out, "after", change->after, context->style);
    json_end_object(&out);
}

/* An image as one JSON object, and changes as one line each. */
#include <inttypes.h>
#include <string.h>

#include "replctl/meta_show.h"
#include "replctl/printer.h"
#include "replctl/secrets.h"

/* A power of two, and more than the directories of most clusters. */
#define KNOWN_IDS 256

/* Partitions are written straight to a printer, since there can be a million of them. They hold
 * only numbers and ids, so nothing needs escaping. */
typedef struct partition_writer {
    printer out;
    const repl_meta_image *image;
    const repl_uuid *topic_id;
    bool needs_comma;
    /* The texts of directory ids, by broker id: few differ, and each takes long to make. */
    struct known_id {
        repl_uuid id;
        id_text text;
    } directories[KNOWN_IDS];
} partition_writer;

static void writer_start(partition_writer *writer, const repl_meta_image *image,
                         const repl_uuid *topic_id)
{
    writer->image = image;
    writer->topic_id = topic_id;
    writer->needs_comma = false;
    printer_start(&writer->out, stdout);
    memset(writer->directories, 0, sizeof writer->directories);
}

static void put_directory(partition_writer *writer, int32_t broker_id, const repl_uuid *id)
{
    struct known_id *known = &writer->directories[(uint32_t)broker_id % KNOWN_IDS];
    if (!known->text.text[0] || memcmp(&known->id, id, sizeof *id) != 0)
        *known = (struct known_id){*id, text_of_id(id)};
    put_text(&writer->out, "\"");
    put_bytes(&writer->out, known->text.text, REPL_UUID_TEXT_SIZE - 1);
    put_text(&writer->out, "\"");
}

static int put_partition(void *user, const repl_meta_partition *state)
{
    partition_writer *writer = user;
    printer *out = &writer->out;
    if (writer->needs_comma)
        put_text(out, ",");
    writer->needs_comma = true;
    put_text(out, "{\"partition\":");
    put_number(out, state->partition);
    put_text(out, ",\"leader\":");
    put_number(out, state->leader);
    put_text(out, ",\"leader_epoch\":");
    put_number(out, state->leader_epoch);
    put_text(out, ",\"partition_epoch\":");
    put_number(out, state->partition_epoch);
    put_text(out, ",\"replicas\":[");
    put_numbers(out, state->replicas, state->replica_count);
    put_text(out, "],\"isr\":[");
    put_numbers(out, state->isr, state->isr_count);
    put_text(out, "],\"adding\":[");
    put_numbers(out, state->adding, state->adding_count);
    put_text(out, "],\"removing\":[");
    put_numbers(out, state->removing, state->removing_count);
    put_text(out, "],\"elr\":[");
    put_numbers(out, state->elr, state->elr_count);
    put_text(out, "],\"last_known_elr\":[");
    put_numbers(out, state->last_known_elr, state->last_known_elr_count);
    put_text(out, state->recovery_state ? "],\"recovering\":true" : "],\"recovering\":false");
    put_text(out, ",\"directories\":[");
    for (uint32_t i = 0; i < state->replica_count; i++) {
        repl_uuid directory;
        repl_meta_image_directory(writer->image, writer->topic_id, state->partition,
                                  state->replicas[i], &directory);
        if (i)
            put_text(out, ",");
        put_directory(writer, state->replicas[i], &directory);
    }
    put_text(out, "]}");
    return 0;
}

static void partition_to_json(json *out, const char *key, const repl_meta_image *image,
                              const repl_uuid *topic_id, int32_t index)
{
    repl_meta_partition state = {.size = sizeof state};
    if (repl_meta_image_partition(image, topic_id, index, &state))
        return;
    partition_writer writer;
    writer_start(&writer, image, topic_id);
    json_raw(out, key);
    put_partition(&writer, &state);
    printer_flush(&writer.out);
}

/* Few topics have settings. */
static void put_settings(printer *out, const repl_meta_image *image, const repl_meta_topic *topic,
                         const meta_style *style)
{
    const char *name;
    const char *value;
    json members = {.file = out->file, .depth = 1};
    for (size_t i = 0;
         !repl_meta_image_config_at(image, REPL_META_RESOURCE_TOPIC, topic->name, i, &name, &value);
         i++) {
        bool is_hidden = !style->with_secrets && is_secret_setting(REPL_META_RESOURCE_TOPIC, name);
        printer_flush(out);
        json_string(&members, name, is_hidden ? HIDDEN_TEXT : value);
    }
}

/* A topic's name has only letters, digits and ._- in it. */
static void put_topic(partition_writer *writer, const repl_meta_image *image,
                      const repl_meta_topic *topic, const meta_style *style)
{
    printer *out = &writer->out;
    put_text(out, "{\"name\":\"");
    put_bytes(out, topic->name, topic->name_length);
    put_text(out, "\",\"id\":\"");
    put_text(out, text_of_id(&topic->id).text);
    put_text(out, "\",\"configs\":{");
    put_settings(out, image, topic, style);
    put_text(out, "},\"partitions\":[");
    writer->topic_id = &topic->id;
    writer->needs_comma = false;
    repl_meta_image_partitions(image, &topic->id, put_partition, writer);
    put_text(out, "]}");
}

static void topics_to_json(json *out, const repl_meta_image *image, const repl_meta_topic *topics,
                           const meta_style *style)
{
    partition_writer writer;
    writer_start(&writer, image, NULL);
    json_raw(out, "topics");
    put_text(&writer.out, "[");
    for (const repl_meta_topic *topic = topics; topic->name; topic++) {
        if (topic != topics)
            put_text(&writer.out, ",");
        put_topic(&writer, image, topic, style);
    }
    put_text(&writer.out, "]");
    printer_flush(&writer.out);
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
    if (strcmp(name, "broker_id") == 0 || strcmp(name, "controller_id") == 0 ||
        strcmp(name, "voter_id") == 0)
        return "id";
    if (strcmp(name, "voter_directory_id") == 0)
        return "directory_id";
    return strcmp(name, "broker_epoch") == 0 ? "epoch" : name;
}

static bool is_shown_with_topic(const repl_meta_image *image, const repl_meta_record *entry)
{
    repl_meta_topic topic = {.size = sizeof topic};
    return repl_meta_record_kind(entry) == REPL_META_CONFIG &&
           field_of(entry, "resource_type").number == REPL_META_RESOURCE_TOPIC &&
           !repl_meta_image_topic(image, field_of(entry, "resource_name").data, &topic);
}

/* prefix is the path of a struct in the record and a dot, or empty. */
static void struct_to_json(json *out, const repl_meta_record *record, const char *prefix,
                           const meta_style *style)
{
    json_object(out, NULL);
    for (uint64_t field = 0; field < field_of(record, prefix).length; field++) {
        char path[64];
        snprintf(path, sizeof path, "%s%" PRIu64, prefix, field);
        field_to_json(out, shorter_key(field_of(record, path).name), record, path, style);
    }
    json_end_object(out);
}

static void entries_to_json(json *out, const char *key, const repl_meta_image *image, int32_t kind,
                            const meta_style *style)
{
    json_array(out, key);
    const repl_meta_record *entry;
    for (size_t i = 0; (entry = repl_meta_image_entry_at(image, kind, i)); i++) {
        if (!is_shown_with_topic(image, entry))
            struct_to_json(out, entry, "", style);
    }
    json_end_array(out);
}

static void voters_to_json(json *out, const repl_meta_record *voters, const meta_style *style)
{
    json_array(out, "voters");
    for (uint64_t i = 0; i < field_of(voters, "voters").length; i++) {
        char prefix[32];
        snprintf(prefix, sizeof prefix, "voters.%" PRIu64 ".", i);
        struct_to_json(out, voters, prefix, style);
    }
    json_end_array(out);
}

void image_to_json(const repl_meta_image *image, const repl_meta_topic *topics,
                   const repl_meta_record *voters, const meta_style *style)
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
    if (voters)
        voters_to_json(&out, voters, style);
    topics_to_json(&out, image, topics, style);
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

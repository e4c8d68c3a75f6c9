/* Images, and the lookups in them. */
#include "meta/image.h"

#include "base/engine.h"

int repl__image_new(const repl_allocator *mem, const repl__meta_state *state,
                    const repl_meta_provenance *provenance, repl_meta_image **out, repl_error *err)
{
    repl_meta_image *image = *out = repl__alloc(mem, sizeof *image);
    if (!image)
        return repl__fail_memory(err);
    repl__shared_init(&image->shared);
    image->mem = *mem;
    image->provenance = *provenance;
    repl__state_copy(&image->state, state);
    return 0;
}

int repl_meta_image_new(repl_engine *engine, repl_meta_image **out, repl_error *err)
{
    repl__meta_state empty;
    repl__state_init(&empty);
    return repl__image_new(&engine->env.mem, &empty, &REPL__NO_PROVENANCE, out, err);
}

repl_meta_image *repl_meta_image_retain(const repl_meta_image *image)
{
    return repl__share(image);
}

void repl_meta_image_release(repl_meta_image *image)
{
    if (!repl__unshare(image))
        return;
    repl_allocator mem = image->mem;
    repl__state_release(&image->state, &mem);
    repl__free(&mem, image);
}

int repl_meta_image_provenance(const repl_meta_image *image, repl_meta_provenance *provenance)
{
    return repl__struct_out(provenance, &image->provenance, sizeof image->provenance, NULL);
}

int32_t repl_meta_image_feature(const repl_meta_image *image, const char *name)
{
    if (strcmp(name, REPL__KRAFT_VERSION) == 0)
        return image->state.quorum.kraft_version;
    const repl_meta_record *entry = repl__entries_feature(&image->state.entries, name);
    return entry ? ((const repl__feature_record *)entry->body)->feature_level : 0;
}

int64_t repl_meta_image_next_producer_id(const repl_meta_image *image)
{
    const repl_meta_record *entry = repl_meta_image_entry_at(image, REPL_META_PRODUCER_IDS, 0);
    return entry ? ((const repl__producer_ids_record *)entry->body)->next_producer_id : -1;
}

size_t repl_meta_image_count(const repl_meta_image *image, int32_t kind)
{
    repl__section section = repl__section_of(kind);
    if (section != REPL__SECTION_COUNT)
        return repl__map_count(&image->state.entries.sections[section]);
    const repl__topics *topics = &image->state.topics;
    if (kind == REPL_META_PARTITION)
        return topics->partition_count;
    return kind == REPL_META_TOPIC ? repl__map_count(&topics->by_id) : 0;
}

const repl_meta_record *repl_meta_image_entry_at(const repl_meta_image *image, int32_t kind,
                                                 size_t index)
{
    repl__section section = repl__section_of(kind);
    if (section == REPL__SECTION_COUNT)
        return NULL;
    return repl__map_at(&image->state.entries.sections[section], index);
}

int repl_meta_image_find(const repl_meta_image *image, const repl_meta_record *example,
                         const repl_meta_record **entry, repl_error *err)
{
    *entry = NULL;
    const char *name = repl__meta_schema_of(example->kind)->name;
    repl__section section = repl__section_of(example->kind);
    if (section == REPL__SECTION_COUNT)
        return repl__fail(err, REPL_EINVAL, "an image has no entries of the kind %s", name);
    repl_meta_record *probe = repl__entry_new(&image->mem, example->kind, example->body);
    if (!probe)
        return repl__fail_memory(err);
    *entry = repl__entries_find(&image->state.entries, section, probe->body);
    repl__free(&image->mem, probe);
    return *entry ? 0 : repl__fail(err, REPL_ENOTFOUND, "the image has no such %s entry", name);
}

static const repl_meta_record *find_broker(const repl_meta_image *image, int32_t id)
{
    repl__broker_record wanted = {.broker_id = id};
    return repl__entries_find(&image->state.entries, REPL__BROKERS, &wanted);
}

static int describe_broker(const repl_meta_record *entry, repl_meta_broker *out)
{
    const repl__broker_record *body = entry->body;
    repl_meta_broker broker = {.size = sizeof broker,
                               .id = body->broker_id,
                               .epoch = body->broker_epoch,
                               .fenced = body->fenced,
                               .in_controlled_shutdown = body->in_controlled_shutdown,
                               .rack = body->rack.data,
                               .record = entry};
    return repl__struct_out(out, &broker, sizeof broker, NULL);
}

int repl_meta_image_broker(const repl_meta_image *image, int32_t id, repl_meta_broker *broker)
{
    const repl_meta_record *entry = find_broker(image, id);
    return entry ? describe_broker(entry, broker) : REPL_ENOTFOUND;
}

int repl_meta_image_broker_at(const repl_meta_image *image, size_t index, repl_meta_broker *broker)
{
    const repl_meta_record *entry =
        repl_meta_image_entry_at(image, REPL_META_REGISTER_BROKER, index);
    return entry ? describe_broker(entry, broker) : REPL_EEND;
}

int repl_meta_image_endpoint(const repl_meta_image *image, int32_t broker_id, const char *listener,
                             const char **host, int32_t *port)
{
    const repl_meta_record *entry = find_broker(image, broker_id);
    const repl__broker_record *broker = entry ? entry->body : NULL;
    for (size_t i = 0; broker && i < broker->end_points.count; i++) {
        const repl__meta_endpoint *endpoint = &broker->end_points.items[i];
        if (!listener || repl__span_is(endpoint->name, listener)) {
            *host = endpoint->host.data;
            *port = endpoint->port;
            return 0;
        }
    }
    return REPL_ENOTFOUND;
}

static int describe_topic(const repl__meta_topic *found, int code_if_none, repl_meta_topic *out)
{
    if (!found)
        return code_if_none;
    repl_meta_topic topic = {.size = sizeof topic,
                             .partition_count = found->partition_count,
                             .id = found->id,
                             .partition_end = (int32_t)found->partition_end,
                             .name = found->name,
                             .name_length = found->name_length};
    return repl__struct_out(out, &topic, sizeof topic, NULL);
}

int repl_meta_image_topic(const repl_meta_image *image, const char *name, repl_meta_topic *topic)
{
    const repl__meta_topic *found = repl__topics_by_name(&image->state.topics, repl__span_of(name));
    return describe_topic(found, REPL_ENOTFOUND, topic);
}

int repl_meta_image_topic_by_id(const repl_meta_image *image, const repl_uuid *id,
                                repl_meta_topic *topic)
{
    return describe_topic(repl__topics_by_id(&image->state.topics, id), REPL_ENOTFOUND, topic);
}

int repl_meta_image_topic_at(const repl_meta_image *image, size_t index, repl_meta_topic *topic)
{
    return describe_topic(repl__map_at(&image->state.topics.by_id, index), REPL_EEND, topic);
}

static const repl__meta_partition *find_partition(const repl_meta_image *image,
                                                  const repl_uuid *topic_id, int32_t partition)
{
    const repl__meta_topic *topic = repl__topics_by_id(&image->state.topics, topic_id);
    return topic ? repl__topic_partition(topic, (uint32_t)partition) : NULL;
}

int repl_meta_image_partition(const repl_meta_image *image, const repl_uuid *topic_id,
                              int32_t partition, repl_meta_partition *out)
{
    const repl__meta_partition *found = find_partition(image, topic_id, partition);
    if (!found)
        return REPL_ENOTFOUND;
    repl_meta_partition described;
    repl__partition_describe(found, (uint32_t)partition, &described);
    return repl__struct_out(out, &described, sizeof described, NULL);
}

int repl_meta_image_partitions(const repl_meta_image *image, const repl_uuid *topic_id,
                               repl_meta_partition_fn visit, void *user)
{
    const repl__meta_topic *topic = repl__topics_by_id(&image->state.topics, topic_id);
    int rc = topic ? 0 : REPL_ENOTFOUND;
    const repl__meta_partition *found;
    for (uint32_t id = 0; !rc && (found = repl__topic_next_partition(topic, &id)); id++) {
        repl_meta_partition described;
        repl__partition_describe(found, id, &described);
        rc = visit(user, &described);
    }
    return rc;
}

int repl_meta_image_directory(const repl_meta_image *image, const repl_uuid *topic_id,
                              int32_t partition, int32_t broker_id, repl_uuid *directory)
{
    const repl__meta_partition *found = find_partition(image, topic_id, partition);
    int replica = repl__partition_replica(found, broker_id);
    if (replica < 0)
        return REPL_ENOTFOUND;
    *directory = repl__partition_directory(&image->state.topics, found, (size_t)replica);
    return 0;
}

const char *repl_meta_image_config(const repl_meta_image *image, int32_t resource_type,
                                   const char *resource, const char *name)
{
    repl__config_record wanted = {.resource_type = (int8_t)resource_type,
                                  .resource_name = repl__span_of(resource),
                                  .name = repl__span_of(name)};
    const repl_meta_record *entry =
        repl__entries_find(&image->state.entries, REPL__CONFIGS, &wanted);
    return entry ? ((const repl__config_record *)entry->body)->value.data : NULL;
}

int repl_meta_image_config_at(const repl_meta_image *image, int32_t resource_type,
                              const char *resource, size_t index, const char **name,
                              const char **value)
{
    const repl_meta_record *entry = repl__entries_config_at(
        &image->state.entries, (int8_t)resource_type, repl__span_of(resource), index);
    if (!entry)
        return REPL_EEND;
    const repl__config_record *config = entry->body;
    *name = config->name.data;
    *value = config->value.data;
    return 0;
}

#include "broker/metadata_cache.h"

#include <stdio.h>

#include "broker/broker.h"

void repl__metadata_cache_init(repl__metadata_cache *metadata_cache)
{
    *metadata_cache = (repl__metadata_cache){.controller_id = -1};
    repl__list_init(&metadata_cache->topics);
}

void repl__metadata_cache_release(repl__broker *broker)
{
    repl__table_release(&broker->metadata_cache.by_name, broker->mem);
    repl__table_release(&broker->metadata_cache.by_id, broker->mem);
    repl__free(broker->mem, broker->metadata_cache.brokers);
    repl__free(broker->mem, broker->metadata_cache.endpoints);
    repl__metadata_cache_init(&broker->metadata_cache);
}

static uint64_t hash_of(const repl__broker *broker, const void *key, size_t length)
{
    return repl__hash_bytes(broker->engine->hash_seed, key, length);
}

repl__topic *repl__topic_named(const repl__broker *broker, repl__span name)
{
    uint64_t hash = hash_of(broker, name.data, name.length);
    for (repl__table_node *entry = repl__table_find(&broker->metadata_cache.by_name, hash); entry;
         entry = repl__table_find_next(entry)) {
        repl__topic *topic = REPL__OWNER(entry, repl__topic, by_name);
        if (repl__span_is(name, topic->name))
            return topic;
    }
    return NULL;
}

repl__topic *repl__topic_with_id(const repl__broker *broker, const repl_uuid *id)
{
    uint64_t hash = hash_of(broker, id, sizeof *id);
    for (repl__table_node *entry = repl__table_find(&broker->metadata_cache.by_id, hash); entry;
         entry = repl__table_find_next(entry)) {
        repl__topic *topic = REPL__OWNER(entry, repl__topic, by_id);
        if (repl__uuid_equal(id, &topic->id))
            return topic;
    }
    return NULL;
}

repl__partition *repl__partition_of(const repl__topic *topic, int32_t index)
{
    bool known = topic && index >= 0 && (size_t)index < topic->partition_count;
    return known ? topic->partitions[index] : NULL;
}

static int index_topic(repl__broker *broker, repl__topic *topic)
{
    repl__metadata_cache *metadata_cache = &broker->metadata_cache;
    uint64_t name_hash = hash_of(broker, topic->name, strlen(topic->name));
    if (repl__table_insert(&metadata_cache->by_name, broker->mem, &topic->by_name, name_hash))
        return REPL_ENOMEM;
    uint64_t id_hash = hash_of(broker, &topic->id, sizeof topic->id);
    if (repl__table_insert(&metadata_cache->by_id, broker->mem, &topic->by_id, id_hash)) {
        repl__table_remove(&metadata_cache->by_name, &topic->by_name);
        return REPL_ENOMEM;
    }
    repl__list_append(&metadata_cache->topics, &topic->link);
    return 0;
}

static int refuse_clash(const repl__topic *known, repl__span name, const repl_uuid *id,
                        repl_error *err)
{
    char known_text[REPL_UUID_TEXT_SIZE];
    char given_text[REPL_UUID_TEXT_SIZE];
    repl_uuid_format(&known->id, known_text);
    repl_uuid_format(id, given_text);
    return repl__fail(err, REPL_EEXIST, "topic %.*s with id %s clashes with topic %s with id %s",
                      (int)name.length, name.data, given_text, known->name, known_text);
}

int repl__topic_enter(repl__broker *broker, repl__span name, const repl_uuid *id,
                      repl__topic **topic, repl_error *err)
{
    *topic = NULL;
    int rc = repl__check_topic_name(name, err);
    if (rc)
        return rc;
    repl__topic *named = repl__topic_named(broker, name);
    repl__topic *with_id = repl__topic_with_id(broker, id);
    if (named != with_id)
        return refuse_clash(named ? named : with_id, name, id, err);
    if (named) {
        *topic = named;
        return 0;
    }
    repl__topic *added = repl__calloc(broker->mem, 1, sizeof *added + name.length + 1);
    if (!added)
        return repl__fail_memory(err);
    added->broker = broker;
    added->id = *id;
    memcpy(added->name, name.data, name.length);
    if (index_topic(broker, added)) {
        repl__free(broker->mem, added);
        return repl__fail_memory(err);
    }
    *topic = added;
    return 0;
}

int repl__check_topic_name(repl__span name, repl_error *err)
{
    if (repl__topic_name_valid(name))
        return 0;
    return repl__fail(err, REPL_EINVAL,
                      "\"%.*s\" is not a topic name: use 1 to 249 letters, digits, '.', '_' or '-'",
                      (int)REPL__MIN(name.length, 256), name.data);
}

int repl__partition_enter(repl__topic *topic, int32_t index, repl__partition **partition,
                          repl_error *err)
{
    *partition = repl__partition_of(topic, index);
    if (*partition)
        return 0;
    if (index < 0 || index >= REPL__MOST_PARTITIONS)
        return repl__fail(err, REPL_EINVAL, "%s-%d: partitions are numbered from 0 to %d",
                          topic->name, index, REPL__MOST_PARTITIONS - 1);
    const repl_allocator *mem = topic->broker->mem;
    if (repl__grow(mem, &topic->partitions, &topic->partition_capacity, (size_t)index + 1,
                   sizeof(repl__partition *)))
        return repl__fail_memory(err);
    repl__partition *added = repl__calloc(mem, 1, sizeof *added);
    if (!added)
        return repl__fail_memory(err);
    added->topic = topic;
    repl__list_init(&added->waiters);
    added->index = index;
    added->assignment =
        (repl__assignment){.leader_id = -1, .leader_epoch = -1, .partition_epoch = -1};
    while (topic->partition_count <= (size_t)index)
        topic->partitions[topic->partition_count++] = NULL;
    *partition = topic->partitions[index] = added;
    return 0;
}

int repl__partition_set_assignment(repl__partition *partition, const repl__assignment *assignment,
                                   repl_error *err)
{
    const repl_allocator *mem = partition->topic->broker->mem;
    size_t replica_count = assignment->replica_count;
    int32_t *node_ids = repl__calloc(mem, replica_count + assignment->isr_count, sizeof *node_ids);
    if (!node_ids)
        return repl__fail_memory(err);
    for (size_t i = 0; i < replica_count; i++)
        node_ids[i] = assignment->replicas[i];
    for (size_t i = 0; i < assignment->isr_count; i++)
        node_ids[replica_count + i] = assignment->isr[i];
    repl__free(mem, partition->node_ids);
    partition->node_ids = node_ids;
    partition->assignment = *assignment;
    partition->assignment.replicas = node_ids;
    partition->assignment.isr = node_ids + replica_count;
    return 0;
}

void repl__topic_forget(repl__topic *topic)
{
    repl__broker *broker = topic->broker;
    for (size_t i = 0; i < topic->partition_count; i++) {
        if (topic->partitions[i])
            repl__free(broker->mem, topic->partitions[i]->node_ids);
        repl__free(broker->mem, topic->partitions[i]);
    }
    repl__table_remove(&broker->metadata_cache.by_name, &topic->by_name);
    repl__table_remove(&broker->metadata_cache.by_id, &topic->by_id);
    repl__unlink(&topic->link);
    repl__free(broker->mem, topic->partitions);
    repl__free(broker->mem, topic);
}

bool repl__name_is_internal(repl__span name)
{
    return repl__span_is(name, "__consumer_offsets") ||
           repl__span_is(name, "__transaction_state") || repl__span_is(name, "__share_group_state");
}

bool repl__topic_is_internal(const repl__topic *topic)
{
    return topic->name[0] == '_' && repl__name_is_internal(repl__span_of(topic->name));
}

int repl__broker_each_partition(repl__broker *broker, int (*visit)(repl__partition *, repl_error *),
                                repl_error *err)
{
    int rc = 0;
    REPL__LIST_EACH (link, &broker->metadata_cache.topics) {
        const repl__topic *topic = REPL__OWNER(link, repl__topic, link);
        for (size_t i = 0; !rc && i < topic->partition_count; i++)
            rc = topic->partitions[i] ? visit(topic->partitions[i], err) : 0;
    }
    return rc;
}

int32_t repl__partition_server(const repl__partition *partition, int32_t *leader_epoch)
{
    /* A mirror's log is never cut, so its readers need no fencing, and its source's epoch may be
     * unknown after a restart. */
    bool is_mirror = partition->assignment.role == REPL__ROLE_MIRROR;
    *leader_epoch = is_mirror ? -1 : partition->assignment.leader_epoch;
    return is_mirror ? partition->topic->broker->id : partition->assignment.leader_id;
}

static repl__broker_metadata *find_broker(const repl__metadata_cache *metadata_cache, int32_t id)
{
    for (size_t i = 0; i < metadata_cache->broker_count; i++)
        if (metadata_cache->brokers[i].id == id)
            return &metadata_cache->brokers[i];
    return NULL;
}

const repl__broker_metadata *repl__broker_metadata_of(const repl__broker *broker, int32_t id)
{
    return find_broker(&broker->metadata_cache, id);
}

int repl__broker_metadata_enter(repl__broker *broker, int32_t id, const repl__address *address,
                                const char *rack, repl_error *err)
{
    repl__metadata_cache *metadata_cache = &broker->metadata_cache;
    repl__broker_metadata *known = find_broker(metadata_cache, id);
    if (!known) {
        if (repl__grow(broker->mem, &metadata_cache->brokers, &metadata_cache->broker_capacity,
                       metadata_cache->broker_count + 1, sizeof *known))
            return repl__fail_memory(err);
        known = &metadata_cache->brokers[metadata_cache->broker_count++];
    }
    known->id = id;
    known->address = *address;
    (void)snprintf(known->rack, sizeof known->rack, "%s", rack ? rack : "");
    return 0;
}

void repl__broker_metadata_forget(repl__broker *broker, int32_t id)
{
    repl__broker_metadata *known = find_broker(&broker->metadata_cache, id);
    if (known)
        *known = broker->metadata_cache.brokers[--broker->metadata_cache.broker_count];
}

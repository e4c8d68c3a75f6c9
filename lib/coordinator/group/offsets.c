#include "coordinator/group/offsets.h"
#include "broker/image.h"

#define KAFKA_3_RECORD_VERSION 3
#define OFFSET_RECORD_VERSION 4
#define EXPIRING_RECORD_VERSION 1 /* The only one with a time of expiry. */
#define REMOVALS_PER_WRITE 1000

typedef struct transaction {
    repl__named producer_id;
    repl__link offsets;
} transaction;

typedef struct repl__pending_offset {
    repl__stored_offset stored;
    struct repl__pending_offset *next; /* In its slot. */
    repl__link link;                   /* In its transaction. */
    transaction *transaction;
    repl__offset_topic *topic;
    repl__offset_slot *slot;
} pending_offset;

repl__offset_topic *repl__offset_topic_find(const repl__group *group, repl__span name)
{
    return group ? repl__named_find(&group->home->space, &group->offset_topics, name) : NULL;
}

static uint64_t hash_of(const repl__offset_topic *topic, int32_t index)
{
    return repl__hash_number(topic->name.node.hash, (uint32_t)index);
}

repl__offset_slot *repl__offset_slot_find(const repl__offset_topic *topic, int32_t index)
{
    repl__table_node *node = topic ? repl__table_find(&topic->slots, hash_of(topic, index)) : NULL;
    while (node && ((repl__offset_slot *)node)->index != index)
        node = repl__table_find_next(node);
    return (repl__offset_slot *)node;
}

static bool is_of(const repl__stored_offset *stored, const repl_uuid *topic_id)
{
    const repl_uuid *id = &stored->value.topic_id;
    return stored->record_offset >= 0 && (repl__uuid_is_zero(id) || repl__uuid_equal(id, topic_id));
}

bool repl__offset_slot_is_of(const repl__offset_slot *slot, const repl_uuid *topic_id)
{
    bool found = is_of(&slot->committed, topic_id);
    for (const pending_offset *pending = slot->pending; pending && !found; pending = pending->next)
        found = is_of(&pending->stored, topic_id);
    return found;
}

static void forget(const repl__group *group, repl__stored_offset *stored)
{
    (void)repl__group_own(group, &stored->value.metadata, (repl__span){0});
    stored->record_offset = -1;
}

static void free_pending(pending_offset *pending)
{
    repl__groups *groups = pending->topic->group->home;
    pending_offset **place = &pending->slot->pending;
    while (*place != pending)
        place = &(*place)->next;
    *place = pending->next;
    repl__unlink(&pending->link);
    if (repl__list_empty(&pending->transaction->offsets))
        repl__named_free(&groups->space, &groups->transactions, &pending->transaction->producer_id);
    forget(pending->topic->group, &pending->stored);
    repl__free(groups->space.mem, pending);
}

static void free_topic_if_empty(repl__offset_topic *topic)
{
    const repl__name_space *space = &topic->group->home->space;
    if (topic->slots.count)
        return;
    repl__table_release(&topic->slots, space->mem);
    repl__named_free(space, &topic->group->offset_topics, &topic->name);
}

static void free_slot(repl__offset_topic *topic, repl__offset_slot *slot)
{
    repl__group *group = topic->group;
    for (pending_offset *pending = slot->pending, *next = NULL; pending; pending = next) {
        next = pending->next;
        free_pending(pending);
    }
    forget(group, &slot->committed);
    repl__table_remove(&topic->slots, &slot->node);
    repl__free(group->home->space.mem, slot);
    group->offset_count--;
    group->home->totals->offsets--;
}

void repl__offsets_free(repl__group *group)
{
    REPL__TABLE_EACH (named, &group->offset_topics) {
        repl__offset_topic *topic = (repl__offset_topic *)named;
        REPL__TABLE_EACH (node, &topic->slots)
            free_slot(topic, (repl__offset_slot *)node);
        free_topic_if_empty(topic);
    }
}

static repl__offset_slot *add_slot(repl__offset_topic *topic, int32_t index)
{
    repl__groups *groups = topic->group->home;
    repl__offset_slot *slot = repl__calloc(groups->space.mem, 1, sizeof *slot);
    if (!slot ||
        repl__table_insert(&topic->slots, groups->space.mem, &slot->node, hash_of(topic, index))) {
        repl__free(groups->space.mem, slot);
        free_topic_if_empty(topic);
        return NULL;
    }
    slot->index = index;
    slot->committed.record_offset = -1;
    topic->group->offset_count++;
    groups->totals->offsets++;
    return slot;
}

static repl__span name_of(const int64_t *producer_id)
{
    return (repl__span){(const char *)producer_id, sizeof *producer_id};
}

static repl__stored_offset *enter_pending(repl__offset_topic *topic, repl__offset_slot *slot,
                                          int64_t producer_id)
{
    repl__groups *groups = topic->group->home;
    transaction *open =
        repl__named_find(&groups->space, &groups->transactions, name_of(&producer_id));
    for (pending_offset *pending = slot->pending; pending; pending = pending->next)
        if (pending->transaction == open)
            return &pending->stored;
    pending_offset *pending = repl__alloc(groups->space.mem, sizeof *pending);
    if (pending && !open) {
        open = repl__named_add(&groups->space, &groups->transactions, name_of(&producer_id),
                               sizeof *open);
        if (open)
            repl__list_init(&open->offsets);
    }
    if (!pending || !open) {
        repl__free(groups->space.mem, pending);
        return NULL;
    }
    *pending =
        (pending_offset){.next = slot->pending, .transaction = open, .topic = topic, .slot = slot};
    slot->pending = pending;
    repl__list_append(&open->offsets, &pending->link);
    return &pending->stored;
}

int repl__offsets_replay(repl__groups *groups, const repl__replayed *replayed, repl_error *err)
{
    const repl__group_key *key = replayed->record.key;
    const repl__offset_value *value = replayed->record.value;
    repl__group *group =
        value ? repl__group_enter(groups, key->group) : repl__group_find(groups, key->group);
    repl__offset_topic *topic = repl__offset_topic_find(group, key->topic);
    repl__offset_slot *slot = repl__offset_slot_find(topic, key->partition);
    if (!value) {
        if (slot) {
            free_slot(topic, slot);
            free_topic_if_empty(topic);
        }
        return 0;
    }
    if (group && !topic &&
        (topic = repl__named_add(&groups->space, &group->offset_topics, key->topic, sizeof *topic)))
        topic->group = group;
    if (!topic || (!slot && !(slot = add_slot(topic, key->partition))))
        return repl__fail_memory(err);
    repl__stored_offset *stored = replayed->producer_id < 0
                                      ? &slot->committed
                                      : enter_pending(topic, slot, replayed->producer_id);
    if (!stored || !repl__group_own(group, &stored->value.metadata,
                                    value->metadata.length ? value->metadata : (repl__span){0}))
        return repl__fail_memory(err);
    repl__span metadata = stored->value.metadata;
    *stored = (repl__stored_offset){*value, replayed->offset};
    stored->value.metadata = metadata;
    return 0;
}

void repl__offsets_replay_marker(repl__groups *groups, int64_t producer_id, bool commit)
{
    transaction *open =
        repl__named_find(&groups->space, &groups->transactions, name_of(&producer_id));
    for (bool is_last = !open; !is_last;) {
        pending_offset *pending = REPL__OWNER(open->offsets.next, pending_offset, link);
        repl__offset_topic *topic = pending->topic;
        repl__offset_slot *slot = pending->slot;
        /* The later record wins, because it is the one that compaction keeps. */
        if (commit && pending->stored.record_offset > slot->committed.record_offset) {
            repl__stored_offset replaced = slot->committed;
            slot->committed = pending->stored;
            pending->stored = replaced;
        }
        is_last = pending->link.next == &open->offsets;
        free_pending(pending);
        if (!slot->pending && slot->committed.record_offset < 0) {
            free_slot(topic, slot);
            free_topic_if_empty(topic);
        }
    }
}

/* A broker of Kafka 3.4 stops loading the partition at a version that it does not know. */
static int16_t record_version(const repl__groups *groups)
{
    return repl__broker_is_among_kafka_3(groups->shard->broker) ? KAFKA_3_RECORD_VERSION
                                                                : OFFSET_RECORD_VERSION;
}

void repl__offset_put(const repl__groups *groups, repl__span group_id, repl__span topic,
                      int32_t index, const repl__offset_value *value)
{
    repl__group_key key = {.group = group_id, .topic = topic, .partition = index};
    bool expires = value && value->expire_timestamp != -1;
    repl__shard_put(groups->shard, repl__group_schema(REPL__GROUP_RECORD_OFFSET), &key,
                    expires ? EXPIRING_RECORD_VERSION : record_version(groups), value);
}

int16_t repl__offsets_remove(repl__offset_topic *topic, repl__offset_test *test, void *user,
                             bool *is_cut_short)
{
    const repl__group *group = topic->group;
    const repl__groups *groups = group->home;
    size_t unwritten = 0;
    repl__turn_spend(groups->engine, 1 + topic->slots.count / 16);
    REPL__TABLE_EACH (node, &topic->slots) {
        /* A write frees only slots that lie behind this one. */
        if (unwritten == REMOVALS_PER_WRITE ||
            (unwritten && repl__shard_write_is_large(groups->shard))) {
            int16_t code = repl__shard_write(groups->shard);
            *is_cut_short = repl__turn_is_spent(groups->engine);
            if (code || *is_cut_short)
                return code;
            unwritten = 0;
        }
        const repl__offset_slot *slot = (repl__offset_slot *)node;
        if (!test || test(user, topic, slot)) {
            repl__offset_put(groups, group->id.name, topic->name.name, slot->index, NULL);
            repl__turn_spend(groups->engine, 1);
            unwritten++;
        }
    }
    return repl__shard_write(groups->shard);
}

int64_t repl__offsets_lag(const repl__group *group)
{
    int64_t lag = 0;
    REPL__TABLE_EACH (named, &group->offset_topics) {
        const repl__offset_topic *topic = (repl__offset_topic *)named;
        const repl__topic *known = repl__topic_named(group->home->shard->broker, topic->name.name);
        REPL__TABLE_EACH (node, &topic->slots) {
            const repl__offset_slot *slot = (repl__offset_slot *)node;
            const repl__partition *partition = repl__partition_of(known, slot->index);
            int64_t offset = slot->committed.value.offset;

            if (partition && partition->log && offset >= 0 && is_of(&slot->committed, &known->id))
                lag += REPL__MAX(repl__log_offsets_of(partition->log)->watermark - offset, 0);
        }
    }
    return lag;
}

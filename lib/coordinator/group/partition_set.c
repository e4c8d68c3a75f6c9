#include "coordinator/group/partition_set.h"

static int by_partition(const void *left, const void *right)
{
    const repl__set_item *a = left;
    const repl__set_item *b = right;
    int order = memcmp(&a->topic_id, &b->topic_id, sizeof a->topic_id);
    return order ? order : (a->index > b->index) - (a->index < b->index);
}

repl__partition_set repl__set_with_room(repl__arena *arena, size_t room)
{
    return (repl__partition_set){repl__arena_alloc(arena, room, sizeof(repl__set_item)), 0};
}

void repl__set_add(repl__partition_set *set, repl__set_item item)
{
    if (set->items)
        set->items[set->count++] = item;
}

void repl__set_sort(repl__partition_set *set)
{
    size_t kept = 1;
    while (kept < set->count && by_partition(&set->items[kept - 1], &set->items[kept]) < 0)
        kept++;
    if (kept >= set->count)
        return;
    repl__sort(set->items, set->count, sizeof *set->items, by_partition);
    kept = 1;
    for (size_t i = 1; i < set->count; i++)
        if (by_partition(&set->items[kept - 1], &set->items[i]))
            set->items[kept++] = set->items[i];
    set->count = kept;
}

const repl__set_item *repl__set_find(repl__partition_set set, const repl__set_item *item)
{
    return repl__search(item, set.items, set.count, sizeof *item, by_partition);
}

size_t repl__set_shared(repl__partition_set a, repl__partition_set b)
{
    size_t shared = 0;
    for (size_t i = 0; i < a.count; i++)
        shared += repl__set_find(b, &a.items[i]) != NULL;
    return shared;
}

bool repl__set_equal(repl__partition_set a, repl__partition_set b)
{
    bool equal = a.count == b.count;
    for (size_t i = 0; equal && i < a.count; i++)
        equal = !by_partition(&a.items[i], &b.items[i]);
    return equal;
}

repl__span repl__set_item_name(const repl__set_item *item)
{
    return (repl__span){(const char *)item, offsetof(repl__set_item, epoch)};
}

static void add_topic(repl__partition_set *set, const repl_uuid *id, repl__i32_array indexes,
                      int32_t epoch)
{
    for (size_t i = 0; i < indexes.count; i++)
        repl__set_add(set, (repl__set_item){*id, indexes.items[i], epoch});
}

repl__partition_set repl__set_of_record(repl__arena *arena, repl__member_partitions_array topics,
                                        int32_t epoch)
{
    size_t room = 0;
    for (size_t t = 0; t < topics.count; t++)
        room += topics.items[t].partitions.count;
    repl__partition_set set = repl__set_with_room(arena, room);
    for (size_t t = 0; t < topics.count; t++) {
        const repl__member_partitions *topic = &topics.items[t];
        for (size_t i = 0; i < topic->partitions.count; i++)
            repl__set_add(
                &set, (repl__set_item){topic->topic_id, topic->partitions.items[i],
                                       i < topic->epochs.count ? topic->epochs.items[i] : epoch});
    }
    repl__set_sort(&set);
    return set;
}

repl__partition_set repl__set_of_owned(repl__arena *arena, repl__owned_partitions_array topics)
{
    size_t room = 0;
    for (size_t t = 0; t < topics.count; t++)
        room += topics.items[t].partitions.count;
    repl__partition_set set = repl__set_with_room(arena, room);
    for (size_t t = 0; t < topics.count; t++)
        add_topic(&set, &topics.items[t].topic_id, topics.items[t].partitions, 0);
    repl__set_sort(&set);
    return set;
}

repl__partition_set repl__set_of_names(repl__arena *arena, const repl__broker *broker,
                                       const repl__consumer_partitions *topics, size_t count,
                                       int32_t epoch)
{
    size_t room = 0;
    for (size_t t = 0; t < count; t++)
        room += topics[t].partitions.count;
    repl__partition_set set = repl__set_with_room(arena, room);
    for (size_t t = 0; t < count; t++) {
        const repl__topic *topic = repl__topic_named(broker, topics[t].topic);
        if (topic)
            add_topic(&set, &topic->id, topics[t].partitions, epoch);
    }
    repl__set_sort(&set);
    return set;
}

static bool begins_topic(repl__partition_set set, size_t i)
{
    return !i || !repl__uuid_equal(&set.items[i - 1].topic_id, &set.items[i].topic_id);
}

repl__member_partitions_array repl__set_to_record(repl__arena *arena, repl__partition_set set)
{
    size_t room = 0;
    for (size_t i = 0; i < set.count; i++)
        room += begins_topic(set, i);
    repl__member_partitions_array topics = {repl__arena_alloc(arena, room, sizeof *topics.items),
                                            0};
    int32_t *indexes = repl__arena_alloc(arena, set.count, sizeof *indexes);
    int32_t *epochs = repl__arena_alloc(arena, set.count, sizeof *epochs);
    for (size_t i = 0; topics.items && indexes && epochs && i < set.count; i++) {
        if (begins_topic(set, i))
            topics.items[topics.count++] =
                (repl__member_partitions){set.items[i].topic_id, {indexes + i, 0}, {epochs + i, 0}};
        repl__member_partitions *topic = &topics.items[topics.count - 1];
        topic->partitions.items[topic->partitions.count++] = set.items[i].index;
        topic->epochs.items[topic->epochs.count++] = set.items[i].epoch;
    }
    return topics;
}

repl__consumer_assignment repl__set_to_names(repl__arena *arena, const repl__broker *broker,
                                             repl__partition_set set)
{
    repl__member_partitions_array topics = repl__set_to_record(arena, set);
    repl__consumer_assignment named = {
        .topics.items = repl__arena_alloc(arena, topics.count, sizeof *named.topics.items)};
    for (size_t t = 0; named.topics.items && t < topics.count; t++) {
        const repl__topic *topic = repl__topic_with_id(broker, &topics.items[t].topic_id);
        if (topic)
            named.topics.items[named.topics.count++] =
                (repl__consumer_partitions){repl__span_of(topic->name), topics.items[t].partitions};
    }
    return named;
}

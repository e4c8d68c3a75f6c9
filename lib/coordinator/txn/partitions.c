/* The set of partitions in a transaction. It is kept in the form that records have, but sorted. */
#include "coordinator/txn/txn.h"
#include "meta/fields.h"

typedef struct topic_partition {
    repl__span topic;
    int32_t index;
} topic_partition;

static int compare_partitions(const void *left, const void *right)
{
    const topic_partition *a = left;
    const topic_partition *b = right;
    int order = repl__span_order(a->topic, b->topic);
    return order ? order : repl__i32_order(&a->index, &b->index);
}

static int compare_name_to_topic(const void *name, const void *topic)
{
    return repl__span_order(*(const repl__span *)name, ((const repl__txn_topic *)topic)->name);
}

bool repl__txn_has_partition(const repl__txn_topics *sorted, repl__span topic, int32_t index)
{
    const repl__txn_topic *found =
        repl__search(&topic, sorted->items, sorted->count, sizeof *found, compare_name_to_topic);
    return found && repl__search(&index, found->partitions.items, found->partitions.count,
                                 sizeof index, repl__i32_order);
}

static size_t count_partitions(const repl__txn_topics *topics)
{
    size_t count = 0;
    for (size_t i = 0; i < topics->count; i++)
        count += topics->items[i].partitions.count;
    return count;
}

static topic_partition *flatten(const repl__txn_topics *topics, topic_partition *out)
{
    for (size_t i = 0; i < topics->count; i++)
        for (size_t j = 0; j < topics->items[i].partitions.count; j++)
            *out++ = (topic_partition){topics->items[i].name, topics->items[i].partitions.items[j]};
    return out;
}

bool repl__txn_topics_join(const repl__txn_topics *a, const repl__txn_topics *b, repl__arena *arena,
                           repl__txn_topics *joined)
{
    size_t count = count_partitions(a) + count_partitions(b);
    topic_partition *all = repl__arena_alloc(arena, count, sizeof *all);
    int32_t *indexes = repl__arena_alloc(arena, count, sizeof *indexes);
    repl__txn_topic *topics = repl__arena_alloc(arena, a->count + b->count, sizeof *topics);
    if (!all || !indexes || !topics)
        return false;
    flatten(b, flatten(a, all));
    repl__sort(all, count, sizeof *all, compare_partitions);
    size_t topic_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!i || repl__span_order(all[i - 1].topic, all[i].topic))
            topics[topic_count++] = (repl__txn_topic){all[i].topic, {indexes, 0}};
        else if (all[i - 1].index == all[i].index)
            continue;
        *indexes++ = all[i].index;
        topics[topic_count - 1].partitions.count++;
    }
    *joined = (repl__txn_topics){topics, topic_count};
    return true;
}

static int pack(const repl__txn_topics *topics, const repl_allocator *mem, repl__txn_topics *copy,
                size_t *bytes)
{
    size_t index_count = count_partitions(topics);
    size_t total = topics->count * sizeof(repl__txn_topic) + index_count * sizeof(int32_t);
    for (size_t i = 0; i < topics->count; i++)
        total += topics->items[i].name.length;
    repl__txn_topic *packed = repl__alloc(mem, total);
    if (!packed)
        return REPL_ENOMEM;
    int32_t *indexes = (int32_t *)(void *)(packed + topics->count);
    char *names = (char *)(indexes + index_count);
    for (size_t i = 0; i < topics->count; i++) {
        const repl__txn_topic *topic = &topics->items[i];
        packed[i] =
            (repl__txn_topic){{names, topic->name.length}, {indexes, topic->partitions.count}};
        if (topic->name.length)
            memcpy(names, topic->name.data, topic->name.length);
        memcpy(indexes, topic->partitions.items, topic->partitions.count * sizeof *indexes);
        names += topic->name.length;
        indexes += topic->partitions.count;
    }
    *copy = (repl__txn_topics){packed, topics->count};
    *bytes = total;
    return 0;
}

/* Kafka writes the partitions in any order. */
int repl__txn_topics_copy(const repl__txn_topics *topics, const repl_allocator *mem,
                          repl__txn_topics *copy, size_t *bytes)
{
    *copy = (repl__txn_topics){0};
    *bytes = 0;
    if (!count_partitions(topics))
        return 0;
    repl__arena arena = repl__arena_on(mem);
    repl__txn_topics sorted;
    int rc = repl__txn_topics_join(topics, copy, &arena, &sorted) ? pack(&sorted, mem, copy, bytes)
                                                                  : REPL_ENOMEM;
    repl__arena_release(&arena);
    return rc;
}

#include "meta/packed.h"

#include <stdalign.h>
#include <string.h>

typedef repl__partition_group group;

static const repl__meta_partition *partition_at(const group *in, uint32_t position)
{
    return (const void *)((const char *)in + position);
}

/* Where the slot's partition is, or would go. */
static uint32_t position_of(const group *in, unsigned slot)
{
    if (!(in->slots >> slot))
        return in->end;
    uint32_t position = in->start;
    while (partition_at(in, position)->slot < slot)
        position += partition_at(in, position)->length_bytes;
    return position;
}

static bool has_slot(const group *in, unsigned slot)
{
    return in && in->slots >> slot & 1;
}

static group *group_new(const repl_allocator *mem, size_t header_bytes)
{
    size_t start = (header_bytes + alignof(int32_t) - 1) / alignof(int32_t) * alignof(int32_t);
    group *fresh = repl__alloc(mem, REPL__MAX(start, sizeof(repl__meta_topic)));
    if (!fresh)
        return NULL;
    repl__shared_init(&fresh->shared);
    fresh->end = fresh->start = (uint16_t)start;
    fresh->slots = 0;
    return fresh;
}

/* Leaves out the count of holders, which other threads may be changing. */
static group *group_copy(const repl_allocator *mem, const group *original)
{
    group *copy = repl__alloc(mem, original->end);
    if (!copy)
        return NULL;
    repl__shared_init(&copy->shared);
    size_t skipped = sizeof copy->shared;
    memcpy((char *)copy + skipped, (const char *)original + skipped, original->end - skipped);
    return copy;
}

/* The group, which has no other holder, may move. */
static int group_put(void **holder, const repl_allocator *mem,
                     const repl__meta_partition *partition, bool *added)
{
    group *in = *holder;
    uint32_t position = position_of(in, partition->slot);
    *added = !has_slot(in, partition->slot);
    uint32_t old_bytes = *added ? 0 : partition_at(in, position)->length_bytes;
    uint32_t new_bytes = partition->length_bytes;
    if (new_bytes > old_bytes) {
        if (!(in = repl__realloc(mem, in, in->end - old_bytes + new_bytes)))
            return REPL_ENOMEM;
        *holder = in;
    }
    char *place = (char *)in + position;
    if (new_bytes != old_bytes && position + old_bytes < in->end)
        memmove(place + new_bytes, place + old_bytes, in->end - position - old_bytes);
    memcpy(place, partition, new_bytes);
    in->end = in->end - old_bytes + new_bytes;
    in->slots |= (uint16_t)(1U << partition->slot);
    return 0;
}

repl__meta_topic *repl__topic_new(const repl_allocator *mem, const repl_uuid *id, repl__span name)
{
    repl__meta_topic *topic =
        (repl__meta_topic *)group_new(mem, offsetof(repl__meta_topic, name) + name.length + 1);
    if (!topic)
        return NULL;
    topic->partition_count = topic->partition_end = 0;
    topic->id = *id;
    topic->later_groups = (repl__vector){0};
    topic->name_length = (uint8_t)name.length;
    memcpy(topic->name, name.data, name.length);
    topic->name[name.length] = '\0';
    return topic;
}

void repl__topic_release(const repl_allocator *mem, void *topic)
{
    if (!repl__unshare(topic))
        return;
    repl__vector_release(&((repl__meta_topic *)topic)->later_groups, mem);
    repl__free(mem, topic);
}

static const group *group_of(const repl__meta_topic *topic, uint32_t id)
{
    if (id < REPL__GROUP_SLOTS)
        return &topic->first_group;
    return repl__vector_get(&topic->later_groups, id / REPL__GROUP_SLOTS - 1);
}

const repl__meta_partition *repl__topic_partition(const repl__meta_topic *topic, uint32_t id)
{
    const group *in = group_of(topic, id);
    if (in && id >= REPL__GROUP_SLOTS)
        repl__prefetch(in, REPL__USUAL_GROUP_BYTES);
    unsigned slot = id % REPL__GROUP_SLOTS;
    return has_slot(in, slot) ? partition_at(in, position_of(in, slot)) : NULL;
}

const repl__meta_partition *repl__topic_next_partition(const repl__meta_topic *topic, uint32_t *id)
{
    while (*id < topic->partition_end) {
        const group *in = group_of(topic, *id);
        unsigned slot = *id % REPL__GROUP_SLOTS;
        if (in && in->slots >> slot) {
            const repl__meta_partition *found = partition_at(in, position_of(in, slot));
            *id += found->slot - slot;
            return found;
        }
        uint32_t later = *id / REPL__GROUP_SLOTS;
        if (!repl__vector_next(&topic->later_groups, &later))
            break;
        *id = (later + 1) * REPL__GROUP_SLOTS;
    }
    return NULL;
}

static int own_topic(void **holder, const repl_allocator *mem)
{
    if (repl__is_sole_holder(*holder))
        return 0;
    repl__meta_topic *copy = (repl__meta_topic *)group_copy(mem, *holder);
    if (!copy)
        return REPL_ENOMEM;
    repl__vector_share(&copy->later_groups);
    repl__topic_release(mem, *holder);
    *holder = copy;
    return 0;
}

/* Gives the hold on a group that has no other, or NULL if memory runs out. */
static void **own_later_group(repl__meta_topic *topic, const repl_allocator *mem, uint32_t id)
{
    void **holder = repl__vector_edit(&topic->later_groups, mem, id / REPL__GROUP_SLOTS - 1);
    if (!holder || (*holder && repl__is_sole_holder(*holder)))
        return holder;
    group *own = *holder ? group_copy(mem, *holder) : group_new(mem, sizeof *own);
    if (!own)
        return NULL;
    repl__release_flat(mem, *holder);
    *holder = own;
    return holder;
}

int repl__topic_put(void **holder, const repl_allocator *mem, uint32_t id,
                    repl__meta_partition *partition)
{
    if (own_topic(holder, mem))
        return REPL_ENOMEM;
    void **group_holder = id < REPL__GROUP_SLOTS ? holder : own_later_group(*holder, mem, id);
    bool added;
    partition->slot = (uint8_t)(id % REPL__GROUP_SLOTS);
    if (!group_holder || group_put(group_holder, mem, partition, &added))
        return REPL_ENOMEM;
    repl__meta_topic *topic = *holder;
    topic->partition_count += added;
    topic->partition_end = REPL__MAX(topic->partition_end, id + 1);
    return 0;
}

int repl__topic_append(void **holder, const repl_allocator *mem, const repl__partition_run *run)
{
    if (own_topic(holder, mem))
        return REPL_ENOMEM;
    void **group_holder =
        run->last_id < REPL__GROUP_SLOTS ? holder : own_later_group(*holder, mem, run->last_id);
    group *in = group_holder ? *group_holder : NULL;
    if (!in || !(in = repl__realloc(mem, in, in->end + run->length_bytes)))
        return REPL_ENOMEM;
    *group_holder = in;
    memcpy((char *)in + in->end, run->bytes, run->length_bytes);
    in->end += run->length_bytes;
    in->slots |= run->slots;
    repl__meta_topic *topic = *holder;
    topic->partition_count += run->count;
    topic->partition_end = run->last_id + 1;
    return 0;
}

typedef struct diff {
    repl__vector_diff_fn visit;
    void *context;
} diff;

/* The slot's partition, if there is one, is at *position, which is moved past it. */
static const repl__meta_partition *take_slot(const group *in, unsigned slot, uint32_t *position)
{
    if (!has_slot(in, slot))
        return NULL;
    const repl__meta_partition *partition = partition_at(in, *position);
    *position += partition->length_bytes;
    return partition;
}

static int diff_groups(const diff *walk, uint32_t first_id, const group *before, const group *after)
{
    uint32_t before_at = before ? before->start : 0;
    uint32_t after_at = after ? after->start : 0;
    int rc = 0;
    for (unsigned slot = 0; !rc && slot < REPL__GROUP_SLOTS; slot++) {
        const repl__meta_partition *left = take_slot(before, slot, &before_at);
        const repl__meta_partition *right = take_slot(after, slot, &after_at);
        if (left != right)
            rc = walk->visit(walk->context, first_id + slot, left, right);
    }
    return rc;
}

static int on_later_group(void *context, uint32_t index, const void *before, const void *after)
{
    return diff_groups(context, (index + 1) * REPL__GROUP_SLOTS, before, after);
}

int repl__topic_diff(const repl__meta_topic *before, const repl__meta_topic *after,
                     repl__vector_diff_fn visit, void *context)
{
    static const repl__meta_topic none;
    before = before ? before : &none;
    after = after ? after : &none;
    diff walk = {visit, context};
    int rc = diff_groups(&walk, 0, &before->first_group, &after->first_group);
    if (rc || before->later_groups.root == after->later_groups.root)
        return rc;
    return repl__vector_diff(&before->later_groups, &after->later_groups, on_later_group, &walk);
}

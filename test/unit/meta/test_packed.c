/* A topic's packed partitions, against a plain array. */
#include <stdlib.h>

#include "fixture.h"
#include "meta/packed.h"

#define PARTITIONS 150
#define MOST_VALUES 70

typedef struct model {
    void *topic;
    int32_t marks[PARTITIONS]; /* 0 for a partition that is absent. */
} model;

/* Dense at first, then with holes of whole groups and nodes. */
static uint32_t id_of(size_t index)
{
    return (uint32_t)(index < 50 ? index : index * index * index);
}

/* The mark decides a partition's length, and fills it. */
static int put(world *w, model *m, size_t index, int32_t mark)
{
    size_t count = (size_t)mark % MOST_VALUES;
    repl__meta_partition *partition = calloc(1, sizeof *partition + count * sizeof(int32_t));
    partition->length_bytes = (uint32_t)(sizeof *partition + count * sizeof(int32_t));
    partition->leader = mark;
    for (size_t i = 0; i < count; i++)
        partition->values[i] = mark;
    int rc = repl__topic_put(&m->topic, &w->engine->env.mem, id_of(index), partition);
    free(partition);
    if (!rc)
        m->marks[index] = mark;
    return rc;
}

static int32_t mark_of(const repl__meta_partition *partition)
{
    for (int32_t i = 0; partition && i < partition->leader % MOST_VALUES; i++)
        if (partition->values[i] != partition->leader)
            return -1;
    return partition ? partition->leader : 0;
}

static void check_content(const model *m)
{
    const repl__meta_topic *topic = m->topic;
    uint32_t next = 0;
    uint32_t count = 0;
    bool agrees = true;
    for (size_t i = 0; i < PARTITIONS; i++) {
        agrees &= mark_of(repl__topic_partition(topic, id_of(i))) == m->marks[i];
        if (!m->marks[i])
            continue;
        agrees &= mark_of(repl__topic_next_partition(topic, &next)) == m->marks[i];
        agrees &= next++ == id_of(i);
        count++;
    }
    ck_assert(agrees && topic->partition_count == count && topic->partition_end == next);
    ck_assert_ptr_null(repl__topic_next_partition(topic, &next));
    ck_assert_str_eq(topic->name, "name");
}

static int apply_difference(void *context, uint32_t id, const void *before, const void *after)
{
    model *m = context;
    size_t index = 0;
    while (id_of(index) != id)
        index++;
    bool agrees = m->marks[index] == mark_of(before);
    m->marks[index] = mark_of(after);
    return !agrees;
}

static model model_new(world *w)
{
    repl_uuid id = script_id(1);
    return (model){.topic = repl__topic_new(&w->engine->env.mem, &id, repl__span_of("name"))};
}

TEST_LOOP(partitions_of_any_length_and_order_leave_older_versions_alone, 4)
{
    world *w = world_new((uint64_t)_i + 1, 0);
    model now = model_new(w);
    for (int round = 0; round < 150; round++) {
        model before = now;
        repl__share(before.topic);
        for (uint64_t left = 1 + world_random(w, 3); left; left--) {
            w->fail_allocation = world_random(w, 4) ? 0 : w->allocations + 1 + world_random(w, 6);
            put(w, &now, world_random(w, PARTITIONS), 1 + (int32_t)world_random(w, 1000));
        }
        w->fail_allocation = 0;
        check_content(&now);
        check_content(&before);
        OK(repl__topic_diff(before.topic, now.topic, apply_difference, &before));
        ck_assert_mem_eq(before.marks, now.marks, sizeof now.marks);
        repl__topic_release(&w->engine->env.mem, before.topic);
    }
    repl__topic_release(&w->engine->env.mem, now.topic);
    world_free(w);
}

TEST(a_version_that_is_kept_holds_no_chain_of_later_ones)
{
    world *w = world_new(1, 0);
    model now = model_new(w);
    OK(put(w, &now, PARTITIONS - 1, 1));
    void *oldest = repl__share(now.topic);
    size_t early_blocks = 0;
    for (int round = 0; round < 100; round++) {
        void *before = repl__share(now.topic);
        OK(put(w, &now, PARTITIONS - 1, 1));
        repl__topic_release(&w->engine->env.mem, before);
        if (round == 10)
            early_blocks = w->live_blocks;
    }
    ck_assert_uint_le(w->live_blocks, early_blocks);
    repl__topic_release(&w->engine->env.mem, oldest);
    repl__topic_release(&w->engine->env.mem, now.topic);
    world_free(w);
}

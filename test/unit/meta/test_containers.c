/* The persistent map and vector, against plain arrays, with old versions kept and memory failing.
 */
#include "fixture.h"
#include "meta/map.h"
#include "meta/vector.h"

#define KEYS 6000
#define VERSIONS 4

typedef struct item {
    repl__shared shared;
    uint32_t key;
} item;

/* Many keys share a rank, so that both ways of comparing are used. */
static uint64_t item_rank(const void *which)
{
    return ((const item *)which)->key / 40;
}

static int item_compare(const void *a, const void *b)
{
    return (int)((const item *)a)->key - (int)((const item *)b)->key;
}

static const repl__map_type item_type = {item_rank, item_compare, repl__release_flat, 0};

static item *item_new(const repl_allocator *mem, uint32_t key)
{
    item *fresh = repl__alloc(mem, sizeof *fresh);
    repl__shared_init(&fresh->shared);
    fresh->key = key;
    return fresh;
}

typedef struct version {
    repl__map map;
    repl__vector vector;
    const item *in_map[KEYS], *in_vector[KEYS];
} version;

/* Spreads the keys over every height of the vector. */
static uint32_t index_of(uint32_t key)
{
    return key < KEYS / 2 ? key : key * 2777;
}

typedef struct difference {
    const item *const *before, *const *after;
    uint32_t next_key;
} difference;

static void skip_equal(difference *diff)
{
    while (diff->next_key < KEYS && diff->before[diff->next_key] == diff->after[diff->next_key])
        diff->next_key++;
}

static int on_map_difference(void *context, const void *before, const void *after)
{
    difference *diff = context;
    skip_equal(diff);
    uint32_t key = diff->next_key++;
    return key == KEYS || diff->before[key] != before || diff->after[key] != after;
}

static int on_vector_difference(void *context, uint32_t index, const void *before,
                                const void *after)
{
    return on_map_difference(context, before, after) ||
           index != index_of(((difference *)context)->next_key - 1);
}

static void check_difference(const version *a, const version *b)
{
    difference diff = {a->in_map, b->in_map, 0};
    OK(repl__map_diff(&a->map, &b->map, on_map_difference, &diff));
    skip_equal(&diff);
    ck_assert_uint_eq(diff.next_key, KEYS);
    diff = (difference){a->in_vector, b->in_vector, 0};
    OK(repl__vector_diff(&a->vector, &b->vector, on_vector_difference, &diff));
    skip_equal(&diff);
    ck_assert_uint_eq(diff.next_key, KEYS);
}

static void check_content(const version *v)
{
    size_t position = 0;
    uint32_t next = 0;
    bool agrees = true;
    for (uint32_t key = 0; key < KEYS; key++) {
        item probe = {.key = key};
        agrees &= repl__map_find(&v->map, &probe) == v->in_map[key] &&
                  repl__map_position(&v->map, &probe) == position &&
                  repl__vector_get(&v->vector, index_of(key)) == v->in_vector[key];
        if (v->in_map[key])
            agrees &= repl__map_at(&v->map, position++) == v->in_map[key];
        if (v->in_vector[key]) {
            agrees &= repl__vector_next(&v->vector, &next) == v->in_vector[key];
            agrees &= next++ == index_of(key);
        }
    }
    ck_assert(agrees);
    ck_assert_uint_eq(repl__map_count(&v->map), position);
    ck_assert_ptr_null(repl__vector_next(&v->vector, &next));
}

static void change(world *w, version *v, uint32_t key, bool removes)
{
    const repl_allocator *mem = &w->engine->env.mem;
    item *fresh = item_new(mem, key);
    w->fail_allocation = world_random(w, 8) ? 0 : w->allocations + 1 + world_random(w, 4);
    if (removes && repl__map_remove(&v->map, mem, fresh) == 0)
        v->in_map[key] = NULL;
    void **slot;
    bool edits = !removes && key % 2 && v->in_map[key];
    if (edits && repl__map_edit(&v->map, mem, fresh, &slot) == 0) {
        repl__release_flat(mem, *slot);
        v->in_map[key] = *slot = repl__share(fresh);
    }
    if (!removes && !edits && repl__map_put(&v->map, mem, repl__share(fresh)) == 0)
        v->in_map[key] = fresh;
    if (repl__vector_set(&v->vector, mem, index_of(key), fresh) == 0)
        v->in_vector[key] = fresh;
    w->fail_allocation = 0;
}

static void release(world *w, version *v)
{
    repl__map_release(&v->map, &w->engine->env.mem);
    repl__vector_release(&v->vector, &w->engine->env.mem);
}

TEST_LOOP(every_version_keeps_its_content_and_differences_are_exact, 2)
{
    world *w = world_new((uint64_t)_i + 1, 0);
    static version versions[VERSIONS];
    for (int i = 0; i < VERSIONS; i++)
        versions[i] = (version){.map.type = &item_type};
    for (int round = 0; round < 60; round++) {
        version *v = &versions[round % VERSIONS];
        const version *base = &versions[(round + 1 + world_random(w, VERSIONS - 1)) % VERSIONS];
        release(w, v);
        *v = *base;
        repl__map_share(&v->map);
        repl__vector_share(&v->vector);
        uint64_t count = 1 + world_random(w, round % 3 ? 2 * KEYS : 4);
        uint64_t removals_in_four = round % 7 == 6 ? 4 : world_random(w, 4);
        for (uint64_t i = 0; i < count; i++)
            change(w, v, (uint32_t)(round % 2 ? i % KEYS : world_random(w, KEYS)),
                   world_random(w, 4) < removals_in_four);
        check_content(v);
        check_content(base);
        check_difference(base, v);
        check_difference(v, &versions[(round + 1) % VERSIONS]);
    }
    for (int i = 0; i < VERSIONS; i++)
        release(w, &versions[i]);
    world_free(w);
}

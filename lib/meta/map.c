/* Slot i of an inner node carries the rank of the least item below it. No node is empty. Removal
 * merges nothing, so the height is bounded by the logarithm of all insertions ever made. */
#include "meta/map.h"

#include <string.h>

#include "meta/branch.h"

/* Few, wide nodes stay in the processor's caches; this many fit in 1 KiB. */
#define FAN_OUT 60
#define MOST_LEVELS 24

typedef struct repl__map_node {
    repl__branch head;
    size_t item_count;
    uint64_t ranks[FAN_OUT];
    void *slots[FAN_OUT];
} node;

typedef struct key {
    const repl__map_type *type;
    const void *probe;
    uint64_t rank;
} key;

/* A way down from the root. */
typedef struct path {
    struct {
        node *at;
        size_t slot;
    } steps[MOST_LEVELS];
    size_t depth;
} path;

static key key_of(const repl__map *map, const void *probe)
{
    return (key){map->type, probe, map->type->rank(probe)};
}

static const void *least_item(const node *at, size_t slot)
{
    for (; at->head.height; slot = 0)
        at = at->slots[slot];
    return at->slots[slot];
}

static int compare_to_slot(const key *wanted, const node *at, size_t slot)
{
    if (wanted->rank != at->ranks[slot])
        return wanted->rank < at->ranks[slot] ? -1 : 1;
    return wanted->type->compare(wanted->probe, least_item(at, slot));
}

/* A binary search with no branch to mispredict. */
static size_t ranks_below(const node *at, uint64_t rank)
{
    size_t first = 0;
    size_t count = at->head.width;
    for (; count > 1; count -= count / 2)
        first += at->ranks[first + count / 2 - 1] < rank ? count / 2 : 0;
    return first + (count && at->ranks[first] < rank);
}

/* How many slots start at or before the key. */
static size_t slots_up_to(const node *at, const key *wanted, bool *exact)
{
    *exact = false;
    /* librepl's snapshots hold topics in order, so a load mostly asks for the right edge. */
    if (at->head.width && wanted->rank > at->ranks[at->head.width - 1])
        return at->head.width;
    size_t low = ranks_below(at, wanted->rank);
    size_t high = low;
    while (high < at->head.width && at->ranks[high] == wanted->rank)
        high++;
    if (low < high && !at->head.height)
        repl__prefetch(at->slots[low], wanted->type->prefetch_bytes);
    while (low < high) {
        size_t middle = (low + high) / 2;
        int order = compare_to_slot(wanted, at, middle);
        if (order == 0) {
            *exact = true;
            return middle + 1;
        }
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static size_t child_for(const node *at, const key *wanted)
{
    bool exact;
    size_t count = slots_up_to(at, wanted, &exact);
    size_t slot = count ? count - 1 : 0;
    repl__prefetch(at->slots[slot], sizeof *at);
    return slot;
}

static size_t items_in_slots(const node *at, size_t end)
{
    if (!at->head.height)
        return end;
    size_t count = 0;
    for (size_t i = 0; i < end; i++)
        count += ((const node *)at->slots[i])->item_count;
    return count;
}

static node *node_new(const repl_allocator *mem, unsigned height)
{
    node *fresh = repl__alloc(mem, sizeof *fresh);
    if (!fresh)
        return NULL;
    repl__branch_init(&fresh->head, 0, height);
    fresh->item_count = 0;
    return fresh;
}

static void node_free(const repl__map_type *type, const repl_allocator *mem, node *at)
{
    unsigned first;
    unsigned end;
    node *heir = repl__branch_end(&at->head, &first, &end);
    if (heir)
        node_free(type, mem, heir);
    for (unsigned i = first; i < end; i++) {
        if (!at->head.height)
            type->release(mem, at->slots[i]);
        else if (repl__unshare(at->slots[i]))
            node_free(type, mem, at->slots[i]);
    }
    repl__free(mem, at);
}

static void node_release(const repl__map_type *type, const repl_allocator *mem, node *at)
{
    if (repl__unshare(at))
        node_free(type, mem, at);
}

/* Trades a hold on the node for one on an equal node whose given slot (or REPL__ANY_SLOT) may be
 * changed, or returns NULL. */
static node *node_own(const repl__map_type *type, const repl_allocator *mem, node *at,
                      unsigned slot)
{
    if (repl__branch_is_editable(&at->head))
        return at;
    node *copy = node_new(mem, at->head.height);
    if (!copy)
        return NULL;
    copy->head.width = at->head.width;
    copy->item_count = at->item_count;
    /* For memcpy, GCC would inline a string instruction that is slower than the call. */
    memmove(copy->ranks, at->ranks, at->head.width * sizeof *at->ranks);
    memmove((void *)copy->slots, (void *)at->slots, at->head.width * sizeof *at->slots);
    repl__branch_hold_children(&copy->head, &at->head, copy->slots, slot);
    node_release(type, mem, at);
    return copy;
}

static node *own_root(repl__map *map, const repl_allocator *mem)
{
    node *root = map->root ? node_own(map->type, mem, map->root, REPL__ANY_SLOT) : NULL;
    if (root)
        map->root = root;
    return root;
}

static node *own_child(const repl__map_type *type, const repl_allocator *mem, node *at, size_t slot)
{
    node *child = node_own(type, mem, at->slots[slot], REPL__ANY_SLOT);
    if (child)
        at->slots[slot] = child;
    return child;
}

static void slot_insert(node *at, size_t slot, uint64_t rank, void *content)
{
    size_t later = at->head.width++ - slot;
    memmove(at->ranks + slot + 1, at->ranks + slot, later * sizeof *at->ranks);
    memmove((void *)(at->slots + slot + 1), (void *)(at->slots + slot), later * sizeof *at->slots);
    at->ranks[slot] = rank;
    at->slots[slot] = content;
}

static void slot_remove(node *at, size_t slot)
{
    at->head.width--;
    for (size_t i = slot; i < at->head.width; i++) {
        at->ranks[i] = at->ranks[i + 1];
        at->slots[i] = at->slots[i + 1];
    }
}

static void path_push(path *way, node *at, size_t slot)
{
    way->steps[way->depth].at = at;
    way->steps[way->depth++].slot = slot;
}

void repl__map_share(const repl__map *map)
{
    repl__share(map->root);
}

void repl__map_release(repl__map *map, const repl_allocator *mem)
{
    node_release(map->type, mem, map->root);
    map->root = NULL;
}

size_t repl__map_count(const repl__map *map)
{
    return map->root ? map->root->item_count : 0;
}

const void *repl__map_find(const repl__map *map, const void *probe)
{
    const node *at = map->root;
    if (!at)
        return NULL;
    key wanted = key_of(map, probe);
    while (at->head.height)
        at = at->slots[child_for(at, &wanted)];
    bool exact;
    size_t count = slots_up_to(at, &wanted, &exact);
    return exact ? at->slots[count - 1] : NULL;
}

const void *repl__map_at(const repl__map *map, size_t index)
{
    const node *at = map->root;
    if (!at || index >= at->item_count)
        return NULL;
    while (at->head.height) {
        const node *child = at->slots[0];
        for (size_t slot = 1; index >= child->item_count; slot++) {
            index -= child->item_count;
            child = at->slots[slot];
        }
        at = child;
    }
    return at->slots[index];
}

size_t repl__map_position(const repl__map *map, const void *probe)
{
    const node *at = map->root;
    if (!at)
        return 0;
    key wanted = key_of(map, probe);
    size_t position = 0;
    while (at->head.height) {
        size_t slot = child_for(at, &wanted);
        position += items_in_slots(at, slot);
        at = at->slots[slot];
    }
    bool exact;
    position += slots_up_to(at, &wanted, &exact);
    return position - exact;
}

/* Moves the full child's slots from `kept` on into a new sibling. */
static int split_child(const repl_allocator *mem, node *parent, size_t slot, size_t kept)
{
    node *left = parent->slots[slot];
    node *right = node_new(mem, left->head.height);
    if (!right)
        return REPL_ENOMEM;
    for (size_t i = kept; i < FAN_OUT; i++)
        slot_insert(right, right->head.width, left->ranks[i], left->slots[i]);
    right->item_count = items_in_slots(right, right->head.width);
    left->head.width = (uint8_t)kept;
    left->item_count -= right->item_count;
    slot_insert(parent, slot + 1, right->ranks[0], right);
    return 0;
}

/* Leaves the map with a root that only it holds and that has a free slot. */
static int make_room_at_root(repl__map *map, const repl_allocator *mem)
{
    node *root = own_root(map, mem);
    if (!root)
        return REPL_ENOMEM;
    if (root->head.width < FAN_OUT)
        return 0;
    node *above = node_new(mem, root->head.height + 1U);
    if (!above)
        return REPL_ENOMEM;
    slot_insert(above, 0, root->ranks[0], root);
    above->item_count = root->item_count;
    map->root = above;
    return 0;
}

/* Splits full nodes on the way down, so that the tree is whole wherever memory runs out. */
static int descend_to_put(repl__map *map, const repl_allocator *mem, const key *wanted, path *way,
                          node **leaf)
{
    if (!map->root) {
        *leaf = map->root = node_new(mem, 0);
        return *leaf ? 0 : REPL_ENOMEM;
    }
    if (make_room_at_root(map, mem))
        return REPL_ENOMEM;
    node *at = map->root;
    bool at_right_edge = true;
    while (at->head.height) {
        size_t slot = child_for(at, wanted);
        node *child = own_child(map->type, mem, at, slot);
        if (!child)
            return REPL_ENOMEM;
        bool is_last = at_right_edge && slot + 1 == at->head.width;
        if (child->head.width == FAN_OUT) {
            /* Keys that arrive in order would otherwise leave every node half empty. */
            bool appending = is_last && compare_to_slot(wanted, child, FAN_OUT - 1) > 0;
            if (split_child(mem, at, slot, appending ? FAN_OUT - 1 : FAN_OUT / 2))
                return REPL_ENOMEM;
            slot += compare_to_slot(wanted, at, slot + 1) >= 0;
        }
        at_right_edge = is_last && slot + 1 == at->head.width;
        path_push(way, at, slot);
        at = at->slots[slot];
    }
    *leaf = at;
    return 0;
}

static int insert(repl__map *map, const repl_allocator *mem, void *item, bool may_replace)
{
    key wanted = key_of(map, item);
    path way;
    way.depth = 0;
    node *leaf;
    if (descend_to_put(map, mem, &wanted, &way, &leaf)) {
        map->type->release(mem, item);
        return REPL_ENOMEM;
    }
    bool exact;
    size_t slot = slots_up_to(leaf, &wanted, &exact);
    if (exact && !may_replace) {
        map->type->release(mem, item);
        return REPL_EEXIST;
    }
    if (exact) {
        map->type->release(mem, leaf->slots[slot - 1]);
        leaf->slots[slot - 1] = item;
        return 0;
    }
    slot_insert(leaf, slot, wanted.rank, item);
    leaf->item_count++;
    for (size_t i = 0; i < way.depth; i++) {
        uint64_t *rank = &way.steps[i].at->ranks[way.steps[i].slot];
        *rank = REPL__MIN(*rank, wanted.rank);
        way.steps[i].at->item_count++;
    }
    return 0;
}

int repl__map_put(repl__map *map, const repl_allocator *mem, void *item)
{
    return insert(map, mem, item, true);
}

int repl__map_add(repl__map *map, const repl_allocator *mem, void *item)
{
    return insert(map, mem, item, false);
}

/* The last step of the way is the item's own. */
static int descend_to_item(repl__map *map, const repl_allocator *mem, const void *probe, path *way)
{
    way->depth = 0;
    if (!map->root)
        return REPL_ENOTFOUND;
    key wanted = key_of(map, probe);
    node *at = own_root(map, mem);
    while (at && at->head.height) {
        size_t slot = child_for(at, &wanted);
        path_push(way, at, slot);
        at = own_child(map->type, mem, at, slot);
    }
    if (!at)
        return REPL_ENOMEM;
    bool exact;
    size_t count = slots_up_to(at, &wanted, &exact);
    if (!exact)
        return REPL_ENOTFOUND;
    path_push(way, at, count - 1);
    return 0;
}

int repl__map_edit(repl__map *map, const repl_allocator *mem, const void *probe, void ***slot)
{
    key wanted = key_of(map, probe);
    node *parent = NULL;
    for (node *at = map->root; at; at = **slot) {
        bool exact = true;
        size_t index =
            at->head.height ? child_for(at, &wanted) : slots_up_to(at, &wanted, &exact) - 1;
        if (!exact)
            return REPL_ENOTFOUND;
        if (!(at = node_own(map->type, mem, at, (unsigned)index)))
            return REPL_ENOMEM;
        if (parent)
            **slot = at;
        else
            map->root = at;
        *slot = &at->slots[index];
        if (!at->head.height)
            return 0;
        parent = at;
    }
    return REPL_ENOTFOUND;
}

static void shorten(repl__map *map, const repl_allocator *mem)
{
    node *root = map->root;
    while (root && root->head.width <= (root->head.height ? 1 : 0)) {
        map->root = root->head.width ? repl__share(root->slots[0]) : NULL;
        node_release(map->type, mem, root);
        root = map->root;
    }
}

int repl__map_remove(repl__map *map, const repl_allocator *mem, const void *probe)
{
    path way;
    int rc = descend_to_item(map, mem, probe, &way);
    if (rc)
        return rc;
    while (way.depth--) {
        node *at = way.steps[way.depth].at;
        size_t slot = way.steps[way.depth].slot;
        node *child = at->head.height ? at->slots[slot] : NULL;
        at->item_count--;
        if (child && child->head.width) {
            at->ranks[slot] = child->ranks[0];
            continue;
        }
        if (child)
            repl__free(mem, child);
        else
            map->type->release(mem, at->slots[slot]);
        slot_remove(at, slot);
    }
    shorten(map, mem);
    return 0;
}

/* For a diff, a path is a place in a tree: its last step is the next slot to look at. */
static const void *place_content(const path *place)
{
    if (!place->depth)
        return NULL;
    return place->steps[place->depth - 1].at->slots[place->steps[place->depth - 1].slot];
}

/* 0 for an item, and at the end. */
static unsigned place_height(const path *place)
{
    return place->depth ? place->steps[place->depth - 1].at->head.height : 0;
}

static void place_skip(path *place)
{
    while (place->depth &&
           ++place->steps[place->depth - 1].slot == place->steps[place->depth - 1].at->head.width)
        place->depth--;
}

static int compare_items(const repl__map_type *type, const void *a, const void *b)
{
    if (!a || !b)
        return a ? -1 : 1;
    uint64_t a_rank = type->rank(a);
    uint64_t b_rank = type->rank(b);
    if (a_rank != b_rank)
        return a_rank < b_rank ? -1 : 1;
    return type->compare(a, b);
}

static int diff_step(const repl__map_type *type, path *left, path *right, repl__map_diff_fn visit,
                     void *context)
{
    const void *before = place_content(left);
    const void *after = place_content(right);
    unsigned left_height = place_height(left);
    unsigned right_height = place_height(right);
    if (before == after) {
        place_skip(left);
        place_skip(right);
        return 0;
    }
    if (left_height || right_height) {
        if (left_height >= right_height)
            path_push(left, (node *)before, 0);
        if (right_height >= left_height)
            path_push(right, (node *)after, 0);
        return 0;
    }
    int order = compare_items(type, before, after);
    if (order <= 0)
        place_skip(left);
    if (order >= 0)
        place_skip(right);
    return visit(context, order <= 0 ? before : NULL, order >= 0 ? after : NULL);
}

int repl__map_diff(const repl__map *before, const repl__map *after, repl__map_diff_fn visit,
                   void *context)
{
    if (before->root == after->root)
        return 0;
    path left;
    path right;
    left.depth = right.depth = 0;
    if (before->root)
        path_push(&left, before->root, 0);
    if (after->root)
        path_push(&right, after->root, 0);
    int rc = 0;
    while (!rc && (left.depth || right.depth))
        rc = diff_step(before->type, &left, &right, visit, context);
    return rc;
}

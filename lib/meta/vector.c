/* A node is only as wide as it needs to be, since most vectors are short. */
#include "meta/vector.h"

#include "meta/branch.h"

#define SLOT_BITS 6
#define FAN_OUT (1U << SLOT_BITS)

typedef struct repl__vector_node {
    repl__branch head;
    void *slots[];
} node;

/* Of an index, to get its slot. */
static unsigned shift_of(const node *at)
{
    return at->head.height * SLOT_BITS;
}

static uint32_t slot_of(const node *at, uint32_t index)
{
    return index >> shift_of(at) & (FAN_OUT - 1);
}

static const void *slot_content(const node *at, uint32_t slot)
{
    return slot < at->head.width ? at->slots[slot] : NULL;
}

static node *node_new(const repl_allocator *mem, unsigned shift, uint32_t needed_slot)
{
    unsigned width = FAN_OUT;
    while (width / 4 > needed_slot)
        width /= 4;
    node *fresh = repl__alloc(mem, sizeof *fresh + width * sizeof(void *));
    if (!fresh)
        return NULL;
    repl__branch_init(&fresh->head, width, shift / SLOT_BITS);
    for (unsigned i = 0; i < width; i++)
        fresh->slots[i] = NULL;
    return fresh;
}

static void node_free(const repl_allocator *mem, node *at)
{
    unsigned first;
    unsigned end;
    node *heir = repl__branch_end(&at->head, &first, &end);
    if (heir)
        node_free(mem, heir);
    for (unsigned i = first; i < end; i++) {
        if (!repl__unshare(at->slots[i]))
            continue;
        if (shift_of(at))
            node_free(mem, at->slots[i]);
        else
            repl__free(mem, at->slots[i]);
    }
    repl__free(mem, at);
}

/* Trades a hold on the node (which may be NULL) for one on an equal node that has the index's slot
 * and may be changed there. NULL if memory runs out. */
static node *node_own(const repl_allocator *mem, node *at, unsigned shift, uint32_t index)
{
    uint32_t slot = index >> shift & (FAN_OUT - 1);
    if (!at)
        return node_new(mem, shift, index < FAN_OUT ? slot : FAN_OUT - 1);
    bool is_editable = repl__branch_is_editable(&at->head);
    if (is_editable && slot < at->head.width)
        return at;
    node *copy = node_new(mem, shift, REPL__MAX(slot, at->head.width - 1U));
    if (!copy)
        return NULL;
    for (unsigned i = 0; i < at->head.width; i++)
        copy->slots[i] = at->slots[i];
    if (is_editable) {
        repl__free(mem, at);
        return copy;
    }
    repl__branch_hold_children(&copy->head, &at->head, copy->slots, slot);
    if (repl__unshare(at))
        node_free(mem, at);
    return copy;
}

void repl__vector_share(const repl__vector *vector)
{
    repl__share(vector->root);
}

void repl__vector_release(repl__vector *vector, const repl_allocator *mem)
{
    if (repl__unshare(vector->root))
        node_free(mem, vector->root);
    *vector = (repl__vector){0};
}

/* Without an item, *gap_shift tells how large an aligned range around the index is empty. */
static const void *look_up(const repl__vector *vector, uint32_t index, unsigned *gap_shift)
{
    const node *at = vector->root;
    for (;;) {
        const void *content = slot_content(at, slot_of(at, index));
        *gap_shift = shift_of(at);
        if (!content || !shift_of(at))
            return content;
        at = content;
        repl__prefetch(at, sizeof *at + FAN_OUT * sizeof(void *));
    }
}

const void *repl__vector_get(const repl__vector *vector, uint32_t index)
{
    unsigned gap_shift;
    return index < vector->end ? look_up(vector, index, &gap_shift) : NULL;
}

const void *repl__vector_next(const repl__vector *vector, uint32_t *index)
{
    while (*index < vector->end) {
        unsigned gap_shift;
        const void *item = look_up(vector, *index, &gap_shift);
        if (item)
            return item;
        *index = ((*index >> gap_shift) + 1) << gap_shift;
    }
    return NULL;
}

static node *own_leaf(repl__vector *vector, const repl_allocator *mem, uint32_t index)
{
    unsigned shift = vector->root ? shift_of(vector->root) : 0;
    while (index >> shift >= FAN_OUT) {
        shift += SLOT_BITS;
        node *above = node_new(mem, shift, 1);
        if (!above)
            return NULL;
        above->slots[0] = vector->root;
        vector->root = above;
    }
    node *at = node_own(mem, vector->root, shift, index);
    if (at)
        vector->root = at;
    while (at && shift_of(at)) {
        void **slot = &at->slots[slot_of(at, index)];
        at = node_own(mem, *slot, shift_of(at) - SLOT_BITS, index);
        if (at)
            *slot = at;
    }
    return at;
}

void **repl__vector_edit(repl__vector *vector, const repl_allocator *mem, uint32_t index)
{
    node *leaf = own_leaf(vector, mem, index);
    if (!leaf)
        return NULL;
    vector->end = REPL__MAX(vector->end, index + 1);
    return &leaf->slots[slot_of(leaf, index)];
}

int repl__vector_set(repl__vector *vector, const repl_allocator *mem, uint32_t index, void *item)
{
    void **slot = repl__vector_edit(vector, mem, index);
    if (!slot) {
        repl__release_flat(mem, item);
        return REPL_ENOMEM;
    }
    repl__release_flat(mem, *slot);
    *slot = item;
    return 0;
}

typedef struct diff {
    repl__vector_diff_fn visit;
    void *context;
} diff;

/* A tree that is lower than the level being compared counts as that level's first slot. */
static const void *content_at_level(const node *at, unsigned shift, uint32_t slot)
{
    if (!at)
        return NULL;
    if (shift_of(at) < shift)
        return slot ? NULL : at;
    return slot_content(at, slot);
}

static int diff_nodes(const diff *walk, const node *before, const node *after, uint32_t first)
{
    unsigned shift = REPL__MAX(before ? shift_of(before) : 0, after ? shift_of(after) : 0);
    int rc = 0;
    for (uint32_t slot = 0; !rc && slot < FAN_OUT; slot++) {
        const void *left = content_at_level(before, shift, slot);
        const void *right = content_at_level(after, shift, slot);
        uint32_t index = first + (slot << shift);
        if (left != right)
            rc = shift ? diff_nodes(walk, left, right, index)
                       : walk->visit(walk->context, index, left, right);
    }
    return rc;
}

int repl__vector_diff(const repl__vector *before, const repl__vector *after,
                      repl__vector_diff_fn visit, void *context)
{
    return diff_nodes(&(diff){visit, context}, before->root, after->root, 0);
}

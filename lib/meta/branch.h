/* What the nodes of the map and the vector have in common: a cheap way to be copied.
 *
 * Counting a copy as a holder of each child is a cache miss for each, and is undone as soon as the
 * old image goes. So a copy that will differ in one slot becomes the node's heir: it takes over the
 * holds on all the other children, and the node holds the heir in their place. Neither of the two
 * is changed or succeeded while the older lives, so an old image keeps no chain of newer ones. */
#ifndef REPL_META_BRANCH_H
#define REPL_META_BRANCH_H

#include "meta/shared.h"

typedef enum repl__kinship {
    REPL__ALONE,
    REPL__HEIR,     /* The node that it succeeded still lives. */
    REPL__SUCCEEDED /* It holds only its heir and the child in kept_slot. */
} repl__kinship;

typedef struct repl__branch {
    repl__shared shared;
    uint8_t width;  /* How many slots are in use. */
    uint8_t height; /* 0 for a leaf, whose slots are items. */
    _Atomic uint8_t kinship;
    /* Set by the thread that made the heir, and read only by the last holder. */
    uint8_t kept_slot;
    struct repl__branch *heir;
} repl__branch;

#define REPL__ANY_SLOT UINT8_MAX

static inline void repl__branch_init(repl__branch *branch, unsigned width, unsigned height)
{
    repl__shared_init(&branch->shared);
    branch->width = (uint8_t)width;
    branch->height = (uint8_t)height;
    atomic_init(&branch->kinship, REPL__ALONE);
    branch->heir = NULL;
}

static inline bool repl__branch_is_editable(const repl__branch *branch)
{
    return repl__is_sole_holder(branch) && !branch->heir;
}

/* Makes a fresh copy of the node a holder of the children in its slots. The caller may then change
 * that one slot of it, or with REPL__ANY_SLOT all. */
static inline void repl__branch_hold_children(repl__branch *copy, repl__branch *original,
                                              void *const *slots, unsigned slot)
{
    uint8_t alone = REPL__ALONE;
    if (slot >= original->width ||
        !atomic_compare_exchange_strong(&original->kinship, &alone, REPL__SUCCEEDED)) {
        repl__share_all(slots, original->width);
        return;
    }
    atomic_init(&copy->shared.holders, 2);
    atomic_init(&copy->kinship, REPL__HEIR);
    original->heir = copy;
    original->kept_slot = (uint8_t)slot;
    repl__share(slots[slot]);
}

/* For the last holder: gives the slots whose children it must release, and the heir if it must
 * free that too. */
static inline void *repl__branch_end(repl__branch *branch, unsigned *first, unsigned *end)
{
    repl__branch *heir = branch->heir;
    *first = heir ? branch->kept_slot : 0;
    *end = heir ? *first + 1 : branch->width;
    if (heir)
        atomic_store_explicit(&heir->kinship, REPL__ALONE, memory_order_release);
    return repl__unshare(heir) ? heir : NULL;
}

#endif

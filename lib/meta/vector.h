/* A persistent sparse array: a radix tree that copies the path to a change and shares the rest.
 * Items are single allocations that start with a repl__shared. Zeroed is empty. */
#ifndef REPL_META_VECTOR_H
#define REPL_META_VECTOR_H

#include "meta/shared.h"

#define REPL__VECTOR_LIMIT (1 << 24) /* Indexes are below this. */

typedef struct repl__vector {
    struct repl__vector_node *root;
    uint32_t end; /* The highest index plus 1. */
} repl__vector;

/* After copying a repl__vector by value, call this to make the copy a holder too. */
void repl__vector_share(const repl__vector *vector);
void repl__vector_release(repl__vector *vector, const repl_allocator *mem);

const void *repl__vector_get(const repl__vector *vector, uint32_t index);
/* The first item at or after *index, which is moved to it; NULL if there is none. */
const void *repl__vector_next(const repl__vector *vector, uint32_t *index);
/* The item's slot, which may be changed until the next call; NULL if memory runs out. */
void **repl__vector_edit(repl__vector *vector, const repl_allocator *mem, uint32_t index);
/* Takes over the caller's hold on the item, also when it fails (REPL_ENOMEM). */
int repl__vector_set(repl__vector *vector, const repl_allocator *mem, uint32_t index, void *item);

/* Visits, in order, each index whose item is not the same object in both. One side may be NULL. */
typedef int (*repl__vector_diff_fn)(void *context, uint32_t index, const void *before,
                                    const void *after);
int repl__vector_diff(const repl__vector *before, const repl__vector *after,
                      repl__vector_diff_fn visit, void *context);

#endif

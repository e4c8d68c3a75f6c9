/* A persistent ordered map: a B+tree that copies the path to a change and shares the rest.
 * Items start with a repl__shared and hold their own keys; a probe is an item with only those set.
 * A call that fails (REPL_ENOMEM) leaves the map's content as it was. */
#ifndef REPL_META_MAP_H
#define REPL_META_MAP_H

#include "meta/shared.h"

/* Items are ordered by rank, which nodes store, and only then by compare, which must visit them. */
typedef struct repl__map_type {
    uint64_t (*rank)(const void *item);
    int (*compare)(const void *a, const void *b);
    void (*release)(const repl_allocator *mem, void *item);
    size_t prefetch_bytes; /* Of an item that a search has found. */
} repl__map_type;

typedef struct repl__map {
    const repl__map_type *type;
    struct repl__map_node *root;
} repl__map;

/* After copying a repl__map by value, call this to make the copy a holder too. */
void repl__map_share(const repl__map *map);
void repl__map_release(repl__map *map, const repl_allocator *mem);

size_t repl__map_count(const repl__map *map);
const void *repl__map_find(const repl__map *map, const void *probe);
const void *repl__map_at(const repl__map *map, size_t index); /* NULL past the end. */
/* How many items come before the probe. */
size_t repl__map_position(const repl__map *map, const void *probe);

/* Adds or replaces. It takes over the caller's hold on the item, also when it fails. */
int repl__map_put(repl__map *map, const repl_allocator *mem, void *item);
/* The same, but REPL_EEXIST in place of replacing. */
int repl__map_add(repl__map *map, const repl_allocator *mem, void *item);
/* REPL_ENOTFOUND if it is absent. The probe may be the item itself. */
int repl__map_remove(repl__map *map, const repl_allocator *mem, const void *probe);
/* Gives the item's slot, which may be changed until the next call; REPL_ENOTFOUND if it is absent.
 */
int repl__map_edit(repl__map *map, const repl_allocator *mem, const void *probe, void ***slot);

/* Visits, in order, each key whose item is not the same object in both maps. One side may be
 * NULL. A result other than 0 ends the walk and is its result. */
typedef int (*repl__map_diff_fn)(void *context, const void *before, const void *after);
int repl__map_diff(const repl__map *before, const repl__map *after, repl__map_diff_fn visit,
                   void *context);

#endif

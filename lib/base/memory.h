/* Allocation through the host's hooks. Safe on job threads. */
#ifndef REPL_BASE_MEMORY_H
#define REPL_BASE_MEMORY_H

#include <librepl/env.h>

#define REPL__COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define REPL__MIN(a, b) ((a) < (b) ? (a) : (b))
#define REPL__MAX(a, b) ((a) > (b) ? (a) : (b))
#define REPL__OWNER(pointer, type, member)                                                         \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* All return NULL on failure. A size of 0 is allowed. */
void *repl__alloc(const repl_allocator *mem, size_t bytes);
void *repl__calloc(const repl_allocator *mem, size_t count, size_t item_bytes);
void *repl__realloc(const repl_allocator *mem, void *ptr, size_t bytes);
void repl__free(const repl_allocator *mem, void *ptr); /* Accepts NULL. */
char *repl__strdup(const repl_allocator *mem, const char *text);
char *repl__strndup(const repl_allocator *mem, const char *text, size_t length);

/* Makes room for `needed` items in the array whose pointer is at items_address, by doubling.
 * Returns 0 or REPL_ENOMEM, which leaves the array as it was. */
int repl__grow(const repl_allocator *mem, void *items_address, size_t *capacity, size_t needed,
               size_t item_bytes);

/* Sorts in place. qsort may call malloc behind the host's allocator. */
void repl__sort(void *items, size_t count, size_t item_bytes,
                int (*compare)(const void *, const void *));
/* bsearch, but an empty array may be NULL. */
void *repl__search(const void *key, const void *items, size_t count, size_t item_bytes,
                   int (*compare)(const void *, const void *));
int repl__i32_order(const void *a, const void *b);
int repl__i64_order(const void *a, const void *b);

static inline int repl__order(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

#endif

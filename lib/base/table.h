/* An intrusive hash table. It stores hashes; callers compare keys:
 *
 *     for (n = repl__table_find(t, hash); n; n = repl__table_find_next(n))
 *         if (same_key(REPL__OWNER(n, item, node), key)) ...
 */
#ifndef REPL_BASE_TABLE_H
#define REPL_BASE_TABLE_H

#include "base/memory.h"

typedef struct repl__table_node {
    struct repl__table_node *next;
    uint64_t hash;
} repl__table_node;

/* Zeroed is empty. */
typedef struct repl__table {
    repl__table_node **buckets;
    size_t bucket_count;
    size_t count;
} repl__table;

/* In no set order. The body may remove the current node, but no other, and may not insert. */
#define REPL__TABLE_EACH(node, table)                                                              \
    for (repl__table_node * (node) = repl__table_after(table, NULL), *node##_after = NULL;         \
         (node) && (node##_after = repl__table_after(table, node), 1); (node) = node##_after)

/* Keyed, because peers choose names and ids: pass the engine's hash_seed, or an earlier hash. */
uint64_t repl__hash_bytes(uint64_t seed, const void *data, size_t length);
uint64_t repl__hash_number(uint64_t seed, uint64_t value);

/* Fails (REPL_ENOMEM) only while the table has never held a node; later it just gets slower. */
int repl__table_insert(repl__table *table, const repl_allocator *mem, repl__table_node *node,
                       uint64_t hash);
void repl__table_remove(repl__table *table, repl__table_node *node);
repl__table_node *repl__table_find(const repl__table *table, uint64_t hash);
repl__table_node *repl__table_find_next(const repl__table_node *node);
repl__table_node *repl__table_after(const repl__table *table, const repl__table_node *node);
/* Frees the buckets, not the nodes. */
void repl__table_release(repl__table *table, const repl_allocator *mem);

#endif

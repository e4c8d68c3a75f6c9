/* Names as groups hold them: in tables, in tallies and in sorted lists. */
#ifndef REPL_COORDINATOR_GROUP_NAMES_H
#define REPL_COORDINATOR_GROUP_NAMES_H

#include "base/table.h"
#include "protocol/codec.h"

/* Also drops repeats. */
void repl__names_sort(repl__span_array *names);
bool repl__sorted_names_have(repl__span_array names, repl__span name);
bool repl__name_lists_equal(repl__span_array a, repl__span_array b);

/* The first member of a struct that is found by name. */
typedef struct repl__named {
    repl__table_node node;
    repl__span name;
} repl__named;

typedef struct repl__name_space {
    const repl_allocator *mem;
    uint64_t seed;
} repl__name_space;

/* Both give the struct, or NULL. A new one is zeroed, and has its own copy of the name. */
void *repl__named_find(const repl__name_space *space, const repl__table *table, repl__span name);
void *repl__named_add(const repl__name_space *space, repl__table *table, repl__span name,
                      size_t bytes);
/* An empty table holds no memory. */
void repl__named_free(const repl__name_space *space, repl__table *table, repl__named *named);
void repl__named_free_all(const repl__name_space *space, repl__table *table);

/* A tally is a table that counts how often each name was added. Adding fails only for memory. */
bool repl__tally_add(const repl__name_space *space, repl__table *tally, repl__span name);
void repl__tally_remove(const repl__name_space *space, repl__table *tally, repl__span name);
size_t repl__tally_of(const repl__name_space *space, const repl__table *tally, repl__span name);

#endif

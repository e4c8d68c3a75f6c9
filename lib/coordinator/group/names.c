#include "coordinator/group/names.h"

typedef struct tallied {
    repl__named named;
    size_t count;
} tallied;

static int by_name(const void *a, const void *b)
{
    return repl__span_compare(*(const repl__span *)a, *(const repl__span *)b);
}

void repl__names_sort(repl__span_array *names)
{
    repl__sort(names->items, names->count, sizeof *names->items, by_name);
    size_t kept = 0;
    for (size_t i = 0; i < names->count; i++)
        if (!kept || !repl__span_equal(names->items[kept - 1], names->items[i]))
            names->items[kept++] = names->items[i];
    names->count = kept;
}

bool repl__sorted_names_have(repl__span_array names, repl__span name)
{
    return repl__search(&name, names.items, names.count, sizeof name, by_name);
}

bool repl__name_lists_equal(repl__span_array a, repl__span_array b)
{
    bool equal = a.count == b.count;
    for (size_t i = 0; equal && i < a.count; i++)
        equal = repl__span_equal(a.items[i], b.items[i]);
    return equal;
}

void *repl__named_find(const repl__name_space *space, const repl__table *table, repl__span name)
{
    repl__table_node *node =
        repl__table_find(table, repl__hash_bytes(space->seed, name.data, name.length));
    while (node && !repl__span_equal(((repl__named *)node)->name, name))
        node = repl__table_find_next(node);
    return node;
}

void *repl__named_add(const repl__name_space *space, repl__table *table, repl__span name,
                      size_t bytes)
{
    repl__named *named = repl__calloc(space->mem, 1, bytes + name.length);
    if (!named)
        return NULL;
    named->name = (repl__span){(char *)named + bytes, name.length};
    if (name.length)
        memcpy((char *)named + bytes, name.data, name.length);
    if (!repl__table_insert(table, space->mem, &named->node,
                            repl__hash_bytes(space->seed, name.data, name.length)))
        return named;
    repl__free(space->mem, named);
    return NULL;
}

void repl__named_free(const repl__name_space *space, repl__table *table, repl__named *named)
{
    repl__table_remove(table, &named->node);
    repl__free(space->mem, named);
    if (!table->count)
        repl__table_release(table, space->mem);
}

void repl__named_free_all(const repl__name_space *space, repl__table *table)
{
    REPL__TABLE_EACH (node, table)
        repl__free(space->mem, node);
    repl__table_release(table, space->mem);
}

bool repl__tally_add(const repl__name_space *space, repl__table *tally, repl__span name)
{
    tallied *entry = repl__named_find(space, tally, name);
    if (!entry)
        entry = repl__named_add(space, tally, name, sizeof *entry);
    if (entry)
        entry->count++;
    return entry != NULL;
}

void repl__tally_remove(const repl__name_space *space, repl__table *tally, repl__span name)
{
    tallied *entry = repl__named_find(space, tally, name);
    if (entry && !--entry->count)
        repl__named_free(space, tally, &entry->named);
}

size_t repl__tally_of(const repl__name_space *space, const repl__table *tally, repl__span name)
{
    const tallied *entry = repl__named_find(space, tally, name);
    return entry ? entry->count : 0;
}

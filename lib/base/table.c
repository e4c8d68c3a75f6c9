#include "base/table.h"

#include <string.h>

#define FIRST_BUCKET_COUNT 4

static uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 32) * 0x9e3779b97f4a7c15U;
    value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9U;
    return value ^ value >> 32;
}

uint64_t repl__hash_number(uint64_t seed, uint64_t value)
{
    return scramble(scramble(seed ^ value) + seed);
}

uint64_t repl__hash_bytes(uint64_t seed, const void *data, size_t length)
{
    const uint8_t *bytes = data;
    uint64_t hash = seed + length;
    uint64_t word = 0;
    for (; length >= sizeof word; bytes += sizeof word, length -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = scramble(hash ^ word) + seed;
    }
    word = 0;
    for (size_t i = 0; i < length; i++)
        word = word << 8 | bytes[i];
    return repl__hash_number(hash, word);
}

static repl__table_node **bucket_of(const repl__table *table, uint64_t hash)
{
    return &table->buckets[hash & (table->bucket_count - 1)];
}

static void link_node(repl__table *table, repl__table_node *node)
{
    repl__table_node **bucket = bucket_of(table, node->hash);
    node->next = *bucket;
    *bucket = node;
}

static void grow(repl__table *table, const repl_allocator *mem)
{
    repl__table larger = {.count = table->count};
    larger.bucket_count = table->bucket_count ? table->bucket_count * 2 : FIRST_BUCKET_COUNT;
    larger.buckets = repl__calloc(mem, larger.bucket_count, sizeof(repl__table_node *));
    if (!larger.buckets)
        return;
    REPL__TABLE_EACH (node, table)
        link_node(&larger, node);
    repl__free(mem, table->buckets);
    *table = larger;
}

int repl__table_insert(repl__table *table, const repl_allocator *mem, repl__table_node *node,
                       uint64_t hash)
{
    if (table->count >= table->bucket_count)
        grow(table, mem);
    if (!table->buckets)
        return REPL_ENOMEM;
    node->hash = hash;
    link_node(table, node);
    table->count++;
    return 0;
}

void repl__table_remove(repl__table *table, repl__table_node *node)
{
    repl__table_node **slot = bucket_of(table, node->hash);
    while (*slot != node)
        slot = &(*slot)->next;
    *slot = node->next;
    table->count--;
}

static repl__table_node *first_with_hash(repl__table_node *node, uint64_t hash)
{
    while (node && node->hash != hash)
        node = node->next;
    return node;
}

repl__table_node *repl__table_find(const repl__table *table, uint64_t hash)
{
    return table->count ? first_with_hash(*bucket_of(table, hash), hash) : NULL;
}

repl__table_node *repl__table_find_next(const repl__table_node *node)
{
    return first_with_hash(node->next, node->hash);
}

repl__table_node *repl__table_after(const repl__table *table, const repl__table_node *node)
{
    if (node && node->next)
        return node->next;
    size_t index = node ? (size_t)(node->hash & (table->bucket_count - 1)) + 1 : 0;
    for (; index < table->bucket_count; index++)
        if (table->buckets[index])
            return table->buckets[index];
    return NULL;
}

void repl__table_release(repl__table *table, const repl_allocator *mem)
{
    repl__free(mem, table->buckets);
    *table = (repl__table){0};
}

/* Compaction's map from a key to its newest offset. It holds keyed 128-bit hashes and not keys, so
 * a producer can neither make it large nor choose keys that collide. Safe on job threads. */
#ifndef REPL_LOG_CLEANER_OFFSET_MAP_H
#define REPL_LOG_CLEANER_OFFSET_MAP_H

#include "base/memory.h"

typedef struct repl__key_hash {
    uint64_t low, high;
} repl__key_hash;

/* SipHash-2-4 with 128 bits of output. */
repl__key_hash repl__key_hash_of(repl__key_hash secret, const uint8_t *key, size_t length);

/* Private. */
typedef struct repl__key_map {
    const repl_allocator *mem;
    repl__key_hash secret;
    struct repl__key_slot *slots;
    size_t count, capacity, most_capacity;
} repl__key_map;

/* It grows with the keys, and never holds more than most_bytes (at least 1024). */
repl__key_map repl__key_map_on(const repl_allocator *mem, repl__key_hash secret,
                               uint64_t most_bytes);
void repl__key_map_release(repl__key_map *map);
/* REPL_ELIMIT if the key is new and the map is full, or REPL_ENOMEM. */
int repl__key_map_put(repl__key_map *map, const uint8_t *key, size_t length, int64_t offset);
/* -1 for a key that it lacks. */
int64_t repl__key_map_get(const repl__key_map *map, const uint8_t *key, size_t length);

#endif

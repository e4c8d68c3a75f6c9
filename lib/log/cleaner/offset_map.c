#include "log/cleaner/offset_map.h"

#include "base/bytes.h"

#define GROWTH 4
#define SMALL_CAPACITY 256

/* Open addressing with linear probing. Zeroed is free. */
typedef struct repl__key_slot {
    repl__key_hash hash;
    int64_t next_offset;
} key_slot;

static inline uint64_t rotate(uint64_t value, unsigned bits)
{
    return value << bits | value >> (64 - bits);
}

static inline void sip_rounds(uint64_t *v, int rounds)
{
    for (; rounds; rounds--) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = rotate(v[1], 13) ^ v[0];
        v[3] = rotate(v[3], 16) ^ v[2];
        v[0] = rotate(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = rotate(v[1], 17) ^ v[2];
        v[3] = rotate(v[3], 21) ^ v[0];
        v[2] = rotate(v[2], 32);
    }
}

static inline void sip_absorb(uint64_t *v, uint64_t word)
{
    v[3] ^= word;
    sip_rounds(v, 2);
    v[0] ^= word;
}

static inline uint64_t sip_squeeze(uint64_t *v)
{
    sip_rounds(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

repl__key_hash repl__key_hash_of(repl__key_hash secret, const uint8_t *key, size_t length)
{
    uint64_t v[4] = {secret.low ^ 0x736f6d6570736575U, secret.high ^ 0x646f72616e646f6dU ^ 0xee,
                     secret.low ^ 0x6c7967656e657261U, secret.high ^ 0x7465646279746573U};
    uint64_t last_word = (uint64_t)length << 56;
    for (; length >= 8; key += 8, length -= 8)
        sip_absorb(v, __builtin_bswap64((uint64_t)repl__load_i64(key)));
    for (size_t i = 0; i < length; i++)
        last_word |= (uint64_t)key[i] << 8 * i;
    sip_absorb(v, last_word);
    repl__key_hash hash;
    v[2] ^= 0xee;
    hash.low = sip_squeeze(v);
    v[1] ^= 0xdd;
    hash.high = sip_squeeze(v);
    return hash;
}

repl__key_map repl__key_map_on(const repl_allocator *mem, repl__key_hash secret,
                               uint64_t most_bytes)
{
    /* While it grows, the old slots and the new are held together. */
    uint64_t slots = REPL__MIN(most_bytes, SIZE_MAX / 2) / sizeof(key_slot) / (GROWTH + 1) * GROWTH;
    return (repl__key_map){
        .mem = mem, .secret = secret, .most_capacity = (size_t)REPL__MIN(slots, UINT32_MAX)};
}

void repl__key_map_release(repl__key_map *map)
{
    repl__free(map->mem, map->slots);
    map->slots = NULL;
    map->count = map->capacity = 0;
}

/* The hash's slot, or the free one that it would take. */
static key_slot *find_slot(key_slot *slots, size_t capacity, repl__key_hash hash)
{
    size_t at = (size_t)((hash.low >> 32) * capacity >> 32);
    while (slots[at].next_offset &&
           (slots[at].hash.low != hash.low || slots[at].hash.high != hash.high))
        at = at + 1 < capacity ? at + 1 : 0;
    return &slots[at];
}

static int grow(repl__key_map *map)
{
    if (map->capacity == map->most_capacity)
        return REPL_ELIMIT;
    size_t capacity = map->most_capacity;
    while (capacity / GROWTH > REPL__MAX(map->capacity, SMALL_CAPACITY))
        capacity /= GROWTH;
    key_slot *slots = repl__calloc(map->mem, capacity, sizeof *slots);
    if (!slots)
        return REPL_ENOMEM;
    for (size_t i = 0; i < map->capacity; i++) {
        if (map->slots[i].next_offset)
            *find_slot(slots, capacity, map->slots[i].hash) = map->slots[i];
    }
    repl__free(map->mem, map->slots);
    map->slots = slots;
    map->capacity = capacity;
    return 0;
}

int repl__key_map_put(repl__key_map *map, const uint8_t *key, size_t length, int64_t offset)
{
    repl__key_hash hash = repl__key_hash_of(map->secret, key, length);
    key_slot *slot = map->capacity ? find_slot(map->slots, map->capacity, hash) : NULL;
    if (!map->capacity || (!slot->next_offset && map->count >= map->capacity - map->capacity / 8)) {
        int rc = grow(map);
        if (rc)
            return rc;
        slot = find_slot(map->slots, map->capacity, hash);
    }
    map->count += !slot->next_offset;
    *slot = (key_slot){hash, offset + 1};
    return 0;
}

int64_t repl__key_map_get(const repl__key_map *map, const uint8_t *key, size_t length)
{
    if (!map->slots)
        return -1;
    repl__key_hash hash = repl__key_hash_of(map->secret, key, length);
    return find_slot(map->slots, map->capacity, hash)->next_offset - 1;
}

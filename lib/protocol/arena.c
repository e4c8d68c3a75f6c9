#include "protocol/arena.h"

#include <string.h>

#define FIRST_BLOCK_BYTES 1024
#define ALIGNMENT sizeof(int64_t)

typedef struct repl__arena_block {
    struct repl__arena_block *older;
    size_t capacity;
    int64_t storage[];
} block;

bool repl__arena_has_room(const repl__arena *arena, size_t count, size_t item_bytes)
{
    size_t bytes = 0;
    return !__builtin_mul_overflow(count, item_bytes, &bytes) &&
           bytes <= arena->limit_bytes - REPL__MIN(arena->total_used, arena->limit_bytes);
}

/* The new block could hold all that came before it too, so the next round fits in it alone. */
static bool add_block(repl__arena *arena, size_t bytes)
{
    size_t capacity = REPL__MAX(FIRST_BLOCK_BYTES, 2 * arena->total_used + bytes);
    capacity = REPL__MAX(bytes, REPL__MIN(capacity, arena->limit_bytes));
    block *fresh = repl__alloc(arena->mem, sizeof *fresh + capacity);
    if (!fresh)
        return false;
    fresh->older = arena->newest;
    fresh->capacity = capacity;
    arena->newest = fresh;
    arena->block_used = 0;
    return true;
}

void *repl__arena_alloc(repl__arena *arena, size_t count, size_t item_bytes)
{
    if (!repl__arena_has_room(arena, count, item_bytes)) {
        arena->failed = true;
        return NULL;
    }
    size_t bytes = (count * item_bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    bool fits = arena->newest && bytes <= arena->newest->capacity - arena->block_used;
    if (!fits && !add_block(arena, bytes)) {
        arena->failed = true;
        return NULL;
    }
    uint8_t *items = (uint8_t *)arena->newest->storage + arena->block_used;
    arena->block_used += bytes;
    arena->total_used += bytes;
    return memset(items, 0, bytes);
}

repl__span repl__arena_keep(repl__arena *arena, repl__span text)
{
    char *copy = text.data ? repl__arena_alloc(arena, text.length, 1) : NULL;
    return copy ? (repl__span){memcpy(copy, text.data, text.length), text.length} : (repl__span){0};
}

void repl__arena_reset(repl__arena *arena)
{
    while (arena->newest && arena->newest->older) {
        block *spent = arena->newest->older;
        arena->newest->older = spent->older;
        repl__free(arena->mem, spent);
    }
    arena->block_used = arena->total_used = 0;
    arena->failed = false;
}

void repl__arena_release(repl__arena *arena)
{
    repl__arena_reset(arena);
    repl__free(arena->mem, arena->newest);
    arena->newest = NULL;
}

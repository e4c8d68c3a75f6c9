/* Memory for one message at a time. A reset keeps the largest block, so that a run of similar
 * messages soon stops allocating. */
#ifndef REPL_PROTOCOL_ARENA_H
#define REPL_PROTOCOL_ARENA_H

#include <stdbool.h>

#include "base/memory.h"
#include "base/text.h"

#define REPL__ARENA_LIMIT_BYTES ((size_t)64 << 20)

typedef struct repl__arena {
    const repl_allocator *mem;
    size_t limit_bytes; /* The most that is handed out between resets. */
    size_t total_used;  /* Handed out since the last reset. */
    bool failed;        /* Something was refused since the last reset. */
    /* Private. */
    struct repl__arena_block *newest;
    size_t block_used;
} repl__arena;

static inline repl__arena repl__arena_on(const repl_allocator *mem)
{
    return (repl__arena){.mem = mem, .limit_bytes = REPL__ARENA_LIMIT_BYTES};
}

/* Zeroed items, aligned for any field. NULL only on failure, also when count is 0. */
void *repl__arena_alloc(repl__arena *arena, size_t count, size_t item_bytes);
/* A copy. Its data is NULL for a null, and on failure. */
repl__span repl__arena_keep(repl__arena *arena, repl__span text);
bool repl__arena_has_room(const repl__arena *arena, size_t count, size_t item_bytes);
void repl__arena_reset(repl__arena *arena);
/* Frees the storage and leaves an empty, usable arena. */
void repl__arena_release(repl__arena *arena);

#endif
